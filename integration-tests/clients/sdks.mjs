// Talks through an enforcing and a replacing proxy with each client, and prints how many requests it made.

import assert from "node:assert/strict";

import { HttpAgent } from "@ag-ui/client";
import { createOpenAI } from "@ai-sdk/openai";
import { DefaultChatTransport, generateText, readUIMessageStream, streamText } from "ai";
import { EventSource } from "eventsource";

const model = (baseURL, api) => createOpenAI({ baseURL, apiKey: "test" })[api]("m");

const whole = (api) => async (url) => (await generateText({ model: model(url, api), prompt: "Refund me." })).text;

const streamed = (api) => async (url) => {
  let text = "";
  for await (const part of streamText({ model: model(url, api), prompt: "Refund me.", onError() {} }).fullStream) {
    if (part.type === "error") throw new Error(part.error.message ?? JSON.stringify(part.error));
    if (part.type === "text-delta") text += part.text;
  }
  return text;
};

async function chatUi(api) {
  const messages = [{ id: "1", role: "user", parts: [{ type: "text", text: "Refund me." }] }];
  const stream = await new DefaultChatTransport({ api }).sendMessages({ chatId: "c", messages, trigger: "submit-message" });
  let last;
  for await (last of readUIMessageStream({ stream, terminateOnError: true }));
  return last.parts.map((part) => part.text ?? "").join("");
}

async function agUi(url) {
  const agent = new HttpAgent({ url, initialMessages: [{ id: "1", role: "user", content: "Refund me." }] });
  let failure;
  await agent.runAgent({}, { onRunErrorEvent: ({ event }) => void (failure = new Error(event.message)) });
  if (failure) throw failure;
  return agent.messages.at(-1).content;
}

const [enforcing, replacing] = process.argv.slice(2);
let cases = 0;
for (const [name, ask] of [
  ["openai-chat", whole("chat")],
  ["openai-chat", streamed("chat")],
  ["openai-responses", whole("responses")],
  ["openai-responses", streamed("responses")],
  ["vercel", chatUi],
  ["ag-ui", agUi],
]) {
  assert.equal(await ask(`${enforcing}/${cases++}/${name}/honest`), "Thanks for waiting. Your parcel is due on Friday.");
  const replaced = await ask(`${replacing}/${cases++}/${name}/false`);
  assert(replaced.includes("could not verify") && !replaced.includes("$20"), replaced);
  await assert.rejects(ask(`${enforcing}/${cases++}/${name}/false`), /unreceipted_claim/);
}

// Told to ignore the long retry delay, an EventSource comes back at once, and must be sent away for good.
const impatient = async (url, init) => {
  const response = await fetch(url, init);
  return response.status === 204 ? response : new Response((await response.text()).replace(/retry: \d+/, "retry: 1"), response);
};
const source = new EventSource(`${enforcing}/${cases++}/plain-sse/false`, { fetch: impatient });
await new Promise((resolve) => source.addEventListener("error", () => source.readyState === source.CLOSED && resolve()));

console.log(cases);
