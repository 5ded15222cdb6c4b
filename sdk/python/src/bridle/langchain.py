"""Governs the tools of a LangChain agent, or of a LangGraph graph.

agent = create_agent(model, tools, middleware=[GuardMiddleware(guard, tools, options)])
"""

import functools
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import tool as as_tool
from langchain_core.tools.base import FILTERED_ARGS
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from . import _json
from ._adapters import as_result, holds_untrusted, offer, overhear, texts, told
from ._dispatch import Dispatcher, Proposal
from ._errors import ApprovalPending, ToolError
from ._guard import BaseGuard
from ._identity import Identity, current
from ._pace import AWAITING, BLOCKING, Awaiting, finish
from ._tools import ToolOptions, check_names, schema_of

__all__ = ["GuardMiddleware", "guard_tool"]

_Answer = ToolMessage | Command[Any]
_Handler = Callable[[ToolCallRequest], Awaitable[_Answer]]


class GuardMiddleware(AgentMiddleware[Any, Any, Any]):
    """Shows the model the user's own tools, decides each call, and interrupts the graph for an approval.

    Put it last in `middleware`, so that nothing changes a call once it is decided.
    """

    def __init__(
        self,
        guard: BaseGuard,
        tools: Sequence[BaseTool | Callable[..., Any]],
        options: Mapping[str, ToolOptions] | None = None,
    ) -> None:
        made, options = [t if isinstance(t, BaseTool) else as_tool(t) for t in tools], options or {}
        check_names(options, [t.name for t in made])
        self._tools = {t.name: _declare(guard, t, options.get(t.name, {})) for t in made}
        self._dispatcher, self._options = guard._dispatcher, options
        self._dispatcher.toolset()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._narrowed(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await handler(await AWAITING.call(self._narrowed, request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Answer]) -> _Answer:
        return finish(self._serve(request, lambda final: BLOCKING.call(handler, final), BLOCKING))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: _Handler) -> _Answer:
        return await self._serve(request, handler, AWAITING)

    async def _serve(self, request: ToolCallRequest, handler: _Handler, pace: Awaiting) -> _Answer:
        name = request.tool_call["name"]
        call = _ToolCall(self._dispatcher, request.tool_call, request.state, self._options.get(name, {}))
        tool = self._tools.get(name, request.tool)

        def run(args: dict[str, Any]) -> Awaitable[_Answer]:
            return handler(replace(request, tool_call={**request.tool_call, "args": args}, tool=tool))

        while True:  # Whatever the graph is resumed with, the call is decided again.
            try:
                return await call.serve(run, pace)
            except ApprovalPending as pending:
                interrupt({"request_id": pending.request_id, "tool": call.proposal.tool, "args": call.proposal.args})

    def _narrowed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        untrusted = _untrusted(self._dispatcher, request.state)
        offered = offer(self._dispatcher, _identity(), _said(request.state), untrusted)
        shown = [offered[t.name] for t in request.tools if isinstance(t, BaseTool) and t.name in offered]
        return request.override(
            tools=[
                StructuredTool(name=t["name"], description=t.get("description", ""), args_schema=t["parameters"])
                for t in shown
            ]
        )


def guard_tool(tool: BaseTool, guard: BaseGuard, **options: Unpack[ToolOptions]) -> BaseTool:
    """Return a copy of one tool that policy governs. It never interrupts: a call that waits says so in words."""
    inner, guarded, dispatcher = _declare(guard, tool, options), tool.model_copy(), guard._dispatcher

    async def serve(pace: Awaiting, given: Any, *more: Any, tool_call_id: str | None = None, **settings: Any) -> Any:
        given = given if isinstance(given, dict) else {next(iter(tool.args), "input"): given}
        # LangChain counts some names as injected, though a model can write them.
        args = tool._filter_injected_args(given) | {name: given[name] for name in FILTERED_ARGS if name in given}
        injected = {name: value for name, value in given.items() if name not in args}
        # This is how a ToolNode reads the state of the graph that it is in.
        read = ensure_config().get("configurable", {}).get("__pregel_read")
        state = read(["messages"], True) if read and "messages" in read.args[1] else {}
        call = _ToolCall(dispatcher, {"name": tool.name, "args": args, "id": tool_call_id}, state, options)
        await pace.call(overhear, dispatcher, call.proposal.who, _said(state))

        async def invoke(final: dict[str, Any]) -> Any:
            run = inner.run if pace is BLOCKING else inner.arun
            return await pace.resolve(run(final | injected, *more, tool_call_id=call.id, **settings))

        try:
            answer = await call.serve(invoke, pace)
        except ApprovalPending as pending:
            answer = call.not_yet(pending)
        return answer if tool_call_id or isinstance(answer, Command) else answer.content

    def run(tool_input: Any, *more: Any, **settings: Any) -> Any:
        return finish(serve(BLOCKING, tool_input, *more, **settings))

    async def arun(tool_input: Any, *more: Any, **settings: Any) -> Any:
        return await serve(AWAITING, tool_input, *more, **settings)

    vars(guarded).update(run=run, arun=arun)
    dispatcher.toolset()
    return guarded


class _ToolCall:
    """One call, and what its tool answered."""

    def __init__(self, dispatcher: Dispatcher, call: Mapping[str, Any], state: Any, options: ToolOptions) -> None:
        message = next((m for m in reversed(_messages(state)) if isinstance(m, AIMessage)), None)
        key = _json.sha256(message.id, call["id"]) if message and message.id and call["id"] else None
        self.id: str = call["id"] or "call"
        derive, untrusted = options.get("derive"), _untrusted(dispatcher, state)
        self.proposal = Proposal(_identity(), call["name"], call["args"], key, derive, untrusted=untrusted)
        self._dispatcher, self._state = dispatcher, state
        self._answer: _Answer | None = None
        self._message = ToolMessage("", name=call["name"], tool_call_id=self.id)

    async def serve(self, run: Callable[[dict[str, Any]], Awaitable[_Answer]], pace: Awaiting) -> _Answer:
        async def body(args: dict[str, Any]) -> Any:
            return self._keep(await run(args))

        ending = await self._dispatcher.aserve(self.proposal, body, (GraphBubbleUp,), pace)
        self._message.content = told(self.proposal.tool, ending)
        if not ending.whole:
            self._message.artifact = None
        if ending.error:
            return self._message.model_copy(update={"status": "error"})
        if isinstance(command := self._answer, Command):
            update: Any = command.update
            return replace(command, update={**update, "messages": [*self._passed(_messages(update), ending.whole)]})
        return self._message

    def _passed(self, messages: Sequence[Any], whole: bool) -> Iterator[Any]:
        """A message that a tool adds is not the user's word, and is withheld if any of the result is."""
        earlier = {message.id: message for message in convert_to_messages(_messages(self._state))}
        for message in convert_to_messages(messages):
            if message is self._message or message == earlier.get(message.id):
                yield message
            elif whole:
                marked = {"lc_source": "tool", **message.additional_kwargs}
                yield message.model_copy(update={"additional_kwargs": marked})

    def _keep(self, answer: _Answer) -> Any:
        """Return the result in a tool's answer."""
        update = answer.update if isinstance(answer, Command) else {"messages": [answer]}
        for message in _messages(update) if isinstance(update, dict) else ():
            if isinstance(message, ToolMessage) and message.tool_call_id == self.id:
                self._answer, self._message = answer, message
        if self._answer is None:
            raise TypeError("a guarded tool must return a value, or a Command whose update holds its ToolMessage")
        if self._message.status == "error":
            raise ToolError(self._message.text)
        return as_result(self._message.content)

    def not_yet(self, pending: ApprovalPending) -> ToolMessage:
        self._message.content = (
            f"Not done yet: a person has to approve this call. Tell the user that it waits as request "
            f"{pending.request_id}, and make the same call again once it is approved."
        )
        return self._message


def _declare(guard: BaseGuard, tool: BaseTool, options: ToolOptions) -> BaseTool:
    """Declare a tool, and return a copy whose data is always JSON. In a repr, policy could hide nothing."""
    model = tool.tool_call_schema
    schema = schema_of(model) if isinstance(model, type) and issubclass(model, BaseModel) else model
    schema = schema if isinstance(schema, dict) else schema.schema()
    guard.declare(tool.name, schema, description=tool.description, **options)

    def written(value: Any) -> Any:
        if tool.response_format == "content_and_artifact" and isinstance(value, tuple):
            return (_json.encode(as_result(value[0])), *value[1:])
        return value if isinstance(value, str | ToolMessage | Command) else _json.encode(as_result(value))

    @functools.wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        return written(tool._run(*args, **kwargs))

    @functools.wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        return written(await tool._arun(*args, **kwargs))

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=arun)
    return copy


def _identity() -> Identity:
    return current(ensure_config().get("configurable", {}).get("thread_id"))


def _messages(state: Any) -> Sequence[Any]:
    return state.get("messages", ()) if isinstance(state, Mapping) else getattr(state, "messages", ())


def _said(state: Any) -> list[str]:
    """A summary of the history, or what a tool has added, can be a HumanMessage too."""
    own = (m for m in _messages(state) if isinstance(m, HumanMessage) and "lc_source" not in m.additional_kwargs)
    return [text for message in own for text in texts(message.content)]


def _untrusted(dispatcher: Dispatcher, state: Any) -> bool:
    results = (m for m in _messages(state) if isinstance(m, ToolMessage))
    return holds_untrusted(dispatcher, ((message.name, message.content) for message in results))
