"""The guard's copy of what approvers decided. It releases limits, and execute never trusts it."""

from contextlib import suppress
from dataclasses import replace

from sqlalchemy import insert, select

from sayso.clock import from_rfc3339
from sayso.formats.documents import ApprovalDocument
from sayso.formats.problems import Problem
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.guard.core import limits, proposals, tables
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.ids import new_id
from sayso.storage.audit import AuditContext

BATCH = 100
MAX_CHECK_INTERVAL = 300


async def refresh(
    runtime: Runtime, audit_context: AuditContext, proposal: Proposal, *, required: bool = False
) -> Proposal:
    """Ask the server about an open proposal's approval, and store what it says.

    That closes a proposal which was denied or revoked. If the server is down, nothing changes, and
    the outage is raised only if an answer is `required`.
    """
    if not proposal.status.is_open:
        return proposal
    fingerprint = proposal.revision.fingerprint
    try:
        approval = await runtime.issuer_client.approval(fingerprint)
    except Problem:
        if required:
            raise
        return proposal
    is_undecided = approval is None or approval.state == ApprovalState.PENDING
    if is_undecided and proposal.status == ProposalStatus.PENDING_APPROVAL:
        return proposal  # this is the usual answer, and there is nothing to store

    def store(tx: Transaction) -> Proposal:
        latest = proposals.lock_and_expire(tx, proposal.id)
        if not latest.status.is_open or latest.revision.fingerprint != fingerprint:
            return latest
        return _copy_decision(tx, latest, approval)

    return await runtime.transact(audit_context, store)


async def refresh_each(runtime: Runtime, proposal_ids: list[str]) -> None:
    for proposal_id in proposal_ids:
        with suppress(Problem):
            await _refresh_and_reschedule(runtime, proposal_id)


async def refresh_due(runtime: Runtime) -> None:
    def due(tx: Transaction) -> list[str]:
        columns = tables.proposals.c
        query = select(columns.id).where(columns.check_at <= tx.now).order_by(columns.check_at)
        return list(tx.db.scalars(query.limit(BATCH)))

    await refresh_each(runtime, await runtime.transact(AuditContext("worker"), due))


async def _refresh_and_reschedule(runtime: Runtime, proposal_id: str) -> None:
    def reschedule(tx: Transaction) -> Proposal:
        proposal = proposals.lock_and_expire(tx, proposal_id)
        if proposal.status.is_open:  # the longer it has waited, the less often we ask
            wait = min((tx.now - proposal.created_at) / 10, MAX_CHECK_INTERVAL)
            proposals.write(tx, proposal, check_at=tx.now + proposals.FIRST_CHECK_AFTER + wait)
        return proposal

    audit_context = AuditContext(new_id("check"))
    await refresh(runtime, audit_context, await runtime.transact(audit_context, reschedule))


def _copy_decision(
    tx: Transaction, proposal: Proposal, approval: ApprovalDocument | None
) -> Proposal:
    status = ProposalStatus.PENDING_APPROVAL
    match approval:
        case ApprovalDocument(state=ApprovalState.DENIED, changes_requested=True):
            return _record_request_for_changes(tx, proposal, approval.comment)
        case ApprovalDocument(state=ApprovalState.DENIED | ApprovalState.REVOKED):
            ending = ProposalStatus(approval.state)
            return proposals.close(tx, proposal, ending, report=None, comment=approval.comment)
        # The approval is claimed, yet nothing ran here. The server cannot know that, so only we
        # can end it: we close the proposal first, and then report.
        case ApprovalDocument(state=ApprovalState.CLAIMED, stopped=True, comment=comment):
            report = ApprovalState.WITHDRAWN
            return proposals.close(
                tx, proposal, ProposalStatus.REVOKED, report=report, comment=comment
            )
        case ApprovalDocument(state=ApprovalState.CLAIMED, valid_until=str(until)) if (
            from_rfc3339(until) <= tx.now
        ):
            report = ApprovalState.EXPIRED
            return proposals.close(tx, proposal, ProposalStatus.EXPIRED, report=report)
        case ApprovalDocument(state=ApprovalState.APPROVED | ApprovalState.CLAIMED):
            status = ProposalStatus.APPROVED
        case ApprovalDocument(state=ApprovalState.EXPIRED):
            limits.release(tx, proposal.id)  # the proposal stays open: the agent may ask again
    if status != proposal.status:
        proposals.write(tx, proposal, status=status)
    return replace(proposal, status=status)


def _record_request_for_changes(
    tx: Transaction, proposal: Proposal, comment: str | None
) -> Proposal:
    """Deny the proposal's current revision, and keep the proposal revisable."""
    wish_hash = select(tables.proposals.c.wish_hash).filter_by(id=proposal.id).scalar_subquery()
    row = {"proposal_id": proposal.id, "revision": proposal.revision.revision, "created_at": tx.now}
    tx.db.execute(insert(tables.change_requests).values(**row, wish_hash=wish_hash))
    expiry = proposal.revision.expiry  # the worker has nothing to look for until then
    proposals.write(tx, proposal, status=ProposalStatus.DENIED, comment=comment, check_at=expiry)
    tx.audit("proposal", ProposalStatus.DENIED, "changes requested")
    return proposals.lock_and_expire(tx, proposal.id)
