"""The queue of revisions that a separate executor is to ask for.

Each open proposal of that kind holds a turn. It takes a new one with each revision, and when its
proposer repeats itself after the approval has expired. Reading the queue removes nothing, so any
number of executors can follow it, and start again from the beginning.

The turns of one executor are one series, so it can read them for one action, or for connectors
across all actions.
"""

from sqlalchemy import bindparam, func, select, update

from sayso.formats import connections
from sayso.formats.executor_documents import Queue, Queued
from sayso.formats.revision import Revision
from sayso.formats.states import OPEN
from sayso.guard.core.hooks import Caller
from sayso.guard.core.tables import IS_QUEUED, proposals, revisions
from sayso.guard.core.transaction import Transaction
from sayso.ids import digest
from sayso.storage.locks import lock

PAGE = 200

_LAST_TURN = select(func.max(proposals.c.turn)).filter_by(
    executor=bindparam("executor"), tenant=bindparam("tenant")
)


def add(tx: Transaction, revision: Revision, renews: str | None = None) -> None:
    """Put a locked proposal last in its executor's queue, unless the proposer executes it."""
    if revision.executor == revision.proposed_by:
        return
    queue = {"executor": revision.executor, "tenant": revision.tenant}
    # The lock lasts until the commit, so a reader who has seen a turn has seen all before it.
    lock(tx.db, "queue", *queue.values())
    last = tx.db.scalar(_LAST_TURN, queue) or 0
    this = update(proposals).filter_by(id=revision.identifier)
    tx.db.execute(this.values(turn=last + 1, renews=renews))


def read(tx: Transaction, action_name: str | None, executor: Caller, after: int) -> Queue:
    """Return one page of the open proposals whose turn comes after this one.

    They are those of the action or, with None, those that connectors made. The page's `next` passes
    over the other turns, so that a reader who waits does not go through them again and again.
    """
    queue = {"executor": executor.client_id, "tenant": executor.tenant}
    if (last := tx.db.scalar(_LAST_TURN, queue) or 0) == after:
        return Queue(queued=[], next=after)
    if last < after:  # the database was restored, and its turns are being given out again
        after = 0
    columns = proposals.c
    by_connector = columns.client_id.startswith(connections.caller_id(""))
    is_wanted = columns.action == action_name if action_name else by_connector
    is_current = (revisions.c.proposal_id == columns.id) & (
        revisions.c.revision == columns.revision
    )
    rows = tx.db.execute(
        select(*columns["id", "action", "client_id", "person", "turn", "renews"])
        .filter_by(**queue)
        .add_columns(revisions.c.fingerprint)
        .join_from(proposals, revisions, is_current)
        .where(IS_QUEUED, columns.turn.between(after + 1, last))
        .where(is_wanted, columns.status.in_(OPEN))
        .order_by(columns.turn)
        .limit(PAGE)
    ).all()
    queued = [
        Queued(
            proposal=row.id,
            fingerprint=row.fingerprint,
            caller=digest(row.client_id, row.person),
            renews=row.renews,
            action=None if action_name else row.action,
        )
        for row in rows
    ]
    return Queue(queued=queued, next=rows[-1].turn if len(rows) == PAGE else last)
