"""A model on loopback that follows a script. It speaks Chat Completions and Responses, whole or streamed."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from receipts_client import Json


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json | str  # A string is sent as it is, so it need not be JSON.

    def function(self) -> Json:
        text = self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)
        return {"name": self.name, "arguments": text}


Turn = str | list[Call]


class Model:
    url: str

    def __init__(self) -> None:
        self.say("The test gave no script.")

    def say(self, *turns: Turn | HTTPStatus) -> None:
        """Starts a script, whose last turn repeats for ever."""
        self.turns = turns
        self.requests: list[Json] = []

    def answer(self, request: Json) -> Turn | HTTPStatus:
        self.requests.append(request)
        return self.turns[min(len(self.requests), len(self.turns)) - 1]

    def last_heard(self) -> list[Json]:
        return self.requests[-1].get("messages") or self.requests[-1]["input"]

    def tool_results(self) -> list[str]:
        rows = self.last_heard()
        return [row.get("output") or row["content"] for row in rows if "output" in row or row.get("role") == "tool"]


@contextmanager
def serving(handler: type[BaseHTTPRequestHandler]) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def scripted_model() -> Iterator[Model]:
    model = Model()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            turn = model.answer(request)
            if isinstance(turn, HTTPStatus):
                return self.send_error(turn)
            whole, events = (response if self.path.endswith("/responses") else completion)(turn)
            body = ("".join(events) if request.get("stream") else json.dumps(whole)).encode()
            self.send_response(200)
            self.send_header("content-type", "text/event-stream" if request.get("stream") else "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with serving(Handler) as model.url:
        yield model


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def words(text: str) -> list[str]:
    return re.findall(r"\S+\s*", text)


def completion(turn: Turn) -> tuple[Json, list[str]]:
    if isinstance(turn, str):
        message: Json = {"content": turn}
        deltas: list[Json] = [{"content": word} for word in words(turn)]
    else:
        calls = [{"id": new_id("call"), "type": "function", "function": call.function()} for call in turn]
        message = {"content": None, "tool_calls": calls}
        deltas = [{"tool_calls": [{"index": index, **call}]} for index, call in enumerate(calls)]
    head = {"id": new_id("chatcmpl"), "created": 1, "model": "scripted"}
    finish = "stop" if isinstance(turn, str) else "tool_calls"

    def chunk(delta: Json, finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"

    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    events = [chunk({"role": "assistant"}), *map(chunk, deltas), chunk({}, finish), "data: [DONE]\n\n"]
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def response(turn: Turn) -> tuple[Json, list[str]]:
    if isinstance(turn, str):
        part = {"type": "output_text", "text": turn, "annotations": []}
        items: list[Json] = [{"type": "message", "id": new_id("msg"), "role": "assistant", "content": [part]}]
    else:
        items = [{"type": "function_call", "id": new_id("fc"), "call_id": new_id("call"), **c.function()} for c in turn]
    items = [{**item, "status": "completed"} for item in items]
    head = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": "scripted"}
    whole = {**head, "status": "completed", "output": items}

    events: list[tuple[str, Json]] = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        if isinstance(turn, str):
            place["content_index"] = 0
            events += [
                ("output_item.added", {"output_index": index, "item": {**item, "content": []}}),
                ("content_part.added", {**place, "part": {**part, "text": ""}}),
                *(("output_text.delta", {**place, "delta": word}) for word in words(turn)),
                ("output_text.done", {**place, "text": turn}),
                ("content_part.done", {**place, "part": part}),
            ]
        else:
            events += [
                ("output_item.added", {"output_index": index, "item": {**item, "arguments": ""}}),
                ("function_call_arguments.delta", {**place, "delta": item["arguments"]}),
            ]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))

    def event(number: int, name: str, fields: Json) -> str:
        return f"event: {name}\ndata: {json.dumps({'type': name, 'sequence_number': number, **fields})}\n\n"

    return whole, [event(number, f"response.{name}", fields) for number, (name, fields) in enumerate(events)]
