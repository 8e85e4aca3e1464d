"""Writing one value as the text of a parameter or of a form's field (OpenAPI 3.1 §4.8.12.4)."""

from collections.abc import Iterator
from typing import Any

from sayso.errors import Invalid
from sayso.formats import exact_json
from sayso.gateway.upstreams.openapi.endpoint import Encoding

_SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def as_pairs(name: str, value: Any, encoding: Encoding) -> list[tuple[str, str]]:
    """Return the names and texts for a query or a form. Null and `[]` have none (RFC 6570 §2.3)."""
    if value is None:
        return []
    if encoding.style == "deepObject":
        return list(_in_brackets(name, value))
    if encoding.style == "json":
        return [(name, as_text(value, encoding))]
    if encoding.explode and isinstance(value, dict):
        _check_members(value, encoding)
        return [pair for key in sorted(value) for pair in _repeated(key, value[key])]
    if encoding.explode:
        return _repeated(name, value)
    return [] if value in ([], {}) else [(name, as_text(value, encoding))]


def as_text(value: Any, encoding: Encoding) -> str:
    if encoding.style == "json":
        return _utf8(exact_json.dumps(_in_order(value)))
    if not isinstance(value, list):
        return _scalar(value) if not isinstance(value, dict) else as_text(_flat(value), encoding)
    separator, items = _SEPARATORS[encoding.style], [_scalar(each) for each in value]
    if any(separator in each for each in items):
        raise Invalid(f"Its items are sent with {separator!r} between them, so none can hold that")
    return separator.join(items)


def _check_members(value: dict[str, Any], encoding: Encoding) -> None:
    """Refuse an exploded object's unlisted members, each of which could pass for another field."""
    if not value.keys() <= set(encoding.members):
        allowed = ", ".join(encoding.members) or "none"
        raise Invalid(f"An object's members are sent by name. Those that it may have: {allowed}")


def _flat(members: dict[str, Any]) -> list[Any]:
    return [each for key in sorted(members) for each in (key, members[key])]


def _repeated(name: str, value: Any) -> list[tuple[str, str]]:
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [(_utf8(name), _scalar(each)) for each in items]


def _in_brackets(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Write `items[0][price]=5`. OpenAPI defines one level, and APIs commonly take more."""
    if isinstance(value, dict):
        for key in sorted(value):
            if not key or "[" in key or "]" in key:
                raise Invalid("Its names are sent in brackets, so none can be empty or hold one")
            yield from _in_brackets(f"{name}[{key}]", value[key])
    elif isinstance(value, list):
        for index, each in enumerate(value):
            yield from _in_brackets(f"{name}[{index}]", each)
    else:
        yield from _repeated(name, value)


def _scalar(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise Invalid("It is sent as plain text, which has no place here for null or for nesting")
    return _utf8(value) if isinstance(value, str) else exact_json.dumps(value)


def _utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Invalid("It holds a lone surrogate, which only JSON can carry") from None
    return text


def _in_order(value: Any) -> Any:
    """Sort the members, since a revision does not keep their order and the URL must not change."""
    if isinstance(value, dict):
        return {key: _in_order(value[key]) for key in sorted(value)}
    return [_in_order(each) for each in value] if isinstance(value, list) else value
