"""After a backup is restored, what it holds as open or unsent may since have been done."""

from functools import partial

from sqlalchemy import select, update

from sayso.guard import executions, proposals, tables
from sayso.guard.executions import Execution
from sayso.guard.runtime import Runtime
from sayso.guard.step import Step
from sayso.ids import new_id
from sayso.report import OUTCOMES, Report
from sayso.storage.audit import Trail
from sayso.strict_json import Object

_LOST = "It may have run since the backup that was restored. Your own tables do not have it."
_NEVER_CLAIMED = ("pending", "approved", "denied", "revoked", "withdrawn", "expired")


async def after_restore(runtime: Runtime) -> dict[str, int]:
    """How many proposals were withdrawn, and how many are now unconfirmed."""
    trail = Trail(new_id("cmd"))
    counts = {"withdrawn": 0, "unconfirmed": await runtime.step(trail, _doubt_unsent)}
    for proposal_id, fingerprint in await runtime.step(trail, _open):
        approval = await runtime.authority.approval(fingerprint)
        counts[
            await runtime.step(Trail(trail.request_id), partial(_void, proposal_id, approval))
        ] += 1
    return counts


async def resend_reports(runtime: Runtime, since: float) -> int:
    """For a server that was restored, and has forgotten them."""

    def queue(step: Step) -> int:
        columns = tables.executions.c
        recent = select(columns.id).where(columns.started_at >= since, columns.status.in_(OUTCOMES))
        ids = step.db.scalars(recent.order_by(columns.started_at)).all()
        for execution_id in ids:
            proposal, execution = executions.with_proposal(step, execution_id)
            proposals.send_report(
                step, Report(proposal.revision.fingerprint, execution.status, execution_id)
            )
        return len(ids)

    return await runtime.step(Trail(new_id("cmd")), queue)


def _doubt_unsent(step: Step) -> int:
    """No attempt may any longer be taken for the first."""
    outbox = tables.outbox.table
    step.db.execute(update(outbox).filter_by(kind="effect", attempts=0).values(attempts=1))
    step.audit("restore", "voided")
    ids = step.db.scalars(select(tables.executions.c.id).filter_by(status="executing")).all()
    for execution_id in ids:
        executions.settle(step, *executions.with_proposal(step, execution_id), "unconfirmed", None)
    return len(ids)


def _open(step: Step) -> list[tuple[str, str]]:
    proposed, revised = tables.proposals.c, tables.revisions.c
    current = (revised.proposal_id == proposed.id) & (revised.revision == proposed.revision)
    query = select(proposed.id, revised.fingerprint).where(
        current, proposed.status.in_(proposals.OPEN)
    )
    return [(row.id, row.fingerprint) for row in step.db.execute(query)]


def _void(proposal_id: str, approval: Object, step: Step) -> str:
    """Only the server's word that it was never claimed lets us say that it did not run."""
    proposal, state = proposals.as_stored(step, proposal_id), approval.get("state")
    if state in _NEVER_CLAIMED and approval.get("reason") != "restore":
        proposals.close(step, proposal, "withdrawn", report="withdrawn")
        return "withdrawn"
    lost = Execution(
        id=approval.get("execution_id") or new_id("ex"),
        proposal_id=proposal_id,
        approval_id=approval.get("approval_id") or new_id("unknown"),
        key_hash=new_id("unknown"),
        request_hash="",
        status="executing",
        result=None,
        started_at=step.now,
        reverses=None,
        was_applied=False,
    )
    executions.settle(step, executions.begin(step, proposal, lost), lost, "unconfirmed", None)
    executions.set_referral(step, lost, _LOST)
    step.send_after_commit("alert", {"execution_id": lost.id})
    return "unconfirmed"
