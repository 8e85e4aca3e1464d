"""The shared tables as the first format has them. Migrations call this, so it never changes."""

import sqlalchemy as sa
from alembic import op


def create_shared_tables(prefix: str) -> None:
    op.create_table(
        f"{prefix}replays",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        f"{prefix}counters",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("hits", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    )
    facts = (
        *("tenant", "client_id", "person_id", "credential", "token_id", "tool", "tool_version"),
        *("risk", "revision", "fingerprint", "policy_version", "approval_id", "idempotency_key"),
        *("response", "detail", "salt", "text_hash", "hash"),
    )
    op.create_table(
        f"{prefix}audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("event", sa.String, nullable=False),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("request_id", sa.String, index=True),
        sa.Column("object_id", sa.String, index=True),
        *(sa.Column(fact, sa.String) for fact in facts),
        sa.Column("position", sa.BigInteger, index=True, unique=True),
    )
    op.create_table(
        f"{prefix}audit_checkpoints",
        sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("signed", sa.String, nullable=False),
    )
    op.create_table(
        f"{prefix}outbox",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, index=True),
        sa.Column("last_error", sa.String),
        sa.Column("forget_at", sa.Double),
    )
