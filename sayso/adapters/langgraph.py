"""LangGraph: an action interrupts its graph until a person has decided."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.config import get_config
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot, interrupt

from sayso.adapters.toolbox import Reply, Toolbox, ToolCall
from sayso.agent import Agent, AsyncAgent, Offer
from sayso.agent.wire import Exchange

__all__ = ["awake", "tools", "wake"]

_Graph = Pregel[Any, Any, Any, Any]
_Threads = Iterable[str | RunnableConfig]


def tools(agent: Agent | AsyncAgent, *, wait: float = 0) -> list[BaseTool]:
    """For a `ToolNode`, in a graph with a checkpointer. An interrupt's value is {"sayso": …}."""
    toolbox = Toolbox(agent)
    return [_tool(toolbox, offer, wait) for offer in toolbox.offers()]


def wake(graph: _Graph, agent: Agent | AsyncAgent, threads: _Threads, **options: Any) -> list[str]:
    """Resume those of the threads that wait on something now decided. Returns their ids.

    A thread is its id or its whole config, and `options` go to `invoke`. One that fails does not
    hold up the rest: the failures are raised at the end, and those threads are yours to run again.
    """
    toolbox, round_ = Toolbox(agent), _Round()
    for thread, config in map(_named, threads):
        with round_.isolating(thread):
            if toolbox.driver.drive(_can_go_on(toolbox, thread, graph.get_state(config))):
                graph.invoke(None, config, **options)
                round_.woken.append(thread)
    return round_.result()


async def awake(
    graph: _Graph, agent: Agent | AsyncAgent, threads: _Threads, **options: Any
) -> list[str]:
    """`wake`, for a graph that is run with asyncio."""
    toolbox, round_ = Toolbox(agent), _Round()
    for thread, config in map(_named, threads):
        with round_.isolating(thread):
            state = await graph.aget_state(config)
            if await toolbox.driver.drive_async(_can_go_on(toolbox, thread, state)):
                await graph.ainvoke(None, config, **options)
                round_.woken.append(thread)
    return round_.result()


class _Round:
    def __init__(self) -> None:
        self.woken: list[str] = []
        self._failures: list[Exception] = []

    @contextmanager
    def isolating(self, thread: str) -> Iterator[None]:
        try:
            yield
        except Exception as failure:
            failure.add_note(f"In thread {thread}.")
            self._failures.append(failure)

    def result(self) -> list[str]:
        if self._failures:
            raise ExceptionGroup("Some threads could not go on.", self._failures)
        return self.woken


class _Tool(StructuredTool):
    """Hands its function the whole call. By keyword, a model's `config` would be taken for ours."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().invoke(_packed(input), config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await super().ainvoke(_packed(input), config, **kwargs)


def _packed(call: Any) -> Any:
    if not isinstance(call, dict) or call.get("type") != "tool_call":
        raise ValueError("Invoke a Sayso tool with the model's whole tool call, as ToolNode does.")
    return {**call, "args": {"call_id": call["id"], "given": call["args"]}}


def _tool(toolbox: Toolbox, offer: Offer, wait: float) -> BaseTool:
    def exchange(call_id: str, given: dict[str, Any]) -> Exchange[Reply]:
        thread = str(get_config()["configurable"].get("thread_id") or "")
        return toolbox.use(offer, ToolCall(thread, call_id, offer.name, given), wait)

    def use(call_id: str, given: dict[str, Any]) -> str:
        return _said(toolbox.driver.drive(exchange(call_id, given)))

    async def use_async(call_id: str, given: dict[str, Any]) -> str:
        return _said(await toolbox.driver.drive_async(exchange(call_id, given)))

    return _Tool(
        name=offer.name,
        description=offer.description,
        args_schema=offer.schema,
        func=use,
        coroutine=use_async,
        handle_tool_error=True,
    )


def _said(reply: Reply) -> str:
    while reply.waiting:  # it returns once for each earlier resume, whose value is no approval
        interrupt({"sayso": reply.waiting})
    if reply.is_error:
        raise ToolException(reply.text)
    return reply.text


def _can_go_on(toolbox: Toolbox, thread: str, state: StateSnapshot) -> Exchange[bool]:
    values = [each.value for each in state.interrupts if isinstance(each.value, dict)]
    waiting = [each["sayso"] for each in values if "sayso" in each]
    for each in waiting:
        call = ToolCall(thread, each["tool_call_id"], each["action"], each["args"])
        if (yield from toolbox.status(call)) not in (None, "pending_approval"):
            return True
    # Of the calls that one node makes together, only the first to interrupt is on record.
    on_record = {each["tool_call_id"] for each in waiting}
    for call in _latest_calls(thread, state) if waiting else ():
        if call.id not in on_record and (yield from toolbox.status(call)) == "approved":
            return True
    return False


def _latest_calls(thread: str, state: StateSnapshot) -> Iterator[ToolCall]:
    messages = state.values.get("messages", []) if isinstance(state.values, dict) else []
    latest = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
    for call in latest.tool_calls if latest else ():
        yield ToolCall(thread, call["id"] or "", call["name"], call["args"])


def _named(thread: str | RunnableConfig) -> tuple[str, RunnableConfig]:
    if isinstance(thread, str):
        return thread, {"configurable": {"thread_id": thread}}
    return str(thread["configurable"]["thread_id"]), thread
