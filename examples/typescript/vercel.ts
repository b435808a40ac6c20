// Puts an agent on version 6 of the Vercel AI SDK behind `receipts serve`.

import { asSchema, generateText, stepCountIs } from "ai";
import type { LanguageModel, ModelMessage, Tool, ToolApprovalResponse, ToolSet } from "ai";

import type { CallDecision, Correction, Gate, Hold, Scope } from "./client.js";

const MAX_STEPS = 10;

/** Makes each tool ask the gate first. A held call pauses the run, and `onHold` learns what it waits for. */
export function gateTools(gate: Gate, scope: Scope, tools: ToolSet, onHold: (hold: Hold) => void): ToolSet {
  const gateTool = (name: string, tool: Tool<unknown, unknown>): Tool<unknown, unknown> => {
    const { description, inputSchema, execute } = tool;
    if (!execute || tool.needsApproval || tool.toModelOutput) {
      throw new Error(`${name} must have execute, and neither needsApproval nor toModelOutput.`);
    }
    const ask = async (input: unknown) =>
      gate.ask(scope, { tool: name, arguments: input, description, schema: await asSchema(inputSchema).jsonSchema });
    // To the gate a second question is a second call, so `execute` uses the answer that `needsApproval` got.
    const answers = new Map<string, CallDecision<unknown>>();

    return {
      ...tool,
      outputSchema: undefined,
      async needsApproval(input, { toolCallId, messages }) {
        // The SDK asks again on resuming, and denies the call unless the answer is still yes.
        if (isResuming(messages, toolCallId)) return true;
        const answer = await ask(input);
        if (answer.decision === "escalate") onHold(answer.hold);
        else answers.set(toolCallId, answer);
        return answer.decision === "escalate";
      },
      async execute(input, options) {
        const answer = answers.get(options.toolCallId) ?? (await ask(input));
        answers.delete(options.toolCallId);
        return gate.carryOut(answer, (approved) => finalValue(execute(approved, options)));
      },
    };
  };
  return Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, gateTool(name, tool as Tool<unknown, unknown>)]));
}

/** Continues a paused run. This approves nothing: it only lets each waiting call ask the gate again. */
export function resume(messages: ModelMessage[]): ModelMessage[] {
  const turn = messages.slice(messages.findLastIndex(({ role }) => role === "assistant"));
  const content = approvalRequests(turn).map(
    ({ approvalId }): ToolApprovalResponse => ({ type: "tool-approval-response", approvalId, approved: true }),
  );
  return content.length > 0 ? [...messages, { role: "tool", content }] : messages;
}

export interface Turn {
  /** The only text that has been checked, and so the only text to show. Null while a call is held. */
  text: string | null;
  /** The conversation to keep. It is plain JSON. */
  messages: ModelMessage[];
  holds: Hold[];
}

/** Runs the agent until it has a reply that the gate lets through, or until a call is held. */
export async function respond(
  gate: Gate,
  scope: Scope,
  agent: { model: LanguageModel; system?: string; tools: ToolSet; messages: ModelMessage[] },
): Promise<Turn> {
  const messages = [...agent.messages];
  const holds: Hold[] = [];
  const tools = gateTools(gate, scope, agent.tools, (hold) => holds.push(hold));

  const write = async (correction?: Correction) => {
    const prompt = [...messages];
    if (correction) {
      prompt.push({ role: "assistant", content: correction.draft }, { role: "user", content: correction.feedback });
    }
    const result = await generateText({ ...agent, tools, messages: prompt, stopWhen: stepCountIs(MAX_STEPS) });
    // Calls have happened whatever becomes of the draft, so they are kept and it is not.
    messages.push(...result.response.messages.filter(isToolUse));
    return holds.length > 0 ? null : result.text;
  };

  // The gate reads the user's words so that a reply may repeat a value from them.
  const asked = messages.filter(({ role }) => role === "user").map((message) => ({ role: "user", content: textOf(message) }));
  const text = await gate.repair(scope, write, { messages: asked });
  if (text) messages.push({ role: "assistant", content: text });
  return { text, messages, holds };
}

type Part = Exclude<ModelMessage["content"], string>[number];

function partsOf({ content }: ModelMessage): Part[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

function textOf(message: ModelMessage): string {
  return partsOf(message)
    .flatMap((part) => (part.type === "text" ? [part.text] : []))
    .join("\n");
}

function isToolUse(message: ModelMessage): boolean {
  return partsOf(message).some(({ type }) => type === "tool-call" || type === "tool-result");
}

function approvalRequests(messages: ModelMessage[]) {
  return messages.flatMap(partsOf).filter((part) => part.type === "tool-approval-request");
}

function isResuming(messages: ModelMessage[], toolCallId: string): boolean {
  const request = approvalRequests(messages).findLast((part) => part.toolCallId === toolCallId);
  const latest = messages.slice(-1).flatMap(partsOf);
  return latest.some((part) => part.type === "tool-approval-response" && part.approvalId === request?.approvalId);
}

/** A tool may yield its progress. The last thing that it yields is its result. */
async function finalValue(output: unknown): Promise<unknown> {
  if (!(output instanceof Object && Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (const value of output as AsyncIterable<unknown>) last = value;
  return last;
}
