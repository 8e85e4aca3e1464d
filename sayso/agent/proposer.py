"""What a proposer learns of an open proposal that another client asks for and executes."""

from dataclasses import replace

from sayso.agent import asking
from sayso.agent.api_client import ApiClient
from sayso.agent.outcome import DECIDED, UNASKED, AgentError, Outcome
from sayso.agent.wire import Exchange
from sayso.formats.documents import ProposalForAgent
from sayso.formats.states import ApprovalState

_UNASKED = (
    "It is proposed, and its executor will ask a person. That waits while the executor is down, "
    "and while this client is paused or at its limit on prompts."
)


def hints_refused() -> AgentError:
    """Return the error for an `approver` or a `message`, which the executor would never see."""
    detail = "This action has an executor, which asks whoever the rule names."
    return AgentError(f"{detail} Give no approver and no message.", reason="invalid-request")


def standing(api: ApiClient, proposal: ProposalForAgent) -> Exchange[Outcome]:
    """Return where the proposal stands, going by its approval at the server."""
    if not proposal.fingerprint:  # an API need not give one, and then there is nothing to look up
        return asking.pending("It is proposed, and its executor will ask a person.")
    try:
        approval = yield from api.approval(proposal.fingerprint)
    except AgentError as error:
        if error.reason != "unavailable":
            raise
        return asking.pending("It is proposed, and the authorization server does not answer.")
    if approval is None or approval.approval_id == proposal.renews:
        return asking.pending(_UNASKED, UNASKED)
    if approval.state == ApprovalState.EXPIRED:
        return Outcome(status="refused", detail="The approval has expired.", reason="expired")
    if approval.state == ApprovalState.PENDING:
        outcome = asking.pending("A person has been asked.")
    else:
        outcome = asking.pending("It is decided, and its executor goes on.", DECIDED)
    return replace(outcome, approval_uri=approval.approval_uri, binding_code=approval.binding_code)
