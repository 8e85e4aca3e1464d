"""An approval as one person meets it: whether they may see it, and what they may do."""

from dataclasses import dataclass

from sqlalchemy import select

from authz_server.approvals import entitlement, lifecycle, states
from authz_server.approvals.approval import Approval, Vote, note_in_trail, revision_of, votes_on
from authz_server.directory import people
from authz_server.directory.people import Person
from authz_server.refusal import Refusal
from authz_server.store.tables import approvals, revisions
from authz_server.store.transaction import Tx
from sayso.revision import Revision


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


def neighbours(tx: Tx, approval: Approval) -> tuple[Revision | None, str | None]:
    """The nearest earlier revision that was asked about, and the latest later approval's id."""
    columns = approvals.c
    of_proposal = (
        select(columns.id, revisions.c.document)
        .join(revisions)
        .where(columns.resource == approval.resource, columns.identifier == approval.identifier)
        .where(columns.type == approval.type, columns.tenant == approval.tenant)
        .order_by(columns.revision.desc(), columns.created_at.desc())
        .limit(1)
    )
    earlier = tx.db.execute(of_proposal.where(columns.revision < approval.revision)).first()
    later = tx.db.scalar(of_proposal.where(columns.revision > approval.revision))
    return Revision.restore(earlier.document) if earlier else None, later
