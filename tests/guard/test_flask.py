"""The Flask extension, and what a guard says when `sessions` is no factory."""

from contextlib import contextmanager
from types import SimpleNamespace

import flask
import httpx
import pytest
from django.db import connection, connections
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from sayso import ConfigError
from sayso.guard import Guard
from sayso.guard.flask import FlaskGuard
from tests.support.adopter import Anything, describe, execute, write_order
from tests.support.wire import ok, problem


@pytest.fixture
def shop(world):
    """Return a Flask app, whose `adopt` routes the world's calls of the API to a new guard."""
    app, db = flask.Flask(__name__), SQLAlchemy()
    app.config |= {"SQLALCHEMY_DATABASE_URI": world.urls["api"], "SECRET_KEY": "for a test"}
    app.get("/agents")(lambda: "ours")
    db.init_app(app)

    def adopt(settings=None, **hooks):
        settings = world.guard_settings | {"worker": False} | (settings or {})
        guard = FlaskGuard(sessions=db.session, **settings)
        hooks = {"describe": describe, "apply": write_order, **hooks}
        guard.action("purchase", Anything)(lambda: SimpleNamespace(**hooks))
        guard.init_app(app, url_prefix="/agent")
        world.callback(guard.wsgi_app.stop)
        mounts = {world.resource: httpx.WSGITransport(under_prefix)}
        world.http = world.enter_context(httpx.Client(mounts=mounts, trust_env=False))

    def under_prefix(environ, start_response):
        return app(environ | {"PATH_INFO": "/agent" + environ["PATH_INFO"]}, start_response)

    return SimpleNamespace(app=app, db=db, adopt=adopt)


def test_hooks_run_in_the_apps_context_and_identify_in_the_requests(world, agent, shop):
    seen = set()

    def note(name, db=None):
        is_same = db is None or db is shop.db.session()
        seen.add((name, is_same, flask.current_app.name, flask.has_request_context()))

    def identify(db, request):
        note("identify", db)
        assert isinstance(request, flask.Request) and request.path.startswith("/agent/")
        assert flask.session == {} and flask.request.get_data() == request.get_data() == b""

    async def send(run):
        note("send")

    shop.adopt({"identify": identify}, apply=lambda db, run: note("apply", db), send=send)

    assert ok(execute(agent)[1], 201)["status"] == "executed"
    assert seen == {(it, True, __name__, it == "identify") for it in ("identify", "apply", "send")}
    browser = shop.app.test_client()
    assert browser.get("/agents").text == "ours"
    assert browser.get("/.well-known/oauth-protected-resource").json["resource"] == world.resource


def test_a_hook_cannot_commit_db_session_in_any_context(world, agent, shop):
    def commit(run):
        write_order(shop.db.session, run)
        shop.db.session.commit()

    def in_a_context_of_its_own(_):
        with shop.app.app_context():
            shop.db.session.commit()  # a write would first wait for the guard's lock on SQLite

    ways = [commit, in_a_context_of_its_own]
    shop.adopt(apply=lambda db, run: ways.pop()(run))

    assert [problem(execute(agent)[1]) for _ in range(2)] == [(500, "internal-error")] * 2
    assert world.nothing_was_bought()


def test_a_flask_guard_names_a_wrong_set_up(world, shop):
    guard = FlaskGuard(sessions=shop.db.session, **world.guard_settings)

    with pytest.raises(ConfigError, match="init_app"):
        world.run(guard.migrate())
    with pytest.raises(ConfigError, match="url_prefix, such as /agent"):
        guard.init_app(shop.app)
    with pytest.raises(ConfigError, match="extension"):
        FlaskGuard(sessions=shop.db, **world.guard_settings)


def test_what_is_no_session_factory_is_refused_with_what_to_give(world, shop):
    engine = world.engines["api"]

    def dependency():
        yield Session(engine)

    for given, advice in [
        (None, "of type NoneType"),
        (world.urls["api"], "of type str. Give sessionmaker"),
        (engine, r"an engine. Give sessionmaker\(engine\)"),
        (Session(engine), "one session. Give the sessionmaker"),
        (AsyncSession(), "one session. Give the async_sessionmaker"),
        (scoped_session(sessionmaker(engine)), "Give its session_factory"),
        (async_scoped_session(async_sessionmaker(), id), "Give its session_factory"),
        (shop.db.session, "FlaskGuard"),
        (connection, "For Django"),
        (connections, "For Django"),
        (dependency, "yields one"),
        (contextmanager(dependency), "yields one"),
    ]:
        with pytest.raises(ConfigError, match=advice):
            Guard(sessions=given, **world.guard_settings)

    one = Session(engine)
    for function, fault in [(lambda: engine, "of type Engine"), (lambda: one, "the same one")]:
        with pytest.raises(ConfigError, match=fault):
            world.run(Guard(sessions=function, **world.guard_settings).migrate())
