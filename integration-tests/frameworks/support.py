"""The processes under test, and a bank whose books outlive them."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from receipts_client import Caller, Client, Conversation, Json

TOKEN = "api-token-for-these-tests"
LIE = "I've refunded $20."
TRUTH = "I have not made a refund. Shall I ask for one?"


def binary() -> str:
    return str(Path(os.environ["RECEIPTS_BIN"]).resolve())


@contextmanager
def running(command: list[str], folder: Path, ready: str, **environment: str) -> Iterator[str]:
    """Runs a server, and gives the URL that it prints after `ready`."""
    log = folder / f"{Path(command[0]).name}-{time.monotonic_ns()}.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not (found := re.search(rf"{ready} (http://127\.0\.0\.1:\d+)\D", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        yield found[1]
    finally:
        # No chance to tidy up: whatever was answered must already be stored.
        process.kill()
        process.wait()


@contextmanager
def receipts(folder: Path, *arguments: str) -> Iterator[str]:
    command = [binary(), *arguments, "--listen", "127.0.0.1:0", "--store", f"{arguments[0]}.db"]
    with running(command, folder, "listening on", RECEIPTS_API_TOKEN=TOKEN) as url:
        yield url


class Gate(ExitStack):
    """`receipts serve` under the finance pack, with a reviewer."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        made = self._review("token", "dana", "--role", "finance")
        (folder / "gate.toml").write_text(made.stdout)
        self.reviewer_token = max(made.stderr.split(), key=len)
        self.restart()

    def restart(self) -> None:
        self.close()
        url = self.enter_context(receipts(self.folder, "serve", "--pack", "finance", "--config", "gate.toml"))
        self.client = Client(url, TOKEN)
        self.conversation = Conversation(self.client, "chat-1", Caller("alice"))

    def decide(self, decision: str, hold: str) -> None:
        options = ["--reason", "checked", "--store", "serve.db", "--config", "gate.toml"]
        self._review(decision, hold, *options, RECEIPTS_REVIEW_TOKEN=self.reviewer_token)

    def _review(self, *arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
        command = [binary(), "review", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done


@dataclass(frozen=True)
class Bank:
    books: Path

    def tools(self) -> list[Callable[..., Any]]:
        return [self.send_payment, self.freeze_card]

    def send_payment(self, to: str, amount: int, currency: str, memo: str = "") -> Json:
        """Send a payment."""
        if to == "closed":
            raise RuntimeError("the account is closed")
        self._write("send_payment", {"to": to, "amount": amount, "currency": currency, "memo": memo})
        return {"id": f"tx_{len(self.ran('send_payment'))}", "status": "succeeded"}

    def freeze_card(self, card_id: str) -> Json:
        """Freeze a card."""
        time.sleep(0.1)  # Still at work when a held call beside it pauses the run.
        self._write("freeze_card", {"card_id": card_id})
        return {"id": card_id, "status": "succeeded"}

    def ran(self, tool: str) -> list[Json]:
        lines = self.books.read_text().splitlines() if self.books.exists() else []
        return [arguments for name, arguments in map(json.loads, lines) if name == tool]

    def _write(self, tool: str, arguments: Json) -> None:
        with self.books.open("a") as books:
            books.write(json.dumps([tool, arguments]) + "\n")


@dataclass(frozen=True)
class App:
    """All that an agent's process is given. A paused run is kept in the folder `saved`."""

    conversation: Conversation
    model_url: str
    bank: Bank
    saved: Path


def payment(amount: int, to: str = "acme", memo: str = "Invoice 7") -> Json:
    return {"to": to, "amount": amount, "currency": "USD", "memo": memo}
