"""`Agent` and `AsyncAgent`: the same exchanges, driven by a blocking or an async HTTP client."""

import asyncio
import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import httpx

from sayso.agent.flow import Flow
from sayso.agent.outcome import Outcome
from sayso.agent.steps import Steps
from sayso.agent.wire import Answer, Exchange, Wire
from sayso.clock import Clock
from sayso.errors import from_environment
from sayso.keys import KeySource, SigningKey
from sayso.oauth_client import Credentials, client_options, configured_url

T = TypeVar("T")


class _Base:
    def __init__(
        self,
        *,
        issuer: str,
        resource: str,
        client_id: str,
        key: KeySource,
        clock: Clock = time.time,
    ) -> None:
        """`key` is the client's private JWK, its text, or the path of a file that holds it."""
        credentials = Credentials(configured_url("issuer", issuer), client_id, SigningKey.load(key))
        self._steps = Steps(Wire(credentials, clock), configured_url("resource", resource))
        self._http_options = client_options(credentials.issuer)

    @classmethod
    def from_env(cls) -> Self:
        """From SAYSO_ISSUER, SAYSO_RESOURCE, SAYSO_CLIENT_ID and SAYSO_CLIENT_KEY."""
        issuer, resource, client_id, key = from_environment(
            "SAYSO_ISSUER", "SAYSO_RESOURCE", "SAYSO_CLIENT_ID", "SAYSO_CLIENT_KEY"
        )
        return cls(issuer=issuer, resource=resource, client_id=client_id, key=key)

    def for_session(self, headers: Mapping[str, str]) -> Self:
        """The same agent, acting for whoever is signed in: `headers` go to the API's own check.

        Take them from the person's request, never from the model.
        """
        agent = copy.copy(self)
        agent._steps = replace(self._steps, session=dict(headers))
        return agent

    def _run(
        self,
        action: str,
        args: Mapping[str, Any],
        key: str,
        wait: float,
        approver: str,
        message: str | None,
    ) -> Exchange[Outcome]:
        if not key:
            raise ValueError("The key must name this one intention, so it cannot be empty.")
        return self._flow(partial(self._steps.propose, action, args, key), wait, approver, message)

    def _flow(
        self, fetch: Callable[[], Exchange[Answer]], wait: float, approver: str, message: str | None
    ) -> Exchange[Outcome]:
        return Flow(self._steps, fetch, approver, message, self._steps.wire.clock() + wait).run()


class Agent(_Base):
    """Acts at one API, as one client. It keeps no state and needs no closing."""

    def run(
        self,
        action: str,
        args: Mapping[str, Any],
        *,
        key: str,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        """Take an action as far as it can go, waiting up to `wait` seconds for a decision.

        `key` names the intention, such as a thread and a tool call. However often and from
        whichever process this is called with it, there is one prompt and at most one effect.
        `approver` is a CIBA `login_hint`, and `message` a `binding_message`.
        """
        return drive(self._run(action, args, key, wait, approver, message), self._http_options)

    def call(
        self, tool: str, args: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> Any:
        """Call a tool that needs no approval. A refusal raises `AgentError`.

        A tool that writes runs once for each `key`.
        """
        return drive(self._steps.call(tool, args or {}, key), self._http_options)

    def open_proposals(self, action: str) -> list[str]:
        """The ids of the proposals that are this client's to execute."""
        return drive(self._steps.open_proposals(action), self._http_options)

    def resume(
        self,
        action: str,
        proposal_id: str,
        *,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        """`run`, for a proposal that has been made: by this client, or for it to execute."""
        read = partial(self._steps.read, action, proposal_id)
        return drive(self._flow(read, wait, approver, message), self._http_options)


class AsyncAgent(_Base):
    """`Agent`, for asyncio."""

    async def run(
        self,
        action: str,
        args: Mapping[str, Any],
        *,
        key: str,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        exchange = self._run(action, args, key, wait, approver, message)
        return await _drive_async(exchange, self._http_options)

    async def call(
        self, tool: str, args: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> Any:
        return await _drive_async(self._steps.call(tool, args or {}, key), self._http_options)

    async def open_proposals(self, action: str) -> list[str]:
        return await _drive_async(self._steps.open_proposals(action), self._http_options)

    async def resume(
        self,
        action: str,
        proposal_id: str,
        *,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        read = partial(self._steps.read, action, proposal_id)
        return await _drive_async(self._flow(read, wait, approver, message), self._http_options)


def drive(exchange: Exchange[T], http_options: Mapping[str, Any]) -> T:
    with httpx.Client(**http_options) as http:
        response = None
        while True:
            try:
                wanted, response = exchange.send(response), None
                if isinstance(wanted, httpx.Request):
                    response = http.send(wanted)
                else:
                    time.sleep(wanted)
            except httpx.RequestError:
                continue  # the exchange gets no response, and decides what that means
            except StopIteration as finished:
                result: T = finished.value
                return result


async def _drive_async(exchange: Exchange[T], http_options: Mapping[str, Any]) -> T:
    async with httpx.AsyncClient(**http_options) as http:
        response = None
        while True:
            try:
                wanted, response = exchange.send(response), None
                if isinstance(wanted, httpx.Request):
                    response = await http.send(wanted)
                else:
                    await asyncio.sleep(wanted)
            except httpx.RequestError:
                continue
            except StopIteration as finished:
                result: T = finished.value
                return result
