"""What the inbox and the history share: filters, entries, and reading in order from a cursor.

SQL only narrows the approvals to candidates. The module `progress` says which of them wait for
a person, as it does on an approval's own page.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, bindparam, literal, select, tuple_

from authz_server.approvals import matching
from authz_server.approvals.approval import (
    ANY_CONNECTOR,
    Approval,
    Vote,
    is_of_agents,
    votes_on_each,
)
from authz_server.approvals.heading import Heading
from authz_server.approvals.progress import Progress, evaluate
from authz_server.config import Config
from authz_server.directory import people
from authz_server.directory.people import Person
from authz_server.store.tables import approvals, later_audiences, revisions, votes
from authz_server.store.transaction import Transaction

PAGE = 25
BATCH = 32  # a page, the entry that shows there is another, and a few that Python turns down
URGENT_SECONDS = 600

Key = tuple[Any, ...]  # the columns to order by, of which the last is the id
Keys = Select[*Key]

_columns = approvals.c
# For EXISTS, PostgreSQL may choose to read every vote that was ever cast.
_A_VOTE = select(votes.c.approval_id).where(votes.c.approval_id == _columns.id).limit(1)
HAS_VOTES = _A_VOTE.scalar_subquery().is_not(None)
_APPROVALS = select(approvals, HAS_VOTES.label("has_votes")).where(
    _columns.id.in_(bindparam("ids"))
)
_NAMES = _APPROVALS.selected_columns.keys()
_HEADINGS = select(*revisions.c["fingerprint", "heading", "heading_display"]).where(
    revisions.c.fingerprint.in_(bindparam("fingerprints"))
)


class Cursor(NamedTuple):
    """An approval's position. The inbox is ordered by all of it, the history by the last two."""

    deadline: int
    created_at: float
    id: str


@dataclass(frozen=True)
class Filter:
    text: str = ""
    type: str = ""
    agent: str = ""
    since: float | None = None  # asked at this time or later
    until: float | None = None  # asked before this time


@dataclass(frozen=True)
class Search:
    """A person's filter, as SQL."""

    person: Person
    conditions: list[ColumnElement[bool]]
    has_read_all_titles: bool

    def narrowed(self, *conditions: ColumnElement[bool]) -> "Search":
        return replace(self, conditions=[*self.conditions, *conditions])

    def without(self, approval_id: str) -> "Search":
        return self.narrowed(_columns.id != approval_id)


@dataclass(frozen=True)
class Listed:
    """An approval and its votes, as one person's list has them."""

    approval: Approval
    votes: list[Vote]
    progress: Progress
    is_waiting: bool  # for this person's decision
    is_urgent: bool

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.approval.deadline, self.approval.created_at, self.approval.id)

    @property
    def valid_votes(self) -> list[Vote]:
        return self.progress.valid_votes


@dataclass(frozen=True)
class Entry(Listed):
    heading: Heading
    connected_person: Person | None  # whose host proposed it


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    next: Cursor | None


def search(tx: Transaction, person: Person, wanted: Filter) -> Search:
    conditions, has_read_all_titles = [_columns.tenant == person.tenant], True
    if wanted.text:
        found = matching.match(tx.db, person.tenant, wanted.text)
        conditions.append(found.condition)
        has_read_all_titles = found.is_complete
    if wanted.type:
        conditions.append(_columns.type == wanted.type)
    if wanted.agent:
        conditions.append(is_of_agents([wanted.agent]))
    if wanted.since is not None:
        conditions.append(_columns.created_at >= wanted.since)
    if wanted.until is not None:
        conditions.append(_columns.created_at < wanted.until)
    return Search(person, conditions, has_read_all_titles)


def agents(config: Config, tenant: str) -> list[str]:
    """Return the tenant's agents to filter by. Its people's hosts are one choice, the last."""
    own = sorted(
        name for name, it in config.clients.items() if it.tenant == tenant and not it.is_host
    )
    has_connectors = any(each.executor in own for each in config.connectors.values())
    return [*own, ANY_CONNECTOR] if has_connectors else own


def audiences(person: Person) -> list[str]:
    return [*(f"role:{role}" for role in person.roles), *person.identities]


def in_each_audience(query: Keys, person: Person) -> Iterator[Keys]:
    """Narrow by `Approval.admits`, in a query for each audience, which an index holds in order."""
    not_own = query.where(_is_not_asked_by(person))
    for each in audiences(person):
        yield (query if each in person.identities else not_own).where(_columns.audience == each)


def in_later_audiences(query: Keys, person: Person, roles: Iterable[str]) -> Iterator[Keys]:
    """Do as `in_each_audience` for the chains that ask these roles later than at their start."""
    later = later_audiences.c
    for role in roles:
        yield query.join_from(later_audiences, approvals).where(
            later.tenant == person.tenant,
            later.audience == f"role:{role}",
            _is_not_asked_by(person),
        )


def _is_not_asked_by(person: Person) -> ColumnElement[bool]:
    requester = _columns.on_behalf_of
    return requester.is_(None) | requester.not_in(person.requester_keys)


def fits_the_hint(person: Person) -> ColumnElement[bool]:
    """Narrow by `Progress.may_approve` for the first step's own role, while nobody has voted."""
    role, named = _columns.named_role, _columns.named_person_id
    has_room = named.is_(None) | (named == person.id) | (_columns.votes_needed > 1)
    return (role.is_(None) | role.in_(person.roles)) & has_room


def keys_in_order(
    tx: Transaction, query: Keys, after: Key | None, batch: int, *, descending: bool = False
) -> Iterator[Key]:
    """Yield the query's rows beyond a key, in the order of their columns, a batch at a time."""
    columns = list(query.selected_columns)
    first = query.order_by(*(each.desc() if descending else each for each in columns)).limit(batch)
    while True:
        rest = first
        if after:
            here, last = tuple_(*columns), tuple_(*map(literal, after))
            rest = first.where(here < last if descending else here > last)
        found = [tuple(row) for row in tx.db.execute(rest)]
        yield from found
        if len(found) < batch:
            return
        after = found[-1]


def load_in_batches(
    tx: Transaction, person: Person, keys: Iterator[Key], batch: int
) -> Iterator[Listed]:
    """Do as `load` for the approvals with these keys, reading no more than the caller takes."""
    distinct = (key for key, _ in groupby(keys))  # a chain may be found by several of their roles
    while ids := [key[-1] for key in islice(distinct, batch)]:
        yield from load(tx, person, ids)


def load(tx: Transaction, person: Person, ids: Sequence[str]) -> Iterator[Listed]:
    """Yield, in the order given, those of the approvals that the person may see."""
    found = tx.db.execute(_APPROVALS, {"ids": ids})
    rows = {row["id"]: row for row in (dict(zip(_NAMES, it, strict=True)) for it in found)}
    voted = [each for each, row in rows.items() if row.pop("has_votes")]
    all_votes = votes_on_each(tx, voted) if voted else {}
    for approval in (Approval(**rows[each]) for each in ids if each in rows):
        if approval.admits(person):
            cast = all_votes.get(approval.id, [])
            progress = evaluate(approval, cast, tx.now)
            is_waiting = progress.may_approve(person)
            is_urgent = is_waiting and approval.deadline - tx.now <= URGENT_SECONDS
            yield Listed(approval, cast, progress, is_waiting, is_urgent)


def page_of(tx: Transaction, listed: Iterable[Listed]) -> Page:
    found = list(islice(listed, PAGE + 1))
    return Page(_entries(tx, found[:PAGE]), found[PAGE - 1].cursor if len(found) > PAGE else None)


def _entries(tx: Transaction, listed: Sequence[Listed]) -> list[Entry]:
    """Return the approvals with their headings."""
    fingerprints = [each.approval.fingerprint for each in listed]
    rows = tx.db.execute(_HEADINGS, {"fingerprints": fingerprints})
    headings = {fingerprint: Heading.restore(*columns) for fingerprint, *columns in rows}
    connected = people.with_ids(tx, (each.person_id for each in headings.values()))
    return [
        Entry(**vars(each), heading=heading, connected_person=connected.get(heading.person_id))
        for each, heading in zip(listed, (headings[it] for it in fingerprints), strict=True)
    ]
