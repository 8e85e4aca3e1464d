"""A Python value as the JSON that a person is shown. A value that would lose anything is refused.

Only exact types are taken, since a subclass can hold more than its base shows. Nothing here calls a
serializer, which could mask or leave out a field.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel

from sayso.errors import Invalid
from sayso.formats import exact_json, revision
from sayso.formats.money import Money, decimal_text
from sayso.formats.strict_json import Object

MAX_DEPTH = revision.MAX_DEPTH - 2  # as for a gateway's arguments; it also ends a cycle

# No field of a class can be declared with either name.
_CLASS, _NOT_SET = "class", "not set"


class Unshowable(Exception):
    """A value is of a kind that cannot be shown. Only the programmer can mend that."""


_WRITERS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys((type(None), bool, int, float, str), lambda value: value),
    **dict.fromkeys((date, datetime, time), lambda value: value.isoformat()),
    **dict.fromkeys((timedelta, UUID), str),
    Decimal: decimal_text,
    Money: Money.to_json,
}


def shown(value: Any, where: str, depth: int = 1) -> Any:
    """Return the value as JSON, or raise `Unshowable` or `Invalid`. `where` names it in those."""
    if depth > MAX_DEPTH:
        raise Invalid(f"An argument is nested more than {MAX_DEPTH} levels deep.")
    kind = type(value)
    if kind is float and not math.isfinite(value):
        raise Invalid(f"{where} is not a finite number.")
    if kind in _WRITERS:
        return _WRITERS[kind](value)
    if isinstance(value, Enum):
        return value.value if type(value.value) is str else value.name or repr(value)
    if isinstance(value, PurePath | AnyUrl):
        return str(value)
    if kind in (list, tuple):
        return [shown(each, f"{where}[{n}]", depth + 1) for n, each in enumerate(value)]
    if kind in (set, frozenset):
        return sorted((shown(each, where, depth + 1) for each in value), key=exact_json.dumps)
    members = value if kind is dict else _members_of_record(value, where)
    if any(type(name) is not str for name in members):
        raise Unshowable(f"{where} has a key that is not a str")
    return {name: shown(each, f"{where}.{name}", depth + 1) for name, each in members.items()}


def _members_of_record(value: Any, where: str) -> Object:
    """Return a record's fields with its class, by which Refund(5) differs from Charge(5)."""
    kind = type(value)
    about: Object = {_CLASS: kind.__name__}
    if isinstance(value, BaseModel):
        declared, extra = kind.model_fields, value.model_extra or {}
        # A field that has an alias leaves its own name free for an extra, which would cover it.
        if twice := extra.keys() & declared.keys():
            raise Invalid(f"{where} cannot have an extra field named {min(twice)!r}.")
        fields = {name: getattr(value, name) for name in declared} | extra
        hidden = [name for name, field in declared.items() if not field.repr]
        hidden += [*(value.__pydantic_private__ or {}), *_undeclared(value, declared)]
        # Code that patches a record treats a field that was set to None unlike one left alone.
        if not_set := [name for name in declared if name not in value.model_fields_set]:
            about[_NOT_SET] = not_set
    # A dataclass that inherits from a built-in type, such as `list`, holds more than its fields.
    elif dataclasses.is_dataclass(kind) and kind.__new__ is object.__new__:
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        hidden = [each.name for each in dataclasses.fields(value) if not each.repr]
        hidden += _undeclared(value, fields)
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        fields, hidden = value._asdict(), _undeclared(value, ())
    else:
        raise Unshowable(f"{where} is of the type {kind.__name__}")
    if hidden:  # it may well be a secret, so it can be neither shown nor passed over
        raise Unshowable(f"{where} keeps {hidden[0]} to itself")
    if taken := fields.keys() & {_CLASS, _NOT_SET}:
        raise Invalid(f"{where} cannot have an extra field named {min(taken)!r}.")
    return about | fields


def _undeclared(value: object, declared: Iterable[str]) -> list[str]:
    known = {*declared, "__orig_class__"}  # which `typing` sets on an instance of a generic class
    return [name for name in getattr(value, "__dict__", ()) if name not in known]
