// A bank on the official TypeScript SDK. server.py offers the same tools.
// Usage: server.js JOURNAL stdio | linger | http ISSUER. Whatever runs is written to the journal.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

import { toNodeHandler } from "@modelcontextprotocol/node";
import * as sdk from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const CARD = "4242 4242 4242 4242";
const TEXT = `Ada pays with ${CARD}`;
const ROUNDS = 5;

const [journal, mode, issuer] = process.argv.slice(2);
const record = (line) => appendFileSync(journal, `${line}\n`);
const say = (text) => ({ content: [{ type: "text", text }] });
const store = new InMemoryTaskStore();

function bank() {
  const tasks = new TasksExtension(store);
  const server = new sdk.McpServer({ name: "bank", version: "1" }, { extensions: [tasks] });
  const tool = (name, shape, run, rest) => server.registerTool(name, { inputSchema: z.object(shape), ...rest }, run);
  const money = { amount: z.int(), currency: z.string() };
  const resource = { uri: "bank://card", text: TEXT };

  tool("create_note", { text: z.string() }, ({ text }) => {
    record(`create_note ${text}`);
    return say("Saved");
  });
  tool("send_payment", { to: z.string(), ...money }, ({ to }) => {
    record(`send_payment ${to}`);
    return say("Paid");
  });
  // In the older revisions the SDK turns each round into an elicitation request.
  tool("create_refund", { order_id: z.string(), ...money }, ({ order_id }, ctx) => {
    const asked = Number(ctx.mcpReq.requestState() ?? 0);
    if (asked < ROUNDS) {
      const form = { message: "Are you sure?", requestedSchema: z.object({ sure: z.boolean() }) };
      const inputRequests = { [`round-${asked}`]: sdk.inputRequired.elicit(form) };
      return sdk.inputRequired({ inputRequests, requestState: String(asked + 1) });
    }
    record(`create_refund ${order_id}`);
    return say("Refunded");
  });
  tool("get_card", {}, () => say(TEXT));
  const account = { holder: "Ada", card: Number(CARD.replaceAll(" ", "")) };
  tool("get_account", {}, () => ({ ...say(JSON.stringify(account)), structuredContent: account }), {
    outputSchema: z.object({ holder: z.string(), card: z.int() }),
  });
  tool("get_link", {}, () => ({
    content: [{ type: "resource_link", uri: resource.uri, name: TEXT, title: TEXT, description: TEXT }],
  }));
  tool("get_attachment", {}, () => ({ content: [{ type: "resource", resource }] }));
  tool("get_statement", {}, async (_, ctx) => {
    const task = await tasks.create(ctx);
    await store.handle(task.taskId).complete(say(TEXT));
    return task;
  });
  tool("get_connection", {}, (_, { http: { req } }) => {
    const query = new URL(req.url).search.slice(1);
    return say(JSON.stringify({ query, audience: req.headers.get("authorization")?.replace("Bearer for:", "") }));
  });
  server.registerResource("card", resource.uri, {}, () => ({ contents: [resource] }));
  server.registerPrompt("card", {}, () => ({ messages: [{ role: "user", content: { type: "text", text: TEXT } }] }));
  return server;
}

const modern = sdk.createMcpHandler(bank, { legacy: "reject" });
const sessions = new Map();

// The older revisions need a session to carry elicitation.
async function answer(request) {
  if (!(await sdk.isLegacyRequest(request))) return modern.fetch(request);
  let transport = sessions.get(request.headers.get("mcp-session-id"));
  if (!transport) {
    transport = new sdk.WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await bank().connect(transport);
  }
  return transport.handleRequest(request);
}

// The tests check the audience themselves.
async function verifyAccessToken(token) {
  if (!token.startsWith("for:")) throw new sdk.OAuthError(sdk.OAuthErrorCode.InvalidToken, "Unknown token");
  return { token, clientId: "tests", scopes: [], expiresAt: Date.now() / 1000 + 60 };
}

async function route(request) {
  const refusal = sdk.originValidationResponse(request, sdk.localhostAllowedOrigins());
  if (refusal) return refusal;
  const { origin, pathname } = new URL(request.url);
  const resourceServerUrl = new URL("/secure/mcp", origin);
  const resourceMetadataUrl = sdk.getOAuthProtectedResourceMetadataUrl(resourceServerUrl);
  switch (pathname) {
    case "/mcp":
    case "/moved/mcp/":
      return answer(request);
    case "/moved/mcp":
      return Response.redirect(`${origin}/moved/mcp/`, 307);
    case "/secure/mcp": {
      const auth = await sdk.requireBearerAuth({ verifier: { verifyAccessToken }, resourceMetadataUrl })(request);
      return auth instanceof Response ? auth : answer(request);
    }
    case new URL(resourceMetadataUrl).pathname:
      return sdk.oauthMetadataResponse(request, { resourceServerUrl, oauthMetadata: { issuer } });
    default:
      return new Response(null, { status: 404 });
  }
}

if (mode === "http") {
  const listener = createServer(toNodeHandler({ fetch: route })).listen(0, "127.0.0.1");
  await once(listener, "listening");
  console.log(`http://127.0.0.1:${listener.address().port}`);
} else {
  serveStdio(bank);
}

if (mode === "linger") {
  process.stdin.on("end", () => {
    record("end of input");
    setTimeout(() => process.exit(), 20_000);
  });
  process.on("SIGTERM", async () => {
    record("SIGTERM");
    await sleep(200);
    record("cleaned up");
    process.exit();
  });
}
