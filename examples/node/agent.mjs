// A streaming agent behind `receipts proxy` that signs a receipt for each call.
//
//   receipts keys generate --id agent && receipts keys public > public-keys.json
//   node examples/node/agent.mjs receipts-keys.json 8000
//   receipts proxy --upstream http://127.0.0.1:8000 --pack finance --keys public-keys.json \
//       --conversation-header x-conversation

import { createHash, createPrivateKey, randomBytes, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const DOMAIN = "tower-receipts/receipt/v1\n";
// What PKCS #8 puts before the 32 bytes of an Ed25519 key.
const PKCS8_PREFIX = "302e020100300506032b657004220420";

/**
 * RFC 8785. JavaScript already writes strings and numbers as it asks.
 * @param {unknown} value
 * @returns {string}
 */
export function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const fields = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${fields.map(([key, field]) => `${JSON.stringify(key)}:${canonical(field)}`).join(",")}}`;
}

/** @param {unknown} value */
export const digest = (value) => `sha256:${createHash("sha256").update(canonical(value)).digest("hex")}`;

/**
 * Signs a receipt that has every field but the signature.
 * @param {object} receipt
 * @param {string} secret
 */
export function signature(receipt, secret) {
  const key = createPrivateKey({ key: Buffer.from(PKCS8_PREFIX + secret, "hex"), format: "der", type: "pkcs8" });
  return sign(null, Buffer.from(DOMAIN + canonical(receipt)), key).toString("hex");
}

/**
 * @param {{tool: string, input: object, output: object}} action
 * @param {string} conversation
 * @param {{id: string, secret: string}} key
 */
function receiptFor({ tool, input, output }, conversation, key) {
  const expires_at = new Date(Date.now() + 3_600_000).toISOString();
  const ours = { format: 1, outcome: "success", conversation, expires_at, algorithm: "ed25519", key_id: key.id };
  const receipt = {
    action_id: `act_${randomBytes(12).toString("hex")}`,
    tool_name: tool,
    timestamp: new Date().toISOString(),
    status: "success",
    input_hash: digest(input),
    output_hash: digest(output),
    metadata: { receipts: ours },
  };
  return { ...receipt, metadata: { receipts: { ...ours, signature: signature(receipt, key.secret) } } };
}

/**
 * Stands in for a model: it claims a refund every time, and makes one only when asked politely.
 * @param {{id: string, secret: string}} key
 * @param {number} port
 */
function serve(key, port) {
  const server = createServer(async (request, response) => {
    const ask = /** @type {{message: string}} */ (await json(request));
    const send = (/** @type {object} */ event) => response.write(`data: ${JSON.stringify(event)}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    send({ text: "One moment. " });
    if (/please/i.test(ask.message)) {
      // The receipt holds only hashes. They vouch for the values in `actions`.
      const action = { tool: "create_refund", input: { amount: 20, currency: "USD" }, output: { id: "re_71" } };
      send({ actions: [action], receipts: [receiptFor(action, String(request.headers["x-conversation"]), key)] });
    }
    send({ text: "I've refunded $20." });
    response.end();
  });
  server.listen(port, "127.0.0.1", () => {
    const address = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`listening on http://127.0.0.1:${address.port}`);
  });
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  serve(JSON.parse(readFileSync(process.argv[2], "utf8")).keys.at(-1), Number(process.argv[3]));
}
