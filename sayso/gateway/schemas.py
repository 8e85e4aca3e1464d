"""An upstream's schema, read as the upstream means it.

Generators mix JSON Schema's drafts with OpenAPI 3.0's dialect, whatever `$schema` says. So every
schema is rewritten as draft 2020-12, which models also expect.
"""

import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs

from sayso.errors import ConfigError
from sayso.formats.strict_json import Object
from sayso.guard.core.arguments import ByUpstreamSchema, part_at, pointer_to

# The keywords that hold a schema or a list of them, and those that hold schemas by name.
SUBSCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
NAMED_SUBSCHEMAS = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
}
# `nullable` adds to `type` and `enum`. Beside one of these, null might still be refused.
_MAY_REFUSE_NULL = {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}
# A reference into a tuple, which draft 2020-12 calls `prefixItems`.
_INTO_TUPLE = re.compile(r"(?<!/properties)/items(?=/[0-9]+(?:/|$))")

_Path = tuple[str | int, ...]


def reader(schema: Object) -> ByUpstreamSchema:
    """Return what reads this tool's arguments, or raise `ConfigError` with a JSON pointer."""
    _check_references(schema)
    return ByUpstreamSchema(_rewritten(schema))


def _rewritten(schema: Any) -> Any:
    """Convert a copy of each schema in this one, and no name, example or constant."""
    if isinstance(schema, list):
        return [_rewritten(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in SUBSCHEMAS:
            copy[keyword] = _rewritten(value)
        elif keyword in NAMED_SUBSCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: _rewritten(each) for name, each in value.items()}
    return _as_draft_2020(copy)


def _as_draft_2020(schema: Object) -> Object:
    schema.pop("$schema", None)
    for step in (_convert_bounds, _convert_tuple, _convert_required, _convert_pattern):
        step(schema)
    if str(schema.get("$id")).startswith("#"):  # draft 7's anchor, or a generator's own pointer
        name = schema.pop("$id")[1:]
        schema |= {"$anchor": name} if re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) else {}
    return _with_null(schema) if schema.pop("nullable", None) is True else schema


def _convert_bounds(schema: Object) -> None:
    """Turn draft 4's `exclusiveMinimum: true` beside `minimum` into the bound itself."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _convert_tuple(schema: Object) -> None:
    if isinstance(schema.get("items"), list):
        places = schema.pop("items")
        schema |= {"prefixItems": places} if places else {}
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = _INTO_TUPLE.sub("/prefixItems", schema["$ref"])


def _convert_required(schema: Object) -> None:
    match schema:
        case {"required": bool() | None}:  # draft 3's flag is left for the upstream to enforce
            del schema["required"]
        case {"required": list(names)} if all(isinstance(each, str) for each in names):
            schema["required"] = list(dict.fromkeys(names))
    if schema.get("properties", {}) in ([], None):  # as PHP and Go write an empty object
        schema["properties"] = {}


def _convert_pattern(schema: Object) -> None:
    """Leave a pattern in another language's syntax for the upstream to enforce."""
    if isinstance(pattern := schema.get("pattern"), str):
        try:
            jsonschema_rs.Draft202012Validator({"pattern": pattern})
        except ValueError:
            del schema["pattern"]


def _with_null(schema: Object) -> Object:
    """Allow null, as OpenAPI 3.0's `nullable` does."""
    if schema.keys() & _MAY_REFUSE_NULL:
        limiting = _MAY_REFUSE_NULL | {"type", "enum"}
        inner = {name: schema.pop(name) for name in list(schema) if name in limiting}
        return schema | {"anyOf": [inner, {"type": "null"}]}
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"]]
    for keyword, null in (("type", "null"), ("enum", None)):
        if isinstance(schema.get(keyword), list) and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]
    return schema


def _check_references(schema: Object) -> None:
    """Name the place of a `$ref` that leads nowhere, which the validator's own error does not."""
    places = dict(_schemas_in(schema))
    if any("$id" in each and not str(each["$id"]).startswith("#") for each in places.values()):
        return  # its references are relative to that address, and the validator judges them
    for path, each in places.items():
        if isinstance(reference := each.get("$ref"), str) and not _resolves(reference, schema):
            where = pointer_to((*path, "$ref"))
            raise ConfigError(
                f"Its schema cannot be used, at {where}: {reference[:200]!r} is not in the schema."
            )


def _resolves(reference: str, schema: Object) -> bool:
    if reference.startswith("#/"):
        return part_at(schema, reference) is not None
    return reference.startswith("#")  # the whole schema, or an anchor


def _schemas_in(schema: Any, path: _Path = ()) -> Iterator[tuple[_Path, Object]]:
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from _schemas_in(each, (*path, index))
    elif isinstance(schema, dict):
        yield path, schema
        for keyword, value in schema.items():
            if keyword in SUBSCHEMAS:
                yield from _schemas_in(value, (*path, keyword))
            elif keyword in NAMED_SUBSCHEMAS and isinstance(value, dict):
                for name, each in value.items():
                    yield from _schemas_in(each, (*path, keyword, name))
