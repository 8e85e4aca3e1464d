"""Starting the server, the API and the supplier. They share a process, but no table or secret."""

import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack

from starlette.types import ASGIApp

from authz_server import config as configuration
from authz_server.config import Config
from authz_server.directory import passwords
from authz_server.store.transaction import Transaction, operator_transaction
from consent_ui.factory import app_from_config
from resource_api import app as distributor
from resource_api.ledger import Ledger
from resource_api.supplier import Supplier
from sayso import ConfigError
from sayso_cli.demo import api, cast, chain, databases
from sayso_cli.demo.folder import Folder
from sayso_cli.server import serving


class Parts:
    """The three parts with the demo's people, as the demo and the drill both run them.

    They serve until `stack` closes. `sockets` are the server's, the API's and the supplier's.
    """

    def __init__(
        self,
        stack: ExitStack,
        folder: Folder,
        sockets: Sequence[list[socket.socket]],
        database_urls: Mapping[str, str],
        *,
        clock: Callable[[], float] = time.time,
        hash_password: Callable[[str], str] = passwords.hash_password,
        with_chain: bool = False,
    ) -> None:
        self.folder, self.clock = folder, clock
        self.issuer, self.resource, self.supplier = (serving.url_of(it[0]) for it in sockets)
        self.config = self._load_config(database_urls)
        if with_chain:  # only now is the file known to be the demo's
            chain.add_rule(folder.config_file)
            self.config = self._load_config(database_urls)
        server = app_from_config(self.config, clock)
        self.engines = {part: databases.adopters_engine(it) for part, it in database_urls.items()}
        for engine in self.engines.values():
            stack.callback(engine.dispose)
        distributor.prepare(self.engines["api"])
        self._add_people(hash_password, with_chain)
        self.guard = api.create_guard(
            folder, self.engines["api"], self.issuer, self.resource, self.supplier, clock
        )
        supplier = Supplier(Ledger(self.engines["supplier"]), clock)
        apps: list[ASGIApp] = [server, self.guard.app, supplier.app]
        sites = list(zip(apps, sockets, strict=True))
        self.loop = stack.enter_context(serving.in_background(sites))
        stack.callback(self.loop.call_soon_threadsafe, server.release_long_polls)

    def operator(self) -> AbstractContextManager[Transaction]:
        """Open a transaction on the server's database, as an operator's command would."""
        return operator_transaction(self.config, self.clock)

    def _load_config(self, database_urls: Mapping[str, str]) -> Config:
        supplied = {
            "SAYSO_ISSUER": self.issuer,
            "SAYSO_RESOURCE": self.resource,
            "SAYSO_DATABASE_URL": database_urls["server"],
            "SAYSO_GUARD_DATABASE_URL": database_urls["api"],
        }
        config = configuration.load(self.folder.config_file, {**os.environ, **supplied})
        if config.issuer != self.issuer:  # never add the demo's people to somebody's real server
            raise ConfigError(f"{self.folder.config_file} is not the demo's. Use another --dir.")
        self.folder.write_server_env(supplied)
        return config

    def _add_people(self, hash_password: Callable[[str], str], with_chain: bool) -> None:
        with self.operator() as tx:
            cast.add_people(tx, lambda name: hash_password(self.folder.password(name)))
        with self.operator() as tx:  # after the people's ids are committed
            cast.add_customers(tx, self.engines["api"], self.folder)
            if with_chain:
                chain.grant_roles(tx)
