"""What happens around every page's handler: input checks, error pages and security headers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from authz_server.approvals.approver_view import OwnRequest
from authz_server.errors import OAuthError, stopping
from authz_server.oauth.authorization import CannotConnect
from authz_server.server import Server
from consent_ui.request import ForeignForm, OutOfDateForm, PageRequest, SignedOut

_CSP = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; manifest-src 'self'; {forms}base-uri 'none'; frame-ancestors 'none'"
)
SECURITY_HEADERS = {
    "Content-Security-Policy": _CSP.format(forms="form-action 'self'; "),
    "X-Frame-Options": "DENY",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with no-referrer, forms would post `Origin: null`
}
_TOWARDS_A_HOST = {
    # Chromium holds every redirect that follows a form to `form-action`. A host's callback may
    # redirect again, even to an app's own scheme, so no list would do for these forms.
    "Content-Security-Policy": _CSP.format(forms=""),
    # A host that opened a popup hears the answer through `window.opener`. Every other page of ours
    # still cuts that link.
    "Cross-Origin-Opener-Policy": "unsafe-none",
}

Handler = Callable[[PageRequest], Awaitable[Response]]


@dataclass(frozen=True)
class PageEndpoint:
    """One path, with a handler for each HTTP method that it takes."""

    server: Server
    event: str
    handlers: Mapping[str, Handler]

    async def serve(self, http: Request) -> Response:
        request = PageRequest(self.server, http, self.event)
        try:
            response = await self._handle(request)
        except SignedOut:
            response = _redirect_to_sign_in(request)
        except OAuthError as refusal:
            response = self._refusal_page(request, refusal)
        except asyncio.CancelledError:
            response = self._refusal_page(request, stopping())
        except Exception:
            failure = await self.server.note_failure(self.event, request.audit_context)
            response = request.render("refusal.html", failure)
        response.headers.update(SECURITY_HEADERS)
        if request.config.connectors and request.destination.leads_to_a_host:
            response.headers.update(_TOWARDS_A_HOST)
        request.set_changed_cookies(response)
        return response

    def _refusal_page(self, request: PageRequest, refusal: OAuthError) -> Response:
        """Render a refusal. A passing one must not read as the failure of an earlier decision."""
        if isinstance(refusal, ForeignForm | OutOfDateForm):
            is_foreign = isinstance(refusal, ForeignForm)
            return request.render("refused_form.html", refusal, is_foreign=is_foreign)
        if isinstance(refusal, CannotConnect):
            return request.render("connect/refusal.html", refusal)
        if isinstance(refusal, OwnRequest):
            return request.render("connect/own_request.html", refusal)
        if refusal.status != 503 or "Retry-After" not in refusal.headers:
            return request.render("refusal.html", refusal)
        return request.render(
            "unavailable.html",
            refusal,
            was_posted=request.http.method == "POST",
            again="" if "GET" in self.handlers else request.base + request.destination.path,
        )

    async def _handle(self, request: PageRequest) -> Response:
        try:
            method = request.http.method.replace("HEAD", "GET")
            if method not in self.handlers:
                allowed = {"Allow": ", ".join(self.handlers)}
                description = "This page does not take that method."
                raise OAuthError("invalid_request", description, status=405, headers=allowed)
            await request.read_parameters()
            return await self.handlers[method](request)
        except OAuthError as refusal:
            if refusal.needs_audit:  # it was raised outside any transaction
                await request.transact(refusal.throw)
            raise


def _redirect_to_sign_in(request: PageRequest) -> Response:
    notice = {"notice": "unrecorded"} if request.http.method == "POST" else {}
    return request.redirect(request.destination.via("/login", **notice))
