"""Put an action of your API behind a person's approval."""

from sayso.guard.breaker import Breaker
from sayso.guard.guard import Guard
from sayso.guard.hooks import Caller, Draft, NotFound, Person, Refuse, Run, Unconfirmed
from sayso.guard.limits import Limit
from sayso.guard.pinning import Pinned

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
