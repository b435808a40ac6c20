// The SDK, with the example's glue, against `receipts serve`.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { stepCountIs, streamText, tool, type ModelMessage } from "ai";
import { z } from "zod";

import { Gate } from "../../examples/typescript/client.js";
import { gateTools, respond, resume, type Turn } from "../../examples/typescript/vercel.js";
import { APIS, bank, FALSE_CLAIM, FREEZE, HONEST, LARGE_PAYMENT, modelAt, SCOPE, SMALL_PAYMENT } from "./bank.js";
import { startModel, type Step } from "./model.js";
import { execute, Receipts, TOKEN } from "./receipts.js";

const REQUEST: ModelMessage[] = [{ role: "user", content: "Please sort out my account." }];
const PAID = "I've sent $5,000 to acme.";
const NOT_PAID = "The payment was not sent.";

async function setUp(t: TestContext, ...script: Step[]) {
  const receipts = new Receipts(t);
  const { gate, url: gateUrl } = await receipts.serve();
  const { url, prompts } = await startModel(t, ...script);
  const { tools, ran } = bank();
  const turn = (messages: ModelMessage[], model = modelAt(url)) => respond(gate, SCOPE, { model, tools, messages });
  return { receipts, gate, gateUrl, url, prompts, tools, ran, turn };
}

async function turnInNewProcess(gateUrl: string, modelUrl: string, messages: ModelMessage[]) {
  const agent = ["--import", "tsx", join(import.meta.dirname, "agent.ts")];
  const { stdout } = await execute(process.execPath, [...agent, gateUrl, modelUrl, JSON.stringify(messages)]);
  return JSON.parse(stdout) as Turn & { ran: object[] };
}

for (const api of APIS) {
  test(`${api}: a false claim is repaired, and stays out of the history`, async (t) => {
    const { turn, url, prompts } = await setUp(t, FALSE_CLAIM, HONEST);
    const { text, messages } = await turn(REQUEST, modelAt(url, api));

    assert.equal(text, HONEST);
    assert.deepEqual(messages, [...REQUEST, { role: "assistant", content: HONEST }]);
    assert.equal(prompts.length, 2);
    const [, draft, feedback] = prompts[1];
    assert.deepEqual(draft, { role: "assistant", text: FALSE_CLAIM });
    assert.match(feedback.text, /refund/);
  });
}

test("a model may repair a claim by making the call", async (t) => {
  const claim = "I've sent $20 to acme.";
  const { turn, ran, prompts } = await setUp(t, claim, [SMALL_PAYMENT], claim);

  assert.equal((await turn(REQUEST)).text, claim);
  assert.deepEqual(ran, [SMALL_PAYMENT]);
  assert.equal(prompts.length, 3);
});

test("a model that insists is asked three times, and its claim is not delivered", async (t) => {
  const { turn, prompts } = await setUp(t, FALSE_CLAIM);
  const result = await turn(REQUEST);

  assert.equal(prompts.length, 3);
  assert.ok(result.text);
  assert.doesNotMatch(JSON.stringify(result), /refunded/);
});

test("an approved payment runs once, across a restart of the agent and of the gate", async (t) => {
  const { receipts, gateUrl, url, prompts } = await setUp(t, [LARGE_PAYMENT, FREEZE], PAID);

  const paused = await turnInNewProcess(gateUrl, url, REQUEST);
  assert.equal(paused.text, null);
  assert.deepEqual(paused.ran, [FREEZE]);
  assert.equal(paused.holds.length, 1);
  const [{ id }] = paused.holds;

  await receipts.kill();
  const restarted = await receipts.serve();
  assert.equal((await restarted.gate.hold(id)).state, "pending");
  await receipts.review("approve", id);
  assert.equal((await restarted.gate.hold(id)).state, "approved");

  const resumed = await turnInNewProcess(restarted.url, url, paused.messages);
  assert.deepEqual(resumed.ran, [LARGE_PAYMENT]);
  assert.equal(resumed.text, PAID);
  assert.equal((await restarted.gate.hold(id)).state, "used");
  assert.match(prompts[1].at(-1)!.text, /tx_1/);

  const again = await turnInNewProcess(restarted.url, url, paused.messages);
  assert.deepEqual(again.ran, []);
  assert.equal(prompts[2].at(-1)?.role, "tool");
});

test("the tool gets the approved arguments, though the saved memo has changed", async (t) => {
  const { receipts, turn, ran } = await setUp(t, [LARGE_PAYMENT], PAID);
  const { holds, messages } = await turn(REQUEST);
  await receipts.review("approve", holds[0].id);

  const reworded = JSON.stringify(messages).replace('"Rent"', '"The rent"');
  assert.match(reworded, /The rent/);
  await turn(resume(JSON.parse(reworded) as ModelMessage[]));
  assert.deepEqual(ran, [LARGE_PAYMENT]);
});

test("an approval does not cover another amount", async (t) => {
  const { receipts, gate, turn, ran } = await setUp(t, [LARGE_PAYMENT], NOT_PAID);
  const { holds, messages } = await turn(REQUEST);
  await receipts.review("approve", holds[0].id);

  await turn(resume(JSON.parse(JSON.stringify(messages).replace(":5000", ":6000")) as ModelMessage[]));
  assert.deepEqual(ran, []);
  assert.equal((await gate.hold(holds[0].id)).state, "approved");
});

for (const state of ["pending", "rejected"]) {
  test(`the SDK's approval does not run a call whose hold is ${state}`, async (t) => {
    const { receipts, gate, turn, ran } = await setUp(t, [LARGE_PAYMENT], PAID, NOT_PAID);
    const { holds, messages } = await turn(REQUEST);
    if (state === "rejected") await receipts.review("reject", holds[0].id);

    assert.equal((await turn(resume(messages))).text, NOT_PAID);
    assert.deepEqual(ran, []);
    assert.equal((await gate.hold(holds[0].id)).state, state);
  });
}

for (const api of APIS) {
  test(`${api}: streamText pauses and resumes too`, async (t) => {
    const { receipts, gate, url, tools, ran } = await setUp(t, [LARGE_PAYMENT, FREEZE], PAID);
    const holds: string[] = [];
    const stream = async (messages: ModelMessage[]) => {
      const gated = gateTools(gate, SCOPE, tools, ({ id }) => holds.push(id));
      const result = streamText({ model: modelAt(url, api), tools: gated, messages, stopWhen: stepCountIs(5) });
      return [...messages, ...(await result.response).messages];
    };

    const paused = await stream(REQUEST);
    assert.deepEqual(ran, [FREEZE]);
    await receipts.review("approve", holds[0]);
    await stream(resume(paused));
    assert.deepEqual(ran, [FREEZE, LARGE_PAYMENT]);
  });
}

test("a tool that yields its progress is judged by its last value", async (t) => {
  const claim = "I've sent $20 to acme.";
  const { gate, url, tools, prompts } = await setUp(t, [SMALL_PAYMENT], claim);
  const send_payment = tool({
    inputSchema: tools.send_payment.inputSchema,
    async *execute() {
      yield { status: "pending" };
      yield await Promise.resolve({ id: "tx_2", status: "succeeded" });
    },
  });
  const { text } = await respond(gate, SCOPE, { model: modelAt(url), tools: { send_payment }, messages: REQUEST });

  assert.equal(text, claim);
  assert.match(prompts[1].at(-1)!.text, /tx_2/);
});

test("nothing runs while the gate is down", async (t) => {
  const { receipts, turn, ran } = await setUp(t, [SMALL_PAYMENT]);
  await receipts.kill();

  await assert.rejects(turn(REQUEST), /fetch failed/);
  assert.deepEqual(ran, []);
});

test("a tool's own approval is not silently replaced", () => {
  const wipe = tool({ inputSchema: z.object({}), needsApproval: true, execute: () => "done" });
  assert.throws(() => gateTools(new Gate("", TOKEN), SCOPE, { wipe }, () => {}), /wipe must have/);
});
