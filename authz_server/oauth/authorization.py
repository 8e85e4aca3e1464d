"""The authorization request of the code flow (RFC 6749 §4.1.1), behind the consent page.

The page calls `check` only for a person who is signed in. So a stranger can neither make the
server fetch a URL, nor use it to redirect (RFC 9700 §4.11.2).

Authlib's grant does not check this request. Its hooks cannot await a host's document, and it takes
a missing redirect URI and a plain or missing challenge, all of which are refused here.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

from authz_server import redirects
from authz_server.config import Config, Connectors
from authz_server.directory import clients, connections, host_credentials, host_documents
from authz_server.directory.connections import Connection
from authz_server.directory.people import Person
from authz_server.errors import OAuthError
from authz_server.oauth import parameters
from authz_server.server import Server
from authz_server.store.transaction import Transaction
from authz_server.store.waiting import Requester
from sayso.errors import Invalid
from sayso.formats.connections import audience_at
from sayso.formats.forms import parse_form
from sayso.ids import new_id
from sayso.storage.audit import AuditContext

MAX_STATE = 1024

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")

Reason = Literal[
    "malformed",
    "not_allowed",
    "redirect_not_listed",
    "unknown_host",
    "bad_document",
    "redirect_mismatch",
    "too_many",
]


class CannotConnect(OAuthError):
    """A refusal that the person is shown, and that is not redirected (RFC 6749 §4.1.2.1)."""

    def __init__(self, reason: Reason, description: str) -> None:
        is_about_the_person = reason in ("not_allowed", "too_many")
        super().__init__("access_denied" if is_about_the_person else "invalid_request", description)
        self.reason = reason


@dataclass(frozen=True)
class ErrorRedirect:
    """A refusal that goes back to the host, at a redirect URI that has been checked."""

    location: str


@dataclass(frozen=True)
class Host:
    client_id: str
    name: str
    redirect_uris: list[str]
    # These two are None for a host that the operator configured.
    publisher: str | None = None  # the host name in its document's URL, which vouches for `name`
    auth_methods: list[str] | None = None


@dataclass(frozen=True)
class AuthorizationRequest:
    """A request that has passed every check, and that the person may now allow or deny."""

    host: Host
    resource: str
    scopes: list[str]
    redirect_uri: str
    state: str | None
    code_challenge: str

    @property
    def redirect_host(self) -> str:
        return redirects.host_of(self.redirect_uri)

    @property
    def is_loopback(self) -> bool:
        """Whether the code goes to the person's own machine, where any program could take it."""
        return redirects.is_loopback(self.redirect_host)


async def check(
    server: Server,
    unverified_query: bytes,
    person: Person,
    audit_context: AuditContext,
    requester: Requester,
) -> AuthorizationRequest | ErrorRedirect:
    """Check a signed-in person's request, or raise `CannotConnect`. Call it in no transaction."""
    config, query = server.config, _parsed(unverified_query)
    client_id, redirect_uri, state = query["client_id"], query["redirect_uri"], query.get("state")
    redirect_host = redirects.host_of(redirect_uri)
    # The candidates are the resources that the request could be for. Each check narrows them.
    candidates = _open_to(config, person, query)
    candidates = _that_list(candidates, redirect_host)
    if connections.is_document_url(client_id):
        _check_document_url(config, client_id)
        candidates = _that_trust(config, candidates, client_id, redirect_host)
        host = await _fetch_host(server, client_id, person, audit_context, requester)
    else:
        host, candidates = _configured_host(config, client_id, candidates)
    audit_context.client_id = host.client_id
    if not redirects.is_registered(redirect_uri, host.redirect_uris):
        description = f"{redirect_uri} is not one of the host's redirect_uris."
        raise CannotConnect("redirect_mismatch", description)

    try:  # from here on the redirect URI is trusted, so the host is told what is wrong
        _check_response_type(query)
        challenge = _code_challenge(query)
        resource = _resource(query, candidates)
        scopes = parameters.connector_scopes(query, candidates[resource].scopes)
    except OAuthError as refusal:
        code, description = refusal.code, refusal.description
        await server.transact(
            "connection",
            audit_context,
            lambda tx: tx.audit_unless_repeated("connection", code, description),
            requester,
        )
        said = {"error": code, "error_description": description}
        return ErrorRedirect(_response(config, redirect_uri, state, said))
    return AuthorizationRequest(host, resource, scopes, redirect_uri, state, challenge)


def complete(tx: Transaction, request: AuthorizationRequest, person: Person, *, allow: bool) -> str:
    """Record the person's answer, and return where to send their browser. Lock them first."""
    connection = _new_connection(request, person, int(tx.now))
    if allow:
        _check_still_allowed(tx, connection, person)
        _check_room(tx, person)
        challenge, methods = request.code_challenge, request.host.auth_methods
        said = {"code": host_credentials.issue_code(tx, connection, challenge, methods)}
    else:
        vars(tx.audit_context).update(connection.audit_facts, object_id=None)
        tx.audit_unless_repeated(
            "connection", "denied", f"{request.resource} {request.redirect_host}"
        )
        said = {"error": "access_denied", "error_description": "The person did not allow it."}
    return _response(tx.config, request.redirect_uri, request.state, said)


def _parsed(unverified_query: bytes) -> dict[str, str]:
    try:
        query = parse_form(unverified_query, repeatable={"resource"})  # RFC 8707 §2
        for name in ("client_id", "redirect_uri"):
            if name not in query:
                raise Invalid(f"The parameter {name} is missing.")
        redirects.checked_uri(query["redirect_uri"])
        if len(query.get("state", "").encode()) > MAX_STATE:
            raise Invalid(f"The state is longer than {MAX_STATE} bytes.")
    except Invalid as fault:
        raise CannotConnect("malformed", str(fault)) from None
    return query


def _open_to(config: Config, person: Person, query: Mapping[str, str]) -> dict[str, Connectors]:
    """Return the resources that the request could mean, and that this person may connect to."""
    try:
        named = parameters.target(query)
    except OAuthError:
        named = None  # `_resource` refuses it, once there is somewhere to send the refusal
    meant = {url: it for url, it in config.connectors.items() if audience_at(url) == named}
    candidates = {
        url: it
        for url, it in (meant or config.connectors).items()
        if connections.may_connect(config, it, person)
    }
    if not candidates:
        raise CannotConnect("not_allowed", "This person lacks the role that connecting needs.")
    return candidates


def _that_list(candidates: dict[str, Connectors], redirect_host: str) -> dict[str, Connectors]:
    listing = {
        url: it
        for url, it in candidates.items()
        if redirects.is_listed(redirect_host, it.redirect_hosts)
    }
    if not listing:
        raise CannotConnect("redirect_not_listed", f"{redirect_host} is not in redirect_hosts.")
    return listing


def _check_document_url(config: Config, url: str) -> None:
    if url in config.resources_by_url:  # which is the client id of that resource
        raise CannotConnect("unknown_host", "The client_id is the URL of a resource.")
    try:
        host_documents.check_url(url, config.private_callback_origins)
    except Invalid as fault:
        raise CannotConnect("bad_document", str(fault)) from None


def _that_trust(
    config: Config, candidates: dict[str, Connectors], document_url: str, redirect_host: str
) -> dict[str, Connectors]:
    trusting = {
        url: it
        for url, it in candidates.items()
        if connections.trusts_document(config, it, document_url, redirect_host)
    }
    if not trusting:
        publisher = redirects.host_of(document_url)
        description = f"The host's document is at {publisher}, which is not in redirect_hosts."
        raise CannotConnect("unknown_host", description)
    return trusting


def _configured_host(
    config: Config, client_id: str, candidates: dict[str, Connectors]
) -> tuple[Host, dict[str, Connectors]]:
    """Return the host, and those of the candidates that it may be connected to."""
    allowed = {url: it for url, it in candidates.items() if client_id in config.hosts_at(url)}
    if not allowed:
        raise CannotConnect("unknown_host", "No host with this client_id may connect here.")
    name = config.client_name(client_id)[: host_documents.MAX_NAME]
    return Host(client_id, name, config.clients[client_id].redirect_uris), allowed


async def _fetch_host(
    server: Server, url: str, person: Person, audit_context: AuditContext, requester: Requester
) -> Host:
    async def count_fetch() -> None:
        fetches = host_documents.fetches_for(person.id)
        await server.transact("connection", audit_context, fetches.count, requester)

    try:
        document = await server.host_documents.document(url, requester, count_fetch)
    except Invalid as fault:
        raise CannotConnect("bad_document", str(fault)) from None
    publisher = redirects.host_of(url)
    return Host(url, document.client_name, document.redirect_uris, publisher, document.auth_methods)


def _check_response_type(query: Mapping[str, str]) -> None:
    if "response_type" not in query:
        raise OAuthError("invalid_request", "The parameter response_type is missing.")
    if query["response_type"] != "code":
        raise OAuthError("unsupported_response_type", "The only response type is code.")
    if query.get("response_mode", "query") != "query":
        raise OAuthError("invalid_request", "The only response mode is query.")
    if "authorization_details" in query:  # RFC 9396 §5
        raise OAuthError("invalid_authorization_details", "Connecting approves no action.")


def _code_challenge(query: Mapping[str, str]) -> str:
    """Require PKCE of every host. With no method the challenge would be plain (RFC 7636 §4.3)."""
    challenge = query.get("code_challenge", "")
    if query.get("code_challenge_method") != "S256" or not _S256_CHALLENGE.fullmatch(challenge):
        raise OAuthError("invalid_request", "Send a code_challenge with the method S256.")
    return challenge


def _resource(query: Mapping[str, str], candidates: Mapping[str, Connectors]) -> str:
    by_audience = {audience_at(url): url for url in candidates}
    return by_audience[parameters.choose_target(parameters.target(query), by_audience)]


def _new_connection(request: AuthorizationRequest, person: Person, now: int) -> Connection:
    return Connection(
        id=new_id("connection"),
        person_id=person.id,
        tenant=person.tenant,
        resource=request.resource,
        client_id=request.host.client_id,
        host_name=request.host.name,
        redirect_uri=request.redirect_uri,
        scope=" ".join(request.scopes),
        created_at=now,
        used_at=None,
        expires_at=now + connections.CODE_LIFETIME,
        ended_at=None,
    )


def _check_still_allowed(tx: Transaction, connection: Connection, person: Person) -> None:
    """Refuse if the person or the configuration changed while the document was being fetched."""
    connectors = connections.connectors_that_allow(tx.config, connection)
    if not connectors or not connections.may_connect(tx.config, connectors, person):
        raise CannotConnect("not_allowed", "This connection is no longer allowed.")
    is_configured = not connections.is_document_url(connection.client_id)
    if is_configured and not clients.is_enabled(tx, connection.client_id):
        raise CannotConnect("unknown_host", "This host has been disabled.")


def _check_room(tx: Transaction, person: Person) -> None:
    if connections.count_for(tx, person.id) >= connections.MAX_PER_PERSON:
        description = f"A person may have {connections.MAX_PER_PERSON} connections. End one first."
        raise CannotConnect("too_many", description)


def _response(config: Config, redirect_uri: str, state: str | None, said: dict[str, str]) -> str:
    """Return the redirect. Errors name the issuer too, against mix-up attacks (RFC 9207 §2)."""
    members = {**said, **({"state": state} if state else {}), "iss": config.issuer}
    return redirect_uri + ("&" if "?" in redirect_uri else "?") + urlencode(members)
