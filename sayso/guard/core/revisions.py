"""Writing revisions: the adopter's `describe` says what would happen, and the guard signs it."""

import json
import re
import uuid
from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import insert, update

from sayso.clock import SKEW, to_rfc3339
from sayso.errors import Invalid
from sayso.formats import exact_json
from sayso.formats.display import title_and_display
from sayso.formats.documents import REVISES
from sayso.formats.problems import Problem
from sayso.formats.report import Report
from sayso.formats.revision import MAX_DEPTH, Revision, canonical
from sayso.formats.states import ApprovalState, ProposalStatus
from sayso.formats.strict_json import Object
from sayso.guard.core import executor_queue, headers, limits, proposals, reversals, tables
from sayso.guard.core.arguments import invalid
from sayso.guard.core.connectors import Connector
from sayso.guard.core.declarations import Action
from sayso.guard.core.hooks import Caller, Draft, Refuse, as_json, problem_for, pseudonym
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Transaction
from sayso.ids import digest, new_id

_ID = re.compile("[!-~]{0,255}")  # a model may fill an optional argument with an empty string

_INSERT_PROPOSAL = insert(tables.proposals).returning(tables.proposals)
_INSERT_REVISION = insert(tables.revisions)


@dataclass(frozen=True)
class ProposalInput:
    """What a caller asks for: the body as it came, and the arguments that were read from it."""

    action: Action
    caller: Caller
    body: Object
    args: Any
    reason: str | None
    revises: str | None  # the id of the proposal that this corrects. It is no part of `body`.
    connector: Connector | None

    @classmethod
    def read(
        cls, action: Action, caller: Caller, body: Object, connector: Connector | None
    ) -> Self:
        revises = body.get(REVISES)
        if revises is not None and not (isinstance(revises, str) and _ID.fullmatch(revises)):
            raise invalid([((REVISES,), "Give a proposal's id")])
        body = {name: value for name, value in body.items() if name != REVISES}
        return cls(action, caller, body, *action.read(body), revises or None, connector)

    @classmethod
    def stored_in(cls, action: Action, proposal: Proposal) -> Self:
        connector = Connector.of_revision(proposal.revision)
        return cls.read(action, proposal.caller, json.loads(proposal.arguments), connector)

    @property
    def executor(self) -> str:
        """The client that is to ask and execute. Only an action's own is in the policy's hash."""
        by_default = self.connector.executor if self.connector else self.caller.client_id
        return self.action.executor or by_default

    @property
    def hash(self) -> str:
        """Identify the caller and the arguments, but not the reason, which a model may reword."""
        body = {
            name: value
            for name, value in self.body.items()
            if name in self.action.fields or name != "reason"
        }
        return headers.key_hash(f"join {self.action.name}", self.caller, digest(body))


def request_hash(body: Object, corrects: str | None = None) -> str:
    """Hash what an idempotency key is bound to: the body, and the proposal that it corrects."""
    arguments = {name: value for name, value in body.items() if name != REVISES}
    corrects = corrects or body.get(REVISES)
    return digest(arguments, corrects) if corrects else digest(arguments)


def repeats(action: Action, proposal: Proposal, body: Object) -> bool:
    """Return whether this body is the one to which the proposal's idempotency key is bound."""
    if proposal.request_hash == request_hash(body):
        return True
    # A gateway of the first release hashed a number such as 2.0 as it was, and today it is escaped.
    is_former = action.policy_for(proposal.revision) != action.policy
    if not (is_former and proposal.arguments):
        return False
    as_today = exact_json.escape(exact_json.loads(proposal.arguments, "The stored body"))
    return request_hash(as_today) == request_hash(body)


def create_proposal(
    tx: Transaction,
    runtime: Runtime,
    given: ProposalInput,
    key_hash: str | None,
    *,
    passes: bool = False,
) -> Proposal:
    """Describe the input, check it against the limits, and store it as revision 1.

    That is signed, unless it `passes` with no approval.
    """
    draft = describe_and_roll_back(tx, given)
    revision = _as_revision(_document(tx, runtime, given, draft, new_id("pr"), 1))
    amounts = limits.lock_and_check(tx, given.action.limits, revision)
    if given.action.shadow:
        raise _audit_shadowed(tx, revision)
    values = {
        "id": revision.identifier,
        "action": given.action.name,
        "tenant": revision.tenant,
        "client_id": revision.proposed_by,
        "person": pseudonym(given.caller.on_behalf_of),
        "key_hash": key_hash,
        "request_hash": request_hash(given.body),
        "changed_at": tx.now,
        "created_at": tx.now,
        "is_passed": passes,
    }
    row = tx.db.execute(_INSERT_PROPOSAL, values | _awaiting_approval(tx, given, revision)).one()
    if amounts:
        limits.reserve(tx, revision, amounts)
    signed = "" if passes else revision.sign(runtime.key, runtime.issuer, tx.now)
    proposal = proposals.from_row(tx, row, revision, signed, _store(tx, revision, signed))
    if not passes:
        _audit_proposed(tx, revision)
    return proposal


def describe(tx: Transaction, given: ProposalInput) -> Draft:
    """Call the adopter's `describe`. The caller must hold a savepoint, in case the hook writes."""
    action = given.action
    draft = tx.hooks.call(action.hooks.describe, given.args, given.caller, timeout=action.timeout)
    if not isinstance(draft, Draft):
        raise TypeError(f"describe must return a Draft, not {type(draft).__name__}.")
    return draft


def describe_and_roll_back(tx: Transaction, given: ProposalInput) -> Draft:
    """Call `describe`, and undo whatever it wrote, because nobody has approved anything.

    Its refusal becomes a `Problem`, which commits, so the request's proof stays spent.
    """
    try:
        with tx.hooks.savepoint(keep=False):
            return describe(tx, given)
    except Refuse as refusal:
        raise problem_for(refusal) from None


def next_revision(
    tx: Transaction, runtime: Runtime, proposal: Proposal, given: ProposalInput, draft: Draft
) -> Revision | None:
    """Return the revision that the draft makes, or None if the proposal says the same already."""
    before = _content_hash(vars(proposal.revision))
    document = _document(tx, runtime, given, draft, proposal.id, proposal.revision.revision + 1)
    kept = {"policy": given.action.policy_for(proposal.revision)}
    if _content_hash(document | kept) == before:
        return None
    revision = _as_revision(document)  # its canonical form may still be the same: 1.0 becomes 1
    return None if _content_hash(vars(revision) | kept) == before else revision


def next_unless_identical(
    tx: Transaction, runtime: Runtime, proposal: Proposal, given: ProposalInput, draft: Draft
) -> Revision | None:
    """Return the revision that the draft makes, or None if it is the current one in every member.

    Only the expiry may differ: the current revision's may be sooner.
    """
    current = proposal.revision
    today = _as_revision(_document(tx, runtime, given, draft, proposal.id, current.revision + 1))
    as_then = today.model_dump() | {"revision": current.revision, "expires_at": current.expires_at}
    as_then["policy"] = given.action.policy_for(current)
    is_identical = canonical(as_then) == canonical(current.model_dump())
    return None if is_identical and current.expiry <= today.expiry + SKEW else today


def sign_again(tx: Transaction, runtime: Runtime, proposal: Proposal) -> Proposal:
    """Replace the current revision's stored signature with one by this process's key."""
    signed = proposal.revision.sign(runtime.key, runtime.issuer, tx.now)
    current = {"proposal_id": proposal.id, "revision": proposal.revision.revision}
    tx.db.execute(update(tables.revisions).filter_by(**current).values(signed=signed))
    tx.audit("proposal", "signed-again", f"with the key {runtime.key.kid}")
    return replace(proposal, signed=signed)


def supersede(
    tx: Transaction, runtime: Runtime, proposal: Proposal, given: ProposalInput, revision: Revision
) -> Proposal:
    """Make `revision` the current one. That voids any approval of the revision before it."""
    limits.reserve(tx, revision, limits.lock_and_check(tx, given.action.limits, revision))
    proposals.write(tx, proposal, **_awaiting_approval(tx, given, revision))
    proposals.add_report_to_outbox(
        tx, Report(proposal.revision.fingerprint, ApprovalState.SUPERSEDED)
    )
    _store(tx, revision, revision.sign(runtime.key, runtime.issuer, tx.now))
    revised = proposals.lock_and_expire(tx, proposal.id)
    _audit_proposed(tx, revision)
    return revised


def _document(
    tx: Transaction,
    runtime: Runtime,
    given: ProposalInput,
    draft: Draft,
    proposal_id: str,
    number: int,
) -> Object:
    action, caller = given.action, given.caller
    document = {
        "resource": runtime.resource,
        "tenant": caller.tenant,
        "type": action.name,
        "identifier": proposal_id,
        "revision": number,
        "stated_by": "agent" if draft.stated_by_agent else "resource",
        "proposed_by": caller.client_id,
        "executor": given.executor,
        "on_behalf_of": caller.on_behalf_of,
        "policy": action.policy,
        "expires_at": to_rfc3339(tx.now + action.expires_in),
        **_title_and_display(draft),
        "summary": draft.summary,
        "terms": reversals.terms_for(tx, draft, caller),
        "note": given.reason,
        **({"connection": given.connector.via} if given.connector else {}),
    }
    try:
        return {name: as_json(value) for name, value in document.items()}
    except RecursionError:
        raise _cannot_show(f"The revision is nested more than {MAX_DEPTH} levels deep.") from None


def _title_and_display(draft: Draft) -> Object:
    try:
        return title_and_display(draft.title, draft.display)
    except Invalid as fault:
        raise _cannot_show(str(fault)) from None


def _as_revision(document: Object) -> Revision:
    try:
        return Revision.write(document)
    except Invalid as fault:
        raise _cannot_show(str(fault)) from None


def _cannot_show(why: str) -> Problem:
    return Problem("action-refused", f"This cannot be shown to a person. {why}")


def _audit_shadowed(tx: Transaction, revision: Revision) -> Problem:
    """Audit a proposal in shadow mode. It is not signed, so nobody can be asked to approve it."""
    proposals.add_to_audit_context(tx, revision, None)
    tx.audit("proposal", "shadowed", canonical(revision.summary).decode())
    return Problem("shadow-mode", draft=revision.model_dump(include={"title", "summary", "terms"}))


def _content_hash(document: Object) -> str:
    """Hash the members whose change makes a new revision. `==` would hold 1 equal to True."""
    return digest(document["summary"], document["terms"], document["policy"])


def _awaiting_approval(tx: Transaction, given: ProposalInput, revision: Revision) -> Object:
    """Return the columns of a proposal whose current revision is new."""
    return {
        "status": ProposalStatus.PENDING_APPROVAL,
        "comment": None,
        "revision": revision.revision,
        "executor": revision.executor,
        "wish_hash": given.hash,  # by this, `joining` recognises a repeat of the same input
        "arguments": json.dumps(given.body),
        "check_at": tx.now + proposals.FIRST_CHECK_AFTER,
    }


def _audit_proposed(tx: Transaction, revision: Revision) -> None:
    tx.audit("proposal", "proposed", f"revision {revision.revision}")


def _store(tx: Transaction, revision: Revision, signed: str) -> str:
    """Store the revision, and return the idempotency key with which to execute it."""
    idempotency_key = str(uuid.uuid4())
    row = {
        "proposal_id": revision.identifier,
        "revision": revision.revision,
        "document": revision.text,
        "fingerprint": revision.fingerprint,
        "signed": signed,
        "idempotency_key": idempotency_key,
    }
    tx.db.execute(_INSERT_REVISION, row)
    executor_queue.add(tx, revision)
    return idempotency_key
