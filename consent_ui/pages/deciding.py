"""What the approval page posts: a decision, or a pause of the agent."""

import re
from functools import partial

from starlette.responses import Response

from authz_server.approvals import approver_view, fatigue, voting
from authz_server.approvals.approval import Approval, votes_on
from authz_server.approvals.voting import Assurance
from authz_server.directory.sessions import Session
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui import drafts
from consent_ui.destination import Destination
from consent_ui.drafts import Draft
from consent_ui.pages import approval as page
from consent_ui.pages import place
from consent_ui.request import OutOfDateForm, PageRequest, SignedOut
from consent_ui.signin import ceremonies
from consent_ui.signin.login import check_password
from sayso.formats import votes


async def decide(request: PageRequest) -> Response:
    """Record the posted decision: approve, deny, ask for changes or revoke."""
    _prepare_for_failure(request)
    try:
        has_retyped_password = await _check_retyped_password(request)
        onward = await request.transact_signed_in(partial(_vote, request, has_retyped_password))
    except OutOfDateForm:
        if not drafts.is_by_signed_in_person(request):
            raise
        return request.redirect(_own_page(request))  # which shows their draft
    except OAuthError as refusal:
        if isinstance(refusal, SignedOut) or refusal.code == "not_found":
            raise
        return await page.show(request, refusal)  # the current state, with their comment kept
    drafts.discard(request)
    return request.redirect(onward)


async def pause(request: PageRequest) -> Response:
    """Pause the approval's agent. That decides nothing, so the comment stays in its box."""

    def lock_and_pause(tx: Transaction, session: Session) -> None:
        view = approver_view.lock_and_view(tx, session.person, request.http.path_params["id"])
        fatigue.pause_by_approver(tx, view.approval, view.person)

    _prepare_for_failure(request)
    await request.transact_signed_in(lock_and_pause)
    return request.redirect(_own_page(request))


def _prepare_for_failure(request: PageRequest) -> None:
    """Keep what was typed, and have any sign-in lead back to the approval's page."""
    drafts.keep(request)
    request.destination = Destination.parse(_own_page(request)) or Destination()


def _own_page(request: PageRequest) -> str:
    path = f"/approvals/{request.http.path_params['id']}?{page.list_query(request)}"
    return path.removesuffix("?")


async def _check_retyped_password(request: PageRequest) -> bool:
    """Return whether an approving form holds the person's password. A wrong one is refused.

    The form sends it with a denial too, which must not fail for a password that it never needed.
    """
    if "password" not in request.form or request.form.get("decision") != "approve":
        return False
    person = await request.transact_signed_in(lambda _, session: session.person)
    return await check_password(request, person.username, then=lambda _, it: it) == person.id


def _vote(
    request: PageRequest, has_retyped_password: bool, tx: Transaction, session: Session
) -> str:
    """Cast the posted vote, and return the path of the page to show after it."""
    here = place.read(request.query)
    ballot = _ballot(request, has_retyped_password, tx, session)
    approval = voting.cast(tx, ballot)
    if not _moves_on(request, approval) or not _is_on_record(tx, ballot, approval):
        return _own_page(request)
    onward = place.next_path(tx, session.person, here, approval.id, **{page.DECIDED: approval.id})
    return onward or _own_page(request)


def _moves_on(request: PageRequest, approval: Approval) -> bool:
    """Return whether the next request follows this decision.

    Only a pressed button asks for that, so a program that posts the form gets the same page back.
    A customer has a shop to go back to, and someone whose "no" may have come too late must see it.
    """
    client = request.config.clients.get(approval.proposer)
    goes_back = approval.role is None and client is not None and client.return_url is not None
    may_have_run = approval.stopped or approval.was_voided_by_a_restore
    return request.query.get(page.THEN) == "next" and not (goes_back or may_have_run)


def _is_on_record(tx: Transaction, ballot: voting.Ballot, approval: Approval) -> bool:
    """Return whether the next page can name this decision.

    A needless "no" leaves no vote, and a request for changes that came too late has only revoked.
    """
    if ballot.decision == "changes" and not approval.changes_requested:
        return False
    return ballot.decision == "approve" or any(
        vote.is_refusal and vote.person.id == ballot.person.id for vote in votes_on(tx, approval)
    )


def _ballot(
    request: PageRequest, has_retyped_password: bool, tx: Transaction, session: Session
) -> voting.Ballot:
    """Return the posted vote, with the strongest proof of identity that came with it."""
    approval_id, fingerprint = request.http.path_params["id"], request.form.get("fingerprint", "")
    decision, comment = _checked(Draft.posted(request))
    if "credential" in request.form:
        subject = votes.subject(approval_id, fingerprint, decision)
        signed = ceremonies.lock_passkey_and_verify(tx, request, subject, session.person)
        assurance = Assurance("passkey", "pop", int(tx.now), signed.passkey.id, signed.evidence)
    elif has_retyped_password:
        assurance = Assurance("reauth", "pwd", int(tx.now))
    else:
        method = "reauth" if session.is_fresh_for(approval_id, tx.now) else "session"
        how = session.authentication
        assurance = Assurance(method, how.amr, session.signed_in_at, how.passkey_id)
    return voting.Ballot(
        session.person, assurance, approval_id, fingerprint, decision, comment, _step_shown(request)
    )


def _step_shown(request: PageRequest) -> int | None:
    """Return the number of the step that the page showed as open. Only a chain's form has one."""
    if (posted := request.form.get("step")) is None:
        return None
    if not re.fullmatch("[0-9]{1,3}", posted):
        raise OAuthError("invalid_request", "The step must be a number.")
    return int(posted)


def _checked(posted: Draft) -> tuple[str, str | None]:
    """Return the decision and its comment, or refuse them."""
    if posted.decision not in voting.DECISIONS:
        raise OAuthError(
            "invalid_request", "The decision must be changes, approve, deny or revoke."
        )
    if len(comment := posted.comment.strip()) > voting.MAX_COMMENT:
        raise OAuthError(
            "invalid_request", f"A comment has at most {voting.MAX_COMMENT} characters."
        )
    return posted.decision, comment or None
