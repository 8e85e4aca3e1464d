"""Choosing a tool's arguments from an operation's parameters and its request body."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from sayso.formats.strict_json import Object
from sayso.gateway.upstreams.openapi import paths, reserved
from sayso.gateway.upstreams.openapi.document import CannotOffer, Document
from sayso.gateway.upstreams.openapi.endpoint import (
    BODY,
    MULTIPART,
    URLENCODED,
    Body,
    Encoding,
    Parameter,
)
from sayso.gateway.upstreams.openapi.schemas import Schemas

_JSON_TYPE = re.compile(r"application/([\w.-]+\+)?json")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")  # RFC 9110 §5.1
_STYLES = {
    "path": {"simple", "form"},
    "header": {"simple", "form"},
    "query": {"form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"},
}


class Arguments:
    """Collects the arguments of one operation. Add its body first, which keeps the name `body`."""

    def __init__(self, document: Document, our_headers: Collection[str]) -> None:
        self._schemas, self._our_headers = Schemas(document), our_headers
        self._credentials = document.credential_names
        self._properties: Object = {}
        self._required: list[str] = []

    def schema(self) -> Object:
        schema = {
            "type": "object",
            "properties": self._properties,
            "required": self._required,
            "additionalProperties": False,
        }
        definitions = self._schemas.definitions()
        return schema | {"$defs": definitions} if definitions else schema

    def add_body(self, body: Object) -> Body | None:
        if not (content := body["content"]):
            return None
        media_type, pinned = _best_of(content)
        media = content[media_type] or {}
        schema = {"type": "string"} if pinned.kind == "text" else media.get("schema", {})
        self._add(BODY, schema, body)
        if pinned.kind in ("json", "text"):
            return pinned
        fields = self._schemas.properties_of(schema)
        if any(map(_is_a_file, fields.values())):
            raise CannotOffer("It uploads a file, and arguments can only be JSON or text.")
        encodings = {
            name: self._with_members(_encoding(each, "query"), fields.get(name, {}), fields)
            for name, each in media.get("encoding", {}).items()
            if each.keys() & {"style", "explode"}
        }
        return pinned.model_copy(
            update={"encodings": encodings, "credentials": self._credentials["query"]}
        )

    def add_parameters(self, parameters: list[Object], path: str) -> list[Parameter]:
        offered = [*_in_path(parameters, path), *filter(self._is_offered, parameters)]
        uses = Counter([*self._properties, *(_plain(each["name"]) for each in offered)])
        in_query = [each["name"] for each in parameters if each["in"] == "query"]
        added = []
        for each in offered:
            name = _plain(each["name"])
            argument = name if uses[name] == 1 else f"{each['in']}_{name}"
            while argument in self._properties:
                argument += "_"
            added.append(self._add_parameter(argument, each, in_query))
        return added

    def _is_offered(self, parameter: Object) -> bool:
        """Return whether a parameter outside the path is an argument's to set."""
        name, place = parameter["name"], parameter["in"]
        if place == "path":
            return False
        if place == "header":
            if not _HEADER_NAME.fullmatch(name):
                raise CannotOffer(f"It lists {name!r} as a header, which no header can be called.")
            return not reserved.is_header(name, [*self._our_headers, *self._credentials["header"]])
        if place == "query" and not reserved.is_field(name, self._credentials["query"]):
            return True
        is_supplied = place == "cookie" and "cookie" in map(str.lower, self._our_headers)
        if parameter.get("required") and not is_supplied:
            raise CannotOffer(f"It needs {name} in the {place}, which is not an agent's to set.")
        return False

    def _add_parameter(self, argument: str, parameter: Object, in_query: list[str]) -> Parameter:
        place, schema = parameter["in"], parameter.get("schema", {})
        encoding = _encoding(parameter, place)
        for media_type, media in parameter.get("content", {}).items():
            schema = media.get("schema", {})
            encoding = Encoding(style="json") if "json" in media_type else encoding
        self._add(argument, schema, parameter)
        written = self._with_members(encoding, schema, in_query).model_dump()
        return Parameter(argument=argument, name=parameter["name"], place=place, **written)

    def _with_members(self, encoding: Encoding, schema: Any, beside: Iterable[str]) -> Encoding:
        """List an exploded object's members, but none that has the name of a field beside it."""
        members = self._schemas.properties_of(schema) if encoding == Encoding() else {}
        taken = [*self._credentials["query"], *beside]
        free = sorted(name for name in members if not reserved.is_field(name, taken))
        return encoding.model_copy(update={"members": free})

    def _add(self, argument: str, schema: Any, described: Object) -> None:
        self._properties[argument] = self._schemas.translate(schema)
        if description := described.get("description"):
            self._properties[argument]["description"] = str(description)
        if described.get("required"):
            self._required.append(argument)


def _in_path(parameters: list[Object], path: str) -> list[Object]:
    """Return a parameter for each placeholder, even for one that the document forgot to list."""
    listed = {each["name"]: each for each in parameters if each["in"] == "path"}
    names = dict.fromkeys(name for _, name in paths.PLACEHOLDER.findall(path))
    unlisted = {"in": "path", "schema": {"type": "string"}}
    return [listed.get(name, unlisted) | {"name": name, "required": True} for name in names]


def _plain(name: str) -> str:
    """Spell a name such as `page[size]` in the characters that every model's API takes."""
    return re.sub(r"[^\w.-]+", "_", name.strip("$[]"), flags=re.ASCII)[:56] or "_"


def _encoding(parameter: Object, place: str) -> Encoding:
    style = parameter.get("style", "form" if place == "query" else "simple")
    if style not in _STYLES[place]:
        raise CannotOffer(f"It has a parameter in the style {style}, which is not supported.")
    if place != "query":
        return Encoding(explode=False)
    return Encoding(style=style, explode=parameter.get("explode", style == "form"))


def _best_of(content: Object) -> tuple[str, Body]:
    """Choose among a body's media types. JSON comes first, since it carries any value exactly."""
    plain = {each.partition(";")[0].strip().lower(): each for each in sorted(content)}
    as_json = [each for each in plain if _JSON_TYPE.fullmatch(each)]
    if as_json:
        best = min(as_json, key=len)
        return plain[best], Body(kind="json", media_type=plain[best])
    if URLENCODED in plain:
        return plain[URLENCODED], Body(kind="urlencoded", media_type=URLENCODED)
    if MULTIPART in plain:
        return plain[MULTIPART], Body(kind="multipart", media_type=MULTIPART)
    for each, written in plain.items():
        if re.fullmatch(r"text/[\w.+-]+", each):
            return written, Body(kind="text", media_type=f"{each}; charset=utf-8")
        if each in ("*/*", "application/*", "application/*+json"):
            return written, Body(kind="json", media_type="application/json")
    raise CannotOffer(f"Its body is {', '.join(plain)}, and not JSON, a form or text.")


def _is_a_file(schema: Any) -> bool:
    return isinstance(schema, dict) and (
        schema.get("format") == "binary"
        or schema.get("contentMediaType") == "application/octet-stream"
        or _is_a_file(schema.get("items"))
    )
