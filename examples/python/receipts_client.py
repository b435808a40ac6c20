"""A client for `receipts serve`. It needs only the standard library, so copy it into your project.

client = Client("http://127.0.0.1:8790", os.environ["RECEIPTS_API_TOKEN"])
conversation = Conversation(client, "chat-17", Caller("alice"))
pay = conversation.guard("send_payment", send_payment)
for_the_model = pay({"to": "acme", "amount": 20, "currency": "USD"})
for_the_user = conversation.repair(ask_the_model)
"""

import json
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from http.client import HTTPException
from typing import Any, Literal
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

Json = dict[str, Any]
Decision = Literal["allow", "escalate", "reject"]

MAX_REPAIRS = 2
LONGEST_WAIT_SECONDS = 5.0


class ReceiptsError(Exception):
    """The gate gave no decision. Run nothing and send nothing."""


@dataclass(frozen=True)
class Caller:
    """Who the agent acts for. Take it from your own authentication, never from the model."""

    id: str
    roles: tuple[str, ...] = ()
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Hold:
    id: str
    state: Literal["pending", "approved", "rejected", "expired", "used", "withdrawn"]
    expires_at: str
    text: str | None  # A held reply, once it is approved.


@dataclass(frozen=True)
class CallVerdict:
    id: str
    decision: Decision
    findings: list[Json]
    arguments: Json  # If allowed, run these. They are the approved ones, even if the model has reworded a memo.
    message: str  # If stopped, what to tell the model.
    hold: Hold | None


@dataclass(frozen=True)
class Report:
    receipt: Json | None
    outcome: str
    result: Any  # What the model may see.
    withheld: bool

    @property
    def text(self) -> str:
        return self.result if isinstance(self.result, str) else json.dumps(self.result, ensure_ascii=False)


@dataclass(frozen=True)
class ReplyVerdict:
    id: str
    decision: Decision
    findings: list[Json]
    feedback: str | None  # What to tell the model, if another draft could pass.
    text: str  # What may be sent: the reply, or a safe replacement.
    hold: Hold | None


@dataclass(frozen=True)
class Settlement:
    calls: list[Json]  # Those whose outcome has changed.
    contradicted: list[Json]  # Claims that were sent and are now false.


@dataclass(frozen=True)
class Client:
    url: str
    token: str = field(repr=False)
    attempts: int = 4
    timeout_seconds: float = 30

    def report_result(self, call_id: str, result: Any) -> Report:
        return self._report(call_id, {"result": result})

    def report_error(self, call_id: str, error: Exception) -> Report:
        # The type matters: a write that timed out may have happened.
        return self._report(call_id, {"error": f"{type(error).__name__}: {error}"})

    def hold(self, hold_id: str) -> Hold:
        return _hold(self.request(f"/v1/holds/{quote(hold_id, safe='')}"))

    def settle(self, reference: str, outcome: Literal["success", "failed", "pending"]) -> Settlement:
        """Tells the gate how an action ended, such as a payment that the bank returned later."""
        answer = self.request("/v1/settlements", {"reference": reference, "outcome": outcome})
        return Settlement(answer["calls"], answer["contradicted"])

    def request(self, path: str, body: Json | None = None) -> Json:
        request = Request(self.url.rstrip("/") + path)
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        if body is not None:
            request.data = json.dumps(body, default=str).encode()
            request.add_header("Content-Type", "application/json")
            # One key for all attempts, so that a lost answer is sent again and not judged as a second call.
            request.add_header("Idempotency-Key", secrets.token_hex(16))

        problem, wait = "", 0.0
        for attempt in range(self.attempts):
            time.sleep(min(wait, LONGEST_WAIT_SECONDS))
            wait = 0.25 * 2**attempt
            try:
                with urlopen(request, timeout=self.timeout_seconds) as response:
                    answer: Json = json.load(response)
                    return answer
            except HTTPError as error:
                problem = f"{error.code} {_detail(error)}"
                retry_after = error.headers.get("Retry-After", "")
                if error.code not in (409, 503) or not retry_after.isdecimal():
                    break
                wait = int(retry_after)
            except (OSError, HTTPException) as error:
                problem = str(error)
        raise ReceiptsError(f"{path}: {problem}")

    def _report(self, call_id: str, body: Json) -> Report:
        answer = self.request(f"/v1/calls/{quote(call_id, safe='')}/result", body)
        return Report(answer["receipt"], answer["outcome"], answer["result"], answer["withheld"])


@dataclass(frozen=True)
class Conversation:
    """One caller's conversation. Only its own calls can back its claims."""

    client: Client
    id: str
    caller: Caller

    def ask(
        self, tool: str, arguments: Json, description: str | None = None, schema: Json | None = None
    ) -> CallVerdict:
        """Asks whether a call may run. An `allow` is a permission to run it once, so do not ask twice."""
        answer = self._post("/v1/calls", tool=tool, arguments=arguments, description=description, schema=schema)
        return CallVerdict(
            answer["id"],
            answer["decision"],
            answer["findings"],
            answer.get("arguments") or {},
            answer.get("message") or "",
            _hold(answer["hold"]) if answer.get("hold") else None,
        )

    def run(self, verdict: CallVerdict, tool: Callable[[Json], Any]) -> str:
        """Runs the tool if the verdict allows it, and returns what the model may see."""
        if verdict.decision != "allow":
            return verdict.message
        try:
            result = tool(verdict.arguments)
        except Exception as error:
            return self.client.report_error(verdict.id, error).text
        return self.client.report_result(verdict.id, result).text

    def guard(self, name: str, function: Callable[..., Any]) -> Callable[[Json], str]:
        """Wraps a function as a tool that takes the model's arguments. A held call tells the model so."""
        return lambda asked: self.run(self.ask(name, asked, function.__doc__), lambda allowed: function(**allowed))

    def check(self, reply: str, messages: list[Json] | None = None, tools: list[Json] | None = None) -> ReplyVerdict:
        """Judges a reply. `messages` and `tools` are as in OpenAI's Chat Completions."""
        answer = self._post("/v1/replies", reply=reply, messages=messages, tools=tools)
        hold = _hold(answer["hold"]) if answer.get("hold") else None
        return ReplyVerdict(
            answer["id"], answer["decision"], answer["findings"], answer["feedback"], answer["text"], hold
        )

    def repair(self, draft: Callable[[str | None], str]) -> str:
        """Returns text that may be sent. `draft` gets `None` at first, and then the feedback on its last try."""
        verdict = self.check(draft(None))
        for _ in range(MAX_REPAIRS):
            if verdict.feedback is None:
                break
            verdict = self.check(draft(verdict.feedback))
        return verdict.text

    def _post(self, path: str, **fields: Any) -> Json:
        given = {name: value for name, value in fields.items() if value is not None}
        return self.client.request(path, {"caller": asdict(self.caller), "conversation": self.id, **given})


def _hold(answer: Json) -> Hold:
    return Hold(answer["id"], answer["state"], answer["expires_at"], answer.get("text"))


def _detail(error: HTTPError) -> str:
    try:
        with error:
            return str(json.load(error)["detail"])
    except (ValueError, KeyError, TypeError):  # A load balancer's error is not the gate's problem document.
        return error.reason
