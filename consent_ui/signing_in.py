"""Signing in with a password, and signing out."""

import re

from starlette.responses import Response

from authz_server.directory import passwords, sessions
from authz_server.refusal import Refusal
from authz_server.store.transaction import Tx
from consent_ui.visit import Visit
from sayso import web
from sayso.ids import new_secret


async def show_form(visit: Visit) -> Response:
    return visit.render("login.html", next=_next_approval(visit.query), username="")


async def sign_in(visit: Visit) -> Response:
    username, approval_id = visit.form.get("username", ""), _next_approval(visit.form)
    try:
        person_id = await check_password(visit, username)
    except Refusal as refusal:
        return visit.render("login.html", refusal, next=approval_id, username=username[:256])

    def start_session(tx: Tx) -> str:
        sessions.end(tx, visit.secret)
        return sessions.start(tx, person_id)

    visit.secret = await visit.transact(start_session)
    return visit.redirect(f"/approvals/{approval_id}" if approval_id else "/")


async def check_password(visit: Visit, username: str) -> str:
    """The id of the person whose password the form holds."""
    password, address = visit.form.get("password", ""), web.address_of(visit.request)
    if max(len(username), len(password)) > passwords.MAX_LENGTH:
        description = f"A username or password has at most {passwords.MAX_LENGTH} characters."
        await visit.transact(Refusal("invalid_request", description).throw)
    guess = await visit.transact(lambda tx: passwords.begin_guess(tx, username, address))
    right = await guess.is_right(password)
    return await visit.transact(lambda tx: guess.settle(tx, right))


async def sign_out(visit: Visit) -> Response:
    await visit.transact(lambda tx: sessions.end(tx, visit.secret))
    visit.secret = new_secret()
    return visit.redirect("/login")


def _next_approval(parameters: dict[str, str]) -> str:
    """An id and never a URL, so that no link can use our form to lead somewhere else."""
    approval_id = parameters.get("next", "")
    return approval_id if re.fullmatch("[a-z0-9-]{1,64}", approval_id) else ""
