"""People's passkeys. A removed one is kept, so that the votes it signed can still be verified."""

from dataclasses import dataclass
from itertools import count

from sqlalchemy import delete, func, insert, select, update

from authz_server.directory import people, push_subscriptions
from authz_server.errors import OAuthError
from authz_server.store import tables
from authz_server.store.tables import invitations, passkeys, roles, sessions
from authz_server.store.transaction import Transaction
from sayso.storage.locks import lock

MAX_PER_PERSON = 20
MAX_NAME = 60
MAX_EXCLUDED = 64  # Chromium refuses a longer `excludeCredentials`
# A device may refuse a request that is too large, so one person's long ids could keep all their
# colleagues from enrolling. This is 128 bytes, in base64url.
_MAX_COLLEAGUES_ID = 171


@dataclass(frozen=True)
class Passkey:
    id: str  # the credential id, in base64url
    person_id: str
    public_key: str  # COSE, in base64url
    sign_count: int
    name: str
    created_at: int
    used_at: int | None = None
    removed_at: int | None = None


def list_for(tx: Transaction, person_id: str) -> list[Passkey]:
    """Return the person's passkeys that have not been removed, oldest first."""
    query = select(passkeys).filter_by(person_id=person_id, removed_at=None)
    return [Passkey(**row._asdict()) for row in tx.db.execute(query.order_by("created_at"))]


def ids_to_exclude(tx: Transaction, invitee: people.Person, last_user_id: str | None) -> list[str]:
    """Return the ids of the passkeys beside which a device must not create one for the invitee.

    These are the invitee's own, and then the colleagues' that are likeliest to be on the device or
    to count in the same decision: those of the browser's last user, of people who share a role with
    the invitee, and of people with any role. Within each group the most recently used come first.
    """
    owners = tables.people.c
    their_roles = select(roles).where(roles.c.person_id == owners.id)
    query = (
        select(passkeys.c.id)
        .join(tables.people)
        .where(passkeys.c.removed_at.is_(None), owners.tenant == invitee.tenant, ~owners.disabled)
        .where((owners.id == invitee.id) | (func.length(passkeys.c.id) <= _MAX_COLLEAGUES_ID))
        .order_by(
            (owners.id == invitee.id).desc(),
            (owners.id == last_user_id).desc(),
            their_roles.where(roles.c.role.in_(invitee.roles)).exists().desc(),
            their_roles.exists().desc(),
            func.coalesce(passkeys.c.used_at, passkeys.c.created_at).desc(),
        )
    )
    # They are sorted again, so that their order says nothing about their owners.
    return sorted(tx.db.scalars(query.limit(MAX_EXCLUDED)))


def public_keys(tx: Transaction) -> dict[str, list[str]]:
    """Return the public keys of all passkeys that have not been removed, by person id."""
    held: dict[str, list[str]] = {}
    for row in tx.db.execute(select(passkeys).filter_by(removed_at=None).order_by("created_at")):
        held.setdefault(row.person_id, []).append(row.public_key)
    return held


def lock_owner(tx: Transaction, passkey_id: str) -> None:
    """Lock the person whose passkey this is, if it is anyone's."""
    if person_id := tx.db.scalar(select(passkeys.c.person_id).filter_by(id=passkey_id)):
        people.lock(tx, person_id)


def find_and_lock(tx: Transaction, passkey_id: str) -> Passkey | None:
    """Lock the passkey against another use or a removal, and return it.

    The lock is FOR NO KEY UPDATE, so it does not block the insert of a vote that refers to the
    passkey.
    """
    query = (
        select(passkeys).filter_by(id=passkey_id, removed_at=None).with_for_update(key_share=True)
    )
    row = tx.db.execute(query).first()
    return Passkey(**row._asdict()) if row else None


def has_ever_enrolled(tx: Transaction, person_id: str) -> bool:
    return bool(tx.db.scalar(select(passkeys.c.id).filter_by(person_id=person_id).limit(1)))


def lock_and_check_can_add(tx: Transaction, passkey: Passkey) -> None:
    """Lock the credential id, and refuse if it is known or the person has too many passkeys."""
    lock(tx.db, "passkey", passkey.id)
    if tx.db.scalar(select(passkeys.c.id).filter_by(id=passkey.id)):  # WebAuthn §7.1
        raise OAuthError("conflict", "That passkey has been enrolled before. Create a new one.")
    if len(list_for(tx, passkey.person_id)) >= MAX_PER_PERSON:
        raise OAuthError("conflict", "You have too many passkeys. Remove one first.")


def unused_name(tx: Transaction, person_id: str, device: str) -> str:
    """Return the device's name, with a number if another of the person's passkeys has it."""
    taken = {each.name for each in list_for(tx, person_id)}
    if not device or device not in taken:
        return device
    return next(name for number in count(2) if (name := f"{device} ({number})") not in taken)


def add(tx: Transaction, passkey: Passkey) -> None:
    tx.db.execute(insert(passkeys), vars(passkey))
    _audit(tx, "enrolled", passkey.person_id, passkey.id)


def rename(tx: Transaction, person_id: str, passkey_id: str, typed: str) -> None:
    name = " ".join(typed.split())
    if not 1 <= len(name) <= MAX_NAME:
        raise OAuthError("invalid_request", "A passkey's name has 1 to 60 characters.")
    theirs = update(passkeys).filter_by(id=passkey_id, person_id=person_id, removed_at=None)
    if tx.db.execute(theirs.values(name=name)).rowcount:
        _audit(tx, "renamed", person_id, passkey_id)


def record_use(tx: Transaction, passkey: Passkey, sign_count: int) -> None:
    used = {"sign_count": max(sign_count, passkey.sign_count), "used_at": int(tx.now)}
    tx.db.execute(update(passkeys).filter_by(id=passkey.id).values(used))


def remove(tx: Transaction, person_id: str, passkey_id: str) -> None:
    """Remove the passkey, with the sessions that it began, their pushes, and its invitations.

    Its votes stop counting wherever the approval has not been claimed.
    """
    theirs = update(passkeys).filter_by(id=passkey_id, person_id=person_id, removed_at=None)
    if tx.db.execute(theirs.values(removed_at=int(tx.now))).rowcount:
        tx.db.execute(delete(invitations).filter_by(vouched_by=passkey_id))
        tx.db.execute(delete(sessions).filter_by(passkey_id=passkey_id))
        push_subscriptions.stop(tx, "its passkey was removed", passkey_id=passkey_id)
        _audit(tx, "removed", person_id, passkey_id)


def _audit(tx: Transaction, outcome: str, person_id: str, passkey_id: str) -> None:
    tenant = people.tenant_of(tx, person_id)
    tx.audit("passkey", outcome, person_id=person_id, tenant=tenant, credential=passkey_id)
