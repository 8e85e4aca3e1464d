"""Waking this process's long polls for what other replicas and commands have done."""

import math
from typing import NamedTuple

from sqlalchemy import select

from authz_server.approvals.approval import audiences_of
from authz_server.delivery.notifications import Transact
from authz_server.delivery.wakeups import Wakeups
from authz_server.store.listening import Listener
from authz_server.store.tables import approvals
from authz_server.store.transaction import Transaction
from authz_server.store.wakeup_keys import decisions_of, inbox_of
from sayso.formats.states import ApprovalState
from sayso.ids import new_id
from sayso.storage.audit import AuditContext

SLOW_POLL = 5
_RECENT_SECONDS = 15


class Change(NamedTuple):
    approval_id: str
    state: str
    changed_at: float  # a chain also changes while it stays pending
    inbox: str
    client_id: str


class Watcher:
    """Listens for NOTIFY, and polls where there is none or in case one was lost."""

    def __init__(self, database_url: str, wakeups: Wakeups, transact: Transact) -> None:
        self._wakeups, self._transact = wakeups, transact
        self.listener = Listener(database_url, wakeups.wake)
        self._polled_at, self._seen = -math.inf, set[Change]()

    async def poll_if_due(self, now: float) -> None:
        """Look for changes, in one query for all long polls. While LISTEN works, that is seldom."""
        is_due = not self.listener.is_listening or now >= self._polled_at + SLOW_POLL
        if not (self._wakeups.count and is_due):
            return
        self._polled_at = now
        changes = await self._transact("watch", AuditContext(new_id("watch")), _recent_changes)
        self._wakeups.wake(it.approval_id for it in changes if it.state != ApprovalState.PENDING)
        # An inbox is woken once for each change, or its page would reload at every poll.
        new, self._seen = changes - self._seen, changes
        self._wakeups.wake({it.inbox for it in new})
        decided_for = {it.client_id for it in new if it.state != ApprovalState.PENDING}
        self._wakeups.wake(map(decisions_of, decided_for))


def _recent_changes(tx: Transaction) -> set[Change]:
    columns = approvals.c
    query = select(
        *columns["id", "state", "changed_at", "tenant", "audience", "steps", "client_id"]
    )
    return {
        Change(row.id, row.state, row.changed_at, inbox_of(row.tenant, audience), row.client_id)
        for row in tx.db.execute(query.where(columns.changed_at > tx.now - _RECENT_SECONDS))
        for audience in audiences_of(row.audience, row.steps)
    }
