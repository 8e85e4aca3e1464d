"""Verifying a sealed audit log from its first row to its last, in constant memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, func, select
from sqlalchemy.exc import OperationalError

from sayso.clock import to_rfc3339
from sayso.errors import Invalid
from sayso.formats.keys import PublicKey
from sayso.storage import chain
from sayso.storage.audit import AuditLog
from sayso.storage.chain import Checkpoint, Erasure
from sayso.storage.sealing import RETENTION

PAGE = 5000
LATE = 3600
OVERDUE = 300
# No log gets this far. SQLite stores any type in any column, and sorts text after every number.
_BEYOND = 2**62


class Broken(Exception):
    """The log is not what was sealed. The message names the first place."""


@dataclass
class Verified:
    sealed: int = 0
    erased: int = 0
    erased_before: str | None = None  # the latest cutoff that an erased row relies on
    sealed_late: int = 0  # until then they could have been changed unseen
    unsealed: int = 0
    overdue: int = 0  # unsealed for longer than a running sealer would leave them
    checkpoint: str | None = None
    compared_up_to: int | None = None  # the position of the latest checkpoint kept elsewhere


def size(db: Connection, log: AuditLog) -> int:
    """Return the position of the last sealed row."""
    position = log.table.c.position
    last = db.scalar(select(func.max(position)).where(position > 0, position < _BEYOND))
    return math.ceil(last or 0)


def verify(
    db: Connection,
    log: AuditLog,
    keys: Sequence[PublicKey],
    earlier: Sequence[Checkpoint] = (),
    progress: Callable[[int], object] = lambda _: None,
    *,
    now: float,
    leaked: Sequence[PublicKey] = (),
) -> Verified:
    """Verify the log and return what was found, or raise `Broken`.

    It may run beside the writers. Rows that are sealed after it has begun are left for next time.
    A `leaked` key counts only up to the last `earlier` checkpoint. That checkpoint's hash fixes
    every row before it, so whoever holds the key can forge nothing there.
    """
    try:
        return _Walk(db, log, keys, leaked, earlier).run(progress, now)
    except OperationalError as failure:
        if "Could not decode to UTF-8" not in str(failure.orig):
            raise
    with _reading_any_bytes(db):  # slower, so only once it is known to be needed
        return _Walk(db, log, keys, leaked, earlier).run(progress, now)


class _Walk:
    def __init__(
        self,
        db: Connection,
        log: AuditLog,
        keys: Sequence[PublicKey],
        leaked: Sequence[PublicKey],
        earlier: Sequence[Checkpoint],
    ) -> None:
        self._db, self._log, self._rows = db, log, _in_order(db, log.table)
        self._keys, self._leaked = keys, leaked
        # A timer may have appended a checkpoint of a rewritten log, at an honest one's position.
        self._earlier: dict[int, list[Checkpoint]] = {}
        for each in earlier:
            self._earlier.setdefault(each.position, []).append(each)
        self._erasure: Erasure | None = None
        self._hash = chain.START
        self.found = Verified(compared_up_to=max(self._earlier, default=None))

    def run(self, progress: Callable[[int], object], now: float) -> Verified:
        db, log = self._db, self._log
        end = size(db, log)
        for stored in _in_order(db, log.checkpoints):
            if stored.position > end and size(db, log) != end:
                break
            progress(self._up_to(stored.signed))
        self._check_end(end)
        self._check_none_was_added()
        unsealed = log.table.c.position.is_(None)
        self.found.unsealed = _count(db, unsealed)
        self.found.overdue = _count(db, unsealed & (log.table.c.at < now - OVERDUE))
        return self.found

    def _keys_at(self, position: int | None) -> Sequence[PublicKey]:
        """Return the keys that may have signed for this position, which is None if unsealed."""
        is_fixed = isinstance(position, int) and position <= (self.found.compared_up_to or 0)
        return [*self._keys, *self._leaked] if is_fixed else self._keys

    def _up_to(self, signed: str) -> int:
        """Check the rows that this checkpoint seals, and return how many they are."""
        first = self.found.sealed + 1
        try:
            keys = self._keys_at(Checkpoint.unverified(signed).position)
            checkpoint = Checkpoint.verified(signed, keys)
        except Invalid as fault:
            raise Broken(f"The rows from position {first} on are not sealed. {fault}") from None
        while self.found.sealed < checkpoint.position:
            self._check(next(self._rows, None), checkpoint)
        rows = f"positions {first} to {checkpoint.position}"
        if checkpoint.hash != self._hash:
            raise Broken(f"A row among {rows} was edited, and the hashes after it made anew.")
        if checkpoint.previous != chain.link(self.found.checkpoint):
            raise Broken(f"A checkpoint among {rows} was removed or replaced.")
        self.found.checkpoint = signed
        return checkpoint.position - first + 1

    def _check_end(self, end: int) -> None:
        sealed = self.found.sealed
        if sealed < end:
            raise Broken(f"The checkpoint of the rows from position {sealed + 1} on was removed.")
        if cut := [each[0] for position, each in self._earlier.items() if position > sealed]:
            then = f"on {to_rfc3339(cut[0].at)} it reached {cut[0].position}"
            raise Broken(f"The tail was cut: the log ends at position {sealed}, and {then}.")

    def _check_none_was_added(self) -> None:
        """Count the sealed rows, since the walk would pass over a second row at one position."""
        position, sealed = self._log.table.c.position, self.found.sealed
        claimed = _count(self._db, position <= sealed) + _count(self._db, position >= _BEYOND)
        if claimed != sealed:
            raise Broken(f"A row was added: {claimed} pass for sealed, and {sealed} were sealed.")
        if _count(self._db, self._log.checkpoints.c.position >= _BEYOND):
            raise Broken("A checkpoint was added, at a position that no row can have.")

    def _check(self, row: Any, checkpoint: Checkpoint) -> None:
        position = self.found.sealed + 1
        if row is None or row.position > position:
            raise Broken(f"The row at position {position} was removed.")
        hashed = self._hash_of(row, position)
        if hashed is None or hashed != row.hash or row.position < position:
            raise Broken(f"Row {row.id}, at position {row.position}, was {self._diagnose(row)}.")
        self._check_text(row)
        if any(each.hash != hashed for each in self._earlier.get(position, ())):
            raise Broken(f"The log up to position {position} is not the one in your checkpoint.")
        self._hash, self.found.sealed = hashed, position
        self.found.sealed_late += checkpoint.at - row.at > LATE

    def _hash_of(self, row: Any, position: int) -> str | None:
        try:
            return chain.row_hash(self._hash, position, row, row.text_hash)
        except (TypeError, ValueError, OverflowError):  # SQLite stores any type in any column
            return None

    def _check_text(self, row: Any) -> None:
        if row.salt is not None or row.detail or row.idempotency_key:
            if _text_hash(row) != row.text_hash:
                raise Broken(f"Row {row.id}, at position {row.position}, was edited.")
        elif row.text_hash is not None:
            if not (self._erasure and self._erasure.covers(row)):
                self._erasure = self._erasure_of(row)
            self.found.erased += 1

    def _erasure_of(self, row: Any) -> Erasure:
        """Return the signed erasure that covers the row.

        Erasures are read after the row, since one may have been made during the walk.
        """
        for erasure in _erasures(self._db, self._log, self._keys_at):
            if erasure.covers(row):
                cutoff = to_rfc3339(erasure.before)
                self.found.erased_before = max(self.found.erased_before or "", cutoff)
                return erasure
        why = "its text is gone, and no signed erasure covers it"
        raise Broken(f"Row {row.id}, at position {row.position}, was edited: {why}.")

    def _diagnose(self, row: Any) -> str:
        """Say whether the row was edited, or reordered because another row belongs in its place."""
        columns = self._log.table.c
        later = select(self._log.table).where(columns.position > row.position)
        for other in self._db.execute(later.order_by(columns.position).limit(PAGE)):
            if self._hash_of(other, row.position) == other.hash:
                return f"reordered: row {other.id} belongs there"
        return "edited"


def _text_hash(row: Any) -> str:
    try:
        return chain.text_hash(row, row.salt)
    except TypeError:
        return "none"


def _erasures(
    db: Connection, log: AuditLog, keys_at: Callable[[int | None], Sequence[PublicKey]]
) -> Iterator[Erasure]:
    """Yield the erasures that the log's key signed for this log, latest cutoff first."""
    columns, (event, outcome) = log.table.c, RETENTION
    stated = select(columns.credential, columns.position).filter_by(event=event, outcome=outcome)
    dated = stated.where(columns.object_id.between("1", "3"))  # a range of years, to use the index
    with db.execute(dated.order_by(columns.object_id.desc())) as signatures:
        for signed, position in signatures:
            with suppress(Invalid):
                erasure = Erasure.verified(signed, keys_at(position))
                if _count(db, columns.position == erasure.position, columns.hash == erasure.hash):
                    yield erasure


def _count(db: Connection, *which: ColumnElement[bool]) -> int:
    return db.scalar(select(func.count()).where(*which)) or 0


@contextmanager
def _reading_any_bytes(db: Connection) -> Iterator[None]:
    """Let SQLite return text that is not UTF-8, in a form that equals no text that we stored."""
    driver: Any = db.connection.driver_connection
    driver.text_factory = lambda raw: raw.decode(errors="surrogateescape")
    try:
        yield
    finally:
        driver.text_factory = str


def _in_order(db: Connection, table: Table) -> Iterator[Any]:
    """Yield the rows by position, a page at a time, so that no snapshot stays open for long."""
    position = table.c.position
    rest = select(table).where(position > bindparam("last"), position < _BEYOND)
    after, last = rest.order_by(position).limit(PAGE), -_BEYOND
    while page := db.execute(after, {"last": last}).all():
        yield from page
        last = page[-1].position
