"""Which approvals may be approved together, and loading several of them under their locks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from sqlalchemy import ColumnElement, func, select

from authz_server.approvals import advancing, approver_view, lifecycle
from authz_server.approvals.approval import Approval, requester_of, votes_on_each
from authz_server.approvals.approver_view import ApproverView
from authz_server.config import Config
from authz_server.directory.people import Person
from authz_server.store.tables import approvals, revisions
from authz_server.store.transaction import Transaction
from sayso.formats import revision
from sayso.formats.revision import Revision

T = TypeVar("T")

MAX_BYTES = revision.MAX_BYTES  # of all the revisions, so a batch weighs no more than one page can


@dataclass(frozen=True)
class Batch:
    """The approvals that a person has named, as that person sees them."""

    views: list[ApproverView]  # the soonest deadline first
    unknown: int  # how many do not exist, or are not theirs to see
    beyond_limit: int  # how many were not loaded, because of `MAX_BYTES`


def is_offered(config: Config) -> bool:
    return any(rule.together for policy in config.policies.values() for rule in policy.rules)


def allows(approval: Approval) -> bool:
    """Return whether its rule and its method let this approval be one of a batch.

    A person authenticates again for one approval only, and a request can ask for that itself.
    """
    return bool(approval.together) and approval.needed_method != "reauth"


def lock_and_view(tx: Transaction, person: Person, unverified_ids: Collection[str]) -> Batch:
    """Do as `approver_view.lock_and_view` does for each approval, in a few round trips for all."""
    locked = _lock(tx, person, unverified_ids)
    current = [lifecycle.expire_or_revoke_if_stale(tx, each) for each in locked]
    cast = defaultdict(list, votes_on_each(tx, [each.id for each in current]))
    visible = [
        advancing.follow_votes(tx, each, cast[each.id])
        for each in current
        if approver_view.may_see(person, each, cast[each.id])
    ]
    fitting = _with_revisions_that_fit(tx, visible)
    views = [
        ApproverView(person, it, stated, cast[it.id], requester_of(tx, it, stated), tx.now)
        for it, stated in fitting
    ]
    return Batch(views, len(unverified_ids) - len(visible), len(visible) - len(fitting))


@contextmanager
def own_audit_context(tx: Transaction) -> Iterator[None]:
    """Keep what the block notes about one approval out of the audit rows of the others."""
    before = replace(tx.audit_context)
    try:
        yield
    finally:
        vars(tx.audit_context).update(vars(before))


def _lock(tx: Transaction, person: Person, ids: Collection[str]) -> list[Approval]:
    """Lock those that are in the person's tenant, and return them, the soonest due first.

    A reset, an ask and another batch also lock in the order of the ids, so none can deadlock. The
    exception is a local type's ask, which may lock two approvals in another order. PostgreSQL then
    rolls one transaction back, and its request gets a 503 that may be retried.
    """
    named = select(approvals).where(approvals.c.id.in_(ids), approvals.c.tenant == person.tenant)
    rows = tx.db.execute(named.order_by(approvals.c.id).with_for_update()).all()
    tx.wait_for_results()  # which reads the clock again
    found = (Approval(**row._asdict()) for row in rows)
    return sorted(found, key=lambda each: (each.deadline, each.created_at))


def _with_revisions_that_fit(
    tx: Transaction, listed: list[Approval]
) -> list[tuple[Approval, Revision]]:
    """Return the first approvals with their revisions, as many as `MAX_BYTES` holds.

    A character is at least one byte, so the database's count says which are worth reading.
    """
    lengths = _by_fingerprint(tx, func.length(revisions.c.document), listed)
    listed = _first_that_fit(listed, lengths)
    texts = _by_fingerprint(tx, revisions.c.document, listed)
    listed = _first_that_fit(listed, {key: len(it.encode()) for key, it in texts.items()})
    return [(it, Revision.restore(texts[it.fingerprint], it.fingerprint)) for it in listed]


def _by_fingerprint(tx: Transaction, column: ColumnElement[T], of: list[Approval]) -> dict[str, T]:
    wanted = revisions.c.fingerprint.in_([each.fingerprint for each in of])
    return dict(tx.db.execute(select(revisions.c.fingerprint, column).where(wanted)).all())


def _first_that_fit(listed: list[Approval], sizes: Mapping[str, int]) -> list[Approval]:
    running = accumulate(sizes[each.fingerprint] for each in listed)
    return [each for each, size in zip(listed, running, strict=True) if size <= MAX_BYTES]
