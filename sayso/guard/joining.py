"""`Prefer: join`, for a caller that has no key: the same wish again finds its proposal.

An MCP host gives no name to a call, and its model repeats itself.
"""

import re

from sqlalchemy import select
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
    same = select(columns.id, columns.changed_at).filter_by(wish_hash=wish.hash)
    if not (newest := step.db.execute(same.order_by(columns.created_at.desc()).limit(1)).first()):
        return None
    proposal, age = proposals.get(step, newest.id), step.now - newest.changed_at
    if not _still_answers(proposal, age, is_repeated_on_purpose=preference[1] == proposal.id):
        return None
    step.audit("proposal", "joined")
    return proposal


def _still_answers(proposal: Proposal, age: float, *, is_repeated_on_purpose: bool) -> bool:
    if proposal.status in ("denied", "revoked"):
        return age < DENIED_FOR
    if proposal.status in ("executed", "failed"):
        return age < DONE_FOR and not is_repeated_on_purpose
    return proposal.is_open or proposal.status in UNSETTLED
