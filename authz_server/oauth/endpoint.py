"""What every OAuth endpoint does around its handler: read, authenticate, audit, answer."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NoReturn

from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from authz_server.errors import OAuthError, refusing_as, stopping
from authz_server.oauth import host_auth, large_forms
from authz_server.oauth.client_auth import Authenticator, Caller, FormRequest, guessed_client_id
from authz_server.oauth.parties import Parties
from authz_server.oauth.request import OAuthRequest, secret_guesses
from authz_server.server import Server
from authz_server.store.transaction import Transaction
from authz_server.store.waiting import Requester
from sayso import body_limits, web
from sayso.errors import Invalid
from sayso.fair_queue import anonymous
from sayso.formats import paths, strict_json
from sayso.formats.forms import MAX_FIELDS, parse_form
from sayso.formats.strict_json import Object
from sayso.storage.audit import AuditContext

Handler = Callable[[OAuthRequest], Awaitable[Object]]

_NOT_ALLOWED_IN_ERRORS = re.compile(r"[^\x20\x21\x23-\x5b\x5d-\x7e]")  # RFC 6749 §5.2


@dataclass(frozen=True)
class Endpoint:
    server: Server
    authenticator: Authenticator
    parties: Parties
    reader: large_forms.Reader
    path: str
    handler: Handler

    @property
    def event(self) -> str:
        return self.path.rpartition("/")[2]

    async def serve(self, http: Request) -> Response:
        audit_context = AuditContext(
            web.request_id(http), response="200", address=web.address_of(http)
        )
        response: Response
        try:
            request, body = await self._authenticate(http, audit_context)
            response = JSONResponse(await self._handle(request, body))
        except OAuthError as refusal:
            response = error_response(refusal)
        except asyncio.CancelledError:
            response = error_response(stopping())
        except Exception:
            response = error_response(await self.server.note_failure(self.event, audit_context))
        if self.server.nonces and "DPoP" in http.headers:  # RFC 9449 §8.2
            response.headers["DPoP-Nonce"] = self.server.nonces.current(self.server.clock())
        return response

    async def _authenticate(
        self, http: Request, audit_context: AuditContext
    ) -> tuple[OAuthRequest, bytes]:
        """Return the request and its body. If that is large, the form still lacks its bulk."""
        form_request = None
        try:
            url, body = self.server.config.issuer + self.path, await self._read_body(http)
            form_request = FormRequest(url, self._form_to_authenticate(http, body), http.headers)
            caller = await self._caller(http, form_request, audit_context)
        except OAuthError as refusal:
            await self._refuse_unauthenticated(http, form_request, audit_context, refusal)
        party = self.parties.of_caller(caller, form_request, web.address_of(http))
        requester = Requester(party, web.departure_of(http))
        reader = self.reader if body_limits.is_large(body) else None
        request = OAuthRequest(
            self.server,
            self.authenticator.config,
            http,
            form_request,
            caller,
            self.event,
            audit_context,
            requester,
            reader,
        )
        return request, body

    async def _caller(
        self, http: Request, form_request: FormRequest, audit_context: AuditContext
    ) -> Caller:
        server, authenticator = self.server, self.authenticator
        admits_hosts = bool(server.config.connectors) and self.path in (paths.TOKEN, paths.REVOKE)
        if admits_hosts and (url := host_auth.claimed_document_url(server.config, form_request)):
            stranger = Requester(anonymous(web.address_of(http)), web.departure_of(http))
            return await host_auth.authenticate(
                server, authenticator, form_request, url, self.event, audit_context, stranger
            )
        return authenticator.authenticate(form_request, admits_hosts=admits_hosts)

    async def _refuse_unauthenticated(
        self,
        http: Request,
        form_request: FormRequest | None,
        audit_context: AuditContext,
        refusal: OAuthError,
    ) -> NoReturn:
        """Audit the refusal and raise it, counting a wrong secret against the guesser's limit."""
        guessed = guessed_client_id(form_request) if form_request else None

        def count_and_refuse(tx: Transaction) -> NoReturn:
            if guessed and guessed in tx.config.clients:
                tx.audit_context.client_id = guessed
                secret_guesses(guessed, http).count(tx)
            raise refusal

        party = self.parties.of_stranger(form_request, web.address_of(http))
        requester = Requester(party, web.departure_of(http))
        await self.server.transact(self.event, audit_context, count_and_refuse, requester)
        raise refusal

    async def _handle(self, request: OAuthRequest, body: bytes) -> Object:
        try:
            if request.reader:
                large_forms.check_sender(request.caller)
                whole = await request.compute(lambda: _parsed(body))
                request.form_request.payload = BasicOAuth2Payload(whole)
            return await self.handler(request)
        except OAuthError as refusal:
            if refusal.needs_audit:  # no transaction has audited it, or spent its assertion
                await request.transact(refusal.throw)
            raise

    async def _read_body(self, http: Request) -> bytes:
        if http.method != "POST":
            raise OAuthError("invalid_request", "Use POST.", status=405, headers={"Allow": "POST"})
        is_form = web.media_type(http) == web.FORM
        max_bytes = large_forms.max_bytes(self.path) if is_form else body_limits.MAX_BYTES
        with refusing_as("invalid_request"):
            return await web.read_body(http, max_bytes)

    def _form_to_authenticate(self, http: Request, body: bytes) -> dict[str, str]:
        with refusing_as("invalid_request"):
            media_type = web.media_type(http)
            if len(http.headers.getlist("Authorization")) > 1:
                raise Invalid("Send one Authorization header at most.")
            if media_type == web.FORM:
                is_large = body_limits.is_large(body)
                return _parsed(large_forms.without_bulk(self.path, body) if is_large else body)
            if media_type == "application/json" and self.path == paths.TOKEN:
                return _form_from_json(body)  # not in RFC 6749, but Auth0's Python SDK sends it
            raise Invalid(f"Send the parameters as {web.FORM}.")


def _parsed(form: bytes) -> dict[str, str]:
    with refusing_as("invalid_request"):
        return parse_form(form, repeatable={"resource"})  # RFC 8707 §2


def _form_from_json(body: bytes) -> dict[str, str]:
    members = strict_json.load_object(body, "The body")
    if len(members) > MAX_FIELDS:
        raise Invalid(f"There are more than {MAX_FIELDS} parameters.")
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in members.items()
        if value not in (None, "")
    }


def error_response(refusal: OAuthError) -> Response:
    description = _NOT_ALLOWED_IN_ERRORS.sub("?", refusal.description.replace('"', "'"))[:500]
    body = {"error": refusal.code, "error_description": description, **refusal.members}
    return JSONResponse(body, refusal.status, refusal.headers)
