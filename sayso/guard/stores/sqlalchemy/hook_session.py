"""Calling the adopter's hooks with a SQLAlchemy session, inside the guard's transaction."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Transaction, event
from sqlalchemy.exc import DBAPIError, NoResultFound
from sqlalchemy.orm import Session
from sqlalchemy.util import await_

from sayso.guard.core.hooks import NotFound, Refuse
from sayso.guard.stores.holding import allow_idling_for_hook
from sayso.guard.stores.hook_calls import HookFailed, call_plain
from sayso.guard.stores.stopwatch import Stopwatch
from sayso.storage.failures import is_outage


class SqlAlchemyHookSession:
    def __init__(self, session: Session, async_session: object, stopwatch: Stopwatch) -> None:
        self._session, self._stopwatch = session, stopwatch
        self._async_session = async_session  # for `async def` hooks, if the sessions are async
        self._db = session.connection()
        self._is_in_hook = False
        self._watched: list[Connection] = []

    def call(self, hook: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        transaction = self._db.get_transaction()
        allow_idling_for_hook(self._db, timeout)
        if not self._watched:
            self._watch(self._db)
            # A hook that rolls back is given another connection, on which it could commit.
            event.listen(self._session, "after_begin", lambda _, __, db: self._watch(db))
        self._is_in_hook = True
        try:
            with self._stopwatch.timing_hook(timeout):
                result = self._call(hook, arguments)
                self._session.flush()
        except NoResultFound:  # as from `db.get_one`, with an id that the agent made up
            _check_is_active(transaction)
            raise NotFound("There is no such object.") from None
        except Refuse:
            _check_is_active(transaction)
            raise
        except (DBAPIError, OSError) as failure:
            if is_outage(failure):
                raise
            raise HookFailed(f"A hook raised {type(failure).__name__}.") from failure
        finally:
            self._is_in_hook = False
        _check_is_active(transaction)
        return result

    @contextmanager
    def savepoint(self, *, keep: bool) -> Iterator[None]:
        with self._session.begin_nested() as savepoint:
            self._session.connection()  # a session emits SAVEPOINT only when it is next used
            yield
            if not keep:
                savepoint.rollback()

    def _call(self, hook: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if inspect.iscoroutinefunction(hook):
            return await_(hook(self._async_session, *arguments))
        return call_plain(hook, self._session, *arguments)

    def _watch(self, db: Connection) -> None:
        if db not in self._watched:
            self._watched.append(db)
            event.listen(db, "commit", self._forbid_commit)

    def _forbid_commit(self, db: Connection) -> None:
        if self._is_in_hook:
            db.invalidate()  # after a failed commit, SQLAlchemy may not roll the transaction back
            raise RuntimeError("A hook must not commit. The guard commits, with the spent token.")


def _check_is_active(transaction: Transaction | None) -> None:
    if transaction is None or not transaction.is_active:
        raise RuntimeError("A hook ended the guard's transaction. Raise Refuse instead.")
