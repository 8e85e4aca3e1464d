"""Put an action of your API behind a person's approval."""

from sayso.guard.execution.pinning import Pinned
from sayso.guard.guard import Guard
from sayso.guard.hooks import Caller, Draft, NotFound, Person, Refuse, Run, Unconfirmed
from sayso.guard.proposal.limits import Limit
from sayso.guard.routes.breaker import Breaker

__all__ = [
    "Breaker",
    "Caller",
    "Draft",
    "Guard",
    "Limit",
    "NotFound",
    "Person",
    "Pinned",
    "Refuse",
    "Run",
    "Unconfirmed",
]
