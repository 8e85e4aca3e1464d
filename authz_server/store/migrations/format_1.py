"""The server's first stored format."""

import sqlalchemy as sa
from alembic import op

from sayso.storage.format_1 import create_shared_tables

revision = "1"
down_revision = None


def upgrade() -> None:
    create_shared_tables(prefix="")
    op.create_table(
        "denial_runs",
        sa.Column("client_id", sa.String, nullable=False),
        sa.Column("audience", sa.String, nullable=False),
        sa.Column("denials", sa.Integer, nullable=False),
        sa.Column("paused_until", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("client_id", "audience"),
    )
    op.create_table(
        "disabled_clients",
        sa.Column("client_id", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("client_id"),
    )
    op.create_table(
        "erased_identities",
        sa.Column("identity_key", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("identity_key"),
    )
    op.create_table(
        "people",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("username", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("email", sa.String),
        sa.Column("provider_email", sa.String),
        sa.Column("named_by", sa.String),
        sa.Column("password_hash", sa.String),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("username"),
    )
    op.create_index("ix_people_email", "people", ["email"])
    op.create_table(
        "reports",
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("signed", sa.String, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("resource", "fingerprint", "state"),
    )
    op.create_table(
        "revisions",
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("document", sa.String, nullable=False),
        sa.Column("signed", sa.String),
        sa.Column("heading", sa.JSON, nullable=False),
        sa.Column("erased", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("fingerprint"),
    )
    op.create_table(
        "revoked_tokens",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_revoked_tokens_expires_at", "revoked_tokens", ["expires_at"])
    op.create_table(
        "approvals",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("client_id", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("resource", sa.String, nullable=False),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("identifier", sa.String, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("stated_by", sa.String, nullable=False),
        sa.Column("attested", sa.Boolean, nullable=False),
        sa.Column("on_behalf_of", sa.String),
        sa.Column("not_after", sa.BigInteger, nullable=False),
        sa.Column("policy_version", sa.String, nullable=False),
        sa.Column("role", sa.String),
        sa.Column("audience", sa.String, nullable=False),
        sa.Column("votes_needed", sa.Integer, nullable=False),
        sa.Column("method", sa.String, nullable=False),
        sa.Column("valid_for", sa.Integer, nullable=False),
        sa.Column("named_person_id", sa.String),
        sa.Column("named_role", sa.String),
        sa.Column("asked_method", sa.String, nullable=False),
        sa.Column("scope", sa.String, nullable=False),
        sa.Column("binding_code", sa.String, nullable=False),
        sa.Column("binding_message", sa.String),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("deadline", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("approved_at", sa.BigInteger),
        sa.Column("claimed_at", sa.BigInteger),
        sa.Column("claimed_with", sa.String),
        sa.Column("claimed_under", sa.JSON(none_as_null=True)),
        sa.Column("stopped", sa.Boolean, nullable=False),
        sa.Column("reason", sa.String),
        sa.Column("comment", sa.String),
        sa.Column("execution_id", sa.String),
        sa.ForeignKeyConstraint(["fingerprint"], ["revisions.fingerprint"]),
        sa.ForeignKeyConstraint(["named_person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("approvals_by_deadline", "approvals", ["state", "deadline"])
    op.create_index("approvals_by_proposal", "approvals", ["resource", "identifier"])
    op.create_index(
        "approvals_for_history", "approvals", ["tenant", "audience", "created_at", "id"]
    )
    op.create_index(
        "approvals_for_inbox", "approvals", ["tenant", "audience", "state", "created_at", "id"]
    )
    op.create_index("ix_approvals_changed_at", "approvals", ["changed_at"])
    op.create_index("ix_approvals_fingerprint", "approvals", ["fingerprint"])
    op.create_index(
        "one_approval_per_fingerprint",
        "approvals",
        ["fingerprint"],
        unique=True,
        sqlite_where=sa.text("state <> 'expired'"),
        postgresql_where=sa.text("state <> 'expired'"),
    )
    op.create_table(
        "identities",
        sa.Column("issuer", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("person_id", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("issuer", "subject"),
    )
    op.create_index("ix_identities_person_id", "identities", ["person_id"])
    op.create_table(
        "passkeys",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("public_key", sa.String, nullable=False),
        sa.Column("sign_count", sa.BigInteger, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("used_at", sa.BigInteger),
        sa.Column("removed_at", sa.BigInteger),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_passkeys_person_id", "passkeys", ["person_id"])
    op.create_table(
        "roles",
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("granted_by", sa.String, nullable=False),
        sa.Column("granted_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("person_id", "role", "granted_by"),
    )
    op.create_index("ix_roles_role", "roles", ["role"])
    op.create_table(
        "invitations",
        sa.Column("secret_hash", sa.String, nullable=False),
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("vouched_by", sa.String),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.ForeignKeyConstraint(["vouched_by"], ["passkeys.id"]),
        sa.PrimaryKeyConstraint("secret_hash"),
    )
    op.create_index("ix_invitations_expires_at", "invitations", ["expires_at"])
    op.create_index("ix_invitations_person_id", "invitations", ["person_id"])
    op.create_table(
        "requests",
        sa.Column("id_hash", sa.String, nullable=False),
        sa.Column("approval_id", sa.String, nullable=False),
        sa.Column("client_id", sa.String, nullable=False),
        sa.Column("named_person_id", sa.String),
        sa.Column("scope", sa.String, nullable=False),
        sa.Column("pinned_key", sa.String),
        sa.Column("ping", sa.String),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("next_poll_at", sa.Double, nullable=False),
        sa.Column("redeemed", sa.Boolean, nullable=False),
        sa.Column("forget_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["approval_id"], ["approvals.id"]),
        sa.ForeignKeyConstraint(["named_person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("id_hash"),
    )
    op.create_index("ix_requests_approval_id", "requests", ["approval_id"])
    op.create_index("ix_requests_forget_at", "requests", ["forget_at"])
    op.create_table(
        "sessions",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("secret_hash", sa.String, nullable=False),
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("amr", sa.String, nullable=False),
        sa.Column("passkey_id", sa.String),
        sa.Column("provider", sa.String),
        sa.Column("reauth_for", sa.String),
        sa.Column("device", sa.String, nullable=False),
        sa.Column("signed_in_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["passkey_id"], ["passkeys.id"]),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("secret_hash"),
    )
    op.create_index("ix_sessions_expires_at", "sessions", ["expires_at"])
    op.create_index("ix_sessions_person_id", "sessions", ["person_id"])
    op.create_table(
        "votes",
        sa.Column("approval_id", sa.String, nullable=False),
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("decision", sa.String, nullable=False),
        sa.Column("role", sa.String),
        sa.Column("method", sa.String, nullable=False),
        sa.Column("policy_version", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String, nullable=False),
        sa.Column("amr", sa.String, nullable=False),
        sa.Column("authenticated_at", sa.BigInteger, nullable=False),
        sa.Column("passkey_id", sa.String),
        sa.Column("evidence", sa.JSON(none_as_null=True)),
        sa.Column("cast_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["approval_id"], ["approvals.id"]),
        sa.ForeignKeyConstraint(["passkey_id"], ["passkeys.id"]),
        sa.ForeignKeyConstraint(["person_id"], ["people.id"]),
        sa.PrimaryKeyConstraint("approval_id", "person_id", "decision"),
    )
