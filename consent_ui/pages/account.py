"""The account page: a person's passkeys, sessions, connections and devices with notifications."""

from collections.abc import Callable
from urllib.parse import urlencode

from starlette.responses import Response

from authz_server.approvals import disconnecting, fatigue
from authz_server.directory import connections, passkeys, push_subscriptions, sessions
from authz_server.directory.connections import Connection
from authz_server.directory.sessions import Session
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui.request import PageRequest, SignedOut
from sayso.formats.connections import caller_id
from sayso.formats.strict_json import Object


async def show(request: PageRequest, refusal: OAuthError | None = None) -> Response:
    def load(tx: Transaction, session: Session) -> Object:
        person = session.person
        subscriptions = push_subscriptions.list_for(tx, [person.id])
        held_here = (each for each in subscriptions if each.is_held_by(request.push_secret))
        paused_until, _ = fatigue.pauses_in_force(tx, caller_id(person.id))
        return {
            "current": session,
            "passkeys": passkeys.list_for(tx, person.id),
            "sessions": sessions.list_for(tx, person),
            "subscriptions": subscriptions,
            "subscribed_here": next(held_here, None),
            "connections": connections.list_for(tx, person.id),
            "connections_paused_until": paused_until,
            "just_disconnected": _own_ended_connection(tx, person.id, request.query.get("ended")),
        }

    return request.render(
        "account.html",
        refusal,
        **await request.transact_signed_in(load),
        offers_push=request.config.push.enabled,
        has_providers=bool(request.config.providers),
        just_subscribed="subscribed" in request.query,
        just_enrolled="enrolled" in request.query,
        max_name=passkeys.MAX_NAME,
    )


async def change(request: PageRequest) -> Response:
    """Rename or remove the passkey that the form names, or end what else it names.

    No passkey is asked for: this gives no access, and the passkey may be on a lost phone.
    """
    form = request.form

    def change_own(tx: Transaction, session: Session) -> None:
        person_id = session.person.id
        if "expects_another" in form:
            _check_another_remains(tx, person_id, form.get("passkey", ""))
        if "rename" in form:
            passkeys.rename(tx, person_id, form["rename"], form.get("name", ""))
        if "passkey" in form:
            passkeys.remove(tx, person_id, form["passkey"])
        if "session" in form:
            sessions.end_by_id(tx, person_id, form["session"])
        if "end_other_sessions" in form:
            sessions.end_others(tx, session)
        if "subscription" in form:
            which = {"person_id": person_id, "id": form["subscription"]}
            push_subscriptions.stop(tx, "its person stopped it", **which)
        if "connection" in form:
            _end_connection(tx, person_id, form["connection"])

    ended = "?" + urlencode({"ended": form["connection"]}) if "connection" in form else ""
    return await change_or_show_refusal(request, change_own, then=f"/account{ended}")


async def change_or_show_refusal(
    request: PageRequest, work: Callable[[Transaction, Session], None], then: str
) -> Response:
    """Do the work and go to the page `then`, or show the account page with the refusal."""
    try:
        await request.transact_signed_in(work)
    except OAuthError as refusal:
        if isinstance(refusal, SignedOut) or refusal.status >= 500:
            raise
        return await show(request, refusal)
    return request.redirect(then)


def _end_connection(tx: Transaction, person_id: str, unverified_id: str) -> None:
    """End the connection if it is this person's. One that has gone already is as they wish."""
    if unverified_id in connections.ids_not_ended(tx, person_id):
        disconnecting.end_and_revoke(tx, unverified_id, "person")


def _own_ended_connection(
    tx: Transaction, person_id: str, unverified_id: str | None
) -> Connection | None:
    """Return the connection only if it is theirs and has ended, so that no link can claim that."""
    found = connections.find(tx, unverified_id) if unverified_id else None
    return found if found and found.person_id == person_id and found.ended_at else None


def _check_another_remains(tx: Transaction, person_id: str, passkey_id: str) -> None:
    """Refuse to remove the last passkey from a page that listed more, and so gave no warning."""
    if [each.id for each in passkeys.list_for(tx, person_id)] == [passkey_id]:
        raise OAuthError("conflict", "That is now your only passkey, so it was not removed.")
