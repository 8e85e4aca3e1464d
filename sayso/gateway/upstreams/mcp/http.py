"""An MCP server at a URL. The SDK speaks streamable HTTP, and this checks what it is given."""

import json
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import mcp_types as types
from mcp.client.streamable_http import streamable_http_client

from sayso.formats import mcp_messages
from sayso.gateway.upstreams.interface import encoded_headers
from sayso.gateway.upstreams.mcp import messages
from sayso.oauth_client import client_options, why_no_answer

CONNECT_WITHIN = 10  # seconds
END_WITHIN = 2


class _BadResponse(httpx2.RequestError):
    """One request has failed. The message completes "The upstream …"."""


class _Unauthorized(_BadResponse):
    pass


@asynccontextmanager
async def transport(url: str, headers: dict[str, str]) -> AsyncIterator[Any]:
    async with (
        _Client(
            headers=encoded_headers(headers) | {b"Accept-Encoding": b"identity"},
            timeout=httpx2.Timeout(None, connect=CONNECT_WITHIN),
            trust_env=client_options(url)["trust_env"],
            event_hooks={"response": [_check]},
        ) as client,
        streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=None,  # `_events` bounds them
            keep_open_on_network_error=True,  # so that a failed request ends no other
        ) as streams,
    ):
        yield streams


def fault_in(failure: httpx2.RequestError) -> str:
    """Complete "The upstream …" for a request that failed."""
    if isinstance(failure, _BadResponse):
        return str(failure)
    return f"could not be reached: {why_no_answer(failure)}"


def was_turned_away(failure: httpx2.RequestError) -> bool:
    """Return whether a message surely reached no tool. A GET only resumes one that was sent."""
    at_the_door = httpx2.ConnectError | httpx2.ConnectTimeout | _Unauthorized
    return isinstance(failure, at_the_door) and failure.request.method == "POST"


class _Client(httpx2.AsyncClient):
    def build_request(self, method: str, url: Any, **options: Any) -> httpx2.Request:
        if (message := options.pop("json", None)) is not None:
            options["content"] = mcp_messages.from_sdk(json.dumps(message))
        if method == "DELETE":  # the end of a session, which must not hold up our own
            options["timeout"] = END_WITHIN
        return super().build_request(method, url, **options)


async def _check(response: httpx2.Response) -> None:
    """Refuse a response that is not MCP, and give the SDK a bounded, readable form of any other."""
    request, stream = response.request, response.stream
    assert isinstance(stream, httpx2.AsyncByteStream)  # noqa: S101 (the client is asynchronous)
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise _BadResponse("compressed its answer, although asked not to", request=request)
    if _leads_elsewhere(response):  # the SDK's own error would spell out the URL
        raise _BadResponse("redirects elsewhere. Give the URL that it leads to", request=request)
    if response.is_success and _type_of(response) == "text/event-stream":
        response.stream = _Replaced(stream, _events(stream))
    elif _needs_an_answer(response):
        response.stream = _Replaced(stream, _only(await _answer_in(response, stream)))
        response.headers["Content-Type"] = "application/json"
    else:
        response.stream = _Replaced(stream, _only(""))


def _needs_an_answer(response: httpx2.Response) -> bool:
    request = response.request
    has_lost_session = response.status_code == 404 and "Mcp-Session-Id" in request.headers
    if request.method != "POST" or response.status_code in (307, 308) or has_lost_session:
        return False  # the SDK deals with these
    return {"id", "method"} <= set(json.loads(request.content, parse_int=str))


async def _answer_in(response: httpx2.Response, stream: AsyncIterable[bytes]) -> str:
    status, request = response.status_code, response.request
    if status in (401, 403):
        refusal = _Unauthorized if status == 401 else _BadResponse
        said = f"refuses our credentials (HTTP {status}). Check its headers in the gateway's file"
        raise refusal(said, request=request)
    body = messages.Bounded()
    async for chunk in stream:
        body.add(chunk)
    text = messages.readable(body.take())
    expected = (types.JSONRPCError, *([types.JSONRPCResponse] if response.is_success else []))
    if text is None or not isinstance(messages.parsed(text), expected):
        raise _BadResponse(_why_not_mcp(response), request=request)
    return text


def _why_not_mcp(response: httpx2.Response) -> str:
    status = response.status_code
    if status == 429 or status >= 500:
        return f"is failing or busy (HTTP {status})"
    what = "a web page" if _type_of(response) == "text/html" else "something that is not MCP"
    return (
        f"answered HTTP {status} with {what}. Its URL must be that of a streamable HTTP endpoint, "
        "which often ends in /mcp. The older transport at /sse is not supported"
    )


def _leads_elsewhere(response: httpx2.Response) -> bool:
    here = response.request.url
    there = here.join(response.headers.get("Location", ""))
    return response.is_redirect and (there.scheme, there.netloc) != (here.scheme, here.netloc)


def _type_of(response: httpx2.Response) -> str:
    return response.headers.get("Content-Type", "").partition(";")[0].strip().lower()


async def _only(text: str) -> AsyncIterator[bytes]:
    yield text.encode()


async def _events(stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Pass on server-sent events (HTML §9.2.6), with each one's data made readable or left out."""
    data = messages.Bounded()
    async for line in messages.lines_of(_with_line_feeds(stream)):
        if line.startswith(b"data:"):
            data.add(line.removeprefix(b"data:") + b" ")  # to JSON, a space is as good as a break
        elif not line:
            text = (messages.readable(data.take()) or "").replace("\n", " ")
            yield f"data: {text}\n\n".encode()
        elif line.startswith((b"event:", b"id:", b"retry:")):
            yield line + b"\n"


async def _with_line_feeds(stream: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    follows_return = False
    async for chunk in stream:
        rest = chunk.removeprefix(b"\n") if follows_return else chunk
        follows_return = chunk.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class _Replaced(httpx2.AsyncByteStream):
    def __init__(self, original: httpx2.AsyncByteStream, chunks: AsyncIterator[bytes]) -> None:
        self._original, self._chunks = original, chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._chunks

    async def aclose(self) -> None:
        await self._original.aclose()
