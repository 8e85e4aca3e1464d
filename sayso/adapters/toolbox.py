"""What the adapters share: one tool call of a model, from its arguments to what it is told."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.agent import Agent, AgentError, AsyncAgent, Offer, Outcome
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

    def use(self, offer: Offer, call: ToolCall, wait: float) -> Exchange[Reply]:
        """An action with no verdict raises, so that the run is repeated with the same key."""
        if offer.needs_approval:
            outcome = yield from self._agent._run(
                call.name, call.args, call.key, wait, "role:*", None
            )
            is_error = outcome.status in ("refused", "unconfirmed")
            return Reply(outcome.for_model(), is_error, _waiting(call, outcome))
        try:
            result = yield from self._agent._steps.call(call.name, call.args, call.key)
        except AgentError as error:
            return Reply(error.for_model(), is_error=True)
        return Reply(json.dumps(result, ensure_ascii=False))

    def status(self, call: ToolCall) -> Exchange[str | None]:
        """Its proposal's status, with nobody asked and nothing run. None if it is not an action."""
        steps = self._agent._steps
        if not steps.cache.metadata:
            yield from steps.offered()
        if call.name not in steps.cache.metadata.get("sayso_actions", {}):
            return None
        answer = yield from steps.propose(call.name, call.args, call.key)
        return str(answer.body["status"]) if answer.ok else "refused"


def _waiting(call: ToolCall, outcome: Outcome) -> dict[str, Any] | None:
    if outcome.status != "pending":
        return None
    return {
        "action": call.name,
        "args": dict(call.args),
        "tool_call_id": call.id,
        "proposal_id": outcome.proposal_id,
        "approval_uri": outcome.approval_uri,
        "binding_code": outcome.binding_code,
    }
