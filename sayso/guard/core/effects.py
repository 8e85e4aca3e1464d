"""An execution's outside call, such as an order to a supplier. It is made after the commit.

The execute transaction stores an `effect` message in the outbox, so the call survives a crash. Only
a first attempt is known to have had no effect yet. Every later one calls `find` before it sends.

This module leases the message, and gives up on it. `send_now` makes the first attempt for the
request, and `attempt_effect` makes the worker's. The steps are in `effect_attempts`.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from sayso.formats.problems import Problem
from sayso.formats.states import ProposalStatus
from sayso.guard.core import executions, in_flight, tables
from sayso.guard.core.declarations import Action
from sayso.guard.core.effect_attempts import EffectAttempt, nothing_was_sent
from sayso.guard.core.executions import Execution
from sayso.guard.core.hooks import Run
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.storage.audit import AuditContext
from sayso.storage.failures import log_failure
from sayso.storage.outbox import GiveUp, Message, Retry

DEFAULT_ATTEMPTS = 12  # with the outbox's backoff, this is about three quarters of an hour
_LEASE_MARGIN = 5
_MOST_CALLS = 4  # a later attempt may call find, deduplicated, send, and find again


class Begun(NamedTuple):
    """What a transaction that began an execution has committed. The effect's message is last."""

    proposal: Proposal
    execution: Execution
    messages: list[Message]


async def send_now(
    runtime: Runtime, action: Action, begun: Begun, *, caller_waits: bool = True
) -> Execution | None:
    """Make the first attempt at an effect. Return the execution, if that attempt settled it.

    With `caller_waits`, the attempt's audit rows hold the HTTP status that the caller will get.
    """
    *reports, stored = begun.messages
    audit_context = _audit_context_for(stored)

    # This is not part of the execute transaction, so that after a crash between the two the worker
    # knows that nothing was sent. Whoever settles or refers an execution has taken or removed its
    # message first, so an execution whose message is still new is as that transaction left it.
    def take(tx: Transaction) -> EffectAttempt | None:
        message = tables.outbox.take_new(tx.db, stored, tx.now, _lease_seconds(action, calls=1))
        if message is None:
            return None
        run = begun.execution.as_run(begun.proposal)
        return EffectAttempt(runtime, audit_context, action, run, message, caller_waits)

    async def make(attempt: EffectAttempt, message: Message) -> None:
        async with _referring_last_failure(runtime, audit_context, action, message):
            await attempt.make()

    await runtime.deliver(reports)
    with suppress(Problem):  # the execution has begun, and the worker will go on with it
        if attempt := await runtime.transact(audit_context, take):
            handler = replace(runtime.outbox_handlers["effect"], deliver=partial(make, attempt))
            await runtime.outbox_worker({"effect": handler}).attempt(attempt.message)
            return attempt.settled
    return None


async def send_in_flight(
    runtime: Runtime, action: Action, begun: Begun, place: in_flight.Place, seconds: float
) -> Execution | None:
    """Start a relayed call, and wait up to `seconds` for it. If it takes longer, it goes on."""
    call = place.start(send_now(runtime, action, begun, caller_waits=False))
    await asyncio.wait([call], timeout=seconds)
    if not call.done() or call.cancelled():
        return None
    if failure := call.exception():  # the execution has begun, so the caller must be told of it
        log_failure(f"Relaying {action.name}", failure)
        return None
    return call.result()


async def attempt_effect(runtime: Runtime, message: Message) -> None:
    """Make one attempt at an effect whose message a worker has taken."""
    audit_context = _audit_context_for(message)
    action = runtime.actions.get(message.payload["action"])
    async with _referring_last_failure(runtime, audit_context, action, message):
        if action is None:
            raise Retry("This process does not know the action.")
        if run := await runtime.transact(audit_context, lambda tx: _lease(tx, action, message)):
            await EffectAttempt(runtime, audit_context, action, run, message).make()


def _audit_context_for(message: Message) -> AuditContext:
    return AuditContext(message.payload.get("request_id", message.id))


@asynccontextmanager
async def _referring_last_failure(
    runtime: Runtime, audit_context: AuditContext, action: Action | None, message: Message
) -> AsyncIterator[None]:
    """Refer the execution to a person if the block fails, and no attempt is to follow."""
    try:
        yield
    except Exception as failure:
        attempts = action.max_attempts if action else DEFAULT_ATTEMPTS
        if message.attempts < attempts and not isinstance(failure, GiveUp):
            raise
        why = str(failure) if isinstance(failure, Retry | GiveUp) else type(failure).__name__
        if audit_context.response:  # a caller waits, and this is what it will be told
            audit_context.response = str(executions.http_status(ProposalStatus.UNCONFIRMED))
        await runtime.transact(audit_context, lambda tx: _give_up(tx, message, why))


def _lease(tx: Transaction, action: Action, message: Message) -> Run | None:
    """Lease the message for as long as the attempt can take, or remove it if nothing is to do."""
    proposal, execution = executions.lock_with_proposal(tx, message.payload["execution_id"])
    seconds = _lease_seconds(action, calls=1 if nothing_was_sent(message) else _MOST_CALLS)
    if not tables.outbox.postpone(tx.db, message, due_at=tx.now + seconds):
        raise Retry("A later attempt has begun, so this one is no longer the first.")
    if not execution.status.is_unsettled or execution.referral:
        tables.outbox.remove(tx.db, message)
        return None
    if action.relay and "refused" not in message.payload:
        _check_upstream_is_as_approved(action, proposal)
    return execution.as_run(proposal)


def _lease_seconds(action: Action, *, calls: int) -> float:
    """A relayed call gets a short lease, which it renews while it runs."""
    return in_flight.LEASE if action.relay else calls * action.timeout + _LEASE_MARGIN


def _check_upstream_is_as_approved(action: Action, proposal: Proposal) -> None:
    """A gateway that was restarted may now reach another URL, or act as someone else."""
    if action.policy_for(proposal.revision) != proposal.revision.policy:
        raise GiveUp("Its upstream or its tool has changed since, so it cannot be sent again.")


def _give_up(tx: Transaction, message: Message, why: str) -> None:
    proposal, execution = executions.lock_with_proposal(tx, message.payload["execution_id"])
    if execution.status.is_unsettled and not execution.referral:
        if execution.status == ProposalStatus.EXECUTING:
            executions.record_outcome(tx, proposal, execution, ProposalStatus.UNCONFIRMED, None)
        executions.refer_to_person(tx, execution, why)
        tx.audit("execution", "referred", why)
    tables.outbox.remove(tx.db, message)
