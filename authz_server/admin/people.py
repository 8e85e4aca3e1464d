"""What an operator does to people: invite, list, update, disable, reset, link and erase them."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from authz_server.admin import choosing, enrolling
from authz_server.admin.enrolling import Enroller
from authz_server.admin.operating import Warn, transaction
from authz_server.approvals import disconnecting, resetting
from authz_server.config import Config
from authz_server.directory import finding, passkeys, role_grants
from authz_server.directory import people as directory
from authz_server.directory.people import Person
from authz_server.directory.role_grants import Grants
from authz_server.store.transaction import Transaction
from sayso.errors import Invalid
from sayso.formats.strict_json import Object
from sayso.ids import folded, identity_key
from sayso.storage import locks


def invite(
    config: Config,
    username: str,
    name: str,
    email: str,
    tenant: str,
    roles: Sequence[str],
    *,
    warn: Warn,
    until: int | None = None,
    new: bool = False,
) -> str:
    """Add the person if they are new, and return the link of a new invitation.

    Someone who may be here already under another username is added only if `new` says so.
    """
    with transaction(config) as tx:
        _check_end(tx, roles, until)
        if not (person := choosing.by_username_or_id(tx, username)):
            if "@" in username or " " in username.strip():
                raise Invalid(
                    _how_to_name(config, has_options=any((name, email, tenant, roles, new)))
                )
            enroller = Enroller(config, warn)
            newcomer = enroller.newcomer(username, name, email, tenant, roles, until)
            if not new:
                choosing.refuse_if_here_already(tx, newcomer)
            return enrolling.invite(tx, enrolling.add(tx, newcomer))
        if name or email or tenant or roles or new:
            raise Invalid(
                f"{person.username} exists. Give no options, or use `sayso people roles` or "
                "`sayso people update`."
            )
        if person.disabled:
            raise Invalid(f"{person.username} is disabled. Enable them first.")
        return enrolling.invite(tx, person.id)


def _how_to_name(config: Config, *, has_options: bool) -> str:
    """Say what to do when `invite` is given a name or an address, which cannot be a username."""
    to_add = "To add a person, give a username, with --name and --email."
    if has_options:
        return f"{to_add} To invite someone who is here, give no options."
    nobody = "Nobody here has that name or address."
    if any(it.create_people for it in config.providers.values()):
        # Adding them by hand would make a second person, without the provider's roles.
        return f"{nobody} If they have an account at a provider, have them sign in first. {to_add}"
    return f"{nobody} {to_add}"


def listing(
    config: Config, tenant: str | None, role: str | None, term: str | None = None
) -> list[Object]:
    with transaction(config, writes=False) as tx:
        held, grants = passkeys.public_keys(tx), role_grants.by_operator(tx)
        cards = {it.id: it for it in finding.cards(tx) if term is None or it.answers_to(term)}
        accounts = finding.accounts(tx)
        return [
            _described(tx, it, grants[it.id])
            | {"passkeys": len(held.get(it.id, ())), "disabled": it.disabled, "id": it.id}
            | {"accounts": accounts[it.id], "from_provider": cards[it.id].from_provider}
            for it in _chosen(tx, tenant, None if role is None else [role])
            if it.id in cards
        ]


def change_roles(
    config: Config,
    username: str,
    add: Sequence[str],
    remove: Sequence[str],
    *,
    warn: Warn,
    until: int | None = None,
) -> Object:
    """Change the roles that an operator has granted, and describe the person as they then are."""
    with transaction(config) as tx:
        _check_end(tx, add, until)
        person, enroller = _locked(tx, username), Enroller(config, warn)
        added, removed = enroller.roles(add), set(enroller.roles(remove))
        grants = role_grants.by_operator(tx, person.id)[person.id]
        if missing := removed - grants.keys():
            raise Invalid(
                f"You have not given them {min(missing)}. A provider's roles are changed there."
            )
        for role in added:
            if role in person.roles and role in grants and bool(grants[role]) != bool(until):
                warn(f"their role {role} had {'no' if until else 'an'} end, and this replaces it")
        if add or remove:
            kept = {**grants, **dict.fromkeys(added, until)}
            grants = {role: end for role, end in kept.items() if role not in removed}
            directory.set_grants(tx, person.id, grants)
        return _described(tx, choosing.named(tx, username), grants)


def update(
    config: Config, username: str, name: str | None, email: str | None, *, warn: Warn
) -> Person:
    """Set the name or the address that is given. An empty address removes the operator's."""
    with transaction(config) as tx:
        person = _not_erased(_locked(tx, username))
        if name is not None:
            directory.set_name(tx, person.id, enrolling.checked_name(name) or person.username)
        if email is not None:
            directory.set_email(tx, person.id, address := enrolling.checked_email(email))
            for other in finding.cards(tx, person.tenant) if address else ():
                if other.id != person.id and address in other.addresses:
                    warn(f"{other.username} has that address too")
        return choosing.named(tx, username)


def set_disabled(config: Config, username: str, disabled: bool) -> Person:
    with transaction(config) as tx:
        person = _locked(tx, username)
        if not disabled:
            _not_erased(person)
        directory.set_disabled(tx, person.id, disabled)
        if disabled:  # so that enabling them again does not bring a connection back
            disconnecting.end_all_of_person(tx, person.id, "person-disabled")
        return person


def reset(config: Config, username: str, *, warn: Warn) -> tuple[int, str]:
    """Reset the person's credentials, and return the number of voided votes and an invitation."""
    with transaction(config) as tx:
        person = _not_erased(_locked(tx, username))
        if person.disabled:
            warn(f"{person.username} is disabled, so the invitation works once you enable them")
        return resetting.reset_and_revoke(tx, person.id), enrolling.invite(tx, person.id)


def link(config: Config, username: str, issuer: str, subject: str, *, move: bool = False) -> Person:
    """Record that `subject` at the issuer's URL is this person.

    If a sign-in with it has created a duplicate person, `move` takes it and disables that one.
    """
    choosing.check_identity(issuer, subject)
    with transaction(config) as tx:
        locks.lock(tx.db, "identity", issuer, subject)  # as a sign-in with it does
        person = _not_erased(choosing.named(tx, username))
        if not (holder := directory.by_identity(tx, issuer, subject)):
            directory.link(tx, person.id, issuer, subject)
            return person
        taken = f"That identity is already {holder.username}."
        is_movable = finding.is_made_by_provider(holder.username) and holder.tenant == person.tenant
        if holder.id == person.id or not is_movable:
            raise Invalid(taken)
        if not move:
            raise Invalid(f"{taken} If both are one person, add --move to disable that duplicate.")
        directory.move_identities(tx, holder, person.id)
        disconnecting.end_all_of_person(tx, holder.id, "person-disabled")
        return person


def erase(config: Config, username: str) -> Person:
    with transaction(config) as tx:
        person = choosing.named(tx, username)
        directory.lock_with_duplicates(tx, person.id)
        # This comes first. A new username locks the person's row against foreign keys, and a
        # refresh that holds its connection's lock needs that row.
        disconnecting.end_all_of_person(tx, person.id, "person-erased")
        directory.erase(tx, person.id)
        return person


def passkeys_to_pin(config: Config, tenant: str | None, roles: Collection[str]) -> Object:
    """Return the file of pinned passkeys for the enabled holders of any of these roles."""
    with transaction(config, writes=False) as tx:
        held = passkeys.public_keys(tx)
        by_username = {
            it.username: {
                "tenant": it.tenant,
                "identities": sorted(_keys_of_their_own(tx, it)),
                "addresses": sorted(it.requester_keys - it.identities),
                "keys": held[it.id],
            }
            for it in _chosen(tx, tenant, roles)
            if it.id in held and not it.disabled
        }
    return {"format": 1, "passkeys": by_username}


def _keys_of_their_own(tx: Transaction, person: Person) -> frozenset[str]:
    """Return the keys of the person's identities, and of an address that names them alone."""
    issuer, address = tx.config.issuer, folded(person.email or "")
    named = address and directory.queue_by_name(tx, person.tenant, issuer, address).result()
    if named and named.id == person.id:
        return person.identities | {identity_key(issuer, address)}
    return person.identities


def usernames(config: Config, ids: Collection[str | None]) -> dict[str, str]:
    with transaction(config, writes=False) as tx:
        return {it.id: it.username for it in directory.with_ids(tx, ids).values()}


def _locked(tx: Transaction, name: str) -> Person:
    directory.lock(tx, choosing.named(tx, name).id)
    return choosing.named(tx, name)


def _not_erased(person: Person) -> Person:
    if person.username == person.id:
        raise Invalid("That person has been erased.")
    return person


def _check_end(tx: Transaction, roles: Sequence[str], until: int | None) -> None:
    if until is not None and not roles:
        raise Invalid("--until is for the roles that the same command grants. Name one.")
    if until is not None and until <= tx.now:
        raise Invalid("--until is in the past. A date is read in UTC.")


def _chosen(tx: Transaction, tenant: str | None, roles: Collection[str] | None) -> list[Person]:
    everyone = sorted(directory.everyone(tx), key=lambda it: it.username)
    return [
        it
        for it in everyone
        if tenant in (None, it.tenant) and (roles is None or not it.roles.isdisjoint(roles))
    ]


def _described(tx: Transaction, person: Person, grants: Grants) -> Object:
    said = {name: getattr(person, name) for name in ("username", "name", "email", "tenant")}
    ends = {
        role: datetime.fromtimestamp(end, UTC)
        for role, end in sorted(grants.items())
        if end and (end > tx.now or role not in person.roles)  # a provider may still grant it
    }
    return {**said, "roles": sorted(person.roles), "role_ends": ends}
