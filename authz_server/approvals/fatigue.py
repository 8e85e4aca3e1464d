"""Defences against approval fatigue: limits on prompts, and pausing a client.

A run of denials pauses a client, and so can an approver. A paused client opens no new approval.
All of this follows the client that proposed. So a separate executor is no way round it, and one
proposer's denials do not pause the executor that others share. All of a person's connections are
one proposer.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import and_, bindparam, delete, func, select, text, update

from authz_server.approvals import recipients
from authz_server.approvals.approval import Approval
from authz_server.config import Client, Config
from authz_server.directory import clients
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, by_policy
from authz_server.store import configurations
from authz_server.store.prepared import Pending, Prepared
from authz_server.store.tables import denial_runs
from authz_server.store.throttle import Throttle, count_all
from authz_server.store.transaction import Transaction
from sayso.clock import to_rfc3339
from sayso.formats.connections import caller_id, person_of
from sayso.formats.revision import Revision

log = logging.getLogger("sayso")

DEFAULT_PROMPTS_PER_APPROVER = 60  # in a minute

_PAUSES = Prepared(
    select(denial_runs.c.audience, func.max(denial_runs.c.paused_until).label("paused_until"))
    .where(
        denial_runs.c.client_id.in_([bindparam("proposer"), bindparam("executor")]),
        (denial_runs.c.audience == "") | (denial_runs.c.audience == bindparam("requester")),
    )
    .group_by(denial_runs.c.audience)
)
_IS_THIS_RUN = and_(
    denial_runs.c.client_id == bindparam("client_id"),
    denial_runs.c.audience == bindparam("audience"),
)
_IS_PAUSED = denial_runs.c.paused_until > bindparam("now")
_PAUSED_UNTIL = Prepared(select(denial_runs.c.paused_until).where(_IS_THIS_RUN, _IS_PAUSED))
_END_RUN = Prepared(delete(denial_runs).where(_IS_THIS_RUN, ~_IS_PAUSED))
_COUNT_DENIAL = text("""
    INSERT INTO denial_runs (client_id, audience, denials, paused_until)
    VALUES (:client_id, :audience, 1, 0)
    ON CONFLICT (client_id, audience) DO UPDATE SET denials = denial_runs.denials + 1
    RETURNING denials
""")
_PAUSE_UNLESS_PAUSED = text("""
    INSERT INTO denial_runs (client_id, audience, denials, paused_until)
    VALUES (:client_id, :audience, 0, :until)
    ON CONFLICT (client_id, audience) DO UPDATE SET denials = 0, paused_until = :until
    WHERE denial_runs.paused_until <= :now
    RETURNING paused_until
""")


def settings_for(config: Config, approval: Approval) -> Client | None:
    """Return the client whose limits hold for the proposer. A connector has its executor's."""
    return config.clients.get(_configured_id(approval))


def _configured_id(approval: Approval) -> str:
    return approval.client_id if approval.connection_id else approval.proposer


def queue_pauses(
    tx: Transaction, revision: Revision, requester: str | None
) -> Pending[dict[str, int]]:
    """Queue reading until when a revision's clients are paused: for roles, and for a requester."""
    both = {"proposer": revision.proposed_by, "executor": revision.executor}
    rows = _PAUSES.queue(tx.db, **both, requester=requester or "")
    return rows.map(lambda found: {row.audience: row.paused_until for row in found})


def refuse_if_paused(tx: Transaction, approval: Approval, pauses: Mapping[str, int]) -> None:
    """Refuse a new approval while its proposer is paused or switched off."""
    if not clients.is_enabled(tx, _configured_id(approval)):
        configurations.refuse_if_outdated(tx)
        raise by_policy("The client that proposed this is disabled, or is not registered.")
    if (wait := pauses.get(_run(approval)["audience"], 0) - int(tx.now)) > 0:
        description = f"Approvers' decisions have paused this client, for {wait} more seconds."
        headers, members = {"Retry-After": str(wait)}, {"reason": "paused"}
        raise OAuthError("too_many_requests", description, headers=headers, members=members)


def count_prompt(tx: Transaction, approval: Approval, requester: Person | None) -> None:
    """Count the prompt against its clients and its approvers, and refuse if it is one too many."""
    proposer, chosen = approval.proposer, tx.config.prompts_per_approver_per_minute
    settings = tx.config.clients[_configured_id(approval)]
    own = [Throttle("prompts", (proposer,), settings.prompts_per_minute, 60)]
    what, allowance = "prompts for these approvers", chosen or DEFAULT_PROMPTS_PER_APPROVER
    shared = [
        Throttle(what, (approval.tenant, audience), allowance, 60)
        for audience in _audiences(approval, requester)
    ]
    if chosen is None:
        own += [_half_of(each, proposer) for each in shared]
    if approval.proposed_by:
        limit = tx.config.clients[approval.client_id].prompts_per_minute
        shared.append(Throttle("prompts by this executor", (approval.client_id,), limit, 60))
        own.append(_half_of(shared[-1], proposer))
    count_all(tx, [each.one_stripe() for each in own + shared])


def _half_of(shared: Throttle, proposer: str) -> Throttle:
    """Return one proposer's share of a limit, which leaves the rest for the others."""
    return replace(shared, subject=(*shared.subject, proposer), limit=max(shared.limit // 2, 1))


def note_denial(tx: Transaction, approval: Approval) -> None:
    """Count a denial, and pause the client if that makes the run long enough."""
    client, run = settings_for(tx.config, approval), _run(approval)
    if client and tx.db.execute(_COUNT_DENIAL, run).scalar_one() >= client.pause_after_denials:
        until = int(tx.now) + client.pause_for
        tx.db.execute(update(denial_runs).filter_by(**run).values(denials=0, paused_until=until))
        _tell_of_pause(tx, approval, until, by=None)


def pause_by_approver(tx: Transaction, approval: Approval, person: Person) -> None:
    """Pause the approval's client, as a run of denials of such approvals would.

    A pause that is in force stays as it is, so that a second tap alerts nobody.
    """
    if not approval.admits(person):
        raise OAuthError("access_denied", "You are no longer an approver of this request.")
    if not (client := settings_for(tx.config, approval)):
        return  # a client that is no longer registered can ask for nothing
    now = int(tx.now)
    until = now + client.pause_for
    if tx.db.scalar(_PAUSE_UNLESS_PAUSED, {**_run(approval), "until": until, "now": now}):
        _tell_of_pause(tx, approval, until, by=person.id)


def queue_paused_until(tx: Transaction, approval: Approval) -> Pending[int | None]:
    """Queue reading until when the approval's client is paused for its approvers, if it is."""
    rows = _PAUSED_UNTIL.queue(tx.db, **_run(approval), now=int(tx.now))
    return rows.map(lambda found: found[0].paused_until if found else None)


def pauses_in_force(tx: Transaction, client_id: str) -> tuple[int | None, int]:
    """Return until when the client is paused for roles, and for how many people of their own."""
    runs = select(denial_runs).filter_by(client_id=client_id)
    rows = tx.db.execute(runs.where(denial_runs.c.paused_until > int(tx.now)))
    pauses = {row.audience: row.paused_until for row in rows}
    return pauses.pop("", None), len(pauses)


def pauses_of_connections(tx: Transaction) -> dict[str, int]:
    """Return until when people's connections are paused, by the id of each such person."""
    runs = select(denial_runs).where(denial_runs.c.paused_until > int(tx.now))
    return {
        person_id: row.paused_until
        for row in tx.db.execute(runs)
        if (person_id := person_of(row.client_id))
    }


def resume_connections(tx: Transaction, person: Person) -> None:
    """Lift the pause on all of a person's connections, and end their run of denials."""
    caller = caller_id(person.id)
    tx.db.execute(delete(denial_runs).filter_by(client_id=caller))
    tx.audit("connection", "resumed", client_id=caller, person_id=person.id, tenant=person.tenant)


def note_approval(tx: Transaction, approval: Approval) -> None:
    """End the client's run of denials. A pause stays, since this request may be older than it."""
    _END_RUN.queue(tx.db, **_run(approval), now=int(tx.now))


def lock_order(approval: Approval) -> tuple[str, ...]:
    """Return a sort key that puts approvals in the order of the runs that deciding them locks."""
    return tuple(_run(approval).values())


def _tell_of_pause(tx: Transaction, approval: Approval, until: int, *, by: str | None) -> None:
    """Audit a pause, and tell the operator. `by` is the approver's id, or None after denials."""
    cause = "by an approver" if by else "after a run of denials"
    tx.audit("client", "paused", cause, client_id=approval.proposer)
    if approval.role:  # the operator is not alerted to a pause for one customer
        log.warning("%s is paused until %s, %s.", approval.proposer, to_rfc3339(until), cause)
        recipients.announce_pause(tx, approval, until, by)


def _run(approval: Approval) -> dict[str, str]:
    """Return the key of the run of denials that a decision on this approval counts towards.

    A customer's denials pause the client for that customer alone. Otherwise any customer could
    pause it for everyone. A connector works for one person, so it has one run under every rule.
    """
    audience = "" if approval.role or approval.connection_id else approval.audience
    return {"client_id": approval.proposer, "audience": audience}


def _audiences(approval: Approval, requester: Person | None) -> list[str]:
    """Return whose allowance of prompts this uses. All who hold a role share one allowance."""
    if approval.role is None:
        return [requester.id if requester else approval.audience]
    return [approval.audience, *filter(None, [approval.named_person_id])]
