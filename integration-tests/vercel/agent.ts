// One turn of an agent, as a process that remembers nothing: agent.ts GATE_URL MODEL_URL MESSAGES_JSON

import type { ModelMessage } from "ai";

import { Gate } from "../../examples/typescript/client.js";
import { respond, resume } from "../../examples/typescript/vercel.js";
import { bank, modelAt, SCOPE } from "./bank.js";
import { TOKEN } from "./receipts.js";

const [gateUrl, modelUrl, saved] = process.argv.slice(2);
const { tools, ran } = bank();
const messages = resume(JSON.parse(saved) as ModelMessage[]);
const turn = await respond(new Gate(gateUrl, TOKEN), SCOPE, { model: modelAt(modelUrl), tools, messages });
console.log(JSON.stringify({ ...turn, ran }));
