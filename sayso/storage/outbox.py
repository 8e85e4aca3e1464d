"""The outbox: a message is stored with the change that causes it, and sent after the commit.

Delivery is at least once. Taking a message counts the attempt and leases it, so any number of
workers may run, and a handler can tell a first attempt from one that may have had an effect.

The messages of one kind for one destination are a lane. A worker limits the attempts that are under
way in each lane, and no lane waits for another, so a destination that hangs delays only itself.
"""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    MetaData,
    String,
    Table,
    and_,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from sayso.clock import Clock
from sayso.errors import CommittedRefusal
from sayso.formats.strict_json import Object
from sayso.ids import new_id
from sayso.storage.failures import log_failure

log = logging.getLogger("sayso")
T = TypeVar("T")

BATCH = 32
MAX_BACKOFF = 900
JITTER = 0.25  # a backoff is shortened by up to this share, so that retries do not come together
POLL_WHILE_BUSY = 0.25  # how often a worker looks for new messages while attempts are under way
GIVEN_UP_KEPT = 7 * 86400


class Retry(Exception):
    """This attempt failed for a known reason, and a later one may not."""


class GiveUp(Exception):
    """No later attempt should be made. The message stays in the table for a week."""


@dataclass(frozen=True)
class Message:
    id: str
    kind: str
    payload: Object
    attempts: int  # this one included


@dataclass(frozen=True)
class Handler:
    deliver: Callable[[Message], Awaitable[None]]
    max_attempts: int
    secrets: Collection[str] = ()  # members of the payload to erase on giving up
    is_repeatable: bool = False  # a second delivery does no harm, so the first needs no lease
    removes_message: bool = False  # `deliver` does so, in the transaction that stores its outcome
    destination: str | None = None  # the member of the payload that names where a message goes
    at_once: int = BATCH  # how many attempts a worker may have under way for one destination


class Lane(NamedTuple):
    """The messages of a kind, or those of them whose payload has `value` as its `member`."""

    kind: str
    member: str | None
    value: str | None


class Transact(Protocol):
    def __call__(self, work: Callable[[Connection], T], /) -> Awaitable[T]: ...


class Outbox:
    def __init__(self, metadata: MetaData, name: str, *, lease: int) -> None:
        self._lease = lease
        self.table = Table(
            name,
            metadata,
            Column("id", String, primary_key=True),
            Column("kind", String, nullable=False),
            Column("payload", JSON, nullable=False),
            Column("attempts", Integer, nullable=False),
            Column("due_at", Double, index=True),  # null once given up
            Column("last_error", String),
            Column("forget_at", Double),  # set on giving up
        )
        self._insert = insert(self.table)
        self._delete = delete(self.table).filter_by(id=bindparam("id"))
        self._update_attempt = update(self.table).filter_by(
            id=bindparam("message_id"), attempts=bindparam("attempt")
        )
        columns = self.table.c
        as_message = columns["id", "kind", "payload", "attempts"]
        self._lock_due = (
            select(*as_message)
            .where(columns.due_at <= bindparam("now"), columns.kind.in_(bindparam("kinds")))
            .order_by(columns.due_at)
            .limit(BATCH)
            .with_for_update(skip_locked=True)
        )
        take = update(self.table).values(attempts=columns.attempts + 1).returning(*as_message)
        self._take_new = take.filter_by(id=bindparam("message_id"), attempts=0)
        self._take = take.where(columns.id.in_(bindparam("ids")))

    def add(self, db: Connection, kind: str, payload: Object, due_at: float) -> Message:
        message = Message(new_id("msg"), kind, payload, 0)
        db.execute(self._insert, {**vars(message), "due_at": due_at})
        return message

    def take_new(
        self, db: Connection, message: Message, now: float, seconds: float | None = None
    ) -> Message | None:
        """Lease the message for its first attempt, unless it has been taken or removed."""
        taking = {"message_id": message.id, "due_at": now + (seconds or self._lease)}
        row = db.execute(self._take_new, taking).first()
        return Message(*row) if row else None

    def lock_due(
        self, db: Connection, kinds: Collection[str], but_not: Collection[Lane], now: float
    ) -> list[Message]:
        """Lock a batch of the messages that are due, oldest first, leaving some lanes out."""
        due = self._lock_due
        for lane in but_not:
            due = due.where(~self._is_in(lane))
        return [Message(*row) for row in db.execute(due, {"kinds": list(kinds), "now": now})]

    def take(self, db: Connection, ids: Collection[str], now: float) -> list[Message]:
        """Lease messages that this transaction has locked."""
        taking = {"ids": list(ids), "due_at": now + self._lease}
        return [Message(*row) for row in db.execute(self._take, taking)] if ids else []

    def _is_in(self, lane: Lane) -> ColumnElement[bool]:
        columns = self.table.c
        is_of_kind = columns.kind == lane.kind
        if lane.member is None:
            return is_of_kind
        return and_(is_of_kind, columns.payload[lane.member].as_string() == lane.value)

    def remove(self, db: Connection, message: Message) -> None:
        db.execute(self._delete, {"id": message.id})

    def forget_given_up(self, db: Connection, now: float) -> None:
        columns = self.table.c
        db.execute(delete(self.table).where(columns.due_at.is_(None), columns.forget_at < now))

    def postpone(self, db: Connection, message: Message, **changes: Any) -> bool:
        """Update a failed message. Return False if a later attempt has taken or finished it."""
        still_ours = {"message_id": message.id, "attempt": message.attempts}
        return db.execute(self._update_attempt, still_ours | changes).rowcount == 1


@dataclass(frozen=True)
class Worker:
    outbox: Outbox
    transact: Transact
    handlers: Mapping[str, Handler]
    clock: Clock

    async def deliver_new(self, message: Message) -> None:
        """Make the first attempt now, on behalf of the request that stored the message."""
        if self.handlers[message.kind].is_repeatable:
            await self.attempt(message)
        elif taken := await self.transact(
            lambda db: self.outbox.take_new(db, message, self.clock())
        ):
            await self.attempt(taken)

    async def deliver_due(self) -> None:
        """Deliver messages until none of our kinds is due. Delivering one may add others."""
        under_way: dict[asyncio.Task[None], Lane] = {}
        try:
            await self._start_attempts(under_way)
            while under_way:
                ended, _ = await asyncio.wait(
                    under_way, timeout=POLL_WHILE_BUSY, return_when=asyncio.FIRST_COMPLETED
                )
                for attempt in ended:
                    del under_way[attempt]
                    attempt.result()  # it raises if the database could not record the outcome
                await self._start_attempts(under_way)
        except asyncio.CancelledError:
            for attempt in under_way:
                attempt.cancel()
            raise
        finally:
            # A failure of the database does not cut short the calls that are being made.
            await asyncio.gather(*under_way, return_exceptions=True)

    async def _start_attempts(self, under_way: dict[asyncio.Task[None], Lane]) -> None:
        """Start an attempt at each due message whose lane has room, and add it to `under_way`."""
        while taken := await self.transact(lambda db: self._take_due(db, under_way.values())):
            for message in taken:
                under_way[asyncio.create_task(self.attempt(message))] = self._lane_of(message)

    def _take_due(self, db: Connection, lanes_in_use: Collection[Lane]) -> list[Message]:
        busy, now, ids = Counter(lanes_in_use), self.clock(), []

        def is_full(lane: Lane) -> bool:
            return busy[lane] >= self.handlers[lane.kind].at_once

        full = [lane for lane in busy if is_full(lane)]
        for message in self.outbox.lock_due(db, list(self.handlers), full, now):
            if not is_full(lane := self._lane_of(message)):
                busy[lane] += 1
                ids.append(message.id)
        return self.outbox.take(db, ids, now)

    def _lane_of(self, message: Message) -> Lane:
        member = self.handlers[message.kind].destination
        return Lane(message.kind, member, message.payload[member] if member else None)

    async def attempt(self, message: Message) -> None:
        """Deliver a message that has been taken, and note when to try again if that fails."""
        handler = self.handlers[message.kind]
        try:
            await handler.deliver(message)
        except (Retry, GiveUp, CommittedRefusal) as failure:  # a refusal is a database's outage
            await self._note_failure(message, str(failure), final=isinstance(failure, GiveUp))
        except Exception as failure:
            log_failure(f"Delivering {message.kind} {message.id}", failure)
            await self._note_failure(message, type(failure).__name__, final=False)
        else:
            if not handler.removes_message:
                await self.transact(lambda db: self.outbox.remove(db, message))

    async def _note_failure(self, message: Message, error: str, *, final: bool) -> None:
        handler, destination = self.handlers[message.kind], self._lane_of(message).value
        which = f"{message.kind} {message.id}" + (f" to {destination}" if destination else "")
        changes: Object
        if final or message.attempts >= handler.max_attempts:
            log.error("Gave up on %s: %s", which, error)
            kept = {name: it for name, it in message.payload.items() if name not in handler.secrets}
            changes = {"due_at": None, "payload": kept, "forget_at": self.clock() + GIVEN_UP_KEPT}
        else:
            log.warning("Could not deliver %s, and will try again: %s", which, error)
            changes = {"due_at": self.clock() + _backoff(message.attempts)}
        await self.transact(
            lambda db: self.outbox.postpone(db, message, last_error=error, **changes)
        )


def _backoff(attempts: int) -> float:
    """Return the seconds to wait after this many attempts have failed."""
    longest = min(2.0**attempts, MAX_BACKOFF)
    return longest * random.uniform(1 - JITTER, 1)  # noqa: S311 (it is no secret)
