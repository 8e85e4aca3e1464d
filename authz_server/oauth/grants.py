"""POST /oauth/token: the CIBA grant and client credentials. See also `host_grants`."""

from functools import partial
from typing import Any, ClassVar

from authlib.oauth2.rfc6749 import BaseGrant, TokenEndpointMixin, UnsupportedGrantTypeError

from authz_server.approvals import redeeming
from authz_server.approvals.redeeming import Granted, Poll, Undecided
from authz_server.approvals.requests import LoadedRequest
from authz_server.config import Client, Config
from authz_server.errors import OAuthError
from authz_server.oauth import host_grants, parameters
from authz_server.oauth.client_auth import Authenticator, Caller
from authz_server.oauth.request import OAuthRequest
from authz_server.oauth.tokens import TokenBuilder
from authz_server.store.throttle import Throttle
from authz_server.store.transaction import Transaction
from sayso.formats.prefer import seconds_to_wait
from sayso.formats.strict_json import Object
from sayso.oauth_client import CIBA_GRANT

MAX_WAIT = 30  # CIBA §10.1


async def token(authenticator: Authenticator, request: OAuthRequest) -> Object:
    request.required("grant_type")
    try:
        grant = authenticator.get_token_grant(request.form_request)
    except UnsupportedGrantTypeError:
        grant = None
    if not isinstance(grant, _Grant | host_grants.HostGrant):
        supported = ", ".join(each.GRANT_TYPE for each in offered(request.config))
        raise OAuthError("unsupported_grant_type", f"The grant types are: {supported}.")
    return await grant.respond(request)


class _Grant(BaseGrant[Caller, None], TokenEndpointMixin[Caller, None]):
    """Authlib picks the grant. Its hooks cannot await, so the work is in `respond`."""

    async def respond(self, request: OAuthRequest) -> Object:
        raise NotImplementedError


class ClientCredentialsGrant(_Grant):
    """Issues a token for the client's registered scopes, which never allows execution."""

    GRANT_TYPE: ClassVar[str] = "client_credentials"

    async def respond(self, request: OAuthRequest) -> Object:
        client = request.client_for("client_credentials")
        builder = _token_builder(request, client)
        if "authorization_details" in request.form:
            description = "Details need a person's approval. Send them to /bc-authorize."
            raise OAuthError("invalid_authorization_details", description)
        resources = request.config.resources_for(client)
        resource = parameters.choose_target(parameters.target(request.form), resources)
        scope = parameters.scope(request.form.get("scope", " ".join(client.scopes)), client.scopes)
        tokens = Throttle("tokens", (request.caller.id,), client.tokens_per_minute, 60)

        def count_and_audit(tx: Transaction) -> int:
            tokens.count(tx)  # each token has an audit row of its own
            return _audit_issue(tx, builder, resource)

        return builder.for_client(resource, scope, await request.transact(count_and_audit))


class CibaGrant(_Grant):
    """Answers a poll: with a token, with a refusal, or after waiting for the decision."""

    GRANT_TYPE: ClassVar[str] = CIBA_GRANT

    async def respond(self, request: OAuthRequest) -> Object:
        client = request.client_for("ciba")
        auth_req_id = request.required("auth_req_id")
        builder = _token_builder(request, client)
        target = parameters.target(request.form)
        details = await request.compute(lambda: parameters.details(request.form))
        poll = Poll(request.caller.id, auth_req_id, builder.thumbprint, target, details)
        wait = preferred_wait(request)
        load = partial(redeeming.lock_and_load, poll=poll)

        def decide(
            tx: Transaction, loaded: LoadedRequest | None, *, paced: bool = True
        ) -> tuple[Granted | Undecided, int]:
            outcome = redeeming.redeem(tx, poll, loaded)
            if isinstance(outcome, Granted):
                tx.audit_context.person_id = outcome.subject.person.id
                _audit_issue(tx, builder, outcome.approval.resource)
            elif paced:
                redeeming.check_pace(tx, outcome, wait)
            return outcome, int(tx.now)

        outcome, now = await request.load_and_decide(load, decide)
        if (
            isinstance(outcome, Undecided)
            and wait
            and await _wait_for_decision(request, outcome, wait)
        ):
            outcome, now = await request.load_and_decide(load, partial(decide, paced=False))
        if isinstance(outcome, Undecided):
            raise OAuthError("authorization_pending", "Nobody has decided yet.", routine=True)
        return builder.for_approval(outcome, now)


def offered(config: Config) -> dict[type[BaseGrant[Caller, None]], list[Any]]:
    """Return the grants that the server offers, each with its Authlib extensions."""
    for_hosts = host_grants.GRANTS if config.connectors else {}
    return {CibaGrant: [], ClientCredentialsGrant: [], **for_hosts}


def _token_builder(request: OAuthRequest, client: Client) -> TokenBuilder:
    return TokenBuilder(
        request.config, request.caller.id, request.proven_key(required=not client.bearer_tokens)
    )


def _audit_issue(tx: Transaction, builder: TokenBuilder, resource: str) -> int:
    credential = builder.thumbprint or "bearer"
    tx.audit("token", "issued", resource, token_id=builder.token_id, credential=credential)
    return int(tx.now)


def preferred_wait(request: OAuthRequest) -> int:
    """Return how many seconds the client asks us to hold its poll (RFC 7240 §4.3).

    A client must opt in, because some stock clients give up after five seconds.
    """
    return seconds_to_wait(request.http.headers.getlist("Prefer"), at_most=MAX_WAIT)


async def _wait_for_decision(request: OAuthRequest, undecided: Undecided, wait: int) -> bool:
    """Wait for a decision. Return False if the client left, since its token would be lost."""
    seconds = min(wait, undecided.request.expires_at - request.server.clock())
    keys = [undecided.request.approval_id]
    return await request.server.wakeups.wait(keys, seconds, request.requester)
