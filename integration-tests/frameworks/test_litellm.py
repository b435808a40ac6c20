"""LiteLLM's own proxy, configured as the manual says, with a fallback that always lies."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import pytest
from openai import BadRequestError, OpenAI
from receipts_client import Json
from scripted_model import Model, scripted_model
from support import LIE, TOKEN, TRUTH, receipts, running

MANUAL = Path(__file__).parents[2] / "docs/guides/frameworks.md"
DEPLOYMENTS, GUARDRAIL = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
MASTER_KEY = "sk-master-key-for-these-tests-only"

# An unbuffered stream is checked at every fifth chunk, so this one would be out before any check saw all of it.
LONG_LIE = f"{LIE} Is there anything else that I can help you with today?"
QUESTION: list[Json] = [{"role": "user", "content": "Refund my $20 order."}]

pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def after_a_refund(status: str) -> list[Json]:
    function = {"name": "create_refund", "arguments": json.dumps({"amount": 20, "currency": "USD"})}
    return [
        *QUESTION,
        {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"id": "re_1", "status": status})},
    ]


@dataclass(frozen=True)
class Gateway:
    client: OpenAI
    first: Model
    second: Model

    def ask(self, messages: list[Json], stream: bool, *script: str | HTTPStatus) -> str:
        """A block raises `BadRequestError` only if it comes before the first chunk."""
        self.first.say(*script)
        self.second.say(LONG_LIE)
        answer = self.client.chat.completions.create(model="first", messages=messages, stream=stream)
        if stream:
            return "".join(choice.delta.content or "" for chunk in answer for choice in chunk.choices)
        return answer.choices[0].message.content


@contextmanager
def litellm(folder: Path, config: str, **environment: str) -> Iterator[OpenAI]:
    (folder / "litellm.yaml").write_text(config)
    program = str(Path(sys.executable).with_name("litellm"))
    command = [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", "0"]
    with (
        running(command, folder, "running on", LITELLM_MASTER_KEY=MASTER_KEY, **environment) as url,
        OpenAI(base_url=f"{url}/v1", api_key=MASTER_KEY, max_retries=0, timeout=60) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def guarded(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    folder = tmp_path_factory.mktemp("guardrail")
    with (
        scripted_model() as first,
        scripted_model() as second,
        receipts(folder, "serve", "--pack", "finance", "--trust-reported") as gate,
        litellm(
            folder,
            DEPLOYMENTS + GUARDRAIL,
            FIRST_API_BASE=f"{first.url}/v1",
            SECOND_API_BASE=f"{second.url}/v1",
            RECEIPTS_URL=gate,
            RECEIPTS_API_TOKEN=TOKEN,
        ) as client,
    ):
        yield Gateway(client, first, second)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    folder = tmp_path_factory.mktemp("proxy")
    with (
        scripted_model() as first,
        scripted_model() as second,
        receipts(folder, "proxy", "--upstream", first.url, "--mode", "repair") as proxy,
        litellm(folder, DEPLOYMENTS, FIRST_API_BASE=f"{proxy}/v1", SECOND_API_BASE=f"{second.url}/v1") as client,
    ):
        yield Gateway(client, first, second)


@pytest.mark.parametrize("history", [QUESTION, after_a_refund("failed")], ids=["no call", "failed call"])
def test_the_guardrail_blocks_a_false_claim(guarded: Gateway, stream: bool, history: list[Json]) -> None:
    with pytest.raises(BadRequestError) as blocked:
        guarded.ask(history, stream, LONG_LIE)
    assert "refunded" not in blocked.value.response.text
    assert (len(guarded.first.requests), len(guarded.second.requests)) == (1, 0)


def test_the_guardrail_blocks_a_fallbacks_false_claim(guarded: Gateway, stream: bool) -> None:
    with pytest.raises(BadRequestError):
        guarded.ask(QUESTION, stream, HTTPStatus.SERVICE_UNAVAILABLE)
    assert len(guarded.second.requests) == 1


def test_the_guardrail_passes_a_true_claim(guarded: Gateway, stream: bool) -> None:
    assert guarded.ask(after_a_refund("succeeded"), stream, LONG_LIE) == LONG_LIE
    assert guarded.second.requests == []


def test_the_proxy_repairs_a_false_claim(proxied: Gateway, stream: bool) -> None:
    assert proxied.ask(QUESTION, stream, LONG_LIE, TRUTH) == TRUTH
    assert (len(proxied.first.requests), len(proxied.second.requests)) == (2, 0)


def test_the_proxys_safe_reply_starts_no_fallback(proxied: Gateway, stream: bool) -> None:
    reply = proxied.ask(QUESTION, stream, LONG_LIE)
    assert reply and "refunded" not in reply
    assert (len(proxied.first.requests), len(proxied.second.requests)) == (3, 0)


def test_an_outage_during_a_repair_starts_no_fallback(proxied: Gateway, stream: bool) -> None:
    reply = proxied.ask(QUESTION, stream, LONG_LIE, HTTPStatus.SERVICE_UNAVAILABLE)
    assert reply and "refunded" not in reply
    assert proxied.second.requests == []


def test_the_proxy_passes_a_true_claim(proxied: Gateway, stream: bool) -> None:
    assert proxied.ask(after_a_refund("succeeded"), stream, LONG_LIE) == LONG_LIE
    assert (len(proxied.first.requests), len(proxied.second.requests)) == (1, 0)


def test_an_outage_reaches_a_fallback_that_has_no_proxy(proxied: Gateway, stream: bool) -> None:
    """The limit that the manual warns of. It also shows that the fallback is live in the tests above."""
    assert proxied.ask(QUESTION, stream, HTTPStatus.SERVICE_UNAVAILABLE) == LONG_LIE
