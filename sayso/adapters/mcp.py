"""The official MCP client, at a guard's own `/mcp`."""

from collections.abc import AsyncGenerator

import httpx2

from sayso.agent import Agent, AsyncAgent
from sayso.agent.agent import insides

__all__ = ["auth"]


def auth(agent: Agent | AsyncAgent) -> httpx2.Auth:
    """For `mcp.Client(url, auth=…)`: the agent's token, and a new proof on each request."""
    return _Proofs(agent)


class _Proofs(httpx2.Auth):
    def __init__(self, agent: Agent | AsyncAgent) -> None:
        self._steps, self._driver = insides(agent)
        self._nonce: str | None = None

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        steps, url = self._steps, str(request.url)
        if not url.startswith(f"{steps.resource}/"):
            raise ValueError(f"This agent's credentials are for {steps.resource} alone.")
        token = await self._driver.drive_async(steps.client_token())
        request.headers.update(steps.session)
        for _ in range(2):
            request.headers.update(
                steps.wire.credentials_for(request.method, url, token, self._nonce)
            )
            response = yield request
            self._nonce = response.headers.get("DPoP-Nonce", self._nonce)
            if "use_dpop_nonce" not in response.headers.get("WWW-Authenticate", ""):
                return
