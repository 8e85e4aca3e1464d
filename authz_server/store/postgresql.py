"""On PostgreSQL, a transaction each: a shared one would hold row locks across requests."""

import math
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from sqlalchemy import Connection, event
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.util import greenlet_spawn

from authz_server.store import libpq
from authz_server.store.pipeline import Pipeline, WrongAssumption
from sayso.storage.prepared import PIPELINE, as_database_error

T = TypeVar("T")

POOL_SIZE = 16
# Or a client that is refused over and over would cost double, and fill PostgreSQL's log.
_SECONDS_WITHOUT_ASSUMING = 1
# Or a replica that dies holding a row would have all the others queue behind it.
_TIME_LIMITS = "SET lock_timeout = '10s'; SET idle_in_transaction_session_timeout = '30s'"


class PostgreSQL:
    def __init__(self, url: str, wait_seconds: int) -> None:
        self._engine = create_async_engine(
            url,
            hide_parameters=True,
            isolation_level="READ COMMITTED",  # what follows a lock must see what came before it
            pool_size=POOL_SIZE,
            max_overflow=0,
            pool_timeout=wait_seconds,
            # If psycopg prepared statements too, it would drop the pipeline's at each rollback.
            connect_args={**libpq.parameters(url), "prepare_threshold": None},
        )
        event.listen(self._engine.sync_engine, "connect", _set_up)
        event.listen(self._engine.sync_engine, "before_cursor_execute", _keep_in_order)
        self._assumes_from = -math.inf

    async def run(self, work: Callable[[Connection], T], /) -> T:
        if time.monotonic() >= self._assumes_from:
            try:
                return await greenlet_spawn(self._transact, work, may_assume=True)
            except WrongAssumption:
                self._assumes_from = time.monotonic() + _SECONDS_WITHOUT_ASSUMING
        return await greenlet_spawn(self._transact, work, may_assume=False)

    async def close(self) -> None:
        await self._engine.dispose()

    def _transact(self, work: Callable[[Connection], T], *, may_assume: bool) -> T:
        with self._engine.sync_engine.begin() as db:
            pipeline: Pipeline = db.info[PIPELINE]
            pipeline.may_assume = may_assume
            driver: Any = db.connection.driver_connection
            try:
                result = work(db)
                pipeline.commit()
            except psycopg.Error as failure:
                raise as_database_error(db, failure) from None
            finally:
                pipeline.discard()
                if driver.closed and not db.invalidated:
                    db.invalidate()
            return result


def _set_up(connection: Any, record: Any) -> None:
    connection.cursor().execute(_TIME_LIMITS)
    connection.commit()
    record.info[PIPELINE] = Pipeline(connection.driver_connection)


def _keep_in_order(db: Connection, *_: object) -> None:
    if pipeline := db.info.get(PIPELINE):
        pipeline.flush()
