"""One run: propose, ask, redeem and execute, as far as it can go.

Each step is safe to repeat, so whatever goes wrong, the way to recover is to start from the top.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sayso.agent.outcome import AgentError, Outcome
from sayso.agent.steps import Steps, bound_token
from sayso.agent.wire import Answer, Exchange
from sayso.strict_json import Object

MAX_ROUNDS = 4
LONG_POLL = 30

# The proposal or its approval moved on under us. Reading it again says where to.
_START_OVER = {
    *("invalid_grant", "invalid-token", "revision-changed", "already-executed"),
    *("superseded", "withdrawn", "executed", "unconfirmed", "failed", "claimed"),
}
# These say nothing of whether the action ran, where `refused` says that it did not.
_NO_VERDICT = {
    *("invalid_client", "invalid_dpop_proof", "invalid-dpop-proof", "insufficient-scope"),
    "idempotency-key-reused",
}


@dataclass(frozen=True)
class Flow:
    steps: Steps
    action: str
    args: Mapping[str, Any]
    key: str
    approver: str
    message: str | None
    wait_until: float

    def run(self) -> Exchange[Outcome]:
        for _ in range(MAX_ROUNDS):
            outcome = yield from self._round()
            if outcome.status != "refused" or not outcome.problem:
                break
            if outcome.reason not in _START_OVER:
                break
        return outcome

    def _round(self) -> Exchange[Outcome]:
        proposed = yield from self.steps.propose(self.action, self.args, self.key)
        if proposed.status == 401:
            raise proposed.error()
        if not proposed.ok:
            return _refused(proposed)
        proposal = proposed.expect_ok()
        outcome = _ended(proposal) or (yield from self._approve_and_execute(proposal))
        return replace(outcome, proposal_id=proposal["id"])

    def _approve_and_execute(self, proposal: Object) -> Exchange[Outcome]:
        asked = yield from self.steps.ask(proposal, self.approver, self.message)
        if not asked.ok:
            return _refused(asked)
        request = asked.expect_ok()
        redeemed = yield from self._poll(request)
        if _is_pending(redeemed):
            detail = "A person has been asked. Run this again, with the same key, to go on."
            outcome = Outcome(status="pending", detail=detail)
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
            return _unconfirmed(str(error))  # one of the attempts may have got through
        if executed.status >= 500:
            return _unconfirmed(executed.detail)
        return _executed(executed.expect_ok()) if executed.ok else _refused(executed)


def _is_pending(answer: Answer) -> bool:
    return answer.code in ("authorization_pending", "slow_down")


def _ended(proposal: Object) -> Outcome | None:
    if "execution" in proposal:
        return _executed(proposal["execution"])
    if (status := proposal["status"]) in ("pending_approval", "approved"):
        return None
    detail = f"The proposal is {status}. This is final."
    return Outcome(status="refused", detail=detail, reason=status, comment=proposal.get("comment"))


def _executed(execution: Object) -> Outcome:
    known = {"execution_id": execution["id"], "result": execution["result"]}
    if execution["status"] == "executed":
        return Outcome(status="done", detail="It was approved and executed.", **known)
    if execution["status"] == "failed":
        detail = "It was approved, but could not be carried out."
        return Outcome(status="refused", detail=detail, reason="failed", **known)
    return replace(_unconfirmed("It was sent, and its result is not known yet."), **known)


def _unconfirmed(cause: str) -> Outcome:
    detail = f"{cause} Run this again with the same key to learn how it ended."
    return Outcome(status="unconfirmed", detail=detail)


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
