"""What the adapters share: one tool call of a model, from its arguments to what it is told."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso import relaying
from sayso.agent import Agent, AgentError, AsyncAgent, Offer, Outcome
from sayso.agent.flow import Flow
from sayso.agent.wire import Exchange
from sayso.ids import digest


@dataclass(frozen=True)
class ToolCall:
    thread: str
    id: str
    name: str
    args: Mapping[str, Any]

    @property
    def key(self) -> str:
        """With the arguments too, since some models number their calls anew in each turn."""
        if not self.thread or not self.id:
            raise ValueError("Sayso's keys need the id of the thread and of the tool call.")
        return digest(self.thread, self.id, self.name, dict(self.args))


@dataclass(frozen=True)
class Reply:
    text: str
    is_error: bool = False
    waiting: dict[str, Any] | None = None  # for the application, while a person has not decided


class Toolbox:
    def __init__(self, agent: Agent | AsyncAgent) -> None:
        self._agent, self.driver = agent, agent._driver

    def offers(self) -> list[Offer]:
        return self.driver.drive(self._agent._steps.offered())

    def use(
        self, offer: Offer, call: ToolCall, wait: float, *, executes: bool = True
    ) -> Exchange[Reply]:
        """An action with no verdict raises, so that the run is repeated with the same key."""
        steps = self._agent._steps
        try:
            if not offer.needs_approval:
                result = yield from steps.call(call.name, call.args, call.key)
                return Reply(json.dumps(result, ensure_ascii=False), relaying.is_error(result))
            propose = partial(steps.propose, call.name, call.args, call.key)
            outcome = yield from Flow(
                steps, propose, "role:*", None, steps.wire.clock() + wait, executes
            ).run()
        except AgentError as error:
            if offer.needs_approval and error.reason != "invalid-request":
                raise
            return Reply(error.for_model(), is_error=True)
        is_error = outcome.status in ("refused", "unconfirmed") or relaying.is_error(outcome.result)
        return Reply(outcome.for_model(), is_error, _waiting(call, outcome))

    def status(self, call: ToolCall) -> Exchange[str | None]:
        """Its proposal's status, with nobody asked and nothing run. None if it is not an action."""
        steps = self._agent._steps
        if not steps.cache.metadata:
            yield from steps.offered()
        if call.name not in steps.cache.metadata.get("sayso_actions", {}):
            return None
        try:
            answer = yield from steps.propose(call.name, call.args, call.key)
        except AgentError as error:
            if error.reason != "invalid-request":
                raise
            return "refused"
        return str(answer.body["status"]) if answer.ok else "refused"


def _waiting(call: ToolCall, outcome: Outcome) -> dict[str, Any] | None:
    if outcome.status != "pending" or outcome.reason == "approved":
        return None
    return {
        "action": call.name,
        "args": dict(call.args),
        "tool_call_id": call.id,
        "proposal_id": outcome.proposal_id,
        "approval_uri": outcome.approval_uri,
        "binding_code": outcome.binding_code,
    }
