"""Starting, restarting and interrupting the server, the sample API and its supplier."""

import asyncio
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import httpx

from authz_server import config as configuration
from authz_server.server import Server
from authz_server.store import database
from authz_server.store import tables as server_tables
from consent_ui.app import create_app
from resource_api import app as distributor
from resource_api import ledger, supplier, tables
from sayso.guard.core import tables as guard_tables
from sayso.oauth_client import client_options
from tests.support import configs, replica
from tests.support.clock import Clock
from tests.support.ports import free_ports

# A new engine would compile each statement again. A server that stops closes its connections.
_same_engine = cache(database.blocking_engine)
_DELETES = {
    part: [f"DELETE FROM {it.name}" for each in owners for it in reversed(each.sorted_tables)]
    for part, owners in {
        "server": [server_tables.metadata],
        "api": [guard_tables.metadata, tables.metadata],
        "supplier": [ledger.metadata],
    }.items()
}


class Parts(ExitStack):
    """Runs the three parts on a stage for one test, with empty tables."""

    def __init__(self, stage, database_url):
        super().__init__()
        self.stage, self.folder, self.sites = stage, stage.folder, stage.sites
        self.issuer, self.resource = self.sites["server"].url, self.sites["api"].url
        self.urls, self.engines = stage.databases(database_url)
        self.clock = Clock()
        self.http = self.enter_context(httpx.Client(timeout=60, **client_options(self.issuer)))
        self.settings = configs.DEMO
        self.server = self.guard = None
        self._empty_tables()
        self.sites["supplier"].app = supplier.Supplier(stage.ledgers[database_url], self.clock).app
        self.sites["spare"].app = None
        self.restart_server()
        self.restart_api()
        self.callback(self._stop_server)
        self.callback(self._stop_api)
        self.callback(lambda: self.run(stage.finish_requests()))

    def _empty_tables(self):
        for part, deletes in _DELETES.items():
            with self.engines[part].begin() as db:
                for each in deletes:
                    db.exec_driver_sql(each)
        with self.engines["api"].begin() as db:
            distributor.seed.seed_if_empty(db)

    @property
    def environment(self):
        return {
            "SAYSO_ISSUER": self.issuer,
            "SAYSO_RESOURCE": self.resource,
            "SAYSO_DATABASE_URL": self.urls["server"],
        }

    def restart_server(self, *changes, **top_level):
        """Restart the server, with changes to its sayso.toml that add to the earlier ones.

        `tests.support.configs` says how a change is written.
        """
        self._edit_config(*changes, top_level)
        self._stop_server()
        with patch.object(database, "blocking_engine", _same_engine):
            self.server = Server(self.config, self.clock)
        self.sites["server"].app = self._server_app = create_app(self.server)

    def reload_server(self, *changes, **top_level):
        """Give the running server changes to its sayso.toml, as SIGHUP does."""
        self._edit_config(*changes, top_level)
        self._server_app.reconfigure(self.config)

    def _edit_config(self, *changes):
        self.settings = configs.merged(self.settings, *changes)
        self.config_file = configs.write(self.folder.path / "edited.toml", self.settings)
        self.config = configuration.load(self.config_file, self.environment)

    def _stop_server(self):
        if self.server:
            self.stage.loop.call_soon_threadsafe(self.server.wakeups.release_all)
            self.run(self.server.close())

    @property
    def guard_settings(self):
        key = self.folder.key("distributor").private_jwk
        return {"issuer": self.issuer, "resource": self.resource, "key": key}

    def restart_api(self, guard=None, **settings):
        self._stop_api()
        self.guard = guard or self.new_guard(**settings)
        self.sites["api"].app = self.guard.app

    def new_guard(self, **settings):
        url = self.sites["supplier"].url
        to_supplier = self.enter_context(httpx.Client(base_url=url, **client_options(url)))
        settings = self.guard_settings | {"clock": self.clock, "worker": False} | settings
        return distributor.create_guard(self.engines["api"], to_supplier, **settings)

    def _stop_api(self):
        if self.guard:
            self.run(self.guard.close())

    @contextmanager
    def replica(self, part, **options):
        """Run a second "server" or "api" in a process of its own, and yield its URL."""
        port = free_ports()
        settings = {
            "config": self.config_file,
            "environment": self.environment,
            "database": self.urls["api"],
            "supplier": self.sites["supplier"].url,
            "guard": self.guard_settings,
        }
        with replica.running(part, port, settings | options) as self.replica_process:
            yield f"http://localhost:{port}"

    @contextmanager
    def intercepting(self, site, path, interceptor):
        """Send the requests for one path to `interceptor(app, scope, receive, send)`."""
        app = self.sites[site].app

        async def intercepted(scope, receive, send):
            if scope["path"] == path:
                await interceptor(app, scope, receive, send)
            else:
                await app(scope, receive, send)

        self.sites[site].app = intercepted
        try:
            yield
        finally:
            self.sites[site].app = app

    def run(self, coroutine):
        """Run a coroutine on the loop that the apps run on, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.stage.loop).result(60)

    def work(self, after=0):
        """Let time pass, and give each background worker one round."""
        self.clock.advance(after)
        self.run(self.server.sweep())
        for worker, _ in self.server.workers:
            self.run(worker.deliver_due())
        self.run(self.guard.work_once())
        self.run(self.server.seal())
