"""Stored executions: beginning one, and recording how it ended."""

import logging
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Row, bindparam, insert, select, update

from sayso.errors import Invalid
from sayso.formats import strict_json
from sayso.formats.documents import ExecutionDocument, Progress
from sayso.formats.report import Report, ReportReason
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.formats.strict_json import Object
from sayso.guard.core import proposals
from sayso.guard.core.hooks import Run, as_json
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.tables import executions
from sayso.guard.core.transaction import Transaction
from sayso.storage.audit import AuditContext

log = logging.getLogger("sayso")

_INSERT = insert(executions)
_UPDATE = update(executions).filter_by(id=bindparam("execution_id"))
_SELECT_BY = {
    column: select(executions).filter_by(**{column: bindparam(column)})
    for column in ("id", "proposal_id")
}
_OF_KEY_OR_PROPOSAL = select(executions).where(
    (executions.c.key_hash == bindparam("key_hash"))
    | (executions.c.proposal_id == bindparam("proposal_id"))
)


@dataclass(frozen=True, kw_only=True)
class Execution:
    id: str
    proposal_id: str
    approval_id: str
    key_hash: str
    request_hash: str
    started_at: float
    reverses: str | None
    status: ProposalStatus = ProposalStatus.EXECUTING
    result: Any = None
    was_applied: bool = True
    referral: str | None = None
    progress: Object | None = None  # of a relayed call, for as long as it runs

    def document(self, *, passed: bool = False) -> ExecutionDocument:
        is_running = self.status == ProposalStatus.EXECUTING and self.progress is not None
        return ExecutionDocument(
            id=self.id,
            proposal=self.proposal_id,
            status=self.status,
            result=self.result,
            progress=Progress.read(self.progress) if is_running else None,
            passed=passed,
        )

    def as_run(self, proposal: Proposal) -> Run:
        revision = proposal.revision
        return Run(
            id=self.id,
            proposal_id=proposal.id,
            revision=revision.revision,
            fingerprint=revision.fingerprint,
            approval_id=self.approval_id,
            caller=proposal.caller,
            summary=deepcopy(revision.summary),  # a hook may change what it is handed
            terms=deepcopy(revision.terms),
        )


def http_status(status: ProposalStatus) -> int:
    """Return the HTTP status of the answer to execute, for an execution in this status."""
    return 202 if status.is_unsettled else 201


def find(tx: Transaction, **by: str) -> Execution | None:
    """Return the execution with this `id` or `proposal_id`. Give just one."""
    [column] = by
    row = tx.db.execute(_SELECT_BY[column], by).first()
    return _from_row(row) if row else None


def find_of_key_or_proposal(tx: Transaction, key_hash: str, proposal_id: str) -> Execution | None:
    """Return the execution that was made with this idempotency key, or else the proposal's."""
    rows = tx.db.execute(_OF_KEY_OR_PROPOSAL, {"key_hash": key_hash, "proposal_id": proposal_id})
    row = max(rows, key=lambda it: it.key_hash == key_hash, default=None)
    return _from_row(row) if row else None


def _from_row(row: Row[Any]) -> Execution:
    columns: Object = row._asdict() | {"status": ProposalStatus(row.status)}
    return Execution(**columns)


def get(tx: Transaction, execution_id: str) -> Execution:
    if execution := find(tx, id=execution_id):
        return execution
    raise LookupError(f"Execution {execution_id} is missing.")


def lock_with_proposal(tx: Transaction, execution_id: str) -> tuple[Proposal, Execution]:
    """Lock the execution's proposal, which covers the execution too, and then read both."""
    proposal = proposals.lock_and_expire(tx, get(tx, execution_id).proposal_id)
    return proposal, of_locked(tx, proposal, execution_id)


def of_locked(tx: Transaction, proposal: Proposal, execution_id: str) -> Execution:
    """Read the execution of a proposal that is locked, and name it in the audit context."""
    execution = get(tx, execution_id)
    tx.audit_context.approval_id = None if proposal.is_passed else execution.approval_id
    tx.audit_context.client_id = proposal.revision.executor
    return execution


def spend_approval(
    tx: Transaction, proposal: Proposal, execution: Execution, comment: str | None = None
) -> Proposal:
    """Insert the execution, which spends the approval, and move the proposal to `executing`.

    The approvers' `comment` is kept for an agent that reads the proposal later. No hook sees it.
    """
    tx.db.execute(_INSERT, vars(execution))
    proposals.write(tx, proposal, status=ProposalStatus.EXECUTING, comment=comment, check_at=None)
    tx.audit("execution", ProposalStatus.EXECUTING, execution.id)
    return replace(proposal, status=ProposalStatus.EXECUTING, comment=comment)


def add_effect_to_outbox(
    tx: Transaction, action: str, execution: Execution, request_id: str
) -> None:
    effect = {"execution_id": execution.id, "action": action, "request_id": request_id}
    tx.add_to_outbox("effect", effect)


def record_progress(tx: Transaction, execution_id: str, progress: Progress) -> None:
    running = update(executions).filter_by(id=execution_id, status=ProposalStatus.EXECUTING)
    tx.db.execute(running.values(progress=progress.to_json()))


def record_outcome(
    tx: Transaction,
    proposal: Proposal,
    execution: Execution,
    status: ProposalStatus,
    result: Any,
    reason: ReportReason | None = None,
) -> Execution:
    """Store the execution's status and result, and queue the report that tells the server."""
    try:
        strict_json.check(result := as_json(result))
    except (TypeError, Invalid) as fault:  # the effect has happened, so it must be recorded
        log.error("The result of %s is left out: %s", execution.id, fault)
        result = None
    _write(tx, execution, status=status, result=result, referral=None, progress=None)
    proposals.write(tx, proposal, status=status)
    tx.audit("execution", status, execution.id)
    report_outcome(tx, proposal, execution.id, status, reason)
    if status == ProposalStatus.EXECUTED and execution.reverses:
        _mark_as_compensated(tx, execution.reverses)
    return replace(execution, status=status, result=result, referral=None, progress=None)


def report_outcome(
    tx: Transaction,
    proposal: Proposal,
    execution_id: str,
    status: ProposalStatus,
    reason: ReportReason | None = None,
) -> None:
    if proposal.is_passed:  # the server has no approval to which a report could belong
        return
    report = Report(proposal.revision.fingerprint, ApprovalState(status), execution_id, reason)
    proposals.add_report_to_outbox(tx, report)


def refer_to_person(tx: Transaction, execution: Execution, why: str) -> None:
    """Mark an unconfirmed execution as one that only a person can settle, and queue the alert."""
    _write(tx, execution, referral=why)
    tx.add_to_outbox("alert", {"execution_id": execution.id})


def clear_referral(tx: Transaction, execution: Execution) -> None:
    _write(tx, execution, referral=None)


def _write(tx: Transaction, execution: Execution, **changes: Any) -> None:
    tx.db.execute(_UPDATE, {"execution_id": execution.id, **changes})


def _mark_as_compensated(tx: Transaction, execution_id: str) -> None:
    # The audit row is about the original execution, so it gets a context of its own.
    tx = replace(tx, audit_context=AuditContext(tx.audit_context.request_id))
    proposal, original = lock_with_proposal(tx, execution_id)
    record_outcome(tx, proposal, original, ProposalStatus.COMPENSATED, original.result)
