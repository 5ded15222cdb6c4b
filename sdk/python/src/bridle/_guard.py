"""Guard, and its twin for asyncio."""

import functools
import inspect
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, cast

from . import _json
from ._dispatch import Dispatcher, Ending, Proposal
from ._errors import ActionBlocked, ApprovalPending, CapabilityRejected, GuardUnavailable
from ._identity import Call, Identity, Principal, Source, Uid, assume, current
from ._local import LocalServer
from ._pace import AWAITING, BLOCKING, Awaiting, blocking
from ._tools import Signature, ToolOptions, make_tool
from ._transport import Transport

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Source)
Args = Mapping[str, Any] | str

_POLL_SECONDS = 0.25


class BaseGuard:
    """What Guard and AsyncGuard share. An adapter takes either."""

    _pace: Awaiting

    def __init__(self, url: str, token: str, *, timeout: float = 30) -> None:
        """Use the server at an http, https or unix: URL. `timeout` limits each wait for it, in seconds."""
        self._dispatcher = Dispatcher(Transport(url, token, timeout))

    @classmethod
    def local(
        cls,
        policies: str | os.PathLike[str],
        *,
        store: str | os.PathLike[str] = "bridle.db",
        flags: Sequence[str] = (),
        timeout: float = 30,
    ) -> Self:
        """Start a server of this process's own. `flags` are more for `bridle serve`, such as `--audit=audit.jsonl`."""
        guard = cls.__new__(cls)
        arguments = [f"--policies={os.fspath(policies)}", f"--store={os.fspath(store)}", *flags]
        guard._dispatcher = Dispatcher(LocalServer(arguments, timeout))
        return guard

    def acting_as(self, principal: Principal | Uid | None, *, run: str | None = None) -> AbstractContextManager[None]:
        """Make the calls within a `with` block for a user, and in the conversation that `run` names."""
        if principal is not None and not isinstance(principal, Principal):
            principal = Principal(principal)
        return assume(Identity(principal, run or None, current().call))

    @property
    def principal(self) -> Principal | None:
        """The user whom calls are being made for."""
        return current().principal

    @property
    def call(self) -> Call | None:
        """The call whose body is running."""
        return current().call

    def declare(
        self, name: str, parameters: Mapping[str, Any], *, description: str = "", **options: Unpack[ToolOptions]
    ) -> None:
        """Declare a tool by the JSON Schema of its arguments."""
        self._dispatcher.declare(make_tool(name, description, parameters, options))

    def source(self, entity_type: str) -> Callable[[S], S]:
        """Decorate a function that is given an id of this type, and returns its Entity or None."""

        def register(function: S) -> S:
            self._dispatcher.sources[entity_type] = function
            return function

        return register

    def write_tools(self, path: str | os.PathLike[str]) -> None:
        """Write the declarations as a tools.json, for `bridle check`."""
        lines = ",\n".join(_json.encode(tool.declaration) for _, tool in sorted(self._dispatcher.tools.items()))
        Path(path).write_text(f'{{"version": 2, "tools": [\n{lines}\n]}}\n', encoding="utf-8")

    def guarded(
        self,
        *,
        name: str | None = None,
        key: Callable[..., str | None] | None = None,
        exclude: Collection[str] = (),
        **options: Unpack[ToolOptions],
    ) -> Callable[[F], F]:
        """Decorate a function or a coroutine function, so that it runs only as policy allows.

        `key` is given the function's arguments, and names the call: a write runs once for each name but None.
        `exclude` names parameters that are not the tool's arguments, such as a database session.
        """

        def decorate(function: F) -> F:
            signature, tool = Signature(function, exclude), name or function.__name__
            self.declare(tool, signature.schema, description=inspect.getdoc(function) or "", **options)

            def prepare(args: Any, kwargs: Any) -> tuple[Proposal, Callable[[dict[str, Any]], Any]]:
                bound = signature.bind(args, kwargs)

                def body(final: dict[str, Any]) -> Any:
                    signature.final(bound, final)
                    return function(*bound.args, **bound.kwargs)

                named = key and key(*args, **kwargs)
                named = None if named in (None, "") else _json.sha256(tool, named)
                return Proposal(current(), tool, signature.proposed(bound), named, options.get("derive")), body

            @functools.wraps(function)
            def called(*args: Any, **kwargs: Any) -> Any:
                return self._dispatcher.serve(*prepare(args, kwargs)).value()

            @functools.wraps(function)
            async def awaited(*args: Any, **kwargs: Any) -> Any:
                return (await self._dispatcher.aserve(*prepare(args, kwargs))).value()

            return cast(F, awaited if inspect.iscoroutinefunction(function) else called)

        return decorate

    async def _decide(self, tool: str, args: Args, mode: str, request_id: str | None = None) -> Call:
        proposal = Proposal(current(), tool, args, mode=mode, request_id=request_id)
        call = await self._dispatcher.decide(proposal, self._pace)
        if isinstance(call, Ending):
            raise GuardUnavailable("the server says that a new call has already run")
        return call


class AsyncGuard(BaseGuard):
    """Guard for asyncio: the same methods, to be awaited."""

    _pace = AWAITING

    async def check(self) -> None:
        """Check the declared tools against policy now, and not at the first call."""
        await self._pace.call(self._dispatcher.toolset, again=True)

    async def manifest(self) -> list[dict[str, Any]]:
        """Return the user's tools, each with the `name`, `description` and `parameters` to show to a model."""
        return await self._pace.call(self._dispatcher.manifest, current())

    async def message(self, text: str, *, untrusted: bool = False) -> None:
        """Tell the run what the user has typed, or that an outsider's text has entered it."""
        if (who := current()).principal and not who.run:
            raise ValueError("a message is for a run: name one in acting_as")
        await self._pace.call(self._dispatcher.hear, who, [text], untrusted=untrusted)

    async def propose(self, tool: str, args: Args) -> Call:
        """Ask what policy makes of a call, and open a request if it needs approval. This is no leave to act."""
        return await self._decide(tool, args, "propose")

    async def status(self, request_id: str, *, wait: float = 0) -> dict[str, Any]:
        """Return a request for approval, once its `status` is not "pending" or after `wait` seconds."""
        # A long poll would hold one of the loop's few threads for each call that waits.
        until = time.monotonic() + wait
        while True:
            request = await self._pace.call(self._dispatcher.request, current(), request_id, "wait")
            if request["status"] != "pending" or time.monotonic() >= until:
                return request
            await self._pace.sleep(_POLL_SECONDS)

    async def require(self, tool: str, args: Args, *, wait: float = 0) -> Call:
        """Propose a call, and wait for any approval that it needs. The result is ready to be spent."""
        call = await self._decide(tool, args, "propose")
        return _approved(call, await AsyncGuard.status(self, str(call.request_id), wait=wait)) if call.pending else call

    async def spend(
        self, tool: str, args: Mapping[str, Any], *, request_id: str | None = None, requester: str | None = None
    ) -> Call:
        """Take a call's approval and budgets. Then act once, on the arguments returned.

        A host then calls `report`. An executor does not, and gives the token of the agent as `requester`.
        """
        if requester is not None:
            return await self._pace.call(self._dispatcher.execute, tool, args, request_id, requester)
        return await self._decide(tool, args, "run", request_id)

    async def report(self, call: Call, result: object = None, *, error: Exception | None = None) -> dict[str, Any]:
        """Report how a call that was spent has ended, and return what a model may be told of it."""
        ending = await self._pace.call(self._dispatcher.report, call, result, error=error)
        if isinstance(ending.error, GuardUnavailable):
            raise ending.error
        return ending.tell

    async def confirm(self, request_id: str, *, approve: bool = True) -> dict[str, Any]:
        """Give the user's own answer to a request under `@approval("self")`."""
        return await self._pace.call(self._dispatcher.request, current(), request_id, "confirm", approve=approve)

    async def withdraw(self, request_id: str) -> dict[str, Any]:
        """End one of the user's requests."""
        return await self._pace.call(self._dispatcher.request, current(), request_id, "withdraw")

    async def close(self) -> None:
        """Close the connections, and stop a local server."""
        await self._pace.call(self._dispatcher.transport.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Guard(BaseGuard):
    """Puts calls to Bridle. It is safe for threads and forks. Any exception means "do not act"."""

    _pace = BLOCKING

    check = blocking(AsyncGuard.check)
    manifest = blocking(AsyncGuard.manifest)
    message = blocking(AsyncGuard.message)
    propose = blocking(AsyncGuard.propose)
    status = blocking(AsyncGuard.status)
    require = blocking(AsyncGuard.require)
    spend = blocking(AsyncGuard.spend)
    report = blocking(AsyncGuard.report)
    confirm = blocking(AsyncGuard.confirm)
    withdraw = blocking(AsyncGuard.withdraw)
    close = blocking(AsyncGuard.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _approved(call: Call, request: Mapping[str, Any]) -> Call:
    status, about = request["status"], {"_authz": {"request_id": call.request_id}}
    if request.get("digest") != call.digest:
        raise CapabilityRejected({"error": "AuthzDenied", "detail": "The request is for another call.", **about})
    if status == "pending":
        raise ApprovalPending({"error": "ApprovalPending", "detail": "A person has yet to approve the call.", **about})
    if status == "denied":
        raise ActionBlocked({"error": "ApprovalDenied", "detail": request.get("reason") or "It was denied.", **about})
    if status != "approved":
        name = "OutcomeUnknown" if status == "spent" else "ApprovalDenied"
        raise CapabilityRejected({"error": name, "detail": f"The request is {status}.", **about})
    return replace(call, pending=False)
