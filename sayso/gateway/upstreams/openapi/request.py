"""The one function that makes a request of a call's arguments, both to show it and to send it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from sayso.errors import Invalid
from sayso.formats import exact_json
from sayso.formats.strict_json import Object
from sayso.gateway.upstreams.interface import encoded_headers
from sayso.gateway.upstreams.openapi import paths, reserved
from sayso.gateway.upstreams.openapi.encoding import as_pairs, as_text
from sayso.gateway.upstreams.openapi.endpoint import BODY, Body, Encoding, Endpoint, Parameter
from sayso.guard import Refuse

MAX_URL = 8000  # characters, which every server should take (RFC 9110 §4.1)
MAX_HEADER = 8000

_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_DEFAULT_HEADERS = {"Accept": "application/json, */*;q=0.8", "User-Agent": "sayso-gateway"}


def build(
    base_url: str, endpoint: Endpoint, arguments: Object, our_headers: Mapping[str, str]
) -> httpx.Request:
    """Return the request, or raise `Refuse`. The result depends on nothing but the parameters."""
    url = base_url.rstrip("/") + _path(endpoint, arguments) + _query(endpoint, arguments)
    if len(url) > MAX_URL:
        raise Refuse(f"The URL would be longer than {MAX_URL} characters.")
    headers = httpx.Headers(_DEFAULT_HEADERS, encoding="utf-8")
    headers.update(_headers(endpoint, arguments))
    headers.update(encoded_headers(our_headers))
    headers["Accept-Encoding"] = "identity"  # a small compressed answer could fill our memory
    content: Object = {}
    if endpoint.body and BODY in arguments:
        with _about(BODY):
            headers["Content-Type"], content = _body(endpoint.body, arguments[BODY])
    return httpx.Request(endpoint.method, url, headers=headers, **content)


def _path(endpoint: Endpoint, arguments: Object) -> str:
    escaped = {}
    for each in _placed("path", endpoint):
        with _about(each.argument):
            text = as_text(arguments.get(each.argument), each)
            paths.check_value(text, may_hold_slashes=f"{{+{each.name}}}" in endpoint.path)
            escaped[each.name] = quote(text, safe=",:@")
    path = paths.filled(endpoint.path, escaped)
    for other in endpoint.other_paths:
        if paths.matches(other, path):
            raise Refuse(f"These arguments spell the path of another operation, {other}.")
    return path


def _query(endpoint: Endpoint, arguments: Object) -> str:
    pairs = []
    for each in _placed("query", endpoint):
        with _about(each.argument):
            pairs += as_pairs(each.name, arguments.get(each.argument), each)
    return f"?{urlencode(pairs, quote_via=quote, safe=',:')}" if pairs else ""


def _headers(endpoint: Endpoint, arguments: Object) -> dict[str, str]:
    headers = {}
    for each in _placed("header", endpoint):
        if (value := arguments.get(each.argument)) is not None:
            with _about(each.argument):
                headers[each.name] = text = as_text(value, each)
                if len(text) > MAX_HEADER or not _HEADER_VALUE.fullmatch(text):
                    raise Invalid(
                        f"It is a header, so it takes up to {MAX_HEADER} printable ASCII "
                        "characters, with no space at either end"
                    )
    return headers


def _body(body: Body, value: Any) -> tuple[str, Object]:
    """Return the body's media type, and the body as an option for `httpx.Request`."""
    if body.kind == "text":
        return body.media_type, {"content": as_text(value, Encoding()).encode()}
    if body.kind == "json":
        if isinstance(value, dict) and "_method" in value:  # Laravel reads it from JSON too
            raise Invalid("Its member _method could change the request's method")
        return body.media_type, {"content": exact_json.dumps(value).encode()}
    fields = _fields(body, value)
    if body.kind == "urlencoded":
        return body.media_type, {"content": urlencode(fields).encode()}
    # No field can hold the hash of them all, so this boundary is as safe as a random one.
    boundary = hashlib.sha256(urlencode(fields).encode()).hexdigest()
    parts = [(name, (None, text.encode())) for name, text in fields]
    content = {"files": parts} if parts else {"content": f"--{boundary}--\r\n".encode()}
    return f"{body.media_type}; boundary={boundary}", content


def _fields(body: Body, value: Any) -> list[tuple[str, str]]:
    if not isinstance(value, dict):
        raise Invalid("It is a form, so it must be an object")
    fields = []
    for name in sorted(value):
        encoding = body.encodings.get(name) or _default_encoding(value[name])
        fields += as_pairs(name, value[name], encoding)
    for name, _ in fields:  # many servers read a form's fields and the query as one
        if not name.isprintable() or reserved.is_field(name, body.credentials):
            raise Invalid(f"A field named {name[:100]!a} is not an agent's to set")
    return fields


def _default_encoding(value: Any) -> Encoding:
    """Return JSON for what holds an object, as OpenAPI 3.1 §4.8.15.1 has it."""
    items = value if isinstance(value, list) else [value]
    is_nested = any(isinstance(each, dict | list) for each in items)
    return Encoding(style="json") if is_nested else Encoding()


def _placed(place: str, endpoint: Endpoint) -> list[Parameter]:
    return [each for each in endpoint.parameters if each.place == place]


@contextmanager
def _about(argument: str) -> Iterator[None]:
    try:
        yield
    except Invalid as fault:
        raise Refuse(f"{argument}: {fault}.", pointer=f"/{argument}") from None
