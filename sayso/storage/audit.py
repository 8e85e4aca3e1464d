"""The audit log. A row commits with the change that it describes, or neither does."""

import logging
from dataclasses import dataclass, fields

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Integer,
    MetaData,
    String,
    Table,
    insert,
)

from sayso.storage.prepared import Prepared

log = logging.getLogger("sayso")

MAX_ANONYMOUS_PER_MINUTE = 600


@dataclass
class Trail:
    """What is known about one attempt, filled in as its checks pass. It holds no secret."""

    request_id: str
    tenant: str | None = None
    client_id: str | None = None
    person_id: str | None = None
    credential: str | None = None  # a key's thumbprint, or "bearer"
    token_id: str | None = None
    object_id: str | None = None
    fingerprint: str | None = None
    policy_version: str | None = None
    approval_id: str | None = None
    idempotency_key: str | None = None
    tool: str | None = None
    tool_version: str | None = None
    risk: str | None = None


class AuditLog:
    def __init__(self, metadata: MetaData, name: str) -> None:
        self.table = Table(
            name,
            metadata,
            Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
            Column("at", Double, nullable=False),
            Column("event", String, nullable=False),
            Column("outcome", String, nullable=False),
            Column("detail", String),
            *(Column(fact.name, String) for fact in fields(Trail)),
        )
        self._insert = Prepared(insert(self.table).inline())

    def write(
        self,
        db: Connection,
        now: float,
        trail: Trail,
        event: str,
        outcome: str,
        detail: str | None = None,
    ) -> None:
        row = {"at": now, "event": event, "outcome": outcome, "detail": detail and detail[:500]}
        self._insert.run(db, **row, **vars(trail))


class AnonymousBudget:
    """Caps the rows that callers with no credential can make one process write."""

    def __init__(self) -> None:
        self._minute = self._rows = 0

    def allows(self, now: float) -> bool:
        if (minute := int(now // 60)) != self._minute:
            self._minute, self._rows = minute, 0
        self._rows += 1
        if self._rows == MAX_ANONYMOUS_PER_MINUTE + 1:
            log.warning("Too many unauthenticated requests: the rest of this minute's go unlogged.")
        return self._rows <= MAX_ANONYMOUS_PER_MINUTE
