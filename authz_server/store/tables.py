"""The server's tables. Times are seconds since the epoch, on the server's clock."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    TextClause,
    TypeDecorator,
    func,
    text,
)

from sayso.formats import local
from sayso.formats.states import ApprovalState
from sayso.storage.audit import AuditLog
from sayso.storage.counters import Counters
from sayso.storage.outbox import Outbox
from sayso.storage.replays import Replays
from sayso.storage.replicas import replicas_table


class _State(TypeDecorator[ApprovalState]):
    """A text column that is read as an `ApprovalState`."""

    impl, cache_ok = String, True

    def process_result_value(self, value: str | None, dialect: Dialect) -> ApprovalState | None:
        return ApprovalState(value) if value else None


def _partial_index(
    name: str, *columns: str | Column[Any], where: TextClause, unique: bool = False
) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


metadata = MetaData()

replays = Replays(metadata, "replays")
audit = AuditLog(metadata, "audit")
outbox = Outbox(metadata, "outbox", lease=120)
counters = Counters(metadata, "counters")
replicas = replicas_table(metadata, "replicas")

# SQLite uses a partial index only for a query that repeats its condition, so these are shared.
IS_NOT_ROUTINE = text(
    "outcome NOT IN ('issued', 'pending', 'joined', 'approve', 'approved', 'claimed', 'executed',"
    " 'active', 'sent')"
)
IS_DENIED = text("state = 'denied'")
IS_PENDING, IS_NOT_PENDING = text("state = 'pending'"), text("state <> 'pending'")
IS_PENDING_CHAIN = text("state = 'pending' AND open_step IS NOT NULL")
AWAITS_REPORT = text(f"state = 'claimed' AND resource = '{local.RESOURCE}'")

_LISTS_FILTER_BY = ("words", "type", "client_id", "proposed_by", "on_behalf_of", "state")

# These serve the audit page. A routine row that names no person enters only the first.
Index("audit_by_time", *audit.table.c["tenant", "at", "id", "client_id"])
_partial_index(
    "audit_by_outcome",
    *audit.table.c["tenant", "outcome", "at", "id"],
    *audit.table.c["event", "client_id", "person_id", "approval_id"],
    where=IS_NOT_ROUTINE,
)
_partial_index(
    "audit_by_person",
    *audit.table.c["person_id", "tenant", "at", "id", "client_id", "outcome", "approval_id"],
    where=text("person_id IS NOT NULL"),
)

# Each sayso.toml that has been served, by its `authority_hash`, numbered from the oldest.
configurations = Table(
    "configurations",
    metadata,
    Column("hash", String, primary_key=True),
    Column("generation", Integer, nullable=False, unique=True),
)

people = Table(
    "people",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("username", String, nullable=False, unique=True),
    Column("name", String, nullable=False),
    Column("email", String, index=True),  # set by the operator, so a hint may name it
    Column("provider_email", String),  # used to send e-mail, and never matched with a hint
    Column("named_by", String),  # the provider that gave the name, unless the operator did
    Column("password_hash", String),
    Column("disabled", Boolean, nullable=False),
)
# These serve an auditor's search among many customers. SQLite is for fewer people.
for _column in people.c["name", "provider_email"]:
    Index(f"people_by_{_column.name}", func.lower(_column)).ddl_if(dialect="postgresql")

roles = Table(
    "roles",
    metadata,
    Column("person_id", ForeignKey("people.id"), primary_key=True),
    Column("role", String, primary_key=True, index=True),
    Column("granted_by", String, primary_key=True),  # a provider's issuer, or "operator"
    Column("granted_at", BigInteger, nullable=False),
    Column("valid_until", BigInteger),  # set only on the operator's grants
)

# Identities at other issuers, which the operator has linked to a person.
identities = Table(
    "identities",
    metadata,
    Column("issuer", String, primary_key=True),
    Column("subject", String, primary_key=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    Column("claim", String),  # "sub" or the provider's `link_claim`, once a sign-in has shown which
)

# The identities of erased people, so that nobody signs in as one or inherits their requests.
erased_identities = Table(
    "erased_identities",
    metadata,
    Column("identity_key", String, primary_key=True),
)

passkeys = Table(
    "passkeys",
    metadata,
    Column("id", String, primary_key=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    Column("public_key", String, nullable=False),
    Column("sign_count", BigInteger, nullable=False),
    Column("name", String, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("used_at", BigInteger),
    Column("removed_at", BigInteger),
)

invitations = Table(
    "invitations",
    metadata,
    Column("secret_hash", String, primary_key=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    Column("vouched_by", ForeignKey("passkeys.id")),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", String, primary_key=True),
    Column("secret_hash", String, nullable=False, unique=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    Column("amr", String, nullable=False),
    Column("passkey_id", ForeignKey("passkeys.id")),
    Column("provider", String),
    Column("reauth_for", String),
    Column("device", String, nullable=False),
    Column("signed_in_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

connections = Table(
    "connections",
    metadata,
    Column("id", String, primary_key=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    Column("tenant", String, nullable=False),
    Column("resource", String, nullable=False),
    Column("client_id", String, nullable=False),
    Column("host_name", String, nullable=False),
    Column("redirect_uri", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("used_at", BigInteger),
    Column("expires_at", BigInteger, nullable=False),  # at first its code's, and then when idle
    Column("ended_at", BigInteger),
    Column("forget_at", BigInteger, index=True),
    # How its host proves that it holds the connection: see the module `host_credentials`.
    Column("auth_methods", String),
    Column("code_hash", String, nullable=False, unique=True),
    Column("code_challenge", String, nullable=False),
    Column("family_hash", String, unique=True),
    Column("refresh_hash", String),
    Column("rotation_salt", String),
    Column("rotated_at", Double),
    _partial_index("connections_by_expiry", "expires_at", where=text("ended_at IS NULL")),
)

disabled_clients = Table(
    "disabled_clients",
    metadata,
    Column("client_id", String, primary_key=True),
)

denial_runs = Table(
    "denial_runs",
    metadata,
    Column("client_id", String, primary_key=True),
    Column("audience", String, primary_key=True),
    Column("denials", Integer, nullable=False),
    Column("paused_until", BigInteger, nullable=False),
)

# These are kept apart from `approvals`, so that a pending poll never reads a large document.
revisions = Table(
    "revisions",
    metadata,
    Column("fingerprint", String, primary_key=True),
    Column("document", String, nullable=False),
    Column("signed", String),
    Column("heading", JSON, nullable=False),  # the title and summary, for lists
    # What lists need of the display. The first release fails on a `heading` with a third member.
    Column("heading_display", JSON(none_as_null=True)),
    Column("erased", Boolean, nullable=False),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("client_id", String, nullable=False),
    # The revision.
    Column("fingerprint", ForeignKey("revisions.fingerprint"), nullable=False, index=True),
    Column("resource", String, nullable=False),
    Column("type", String, nullable=False),
    Column("identifier", String, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("stated_by", String, nullable=False),
    Column("attested", Boolean, nullable=False),
    Column("on_behalf_of", String),
    Column("proposed_by", String),  # null if the client proposed it itself
    Column("connection_id", String),  # no foreign key, since an approval outlasts its connection
    Column("not_after", BigInteger, nullable=False),
    # The rule that the revision meets, under the policy of that version.
    Column("policy_version", String, nullable=False),
    Column("role", String),
    Column("audience", String, nullable=False),  # whose inbox: "role:NAME", or `on_behalf_of`
    Column("votes_needed", Integer, nullable=False),
    Column("method", String, nullable=False),
    Column("valid_for", Integer, nullable=False),
    Column("together", Boolean),
    # These five are set only for a chain: a rule with several steps, or one that escalates.
    Column("steps", JSON(none_as_null=True)),
    # A replica of the first release puts an approval under its own policy before it uses it, and
    # would then take one step for the whole. It does not know this column, so its write fails.
    Column("steps_version", String, CheckConstraint("steps_version = policy_version")),
    Column("steps_opened_at", JSON(none_as_null=True)),
    Column("steps_escalated", JSON(none_as_null=True)),
    Column("open_step", Integer),
    # What the first request added.
    Column("named_person_id", ForeignKey("people.id")),
    Column("named_role", String),
    Column("asked_method", String, nullable=False),
    Column("scope", String, nullable=False),
    Column("binding_code", String, nullable=False),
    Column("binding_message", String),
    # Its state and history.
    Column("state", _State, nullable=False),
    Column("deadline", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("changed_at", Double, nullable=False, index=True),
    Column("approved_at", BigInteger),
    Column("claimed_at", BigInteger),
    Column("claimed_with", String),
    Column("claimed_under", JSON(none_as_null=True)),
    Column("stopped", Boolean, nullable=False),
    Column("changes_requested", Boolean),
    Column("reason", String),
    Column("comment", String),
    Column("execution_id", String),
    Column("reported_reason", String),  # the `reason` in the report that brought it to its state
    Column("words", String),  # what a search finds it by: see the module `matching`
    # These four are set only for a local type: see the module `local_asking`.
    Column("key_hash", String),
    Column("contents_hash", String),
    Column("series_hash", String),
    Column("exit_status", BigInteger),
    Index(
        "one_approval_per_fingerprint",
        "fingerprint",
        unique=True,
        sqlite_where=text("state <> 'expired'"),
        postgresql_where=text("state <> 'expired'"),
    ),
    # Should every check fail, a key still cannot have two approvals that could be claimed.
    _partial_index(
        "one_approval_per_key",
        "key_hash",
        where=text("key_hash IS NOT NULL AND state NOT IN ('expired', 'denied')"),
        unique=True,
    ),
    _partial_index(
        "approvals_by_connection", "connection_id", where=text("connection_id IS NOT NULL")
    ),
    _partial_index("approvals_by_key", "key_hash", where=text("key_hash IS NOT NULL")),
    _partial_index(
        "approvals_by_contents", "contents_hash", where=text("contents_hash IS NOT NULL")
    ),
    _partial_index(
        "approvals_by_series", "series_hash", "changed_at", where=text("series_hash IS NOT NULL")
    ),
    _partial_index(
        "approvals_awaiting_report", "state", "resource", "deadline", where=AWAITS_REPORT
    ),
    Index("approvals_by_proposal", "resource", "identifier"),
    Index("approvals_by_deadline", "state", "deadline"),
    # Only a replica of the first release needs these two.
    Index("approvals_for_inbox", "tenant", "audience", "state", "created_at", "id"),
    Index("approvals_for_history", "tenant", "audience", "created_at", "id"),
    # An approval is in one of these two. Each holds all that its list filters by.
    _partial_index(
        "approvals_pending",
        *("tenant", "audience", "deadline", "created_at", "id", *_LISTS_FILTER_BY),
        *("named_person_id", "named_role", "votes_needed"),
        where=IS_PENDING,
    ),
    _partial_index(
        "approvals_not_pending",
        *("tenant", "audience", "created_at", "id", *_LISTS_FILTER_BY),
        where=IS_NOT_PENDING,
    ),
    Index(
        "approvals_for_search",
        *("tenant", "created_at", "id", "client_id", "proposed_by", "state", "words"),
    ),
    _partial_index("approvals_pending_chains", "state", "id", where=IS_PENDING_CHAIN),
    _partial_index("approvals_denied", "client_id", "id", where=IS_DENIED),
    _partial_index("approvals_without_words", "tenant", "created_at", where=text("words IS NULL")),
    _partial_index(
        "approvals_by_execution", "execution_id", where=text("execution_id IS NOT NULL")
    ),
    _partial_index(
        "approvals_by_requester", "on_behalf_of", "id", where=text("on_behalf_of IS NOT NULL")
    ),
)

# The roles that a chain asks later, in a step or by escalation: see the module `audiences`.
later_audiences = Table(
    "later_audiences",
    metadata,
    Column("approval_id", ForeignKey("approvals.id"), primary_key=True),
    Column("audience", String, primary_key=True),
    Column("asked_from", Double),  # null until its step has opened, and after the decision
    # These repeat the approval's own, so that an index can hold each list in order.
    Column("tenant", String, nullable=False),
    Column("deadline", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    _partial_index(
        "later_audiences_for_inbox",
        *("tenant", "audience", "deadline", "created_at", "approval_id", "asked_from"),
        where=text("asked_from IS NOT NULL"),
    ),
    Index("later_audiences_for_history", "tenant", "audience", "created_at", "approval_id"),
)

votes = Table(
    "votes",
    metadata,
    Column("approval_id", ForeignKey("approvals.id"), primary_key=True),
    Column("person_id", ForeignKey("people.id"), primary_key=True),
    Column("decision", String, primary_key=True),
    Column("step", Integer),  # from 1; the first release wrote none
    Column("batch_size", Integer),  # how many requests were ticked, if it was approved together
    Column("role", String),
    Column("method", String, nullable=False),
    Column("policy_version", String, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("amr", String, nullable=False),
    Column("authenticated_at", BigInteger, nullable=False),
    Column("passkey_id", ForeignKey("passkeys.id")),
    Column("evidence", JSON(none_as_null=True)),  # what a passkey signed, and its assertion
    Column("cast_at", Double, nullable=False),
    Column("comment", String),
    Index("votes_by_person", "person_id", "approval_id"),
)

# One row for each `auth_req_id`. Several may belong to one approval.
requests = Table(
    "requests",
    metadata,
    Column("id_hash", String, primary_key=True),
    Column("approval_id", ForeignKey("approvals.id"), nullable=False, index=True),
    Column("client_id", String, nullable=False),
    Column("named_person_id", ForeignKey("people.id")),
    Column("scope", String, nullable=False),
    Column("pinned_key", String),
    Column("ping", String),
    Column("expires_at", BigInteger, nullable=False),
    Column("next_poll_at", Double, nullable=False),
    Column("redeemed", Boolean, nullable=False),
    Column("forget_at", BigInteger, nullable=False, index=True),
)

reports = Table(
    "reports",
    metadata,
    Column("resource", String, primary_key=True),
    Column("fingerprint", String, primary_key=True),
    Column("state", _State, primary_key=True),
    Column("signed", String, nullable=False),
    Column("received_at", Double, nullable=False),
)

# This lists only tokens that have no approval. The others are revoked through their approval.
revoked_tokens = Table(
    "revoked_tokens",
    metadata,
    Column("id", String, primary_key=True),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

# The latest sign-in of each account at a provider, for the operator to see. It decides nothing.
provider_sign_ins = Table(
    "provider_sign_ins",
    metadata,
    Column("identity_key", String, primary_key=True),
    Column("link_key", String),  # the `identity_key` of the account's `link_claim`
    Column("issuer", String, nullable=False),
    Column("subject", String),  # null if the sign-in failed before the provider named anyone
    Column("name", String),
    Column("email", String),
    Column("refusal", String),
    Column("details", JSON, nullable=False),
    Column("request_id", String, nullable=False),
    Column("at", Double, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
    Index("provider_sign_ins_by_time", "issuer", "at"),
)

# The browsers that get Web Push. A row outlives its session, so `session_id` is no foreign key.
push_subscriptions = Table(
    "push_subscriptions",
    metadata,
    Column("id", String, primary_key=True),
    Column("secret_hash", String, nullable=False, unique=True),  # of the browser's cookie
    Column("tenant", String, nullable=False, index=True),
    Column("person_id", ForeignKey("people.id"), nullable=False, index=True),
    # The person's latest sign-in on that browser.
    Column("session_id", String, nullable=False, index=True),
    Column("passkey_id", ForeignKey("passkeys.id")),
    Column("provider", String),
    # What the browser supplied (RFC 8291 §2).
    Column("endpoint", String, nullable=False, index=True),
    Column("p256dh", String, nullable=False),
    Column("auth", String, nullable=False),
    Column("device", String, nullable=False),
    Column("language", String, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

# The one key by which push services know this server (RFC 8292).
push_key = Table(
    "push_key",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("private_jwk", JSON, nullable=False),
)
