"""The inbox, the approval page, and the decisions that it posts."""

import re

from starlette.responses import Response

from authz_server.approvals import standing, voting
from authz_server.approvals.approval import Approval
from authz_server.config import Config
from authz_server.directory.sessions import Session
from authz_server.refusal import Refusal
from authz_server.store.transaction import Tx
from consent_ui.signing_in import check_password
from consent_ui.visit import SignedOut, Visit


async def inbox(visit: Visit) -> Response:
    if not re.fullmatch("[1-9][0-9]{0,5}", number := visit.query.get("page", "1")):
        raise Refusal("invalid_request", "The page must be a number from 1 up.")
    waiting, decided = await visit.signed_in(
        lambda tx, session: (
            standing.waiting_for(tx, session.person, int(number) - 1),
            standing.decided_by(tx, session.person),
        )
    )
    return visit.render(
        "inbox.html",
        waiting=waiting[: standing.INBOX_PAGE],
        has_more=len(waiting) > standing.INBOX_PAGE,
        page=int(number),
        decided=decided,
        client_name=lambda approval: client_name(visit.server.config, approval),
    )


async def show(visit: Visit, refusal: Refusal | None = None) -> Response:
    approval_id = visit.request.path_params["id"]
    seen = await visit.signed_in(lambda tx, session: standing.of(tx, session.person, approval_id))
    return visit.render(
        "approval.html",
        refusal,
        seen=seen,
        approval=seen.approval,
        revision=seen.revision,
        client=client_name(visit.server.config, seen.approval),
        comment=visit.form.get("comment", ""),
        max_comment=voting.MAX_COMMENT,
    )


async def decide(visit: Visit) -> Response:
    try:
        approval = await _cast(visit)
    except Refusal as refusal:
        if isinstance(refusal, SignedOut) or refusal.code == "not_found":
            raise
        return await show(visit, refusal)  # as things stand now, with their comment kept
    return visit.redirect(f"/approvals/{approval.id}")


async def _cast(visit: Visit) -> Approval:
    form = visit.form
    has_retyped_password = await _confirm_password(visit)

    def cast(tx: Tx, session: Session) -> Approval:
        ballot = voting.Ballot(
            person=session.person,
            method="reauth" if has_retyped_password else "session",
            authenticated_at=int(tx.now) if has_retyped_password else session.signed_in_at,
            approval_id=visit.request.path_params["id"],
            fingerprint=form.get("fingerprint", ""),
            decision=_decision(form),
            comment=_comment(form),
        )
        return voting.cast(tx, ballot)

    return await visit.signed_in(cast)


async def _confirm_password(visit: Visit) -> bool:
    if "password" not in visit.form:
        return False
    person = await visit.signed_in(lambda _, session: session.person)
    return await check_password(visit, person.username) == person.id


def _decision(form: dict[str, str]) -> str:
    if form.get("decision") not in voting.DECISIONS:
        raise Refusal("invalid_request", "The decision must be approve, deny or revoke.")
    return form["decision"]


def _comment(form: dict[str, str]) -> str | None:
    comment = form.get("comment", "").replace("\r\n", "\n").strip()
    if len(comment) > voting.MAX_COMMENT:
        raise Refusal("invalid_request", f"A comment has at most {voting.MAX_COMMENT} characters.")
    return comment or None


def client_name(config: Config, approval: Approval) -> str:
    client = config.clients.get(approval.client_id)
    return client.name if client and client.name else approval.client_id
