"""Connections: each is one person's grant to one host at one resource.

A connection is stored when the person consents, and opens when the host redeems its code. Whether
it is live is decided anew at each use, from today's configuration and the person's present roles.
"""

from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, insert, select, true, update

from authz_server import callbacks, redirects
from authz_server.config import Config, Connectors
from authz_server.directory import people
from authz_server.directory.people import Person
from authz_server.store.prepared import Pending, Prepared
from authz_server.store.tables import connections, disabled_clients
from authz_server.store.transaction import Transaction
from sayso.formats.revision import Host, Via
from sayso.formats.strict_json import Object

CODE_LIFETIME = 60
MAX_IDLE = 30 * 86400
MAX_PER_PERSON = 50
USE_NOTED_EVERY = 300  # so that few calls write
KEPT_AFTER_END = 30 * 86400


@dataclass(frozen=True)
class Connection:
    id: str
    person_id: str
    tenant: str
    resource: str  # its URL, without /mcp
    client_id: str  # the host's: the URL of its metadata document, or a configured client's id
    host_name: str
    redirect_uri: str
    scope: str
    created_at: int
    used_at: int | None  # None until it has opened, and then right to within `USE_NOTED_EVERY`
    expires_at: int
    ended_at: int | None

    @property
    def redirect_host(self) -> str:
        return redirects.host_of(self.redirect_uri)

    @property
    def host(self) -> Host:
        return Host(client_id=self.client_id, name=self.host_name, redirect_host=self.redirect_host)

    @property
    def via(self) -> Via:
        """The connection as introspection and a revision state it."""
        return Via(id=self.id, host=self.host)

    @property
    def audit_facts(self) -> Object:
        """The facts by which an audit row names the person, the host and the connection."""
        return {
            "tenant": self.tenant,
            "person_id": self.person_id,
            "client_id": self.client_id,
            "object_id": self.id,
        }


@dataclass(frozen=True)
class LiveConnection:
    """A connection that may be used now, with its person and its resource's settings."""

    connection: Connection
    person: Person
    connectors: Connectors

    @property
    def scopes(self) -> list[str]:
        """The scopes that the person granted, and that the configuration still allows."""
        return [each for each in self.connection.scope.split() if each in self.connectors.scopes]


_FIELDS = [each.name for each in fields(Connection)]
# The labels keep these apart from the columns of a person.
_CONNECTIONS = select(*(connections.c[name].label(f"connection_{name}") for name in _FIELDS))
_WITH_PERSON = Prepared(
    people.joined_to(_CONNECTIONS, connections.c.person_id)
    .outerjoin(disabled_clients, disabled_clients.c.client_id == connections.c.client_id)
    .where(connections.c.id == bindparam("id"), disabled_clients.c.client_id.is_(None))
)
_NOTE_USE = Prepared(
    update(connections).where(
        connections.c.id == bindparam("which"), connections.c.ended_at.is_(None)
    )
)
_NOT_ENDED = connections.c.ended_at.is_(None)


def lock(tx: Transaction, connection_id: str) -> None:
    """Queue the lock on a connection. Take it after its person's, and before any approval's.

    Ending a connection takes it, and so does whatever must not overlap with the end: a refresh, or
    an ask that stores the connection's id on an approval.
    """
    tx.queue_lock("connection", connection_id)


def create(tx: Transaction, connection: Connection, **credentials: Any) -> None:
    """Store a connection that has not yet opened, with the columns that its code needs."""
    tx.db.execute(insert(connections).values(**vars(connection), **credentials))
    detail = f"{connection.resource} {connection.redirect_host} {connection.scope}"
    tx.audit("connection", "allowed", detail, **connection.audit_facts)


def find(tx: Transaction, connection_id: str) -> Connection | None:
    """Return the connection, whether or not it is live. One that ended long ago is forgotten."""
    return next(iter(_all(tx, connections.c.id == connection_id)), None)


def list_for(tx: Transaction, person_id: str | None = None) -> list[Connection]:
    """Return the open connections of the person, or of everyone, from the newest."""
    is_open = _NOT_ENDED & connections.c.used_at.is_not(None)
    return _all(tx, _of(person_id) & is_open & (connections.c.expires_at > int(tx.now)))


def ids_not_ended(tx: Transaction, person_id: str | None = None) -> list[str]:
    """Return what must be ended to cut off the person, or everyone. Unredeemed codes count too."""
    query = select(connections.c.id).where(_of(person_id), _NOT_ENDED).order_by(connections.c.id)
    return list(tx.db.scalars(query))


def list_not_ended(tx: Transaction, *, expired_by: float | None = None) -> list[Connection]:
    """Return everyone's connections that have not ended, or only those that have expired."""
    if expired_by is None:
        return _all(tx, _NOT_ENDED)
    return _all(tx, _NOT_ENDED & (connections.c.expires_at <= int(expired_by)))


def count_for(tx: Transaction, person_id: str) -> int:
    """Return how many connections count towards the person's limit."""
    current = _of(person_id) & _NOT_ENDED & (connections.c.expires_at > int(tx.now))
    return tx.db.execute(select(func.count()).where(current)).scalar_one()


def queue_live(tx: Transaction, connection_id: str) -> Pending[LiveConnection | None]:
    """Queue the one read that says whether the connection is live. It takes no lock."""
    return _WITH_PERSON.queue(tx.db, id=connection_id).map(lambda rows: _if_live(tx, rows))


def live(tx: Transaction, connection_id: str) -> LiveConnection | None:
    return queue_live(tx, connection_id).result()


def _if_live(tx: Transaction, rows: list[Any]) -> LiveConnection | None:
    if not rows:
        return None
    connection, person = _connection(rows[0]), people.from_rows(tx, rows)
    if connection.ended_at is not None or connection.expires_at <= tx.now:
        return None
    connectors = connectors_that_allow(tx.config, connection)
    if connectors is None or not may_connect(tx.config, connectors, person):
        return None
    return LiveConnection(connection, person, connectors)


def may_connect(config: Config, connectors: Connectors, person: Person) -> bool:
    """Return whether the person is enabled, holds the role, and is in the executor's tenant."""
    is_in_tenant = person.tenant == config.clients[connectors.executor].tenant
    return not person.disabled and connectors.role in person.roles and is_in_tenant


def connectors_that_allow(config: Config, connection: Connection) -> Connectors | None:
    """Return its resource's connectors, if the configuration still allows them and its host."""
    connectors, redirect_host = config.connectors.get(connection.resource), connection.redirect_host
    if not connectors or not redirects.is_listed(redirect_host, connectors.redirect_hosts):
        return None
    if is_document_url(connection.client_id):
        is_trusted = trusts_document(config, connectors, connection.client_id, redirect_host)
        return connectors if is_trusted else None
    host = config.hosts_at(connection.resource).get(connection.client_id)
    is_registered = host and redirects.is_registered(connection.redirect_uri, host.redirect_uris)
    return connectors if is_registered else None


def trusts_document(config: Config, connectors: Connectors, url: str, redirect_host: str) -> bool:
    """Return whether the document at this URL may say where on that host a code goes.

    Anyone can publish a document. A stranger's could name an open redirector or a user's page on a
    listed host, and the consent page would show only the listed name (RFC 9700 §4.11). On loopback
    the path vouches for nothing, and the page says so.
    """
    return (
        redirects.is_loopback(redirect_host)
        or redirects.host_of(url) in connectors.redirect_hosts
        or callbacks.is_listed(url, config.private_callback_origins)
    )


def is_document_url(client_id: str) -> bool:
    """Return whether a client id has the form of a URL, which no configured client's id has."""
    return client_id.startswith(("https://", "http://"))


def note_use(tx: Transaction, connection: Connection) -> None:
    """Put off the end of a live connection for being idle, unless that was done just now."""
    now = int(tx.now)
    if connection.used_at is None or connection.used_at + USE_NOTED_EVERY <= now:
        _NOTE_USE.queue(tx.db, which=connection.id, used_at=now, expires_at=now + MAX_IDLE)


def mark_ended(tx: Transaction, connection_id: str, reason: str) -> None:
    """Lock and end the connection, and audit that, unless it is unknown or had ended.

    This leaves its approvals as they are, so call it only from the module `disconnecting`.
    """
    lock(tx, connection_id)
    now = int(tx.now)
    ending = update(connections).where(connections.c.id == connection_id, _NOT_ENDED)
    if not tx.db.execute(ending.values(ended_at=now, forget_at=now + KEPT_AFTER_END)).rowcount:
        return
    if connection := find(tx, connection_id):
        tx.audit("connection", "ended", reason, **connection.audit_facts)


def _of(person_id: str | None) -> ColumnElement[bool]:
    return true() if person_id is None else connections.c.person_id == person_id


def _all(tx: Transaction, which: ColumnElement[bool]) -> list[Connection]:
    newest = _CONNECTIONS.where(which).order_by(connections.c.created_at.desc(), connections.c.id)
    return [_connection(row) for row in tx.db.execute(newest)]


def _connection(row: Any) -> Connection:
    return Connection(*row[: len(_FIELDS)])
