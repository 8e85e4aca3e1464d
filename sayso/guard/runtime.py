"""What the guard's handlers share: who it is, its database, the server and the outbox."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Connection

from sayso.clock import Clock
from sayso.dpop import Nonces
from sayso.guard import tables
from sayso.guard.authority import Authority
from sayso.guard.declarations import Action, Tool
from sayso.guard.store import Step, Store
from sayso.oauth_client import Credentials
from sayso.problems import Problem
from sayso.storage.audit import AnonymousBudget, Trail
from sayso.storage.outbox import Handler, Worker

T = TypeVar("T")

# With the outbox's backoff this is about ten days.
MAX_REPORT_ATTEMPTS = 1000


class Runtime:
    def __init__(
        self,
        credentials: Credentials,
        store: Store,
        clock: Clock,
        *,
        accept_bearer_tokens: bool,
        dpop_nonces: bool,
    ) -> None:
        self.issuer, self.resource = credentials.issuer, credentials.client_id
        self.key, self.store, self.clock = credentials.key, store, clock
        self.accept_bearer_tokens = accept_bearer_tokens
        self.nonces = Nonces(self.key, self.resource) if dpop_nonces else None
        self.authority = Authority(credentials, clock)
        self.anonymous = AnonymousBudget()
        self.actions: dict[str, Action] = {}
        self.tools: dict[str, Tool] = {}
        self.handlers = {"report": Handler(self.authority.deliver_report, MAX_REPORT_ATTEMPTS)}
        self.outbox = Worker(tables.outbox, self._transact, self.handlers, clock)

    async def step(self, trail: Trail, work: Callable[[Step], T]) -> T:
        """One transaction, and then a first attempt at each message that it stored."""
        outcome, mail = await self.store.run(trail, work)
        for message_id in mail:
            # The step has committed, so its answer stands. A worker sends what we could not.
            with suppress(Problem):
                await self.outbox.deliver_new(message_id)
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    async def _transact(self, work: Callable[[Connection], T]) -> T:
        return await self.step(Trail("outbox"), lambda step: work(step.db))
