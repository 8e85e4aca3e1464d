"""The migrations make the tables that the code expects, on both databases."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect
from sqlalchemy.orm import sessionmaker

from authz_server.store import database as server_database
from authz_server.store import tables as server_tables
from resource_api import tables as sample_tables
from sayso import ConfigError
from sayso.guard import Guard
from sayso.guard.core import tables as guard_tables
from sayso.guard.stores.sqlalchemy.preparing import MIGRATIONS
from sayso.storage.migrate import is_current, migrate, upgrade
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder

pytestmark = pytest.mark.both_databases

SERVER_HISTORY = Path(server_database.__file__).with_name("migrations"), "server_version"


def test_the_migrated_tables_match_their_definitions(world):
    world.work()

    for part, metadata in (
        ("server", server_tables.metadata),
        ("api", [guard_tables.metadata, sample_tables.metadata]),
    ):
        with world.engines[part].connect() as db:
            options = {"include_name": lambda name, *_: name != "server_version"}
            assert compare_metadata(MigrationContext.configure(db, opts=options), metadata) == []


def test_the_adopters_autogenerate_leaves_the_guards_tables_alone(world):
    world.work()
    world.sql("api", "CREATE TABLE sayso_of_their_own (id INTEGER)")

    with world.engines["api"].connect() as db:
        changes = compare_metadata(MigrationContext.configure(db), sample_tables.metadata)
    world.sql("api", "DROP TABLE sayso_of_their_own")

    assert [(verb, table.name) for verb, table in changes] == [
        ("remove_table", "sayso_of_their_own")
    ]


def test_the_guard_may_migrate_before_the_adopter_does(stage, tmp_path, database_url):
    with databases.for_each_part(Folder(tmp_path), database_url, keep=False) as urls:
        engine, key = create_engine(urls["api"]), stage.folder.key("distributor").private_jwk
        url = "https://shop.example"
        asyncio.run(
            Guard(issuer=url, resource=url, key=key, sessions=sessionmaker(engine)).migrate()
        )

        sample_tables.migrate(engine)

        tables = inspect(engine).get_table_names()
        engine.dispose()
    assert {"sayso_version", "sayso_proposals", "alembic_version", "orders"} <= set(tables)


def test_a_database_from_a_newer_release_is_refused(tmp_path, database_url):
    with databases.for_each_part(Folder(tmp_path), database_url, keep=False) as urls:
        server_database.migrate(urls["server"])
        engine = create_engine(urls["server"])
        with engine.begin() as db:
            db.exec_driver_sql("UPDATE server_version SET version_num = 'later'")
        engine.dispose()

        with pytest.raises(ConfigError, match="newer Sayso"):
            server_database.migrate(urls["server"])


@pytest.mark.sqlite
def test_a_command_advises_a_backup_before_it_advises_migrating(tmp_path):
    url = f"sqlite:///{tmp_path / 'first.db'}"
    engine = create_engine(url)
    with engine.begin() as db:
        upgrade(db, *SERVER_HISTORY, to="1")
    engine.dispose()

    with pytest.raises(ConfigError, match="first run that release's `sayso backup`"):
        server_database.check_is_current(url)


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("history", "first", "second"),
    [
        (SERVER_HISTORY, "approvals", "revisions"),
        (SERVER_HISTORY, "revisions", "approvals"),
        ((MIGRATIONS, guard_tables.VERSION_TABLE), "sayso_executions", "sayso_proposals"),
    ],
)
def test_a_migration_does_not_deadlock_with_a_running_replicas_request(
    tmp_path, database_url, history, first, second
):
    waiting = f"SELECT 1 FROM pg_locks WHERE relation = '{first}'::regclass AND NOT granted"
    with databases.for_each_part(Folder(tmp_path), database_url, keep=False) as urls:
        engine = create_engine(urls["server"])
        with engine.begin() as db:
            upgrade(db, *history, to="1")

        with ThreadPoolExecutor() as threads, engine.begin() as request:
            request.exec_driver_sql(f"SELECT * FROM {first}")
            migration = threads.submit(migrate, engine, *history)
            while not (migration.done() or request.exec_driver_sql(waiting).first()):
                time.sleep(0.01)
            request.exec_driver_sql(f"SELECT * FROM {second}")

        migration.result()
        assert is_current(engine, *history)
        engine.dispose()
