// Checks the example agent's hashes and signatures against the published vectors.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { digest, signature } from "../../examples/node/agent.mjs";

const vectors = JSON.parse(readFileSync("docs/receipt-vectors.json", "utf8"));

for (const vector of vectors.hashes.filter(({ needs }) => needs !== "big integers")) {
  assert.equal(digest(JSON.parse(vector.json)), vector.hash);
}

const [receipt] = vectors.receipts;
const expected = receipt.metadata.receipts.signature;
delete receipt.metadata.receipts.signature;
assert.equal(signature(receipt, vectors.keys.keys[0].secret), expected);
