"""Stored calls of a tool that a gateway passes on with no approval.

A call has a row from before it is sent, so that a retry finds it and is not sent too. If the call
ends while its request still waits, the row is deleted and its result is never stored. Otherwise the
row is *kept*, for the caller to collect.
"""

import json
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Update, bindparam, delete, insert, select, update

from sayso.formats.documents import ExecutionDocument, Progress
from sayso.formats.states import ProposalStatus
from sayso.guard.core.in_flight import LEASE
from sayso.guard.core.tables import relayed_calls as calls
from sayso.guard.core.transaction import Transaction
from sayso.storage.locks import lock

KEPT_FOR = 3600  # seconds after the call's end, or its last sign of life

_LOST = {"detail": "The gateway stopped while the call was running."}
# Every call runs these two, and building a statement takes longer than running it.
_INSERT = insert(calls)
_EARLIER = select(calls.c.id).where(
    calls.c.request_hash == bindparam("request_hash"),
    (calls.c.id == bindparam("id")) | (calls.c.is_kept & (calls.c.leased_until > bindparam("now"))),
)


@dataclass(frozen=True)
class Call:
    id: str  # it follows from the idempotency key, if there is one
    owner: str  # a hash of the tool, the client and the person
    request_hash: str  # of the owner and the arguments


class Ending(NamedTuple):
    call: Call
    status: ProposalStatus
    result: object


def lock_and_keep_earlier(tx: Transaction, call: Call) -> ExecutionDocument | None:
    """Return the call that this one repeats: by its key, or because it is kept and still runs.

    A caller that has no keys, such as a model, may repeat a call when it was told to wait.
    """
    lock(tx.db, "key", call.request_hash)
    ids = tx.db.scalars(_EARLIER, {**vars(call), "now": tx.now}).all()
    return keep(tx, call.id if call.id in ids else ids[0], call.owner) if ids else None


def begin(tx: Transaction, call: Call) -> None:
    running = {"status": ProposalStatus.EXECUTING, "is_kept": False, "progress": {}}
    tx.db.execute(_INSERT, {**vars(call), **running, **_lease(tx)})


def renew(tx: Transaction, call: Call, progress: Progress) -> None:
    running = _row_of(call).filter_by(status=ProposalStatus.EXECUTING)
    tx.db.execute(running.values(progress=progress.to_json(), **_lease(tx)))


def keep(tx: Transaction, call_id: str, owner: str) -> ExecutionDocument | None:
    """Have the call's result stored, and return the call. Return None if it is too late."""
    tx.db.execute(update(calls).filter_by(id=call_id).values(is_kept=True))
    return find(tx, call_id, owner)


def end(tx: Transaction, endings: list[Ending]) -> None:
    """Delete these calls' rows, and store the results of those that are kept."""
    ids = [each.call.id for each in endings]
    not_kept = delete(calls).where(calls.c.id.in_(ids)).filter_by(is_kept=False)
    deleted = set(tx.db.scalars(not_kept.returning(calls.c.id)))
    for call, status, result in endings:
        if call.id not in deleted:
            ended = {"status": status, "result": json.dumps(result), "leased_until": None}
            tx.db.execute(_row_of(call).values(**ended, expires_at=int(tx.now) + KEPT_FOR))


def find(tx: Transaction, call_id: str, owner: str) -> ExecutionDocument | None:
    if not (row := tx.db.execute(select(calls).filter_by(id=call_id, owner=owner)).first()):
        return None
    status, result, progress = ProposalStatus(row.status), None, None
    if status != ProposalStatus.EXECUTING:
        result = json.loads(row.result)
    elif row.leased_until > tx.now:
        progress = Progress.read(row.progress)
    else:
        status, result = ProposalStatus.UNCONFIRMED, _LOST
    return ExecutionDocument(
        id=call_id, status=status, result=result, progress=progress, passed=True
    )


def _row_of(call: Call) -> Update:
    return update(calls).filter_by(id=call.id)


def _lease(tx: Transaction) -> dict[str, float]:
    return {"leased_until": tx.now + LEASE, "expires_at": int(tx.now) + KEPT_FOR}
