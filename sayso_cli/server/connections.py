"""Deadlines and bounds for connections, which apply before any app has seen a request."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from consent_ui.pages.refusals import head_too_large
from sayso import web
from sayso.fair_queue import network_of

log = logging.getLogger("sayso")

MAX_CONNECTIONS = 25_000
MAX_HELD_BYTES = 64 * 1024 * 1024  # of all requests that are not yet answered
# An app refuses a head past `web.MAX_HEAD_BYTES` in its own format. Past this, none is read.
MAX_READ_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 128
MAX_PIPELINED = 4
HEAD_TIMEOUT = 15
SEND_TIMEOUT = 30
# About what the objects of one request take. It counts as held while the request is arriving.
_REQUEST_OVERHEAD = 24 * 1024

_NO_UPGRADE = b"Only HTTP/1.1 is served. Send the request with no Upgrade header.\n"


class _Stage(Enum):
    """What a connection is waiting to receive."""

    NOTHING = auto()  # an app is at work, or uvicorn's timer for idle connections is running
    HEAD = auto()
    BODY = auto()


def _has_body(headers: dict[bytes, bytes]) -> bool:
    return b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"


class _RefusedError(Exception):
    """Stops the parser from inside one of its callbacks."""


class Connections:
    """The connections of one site, and the bytes that they make it hold.

    At a limit, the address that holds the most loses connections, so a newcomer always gets in.
    Behind a trusted proxy, a request whose head has arrived counts for the address that it names.
    """

    def __init__(self) -> None:
        self.open: dict[BoundedConnection, None] = {}  # the oldest first
        self.held_bytes = 0

    def shed_excess(self) -> None:
        if self.held_bytes > MAX_HELD_BYTES:
            self._shed(lambda it: it.held_bytes, MAX_HELD_BYTES, "bytes of requests")
        if len(self.open) > MAX_CONNECTIONS:
            self._shed(lambda _: 1, MAX_CONNECTIONS, "connections")

    def _shed(self, weigh: Callable[["BoundedConnection"], int], limit: int, what: str) -> None:
        """Close connections until an eighth of the limit is free, so that this scan is rare."""
        by_address: dict[str, list[BoundedConnection]] = defaultdict(list)
        for each in sorted(filter(weigh, self.open), key=lambda it: it.is_at_work):
            by_address[each.address].append(each)
        # A connection's rank is what its address would hold if all that precede it were closed.
        ranked: list[tuple[int, BoundedConnection]] = []
        for connections in by_address.values():
            held = sum(map(weigh, connections))
            for each in connections:
                ranked.append((held, each))
                held -= weigh(each)
        ranked.sort(key=lambda it: (-it[0], it[1].is_at_work))
        log.warning("Too many %s: closing some, first from %s.", what, ranked[0][1].address)
        excess = sum(map(weigh, self.open)) - (limit - limit // 8)
        for _, each in ranked:
            if excess <= 0:
                return
            excess -= weigh(each)
            each.abort()


class BoundedConnection(HttpToolsProtocol):
    """uvicorn's HTTP/1.1, which by itself waits for a head for ever, and buffers all of it."""

    # Beside uvicorn's own attributes, these would double the size of each connection's dictionary.
    __slots__ = (
        "_head_bytes",
        "_is_refused",
        "_received",
        "_receiving_timer",
        "_sending_timer",
        "_site",
        "_stage",
        "held_bytes",
    )

    def __init__(self, site: Connections, **settings: Any) -> None:
        super().__init__(**settings)
        self._site, self.held_bytes = site, 0
        self._received = self._head_bytes = 0
        self._stage, self._is_refused = _Stage.HEAD, False
        self._receiving_timer: asyncio.TimerHandle | None = None
        self._sending_timer: asyncio.TimerHandle | None = None

    @property
    def address(self) -> str:
        # uvicorn's middleware for proxies writes the caller's address into the request's scope.
        client = self.cycle.scope["client"] if self.cycle else self.client
        return network_of(client[0]) if client else ""

    @property
    def is_at_work(self) -> bool:
        """Whether a whole request awaits its answer. Such a connection is the last to be shed."""
        return self._stage is _Stage.NOTHING and not self.cycle.response_complete

    def abort(self) -> None:
        self._forget()
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._site.open[self] = None
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)
        self._unset_keepalive_if_required()  # after a reset, uvicorn's timer would keep us alive

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return  # closing with unread data would reset the connection, and lose the refusal
        self._received += len(data)
        if self._stage is not _Stage.BODY:
            # Blank lines count too. They begin no request, but they stop uvicorn's idle timer.
            self._stage, room = _Stage.HEAD, MAX_READ_HEAD_BYTES - self._head_bytes
            self._head_bytes += min(len(data), room)
            super().data_received(data[:room])
            data = data[room:]
            if self._head_bytes >= MAX_READ_HEAD_BYTES:
                self._refuse_head()
        if data and not self._is_refused and not self.transport.is_closing():
            super().data_received(data)
        self._watch()

    def on_message_begin(self) -> None:
        if len(self.pipeline) >= MAX_PIPELINED:
            self.abort()
            raise _RefusedError
        self._stage = _Stage.HEAD
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MAX_HEADERS:
            self._refuse_head()
            raise _RefusedError
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and _has_body(dict(self.headers)):
            # The parser would take the body for another protocol, and the app would get none.
            self._refuse("400 Bad Request", "text/plain", _NO_UPGRADE)
            raise _RefusedError
        super().on_headers_complete()
        self._head_bytes = 0
        self._enter(_Stage.BODY)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._enter(_Stage.NOTHING)
        if self.cycle.response_complete:  # it was answered early, so the connection is now idle
            self.on_response_complete()

    def on_response_complete(self) -> None:
        if self._stage is _Stage.NOTHING and not self.pipeline:
            self._received = 0
            # uvicorn keeps the last request for as long as the connection is idle.
            self.cycle.body.clear()
            self.cycle.scope = self.scope = {"client": self.cycle.scope["client"]}  # type: ignore[typeddict-item]
            self.headers, self.url = [], b""
        super().on_response_complete()
        self._watch()

    def send_400_response(self, msg: str) -> None:
        if not self._is_refused and not self.transport.is_closing():
            super().send_400_response(msg)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._sending_timer = self.loop.call_later(SEND_TIMEOUT, self.abort)
        self._watch()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._sending_timer:
            self._sending_timer.cancel()
        self._watch()

    def _enter(self, stage: _Stage) -> None:
        self._stage = stage
        if self._receiving_timer:
            self._receiving_timer.cancel()
            self._receiving_timer = None

    def _watch(self) -> None:
        """Start this stage's deadline if it has none, and count what the connection holds."""
        if self not in self._site.open:
            return
        is_arriving = self._stage is not _Stage.NOTHING
        if is_arriving and not self._receiving_timer:
            # An app that reads a body answers at `BODY_TIMEOUT`. This ends one that nobody reads.
            seconds = HEAD_TIMEOUT if self._stage is _Stage.HEAD else 2 * web.BODY_TIMEOUT
            self._receiving_timer = self.loop.call_later(seconds, self.abort)
        overhead = _REQUEST_OVERHEAD if is_arriving and self._received else 0
        unsent = self.transport.get_write_buffer_size() if self.flow.write_paused else 0
        self._hold(self._received + overhead + unsent)
        self._site.shed_excess()

    def _hold(self, held_bytes: int) -> None:
        self._site.held_bytes += held_bytes - self.held_bytes
        self.held_bytes = held_bytes

    def _forget(self) -> None:
        self._site.open.pop(self, None)
        self._hold(0)
        for timer in (self._receiving_timer, self._sending_timer):
            if timer:
                timer.cancel()

    def _refuse_head(self) -> None:
        too_large = head_too_large(dict(self.headers or ()))
        self._refuse("431 Request Header Fields Too Large", *too_large)

    def _refuse(self, status: str, media_type: str, body: bytes) -> None:
        if self._is_refused or self.transport.is_closing():
            return
        self._is_refused = True
        if self.cycle and not self.cycle.response_complete:  # another answer is due first
            self.abort()
            return
        head = (
            f"HTTP/1.1 {status}\r\nConnection: close\r\n"
            f"Content-Type: {media_type}; charset=utf-8\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.write_eof()
