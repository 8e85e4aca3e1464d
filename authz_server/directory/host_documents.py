"""The metadata documents of hosts, whose client id is the URL of theirs.

See draft-ietf-oauth-client-id-metadata-document. Whoever sends a request chooses the URL, so the
callers fetch only for a person who may connect, or for the holder of a code or token.
"""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from authz_server import callbacks, redirects
from authz_server.store.throttle import Throttle
from authz_server.store.waiting import Requester, WorkQueue
from sayso import urls
from sayso.clock import Clock
from sayso.errors import Invalid, explain
from sayso.formats import keys, strict_json
from sayso.formats.keys import PublicKey
from sayso.formats.strict_json import Object
from sayso.storage.outbox import GiveUp, Retry

T = TypeVar("T")

MAX_BYTES = 16 * 1024
MAX_NAME = 100
MAX_KEYS = 8
TIMEOUT = 4  # a token request may need a document and its keys, and claude.ai waits 10 seconds
CACHE_SECONDS = 60
MAX_CACHED = 256
MAX_AT_ONCE = 8
FETCHES_PER_MINUTE = 20

_METHODS = ("none", "private_key_jwt")  # a public document cannot hold a shared secret
# Threads of their own, so that a name server which never answers holds up no other work.
_LOOKUP_THREADS = ThreadPoolExecutor(MAX_AT_ONCE, "sayso-host-lookup")


class Unreachable(Invalid):
    """The document could not be fetched just now."""


class HostDocument(BaseModel, frozen=True, strict=True):
    """The members that we use (RFC 7591 §2). Nothing else is read, and no logo is fetched."""

    client_id: str
    client_name: Annotated[str, Field(max_length=MAX_NAME, pattern=r"\S")]
    redirect_uris: list[str]
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []
    jwks: dict[str, Any] | None = None
    jwks_uri: str | None = None

    @property
    def auth_methods(self) -> list[str]:
        """The ways of authenticating that both the host and this server have."""
        stated = {self.token_endpoint_auth_method, *self.token_endpoint_auth_methods_supported}
        if not (self.jwks or self.jwks_uri):
            stated.discard("private_key_jwt")
        return [each for each in _METHODS if each in stated]


def fetches_for(person_id: str) -> Throttle:
    return Throttle("fetches of a host's document", (person_id,), FETCHES_PER_MINUTE, 60)


class HostDocuments:
    """Fetches documents and key sets through the guarded client, and keeps good ones briefly.

    `count_fetch` is awaited before each request that leaves the server, and may refuse it.
    """

    def __init__(self, private_origins: Collection[str], clock: Clock) -> None:
        self._private_origins, self._clock = private_origins, clock
        self._fetching = WorkQueue("fetching a host's document", MAX_AT_ONCE, max_waiting=64)
        self._cached: OrderedDict[str, tuple[float, Object]] = OrderedDict()

    async def document(
        self, url: str, requester: Requester, count_fetch: Callable[[], Awaitable[None]]
    ) -> HostDocument:
        return await self._get(url, lambda it: _document_at(url, it), requester, count_fetch)

    async def public_keys(
        self, url: str, requester: Requester, count_fetch: Callable[[], Awaitable[None]]
    ) -> list[PublicKey]:
        """Return the keys that the document at this URL holds or points to."""
        document = await self.document(url, requester, count_fetch)
        if document.jwks_uri:
            return await self._get(document.jwks_uri, _keys_in, requester, count_fetch)
        return _keys_in(document.jwks or {})

    async def _get(
        self,
        url: str,
        read: Callable[[Object], T],
        requester: Requester,
        count_fetch: Callable[[], Awaitable[None]],
    ) -> T:
        if url in self._cached and self._clock() < self._cached[url][0]:
            return read(self._cached[url][1])
        check_url(url, self._private_origins)
        await count_fetch()
        async with self._fetching.place(requester):
            unverified = await self._fetch(url)
        checked = read(unverified)  # first, since a bad document must not be cached
        self._cached[url] = (self._clock() + CACHE_SECONDS, unverified)
        self._cached.move_to_end(url)
        if len(self._cached) > MAX_CACHED:
            self._cached.popitem(last=False)
        return checked

    async def _fetch(self, url: str) -> Object:
        try:
            answer = await callbacks.get(
                url, self._private_origins, _LOOKUP_THREADS, max_bytes=MAX_BYTES, seconds=TIMEOUT
            )
        except GiveUp:
            raise Invalid("The document's host resolves to a private address.") from None
        except Retry:
            raise Unreachable(
                f"The document could not be fetched, or took over {TIMEOUT} seconds."
            ) from None
        if answer.status != 200:
            fault = Unreachable if answer.status == 429 or answer.status >= 500 else Invalid
            raise fault(f"The document's URL answered {answer.status}. Only 200 is taken.")
        if len(answer.body) > MAX_BYTES:
            raise Invalid(f"The document is larger than {MAX_BYTES} bytes.")
        return strict_json.load_object(answer.body, "The document")


def check_url(url: str, private_origins: Collection[str]) -> None:
    """Raise `Invalid` for a URL that is never fetched, whatever its name resolves to."""
    try:
        redirects.checked_uri(url)  # the same narrow spelling, in which the host is unambiguous
    except Invalid:
        raise Invalid("The document's URL must be https, with no user name or fragment.") from None
    path = urls.path_of(url)
    if path in ("", "/") or {".", ".."} & set(path.lower().replace("%2e", ".").split("/")):
        raise Invalid("The document's URL must have a path, with no dot segments.")
    callbacks.check_callback_url("The document's URL", url, private_origins)


def _document_at(url: str, unverified: Object) -> HostDocument:
    try:
        document = HostDocument.model_validate(unverified)
    except ValidationError as error:
        raise Invalid(f"The document is malformed. {explain(error)[0]}.") from None
    if document.client_id != url:
        raise Invalid("The document's client_id is not the URL that it was fetched from.")
    if "client_secret" in unverified or not document.auth_methods:
        raise Invalid("The host must authenticate by none, or by private_key_jwt with its keys.")
    return document


def _keys_in(key_set: Object) -> list[PublicKey]:
    """Return the set's first keys, leaving out those that we cannot use (RFC 7517 §5)."""
    listed, usable = key_set.get("keys"), []
    for each in listed[:MAX_KEYS] if isinstance(listed, list) else ():
        with suppress(Invalid):
            usable.append(keys.public_key(each))
    if not usable:
        raise Invalid("The host has published no key that this server can use.")
    return usable
