"""The demo's guard, for the demo itself and for commands that run beside it."""

import json
import time
from collections.abc import Callable
from pathlib import Path

import httpx
from sqlalchemy import Engine

from resource_api import app as distributor
from sayso import ConfigError
from sayso.env_files import read_env_file
from sayso.guard import Guard
from sayso.oauth_client import client_options
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder


def create_guard(
    folder: Folder,
    engine: Engine,
    issuer: str,
    resource: str,
    supplier: str,
    clock: Callable[[], float] = time.time,
) -> Guard:
    to_supplier = httpx.Client(base_url=supplier, timeout=10, **client_options(supplier))
    key = folder.key("distributor").private_jwk
    return distributor.create_guard(
        engine, to_supplier, clock, issuer=issuer, resource=resource, key=key
    )


def guard_in(path: Path) -> Guard:
    folder = Folder(path)
    try:
        urls = json.loads(folder.demo_json.read_text("utf-8"))
        engine = databases.adopters_engine(
            read_env_file(path / "sayso.env")["SAYSO_GUARD_DATABASE_URL"]
        )
    except (OSError, ValueError):
        raise ConfigError(f"No demo has been started with --dir {path}.") from None
    return create_guard(folder, engine, urls["issuer"], urls["resource"], urls["supplier"])
