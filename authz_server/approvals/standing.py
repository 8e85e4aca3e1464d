"""An approval as one person meets it: whether they may see it, and what they may do."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, select

from authz_server.approvals import entitlement, lifecycle, states
from authz_server.approvals.approval import Approval, Vote, note_in_trail, revision_of, votes_on
from authz_server.directory import people
from authz_server.directory.people import Person
from authz_server.refusal import Refusal
from authz_server.store.tables import approvals, revisions, votes
from authz_server.store.transaction import Tx
from sayso.revision import Revision

INBOX_PAGE = 50


@dataclass(frozen=True)
class Standing:
    person: Person
    approval: Approval
    revision: Revision
    votes: list[Vote]
    requester: Person | None
    now: float

    @property
    def counted(self) -> list[Vote]:
        return entitlement.standing(self.approval, self.votes)

    @property
    def has_approved(self) -> bool:
        return any(vote.person.id == self.person.id for vote in self.counted)

    @property
    def may_decide(self) -> bool:
        approval, named = self.approval, self.approval.named_person_id
        if approval.state != "pending" or not entitlement.is_asked(approval, self.person):
            return False
        if named in (None, self.person.id):
            return True
        # One place is kept for the person named.
        others = {vote.person.id for vote in self.counted} - {named, self.person.id}
        return len(others) < approval.votes_needed - 1

    @property
    def may_approve(self) -> bool:
        """Once. Or again, if a changed policy has made the votes already given enough."""
        is_enough = entitlement.is_quorum(self.approval, self.counted)
        return self.may_decide and (not self.has_approved or is_enough)

    @property
    def may_revoke(self) -> bool:
        approval = self.approval
        is_open = approval.state in states.UNCLAIMED or approval.is_usable(self.now)
        return is_open and approval.admits(self.person)


def of(tx: Tx, person: Person, approval_id: str) -> Standing:
    """Someone who may not see an approval is told what they would be if it did not exist."""
    approval = lifecycle.find(tx, approval_id)
    cast = votes_on(tx, approval) if approval else []
    has_voted = any(vote.person.id == person.id for vote in cast)
    if approval:
        note_in_trail(tx, approval)
    if not approval or not (approval.admits(person) or has_voted):
        raise Refusal("not_found", "There is no such request, or it is not yours to decide.")
    revision = revision_of(tx, approval)
    identity = revision.on_behalf_of
    requester = people.by_identity(tx, identity.iss, identity.sub) if identity else None
    if requester and requester.tenant != approval.tenant:
        requester = None
    return Standing(person, approval, revision, cast, requester, tx.now)


def waiting_for(tx: Tx, person: Person, page: int) -> list[tuple[Approval, Revision]]:
    """What this person is asked to decide, the most urgent first, and one more if there is."""
    columns = approvals.c
    query = _listing().where(
        columns.state == "pending",
        columns.deadline > int(tx.now),
        columns.tenant == person.tenant,
        _asks(person),
        columns.id.not_in(select(votes.c.approval_id).filter_by(person_id=person.id)),
    )
    ordered = query.order_by(columns.deadline, columns.id)
    return _rows(tx, ordered.offset(page * INBOX_PAGE).limit(INBOX_PAGE + 1))


def decided_by(tx: Tx, person: Person, limit: int = 20) -> list[tuple[Approval, Revision]]:
    mine = select(votes.c.approval_id).filter_by(person_id=person.id)
    latest = mine.order_by(votes.c.cast_at.desc()).limit(limit)
    query = _listing().where(approvals.c.id.in_(latest))
    return _rows(tx, query.order_by(approvals.c.changed_at.desc()))


def _asks(person: Person) -> ColumnElement[bool]:
    """`entitlement.is_asked` in SQL, less the requests that are for one other person alone."""
    columns = approvals.c
    is_requester = columns.on_behalf_of.is_not(None) & columns.on_behalf_of.in_(person.identities)
    by_rule = (columns.role.in_(person.roles) & ~is_requester) | (
        columns.role.is_(None) & is_requester
    )
    in_named_role = columns.named_role.is_(None) | columns.named_role.in_(person.roles)
    has_a_place = (
        columns.named_person_id.is_(None)
        | (columns.named_person_id == person.id)
        | (columns.votes_needed > 1)
    )
    return by_rule & in_named_role & has_a_place


def _listing() -> Select[*tuple[object, ...]]:
    return select(approvals, revisions.c.document).join(revisions)


def _rows(tx: Tx, query: Select[*tuple[object, ...]]) -> list[tuple[Approval, Revision]]:
    rows = [row._asdict() for row in tx.db.execute(query)]
    documents = [Revision.restore(row.pop("document")) for row in rows]
    return [(Approval(**row), revision) for row, revision in zip(rows, documents, strict=True)]
