"""The other approvals that an approval's page refers to. None of them is locked or changed."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select

from authz_server.approvals.approval import IS_OF_PROPOSAL, Approval, Vote, revision_of, votes_on
from authz_server.approvals.approver_view import ApproverView, may_see
from authz_server.directory.people import Person
from authz_server.store.prepared import Pending, Prepared
from authz_server.store.tables import approvals, votes
from authz_server.store.transaction import Transaction
from sayso.formats.revision import Revision

MAX_NEIGHBOURS = 10  # of one proposal, which are tried before a look-up gives up
MAX_LINKS = 10  # to the executions that one revision names

_OWN_VOTE = (
    select(votes.c.approval_id)
    .where(votes.c.approval_id == approvals.c.id, votes.c.person_id == bindparam("person_id"))
    .limit(1)
    .scalar_subquery()
)
_NEIGHBOURS = Prepared(
    select(approvals, _OWN_VOTE.label("voted_on"))
    .where(IS_OF_PROPOSAL, approvals.c.id != bindparam("id"))
    .order_by(approvals.c.revision.desc(), approvals.c.created_at.desc())
)


@dataclass(frozen=True)
class Neighbours:
    """The other approvals of an approval's proposal, the newest first. Most have none."""

    earlier: list[Approval]
    later: list[Approval]
    voted_on: set[str]  # the ids of those on which the viewer has voted


@dataclass(frozen=True)
class Other:
    """Another approval, and how one person stands to it."""

    approval: Approval
    is_visible: bool
    own_vote: Vote | None  # their last


@dataclass(frozen=True)
class ChangeRequest:
    """What an approver asked to have changed in an earlier revision."""

    revision: int
    person: Person
    comment: str | None  # None once it has been erased


@dataclass(frozen=True)
class Background:
    """What a reader needs from other approvals in order to judge this one."""

    earlier: Revision | None  # to compare it with
    own_earlier_vote: Vote | None  # on that revision
    change_requests: list[ChangeRequest]
    approvals_by_execution: dict[str, str]  # the ids of those that its terms refer to


def queue_neighbours(tx: Transaction, view: ApproverView) -> Pending[Neighbours]:
    this = view.approval

    def read(rows: list[Any]) -> Neighbours:
        found = [row._asdict() for row in rows]
        voted_on = {each["id"] for each in found if each.pop("voted_on")}
        others = [Approval(**each) for each in found]
        return Neighbours(
            earlier=[each for each in others if _place(each) < _place(this)],
            later=[each for each in others if _place(each) > _place(this)],
            voted_on=voted_on,
        )

    whose = {"id": this.id, "person_id": view.person.id}
    return _NEIGHBOURS.queue(tx.db, **this.proposal_key, **whose).map(read)


def background(tx: Transaction, view: ApproverView, neighbours: Neighbours) -> Background:
    baseline = _baseline(tx, view, neighbours)
    return Background(
        earlier=revision_of(tx, baseline.approval) if baseline else None,
        own_earlier_vote=baseline.own_vote if baseline else None,
        change_requests=_change_requests(tx, view, neighbours),
        approvals_by_execution=_by_execution(tx, view),
    )


def by_id(tx: Transaction, person: Person, unverified_id: str) -> Other | None:
    """Return the approval, if this person may see it."""
    return _first_visible(tx, person, _find(tx, id=unverified_id))


def latest(tx: Transaction, view: ApproverView, neighbours: Neighbours) -> Other | None:
    """Return the proposal's latest approval after this one, among those that the person may see.

    One for the very same revision counts even if they may not, as it decides what became of this.
    """
    this = view.approval
    others = (_other(tx, view.person, each) for each in neighbours.later[:MAX_NEIGHBOURS])
    return next(
        (it for it in others if it.is_visible or it.approval.revision == this.revision), None
    )


def _by_execution(tx: Transaction, view: ApproverView) -> dict[str, str]:
    """Return the ids of the visible approvals that the revision's executions ran under."""
    this, found = view.approval, {}
    for each in _executions_named_in(view.revision):
        ran = _find(tx, resource=this.resource, tenant=this.tenant, execution_id=each)
        if other := _first_visible(tx, view.person, ran):
            found[each] = other.approval.id
    return found


def _executions_named_in(revision: Revision) -> list[str]:
    """Return the ids of the executions that the revision's display says to link."""
    names = [name for name, show in revision.shows.items() if show.kind == "execution"]
    values = (part.get(name) for part in (revision.terms, revision.summary) for name in names)
    return [each for each in values if isinstance(each, str) and each.isprintable()][:MAX_LINKS]


def _baseline(tx: Transaction, view: ApproverView, neighbours: Neighbours) -> Other | None:
    """Return the earlier approval to compare with: the last one on which this person decided.

    A revision that only others saw would mislead, since a rise and a small cut would read as a cut.
    Someone who has decided on none gets the last revision to which changes were asked for or,
    failing that, the nearest earlier one that they may see.
    """
    person, earlier = view.person, neighbours.earlier
    voted_on = [each for each in earlier if each.id in neighbours.voted_on]
    if decided := _first_visible(tx, person, voted_on):
        return decided
    if sent_back := _sent_back(tx, person, neighbours):
        return sent_back[0]
    revised = [each for each in earlier if each.revision < view.approval.revision]
    return _first_visible(tx, person, revised)


def _change_requests(
    tx: Transaction, view: ApproverView, neighbours: Neighbours
) -> list[ChangeRequest]:
    """Return the requests for changes that led to this revision, the oldest first."""
    return [
        ChangeRequest(other.approval.revision, vote.person, vote.comment)
        for other in reversed(_sent_back(tx, view.person, neighbours))
        for vote in votes_on(tx, other.approval)
        if vote.decision == "changes"
    ]


def _sent_back(tx: Transaction, person: Person, neighbours: Neighbours) -> list[Other]:
    """Return the earlier approvals that ended with a request for changes, the newest first.

    The corrected revision may fall under another rule, whose approvers are shown these too.
    """
    found = [each for each in neighbours.earlier if each.changes_requested]
    return [_other(tx, person, each) for each in found[:MAX_NEIGHBOURS]]


def _place(approval: Approval) -> tuple[int, float]:
    """Return what orders an approval among those of its proposal."""
    return approval.revision, approval.created_at


def _first_visible(tx: Transaction, person: Person, candidates: list[Approval]) -> Other | None:
    others = (_other(tx, person, each) for each in candidates[:MAX_NEIGHBOURS])
    return next((each for each in others if each.is_visible), None)


def _find(tx: Transaction, **columns: str) -> list[Approval]:
    query = select(approvals).filter_by(**columns).limit(MAX_NEIGHBOURS)
    return [Approval(**row._asdict()) for row in tx.db.execute(query)]


def _other(tx: Transaction, person: Person, approval: Approval) -> Other:
    cast = votes_on(tx, approval)
    own = [vote for vote in cast if vote.person.id == person.id]
    return Other(approval, may_see(person, approval, cast), own[-1] if own else None)
