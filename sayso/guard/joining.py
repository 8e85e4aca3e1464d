"""`Prefer: join`, for a caller that has no key: the same wish again finds its proposal.

An MCP host gives no name to a call, and its model repeats itself.
"""

import re
from typing import Any

from sqlalchemy import Row, select
from starlette.datastructures import Headers

from sayso.guard import proposals, tables
from sayso.guard.executions import UNSETTLED
from sayso.guard.proposals import Proposal, Wish
from sayso.guard.step import Step
from sayso.storage.locks import lock

# How long an ending goes on being the answer. Later the same wish is taken for a new one.
DONE_FOR = 600
DENIED_FOR = 3600

_PREFERENCE = re.compile(
    r'(?:^|,)\s*join\s*(?:;\s*after\s*=\s*"?([\w-]+)"?\s*)?(?:,|$)', re.IGNORECASE
)


def find(step: Step, headers: Headers, wish: Wish) -> Proposal | None:
    if not (preference := _PREFERENCE.search(",".join(headers.getlist("Prefer"))[:1024])):
        return None
    lock(step.db, "key", wish.hash)
    columns = tables.proposals.c
    same = select(tables.proposals).filter_by(wish_hash=wish.hash)
    if not (newest := step.db.execute(same.order_by(columns.created_at.desc()).limit(1)).first()):
        return None
    proposal, age = proposals.get(step, newest.id), step.now - newest.changed_at
    is_wanted_again = preference[1] == proposal.id or _has_been_overtaken(step, newest)
    if not _still_answers(proposal, age, is_wanted_again=is_wanted_again):
        return None
    step.audit("proposal", "joined")
    return proposal


def _has_been_overtaken(step: Step, row: Row[Any]) -> bool:
    """After writing A and then B, a wish for A is no repeat: it would change something."""
    columns = tables.proposals.c
    same = {
        name: row._mapping[name] for name in ("action", "tenant", "client_id", "executor", "person")
    }
    later = (
        select(columns.id)
        .filter_by(status="executed", **same)
        .where(columns.created_at > row.changed_at)
    )
    return row.status == "executed" and step.db.scalar(later.limit(1)) is not None


def _still_answers(proposal: Proposal, age: float, *, is_wanted_again: bool) -> bool:
    if proposal.status in ("denied", "revoked"):
        return age < DENIED_FOR
    if proposal.status in ("executed", "failed"):
        return age < DONE_FOR and not is_wanted_again
    return proposal.is_open or proposal.status in UNSETTLED
