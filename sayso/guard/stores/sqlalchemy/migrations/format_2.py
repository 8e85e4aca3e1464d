"""The guard's second stored format. It removes nothing that a running guard of the first uses."""

import sqlalchemy as sa
from alembic import op

from sayso.storage.format_2 import create_replicas_table, lock_tables

revision = "2"
down_revision = "1"


def upgrade() -> None:
    lock_tables("sayso_proposals", "sayso_executions")
    create_replicas_table(prefix="sayso_")
    op.create_table(
        "sayso_change_requests",
        sa.Column("proposal_id", sa.String, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("wish_hash", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("key_hash", sa.String),
        sa.ForeignKeyConstraint(["proposal_id"], ["sayso_proposals.id"]),
        sa.PrimaryKeyConstraint("proposal_id", "revision"),
        sa.UniqueConstraint("key_hash"),
    )
    op.create_index("ix_sayso_change_requests_wish_hash", "sayso_change_requests", ["wish_hash"])
    for name, kind in (
        ("turn", sa.BigInteger()),
        ("renews", sa.String()),
        ("refusal", sa.String()),
        ("is_passed", sa.Boolean()),
    ):
        op.add_column("sayso_proposals", sa.Column(name, kind))
    _index_proposals()
    op.add_column("sayso_executions", sa.Column("progress", sa.JSON))
    op.create_table(
        "sayso_relayed_calls",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("request_hash", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("is_kept", sa.Boolean, nullable=False),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("result", sa.String),
        sa.Column("leased_until", sa.Double),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    for column in ("request_hash", "expires_at"):
        op.create_index(f"ix_sayso_relayed_calls_{column}", "sayso_relayed_calls", [column])


def _index_proposals() -> None:
    """Index the executors' queues, and add the time of creation to two indexes."""
    table, by_turn = "sayso_proposals", ["executor", "tenant", "turn"]
    queued = sa.text("turn IS NOT NULL AND check_at IS NOT NULL")
    op.create_index("sayso_proposals_by_turn", table, by_turn)
    op.create_index(
        "sayso_proposals_queued", table, by_turn, sqlite_where=queued, postgresql_where=queued
    )
    for name, columns in (
        ("ix_sayso_proposals_wish_hash", ["wish_hash"]),
        ("sayso_proposals_by_executor", ["executor", "status"]),
    ):
        op.drop_index(name, table)
        op.create_index(name, table, [*columns, "created_at"])
