"""Opening and migrating the server's database, on SQLite or PostgreSQL."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, Engine, create_engine, event, func, inspect, select
from sqlalchemy.exc import OperationalError

from authz_server.store import libpq
from authz_server.store.prepared import as_database_error
from authz_server.store.sqlite import SQLite
from authz_server.store.waiting import WAIT_SECONDS
from sayso.errors import ConfigError
from sayso.storage.migrate import is_current
from sayso.storage.migrate import migrate as run_migrations

T = TypeVar("T")

_VERSION_TABLE = "server_version"
_HISTORY = Path(__file__).with_name("migrations"), _VERSION_TABLE


class Database(Protocol):
    """Runs each piece of work, a plain function of a connection, as one durable transaction."""

    async def run(self, work: Callable[[Connection], T], /) -> T: ...

    async def close(self) -> None: ...


def open_database(url: str) -> Database:
    if url.startswith("sqlite"):
        return SQLite(blocking_engine(url))
    if sys.platform == "win32":  # psycopg cannot work on the event loop that uvicorn uses there
        raise ConfigError("On Windows the server needs SQLite. For PostgreSQL, use Linux or WSL.")
    from authz_server.store.postgresql import PostgreSQL  # it needs the `postgres` extra

    return PostgreSQL(url)


def migrate(url: str) -> None:
    with _engine(url, libpq.MIGRATION_ANSWER_SECONDS) as engine:
        run_migrations(engine, *_HISTORY)


def is_empty(url: str) -> bool:
    """Return whether no Sayso has ever made its tables in this database."""
    with _engine(url) as engine:
        return not inspect(engine).has_table(_VERSION_TABLE)


def check_is_current(url: str) -> None:
    with _engine(url) as engine:
        if not is_current(engine.execution_options(reads_only=True), *_HISTORY):
            raise ConfigError(
                "The database is not of this Sayso's format. Run `sayso migrate`. That cannot be "
                "undone, so if an older Sayso wrote it, first run that release's `sayso backup`."
            )


def check_is_writable(url: str) -> None:
    """Raise the database's error, unless PostgreSQL answers and is not read-only."""
    with _engine(url, libpq.ANSWER_SECONDS) as engine, engine.connect() as db:
        driver: Any = db.connection.driver_connection
        try:
            driver.probe()
        except db.dialect.loaded_dbapi.Error as failure:
            raise as_database_error(db, failure) from None


def shares_sessions(url: str) -> bool:
    """Whether a pooler lends one PostgreSQL session to several clients, as in transaction mode.

    No setting shows this, so two connections take turns, and are watched for a change of session.
    """
    with _engine(url) as engine, engine.connect() as first, engine.connect() as second:
        seen = set[tuple[Connection, int]]()
        for db in (first, first, second) * 10:
            with db.begin():
                seen.add((db, db.execute(select(func.pg_backend_pid())).scalar_one()))
    return len(seen) > 2 or len({session for _, session in seen}) < 2


def ordinary_engine(url: str, answer_seconds: float | None = None) -> Engine:
    """Return a blocking engine, which gives up on a PostgreSQL that is silent for that long."""
    if url.startswith("sqlite"):
        return create_engine(url, hide_parameters=True)
    try:
        from authz_server.store.connections import BlockingConnection
    except ImportError:
        raise ConfigError(
            "PostgreSQL needs its driver: install Sayso's 'postgres' extra."
        ) from None
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, _args: object, given: dict[str, Any]) -> Any:
        seconds = answer_seconds or libpq.COMMAND_ANSWER_SECONDS
        return BlockingConnection.open(libpq.parameters(url) | given, seconds)

    return engine


def blocking_engine(url: str, answer_seconds: float | None = None) -> Engine:
    """Return an `ordinary_engine`, which on SQLite makes its file and is set up to be durable."""
    engine = ordinary_engine(url, answer_seconds)
    if engine.dialect.name == "sqlite":
        # Create the file for its owner alone. SQLite gives its other files the same mode.
        with suppress(OSError):  # if the file cannot be made, connecting will say why
            os.close(os.open(str(engine.url.database), os.O_CREAT | os.O_EXCL, 0o600))
        event.listen(engine, "connect", _make_durable)
        # A deferred BEGIN fails at once when it must upgrade to a write lock that another holds.
        event.listen(engine, "begin", _begin)
    return engine


@contextmanager
def _engine(url: str, answer_seconds: float | None = None) -> Iterator[Engine]:
    engine = blocking_engine(url, answer_seconds)
    try:
        yield engine
    finally:
        engine.dispose()


def _begin(db: Connection) -> None:
    driver: Any = db.connection.driver_connection
    try:
        driver.execute(
            "BEGIN" if db.get_execution_options().get("reads_only") else "BEGIN IMMEDIATE"
        )
    except sqlite3.Error as failure:
        raise OperationalError("BEGIN IMMEDIATE", None, failure) from None


def _make_durable(driver: sqlite3.Connection, _: object) -> None:
    driver.isolation_level = None  # `_begin` sends BEGIN, in place of the driver
    driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        driver.execute(f"PRAGMA {pragma}")
