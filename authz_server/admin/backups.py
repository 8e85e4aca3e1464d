"""Copying the server's database while it runs, and making a restored copy safe to serve."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, make_url

from authz_server.admin import operating
from authz_server.approvals import restoring
from authz_server.config import Config
from authz_server.store import database, libpq
from sayso import ConfigError

DUMP_HOURS = 6


def write(config: Config, file: Path) -> None:
    """Copy the database to a new file, which appears only once it is complete."""
    database.check_is_current(config.database)
    url, partial = make_url(config.database), file.parent / f".{file.name}.partial"
    if file.exists():
        raise ConfigError(f"{file} exists already, and is not written over.")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        (_copy_sqlite if url.get_backend_name() == "sqlite" else _dump_postgresql)(url, partial)
        partial.replace(file)
    except (OSError, sqlite3.Error) as fault:
        raise ConfigError(f"Cannot write {file}: {getattr(fault, 'strerror', fault)}.") from None
    finally:
        partial.unlink(missing_ok=True)


def after_restore(config: Config) -> int:
    """Migrate a restored database, void all that is open, and return the number of approvals."""
    if database.is_empty(config.database):
        raise ConfigError(
            "The database is empty. Restore the backup to where `database` in sayso.toml points."
        )
    database.migrate(config.database)
    with operating.transaction(config) as tx:
        return restoring.revoke_everything_open(tx)


def _copy_sqlite(url: URL, file: Path) -> None:
    with (
        closing(sqlite3.connect(str(url.database))) as source,
        closing(sqlite3.connect(file)) as copy,
    ):
        source.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")  # so that it is one file


def _dump_postgresql(url: URL, file: Path) -> None:
    if not (program := shutil.which("pg_dump")):
        raise ConfigError("This needs pg_dump, of your PostgreSQL's version or a later one.")
    from psycopg.conninfo import make_conninfo  # part of the `postgres` extra

    if database.shares_sessions(written := url.render_as_string(hide_password=False)):
        raise ConfigError(
            "The database is behind a pooler in transaction mode, where pg_dump would leave its "
            "settings in the server's sessions. Run `pg_dump --format=custom` on PostgreSQL's own "
            "address, or use your provider's backups."
        )
    where = libpq.parameters(written)
    # The password goes by the environment, since anyone can read a command line.
    password = where.pop("password", None)
    environment = {**os.environ, **({"PGPASSWORD": password} if password else {})}
    target = make_conninfo(**where)
    command = [program, "--format=custom", "--no-password", f"--file={file}", f"--dbname={target}"]
    try:
        dumped = subprocess.run(  # noqa: S603
            command,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
            timeout=DUMP_HOURS * 3600,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"pg_dump did not finish within {DUMP_HOURS} hours.") from None
    if dumped.returncode:
        raise ConfigError(dumped.stderr.strip())
