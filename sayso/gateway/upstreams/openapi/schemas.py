"""Lifting an operation's schemas out of its document, so that they need nothing outside them.

`nullable` and the other keywords of OpenAPI 3.0 are kept. `sayso.gateway.schemas` reads them.
"""

import re
from collections.abc import Iterator
from typing import Any

from sayso.formats.strict_json import Object
from sayso.gateway.upstreams.openapi.document import CannotOffer, Document

MAX_SCHEMAS = 10_000  # in one operation

# Any other keyword (`example`, `xml`, `x-…`) is dropped, so that a change to it changes no pin.
_HOLD_A_VALUE = {
    *("type", "enum", "const", "format", "title", "description", "default", "deprecated"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minContains"),
    *("maxContains", "minProperties", "maxProperties", "dependentRequired", "contentMediaType"),
    *("required", "nullable"),
}
_HOLD_A_SCHEMA = {
    *("items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_COMBINERS = ("allOf", "anyOf", "oneOf")


class Schemas:
    """Translates the schemas of one operation, and collects in `definitions` what they refer to."""

    def __init__(self, document: Document) -> None:
        self._document, self._count = document, 0
        self._names: dict[str, str] = {}  # by reference
        self._waiting: list[str] = []

    def translate(self, schema: Any) -> Object:
        """Translate an argument's schema. Its outermost level is written out, not referred to."""
        translated = self._translate(self._document.followed(schema))
        return {"allOf": [translated]} if isinstance(translated, bool) else translated

    def definitions(self) -> Object:
        """Return the `$defs` for all that has been translated. Each is written once."""
        found = {}
        while self._waiting:
            reference = self._waiting.pop()
            self._document.followed({"$ref": reference})  # which refuses a circle of references
            found[self._names[reference]] = self._translate(self._document.look_up(reference))
        return found

    def properties_of(self, schema: Any, combiners: tuple[str, ...] = _COMBINERS) -> Object:
        """Return the properties that a schema lists, itself or in the schemas that it combines."""
        return {
            name: self._document.followed(each)
            for part in self._parts(schema, combiners)
            for name, each in part.get("properties", {}).items()
        }

    def _parts(self, schema: Any, combiners: tuple[str, ...]) -> Iterator[Object]:
        waiting, seen = [schema], set()
        while waiting:
            if id(part := waiting.pop()) not in seen and isinstance(part, dict):
                seen.add(id(part))
                yield part
                waiting += [each for keyword in combiners for each in part.get(keyword, [])]
                waiting += [self._document.look_up(part["$ref"])] if "$ref" in part else []

    def _translate(self, schema: Any, read_only: frozenset[str] = frozenset()) -> Object | bool:
        self._count += 1
        if self._count > MAX_SCHEMAS:
            raise CannotOffer(f"Its arguments take more than {MAX_SCHEMAS} schemas to describe.")
        if isinstance(schema, bool):
            return schema
        if "$dynamicRef" in schema:
            raise CannotOffer("Its schema uses $dynamicRef.")
        read_only |= self._read_only(schema)
        result = dict(self._keywords(_without(read_only, schema), read_only))
        if schema.get("x-nullable") is True:  # as Swagger 2.0 documents write it
            result["nullable"] = True
        if "discriminator" in schema and "oneOf" in result and "anyOf" not in result:
            result["anyOf"] = result.pop("oneOf")  # several may fit, and the API picks by name
        return result

    def _keywords(self, schema: Object, read_only: frozenset[str]) -> Iterator[tuple[str, Any]]:
        for keyword, value in schema.items():
            if keyword in _HOLD_A_VALUE:
                yield keyword, value
            elif keyword in _HOLD_A_SCHEMA:
                yield keyword, self._translate(value)
            elif keyword in _HOLD_NAMED_SCHEMAS:
                yield keyword, {name: self._translate(each) for name, each in value.items()}
            elif keyword in (*_COMBINERS, "prefixItems"):
                inherited = read_only if keyword in _COMBINERS else frozenset()
                yield keyword, [self._translate(each, inherited) for each in value]
            elif keyword == "$ref":
                yield keyword, f"#/$defs/{self._name_for(value)}"

    def _read_only(self, schema: Object) -> set[str]:
        properties = self.properties_of(schema, ("allOf",)).items()
        return {name for name, it in properties if isinstance(it, dict) and it.get("readOnly")}

    def _name_for(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            while name in self._names.values():
                name += "_"
            self._names[reference] = name
            self._waiting.append(reference)
        return self._names[reference]


def _without(read_only: frozenset[str], schema: Object) -> Object:
    """Leave out the properties that only answers have, even if they are `required`."""
    result = dict(schema)
    if "properties" in schema:
        kept = schema["properties"].items()
        result["properties"] = {name: each for name, each in kept if name not in read_only}
    # Many documents put `required: true` on a property, where it has no meaning.
    if isinstance(required := result.pop("required", None), list):
        result["required"] = [name for name in required if name not in read_only]
    return result
