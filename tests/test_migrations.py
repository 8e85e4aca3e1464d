"""The migrations make the tables that the code expects, on both databases."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from authz_server.store import database as server_database
from authz_server.store import tables as server_tables
from resource_api import tables as sample_tables
from sayso import ConfigError
from sayso.guard import tables as guard_tables
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder

VERSION_TABLES = ("server_version", "sayso_version")


def test_the_migrated_tables_match_their_definitions(world):
    world.work()

    for part, metadata in (
        ("server", server_tables.metadata),
        ("api", [guard_tables.metadata, sample_tables.metadata]),
    ):
        with world.engines[part].connect() as db:
            options = {"include_name": lambda name, *_: name not in VERSION_TABLES}
            assert compare_metadata(MigrationContext.configure(db, opts=options), metadata) == []


def test_a_database_from_a_newer_release_is_refused(tmp_path, database_url):
    with databases.for_each_part(Folder(tmp_path), database_url, keep=False) as urls:
        server_database.migrate(urls["server"])
        engine = create_engine(urls["server"])
        with engine.begin() as db:
            db.exec_driver_sql("UPDATE server_version SET version_num = 'later'")
        engine.dispose()

        with pytest.raises(ConfigError, match="newer Sayso"):
            server_database.migrate(urls["server"])
