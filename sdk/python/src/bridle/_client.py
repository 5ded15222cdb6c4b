"""The requests of the host API. Every one blocks, and none holds any rule of policy."""

import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from . import _json
from ._errors import ActionBlocked, ApprovalPending, CapabilityRejected, DeclarationError, GuardError, GuardUnavailable
from ._identity import Call, Identity, Source
from ._local import LocalServer
from ._tools import Tool
from ._transport import Transport, bearer

_MAX_REMEMBERED = 10_000
_APPROVAL_UNFIT = ("AuthzDenied", "ApprovalDenied", "OutcomeUnknown")


def nobody() -> ActionBlocked:
    return ActionBlocked({"error": "NoContext", "detail": "Nobody is signed in: make the call within acting_as."})


def refusal(tell: Any, *, request_id: str | None = None, ran: bool = False) -> GuardError:
    """Return the exception for a refusal. `request_id` is the approval that the call named."""
    if not isinstance(tell, dict) or not isinstance(name := tell.get("error"), str):
        return GuardUnavailable("the server's refusal has no name", ran)
    if name == "Unavailable":
        return GuardUnavailable(f"the server could not decide: {tell.get('detail')}", ran)
    if name == "ApprovalPending":
        return ApprovalPending({"_authz": {"request_id": request_id}, **tell})
    if name == "RequestClosed" or (request_id and name in _APPROVAL_UNFIT):
        return CapabilityRejected(tell)
    return ActionBlocked(tell, ran)


def _body(members: Mapping[str, Any]) -> bytes:
    """Half of a surrogate pair is refused in a call, which must be exact, and replaced in any other text."""
    try:
        text = _json.encode({name: value for name, value in members.items() if value is not None or name == "result"})
        return text.encode(errors="strict" if "args" in members else "replace")
    except (ValueError, RecursionError) as error:
        cause = "it holds half of a surrogate pair" if isinstance(error, UnicodeError) else error
        raise ActionBlocked({"error": "ValidationFailed", "detail": f"This is not JSON: {cause}"}) from None


def _unexpected(path: str, status: int, answer: Mapping[str, Any]) -> GuardUnavailable:
    return GuardUnavailable(f"{path} was answered with {status} {answer.get('error')}: {answer.get('detail')}")


class Client:
    """Speaks to one server about the tools that have been declared to it."""

    def __init__(self, transport: Transport | LocalServer) -> None:
        self.transport = transport
        self.tools: dict[str, Tool] = {}
        self.sources: dict[str, Source] = {}
        self._declaring = threading.Lock()
        self._sent: tuple[dict[str, Tool], str] | None = None
        self._heard: set[str] = set()

    def declare(self, tool: Tool, *, replace: bool = False) -> None:
        """With `replace`, a tool may be described anew, but it cannot shed or change the options that it has."""
        name = tool.declaration["name"]
        if (earlier := self.tools.get(name)) == tool:
            return
        free = dict.fromkeys(("description", "parameters") if replace else ())
        if earlier and earlier.declaration | free != tool.declaration | free:
            raise DeclarationError(f"{name} is already declared in another way: give each tool a name of its own")
        with self._declaring:
            self.tools = {**self.tools, name: tool}

    def toolset(self, *, again: bool = False) -> str | None:
        """Send the declarations if they have changed, and return the name that the server has them by."""
        tools, sent = self.tools, self._sent
        if not tools:
            return None
        if sent and sent[0] is tools and not again:
            return sent[1]
        file = {"version": 2, "tools": [tool.declaration for tool in tools.values()]}
        # A name from the content keeps two versions of an application from overwriting each other's tools.
        name = _json.sha256(file)
        status, answer = self.transport.send("PUT", f"/v2/toolsets/{name}", _body(file))
        if status in (400, 422):
            raise DeclarationError(answer.get("detail"))
        if status != 200:
            raise _unexpected("/v2/toolsets", status, answer)
        self._sent = (tools, name)
        return name

    def post(self, path: str, members: Mapping[str, Any], refusals: tuple[str, ...] = ()) -> dict[str, Any]:
        status, answer = self.transport.send("POST", path, _body(members))
        if answer.get("error") == "NoToolset" and status != 200:  # The server's store was in memory.
            status, answer = self.transport.send("POST", path, _body({**members, "toolset": self.toolset(again=True)}))
        if status == 200:
            return answer
        if status == 400 and not members.get("principal"):
            raise nobody()
        raise refusal(answer) if answer.get("error") in refusals else _unexpected(path, status, answer)

    def about_tools(self, path: str, members: Mapping[str, Any]) -> dict[str, Any]:
        return self.post(path, {**members, "toolset": self.toolset()})

    def manifest(self, who: Identity) -> list[dict[str, Any]]:
        return self.about_tools("/v2/manifest", who.members()).get("tools") or []

    def hear(self, who: Identity, texts: Iterable[str], *, untrusted: bool = False) -> None:
        """Tell the run of the user's words that this process has not yet sent, or of an outsider's."""
        if who.principal is None:
            raise nobody()
        # Within a tool, a sub-agent's prompt was written by a model, and not by the user.
        if who.run is None or (who.call and not untrusted):
            return
        # An outsider's words count for nothing, so they are not sent.
        for text in [""] if untrusted else filter(None, texts):
            message = {**who.members(), "text": text, "untrusted": untrusted}
            # A server that has lost its store must not be left to think that the run is trusted.
            if (mark := _json.sha256(message)) not in self._heard or untrusted:
                self.post("/v2/messages", message)
                if len(self._heard) >= _MAX_REMEMBERED:
                    self._heard.clear()
                self._heard.add(mark)

    def request(self, who: Identity, request_id: str, verb: str, **members: Any) -> dict[str, Any]:
        """Wait on, confirm or withdraw a request for approval."""
        if not re.fullmatch(r"[\w-]+", request_id, re.ASCII):
            raise ActionBlocked({"error": "NoRequest", "detail": "That is not the id of a request."})
        members["principal"] = who.members().get("principal")
        request = self.post(f"/v2/requests/{request_id}/{verb}", members, ("NoRequest", "RequestClosed", "AuthzDenied"))
        if request.get("request_id") != request_id or not isinstance(request.get("status"), str):
            raise GuardUnavailable("the answer is not about the request that was asked for")
        return request

    def execute(self, tool: str, args: Mapping[str, Any], request_id: str | None, requester: str) -> Call:
        """Spend a call as an executor, for the agent whose token is given."""
        body = _body({"tool": tool, "args": args, "request_id": request_id})
        status, answer = self.transport.send("POST", "/v1/spend", body, **{"Bridle-Requester": bearer(requester)})
        if status in (403, 409, 422) and answer.get("error") != "WrongCredential":
            raise refusal(answer, request_id=request_id)
        if status != 200:
            raise _unexpected("/v1/spend", status, answer)
        digest = _json.sha256(answer.get("requester"), tool, answer.get("action"), answer.get("resource"), args)
        if answer.get("spent") is not True or answer.get("digest") != digest:
            raise GuardUnavailable("the answer is not about the call that was sent")
        return Call(
            tool=tool, args=answer["args"], request_id=request_id, digest=digest, idempotency_key=answer.get("key")
        )
