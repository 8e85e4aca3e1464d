"""Signing in through a company's or a site's OpenID Connect provider."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from starlette.responses import RedirectResponse, Response

from authz_server.directory import federation
from authz_server.directory.federation import SignInFailure
from authz_server.directory.provider_claims import ProviderClaims
from authz_server.directory.sessions import Authentication
from authz_server.errors import OAuthError
from authz_server.integrations import Provider
from authz_server.store.transaction import Transaction
from consent_ui.request import PageRequest
from consent_ui.signin import nonces
from consent_ui.signin.login import recall_destination, remember_destination
from consent_ui.signin.provider_client import LoginAttempt, ProviderClient
from consent_ui.signin.provider_http import error_in

Clients = Mapping[str, ProviderClient]


async def begin(clients: Clients, request: PageRequest) -> Response:
    """Redirect the browser to the provider."""
    name, client = _provider(clients, request)
    back_to = remember_destination(request)
    may_reauth = client.provider.reauth and request.destination.approval_id
    mode = "reauth" if may_reauth and "reauth" in request.query else "sign-in"
    state_nonce = nonces.issue(request, [name, mode, back_to])
    attempt = _login_attempt(request, name, mode, back_to, state_nonce)
    try:
        async with _calling(client, request):
            url = await client.authorization_url(attempt, switch_account="switch" in request.query)
    except OAuthError as refusal:
        return _show_failure(request, name, mode, refusal)
    return RedirectResponse(url, 303)


async def finish(clients: Clients, request: PageRequest) -> Response:
    """Handle the provider's callback: check `state`, redeem the code, and start a session."""
    name, client = _provider(clients, request)
    mode, back_to, state_nonce = [*request.query.get("state", "").split("~", 2), "", ""][:3]
    # It can only be one of our pages, so it is safe to offer even if the state proves too old.
    request.destination = recall_destination(request, back_to)
    purpose = [name, mode, back_to]
    try:
        # The state is bound to this browser, so nobody can finish their sign-in in a victim's.
        await request.transact(lambda tx: nonces.spend(tx, request, purpose, state_nonce))
        attempt = _login_attempt(request, name, mode, back_to, state_nonce)
        async with _calling(client, request):
            claims = await client.redeem(attempt, _code(request), request.query.get("iss"))
        reauth_for = request.destination.approval_id if mode == "reauth" else ""
        how = Authentication("fed", provider=name, reauth_for=reauth_for or None)
        request.cookie_secret = await request.transact(
            partial(_start_session, request, client.provider, claims, how)
        )
    except OAuthError as refusal:
        return _show_failure(request, name, mode, refusal)
    if claims.groups is None and client.provider.roles:
        return request.render("roles_unknown.html", provider=client.provider)
    return request.redirect(request.destination.path)


def _code(request: PageRequest) -> str:
    """Return the callback's code, or raise with its error (RFC 6749 §4.1.2.1)."""
    if code := request.query.get("code"):
        return code
    description = "Your sign-in provider did not sign you in."
    said = error_in(request.query) or "no code and no error"
    raise SignInFailure(description, f"The browser came back with {said}.")


def _start_session(
    request: PageRequest,
    provider: Provider,
    claims: ProviderClaims,
    how: Authentication,
    tx: Transaction,
) -> str:
    person = federation.lock_identity_and_admit(tx, provider, claims)
    return request.start_session(tx, person.id, how)


@asynccontextmanager
async def _calling(client: ProviderClient, request: PageRequest) -> AsyncIterator[None]:
    """Hold a place among the calls to the provider, and record a failure of what is done there."""
    try:
        async with client.calls.place(request.requester):
            yield
    except SignInFailure as failure:
        await request.transact(
            partial(federation.refuse, provider=client.provider, failure=failure)
        )


def _show_failure(request: PageRequest, name: str, mode: str, refusal: OAuthError) -> Response:
    """Say what failed, with ways to go on that all lead back to the destination."""
    return request.render(
        "provider_failure.html", refusal, sso=f"/sso/{name}", is_reauth=mode == "reauth"
    )


def _provider(clients: Clients, request: PageRequest) -> tuple[str, ProviderClient]:
    if (name := request.http.path_params["provider"]) not in clients:
        raise OAuthError("not_found", "There is no such page.", routine=True)
    return name, clients[name]


def _login_attempt(
    request: PageRequest, name: str, mode: str, back_to: str, state_nonce: str
) -> LoginAttempt:
    """Derive the attempt from its `state` and the browser's cookie, so that nothing is stored."""
    return LoginAttempt(
        # Each provider has its own redirect URI, against mix-up attacks (RFC 9700 §4.4.2).
        redirect_uri=f"{request.config.issuer}/consent/sso/{name}/callback",
        state=f"{mode}~{back_to}~{state_nonce}",
        nonce=nonces.derive(request, "nonce", state_nonce),
        verifier=nonces.derive(request, "verifier", state_nonce),
        fresh_since=nonces.expiry(state_nonce) - nonces.LIFETIME if mode == "reauth" else None,
    )
