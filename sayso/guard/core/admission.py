"""Admitting a request: its proof is new, its person is known, and its caller is within limits."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import bindparam, select

from sayso.errors import CommittedRefusal
from sayso.fair_queue import Party
from sayso.formats.access_token import TokenKind
from sayso.formats.problems import Problem
from sayso.guard.core import breaker, connectors, tables
from sayso.guard.core.authentication import Credential
from sayso.guard.core.declarations import Declaration
from sayso.guard.core.hooks import Caller, Person, pseudonym
from sayso.guard.core.http import HttpRequest
from sayso.guard.core.places import replayed_proof
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Requester, Transaction
from sayso.ids import digest
from sayso.storage.audit import AuditContext
from sayso.storage.locks import lock

T = TypeVar("T")

IDENTIFY_TIMEOUT = 5
SESSION_REMEMBERED = 86400

_PERSON_OF_PROPOSAL = select(tables.proposals.c.person).filter_by(id=bindparam("id"))

# The host's request during the transaction of `identify`, for a store that enters its context.
being_identified: ContextVar[Any] = ContextVar("sayso_being_identified", default=None)


class _Overtaken(Exception):
    """Other calls took what was left of the limit. Unlike its `refusal`, this rolls back."""

    def __init__(self, refusal: Problem) -> None:
        self.refusal = refusal


@dataclass
class Admission:
    """Spends a request's DPoP proof and counts its call, or refuses a caller who is over a limit.

    That happens once: in a transaction of its own (`admit`), or in the request's first.
    """

    runtime: Runtime
    credential: Credential
    audit_context: AuditContext
    requester: Requester
    caller: Caller
    session: str | None = field(repr=False)
    identify_failure: Exception | None  # what the adopter's `identify` raised
    is_due: bool = True
    # A hash of the client and the person, against which calls and refusals count. It is set only
    # once the request has passed the checks, so that a replay costs its victim nothing.
    account: str | None = None

    async def admit(self) -> None:
        """Admit the request in a transaction of its own, unless it has been admitted."""
        if self.is_due:
            self.is_due = False
            await self.runtime.transact(
                self.audit_context, self._spend_and_count, requester=self.requester
            )

    async def admit_with(self, work: Callable[[Transaction], T]) -> T:
        """Admit the request and run `work`, in one transaction.

        The call is counted last, because that locks a row which the caller's other calls need. If
        those have used up the limit meanwhile, `work` is rolled back.
        """

        def both(tx: Transaction) -> T:
            account = self._spend_proof(tx)
            _check_has_calls_left(tx, self.runtime, account)
            self.account = account
            try:
                result = work(tx)
            except CommittedRefusal:
                _count_call_or_roll_back(tx, self.runtime, account)
                raise
            _count_call_or_roll_back(tx, self.runtime, account)
            return result

        self.is_due, before = False, dict(vars(self.audit_context))
        try:
            return await self.runtime.transact(self.audit_context, both, requester=self.requester)
        except _Overtaken as overtaken:
            vars(self.audit_context).update(before)  # it may name a proposal that was rolled back
            await self._admit_again()
            raise overtaken.refusal from None
        except Exception as failure:
            if self.account and _may_have_rolled_back(failure):
                await self._admit_again()
            raise

    async def _admit_again(self) -> None:
        """Spend the proof after a rollback. The request is refused already, for its own reason.

        Another replica may admit a copy of the proof first. Even then, only one use of it commits.
        """
        # This does not wait for the caller's share, which a hook that hangs may be holding.
        requester = Requester(Party("refusals", self.caller.client_id))
        with suppress(Problem):
            await self.runtime.transact(
                self.audit_context, self._spend_and_count, requester=requester
            )

    def _spend_and_count(self, tx: Transaction) -> None:
        account = self._spend_proof(tx)
        _count_call(tx, self.runtime, account)
        self.account = account

    def _spend_proof(self, tx: Transaction) -> str:
        """Spend the proof, and return the caller's account unless the breaker has stopped it."""
        proof, token = self.credential.proof, self.credential.token
        if proof and not tables.replays.spend(tx.db, proof.once):
            raise replayed_proof()
        if not (person := pseudonym(self.caller.on_behalf_of)):
            person = self.audit_context.person_id = _person_of_proposal(tx, self.credential)
        account = digest(token.tenant, token.client_id, person)
        breaker.check_not_stopped(tx, account)
        return account


async def prepare(
    runtime: Runtime, http: HttpRequest, credential: Credential, audit_context: AuditContext
) -> Admission:
    """Find out for whom the caller acts, and return the request's admission, which is still due."""
    token, person, identify_failure = credential.token, None, None
    try:
        person = await _signed_in_person(runtime, http, credential, audit_context)
    except Exception as failure:  # the operation raises it, once the call has been counted
        identify_failure = failure
    on_behalf_of = {"iss": person.iss, "sub": person.sub} if person else None
    audit_context.person_id = pseudonym(on_behalf_of)
    return Admission(
        runtime=runtime,
        credential=credential,
        audit_context=audit_context,
        requester=Requester(credential.party, http.departure),
        caller=Caller(client_id=token.client_id, tenant=token.tenant, on_behalf_of=on_behalf_of),
        session=person.session if person else None,
        identify_failure=identify_failure,
    )


def _may_have_rolled_back(failure: Exception) -> bool:
    is_outage = isinstance(failure, Problem) and failure.name == "storage-unavailable"
    return is_outage or not isinstance(failure, CommittedRefusal)


def lock_and_check_session(tx: Transaction, admission: Admission, declaration: Declaration) -> None:
    """Lock the session's count for this tool or action, and refuse if it has reached its limit."""
    if admission.session is None:
        return
    key, limit = _session_key(admission, declaration), declaration.calls_per_session
    lock(tx.db, "session", key)
    if tables.counters.read(tx.db, key, tx.now).hits >= limit:
        cause = f"{declaration.name} may be used {limit} times in one session."
        raise Problem("session-limit-reached", cause, limit=limit)


def count_in_session(tx: Transaction, admission: Admission, declaration: Declaration) -> None:
    """Count one use in the session. Refusals, and repeats under one key, are not counted."""
    if admission.session is not None:
        key = _session_key(admission, declaration)
        tables.counters.count(tx.db, key, tx.now, SESSION_REMEMBERED)


def _session_key(admission: Admission, declaration: Declaration) -> str:
    return digest("session", admission.account, admission.session, declaration.name)


async def _signed_in_person(
    runtime: Runtime, http: HttpRequest, credential: Credential, audit_context: AuditContext
) -> Person | None:
    """Return the person whom the caller acts for, from a token that names them or `identify`."""
    token = credential.token
    if token.kind == TokenKind.CONNECTOR:
        session = connectors.session_at(runtime.clock())
        return Person(iss=runtime.issuer, sub=token.subject, session=session)
    if token.details is not None:  # an execution token's subject is the approver
        return None
    if token.approval_id is not None:
        return Person(iss=runtime.issuer, sub=token.subject, session=token.approval_id)
    if not (identify := runtime.options.identify):
        return None
    before = being_identified.set(http.native)
    try:
        person = await runtime.transact(
            audit_context,
            lambda tx: tx.hooks.call(identify, http.native, timeout=IDENTIFY_TIMEOUT),
            read_only=True,
            requester=Requester(credential.party, http.departure),
        )
    finally:
        being_identified.reset(before)
    if not isinstance(person, Person | None):
        raise TypeError("identify must return a Person or None.")
    return person


def _person_of_proposal(tx: Transaction, credential: Credential) -> str | None:
    """Return the pseudonym of the person whose proposal an execution token is for.

    The call counts against that person, so that one customer's refusals cannot stop what another
    customer has confirmed.
    """
    proposal_id = (credential.token.details or {}).get("identifier")
    if not isinstance(proposal_id, str):
        return None
    person: str | None = tx.db.scalar(_PERSON_OF_PROPOSAL, {"id": proposal_id})
    return person


def _check_has_calls_left(tx: Transaction, runtime: Runtime, account: str) -> None:
    hits, wait = tables.counters.read(tx.db, digest("calls", account), tx.now)
    _check_within_limit(runtime, hits + 1, wait)


def _count_call(tx: Transaction, runtime: Runtime, account: str) -> None:
    hits, wait = tables.counters.count(tx.db, digest("calls", account), tx.now, 60)
    _check_within_limit(runtime, hits, wait)


def _count_call_or_roll_back(tx: Transaction, runtime: Runtime, account: str) -> None:
    try:
        _count_call(tx, runtime, account)
    except Problem as refusal:
        raise _Overtaken(refusal) from None


def _check_within_limit(runtime: Runtime, calls: int, wait: int) -> None:
    if calls > (limit := runtime.options.calls_per_minute):
        raise Problem("too-many-calls", f"The limit is {limit} a minute.", retry_after=wait)
