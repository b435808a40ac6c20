"""An application on the OpenAI Agents SDK. A run gives its reply, or the holds that it waits for."""

import asyncio
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, RunState, function_tool
from openai import AsyncOpenAI
from openai_agents_receipts import Guard, Paused
from support import App, Bank


def start(app: App, prompt: str) -> str | list[str]:
    return asyncio.run(_run(app, prompt))


def resume(app: App) -> str | list[str]:
    return asyncio.run(_run(app, None))


def resume_as_if_approved(app: App) -> str | list[str]:
    return asyncio.run(_run(app, None, approve=True))


async def _run(app: App, prompt: str | None, approve: bool = False) -> str | list[str]:
    saved, guard = app.saved / "state.json", Guard(app.conversation)
    async with AsyncOpenAI(base_url=f"{app.model_url}/v1") as client:
        model = OpenAIResponsesModel("scripted", client)
        agent = Agent[Any]("teller", model=model, tools=[guard.tool(tool) for tool in app.bank.tools()])
        if prompt:
            outcome = await guard.run(agent, prompt)
        elif approve:
            state = await RunState.from_string(agent, saved.read_text())
            for item in state.get_interruptions():
                state.approve(item)
            outcome = await guard.run(agent, state)
        else:
            outcome = await guard.resume(agent, saved.read_text())
    if isinstance(outcome, Paused):
        saved.write_text(outcome.state)
        return outcome.holds
    return outcome


def without_glue(url: str, bank: Bank, prompt: str, api: str, stream: bool) -> str:
    """All the text that a user would see."""

    async def run() -> str:
        async with AsyncOpenAI(base_url=f"{url}/v1") as client:
            model = (OpenAIResponsesModel if api == "responses" else OpenAIChatCompletionsModel)("scripted", client)
            agent = Agent[Any]("teller", model=model, tools=[function_tool(tool) for tool in bank.tools()])
            if not stream:
                return str((await Runner.run(agent, prompt)).final_output)
            events = Runner.run_streamed(agent, prompt).stream_events()
            raw = [event.data async for event in events if event.type == "raw_response_event"]
            return "".join(event.delta for event in raw if event.type == "response.output_text.delta")

    return asyncio.run(run())
