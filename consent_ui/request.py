"""A request for a page: its parameters, its session cookie, and the ways to answer it."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlencode

from babel import Locale
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from authz_server.approvals.approval import note_attempt_on
from authz_server.directory import known_browsers, push_subscriptions, sessions
from authz_server.directory.sessions import Authentication, Session
from authz_server.errors import OAuthError, refusing_as
from authz_server.server import Server
from authz_server.store.transaction import Transaction
from authz_server.store.waiting import Requester, member_of
from consent_ui import rendering
from consent_ui.destination import Destination
from sayso import urls, web
from sayso.errors import Invalid
from sayso.fair_queue import anonymous
from sayso.formats.forms import parse_form
from sayso.ids import digest, new_secret
from sayso.storage.audit import AuditContext

T = TypeVar("T")

_SESSION_COOKIE, _BROWSER_COOKIE, _PUSH_COOKIE = "sayso", "sayso-browser", "sayso-push"

# What to look for in User-Agent, and what to call it: browsers, then systems. In each list the
# first match wins, because Edge also claims to be Chrome, and Chrome to be Safari.
_DEVICES = (
    [
        ("Edg", "Edge"),
        ("Firefox", "Firefox"),
        ("Chrome", "Chrome"),
        ("CriOS", "Chrome"),
        ("Safari", "Safari"),
    ],
    [(name, name) for name in ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")],
)


class SignedOut(OAuthError):
    """The request has no session, so the browser is sent to the sign-in page."""

    def __init__(self, *, routine: bool) -> None:
        super().__init__("access_denied", "Sign in first.", routine=routine)


class OutOfDateForm(OAuthError):
    """The form is from our own page, but was shown under another session than the present one."""

    def __init__(self) -> None:
        description = "Someone signed in after that page was opened, so nothing was changed."
        super().__init__("access_denied", description)


class ForeignForm(OAuthError):
    """The form is forged, or is from our own page opened at an address other than the issuer's."""

    def __init__(self) -> None:
        description = "That form was not sent from this server's address, so nothing was changed."
        super().__init__("access_denied", description)


@dataclass
class PageRequest:
    """One request from a browser. Only its cookie identifies a person, never an access token."""

    server: Server
    http: Request
    event: str
    form: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    session: Session | None = None
    # The page to come back to: this one, or on a step of signing in the one that `next` names.
    destination: Destination = field(default_factory=Destination)
    # False outside the cookies' path, where a browser sends none even if the person is signed in.
    is_sent_cookies: bool = True

    def __post_init__(self) -> None:
        # A reload must not change the signing key between two values that are derived from it.
        # What is allowed is decided by `tx.config`, which is the newest.
        self.config = self.server.config
        self.audit_context = AuditContext(
            web.request_id(self.http), address=web.address_of(self.http)
        )
        self.audit_context.response = "303" if self.http.method == "POST" else "200"
        self.base = urls.path_of(self.config.issuer) + "/consent"
        self._is_https = self.config.issuer.startswith("https:")
        # Until sign-in, the secret serves only to derive the CSRF token. Sign-in replaces it.
        self._sent_secret = self.cookie(_SESSION_COOKIE)
        self.cookie_secret = self._sent_secret or new_secret()
        self.push_secret = self._sent_push_secret = self.cookie(_PUSH_COOKIE)
        self._is_out_of_date = False
        self._cookies_to_set: dict[str, tuple[str, int, str]] = {}
        mark = self.cookie(_BROWSER_COOKIE)
        self.browser = self.server.browser_cookies.read(mark, self.server.clock())
        if self.browser:
            party = member_of(self.browser.tenant, self.browser.person_id)
        else:
            party = anonymous(web.address_of(self.http))
        self.requester = Requester(party, web.departure_of(self.http))

    def cookie(self, name: str) -> str:
        return self.http.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, name: str, value: str, seconds: int, under: str = "") -> None:
        """Have the response set a cookie, for all pages or for those under one path."""
        self._cookies_to_set[name] = (value, seconds, self.base + under)

    def _cookie_name(self, name: str) -> str:
        return f"__Secure-{name}" if self._is_https else name

    @property
    def csrf_token(self) -> str:
        return digest("csrf", self.cookie_secret)

    @property
    def device(self) -> str:
        """The browser and system, by which a person tells their sessions and passkeys apart."""
        agent = self.http.headers.get("User-Agent", "")
        found = (next((name for mark, name in known if mark in agent), "") for known in _DEVICES)
        return ", ".join(filter(None, found))

    def start_session(self, tx: Transaction, person_id: str, how: Authentication) -> str:
        """End this browser's old session, start a new one, and return its secret.

        The caller sets `cookie_secret` to it only after the transaction has committed.
        """
        held = {"old_secret": self.cookie_secret, "push_secret": self.push_secret}
        return sessions.start(tx, person_id, how, self.device, **held)

    async def transact(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` in one transaction. A refusal's audit row names the approval in the path."""

        def noting_refusal(tx: Transaction) -> T:
            try:
                return work(tx)
            except OAuthError as refusal:
                named = self.http.path_params.get("id", "")
                is_missing = refusal.needs_audit and not self.audit_context.approval_id
                if is_missing and named and named.isprintable():
                    note_attempt_on(tx, named)
                raise

        return await self.server.transact(
            self.event, self.audit_context, noting_refusal, self.requester
        )

    async def transact_signed_in(self, work: Callable[[Transaction, Session], T]) -> T:
        """Run `work` with the session, in one transaction, or refuse for want of that session.

        When a form was posted, the person is locked first, since `work` then acts in their name.
        """

        def with_session(tx: Transaction) -> T:
            find = sessions.find_and_lock_person if self.form else sessions.find
            self.session = find(tx, self.cookie_secret)
            if self.session is None:
                is_browsing = not self.form and "Authorization" not in self.http.headers
                raise SignedOut(routine=is_browsing)
            if self._is_out_of_date:
                raise OutOfDateForm
            return work(tx, self.session)

        return await self.transact(with_session)

    @property
    def locale(self) -> Locale:
        """The reader's language, and the region by which their numbers are formatted."""
        return rendering.negotiate(self.http.headers.get("Accept-Language", "")[:256])

    def render(self, template: str, refusal: OAuthError | None = None, **context: Any) -> Response:
        page = rendering.render(
            template,
            self.locale,
            brand=self.config.brand.name,
            auditor_role=self.config.auditor_role,
            **rendering.names(self.config, self.locale.language),
            base=self.base,
            issuer=self.config.issuer,
            csrf_token=self.csrf_token,
            destination=self.destination,
            me=self.session.person if self.session else None,
            now=self.server.clock(),
            refusal=refusal,
            request_id=self.audit_context.request_id,
            **context,
        )
        return HTMLResponse(page, *((refusal.status, refusal.headers) if refusal else ()))

    def redirect(self, path: str) -> Response:
        return RedirectResponse(f"{self.config.issuer}/consent{path}", 303)

    async def read_parameters(self) -> None:
        """Fill in `query` and `form`, refusing malformed input and posts from other sites."""
        with refusing_as("invalid_request"):
            body = await web.read_body(self.http)
            # A host may name several resources (RFC 8707 §2). No other page reads that parameter.
            self.query = parse_form(self.http.scope["query_string"], repeatable=["resource"])
            if not all(each.isprintable() for each in self.http.path_params.values()):
                raise Invalid("The address holds a control character.")
            if self.http.method == "POST":
                if web.media_type(self.http) != web.FORM:
                    raise Invalid(f"Send the form as {web.FORM}.")
                self.form = parse_form(body)
        self.destination = self._this_page() or self._next_page()
        if self.http.method == "POST":
            self._check_csrf()

    def _this_page(self) -> Destination | None:
        path = self.http.scope["path"]
        prefix = self.base if path.startswith(self.base) else "/consent"  # a proxy may strip more
        return Destination.parse(f"{path.removeprefix(prefix)}?{urlencode(self.query)}")

    def _next_page(self) -> Destination:
        return Destination.parse((self.form or self.query).get("next", "")) or Destination()

    def _check_csrf(self) -> None:
        """Refuse a form unless its token, or else its `Origin`, shows that our own page sent it.

        A page's token goes out of date when the session changes. Its form may then still sign in
        or out, but `transact_signed_in` does not let it act in anyone's name.
        """
        ours, origin = urls.origin_of(self.config.issuer), self.http.headers.get("Origin")
        site = self.http.headers.get("Sec-Fetch-Site", "same-origin")
        sent_token = self.form.get("csrf_token", "").encode()
        self._is_out_of_date = not hmac.compare_digest(sent_token, self.csrf_token.encode())
        is_ours = origin == ours or (origin is None and not self._is_out_of_date)
        if not (is_ours and site in ("same-origin", "none")):
            raise ForeignForm

    def set_changed_cookies(self, response: Response) -> None:
        # A forged post arrives without cookies, and its refusal must not replace the real ones.
        if response.status_code < 400 and self.is_sent_cookies:
            self._renew_session_and_browser_cookies()
        for name, (value, seconds, path) in self._cookies_to_set.items():
            # Lax lets a link in a notification arrive signed in, and no GET casts a vote.
            response.set_cookie(
                self._cookie_name(name),
                value,
                max_age=seconds,
                path=path,
                secure=self._is_https,
                httponly=True,
                samesite="lax",
            )

    def _renew_session_and_browser_cookies(self) -> None:
        if is_new_session := self.cookie_secret != self._sent_secret:
            self.set_cookie(_SESSION_COOKIE, self.cookie_secret, sessions.LIFETIME)
        # A sign-in renews the browser's push subscription, whose cookie must last as long.
        if self.push_secret and (is_new_session or self.push_secret != self._sent_push_secret):
            self.set_cookie(_PUSH_COOKIE, self.push_secret, push_subscriptions.LIFETIME)
        now, person = self.server.clock(), self.session.person if self.session else None
        if person and not (self.browser and self.browser.is_current_for(person, now)):
            mark = self.server.browser_cookies.write(person, now)
            self.set_cookie(_BROWSER_COOKIE, mark, known_browsers.LIFETIME)
