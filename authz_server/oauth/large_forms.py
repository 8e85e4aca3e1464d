"""Forms that carry a signed revision, and so may be larger than any other.

Their bulk is not decoded until the caller has authenticated, and then only by the `Reader`.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from authz_server.errors import OAuthError
from authz_server.oauth.client_auth import Caller
from authz_server.store.waiting import Requester, WorkQueue
from sayso import body_limits
from sayso.formats import paths
from sayso.formats.forms import without_fields
from sayso.web import TooLarge

T = TypeVar("T")

MAX_WAITING = 16  # in each group of callers
# Decoding takes about 200 bytes of memory for each escape. A signed revision needs none.
MAX_ESCAPES = body_limits.MAX_BYTES // len("%20")
REST_FACTOR = 3  # so that reading takes a quarter of the process's time at most

# The parameters that may hold a signed revision. A poll may repeat its details (RFC 9396 §6).
_BULK_BY_PATH = {
    paths.BACKCHANNEL: ("authorization_details", "request"),
    paths.TOKEN: ("authorization_details",),
}


class Reader:
    """Reads large forms on a thread, one at a time, with callers taking turns.

    A thread still competes with the event loop for the interpreter's lock. So after each piece of
    work the reader rests, in proportion to the processor time that the piece took.
    """

    def __init__(self) -> None:
        self._turns = WorkQueue("the reading of large requests", 1, max_waiting=MAX_WAITING)
        self._rests_until = 0.0

    async def run(self, work: Callable[[], T], requester: Requester) -> T:
        async with self._turns.place(requester):
            await asyncio.sleep(self._rests_until - time.monotonic())
            return await asyncio.to_thread(self._timed, work)

    def _timed(self, work: Callable[[], T]) -> T:
        started = time.thread_time()
        try:
            return work()
        finally:
            self._rests_until = time.monotonic() + REST_FACTOR * (time.thread_time() - started)


def max_bytes(path: str) -> int:
    return body_limits.MAX_LARGE_BYTES if path in _BULK_BY_PATH else body_limits.MAX_BYTES


def without_bulk(path: str, body: bytes) -> bytes:
    """Return what authentication needs of a large form, which is as small as any other form."""
    if body.count(b"%") > MAX_ESCAPES:
        raise TooLarge(f"The body has more than {MAX_ESCAPES} percent-encoded bytes.")
    bulk = _BULK_BY_PATH[path]
    if body_limits.is_large(rest := without_fields(body, bulk)):
        raise TooLarge(
            f"Apart from {' or '.join(bulk)}, the body is larger than "
            f"{body_limits.MAX_BYTES} bytes."
        )
    return rest


def check_sender(caller: Caller) -> None:
    """Refuse a host's large form. A host sends no revision, and a public one has proved nothing."""
    if caller.is_host:
        description = f"A host's request is larger than {body_limits.MAX_BYTES} bytes."
        raise OAuthError("invalid_request", description, status=413)
