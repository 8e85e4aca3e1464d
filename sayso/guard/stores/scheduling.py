"""What every store does around a transaction, whichever library opens it.

A transaction waits for a fair share of the connections and, on SQLite, for its turn to write. It
then runs on a thread or as a task, and is given up if its stopwatch says that it is overdue.
"""

import asyncio
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import exc

from sayso.fair_queue import FairQueue, NoPlace
from sayso.formats.problems import Problem
from sayso.guard.core.transaction import Requester, TimedOut
from sayso.guard.stores.stopwatch import Stalled, Stopwatch
from sayso.storage.failures import log_failure, sqlstate_of
from sayso.threads import Threads, after_fork

log = logging.getLogger("sayso")
T = TypeVar("T")
Start = Callable[[Stopwatch], asyncio.Future[T]]  # begins a transaction, on a thread or as a task

MAX_WAITING = 512  # transactions of one tenant
WAIT_FOR_PREPARING = 10
HELD_UP_AFTER = 0.1  # seconds for which a hook has held SQLite's write lock
_LOOK_AT_STOPWATCH = 0.1
_UNWINDING = 0.5  # seconds in which a cancelled task can cancel its query, before it is cut
_READ_ONLY_NODE = "25006"
# OSError is how an async driver reports that it could not connect.
_FAILURES = (exc.DBAPIError, exc.TimeoutError, exc.DisconnectionError, OSError)
# Threads start as needed. Each guard's `database_connections` is what bounds them.
THREADS = Threads("sayso-transaction", at_most=1024)


@dataclass
class _OnOneLoop:
    """The part of a store that belongs to one event loop."""

    connections: FairQueue
    # SQLite's own waiting is a sleep loop that can starve a writer, so writers queue here.
    write_turn: FairQueue
    preparing: asyncio.Task[None] | None = None
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def spawn(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self.tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self.tasks.discard)


class ScheduledStore(ABC):
    """The half of a `Store` that waits and keeps time. A subclass opens the transactions."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        self._dialect: str | None = None  # known once the database is prepared
        self._writer: Stopwatch | None = None  # of the transaction that has SQLite's write turn
        self._by_loop = WeakKeyDictionary[asyncio.AbstractEventLoop, _OnOneLoop]()
        after_fork(self._prepare_again)

    @property
    @abstractmethod
    def is_async(self) -> bool:
        """Whether transactions run as tasks, so that a hook may be an `async def`."""

    @abstractmethod
    async def _prepare(self) -> None:
        """Make the database ready, and then set `_dialect`."""

    @abstractmethod
    def _cut_those_of(self, stopwatch: Stopwatch) -> None:
        """End the transaction's running query, and release its locks. This call may block."""

    @abstractmethod
    def _cut_idle(self) -> None:
        """Have the next transactions connect anew."""

    @property
    def is_held_up(self) -> bool:
        began = self._writer.hook_began if self._writer else None
        return began is not None and began + HELD_UP_AFTER < time.monotonic()

    async def prepare(self) -> None:
        if self._dialect:
            return
        here = self._here
        if here.preparing is None or here.preparing.done():
            here.preparing = asyncio.create_task(self._prepare())
            here.preparing.add_done_callback(mark_as_seen)
        await asyncio.shield(here.preparing)

    async def prepare_or_refuse(self, request_id: str) -> None:
        """Prepare the database, or log why it cannot be used and raise `storage-unavailable`."""
        if self._dialect:
            return
        try:
            async with asyncio.timeout(WAIT_FOR_PREPARING):
                await self.prepare()
        except TimeoutError:
            raise _unavailable(request_id, "It has not answered, or is being migrated.") from None
        except (Stalled, *_FAILURES) as failure:
            raise self._refusal_for(failure, request_id) from None

    async def _schedule(
        self, start: Start[T], read_only: bool, request_id: str, requester: Requester
    ) -> T:
        """Run a transaction in its turn and within its deadlines. An outage becomes a `Problem`."""
        await self.prepare_or_refuse(request_id)
        takes_turn = self._dialect == "sqlite" and not read_only
        try:
            return await self._run_in_place(start, requester, takes_turn=takes_turn)
        except (exc.IntegrityError, exc.DataError):
            raise  # the data is at fault, so a retry would fail in the same way
        except (Stalled, *_FAILURES) as failure:
            # A hook's own mistakes arrive as `HookFailed`. So this is an outage, or the guard's
            # tables cannot be used, and either way the same request may succeed later.
            raise self._refusal_for(failure, request_id) from None
        except NoPlace as why:
            if self.is_held_up:
                raise _unavailable(request_id, "A slow hook holds SQLite's write lock.") from None
            raise Problem("overloaded", str(why)) from None

    async def _run_in_place(self, start: Start[T], requester: Requester, *, takes_turn: bool) -> T:
        """Run the transaction once it has a place. An overdue one loses its turn, not its place."""
        here, party, departure = self._here, requester.party, requester.departure
        deadline = time.monotonic() + requester.patience
        async with AsyncExitStack() as place, AsyncExitStack() as turn:
            await place.enter_async_context(
                here.connections.place(party, requester.patience, departure)
            )
            if takes_turn:
                seconds = deadline - time.monotonic()
                await turn.enter_async_context(here.write_turn.place(party, seconds, departure))
            stopwatch = Stopwatch()
            if takes_turn:
                self._writer = stopwatch
                turn.callback(setattr, self, "_writer", None)
            running = start(stopwatch)
            try:
                return await self._wait_unless_overdue(running, stopwatch)
            finally:
                if not running.done():  # a thread that hangs still has its connection
                    here.spawn(self._release_when_done(place.pop_all(), running, stopwatch))

    async def _release_when_done(
        self, place: AsyncExitStack, running: asyncio.Future[Any], stopwatch: Stopwatch
    ) -> None:
        """Hold the place of a transaction that is overdue, or whose request was cancelled."""
        async with place:
            try:
                with suppress(Exception):
                    await self._wait_unless_overdue(running, stopwatch)
                await asyncio.wait([running])
            except asyncio.CancelledError:  # the loop is closing, and Python will wait for threads
                self._give_up(running, stopwatch)
                raise

    async def _wait_unless_overdue(self, running: asyncio.Future[T], stopwatch: Stopwatch) -> T:
        try:
            while not (await asyncio.wait([running], timeout=_LOOK_AT_STOPWATCH))[0]:
                stopwatch.check()
        except (TimedOut, Stalled):
            self._give_up(running, stopwatch)
            raise
        return running.result()

    def _give_up(self, running: asyncio.Future[Any], stopwatch: Stopwatch) -> None:
        if stopwatch.is_given_up:
            return
        stopwatch.is_given_up = True
        if self.is_async:
            running.cancel()
        delay = _UNWINDING if self.is_async else 0
        cutting = threading.Timer(delay, self._cut_those_of, [stopwatch])
        cutting.daemon = True
        cutting.start()

    def _prepare_again(self) -> None:
        self._dialect, self._writer = None, None

    def _refusal_for(self, failure: BaseException, request_id: str) -> Problem:
        """Log an outage, and make sure that the next transaction does not meet the same one."""
        if isinstance(failure, Stalled):
            self._cut_idle()
            return _unavailable(request_id, str(failure))
        if isinstance(failure, exc.DBAPIError) and sqlstate_of(failure) == _READ_ONLY_NODE:
            self._cut_idle()  # a new connection may reach the new primary
        log_failure(request_id, failure)
        return Problem("storage-unavailable")

    @property
    def _here(self) -> _OnOneLoop:
        if (loop := asyncio.get_running_loop()) not in self._by_loop:
            self._by_loop[loop] = _OnOneLoop(
                FairQueue(self._max_connections, max_waiting=MAX_WAITING),
                FairQueue(1, max_waiting=MAX_WAITING),
            )
        return self._by_loop[loop]


def _unavailable(request_id: str, why: str) -> Problem:
    log.error("%s: the database failed: %s", request_id, why)
    return Problem("storage-unavailable", f"The API's database cannot be used. {why}")


def mark_as_seen(running: asyncio.Future[Any]) -> None:
    """Read the error of work that nobody waits for any more, so that asyncio does not log it."""
    if not running.cancelled():
        running.exception()
