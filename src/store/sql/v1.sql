CREATE TABLE receipts_schema (version BIGINT NOT NULL);

-- A process's chain, with its latest signed checkpoint.
CREATE TABLE receipts_chains (id TEXT PRIMARY KEY, signed TEXT NOT NULL);

CREATE TABLE receipts_ledger (
    chain TEXT NOT NULL,
    seq BIGINT NOT NULL,
    id TEXT NOT NULL,
    at BIGINT NOT NULL,
    hash TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (chain, seq)
);
CREATE INDEX receipts_ledger_id ON receipts_ledger (id);
CREATE INDEX receipts_ledger_at ON receipts_ledger (at, chain, seq);

-- Evidence, holds, packets, raw content and the outbox. Each body is encrypted.
CREATE TABLE receipts_documents (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    grp TEXT NOT NULL,
    label TEXT NOT NULL,
    version BIGINT NOT NULL,
    at BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX receipts_documents_grp ON receipts_documents (kind, grp, at);
CREATE INDEX receipts_documents_label ON receipts_documents (kind, label, at);

CREATE TABLE receipts_charges (
    counter TEXT NOT NULL,
    call_id TEXT NOT NULL,
    expires BIGINT NOT NULL,
    amount BIGINT,
    currency TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (counter, call_id)
);
CREATE INDEX receipts_charges_call ON receipts_charges (call_id);
CREATE INDEX receipts_charges_expires ON receipts_charges (expires);

INSERT INTO receipts_schema (version) VALUES (1);
