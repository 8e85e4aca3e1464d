"""What the guard hands to an adopter's hooks, and what they hand back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from sayso.formats.display import Show, WrittenTitle
from sayso.formats.money import Money, decimal_text
from sayso.formats.problems import Problem
from sayso.ids import digest


@dataclass(frozen=True, kw_only=True)
class Caller:
    """Who is proposing or calling, from a verified token and never from the arguments."""

    client_id: str
    tenant: str
    on_behalf_of: Mapping[str, str] | None = None  # `iss` and `sub`


@dataclass(frozen=True, kw_only=True)
class Person:
    """Who is signed in, as your own session check found.

    `iss` and `sub` name them as the authorization server knows them. `session` tells one visit
    from the next, for limits.
    """

    iss: str
    sub: str
    session: str = field(repr=False)

    def __post_init__(self) -> None:
        if not all(isinstance(each, str) and each for each in vars(self).values()):
            raise TypeError("A Person's iss, sub and session are text, and not empty.")


def pseudonym(person: Mapping[str, str] | None) -> str | None:
    """Return the id that tables and the audit log use, because a `sub` may be an e-mail address."""
    return digest("person", person["iss"], person["sub"])[:32] if person else None


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What would happen, from sources that you trust. A person will see all of it.

    `describe` runs again at execution, and any difference in `summary` or `terms` voids the
    approval. So leave out what changes by itself, such as the time.

    For an action that compensates another, `reverses` is the `run.id` of that one. If you
    pass the agent's values on unchecked, set `stated_by_agent`, and the page will say so.

    `display` gives members their order, labels and kinds, and hides none. `title` is text, or a
    list of your own words and of `Quote`s of the agent's, or a mapping from languages to either.
    """

    title: WrittenTitle
    summary: Mapping[str, Any]
    terms: Mapping[str, Any] = field(default_factory=dict)
    display: Mapping[str, Show] = field(default_factory=dict)
    reverses: str | None = None
    stated_by_agent: bool = False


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


@dataclass(frozen=True, kw_only=True)
class Unconfirmed:
    """An outside effect that may or may not have happened."""

    id: str  # the `run.id` that the other side was given
    action: str
    tenant: str
    proposal_id: str
    title: str
    started_at: datetime
    referral: str | None  # why a person must settle it; None while the worker is still trying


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
    """Convert a hook's answer to JSON values. Decimals become strings, so no digit is lost."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Money():
            return value.to_json()
        case Decimal():
            return decimal_text(value)
        case date():
            return value.isoformat()
        case UUID():
            return str(value)
        case BaseModel():
            return value.model_dump(mode="json")
        case Mapping():
            return _as_object(value)
        case list() | tuple():
            return [as_json(each) for each in value]
    raise TypeError(f"A hook returned a {type(value).__name__}, which has no JSON form.")


def _as_object(members: Mapping[Any, Any]) -> dict[str, Any]:
    named = {str(as_json(name)): as_json(value) for name, value in members.items()}
    if len(named) < len(members):
        raise TypeError("A hook returned two keys that are written alike in JSON.")
    return named
