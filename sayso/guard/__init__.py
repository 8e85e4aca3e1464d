"""Put an action of your API behind a person's approval."""

from sayso.guard.guard import Guard
from sayso.guard.hooks import Caller, Draft, NotFound, Refuse, Run
from sayso.guard.limits import Limit

__all__ = ["Caller", "Draft", "Guard", "Limit", "NotFound", "Refuse", "Run"]
