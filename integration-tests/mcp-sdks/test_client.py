"""The official Python client, through the gate, against both servers.

It neither runs tasks nor gives out its stdio process, so tasks and shutdown are in client.test.js alone.
"""

import json
import re
import uuid
from dataclasses import replace

import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import BrowserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

pytestmark = pytest.mark.anyio

RECEIPT = "io.crates.tower-receipts/receipt"
CURRENT = "2026-07-28"
REVISIONS = [CURRENT, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
with_and_without_sessions = pytest.mark.parametrize("revision", REVISIONS[:2])


def connect(server, revision=CURRENT, **options):
    # The SDK has no setting for an older handshake.
    async def offer(message, call_next):
        if message.method == "initialize":
            message = replace(message, params={**message.params, "protocolVersion": revision})
        return await call_next(message)

    mode = "auto" if revision == CURRENT else "legacy"
    return Client(server, mode=mode, middleware=[offer], read_timeout_seconds=15, **options)


def assert_masked(result):
    text = result.model_dump_json()
    assert "Ada" in text
    assert not re.search(r"4242 ?4242", text)


def assert_receipt(result, tool):
    assert not result.is_error, result.content
    assert (result.meta[RECEIPT]["tool_name"], result.meta[RECEIPT]["status"]) == (tool, "success")


async def assert_gated(client):
    result = await client.call_tool("get_card")
    assert_masked(result)
    assert_receipt(result, "get_card")


async def seen_by_server(client):
    return json.loads((await client.call_tool("get_connection")).content[0].text)


@pytest.fixture(scope="session")
def gate(bank):
    with bank.http_gate("/mcp", "--allow-origin", "https://app.example") as url:
        yield url


class TestMessages:
    @pytest.fixture(scope="class")
    @classmethod
    def questions(cls):
        return []

    @pytest.fixture(
        scope="class", params=[(way, revision) for way in ("stdio", "http") for revision in REVISIONS], ids="-".join
    )
    @classmethod
    async def client(cls, request, bank, gate, questions):
        async def confirm(_, question):
            questions.append(question)
            return types.ElicitResult(action="accept", content={"sure": True})

        way, revision = request.param
        server = f"{gate}/mcp"
        if way == "stdio":
            (program, *arguments), options = bank.gate("--", *bank.command, "stdio")
            server = StdioServerParameters(command=program, args=arguments, **options)
        async with connect(server, revision, elicitation_callback=confirm) as client:
            assert client.protocol_version == revision
            yield client

    @pytest.fixture
    def recent_client(self, client):
        if client.protocol_version < "2025-06-18":
            pytest.skip("new in 2025-06-18")
        return client

    async def test_an_allowed_call_runs_and_gets_a_receipt(self, client, bank):
        assert_receipt(await client.call_tool("create_note", {"text": "hello"}), "create_note")
        assert bank.ran()[-1] == "create_note hello"

    @pytest.mark.parametrize(
        ("fate", "tool", "arguments"),
        [
            ("denied", "create_note", {"text": "4242 4242 4242 4242"}),
            ("held", "send_payment", {"to": "Acme", "amount": 5000, "currency": "USD"}),
        ],
        ids=["denied", "held"],
    )
    async def test_a_stopped_call_never_reaches_the_server(self, client, bank, fate, tool, arguments):
        before = bank.ran()
        result = await client.call_tool(tool, arguments)
        assert result.is_error and fate in result.content[0].text
        assert RECEIPT not in (result.meta or {})
        assert bank.ran() == before

    async def test_text_is_masked(self, client):
        await assert_gated(client)

    async def test_an_embedded_resource_is_masked(self, client):
        assert_masked(await client.call_tool("get_attachment"))

    async def test_a_resource_is_masked(self, client):
        assert_masked(await client.read_resource("bank://card"))

    async def test_a_prompt_is_masked(self, client):
        assert_masked(await client.get_prompt("card"))

    async def test_a_resource_link_is_masked(self, recent_client):
        result = await recent_client.call_tool("get_link")
        assert result.content[0].type == "resource_link"
        assert_masked(result)

    async def test_a_masked_number_does_not_break_the_output_schema(self, recent_client):
        result = await recent_client.call_tool("get_account")
        assert_masked(result)
        assert result.is_error
        assert any(re.search(r"\bran\b", block.text) for block in result.content)

    async def test_five_rounds_of_input_end_in_one_receipt(self, recent_client, bank, questions):
        questions.clear()
        logged = len(bank.decisions.read_text().splitlines())
        order = uuid.uuid4().hex[:8]
        result = await recent_client.call_tool("create_refund", {"order_id": order, "amount": 20, "currency": "USD"})
        assert_receipt(result, "create_refund")
        assert len(questions) == 5
        assert bank.ran().count(f"create_refund {order}") == 1
        receipts = [json.loads(line)["receipt"] for line in bank.decisions.read_text().splitlines()[logged:]]
        successes = [receipt["action_id"] for receipt in receipts if receipt and receipt["status"] == "success"]
        assert successes == [result.meta[RECEIPT]["action_id"]]


@pytest.mark.parametrize("path", ["/", "/mcp"])
async def test_the_query_is_kept(gate, path):
    async with connect(f"{gate}{path}?tenant=a%26b") as client:
        assert (await seen_by_server(client))["query"] == "tenant=a%26b"


@with_and_without_sessions
async def test_an_allowed_origin_passes_a_server_that_checks_origins(bank, gate, revision):
    async with httpx2.AsyncClient(headers={"origin": "https://app.example"}) as http:
        assert (await http.post(f"{bank.origin}/mcp", json={})).status_code == 403
        async with connect(streamable_http_client(f"{gate}/mcp", http_client=http), revision) as client:
            await assert_gated(client)


def test_another_origin_is_refused(gate):
    assert httpx2.post(f"{gate}/mcp", json={}, headers={"origin": "https://other.example"}).status_code == 403


@with_and_without_sessions
async def test_a_server_that_redirects_stays_gated(bank, revision):
    assert httpx2.post(f"{bank.origin}/moved/mcp").status_code == 307
    with bank.http_gate("/moved/mcp") as gate:
        async with connect(f"{gate}/moved/mcp", revision) as client:
            await assert_gated(client)


@pytest.mark.parametrize("path", ["/", "/secure/mcp"])
async def test_oauth_ends_in_a_token_for_the_gate(bank, path):
    async def browse(url):
        async with httpx2.AsyncClient(follow_redirects=True) as browser:
            await browser.get(url)

    with bank.http_gate("/secure/mcp") as gate:
        challenge = httpx2.post(gate + path, json={"jsonrpc": "2.0", "id": 1, "method": "ping"})
        assert f'resource_metadata="{gate}/' in challenge.headers["www-authenticate"]
        async with connect(gate + path, auth=BrowserAuth("tests", open_url=browse)) as client:
            await assert_gated(client)
            assert (await seen_by_server(client))["audience"].rstrip("/") == f"{gate}{path}".rstrip("/")


async def test_an_http_sse_server_is_refused(banks):
    bank = banks["python"]  # The TypeScript SDK no longer serves this transport.
    with bank.http_gate("/sse") as gate:
        with pytest.raises((httpx2.HTTPStatusError, ExceptionGroup)):
            async with connect(sse_client(f"{gate}/sse"), "2024-11-05") as client:
                await client.call_tool("create_note", {"text": "over SSE"})
        assert "create_note over SSE" not in bank.ran()
        refusal = httpx2.get(f"{gate}/sse", headers={"accept": "text/event-stream"})
        assert refusal.is_error and "HTTP+SSE" in refusal.text
