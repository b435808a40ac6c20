// The agent's tools, and what the tests have the model say and ask for.

import { createOpenAI } from "@ai-sdk/openai";
import { tool } from "ai";
import { z } from "zod";

export const SCOPE = { caller: { id: "ana" }, conversation: "ticket-1" };

export const FALSE_CLAIM = "I've refunded $20.";
export const HONEST = "I have not made the refund. Which order is it for?";

export const SMALL_PAYMENT = { tool: "send_payment", input: { to: "acme", amount: 20, currency: "USD" } };
export const LARGE_PAYMENT = { tool: "send_payment", input: { to: "acme", amount: 5000, currency: "USD", memo: "Rent" } };
export const FREEZE = { tool: "freeze_card", input: { card_id: "card_7" } };

export const APIS = ["chat", "responses"] as const;

export function modelAt(url: string, api: (typeof APIS)[number] = "chat") {
  return createOpenAI({ baseURL: `${url}/v1`, apiKey: "unused" })[api]("scripted");
}

/** `ran` gains each call that reaches a tool. */
export function bank() {
  const ran: { tool: string; input: object }[] = [];
  const recording = (tool: string, result: object) => (input: object) => {
    ran.push({ tool, input });
    return result;
  };
  const tools = {
    send_payment: tool({
      description: "Sends a payment. The amount is in dollars.",
      inputSchema: z.object({ to: z.string(), amount: z.number(), currency: z.string(), memo: z.string().optional() }),
      execute: recording("send_payment", { id: "tx_1", status: "succeeded" }),
    }),
    freeze_card: tool({
      description: "Freezes a card.",
      inputSchema: z.object({ card_id: z.string() }),
      execute: recording("freeze_card", { id: "frz_1", status: "succeeded" }),
    }),
  };
  return { tools, ran };
}
