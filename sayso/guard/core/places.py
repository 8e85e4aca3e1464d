"""The requests that one process takes on at once, of which no tenant or client may have all."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from weakref import WeakKeyDictionary

from sayso.fair_queue import FairQueue, NoPlace, Party, Shares
from sayso.formats.dpop import Proof
from sayso.formats.problems import Problem

MAX_READING = 256  # requests whose body is being read
MAX_AT_WORK = 512
MAX_WAITING = 128  # of those at work: executors' requests that are held until they have work
# Requests with a large body, from reading it to answering. A tenant may hold 2, and a client 1.
MAX_LARGE = 3
MAX_LARGE_WAITING = 16  # of one tenant
# Connector tokens that the server is being asked about. Claims need the same threads.
MAX_INTROSPECTING = 32
MAX_INTROSPECTING_WAITING = 256  # of one tenant
WAIT_FOR_PLACE = 5  # seconds
# Connectors' requests that may wait for a person. They are not among those at work.
MAX_WAITING_HOSTS = 256
MAX_WAITING_OF_PERSON = 4


class Places:
    def __init__(self) -> None:
        self.reading, self.at_work = Shares(MAX_READING), Shares(MAX_AT_WORK)
        self.waiting = Shares(MAX_WAITING)
        self._waiting_hosts = Shares(MAX_WAITING_HOSTS)
        self._proofs_in_use: set[str] = set()
        self._large = _Queue(MAX_LARGE, MAX_LARGE_WAITING)
        self._introspecting = _Queue(MAX_INTROSPECTING, MAX_INTROSPECTING_WAITING)

    @contextmanager
    def for_proof(self, proof: Proof) -> Iterator[None]:
        """Refuse copies of the proof during the block. Only the database refuses later ones.

        A copy would wait for the transaction that spends the proof, in its victim's share of the
        connections, and would be admitted if that transaction rolled back.
        """
        if (key := proof.once.key) in self._proofs_in_use:
            raise replayed_proof()
        self._proofs_in_use.add(key)
        try:
            yield
        finally:
            self._proofs_in_use.discard(key)

    def for_large_body(self, party: Party) -> AbstractAsyncContextManager[None]:
        """Hold one of the few places for a large body, which takes much memory once parsed."""
        return self._large.place(party)

    def for_introspection(self, party: Party) -> AbstractAsyncContextManager[None]:
        return self._introspecting.place(party)

    @contextmanager
    def for_waiting_host(self, party: Party) -> Iterator[bool]:
        """Hold a place in which a connector may wait, and yield whether there was one."""
        shares = self._waiting_hosts
        if shares.by_party[party] >= MAX_WAITING_OF_PERSON or not shares.has_room(party):
            yield False
            return
        with holding_one_of(shares, party):
            yield True


class _Queue:
    """A fair queue for each event loop. A request that gets no place in time is refused."""

    def __init__(self, places: int, max_waiting: int) -> None:
        self._places, self._max_waiting = places, max_waiting
        self._by_loop = WeakKeyDictionary[asyncio.AbstractEventLoop, FairQueue]()

    @asynccontextmanager
    async def place(self, party: Party) -> AsyncIterator[None]:
        queue = self._by_loop.setdefault(
            asyncio.get_running_loop(), FairQueue(self._places, max_waiting=self._max_waiting)
        )
        try:
            async with queue.place(party, WAIT_FOR_PLACE):
                yield
        except NoPlace as why:
            raise Problem("overloaded", str(why)) from None


def replayed_proof() -> Problem:
    return Problem("invalid-dpop-proof", "The proof has been used before.")


@contextmanager
def holding_one_of(shares: Shares, party: Party) -> Iterator[None]:
    """Hold a place during the block, or refuse at once if the party's share has none left."""
    if not shares.has_room(party):
        raise Problem("overloaded")
    shares.take(party)
    try:
        yield
    finally:
        shares.give_back(party)
