// The example's client, without the SDK.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";

import { Gate } from "../../examples/typescript/client.js";
import { SCOPE, SMALL_PAYMENT } from "./bank.js";
import { listen } from "./model.js";
import { Receipts, TOKEN } from "./receipts.js";

const PAYMENT = { tool: SMALL_PAYMENT.tool };
const CLAIM = { reply: "I've sent $20 to acme." };
const SUCCESS = { id: "tx_1", status: "succeeded" };

/** A gate that refuses every request in the same way. `keys` gains each request's idempotency key. */
async function refusing(t: TestContext, status: number, headers = {}) {
  const keys: unknown[] = [];
  const url = await listen(t, (request, response) => {
    keys.push(request.headers["idempotency-key"]);
    response.writeHead(status, headers).end(JSON.stringify({ detail: "Not now." }));
  });
  return { gate: new Gate(url, TOKEN), keys };
}

test("a wrapped tool backs a claim, until its payment is settled as failed", async (t) => {
  const { gate } = await new Receipts(t).serve();
  assert.equal((await gate.check(SCOPE, CLAIM)).decision, "reject");

  assert.deepEqual(await gate.wrap(SCOPE, PAYMENT, () => SUCCESS)(SMALL_PAYMENT.input), SUCCESS);
  const allowed = await gate.check(SCOPE, CLAIM);
  assert.equal(allowed.decision, "allow");

  const { calls, contradicted } = await gate.settle("tx_1", "failed");
  assert.deepEqual(calls.map(({ outcome }) => outcome), ["failed"]);
  assert.deepEqual(contradicted.map(({ verdict }) => verdict), [allowed.id]);
  assert.equal((await gate.check(SCOPE, CLAIM)).decision, "reject");
});

test("a tool's error reaches the model, and backs no claim", async (t) => {
  const { gate } = await new Receipts(t).serve();
  const pay = gate.wrap(SCOPE, PAYMENT, () => Promise.reject(new Error("Card declined")));

  assert.match(JSON.stringify(await pay(SMALL_PAYMENT.input)), /Card declined/);
  assert.equal((await gate.check(SCOPE, CLAIM)).findings[0].code, "failed_action");
});

test("a tool may return nothing", async (t) => {
  const { gate } = await new Receipts(t).serve();
  assert.equal(await gate.wrap(SCOPE, PAYMENT, () => {})(SMALL_PAYMENT.input), null);
});

test("a payment runs once though the first answer to each request is lost", async (t) => {
  const { url } = await new Receipts(t).serve();
  let requests = 0;
  const lossy = await listen(t, (request, response) => {
    const isLost = ++requests % 2 === 1;
    const headers = request.headers as Record<string, string>;
    void text(request)
      .then((body) => fetch(url + request.url, { method: "POST", headers, body }))
      .then(async (answer) => (isLost ? response.destroy() : response.writeHead(answer.status).end(await answer.text())));
  });
  const run = t.mock.fn(() => SUCCESS);

  assert.deepEqual(await new Gate(lossy, TOKEN).wrap(SCOPE, PAYMENT, run)(SMALL_PAYMENT.input), SUCCESS);
  assert.equal(run.mock.callCount(), 1);
  assert.equal(requests, 4);
});

test("a result that cannot be recorded is kept from the model, which learns that the tool ran", async (t) => {
  const receipts = new Receipts(t);
  const { gate } = await receipts.serve();
  const pay = gate.wrap(SCOPE, PAYMENT, () => receipts.kill().then(() => SUCCESS));

  await assert.rejects(pay(SMALL_PAYMENT.input), /The tool ran/);
});

test("a wrong token is an error", async (t) => {
  const { url } = await new Receipts(t).serve();
  await assert.rejects(new Gate(url, "not-the-right-token").check(SCOPE, CLAIM), { name: "GateError", status: 401 });
});

for (const status of [503, 409]) {
  test(`${status} with Retry-After is tried four times under one key`, async (t) => {
    const { gate, keys } = await refusing(t, status, { "retry-after": "0.001" });

    await assert.rejects(gate.check(SCOPE, CLAIM), { status, message: /Not now/ });
    assert.deepEqual(keys, Array(4).fill(keys[0]));
  });
}

test("another refusal is not tried again, and each request has its own key", async (t) => {
  const { gate, keys } = await refusing(t, 409);

  await assert.rejects(gate.check(SCOPE, CLAIM), { status: 409 });
  await assert.rejects(gate.check(SCOPE, CLAIM), { status: 409 });
  assert.equal(keys.length, 2);
  assert.notEqual(keys[0], keys[1]);
});
