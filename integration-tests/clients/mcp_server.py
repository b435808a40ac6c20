"""A bank's MCP server. With an argument it serves HTTP, and otherwise stdio."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("bank")
payments = []


@server.tool()
def send_payment(to: str, amount: int, currency: str) -> dict[str, str]:
    payments.append(amount)
    return {"id": f"tx_{len(payments)}", "status": "succeeded"}


@server.tool()
def get_account() -> str:
    return f"card 4242 4242 4242 4242, largest payment {max(payments)}"


if len(sys.argv) > 1:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
