"""Loading sayso.toml with its environment, and opening a transaction on its database."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from authz_server import config as configuration
from authz_server.config import Config
from authz_server.store import database
from authz_server.store.transaction import Transaction, operator_transaction
from sayso.env_files import read_env_file

Warn = Callable[[str], None]  # is told of input that is accepted, but may be a mistake


def load(path: Path) -> Config:
    return configuration.load(path, environment_for(path))


def environment_for(path: Path) -> Mapping[str, str]:
    """Return the variables for `env:` values: the shell's, and over them a sayso.env's.

    The sayso.env beside the file wins because the shell may be set up for an agent or an API, whose
    variables have the same names.
    """
    beside = path.parent / "sayso.env"
    return {**os.environ, **(read_env_file(beside) if beside.exists() else {})}


@contextmanager
def transaction(config: Config, *, writes: bool = True) -> Iterator[Transaction]:
    """Open an operator's transaction, after checking that the database has been migrated."""
    database.check_is_current(config.database)
    with operator_transaction(config, time.time, writes=writes) as tx:
        yield tx
