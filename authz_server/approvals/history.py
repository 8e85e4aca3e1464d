"""The approvals that a person may see and that do not wait for them, the newest first."""

import heapq

from sqlalchemy import select

from authz_server.approvals import listing, matching
from authz_server.approvals.listing import Cursor, Key, Page, Search
from authz_server.store.tables import IS_NOT_PENDING, IS_PENDING, approvals, later_audiences
from authz_server.store.transaction import Transaction

_columns = approvals.c
_KEYS = select(*_columns["created_at", "id"])
_LATER_KEYS = select(*later_audiences.c["created_at", "approval_id"])


def read(tx: Transaction, search: Search, after: Cursor | None) -> Page:
    matching.plan_for_search(tx.db)
    start = (after.created_at, after.id) if after else None
    batch, person = listing.BATCH, search.person
    queries = [
        *listing.in_each_audience(_KEYS.where(IS_NOT_PENDING, *search.conditions), person),
        *listing.in_later_audiences(_LATER_KEYS.where(*search.conditions), person, person.roles),
    ]
    keys = heapq.merge(
        *(listing.keys_in_order(tx, each, start, batch, descending=True) for each in queries),
        (key for key in _pending_for_others(tx, search) if not start or key < start),
        reverse=True,
    )
    found = listing.load_in_batches(tx, person, keys, batch)
    return listing.page_of(tx, (each for each in found if not each.is_waiting))


def _pending_for_others(tx: Transaction, search: Search) -> list[Key]:
    """Return the pending approvals for which `Progress.may_approve` may be false."""
    is_due = _columns.deadline <= int(tx.now)
    # With a person named, a chain's first step may have no vote left for anyone else.
    is_hinted = _columns.named_person_id.is_not(None)
    may_have_no_room = (_columns.votes_needed > 1) & (is_hinted | listing.HAS_VOTES)
    may_not_wait = is_due | ~listing.fits_the_hint(search.person) | may_have_no_room
    # Asking for them by deadline keeps the database to the one index that holds these columns.
    pending = _KEYS.where(IS_PENDING, *search.conditions, may_not_wait).order_by(_columns.deadline)
    queries = listing.in_each_audience(pending, search.person)
    return sorted((tuple(row) for each in queries for row in tx.db.execute(each)), reverse=True)
