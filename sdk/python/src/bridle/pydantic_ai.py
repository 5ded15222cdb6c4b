"""Governs a toolset of Pydantic AI.

agent = Agent(model, toolsets=[GuardedToolset(toolset, guard, options)], output_type=[str, DeferredToolRequests])
"""

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry, RunContext, ToolDefinition, ToolReturn
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import BaseToolReturnPart, ModelRequest, ModelResponse, ToolReturnPart, UserPromptPart
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import FunctionToolset, ToolsetTool, WrapperToolset

from . import _json
from ._adapters import as_result, holds_untrusted, offer, texts, told
from ._dispatch import Proposal
from ._errors import ApprovalPending, DeclarationError, InvalidArguments, ToolError
from ._guard import BaseGuard
from ._identity import current
from ._tools import ToolOptions, check_names, make_tool

__all__ = ["GuardedToolset"]


@dataclass
class GuardedToolset(WrapperToolset[AgentDepsT]):
    """Shows the model the user's own tools, decides each call, and defers one that waits for approval."""

    guard: BaseGuard
    options: Mapping[str, ToolOptions] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Other toolsets, such as an MCP server's, know their tools only once they run.
        if isinstance(self.wrapped, FunctionToolset):
            check_names(self.options, self.wrapped.tools)
            for tool in self.wrapped.tools.values():
                self._declare(tool.tool_def, anew=False)
            self.guard._dispatcher.toolset()

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools, dispatcher = await super().get_tools(ctx), self.guard._dispatcher
        fixed = self.wrapped.tools if isinstance(self.wrapped, FunctionToolset) else {}
        check_names(self.options, {*tools, *fixed})
        for name in tools:
            if name not in fixed or name not in dispatcher.tools:
                self._declare(tools[name].tool_def, anew=True)
        who = current(ctx.conversation_id)
        offered = await asyncio.to_thread(offer, dispatcher, who, _said(ctx), self._untrusted(ctx))
        # A call that is being resumed gets Bridle's own answer, even if its tool has since been hidden.
        last = ctx.messages[-1] if ctx.messages else None
        resumed = {call.tool_name for call in last.tool_calls} if isinstance(last, ModelResponse) else set()
        return {
            name: _shown(tool, offered.get(name)) for name, tool in tools.items() if name in offered or name in resumed
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        original = tool.args_validator.tool if isinstance(tool.args_validator, _AsWritten) else tool
        returned: Any = None

        async def body(final: dict[str, Any]) -> Any:
            nonlocal returned
            try:
                args = original.args_validator.validate_python(final, context=ctx.validation_context)
            except ValidationError as error:
                raise InvalidArguments(error) from None
            if original.args_validator_func and inspect.isawaitable(check := original.args_validator_func(ctx, **args)):
                await check
            try:
                returned = await self.wrapped.call_tool(name, args, ctx, original)
            except (ModelRetry, ToolFailed) as error:
                raise ToolError(error.message) from error
            return as_result(returned.return_value if isinstance(returned, ToolReturn) else returned)

        # A response keeps its time when the history is saved, and no other in the run has the same.
        response = next((m for m in reversed(ctx.messages) if isinstance(m, ModelResponse)), None)
        named = response and [response.timestamp.timestamp(), response.provider_response_id, ctx.tool_call_id]
        key, derive = _json.sha256(*named) if named else None, self.options.get(name, {}).get("derive")
        proposal = Proposal(current(ctx.conversation_id), name, tool_args, key, derive, untrusted=self._untrusted(ctx))
        try:
            ending = await self.guard._dispatcher.aserve(proposal, body, (ApprovalRequired, CallDeferred))
        except ApprovalPending as pending:
            raise ApprovalRequired({"request_id": pending.request_id}) from None
        text = told(name, ending)
        if ending.error and isinstance(ending.error.__cause__ or ending.error, ModelRetry):
            raise ModelRetry(text)
        return replace(returned, return_value=text) if isinstance(returned, ToolReturn) and ending.whole else text

    def _untrusted(self, ctx: RunContext[AgentDepsT]) -> bool:
        """A structured answer is given through a tool too, whose result is the framework's own words."""
        parts = (part for message in ctx.messages for part in message.parts if isinstance(part, BaseToolReturnPart))
        results = ((p.tool_name, p.content) for p in parts if not p.tool_name.startswith("final_result"))
        return holds_untrusted(self.guard._dispatcher, results)

    def _declare(self, tool: ToolDefinition, *, anew: bool) -> None:
        if tool.kind == "external":
            raise DeclarationError(f"{tool.name} is run outside the agent, where no call of it can be governed")
        declared = make_tool(tool.name, tool.description, tool.parameters_json_schema, self.options.get(tool.name, {}))
        self.guard._dispatcher.declare(declared, replace=anew)


@dataclass
class _AsWritten:
    """Leaves arguments as the model wrote them, since policy may yet complete or replace them."""

    tool: ToolsetTool[Any]

    def validate_json(self, input: str | bytes | bytearray, **settings: Any) -> Any:
        try:
            return self.validate_python(_json.decode(input), **settings)
        except ValueError:
            return self.tool.args_validator.validate_json(input, **settings)

    def validate_python(self, input: Any, **settings: Any) -> Any:
        return input if isinstance(input, dict) else self.tool.args_validator.validate_python(input, **settings)


def _shown(tool: ToolsetTool[AgentDepsT], offered: Mapping[str, Any] | None) -> ToolsetTool[AgentDepsT]:
    definition = replace(tool.tool_def, parameters_json_schema=offered["parameters"]) if offered else tool.tool_def
    return replace(tool, tool_def=definition, args_validator=_AsWritten(tool), args_validator_func=None)


def _said(ctx: RunContext[Any]) -> list[str]:
    """A prompt that stands beside a tool's result may be that tool's own content."""
    said = texts(ctx.prompt or ())
    for message in ctx.messages:
        if isinstance(message, ModelRequest) and not any(isinstance(p, ToolReturnPart) for p in message.parts):
            said += [text for p in message.parts if isinstance(p, UserPromptPart) for text in texts(p.content)]
    return said
