"""An HTTP API as an upstream."""

import asyncio
import logging
from collections.abc import Collection
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from pydantic import ValidationError

from sayso.errors import ConfigError
from sayso.formats.strict_json import Object
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import Listing, NotRun, OnProgress, Operation, UpstreamFailed
from sayso.gateway.upstreams.openapi import answer, loading, request
from sayso.gateway.upstreams.openapi.endpoint import Endpoint
from sayso.gateway.upstreams.openapi.operations import Use
from sayso.guard import Refuse
from sayso.oauth_client import client_options, why_no_answer

log = logging.getLogger("sayso")

CONNECT_WITHIN = 10  # seconds
_BEFORE_SENDING = (
    *(httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError),
    httpx.LocalProtocolError,  # a configured header that HTTP cannot carry
)


class OpenApiUpstream:
    may_have_changed = False  # nothing announces an edit of the document

    def __init__(self, settings: UpstreamSettings, secrets: Secrets) -> None:
        assert settings.openapi and settings.url  # noqa: S101 (the configuration has checked it)
        self._settings, self._file, self._url = settings, settings.openapi, settings.url
        self._secrets = secrets
        self.may_resend = settings.idempotency_header is not None
        self._http: httpx.AsyncClient | None = None
        self._listing, self._listing_of = Listing({}), object()

    async def operations(self, names: Collection[str] | None = None) -> Listing:
        """Read the document again only if its file has changed, and keep only the operations."""
        try:
            file = self._file.stat()
        except OSError as fault:
            raise UpstreamFailed(f"Cannot read {self._file}: {fault.strerror}.") from None
        wanted = None if names is None else frozenset(names)
        listing_of = (file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns, wanted)
        if listing_of != self._listing_of:
            use = Use(self._url, [*self._our_headers(key="any")], self._settings.slashes)
            self._listing = await asyncio.to_thread(
                loading.load, self._file, file.st_size, use, wanted
            )
            self._listing_of = listing_of
        return self._listing

    def request_line(self, operation: Operation, arguments: Object) -> str:
        shown = self._request(operation, arguments, key=None)
        return f"{shown.method} {shown.url}"

    async def call(
        self, operation: Operation, arguments: Object, *, key: str | None, on_progress: OnProgress
    ) -> Object:
        got = await self._exchange(self._request(operation, arguments, key))
        if got.has_succeeded or key is None:  # for a read, any status is simply the answer
            return got.as_result()
        raise (NotRun if got.was_refused else UpstreamFailed)(got.as_message())

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    def _our_headers(self, key: str | None) -> dict[str, str]:
        name = self._settings.idempotency_header
        return self._settings.headers | ({name: key} if name and key else {})

    def _request(self, operation: Operation, arguments: Object, key: str | None) -> httpx.Request:
        try:
            endpoint = Endpoint.model_validate(operation.details)
        except ValidationError:
            raise Refuse(
                "This tool is not pinned as an HTTP operation, and is stopped until its operator "
                "runs `sayso gateway pin`."
            ) from None
        return request.build(self._url, endpoint, arguments, self._our_headers(key))

    async def _exchange(self, outgoing: httpx.Request) -> answer.Answer:
        seconds = self._settings.timeout
        deadline = asyncio.get_running_loop().time() + seconds
        # Connecting ends first, so that a timeout there is known to have sent nothing.
        to_connect = min(CONNECT_WITHIN, seconds / 3)
        outgoing.extensions["timeout"] = {"connect": to_connect, "pool": to_connect}
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._client().send(outgoing, stream=True, follow_redirects=False)
        except ConfigError as fault:
            raise self._logged(NotRun(f"The API could not be called: {fault}")) from None
        except _BEFORE_SENDING as failure:
            said = f"The API could not be reached: {why_no_answer(failure)}."
            raise self._logged(NotRun(said)) from None
        # httpx raises the last two for a malformed Location, although it does not follow one.
        except (httpx.HTTPError, TimeoutError, httpx.InvalidURL, UnicodeError) as failure:
            is_late = isinstance(failure, TimeoutError)
            why = f"it took more than {seconds} s" if is_late else why_no_answer(failure)
            said = f"The API gave no answer: {why}. It may or may not have acted."
            raise self._logged(UpstreamFailed(said)) from None
        return await answer.read(response, deadline, self._secrets)

    def _client(self) -> httpx.AsyncClient:
        if self._http is None:
            no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            self._http = httpx.AsyncClient(cookies=no_cookies, **client_options(self._url))
        return self._http

    def _logged(self, failure: UpstreamFailed) -> UpstreamFailed:
        log.warning("%s: %s", self._settings.name, failure)
        return failure
