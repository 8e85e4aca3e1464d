"""The approvals that wait for a person's decision, the soonest deadline first."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import select

from authz_server.approvals import listing
from authz_server.approvals.listing import PAGE, Cursor, Keys, Listed, Page, Search
from authz_server.store.tables import IS_PENDING, approvals, later_audiences
from authz_server.store.transaction import Transaction

# Python judges each approval that is counted, so a count stops at one more than these.
MAX_COUNTED, MAX_ARRIVALS = 200, 20

_columns, _later = approvals.c, later_audiences.c


@dataclass(frozen=True)
class Inbox:
    """A page of the inbox. A count above `MAX_COUNTED` means "more than that"."""

    page: Page
    after: Cursor | None  # where the page begins
    total: int
    urgent: int


def read(tx: Transaction, search: Search, after: Cursor | None) -> Inbox:
    """Return the page after the cursor, or the first page if nothing waits beyond it."""
    first = _counted(tx, search, MAX_COUNTED)
    total, urgent = len(first), sum(each.is_urgent for each in first)
    if after and first and first[0].cursor <= after:
        later = listing.page_of(tx, _waiting(tx, search, after, listing.BATCH))
        if later.entries:
            return Inbox(later, after, total, urgent)
    return Inbox(listing.page_of(tx, first), None, total, urgent)


def first_after(tx: Transaction, search: Search, after: Cursor | None) -> Listed | None:
    """Return the first approval that waits beyond the cursor, or else the very first."""
    for start in dict.fromkeys((after, None)):
        if found := next(_waiting(tx, search, start, listing.BATCH), None):
            return found
    return None


def count_arrivals(tx: Transaction, search: Search, since: float) -> int:
    """Count those that have come to wait after that time, up to one more than `MAX_ARRIVALS`."""
    return len(_counted(tx, search, MAX_ARRIVALS, since))


def _counted(
    tx: Transaction, search: Search, limit: int, since: float | None = None
) -> list[Listed]:
    return list(islice(_waiting(tx, search, None, limit + PAGE, since), limit + 1))


def _waiting(
    tx: Transaction, search: Search, after: Cursor | None, batch: int, since: float | None = None
) -> Iterator[Listed]:
    queries = [*_in_first_steps(tx, search, since), *_in_later_steps(tx, search, since)]
    not_yet_due = Cursor(int(tx.now) + 1, 0.0, "")
    start = max(after or not_yet_due, not_yet_due)
    keys = heapq.merge(*(listing.keys_in_order(tx, each, start, batch) for each in queries))
    found = listing.load_in_batches(tx, search.person, keys, batch)
    return (each for each in found if each.is_waiting)


def _in_first_steps(tx: Transaction, search: Search, since: float | None) -> Iterator[Keys]:
    candidates = select(*_columns["deadline", "created_at", "id"]).where(
        IS_PENDING, *search.conditions, listing.fits_the_hint(search.person)
    )
    if since is not None:  # the index holds `created_at`, but a chain's first step may open again
        has_chains = any(each.later_roles for each in tx.config.policies.values())
        candidates = candidates.where(
            _columns["changed_at" if has_chains else "created_at"] > since
        )
    return listing.in_each_audience(candidates, search.person)


def _in_later_steps(tx: Transaction, search: Search, since: float | None) -> Iterator[Keys]:
    """Yield queries for the chains that have come to one of the person's roles since they began.

    A step that has passed stays a candidate, because it opens again if a vote stops counting.
    """
    policies, person = tx.config.policies.values(), search.person
    if roles := {role for each in policies for role in each.later_roles & person.roles}:
        candidates = select(*_later["deadline", "created_at", "approval_id"]).where(
            _later.asked_from <= tx.now, *search.conditions
        )
        if since is not None:
            candidates = candidates.where(
                (_later.asked_from > since) | (_columns.changed_at > since)
            )
        yield from listing.in_later_audiences(candidates, person, roles)
