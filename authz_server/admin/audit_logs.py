"""Opening and verifying the server's or a guard's audit log, while it is being written."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from sqlalchemy import Engine, inspect
from sqlalchemy.exc import ArgumentError

from authz_server.config import Config
from authz_server.store import database
from authz_server.store import tables as server_tables
from sayso import ConfigError
from sayso.errors import Invalid
from sayso.formats.keys import PublicKey
from sayso.formats.strict_json import Object
from sayso.guard.core import tables as guard_tables
from sayso.settings import parse_database_url
from sayso.storage import sealing, verifying
from sayso.storage.audit import AuditLog
from sayso.storage.chain import Checkpoint


@dataclass(frozen=True)
class Log:
    name: str  # "server" or "api"
    engine: Engine
    audit: AuditLog
    keys: Sequence[PublicKey]

    def size(self) -> int:
        with self.engine.connect() as db:
            return verifying.size(db, self.audit)

    def latest_checkpoint(self) -> str | None:
        with self.engine.connect() as db:
            return sealing.latest_checkpoint(db, self.audit)

    def verify(
        self,
        earlier: list[Checkpoint],
        progress: Callable[[int], object],
        leaked: Sequence[PublicKey] = (),
    ) -> Object:
        """Check the chain against itself and the earlier checkpoints, and return the findings."""
        with self.engine.connect() as db:
            try:
                found = verifying.verify(
                    db, self.audit, self.keys, earlier, progress, now=time.time(), leaked=leaked
                )
            except verifying.Broken as fault:
                return {"intact": False, "fault": str(fault)}
        return {"intact": True, **asdict(found)}


def of_server(config: Config) -> Log:
    return _opened("server", config.database, server_tables.audit, config.verifying_keys)


def of_api(url: str, keys: Sequence[PublicKey]) -> Log:
    return _opened("api", url, guard_tables.audit, keys)


def read_checkpoints(
    files: tuple[TextIO, ...], opened: list[Log], leaked: Sequence[PublicKey] = ()
) -> dict[str, list[Checkpoint]]:
    """Verify the checkpoints that `sayso audit checkpoint` wrote, and return them by log."""
    by_name = {log.name: log for log in opened}
    earlier: dict[str, list[Checkpoint]] = {name: [] for name in by_name}
    for file in files:
        if not (lines := [line.split() for line in file if line.strip()]):
            raise ConfigError(f"{file.name} holds no checkpoint.")
        for name, *signed in lines:
            if name not in by_name or len(signed) != 1:
                raise ConfigError(
                    f"{file.name} is not of these logs, or is not saved as UTF-8. "
                    "For an API's log, give --guard-database."
                )
            try:
                keys = [*by_name[name].keys, *leaked]
                earlier[name].append(Checkpoint.verified(signed[0], keys))
            except Invalid as fault:
                raise ConfigError(f"{file.name}: {fault}") from None
    return earlier


def _opened(name: str, url: str, audit: AuditLog, keys: Sequence[PublicKey]) -> Log:
    try:
        parsed = parse_database_url(url)
        parsed = parsed.set(drivername=parsed.get_backend_name())  # the app's driver may be async
        if parsed.drivername not in ("sqlite", "postgresql"):
            raise ValueError(parsed.drivername)
        engine = database.ordinary_engine(parsed.render_as_string(hide_password=False))
    except (ArgumentError, ValueError):
        raise ConfigError(
            "Write the database as sqlite:///FILE or postgresql://host/name."
        ) from None
    is_missing = engine.dialect.name == "sqlite" and not Path(str(parsed.database)).is_file()
    if is_missing or not inspect(engine).has_table(audit.table.name):
        raise ConfigError(f"The {name}'s database has no audit log. Has it ever been started?")
    return Log(name, engine, audit, keys)
