"""A LangGraph agent behind `receipts serve`. See docs/guides/frameworks.md."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, InvalidToolCall, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send, interrupt
from receipts_client import MAX_REPAIRS, Conversation, Json


class State(MessagesState):
    repairs: int


Graph = CompiledStateGraph[State, None, Any, Any]


def guarded_graph(
    model: BaseChatModel, tools: Sequence[BaseTool], conversation: Conversation, checkpointer: BaseCheckpointSaver[Any]
) -> Graph:
    """A run ends with a message that may be sent, or with an interrupt for each held call."""
    tools_by_name = {tool.name: tool for tool in tools}
    model_with_tools = model.bind_tools(tools)

    def draft(state: State) -> Json:
        return {"messages": [model_with_tools.invoke(state["messages"])]}

    def route(state: State) -> list[Send] | str:
        last = state["messages"][-1]
        calls = [*last.tool_calls, *last.invalid_tool_calls] if isinstance(last, AIMessage) else []
        # A task for each call. Resuming runs a task from its start, which would repeat a held call's neighbours.
        return [Send("call", call) for call in calls] or "check"

    def call(state: ToolCall | InvalidToolCall) -> Json:
        tool = tools_by_name.get(state["name"] or "")
        if tool is None or not isinstance(state["args"], dict):
            problem = "The call did not run: there is no such tool, or its arguments are not a JSON object."
            return {"messages": [ToolMessage(problem, tool_call_id=state["id"], status="error")]}
        schema = convert_to_openai_function(tool)["parameters"]
        verdict = conversation.ask(tool.name, state["args"], tool.description, schema)
        # Only the gate ends the wait. `interrupt` returns once for each earlier resume, and then pauses again.
        while verdict.decision == "escalate" and verdict.hold:
            interrupt({"hold": verdict.hold.id})
        return {"messages": [ToolMessage(conversation.run(verdict, tool.invoke), tool_call_id=state["id"])]}

    def check(state: State) -> Command[str]:
        reply, repairs = state["messages"][-1], state.get("repairs", 0)
        verdict = conversation.check(reply.text)
        if verdict.feedback is not None and repairs < MAX_REPAIRS:
            return Command(goto="draft", update={"repairs": repairs + 1, "messages": [HumanMessage(verdict.feedback)]})
        # Even an allowed reply may have been redacted. With the draft's id, the gate's text takes its place.
        return Command(goto=END, update={"repairs": 0, "messages": [AIMessage(verdict.text, id=reply.id)]})

    graph = StateGraph(State)
    graph.add_node(draft).add_node(call).add_node(check)
    graph.add_edge(START, "draft").add_conditional_edges("draft", route).add_edge("call", "draft")
    return graph.compile(checkpointer)


def resume(graph: Graph, thread: RunnableConfig) -> Json:
    """Asks the gate again about each waiting call. One that is still held pauses again."""
    waiting = {pause.id: True for pause in graph.get_state(thread).interrupts}
    state: Json = graph.invoke(Command(resume=waiting) if waiting else None, thread)
    return state
