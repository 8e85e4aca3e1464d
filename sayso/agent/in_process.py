"""An agent inside the API's own process, for a caller whom the API has already admitted.

It has no token and opens no connection. Its requests go to a function of the API's, which answers
them with that caller's rights. So it can do nothing that the caller could not.
"""

from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from typing import TypeVar, cast

import httpx

from sayso.agent.agent import AgentInternals, AsyncAgent, agent_with
from sayso.agent.api_client import ApiClient, Cache
from sayso.agent.drivers import Connections, Driver, drive_with
from sayso.agent.metadata import Metadata
from sayso.agent.wire import Exchange, Wire
from sayso.clock import Clock
from sayso.formats.keys import SigningKey
from sayso.oauth_client import Credentials

T = TypeVar("T")
Answerer = Callable[[httpx.Request], Awaitable[httpx.Response]]


def agent_for(
    client_id: str,
    scopes: Iterable[str],
    *,
    issuer: str,
    metadata: Metadata,
    clock: Clock,
    answer: Answerer,
) -> AsyncAgent:
    """Return an agent of the API that `metadata` describes, whose requests all go to `answer`."""
    wire = _UnsignedWire(Credentials(issuer, client_id, _unregistered_key()), clock)
    api = _AdmittedClient(wire, metadata.resource, cache=Cache(metadata, scopes=list(scopes)))
    return agent_with(AgentInternals(api, _InProcessDriver(answer)))


@cache
def _unregistered_key() -> SigningKey:
    """Return a key that no server knows, so that an assertion by it is good nowhere."""
    return SigningKey.generate()


class _UnsignedWire(Wire):
    def authorization_headers(
        self, method: str, url: str, token: str, nonce: str | None
    ) -> dict[str, str]:
        return {}


class _AdmittedClient(ApiClient):
    """A client that is given the API's metadata and its own scopes, and so requests neither."""

    def client_token(self) -> Exchange[str]:
        yield from ()
        return ""

    def _read_metadata(self) -> Exchange[Metadata]:
        yield from ()
        return cast(Metadata, self.cache.metadata)  # which `agent_for` has set


class _InProcessDriver(Driver):
    def __init__(self, answer: Answerer) -> None:
        super().__init__()
        self._answer = answer

    async def drive_async(self, exchange: Exchange[T], kept: Connections | None = None) -> T:
        return await drive_with(self._answer, exchange)

    async def drive_on_kept_connections(self, exchange: Exchange[T]) -> T:
        return await self.drive_async(exchange)

    def _send(self, request: httpx.Request) -> httpx.Response:
        raise RuntimeError("An agent inside the API's process makes no blocking call.")
