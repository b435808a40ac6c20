"""A bank on the official Python SDK. server.js offers the same tools.

Usage: server.py JOURNAL stdio | linger | http ISSUER. Whatever runs is written to the journal.
"""

import json
import signal
import socket
import sys
import time
import uuid
from contextlib import asynccontextmanager
from typing import TypedDict

import anyio
import uvicorn
from mcp import types
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel
from starlette.applications import Starlette

CARD = "4242 4242 4242 4242"
TEXT = f"Ada pays with {CARD}"
ROUNDS = 5


def record(line):
    with open(sys.argv[1], "a") as journal:
        print(line, file=journal)


class Account(TypedDict):
    holder: str
    card: int


class Confirmation(BaseModel):
    sure: bool


def create_note(text: str):
    record(f"create_note {text}")
    return "Saved"


def send_payment(to: str, amount: int, currency: str):
    record(f"send_payment {to}")
    return "Paid"


async def create_refund(order_id: str, amount: int, currency: str, ctx: Context):
    if ctx.protocol_version < "2026-07-28":
        for _ in range(ROUNDS):
            await ctx.elicit("Are you sure?", Confirmation)
    elif (asked := int(ctx.request_state or 0)) < ROUNDS:
        form = types.ElicitRequestFormParams(message="Are you sure?", requested_schema=Confirmation.model_json_schema())
        questions = {f"round-{asked}": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=questions, request_state=str(asked + 1))
    record(f"create_refund {order_id}")
    return "Refunded"


def get_card():
    return TEXT


def get_account() -> Account:
    return {"holder": "Ada", "card": int(CARD.replace(" ", ""))}


def get_link():
    return types.ResourceLink(uri="bank://card", name=TEXT, title=TEXT, description=TEXT)


def get_attachment():
    return types.EmbeddedResource(resource=types.TextResourceContents(uri="bank://card", text=TEXT))


def get_statement():
    """Runs as a task."""


def get_connection(ctx: Context):
    request = ctx.request_context.request
    audience = request.headers.get("authorization", "").removeprefix("Bearer for:")
    return json.dumps({"query": request.url.query, "audience": audience})


async def tasks(ctx, call_next):
    """The SDK does not run tasks, so this answers for it. Every task is done at once, so ids outlive the process."""
    params = ctx.params or {}
    modern = ctx.protocol_version >= "2026-07-28"
    result = {"content": [{"type": "text", "text": TEXT}]}

    def task(task_id, status):
        times = dict.fromkeys(["createdAt", "lastUpdatedAt"], "2026-01-01T00:00:00Z")
        return {"taskId": task_id, "status": status, "ttlMs" if modern else "ttl": 60_000, **times}

    def completed(task_id):
        return task(task_id, "completed") | {"result": {"resultType": "complete", **result}}

    match ctx.method:
        case "tools/call" if params["name"] == "get_statement":
            started = task(str(uuid.uuid4()), "working")
            return {"resultType": "task", **started} if modern else {"task": started}
        case "tasks/get" if modern:
            return {"resultType": "complete", **completed(params["taskId"])}
        case "tasks/get":
            return task(params["taskId"], "completed")
        case "tasks/result":
            return result | {"_meta": {"io.modelcontextprotocol/related-task": {"taskId": params["taskId"]}}}
        case "subscriptions/listen" if task_ids := params["notifications"].get("taskIds"):
            meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": ctx.request_id}}
            notices = [("notifications/subscriptions/acknowledged", {"notifications": {"taskIds": task_ids}})]
            notices += [("notifications/tasks", completed(task_id)) for task_id in task_ids]
            for method, body in notices:
                notice = types.Notification[dict, str](method=method, params=body | meta)
                await ctx.session.send_notification(notice, related_request_id=ctx.request_id)
            await anyio.sleep_forever()
    return await call_next(ctx)


def bank(**options):
    server = MCPServer("bank", log_level="ERROR", middleware=[tasks], **options)
    for tool in (create_note, send_payment, create_refund):
        server.add_tool(tool)
    for tool in (get_card, get_account, get_link, get_attachment, get_statement, get_connection):
        server.add_tool(tool)
    server.resource("bank://card")(get_card)
    server.prompt("card")(get_card)
    return server


class Verifier:
    async def verify_token(self, token):
        return AccessToken(token=token, client_id="tests", scopes=[]) if token.startswith("for:") else None


def serve_http(issuer):
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    # The tests check the audience themselves.
    auth = AuthSettings(issuer_url=issuer, resource_server_url=f"{origin}/secure/mcp", validate_token_resource=False)
    plain, moved, secure = bank(), bank(), bank(auth=auth, token_verifier=Verifier())

    @asynccontextmanager
    async def lifespan(_):
        async with plain.session_manager.run(), moved.session_manager.run(), secure.session_manager.run():
            yield

    # On loopback the SDK checks Origin. Starlette answers /moved/mcp with a 307 to /moved/mcp/.
    routes = [
        *plain.streamable_http_app().routes,
        *plain.sse_app().routes,
        *moved.streamable_http_app(streamable_http_path="/moved/mcp/").routes,
    ]
    app = Starlette(routes=routes, lifespan=lifespan)
    app.router.default = secure.streamable_http_app(streamable_http_path="/secure/mcp")
    print(origin, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


def clean_up(*_):
    record("SIGTERM")
    time.sleep(0.2)
    record("cleaned up")
    sys.exit()


match sys.argv[2:]:
    case ["http", issuer]:
        serve_http(issuer)
    case ["stdio"]:
        bank().run()
    case ["linger"]:
        signal.signal(signal.SIGTERM, clean_up)
        bank().run()
        record("end of input")
        time.sleep(20)
