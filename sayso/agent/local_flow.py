"""The client's side of a local type, whose work it does itself. See docs/wire.md.

1. `ask` states the work, and waits for a person's approval. It spends nothing.
2. The caller checks, one last time, that the work is still what was shown.
3. `claim` spends the approval. The server grants that once, and only a `Claim` permits the work.
4. The caller does the work.
5. `report` tells the server how it ended.

The server holds the single use, so the client keeps no state. Like those of flow.py, the methods
are generators that do no I/O.
"""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sayso.agent import asking, local_outcome
from sayso.agent.api_client import bound_token
from sayso.agent.local_outcome import as_local
from sayso.agent.outcome import KEY_REUSED, SERVER_TOO_OLD, AgentError, Outcome
from sayso.agent.wire import MAX_PAUSE, Answer, Exchange, Wire
from sayso.errors import Invalid
from sayso.formats import local, paths, revision, skew, strict_json
from sayso.formats.display import Shows, WrittenTitle, title_and_display
from sayso.formats.documents import ApprovalDocument, BackchannelResponse, ClaimVerdict
from sayso.formats.states import ApprovalState
from sayso.formats.strict_json import Object
from sayso.ids import digest, new_secret

MAX_ATTEMPTS = 3  # at a token, when one was issued and its answer was lost
REPORT_FOR = 10.0  # seconds for which a report is retried
BRIEFLY = 2.0  # the same, for a caller that is giving up

# A guard refuses the same three things, and a program should need to know only one name for each.
_NAMED_AS_BY_A_GUARD = {
    "key_reused": KEY_REUSED,
    "nothing_changed": "nothing-changed",
    "already_corrected": "already-corrected",
}


@dataclass(frozen=True, kw_only=True)
class Statement:
    """What a person is asked to approve. Calls with the same type, title and values are one.

    With no key, the next statement of a `series` corrects one in which a person asked for changes.
    """

    type: str
    title: WrittenTitle
    terms: Mapping[str, Any]
    summary: Mapping[str, Any] = field(default_factory=dict)
    display: Shows = field(default_factory=dict)
    note: str | None = None
    series: Sequence[str] = ()

    def to_json(self) -> Object:
        """Return the wire form, or raise `Invalid` if no revision could hold it."""
        members = title_and_display(self.title, self.display)
        members |= {"summary": dict(self.summary), "terms": dict(self.terms)}
        members |= {"note": self.note} if self.note else {}
        with strict_json.explained("The request", revision.MAX_DEPTH):
            strict_json.check(members, revision.MAX_DEPTH)
        if len(revision.canonical(members)) > revision.MAX_BYTES:
            raise Invalid(f"The request is larger than {revision.MAX_BYTES} bytes.")
        return members


@dataclass(frozen=True, kw_only=True)
class _Granted:
    token: str = field(repr=False)
    approval_uri: str
    comment: str | None  # the approvers'


class Approved(_Granted):
    """An approval that nobody had claimed a moment ago. It does not permit the work."""


class Claim(_Granted):
    """The one permission to do the work."""


class LocalFlow:
    """Takes one piece of work through its approval. Any `Outcome` means that it must not be done.

    `on_waiting` is given the code and the link, once, unless a person has decided already.
    """

    def __init__(
        self,
        wire: Wire,
        statement: Statement,
        *,
        key: str | None,
        wait: float = 0,
        approver: str = "role:*",
        message: str | None = None,
        on_waiting: Callable[[Outcome], object] | None = None,
    ) -> None:
        if key == "":
            raise ValueError("The key must name this one intention, so it cannot be empty.")
        self._wire, self._statement = wire, statement
        self._key = key and digest(key)  # so that any text will do, and none reaches a log
        self._hints = {"login_hint": approver, "binding_message": message or ""}
        self._wait_until, self._on_waiting = wire.clock() + wait, on_waiting

    def ask(self) -> Exchange[Approved | Outcome]:
        """Ask for approval, or join the request that exists, and wait for the decision."""
        form = self._form()
        for attempt in range(MAX_ATTEMPTS):
            asked = yield from self._ask_within_limit(form)
            if isinstance(asked, Outcome):
                return asked
            if not asked.ok:
                return _refused(asked)
            request = asked.read(BackchannelResponse)
            polled = yield from self._wait(request, asked, may_tell=attempt == 0)
            if polled.ok:
                issued = bound_token(polled)
                token, comment = issued.access_token, issued.comment
                return Approved(token=token, approval_uri=request.approval_uri, comment=comment)
            if asking.is_undecided(polled):
                return _with_request(local_outcome.undecided(), asked)
            if polled.code != "invalid_grant":
                return _with_request(_refused(polled), asked)
            # With no key, asking again after another call's claim would prompt a person anew.
            approval = yield from self._read_approval(request)
            if used := local_outcome.if_used(approval.to_json() | {"reason": approval.state.value}):
                return _with_request(used, asked)
            form["sayso_renews"] = "none"
        raise polled.error()

    def claim(
        self, approved: Approved, report_within: int | None = None
    ) -> Exchange[Claim | Outcome]:
        """Spend the approval. This is never retried, since a repeat cannot tell who spent it.

        The server calls the work unconfirmed if no report comes in `report_within` seconds.
        """
        form = {"token": approved.token}
        form |= {"report_within": str(report_within)} if report_within else {}
        try:
            answer = yield from self._wire.oauth(paths.CLAIM, form, retries=False)
            if answer.status >= 500:
                raise AgentError(answer.detail, reason="unavailable")
            verdict = answer.read(ClaimVerdict)
        except AgentError as error:
            if error.reason not in ("unavailable", "unexpected"):
                raise
            # If the claim did get through, the page can then say that nothing ran.
            yield from self.report(approved, local.Outcome.NOT_RUN, within=BRIEFLY)
            return replace(local_outcome.claim_lost(str(error)), approval_uri=approved.approval_uri)
        if verdict.active:
            return Claim(**vars(approved))
        if verdict.reason in ("token_expired", "invalid_token"):  # the approval may still stand
            detail = "The server refused the approval's token, and nothing has been done."
            raise AgentError(detail, reason=verdict.reason)
        outcome = local_outcome.of_refused_claim(answer.body)
        return replace(outcome, approval_uri=approved.approval_uri)

    def report(
        self,
        claim: _Granted,
        outcome: local.Outcome,
        *,
        exit_status: int | None = None,
        within: float = REPORT_FOR,
    ) -> Exchange[bool]:
        """Say how the work ended, and return whether the server took that. This never raises."""
        form = {"token": claim.token, "outcome": outcome.value}
        form |= {} if exit_status is None else {"exit_status": str(exit_status)}
        left = within
        for attempt in itertools.count():
            started = self._wire.clock()
            try:
                answer = yield from self._wire.oauth(
                    paths.REPORT, form, retries=False, timeout=left
                )
                if answer.status < 500:
                    return answer.ok
            except AgentError as error:
                if error.reason != "unavailable":
                    break
            pause = min(0.1 * 3**attempt, MAX_PAUSE)
            if (left := left - max(self._wire.clock() - started, 0) - pause) <= 0:
                break
            yield pause
        return False

    def _form(self) -> dict[str, str]:
        try:
            written = self._statement.to_json()
        except Invalid as fault:
            raise AgentError(str(fault), reason="invalid-request") from None
        series = digest(*self._statement.series) if self._statement.series else None
        details = local.details(self._statement.type, written, key=self._key, series=series)
        return {
            "scope": "openid",
            "authorization_details": json.dumps([details]),
            "client_notification_token": new_secret(),  # which only a ping client must send
            **self._hints,
        }

    def _ask_within_limit(self, form: Mapping[str, str]) -> Exchange[Answer | Outcome]:
        """Send the ask (CIBA §7.1). This loops only to wait out a limit on prompts."""
        while True:
            try:
                answer = yield from self._wire.oauth(paths.BACKCHANNEL, form)
            except AgentError as error:
                if not (outcome := asking.pending_if_over_limit(error)):
                    raise
                pause = min(outcome.retry_after or 0.0, self._wait_until - self._wire.clock())
                if pause <= 0:
                    return as_local(outcome)
                yield pause
            else:
                yield from self._check_type_is_local(answer)
                return answer

    def _check_type_is_local(self, asked: Answer) -> Exchange[None]:
        """Raise if the server took the ask for one of another kind, which has no single use."""
        if "proposal_id" in asked.body or not (asked.ok or asked.status in (400, 413)):
            return
        if asked.ok:  # it is a declared type, so a person has been asked to no purpose
            request = asked.read(BackchannelResponse)
            yield from self._wire.oauth(paths.REVOKE, {"token": request.auth_req_id})
        url = self._wire.credentials.issuer + paths.METADATA
        if revision.FORMATS_MEMBER not in (yield from self._wire.get(url, skew.SERVER)).expect_ok():
            detail = "The server is too old for local types. Upgrade it."
            raise AgentError(detail, reason=SERVER_TOO_OLD)
        if asked.ok:
            detail = f"The type {self._statement.type} needs `local = true` in sayso.toml."
            raise AgentError(detail, reason="invalid_authorization_details")

    def _wait(
        self, request: BackchannelResponse, asked: Answer, *, may_tell: bool
    ) -> Exchange[Answer]:
        """Tell the code and the link if a person has yet to decide, and poll for the token."""
        if self._on_waiting and may_tell:
            # A poll would tell us too, but the next one would then have to wait for its interval.
            approval = yield from self._read_approval(request)
            if approval.state == ApprovalState.PENDING:
                self._on_waiting(_with_request(local_outcome.undecided(), asked))
        return (yield from asking.poll(self._wire, request, self._wait_until))

    def _read_approval(self, request: BackchannelResponse) -> Exchange[ApprovalDocument]:
        answer = yield from self._wire.oauth(paths.APPROVAL, {"approval_id": request.approval_id})
        return answer.read(ApprovalDocument)


def _refused(answer: Answer) -> Outcome:
    """Return the outcome for a refusal of the work. Any other refusal raises `AgentError`."""
    if answer.code not in ("access_denied", "expired_token", "conflict"):
        raise answer.error()
    outcome = local_outcome.if_used(answer.body) or as_local(asking.refused(answer))
    reason = _NAMED_AS_BY_A_GUARD.get(str(outcome.reason), outcome.reason)
    if reason == KEY_REUSED:  # the work that has this key may have run
        raise AgentError(answer.detail, reason=KEY_REUSED, problem=answer.body)
    return replace(outcome, reason=reason, proposal_id=answer.body.get("proposal_id"))


def _with_request(outcome: Outcome, asked: Answer) -> Outcome:
    names = ("proposal_id", "fingerprint", "approval_uri", "binding_code")
    known: Object = {name: asked.body.get(name) for name in names}
    return replace(outcome, **known)
