"""The endpoint from which page.js gets a passkey challenge, just before it submits a form."""

from starlette.responses import JSONResponse, Response

from authz_server.directory import invitations, passkeys, sessions
from authz_server.directory.people import Person
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui import ticks
from consent_ui.request import PageRequest
from consent_ui.signin import ceremonies
from sayso.formats import votes
from sayso.formats.strict_json import Object


async def challenge(request: PageRequest) -> Response:
    """Return a ceremony's options. They grant nothing: the form's handler checks the signature."""
    form = request.form
    match form.get("ceremony"):
        case "sign-in":
            options = ceremonies.authentication_options(request, ceremonies.SIGN_IN, [])
        case "vouch":
            options = await _options_for_own_passkeys(request, ceremonies.INVITE)
        case "vote":
            about = (form.get(name, "") for name in ("approval_id", "fingerprint", "decision"))
            options = await _options_for_own_passkeys(request, votes.subject(*about))
        case "together":
            subject = ticks.subject(request, ticks.read(form))
            options = await _options_for_own_passkeys(request, subject)
        case "enrol":
            options = await _options_for_invitee(request, form.get("invitation", ""))
        case _:
            raise OAuthError("invalid_request", "The ceremony is unknown.")
    return JSONResponse(options)


async def _options_for_own_passkeys(request: PageRequest, subject: Object) -> Object:
    own = await request.transact_signed_in(
        lambda tx, session: passkeys.list_for(tx, session.person.id)
    )
    return ceremonies.authentication_options(request, subject, [each.id for each in own])


async def _options_for_invitee(request: PageRequest, secret: str) -> Object:
    def look_up(tx: Transaction) -> tuple[Person, list[str]]:
        session = sessions.find(tx, request.cookie_secret)
        invitee = invitations.check_can_accept(tx, invitations.find(tx, secret), session)
        last_user_id = request.browser.person_id if request.browser else None
        return invitee, passkeys.ids_to_exclude(tx, invitee, last_user_id)

    return ceremonies.registration_options(request, *await request.transact(look_up))
