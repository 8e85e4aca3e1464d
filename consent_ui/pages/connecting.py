"""The authorization endpoint: the page on which a person lets a host connect, or declines.

It is shown for every request, whatever the person has allowed before. Nothing is fetched for a
request, and nobody is redirected by one, until a person has signed in (RFC 9700 §4.11.2).
"""

from starlette.responses import RedirectResponse, Response

from authz_server.errors import OAuthError
from authz_server.oauth import authorization
from authz_server.oauth.authorization import AuthorizationRequest, ErrorRedirect
from consent_ui.request import PageRequest, SignedOut
from sayso.ids import digest


async def show(request: PageRequest) -> Response:
    try:
        asked = await _check(request)
    except SignedOut:
        if request.query and not request.destination.has_query:  # it is too long to carry along
            return request.render("connect/sign_in_first.html")
        raise
    if isinstance(asked, ErrorRedirect):
        return RedirectResponse(asked.location, 303)
    return _show_question(request, asked)


async def decide(request: PageRequest) -> Response:
    """Take the person's answer, after checking the request again, and send it to the host."""
    asked = await _check(request)
    if isinstance(asked, ErrorRedirect):
        return RedirectResponse(asked.location, 303)
    if (allow := _allows(request)) and request.form.get("shown") != _digest_of(asked):
        description = "The app or its permissions changed while that page was open. Read again."
        try:
            await request.transact(OAuthError("conflict", description).throw)  # to audit it
        except OAuthError as refusal:
            return _show_question(request, asked, refusal)
    location = await request.transact_signed_in(
        lambda tx, session: authorization.complete(tx, asked, session.person, allow=allow)
    )
    return RedirectResponse(location, 303)  # 307 would post the form on (RFC 9700 §4.12)


async def _check(request: PageRequest) -> AuthorizationRequest | ErrorRedirect:
    person = await request.transact_signed_in(lambda _, session: session.person)
    unverified_query = request.http.scope["query_string"]
    return await authorization.check(
        request.server, unverified_query, person, request.audit_context, request.requester
    )


def _allows(request: PageRequest) -> bool:
    if (decision := request.form.get("decision")) not in ("allow", "deny"):
        raise OAuthError("invalid_request", "Choose whether to connect it. Nothing was changed.")
    return decision == "allow"


def _digest_of(asked: AuthorizationRequest) -> str:
    """Return a digest of what the page shows. A host's document or the configuration may change."""
    host = asked.host
    return digest(host.client_id, host.name, asked.redirect_host, asked.resource, asked.scopes)


def _show_question(
    request: PageRequest, asked: AuthorizationRequest, refusal: OAuthError | None = None
) -> Response:
    return request.render(
        "connect/question.html",
        refusal,
        asked=asked,
        shown=_digest_of(asked),
        query=request.http.scope["query_string"].decode(),
    )
