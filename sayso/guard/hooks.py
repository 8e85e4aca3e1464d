"""What the guard hands to an adopter's hooks, and what they hand back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from sayso.money import Money
from sayso.problems import Problem


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who is proposing or calling, from a verified token and never from the arguments."""

    client_id: str
    tenant: str
    on_behalf_of: Mapping[str, str] | None = None  # `iss` and `sub`, from a sign-in token


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What would happen, from sources that you trust. A person will see all of it.

    `describe` runs again at execution, and any difference in `summary` or `terms` voids the
    approval. So leave out what changes by itself, such as the time.
    """

    title: str | Mapping[str, str]
    summary: Mapping[str, Any]
    terms: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One approved execution. It holds what was shown and signed, never the agent's arguments."""

    id: str  # use it as the idempotency key of any outside call
    proposal_id: str
    revision: int
    fingerprint: str
    approval_id: str
    caller: Caller
    summary: Mapping[str, Any]
    terms: Mapping[str, Any]


class Refuse(Exception):
    """Say no, in words for the agent. `pointer` is the JSON pointer of the argument at fault.

    From `send`, it means that the other side definitely did not act.
    """

    def __init__(self, detail: str, *, pointer: str | None = None) -> None:
        super().__init__(detail)
        self.detail, self.pointer = detail, pointer


class NotFound(Refuse):
    """The object does not exist, or is not this caller's."""


def problem_for(refusal: Refuse) -> Problem:
    if isinstance(refusal, NotFound):
        return Problem("not-found", refusal.detail)
    if refusal.pointer is None:
        return Problem("action-refused", refusal.detail)
    errors = [{"pointer": refusal.pointer, "detail": refusal.detail}]
    return Problem("invalid-request", refusal.detail, errors=errors)


def as_json(value: Any) -> Any:
    """A hook's answer as plain JSON values. Decimals become strings, so that no digit is lost."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Money():
            return value.to_json()
        case Decimal():
            return f"{value:f}"
        case date():
            return value.isoformat()
        case UUID():
            return str(value)
        case BaseModel():
            return value.model_dump(mode="json")
        case Mapping():
            return {name: as_json(each) for name, each in value.items()}
        case list() | tuple():
            return [as_json(each) for each in value]
    raise TypeError(f"A hook returned a {type(value).__name__}, which has no JSON form.")
