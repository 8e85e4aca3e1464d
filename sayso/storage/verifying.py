"""Verifying a sealed audit log from its first row to its last, in constant memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, bindparam, func, select

from sayso.clock import from_rfc3339, to_rfc3339
from sayso.errors import Invalid
from sayso.keys import PublicKey
from sayso.storage import chain
from sayso.storage.audit import AuditLog
from sayso.storage.chain import Checkpoint
from sayso.storage.prepared import Prepared
from sayso.storage.sealing import RETENTION

PAGE = 5000
LATE = 3600


class Broken(Exception):
    """The log is not what was sealed. The message names the first place."""


@dataclass
class Verified:
    sealed: int = 0
    erased: int = 0
    sealed_late: int = 0  # until then they could have been changed unseen
    unsealed: int = 0
    checkpoint: str | None = None


def size(db: Connection, log: AuditLog) -> int:
    return db.scalar(select(func.max(log.table.c.position))) or 0


def verify(
    db: Connection,
    log: AuditLog,
    keys: Sequence[PublicKey],
    earlier: Sequence[Checkpoint] = (),
    progress: Callable[[int], object] = lambda _: None,
) -> Verified:
    """It may run beside the writers: what is sealed after it has begun is left for next time."""
    end, walk = size(db, log), _Walk(db, log, earlier)
    checkpoints = _in_order(db, log.checkpoints)
    while (stored := next(checkpoints, None)) and (stored.position <= end or size(db, log) == end):
        progress(walk.up_to(stored.signed, keys))
    walk.finish(end)
    unsealed = select(func.count()).where(log.table.c.position.is_(None))
    walk.found.unsealed = db.scalar(unsealed) or 0
    return walk.found


class _Walk:
    def __init__(self, db: Connection, log: AuditLog, earlier: Sequence[Checkpoint]) -> None:
        self._db, self._log, self._rows = db, log, _in_order(db, log.table)
        self._earlier = {each.position: each for each in earlier}
        self._erasable_before, self._hash = _last_cutoff(db, log), chain.START
        self.found = Verified()

    def up_to(self, signed: str, keys: Sequence[PublicKey]) -> int:
        """Check the rows that this checkpoint seals. Returns how many they are."""
        first = self.found.sealed + 1
        try:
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

    def finish(self, end: int) -> None:
        sealed = self.found.sealed
        if sealed < end:
            raise Broken(f"The checkpoint of the rows from position {sealed + 1} on was removed.")
        if cut := [each for each in self._earlier.values() if each.position > sealed]:
            then = f"on {to_rfc3339(cut[0].at)} it reached {cut[0].position}"
            raise Broken(f"The tail was cut: the log ends at position {sealed}, and {then}.")

    def _check(self, row: Any, checkpoint: Checkpoint) -> None:
        position = self.found.sealed + 1
        if row is None or row.position > position:
            raise Broken(f"The row at position {position} was removed.")
        hashed = self._hash_of(row, position)
        if hashed is None or hashed != row.hash or row.position < position:
            raise Broken(f"Row {row.id}, at position {row.position}, was {self._what_befell(row)}.")
        self._check_text(row)
        if position in self._earlier and self._earlier[position].hash != hashed:
            raise Broken(f"The log up to position {position} is not the one in your checkpoint.")
        self._hash, self.found.sealed = hashed, position
        self.found.sealed_late += checkpoint.at - row.at > LATE

    def _hash_of(self, row: Any, position: int) -> str | None:
        try:
            return chain.row_hash(self._hash, position, row, row.text_hash)
        except (TypeError, ValueError, OverflowError):  # SQLite stores any type in any column
            return None

    def _check_text(self, row: Any) -> None:
        has_text = row.detail or row.idempotency_key
        if row.salt is None and not has_text:
            is_intact = row.text_hash is None or row.at < self._erasable_before
            self.found.erased += row.text_hash is not None
        else:
            is_intact = _text_hash(row) == row.text_hash
        if not is_intact:
            raise Broken(f"Row {row.id}, at position {row.position}, was edited.")

    def _what_befell(self, row: Any) -> str:
        """If another row belongs in its place, this one was moved there."""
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


def _last_cutoff(db: Connection, log: AuditLog) -> float:
    """The row that states it is verified in its turn, unless it is too new to be sealed."""
    columns, (event, outcome) = log.table.c, RETENTION
    cutoffs = select(columns.object_id).filter_by(event=event, outcome=outcome)
    stated = db.scalars(cutoffs.where(columns.object_id.between("1", "3"))).all()  # by its index
    try:
        return max(map(from_rfc3339, stated), default=0)
    except ValueError:
        return 0


def _in_order(db: Connection, table: Table) -> Iterator[Any]:
    """A page at a time, so that no reader holds a snapshot open for the whole walk."""
    position = table.c.position
    after = Prepared(
        select(table).where(position > bindparam("last")).order_by(position).limit(PAGE)
    )
    last = -(2**62)
    while page := after.all(db, last=last):
        yield from page
        last = page[-1].position
