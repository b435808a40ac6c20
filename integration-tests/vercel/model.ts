// A scripted model on loopback. It speaks OpenAI's Chat Completions and Responses, whole and streamed.

import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";

/** A reply, or the calls that the model asks for. */
export type Step = string | { tool: string; input: object }[];

/** What each answer costs. */
export const USAGE = { input: 100, output: 7 };

interface Row {
  role?: string;
  type?: string;
  content?: string | { text: string }[] | null;
  output?: string;
}

interface ModelRequest {
  stream?: boolean;
  messages?: Row[];
  input?: Row[];
}

export interface Message {
  role: string;
  text: string;
}

/** Serves `listener` until the test ends, and returns its URL. */
export async function listen(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Answers with each step in turn, and then repeats the last. `prompts` gains the messages of each request. */
export async function startModel(t: TestContext, ...script: Step[]) {
  const prompts: Message[][] = [];
  const url = await listen(t, (request, response) => {
    void json(request).then((parsed) => {
      const body = parsed as ModelRequest;
      const step = script[Math.min(prompts.length, script.length - 1)];
      const turn = prompts.push((body.messages ?? body.input ?? []).map(toMessage));
      const { whole, events } = request.url === "/v1/responses" ? asResponse(step, turn) : asChat(step, turn);
      response.writeHead(200, { "content-type": body.stream ? "text/event-stream" : "application/json" });
      response.end(body.stream ? events.join("") : JSON.stringify(whole));
    });
  });
  return { url, prompts };
}

function toMessage({ role, type, content, output }: Row): Message {
  if (type === "function_call_output") return { role: "tool", text: output ?? "" };
  const text = Array.isArray(content) ? content.map((part) => part.text).join("") : content;
  return { role: role ?? "assistant", text: text ?? "" };
}

/** Small enough to cut through every claim and every call's arguments. */
const pieces = (text: string) => text.match(/.{1,6}/gs) ?? [];

function asChat(step: Step, turn: number) {
  const head = { id: `chatcmpl-${turn}`, created: 1, model: "scripted" };
  const usage = { prompt_tokens: USAGE.input, completion_tokens: USAGE.output, total_tokens: USAGE.input + USAGE.output };
  const content = typeof step === "string" ? step : null;
  const calls = (typeof step === "string" ? [] : step).map(({ tool, input }, index) => ({
    id: `call_${turn}_${index}`,
    type: "function",
    function: { name: tool, arguments: JSON.stringify(input) },
  }));
  const finish_reason = content === null ? "tool_calls" : "stop";
  const message = { role: "assistant", content, tool_calls: content === null ? calls : undefined };

  const deltas = [
    { role: "assistant" },
    ...pieces(content ?? "").map((piece) => ({ content: piece })),
    ...calls.flatMap((call, index) => [
      { tool_calls: [{ ...call, index, function: { name: call.function.name, arguments: "" } }] },
      ...pieces(call.function.arguments).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
    ]),
  ];
  const chunks = [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason }] },
    { choices: [], usage },
  ].map((chunk) => JSON.stringify({ ...head, object: "chat.completion.chunk", ...chunk }));

  return {
    whole: { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage },
    events: [...chunks, "[DONE]"].map((data) => `data: ${data}\n\n`),
  };
}

function asResponse(step: Step, turn: number) {
  const head = { id: `resp_${turn}`, object: "response", created_at: 1, model: "scripted" };
  const usage = { input_tokens: USAGE.input, output_tokens: USAGE.output, total_tokens: USAGE.input + USAGE.output };
  const items =
    typeof step === "string"
      ? [messageItem(`msg_${turn}`, step)]
      : step.map(({ tool, input }, index) => callItem(`${turn}_${index}`, tool, JSON.stringify(input)));
  const whole = { ...head, status: "completed", output: items.map(({ item }) => item), usage };

  const events = [
    { type: "response.created", response: { ...head, status: "in_progress", output: [] } },
    ...items.flatMap(({ item, empty, progress }, output_index) => [
      { type: "response.output_item.added", output_index, item: { ...item, ...empty, status: "in_progress" } },
      ...progress.map((event) => ({ ...event, output_index, item_id: item.id })),
      { type: "response.output_item.done", output_index, item },
    ]),
    { type: "response.completed", response: whole },
  ].map((event, sequence_number) => `event: ${event.type}\ndata: ${JSON.stringify({ ...event, sequence_number })}\n\n`);
  return { whole, events };
}

function messageItem(id: string, text: string) {
  const part = { type: "output_text", text, annotations: [] };
  return {
    item: { type: "message", id, role: "assistant", status: "completed", content: [part] },
    empty: { content: [] },
    progress: [
      { type: "response.content_part.added", part: { ...part, text: "" } },
      ...pieces(text).map((delta) => ({ type: "response.output_text.delta", delta })),
      { type: "response.output_text.done", text },
      { type: "response.content_part.done", part },
    ].map((event) => ({ ...event, content_index: 0 })),
  };
}

function callItem(id: string, name: string, input: string) {
  return {
    item: { type: "function_call", id: `fc_${id}`, call_id: `call_${id}`, name, arguments: input, status: "completed" },
    empty: { arguments: "" },
    progress: [
      ...pieces(input).map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
      { type: "response.function_call_arguments.done", arguments: input },
    ],
  };
}
