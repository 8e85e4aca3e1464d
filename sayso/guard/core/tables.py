"""The guard's tables, in the adopter's own database.

A statement that every purchase runs is built once, with named parameters, in the module that runs
it. SQLAlchemy takes longer to build a statement than to execute it.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    exists,
    text,
)

from sayso.formats.states import ProposalStatus
from sayso.storage.audit import AuditLog
from sayso.storage.counters import Counters
from sayso.storage.outbox import Outbox
from sayso.storage.replays import Replays
from sayso.storage.replicas import replicas_table

VERSION_TABLE = "sayso_version"

metadata = MetaData()

replays = Replays(metadata, "sayso_replays")
audit = AuditLog(metadata, "sayso_audit")
outbox = Outbox(metadata, "sayso_outbox", lease=15)  # an effect extends its own lease
counters = Counters(metadata, "sayso_counters")
replicas = replicas_table(metadata, "sayso_replicas")

# A proposal that has a turn and has not ended. A query must repeat this to use its index.
IS_QUEUED = text("turn IS NOT NULL AND check_at IS NOT NULL")

proposals = Table(
    "sayso_proposals",
    metadata,
    Column("id", String, primary_key=True),
    Column("action", String, nullable=False),
    Column("tenant", String, nullable=False),
    Column("client_id", String, nullable=False),
    Column("executor", String, nullable=False),
    Column("person", String),  # the pseudonym of `on_behalf_of`
    Column("revision", Integer, nullable=False),
    Column("status", String, nullable=False),
    Column("comment", String),
    Column("arguments", String, nullable=False),
    Column("key_hash", String, unique=True),
    Column("request_hash", String, nullable=False),
    Column("wish_hash", String, nullable=False),  # `ProposalInput.hash`
    Column("created_at", Double, nullable=False),
    Column("changed_at", Double, nullable=False),  # when its status last changed
    Column("check_at", Double, index=True),  # when to ask the server next; null once it has ended
    # Only a proposal with a separate executor has these. See the module `executor_queue`.
    Column("turn", BigInteger),
    Column("renews", String),
    Column("refusal", String),  # why the server let nobody be asked
    Column("is_passed", Boolean),  # it met a gateway's `pass_when`, and has no approval
    Index("ix_sayso_proposals_wish_hash", "wish_hash", "created_at"),
    Index("sayso_proposals_by_executor", "executor", "status", "created_at"),
    Index("sayso_proposals_by_turn", "executor", "tenant", "turn"),
    Index(
        "sayso_proposals_queued",
        *("executor", "tenant", "turn"),
        sqlite_where=IS_QUEUED,
        postgresql_where=IS_QUEUED,
    ),
)

revisions = Table(
    "sayso_revisions",
    metadata,
    Column("proposal_id", ForeignKey("sayso_proposals.id"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("document", String, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("signed", String, nullable=False),
    Column("idempotency_key", String, nullable=False),
)

# Each revision to which an approver asked for changes.
change_requests = Table(
    "sayso_change_requests",
    metadata,
    Column("proposal_id", ForeignKey("sayso_proposals.id"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("wish_hash", String, nullable=False, index=True),  # of the input that was turned down
    Column("created_at", Double, nullable=False),
    Column("key_hash", String, unique=True),  # of the correction that answered it, if it had one
)

# `Proposal.changes_requested`, as a condition on the table.
CHANGES_REQUESTED = (proposals.c.status == ProposalStatus.DENIED) & exists().where(
    change_requests.c.proposal_id == proposals.c.id,
    change_requests.c.revision == proposals.c.revision,
)

# Inserting a row here spends the approval. The unique columns hold even if every check fails.
executions = Table(
    "sayso_executions",
    metadata,
    Column("id", String, primary_key=True),
    Column("proposal_id", ForeignKey("sayso_proposals.id"), nullable=False, unique=True),
    Column("approval_id", String, nullable=False, unique=True),
    Column("key_hash", String, nullable=False, unique=True),
    Column("request_hash", String, nullable=False),
    Column("status", String, nullable=False, index=True),
    Column("result", JSON(none_as_null=True)),
    Column("started_at", Double, nullable=False),
    Column("reverses", String),  # the execution that this one compensates
    Column("was_applied", Boolean, nullable=False),  # false if a restore lost the `apply`
    Column("referral", String),  # why a person must settle it; null while the worker is trying
    Column("progress", JSON(none_as_null=True)),  # of a relayed call, for as long as it runs
    Index(
        "sayso_executions_reverse_once",
        "reverses",
        unique=True,
        sqlite_where=text("status != 'failed'"),
        postgresql_where=text("status != 'failed'"),
    ),
)

# What a writing tool answered, under the key that it was called with.
tool_results = Table(
    "sayso_tool_results",
    metadata,
    Column("key_hash", String, primary_key=True),
    Column("request_hash", String, nullable=False),
    Column("result", String, nullable=False),
    Column("expires_at", BigInteger, nullable=False, index=True),
)

# The calls that a gateway passes on with no approval. See the module `relayed_calls`.
relayed_calls = Table(
    "sayso_relayed_calls",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("request_hash", String, nullable=False, index=True),
    Column("status", String, nullable=False),
    Column("is_kept", Boolean, nullable=False),
    Column("progress", JSON, nullable=False),
    Column("result", String),
    Column("leased_until", Double),  # null once it has ended
    Column("expires_at", BigInteger, nullable=False, index=True),
)

# What each proposal holds against each limit.
reservations = Table(
    "sayso_reservations",
    metadata,
    Column("proposal_id", ForeignKey("sayso_proposals.id"), primary_key=True),
    Column("bucket", String, primary_key=True),
    Column("amount", String, nullable=False),  # a decimal: SQLite would store a number as a float
    # This is the time of the execution or, while the proposal is open, of its expiry.
    Column("dated", BigInteger, nullable=False),
    Index("sayso_reservations_by_bucket", "bucket", "dated"),
)
