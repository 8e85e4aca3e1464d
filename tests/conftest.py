import gc
import zlib

import pytest

from tests.support import postgres
from tests.support.world import Stage, World

pytest_plugins = ["tests.support.browser"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--both-databases", action="store_true", help="not only races and storage")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped: {report.longrepr[2]}"
    return report


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks every imported module again


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        metafunc.parametrize("database", _databases_for(metafunc))


def _databases_for(metafunc):
    """Races and storage run on both. Each other test keeps to one, chosen by its name."""
    kinds, marked = ["sqlite", "postgresql"], metafunc.definition.get_closest_marker
    if only := [each for each in kinds if marked(f"{each}_only")]:
        return only
    is_a_race = {"at_once", "replica", "pausing"} & set(metafunc.function.__code__.co_names)
    if is_a_race or marked("both_databases") or metafunc.config.getoption("--both-databases"):
        return kinds
    return [kinds[zlib.crc32(metafunc.function.__name__.encode()) % 2]]


@pytest.fixture(scope="session")
def postgres_url():
    with postgres.cluster() as url:
        yield url


@pytest.fixture
def database_url(request, database):
    """What `sayso demo --database-url` would be given, or None for SQLite."""
    return request.getfixturevalue("postgres_url") if database == "postgresql" else None


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("stage")) as stage:
        yield stage


@pytest.fixture
def world(stage, database_url):
    """The server, the sample API and its supplier, on loopback, with fresh data."""
    with World(stage, database_url) as world:
        yield world


@pytest.fixture
def agent(world):
    return world.client("restock-agent")
