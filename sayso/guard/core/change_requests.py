"""Correcting a proposal to which an approver has asked for changes.

Such a proposal is `denied`, so nothing runs and it holds nothing under a limit. It differs from a
plain denial in one way: until it expires or is withdrawn, its proposer may write its next revision.
"""

from sqlalchemy import Row, bindparam, desc, literal_column, select, union_all, update

from sayso.formats.problems import Problem
from sayso.formats.revision import Revision
from sayso.guard.core import proposals, revisions, tables
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.revisions import ProposalInput
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.ids import digest

_columns = tables.change_requests.c
# The proposal that a key belongs to, and the revision that it corrected, or 0 for the first key.
_OF_KEY = union_all(
    select(_columns.proposal_id, _columns.revision).filter_by(key_hash=bindparam("key_hash")),
    select(tables.proposals.c.id, literal_column("0")).filter_by(key_hash=bindparam("key_hash")),
).order_by(desc("revision"))


def correct(
    tx: Transaction,
    runtime: Runtime,
    proposal: Proposal,
    given: ProposalInput,
    key_hash: str | None,
) -> Proposal:
    """Answer the request for changes with the next revision, which takes over from earlier keys."""
    if not proposal.changes_requested:
        cause = f"Nobody is waiting for changes to this proposal. Its status is {proposal.status}."
        raise Problem("changes-not-requested", cause, proposal_status=proposal.status)
    draft = revisions.describe_and_roll_back(tx, given)
    revision = revisions.next_revision(tx, runtime, proposal, given, draft)
    # A change of policy alone makes a revision too, but would show the approver the same request.
    if not revision or _substance(revision) == _substance(proposal.revision):
        raise Problem("nothing-changed")
    corrected = revisions.supersede(tx, runtime, proposal, given, revision)
    # A replica of the first release knows only the first key. It refuses that key from now on,
    # because this hash matches no request that it takes.
    proposals.write(tx, corrected, request_hash=revisions.request_hash(given.body, proposal.id))
    answered = update(tables.change_requests).filter_by(
        proposal_id=proposal.id, revision=proposal.revision.revision
    )
    tx.db.execute(answered.values(key_hash=key_hash))
    return proposals.lock_and_expire(tx, proposal.id)


def lock_proposal_for_key(tx: Transaction, key_hash: str) -> Proposal | None:
    """Return the proposal that this key made or corrected, unless a later correction replaced that.

    A key stands for what was sent with it. It must not carry out other arguments, or be told of
    their success.
    """
    if not (found := tx.db.execute(_OF_KEY, {"key_hash": key_hash}).first()):
        return None
    proposal = proposals.lock_and_expire(tx, found.proposal_id)
    if any(later > found.revision for later in proposal.corrected_revisions):
        raise already_corrected(proposal)
    return proposal


def newest_for_input(tx: Transaction, given: ProposalInput, since: float) -> Row[str, int] | None:
    """Return the proposal and revision at which changes to this very input were last asked for."""
    query = select(_columns.proposal_id, _columns.revision).filter_by(wish_hash=given.hash)
    query = query.where(_columns.created_at > since).order_by(_columns.created_at.desc())
    return tx.db.execute(query.limit(1)).first()


def already_corrected(proposal: Proposal) -> Problem:
    return Problem("already-corrected", proposal=proposal.id)


def _substance(revision: Revision) -> str:
    return digest(revision.summary, revision.terms)
