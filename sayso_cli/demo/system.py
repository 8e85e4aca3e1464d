"""The running demo: its parts on three ports in a row, its invitations, and its demo.json."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from sqlalchemy.exc import DBAPIError

from authz_server.directory import invitations, passkeys, people
from authz_server.store.transaction import Transaction
from resource_api.customers import SESSION_COOKIE
from sayso import ConfigError
from sayso_cli.demo import databases
from sayso_cli.demo.cast import APPROVERS, CUSTOMERS
from sayso_cli.demo.folder import CHATBOT, CLIENTS, Folder
from sayso_cli.demo.parts import Parts
from sayso_cli.server import serving


@dataclass(frozen=True)
class System:
    folder: Folder
    issuer: str
    resource: str
    supplier: str
    invitations: dict[str, str] = field(default_factory=dict)  # for those who have not enrolled

    def to_json(self) -> dict[str, object]:
        return {
            "issuer": self.issuer,
            "resource": self.resource,
            "supplier": self.supplier,
            "clients": {
                name: {"private_jwk": self.folder.key(name).private_jwk} for name in CLIENTS
            },
            "approvers": {name: {"password": self.folder.password(name)} for name in APPROVERS},
            "invitations": self.invitations,
            "desk": {
                "client_id": CHATBOT,
                "private_jwk": self.folder.key(CHATBOT).private_jwk,
                "customers": {name: self._customer(name) for name in CUSTOMERS},
            },
        }

    def _customer(self, name: str) -> dict[str, str]:
        cookie = f"{SESSION_COOKIE}={self.folder.website_session(name)}"
        return {"password": self.folder.password(name), "cookie": cookie}


@contextmanager
def running(
    folder: Folder, port: int, database_url: str | None, *, keep: bool, with_chain: bool = False
) -> Iterator[System]:
    with ExitStack() as stack:
        sockets = [_listen(stack, port + offset) for offset in range(3)]
        folder.prepare()
        urls = stack.enter_context(databases.for_each_part(folder, database_url, keep=keep))
        try:
            parts = Parts(stack, folder, sockets, urls, with_chain=with_chain)
            with parts.operator() as tx:
                invited = dict(_invite(tx, folder))
        except DBAPIError as fault:
            raise ConfigError(f"The demo's data cannot be used: {fault.orig}") from None
        system = System(folder, parts.issuer, parts.resource, parts.supplier, invited)
        folder.write_agent_envs(parts.issuer, parts.resource)
        folder.write_demo_json(system.to_json())
        yield system


def _listen(stack: ExitStack, port: int) -> list[socket.socket]:
    try:
        return [stack.enter_context(each) for each in serving.listen(port)]
    except ConfigError as fault:
        raise ConfigError(f"{fault} The demo needs three in a row: choose with --port.") from None


def _invite(tx: Transaction, folder: Folder) -> Iterator[tuple[str, str]]:
    for username in APPROVERS:
        person = people.by_username(tx, username)
        if person and not passkeys.has_ever_enrolled(tx, person.id):
            invitations.issue(tx, person.id, folder.invitation(username))
            yield username, invitations.uri(tx.config, folder.invitation(username))
