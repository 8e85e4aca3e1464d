"""Calls to the upstream, made only while the tool is the one that was pinned."""

import asyncio
import math
import time

from sayso.guard import Refuse
from sayso.mcp_results import RELAYED
from sayso.problems import Problem
from sayso.strict_json import Object
from sayso_cli.gateway.config import Upstream
from sayso_cli.gateway.connection import Connection, UpstreamFailed

LISTING_FRESH_FOR = 2


class Relayer:
    def __init__(self, upstream: Upstream, pinned: dict[str, Object]) -> None:
        self._upstream, self._pinned = upstream, pinned
        self._connections: list[Connection] = []  # the last is in use
        self._listing = asyncio.Lock()
        self._listed: dict[str, Object] = pinned  # until we have heard otherwise
        self._listed_at = -math.inf

    async def pass_through(self, name: str, arguments: Object) -> Object:
        try:
            connection = await self._checked_connection(name, LISTING_FRESH_FOR)
            return {RELAYED: await connection.call(name, arguments)}
        except UpstreamFailed as failure:
            raise Problem("upstream-failed", str(failure)) from None

    async def send_once(self, name: str, arguments: Object) -> Object:
        """`Refuse` only if the call is known not to have run."""
        try:
            connection = await self._checked_connection(name, 0)
        except UpstreamFailed as failure:
            raise Refuse(f"{failure} The call was not sent.") from None
        return {RELAYED: await connection.call(name, arguments)}

    def check_is_pinned(self, name: str) -> None:
        if self._listed.get(name) != self._pinned[name]:
            raise Refuse(
                "This tool has changed upstream, and is stopped until its operator runs "
                "`sayso mcp gateway pin`."
            )

    async def refresh(self, fresh_for: float = 0) -> Connection:
        async with self._listing:
            if not self._connections or self._connections[-1].is_over:
                lingering = [each for each in self._connections if not each.is_closed]
                self._connections = [*lingering, Connection(self._upstream)]
                self._listed_at = -math.inf
            connection = self._connections[-1]
            if connection.has_news or self._listed_at + fresh_for <= time.monotonic():
                self._listed = await connection.tools()
                self._listed_at = time.monotonic()
            return connection

    async def close(self) -> None:
        await asyncio.gather(*(each.close() for each in self._connections))

    async def _checked_connection(self, name: str, fresh_for: float) -> Connection:
        connection = await self.refresh(fresh_for)
        self.check_is_pinned(name)
        return connection
