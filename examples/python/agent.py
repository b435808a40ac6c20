"""An agent behind `receipts proxy` that signs a receipt for each call.

    receipts keys generate --id agent && receipts keys public > public-keys.json
    python examples/python/agent.py receipts-keys.json 8000
    receipts proxy --upstream http://127.0.0.1:8000 --pack finance --keys public-keys.json \
        --conversation-header x-conversation

It needs the `cryptography` package.
"""

import hashlib
import json
import secrets
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

Json = dict[str, Any]
DOMAIN = b"tower-receipts/receipt/v1\n"


def canonical(value: Any) -> bytes:
    """RFC 8785, for JSON without fractions. Write money as a string, or use the `rfc8785` package."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return b"{" + b",".join(canonical(key) + b":" + canonical(value[key]) for key in keys) + b"}"
    if isinstance(value, list):
        return b"[" + b",".join(map(canonical, value)) + b"]"
    if isinstance(value, float):
        raise TypeError("write fractions as strings")
    return json.dumps(value, ensure_ascii=False).encode()


def digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(canonical(value)).hexdigest()


def signature(receipt: Json, secret: str) -> str:
    """Signs a receipt that has every field but the signature."""
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret)).sign(DOMAIN + canonical(receipt)).hex()


def receipt_for(tool: str, arguments: Json, result: Json, conversation: str, key: Json) -> Json:
    now = datetime.now(UTC)
    ours = {
        "format": 1,
        "outcome": "success",
        "conversation": conversation,
        "expires_at": (now + timedelta(hours=1)).isoformat(),
        "algorithm": "ed25519",
        "key_id": key["id"],
    }
    receipt = {
        "action_id": f"act_{secrets.token_hex(12)}",
        "tool_name": tool,
        "timestamp": now.isoformat(),
        "status": "success",
        "input_hash": digest(arguments),
        "output_hash": digest(result),
        "metadata": {"receipts": ours},
    }
    ours["signature"] = signature(receipt, key["secret"])
    return receipt


def answer(message: str, conversation: str, key: Json) -> Json:
    """Stands in for a model: it claims a refund every time, and makes one only when asked politely."""
    reply: Json = {"reply": "I've refunded $20.", "actions": [], "receipts": []}
    if "please" in message.lower():
        arguments, result = {"amount": "20.00", "currency": "USD"}, {"id": "re_71", "status": "succeeded"}
        # The receipt holds only hashes. They vouch for the values in `actions`.
        reply["actions"].append({"tool": "create_refund", "input": arguments, "output": result})
        reply["receipts"].append(receipt_for("create_refund", arguments, result, conversation, key))
    return reply


def serve(key: Json, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            ask = json.loads(self.rfile.read(int(self.headers["content-length"])))
            body = json.dumps(answer(ask["message"], self.headers.get("x-conversation", ""), key)).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_text())["keys"][-1], int(sys.argv[2]))
