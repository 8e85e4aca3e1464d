"""Erasing what old proposals said. Their ids, states and fingerprints stay."""

from collections.abc import Sequence

from sqlalchemy import Connection, select, update

from sayso.formats.revision import Revision
from sayso.formats.states import OPEN, UNSETTLED
from sayso.guard.core.tables import CHANGES_REQUESTED, executions, proposals, revisions

BATCH = 500


def erase_batch(db: Connection, before: float, after: str = "") -> Sequence[str]:
    """Erase one batch of the proposals that ended before that time, and return their ids in order.

    Give the last of those as `after`, so that the next batch does not go over the same rows.
    """
    columns = proposals.c
    ended = columns.status.not_in((*OPEN, *UNSETTLED)) & ~CHANGES_REQUESTED
    ended &= columns.changed_at < before
    due = select(columns.id).where(ended, columns.arguments != "", columns.id > after)
    ids = db.scalars(due.order_by(columns.id).limit(BATCH)).all()
    keys = select(revisions.c.proposal_id, revisions.c.revision)
    # The documents are read one at a time, since each may take a megabyte.
    for key in db.execute(keys.where(revisions.c.proposal_id.in_(ids))).mappings().all():
        document = db.execute(select(revisions.c.document).filter_by(**key)).scalar_one()
        left = Revision.restore(document).erased().text
        db.execute(update(revisions).filter_by(**key).values(document=left, signed=""))
    db.execute(update(executions).where(executions.c.proposal_id.in_(ids)).values(result=None))
    db.execute(update(proposals).where(columns.id.in_(ids)).values(arguments="", comment=None))
    return ids
