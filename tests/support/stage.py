"""What lasts for a whole run of the tests."""

import asyncio
from contextlib import ExitStack

from sqlalchemy.orm import Session
from starlette.responses import Response

from authz_server.store import database
from resource_api import ledger, tables
from sayso.guard.stores.sqlalchemy import preparing
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder
from sayso_cli.server import serving
from tests.support.ports import free_ports


class Site:
    """A listening port. A test may replace its app, and with no app it answers 502."""

    def __init__(self):
        self.port = free_ports()
        self.sockets = serving.listen(self.port)
        self.url = f"http://localhost:{self.port}"
        self.app = None
        self.requests = set()  # the task of each one that is being served

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.requests.add(task := asyncio.current_task())
            task.add_done_callback(self.requests.discard)
            await (self.app or Response(status_code=502))(scope, receive, send)


class Stage(ExitStack):
    """Holds the keys, ports, event loop and tables, which are too slow to make for each test."""

    def __init__(self, path):
        super().__init__()
        self.folder = Folder(path)
        self.folder.prepare()
        self.sites = {name: Site() for name in ("server", "api", "supplier", "spare")}
        served = [(site, site.sockets) for site in self.sites.values()]
        self.loop = self.enter_context(serving.in_background(served))
        self._databases, self.ledgers = {}, {}

    async def finish_requests(self):
        """Let the requests that are being served end, and cancel those that a test left hanging.

        A guard sends some reports after its answer, and the next test's server must not get them.
        """
        if running := [task for site in self.sites.values() for task in site.requests]:
            _, hanging = await asyncio.wait(running, timeout=2)
            for task in hanging:
                task.cancel()

    def databases(self, url):
        """Return each part's URL and engine, and make the tables on first use."""
        if url not in self._databases:
            urls = self.enter_context(databases.for_each_part(self.folder, url, keep=True))
            engines = {part: databases.adopters_engine(each) for part, each in urls.items()}
            for engine in engines.values():
                self.callback(engine.dispose)
            database.migrate(urls["server"])
            tables.migrate(engines["api"])
            with Session(engines["api"]) as session:
                preparing.prepare(session)
            self.ledgers[url] = ledger.Ledger(engines["supplier"])
            self._databases[url] = urls, engines
        return self._databases[url]
