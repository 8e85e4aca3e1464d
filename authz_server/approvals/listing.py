"""A person's inbox and history, newest first, a page at a time."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, exists, select, tuple_

from authz_server.approvals.approval import Approval
from authz_server.directory.people import Person
from authz_server.store.tables import approvals, revisions, votes
from authz_server.store.transaction import Tx
from sayso.strict_json import Object

PAGE = 25

Cursor = tuple[float, str]  # the `created_at` and id of the last entry of the page before
_columns = approvals.c


@dataclass(frozen=True)
class Entry:
    approval: Approval
    title: str | dict[str, str]
    summary: Object


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    next: Cursor | None


def waiting_for(tx: Tx, person: Person, after: Cursor | None) -> Page:
    return _page(tx, person, _awaits(tx, person), after)


def history_of(tx: Tx, person: Person, after: Cursor | None) -> Page:
    """All else that they may see, whoever decided it."""
    return _page(tx, person, ~_awaits(tx, person), after)


def _awaits(tx: Tx, person: Person) -> ColumnElement[bool]:
    in_named_role = _columns.named_role.is_(None) | _columns.named_role.in_(person.roles)
    has_a_place = (
        _columns.named_person_id.is_(None)
        | (_columns.named_person_id == person.id)
        | (_columns.votes_needed > 1)
    )
    has_voted = exists().where(votes.c.approval_id == _columns.id, votes.c.person_id == person.id)
    is_open = (_columns.state == "pending") & (_columns.deadline > int(tx.now))
    return is_open & in_named_role & has_a_place & ~has_voted


def _page(tx: Tx, person: Person, which: ColumnElement[bool], after: Cursor | None) -> Page:
    """`Approval.admits` in SQL. One query for each role, so that each is a short index scan."""
    is_requester = _columns.on_behalf_of.in_(person.identities)
    is_other = _columns.on_behalf_of.is_(None) | ~is_requester
    audiences = [(_columns.role == role) & is_other for role in sorted(person.roles)]
    audiences.append(_columns.role.is_(None) & is_requester)
    query = select(_columns.created_at, _columns.id).where(_columns.tenant == person.tenant, which)
    if after:
        query = query.where(tuple_(_columns.created_at, _columns.id) < after)
    query = query.order_by(_columns.created_at.desc(), _columns.id.desc()).limit(PAGE + 1)
    found: list[Cursor] = [
        (row.created_at, row.id) for each in audiences for row in tx.db.execute(query.where(each))
    ]
    found.sort(reverse=True)
    return Page(_entries(tx, found[:PAGE]), found[PAGE - 1] if len(found) > PAGE else None)


def _entries(tx: Tx, wanted: list[Cursor]) -> list[Entry]:
    query = select(approvals, revisions.c.heading).join(revisions)
    ids = [approval_id for _, approval_id in wanted]
    rows = {row.id: row._asdict() for row in tx.db.execute(query.where(_columns.id.in_(ids)))}
    headings = {approval_id: row.pop("heading") for approval_id, row in rows.items()}
    return [Entry(Approval(**rows[each]), **headings[each]) for each in ids]
