"""The one path of a call: decide it, run its body, and report how that ended."""

import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from . import _json
from ._client import Client, nobody, refusal
from ._errors import ActionBlocked, ApprovalPending, GuardError, GuardUnavailable, InvalidArguments, NoEffect, ToolError
from ._identity import Call, Identity, assume, wire
from ._pace import AWAITING, BLOCKING, Awaiting, finish

# An entity can lead to another, so a call may be asked for more several times.
_MAX_ROUNDS = 32

Body = Callable[[dict[str, Any]], Awaitable[Any]]
Pauses = tuple[type[BaseException], ...]


@dataclass(frozen=True)
class Proposal:
    """A call to be decided. Its arguments are an object, or the text that a model wrote."""

    who: Identity
    tool: str
    args: Mapping[str, Any] | str
    key: str | None = None
    # Two tools with one declaration can each have their own function. The default is the latest declared.
    derive: Callable[..., Any] | None = None
    mode: str = "run"
    request_id: str | None = None
    # The conversation that led to the call holds an outsider's text.
    untrusted: bool = False


@dataclass(frozen=True)
class Ending:
    """How a call ended. `tell` is for a model. If there is no `error`, `result` is what policy left of the result."""

    tell: dict[str, Any]
    result: Any = None
    error: Exception | None = None
    # The tool succeeded, and no rule has hidden anything of its result or judged its rows.
    whole: bool = False

    def value(self) -> Any:
        if self.error:
            raise self.error
        return self.result


class Dispatcher(Client):
    """Adds to the client what needs the application's own functions, which may be asynchronous."""

    def serve(self, proposal: Proposal, body: Callable[[dict[str, Any]], Any], pauses: Pauses = ()) -> Ending:
        return finish(self.aserve(proposal, lambda args: BLOCKING.call(body, args), pauses, BLOCKING))

    async def aserve(self, proposal: Proposal, body: Body, pauses: Pauses = (), pace: Awaiting = AWAITING) -> Ending:
        """Run the body if policy allows. Only ApprovalPending is raised, and a framework's own `pauses`."""
        try:
            call = await self.decide(proposal, pace)
        except ApprovalPending:
            raise
        except GuardError as error:
            return Ending(error.tell, error=error)
        if isinstance(call, Ending):
            return call
        try:
            with assume(replace(proposal.who, call=call)):
                result = await body(call.args)
        except pauses:
            raise
        except Exception as error:
            return await pace.call(self.report, call, error=error)
        return await pace.call(self.report, call, result)

    async def decide(self, p: Proposal, pace: Awaiting = AWAITING) -> Call | Ending:
        """Return the call if it is allowed, or how it ended if its key has run before."""
        if p.who.principal is None and p.mode == "run":
            raise nobody()
        if p.untrusted:
            await pace.call(self.hear, p.who, [], untrusted=True)
        key = p.key or uuid.uuid4().hex
        members = {**p.who.members(), "key": key, "tool": p.tool, "args": p.args, "mode": p.mode}
        members |= {"request_id": p.request_id, "entity_types": list(self.sources) or None}
        for _ in range(_MAX_ROUNDS):
            answer = await pace.call(self.about_tools, "/v2/calls", members)
            try:
                with assume(p.who):
                    supplied = await self._supply(p, members, answer, pace)
            except Exception as error:  # A failure of the application's is an outage, and never an absence.
                raise GuardUnavailable(f"the application could not supply what {p.tool} needs: {error!r}") from error
            if not supplied:
                return _decided(members, answer)
        raise GuardUnavailable(f"the server still asks for more about {p.tool} after {_MAX_ROUNDS} rounds")

    async def _supply(self, p: Proposal, members: dict[str, Any], answer: Mapping[str, Any], pace: Awaiting) -> bool:
        """Add to a request what the answer to it asks for, and report whether that was anything."""
        derive = p.derive or (self.tools[p.tool].derive if p.tool in self.tools else None)
        if answer.get("error") == "DerivedNeeded" and derive:
            try:
                found = {"values": await pace.resolve(await pace.call(derive, **answer["args"]))}
            except ToolError as refused:
                found = {"error": str(refused) or "It is refused."}
            members.setdefault("derived_for", []).append({"args": answer["args"], **found})
            return True
        if answer.get("error") != "EntitiesNeeded":
            return False
        for uid in answer["entities"]:
            if (entity := await pace.resolve(await pace.call(self.sources[uid["type"]], uid["id"]))) is not None:
                parents = [wire(parent) for parent in entity.parents]
                members.setdefault("entities", []).append({"uid": uid, "attrs": entity.attributes, "parents": parents})
            else:
                members.setdefault("absent", []).append(uid)
        return True

    def report(self, call: Call, result: object = None, *, error: Exception | None = None) -> Ending:
        """Report the outcome of a call that was allowed. If that fails, the result is withheld."""
        outcome = {"outcome": "ok", "result": result}
        if error is not None:
            meant = isinstance(error, ActionBlocked | ApprovalPending | ToolError)
            words = str(error) if meant else ""
            outcome = {"outcome": "no_effect" if isinstance(error, NoEffect) else "error", "result": words or None}
        try:
            ending = _ended(self.post("/v2/outcomes", {**call._scope, **outcome}))
            left = _json.like(ending.result, result)
            ending = replace(ending, result=left, whole=left is result and ending.whole)
        except GuardError as cause:
            lost = GuardUnavailable(str(cause), ran=True)
            ending = Ending(lost.tell, error=lost)
        if isinstance(error, InvalidArguments):  # An enclosing body may have had an effect, though this one has not.
            error = ActionBlocked(error.tell)
        return replace(ending, error=error or ending.error)


def _decided(members: Mapping[str, Any], answer: dict[str, Any]) -> Call | Ending:
    decision, request_id = answer.get("decision"), answer.get("request_id")
    if decision == "done":
        return _ended(answer)
    if decision == "deny" or (decision == "pending" and members["mode"] == "run"):
        raise refusal(answer.get("tell"), request_id=members["request_id"])
    if decision not in ("allow", "pending") or answer.get("key") != members["key"] or "args" not in answer:
        raise GuardUnavailable(f"the server's answer, with the decision {str(decision)[:40]!r}, is not understood")
    return Call(
        tool=members["tool"],
        args=answer["args"],
        pending=decision == "pending",
        request_id=request_id,
        digest=answer.get("digest"),
        derived=answer.get("derived"),
        idempotency_key=answer.get("idempotency_key"),
        _scope={name: members.get(name) for name in ("principal", "run", "key")},
    )


def _ended(answer: Mapping[str, Any]) -> Ending:
    if not isinstance(tell := answer.get("tell"), dict):
        raise GuardUnavailable("the server's answer has nothing to tell", ran=True)
    if answer.get("error") or answer.get("outcome") != "ok":
        return Ending(tell, error=refusal(tell, ran=True))
    if "result" not in answer:
        return Ending(tell, error=GuardUnavailable("the result was too large to be kept for a repeat", ran=True))
    return Ending(tell, answer["result"], whole=not answer.get("hidden"))
