"""The agent's side of one action, from its proposal to its outcome.

1. Propose the action to the API, which writes and signs a revision of it.
2. Ask the authorization server for a person's approval of that revision.
3. Poll the server until the approval can be redeemed for a token.
4. Execute the proposal at the API, with that token.

`Flow._attempt` takes step 1, and `Flow._ask_and_execute` the other three. Every step is safe to
repeat, so the agent keeps no state: whatever goes wrong, it recovers by starting again at step 1.
A gateway may execute at step 1, if its operator said that such a call needs no approval. Its calls
may also take minutes, and `Flow._follow` waits for them.

The methods are generators that do no I/O. Read `yield from` as `await`; wire.py says why.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sayso.agent import asking, proposer, running
from sayso.agent.api_client import ApiClient, bound_token
from sayso.agent.outcome import (
    APPROVED,
    DECIDED,
    RUNNING,
    TOO_MANY_RUNNING,
    UNASKED,
    AgentError,
    Outcome,
)
from sayso.agent.wire import Answer, Exchange
from sayso.errors import Invalid
from sayso.formats.documents import (
    REVISES,
    BackchannelResponse,
    ExecutionDocument,
    OnProgress,
    ProposalForAgent,
)
from sayso.formats.problems import Problem
from sayso.formats.states import UNSETTLED, ApprovalState, ProposalStatus

MAX_ATTEMPTS = 4
USUAL_CALL = 40  # seconds for which even a flow with no `wait` follows a call that it started
EXECUTOR_POLL = 2  # seconds between reads of a proposal that another client executes
# Even a call that does not wait makes these pauses while it is that client's turn, so that it can
# return the code and the link.
QUICK_PAUSES = (0.15, 0.15, 0.3, 0.6, 1.2)

# A refusal's reason is an OAuth error code, a problem type, or the state of the approval.
# With these reasons, the approval has been used.
_MAY_HAVE_RUN = {
    "already-executed",
    ApprovalState.CLAIMED,
    ApprovalState.UNCONFIRMED,
    ApprovalState.EXECUTED,
    ApprovalState.COMPENSATED,
}
# These refuse a token or the request for one, and the approval may still stand. If they persist,
# as they do at a replica that lacks the server's new key, they raise `AgentError`.
_TOKEN_REFUSED = {"invalid_grant", "invalid-token"}
# With these, the proposal or its approval changed during the attempt. The next one learns how.
_START_OVER = {
    *_MAY_HAVE_RUN,
    *_TOKEN_REFUSED,
    "revision-changed",
    ApprovalState.SUPERSEDED,
    ApprovalState.WITHDRAWN,
    ApprovalState.FAILED,
}

_HAS_BEGUN = (*UNSETTLED, ProposalStatus.EXECUTED, ProposalStatus.COMPENSATED)

_CANNOT_REVISE = f"This API cannot revise a proposal. Leave out {REVISES}, to make a new one."

# Step 1 proposes or reads. It is given the proposal's id once an earlier answer has named it.
_GetProposal = Callable[[str | None], Exchange[Answer]]


class Flow:
    """Takes one action as far as it can go within `wait` seconds.

    With `executes=False` it stops before step 4, and returns `pending` with the reason `approved`.
    `follow_for` replaces `wait` once a gateway's call is running, and `on_progress` hears of that.
    """

    def __init__(
        self,
        api: ApiClient,
        action: str,
        *,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
        executes: bool = True,
        follow_for: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._api, self._action, self._executes = api, action, executes
        self._approver, self._message = approver, message
        self._has_hints = approver != "role:*" or bool(message)
        self._clock = api.wire.clock
        self._wait_until = self._clock() + wait
        self._follow_until = None if follow_for is None else self._clock() + follow_for
        self._on_progress = on_progress
        self._corrections: int | None = None  # those of the proposal when this flow first saw it
        self.has_made_revision = False  # as opposed to finding one that an earlier call made

    def run(self, args: Mapping[str, Any], key: str | None, prefer: str = "") -> Exchange[Outcome]:
        """Propose the action, or find the proposal that has this key, and take it from there."""
        if key == "":
            raise ValueError("The key must name this one intention, so it cannot be empty.")

        def get_proposal(proposal_id: str | None) -> Exchange[Answer]:
            # With no key, proposing again would replace a proposal that was withdrawn meanwhile.
            if proposal_id and key is None:
                return self._api.read(self._action, proposal_id)
            return self._api.propose(self._action, args, key, prefer, passes=self._executes)

        def attempts() -> Exchange[Outcome]:
            if (yield from self.cannot_be_revised(args)):
                return Outcome(status="refused", detail=_CANNOT_REVISE, reason="cannot-revise")
            if self._has_hints and self._is_another(
                (yield from self._api.executor_of(self._action))
            ):
                raise proposer.hints_refused()
            outcome = yield from self._attempt_until_settled(get_proposal)
            return (yield from self._follow(outcome, has_started_it=not outcome.is_repeat))

        return self._with_contact_in_outages(attempts())

    def cannot_be_revised(self, args: Mapping[str, Any]) -> Exchange[bool]:
        """Return whether the arguments name a proposal to revise, at an API that cannot do that.

        Such an API might take the id for one more argument, and make a new proposal.
        """
        if not args.get(REVISES):
            return False
        offers = [each for each in (yield from self._api.offered()) if each.name == self._action]
        return any(REVISES not in each.schema.get("properties", {}) for each in offers)

    def resume(self, proposal_id: str) -> Exchange[Outcome]:
        """Read an existing proposal, and take it from there.

        For a gateway's tool that needs no approval, the id is that of a call.
        """

        def attempts() -> Exchange[Outcome]:
            if (yield from self._api.is_collected(self._action)):
                answer = yield from self._api.read_call(self._action, proposal_id)
                return (yield from self.collect(answer))
            outcome = yield from self._attempt_until_settled(
                lambda _: self._api.read(self._action, proposal_id)
            )
            has_started_it = not outcome.is_repeat
            if outcome.reason == RUNNING:  # it is being collected, and not repeated
                outcome = replace(outcome, is_repeat=False)
            return (yield from self._follow(outcome, has_started_it=has_started_it))

        return self._with_contact_in_outages(attempts())

    def collect(self, answer: Answer) -> Exchange[Outcome]:
        """Follow the call of a tool that an answer describes. Its id stands in for a proposal's."""
        call = answer.read(ExecutionDocument)
        is_repeat = "Idempotent-Replayed" in answer.response.headers
        outcome = replace(running.outcome_of(call), proposal_id=call.id, is_repeat=is_repeat)
        return self._follow(outcome, has_started_it=answer.status == 202 and not is_repeat)

    def cancel(self, proposal_id: str) -> Exchange[Outcome]:
        """Withdraw the proposal. If it has already ended, return how it ended."""
        if (yield from self._api.is_collected(self._action)):  # what was sent cannot be taken back
            return (yield from self.resume(proposal_id))
        answer = yield from self._api.withdraw(self._action, proposal_id)
        if answer.code == "proposal-closed":
            answer = yield from self._api.read(self._action, proposal_id)
        proposal = answer.read(ProposalForAgent)
        if not (outcome := _outcome_if_ended(proposal)):
            raise AgentError("The API did not withdraw it.", reason="unexpected")
        if outcome.reason == RUNNING:
            detail = f"It is too late to take it back. {outcome.detail}"
            outcome = replace(outcome, detail=detail, is_repeat=False)
        return _with_proposal(outcome, proposal)

    def _follow(self, outcome: Outcome, *, has_started_it: bool) -> Exchange[Outcome]:
        """Wait for a call that is running. Any other outcome is returned as it is."""
        if outcome.reason != RUNNING or not outcome.execution_id:
            return outcome
        if (until := self._follow_until) is None:
            until = max(self._wait_until, self._clock() + (USUAL_CALL if has_started_it else 0))
        read = partial(self._api.read_call, self._action, outcome.execution_id)
        latest = yield from running.follow(outcome, read, self._clock, until, self._on_progress)
        news = {name: getattr(latest, name) for name in ("status", "detail", "reason", "result")}
        return replace(outcome, **news, is_repeat=outcome.is_repeat and latest.reason != RUNNING)

    def _attempt_until_settled(self, get_proposal: _GetProposal) -> Exchange[Outcome]:
        """Start again at step 1 for as long as a refusal says that something changed meanwhile."""
        outcome = yield from self._attempt(get_proposal, None)
        for _ in range(MAX_ATTEMPTS - 1):
            if not (outcome.problem and outcome.reason in _START_OVER):
                break
            latest = yield from self._attempt(get_proposal, outcome.proposal_id)
            # Once the approval has been used, only the proposal itself can say that nothing ran.
            if outcome.reason in _MAY_HAVE_RUN and latest.problem and not latest.proposal_id:
                break
            outcome = latest
        if not outcome.problem:
            return outcome
        if outcome.reason in _MAY_HAVE_RUN:
            # The approval was used, yet the API shows no execution. Its database may have been
            # restored from a backup, so nobody can say that the action did not run.
            return replace(running.unconfirmed(outcome.detail), proposal_id=outcome.proposal_id)
        if outcome.reason in _TOKEN_REFUSED:
            raise AgentError(outcome.detail, reason=outcome.reason, problem=outcome.problem)
        if outcome.reason == "already-corrected":  # an agent that restarts needs it for `revises`
            return replace(outcome, proposal_id=outcome.problem.get("proposal"))
        return outcome

    def _attempt(self, get_proposal: _GetProposal, proposal_id: str | None) -> Exchange[Outcome]:
        """Get the proposal and act on it. This loops only to wait out a limit on prompts."""
        while True:
            answer = yield from get_proposal(proposal_id)  # step 1
            if not answer.ok:
                return _refused_proposal(answer)
            if answer.status == 204:  # a gateway would have executed it, and we may not yet
                return asking.pending("It needs no approval.", APPROVED)
            proposal = answer.read(ProposalForAgent)
            self.has_made_revision |= answer.has_created

            if self._is_another(proposal.executor):
                return (yield from self._follow_executor(proposal, is_new=answer.has_created))
            if outcome := self._outcome_if_over(proposal):
                has_passed_now = answer.has_created and bool(
                    proposal.execution and proposal.execution.passed
                )
                outcome = replace(outcome, is_repeat=outcome.is_repeat and not has_passed_now)
                return _with_proposal(outcome, proposal)

            outcome = yield from self._ask_and_execute(proposal)
            if (pause := min(outcome.retry_after or 0.0, self._wait_until - self._clock())) <= 0:
                return _with_proposal(outcome, proposal)
            yield pause
            proposal_id = proposal.id

    def _is_another(self, executor: str | None) -> bool:
        return executor not in (None, self._api.wire.credentials.client_id)

    def _follow_executor(self, proposal: ProposalForAgent, *, is_new: bool) -> Exchange[Outcome]:
        """Watch another client ask for the proposal and execute it.

        This only reads. Proposing again would have a person asked anew after each expiry.
        """
        was_open, quick_pauses = proposal.status.is_open, iter(QUICK_PAUSES)
        if was_open and self._has_hints:
            if is_new:  # an API of the first release does not say beforehand who executes
                (yield from self._api.withdraw(self._action, proposal.id)).expect_ok()
            raise proposer.hints_refused()
        while True:
            if outcome := self._outcome_if_over(proposal):
                outcome = replace(outcome, is_repeat=outcome.is_repeat and not was_open)
                is_executors_turn = proposal.status == ProposalStatus.EXECUTING
            else:
                outcome = yield from proposer.standing(self._api, proposal)
                is_executors_turn = outcome.reason in (UNASKED, DECIDED)
            if outcome.status != "pending" and not is_executors_turn:
                return _with_proposal(outcome, proposal)
            quick = next(quick_pauses, None) if is_executors_turn else None
            if (pause := quick or min(EXECUTOR_POLL, self._wait_until - self._clock())) <= 0:
                return _with_proposal(outcome, proposal)
            yield pause
            proposal = (yield from self._api.read(self._action, proposal.id)).read(ProposalForAgent)

    def _outcome_if_over(self, proposal: ProposalForAgent) -> Outcome | None:
        """Return how the proposal ended. For this flow, another call's correction ends it too."""
        if self._corrections is None:
            self._corrections = proposal.corrections
        if proposal.corrections == self._corrections:
            return _outcome_if_ended(proposal)
        refusal = Problem("already-corrected")
        return Outcome(status="refused", detail=str(refusal), reason=refusal.name)

    def _ask_and_execute(self, proposal: ProposalForAgent) -> Exchange[Outcome]:
        """Ask for approval, and execute if it is given in time. Asking again prompts nobody."""
        try:
            asked = yield from self._api.ask(proposal, self._approver, self._message)  # step 2
        except AgentError as error:
            if outcome := asking.pending_if_over_limit(error):
                return outcome
            raise
        if not asked.ok:
            return asking.refused(asked)
        request = asked.read(BackchannelResponse)

        polled = yield from asking.poll(self._api.wire, request, self._wait_until)  # step 3
        if asking.is_undecided(polled):
            outcome = asking.pending("A person has been asked.")
        elif not polled.ok:
            outcome = asking.refused(polled)
        elif not self._executes:
            outcome = _with_comment(asking.pending("It is approved.", APPROVED), polled)
        else:
            token = bound_token(polled).access_token
            outcome = yield from self._execute(proposal, token)  # step 4
            outcome = _with_comment(outcome, polled)
        return replace(
            outcome, approval_uri=request.approval_uri, binding_code=request.binding_code
        )

    def _execute(self, proposal: ProposalForAgent, token: str) -> Exchange[Outcome]:
        """Execute the proposal. Without a clear answer, the outcome is `unconfirmed`."""
        try:
            answer = yield from self._api.execute(proposal, token)
        except AgentError as error:
            if error.reason == "unavailable":
                return running.unanswered(str(error))  # one of the retries may have got through
            if error.reason == "unexpected":
                return running.unconfirmed(str(error))  # the API answered, and we could not read it
            raise
        if answer.code == TOO_MANY_RUNNING:  # the approval is not claimed, and still stands
            detail = "It is approved, and not sent yet, because too many calls are running."
            seconds = answer.error().retry_after
            return Outcome(status="pending", detail=detail, reason=answer.code, retry_after=seconds)
        if answer.status >= 500:
            return running.unanswered(answer.detail)
        if not answer.ok:
            return asking.refused_by_api(answer)
        try:
            return running.outcome_of(ExecutionDocument.read(answer.expect_ok()))
        except Invalid as fault:
            return running.unconfirmed(str(fault))

    def _with_contact_in_outages(self, attempts: Exchange[Outcome]) -> Exchange[Outcome]:
        """Add the API's published contact to the error for an outage, unless it has one."""
        try:
            return (yield from attempts)
        except AgentError as error:
            contact = self._api.contact
            if error.reason == "unavailable" and contact and "contact" not in error.problem:
                error.args = (f"{error} If it cannot wait, contact {contact}.",)
            raise


def _with_proposal(outcome: Outcome, proposal: ProposalForAgent) -> Outcome:
    return replace(outcome, proposal_id=proposal.id, fingerprint=proposal.fingerprint)


def _with_comment(outcome: Outcome, issued: Answer) -> Outcome:
    """Add what the approvers wrote, which came with the token, unless their approval fell through.

    Beside a revocation, words such as "Go ahead" would pass for those of the revoker.
    """
    if outcome.status == "refused" and not outcome.execution_id:
        return outcome
    return replace(outcome, comment=issued.body.get("comment"))


def _outcome_if_ended(proposal: ProposalForAgent) -> Outcome | None:
    """Return how the proposal ended, or None if it can still be approved and executed."""
    if proposal.execution:
        outcome = running.outcome_of(proposal.execution)
        return replace(outcome, is_repeat=True, comment=proposal.comment)
    if proposal.status in _HAS_BEGUN:
        return running.unconfirmed(f"The proposal is {proposal.status}, but has no execution.")
    if proposal.changes_requested:
        return asking.changes_requested(proposal.comment)
    if proposal.refusal:
        return Outcome(status="refused", detail=proposal.refusal, reason="policy")
    if not proposal.status.is_open:
        status = proposal.status.value  # callers get plain strings
        detail = f"The proposal is {status}."
        return Outcome(status="refused", detail=detail, reason=status, comment=proposal.comment)
    if not proposal.authorization_details:
        detail = "The API is in shadow mode. Nobody was asked, and nothing was done."
        return Outcome(status="refused", detail=detail, reason="shadow-mode")
    return None


def _refused_proposal(answer: Answer) -> Outcome:
    """Return the refusal of step 1. A 401 or a failed read is no verdict, so it raises."""
    if answer.status == 401 or answer.response.request.method == "GET":
        raise answer.error()
    return asking.refused_by_api(answer)
