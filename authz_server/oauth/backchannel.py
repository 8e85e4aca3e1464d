"""POST /bc-authorize (CIBA §7): a client asks for a person's approval."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from authz_server.approvals import asking, local_asking, requests
from authz_server.approvals.approval import Approval
from authz_server.approvals.local_asking import Place, Statement
from authz_server.config import Client
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, refusing_as, unavailable
from authz_server.oauth import details, hints, parameters, signed_request
from authz_server.oauth.request import OAuthRequest
from authz_server.oauth.tokens import ACR
from authz_server.policy.rules import METHODS
from authz_server.store.transaction import Transaction
from sayso.formats.documents import BackchannelResponse
from sayso.formats.revision import Revision
from sayso.formats.strict_json import Object

MAX_BINDING_MESSAGE = 200

_Loaded = tuple[Person | None, asking.LoadedProposal | None]


@dataclass(frozen=True)
class _Parameters:
    """A request's parameters, apart from its details, once they have been checked."""

    scope: str
    hint: hints.Hint
    binding_message: str | None
    requested_expiry: int | None
    notification_token: str | None
    pinned_key: str | None
    target: str | None
    method: str
    renews: str | None

    def ask_for(self, revision: Revision, signed: str | None, person: Person | None) -> asking.Ask:
        return asking.Ask(
            revision=revision,
            signed_revision=signed,
            named_person=person,
            named_role=self.hint.role,
            method=self.method,
            scope=self.scope,
            binding_message=self.binding_message,
            requested_expiry=self.requested_expiry,
            renews=self.renews,
        )


async def bc_authorize(request: OAuthRequest) -> Object:
    client = request.client_for("ciba")
    form = await request.compute(lambda: signed_request.parameters_of(request, client))
    _refuse_user_code(form)
    given = _Parameters(
        scope=_scope(form, client),
        hint=hints.read(request, form),
        binding_message=_binding_message(form),
        requested_expiry=_requested_expiry(form),
        notification_token=_notification_token(form, client),
        pinned_key=_pinned_key(request, form),
        target=parameters.target(form),
        method=_preferred_method(form),
        renews=form.get("sayso_renews"),
    )
    stated = await request.compute(lambda: details.read(request, client, form, given.target))
    if isinstance(stated, Statement):
        return (await _ask_for_local(request, client, given, stated)).to_json()
    return (await _ask(request, client, given, stated)).to_json()


async def _ask(
    request: OAuthRequest, client: Client, given: _Parameters, described: details.Described | None
) -> BackchannelResponse:
    from_details, signed = described or (None, None)

    def load(tx: Transaction) -> _Loaded:
        named = given.hint.queue_lookup(tx, client.tenant)
        loaded = asking.lock_and_load(tx, from_details) if from_details else None
        return named.result(), loaded

    def decide(tx: Transaction, found: _Loaded) -> BackchannelResponse:
        person, loaded = found
        given.hint.check_person(person, client.tenant)
        # A sign-in's revision names its person, so it can be made and locked only at this point.
        revision = from_details or details.sign_in(request, client, person, given.target)
        loaded = loaded or asking.lock_and_load(tx, revision)
        tx.audit_context.object_id = revision.identifier
        tx.audit_context.fingerprint = revision.fingerprint
        approval = asking.ask(tx, given.ask_for(revision, signed, person), loaded)
        return _open_request(tx, approval, given, person)

    return await request.load_and_decide(load, decide)


async def _ask_for_local(
    request: OAuthRequest, client: Client, given: _Parameters, stated: Statement
) -> BackchannelResponse:
    if given.scope != "openid":
        raise OAuthError("invalid_scope", "A local type's token is for no API. Send only openid.")

    def ask(tx: Transaction, stated: Statement) -> BackchannelResponse | Place:
        person = given.hint.queue_lookup(tx, client.tenant).result()
        given.hint.check_person(person, client.tenant)
        found = local_asking.ask(tx, given.ask_for(stated.revision, None, person), stated)
        return found if isinstance(found, Place) else _open_request(tx, found, given, person)

    answer = await request.transact(partial(ask, stated=stated))
    if isinstance(answer, Place):
        with refusing_as("invalid_authorization_details"):
            placed = await request.compute(partial(stated.at, answer))
        answer = await request.transact(partial(ask, stated=placed))
    if isinstance(answer, Place):
        raise unavailable("The proposal changed while this was being read. Try again.")
    return answer


def _open_request(
    tx: Transaction, approval: Approval, given: _Parameters, person: Person | None
) -> BackchannelResponse:
    expires_in = _expires_in(tx, approval, given.requested_expiry)
    auth_req_id = requests.open_request(
        tx,
        approval,
        expires_at=int(tx.now) + expires_in,
        named_person_id=person.id if person else None,
        scope=given.scope,
        pinned_key=given.pinned_key,
        notification_token=given.notification_token,
    )
    return BackchannelResponse(
        auth_req_id=auth_req_id,
        expires_in=expires_in,
        interval=tx.config.poll_interval,
        approval_id=approval.id,
        approval_uri=tx.config.approval_uri(approval.id),
        binding_code=approval.binding_code,
        proposal_id=approval.identifier if approval.is_local else None,
        fingerprint=approval.fingerprint if approval.is_local else None,
    )


def _scope(form: Mapping[str, str], client: Client) -> str:
    if "scope" not in form:
        raise OAuthError("invalid_request", "The parameter scope is missing. Send at least openid.")
    scope = parameters.scope(form["scope"], ["openid", *client.scopes])
    if "openid" not in scope.split():
        raise OAuthError("invalid_scope", "The scope must include openid.")
    return scope


def _refuse_user_code(form: Mapping[str, str]) -> None:
    """Refuse `user_code`, because a client that sends one believes that it is checked."""
    if "user_code" in form:
        raise OAuthError("invalid_request", "user_code is not supported.")


def _binding_message(form: Mapping[str, str]) -> str | None:
    """Return the binding message, which may be in any language.

    Only control characters are refused, since the page makes other invisible ones visible.
    """
    message = form.get("binding_message", "")
    if len(message) > MAX_BINDING_MESSAGE or "Cc" in map(unicodedata.category, message):
        raise OAuthError(
            "invalid_binding_message",
            f"binding_message must be one line of at most {MAX_BINDING_MESSAGE} characters.",
        )
    return message or None


def _requested_expiry(form: Mapping[str, str]) -> int | None:
    if "requested_expiry" not in form:
        return None
    if not re.fullmatch("[1-9][0-9]{0,17}", form["requested_expiry"]):
        raise OAuthError("invalid_request", "requested_expiry must be a positive whole number.")
    return int(form["requested_expiry"])


def _notification_token(form: Mapping[str, str], client: Client) -> str | None:
    if client.ping_url is None:
        return None
    token = form.get("client_notification_token", "")
    if len(token) > 1024 or not re.fullmatch(r"[A-Za-z0-9._~+/-]+=*", token):
        description = "A ping client sends client_notification_token: up to 1024 token characters."
        raise OAuthError("invalid_request", description)
    return token


def _pinned_key(request: OAuthRequest, form: Mapping[str, str]) -> str | None:
    """Return the thumbprint of the DPoP key that alone may redeem this request, if one is given.

    RFC 9449 §10 defines this for pushed authorization requests, and it works the same way here.
    """
    proven, stated = request.proven_key(required=False), form.get("dpop_jkt")
    if stated is not None and not re.fullmatch("[A-Za-z0-9_-]{43}", stated):
        raise OAuthError("invalid_request", "dpop_jkt must be a SHA-256 JWK thumbprint.")
    if proven and stated and proven != stated:
        raise OAuthError("invalid_request", "dpop_jkt and the DPoP proof name different keys.")
    return proven or stated


def _preferred_method(form: Mapping[str, str]) -> str:
    """Return the first known method in `acr_values`. It can only make the rule stricter."""
    known = {acr: method for method, acr in ACR.items()}
    preferred = (known[acr] for acr in form.get("acr_values", "").split() if acr in known)
    return next(preferred, METHODS[0])


def _expires_in(tx: Transaction, approval: Approval, requested: int | None) -> int:
    remaining = approval.deadline - int(tx.now)
    return min(remaining, requested or remaining)
