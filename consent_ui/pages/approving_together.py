"""What the page for approving together posts: one vote for each ticked request."""

from dataclasses import replace
from functools import partial

from starlette.responses import Response

from authz_server.approvals import fatigue, together, voting
from authz_server.approvals.approval import Approval, add_to_audit_context, note_attempt_on
from authz_server.approvals.voting import Assurance, Ballot
from authz_server.directory.sessions import Session
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui import ticks
from consent_ui.destination import Destination
from consent_ui.pages import together as page
from consent_ui.request import OutOfDateForm, PageRequest, SignedOut
from consent_ui.signin import ceremonies


async def approve(request: PageRequest) -> Response:
    """Approve each ticked request that still can be, and go to the page that says which were."""
    ticked = ticks.read(request.form)
    same_page = f"/together?{ticks.query(ticked, by=request.form.get('by', ''))}"
    if "recount" in request.form:  # the button of a browser without JavaScript
        return request.redirect(same_page)
    request.destination = Destination.parse(f"{same_page}&{page.UNRECORDED}=1") or Destination()
    try:
        await request.transact_signed_in(partial(_vote_on_each, request, ticked))
    except SignedOut:
        raise
    except OutOfDateForm:
        return request.redirect(request.destination.path)
    except OAuthError as refusal:
        return await page.show(request, refusal)
    return request.redirect(f"/together/result?{ticks.query(ticked)}")


def _vote_on_each(
    request: PageRequest, ticked: ticks.Ticks, tx: Transaction, session: Session
) -> None:
    """Cast the votes. The locks are on the person, the passkey and the approvals, in that order."""
    assurance = _assurance(request, ticked, tx, session)
    batch = together.lock_and_view(tx, session.person, ticked)
    if batch.beyond_limit:
        description = "Those requests are larger than 1 MiB in all. Nothing was decided."
        raise OAuthError("invalid_request", description)
    for unseen in sorted(ticked.keys() - {it.approval.id for it in batch.views}):
        with together.own_audit_context(tx):
            note_attempt_on(tx, unseen)
            tx.audit_unless_repeated("consent", "not_found", "in a batch")
    # Approving locks a run of denials, so all batches take those in one order.
    for approval in sorted((it.approval for it in batch.views), key=fatigue.lock_order):
        own = _with_salt(assurance, ticks.salt(request, approval.id))
        fingerprint, step = ticked[approval.id]
        ballot = Ballot(
            session.person, own, approval.id, fingerprint, "approve", None, step, len(ticked)
        )
        _cast_or_audit_refusal(tx, approval, ballot)


def _assurance(
    request: PageRequest, ticked: ticks.Ticks, tx: Transaction, session: Session
) -> Assurance:
    if "credential" not in request.form:
        how = session.authentication
        return Assurance("session", how.amr, session.signed_in_at, how.passkey_id)
    subject = ticks.subject(request, ticked)
    signed = ceremonies.lock_passkey_and_verify(tx, request, subject, session.person)
    return Assurance("passkey", "pop", int(tx.now), signed.passkey.id, signed.evidence)


def _with_salt(assurance: Assurance, salt: str) -> Assurance:
    """Add to a signed assurance the salt that proves one approval to be among those signed for."""
    if assurance.evidence is None:
        return assurance
    return replace(assurance, evidence={**assurance.evidence, "salt": salt})


def _cast_or_audit_refusal(tx: Transaction, approval: Approval, ballot: Ballot) -> None:
    """Cast one vote. A refusal comes before any write, so it leaves the others as they are."""
    with together.own_audit_context(tx):
        add_to_audit_context(tx, approval)
        try:
            _check_is_allowed(approval)
            voting.cast(tx, ballot)
        except OAuthError as refusal:
            tx.audit_unless_repeated("consent", refusal.code, refusal.description)


def _check_is_allowed(approval: Approval) -> None:
    if not together.allows(approval):
        raise OAuthError("access_denied", "This request must be decided on its own page.")
