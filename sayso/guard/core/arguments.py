"""Reading a caller's arguments strictly, by a pydantic model or by a JSON Schema."""

import json
import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from decimal import Decimal
from itertools import islice
from typing import Any, Protocol
from urllib.parse import unquote

import jsonschema_rs
from pydantic import BaseModel, ValidationError

from sayso.errors import ConfigError
from sayso.formats import exact_json
from sayso.formats.documents import REPEAT_AFTER, REVISES
from sayso.formats.problems import Problem
from sayso.formats.strict_json import Object

MAX_ERRORS = 50
MAX_LISTED = 10_000  # pydantic lists all of its errors or none, at a kilobyte each

# An upstream's argument with one of our names is offered with one more underscore at its end.
_LIKE_OURS = re.compile(f"(?:{REVISES}|{REPEAT_AFTER})_*")
_COMBINING = ("allOf", "anyOf", "oneOf")


class Arguments(Protocol):
    def schema(self) -> Object:
        """Return a new copy of the JSON Schema, which is as strict as `read` is."""

    def read(self, values: Object, *, from_text: bool = False) -> Any:
        """Validate the values. With `from_text` they come from a query, so they are converted."""


class ByModel:
    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model

    def schema(self) -> Object:
        schema = {"properties": {}, **self._model.model_json_schema()}
        if reference := schema.pop("$ref", None):  # a model that refers to itself
            schema |= deepcopy(part_at(schema, reference))
        for each in (schema, *schema.get("$defs", {}).values()):
            if "properties" in each:
                each["additionalProperties"] = False
        return schema

    def read(self, values: Object, *, from_text: bool = False) -> BaseModel:
        """Refuse unknown fields and coerce no JSON value, whatever the model's own settings."""
        try:
            text = json.dumps(values)
            return self._model.model_validate_json(text, strict=not from_text, extra="forbid")
        except ValidationError as error:
            if (count := error.error_count()) > MAX_LISTED:
                raise invalid([((), f"It has {count} faults. Send a part, to see them")]) from None
            raise invalid((fault["loc"], fault["msg"]) for fault in error.errors()) from None


class BySchema:
    def __init__(self, schema: Object) -> None:
        self._schema = {"type": "object", "properties": {}, **schema}
        if not schema.keys() & {*_COMBINING, "$ref"}:  # these may name more fields
            self._schema.setdefault("additionalProperties", False)
        self._validator = _validator_for(self._schema)

    def schema(self) -> Object:
        return deepcopy(self._schema)

    def read(self, values: Object, *, from_text: bool = False) -> Object:
        _validate(self._validator, values)
        return deepcopy(values)  # a hook may change what it is handed


class ByUpstreamSchema:
    """Reads arguments that are relayed to another server. It is only as strict as their schema.

    `read` takes each value escaped, as `GuardRequest.json` gives it, and returns it exact.
    """

    def __init__(self, schema: Object) -> None:
        self._schema = {"properties": {}, **schema, "type": "object"}
        self._validator = _validator_for(self._schema, validate_formats=False)
        self._reason = _own_reason(schema)

    def schema(self) -> Object:
        schema = deepcopy(self._schema)
        schema["properties"] = {_offered(name): it for name, it in schema["properties"].items()}
        if "required" in schema:
            schema["required"] = list(map(_offered, schema["required"]))
        if self._reason is not None:
            schema["properties"].setdefault("reason", deepcopy(self._reason))
        return schema

    def read(self, values: Object, *, from_text: bool = False) -> Object:
        exact = {_as_upstreams(name): exact_json.unescape(it) for name, it in values.items()}
        # The validator takes a plain Decimal, and no lone surrogate.
        _validate(self._validator, exact_json.nearest(exact, exact_json.MAX_DEPTH, Decimal))
        return exact


def _offered(name: str) -> str:
    return f"{name}_" if _LIKE_OURS.fullmatch(name) else name


def _as_upstreams(name: str) -> str:
    if not _LIKE_OURS.fullmatch(name):
        return name
    if not name.endswith("_"):
        raise invalid([((name,), f"This name is Sayso's. The tool's own is given as {name}_")])
    return name[:-1]


def _own_reason(schema: Object) -> Any:
    """Return the schema of the tool's own `reason`, or None if that name is free for our note.

    The name is the tool's if its schema lists it, or invites names of the caller's choice.
    """
    parts = combined_in(schema, schema)
    for part in parts:
        if "reason" in part.get("properties", {}):
            return part["properties"]["reason"] if len(parts) == 1 else {}
    lists_names = any("properties" in it or it.get("additionalProperties") is False for it in parts)
    invites_names = any(
        part.get("additionalProperties", False) is not False
        or "patternProperties" in part
        or "reason" in part.get("required", ())
        for part in parts
    )
    return {} if invites_names or not lists_names else None


def _validator_for(schema: Object, **options: Any) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, offline=True, mask="It", **options)
    except (ValueError, jsonschema_rs.ReferencingError) as fault:
        path = getattr(fault, "instance_path", None)
        where, cause = f", at {pointer_to(path)}" if path else "", str(fault).splitlines()[0]
        raise ConfigError(f"Its schema cannot be used{where}: {cause}") from None


def _validate(validator: jsonschema_rs.Validator, values: Object) -> None:
    if faults := list(islice(validator.iter_errors(values), MAX_ERRORS)):
        raise invalid((each.instance_path, each.message[:300]) for each in faults)


def invalid(faults: Iterable[tuple[Sequence[str | int], str]]) -> Problem:
    errors = [{"pointer": pointer_to(path), "detail": detail} for path, detail in faults]
    # The cause names up to three, because a misspelt name is two: one missing, and one unknown.
    cause = " ".join(f"{it['pointer'] or 'Arguments'}: {it['detail']}." for it in errors[:3])
    return Problem("invalid-request", cause, errors=errors[:MAX_ERRORS])


def pointer_to(path: Sequence[str | int]) -> str:
    """Write a path as a JSON pointer (RFC 6901)."""
    return "".join("/" + str(part)[:100].replace("~", "~0").replace("/", "~1") for part in path)


def combined_in(start: Any, schema: Object) -> list[Object]:
    """Return `start`, a part of the schema, and all the parts that it combines or refers to."""
    parts = [start] if isinstance(start, dict) else []
    for part in parts:  # which grows as it is walked
        inner = [each for keyword in _COMBINING for each in part.get(keyword, ())]
        inner.append(part_at(schema, part.get("$ref", "")))
        parts += [each for each in inner if isinstance(each, dict) and each not in parts]
    return parts


def part_at(schema: Object, reference: str) -> Any:
    """Return the part of the schema that a `$ref` such as `#/$defs/a` points to, or None."""
    if not reference.startswith("#/"):
        return None
    part: Any = schema
    for name in unquote(reference).split("/")[1:]:
        if isinstance(part, list):
            part = {str(index): each for index, each in enumerate(part)}
        name = name.replace("~1", "/").replace("~0", "~")
        part = part.get(name) if isinstance(part, dict) else None
    return part
