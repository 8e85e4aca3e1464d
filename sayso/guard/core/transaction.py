"""A transaction in the adopter's database, and the interface of the store that opens it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection

from sayso.errors import CommittedRefusal
from sayso.fair_queue import Departure, Party
from sayso.formats.strict_json import Object
from sayso.guard.core import tables
from sayso.storage.audit import AuditContext, entry
from sayso.storage.outbox import Message

T = TypeVar("T")

# The request that stores an outbox message has this many seconds to send it before a worker may.
_HEAD_START = 5
WAIT_FOR_PLACE = 10


class Replayed(CommittedRefusal):
    """The request's idempotency key was used before. `result` is what the first request got."""

    def __init__(self, result: Any) -> None:
        self.result = result


class TimedOut(Exception):
    """A hook ran past its timeout. Its transaction rolls back."""


@dataclass(frozen=True)
class Requester:
    """Whose share of the database a transaction takes, and how long it waits for that share."""

    party: Party = field(default=Party("the guard", "its own work"))
    departure: Departure | None = None  # if given, it is dropped once its caller leaves
    patience: float = field(default_factory=lambda: WAIT_FOR_PLACE)


class HookSession(Protocol):
    """The adopter's own view of a transaction, such as an ORM session, in which hooks run."""

    def call(self, hook: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        """Call `hook(handle, *arguments)`. The hook must not commit or roll back."""

    def savepoint(self, *, keep: bool) -> AbstractContextManager[None]:
        """Undo the block's writes and release its locks, unless `keep` is set and it succeeds."""


class Store(Protocol):
    """Opens transactions in the adopter's database."""

    @property
    def is_held_up(self) -> bool:
        """Whether a slow hook holds a lock that every write needs."""

    @property
    def is_async(self) -> bool:
        """Whether a hook that runs in a transaction may be an `async def`."""

    def hook_context(self) -> AbstractContextManager[object]:
        """Return what to enter around a hook outside any transaction, on that hook's thread."""

    async def prepare_or_refuse(self, request_id: str) -> None:
        """Prepare the database, or log why it cannot be used and raise `storage-unavailable`."""

    async def prepare(self) -> None:
        """Migrate and check the database. Only the first call that succeeds does any work."""

    async def run(
        self,
        work: Callable[[Connection, HookSession], T],
        *,
        read_only: bool,
        request_id: str,
        requester: Requester,
    ) -> T:
        """Run `work` in one transaction, and commit unless it raises or `read_only` is set."""

    async def close(self) -> None:
        """Release the connections that belong to the running event loop."""


@dataclass
class Transaction:
    db: Connection
    hooks: HookSession
    now: float
    audit_context: AuditContext
    messages: list[Message] = field(default_factory=list)
    audit_rows: list[Object] = field(default_factory=list)

    def audit(self, event: str, outcome: str, detail: str | None = None) -> None:
        """Add an audit row, which commits with this transaction."""
        self.audit_rows.append(entry(self.now, self.audit_context, event, outcome, detail))

    def add_to_outbox(self, kind: str, payload: Object) -> None:
        """Add an outbox message, which commits with this transaction."""
        self.messages.append(tables.outbox.add(self.db, kind, payload, self.now + _HEAD_START))
