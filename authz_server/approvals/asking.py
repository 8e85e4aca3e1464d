"""Asking for an approval: opening a new one, or joining the one that the revision has."""

import secrets
from dataclasses import dataclass

from sqlalchemy import bindparam, insert, select

from authz_server.approvals import (
    advancing,
    connected,
    entitlement,
    fatigue,
    heading,
    lifecycle,
    matching,
    reports,
    states,
)
from authz_server.approvals.approval import (
    IS_OF_PROPOSAL,
    PROPOSAL_KEY,
    Approval,
    Vote,
    add_to_audit_context,
    queue_requester,
    votes_in,
    votes_query,
)
from authz_server.approvals.progress import StepProgress, evaluate
from authz_server.directory import federation, people
from authz_server.directory.connections import LiveConnection
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, by_policy
from authz_server.policy.rules import NoRule, Rule
from authz_server.store.prepared import Prepared
from authz_server.store.tables import approvals, revisions
from authz_server.store.transaction import Transaction
from sayso.formats.revision import Revision
from sayso.formats.states import ApprovalState
from sayso.ids import identity_key, new_id, requester_key

# No vowels, so no words; no 0, 1 or L, so no lookalikes.
_CODE_ALPHABET = "23456789BCDFGHJKMNPQRSTVWXZ"
_HOW_TO_REDIRECT = "Ask with the same approver as before, or cancel it and propose again."

_LOCK_APPROVALS = Prepared(
    select(approvals)
    .where(IS_OF_PROPOSAL)
    .order_by(approvals.c.id)  # the order in which a reset locks them, so the two cannot deadlock
    .with_for_update()
)
_VOTES = votes_query(
    select(approvals.c.id)
    .where(
        approvals.c.fingerprint == bindparam("fingerprint"),
        approvals.c.state != ApprovalState.EXPIRED,
    )
    .scalar_subquery()
)
_ADD_APPROVAL = Prepared(insert(approvals))
_ADD_REVISION = Prepared(insert(revisions))


@dataclass(frozen=True)
class Ask:
    """A client's request for approval, with a revision that is verified as its own to execute."""

    revision: Revision
    signed_revision: str | None
    named_person: Person | None
    named_role: str | None
    method: str
    scope: str
    binding_message: str | None
    requested_expiry: int | None
    renews: str | None = None  # if given, only the expired approval with this id is asked for anew
    # These three are a local type's: see the module `local_asking`.
    key_hash: str | None = None
    contents_hash: str | None = None
    series_hash: str | None = None


@dataclass(frozen=True)
class LoadedProposal:
    """All that is stored about a revision and its proposal, read under their locks."""

    approvals: list[Approval]  # of every revision, and perhaps stale: see the module `lifecycle`
    votes: list[Vote]  # on this revision's approval, if it has one that has not expired
    last_reported: ApprovalState | None
    requester: Person | None
    pauses: dict[str, int]
    connection: LiveConnection | None


def lock_and_load(tx: Transaction, revision: Revision) -> LoadedProposal:
    """Lock the revision's proposal, and read all that `ask` needs, in one round trip."""
    connection = connected.queue_lock_and_load(tx, revision)
    tx.queue_lock("proposal", revision.resource, revision.type, revision.identifier)
    reports.queue_revision_lock(tx, revision.fingerprint)
    locked = _LOCK_APPROVALS.queue(
        tx.db, **{name: getattr(revision, name) for name in PROPOSAL_KEY}
    )
    votes = _VOTES.queue(tx.db, fingerprint=revision.fingerprint)
    last_reported = reports.queue_last_reported(tx, revision)
    named = queue_requester(tx, revision)
    as_named = _requester_key(tx, revision, None)
    pauses = fatigue.queue_pauses(tx, revision, as_named)
    tx.wait_for_results()
    requester = named.result()
    if (as_stored := _requester_key(tx, revision, requester)) != as_named:
        pauses = fatigue.queue_pauses(tx, revision, as_stored)
    return LoadedProposal(
        approvals=[Approval(**row._asdict()) for row in locked.result()],
        votes=votes_in(tx, votes.result()),
        last_reported=last_reported.result(),
        requester=requester,
        pauses=pauses.result(),
        connection=connection.result(),
    )


def ask(tx: Transaction, asked: Ask, loaded: LoadedProposal) -> Approval:
    """Join the revision's approval, or open a new one and have its approvers prompted."""
    revision = asked.revision
    existing = [each for each in loaded.approvals if each.fingerprint == revision.fingerprint]
    if existing:
        newest = max(
            existing, key=lambda each: (each.state != ApprovalState.EXPIRED, each.created_at)
        )
        newest = lifecycle.expire_or_revoke_if_stale(tx, newest)
        newest, _ = entitlement.revoke_unless_entitled(tx, newest, loaded.votes)
        add_to_audit_context(tx, newest)
        # An expired approval can be asked for anew. If it had been claimed, a report refuses that.
        if newest.state != ApprovalState.EXPIRED:
            return join(tx, newest, asked, loaded.votes)
        check_may_renew(asked, newest)
    _refuse_if_reported(loaded.last_reported)
    connected.check(tx, revision, loaded.connection)
    _supersede_earlier_revisions(tx, revision, loaded.approvals)
    approval = _draft(tx, asked, loaded.requester)
    _check_someone_can_approve(tx, approval, asked, loaded.requester)
    fatigue.refuse_if_paused(tx, approval, loaded.pauses)
    # This check comes last, because other requests wait for the counters that it locks.
    fatigue.count_prompt(tx, approval, loaded.requester)
    if not existing:
        _store_revision(tx, revision, asked.signed_revision)
    _store(tx, approval, revision)
    advancing.open_first_step(tx, approval)
    return approval


def join(tx: Transaction, approval: Approval, asked: Ask, votes: list[Vote]) -> Approval:
    """Join an approval that is still open. The hint must fit those whom the first request asked."""
    is_decided = approval.state != ApprovalState.PENDING
    if is_decided and not approval.is_usable(tx.now):
        raise approval.denial(status=403)
    first = evaluate(approval, votes, tx.now).steps[0]
    _check_named_person(approval, first, person := asked.named_person)
    if person and is_decided and all(vote.person.id != person.id for vote in first.votes):
        raise by_policy("The person named is not among those who approved.")
    if asked.named_role not in (None, approval.role, approval.named_role):
        raise by_policy(f"This revision has already been sent to another role. {_HOW_TO_REDIRECT}")
    if not is_decided and _leaves_out_those_named(first, asked):
        raise by_policy(f"This revision has already been sent to someone else. {_HOW_TO_REDIRECT}")
    tx.audit_unless_repeated("ask", "joined")
    return approval


def check_may_renew(asked: Ask, expired: Approval) -> None:
    if asked.renews not in (None, expired.id):
        raise OAuthError("expired_token", "The approval has expired, and is not renewed.")


def _leaves_out_those_named(first: StepProgress, asked: Ask) -> bool:
    """Return whether the first request's hint keeps those whom this one names from deciding.

    `role:*` names nobody, so an executor or a client that forgot its hint can always join.
    """
    if person := asked.named_person:
        return not first.is_for(person)
    if asked.named_role is None:
        return False
    return first.named_person_id is not None or asked.named_role != (first.named_role or first.role)


def _refuse_if_reported(state: ApprovalState | None) -> None:
    if state:
        description = f"The resource has reported this revision as {state}."
        raise OAuthError("access_denied", description, members={"reason": state})


def _supersede_earlier_revisions(
    tx: Transaction, revision: Revision, others: list[Approval]
) -> None:
    """Supersede the approvals of earlier revisions, without waiting for the resource's reports."""
    if any(other.revision > revision.revision for other in others):
        description = "The proposal has a later revision."
        raise OAuthError("access_denied", description, members={"reason": "superseded"})
    for other in others:
        if other.revision < revision.revision:
            earlier = lifecycle.expire_or_revoke_if_stale(tx, other)
            if earlier.state in states.UNCLAIMED:
                states.move(tx, earlier, ApprovalState.SUPERSEDED)


def _requester_key(tx: Transaction, revision: Revision, requester: Person | None) -> str | None:
    """Return the key under which an approval stores its requester.

    An e-mail address may pass to someone else, so a requester who is named by one is stored by id.
    """
    if not (named := revision.on_behalf_of):
        return None
    key = requester_key(named.iss, named.sub, tx.config.issuer)
    if requester and key not in requester.identities:
        return identity_key(tx.config.issuer, requester.id)
    return key


def _draft(tx: Transaction, asked: Ask, requester: Person | None) -> Approval:
    """Build the approval that the policy calls for, without storing it."""
    revision = asked.revision
    if not (policy := tx.config.policies.get(revision.type)):  # a reload came after the first check
        raise by_policy("The type has just been removed from sayso.toml.")
    tx.audit_context.policy_version = policy.version
    try:
        rule = policy.rule_for(revision.summary)
    except NoRule as fault:
        raise by_policy(str(fault)) from None
    if not entitlement.allows_requester(rule, requester):
        raise by_policy("The policy needs on_behalf_of to name a person whom this server knows.")
    if revision.connection and requester:
        connected.check_others_can_approve(tx, rule, requester)
    on_behalf_of, code = _requester_key(tx, revision, requester), _binding_code()
    columns = lifecycle.rule_columns(policy, rule, on_behalf_of)
    return Approval(
        id=new_id("ap"),
        tenant=revision.tenant,
        client_id=revision.executor,
        proposed_by=revision.proposed_by if revision.proposed_by != revision.executor else None,
        connection_id=revision.connection.id if revision.connection else None,
        fingerprint=revision.fingerprint,
        resource=revision.resource,
        type=revision.type,
        identifier=revision.identifier,
        revision=revision.revision,
        stated_by=revision.stated_by,
        attested=asked.signed_revision is not None,
        on_behalf_of=on_behalf_of,
        not_after=revision.expiry,
        **lifecycle.at_first_step(columns, tx.now),
        named_person_id=asked.named_person.id if asked.named_person else None,
        named_role=asked.named_role if asked.named_role != columns["role"] else None,
        asked_method=asked.method,
        scope=asked.scope,
        binding_code=code,
        binding_message=asked.binding_message,
        state=ApprovalState.PENDING,
        deadline=min(int(tx.now) + _time_to_decide(rule, asked), revision.expiry),
        created_at=tx.now,
        changed_at=tx.now,
        words=matching.stored_words(code, revision.title),
        key_hash=asked.key_hash,
        contents_hash=asked.contents_hash,
        series_hash=asked.series_hash,
    )


def _time_to_decide(rule: Rule, asked: Ask) -> int:
    # An approval that cannot be joined is no use once its request has expired.
    can_be_joined = asked.signed_revision or asked.contents_hash
    if asked.requested_expiry and not can_be_joined:
        return min(rule.decide_within, asked.requested_expiry)
    return rule.decide_within


def _check_named_person(approval: Approval, first: StepProgress, person: Person | None) -> None:
    """Refuse a hint that names someone outside the first step's own role, which it only narrows."""
    if person and not (approval.admits(person) and first.role in (None, *person.roles)):
        raise by_policy("The person named cannot approve this.")
    if person and first.escalates_to:  # a vote reserved for them would defeat the escalation
        raise by_policy("This escalates if nobody decides, so name a role and not a person.")


def _check_someone_can_approve(
    tx: Transaction, approval: Approval, asked: Ask, requester: Person | None
) -> None:
    first = evaluate(approval, [], tx.now).steps[0]
    _check_named_person(approval, first, asked.named_person)
    if approval.role is None:
        identity = asked.revision.on_behalf_of
        if identity and not requester and federation.will_create(tx, identity.iss, approval.tenant):
            return  # a customer, who becomes a person here by signing in
        if not requester or not (approval.admits(requester) and first.takes(requester, None)):
            why = "they are unknown here or cannot approve" if identity else "it names nobody"
            raise by_policy(f"Only the person whom this request is for may approve it, and {why}.")
    elif approval.named_role:
        holders = people.with_role(tx, approval.tenant, approval.named_role)
        if sum(approval.admits(it) and first.takes(it, first.role) for it in holders) < first.count:
            raise by_policy("The role named cannot approve this.")


def _store_revision(tx: Transaction, revision: Revision, signed: str | None) -> None:
    row = {"fingerprint": revision.fingerprint, "document": revision.text, "signed": signed}
    _ADD_REVISION.queue(tx.db, **row, **heading.columns_for(revision), erased=False)


def _store(tx: Transaction, approval: Approval, revision: Revision) -> None:
    _ADD_APPROVAL.queue(tx.db, **vars(approval))
    add_to_audit_context(tx, approval)
    tx.audit("approval", "pending", connected.audit_detail(revision))


def _binding_code() -> str:
    return "-".join("".join(secrets.choice(_CODE_ALPHABET) for _ in range(3)) for _ in range(2))
