"""Rate limits that hold across replicas: a counter in the database, for a fixed window."""

from dataclasses import dataclass

from sqlalchemy import select, text, update

from authz_server.refusal import Refusal
from authz_server.store.tables import counters
from authz_server.store.transaction import Tx
from sayso.ids import digest

_COUNT = text("""
    INSERT INTO counters (key, hits, expires_at) VALUES (:key, 1, :expires_at)
    ON CONFLICT (key) DO UPDATE SET
        hits = CASE WHEN counters.expires_at > :now THEN counters.hits + 1 ELSE 1 END,
        expires_at = CASE WHEN counters.expires_at > :now
                          THEN counters.expires_at ELSE excluded.expires_at END
    RETURNING hits, expires_at
""")


@dataclass(frozen=True)
class Throttle:
    what: str  # completes "Too many …"
    subject: tuple[str, ...]
    limit: int
    seconds: int

    @property
    def _key(self) -> str:
        return digest(self.what, *self.subject)

    def count(self, tx: Tx) -> None:
        """Count one more, and refuse if that is too many."""
        now = int(tx.now)
        values = {"key": self._key, "now": now, "expires_at": now + self.seconds}
        hits, expires_at = tx.db.execute(_COUNT, values).one()
        if hits > self.limit:
            raise self._refusal(expires_at - now)

    def check(self, tx: Tx) -> None:
        """Refuse if the limit is used up, without counting."""
        now = int(tx.now)
        used_up = (counters.c.hits >= self.limit) & (counters.c.expires_at > now)
        query = select(counters.c.expires_at).where(counters.c.key == self._key, used_up)
        if expires_at := tx.db.scalar(query):
            raise self._refusal(expires_at - now)

    def refund(self, tx: Tx) -> None:
        counted = (counters.c.key == self._key) & (counters.c.hits > 0)
        tx.db.execute(update(counters).where(counted).values(hits=counters.c.hits - 1))

    def _refusal(self, wait: int) -> Refusal:
        description = f"Too many {self.what}. Try again in {wait} seconds."
        return Refusal("too_many_requests", description, headers={"Retry-After": str(wait)})
