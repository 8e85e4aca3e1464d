"""JSON that is passed on for someone else, and so must come out as it went in.

`strict_json` refuses what a database or another reader could not take, and `json` turns 12.50 into
12.5. Here `loads` and `dumps` keep every value. `escape` makes one fit for the parts in between,
by replacing whatever they could not hold with `{"$json": "its JSON text"}`.
"""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self

from sayso.errors import Invalid
from sayso.formats import strict_json
from sayso.formats.strict_json import UNSTORABLE, Object

ESCAPE = "$json"
MAX_DEPTH = 128
MAX_NUMBER = 1000  # characters. An exponent has at most three digits.
ESCAPED_DEPTH = 30  # leaves room for the revision, or the answer, around an escaped value

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?0*[0-9]{1,3})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_encode_scalar = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


class Number(Decimal):
    """A JSON number that an `int` or a `float` would change or spell otherwise, such as 1.0."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __str__(self) -> str:
        return self._text


def loads(raw: bytes | str, what: str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse JSON, or raise `Invalid`. `what` names the input in the message."""
    with strict_json.explained(what, max_depth):
        value = _DECODER.decode(strict_json.text_of(raw))
        check(value, max_depth)
    return value


def dumps(value: Any) -> str:
    """Write a value as JSON text, which can always be encoded as UTF-8."""
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", _written(value))


def check(value: Any, max_depth: int = MAX_DEPTH) -> None:
    """Raise `Invalid` if the value is too deep, or is not finite. The message has no subject."""
    if isinstance(value, float) and not math.isfinite(value):
        raise Invalid("holds a number that is not finite.")
    if isinstance(value, dict | list | tuple):
        if max_depth < 1:
            raise Invalid(f"is nested more than {MAX_DEPTH} levels deep.")
        for each in value.values() if isinstance(value, dict) else value:
            check(each, max_depth - 1)


def escape(
    value: Any, depth: int = ESCAPED_DEPTH, also: Callable[[Any], Any] = lambda value: value
) -> Any:
    """Return plain JSON of at most `depth` levels, from which `unescape` recovers the value.

    `also` is given each part that was not escaped, innermost first, and may return it `escaped`.
    """
    if isinstance(value, Number) or (isinstance(value, str) and UNSTORABLE.search(value)):
        return escaped(value)
    if isinstance(value, list | dict) and depth <= 1:
        return escaped(value)
    if isinstance(value, list):
        value = [escape(each, depth - 1, also) for each in value]
    elif isinstance(value, dict):
        # Escaping an object that could pass for an escape keeps different values different.
        if value.keys() == {ESCAPE} or any(map(UNSTORABLE.search, value)):
            return escaped(value)
        value = {name: escape(each, depth - 1, also) for name, each in value.items()}
    return also(value)


def escaped(value: Any) -> Object:
    return {ESCAPE: dumps(value)}


def unescape(value: Any, what: str = "A value") -> Any:
    """Undo `escape`. This raises `Invalid` for an escape that `escape` could not have written."""
    if isinstance(value, list):
        return [unescape(each, what) for each in value]
    if not isinstance(value, dict):
        return value
    if (text := _text_in(value)) is not None:
        return loads(text, what)
    return {name: unescape(each, what) for name, each in value.items()}


def number_in(value: object) -> Number | None:
    """Return the number that this value is the escape of, or None if it is anything else."""
    text = _text_in(value)
    return Number(text) if text and _is_number(text) else None


def nearest(
    value: Any, depth: int = ESCAPED_DEPTH, number: Callable[[Number], Any] | None = None
) -> Any:
    """Return the nearest plain JSON, for a reader that knows no escapes. It may lose digits.

    What is deeper than `depth` becomes its JSON text. `number` converts each `Number`.
    """
    if isinstance(value, Number):
        return (number or _nearest_number)(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "NaN" or "Infinity"
    if isinstance(value, str):
        return UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, list | dict) and depth < 1:
        return dumps(value)
    if isinstance(value, list):
        return [nearest(each, depth - 1, number) for each in value]
    if isinstance(value, dict):
        return {nearest(name): nearest(each, depth - 1, number) for name, each in value.items()}
    return value


def _nearest_number(number: Number) -> float | str:
    return float(number) if math.isfinite(number) else str(number)


def _text_in(value: object) -> str | None:
    text = value.get(ESCAPE) if isinstance(value, dict) and len(value) == 1 else None
    return text if isinstance(text, str) else None


def _written(value: Any) -> str:
    if isinstance(value, dict):
        members = (f"{_name(name)}: {_written(each)}" for name, each in value.items())
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_written, value)) + "]"
    return str(value) if isinstance(value, Number) else _encode_scalar(value)


def _name(name: object) -> str:
    return _encode_scalar(name if isinstance(name, str) else _encode_scalar(name))


def _is_number(text: str) -> bool:
    return len(text) <= MAX_NUMBER and bool(_NUMBER.fullmatch(text))


def _number(text: str) -> Number:
    if not _is_number(text):
        raise Invalid(
            f"holds a number that is not finite, is longer than {MAX_NUMBER} characters, "
            "or has an exponent beyond 999."
        )
    return Number(text)


def _integer(text: str) -> int | Number:
    return _number(text) if text == "-0" or len(text) > MAX_NUMBER else int(text)


def _decimal(text: str) -> float | Number:
    """Return a float only if Python and RFC 8785 would both write it as this very text."""
    is_kept = repr(float(text)) == text and "e" not in text and not text.endswith(".0")
    return float(text) if is_kept else _number(text)


_DECODER = json.JSONDecoder(
    object_pairs_hook=strict_json.without_repeats,
    parse_int=_integer,
    parse_float=_decimal,
    parse_constant=_number,
)
