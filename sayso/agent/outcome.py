"""What an agent's caller gets back. None of it holds a key, a token or a signed revision."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sayso.formats import relaying
from sayso.formats.documents import REVISES
from sayso.formats.problems import CATALOGUE

# Reasons of the agent's own. The others are the server's and the API's.
ALREADY_RUN = "already_run"  # another call has claimed this approval of a local type
APPROVED = "approved"  # nothing keeps it from being executed, but this flow was told not to
CHANGES_REQUESTED = "changes_requested"
DECIDED = "decided"  # its executor has yet to act on a decision
PROMPT_LIMIT = "prompt_limit"
PASSED = "passed"  # a gateway sent it with no approval
RUNNING = "running"
UNASKED = "unasked"  # its executor has yet to ask a person

KEY_REUSED = "idempotency-key-reused"
SERVER_TOO_OLD = "server-too-old"
TOO_MANY_RUNNING = "too-many-running"

RATE_WINDOW = 60  # seconds. A caller that must wait for longer has been stopped on purpose.

# After these refusals, a call with other arguments could succeed. Every other refusal is final.
_CORRECTABLE = (
    "invalid-request",
    "amount-over-limit",
    "action-refused",
    "not-found",
    "request-too-large",
    "nothing-changed",
    "cannot-revise",
)
_HINT_MEMBERS = ("errors", "limit", "remaining")
# These problems' advice suits a model that is told to stop. Any other advice tells a program how
# to try again, so it is left out.
_ADVICE_TO_KEEP = (
    *("insufficient-scope", "sign-in-required", "session-limit-reached", "shadow-mode"),
    *(SERVER_TOO_OLD, "terms-keep-changing", "internal-error"),
    *("changes-not-requested", "already-corrected"),
)
_ADVICE_TO_RETRY = re.compile(r" (Try again|Ask again)\b[^.]*\.")
_WHY_EXECUTOR_WAITS = {
    UNASKED: "Nobody has been asked yet, and nothing has been done. The executor, which is the "
    "program that asks a person, has not taken this up. It may be down or disabled, or this caller "
    "may be paused or at its limit on prompts. Tell the user that.",
    DECIDED: "A person has decided, and nothing has been done yet. The executor, which is the "
    "program that carries it out, may be down. If this lasts, tell the user.",
}


@dataclass(frozen=True, kw_only=True)
class Offer:
    """A tool or an action of the API, with what a model needs in order to call it."""

    name: str
    description: str
    schema: dict[str, Any]
    risk: str
    needs_approval: bool  # if true, use `Agent.run`; if false, `Agent.call`
    is_relayed: bool = False  # a gateway passes it on, so `risk` does not say what it does
    may_pass: bool = False  # a gateway carries out some of its calls with no approval


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How far `run` got.

    - `pending`: a person has not decided. Show them `approval_uri` and `binding_code`.
      With `retry_after`, nobody has been asked yet: run it again after that many seconds.
      With the reason `running`, a gateway has sent it, and it has not ended: wait again.
      With `unasked` or `decided`, it waits for the action's executor to ask, or to act.
    - `done`: it was executed, once. See `result`. With the reason `passed`, it needed no approval.
    - `refused`: it was not executed. `reason` says why. After `changes_requested`, run the
      corrected arguments with a new key and `revises=proposal_id`.
    - `unconfirmed`: it may have been executed. Run it again with the same key, never a new one.

    `comment` is what was written with the decision: by whoever denied or revoked it, or else by
    those who approved it. A comment never changes what is executed.
    """

    status: Literal["pending", "done", "refused", "unconfirmed"]
    detail: str
    proposal_id: str | None = None
    fingerprint: str | None = None  # of the proposal's current revision
    approval_uri: str | None = None
    binding_code: str | None = None
    execution_id: str | None = None
    result: Any = None
    is_repeat: bool = False  # an earlier call executed it, and this one did nothing
    reason: str | None = None
    comment: str | None = None
    problem: Mapping[str, Any] = field(default_factory=dict)  # the refusal as it was sent
    retry_after: int | None = None

    def for_model(self) -> str:
        """Return a few sentences for a model. They begin with Done, Wait, Correct or Stop."""
        comment, result = comment_for_model(self), quoted(" Result", self.result)
        if self.status == "done" and relaying.is_error(self.result):
            return f"Stop. It was called, and the tool failed.{comment}{result}"
        if self.status == "done":
            return f"Done. {self._done_detail()}{comment}{result}"
        if self.status == "pending":
            return self._why_to_wait()
        cause = quoted(" Cause", cause_of(self))
        if self.status == "unconfirmed":
            checked = "" if self.reason == PASSED else ", and it is being checked"
            return (
                f"Stop. This may or may not have happened{checked}.{comment}{cause} "
                "Do not do it again in any form. Tell the user."
            )
        if self.reason in _CORRECTABLE:
            return _correction(self.detail, self.problem)
        if self.reason == CHANGES_REQUESTED:
            return (
                f"Correct the request. {self.detail}{comment} Call the same tool again with all "
                f'its arguments, corrected, and add {REVISES}: "{self.proposal_id}". '
                "If you cannot make the change, tell the user."
            )
        detail = _without_advice(self.detail, self.problem)
        if self.reason == "expired":
            detail = "The time for this request ran out, and nothing has been done."
        ending = "Do not retry or work around it. Tell the user."
        if self.reason in ("expired", "failed"):  # nobody has said no
            ending = "Tell the user, and try again only if they ask."
        return f"Stop. {detail}{comment}{cause} {ending}"

    def _why_to_wait(self) -> str:
        if self.reason in (RUNNING, TOO_MANY_RUNNING):
            return f"Wait. {self.detail}{comment_for_model(self)} Do not try another way."
        if self.reason in _WHY_EXECUTOR_WAITS:
            return f"Wait. {_WHY_EXECUTOR_WAITS[self.reason]} Do not try another way."
        if self.retry_after:
            return (
                "Wait. Too many approvals were asked for at once, and nothing has been done yet. "
                f"A person can be asked in {self.retry_after} seconds. Do not try another way."
            )
        link = f" Tell the user the code {self.binding_code} and the link {self.approval_uri}"
        waiting = "Wait. A person must approve this, and nothing has been done yet."
        return f"{waiting} Do not try another way.{link if self.approval_uri else ''}"

    def _done_detail(self) -> str:
        if self.is_repeat and self.reason is None:
            return "It was approved and executed earlier, and this call did nothing new."
        if self.is_repeat and self.reason == PASSED:
            return "It was carried out earlier, and this call did nothing new."
        return self.detail


class AgentError(Exception):
    """A server could not be reached, or refused something other than the action itself."""

    def __init__(
        self,
        detail: str,
        *,
        reason: str,
        problem: Mapping[str, Any] | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(detail)
        self.reason, self.problem, self.retry_after = reason, problem or {}, retry_after

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a process pool or a task queue pickle it, though `reason` is a required keyword."""
        return type(self).__new__, (type(self), *self.args), vars(self)

    def for_model(self) -> str:
        """Return a few sentences for a model. They begin with Wait, Correct or Stop."""
        if self.reason in _CORRECTABLE:
            return _correction(str(self), self.problem)
        if self.reason == "upstream-failed":
            return f"Wait. {self}"
        detail = _without_advice(str(self), self.problem)
        if seconds := seconds_until_under_limit(self):
            when = f"Repeat the same call in {seconds} seconds."
            return f"Wait. {detail} {when} Do not try another way."
        return f"Stop. {detail} Do not work around it. Tell the user."


class NotRun(AgentError):
    """This call of a function that requires approval did not run it. `outcome` says why."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(
            outcome.for_model(),
            reason=outcome.reason or outcome.status,
            problem=outcome.problem,
            retry_after=outcome.retry_after,
        )
        self.outcome = outcome

    def for_model(self) -> str:
        return self.outcome.for_model()


def seconds_until_under_limit(error: AgentError) -> int | None:
    """Return how long to wait if the error is a limit on a rate, and None for any other."""
    problem, seconds = error.problem, error.retry_after
    is_over_a_limit = _problem_name(problem) in ("too-many-calls", TOO_MANY_RUNNING) or (
        problem.get("error") == "too_many_requests" and problem.get("reason") != "paused"
    )
    return seconds if is_over_a_limit and seconds and seconds <= RATE_WINDOW else None


def is_limit_on_calls(error: AgentError) -> bool:
    """Return whether the API turned a request away because its caller has made too many."""
    return _problem_name(error.problem) in ("too-many-calls", "too-many-refusals")


def is_pause(error: AgentError) -> bool:
    """Return whether the server has paused the client, which can then open no approval."""
    return error.problem.get("reason") == "paused"


def cause_of(outcome: Outcome) -> object:
    """Return what the API says of an execution that did not succeed, if it says anything."""
    return outcome.result.get("detail") if isinstance(outcome.result, dict) else None


def comment_for_model(outcome: Outcome) -> str:
    """Return the approver's comment as a quotation that follows a sentence, or nothing."""
    if outcome.status == "refused" and not outcome.execution_id:
        return quoted(" The approver's comment", outcome.comment)
    # "Make it 20" beside an approval of 40 must not read as if 20 had been ordered.
    return quoted(" The approver's comment, which did not change the action", outcome.comment)


def _without_advice(detail: str, problem: Mapping[str, Any]) -> str:
    """Return what happened, without advice that would contradict ours."""
    name = _problem_name(problem)
    if name == "too-many-refusals":  # its cause says only when it may call again
        return f"{CATALOGUE[name].title}."
    if name in CATALOGUE and name not in _ADVICE_TO_KEEP:
        detail = detail.replace(f" {CATALOGUE[name].advice}", "")
    return _ADVICE_TO_RETRY.sub("", detail)


def _problem_name(problem: Mapping[str, Any]) -> str:
    return str(problem.get("type", "")).rpartition("/")[2]


def _correction(detail: str, problem: Mapping[str, Any]) -> str:
    hints = {name: problem[name] for name in _HINT_MEMBERS if name in problem}
    return (
        f"Correct the request. This call did nothing. {detail}{quoted(' Details', hints or None)}"
    )


def quoted(label: str, value: Any) -> str:
    """Label a value and write it as JSON, so that other people's words cannot pass for ours."""
    return "" if value is None else f"{label}: {relaying.as_text(value)}"
