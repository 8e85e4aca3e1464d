"""Runs each piece of work, a plain function of a connection, as one durable transaction."""

import asyncio
import os
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from authz_server.store import libpq
from sayso.errors import ConfigError
from sayso.storage.migrate import is_current
from sayso.storage.migrate import migrate as run_migrations

T = TypeVar("T")
_Job = tuple[Callable[[Connection], Any], Future[Any]]

MAX_GROUP = 64
MAX_WAITING = 10_000
WAIT_SECONDS = 10
_HISTORY = Path(__file__).with_name("migrations"), "server_version"


class Overloaded(Exception):
    """More work is waiting than the database can be expected to do in time."""


UNAVAILABLE = (SQLAlchemyError, sqlite3.Error, Overloaded)


class Database(Protocol):
    async def run(self, work: Callable[[Connection], T], /) -> T: ...

    async def close(self) -> None: ...


def open_database(url: str) -> Database:
    if url.startswith("sqlite"):
        return _SQLite(url)
    from authz_server.store.postgresql import PostgreSQL  # it needs the `postgres` extra

    return PostgreSQL(url)


def migrate(url: str) -> None:
    engine = blocking_engine(url)
    try:
        run_migrations(engine, *_HISTORY)
    finally:
        engine.dispose()


def check_is_current(url: str) -> None:
    engine = blocking_engine(url)
    try:
        if not is_current(engine, *_HISTORY):
            raise ConfigError("The database is not of this Sayso's format. Run `sayso migrate`.")
    finally:
        engine.dispose()


def blocking_engine(url: str) -> Engine:
    try:
        driver_options = {} if url.startswith("sqlite") else libpq.parameters(url)
        engine = create_engine(url, hide_parameters=True, connect_args=driver_options)
    except ImportError:
        raise ConfigError(
            "PostgreSQL needs its driver: install Sayso's 'postgres' extra."
        ) from None
    if engine.dialect.name == "sqlite":
        with suppress(OSError):  # connecting will say why. SQLite gives its other files this mode
            os.close(os.open(str(engine.url.database), os.O_CREAT | os.O_EXCL, 0o600))
        event.listen(engine, "connect", _make_durable)
        # A deferred BEGIN fails at once when it must upgrade to a write lock that another holds.
        event.listen(engine, "begin", _begin)
    return engine


def _begin(db: Connection) -> None:
    driver: Any = db.connection.driver_connection
    try:
        driver.execute(
            "BEGIN" if db.get_execution_options().get("reads_only") else "BEGIN IMMEDIATE"
        )
    except sqlite3.Error as failure:
        raise OperationalError("BEGIN IMMEDIATE", None, failure) from None


def _make_durable(driver: sqlite3.Connection, _: object) -> None:
    driver.isolation_level = None  # we say BEGIN ourselves
    driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        driver.execute(f"PRAGMA {pragma}")


class _SQLite:
    """One writer thread. Whatever is waiting shares a commit, with a savepoint each."""

    def __init__(self, url: str) -> None:
        self._engine = blocking_engine(url)
        self._db: Connection | None = None
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, name="sayso-writer", daemon=True)
        self._writer.start()

    async def run(self, work: Callable[[Connection], T], /) -> T:
        if self._jobs.qsize() >= MAX_WAITING or not self._writer.is_alive():
            raise Overloaded
        result: Future[T] = Future()
        self._jobs.put((work, result))
        return await asyncio.wrap_future(result)

    async def close(self) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._writer.join)
        self._engine.dispose()

    def _write(self) -> None:
        while True:
            group = [self._jobs.get()]
            while len(group) < MAX_GROUP and not self._jobs.empty():
                group.append(self._jobs.get())
            self._commit([job for job in group if job and job[1].set_running_or_notify_cancel()])
            if None in group:
                self._disconnect()
                return

    def _disconnect(self) -> None:
        if self._db:
            self._db.invalidate()  # which rolls back whatever a failed commit left open
            self._db.close()
        self._db = None

    def _commit(self, group: list[_Job]) -> None:
        """No caller hears a result until the commit has reached the disk."""
        try:
            db = self._db = self._db or self._engine.connect()
            with db.begin():
                outcomes = [_under_savepoint(db, work) for work, _ in group]
        except Exception as failure:
            self._disconnect()
            outcomes = [(None, failure)] * len(group)
        for (_, result), (value, error) in zip(group, outcomes, strict=True):
            if error is None:
                result.set_result(value)
            else:
                result.set_exception(error)


def _under_savepoint(
    db: Connection, work: Callable[[Connection], Any]
) -> tuple[Any, Exception | None]:
    driver: Any = db.connection.driver_connection
    driver.execute("SAVEPOINT job")
    try:
        return work(db), None
    except Exception as failure:
        driver.execute("ROLLBACK TO job")  # if this fails too, so does the whole group
        return None, failure
    finally:
        driver.execute("RELEASE job")
