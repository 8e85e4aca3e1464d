"""The bridge for a single request, as a guard serves it to a host that connects by URL."""

from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus

from sayso.adapters.bridge import answers, elicitation, server
from sayso.adapters.bridge.calls import Call, Calls, Result, Waits
from sayso.adapters.bridge.tool_list import ToolList
from sayso.agent import AsyncAgent, Offer, Outcome
from sayso.agent.agent import internals_of
from sayso.agent.outcome import UNASKED

MORE_LOOKS_FOR_LINK = 3  # each lasts as long as the flow's quick pauses


def server_for_one_request(agent: AsyncAgent, *, may_wait: bool) -> Server[Any]:
    """Return a server that holds no stream open. Unless it `may_wait`, it answers in moments."""
    longest = server.LONGEST_WAIT if may_wait else 0
    tools = _StatelessToolList(agent, InMemorySubscriptionBus())
    # A call does not wait for a decision, because its user has not seen the link yet.
    calls = _ElicitingCalls(agent, tools, Waits(0, longest, longest))
    # We take no argument from a header, so the SDK need not list the tools for each call.
    return server.server_for(agent, tools, calls, get_tool_input_schema=lambda _: None)


class _StatelessToolList(ToolList):
    async def find(self, name: str) -> Offer | None:
        """Look up the one tool. A gateway may have a thousand, and no list outlasts a request."""
        api, driver = internals_of(self._agent)
        return next(iter(await driver.drive_async(api.offered(only=name))), None)


class _ElicitingCalls(Calls):
    async def _call_action(self, call: Call) -> Result:
        """Propose, and offer a new revision's link once. That takes one of a host's ten rounds."""
        action = call.params.name
        if reply := elicitation.reply_in(call.params):
            wait = self._waits.in_wait if reply.will_open else 0
            outcome = await self._resume(action, reply.proposal_id, wait, call)
            return answers.of_outcome(action, outcome, "wait")
        flow, outcome = await self._propose(call)
        outcome = await self._once_asked(call, outcome)
        has_link = outcome.status == "pending" and outcome.approval_uri
        if flow.has_made_revision and has_link and elicitation.is_declared(call.context):
            return elicitation.offer_link(action, outcome)
        return answers.of_outcome(action, outcome, "call")

    async def _once_asked(self, call: Call, outcome: Outcome) -> Outcome:
        """Give a slow executor some more time to ask, before the model is told of it."""
        for _ in range(MORE_LOOKS_FOR_LINK if self._waits.in_wait else 0):
            if outcome.reason != UNASKED:
                break
            outcome = await self._resume(call.params.name, str(outcome.proposal_id), 0, call)
        return outcome
