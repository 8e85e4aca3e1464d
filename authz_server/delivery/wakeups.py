"""Wakes the long polls that this process holds. Only a hint: the database gives the answer."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import select

from authz_server.store.tables import approvals
from authz_server.store.transaction import Tx

MAX_PARKED = 20_000
_REMEMBERED = 1024
_LOOK_BACK = 5


class Wakeups:
    def __init__(self) -> None:
        self._parked: dict[str, set[asyncio.Future[None]]] = {}
        # A decision may land between a poll's transaction and its parking.
        self._just_decided: OrderedDict[str, None] = OrderedDict()
        self._closing = False
        self.count = 0

    @contextmanager
    def park(self, approval_id: str) -> Iterator[asyncio.Future[None]]:
        """A future that is done when the approval may have stopped being pending."""
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if approval_id in self._just_decided or self._closing or self.count >= MAX_PARKED:
            woken.set_result(None)
        waiting = self._parked.setdefault(approval_id, set())
        waiting.add(woken)
        self.count += 1
        try:
            yield woken
        finally:
            self.count -= 1
            waiting.discard(woken)
            if not waiting:
                del self._parked[approval_id]

    def wake(self, approval_ids: Iterable[str]) -> None:
        for approval_id in approval_ids:
            self._just_decided[approval_id] = None
            if len(self._just_decided) > _REMEMBERED:
                self._just_decided.popitem(last=False)
            for woken in self._parked.get(approval_id, ()):
                if not woken.done():
                    woken.set_result(None)

    def release_all(self) -> None:
        self._closing = True
        self.wake(list(self._parked))


def find_decided_elsewhere(tx: Tx) -> None:
    """One query for all parked polls, to catch the decisions that other replicas took."""
    recent = (approvals.c.changed_at > tx.now - _LOOK_BACK) & (approvals.c.state != "pending")
    tx.decided.extend(tx.db.scalars(select(approvals.c.id).where(recent)))
