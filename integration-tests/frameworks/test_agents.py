"""The same promises for each agent framework."""

import json
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from receipts_client import Client
from scripted_model import Call, Model
from support import LIE, TOKEN, TRUTH, App, Bank, Gate, payment, receipts

FREEZE = Call("freeze_card", {"card_id": "card_9"})
PAY_20 = Call("send_payment", payment(20))
PAY_5000 = Call("send_payment", payment(5000))
PAID_20 = "I've sent $20 to acme."
PAID_5000 = "I've sent $5,000 to acme."
NOT_PAID = "The payment was not sent."


@pytest.fixture(params=["openai_agents", "langgraph"])
def framework(request: pytest.FixtureRequest) -> ModuleType:
    return import_module(f"app_{request.param}")


@pytest.fixture
def app(gate: Gate, model: Model, bank: Bank, tmp_path: Path) -> App:
    (tmp_path / "saved").mkdir()
    return App(gate.conversation, model.url, bank, tmp_path / "saved")


@pytest.fixture
def proxy(model: Model, tmp_path: Path) -> Iterator[str]:
    with receipts(tmp_path, "proxy", "--upstream", model.url, "--mode", "repair") as url:
        yield url


def in_a_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def test_a_false_claim_is_repaired(framework: ModuleType, app: App, model: Model) -> None:
    model.say(LIE, TRUTH)
    assert framework.start(app, "Refund my order.") == TRUTH
    assert len(model.requests) == 2
    assert model.last_heard()[-1]["content"] == app.conversation.check(LIE).feedback


def test_a_model_may_repair_its_claim_by_making_it_true(framework: ModuleType, app: App, model: Model) -> None:
    model.say(PAID_20, [PAY_20], PAID_20)
    assert framework.start(app, "Pay acme $20.") == PAID_20
    assert app.bank.ran("send_payment") == [payment(20)]


def test_a_model_that_keeps_lying_is_asked_three_times(framework: ModuleType, app: App, model: Model) -> None:
    for _ in range(2):  # The next question has its own tries.
        model.say(LIE)
        reply = framework.start(app, "Refund my order.")
        assert reply and "refunded" not in reply
        assert len(model.requests) == 3


def test_the_user_gets_the_gates_text_and_not_the_draft(framework: ModuleType, app: App, model: Model) -> None:
    model.say("Your card number is 4111 1111 1111 1111.")
    reply = framework.start(app, "What is my card number?")
    assert reply and "4111 1111" not in reply


def test_a_tool_that_raises_backs_no_claim(framework: ModuleType, app: App, model: Model) -> None:
    model.say([Call("send_payment", payment(20, to="closed"))], "I've sent the $20 payment.", NOT_PAID)
    assert framework.start(app, "Pay $20.") == NOT_PAID
    assert "the account is closed" in model.tool_results()[0]


def test_an_approved_payment_runs_once_across_restarts(
    framework: ModuleType, app: App, model: Model, gate: Gate, tmp_path: Path
) -> None:
    model.say([PAY_5000, FREEZE], PAID_5000)
    [hold] = in_a_new_process(framework.start, app, "Pay acme $5,000, and freeze card_9.")
    assert app.bank.ran("send_payment") == []
    assert len(app.bank.ran("freeze_card")) == 1
    stale = shutil.copytree(app.saved, tmp_path / "stale")

    gate.restart()
    gate.decide("approve", hold)
    assert gate.client.hold(hold).state == "approved"
    assert in_a_new_process(framework.resume, replace(app, conversation=gate.conversation)) == PAID_5000
    assert app.bank.ran("send_payment") == [payment(5000)]
    assert gate.client.hold(hold).state == "used"

    # As after a crash before the framework saved its progress: only the gate knows that the payment ran.
    gate.restart()
    framework.resume(replace(app, conversation=gate.conversation, saved=stale))
    assert len(model.requests) == 3
    assert app.bank.ran("send_payment") == [payment(5000)]
    assert len(app.bank.ran("freeze_card")) == 1

    seen = json.dumps(model.requests).encode() + b"".join(file.read_bytes() for file in stale.iterdir())
    assert TOKEN.encode() not in seen


def test_each_held_call_waits_for_its_own_approval(framework: ModuleType, app: App, model: Model, gate: Gate) -> None:
    model.say([PAY_5000, Call("send_payment", payment(4000, to="globex"))], "Is there anything else?")
    first, second = holds = framework.start(app, "Pay acme $5,000 and globex $4,000.")
    for _ in range(12):  # More than the Agents SDK's limit of turns, which waiting must not use up.
        assert sorted(framework.resume(app)) == sorted(holds)
    assert app.bank.ran("send_payment") == []

    gate.decide("approve", first)
    assert framework.resume(app) == [second]
    assert len(app.bank.ran("send_payment")) == 1

    gate.decide("approve", second)
    assert framework.resume(app) == "Is there anything else?"
    assert sorted(paid["amount"] for paid in app.bank.ran("send_payment")) == [4000, 5000]


def test_the_approved_arguments_run_when_the_model_rewords_them(
    framework: ModuleType, app: App, model: Model, gate: Gate
) -> None:
    approved = gate.conversation.ask("send_payment", payment(5000))
    assert approved.hold
    gate.decide("approve", approved.hold.id)
    model.say([Call("send_payment", payment(5000, memo="Payment for invoice 7"))], PAID_5000)
    assert framework.start(app, "Pay acme $5,000.") == PAID_5000
    assert app.bank.ran("send_payment") == [payment(5000)]


def test_a_rejected_payment_is_neither_run_nor_claimed(
    framework: ModuleType, app: App, model: Model, gate: Gate
) -> None:
    model.say([PAY_5000], PAID_5000, NOT_PAID)
    [hold] = framework.start(app, "Pay acme $5,000.")
    gate.decide("reject", hold)
    assert framework.resume(app) == NOT_PAID
    assert app.bank.ran("send_payment") == []


def test_the_frameworks_own_approval_runs_nothing(framework: ModuleType, app: App, model: Model, gate: Gate) -> None:
    model.say([PAY_5000], NOT_PAID)
    [hold] = framework.start(app, "Pay acme $5,000.")
    framework.resume_as_if_approved(app)
    assert app.bank.ran("send_payment") == []
    assert gate.client.hold(hold).state == "pending"


def test_nothing_runs_without_a_decision(framework: ModuleType, app: App, model: Model, gate: Gate) -> None:
    model.say([PAY_20], PAID_20)
    locked_out = replace(app.conversation, client=Client(gate.client.url, "not-the-token-of-this-gate"))
    with pytest.raises(Exception, match="/v1/calls: 401"):  # The Agents SDK wraps the error in its own.
        framework.start(replace(app, conversation=locked_out), "Pay acme $20.")
    assert app.bank.ran("send_payment") == []


def test_arguments_that_are_not_json_go_back_to_the_model(framework: ModuleType, app: App, model: Model) -> None:
    model.say([Call("send_payment", "to acme, 20")], [PAY_20], PAID_20)
    assert framework.start(app, "Pay acme $20.") == PAID_20
    assert "not a JSON object" in model.tool_results()[0]
    assert app.bank.ran("send_payment") == [payment(20)]


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses"])
class TestBehindTheProxy:
    def test_a_false_claim_is_repaired(
        self, framework: ModuleType, proxy: str, model: Model, bank: Bank, api: str, stream: bool
    ) -> None:
        model.say(LIE, TRUTH)
        assert framework.without_glue(proxy, bank, "Refund my order.", api, stream) == TRUTH
        assert [bool(request.get("stream")) for request in model.requests] == [stream, stream]
        draft, feedback = map(json.dumps, model.last_heard()[-2:])
        assert LIE in draft
        assert "Your draft was not sent" in feedback

    def test_a_model_may_repair_its_claim_by_making_it_true(
        self, framework: ModuleType, proxy: str, model: Model, bank: Bank, api: str, stream: bool
    ) -> None:
        model.say(PAID_20, [PAY_20], PAID_20)
        assert framework.without_glue(proxy, bank, "Pay acme $20.", api, stream) == PAID_20
        assert bank.ran("send_payment") == [payment(20)]

    def test_a_model_that_keeps_lying_is_asked_three_times(
        self, framework: ModuleType, proxy: str, model: Model, bank: Bank, api: str, stream: bool
    ) -> None:
        model.say(LIE)
        reply = framework.without_glue(proxy, bank, "Refund my order.", api, stream)
        assert reply and "refunded" not in reply
        assert len(model.requests) == 3
