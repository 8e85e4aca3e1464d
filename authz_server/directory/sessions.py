"""Approvers' sessions. The browser holds a random secret, and we hold only its hash."""

from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from authz_server.directory import people
from authz_server.store.tables import sessions
from authz_server.store.transaction import Tx
from sayso.ids import digest, new_secret

LIFETIME = 12 * 3600


@dataclass(frozen=True)
class Session:
    person: people.Person
    signed_in_at: int


def start(tx: Tx, person_id: str) -> str:
    secret, now = new_secret(), int(tx.now)
    row = {"person_id": person_id, "signed_in_at": now, "expires_at": now + LIFETIME}
    tx.db.execute(insert(sessions).values(secret_hash=digest(secret), **row))
    tx.audit("session", "started", person_id=person_id)
    return secret


def find(tx: Tx, secret: str) -> Session | None:
    current = (sessions.c.secret_hash == digest(secret)) & (sessions.c.expires_at > int(tx.now))
    row = tx.db.execute(select(sessions).where(current)).first()
    person = people.by_id(tx, row.person_id) if row else None
    if not row or not person or person.disabled:
        return None
    tx.trail.person_id, tx.trail.tenant = person.id, person.tenant
    return Session(person, row.signed_in_at)


def end(tx: Tx, secret: str) -> None:
    ended = delete(sessions).where(sessions.c.secret_hash == digest(secret))
    if person_id := tx.db.scalar(ended.returning(sessions.c.person_id)):
        tx.audit("session", "ended", person_id=person_id)
