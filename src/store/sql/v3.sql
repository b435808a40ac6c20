
-- Finds holds by keyed hashes of their words and roles. A gate fills it from the holds, so no backup has it.
CREATE TABLE receipts_index (
    term BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    hold TEXT NOT NULL,
    PRIMARY KEY (term, rank, hold)
);
CREATE INDEX receipts_index_hold ON receipts_index (hold);

INSERT INTO receipts_schema (version) VALUES (3);
