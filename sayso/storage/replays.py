"""The replay store: each proof and assertion works once, across processes and restarts."""

import math
from collections.abc import Sequence
from functools import cache

from sqlalchemy import BigInteger, Column, Connection, MetaData, String, Table, delete, text

from sayso.clock import SKEW
from sayso.single_use import SingleUse
from sayso.storage.prepared import Prepared


class Replays:
    def __init__(self, metadata: MetaData, name: str) -> None:
        self.table = Table(
            name,
            metadata,
            Column("key", String, primary_key=True),
            Column("expires_at", BigInteger, nullable=False, index=True),
        )

    def spend(self, db: Connection, once: SingleUse) -> bool:
        """True the first time only."""
        return bool(self.spend_all(db, [once]))

    def spend_all(self, db: Connection, several: Sequence[SingleUse]) -> set[str]:
        """The keys of those that were new. The check and the record are one write."""
        values: dict[str, object] = {}
        for index, once in enumerate(several):
            # Kept a little longer than it is acceptable, for a replica whose clock is behind.
            values[f"key_{index}"] = once.key
            values[f"expiry_{index}"] = math.ceil(once.acceptable_until) + SKEW
        return {row.key for row in _insert(self.table.name, len(several)).all(db, **values)}

    def sweep(self, db: Connection, now: float) -> None:
        db.execute(delete(self.table).where(self.table.c.expires_at < int(now)))


@cache
def _insert(table: str, count: int) -> Prepared:
    """One spelling serves both databases. The table's name is ours, never input."""
    rows = ", ".join(f"(:key_{index}, :expiry_{index})" for index in range(count))
    into = f"INSERT INTO {table} (key, expires_at)"
    return Prepared(text(f"{into} VALUES {rows} ON CONFLICT DO NOTHING RETURNING key"))
