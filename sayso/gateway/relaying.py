"""The one way to an upstream. It checks the pins, limits the calls, and hides the secrets."""

import asyncio
import math
import time
from collections.abc import Awaitable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from sayso.formats.problems import Problem
from sayso.formats.relaying import wrap
from sayso.formats.strict_json import Object
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.meaning import meaning_of
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import (
    Listing,
    NotRun,
    OnProgress,
    Operation,
    Upstream,
    UpstreamFailed,
)
from sayso.gateway.upstreams.mcp.upstream import McpUpstream
from sayso.guard import Refuse

T = TypeVar("T")

LISTING_FRESH_FOR = 2  # seconds for which a passed call trusts the last listing
CHECK_WITHIN = 120  # seconds that the listing before an approved call may take


def _ignore(*_: object) -> None:
    """Drop a report of progress that nobody waits for."""


def _upstream_for(settings: UpstreamSettings, secrets: Secrets) -> Upstream:
    if not settings.openapi:
        return McpUpstream(settings, secrets)
    # Imported late, so that a gateway with no HTTP API does not load the document's libraries.
    from sayso.gateway.upstreams.openapi.upstream import OpenApiUpstream

    return OpenApiUpstream(settings, secrets)


class Relayer:
    """Calls one upstream. At most `places` calls that need no approval are under way at once."""

    def __init__(
        self,
        settings: UpstreamSettings,
        pinned: dict[str, Operation],
        secrets: Secrets,
        places: int = 1,
    ) -> None:
        self.settings, self.secrets = settings, secrets
        self.upstream = _upstream_for(settings, secrets)
        self.tools = self.without_secrets(Listing(pinned)).operations
        self._meanings = {name: meaning_of(each) for name, each in self.tools.items()}
        self._changed: set[str] = set()  # none is assumed, until the first listing
        self._listing: asyncio.Task[None] | None = None
        self._listed_at = -math.inf
        self._free_places = places

    async def pass_through(
        self, name: str, arguments: Object, on_progress: OnProgress = _ignore
    ) -> Object:
        """Make a call that is harmless to repeat. Any failure is a `Problem` or a `Refuse`."""
        with self.holding_a_place():
            try:
                await self.refresh(LISTING_FRESH_FOR)
                self.check_tool_is_unchanged(name)
                return await self._call(name, arguments, None, on_progress)
            except UpstreamFailed as failure:
                raise Problem("upstream-failed", str(failure)) from None

    async def send_once(
        self, name: str, arguments: Object, key: str, on_progress: OnProgress = _ignore
    ) -> Object:
        """Send an approved call. Raise `Refuse` only if this attempt is known not to have run."""
        try:
            async with asyncio.timeout(CHECK_WITHIN):
                await self.refresh()
        except TimeoutError:
            raise Refuse("The upstream did not list its tools.") from None
        except UpstreamFailed as failure:
            raise Refuse(str(failure)) from None
        self.check_tool_is_unchanged(name)
        try:
            return await self._call(name, arguments, key, on_progress)
        except NotRun as failure:
            raise Refuse(str(failure)) from None

    def request_line(self, name: str, arguments: Object) -> str | None:
        with self._hiding_secrets_in_errors():
            return self.upstream.request_line(self.tools[name], arguments)

    def check_tool_is_unchanged(self, name: str) -> None:
        if name in self._changed:
            raise Refuse(
                "This tool has changed upstream, and is stopped until its operator runs "
                "`sayso gateway pin`."
            )

    async def refresh(self, fresh_for: float = 0) -> None:
        """Compare the upstream's tools with the pins, unless the last listing is fresh.

        Callers that arrive while a listing is under way share it, and its failure too.
        """
        if self._listing is None or self._listing.done():
            is_fresh = time.monotonic() < self._listed_at + fresh_for
            if is_fresh and not self.upstream.may_have_changed:
                return
            self._listing = asyncio.create_task(self._compare_with_pins())
            self._listing.add_done_callback(lambda it: it.cancelled() or it.exception())
        await asyncio.shield(self._listing)

    async def operations(self, names: Collection[str] | None) -> Listing:
        with self._hiding_secrets_in_errors():
            listing = await self.upstream.operations(names)
        wanted = {k: it for k, it in listing.operations.items() if names is None or k in names}
        return self.without_secrets(Listing(wanted, listing.unusable))

    def without_secrets(self, listing: Listing) -> Listing:
        """Hide the secrets in the parts of a listing that a model or an operator reads."""
        hide = self.secrets.hide
        operations = {
            name: replace(it, description=hide(it.description), input_schema=hide(it.input_schema))
            for name, it in listing.operations.items()
        }
        return Listing(operations, hide(listing.unusable))

    async def answer_of(self, request: Awaitable[T]) -> T:
        """Await a request to the upstream, and hide the secrets in its JSON answer or its error."""
        with self._hiding_secrets_in_errors():
            return self.secrets.hide(await request)

    @contextmanager
    def holding_a_place(self) -> Iterator[None]:
        """Refuse a call at once if this upstream has its share, so that the others keep theirs."""
        if not self._free_places:
            raise Problem("overloaded", f"Too many calls are waiting for {self.settings.name}.")
        self._free_places -= 1
        try:
            yield
        finally:
            self._free_places += 1

    async def close(self) -> None:
        if self._listing:
            self._listing.cancel()
        await self.upstream.close()

    async def _compare_with_pins(self) -> None:
        self._listed_at = -math.inf  # a listing that fails leaves none to trust
        listed = (await self.operations(self.tools.keys())).operations
        self._changed = {
            name
            for name, pinned in self._meanings.items()
            if name not in listed or meaning_of(listed[name]) != pinned
        }
        self._listed_at = time.monotonic()

    async def _call(
        self, name: str, arguments: Object, key: str | None, on_progress: OnProgress
    ) -> Object:
        def report(done: float, total: float | None, message: str | None) -> None:
            on_progress(done, total, self.secrets.hide(message))

        call = self.upstream.call(self.tools[name], arguments, key=key, on_progress=report)
        return wrap(await self.answer_of(call))

    @contextmanager
    def _hiding_secrets_in_errors(self) -> Iterator[None]:
        try:
            yield
        except UpstreamFailed as failure:
            raise type(failure)(self.secrets.hide(str(failure))) from None
        except Refuse as refusal:
            raise Refuse(self.secrets.hide(refusal.detail), pointer=refusal.pointer) from None
