"""The server's second stored format. It only adds, so a running server of the first goes on."""

import json

import sqlalchemy as sa
from alembic import op

from sayso.storage.format_2 import create_replicas_table, lock_tables

revision = "2"
down_revision = "1"


def upgrade() -> None:
    lock_tables(
        "approvals", "revisions", "votes", "roles", "identities", "people", "passkeys", "audit"
    )
    create_replicas_table(prefix="")
    op.create_table(
        "configurations",
        sa.Column("hash", sa.String, primary_key=True),
        sa.Column("generation", sa.Integer, nullable=False, unique=True),
    )
    op.add_column("identities", sa.Column("claim", sa.String))
    op.add_column("roles", sa.Column("valid_until", sa.BigInteger))
    op.create_table(
        "provider_sign_ins",
        sa.Column("identity_key", sa.String, primary_key=True),
        sa.Column("link_key", sa.String),
        sa.Column("issuer", sa.String, nullable=False),
        sa.Column("subject", sa.String),
        sa.Column("name", sa.String),
        sa.Column("email", sa.String),
        sa.Column("refusal", sa.String),
        sa.Column("details", sa.JSON, nullable=False),
        sa.Column("request_id", sa.String, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
        sa.Index("provider_sign_ins_by_time", "issuer", "at"),
    )
    op.add_column("revisions", sa.Column("heading_display", sa.JSON))
    op.add_column("votes", sa.Column("comment", sa.String))
    op.add_column("approvals", sa.Column("reported_reason", sa.String))
    _add_proposers()
    _add_search()
    _add_push()
    _add_steps()
    _add_local_types()
    _add_connections()


def _add_connections() -> None:
    op.create_table(
        "connections",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("person_id", sa.String, sa.ForeignKey("people.id"), nullable=False, index=True),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("client_id", sa.String, nullable=False),
        sa.Column("host_name", sa.String, nullable=False),
        sa.Column("redirect_uri", sa.String, nullable=False),
        sa.Column("scope", sa.String, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("used_at", sa.BigInteger),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("forget_at", sa.BigInteger, index=True),
        sa.Column("auth_methods", sa.String),
        sa.Column("code_hash", sa.String, nullable=False, unique=True),
        sa.Column("code_challenge", sa.String, nullable=False),
        sa.Column("family_hash", sa.String, unique=True),
        sa.Column("refresh_hash", sa.String),
        sa.Column("rotation_salt", sa.String),
        sa.Column("rotated_at", sa.Double),
    )
    _create_index("connections_by_expiry", "connections", "expires_at", "ended_at IS NULL")
    op.add_column("approvals", sa.Column("connection_id", sa.String))
    has_one = "connection_id IS NOT NULL"
    _create_index("approvals_by_connection", "approvals", "connection_id", has_one)


def _add_local_types() -> None:
    op.add_column("approvals", sa.Column("key_hash", sa.String))
    op.add_column("approvals", sa.Column("contents_hash", sa.String))
    op.add_column("approvals", sa.Column("series_hash", sa.String))
    op.add_column("approvals", sa.Column("exit_status", sa.BigInteger))
    has_key, is_local = "key_hash IS NOT NULL", "resource = 'urn:sayso:local'"
    for name, columns, where in (
        ("approvals_by_key", "key_hash", has_key),
        ("approvals_by_contents", "contents_hash", "contents_hash IS NOT NULL"),
        ("approvals_by_series", "series_hash changed_at", "series_hash IS NOT NULL"),
        (
            "approvals_awaiting_report",
            "state resource deadline",
            f"state = 'claimed' AND {is_local}",
        ),
    ):
        _create_index(name, "approvals", columns, where)
    may_run = f"{has_key} AND state NOT IN ('expired', 'denied')"
    _create_index("one_approval_per_key", "approvals", "key_hash", may_run, unique=True)


def _add_steps() -> None:
    for column in (
        sa.Column("together", sa.Boolean),
        sa.Column("steps", sa.JSON),
        sa.Column("steps_version", sa.String, sa.CheckConstraint("steps_version = policy_version")),
        sa.Column("steps_opened_at", sa.JSON),
        sa.Column("steps_escalated", sa.JSON),
        sa.Column("open_step", sa.Integer),
        sa.Column("changes_requested", sa.Boolean),
    ):
        op.add_column("approvals", column)
    op.add_column("votes", sa.Column("step", sa.Integer))
    op.add_column("votes", sa.Column("batch_size", sa.Integer))
    op.create_table(
        "later_audiences",
        sa.Column("approval_id", sa.String, sa.ForeignKey("approvals.id"), primary_key=True),
        sa.Column("audience", sa.String, primary_key=True),
        sa.Column("asked_from", sa.Double),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("deadline", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Index("later_audiences_for_history", "tenant", "audience", "created_at", "approval_id"),
    )
    _create_index(
        "later_audiences_for_inbox",
        "later_audiences",
        "tenant audience deadline created_at approval_id asked_from",
        "asked_from IS NOT NULL",
    )
    _create_index(
        "approvals_pending_chains",
        "approvals",
        "state id",
        "state = 'pending' AND open_step IS NOT NULL",
    )


def _add_search() -> None:
    """Add what the lists and the audit page search by. The running server fills in `words`."""
    op.add_column("approvals", sa.Column("words", sa.String))
    is_not_routine = (
        "outcome NOT IN ('issued', 'pending', 'joined', 'approve', 'approved', 'claimed',"
        " 'executed', 'active', 'sent')"
    )
    filters = "words type client_id proposed_by on_behalf_of state"
    for name, table, columns, where in (
        ("audit_by_time", "audit", "tenant at id client_id", None),
        (
            "audit_by_outcome",
            "audit",
            "tenant outcome at id event client_id person_id approval_id",
            is_not_routine,
        ),
        (
            "audit_by_person",
            "audit",
            "person_id tenant at id client_id outcome approval_id",
            "person_id IS NOT NULL",
        ),
        (
            "approvals_pending",
            "approvals",
            f"tenant audience deadline created_at id {filters}"
            " named_person_id named_role votes_needed",
            "state = 'pending'",
        ),
        (
            "approvals_not_pending",
            "approvals",
            f"tenant audience created_at id {filters}",
            "state <> 'pending'",
        ),
        (
            "approvals_for_search",
            "approvals",
            "tenant created_at id client_id proposed_by state words",
            None,
        ),
        ("approvals_denied", "approvals", "client_id id", "state = 'denied'"),
        ("approvals_without_words", "approvals", "tenant created_at", "words IS NULL"),
        ("approvals_by_execution", "approvals", "execution_id", "execution_id IS NOT NULL"),
        ("approvals_by_requester", "approvals", "on_behalf_of id", "on_behalf_of IS NOT NULL"),
        ("votes_by_person", "votes", "person_id approval_id", None),
    ):
        _create_index(name, table, columns, where)
    if op.get_bind().dialect.name == "postgresql":
        for column in ("name", "provider_email"):
            op.create_index(f"people_by_{column}", "people", [sa.text(f"lower({column})")])


def _create_index(
    name: str, table: str, columns: str, where: str | None, *, unique: bool = False
) -> None:
    only = sa.text(where) if where else None
    op.create_index(
        name, table, columns.split(), unique=unique, sqlite_where=only, postgresql_where=only
    )


def _add_push() -> None:
    op.create_table(
        "push_subscriptions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("secret_hash", sa.String, nullable=False, unique=True),
        sa.Column("tenant", sa.String, nullable=False, index=True),
        sa.Column("person_id", sa.String, sa.ForeignKey("people.id"), nullable=False, index=True),
        sa.Column("session_id", sa.String, nullable=False, index=True),
        sa.Column("passkey_id", sa.String, sa.ForeignKey("passkeys.id")),
        sa.Column("provider", sa.String),
        sa.Column("endpoint", sa.String, nullable=False, index=True),
        sa.Column("p256dh", sa.String, nullable=False),
        sa.Column("auth", sa.String, nullable=False),
        sa.Column("device", sa.String, nullable=False),
        sa.Column("language", sa.String, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "push_key",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("private_jwk", sa.JSON, nullable=False),
    )


def _add_proposers() -> None:
    """Add who proposed what a separate executor asked for, and fill it in for open approvals."""
    op.add_column("approvals", sa.Column("proposed_by", sa.String))
    still_open = sa.text("""
        SELECT id, client_id, document FROM approvals JOIN revisions USING (fingerprint)
        WHERE state IN ('pending', 'approved', 'claimed')
    """)
    fill_in, db = sa.text("UPDATE approvals SET proposed_by = :name WHERE id = :id"), op.get_bind()
    for row in db.execute(still_open).all():
        if (name := json.loads(row.document)["proposed_by"]) != row.client_id:
            db.execute(fill_in, {"name": name, "id": row.id})
