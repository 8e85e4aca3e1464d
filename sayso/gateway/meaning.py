"""Telling whether two definitions of a tool mean the same, although they are written otherwise."""

from sayso.gateway.schemas import NAMED_SUBSCHEMAS, SUBSCHEMAS
from sayso.gateway.upstreams.interface import Operation
from sayso.ids import digest

# These keywords of JSON Schema take a list whose order means nothing.
_SETS_OF_VALUES = {"required", "enum", "type"}
_SETS_OF_SCHEMAS = {"allOf", "anyOf", "oneOf"}


def meaning_of(operation: Operation) -> str:
    """Return a hash that is the same for definitions that differ only in how they are written."""
    schema = _schema(operation.input_schema)
    return digest(operation.name, operation.description or "", schema, operation.details)


def _schema(schema: object) -> object:
    if isinstance(schema, list):
        return [_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    normal = {keyword: _keyword(keyword, value) for keyword, value in schema.items()}
    if normal.get("required") == []:
        del normal["required"]
    return normal


def _keyword(keyword: str, value: object) -> object:
    if keyword == "type" and isinstance(value, str):
        value = [value]
    if keyword in _SETS_OF_VALUES and isinstance(value, list):
        return sorted({digest(_value(each)) for each in value})
    if keyword in _SETS_OF_SCHEMAS and isinstance(value, list):
        return sorted(digest(_schema(each)) for each in value)
    if keyword in NAMED_SUBSCHEMAS and isinstance(value, dict):
        return {name: _schema(each) for name, each in value.items()}
    return _schema(value) if keyword in SUBSCHEMAS else _value(value)


def _value(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
