// The servers, and gates in front of them.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const here = (name) => join(import.meta.dirname, name);
const lines = (file) => readFileSync(file, "utf8").split("\n").filter(Boolean);
const SERVERS = {
  python: [resolve(process.env.RECEIPTS_TEST_PYTHON), here("server.py")],
  typescript: [process.execPath, here("server.js")],
};
// The first masks cards. The second denies a call that has failed three times, which a round of input has not.
const PACKS = ["--pack", "finance", "--pack", "internal-tools"];

const scratch = mkdtempSync(join(tmpdir(), "receipts-mcp-"));
export const newFolder = () => mkdtempSync(join(scratch, "state-"));
const running = new Set();

/** Starts a command, and waits for the address that it prints. */
function listening({ command, args, ...options }) {
  const child = spawn(command, args, options);
  const exited = once(child, "exit");
  const stop = (signal) => {
    running.delete(stop);
    child.kill(signal);
    return exited;
  };
  running.add(stop);
  return new Promise((found, failed) => {
    let output = "";
    const read = (chunk) => {
      output += chunk;
      const url = /^(?:listening on )?(http:\/\/\S+)\n/m.exec(output)?.[1];
      if (url) found({ url, stop });
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    exited.then(() => failed(new Error(`${command} ended: ${output}`)), failed);
  });
}

export async function stopAll() {
  await Promise.all([...running].map((stop) => stop("SIGKILL")));
  rmSync(scratch, { recursive: true });
}

/** One of the servers. Each of its gates has a store of its own, unless it is given another's folder. */
async function startBank(language, issuer) {
  const [journal, decisions] = ["journal", "decisions.jsonl"].map((name) => join(scratch, `${language}-${name}`));
  writeFileSync(journal, "");
  const [command, ...args] = [...SERVERS[language], journal];
  const { url: origin } = await listening({ command, args: [...args, "http", issuer] });
  const gate = (rest, folder = newFolder()) => ({
    command: resolve(process.env.RECEIPTS_BIN),
    args: ["mcp", ...PACKS, "--log", "error", "--decisions", decisions, ...rest],
    cwd: folder,
    env: { PATH: process.env.PATH, XDG_STATE_HOME: folder },
  });
  return {
    language,
    origin,
    ran: () => lines(journal),
    receipts: () => lines(decisions).map((line) => JSON.parse(line).receipt),
    stdioGate: ({ mode = "stdio", folder } = {}) => gate(["--", command, ...args, mode], folder),
    httpGate: (path, { flags = [], folder } = {}) =>
      listening(gate(["--listen", "127.0.0.1:0", "--upstream", origin + path, ...flags], folder)),
  };
}

export async function startBanks() {
  const issuer = await listening({ command: process.execPath, args: [here("authorization-server.js")] });
  return Promise.all(Object.keys(SERVERS).map((language) => startBank(language, issuer.url)));
}
