"""The distributor's API, put together."""

from typing import Any

import httpx
from sqlalchemy import Engine
from sqlalchemy.orm import sessionmaker

from resource_api import catalog, purchases, seed, tables
from sayso.guard import Guard


def prepare(engine: Engine) -> None:
    tables.migrate(engine)
    with engine.begin() as db:
        seed.seed_if_empty(db)


def create_guard(engine: Engine, supplier_api: httpx.Client, **settings: Any) -> Guard:
    """Serve its `app`. `settings` are the guard's: `issuer`, `resource` and `key`."""
    guard = Guard(sessions=sessionmaker(engine), **settings)
    catalog.declare(guard)
    purchases.declare(guard, supplier_api)
    return guard
