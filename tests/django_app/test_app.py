"""`sayso.django` as a project meets it: settings, checks, commands, and requests."""

import importlib
import io
import json
import socket
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from django.core import checks
from django.core.asgi import get_asgi_application
from django.core.management import CommandError, call_command
from django.core.wsgi import get_wsgi_application
from django.test import Client, override_settings
from sqlalchemy import create_engine, inspect

import sayso.django
from sayso.guard import Person
from sayso.guard.core import tables
from sayso.guard.transports.wsgi.loop import stop_all
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder
from sayso_cli.main import main
from sayso_cli.testing import wsgi_server
from tests.django_app.project import database_at
from tests.support import connectors
from tests.support.adopter import Anything, describe
from tests.support.hosted import Connected, hurry, send
from tests.support.ports import free_ports
from tests.support.wire import ok, order_of, problem

loading = importlib.import_module("sayso.django.loading")  # once the project is set up


def forget_guard():
    stop_all()
    loading.declared_guard.cache_clear()
    loading._make_guard.cache_clear()


@pytest.fixture
def setting(world):
    """Return the setting SAYSO, which a test may change until it first uses the guard."""
    values = {name.upper(): it for name, it in world.guard_settings.items()} | {
        "CLOCK": world.clock
    }
    with override_settings(SAYSO=values):
        yield values
        forget_guard()


@pytest.fixture
def empty(world, tmp_path, database_url):
    """Give the project an empty database, and return an engine on it."""
    (folder := Folder(tmp_path)).prepare()
    url = world.enter_context(databases.for_each_part(folder, database_url, keep=False))["api"]
    mode = {} if database_url else {"transaction_mode": "IMMEDIATE"}
    world.enter_context(database_at(url, options=mode, ATOMIC_REQUESTS=True))
    world.enter_context(database_at(f"sqlite:///{tmp_path}/other.db", "other"))
    world.callback((engine := create_engine(url)).dispose)
    return engine


def manage(*arguments):
    call_command(*arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue()


def declare(**hooks):
    hooks = {"describe": describe, "apply": lambda *_: {"é": [1]}} | hooks
    sayso.django.guard.action("purchase", Anything)(lambda: SimpleNamespace(**hooks))


def layout(engine):
    inspector = inspect(engine)
    return {
        name: (
            [(it["name"], str(it["type"]), it["nullable"]) for it in inspector.get_columns(name)],
            inspector.get_pk_constraint(name),
            inspector.get_unique_constraints(name),
            [(it["name"], it["column_names"], it["unique"]) for it in inspector.get_indexes(name)],
            [
                (it["constrained_columns"], it["referred_table"])
                for it in inspector.get_foreign_keys(name)
            ],
        )
        for name in inspector.get_table_names()
        if name.startswith("sayso_")
    }


def rows(engine):
    with engine.connect() as db:
        return {
            table.name: db.execute(table.select().order_by(*table.primary_key)).all()
            for table in tables.metadata.sorted_tables
        }


@pytest.mark.both_databases
def test_the_tables_are_the_first_stores_and_djangos_commands_look_after_them(
    world, agent, setting, empty, tmp_path, monkeypatch
):
    declare()
    with pytest.raises(CommandError, match=r"Run manage\.py migrate"):
        manage("sayso_worker", "--once")
    manage("migrate", "--run-syncdb")
    assert layout(empty) == layout(world.engines["api"])
    assert "No changes" in manage("makemigrations", "sayso", "--check")
    assert "sayso.django.models.Sayso" not in manage("shell", "--command", "pass")  # as not found

    world.sites["api"].app = get_asgi_application()
    agent.bought()
    stop_all()
    manage("sayso_worker", "--once")
    before = rows(empty)
    assert before["sayso_executions"] and before["sayso_audit_checkpoints"]

    manage("dumpdata", "sayso", "--output", dump := str(tmp_path / "dump.json"))
    manage("flush", "--no-input")
    assert not any(rows(empty).values())
    manage("loaddata", dump)
    assert rows(empty) == before
    agent.bought()

    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.django_app.project")
    monkeypatch.setattr("sayso_cli.output.log_to_terminal", lambda: None)
    monkeypatch.syspath_prepend(tmp_path)  # so that what the command adds is taken off again
    stop_all()
    assert "Nothing is unconfirmed" in CliRunner().invoke(main, ["guard", "list"]).output

    manage("migrate", "sayso", "zero")
    assert layout(empty) == {}


def identify(db, request):
    if request.user.is_authenticated:
        return Person(iss="https://shop.example", sub=request.user.username, session="1")
    return None


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_behind_djangos_middleware_identify_gets_the_user(world, agent, setting, empty, interface):
    def describe_for(db, args, caller):
        callers.append(caller.on_behalf_of and caller.on_behalf_of["sub"])
        return describe(db, args, caller)

    callers, setting["IDENTIFY"] = [], f"{__name__}.identify"
    declare(describe=describe_for)
    manage("migrate", "--run-syncdb")
    users = importlib.import_module("django.contrib.auth.models").User.objects
    (browser := Client()).force_login(users.create(username="marta"))
    cookie = {"Cookie": f"sessionid={browser.cookies['sessionid'].value}"}
    if interface == "asgi":
        via, world.sites["api"].app = world.resource, get_asgi_application()
    else:
        listening = socket.create_server(("127.0.0.1", port := free_ports()))
        world.enter_context(wsgi_server.in_background(get_wsgi_application(), listening))
        via = f"http://localhost:{port}"

    def propose(key, supplier="s", headers=None):
        order = {"supplier": supplier, "lines": [], "currency": "MXN"}
        headers = {"Idempotency-Key": key, **(headers or {})}
        return agent.api("POST", "/purchase-proposals", headers=headers, via=via, json=order)

    with override_settings(DATA_UPLOAD_MAX_MEMORY_SIZE=10):
        ok(propose("first", headers=cookie), 201)
    ok(second := propose("second"), 201)
    assert second.headers["Cache-Control"] == "no-store, private"
    assert callers == ["marta", None]
    assert problem(propose("third", "s" * 2**21)) == (413, "request-too-large")
    assert problem(world.http.post(f"{via}/purchases")) == (401, "invalid-token")
    for path in ("/purchase-proposals/%C3%A9%20x", "/nothing", "/no%0Athing"):
        assert problem(agent.api("GET", path, via=via)) == (404, "not-found")
    assert "purchase" in json.dumps(ok(world.http.get(f"{via}/openapi.json")))


def test_a_host_connects_by_url(world, setting, empty, monkeypatch):
    hurry(monkeypatch, executor_is_up=False)
    declare()
    manage("migrate", "--run-syncdb")
    world.restart_server(connectors.ON)
    world.sites["api"].app = get_asgi_application()

    metadata = send(world, {}).headers["WWW-Authenticate"].split('"')[1]

    assert ok(world.http.get(metadata))["resource"] == f"{world.resource}/mcp"
    assert Connected(world).call("purchase", order_of())["status"] == "pending"


class NoSayso:
    def allow_migrate(self, db, app_label, **_):
        return app_label != "sayso"


def test_a_check_names_each_wrong_set_up(world, setting, monkeypatch):
    monkeypatch.delenv("SAYSO_RESOURCE_KEY", raising=False)

    def found(*, values=None, database=None, declares=True, **overrides):
        forget_guard()
        with (
            database_at(world.urls["api"], **(database or {})),
            override_settings(**{"SAYSO": setting | (values or {})} | overrides),
        ):
            if declares and (not values or "RESOURCE" in values) and "SAYSO" not in overrides:
                declare()
            return " ".join(f"{it.id} {it.msg}" for it in checks.run_checks(tags=["sayso"]))

    postgresql = {"ENGINE": "django.db.backends.postgresql"}
    assert found() == found(ROOT_URLCONF=None) == ""
    for wrong, said in [
        ({"SAYSO": []}, "E001 The setting SAYSO must be a dict"),
        ({"values": {"worker": True}}, "E001 SAYSO has no key 'worker'"),
        ({"values": {"SHADOW": "False"}}, "E001 SAYSO['SHADOW'] must be of type bool"),
        ({"values": {"DATABASE_CONNECTIONS": 0}}, "E001 SAYSO['DATABASE_CONNECTIONS'] must be"),
        ({"values": {"DATABASE": "main"}}, "E002 The guard's database is 'main'"),
        ({"database": {"ENGINE": "django.db.backends.dummy"}}, "E002 The guard needs SQLite or"),
        ({"database": {"NAME": ":memory:"}}, "E002 The guard needs SQLite in a file"),
        ({"database": {"AUTOCOMMIT": False}}, "E002 With AUTOCOMMIT off"),
        ({"database": postgresql | {"options": {"isolation_level": 3}}}, "E002 Under REPEATABLE"),
        ({"DATABASE_ROUTERS": [NoSayso()]}, "E003 A router keeps"),
        ({"values": {"KEY": None}}, "E004 Set SAYSO_RESOURCE_KEY"),
        ({"values": {"IDENTIFY": "shop.nothing"}}, "E004 SAYSO['IDENTIFY'] cannot be imported"),
        ({"values": {"IDENTIFY": "asyncio.sleep"}}, "E004 SAYSO['IDENTIFY'] runs in a transac"),
        ({"values": {"ALERT": "math.pi"}}, "E004 SAYSO['ALERT'] must name a function"),
        ({"values": {"RESOURCE": f"{world.resource}/agent"}}, 'Add path("agent/", include('),
        ({"declares": False}, "W002 The guard has no action"),
    ]:
        assert said in found(**wrong)


def test_a_test_database_in_memory_is_refused_with_the_remedy(world, setting):
    declare()
    with database_at(world.urls["api"], NAME="file:memorydb_default?mode=memory&cache=shared"):
        assert checks.run_checks(tags=["sayso"]) == []  # so that a project's other tests can run
        with pytest.raises(CommandError, match='"TEST"'):
            manage("sayso_worker", "--once")
