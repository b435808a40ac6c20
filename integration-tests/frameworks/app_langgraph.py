"""An application on LangGraph. A run gives its reply, or the holds that it waits for."""

from collections.abc import Callable

import langgraph_receipts
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from langgraph_receipts import Graph, guarded_graph
from receipts_client import Json
from support import App, Bank

THREAD: RunnableConfig = {"configurable": {"thread_id": "chat-1"}}


def start(app: App, prompt: str) -> str | list[str]:
    return _run(app, lambda graph: graph.invoke({"messages": [HumanMessage(prompt)]}, THREAD))


def resume(app: App) -> str | list[str]:
    return _run(app, lambda graph: langgraph_receipts.resume(graph, THREAD))


def resume_as_if_approved(app: App) -> str | list[str]:
    return _run(app, lambda graph: graph.invoke(Command(resume="approve"), THREAD))


def _run(app: App, step: Callable[[Graph], Json]) -> str | list[str]:
    model = ChatOpenAI(model="scripted", base_url=f"{app.model_url}/v1")
    with SqliteSaver.from_conn_string(str(app.saved / "checkpoints.db")) as checkpointer:
        state = step(guarded_graph(model, [tool(each) for each in app.bank.tools()], app.conversation, checkpointer))
    return [pause.value["hold"] for pause in state.get("__interrupt__", [])] or str(state["messages"][-1].text)


def without_glue(url: str, bank: Bank, prompt: str, api: str, stream: bool) -> str:
    """All the text that a user would see."""
    tools = [tool(each) for each in bank.tools()]
    model = ChatOpenAI(model="scripted", base_url=f"{url}/v1", use_responses_api=api == "responses").bind_tools(tools)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]}).add_node(ToolNode(tools))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    graph, question = builder.compile(), MessagesState(messages=[HumanMessage(prompt)])
    if stream:
        messages = [message for message, _ in graph.stream(question, stream_mode="messages")]
    else:
        messages = graph.invoke(question)["messages"]
    return "".join(message.text for message in messages if isinstance(message, AIMessage))
