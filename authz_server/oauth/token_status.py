"""POST /oauth/introspect and /oauth/revoke."""

from authz_server.approvals import revoking
from authz_server.config import Resource
from authz_server.directory import connections
from authz_server.directory.connections import LiveConnection
from authz_server.oauth import host_grants, tokens
from authz_server.oauth.request import OAuthRequest
from authz_server.store.prepared import Pending
from authz_server.store.transaction import Transaction
from sayso.formats.access_token import AccessToken, TokenKind
from sayso.formats.connections import ActiveConnectorToken, audience_at
from sayso.formats.states import ApprovalState
from sayso.formats.strict_json import Object


async def introspect(request: OAuthRequest) -> Object:
    """Say whether a token is active (RFC 7662). This spends nothing, so it is not a claim."""
    token = tokens.recognise(request.config, request.required("token"))
    if token and token.kind == TokenKind.CONNECTOR:
        return await _introspect_connector_token(request, token)

    def look_up(tx: Transaction) -> Object:
        # §2.2: a token that is not this caller's business is inactive, with no reason given.
        is_theirs = token and request.caller.id in (token.client_id, token.audience)
        is_active = token and is_theirs and revoking.lock_and_check_active(tx, token)
        answer = described(token) if token and is_active else None
        tx.audit_context.token_id = token.id if token else None
        tx.audit_unless_repeated("introspect", "active" if answer else "inactive")
        return answer or {"active": False}

    return await request.transact(look_up)


async def _introspect_connector_token(request: OAuthRequest, token: AccessToken) -> Object:
    """Answer the token's resource, with one read and no lock.

    The resource asks on each call, and audits that call itself. So only a refusal gets a row here.
    """
    is_resource = isinstance(request.caller.registration, Resource)
    is_theirs = is_resource and token.audience == audience_at(request.caller.id)

    def decide(tx: Transaction, loaded: Pending[LiveConnection | None]) -> Object:
        live = loaded.result()
        if not live or not is_theirs or token.expires_at <= tx.now:
            context = tx.audit_context
            context.token_id, context.object_id = token.id, token.connection_id
            context.tenant, context.person_id = token.tenant, token.subject
            tx.audit_unless_repeated("introspect", "inactive", token.client_id)
            return {"active": False}
        connections.note_use(tx, live.connection)
        answer = ActiveConnectorToken(
            active=True,
            sub=live.person.id,
            tenant=live.person.tenant,
            scope=" ".join(each for each in live.scopes if each in token.scopes),
            executor=live.connectors.executor,
            connection=live.connection.via,
        )
        return described(token) | answer.to_json()

    return await request.load_and_decide(
        lambda tx: connections.queue_live(tx, token.connection_id or ""), decide
    )


def described(token: AccessToken) -> Object:
    """Return the introspection response for an active token."""
    return {"active": True, "token_type": tokens.token_type(token.thumbprint), **token.claims}


async def revoke(request: OAuthRequest) -> Object:
    """Revoke an access token or an `auth_req_id` (RFC 7009).

    Only the answer `state: revoked` promises that the action will never run.
    """
    if request.caller.is_host:
        return await host_grants.revoke(request)
    presented = request.required("token")
    token = tokens.recognise(request.config, presented)

    def take_back(tx: Transaction) -> Object:
        # A revoked approval has an audit row of its own. A token that has none has only this row.
        is_news = token and not token.approval_id and revoking.lock_and_check_active(tx, token)
        if token:
            approval = revoking.revoke_token(tx, request.caller.id, token)
        else:
            approval = revoking.revoke_request(tx, request.caller.id, presented)
        audit = tx.audit if is_news else tx.audit_unless_repeated
        audit("revoke", approval.state if approval else "no-approval")
        if approval is None:
            return {}
        if approval.may_have_begun:
            warning = "No more tokens or claims, but execution may already have begun."
            return {"state": ApprovalState.CLAIMED, "stopped": True, "detail": warning}
        return {"state": approval.state}

    return await request.transact(take_back)
