"""Governs the tools of an agent of the OpenAI Agents SDK.

agent = GuardedAgent(name="Desk", tools=tools, guard=guard, options=options)
"""

import asyncio
import contextlib
import copy
import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, TContext, Tool
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from . import _json
from ._adapters import as_result, holds_untrusted, offer, texts, told
from ._dispatch import Proposal
from ._errors import ApprovalPending, DeclarationError, GuardError
from ._guard import BaseGuard
from ._identity import Call, current
from ._tools import ToolOptions, check_names, make_tool

__all__ = ["GuardedAgent"]

_HANDED_OFF = re.compile(r'\{"assistant": "[^"]*"\}')


@dataclass(kw_only=True)
class GuardedAgent(Agent[TContext]):
    """An agent that is shown the user's own tools, and whose run is interrupted for an approval."""

    guard: BaseGuard
    options: Mapping[str, ToolOptions] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        if not self.mcp_servers:
            check_names(self.options, [tool.name for tool in self.tools])
        for tool in self.tools:
            self._declare(tool, anew=False)
        self.guard._dispatcher.toolset()

    async def get_all_tools(self, run_context: RunContextWrapper[TContext]) -> list[Tool]:
        """Return copies of the tools for this turn. `is_enabled` alone could not give each user their own bounds."""
        tools = [self._declare(tool, anew=True) for tool in await super().get_all_tools(run_context)]
        check_names(self.options, [tool.name for tool in (*tools, *self.tools)])
        items: list[Any] = run_context.turn_input
        said = [text for item in items if item.get("role") == "user" for text in texts(item["content"])]
        untrusted = holds_untrusted(self.guard._dispatcher, _results(items))
        offered = await asyncio.to_thread(offer, self.guard._dispatcher, current(), said, untrusted)
        return [self._guarded(tool, offered[tool.name]["parameters"]) for tool in tools if tool.name in offered]

    def _declare(self, tool: Tool, *, anew: bool) -> FunctionTool:
        if not isinstance(tool, FunctionTool):
            raise DeclarationError(f"{tool.name} is not a function tool, so no call of it can be governed")
        declared = make_tool(tool.name, tool.description, tool.params_json_schema, self.options.get(tool.name, {}))
        self.guard._dispatcher.declare(declared, replace=anew)
        return tool

    def _guarded(self, tool: FunctionTool, parameters: dict[str, Any]) -> FunctionTool:
        # The tool's own handler would turn a failure into text, which policy would count as a success.
        inner = set_function_tool_failure_error_function(copy.copy(tool), None)
        dispatcher, derive = self.guard._dispatcher, self.options.get(tool.name, {}).get("derive")

        async def needs_approval(context: RunContextWrapper[Any], args: dict[str, Any], call_id: str) -> bool:
            # A call that is refused now may be allowed when it is invoked, so the tool's own rule is still asked.
            with contextlib.suppress(GuardError):
                call = await dispatcher.decide(Proposal(current(), tool.name, args, derive=derive, mode="propose"))
                if isinstance(call, Call):
                    if call.pending:
                        return True
                    args = call.args
            own = tool.needs_approval(context, args, call_id) if callable(tool.needs_approval) else tool.needs_approval
            return bool(await own if inspect.isawaitable(own) else own)

        async def invoke(context: ToolContext[Any], arguments: str) -> str:
            async def body(final: dict[str, Any]) -> Any:
                context.tool_arguments = _json.encode(final)
                return as_result(await inner.on_invoke_tool(context, context.tool_arguments))

            proposal = Proposal(current(), tool.name, arguments, _key(context), derive)
            try:
                return told(tool.name, await dispatcher.aserve(proposal, body))
            except ApprovalPending as pending:
                return _json.encode(pending.tell)

        guarded = copy.copy(inner)
        guarded.params_json_schema, guarded.strict_json_schema = parameters, False
        guarded.needs_approval, guarded.on_invoke_tool, guarded.output_json_schema = needs_approval, invoke, None
        return guarded


def _key(context: ToolContext[Any]) -> str:
    """The Responses API gives each item an id. Other APIs give one only to the whole response."""
    item = context.tool_call
    response = getattr(item, "provider_data", None) or {}
    return _json.sha256(item and item.id, response.get("response_id"), context.tool_call_id)


def _results(items: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and the output of each tool that has answered, other than a handoff."""
    names: dict[str, str] = {}
    for item in items:
        kind = item.get("type") or ""
        if kind == "function_call":
            names[item["call_id"]] = item["name"]
        elif kind == "function_call_output":
            name, output = names.get(item["call_id"], ""), item["output"]
            if not (name.startswith("transfer_to_") and _HANDED_OFF.fullmatch(str(output))):
                yield name, output
        elif kind.endswith("_call"):  # OpenAI has run this one itself.
            yield kind, None
