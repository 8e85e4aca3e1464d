"""Asking for a local type: which earlier request an ask repeats or corrects, if any.

For other types the API keeps the proposals and their keys. A local type's client may keep no state
at all, so the server does. Approvals are never deleted, and so a key is known for good.

After a request for changes, the correction is the statement that names the proposal in `revises`,
or has the same key, or has no key and comes next in the same series.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

from sqlalchemy import ColumnElement, select

from authz_server.approvals import asking, entitlement, lifecycle, states
from authz_server.approvals.approval import (
    IS_OF_PROPOSAL,
    Approval,
    add_to_audit_context,
    revision_of,
    votes_on,
)
from authz_server.approvals.asking import Ask
from authz_server.errors import OAuthError
from authz_server.store.tables import approvals
from authz_server.store.transaction import Transaction
from sayso.formats import local
from sayso.formats.revision import Revision
from sayso.formats.states import ApprovalState
from sayso.ids import digest

REMEMBERED_FOR = 3600  # how long an ending still answers a repeat that has no key

_columns = approvals.c
# A revision has at most one approval that has not expired, and a key belongs to one proposal. This
# order finds the latest of either, whatever the clocks of the replicas that wrote them said.
_LATEST_FIRST = (_columns.revision.desc(), _columns.state == ApprovalState.EXPIRED)


@dataclass(frozen=True)
class Place:
    """The proposal and the revision number that a statement takes."""

    identifier: str
    revision: int


@dataclass(frozen=True)
class Statement:
    """A revision that a client has stated, with the digests by which its repeats are found."""

    revision: Revision
    values_hash: str
    contents_hash: str
    key_hash: str | None
    series_hash: str | None
    revises: str | None
    place: Place | None = None  # unless it begins a proposal

    @classmethod
    def of(cls, revision: Revision, given: local.Details) -> Self:
        whose, values = (revision.tenant, revision.executor), _values_hash(revision)
        contents = digest("contents", *whose, revision.type, revision.title, values)
        key = given.key and digest("key", *whose, given.key)
        series = given.series and digest("series", *whose, revision.type, given.series)
        return cls(revision, values, contents, key, None if key else series, given.revises)

    def at(self, place: Place) -> Self:
        """Return the statement as that revision of an earlier proposal."""
        revision = Revision.write(self.revision.model_dump() | vars(place))
        return replace(self, revision=revision, place=place)


def ask(tx: Transaction, asked: Ask, stated: Statement) -> Approval | Place:
    """Join the approval that this repeats, or open a new one.

    If it continues an earlier proposal, return its place there, and the caller asks again with
    `stated.at(place)`. Writing a large revision is too slow to be done under a lock.
    """
    revision = stated.revision
    tx.queue_lock("local asks", revision.executor)
    earlier = _with_key(tx, stated) if stated.key_hash else _with_contents(tx, stated)
    if earlier and earlier.contents_hash != stated.contents_hash:
        _check_key_takes_correction(tx, stated, earlier)
        stated, earlier = replace(stated, revises=earlier.identifier), None
    if earlier and earlier.state != ApprovalState.EXPIRED:
        if not stated.series_hash:  # or else its asker may have yet to hear what was asked of it
            _refuse_if_corrected(tx, earlier)
        return asking.join(tx, earlier, asked, votes_on(tx, earlier))
    if earlier:
        asking.check_may_renew(asked, earlier)
    place = _next_place(tx, stated, earlier)
    if place and place != stated.place:
        return place
    if stated.place and not place:  # what it was to continue has ended since
        return stated.place
    asked = replace(
        asked,
        key_hash=stated.key_hash,
        contents_hash=stated.contents_hash,
        series_hash=stated.series_hash,
    )
    return asking.ask(tx, asked, asking.lock_and_load(tx, revision))


def _with_key(tx: Transaction, stated: Statement) -> Approval | None:
    return _lock_first(tx, _columns.key_hash == stated.key_hash, *_LATEST_FIRST)


def _check_key_takes_correction(tx: Transaction, stated: Statement, earlier: Approval) -> None:
    """Refuse other contents under a key, unless it was sent back, and so has never been claimed."""
    is_for_it = earlier.type == stated.revision.type and stated.revises in (
        None,
        earlier.identifier,
    )
    if not (earlier.changes_requested and is_for_it):
        raise _conflict("key_reused", "This key has been used for other contents.", earlier)
    _refuse_if_corrected(tx, earlier)


def _with_contents(tx: Transaction, stated: Statement) -> Approval | None:
    """Return the approval that answers a repeat with no key. One that was claimed never does."""
    same = _columns.contents_hash == stated.contents_hash
    is_keyless, since = _columns.key_hash.is_(None), tx.now - REMEMBERED_FOR
    is_open = _columns.state.in_(states.UNCLAIMED)
    may_answer = is_open | (_columns.changed_at > since)
    keyless = _lock_first(tx, same & is_keyless & may_answer, ~is_open)
    if keyless and keyless.state in states.UNCLAIMED:
        return keyless
    is_refused = (_columns.state == ApprovalState.DENIED) | (
        (_columns.state == ApprovalState.REVOKED) & _columns.reason.in_(["approver", "operator"])
    )
    if stated.revises:  # a correction may go back to what an earlier revision said
        is_refused &= _columns.changes_requested.is_not(True) | (
            _columns.identifier != stated.revises
        )
    if refused := _lock_first(tx, same & is_refused & (_columns.changed_at > since)):
        return refused
    if not keyless or stated.revises not in (None, keyless.identifier):
        return None
    return keyless if keyless.state == ApprovalState.EXPIRED else None


def _next_place(tx: Transaction, stated: Statement, expired: Approval | None) -> Place | None:
    """Return where the statement continues a proposal, or None if it begins one."""
    if stated.series_hash and not stated.revises and (correction := _next_in_series(tx, stated)):
        return correction
    if expired:
        return Place(expired.identifier, expired.revision)
    if not stated.revises:
        return None
    latest = _latest_of(tx, stated.revision, stated.revises)
    if not latest or not latest.changes_requested:
        description = "Nobody is waiting for changes to the proposal that this revises."
        raise _conflict("changes_not_requested", description, latest)
    if not _changes_values(tx, stated, latest):
        raise _conflict("nothing_changed", "A correction must change summary or terms.", latest)
    return Place(latest.identifier, latest.revision + 1)


def _next_in_series(tx: Transaction, stated: Statement) -> Place | None:
    """Return the place after what was last sent back in the series, if that is still to correct."""
    is_recent = _columns.changed_at > tx.now - REMEMBERED_FOR
    in_series = _columns.series_hash == stated.series_hash
    sent_back = _lock_first(tx, in_series & is_recent & _columns.changes_requested.is_(True))
    if not sent_back or _is_corrected(tx, sent_back) or not _changes_values(tx, stated, sent_back):
        return None
    return Place(sent_back.identifier, sent_back.revision + 1)


def _changes_values(tx: Transaction, stated: Statement, earlier: Approval) -> bool:
    return _values_hash(revision_of(tx, earlier)) != stated.values_hash


def _is_corrected(tx: Transaction, approval: Approval) -> bool:
    others = select(_columns.id).where(IS_OF_PROPOSAL, _columns.revision > approval.revision)
    return bool(tx.db.scalar(others.limit(1), approval.proposal_key))


def _refuse_if_corrected(tx: Transaction, approval: Approval) -> None:
    if approval.changes_requested and _is_corrected(tx, approval):
        raise _conflict("already_corrected", "A later revision has replaced this.", approval)


def _latest_of(tx: Transaction, revision: Revision, identifier: str) -> Approval | None:
    """Return the proposal's latest approval, if it is the same client's and of the same type."""
    return _lock_first(
        tx,
        (_columns.resource == local.RESOURCE)
        & (_columns.identifier == identifier)
        & (_columns.client_id == revision.executor)
        & (_columns.tenant == revision.tenant)
        & (_columns.type == revision.type),
        *_LATEST_FIRST,
    )


def _lock_first(
    tx: Transaction, which: ColumnElement[bool], *order: ColumnElement[Any]
) -> Approval | None:
    """Lock the first such approval by `order` and then the newest, and bring it up to date."""
    query = select(_columns.id).where(which).order_by(*order, _columns.created_at.desc())
    if not (found := tx.db.scalar(query.limit(1))):
        return None
    approval, _ = entitlement.revoke_unless_entitled(tx, lifecycle.lock_expire_or_revoke(tx, found))
    add_to_audit_context(tx, approval)
    return approval


def _values_hash(revision: Revision) -> str:
    return digest(revision.summary, revision.terms)


def _conflict(reason: str, description: str, approval: Approval | None) -> OAuthError:
    named = {"approval_id": approval.id, "proposal_id": approval.identifier} if approval else {}
    return OAuthError("conflict", description, members={"reason": reason, **named})
