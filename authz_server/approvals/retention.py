"""Erasing what old approvals said. Their ids, states, fingerprints and decisions stay."""

from collections.abc import Sequence

from sqlalchemy import exists, select, update

from authz_server.approvals import heading, matching
from authz_server.store.tables import approvals, revisions, votes
from authz_server.store.transaction import Transaction
from sayso.formats import local
from sayso.formats.revision import Revision
from sayso.formats.states import ApprovalState

BATCH = 500


def erase_batch(tx: Transaction, before: float, after: str = "") -> Sequence[str]:
    """Erase a batch of revisions that expired and last changed before then.

    Return their fingerprints in order. Give the last of those as `after`, so that the next batch
    does not go over the same rows.
    """
    columns = approvals.c
    is_recent = (columns.changed_at >= before) | (columns.not_after >= before)
    # Someone at an API has yet to settle these. Nobody will settle a local type's.
    is_unsettled = (columns.state == ApprovalState.UNCONFIRMED) & (
        columns.resource != local.RESOURCE
    )
    in_use = exists().where(
        columns.fingerprint == revisions.c.fingerprint, is_recent | is_unsettled
    )
    key = revisions.c.fingerprint
    due = select(key).where(~revisions.c.erased, ~in_use, key > after)
    fingerprints = tx.db.scalars(due.order_by(key).limit(BATCH)).all()
    # The documents are read one at a time, since each may take a megabyte.
    for fingerprint in fingerprints:
        this = {"fingerprint": fingerprint}
        document = tx.db.execute(select(revisions.c.document).filter_by(**this)).scalar_one()
        left = Revision.restore(document).erased()
        changes = {"document": left.text, "signed": None, "erased": True}
        changes |= heading.columns_for(left)
        tx.db.execute(update(revisions).filter_by(**this).values(changes))
        cleared = {"binding_message": None, "comment": None, "words": matching.CODE_ALONE}
        tx.db.execute(update(approvals).filter_by(**this).values(cleared))
        of_these = votes.c.approval_id.in_(select(columns.id).filter_by(**this))
        tx.db.execute(update(votes).where(of_these).values(comment=None))
    return fingerprints
