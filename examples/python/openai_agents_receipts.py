"""Puts an agent of the OpenAI Agents SDK behind `receipts serve`. See docs/guides/frameworks.md."""

import json
from asyncio import to_thread
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from agents import Agent, FunctionTool, Runner, RunResult, RunState, TResponseInputItem, function_tool
from agents.tool_context import ToolContext
from receipts_client import MAX_REPAIRS, CallVerdict, Conversation, Json

Input = str | list[TResponseInputItem] | RunState[Any]


@dataclass(frozen=True)
class Paused:
    """A run that waits for a reviewer. Keep `state` on your server, and give it to `Guard.resume`."""

    holds: list[str]
    state: str


class Guard:
    """Guards the tools and the replies of one conversation."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.tools: dict[str, FunctionTool] = {}
        # The SDK asks about a call in one callback and runs it in another, and the gate may be asked only once.
        self.verdicts: dict[str, CallVerdict] = {}

    def tool(self, function: Callable[..., Any]) -> FunctionTool:
        """Use this in place of `function_tool`."""
        # By default the SDK turns an exception into a result. The gate should hear that the tool failed.
        tool = function_tool(function, failure_error_function=None)
        self.tools[tool.name] = tool
        client = self.conversation.client

        async def needs_approval(_: object, arguments: Json, call_id: str) -> bool:
            return await self._is_held(tool.name, arguments, call_id)

        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            # An approval that was given only in the SDK counts for nothing.
            verdict = self.verdicts.pop(context.tool_call_id, None) or await self._ask(tool.name, json.loads(arguments))
            if verdict.decision != "allow":
                return verdict.message
            try:
                result = await tool.on_invoke_tool(context, json.dumps(verdict.arguments))
            except Exception as error:
                return (await to_thread(client.report_error, verdict.id, error)).text
            return (await to_thread(client.report_result, verdict.id, result)).text

        return replace(tool, needs_approval=needs_approval, on_invoke_tool=invoke)

    async def run(self, agent: Agent[Any], input: Input) -> str | Paused:
        """Returns text that may be sent, unless a call is held."""
        for _ in range(1 + MAX_REPAIRS):
            result = await self._draft(agent, input)
            if result.interruptions:
                holds = [verdict.hold.id for verdict in self.verdicts.values() if verdict.hold]
                self.verdicts.clear()
                return Paused(holds, result.to_state().to_string())
            verdict = await to_thread(self.conversation.check, str(result.final_output))
            if verdict.feedback is None:
                break
            agent, input = result.last_agent, [*result.to_input_list(), {"role": "user", "content": verdict.feedback}]
        return verdict.text

    async def resume(self, agent: Agent[Any], state: str) -> str | Paused:
        """Asks the gate again about each waiting call. One that is still held pauses again."""
        return await self.run(agent, await RunState.from_string(agent, state))

    async def _draft(self, agent: Agent[Any], input: Input) -> RunResult:
        result = await Runner.run(agent, input)
        # The SDK skips `needs_approval` for a call that was already waiting, and for one that it cannot parse.
        while unasked := [i for i in result.interruptions if i.name in self.tools and i.call_id not in self.verdicts]:
            state = result.to_state()
            for item in unasked:
                if (arguments := _parse(item.arguments)) is None:
                    state.reject(item, rejection_message="The call did not run: its arguments are not a JSON object.")
                elif not await self._is_held(str(item.name), arguments, str(item.call_id)):
                    state.approve(item)  # Even if the gate said no: `invoke` then tells the model why.
            result = await Runner.run(agent, state)
        return result

    async def _is_held(self, name: str, arguments: Json, call_id: str) -> bool:
        self.verdicts[call_id] = await self._ask(name, arguments)
        return self.verdicts[call_id].decision == "escalate"

    async def _ask(self, name: str, arguments: Json) -> CallVerdict:
        tool = self.tools[name]
        return await to_thread(self.conversation.ask, name, arguments, tool.description, tool.params_json_schema)


def _parse(arguments: str | None) -> Json | None:
    try:
        parsed = json.loads(arguments or "{}")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
