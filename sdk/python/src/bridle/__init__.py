"""Governs the tools of an agent, and the views of an application, by Cedar policy.

guard = bridle.Guard.local("policies")

@guard.guarded(action="refunds.issue")
def issue_refund(order_id: str, amount: int) -> dict: ...

with guard.acting_as('User::"alice"', run="thread-7"):
    issue_refund("ord-0042", 40)
"""

from ._errors import (
    ActionBlocked,
    ApprovalPending,
    CapabilityRejected,
    DeclarationError,
    GuardError,
    GuardUnavailable,
    NoEffect,
    ToolError,
)
from ._guard import AsyncGuard, Guard
from ._identity import Call, Entity, Principal
from ._tools import ToolOptions

__all__ = [
    "ActionBlocked",
    "ApprovalPending",
    "AsyncGuard",
    "Call",
    "CapabilityRejected",
    "DeclarationError",
    "Entity",
    "Guard",
    "GuardError",
    "GuardUnavailable",
    "NoEffect",
    "Principal",
    "ToolError",
    "ToolOptions",
]
