"""Governs the tools of the Claude Agent SDK, by its hooks.

options = ClaudeAgentOptions(mcp_servers={"desk": server}, hooks=guard_hooks(guard, "desk", tools, options))
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from claude_agent_sdk import HookMatcher, SdkMcpTool, _build_input_schema
from claude_agent_sdk.types import HookEvent

from . import _json
from ._adapters import as_result, told
from ._dispatch import Ending, Proposal
from ._errors import ActionBlocked, ApprovalPending, GuardError, GuardUnavailable, ToolError
from ._guard import BaseGuard
from ._identity import Call, current
from ._local import log
from ._tools import ToolOptions, check_names

__all__ = ["guard_hooks"]

_Event = Mapping[str, Any]
_POLL_SECONDS = 1
_HOOK_SECONDS = 120


def guard_hooks(
    guard: BaseGuard,
    server: str,
    tools: Sequence[SdkMcpTool[Any]],
    options: Mapping[str, ToolOptions] | None = None,
    *,
    wait: float = 0,
) -> dict[HookEvent, list[HookMatcher]]:
    """Return the hooks that govern the tools of the MCP server of that name.

    Any other tool is refused, unless `guard.declare` has declared it under Claude's name for it.
    A call that needs approval is held for `wait` seconds, and then the model is told that it is pending.
    """
    options, dispatcher = options or {}, guard._dispatcher
    check_names(options, [tool.name for tool in tools])
    for tool in tools:
        guard.declare(tool.name, _build_input_schema(tool), description=tool.description, **options.get(tool.name, {}))
    dispatcher.toolset()
    names = {f"mcp__{server}__{tool.name}": tool.name for tool in tools}
    running: dict[str, Call] = {}

    def key(event: _Event) -> str:
        return _json.sha256(event["session_id"], event["tool_use_id"])

    async def prompted(event: _Event) -> dict[str, Any]:
        await asyncio.to_thread(dispatcher.hear, current(event["session_id"]), [event["prompt"]])
        return {}

    async def before(event: _Event) -> dict[str, Any]:
        if event["tool_name"] in names.values():
            raise ActionBlocked({"error": "AuthzDenied", "detail": f"Use the tool of that name from {server}."})
        name: str = names.get(event["tool_name"]) or event["tool_name"]
        derive = options.get(name, {}).get("derive")
        proposal = Proposal(current(event["session_id"]), name, event["tool_input"], key(event), derive)
        # Neither "ask" nor "defer" will do: after either, the SDK can run the tool without asking this hook again.
        until = time.monotonic() + wait
        while time.monotonic() < until:
            with contextlib.suppress(ApprovalPending):
                return permit(event, await dispatcher.decide(proposal))
            await asyncio.sleep(_POLL_SECONDS)
        return permit(event, await dispatcher.decide(proposal))

    def permit(event: _Event, call: Call | Ending) -> dict[str, Any]:
        if isinstance(call, Ending):
            return _deny(event, call.tell)
        running[key(event)] = call
        return _output(event, permissionDecision="allow", updatedInput=call.args)

    async def after(event: _Event) -> dict[str, Any]:
        call, response = running.pop(key(event)), event["tool_response"]
        if not event["tool_name"].startswith("mcp__"):
            ending = await asyncio.to_thread(dispatcher.report, call, response)
            return {} if ending.result is response and not ending.error else _withhold(event, ending.tell)
        content = response.get("content", response) if isinstance(response, dict) else response
        ending = await asyncio.to_thread(dispatcher.report, call, as_result(content))
        return _output(event, updatedToolOutput=[{"type": "text", "text": told(call.tool, ending)}])

    async def failed(event: _Event) -> dict[str, Any]:
        if (call := running.pop(key(event), None)) and not event.get("is_interrupt"):
            await asyncio.to_thread(dispatcher.report, call, error=ToolError(event["error"]))
        return {}

    return {
        "UserPromptSubmit": _closed(prompted, _block, wait),
        "PreToolUse": _closed(before, _deny, wait),
        "PostToolUse": _closed(after, _withhold, wait),
        "PostToolUseFailure": _closed(failed, _block, wait),
    }


def _closed(
    hook: Callable[[_Event], Awaitable[dict[str, Any]]],
    refuse: Callable[[_Event, Mapping[str, Any]], dict[str, Any]],
    wait: float,
) -> list[HookMatcher]:
    """Make a hook refuse on any error. To the SDK, one that fails or times out has no opinion unless it is told so."""

    async def callback(event: Any, _call_id: str | None, _context: object) -> Any:
        try:
            return await hook(event)
        except GuardError as error:
            return refuse(event, error.tell)
        except Exception as error:
            log.exception("a hook failed")
            return refuse(event, GuardUnavailable(repr(error), ran=refuse is _withhold).tell)

    return [HookMatcher(hooks=[callback], timeout=wait + _HOOK_SECONDS, on_failure="block")]


def _output(event: _Event, **members: Any) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **members}}


def _block(_event: _Event, tell: Mapping[str, Any]) -> dict[str, Any]:
    return {"decision": "block", "reason": _json.encode(tell)}


def _deny(event: _Event, tell: Mapping[str, Any]) -> dict[str, Any]:
    return _output(event, permissionDecision="deny", permissionDecisionReason=_json.encode(tell))


def _withhold(event: _Event, tell: Mapping[str, Any]) -> dict[str, Any]:
    """End the run too, since the SDK keeps a built-in tool's output if the replacement has another shape."""
    replaced = _output(event, updatedToolOutput=[{"type": "text", "text": _json.encode(tell)}])
    return {**replaced, "continue_": False, "stopReason": "The tool ran, but Bridle withholds its output."}
