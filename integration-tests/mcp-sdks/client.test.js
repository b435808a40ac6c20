// The official TypeScript client, through the gate, against both servers.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, before, describe, test } from "node:test";

import * as sdk from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { z } from "zod";

import { newFolder, startBanks, stopAll } from "./support.js";

const RECEIPT = "io.crates.tower-receipts/receipt";
const CURRENT = "2026-07-28";
const REVISIONS = [CURRENT, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const anything = z.looseObject({});

// For a subclass, the SDK asks for the revision on the same process rather than start a second one.
class Stdio extends StdioClientTransport {}
const http = (url, options) => new sdk.StreamableHTTPClientTransport(new URL(url), options);
const call = (client, name, args = {}) => client.callTool({ name, arguments: args });
const seenByServer = async (client) => JSON.parse((await call(client, "get_connection")).content[0].text);
const ping = (url, headers) =>
  fetch(url, {
    method: "POST",
    redirect: "manual",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" }),
  });

const clients = [];

async function connect(transport, revision = CURRENT) {
  const tasks = new TasksClientExtension();
  const options =
    revision === CURRENT
      ? { versionNegotiation: { mode: { pin: revision } }, extensions: [tasks] }
      : { supportedProtocolVersions: [revision] };
  const client = new sdk.Client({ name: "tests", version: "1" }, { capabilities: { elicitation: {} }, ...options });
  clients.push(client);
  await client.connect(transport, { timeout: 15_000 });
  assert.equal(client.getNegotiatedProtocolVersion(), revision);
  return Object.assign(client, { tasks });
}

function assertMasked(result) {
  assert.match(JSON.stringify(result), /Ada/);
  assert.doesNotMatch(JSON.stringify(result), /4242 ?4242/);
}

function assertReceipt(result, tool) {
  assert.ok(!result.isError, JSON.stringify(result.content));
  const receipt = result._meta?.[RECEIPT];
  assert.deepEqual([receipt?.tool_name, receipt?.status], [tool, "success"]);
}

async function assertGated(client) {
  const result = await call(client, "get_card");
  assertMasked(result);
  assertReceipt(result, "get_card");
}

async function startTask(client) {
  const params = { name: "get_statement", arguments: {} };
  const { task } = await (client.getNegotiatedProtocolVersion() === CURRENT
    ? client.tasks.callTool(params)
    : client.request({ method: "tools/call", params: { ...params, task: {} } }, anything));
  return task.taskId;
}

/** The ways in which a task's result arrives. The TypeScript server has only the first. */
const DELIVERIES = [
  {
    method: "tasks/get",
    revision: CURRENT,
    receive: async (client, taskId) => (await client.tasks.waitFor(taskId)).result,
  },
  {
    method: "notifications/tasks",
    revision: CURRENT,
    receive: (client, taskId) =>
      new Promise((resolve, reject) => {
        client.setNotificationHandler("notifications/tasks", { params: anything }, (task) => resolve(task.result));
        client.listen({ taskIds: [taskId] }).catch(reject);
      }),
  },
  {
    method: "tasks/result",
    revision: "2025-11-25",
    receive: (client, taskId) => client.request({ method: "tasks/result", params: { taskId } }, anything),
  },
];
const deliveries = (bank) => (bank.language === "python" ? DELIVERIES : DELIVERIES.slice(0, 1));

function messageTests(bank, revision, transport) {
  let client;
  before(async () => (client = await connect(transport(), revision)));
  after(() => client?.close());

  test("an allowed call runs and gets a receipt", async () => {
    assertReceipt(await call(client, "create_note", { text: "hello" }), "create_note");
    assert.equal(bank.ran().at(-1), "create_note hello");
  });

  for (const [fate, tool, args] of [
    ["denied", "create_note", { text: "4242 4242 4242 4242" }],
    ["held", "send_payment", { to: "Acme", amount: 5000, currency: "USD" }],
  ]) {
    test(`a ${fate} call never reaches the server`, async () => {
      const ran = bank.ran();
      const result = await call(client, tool, args);
      assert.ok(result.isError);
      assert.match(result.content[0].text, new RegExp(fate));
      assert.equal(result._meta?.[RECEIPT], undefined);
      assert.deepEqual(bank.ran(), ran);
    });
  }

  test("text is masked", () => assertGated(client));
  test("an embedded resource is masked", async () => assertMasked(await call(client, "get_attachment")));
  test("a resource is masked", async () => assertMasked(await client.readResource({ uri: "bank://card" })));
  test("a prompt is masked", async () => assertMasked(await client.getPrompt({ name: "card" })));

  if (revision < "2025-06-18") return;

  test("a resource link is masked", async () => {
    const result = await call(client, "get_link");
    assert.equal(result.content[0].type, "resource_link");
    assertMasked(result);
  });

  test("a masked number does not break the output schema", async () => {
    await client.listTools(); // The SDK checks only the schemas that it has seen.
    const result = await call(client, "get_account");
    assertMasked(result);
    assert.ok(result.isError);
    assert.ok(result.content.some(({ text }) => /\bran\b/.test(text)));
  });

  test("five rounds of input end in one receipt", async (t) => {
    const confirm = t.mock.fn(() => ({ action: "accept", content: { sure: true } }));
    client.setRequestHandler("elicitation/create", confirm);
    const logged = bank.receipts().length;
    const order = randomUUID().slice(0, 8);
    const result = await call(client, "create_refund", { order_id: order, amount: 20, currency: "USD" });
    assertReceipt(result, "create_refund");
    assert.equal(confirm.mock.callCount(), 5);
    assert.equal(bank.ran().filter((line) => line === `create_refund ${order}`).length, 1);
    const receipts = bank.receipts().slice(logged);
    const successes = receipts.flatMap((receipt) => (receipt?.status === "success" ? [receipt.action_id] : []));
    assert.deepEqual(successes, [result._meta[RECEIPT].action_id]);
  });

  for (const { method, receive } of deliveries(bank).filter((delivery) => delivery.revision === revision)) {
    test(`a task's result in ${method} is masked and gets a receipt`, { timeout: 15_000 }, async () => {
      const result = await receive(client, await startTask(client));
      assertMasked(result);
      assertReceipt(result, "get_statement");
    });
  }
}

function restartTests(bank) {
  for (const { method, revision, receive } of deliveries(bank)) {
    test(`a task's result in ${method} is masked after a restart of the HTTP gate`, { timeout: 15_000 }, async () => {
      const folder = newFolder();
      const first = await bank.httpGate("/mcp", { folder });
      const client = await connect(http(first.url), revision);
      const taskId = await startTask(client);
      await client.close();
      await first.stop("SIGKILL");
      const second = await bank.httpGate("/mcp", { folder });
      assertMasked(await receive(await connect(http(second.url), revision), taskId));
    });
  }

  // Only the Python server's tasks outlive its process.
  if (bank.language !== "python") return;

  test("a task's result is masked after a restart of the stdio gate", async () => {
    const gate = bank.stdioGate();
    const first = await connect(new Stdio(gate));
    const taskId = await startTask(first);
    await first.close();
    assertMasked((await (await connect(new Stdio(gate))).tasks.waitFor(taskId)).result);
  });
}

/** Keeps what the SDK saves, and follows the authorization URL as a browser would. */
function oauthProvider() {
  const redirectUrl = "http://127.0.0.1/callback";
  const saved = {};
  return {
    saved,
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl] },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => (saved.verifier = verifier),
    discoveryState: () => saved.discovery,
    saveDiscoveryState: (discovery) => (saved.discovery = discovery),
    async redirectToAuthorization(url) {
      const response = await fetch(url, { redirect: "manual" });
      saved.code = new URL(response.headers.get("location")).searchParams.get("code");
    },
  };
}

function httpTests(bank, gate) {
  for (const path of ["/", "/mcp"]) {
    test(`the query is kept on ${path}`, async () => {
      const client = await connect(http(`${gate}${path}?tenant=a%26b`));
      assert.equal((await seenByServer(client)).query, "tenant=a%26b");
    });
  }

  for (const revision of REVISIONS.slice(0, 2)) {
    test(`an allowed origin passes a server that checks origins, in ${revision}`, async () => {
      const headers = { origin: "https://app.example" };
      assert.equal((await ping(`${bank.origin}/mcp`, headers)).status, 403);
      await assertGated(await connect(http(`${gate}/mcp`, { requestInit: { headers } }), revision));
    });

    test(`a server that redirects stays gated, in ${revision}`, async () => {
      assert.equal((await ping(`${bank.origin}/moved/mcp`)).status, 307);
      const { url } = await bank.httpGate("/moved/mcp");
      await assertGated(await connect(http(`${url}/moved/mcp`), revision));
    });
  }

  test("another origin is refused", async () => {
    assert.equal((await ping(`${gate}/mcp`, { origin: "https://other.example" })).status, 403);
  });

  for (const path of ["", "/secure/mcp"]) {
    test(`OAuth on ${path || "/"} ends in a token for the gate`, async () => {
      const { url } = await bank.httpGate("/secure/mcp");
      assert.equal(sdk.extractWWWAuthenticateParams(await ping(url + path)).resourceMetadataUrl.origin, url);
      const authProvider = oauthProvider();
      const unauthorized = http(url + path, { authProvider });
      await assert.rejects(connect(unauthorized), sdk.UnauthorizedError);
      await unauthorized.finishAuth(authProvider.saved.code);
      const client = await connect(http(url + path, { authProvider }));
      await assertGated(client);
      assert.equal((await seenByServer(client)).audience.replace(/\/$/, ""), `${url}${path}`);
    });
  }

  // The TypeScript SDK no longer serves this transport.
  if (bank.language !== "python") return;

  test("an HTTP+SSE server is refused", { timeout: 15_000 }, async () => {
    const url = new URL("/sse", (await bank.httpGate("/sse")).url);
    await assert.rejects(async () => {
      await call(await connect(new sdk.SSEClientTransport(url), "2024-11-05"), "create_note", { text: "over SSE" });
    });
    assert.ok(!bank.ran().includes("create_note over SSE"));
    const refusal = await fetch(url, { headers: { accept: "text/event-stream" } });
    assert.ok(refusal.status >= 400);
    assert.match(await refusal.text(), /HTTP\+SSE/);
  });
}

const banks = await startBanks();
const gates = await Promise.all(
  banks.map((bank) => bank.httpGate("/mcp", { flags: ["--allow-origin", "https://app.example"] })),
);

describe("the TypeScript client", { concurrency: banks.length }, () => {
  after(async () => {
    await Promise.all(clients.map((client) => client.close()));
    await stopAll();
  });

  banks.forEach((bank, index) => {
    // The tests of one server share its journal, so they take turns.
    describe(`with the ${bank.language} server`, { concurrency: 1 }, () => {
      const gate = gates[index].url;
      for (const revision of REVISIONS) {
        describe(`over stdio, in ${revision}`, () => messageTests(bank, revision, () => new Stdio(bank.stdioGate())));
        describe(`over HTTP, in ${revision}`, () => messageTests(bank, revision, () => http(`${gate}/mcp`)));
      }
      restartTests(bank);
      httpTests(bank, gate);

      test("SIGTERM lets the server clean up", { timeout: 20_000 }, async () => {
        const logged = bank.ran().length;
        const transport = new Stdio(bank.stdioGate({ mode: "linger" }));
        const client = await connect(transport);
        await new Promise((resolve) => {
          client.onclose = resolve;
          process.kill(transport.pid, "SIGTERM");
        });
        assert.deepEqual(bank.ran().slice(logged), ["end of input", "SIGTERM", "cleaned up"]);
      });
    });
  });
});
