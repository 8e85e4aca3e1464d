"""On SQLite, one writer thread. Whatever is waiting shares a commit, with a savepoint each."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine

from authz_server.store.waiting import MAX_WAITING, Overloaded

T = TypeVar("T")
_Work = Callable[[Connection], Any]
_Job = tuple[_Work, asyncio.Future[Any]]
_Outcome = tuple[Any, Exception | None]

MAX_GROUP = 64
# sqlite3 lets go of the GIL at every call and column. Beside a busy loop, passing it to and fro
# costs more than the SQL. So the loop stands still while a group runs, for this long at most.
_RIGHT_OF_WAY_SECONDS = 0.02


class SQLite:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._db: Connection | None = None
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="sayso-writer")
        self._waiting: deque[_Job] = deque()
        self._is_busy = self._is_closed = False

    async def run(self, work: Callable[[Connection], T], /) -> T:
        if len(self._waiting) >= MAX_WAITING or self._is_closed:
            raise Overloaded
        loop = asyncio.get_running_loop()
        result: asyncio.Future[T] = loop.create_future()
        self._waiting.append((work, result))
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._start_group)
        return await result

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(result for _, result in self._waiting), return_exceptions=True)
        await asyncio.get_running_loop().run_in_executor(self._writer, self._disconnect)
        self._engine.dispose()

    def _start_group(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_GROUP))]
        group = [(work, result) for work, result in taken if not result.cancelled()]
        works = [work for work, _ in group]
        loop, has_run = asyncio.get_running_loop(), threading.Event()
        committing = loop.run_in_executor(self._writer, self._commit, works, has_run)
        committing.add_done_callback(partial(self._finish_group, group))
        has_run.wait(_RIGHT_OF_WAY_SECONDS)

    def _finish_group(self, group: list[_Job], committed: asyncio.Future[list[_Outcome]]) -> None:
        """No caller hears a result until the commit has reached the disk."""
        for (_, result), (value, error) in zip(group, committed.result(), strict=True):
            if not result.cancelled():
                result.set_exception(error) if error else result.set_result(value)
        self._is_busy = bool(self._waiting)
        if self._is_busy:
            asyncio.get_running_loop().call_soon(self._start_group)

    def _commit(self, works: list[_Work], has_run: threading.Event) -> list[_Outcome]:
        try:
            db = self._db = self._db or self._connect()
            with db.begin():
                outcomes = [_under_savepoint(db, work) for work in works]
                has_run.set()  # the loop need not wait for the disk
                return outcomes
        except Exception as failure:
            self._disconnect()
            return [(None, failure)] * len(works)

    def _connect(self) -> Connection:
        db = self._engine.connect()
        driver: Any = db.connection.driver_connection
        driver.execute("PRAGMA temp_store=MEMORY")  # or what would undo a savepoint goes to a file
        return db

    def _disconnect(self) -> None:
        if self._db:
            self._db.invalidate()  # which rolls back whatever a failed commit left open
            self._db.close()
        self._db = None


def _under_savepoint(db: Connection, work: _Work) -> _Outcome:
    driver: Any = db.connection.driver_connection
    driver.execute("SAVEPOINT job")
    try:
        return work(db), None
    except Exception as failure:
        driver.execute("ROLLBACK TO job")  # if this fails too, so does the whole group
        return None, failure
    finally:
        driver.execute("RELEASE job")
