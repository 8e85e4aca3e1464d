"""What an operator does to people's connections: list them, end them, and lift their pauses."""

from collections.abc import Mapping
from datetime import UTC, datetime

from authz_server.admin import choosing
from authz_server.admin.operating import transaction
from authz_server.approvals import disconnecting, fatigue
from authz_server.config import Config
from authz_server.directory import connections, people
from authz_server.directory.connections import Connection
from authz_server.directory.people import Person
from authz_server.store.transaction import Transaction
from sayso.errors import Invalid
from sayso.formats.strict_json import Object

_WHY = "operator"


def listing(config: Config, username: str | None) -> list[Object]:
    """Return the open connections of one person, or of everyone, from the newest.

    A pause outlasts the connections, so a paused person who has none gets a row too.
    """
    with transaction(config, writes=False) as tx:
        only = choosing.named(tx, username).id if username else None
        found, pauses = connections.list_for(tx, only), fatigue.pauses_of_connections(tx)
        connected = {each.person_id for each in found}
        only_paused = sorted(it for it in pauses.keys() - connected if only in (None, it))
        persons = people.with_ids(tx, [*connected, *only_paused])
        return [
            *(_described(tx, each, persons[each.person_id], pauses) for each in found),
            *(_described(tx, None, persons[each], pauses) for each in only_paused),
        ]


def end(config: Config, connection_id: str) -> int:
    """End a connection, and return how many approvals that revoked."""
    with transaction(config) as tx:
        if not connection_id.isprintable() or not connections.find(tx, connection_id):
            raise Invalid("There is no such connection. See `sayso connections list`.")
        return disconnecting.end_and_revoke(tx, connection_id, _WHY)


def end_all_of(config: Config, username: str) -> int:
    """End every connection of a person, and return how many approvals that revoked."""
    with transaction(config) as tx:
        return disconnecting.end_all_of_person(tx, choosing.named(tx, username).id, _WHY)


def resume(config: Config, username: str) -> Person:
    """Lift the pause on a person's connections, and end their run of denials."""
    with transaction(config) as tx:
        fatigue.resume_connections(tx, person := choosing.named(tx, username))
        return person


def _described(
    tx: Transaction, connection: Connection | None, person: Person, pauses: Mapping[str, int]
) -> Object:
    return {
        "id": connection and connection.id,
        "person": person.username,
        "host": connection and connection.host_name,
        "redirect_host": connection and connection.redirect_host,
        "resource": connection and tx.config.resource_name(connection.resource),
        "since": connection and _time(connection.created_at),
        "last_used": connection and _time(connection.used_at),
        "paused_until": _time(pauses.get(person.id)),
        "client_id": connection and connection.client_id,
        "scopes": connection.scope.split() if connection else [],
    }


def _time(seconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
