"""PostgreSQL stalls, fails over or turns read-only, and the server serves again by itself."""

import asyncio
import time

import pytest
from sqlalchemy import insert, make_url, select, text

from authz_server import health
from authz_server.store import database as store
from authz_server.store import libpq, listening
from authz_server.store.listening import Listener
from authz_server.store.prepared import Prepared
from authz_server.store.tables import disabled_clients
from authz_server.store.transaction import operator_transaction
from sayso.settings import parse_database_url
from sayso.storage.failures import is_outage
from tests.support import postgres
from tests.support.tcp_proxy import TcpProxy, on_port
from tests.support.threads import at_once, until
from tests.support.wire import error

pytestmark = pytest.mark.postgresql

ADD = Prepared(insert(disabled_clients))
NAP = Prepared(text("SELECT pg_sleep(0.05)"))


@pytest.fixture
def proxy(world):
    """Put a proxy between the server and its database."""
    with TcpProxy(make_url(world.urls["server"]).port) as proxy:
        world.restart_server({"database": on_port(world.urls["server"], proxy.port)})
        yield proxy


@pytest.fixture
def stall(proxy, monkeypatch):
    """Return a function that stalls the open connections, and shortens the wait for them."""

    def stall(how=proxy.stall):
        monkeypatch.setattr(libpq, "ANSWER_SECONDS", 1)
        how()

    return stall


@pytest.fixture
def run(world):
    return lambda work: world.run(world.server._database.run(work))


def fill_the_pool(run):
    at_once(*[lambda: run(NAP.run)] * 4)


def stored(world):
    return [row["client_id"] for row in world.sql("server", "SELECT * FROM disabled_clients")]


def test_a_stall_costs_one_request_and_the_log_says_why(world, agent, stall, run, caplog):
    fill_the_pool(run)
    stall()

    assert error(agent.token_request()) == (503, "temporarily_unavailable")
    assert "PostgreSQL did not answer within 1 s" in caplog.text
    assert all(agent.scoped_token() for _ in range(4))


@pytest.mark.parametrize(
    "then", [NAP.run, lambda db: db.scalar(select(1))], ids=["queue", "cursor"]
)
def test_a_stall_in_mid_transaction_is_an_outage_and_nothing_runs_twice(world, stall, run, then):
    runs = []

    def work(db):
        runs.append(ADD.run(db, client_id="one"))
        stall()
        then(db)

    with pytest.raises(check=is_outage):
        run(work)

    assert (runs, stored(world)) == ([1], [])


def test_a_stalled_rollback_does_not_hide_the_works_own_error(stall, run):
    def work(db):
        NAP.run(db)
        stall()
        raise LookupError

    with pytest.raises(LookupError):
        run(work)

    assert run(lambda db: db.scalar(select(1))) == 1


def test_a_commit_whose_answer_is_lost_is_called_neither_done_nor_undone(world, proxy, stall, run):
    def work(db):
        ADD.run(db, client_id="one")
        stall(proxy.stall_answers)

    with pytest.raises(match="may or may not have taken effect", check=is_outage):
        run(work)

    assert stored(world) == ["one"]


def test_a_command_gives_up_too_and_says_when_its_commit_is_in_doubt(world, proxy, monkeypatch):
    monkeypatch.setattr(libpq, "COMMAND_ANSWER_SECONDS", 1)

    with (
        pytest.raises(match="may or may not have taken effect", check=is_outage),
        operator_transaction(world.config, world.clock) as tx,
    ):
        ADD.run(tx.db, client_id="one")
        proxy.stall_answers()

    assert stored(world) == ["one"]


@pytest.mark.slow
def test_connecting_has_a_deadline(world, agent, proxy, monkeypatch):
    monkeypatch.setitem(libpq._DEFAULTS, "connect_timeout", "2")
    world.restart_server()
    proxy.stall(new_too=True)

    assert error(agent.token_request()) == (503, "temporarily_unavailable")
    proxy.resume()
    assert agent.scoped_token()


def test_stopping_does_not_wait_for_a_stalled_cursor(world, proxy, run):
    def work(db):
        NAP.run(db)
        proxy.stall()
        db.scalar(select(1))

    run(NAP.run)
    started = time.monotonic()
    with pytest.raises(TimeoutError):
        world.run(asyncio.wait_for(world.server._database.run(work), 0.3))

    assert time.monotonic() - started < 5  # psycopg alone would wait that long for its cancellation


def test_a_proxy_that_closes_idle_connections_costs_no_request(agent, proxy, run):
    fill_the_pool(run)
    proxy.cut()

    assert agent.scoped_token()


def test_the_server_opens_no_more_connections_than_its_setting(world, agent):
    url = make_url(world.urls["server"]).update_query_dict({"application_name": "counted"})
    world.restart_server(database=url.render_as_string(hide_password=False), database_connections=2)

    assert all(at_once(*[agent.scoped_token] * 8))

    opened = world.sql("server", "SELECT 1 FROM pg_stat_activity WHERE application_name='counted'")
    assert 1 <= len(opened) <= 2


def test_a_statement_that_waits_for_locks_is_limited_as_a_whole(run):
    assert run(lambda db: db.scalar(text("SHOW statement_timeout"))) == "10s"


def test_readiness_is_never_an_old_answer_while_its_check_hangs(world, proxy, monkeypatch):
    def status():
        return world.http.get(f"{world.issuer}/readyz").status_code

    assert status() == 200
    monkeypatch.setattr(health, "CHECK_SECONDS", 0.2)
    proxy.stall()
    world.clock.advance(2)

    assert [*at_once(status, status), status()] == [503] * 3


def test_a_stalled_listener_notices_and_can_listen_again(world, stall, monkeypatch):
    monkeypatch.setattr(listening, "HEARTBEAT_SECONDS", 0.1)
    heard = []
    listener = Listener(world.config.database, heard.extend)

    def listen():
        task = asyncio.run_coroutine_threadsafe(listener.listen(), world.stage.loop)
        world.callback(task.cancel)
        until(lambda: listener.is_listening)
        return task

    first = listen()
    stall()
    first.result(10)
    assert not listener.is_listening

    listen()
    world.sql("server", "SELECT pg_notify('sayso', 'one two')")
    assert until(lambda: heard) == ["one", "two"]


def test_a_session_that_turns_read_only_takes_the_idle_ones_with_it(agent, run):
    turn = Prepared(text("SELECT set_config('default_transaction_read_only', 'on', false)"))
    at_once(*[lambda: run(lambda db: (turn.run(db), NAP.run(db)))] * 4)

    assert error(agent.token_request()) == (503, "temporarily_unavailable")
    assert all(agent.scoped_token() for _ in range(4))


@pytest.mark.slow
@pytest.mark.parametrize("finds_it_by", ["one address", "a list of hosts"])
def test_a_failover_loses_no_commit_and_needs_no_restart(world, finds_it_by):
    with (
        postgres.throwaway(durable=False) as primary,
        postgres.standby_of(primary) as standby,
        TcpProxy(primary.port) as proxy,
    ):
        hosts = f"@127.0.0.1:{standby.port},127.0.0.1:"
        listed = parse_database_url(primary.url.replace("@127.0.0.1:", hosts))
        url = {
            "one address": on_port(primary.url, proxy.port),
            "a list of hosts": listed.render_as_string(hide_password=False),
        }[finds_it_by]
        store.migrate(url)
        pool = store.open_database(url)
        world.callback(lambda: world.run(pool.close()))
        world.run(pool.run(lambda db: ADD.run(db, client_id="before")))

        primary.crash()
        proxy.target = standby.port
        with pytest.raises(check=is_outage):  # not even a read, which could be stale
            world.run(pool.run(lambda db: db.scalar(select(1))))
        standby.promote()

        world.run(pool.run(lambda db: ADD.run(db, client_id="after")))
        assert standby.sql("SELECT client_id FROM disabled_clients") == [("before",), ("after",)]
