"""Stored proposals: locking, expiring, changing and closing them."""

from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Row, bindparam, select, update

from sayso.formats.problems import Problem
from sayso.formats.report import Report, ReportReason
from sayso.formats.revision import Revision
from sayso.formats.states import OPEN, ApprovalState, ProposalStatus
from sayso.guard.core.declarations import Action
from sayso.guard.core.hooks import Caller, pseudonym
from sayso.guard.core.risks import HIGH_IMPACT, REVERSIBLE_WRITE
from sayso.guard.core.tables import change_requests, proposals, revisions
from sayso.guard.core.transaction import Transaction

FIRST_CHECK_AFTER = 5  # seconds until the worker first asks the server about a new revision

_LOCK = select(proposals).filter_by(id=bindparam("id")).with_for_update()
_REVISION = select(revisions).filter_by(proposal_id=bindparam("id"), revision=bindparam("number"))
_UPDATE_AS_READ = update(proposals).filter_by(
    id=bindparam("read_id"), status=bindparam("read_status"), revision=bindparam("read_revision")
)


@dataclass(frozen=True)
class Proposal:
    id: str
    person: str | None  # the pseudonym of `on_behalf_of`, which outlasts an erasure
    status: ProposalStatus
    comment: str | None  # of whoever denied or revoked it, or of those who approved what ran
    arguments: str  # the body that the caller sent, as JSON text
    request_hash: str
    created_at: float
    revision: Revision  # the current one
    signed: str
    idempotency_key: str
    change_requests: tuple[int, ...]  # the revisions to which an approver asked for changes
    renews: str | None  # the expired approval that a separate executor may ask for anew
    refusal: str | None  # why that executor could ask nobody
    is_passed: bool  # it met a gateway's `pass_when`, so it is unsigned and has no approval

    @property
    def changes_requested(self) -> bool:
        """Whether the current revision is denied, and a correction may still follow it."""
        is_denied = self.status == ProposalStatus.DENIED
        return is_denied and self.revision.revision in self.change_requests

    @property
    def corrected_revisions(self) -> list[int]:
        return [each for each in self.change_requests if each < self.revision.revision]

    @property
    def has_ended(self) -> bool:
        """Whether it is too late to revise or withdraw the proposal."""
        return not (self.status.is_open or self.changes_requested)

    def was_made_by(self, caller: Caller) -> bool:
        maker = (self.revision.proposed_by, self.revision.tenant, self.person)
        return maker == (caller.client_id, caller.tenant, pseudonym(caller.on_behalf_of))

    @property
    def caller(self) -> Caller:
        revision, person = self.revision, self.revision.on_behalf_of
        return Caller(
            client_id=revision.proposed_by,
            tenant=revision.tenant,
            on_behalf_of=person.model_dump() if person else None,
        )


def lock(tx: Transaction, proposal_id: str) -> Proposal | None:
    """Lock the proposal until the transaction ends, and return it as it is stored."""
    row = tx.db.execute(_LOCK, {"id": proposal_id}).first()
    if row is None:
        return None
    # Not a join: after waiting for the lock, PostgreSQL would pair the row with an old revision.
    stored = tx.db.execute(_REVISION, {"id": row.id, "number": row.revision}).one()
    revision = Revision.restore(stored.document, stored.fingerprint)
    return from_row(tx, row, revision, stored.signed, stored.idempotency_key)


def from_row(
    tx: Transaction, row: Row[Any], revision: Revision, signed: str, idempotency_key: str
) -> Proposal:
    """Return the proposal of a row that is locked or new, and name it in the audit context."""
    may_have_any = row.revision > 1 or row.status == ProposalStatus.DENIED
    proposal = Proposal(
        id=row.id,
        person=row.person,
        status=ProposalStatus(row.status),
        comment=row.comment,
        arguments=row.arguments,
        request_hash=row.request_hash,
        created_at=row.created_at,
        revision=revision,
        signed=signed,
        idempotency_key=idempotency_key,
        change_requests=_revisions_turned_down(tx, row.id) if may_have_any else (),
        renews=row.renews,
        refusal=row.refusal,
        is_passed=bool(row.is_passed),
    )
    add_to_audit_context(tx, proposal.revision, proposal.person)
    if proposal.is_passed:
        tx.audit_context.risk = REVERSIBLE_WRITE.name
    return proposal


def _revisions_turned_down(tx: Transaction, proposal_id: str) -> tuple[int, ...]:
    query = select(change_requests.c.revision).filter_by(proposal_id=proposal_id)
    return tuple(tx.db.scalars(query))


def expire_if_due(tx: Transaction, proposal: Proposal) -> Proposal:
    if not proposal.has_ended and proposal.revision.expiry <= tx.now:
        return close(tx, proposal, ProposalStatus.EXPIRED, report=ApprovalState.EXPIRED)
    return proposal


def lock_and_expire(tx: Transaction, proposal_id: str) -> Proposal:
    """Lock the proposal, and close it as expired if its time is up. Refuse an unknown id."""
    if not (proposal := lock(tx, proposal_id)):
        raise not_found()
    return expire_if_due(tx, proposal)


def not_found() -> Problem:
    """Return the one refusal for a proposal that does not exist or is someone else's."""
    return Problem("not-found", "There is no such proposal.")


def open_ids(
    tx: Transaction, action: Action, executor: Caller, after: str, count: int, *, for_anyone: bool
) -> list[str]:
    """List the open proposals that a client is to execute: for anyone, or for its own person."""
    columns = proposals.c
    query = select(columns.id).filter_by(
        executor=executor.client_id, tenant=executor.tenant, action=action.name
    )
    if not for_anyone:
        query = query.filter_by(person=pseudonym(executor.on_behalf_of))
    query = query.where(columns.status.in_(OPEN), columns.id > after)
    return list(tx.db.scalars(query.order_by(columns.id).limit(count)))


def close(
    tx: Transaction,
    proposal: Proposal,
    status: ProposalStatus,
    *,
    report: ApprovalState | None,
    reason: ReportReason | None = None,
    comment: str | None = None,
) -> Proposal:
    """End a proposal, and tell the server `report` unless the server knows already.

    The proposal's row is locked, so no execution can begin after this.
    """
    write(tx, proposal, status=status, comment=comment, check_at=None)
    tx.audit("proposal", status)
    if report:
        add_report_to_outbox(tx, Report(proposal.revision.fingerprint, report, reason=reason))
    return replace(proposal, status=status, comment=comment)


def withdraw(tx: Transaction, proposal: Proposal, reason: ReportReason | None = None) -> Proposal:
    report = ApprovalState.WITHDRAWN
    return close(tx, proposal, ProposalStatus.WITHDRAWN, report=report, reason=reason)


def write(tx: Transaction, proposal: Proposal, **changes: Any) -> None:
    """Update the proposal's row, on the condition that it is still as it was read."""
    as_read = {
        "read_id": proposal.id,
        "read_status": proposal.status,
        "read_revision": proposal.revision.revision,
    }
    if "status" in changes:
        changes["changed_at"] = tx.now
    if tx.db.execute(_UPDATE_AS_READ, as_read | changes).rowcount != 1:
        raise RuntimeError(f"Proposal {proposal.id} changed while it was locked.")


def add_report_to_outbox(tx: Transaction, report: Report) -> None:
    tx.add_to_outbox("report", report.to_json())


def add_to_audit_context(tx: Transaction, revision: Revision, person: str | None) -> None:
    context = tx.audit_context
    context.object_id = revision.identifier
    context.revision = str(revision.revision)
    context.fingerprint = revision.fingerprint
    context.policy_version = revision.policy
    context.tool, context.risk = revision.type, HIGH_IMPACT.name
    context.tenant = context.tenant or revision.tenant
    context.person_id = person or context.person_id
