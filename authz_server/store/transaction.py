"""The transaction that each piece of the server's work is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, insert, text

from authz_server.config import Config
from authz_server.store import libpq, tables
from authz_server.store.database import blocking_engine
from authz_server.store.prepared import Pending, Prepared, flush
from sayso.clock import Clock
from sayso.formats.single_use import SingleUse
from sayso.formats.strict_json import Object
from sayso.ids import new_id
from sayso.storage import locks
from sayso.storage.audit import AuditContext, entry, with_status
from sayso.storage.repeats import Repeats

_LOCK = Prepared(locks.LOCK_STATEMENT)
_SPEND = Prepared(tables.replays.spend_statement)
_ADD_AUDIT_ROW = Prepared(tables.audit.insert_statement)
_ADD_MESSAGE = Prepared(insert(tables.outbox.table))
_NOTIFY = Prepared(text("SELECT pg_notify('sayso', :keys)"))
_KEYS_PER_NOTIFICATION = 200  # a notification holds 8,000 bytes


@dataclass
class Transaction:
    """One open transaction, with the configuration, the time and the audit context of its work.

    A frequent request loads, decides and stores. It queues its locks and reads, and sends them as
    one round trip with `wait_for_results`. Plain Python then decides. The writes are queued too,
    and travel with the commit. Other work simply calls `db.execute`, at a round trip each.
    """

    db: Connection
    config: Config
    clock: Clock
    audit_context: AuditContext
    repeats: Repeats = field(default_factory=Repeats)
    clock_lead: int = 0  # see `Heartbeat.lead`
    now: float = field(init=False)
    enabled_clients: dict[str, Pending[bool]] = field(default_factory=dict)  # those read so far
    # After the commit, the server wakes the requests that wait on these keys, and the outbox.
    wakeup_keys: list[str] = field(default_factory=list)
    has_outbox_messages: bool = False
    _audit_entries: list[Object] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.now = self.clock()

    def wait_for_results(self) -> None:
        """Send all that is queued as one round trip, and then read the clock again.

        A deadline may have passed, or a role aged, while a statement waited for a lock.
        """
        flush(self.db)
        self.now = self.clock()

    def queue_lock(self, *name: object) -> None:
        """Queue the same lock as `sayso.storage.locks.lock`. Later statements run under it."""
        if self.db.dialect.name == "postgresql":
            _LOCK.queue(self.db, key=locks.key_of(*name))

    def queue_spend(self, once: SingleUse) -> Pending[bool]:
        """Queue the record of a proof's use. The result says whether that use is the first."""
        return _SPEND.queue(self.db, **tables.replays.row_for(once)).map(bool)

    def spend(self, once: SingleUse) -> bool:
        return self.queue_spend(once).result()

    def add_outbox_message(self, kind: str, payload: Object, due_at: float) -> None:
        message = {"id": new_id("msg"), "kind": kind, "payload": payload, "attempts": 0}
        _ADD_MESSAGE.queue(self.db, **message, due_at=due_at)
        self.has_outbox_messages = True

    def audit(self, event: str, outcome: str, detail: str | None = None, **facts: Any) -> None:
        """Add an audit row, to be written at the commit. `facts` override the audit context."""
        row = entry(self.now, self.audit_context, event, outcome, detail)
        self._audit_entries.append(row | facts)

    def audit_unless_repeated(
        self, event: str, outcome: str, detail: str | None = None, refused_with: int | None = None
    ) -> None:
        """Audit an attempt that changed nothing, or count it if its caller has made many such."""
        context = self.audit_context
        row = with_status(entry(self.now, context, event, outcome, detail), refused_with)
        stranger_at = None if context.credential or context.person_id else context.address
        if not self.repeats.count_unless_among_first(row, stranger_at=stranger_at):
            self._audit_entries.append(row)

    def write_audit_rows(self, refused_with: int | None = None) -> None:
        for each in self._audit_entries:
            _ADD_AUDIT_ROW.queue(self.db, **with_status(each, refused_with))

    def notify_replicas(self) -> None:
        """Send the wake-up keys to the other replicas. PostgreSQL delivers them at the commit."""
        if self.db.dialect.name == "postgresql":
            for start in range(0, len(self.wakeup_keys), _KEYS_PER_NOTIFICATION):
                keys = self.wakeup_keys[start : start + _KEYS_PER_NOTIFICATION]
                _NOTIFY.queue(self.db, keys=" ".join(keys))


@contextmanager
def operator_transaction(
    config: Config, clock: Clock, *, writes: bool = True
) -> Iterator[Transaction]:
    """Open a blocking transaction, for a command that runs beside the server or without it."""
    engine = blocking_engine(config.database)
    try:
        with engine.connect().execution_options(reads_only=not writes) as db:
            db.begin()
            if db.dialect.name == "postgresql":
                db.exec_driver_sql(libpq.TIME_LIMITS)
            yield (tx := Transaction(db, config, clock, AuditContext(new_id("cmd"))))
            if writes:
                tx.write_audit_rows()
                tx.notify_replicas()
                db.commit()
    finally:
        engine.dispose()
