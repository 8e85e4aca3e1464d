"""What the adapters share: one tool call of a model, from its arguments to what it is told."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.agent import Agent, AgentError, AsyncAgent, Offer, Outcome
from sayso.agent.agent import insides
from sayso.agent.flow import Flow
from sayso.agent.steps import JOIN_DENIED
from sayso.agent.wire import Exchange
from sayso.formats import relaying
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
        self._steps, self.driver = insides(agent)

    def offers(self) -> list[Offer]:
        return self.driver.drive(self._steps.offered())

    def use(
        self, offer: Offer, call: ToolCall, wait: float, *, executes: bool = True
    ) -> Exchange[Reply]:
        """An action with no verdict raises, so that the run is repeated with the same key."""
        steps = self._steps
        try:
            if not offer.needs_approval:
                result = yield from steps.call(call.name, call.args, call.key)
                return Reply(json.dumps(result, ensure_ascii=False), relaying.is_error(result))
            flow = Flow(steps, call.name, wait=wait, executes=executes)
            outcome = yield from flow.run(call.args, call.key, JOIN_DENIED)
        except AgentError as error:
            if offer.needs_approval and error.reason != "invalid-request":
                raise
            return Reply(error.for_model(), is_error=True)
        if outcome.reason == "unavailable":
            raise AgentError(outcome.detail, reason=outcome.reason)
        is_error = outcome.status in ("refused", "unconfirmed") or relaying.is_error(outcome.result)
        return Reply(outcome.for_model(), is_error, _waiting(call, outcome))

    def status(self, call: ToolCall) -> Exchange[str | None]:
        """Its proposal's status, with nobody asked and nothing run. None if it is not an action."""
        steps = self._steps
        if not steps.cache.metadata:
            yield from steps.offered()
        if call.name not in steps.cache.metadata.get("sayso_actions", {}):
            return None
        try:
            answer = yield from steps.propose(call.name, call.args, call.key, JOIN_DENIED)
        except AgentError as error:
            if error.reason != "invalid-request":
                raise
            return "refused"
        status = str(answer.body["status"]) if answer.ok else "refused"
        if status == "pending_approval":  # it stays so when its approval lapses, and the link dies
            approval = yield from steps.approval_of(answer.body)
            return "expired" if approval.body.get("state") == "expired" else status
        return status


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
