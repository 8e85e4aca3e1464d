"""Executing an approved proposal, at most once. `_execute` lists the seven steps."""

from contextlib import suppress
from functools import partial
from typing import NoReturn

from sayso.formats.documents import ClaimVerdict, ExecutionDocument
from sayso.formats.problems import Problem
from sayso.formats.report import OUTCOMES
from sayso.formats.revision import REVERSES, Revision
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.guard.core import (
    decisions,
    effects,
    executions,
    headers,
    in_flight,
    limits,
    pinned_votes,
    proposals,
)
from sayso.guard.core.authentication import check_unexpired
from sayso.guard.core.declarations import Action
from sayso.guard.core.executions import Execution
from sayso.guard.core.http import Answer, json_answer
from sayso.guard.core.operations import access, changing_terms
from sayso.guard.core.operations import execute_checks as checks
from sayso.guard.core.operations.execute_checks import Attempt, TermsChanged
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.transaction import Replayed, Requester, Transaction
from sayso.ids import new_id


async def execute(action: Action, request: GuardRequest) -> Answer:
    """Execute the proposal that the request names. Nothing before step 5 claims the approval."""
    if not action.relay:
        return await _execute(action, request, None)
    with request.runtime.in_flight.place(action.scope, request.credential.party) as place:
        return await _execute(action, request, place)


async def _execute(action: Action, request: GuardRequest, place: in_flight.Place | None) -> Answer:
    """Take the seven steps. A gateway's action has a `place` among the calls in flight."""
    runtime = request.runtime
    # 1. The token and its DPoP proof have been checked, by `dispatch.authenticate_and_admit`.
    #    The first transaction below also admits the request, unless that was done there.
    # 2. Read the idempotency key, the revision in If-Match and the proposal's id.
    attempt = Attempt.read(action, request)
    try:
        # 3. If the key was used before, answer as that request was answered. Every transaction
        #    below begins with `checks.lock_unexecuted_proposal`, which raises `Replayed` then.
        # 4. Check that the proposal is open, is what the token is for, and still holds today.
        proposal = await _check_before_claiming(attempt)
        if place:
            place.check()
        # 5. Claim the approval at the server. No transaction is open, so no lock waits for that.
        verdict = await _claim(attempt, proposal)
        # 6. In one transaction: check again under locks, spend the approval, and call `apply`.
        #    The approval is claimed, so this goes ahead even if the caller has left.
        execution, messages = await runtime.commit(
            request.audit_context,
            partial(_spend_and_apply, attempt, verdict.comment),
            requester=Requester(request.credential.party),
        )
    except Replayed as earlier:
        return _answer(attempt, earlier.result, headers.REPLAYED)
    if not action.optional_hook("send"):
        answer = _answer(attempt, execution)
        answer.afterwards = partial(runtime.deliver, messages)  # the report to the server
        return answer
    # 7. Call `send`, record its outcome, and report that to the server. An effect that failed is
    #    answered 201 too: the execution was created, and its `status` says how it ended.
    begun = effects.Begun(proposal, execution, messages)
    if place:
        seconds = in_flight.seconds_to_hold(request.http, request.body)
        settled = await effects.send_in_flight(runtime, action, begun, place, seconds)
    else:
        settled = await effects.send_now(runtime, action, begun)
    return _answer(attempt, settled or await _read_again(request, execution))


async def read(action: Action, request: GuardRequest) -> Answer:
    def look_up(tx: Transaction) -> ExecutionDocument:
        if not (execution := executions.find(tx, id=request.http.path_params["id"])):
            raise Problem("not-found", "There is no such execution.")
        proposal = access.lock_readable(tx, action, request, execution.proposal_id)
        return execution.document(passed=proposal.is_passed)

    return json_answer((await request.transact(look_up)).to_json())


async def _check_before_claiming(attempt: Attempt) -> Proposal:
    """Make steps 3 and 4, so that a request which cannot succeed does not claim the approval."""
    proposal, difference = await attempt.request.transact(partial(_look_for_difference, attempt))
    return await _act_on_difference(attempt, proposal, difference) if difference else proposal


def _look_for_difference(
    attempt: Attempt, tx: Transaction
) -> tuple[Proposal, Revision | Problem | None]:
    """Return the proposal, with today's revision or refusal if it cannot run as approved."""
    proposal = checks.lock_approved_proposal(tx, attempt)
    try:
        with tx.hooks.savepoint(keep=False):
            checks.check_terms_are_unchanged(tx, attempt, proposal)
        checks.reserve_limits_again(tx, attempt, proposal)
    except TermsChanged as change:
        return proposal, change.today
    except Problem as over_a_limit:
        return proposal, over_a_limit
    return proposal, None


async def _act_on_difference(
    attempt: Attempt, proposal: Proposal, difference: Revision | Problem
) -> Proposal:
    """Revise or withdraw the proposal, and raise. Return it only if the difference has gone."""
    request = attempt.request

    def revise_if_still_different(tx: Transaction) -> Proposal:
        latest = checks.lock_approved_proposal(tx, attempt)
        try:
            with tx.hooks.savepoint(keep=False):
                checks.check_terms_are_unchanged(tx, attempt, latest)
        except TermsChanged as change:
            raise checks.revise_or_withdraw(tx, attempt, latest, change, difference) from None
        checks.reserve_limits_again(tx, attempt, latest)
        return latest

    # We ask the server before revising: a revocation must end the proposal, not be revised away.
    await decisions.refresh(request.runtime, request.audit_context, proposal)
    if await request.transact(
        lambda tx: changing_terms.changes_so_far(tx, proposal), read_only=True
    ):
        await changing_terms.wait_a_second()  # this exposes a timestamp in the terms
    return await request.transact(revise_if_still_different)


async def _claim(attempt: Attempt, proposal: Proposal) -> ClaimVerdict:
    """Have the server move the approval to `claimed`, or refuse for the reason that it gives."""
    request, pinned = attempt.request, attempt.action.pinned
    try:
        verdict = await request.runtime.issuer_client.claim(
            request.credential.presented, with_votes=bool(pinned)
        )
    except Problem:
        # A concurrent request may have executed meanwhile. Then this raises `Replayed` or
        # `already-executed`, which is a truer answer than the server's outage.
        await request.transact(lambda tx: checks.lock_unexecuted_proposal(tx, attempt))
        raise
    if not verdict.active:
        await request.transact(lambda tx: _refuse_unclaimed(tx, attempt, verdict))  # always raises
    # The server may let agents write this type's details, and then the token's fingerprint is the
    # agent's word. Only the verdict's fingerprint shows that a revision of ours was approved.
    if verdict.fingerprint != (request.token.details or {}).get("fingerprint"):
        raise Problem("token-mismatch")
    if pinned:
        approval_id, issuer = str(request.token.approval_id), request.runtime.issuer
        pinned_votes.check(pinned, verdict.votes, proposal.revision, approval_id, issuer)
    return verdict


def _refuse_unclaimed(tx: Transaction, attempt: Attempt, verdict: ClaimVerdict) -> NoReturn:
    """Raise the refusal for a failed claim, and close the proposal if its approval was revoked."""
    proposal, reason = checks.lock_unexecuted_proposal(tx, attempt), verdict.reason
    if reason in OUTCOMES:
        raise Problem("already-executed", "The authorization server has its outcome.")
    if reason == ApprovalState.SUPERSEDED:
        raise access.revision_changed(proposal)
    if reason == ApprovalState.EXPIRED:
        raise Problem("approval-expired")
    if reason in ("token_expired", "invalid_token"):
        raise Problem("invalid-token", "The authorization server does not accept it.")
    checks.check_revision_is_the_approved_one(attempt, proposal)
    if proposal.status.is_open:
        # A concurrent request may hold an earlier claim. Closing the proposal under its lock stops
        # that request too, and so makes our answer true.
        report = ApprovalState.WITHDRAWN if verdict.stopped else None
        proposals.close(
            tx, proposal, ProposalStatus.REVOKED, report=report, comment=verdict.comment
        )
    why = verdict.model_dump(include={"reason", "comment"}, exclude_none=True)
    if reason == ApprovalState.CLAIMED:  # a person stopped it after an earlier claim
        why["reason"] = ApprovalState.REVOKED
    raise Problem("approval-revoked", **why)


def _spend_and_apply(attempt: Attempt, comment: str | None, tx: Transaction) -> Execution:
    """Make step 6. If this transaction rolls back, nothing has been spent or applied."""
    request, action = attempt.request, attempt.action
    proposal = checks.lock_approved_proposal(tx, attempt)
    try:
        # This is the one savepoint around `describe` that is kept, and only if every check passes.
        # Rolling it back would release the rows that `describe` locked, before `apply` uses them.
        with tx.hooks.savepoint(keep=True):
            checks.check_terms_are_unchanged(tx, attempt, proposal)
            checks.reserve_limits_again(tx, attempt, proposal)
            check_unexpired(request.token, request.runtime.clock())  # the locks may have taken time
    except TermsChanged as change:
        raise checks.revise_or_withdraw(tx, attempt, proposal, change) from None
    execution = Execution(
        id=new_id("ex"),
        proposal_id=proposal.id,
        approval_id=str(request.token.approval_id),
        key_hash=attempt.key_hash(proposal),
        request_hash=attempt.request_hash,
        started_at=tx.now,
        reverses=proposal.revision.terms.get(REVERSES),
        progress={} if action.relay else None,
    )
    if action.optional_hook("send"):
        tx.audit_context.response = None  # the HTTP status depends on step 7, whose row holds it
    proposal = executions.spend_approval(tx, proposal, execution, comment)
    if action.limits:
        limits.spend(tx, proposal.id)
    result = tx.hooks.call(action.hooks.apply, execution.as_run(proposal), timeout=action.timeout)
    if not executions.find(tx, id=execution.id):  # SQL can roll back without the store's knowing
        raise RuntimeError("apply has rolled back the guard's transaction. Raise Refuse instead.")
    if not action.optional_hook("send"):
        return executions.record_outcome(tx, proposal, execution, ProposalStatus.EXECUTED, result)
    executions.add_effect_to_outbox(tx, action.name, execution, request.http.id)
    return execution


async def _read_again(request: GuardRequest, execution: Execution) -> Execution:
    # The execution has begun, so an outage here must not be answered as if it had not.
    with suppress(Problem):
        return await request.transact(lambda tx: executions.get(tx, execution.id), read_only=True)
    return execution


def _answer(attempt: Attempt, execution: Execution, extra: dict[str, str] | None = None) -> Answer:
    sent = {"Location": attempt.uri_of(execution), **(extra or {})}
    status = executions.http_status(execution.status)
    return json_answer(execution.document().to_json(), status, sent)
