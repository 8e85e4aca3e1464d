"""What every flow does once it has asked for a person's approval: polling, and reading refusals."""

import math
import re
from dataclasses import replace

from sayso.agent.outcome import (
    CHANGES_REQUESTED,
    KEY_REUSED,
    PROMPT_LIMIT,
    TOO_MANY_RUNNING,
    AgentError,
    Outcome,
    seconds_until_under_limit,
)
from sayso.agent.wire import Answer, Exchange, Wire
from sayso.formats import paths
from sayso.formats.documents import BackchannelResponse
from sayso.formats.revision import UNKNOWN_KEY
from sayso.oauth_client import CIBA_GRANT

LONG_POLL = 30  # seconds for which the server is asked to hold a poll

# These refuse the caller and not the action, which an earlier call may have executed. They raise
# `AgentError`, because the outcome `refused` promises that the action did not run.
_CALLER_REFUSED = {
    "invalid_client",
    "invalid_dpop_proof",
    "invalid-dpop-proof",
    "insufficient-scope",
    KEY_REUSED,
    "sign-in-required",
    TOO_MANY_RUNNING,
    UNKNOWN_KEY,  # the server does not know the API's key, as in a rotation that is half done
}


def poll(wire: Wire, request: BackchannelResponse, until: float) -> Exchange[Answer]:
    """Poll for the token until a person has decided or the time is up. Return the last answer."""
    while True:
        started = wire.clock()
        wait = math.ceil(min(max(until - started, 0), LONG_POLL))
        try:
            answer = yield from redeem(wire, request.auth_req_id, wait)
        except AgentError as error:
            # An overload or an outage does not end a wait that has time left for another poll.
            delay = max(error.retry_after or request.interval, 1)
            if error.reason != "unavailable" or until <= wire.clock() + delay:
                raise
            yield delay
            continue
        if not is_undecided(answer) or until <= wire.clock():
            return answer
        # If the server did not hold the poll, keep to its interval (CIBA §10.1).
        if (pause := min(started + request.interval, until) - wire.clock()) > 0:
            yield pause


def redeem(wire: Wire, auth_req_id: str, wait: int) -> Exchange[Answer]:
    """Poll once. The server may hold the poll for `wait` seconds."""
    form = {"grant_type": CIBA_GRANT, "auth_req_id": auth_req_id}
    return wire.oauth(paths.TOKEN, form, prefer_wait(wait))


def prefer_wait(seconds: int) -> dict[str, str]:
    return {"Prefer": f"wait={seconds}"} if seconds else {}


def is_undecided(answer: Answer) -> bool:
    return answer.code in ("authorization_pending", "slow_down")


def pending(cause: str, reason: str | None = None) -> Outcome:
    detail = f"{cause} Run this again, with the same key, to go on."
    return Outcome(status="pending", detail=detail, reason=reason)


def pending_if_over_limit(error: AgentError) -> Outcome | None:
    """Return `pending` if an ask failed only because the limit on prompts is full for now."""
    if not (seconds := seconds_until_under_limit(error)):
        return None
    cause = f"Too many prompts, so nobody can be asked for {seconds} seconds."
    return replace(pending(cause, PROMPT_LIMIT), retry_after=seconds)


def changes_requested(comment: str | None) -> Outcome:
    detail = "A person asked for changes, and nothing has been done."
    return Outcome(status="refused", detail=detail, reason=CHANGES_REQUESTED, comment=comment)


def refused(answer: Answer) -> Outcome:
    """Return `refused`, or raise `AgentError` if the answer is not a refusal of the action."""
    reason = str(answer.body.get("reason") or answer.code)
    if not answer.code or answer.status >= 500 or {answer.code, reason} & _CALLER_REFUSED:
        raise answer.error()
    if answer.body.get("changes_requested") is True:
        return replace(changes_requested(answer.body.get("comment")), problem=answer.body)
    return Outcome(
        status="refused",
        detail=answer.detail,
        reason="expired" if reason in ("expired_token", "approval-expired") else reason,
        comment=answer.body.get("comment"),
        problem=answer.body,
    )


def refused_by_api(answer: Answer) -> Outcome:
    """Do as `refused` does, for the API's answer. A proxy's error says nothing of what has run."""
    if not re.fullmatch(r"(.*/)?[a-z]+([_-][a-z]+)*", str(answer.body.get("type", ""))):
        raise AgentError(answer.detail, reason="unexpected", problem=answer.body)
    return refused(answer)
