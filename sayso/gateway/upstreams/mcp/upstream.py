"""An MCP server as an upstream. It opens a new connection when the last has become unusable."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

import mcp_types as types
from mcp import ClientSession

from sayso.formats.strict_json import Object
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.names import PROMPT
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import (
    Listing,
    NotRun,
    OnProgress,
    Operation,
    UpstreamFailed,
)
from sayso.gateway.upstreams.mcp import exchanges, results
from sayso.gateway.upstreams.mcp.connection import Busy, Connection, ErrorAnswer, UnreadableResult

T = TypeVar("T")

# Seconds. A start goes on when its first caller has given up, or a slow server would never be up.
START_WITHIN = 600
LIST_WITHIN = 120
READ_WITHIN = 45  # for a resource or a prompt, since many hosts give a request 60

_RESOURCE_NOT_FOUND = -32002
# With these codes a server blames the request, so that repeating it later would not help.
_BAD_REQUEST = (
    types.INVALID_PARAMS,
    types.INVALID_REQUEST,
    types.METHOD_NOT_FOUND,
    _RESOURCE_NOT_FOUND,
)


class McpUpstream:
    may_resend = False

    def __init__(self, settings: UpstreamSettings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._connections: list[Connection] = []  # the last is in use
        self._starting: asyncio.Task[Listing] | None = None
        self._listed_on: Connection | None = None  # a call goes only where its pin was checked

    @property
    def may_have_changed(self) -> bool:
        return self._usable is None or self._usable.has_announced_change

    async def operations(self, names: Collection[str] | None = None) -> Listing:
        seconds = min(self._settings.timeout, LIST_WITHIN)
        if connection := self._usable:
            try:
                return await self._list_on(connection, seconds)
            except Busy:
                raise
            except UpstreamFailed:
                connection.retire()  # it may only have restarted, or forgotten our session
        return await self._start(seconds)

    def request_line(self, operation: Operation, arguments: Object) -> None:
        """Return nothing: the tool's name and its arguments are the whole call."""

    async def call(
        self, operation: Operation, arguments: Object, *, key: str | None, on_progress: OnProgress
    ) -> Object:
        if operation.name.startswith(PROMPT):
            name = operation.name.removeprefix(PROMPT)
            return await self._read(partial(exchanges.get_prompt, name, arguments))

        async def report(progress: float, total: float | None, message: str | None) -> None:
            if math.isfinite(progress) and math.isfinite(total or 0):
                on_progress(progress, total, message)

        request = partial(exchanges.call_tool, operation.name, arguments, report)
        try:
            return self._fitted(await self._ask(request, self._settings.timeout))
        except UnreadableResult as failure:
            return results.unreadable(failure.fault)
        except ErrorAnswer as failure:
            # A call with a key changes something. Servers send these codes after acting, too.
            if key is None and failure.code in _BAD_REQUEST:
                return results.error(str(failure))
            raise

    async def resources(self) -> Object:
        """Return all the server's `resources` and `resourceTemplates`."""
        return await self._ask(exchanges.list_resources, self._time_to_read)

    async def prompts(self) -> Listing:
        """Return all the server's prompts. `operations` has only those that are listed."""
        return await self._ask(exchanges.list_prompts, self._time_to_read)

    async def read_resource(self, uri: str) -> Object:
        return await self._read(partial(exchanges.read_resource, uri))

    async def close(self) -> None:
        if self._starting:
            self._starting.cancel()
        await asyncio.gather(*(each.close() for each in self._connections))

    @property
    def _usable(self) -> Connection | None:
        return None if self._listed_on is None or self._listed_on.is_unusable else self._listed_on

    @property
    def _time_to_read(self) -> int:
        return min(self._settings.timeout, READ_WITHIN)

    async def _ask(self, request: Callable[[ClientSession], Awaitable[T]], seconds: float) -> T:
        if (connection := self._usable) is None:
            raise NotRun(f"The upstream {self._settings.name} went away just before the call.")
        return await connection.ask(request, seconds)

    async def _read(self, request: Callable[[ClientSession], Awaitable[Object]]) -> Object:
        try:
            return self._fitted(await self._ask(request, self._time_to_read))
        except (ErrorAnswer, UnreadableResult) as failure:
            return results.error(str(failure))

    def _fitted(self, answer: Object) -> Object:
        return results.fitted(answer, self._secrets.hide)

    async def _start(self, seconds: float) -> Listing:
        """Wait for a new connection's first listing. Callers that arrive meanwhile share it."""
        if self._starting is None or self._starting.done():
            lingering = [each for each in self._connections if not each.is_closed]
            self._connections = [*lingering, Connection(self._settings, self._secrets)]
            self._starting = asyncio.create_task(self._list_first(self._connections[-1]))
            self._starting.add_done_callback(lambda it: it.cancelled() or it.exception())
        starting = self._starting
        await asyncio.wait([starting], timeout=seconds)
        if not starting.done():
            name = self._settings.name
            raise UpstreamFailed(f"The upstream {name} has not finished starting in {seconds} s.")
        return starting.result()

    async def _list_first(self, connection: Connection) -> Listing:
        try:
            listing = await self._list_on(
                connection, START_WITHIN if self._settings.command else LIST_WITHIN
            )
        except UpstreamFailed:
            connection.retire()
            raise
        self._listed_on = connection
        return listing

    async def _list_on(self, connection: Connection, seconds: float) -> Listing:
        connection.has_announced_change = False
        request = partial(exchanges.list_operations, self._settings.prompts)
        return await connection.ask(request, seconds)
