"""The audit log. A row commits with the change that it describes, or neither does.

Writers only append. `sealing` chains the rows a moment later, so that none waits for another.
"""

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

from sayso.formats.strict_json import UNSTORABLE, Object

MAX_DETAIL = 1100


@dataclass
class AuditContext:
    """What is known about one attempt, filled in as its checks pass. It holds no secret."""

    request_id: str
    tenant: str | None = None
    client_id: str | None = None
    person_id: str | None = None
    credential: str | None = None  # a key's thumbprint, a passkey's id, or how else they proved it
    token_id: str | None = None
    tool: str | None = None
    tool_version: str | None = None
    risk: str | None = None
    object_id: str | None = None  # for an action, its proposal's id
    revision: str | None = None
    fingerprint: str | None = None
    policy_version: str | None = None
    approval_id: str | None = None
    idempotency_key: str | None = None
    response: str | None = None  # the HTTP status, unless the transaction ends in a refusal
    address: str = ""  # where the request came from, which tells strangers apart and is not stored


_STORED = tuple(each.name for each in fields(AuditContext) if each.name != "address")
FACTS = ("event", "outcome", *_STORED, "detail")


def entry(
    now: float, audit_context: AuditContext, event: str, outcome: str, detail: str | None
) -> Object:
    """Return an audit row, with the context as it is at this moment."""
    # A detail may quote a caller, who must not be able to keep the row from being stored.
    storable = detail and UNSTORABLE.sub("\ufffd", detail[:MAX_DETAIL])
    said = {"at": now, "event": event, "outcome": outcome, "detail": storable}
    return {name: getattr(audit_context, name) for name in _STORED} | said


def with_status(row: Object, refused_with: int | None) -> Object:
    """Return the entry with the refusal's HTTP status, if its transaction ended in a refusal."""
    return {**row, "response": str(refused_with)} if refused_with else row


class AuditLog:
    def __init__(self, metadata: MetaData, name: str) -> None:
        self.table = Table(
            name,
            metadata,
            Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
            Column("at", Double, nullable=False),
            *(
                Column(
                    fact,
                    String,
                    nullable=fact not in ("event", "outcome"),
                    index=fact in ("request_id", "object_id"),
                )
                for fact in FACTS
            ),
            # Null until the row is sealed.
            Column("position", BigInteger, index=True, unique=True),
            Column("salt", String),
            Column("text_hash", String),
            Column("hash", String),
        )
        self.checkpoints = Table(
            f"{name}_checkpoints",
            metadata,
            Column("position", BigInteger, primary_key=True, autoincrement=False),
            Column("signed", String, nullable=False),
        )
        self.insert_statement = insert(self.table).inline()

    def write(self, db: Connection, entries: list[Object], refused_with: int | None = None) -> None:
        """Insert the entries. Call it last in a transaction, when the HTTP status is known."""
        for each in entries:
            db.execute(self.insert_statement, with_status(each, refused_with))
