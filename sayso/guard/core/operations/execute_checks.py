"""Steps 2 to 4 of execute: what the guard checks by itself, before the claim and again after it."""

from dataclasses import dataclass
from typing import NoReturn, Self

from pydantic import BaseModel, Field

from sayso.formats.problems import Problem
from sayso.formats.report import ReportReason
from sayso.formats.revision import Revision
from sayso.formats.states import ProposalStatus
from sayso.guard.core import executions, headers, limits, proposals, revisions
from sayso.guard.core.arguments import ByModel
from sayso.guard.core.declarations import Action
from sayso.guard.core.executions import Execution
from sayso.guard.core.hooks import Refuse, problem_for, pseudonym
from sayso.guard.core.operations import access, changing_terms
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.revisions import ProposalInput
from sayso.guard.core.transaction import Replayed, Transaction
from sayso.ids import digest
from sayso.storage.locks import lock

_REASON_FOR_PROBLEM = {
    "amount-over-limit": ReportReason.OVER_LIMIT,
    "terms-keep-changing": ReportReason.TERMS_KEEP_CHANGING,
}


class ExecuteBody(BaseModel):
    """The proposal's id, and nothing else: execute has no argument to tamper with."""

    proposal: str = Field(min_length=1, max_length=255)


@dataclass(frozen=True)
class Attempt:
    """One request to execute a proposal."""

    action: Action
    request: GuardRequest
    proposal_id: str
    if_match: list[str]
    idempotency_key: str

    @classmethod
    def read(cls, action: Action, request: GuardRequest) -> Self:
        if (key := request.idempotency_key()) is None:
            raise Problem("idempotency-key-missing")
        if_match, body = headers.if_match(request.http), request.json()
        if isinstance(named := body.get("proposal"), str):  # a refusal is audited under its id too
            request.audit_context.object_id = request.audit_context.object_id or named[:255]
        proposal_id = ByModel(ExecuteBody).read(body).model_dump()["proposal"]
        return cls(action, request, proposal_id, if_match, key)

    @property
    def request_hash(self) -> str:
        return digest(self.action.name, self.proposal_id, self.if_match)

    def key_hash(self, proposal: Proposal | None) -> str:
        """Hash the idempotency key together with its client and its person.

        An execution token names no such person, so it is the person of the token's proposal.
        """
        caller, person = self.request.caller, pseudonym(self.request.caller.on_behalf_of)
        if proposal and access.token_is_for(self.request, proposal):
            person = proposal.person
        return headers.key_hash_for(person, "execute", caller, self.idempotency_key)

    def uri_of(self, execution: Execution) -> str:
        return f"{self.request.runtime.resource}{self.action.executions_path}/{execution.id}"


class TermsChanged(Exception):
    """`describe` no longer gives what was approved. `today` is its new revision, or its refusal."""

    def __init__(self, today: Revision | Problem) -> None:
        self.today = today


def lock_approved_proposal(tx: Transaction, attempt: Attempt) -> Proposal:
    """Lock the proposal, and refuse unless it is open at the revision that the token is for."""
    proposal = lock_unexecuted_proposal(tx, attempt)
    _check_is_open(proposal)
    check_revision_is_the_approved_one(attempt, proposal)
    access.check_not_in_shadow_mode(attempt.action)
    return proposal


def lock_unexecuted_proposal(tx: Transaction, attempt: Attempt) -> Proposal:
    """Lock the key and the proposal, expire it if it is due, and refuse if it has been executed."""
    # Locks are always taken in this order: key, then proposal. The person is not known until the
    # proposal is read, so the first lock covers this client's key for all its people.
    token = attempt.request.token
    lock(tx.db, "key", token.tenant, token.client_id, attempt.idempotency_key)
    if proposal := proposals.lock(tx, attempt.proposal_id):
        proposal = proposals.expire_if_due(tx, proposal)
    key_hash = attempt.key_hash(proposal)
    earlier = executions.find_of_key_or_proposal(tx, key_hash, attempt.proposal_id)
    if earlier and earlier.key_hash == key_hash:
        _replay(tx, attempt, earlier)
    if proposal is None:
        raise proposals.not_found()
    _check_token_is_for(attempt, proposal)
    if earlier:
        raise Problem("already-executed", execution_uri=attempt.uri_of(earlier))
    return proposal


def _replay(tx: Transaction, attempt: Attempt, execution: Execution) -> NoReturn:
    """Answer as the request that first used this idempotency key was answered."""
    if execution.request_hash != attempt.request_hash:
        raise Problem("idempotency-key-reused")
    is_recent = tx.now < execution.started_at + attempt.action.timeout
    if execution.status == ProposalStatus.EXECUTING and is_recent and not attempt.action.relay:
        raise Problem("request-in-progress")
    tx.audit_context.response = str(executions.http_status(execution.status))
    tx.audit("execution", "replayed", execution.id)
    raise Replayed(execution)


def _check_token_is_for(attempt: Attempt, proposal: Proposal) -> None:
    request, revision = attempt.request, proposal.revision
    if (revision.type, revision.tenant) != (attempt.action.name, request.token.tenant):
        raise proposals.not_found()
    if request.token.details is None:
        if proposal.person not in (None, pseudonym(request.caller.on_behalf_of)):
            raise proposals.not_found()
        raise Problem("approval-required")
    if not access.token_is_for(request, proposal):
        raise Problem("token-mismatch")


def _check_is_open(proposal: Proposal) -> None:
    if proposal.status == ProposalStatus.EXPIRED:
        raise Problem("approval-expired", "The proposal has expired.")
    if not proposal.status.is_open:
        comment = {"comment": proposal.comment} if proposal.comment else {}
        cause = f"The proposal is {proposal.status}."
        raise Problem("approval-revoked", cause, reason=proposal.status, **comment)


def check_revision_is_the_approved_one(attempt: Attempt, proposal: Proposal) -> None:
    approved = attempt.request.token.details or {}
    access.check_if_match(proposal, attempt.if_match)
    if approved.get("revision") != proposal.revision.revision:
        raise access.revision_changed(proposal)
    if approved.get("fingerprint") != proposal.revision.fingerprint:
        raise Problem("token-mismatch")


def check_terms_are_unchanged(tx: Transaction, attempt: Attempt, proposal: Proposal) -> None:
    """Call `describe` again, and raise `TermsChanged` unless it gives the approved revision."""
    try:
        given = ProposalInput.stored_in(attempt.action, proposal)
        draft = revisions.describe(tx, given)
        revision = revisions.next_revision(tx, attempt.request.runtime, proposal, given, draft)
    except Refuse as refusal:
        raise TermsChanged(problem_for(refusal)) from None
    except Problem as problem:
        raise TermsChanged(problem) from None
    if revision:
        raise TermsChanged(revision)


def revise_or_withdraw(
    tx: Transaction,
    attempt: Attempt,
    proposal: Proposal,
    change: TermsChanged,
    moments_ago: Revision | Problem | None = None,
) -> Problem:
    """Store today's terms as the next revision, and return the refusal that tells the caller.

    If the API refuses today, or the new terms keep changing or are over a limit, withdraw the
    proposal instead. `moments_ago` is what an earlier `describe` in this request gave.
    """
    if isinstance(change.today, Problem):
        return _withdraw_because(tx, proposal, change.today)
    runtime, given = attempt.request.runtime, ProposalInput.stored_in(attempt.action, proposal)
    described = [each for each in (moments_ago, change.today) if isinstance(each, Revision)]
    try:
        changing_terms.check_can_settle(tx, proposal, described)
        revised = revisions.supersede(tx, runtime, proposal, given, change.today)
    except Problem as problem:
        return _withdraw_because(tx, proposal, problem)
    changing_terms.count_change(tx, attempt.action, proposal)
    return access.revision_changed(revised)


def _withdraw_because(tx: Transaction, proposal: Proposal, problem: Problem) -> Problem:
    reason = _REASON_FOR_PROBLEM.get(problem.name, ReportReason.REFUSED)
    problem.data["proposal_status"] = proposals.withdraw(tx, proposal, reason).status
    return problem


def reserve_limits_again(tx: Transaction, attempt: Attempt, proposal: Proposal) -> None:
    """Find room under the limits again, if the proposal's amount was released.

    That happens when an earlier approval of it expires while the proposal stays open.
    """
    if attempt.action.limits and not limits.is_reserved(tx, proposal.id):
        amounts = limits.lock_and_check(tx, attempt.action.limits, proposal.revision)
        limits.reserve(tx, proposal.revision, amounts)
