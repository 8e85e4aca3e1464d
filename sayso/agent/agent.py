"""`Agent` and `AsyncAgent`: the same exchanges, driven by a blocking or an async HTTP client."""

import copy
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from sayso.agent.drivers import Driver
from sayso.agent.flow import Flow
from sayso.agent.outcome import Offer, Outcome
from sayso.agent.steps import Steps
from sayso.agent.wire import Wire
from sayso.clock import Clock
from sayso.errors import from_environment
from sayso.formats.keys import KeySource, SigningKey
from sayso.oauth_client import Credentials, configured_url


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
        self._driver = Driver()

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


def insides(agent: _Base) -> tuple[Steps, Driver]:
    """For our adapters and the bridge, which put the steps together in ways of their own."""
    return agent._steps, agent._driver


class Agent(_Base):
    """Acts at one API, as one client. It keeps no state and needs no closing."""

    def run(
        self,
        action: str,
        args: Mapping[str, Any],
        *,
        key: str | None,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        """Take an action as far as it can go, waiting up to `wait` seconds for a decision.

        `key` names the intention, such as a thread and a tool call. However often and from
        whichever process this is called with it, there is one prompt and at most one effect.
        With None, the same arguments stand for the same intention for as long as it is open.
        `approver` is a CIBA `login_hint`, and `message` a `binding_message`.
        """
        flow = Flow(self._steps, action, wait=wait, approver=approver, message=message)
        return self._driver.drive(flow.run(args, key))

    def call(
        self, tool: str, args: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> Any:
        """Call a tool that needs no approval. A refusal raises `AgentError`.

        A tool that writes runs once for each `key`.
        """
        return self._driver.drive(self._steps.call(tool, args or {}, key))

    def cancel(self, action: str, proposal_id: str) -> Outcome:
        """Withdraw a proposal. Only `refused` means that it did not and will not run."""
        return self._driver.drive(Flow(self._steps, action).cancel(proposal_id))

    def offers(self) -> list[Offer]:
        """The API's tools and actions that this client has the scopes for."""
        return self._driver.drive(self._steps.offered())

    def open_proposals(self, action: str) -> list[str]:
        """The ids of the proposals that are this client's to execute."""
        return self._driver.drive(self._steps.open_proposals(action))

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
        flow = Flow(self._steps, action, wait=wait, approver=approver, message=message)
        return self._driver.drive(flow.resume(proposal_id))


class AsyncAgent(_Base):
    """`Agent`, for asyncio."""

    async def run(
        self,
        action: str,
        args: Mapping[str, Any],
        *,
        key: str | None,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        flow = Flow(self._steps, action, wait=wait, approver=approver, message=message)
        return await self._driver.drive_async(flow.run(args, key))

    async def call(
        self, tool: str, args: Mapping[str, Any] | None = None, *, key: str | None = None
    ) -> Any:
        return await self._driver.drive_async(self._steps.call(tool, args or {}, key))

    async def cancel(self, action: str, proposal_id: str) -> Outcome:
        return await self._driver.drive_async(Flow(self._steps, action).cancel(proposal_id))

    async def offers(self) -> list[Offer]:
        return await self._driver.drive_async(self._steps.offered())

    async def open_proposals(self, action: str) -> list[str]:
        return await self._driver.drive_async(self._steps.open_proposals(action))

    async def resume(
        self,
        action: str,
        proposal_id: str,
        *,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
    ) -> Outcome:
        flow = Flow(self._steps, action, wait=wait, approver=approver, message=message)
        return await self._driver.drive_async(flow.resume(proposal_id))
