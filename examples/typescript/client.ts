// A client for `receipts serve`. It needs only `fetch`.

export interface Caller {
  id: string;
  roles?: string[];
  attributes?: Record<string, string>;
}

/** Whom the agent acts for, and in which conversation. Receipts and approvals are bound to both. */
export interface Scope {
  caller: Caller;
  conversation: string;
}

export interface Call<Input> {
  tool: string;
  arguments: Input;
  description?: string;
  schema?: object;
}

export interface Finding {
  code: string;
  severity: "advisory" | "review" | "error";
  message: string;
}

export interface Hold {
  id: string;
  state: "pending" | "approved" | "rejected" | "expired" | "used" | "withdrawn";
  expires_at: string;
  /** A held reply, once it is approved. */
  text?: string;
}

export type CallDecision<Input> = { id: string; findings: Finding[] } & (
  | { decision: "allow"; arguments: Input }
  | { decision: "escalate"; message: string; hold: Hold }
  | { decision: "reject"; message: string }
);

export type Outcome = "success" | "failed" | "pending" | "preview" | "unknown";

export type Report = { result: unknown } | { error: string };

export interface Recorded {
  receipt: object;
  outcome: Outcome;
  /** What the model may see. */
  result: unknown;
  withheld: boolean;
}

export interface Reply {
  reply: string;
  /** The conversation so far and the tools on offer, as OpenAI's Chat Completions has them. */
  messages?: object[];
  tools?: object[];
}

export interface ReplyDecision {
  id: string;
  decision: "allow" | "escalate" | "reject";
  findings: Finding[];
  /** For the model. Null if the reply is allowed, or if another draft would not help. */
  feedback: string | null;
  /** For the user: the reply, or a safe replacement. */
  text: string;
  hold: Hold | null;
}

export interface Settled {
  calls: { id: string; tool: string; outcome: Outcome; receipt: object }[];
  /** What users were told that is no longer true. `verdict` is the id of the reply's decision. */
  contradicted: { verdict: string; call: string; conversation: string | null; sentence: string | null }[];
}

/** A draft that was not sent, and why. */
export interface Correction {
  draft: string;
  feedback: string;
}

export class GateError extends Error {
  override name = "GateError";
  readonly status: number;

  constructor(status: number, detail: string) {
    super(`The gate answered ${status}: ${detail}`);
    this.status = status;
  }
}

const MAX_ATTEMPTS = 4;
const MAX_REPAIRS = 2;
const MAX_WAIT_MS = 5_000;
const TIMEOUT_MS = 30_000;

export class Gate {
  readonly #url: string;
  readonly #token: string;

  constructor(url: string, token: string) {
    this.#url = url.replace(/\/$/, "");
    this.#token = token;
  }

  /** An allowed answer is permission to run once, so ask once for each call. */
  ask<Input>(scope: Scope, call: Call<Input>): Promise<CallDecision<Input>> {
    return this.#request("calls", { ...scope, ...call });
  }

  report(id: string, report: Report): Promise<Recorded> {
    return this.#request(`calls/${encodeURIComponent(id)}/result`, report);
  }

  check(scope: Scope, reply: Reply): Promise<ReplyDecision> {
    return this.#request("replies", { ...scope, ...reply });
  }

  hold(id: string): Promise<Hold> {
    return this.#request(`holds/${encodeURIComponent(id)}`);
  }

  settle(reference: string, outcome: "success" | "failed" | "pending"): Promise<Settled> {
    return this.#request("settlements", { reference, outcome });
  }

  /** Puts a tool behind the gate. The new function returns what the model may see. */
  wrap<Input>(scope: Scope, about: Omit<Call<Input>, "arguments">, run: (input: Input) => unknown) {
    return async (input: Input) => this.carryOut(await this.ask(scope, { ...about, arguments: input }), run);
  }

  /** Runs a call if it was allowed, and returns what the model may see. */
  async carryOut<Input>(answer: CallDecision<Input>, run: (input: Input) => unknown): Promise<unknown> {
    if (answer.decision !== "allow") return answer.message;

    let report: Report;
    try {
      // These are the arguments that a reviewer saw, even if the model has reworded them since.
      report = { result: (await run(answer.arguments)) ?? null };
    } catch (error) {
      report = { error: error instanceof Error ? error.message : String(error) };
    }

    try {
      return (await this.report(answer.id, report)).result;
    } catch (cause) {
      // A bare network error would read as if nothing had happened.
      throw new Error("The tool ran, but its result could not be recorded. Do not call it again.", { cause });
    }
  }

  /**
   * Asks `write` for drafts until one passes, and returns the text to send: after three that fail, the gate's own.
   * `write` returns null when it has nothing to send yet.
   */
  async repair(
    scope: Scope,
    write: (correction?: Correction) => Promise<string | null>,
    context: Omit<Reply, "reply"> = {},
  ): Promise<string | null> {
    let correction: Correction | undefined;
    for (let repairs = 0; ; repairs++) {
      const draft = await write(correction);
      if (draft === null) return null;
      const { feedback, text } = await this.check(scope, { ...context, reply: draft });
      if (feedback === null || repairs === MAX_REPAIRS) return text;
      correction = { draft, feedback };
    }
  }

  async #request<Answer>(path: string, body?: object): Promise<Answer> {
    const headers = new Headers({ authorization: `Bearer ${this.#token}` });
    if (body) {
      headers.set("content-type", "application/json");
      // All attempts share the key, so an answer that was lost is given again and not taken for a second call.
      headers.set("idempotency-key", crypto.randomUUID());
    }
    const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };

    for (let attempt = 1; ; attempt++) {
      let waitMs = 100 * 2 ** attempt;
      try {
        const response = await fetch(`${this.#url}/v1/${path}`, { ...request, signal: AbortSignal.timeout(TIMEOUT_MS) });
        if (response.ok) return (await response.json()) as Answer;
        const refusal = new GateError(response.status, await detailOf(response));
        if (!isTemporary(response) || attempt === MAX_ATTEMPTS) throw refusal;
        waitMs = Number(response.headers.get("retry-after")) * 1000 || waitMs;
      } catch (error) {
        if (error instanceof GateError || attempt === MAX_ATTEMPTS) throw error;
      }
      await new Promise((resolve) => setTimeout(resolve, Math.min(waitMs, MAX_WAIT_MS)));
    }
  }
}

function isTemporary({ status, headers }: Response): boolean {
  return status === 503 || (status === 409 && headers.has("retry-after"));
}

async function detailOf(response: Response): Promise<string> {
  // A load balancer's error page is not JSON.
  const problem = (await response.json().catch(() => null)) as { detail?: string } | null;
  return problem?.detail ?? response.statusText;
}
