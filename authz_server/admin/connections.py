"""What an operator does to people's connections: list them, end them, and lift their pauses."""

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
from sayso.formats.connections import caller_id
from sayso.formats.strict_json import Object

_WHY = "operator"


def listing(config: Config, username: str | None) -> list[Object]:
    """Return the open connections of one person, or of everyone, from the newest."""
    with transaction(config, writes=False) as tx:
        found = connections.list_for(tx, choosing.named(tx, username).id if username else None)
        persons = people.with_ids(tx, (each.person_id for each in found))
        return [_described(tx, each, persons[each.person_id]) for each in found]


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


def _described(tx: Transaction, connection: Connection, person: Person) -> Object:
    paused_until, _ = fatigue.pauses_in_force(tx, caller_id(person.id))
    return {
        "id": connection.id,
        "person": person.username,
        "host": connection.host_name,
        "redirect_host": connection.redirect_host,
        "resource": tx.config.resource_name(connection.resource),
        "since": _time(connection.created_at),
        "last_used": _time(connection.used_at),
        "paused_until": _time(paused_until),
        "client_id": connection.client_id,
        "scopes": connection.scope.split(),
    }


def _time(seconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
