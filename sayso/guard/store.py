"""Runs each step as one transaction, in a fresh Session from the adopter's factory."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, delete, event, false, select
from sqlalchemy.exc import IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from sayso.clock import Clock
from sayso.errors import ConfigError
from sayso.guard import tables
from sayso.ids import new_id
from sayso.problems import Problem
from sayso.single_use import SingleUse
from sayso.storage.audit import Trail
from sayso.storage.migrate import migrate
from sayso.strict_json import Object

log = logging.getLogger("sayso")
T = TypeVar("T")

# The request that stores a message has this long to send it before a worker may.
_HEAD_START = 5
# A write that changes nothing. It makes SQLite begin and take its write lock, however the adopter
# has set the driver up: by default, reads happen outside any transaction.
_TAKE_WRITE_LOCK = delete(tables.replays.table).where(false())


@dataclass
class Step:
    session: Session
    db: Connection
    now: float
    trail: Trail
    mail: list[str] = field(default_factory=list)

    def audit(self, event: str, outcome: str, detail: str | None = None) -> None:
        tables.audit.write(self.db, self.now, self.trail, event, outcome, detail)

    def send_after_commit(self, kind: str, payload: Object) -> None:
        self.mail.append(tables.outbox.add(self.db, kind, payload, self.now + _HEAD_START))

    def call_hook(self, hook: Callable[..., T], *arguments: Any) -> T:
        """Call the adopter's code, which must leave the transaction for the guard to end."""
        transaction = self.db.get_transaction()
        event.listen(self.session, "before_commit", _forbid_commit)
        try:
            result = hook(self.session, *arguments)
            self.session.flush()
        finally:
            event.remove(self.session, "before_commit", _forbid_commit)
        if transaction is None or not transaction.is_active:
            raise RuntimeError("A hook ended the guard's transaction. Raise Refuse instead.")
        return result


def _forbid_commit(session: Session) -> None:
    if not session.in_nested_transaction():
        raise RuntimeError("A hook must not commit. The guard commits, with the spent token.")


class Store:
    def __init__(self, sessions: Callable[[], Session], clock: Clock) -> None:
        self._sessions, self._clock = sessions, clock
        self._preparing = threading.Lock()
        self._turn: AbstractContextManager[object] | None = None

    async def run(self, trail: Trail, work: Callable[[Step], T]) -> tuple[T | Problem, list[str]]:
        """The outcome and the messages to send.

        A `Problem` commits what came before it, such as a new revision. Any other error rolls back.
        """
        try:
            return await run_in_threadpool(self._run, trail, work)
        except IntegrityError:
            raise  # a fault in a hook, which no retry will mend
        except SQLAlchemyError:
            log.exception("%s: the database failed.", trail.request_id)
            raise Problem("storage-unavailable") from None

    def _run(self, trail: Trail, work: Callable[[Step], T]) -> tuple[T | Problem, list[str]]:
        with self.prepare(), self._sessions() as session:
            step = Step(session, _begin(session), self._clock(), trail)
            outcome: T | Problem
            try:
                outcome = work(step)
            except Problem as problem:
                outcome = problem
            session.commit()
        return outcome, step.mail

    def prepare(self) -> AbstractContextManager[object]:
        """Migrate and check the database once. Returns what a step must hold while it runs."""
        with self._preparing:
            if self._turn is None:
                with self._sessions() as session:
                    engine = session.get_bind().engine
                if engine.dialect.name not in ("sqlite", "postgresql"):
                    raise ConfigError("The guard needs SQLite or PostgreSQL.")
                migrate(engine, Path(__file__).with_name("migrations"), "sayso_version")
                self._check_transactions()
                # SQLite's own waiting is a sleep loop that can starve a writer, so queue here.
                self._turn = threading.Lock() if engine.dialect.name == "sqlite" else nullcontext()
            return self._turn

    def _check_transactions(self) -> None:
        probe, replays = SingleUse(new_id("probe"), 0), tables.replays.table
        with self._sessions() as session:
            db = _begin(session)
            if db.get_isolation_level() == "REPEATABLE READ":
                raise ConfigError("Under REPEATABLE READ a lock shows old data. Use the default.")
            tables.replays.spend(db, probe)
            session.rollback()
            if session.scalar(select(replays.c.key).filter_by(key=probe.key)):
                raise ConfigError("The guard needs transactions, and this engine is in autocommit.")


def _begin(session: Session) -> Connection:
    db = session.connection()
    if db.dialect.name == "sqlite":
        db.execute(_TAKE_WRITE_LOCK)
    return db
