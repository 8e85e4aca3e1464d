"""Reading an API's answer within limits, and telling a model what it means."""

import asyncio
from dataclasses import dataclass

import httpx

from sayso.errors import Invalid
from sayso.formats import exact_json
from sayso.formats.strict_json import Object
from sayso.gateway.secrets import Secrets

MAX_BODY = 2 * 1024 * 1024  # bytes
KEPT_OF_A_LARGER = 50_000  # characters
_MAX_DEPTH = exact_json.MAX_DEPTH - 1  # the body is put inside an object
KEPT_IN_A_MESSAGE = 1500

_GAVE_UP_WAITING = (408, 499)  # a proxy may send these after it has passed the request on
# A model needs these to page, to wait or to find what it made. Others, such as cookies, stay here.
_HEADERS = ("content-type", "etag", "link", "location", "retry-after", "x-total-count")


@dataclass(frozen=True)
class Answer:
    """An answer with its secrets hidden. That comes before any cut, which could split a secret."""

    status: int
    parts: Object  # `headers`, and perhaps `body` and a `note` about the body

    @property
    def has_succeeded(self) -> bool:
        return self.status < 300 or self.status == 304

    @property
    def was_refused(self) -> bool:
        """Whether the API says that it did not act. A 302 or a 303 may lead to a login page."""
        is_our_fault = 400 <= self.status < 500 and self.status not in _GAVE_UP_WAITING
        return is_our_fault or self.status in (307, 308)

    def as_result(self) -> Object:
        told = {"status": self.status, **self.parts}
        if not self.has_succeeded:
            told["error"] = self._meaning()
        return {
            "content": [{"type": "text", "text": exact_json.dumps(told)}],
            "structuredContent": told,
            "isError": not self.has_succeeded,
        }

    def as_message(self) -> str:
        said = exact_json.dumps(dict(sorted(self.parts.items())))  # the body comes first
        cut = "…" if len(said) > KEPT_IN_A_MESSAGE else ""
        return f"{self._meaning()} Its answer: {said[:KEPT_IN_A_MESSAGE]}{cut}."

    def _meaning(self) -> str:
        status = f"{self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        if self.status < 400:
            said = f"The API answered {status}, and the gateway follows no redirect."
        else:
            said = f"The API {'refused the call' if self.was_refused else 'failed'} with {status}."
        return said if self.was_refused else f"{said} It may or may not have acted."


async def read(response: httpx.Response, deadline: float, secrets: Secrets) -> Answer:
    """Read the answer and close it. Its status stands, whatever becomes of its body."""
    headers = {name: response.headers[name] for name in _HEADERS if name in response.headers}
    try:
        async with asyncio.timeout_at(deadline):
            body = await _body(response, secrets)
    except (httpx.HTTPError, TimeoutError):
        body = {"note": "The API gave this status, but its body broke off or took too long."}
    finally:
        await response.aclose()
    return Answer(response.status_code, {"headers": secrets.hide(headers), **body})


async def _body(response: httpx.Response, secrets: Secrets) -> Object:
    if response.headers.get("Content-Encoding", "").lower() not in ("", "identity"):
        return {"note": "The body is left out: it is compressed, although we asked for it plain."}
    raw = bytearray()
    async for chunk in response.aiter_raw():
        raw += chunk
        if len(raw) > MAX_BODY:
            return _too_large(raw, secrets)
    if not raw:
        return {}
    try:
        text = raw.decode(response.encoding or "utf-8").removeprefix("\ufeff")
    except (ValueError, LookupError):
        return {"note": f"The body is left out: its {len(raw)} bytes are not text."}
    is_json = "json" in response.headers.get("Content-Type", "").lower()
    return secrets.hide(_parsed(text) if is_json else {"body": text})


def _too_large(raw: bytearray, secrets: Secrets) -> Object:
    note = f"The body is larger than {MAX_BODY >> 20} MiB."
    if b"\0" in raw:
        return {"note": f"{note} It is not text, and is left out."}
    start = secrets.hide(raw.decode(errors="replace"))[:KEPT_OF_A_LARGER]
    return {"note": f"{note} This is only its start, as text.", "body": start}


def _parsed(text: str) -> Object:
    try:
        return {"body": exact_json.loads(text, "The body", _MAX_DEPTH)}
    except Invalid as fault:
        return {"note": f"{fault} It is given as text.", "body": text}
