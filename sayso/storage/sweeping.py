"""Removing rows that have served their purpose."""

from sqlalchemy import Column, Connection, delete, select

from sayso.clock import SKEW


def forget_expired(db: Connection, expiry: Column[int], now: float) -> None:
    """Delete the rows whose time has passed on every replica's clock."""
    [key] = expiry.table.primary_key
    expired = select(key).where(expiry < int(now) - SKEW)
    # Waiting for a row that a request holds could deadlock with it.
    db.execute(delete(expiry.table).where(key.in_(expired.with_for_update(skip_locked=True))))
