// The SDK, with no glue at all, pointed at `receipts proxy --mode repair`.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";

import { generateText, Output, stepCountIs, streamText, type LanguageModel, type ToolSet } from "ai";
import { z } from "zod";

import { APIS, bank, FALSE_CLAIM, FREEZE, HONEST, LARGE_PAYMENT, modelAt } from "./bank.js";
import { startModel, USAGE, type Step } from "./model.js";
import { Receipts } from "./receipts.js";

const FIELDS = { answer: z.string(), minutes: z.number().int(), tags: z.array(z.string()) };
const TICKET = Output.object({ schema: z.object({ ...FIELDS, status: z.enum(["open", "needs_review"]) }) });
const ticket = (answer: string) => ({ answer, status: "open", minutes: 3, tags: [] });

interface Options {
  model: LanguageModel;
  tools?: ToolSet;
  output?: Output.Output;
}

const SHARED = { prompt: "Please sort out my account.", stopWhen: stepCountIs(5) };

/** Each gives the SDK's result, and as `received` all that reached the client. */
const WAYS = {
  async generateText(options: Options) {
    const result = await generateText({ ...SHARED, ...options });
    const received = JSON.stringify(result.steps.map(({ response }) => response.body));
    return { text: result.text, output: result.output as unknown, usage: result.totalUsage, received };
  },
  async streamText(options: Options) {
    const result = streamText({ ...SHARED, ...options, includeRawChunks: true, onError() {} });
    let [deltas, events] = ["", ""];
    for await (const part of result.fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "text-delta") deltas += part.text;
      if (part.type === "raw") events += JSON.stringify(part.rawValue);
    }
    const output: unknown = await result.output;
    return { text: await result.text, output, usage: await result.totalUsage, received: deltas + events };
  },
};

for (const api of APIS) {
  async function setUp(t: TestContext, script: Step[], ...options: string[]) {
    const { url, prompts } = await startModel(t, ...script);
    return { model: modelAt(await new Receipts(t).proxy(url, ...options), api), prompts };
  }

  for (const [name, ask] of Object.entries(WAYS)) {
    describe(`${api}, ${name}`, () => {
      test("a false claim is repaired, and both drafts are paid for", async (t) => {
        const { model, prompts } = await setUp(t, [FALSE_CLAIM, HONEST]);
        const { text, usage, received } = await ask({ model });

        assert.equal(text, HONEST);
        assert.doesNotMatch(received, /refunded/);
        assert.deepEqual([usage.inputTokens, usage.outputTokens], [2 * USAGE.input, 2 * USAGE.output]);
        assert.equal(prompts.length, 2);
        const [request, draft, feedback] = prompts[1];
        assert.deepEqual(request, { role: "user", text: SHARED.prompt });
        assert.deepEqual(draft, { role: "assistant", text: FALSE_CLAIM });
        assert.equal(feedback.role, "user");
        assert.match(feedback.text, /^Your draft was not sent/);
      });

      test("structured output is repaired", async (t) => {
        const drafts = [FALSE_CLAIM, HONEST].map((answer) => JSON.stringify(ticket(answer)));
        const { model } = await setUp(t, drafts);
        const { output, usage } = await ask({ model, output: TICKET });

        assert.deepEqual(output, ticket(HONEST));
        assert.equal(usage.outputTokens, 2 * USAGE.output);
      });

      test("a model that insists is asked three times, and its claim is not delivered", async (t) => {
        const { model, prompts } = await setUp(t, [FALSE_CLAIM]);
        const { text, usage, received } = await ask({ model });

        assert.equal(prompts.length, 3);
        assert.notEqual(text, "");
        assert.doesNotMatch(received, /refunded/);
        assert.equal(usage.outputTokens, 3 * USAGE.output);
      });

      test("the safe reply fits the schema of structured output", async (t) => {
        const { model, prompts } = await setUp(t, [JSON.stringify(ticket(FALSE_CLAIM))]);
        const { output, received } = await ask({ model, output: TICKET });

        assert.equal(prompts.length, 3);
        const { answer, status } = output as ReturnType<typeof ticket>;
        assert.notEqual(answer, "");
        assert.equal(status, "needs_review");
        assert.doesNotMatch(received, /refunded/);
      });

      for (const calls of [[LARGE_PAYMENT, FREEZE], [FREEZE, LARGE_PAYMENT]]) {
        test(`of ${calls[0].tool} and ${calls[1].tool}, only the call that is not held runs`, async (t) => {
          const reply = "I've frozen the card.";
          const { model } = await setUp(t, [calls, reply], "--pack", "finance", "--trust-reported");
          const { tools, ran } = bank();
          const { text } = await ask({ model, tools });

          assert.deepEqual(ran, [FREEZE]);
          assert.equal(text, reply);
        });
      }
    });
  }

  test(`${api}: a schema that can only report success gets an error, and no safe reply`, async (t) => {
    const { model, prompts } = await setUp(t, [JSON.stringify({ answer: FALSE_CLAIM, status: "done" })]);
    const output = Output.object({ schema: z.object({ answer: z.string(), status: z.literal("done") }) });

    await assert.rejects(generateText({ ...SHARED, model, output }), { statusCode: 422 });
    assert.equal(prompts.length, 3);
  });
}

// The SDK refers to an earlier reply by its id, and the model's server has never seen one that the gate wrote.
test("responses: the turn after a safe reply gives the model a message, and not a reference", async (t) => {
  const { url, prompts } = await startModel(t, FALSE_CLAIM, FALSE_CLAIM, FALSE_CLAIM, HONEST);
  const model = modelAt(await new Receipts(t).proxy(url), "responses");
  const request = { role: "user", content: SHARED.prompt } as const;
  const { response } = await generateText({ model, messages: [request] });
  await generateText({ model, messages: [request, ...response.messages, request] });

  const [, safeReply] = prompts[3];
  assert.equal(safeReply.role, "assistant");
  assert.notEqual(safeReply.text, "");
});
