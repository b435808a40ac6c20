// Runs the binary at $RECEIPTS_BIN in a folder that lasts for one test.

import assert from "node:assert/strict";
import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { promisify } from "node:util";

import { Gate } from "../../examples/typescript/client.js";

const BINARY = resolve(process.env.RECEIPTS_BIN ?? assert.fail("Set RECEIPTS_BIN to the receipts binary."));
const STORE = ["--store", "receipts.db"];

export const TOKEN = "a-token-for-these-tests";
export const execute = promisify(execFile);

export class Receipts {
  readonly folder = mkdtempSync(join(tmpdir(), "receipts-vercel-"));
  #server?: ChildProcess;

  constructor(t: TestContext) {
    t.after(async () => {
      await this.kill();
      rmSync(this.folder, { recursive: true });
    });
  }

  async serve() {
    const url = await this.#start("serve", "--pack", "finance");
    return { url, gate: new Gate(url, TOKEN) };
  }

  proxy(upstream: string, ...options: string[]): Promise<string> {
    return this.#start("proxy", "--upstream", upstream, "--mode", "repair", ...options);
  }

  /** Gives the server no chance to save anything. */
  async kill() {
    if (this.#server?.kill("SIGKILL")) await once(this.#server, "exit");
  }

  async review(action: "approve" | "reject", hold: string) {
    const cwd = this.folder;
    const { stdout, stderr } = await execute(BINARY, ["review", "token", "dana", "--role", "finance"], { cwd });
    appendFileSync(join(cwd, "reviewers.toml"), stdout);
    const env = { RECEIPTS_REVIEW_TOKEN: /rvw_\w+/.exec(stderr)?.[0], RECEIPTS_CONFIG: "reviewers.toml" };
    await execute(BINARY, ["review", action, hold, "--reason", "checked", ...STORE], { cwd, env });
  }

  #start(...command: string[]): Promise<string> {
    const server = spawn(BINARY, [...command, "--listen", "127.0.0.1:0", ...STORE], {
      cwd: this.folder,
      env: { RECEIPTS_API_TOKEN: TOKEN },
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#server = server;
    return new Promise((resolve, reject) => {
      let log = "";
      server.stderr.on("data", (piece) => {
        log += String(piece);
        const url = /listening on (http:\S+)\s/.exec(log)?.[1];
        if (url) resolve(url);
      });
      server.on("error", reject).on("close", () => reject(new Error(`receipts ${command[0]} ended:\n${log}`)));
    });
  }
}
