"""Casting a vote: the only way to `approved`. Only the consent UI may import this."""

from dataclasses import dataclass

from sqlalchemy import bindparam, delete, func, insert, select

from authz_server.approvals import advancing, approver_view, fatigue, states
from authz_server.approvals.approval import IS_OF_PROPOSAL, Approval, votes_on
from authz_server.approvals.approver_view import ApproverView
from authz_server.approvals.progress import StepProgress, evaluate
from authz_server.directory.people import Person
from authz_server.errors import OAuthError
from authz_server.policy.rules import strength
from authz_server.store.prepared import Pending, Prepared
from authz_server.store.tables import approvals, votes
from authz_server.store.transaction import Transaction
from sayso.formats.report import OUTCOMES
from sayso.formats.states import ApprovalState
from sayso.formats.strict_json import Object

DECISIONS = ("approve", "deny", "changes", "revoke")
MAX_COMMENT = 1000
FREE_CHANGES = 3  # of one proposal. Each further request for changes counts as a denial.

_ADD = Prepared(insert(votes))
_REMOVE = Prepared(delete(votes).where(*(it == bindparam(it.name) for it in votes.primary_key)))
_TIMES_SENT_BACK = Prepared(
    select(func.count().label("times")).where(IS_OF_PROPOSAL, approvals.c.changes_requested)
)


@dataclass(frozen=True)
class Assurance:
    """How a person has shown, for this one vote, who they are."""

    method: str
    amr: str
    authenticated_at: int
    passkey_id: str | None = None
    evidence: Object | None = None


@dataclass(frozen=True)
class Ballot:
    person: Person
    assurance: Assurance
    approval_id: str
    fingerprint: str  # of the revision that their page showed
    decision: str
    comment: str | None
    step: int | None = None  # the one that their page showed as open
    batch_size: int | None = None  # how many requests they ticked, if they approved it together


def cast(tx: Transaction, ballot: Ballot) -> Approval:
    """Lock the approval, record the person's decision, and return the approval as it then is."""
    view = approver_view.lock_and_view(tx, ballot.person, ballot.approval_id)
    _check_page_showed_this_revision(view, ballot)
    _check_request_for_changes(view, ballot)
    if _is_repeat(view, ballot):  # it adds no vote, but a changed policy may need no more
        return _advance_or_approve(tx, view.approval)
    decide = {"approve": _approve, "deny": _deny, "changes": _deny, "revoke": _revoke}
    return decide[ballot.decision](tx, view, ballot)


def _approve(tx: Transaction, view: ApproverView, ballot: Ballot) -> Approval:
    step = _open_step(view)
    _check_page_showed_this_step(step, ballot)
    _check_may_approve(view)
    _check_assurance(step, ballot.assurance)
    _record(tx, view, ballot)
    return _advance_or_approve(tx, view.approval)


def _advance_or_approve(tx: Transaction, approval: Approval) -> Approval:
    cast = votes_on(tx, approval)
    if approval.state != ApprovalState.PENDING or not evaluate(approval, cast, tx.now).is_complete:
        return advancing.follow_votes(tx, approval, cast)
    fatigue.note_approval(tx, approval)
    now = int(tx.now)
    deadline = min(now + approval.valid_for, approval.not_after)
    return states.move(tx, approval, ApprovalState.APPROVED, approved_at=now, deadline=deadline)


def _deny(tx: Transaction, view: ApproverView, ballot: Ballot) -> Approval:
    """Deny the approval, or ask for changes. A no is always safe, so a session is enough."""
    if view.approval.state != ApprovalState.PENDING:
        return _revoke(tx, view, ballot)  # a colleague was quicker, and a no still stops it
    if not view.progress.may_deny(view.person):
        raise _for_someone_else()
    _record(tx, view, ballot)
    why = {"comment": ballot.comment, "changes_requested": ballot.decision == "changes"}
    return states.move(tx, view.approval, ApprovalState.DENIED, **why)


def _revoke(tx: Transaction, view: ApproverView, ballot: Ballot) -> Approval:
    _check_is_an_approver(view)
    if view.approval.state == ApprovalState.REVOKED and not ballot.comment:
        return view.approval  # it is as they wish, and no words of theirs are lost
    _check_can_be_stopped(view)
    _record(tx, view, ballot)
    return states.revoke(tx, view.approval, "approver", ballot.comment)


def _is_repeat(view: ApproverView, ballot: Ballot) -> bool:
    """Return whether the ballot only repeats this person's last vote, as a double tap does.

    A no is final, so it stands over an earlier yes. A yes stands for as long as it counts. Denying
    and revoking say the same, but a request for changes says something else.
    """
    refusals = [vote for vote in view.votes if vote.is_refusal]
    own = (vote for vote in (*refusals, *view.valid_votes) if vote.person.id == ballot.person.id)
    last = next(own, None)
    return (
        last is not None
        and last.is_refusal == (ballot.decision != "approve")
        and (last.decision == "changes") == (ballot.decision == "changes")
        and ballot.comment in (None, last.comment)
    )


def _check_page_showed_this_revision(view: ApproverView, ballot: Ballot) -> None:
    if ballot.fingerprint != view.approval.fingerprint:
        raise OAuthError("conflict", "That page showed another revision. Nothing was decided.")


def _check_request_for_changes(view: ApproverView, ballot: Ballot) -> None:
    if ballot.decision != "changes":
        return
    if not view.approval.can_be_changed:
        raise OAuthError("invalid_request", "A sign-in cannot be changed. Approve it or deny it.")
    if not ballot.comment:
        raise OAuthError("invalid_request", "Write what should change. Nothing was decided.")


def _open_step(view: ApproverView) -> StepProgress:
    if not (step := view.progress.open_step):
        raise OAuthError(
            "conflict", "This is no longer waiting for a decision. Nothing was changed."
        )
    return step


def _check_page_showed_this_step(step: StepProgress, ballot: Ballot) -> None:
    """Keep someone with two roles from deciding a later step than the one that they meant to."""
    if ballot.step not in (None, step.number):
        raise OAuthError("conflict", "This has moved to another step. Nothing was decided.")


def _check_may_approve(view: ApproverView) -> None:
    if view.progress.approved_in_another_step(view.person):
        description = "You approved another step of this, so this one is for someone else."
        raise OAuthError("access_denied", description)
    if not view.may_decide:
        raise _for_someone_else()


def _for_someone_else() -> OAuthError:
    return OAuthError("access_denied", "This request is for someone else to decide.")


def _check_assurance(step: StepProgress, assurance: Assurance) -> None:
    if strength(assurance.method) >= strength(step.method):
        return
    if step.method == "passkey":
        raise OAuthError("access_denied", "Approving this needs a passkey. Nothing was decided.")
    raise OAuthError("access_denied", "Confirm that it is you first. Nothing was decided.")


def _check_is_an_approver(view: ApproverView) -> None:
    if not view.approval.admits(view.person):
        raise OAuthError("access_denied", "You are no longer an approver of this request.")


def _check_can_be_stopped(view: ApproverView) -> None:
    """Refuse a no that can change nothing, in words that say whether the action may have run."""
    if view.may_revoke:
        return
    approval = view.approval
    is_claimed = approval.state == ApprovalState.CLAIMED
    if is_claimed and approval.is_local and not approval.stopped:
        return  # no page offers this, but a no that lost the race belongs in the record
    if is_claimed and approval.stopped and not approval.is_local:
        description = "This had already been stopped. Nothing was changed."
    elif approval.may_have_begun or approval.state in OUTCOMES:
        description = "It is too late to revoke this. Nothing was changed."
    elif approval.state == ApprovalState.SUPERSEDED or approval.changes_requested:
        description = "This revision will never run, but you have not stopped the one after it."
    elif approval.state == ApprovalState.EXPIRED:
        description = "This request has run out of time. You have not stopped any later one."
    else:
        description = "This had already ended, and will never run. Nothing was changed."
    raise OAuthError("conflict", description)


def _record(tx: Transaction, view: ApproverView, ballot: Ballot) -> None:
    """Store and audit the vote. A denial also counts towards pausing the client."""
    approval, (step, role) = view.approval, _step_and_role(view)
    key = {"approval_id": approval.id, "person_id": ballot.person.id, "decision": ballot.decision}
    # This replaces a vote that no longer counts, or has another comment. The audit log keeps both.
    _REMOVE.queue(tx.db, **key)
    _ADD.queue(
        tx.db,
        **key,
        step=step,
        batch_size=ballot.batch_size,
        role=role,
        policy_version=approval.policy_version,
        fingerprint=approval.fingerprint,
        **vars(ballot.assurance),
        cast_at=tx.now,
        comment=ballot.comment,
    )
    tx.audit_context.client_id = approval.client_id  # whom this vote, and its outcome, answers
    how = f"role={role or '-'} method={ballot.assurance.method}"
    how += f" step={step}" if approval.steps else ""
    how += f" together={ballot.batch_size}" if ballot.batch_size else ""
    tx.audit("vote", ballot.decision, how, credential=ballot.assurance.passkey_id)
    if ballot.decision == "deny" or (
        ballot.decision == "changes" and queue_changes_count_as_denial(tx, approval).result()
    ):
        fatigue.note_denial(tx, approval)


def _step_and_role(view: ApproverView) -> tuple[int, str | None]:
    """Return where the person votes: in the open step, or for a no in the first that is theirs."""
    person, step = view.person, view.progress.open_step
    if step and view.may_decide:
        return step.number, step.role_of(person)
    theirs = (
        (each.number, role)
        for each in view.progress.steps
        for role in (each.role, each.escalates_to)
        if role in person.roles
    )
    return next(theirs, (1, None))


def queue_changes_count_as_denial(tx: Transaction, approval: Approval) -> Pending[bool]:
    """Queue reading whether the proposal was sent back so often that once more is a denial."""
    counted = _TIMES_SENT_BACK.queue(tx.db, **approval.proposal_key)
    return counted.map(lambda rows: rows[0].times >= FREE_CHANGES)
