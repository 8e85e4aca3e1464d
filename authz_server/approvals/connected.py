"""What an ask checks of a revision that a person's host proposed through a connection."""

import json
from collections.abc import Iterable

from authz_server.directory import connections, people
from authz_server.directory.connections import LiveConnection
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, by_policy
from authz_server.policy import staffing
from authz_server.policy.rules import Rule
from authz_server.store import configurations
from authz_server.store.prepared import Pending
from authz_server.store.transaction import Transaction
from sayso.formats.connections import caller_id, person_of
from sayso.formats.revision import Revision, Via

HOW_TO_WORK_ALONE = (
    "Give the role to someone else as well, or let people approve their own requests: "
    "in sayso.toml, replace the rule's role with person = 'on_behalf_of'"
)


def queue_lock_and_load(tx: Transaction, revision: Revision) -> Pending[LiveConnection | None]:
    """Queue locking the revision's connection, if it has one, and reading whether it is live."""
    if not revision.connection:
        return Pending(lambda: None)
    connections.lock(tx, revision.connection.id)
    return connections.queue_live(tx, revision.connection.id)


def check(tx: Transaction, revision: Revision, live: LiveConnection | None) -> None:
    """Refuse a connection that is not live, or is not exactly the one that the revision states."""
    if not revision.connection:
        if person_of(revision.proposed_by):
            raise _misstated("A connector's revision must name its connection.")
        return
    tx.audit_context.person_id = person_of(revision.proposed_by)  # a refusal names them too
    if not live:
        configurations.refuse_if_outdated(tx)
        description = "The connection through which this was proposed has ended."
        raise OAuthError("access_denied", description, members={"reason": "connection_ended"})
    _check_is_at_this_resource(revision, live)
    _check_is_this_persons(tx, revision, live.person)
    _check_names_its_host(revision.connection, live)


def _check_is_at_this_resource(revision: Revision, live: LiveConnection) -> None:
    if (revision.resource, revision.tenant) != (live.connection.resource, live.person.tenant):
        raise _misstated("The revision's connection is at another resource, or in another tenant.")


def _check_is_this_persons(tx: Transaction, revision: Revision, person: Person) -> None:
    named = revision.on_behalf_of
    is_for_them = named and (named.iss, named.sub) == (tx.config.issuer, person.id)
    if not is_for_them or revision.proposed_by != caller_id(person.id):
        raise _misstated("The revision's connection is another person's.")


def _check_names_its_host(via: Via, live: LiveConnection) -> None:
    if via != live.connection.via:
        raise _misstated("The revision's connection has another host.")


def _misstated(description: str) -> OAuthError:
    return OAuthError("invalid_authorization_details", description)


def check_others_can_approve(tx: Transaction, rule: Rule, person: Person) -> None:
    """Refuse a request that only its own person could approve, which a role's rule forbids."""
    if indispensable(tx, rule, person.tenant, [person]):
        raise by_policy(
            "Nobody can approve this: the connected person may not approve their own request, "
            f"and too few others hold the role. {HOW_TO_WORK_ALONE}."
        )


def indispensable(
    tx: Transaction, rule: Rule, tenant: str, candidates: Iterable[Person]
) -> list[Person]:
    """Return the candidates who hold one of the rule's roles, and without whom it cannot be met."""
    if not (holders := [each for each in candidates if each.roles & rule.roles]):
        return []
    counted = rule.roles - uncountable_roles(tx, rule.roles, tenant)
    ids = {
        role: {each.id for each in people.with_role(tx, tenant, role) if not each.disabled}
        for role in counted
    }
    able = {
        index: set[str]().union(*(ids[role] for role in step.roles))
        for index, step in enumerate(rule.chain)
        if step.roles <= counted
    }
    return [
        each
        for each in holders
        if staffing.short_steps(rule.chain, {index: it - {each.id} for index, it in able.items()})
    ]


def uncountable_roles(tx: Transaction, roles: Iterable[str], tenant: str) -> set[str]:
    """Return those of the roles that a provider may grant to anyone who signs in."""
    providers = [each for each in tx.config.providers.values() if each.tenant == tenant]
    return {role for role in roles if any(each.may_grant(role) for each in providers)}


def audit_detail(revision: Revision) -> str | None:
    """Return how an audit row names the host, if any. Its own words come last, and in quotes."""
    if not (via := revision.connection):
        return None
    host = via.host
    return (
        f"connection={via.id} redirect_host={host.redirect_host} client_id={host.client_id} "
        f"name={json.dumps(host.name, ensure_ascii=False)}"
    )
