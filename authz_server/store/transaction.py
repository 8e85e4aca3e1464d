"""What a piece of work is given: a connection, the configuration, the time and the audit trail."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection

from authz_server.config import Config
from authz_server.store import tables
from authz_server.store.database import blocking_engine
from sayso.clock import Clock
from sayso.ids import new_id
from sayso.single_use import SingleUse
from sayso.storage.audit import Trail


@dataclass
class Tx:
    db: Connection
    config: Config
    now: float
    trail: Trail
    # What to set going once this has committed.
    decided: list[str] = field(default_factory=list)
    has_mail: bool = False

    def audit(self, event: str, outcome: str, detail: str | None = None, **facts: Any) -> None:
        tables.audit.write(
            self.db,
            self.now,
            replace(self.trail, **facts) if facts else self.trail,
            event,
            outcome,
            detail,
        )

    def spend(self, once: SingleUse) -> bool:
        return tables.replays.spend(self.db, once)


@contextmanager
def as_operator(config: Config, clock: Clock) -> Iterator[Tx]:
    """A blocking transaction, for a command that runs beside the server or without it."""
    engine = blocking_engine(config.database)
    try:
        with engine.begin() as db:
            yield Tx(db, config, clock(), Trail(new_id("cmd")))
    finally:
        engine.dispose()
