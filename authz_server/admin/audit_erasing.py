"""Erasing the text of old revisions and audit rows, in a way that leaves the chain intact."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Engine

from authz_server.admin.audit_logs import Log
from authz_server.approvals import retention
from authz_server.config import Config
from authz_server.store import database, tables
from authz_server.store.transaction import operator_transaction
from sayso import ConfigError
from sayso.formats.keys import SigningKey
from sayso.guard.core import retention as guard_retention
from sayso.ids import new_id
from sayso.storage import sealing
from sayso.storage.audit import AuditContext, AuditLog


def key_for(log: Log, source: str) -> SigningKey:
    """Load the key that will sign an erasure in a guard's log, and check that the log trusts it.

    An erasure that is signed with any other key would break the log for good.
    """
    key = SigningKey.load(source)
    if key.public.thumbprint() not in {each.thumbprint() for each in log.keys}:
        raise ConfigError("That key is not the key of any resource in the configuration.")
    return key


def erase_at_server(config: Config, before: float) -> int:
    def erase_revisions(after: str) -> Sequence[str]:
        with _giving_way(), operator_transaction(config, time.time) as tx:
            return retention.erase_batch(tx, before, after)

    total = _erase_in_batches(erase_revisions)
    engine = database.blocking_engine(config.database)
    try:
        _erase_audit_text(engine, tables.audit, config.signing_key, before)
    finally:
        engine.dispose()
    return total


def erase_at_api(log: Log, key: SigningKey, before: float) -> int:
    def erase_proposals(after: str) -> Sequence[str]:
        with _giving_way(), log.engine.begin() as db:
            return guard_retention.erase_batch(db, before, after)

    total = _erase_in_batches(erase_proposals)
    _erase_audit_text(log.engine, log.audit, key, before)
    return total


def _erase_in_batches(erase_after: Callable[[str], Sequence[str]]) -> int:
    """Erase each batch from where the one before it ended, and return how many were erased."""
    total, last = 0, ""
    while erased := erase_after(last):
        total, last = total + len(erased), erased[-1]
    return total


def _erase_audit_text(engine: Engine, audit: AuditLog, key: SigningKey, before: float) -> None:
    with engine.begin() as db:
        context = AuditContext(new_id("cmd"))
        erasure = sealing.sign_erasure(db, audit, key, before, context, time.time())
    for after in range(0, erasure.position, sealing.BATCH):
        with _giving_way(), engine.begin() as db:
            sealing.erase_text(db, audit, erasure, after)


@contextmanager
def _giving_way() -> Iterator[None]:
    """Pause after the block for as long as it took.

    SQLite has no queue for its write lock, so batches with no gap would keep a server out.
    """
    started = time.monotonic()
    yield
    time.sleep(time.monotonic() - started)
