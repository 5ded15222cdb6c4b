"""The exceptions. Each one means "do not act"."""

from typing import Any

from pydantic import ValidationError

_STATUS = {
    "NoContext": 401,
    "AuthzDenied": 403,
    "ApprovalDenied": 403,
    "BudgetExceeded": 403,
    "Suspended": 403,
    "NoRequest": 404,
    "ApprovalPending": 409,
    "OutcomeUnknown": 409,
    "RequestClosed": 409,
    "KeyReused": 409,
    "ToolFailed": 500,
    "Unavailable": 503,
}


class GuardError(Exception):
    """A call was not served.

    `refusal` is its name, such as "AuthzDenied", and `tell` is what to give a model or a client.
    `ran` is true only if the tool has run, and it is the result that is withheld.
    """

    refusal: str
    tell: dict[str, Any]
    ran: bool

    def __init__(self, tell: dict[str, Any], ran: bool = False) -> None:
        super().__init__(tell, ran)
        self.tell = tell
        self.ran = ran
        self.refusal = str(tell.get("error"))

    def __str__(self) -> str:
        return f"{self.refusal}: {self.tell.get('detail', '')}"

    @property
    def status(self) -> int:
        """The HTTP status that fits the refusal."""
        return _STATUS.get(self.refusal, 422)


class ActionBlocked(GuardError):
    """Policy or an approver has refused the call."""


class ApprovalPending(GuardError):
    """A person has to approve the call. The same call works once they have."""

    @property
    def request_id(self) -> str:
        """The id of the request for approval."""
        return str(self.tell["_authz"]["request_id"])


class CapabilityRejected(GuardError):
    """The approval is spent, has expired or is for another call."""


class GuardUnavailable(GuardError):
    """No answer came that can be relied on. The cause is in the message, and not in `tell`."""

    def __init__(self, cause: str, ran: bool = False) -> None:
        tell = {"error": "Unavailable", "detail": "The call could not be checked, so it did not run."}
        if ran:
            tell = {"error": "OutcomeUnknown", "detail": "The tool ran, but its result could not be checked."}
        super().__init__(tell, ran)
        self.args = (cause, ran)

    def __str__(self) -> str:
        return f"the tool ran, but its result is withheld: {self.args[0]}" if self.ran else str(self.args[0])


class DeclarationError(Exception):
    """A tool's declaration has a mistake, or does not fit the policies."""


class ToolError(Exception):
    """A tool has failed, with a message that it means for the model. No other exception's message reaches one."""


class NoEffect(ToolError):
    """A tool has failed and did nothing, so its budget is given back."""


class InvalidArguments(ActionBlocked, NoEffect):
    """The tool's own validators refuse what policy has allowed."""

    def __init__(self, error: ValidationError) -> None:
        mistakes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        super().__init__({"error": "ValidationFailed", "detail": "; ".join(mistakes)})
