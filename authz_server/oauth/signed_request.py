"""Signed backchannel requests (CIBA §7.1.1)."""

import json
from collections.abc import Mapping

from authz_server.config import Client
from authz_server.errors import OAuthError, refusing_as
from authz_server.oauth.request import OAuthRequest
from sayso.body_limits import MAX_LARGE_BYTES
from sayso.errors import Invalid
from sayso.formats import jose
from sayso.formats.single_use import SingleUse
from sayso.ids import digest

MAX_LIFETIME = 3600

_TEXT_PARAMETERS = (
    *("scope", "login_hint", "id_token_hint", "login_hint_token", "binding_message", "user_code"),
    *("acr_values", "client_notification_token", "resource", "audience", "dpop_jkt"),
    "sayso_renews",
)
_PARAMETERS = (*_TEXT_PARAMETERS, "requested_expiry", "authorization_details")


def parameters_of(request: OAuthRequest, client: Client) -> Mapping[str, str]:
    """Return the parameters from the `request` JWT if there is one, or else from the form."""
    with refusing_as("invalid_request"):
        if "request" not in request.form:
            if client.signed_requests:
                raise Invalid("This client is registered to sign its requests.")
            return request.form
        if any(name in request.form for name in _PARAMETERS):
            raise Invalid("With a signed request, every parameter goes inside it.")
        return _as_form(_verify(request, client))


def _verify(request: OAuthRequest, client: Client) -> jose.Claims:
    unverified = jose.parse(request.form["request"], "The signed request", MAX_LARGE_BYTES)
    unverified.check_type("oauth-authz-req+jwt", "jwt", None)
    claims = unverified.verify(client.keys)
    claims.expect("iss", request.caller.id)
    if not {request.config.issuer, f"{request.config.issuer}/"} & set(claims.audiences()):
        raise claims.fault("must have the issuer in 'aud'")
    claims.time("iat")
    expires_at = claims.check_lifetime(request.server.clock())
    if expires_at - claims.time("nbf") > MAX_LIFETIME:
        raise claims.fault(f"must have 'exp' within {MAX_LIFETIME} seconds of 'nbf'")
    once = SingleUse(digest("request", request.caller.id, claims.text("jti")), expires_at)
    request.spend_once(once, OAuthError("invalid_request", "The signed request was used before."))
    return claims


def _as_form(claims: jose.Claims) -> dict[str, str]:
    form = {}
    for name in _PARAMETERS:
        value = claims.members.get(name, "")
        if not isinstance(value, str):
            if name in _TEXT_PARAMETERS:
                raise claims.fault(f"needs '{name}' as text")
            value = json.dumps(value)
        if value:
            form[name] = value
    return form
