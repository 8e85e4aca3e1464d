"""The demo's three parts on loopback, with fresh data and a clock that the drill can move."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx
from argon2 import PasswordHasher

from sayso.oauth_client import client_options
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder
from sayso_cli.demo.parts import Parts
from sayso_cli.server import serving
from sayso_cli.testing.stand_in import StandIn

# The passwords are random, and last as long as the drill.
_QUICK_HASHES = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)


class System(Parts):
    """The running parts. The supplier is simulated, and nothing here can reach a real one."""

    def __init__(self, stack: ExitStack, folder: Folder) -> None:
        self._ahead = 0.0
        super().__init__(
            stack,
            folder,
            [[serving.listen_on_a_free_port(stack)] for _ in databases.PARTS],
            stack.enter_context(databases.for_each_part(folder, None, keep=False)),
            clock=lambda: time.time() + self._ahead,
            hash_password=_QUICK_HASHES.hash,
        )
        self._to_supplier = stack.enter_context(
            httpx.Client(base_url=self.supplier, **client_options(self.supplier))
        )
        self.approver = StandIn(self.issuer, "ana", folder.password("ana"))
        stack.callback(self.approver.http.close)

    def advance_clock(self, seconds: float) -> None:
        self._ahead += seconds

    def begin_a_new_day(self) -> None:
        """Move the clock on a day, so that no run inherits another's limits."""
        self.advance_clock(25 * 3600)
        self.approver.sign_in().raise_for_status()

    def tell_supplier(self, **faults: Any) -> None:
        self._to_supplier.put("/faults", json=faults).raise_for_status()

    def ledger(self) -> list[dict[str, Any]]:
        orders: list[dict[str, Any]] = self._to_supplier.get("/orders").raise_for_status().json()
        return orders


@contextmanager
def running() -> Iterator[System]:
    with ExitStack() as stack:
        folder = Folder(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))))
        folder.prepare()
        yield System(stack, folder)
