"""Running each of the guard's transactions in a new session from the adopter's factory."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Connection
from sqlalchemy.orm import Session

from sayso.guard.core.transaction import HookSession, Requester
from sayso.guard.stores.holding import begin_writing
from sayso.guard.stores.scheduling import THREADS, ScheduledStore, mark_as_seen
from sayso.guard.stores.sqlalchemy import factories, preparing
from sayso.guard.stores.sqlalchemy.connections import Connections, connections_of
from sayso.guard.stores.sqlalchemy.hook_session import SqlAlchemyHookSession
from sayso.guard.stores.stopwatch import Stalled, Stopwatch, current_stopwatch

T = TypeVar("T")

# Migrating takes a thread lock. A second guard that waited for it would block their shared loop.
_MIGRATING: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class SqlAlchemyStore(ScheduledStore):
    _connections: Connections  # set when preparing begins

    def __init__(self, sessions: Callable[[], Any], max_connections: int) -> None:
        factories.check_is_a_factory(sessions)
        super().__init__(max_connections)
        self._sessions, self._has_parents_pool = sessions, False

    def hook_context(self) -> AbstractContextManager[object]:
        return nullcontext()

    @cached_property
    def is_async(self) -> bool:
        """Whether the factory makes an AsyncSession. Importing that class would need greenlet."""
        return hasattr(self._sessions(), "run_sync")

    async def close(self) -> None:
        """Dispose of an async engine's connections, which cannot outlive this event loop."""
        if self.is_async and self._dialect:
            async with self._sessions() as session:
                await session.run_sync(lambda it: it.get_bind().engine.dispose())

    async def run(
        self,
        work: Callable[[Connection, HookSession], T],
        *,
        read_only: bool,
        request_id: str,
        requester: Requester,
    ) -> T:
        start = partial(self._start, partial(self._transact, work, read_only))
        return await self._schedule(start, read_only, request_id, requester)

    def _start(self, function: Callable[..., T], stopwatch: Stopwatch) -> asyncio.Future[T]:
        """Begin `function(session, stopwatch, async_session)` in a new session."""
        context = contextvars.copy_context()
        context.run(current_stopwatch.set, stopwatch)

        def on_thread() -> T:
            with self.hook_context(), self._sessions() as session:
                return function(session, stopwatch, None)

        async def as_task() -> T:
            async with self._sessions() as session:
                outcome: T = await session.run_sync(function, stopwatch, session)
                return outcome

        running: asyncio.Future[T]
        if self.is_async:
            running = asyncio.create_task(as_task(), context=context)
        else:
            running = context.run(THREADS.run, on_thread)
        running.add_done_callback(mark_as_seen)
        return running

    def _transact(
        self,
        work: Callable[[Connection, HookSession], T],
        read_only: bool,
        session: Session,
        stopwatch: Stopwatch,
        async_session: object,
    ) -> T:
        db = session.connection()
        if stopwatch.is_given_up:  # the pool has answered, but too late
            raise Stalled
        self._begin(db, read_only)
        result = work(db, SqlAlchemyHookSession(session, async_session, stopwatch))
        if not read_only:
            session.commit()
        return result

    def _begin(self, db: Connection, read_only: bool) -> None:
        driver: Any = db.connection.driver_connection
        if not read_only:
            begin_writing(db)
        elif self._dialect == "sqlite" and not driver.in_transaction:
            db.exec_driver_sql("BEGIN")  # without it, releasing a hook's savepoint would commit

    def _prepare_again(self) -> None:
        super()._prepare_again()
        self._has_parents_pool = True

    def _check_sessions(self) -> None:
        factories.check_makes_new_sessions(self._sessions)

    async def _prepare(self) -> None:
        self._check_sessions()
        with self.hook_context():
            engine = factories.engine_of(self._sessions)
        if self._has_parents_pool:  # two processes on one connection would share a transaction
            engine.dispose(close=False)
            self._has_parents_pool = False
        self._connections = connections_of(engine)
        async with _MIGRATING.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            stopwatch = Stopwatch()
            running = self._start(
                lambda session, *_: preparing.prepare(session, stopwatch), stopwatch
            )
            self._dialect = await self._wait_unless_overdue(running, stopwatch)

    def _cut_those_of(self, stopwatch: Stopwatch) -> None:
        self._connections.cut_those_of(stopwatch)

    def _cut_idle(self) -> None:
        self._connections.cut_idle()
