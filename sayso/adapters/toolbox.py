"""What the framework adapters share: running a model's tool call, and wording its result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sayso.adapters.attachments import Attachment, detach
from sayso.agent import Agent, AgentError, AsyncAgent, Offer, Outcome
from sayso.agent.agent import internals_of
from sayso.agent.api_client import JOIN_DENIED
from sayso.agent.flow import Flow
from sayso.agent.outcome import (
    APPROVED,
    TOO_MANY_RUNNING,
    is_limit_on_calls,
    is_pause,
    seconds_until_under_limit,
)
from sayso.agent.wire import Exchange, T
from sayso.formats import relaying
from sayso.formats.documents import ProposalForAgent
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.ids import digest

MAX_LIMIT_WAITS = 3  # of up to a minute each, by a resumed call


@dataclass(frozen=True)
class ToolCall:
    thread: str
    id: str
    name: str
    args: Mapping[str, Any]
    subgraph: str | None = None  # which run of a subgraph made it, in LangGraph

    @property
    def key(self) -> str:
        """The idempotency key. It covers the arguments, since some models reuse a call's id."""
        if not self.thread or not self.id:
            raise ValueError("Sayso's keys need the id of the thread and of the tool call.")
        within = [self.subgraph] if self.subgraph else []
        return digest(self.thread, self.id, self.name, dict(self.args), *within)


@dataclass(frozen=True)
class ToolResult:
    """What a tool call came to. `text` is for the model, and `waiting` for the application."""

    text: str
    is_error: bool = False
    waiting: dict[str, Any] | None = None  # the link and code, while nobody has decided
    attachments: Sequence[Attachment] = ()  # for the model, after the text


class Toolbox:
    def __init__(self, agent: Agent | AsyncAgent) -> None:
        self._api, self.driver = internals_of(agent)

    def offers(self) -> list[Offer]:
        return self.driver.drive(self._api.offered())

    def is_action(self, name: str) -> Exchange[bool]:
        return self._api.is_action(name)

    def use(
        self, offer: Offer, call: ToolCall, wait: float, *, is_resumed: bool = False
    ) -> Exchange[ToolResult]:
        """Run the tool call, and return its result.

        An action whose outcome is unknown because of an outage raises. The framework then repeats
        the call with the same key, where a model might try again with a new one.
        """
        if offer.needs_approval:
            return (yield from self.act(call, wait, is_resumed=is_resumed))
        try:
            result, attachments = detach(
                (yield from self._api.call(call.name, call.args, call.key))
            )
        except AgentError as error:
            return ToolResult(error.for_model(), is_error=True)
        return ToolResult(relaying.as_text(result), relaying.is_error(result), None, attachments)

    def act(
        self, call: ToolCall, wait: float, *, executes: bool = True, is_resumed: bool = False
    ) -> Exchange[ToolResult]:
        """Take an action as far as it can go. With `executes=False`, nothing runs."""
        flow = Flow(self._api, call.name, wait=wait, executes=executes, follow_for=math.inf)
        try:
            outcome = yield from _run(flow, call, MAX_LIMIT_WAITS if is_resumed else 0)
        except AgentError as error:
            # A resumed call may be approved or done, so its model must not be told to repeat it.
            is_turned_away = is_pause(error) or (is_limit_on_calls(error) and not is_resumed)
            if is_turned_away or error.reason in ("invalid-request", TOO_MANY_RUNNING):
                return ToolResult(error.for_model(), is_error=True)
            raise
        if outcome.reason == "unavailable":
            raise AgentError(outcome.detail, reason=outcome.reason)
        result, attachments = detach(outcome.result)
        is_error = outcome.status in ("refused", "unconfirmed") or relaying.is_error(result)
        text = replace(outcome, result=result).for_model()
        return ToolResult(text, is_error, _waiting_details(call, outcome), attachments)

    def is_decided(self, call: ToolCall) -> Exchange[bool]:
        """Return whether the call is an action that has stopped waiting for a person."""
        status = yield from _unless_limited(self._status(call, asks=True))
        return status not in (None, ProposalStatus.PENDING_APPROVAL)

    def is_approved(self, call: ToolCall) -> Exchange[bool]:
        """Return whether the call is an action that is approved and not yet executed."""
        return (yield from _unless_limited(self._status(call))) is ProposalStatus.APPROVED

    def is_asked(self, call: ToolCall) -> Exchange[bool]:
        """Return whether a person has been asked about a call that waits, so that it has a link."""
        proposing = self._api.propose(call.name, call.args, call.key, JOIN_DENIED)
        if (answer := (yield from _unless_limited(proposing))) is None:
            return False
        fingerprint = answer.read(ProposalForAgent).fingerprint
        return bool(fingerprint and (yield from self._api.approval(fingerprint)))

    def _status(
        self, call: ToolCall, *, asks: bool = False
    ) -> Exchange[ProposalStatus | Literal["refused"] | None]:
        """Return the status of the call's proposal, or None if the call needs no approval.

        Proposing with the call's key finds that proposal. Nothing runs. With `asks`, a person is
        asked if the limit on prompts has prevented that so far.
        """
        if not (yield from self._api.is_action(call.name)):
            return None
        flow = Flow(self._api, call.name, executes=False)
        if (yield from flow.cannot_be_revised(call.args)):
            return "refused"
        try:
            answer = yield from self._api.propose(call.name, call.args, call.key, JOIN_DENIED)
        except AgentError as error:
            if error.reason != "invalid-request":
                raise
            return "refused"
        if not answer.ok:
            return "refused"
        if answer.status == 204:
            return None
        proposal = answer.read(ProposalForAgent)
        if proposal.status is ProposalStatus.PENDING_APPROVAL and proposal.fingerprint:
            # A proposal stays pending when its approval expires, though the link is then dead.
            approval = yield from self._api.approval(proposal.fingerprint)
            if approval and approval.state is ApprovalState.EXPIRED:
                return ProposalStatus.EXPIRED
            if asks and not approval and not (yield from _still_waits(flow, proposal.id)):
                return "refused"
        return proposal.status


def _run(flow: Flow, call: ToolCall, limit_waits: int) -> Exchange[Outcome]:
    """Run the flow, and wait out the API's limit on calls up to that many times."""
    for _ in range(limit_waits):
        try:
            return (yield from flow.run(call.args, call.key, JOIN_DENIED))
        except AgentError as error:
            if not (is_limit_on_calls(error) and (seconds := seconds_until_under_limit(error))):
                raise
        yield seconds
    return (yield from flow.run(call.args, call.key, JOIN_DENIED))


def _still_waits(flow: Flow, proposal_id: str) -> Exchange[bool]:
    """Ask for a proposal's approval, and return whether there is then anything to wait for."""
    try:
        return (yield from flow.resume(proposal_id)).status == "pending"
    except AgentError as error:
        if not is_pause(error):
            raise
        return False


def _unless_limited(looking: Exchange[T]) -> Exchange[T | None]:
    """Return what a look at a call finds, or None if the limit on calls leaves it to the next."""
    try:
        return (yield from looking)
    except AgentError as error:
        if not is_limit_on_calls(error):
            raise
        return None


def _waiting_details(call: ToolCall, outcome: Outcome) -> dict[str, Any] | None:
    if outcome.status != "pending" or outcome.reason == APPROVED:
        return None
    return {
        "action": call.name,
        "args": dict(call.args),
        "tool_call_id": call.id,
        "proposal_id": outcome.proposal_id,
        "approval_uri": outcome.approval_uri,
        "binding_code": outcome.binding_code,
        **({"retry_after": outcome.retry_after} if outcome.retry_after else {}),
    }
