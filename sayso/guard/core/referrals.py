"""Referrals: an effect that the worker cannot confirm goes to a person, who settles it."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal, get_args

from sqlalchemy import select

from sayso.formats.report import ReportReason
from sayso.formats.revision import Revision
from sayso.formats.states import ProposalStatus
from sayso.guard.core import executions, outside_calls, tables
from sayso.guard.core.declarations import Action
from sayso.guard.core.effect_attempts import Found, find, settle
from sayso.guard.core.executions import Execution
from sayso.guard.core.hooks import Run, Unconfirmed
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.ids import new_id
from sayso.storage.audit import AuditContext
from sayso.storage.outbox import Message, Retry

log = logging.getLogger("sayso")

Resolution = Literal["executed", "failed", "resend"]

ALERT_TIMEOUT = 10
MAX_LISTED = 10_000
MAX_NAME, MAX_NOTE = 100, 350


async def list_unconfirmed(runtime: Runtime) -> list[Unconfirmed]:
    """List the effects whose outcome is not known, the oldest first."""
    return await runtime.transact(AuditContext(new_id("cmd")), _unconfirmed, read_only=True)


async def alert(runtime: Runtime, message: Message) -> None:
    """Deliver an `alert` message: log the referral, and call the adopter's `alert`."""
    audit_context, execution_id = AuditContext(message.id), message.payload["execution_id"]
    for case in await runtime.transact(audit_context, lambda tx: _unconfirmed(tx, id=execution_id)):
        log.error("%s %s needs a person: %s", case.action, case.id, case.referral)
        if hook := runtime.options.alert:
            try:
                await outside_calls.call(runtime.store, hook, case, ALERT_TIMEOUT)
            except Exception as failure:
                raise Retry(f"The alert failed ({type(failure).__name__}).") from None
            await runtime.transact(audit_context, lambda tx: _audit_alert(tx, execution_id))


async def resolve(
    runtime: Runtime, execution_id: str, resolution: Resolution, by: str, note: str
) -> str:
    """Settle a referred execution as a person says, and return its status afterwards."""
    _check_wording(resolution, by, note)
    audit_context = AuditContext(new_id("cmd"))

    def load(tx: Transaction) -> tuple[Action, Run]:
        proposal, execution = _lock_referred(tx, execution_id)
        if resolution == "resend" and not execution.was_applied:  # it may never have been approved
            raise ValueError("This was lost in a restore, and cannot be sent. Propose it anew.")
        if not (action := runtime.actions.get(proposal.revision.type)):
            raise ValueError(f"This guard does not declare {proposal.revision.type}.")
        return action, execution.as_run(proposal)

    def overrule(found: Found, tx: Transaction) -> None:
        proposal, execution = _lock_referred(tx, execution_id)
        settle(tx, action, proposal, execution, ProposalStatus.EXECUTED, found.result)
        tx.audit("execution", "resolved-found", f"{by}: {note}")

    def decide(tx: Transaction) -> None:
        proposal, execution = _lock_referred(tx, execution_id)
        tx.audit("execution", f"resolved-{resolution}", f"{by}: {note}")
        if resolution == "resend":
            executions.clear_referral(tx, execution)
            payload = {"execution_id": execution_id, "action": action.name, "resend": True}
            tx.add_to_outbox("effect", payload)
        else:
            status, failure = ProposalStatus(resolution), "A person found that it did not happen."
            result = {"detail": failure} if resolution == "failed" else None
            settle(tx, action, proposal, execution, status, result, ReportReason.RESOLVED)

    action, run = await runtime.transact(audit_context, load)
    found = await _look_once_more(runtime, action, run)
    await runtime.transact(audit_context, partial(overrule, found) if found else decide)
    settled = await runtime.transact(audit_context, lambda tx: executions.get(tx, execution_id))
    return settled.status.value


async def _look_once_more(runtime: Runtime, action: Action, run: Run) -> Found | None:
    """Look for the effect. If there is no answer, the person's word stands."""
    with suppress(Retry):
        return await find(runtime, action, run)
    return None


def _check_wording(resolution: str, by: str, note: str) -> None:
    if resolution not in get_args(Resolution):
        raise ValueError(f"A resolution is one of: {', '.join(get_args(Resolution))}.")
    for name, text, most in (("by", by, MAX_NAME), ("note", note, MAX_NOTE)):
        if not text.strip() or len(text) > most or not text.isprintable():
            raise ValueError(f"Give '{name}' as one line of 1 to {most} characters.")


def _lock_referred(tx: Transaction, execution_id: str) -> tuple[Proposal, Execution]:
    if not execution_id.isprintable() or not executions.find(tx, id=execution_id):
        raise ValueError("There is no such execution.")
    proposal, execution = executions.lock_with_proposal(tx, execution_id)
    if not execution.status.is_unsettled:
        raise ValueError(f"It is already {execution.status}.")
    if not execution.referral:  # a send may be under way, which would make any answer untrue
        raise ValueError("The worker is still trying to confirm it. Wait until it needs a person.")
    return proposal, execution


def _audit_alert(tx: Transaction, execution_id: str) -> None:
    executions.lock_with_proposal(tx, execution_id)
    tx.audit("execution", "alerted", execution_id)


def _unconfirmed(tx: Transaction, **which: str) -> list[Unconfirmed]:
    ran, proposed, revised = tables.executions, tables.proposals, tables.revisions
    current = (revised.c.proposal_id == proposed.c.id) & (revised.c.revision == proposed.c.revision)
    rows = tx.db.execute(
        select(ran.c.id, ran.c.started_at, ran.c.referral, revised.c.document)
        .filter_by(status=ProposalStatus.UNCONFIRMED, **which)
        .join_from(ran, proposed)
        .join(revised, current)
        .order_by(ran.c.started_at)
        .limit(MAX_LISTED)
    )
    return [
        Unconfirmed(
            id=row.id,
            action=revision.type,
            tenant=revision.tenant,
            proposal_id=revision.identifier,
            title=revision.title_in("en"),
            started_at=datetime.fromtimestamp(row.started_at, UTC),
            referral=row.referral,
        )
        for row in rows
        for revision in [Revision.restore(row.document)]
    ]
