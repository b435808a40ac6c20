
-- When a record last changed, counted within its conversation, so that a process reads only what is new to it.
ALTER TABLE receipts_documents ADD COLUMN serial BIGINT NOT NULL DEFAULT 0;
CREATE INDEX receipts_documents_serial ON receipts_documents (kind, grp, serial) WHERE kind = 'record';
CREATE INDEX receipts_documents_at ON receipts_documents (kind, at);

-- 1 while the call's record says that it failed. Such a charge does not count.
ALTER TABLE receipts_charges ADD COLUMN failed BIGINT NOT NULL DEFAULT 0;

INSERT INTO receipts_schema (version) VALUES (2);
