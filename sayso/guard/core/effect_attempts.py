"""One attempt at an effect: send it, find out what became of an earlier send, or undo it.

The transaction that settles the execution also removes its outbox message. It locks the message
last, as every transaction of an attempt does, so that two attempts cannot deadlock.
"""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.formats.documents import Progress
from sayso.formats.report import ReportReason
from sayso.formats.states import ProposalStatus
from sayso.guard.core import executions, in_flight, outside_calls, proposals, tables
from sayso.guard.core.declarations import Action, NoResult
from sayso.guard.core.executions import Execution
from sayso.guard.core.hooks import Refuse, Run
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.storage.audit import AuditContext
from sayso.storage.outbox import GiveUp, Message, Retry
from sayso.terminal import printable

log = logging.getLogger("sayso")

_MAX_CAUSE = 400  # characters


@dataclass
class EffectAttempt:
    runtime: Runtime
    audit_context: AuditContext
    action: Action
    run: Run
    message: Message  # which this attempt has leased
    caller_waits: bool = False
    settled: Execution | None = None  # once this attempt has committed how it ended

    async def make(self) -> None:
        if "refused" in self.message.payload:
            await self._undo(self.message.payload["refused"])
        elif self.message.attempts == 1:  # a new message: from execute, or from a person's `resend`
            await self._send()
        else:
            await self._reconcile()

    async def _send(self) -> None:
        try:
            result = await self._call_send()
        except Refuse as refusal:
            if nothing_was_sent(self.message) or not await self._earlier_send_took_effect():
                await self._remember_refusal(refusal.detail)
                await self._undo(refusal.detail)
        except NoResult as why:
            await self._record(ProposalStatus.UNCONFIRMED, {"detail": str(why)})
            raise Retry(printable(str(why))[:_MAX_CAUSE]) from None
        except Exception as failure:
            await self._record(ProposalStatus.UNCONFIRMED)
            raise _no_answer(self.run, "send", failure) from None
        else:
            await self._record(ProposalStatus.EXECUTED, result)

    async def _earlier_send_took_effect(self) -> bool:
        """Find out why a repeated `send` was refused: the refusal may only mean "already done"."""
        if not self.action.optional_hook("find"):
            raise GiveUp("It was sent again and refused, maybe as a duplicate.")
        return await self._find_and_record()

    async def _remember_refusal(self, detail: str) -> None:
        """Commit the refusal by itself, so that a failing `undo` cannot lead to a second send."""
        message = self.message
        payload = {**message.payload, "refused": detail}
        is_the_latest = await self.runtime.transact(
            self.audit_context, lambda tx: tables.outbox.postpone(tx.db, message, payload=payload)
        )
        if not is_the_latest:  # our lease ran out, and whoever took over may have sent it again
            raise Retry("It was refused, but a later attempt had begun.")

    async def _undo(self, detail: str) -> None:
        try:
            await self._record(ProposalStatus.FAILED, {"detail": detail}, ReportReason.REJECTED)
        except Exception as failure:
            log.exception("Undoing %s failed.", self.run.id)
            raise Retry(f"It was refused, and undo failed ({type(failure).__name__}).") from None

    async def _reconcile(self) -> None:
        """Find out what became of an earlier attempt, and send again only if that is safe."""
        await self._record(ProposalStatus.UNCONFIRMED)  # after a crash it still reads `executing`
        if await self._find_and_record():
            return
        if await self._is_deduplicated():
            await self._send()
        elif self.action.optional_hook("find"):  # the first call may yet arrive, beside a second
            raise Retry("The other side has no record of it, and sending again could double it.")
        else:
            raise GiveUp("There was no answer, and it cannot be looked up or safely sent again.")

    async def _find_and_record(self) -> bool:
        if found := await find(self.runtime, self.action, self.run):
            await self._record(ProposalStatus.EXECUTED, found.result)
        return found is not None

    async def _is_deduplicated(self) -> bool:
        if not callable(answer := self.action.deduplicated):
            return answer
        try:
            store = self.runtime.store
            return await outside_calls.call(store, answer, self.run, self.action.timeout) is True
        except Exception as failure:
            raise _no_answer(self.run, "deduplicated", failure) from None

    async def _call_send(self) -> Any:
        if not (relay := self.action.relay):
            return await _call(self.runtime, self.action, "send", self.run)

        def renew(progress: Progress, tx: Transaction) -> None:
            executions.record_progress(tx, self.run.id, progress)
            tables.outbox.postpone(tx.db, self.message, due_at=tx.now + in_flight.LEASE)

        async with self.runtime.in_flight.leased(
            lambda progress: self.runtime.transact(self.audit_context, partial(renew, progress))
        ) as on_progress:
            send = partial(relay.send, on_progress=on_progress)
            try:
                return await outside_calls.call(self.runtime.store, send, self.run, relay.seconds)
            except Refuse as refusal:  # which speaks only of this attempt
                if nothing_was_sent(self.message):
                    raise Refuse(f"{refusal.detail} The call did not run.") from None
                raise NoResult(f"An earlier attempt may have run. Now: {refusal.detail}") from None

    async def _record(
        self, status: ProposalStatus, result: Any = None, reason: ReportReason | None = None
    ) -> None:
        """Commit the outcome, unless another worker has recorded one first."""

        def record(tx: Transaction) -> Execution | None:
            proposal, settled = proposals.lock_and_expire(tx, self.run.proposal_id), None
            if proposal.status.is_unsettled and proposal.status != status:
                execution = executions.of_locked(tx, proposal, self.run.id)
                settled = settle(tx, self.action, proposal, execution, status, result, reason)
            if status.is_unsettled:
                return None
            tables.outbox.remove(tx.db, self.message)
            return settled

        if self.caller_waits:
            self.audit_context.response = str(executions.http_status(status))
        self.settled = await self.runtime.transact(self.audit_context, record)


@dataclass(frozen=True)
class Found:
    """The other side has the effect. `result` is what it said of it, if anything."""

    result: Any


async def find(runtime: Runtime, action: Action, run: Run) -> Found | None:
    """Ask the other side for the effect, or raise `Retry` if it gives no answer.

    An empty answer, such as a search with no hits, means that the effect is not there.
    """
    try:
        answer = action.optional_hook("find") and await _call(runtime, action, "find", run)
    except Exception as failure:
        raise _no_answer(run, "find", failure) from None
    return Found(None if answer is True else answer) if answer else None


def settle(
    tx: Transaction,
    action: Action,
    proposal: Proposal,
    execution: Execution,
    status: ProposalStatus,
    result: Any,
    reason: ReportReason | None = None,
) -> Execution:
    """Record the outcome. For a failure, `undo` runs in the same transaction, and so once."""
    undo = action.optional_hook("undo")
    if status == ProposalStatus.FAILED and undo and execution.was_applied:
        tx.hooks.call(undo, execution.as_run(proposal), timeout=action.timeout)
    return executions.record_outcome(tx, proposal, execution, status, result, reason)


def nothing_was_sent(message: Message) -> bool:
    """Whether no earlier `send` for this execution can have reached the other side."""
    return message.attempts == 1 and not message.payload.get("resend")


async def _call(runtime: Runtime, action: Action, hook_name: str, run: Run) -> Any:
    hook = getattr(action.hooks, hook_name)
    return await outside_calls.call(runtime.store, hook, run, action.timeout)


def _no_answer(run: Run, hook_name: str, failure: Exception) -> Retry:
    # We log only the failure's type: an HTTP client's message may quote a URL with a secret.
    cause = f"{hook_name} got no answer ({type(failure).__name__})."
    log.warning("%s: %s", run.id, cause)
    return Retry(cause)
