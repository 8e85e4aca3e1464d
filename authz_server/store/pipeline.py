"""Runs `Prepared` statements in libpq's pipeline mode, through psycopg's `pq` interface.

A round trip through a cursor costs us more than PostgreSQL spends on the statement. Here BEGIN,
COMMIT and each statement whose answer nobody reads travel with the next one that is waited for.
PostgreSQL still runs them one by one, in order, each on a snapshot of its own.
"""

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from psycopg import AsyncConnection, OperationalError, errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy.util import await_

from sayso.storage.prepared import Answer

_Statement = tuple[str, Mapping[str, Any]]
_Signature = tuple[str, Any]  # the SQL, and the types of its parameters

# What follows a lock must see what came before it.
_BEGIN: _Statement = ("BEGIN ISOLATION LEVEL READ COMMITTED", {})
_PLACEHOLDER = re.compile(r"%\((\w+)\)s|%%")


class Pipeline:
    """One for each connection. It is called under SQLAlchemy's greenlet, as a cursor would be."""

    def __init__(self, connection: AsyncConnection[Any]) -> None:
        self._libpq, self._values = connection.pgconn, Transformer(connection)
        self._queued: list[_Statement] = []
        self._prepared: dict[_Signature, bytes] = {}
        self._numbers = itertools.count()

    def queue(self, sql: str, parameters: Mapping[str, Any]) -> None:
        self._queued.append((sql, parameters))

    def run(self, sql: str, parameters: Mapping[str, Any]) -> Answer:
        self.queue(sql, parameters)
        result = self._exchange()
        self._values.set_pgresult(result)
        return Answer(
            self._values.load_rows(0, result.ntuples, tuple),
            result.command_tuples or 0,
            lambda: [
                ((result.fname(it) or b"").decode(), result.ftype(it))
                for it in range(result.nfields)
            ],
        )

    def flush(self) -> None:
        if self._queued:
            self._exchange()

    def commit(self) -> None:
        self.queue("COMMIT", {})
        if self._exchange().command_status != b"COMMIT":  # it says ROLLBACK after any failure
            raise OperationalError("The transaction was rolled back.")

    def discard(self) -> None:
        self._queued.clear()

    def _exchange(self) -> PGresult:
        """Send all that is queued, and return the result of the last."""
        is_first = self._libpq.transaction_status == TransactionStatus.IDLE
        statements, self._queued = [_BEGIN] * is_first + self._queued, []
        try:
            self._libpq.enter_pipeline_mode()
            sent = [each for statement in statements for each in self._send(*statement)]
            self._libpq.pipeline_sync()
            results = await_(self._receive())
            self._libpq.exit_pipeline_mode()
        except BaseException:
            self._libpq.finish()  # answers may be on their way, and the next user must not get them
            raise
        for signature, result in zip(sent, results, strict=True):
            if signature and result.status != ExecStatus.COMMAND_OK:
                del self._prepared[signature]
        for result in results:
            if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
                raise errors.error_from_result(result)
        return results[-1]

    def _send(self, sql: str, parameters: Mapping[str, Any]) -> list[_Signature | None]:
        """An entry for each result to come: what it prepares, or None for the statement's own."""
        numbered, names = _with_numbers(sql)
        given = [parameters[name] for name in names]
        values = self._values.dump_sequence(given, [PyFormat.AUTO] * len(given))
        signature = (sql, self._values.types)
        if is_new := signature not in self._prepared:
            self._prepared[signature] = b"sayso_%d" % next(self._numbers)
            self._libpq.send_prepare(self._prepared[signature], numbered, self._values.types)
        self._libpq.send_query_prepared(self._prepared[signature], values, self._values.formats)
        return [signature, None] if is_new else [None]

    async def _receive(self) -> list[PGresult]:
        loop, results = asyncio.get_running_loop(), list[PGresult]()
        while self._libpq.flush():
            await self._ready(loop.add_writer, loop.remove_writer)
            self._libpq.consume_input()
        while True:
            while self._libpq.is_busy():
                await self._ready(loop.add_reader, loop.remove_reader)
                self._libpq.consume_input()
            if result := self._libpq.get_result():
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                results.append(result)
            elif self._libpq.transaction_status == TransactionStatus.UNKNOWN:
                raise OperationalError("The connection was lost.")

    async def _ready(self, watch: Callable[..., None], unwatch: Callable[[int], bool]) -> None:
        ready, socket = asyncio.get_running_loop().create_future(), self._libpq.socket
        watch(socket, lambda: None if ready.done() else ready.set_result(None))
        try:
            await ready
        finally:
            unwatch(socket)


@cache
def _with_numbers(sql: str) -> tuple[bytes, list[str]]:
    """From `%(name)s` to `$1`. Only our own statements come here, and values never do."""
    names = list(dict.fromkeys(filter(None, _PLACEHOLDER.findall(sql))))
    numbered = _PLACEHOLDER.sub(lambda it: f"${names.index(it[1]) + 1}" if it[1] else "%", sql)
    return numbered.encode(), names
