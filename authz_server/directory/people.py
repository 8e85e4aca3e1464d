"""The people who approve: who they are, and what roles they hold today."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, func, insert, select, update

from authz_server.config import PERSON_ID_KIND
from authz_server.store.tables import identities, people, roles, sessions
from authz_server.store.transaction import Tx
from sayso.errors import Invalid
from sayso.ids import digest, new_id

# No "@", ":" or "{", so that a login_hint can be read in only one way.
_USERNAME = re.compile(r"\w[\w.|-]{0,127}")

_PEOPLE = select(people, roles.c.role, identities.c.issuer, identities.c.subject).select_from(
    people.outerjoin(roles).outerjoin(identities)
)


@dataclass(frozen=True)
class Person:
    id: str  # the `sub` of their tokens
    tenant: str
    username: str
    name: str
    disabled: bool
    roles: frozenset[str]
    identities: frozenset[str]  # each an `identity_key`


def identity_key(issuer: str, subject: str) -> str:
    return digest("identity", issuer.removesuffix("/"), subject)


def folded(name: str) -> str:
    """A phone's keyboard capitalises names and adds spaces after them."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def by_id(tx: Tx, person_id: str) -> Person | None:
    return _only(tx, people.c.id == person_id)


def by_username(tx: Tx, username: str) -> Person | None:
    return _only(tx, people.c.username == folded(username))


def by_email(tx: Tx, tenant: str, email: str) -> Person | None:
    """Nobody, if two people share the address."""
    return _only(tx, (people.c.tenant == tenant) & (people.c.email == folded(email)))


def by_identity(tx: Tx, issuer: str, subject: str) -> Person | None:
    issuer = issuer.removesuffix("/")
    if issuer == tx.config.issuer:
        return _only(tx, (people.c.id == subject) | (people.c.username == subject))
    linked = select(identities.c.person_id).filter_by(issuer=issuer, subject=subject)
    return _only(tx, people.c.id.in_(linked))


def count_holding(tx: Tx, tenant: str, wanted: Iterable[str]) -> int:
    holds = [people.c.id.in_(select(roles.c.person_id).filter_by(role=role)) for role in wanted]
    query = select(func.count()).where(people.c.tenant == tenant, ~people.c.disabled, *holds)
    return tx.db.scalar(query) or 0


def _only(tx: Tx, which: ColumnElement[bool]) -> Person | None:
    rows = tx.db.execute(_PEOPLE.where(which)).all()
    if len({row.id for row in rows}) != 1:
        return None
    first = rows[0]
    known_as = [(tx.config.issuer, first.id), (tx.config.issuer, first.username)]
    known_as += [(row.issuer, row.subject) for row in rows if row.issuer]
    return Person(
        id=first.id,
        tenant=first.tenant,
        username=first.username,
        name=first.name,
        disabled=first.disabled,
        roles=frozenset(row.role for row in rows if row.role),
        identities=frozenset(identity_key(*each) for each in known_as),
    )


def add(
    tx: Tx,
    username: str,
    *,
    tenant: str,
    name: str,
    email: str | None = None,
    password_hash: str | None = None,
) -> str:
    username = folded(username)
    if not _USERNAME.fullmatch(username) or username.startswith(f"{PERSON_ID_KIND}-"):
        raise Invalid("A username is up to 128 letters, digits, dots, dashes and bars.")
    if by_username(tx, username):
        raise Invalid("That username is taken.")
    person_id = new_id(PERSON_ID_KIND)
    tx.db.execute(
        insert(people).values(
            id=person_id,
            tenant=tenant,
            username=username,
            name=name,
            email=email and folded(email),
            password_hash=password_hash,
            disabled=False,
        )
    )
    tx.audit("person", "added", person_id=person_id, tenant=tenant)
    return person_id


def set_roles(tx: Tx, person_id: str, held: Iterable[str]) -> None:
    names = sorted(set(held))
    tx.db.execute(delete(roles).where(roles.c.person_id == person_id))
    for role in names:
        tx.db.execute(insert(roles).values(person_id=person_id, role=role))
    tx.audit("person", "roles-set", " ".join(names), person_id=person_id)


def set_disabled(tx: Tx, person_id: str, disabled: bool) -> None:
    tx.db.execute(update(people).where(people.c.id == person_id).values(disabled=disabled))
    if disabled:  # so that enabling them again does not bring an old session back
        tx.db.execute(delete(sessions).where(sessions.c.person_id == person_id))
    tx.audit("person", "disabled" if disabled else "enabled", person_id=person_id)


def link(tx: Tx, person_id: str, issuer: str, subject: str) -> None:
    row = {"person_id": person_id, "issuer": issuer.removesuffix("/"), "subject": subject}
    tx.db.execute(insert(identities), row)
    tx.audit("person", "linked", issuer, person_id=person_id)
