"""The servers, and gates in front of them."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SERVERS = {"python": [sys.executable, HERE / "server.py"], "typescript": ["node", HERE / "server.js"]}
# The first masks cards. The second denies a call that has failed three times, which a round of input has not.
PACKS = ["--pack", "finance", "--pack", "internal-tools"]


@contextmanager
def listening(command, **options):
    """Runs a command, and yields the address that it prints."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options) as process:
        try:
            output = ""
            while not (address := re.search(r"^(?:listening on )?(http://\S+)$", output, re.MULTILINE)):
                line = process.stdout.readline()
                assert line, f"{command} ended: {output}"
                output += line
            yield address[1]
        finally:
            process.kill()


class Bank:
    """One of the servers. Each of its gates has a store of its own."""

    def __init__(self, language, folders):
        self.folders = folders
        self.journal = folders.mktemp(language) / "journal"
        self.journal.touch()
        self.decisions = self.journal.with_name("decisions.jsonl")
        self.command = [*map(str, SERVERS[language]), str(self.journal)]
        self.origin = None

    def ran(self):
        return self.journal.read_text().splitlines()

    def gate(self, *arguments):
        """The gate's command, and the options to start it with."""
        folder = str(self.folders.mktemp("gate"))
        flags = [*PACKS, "--log", "error", "--decisions", str(self.decisions)]
        command = [os.path.abspath(os.environ["RECEIPTS_BIN"]), "mcp", *flags, *arguments]
        return command, {"cwd": folder, "env": {"PATH": os.environ["PATH"], "XDG_STATE_HOME": folder}}

    def http_gate(self, path, *flags):
        command, options = self.gate("--listen", "127.0.0.1:0", "--upstream", self.origin + path, *flags)
        return listening(command, **options)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def banks(tmp_path_factory):
    python, typescript = (Bank(language, tmp_path_factory) for language in SERVERS)
    with (
        listening(["node", HERE / "authorization-server.js"]) as issuer,
        listening([*python.command, "http", issuer]) as python.origin,
        listening([*typescript.command, "http", issuer]) as typescript.origin,
    ):
        yield {"python": python, "typescript": typescript}


@pytest.fixture(scope="session", params=SERVERS)
def bank(banks, request):
    return banks[request.param]
