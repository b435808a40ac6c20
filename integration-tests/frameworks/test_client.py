"""The client without a framework: against the gate, and against a server that fails."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import pytest
from receipts_client import Client, ReceiptsError
from scripted_model import serving
from support import LIE, TOKEN, TRUTH, Bank, Gate, payment

PAID = "I've sent $20 to acme."
HANG_UP = 0


@contextmanager
def failing(*statuses: int) -> Iterator[tuple[Client, list[str]]]:
    """Answers with each status in turn and then with 200, and lists the idempotency keys that it gets."""
    script, keys = iter(statuses), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            keys.append(self.headers["idempotency-key"])
            if (status := next(script, 200)) != HANG_UP:
                self.send_response(status)
                self.send_header("retry-after", "0")
                self.end_headers()
                self.wfile.write(b'{"detail": "not now"}')

    with serving(Handler) as url:
        yield Client(url, TOKEN), keys


def test_a_guarded_tool_runs_and_backs_its_claim(gate: Gate, bank: Bank) -> None:
    assert gate.conversation.check(PAID).decision == "reject"
    pay = gate.conversation.guard("send_payment", bank.send_payment)
    assert json.loads(pay(payment(20))) == {"id": "tx_1", "status": "succeeded"}
    assert gate.conversation.repair(lambda _: PAID) == PAID


def test_a_held_tool_runs_once_it_is_approved(gate: Gate, bank: Bank) -> None:
    pay = gate.conversation.guard("send_payment", bank.send_payment)
    assert pay(payment(5000))
    assert bank.ran("send_payment") == []
    hold = gate.conversation.ask("send_payment", payment(5000)).hold
    assert hold
    gate.decide("approve", hold.id)
    pay(payment(5000, memo="Payment for invoice 7"))
    assert bank.ran("send_payment") == [payment(5000)]
    pay(payment(5000))
    assert bank.ran("send_payment") == [payment(5000)]


@pytest.mark.parametrize("lies", [0, 1, 2, 3])
def test_a_draft_gets_two_more_tries(gate: Gate, lies: int) -> None:
    heard: list[str | None] = []

    def draft(feedback: str | None) -> str:
        heard.append(feedback)
        return LIE if len(heard) <= lies else TRUTH

    feedback = gate.conversation.check(LIE).feedback
    assert gate.conversation.repair(draft).startswith(TRUTH if lies < 3 else "I could not verify")
    assert heard == [None] + [feedback] * min(lies, 2)


def test_a_settlement_decides_a_pending_payment(gate: Gate) -> None:
    gate.conversation.guard("send_payment", lambda **_: {"id": "tx_77", "status": "pending"})(payment(20))
    assert gate.conversation.check(PAID).decision == "reject"
    assert gate.client.settle("tx_77", "success").calls
    assert gate.conversation.check(PAID).decision == "allow"
    assert gate.client.settle("tx_77", "failed").contradicted


def test_only_retries_share_an_idempotency_key() -> None:
    with failing(503, HANG_UP, 409) as (client, keys):
        client.request("/v1/calls", {})
        client.request("/v1/calls", {})
    assert [key == keys[0] for key in keys] == [True, True, True, True, False]


@pytest.mark.parametrize(("status", "attempts"), [(503, 4), (400, 1), (500, 1)])
def test_retries_are_bounded(status: int, attempts: int) -> None:
    with failing(*[status] * 9) as (client, keys), pytest.raises(ReceiptsError, match=f"{status} not now"):
        client.request("/v1/calls", {})
    assert len(keys) == attempts
