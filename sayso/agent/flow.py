"""One run: propose, ask, redeem and execute, as far as it can go.

Each step is safe to repeat, so whatever goes wrong, the way to recover is to start from the top.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sayso.agent.outcome import AgentError, Outcome
from sayso.agent.steps import Steps, bound_token
from sayso.agent.wire import Answer, Exchange
from sayso.formats.strict_json import Object

MAX_ROUNDS = 4
LONG_POLL = 30
EXECUTOR_POLL = 2

# The proposal or its approval moved on under us. Reading it again says where to.
_START_OVER = {
    *("invalid_grant", "invalid-token", "revision-changed", "already-executed"),
    *("superseded", "withdrawn", "executed", "unconfirmed", "failed", "claimed", "compensated"),
}
# These say nothing of whether the action ran, where `refused` says that it did not.
_NO_VERDICT = {
    *("invalid_client", "invalid_dpop_proof", "invalid-dpop-proof", "insufficient-scope"),
    *("idempotency-key-reused", "sign-in-required"),
}
_MAY_HAVE_RUN = {"already-executed", "executed", "unconfirmed", "claimed", "compensated"}

_Fetch = Callable[[str | None], Exchange[Answer]]  # given the proposal's id, once that is known


class Flow:
    def __init__(
        self,
        steps: Steps,
        action: str,
        *,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
        executes: bool = True,  # if not, it stops once approved, as `pending` with that reason
    ) -> None:
        self.steps, self.action, self.executes = steps, action, executes
        self.approver, self.message, self.wait_until = approver, message, steps.wire.clock() + wait

    def run(self, args: Mapping[str, Any], key: str | None, prefer: str = "") -> Exchange[Outcome]:
        if key == "":
            raise ValueError("The key must name this one intention, so it cannot be empty.")

        def fetch(known_id: str | None) -> Exchange[Answer]:
            if known_id and key is None:  # or one that was withdrawn meanwhile would be made anew
                return self.steps.read(self.action, known_id)
            return self.steps.propose(self.action, args, key, prefer)

        return self._naming_the_contact(self._rounds(fetch))

    def resume(self, proposal_id: str) -> Exchange[Outcome]:
        rounds = self._rounds(lambda _: self.steps.read(self.action, proposal_id))
        return self._naming_the_contact(rounds)

    def cancel(self, proposal_id: str) -> Exchange[Outcome]:
        """Withdraw it. If it had already ended, how it did."""
        answer = yield from self.steps.withdraw(self.action, proposal_id)
        if answer.code == "proposal-closed":
            answer = yield from self.steps.read(self.action, proposal_id)
        if not (outcome := _ended(proposal := answer.expect_ok())):
            raise AgentError("The API did not withdraw it.", reason="unexpected")
        return _about(proposal, outcome)

    def _naming_the_contact(self, rounds: Exchange[Outcome]) -> Exchange[Outcome]:
        try:
            return (yield from rounds)
        except AgentError as error:
            contact = self.steps.cache.metadata.get("sayso_contact")
            if error.reason == "unavailable" and contact and "contact" not in error.problem:
                error.args = (f"{error} If it cannot wait, contact {contact}.",)
            raise

    def _rounds(self, fetch: _Fetch) -> Exchange[Outcome]:
        known_id = None
        for _ in range(MAX_ROUNDS):
            outcome = yield from self._round(fetch, known_id)
            if not (outcome.problem and outcome.reason in _START_OVER):
                return outcome
            known_id = outcome.proposal_id
        if outcome.reason in _MAY_HAVE_RUN:  # and yet the API has no execution: it was restored
            return replace(_unconfirmed(outcome.detail), proposal_id=outcome.proposal_id)
        return outcome

    def _round(self, fetch: _Fetch, known_id: str | None) -> Exchange[Outcome]:
        while True:
            fetched = yield from fetch(known_id)
            is_read = fetched.response.request.method == "GET"  # its refusal is no verdict
            if fetched.status == 401 or (is_read and not fetched.ok):
                raise fetched.error()
            if not fetched.ok:
                return _refused(fetched)
            proposal = fetched.expect_ok()
            if outcome := _ended(proposal) or (yield from self._go_on(proposal)):
                return _about(proposal, outcome)
            known_id = proposal["id"]

    def _go_on(self, proposal: Object) -> Exchange[Outcome | None]:
        """None when it is another client's to execute, and time to look again."""
        wire = self.steps.wire
        if proposal.get("executor", wire.credentials.client_id) == wire.credentials.client_id:
            return (yield from self._approve_and_execute(proposal))
        if (pause := min(EXECUTOR_POLL, self.wait_until - wire.clock())) > 0:
            yield pause
            return None
        return _pending("It is proposed, and its executor will ask a person.")

    def _approve_and_execute(self, proposal: Object) -> Exchange[Outcome]:
        asked = yield from self.steps.ask(proposal, self.approver, self.message)
        if not asked.ok:
            return _refused(asked)
        request = asked.expect_ok()
        redeemed = yield from self._poll(request)
        if _is_pending(redeemed):
            outcome = _pending("A person has been asked.")
        elif redeemed.ok and not self.executes:
            outcome = replace(_pending("It is approved."), reason="approved")
        elif redeemed.ok:
            outcome = yield from self._execute(proposal, bound_token(redeemed.body))
        else:
            outcome = _refused(redeemed)
        return replace(
            outcome, approval_uri=request["approval_uri"], binding_code=request["binding_code"]
        )

    def _poll(self, request: Object) -> Exchange[Answer]:
        clock = self.steps.wire.clock
        while True:
            started = clock()
            wait = math.ceil(min(max(self.wait_until - started, 0), LONG_POLL))
            answer = yield from self.steps.redeem(request["auth_req_id"], wait)
            if not _is_pending(answer) or self.wait_until <= clock():
                return answer
            # If the poll was not held, keep to the interval (CIBA §10.1).
            if (pause := min(started + request["interval"], self.wait_until) - clock()) > 0:
                yield pause

    def _execute(self, proposal: Object, token: str) -> Exchange[Outcome]:
        try:
            executed = yield from self.steps.execute(proposal, token)
        except AgentError as error:
            if error.reason != "unavailable":
                raise
            return _unanswered(str(error))  # one of the attempts may have got through
        if executed.status >= 500:
            return _unanswered(executed.detail)
        return _executed(executed.expect_ok()) if executed.ok else _refused(executed)


def _about(proposal: Object, outcome: Outcome) -> Outcome:
    return replace(outcome, proposal_id=proposal["id"], fingerprint=proposal.get("fingerprint"))


def _pending(cause: str) -> Outcome:
    return Outcome(status="pending", detail=f"{cause} Run this again, with the same key, to go on.")


def _is_pending(answer: Answer) -> bool:
    return answer.code in ("authorization_pending", "slow_down")


def _ended(proposal: Object) -> Outcome | None:
    if "execution" in proposal:
        return replace(_executed(proposal["execution"]), is_repeat=True)
    if (status := proposal["status"]) in ("pending_approval", "approved"):
        if proposal["authorization_details"]:
            return None
        detail = "The API is in shadow mode. Nobody was asked, and nothing was done."
        return Outcome(status="refused", detail=detail, reason="shadow-mode")
    detail = f"The proposal is {status}."
    return Outcome(status="refused", detail=detail, reason=status, comment=proposal.get("comment"))


def _executed(execution: Object) -> Outcome:
    known = {"execution_id": execution["id"], "result": execution["result"]}
    if execution["status"] == "executed":
        return Outcome(status="done", detail="It was approved and executed.", **known)
    if execution["status"] == "compensated":
        detail = "It was executed, and has since been reversed."
        return Outcome(status="done", detail=detail, reason="compensated", **known)
    if execution["status"] == "failed":
        detail = "It was approved, but could not be carried out."
        return Outcome(status="refused", detail=detail, reason="failed", **known)
    return replace(_unconfirmed("It was sent, and its result is not known yet."), **known)


def _unconfirmed(cause: str) -> Outcome:
    detail = f"{cause} Run this again with the same key to learn how it ended."
    return Outcome(status="unconfirmed", detail=detail)


def _unanswered(cause: str) -> Outcome:
    """The API may never have heard of it, so unless it is run again nobody will settle it."""
    return replace(_unconfirmed(cause), reason="unavailable")


def _refused(answer: Answer) -> Outcome:
    if not answer.code or answer.status >= 500 or answer.code in _NO_VERDICT:
        raise answer.error()
    reason = answer.body.get("reason") or answer.code
    return Outcome(
        status="refused",
        detail=answer.detail,
        reason="expired" if reason in ("expired_token", "approval-expired") else reason,
        comment=answer.body.get("comment"),
        problem=answer.body,
    )
