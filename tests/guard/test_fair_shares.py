"""What one caller cannot take from the others: places for work, connections and SQLite's lock."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from sqlalchemy import create_engine, event, text
from sqlalchemy.orm import sessionmaker

from resource_api.catalog import NoArguments
from sayso.guard.core import issuer_client, places, transaction
from tests.support.adopter import adopt, write_order
from tests.support.threads import until
from tests.support.wire import ok, problem

SOON = timedelta(milliseconds=300)


@pytest.fixture
def hang(world):
    """Return a function that blocks its thread until `hang.end()`, or the end of the test."""
    ended = threading.Event()

    def hang():
        hang.count += 1
        ended.wait(60)

    hang.count, hang.end = 0, ended.set
    yield hang
    ended.set()
    until(lambda: not world.engines["api"].pool.checkedout())


@pytest.fixture
def background():
    with ThreadPoolExecutor(20) as threads:
        yield threads


def adopt_a_read(world, hang, timeout, **settings):
    """Declare GET /stock, which reads a table and then hangs for the tenant acme."""
    guard = adopt(world, settings=settings)

    @guard.tool("stock", NoArguments, risk="public_read", timeout=timeout)
    def stock(db, args, caller):
        suppliers = db.scalar(text("SELECT count(*) FROM suppliers"))
        if caller.tenant == "acme":
            hang()
        return suppliers

    return guard


def send_head(world, client=None, body=b""):
    """Begin a request for /stock that promises two bytes of body, and return its socket."""
    url, lines = urlsplit(world.resource), ["Host: localhost", "Content-Length: 2"]
    if client:
        token = client.scoped_token()
        proof = client.proof("GET", f"{world.resource}/stock", token)
        lines += [f"Authorization: DPoP {token}", f"DPoP: {proof}"]
    connection = socket.create_connection(("127.0.0.1", url.port), timeout=30)
    connection.sendall("\r\n".join(["GET /stock HTTP/1.1", *lines, "", ""]).encode() + body)
    return connection


@pytest.mark.both_databases
def test_hung_reads_keep_their_connections_and_leave_some_to_another_tenant(
    world, agent, background, hang
):
    adopt_a_read(world, hang, SOON)
    token, neighbour = agent.scoped_token(), world.client("globex-agent")
    reads = [background.submit(agent.api, "GET", "/stock", token) for _ in range(16)]
    until(lambda: sum(each.done() for each in reads) >= 8)

    assert ok(neighbour.api("GET", "/stock")) == 3
    assert hang.count == 8  # a client's share of the 12, though all eight have timed out
    hang.end()
    assert sorted(each.result().status_code for each in reads) == [200] * 8 + [504] * 8


def test_a_client_whose_share_hangs_is_refused_when_its_wait_is_over(
    world, agent, hang, monkeypatch
):
    monkeypatch.setattr(transaction, "WAIT_FOR_PLACE", 0.2)
    adopt_a_read(world, hang, SOON, database_connections=3)

    assert problem(agent.api("GET", "/stock")) == (504, "timed-out")
    assert problem(refused := agent.api("GET", "/stock")) == (503, "overloaded")
    assert until(lambda: world.audit("api", refused))[0]["outcome"] == "overloaded"


def test_waiting_work_is_dropped_when_its_caller_leaves(world, agent, hang):
    guard = adopt_a_read(world, hang, SOON, database_connections=3)
    agent.api("GET", "/stock")
    [queue] = [each.connections for each in guard._store._by_loop.values()]

    with send_head(world, agent, b"{}"):
        until(lambda: queue.waiting)

    until(lambda: any("left" in (row["detail"] or "") for row in world.audit("api")), 5)
    assert (queue.waiting, hang.count) == (0, 1)


def test_a_body_that_never_comes_takes_no_place_for_work(world, agent, hang, monkeypatch):
    monkeypatch.setattr(places, "MAX_AT_WORK", 1)
    monkeypatch.setattr(places, "MAX_READING", 4)
    guard = adopt_a_read(world, hang, None)

    with ExitStack() as connections:
        strangers = [connections.enter_context(send_head(world)) for _ in range(5)]
        for _ in range(2):
            connections.enter_context(send_head(world, agent))
        until(lambda: guard._runtime.places.reading.total == 2)

        assert {each.recv(12) for each in strangers} == {b"HTTP/1.1 401"}
        assert problem(agent.api("GET", "/stock")) == (503, "overloaded")
        assert ok(world.client("globex-agent").api("GET", "/stock")) == 3


@pytest.mark.postgresql
def test_one_client_cannot_take_every_place_for_work(world, agent, background, hang, monkeypatch):
    monkeypatch.setattr(places, "MAX_AT_WORK", 4)
    adopt_a_read(world, hang, timedelta(seconds=50))
    for _ in range(2):
        background.submit(agent.api, "GET", "/stock")
    until(lambda: hang.count == 2)

    assert problem(agent.api("GET", "/stock")) == (503, "overloaded")
    assert ok(world.client("globex-agent").api("GET", "/stock")) == 3


def test_while_a_hook_holds_sqlites_lock_refusals_are_answered_and_audited_later(
    world, agent, background, hang, monkeypatch
):
    adopt(world, {"timeout": timedelta(seconds=50)}, apply=lambda db, run: hang())
    purchase = agent.redeemed()
    executing = background.submit(agent.execute, purchase.proposal, purchase.token)
    until(lambda: hang.count)
    monkeypatch.setattr(transaction, "WAIT_FOR_PLACE", 0.2)

    anonymous = world.http.get(f"{world.resource}/purchase-proposals")
    blocked = world.client("globex-agent").propose()

    assert problem(anonymous) == (401, "invalid-token")
    assert "A slow hook holds SQLite's write lock" in ok(blocked, 503)["detail"]
    assert not executing.done()
    hang.end()
    ok(executing.result(), 201)
    until(lambda: world.audit("api", anonymous) and world.audit("api", blocked))


@pytest.mark.both_databases
def test_an_overdue_apply_loses_its_locks_and_its_writes(world, agent, hang):
    applied = []

    def hangs_once(db, run):
        write_order(db, run)
        applied.append(run.id)
        if len(applied) == 1:
            hang()

    adopt(world, {"timeout": timedelta(seconds=1)}, apply=hangs_once)
    purchase = agent.redeemed()

    assert problem(agent.execute(purchase.proposal, purchase.token)) == (504, "timed-out")
    ok(agent.execute(purchase.proposal, purchase.token), 201)
    hang.end()
    until(lambda: not world.engines["api"].pool.checkedout())
    assert [row["id"] for row in world.sql("api", "SELECT id FROM orders")] == applied[1:]
    agent.bought()  # the pool hands out no connection that was cut


def test_an_overdue_hook_cannot_write_outside_its_lost_transaction(world, agent, hang):
    engine, failures = create_engine(world.urls["api"]), []
    # This is SQLAlchemy's recipe for SQLite. After a rollback, the driver commits each statement.
    event.listen(engine, "connect", lambda driver, _: setattr(driver, "isolation_level", None))
    event.listen(engine, "begin", lambda db: db.exec_driver_sql("BEGIN"))

    def writes_late(db, run):
        cursor = db.connection().connection.cursor()
        hang()
        for execute in (cursor.execute, db.connection().exec_driver_sql):
            try:
                execute("UPDATE suppliers SET name = 'late'")
            except Exception as failure:
                failures.append(str(failure))

    adopt(world, {"timeout": SOON}, {"sessions": sessionmaker(engine)}, apply=writes_late)
    purchase = agent.redeemed()
    response = agent.execute(purchase.proposal, purchase.token)
    until(lambda: world.audit("api", response))
    hang.end()
    until(lambda: not engine.pool.checkedout())
    engine.dispose()

    assert "readonly" in failures[0] and "ran out of time" in failures[1]
    assert not world.sql("api", "SELECT id FROM suppliers WHERE name = 'late'")


def test_a_call_to_the_server_has_one_deadline_for_all_of_it(world, agent, hang, monkeypatch):
    monkeypatch.setattr(issuer_client, "TOTAL_TIMEOUT", 0.2)
    never_answers = httpx.MockTransport(lambda _: hang() or httpx.Response(503))
    adopt(world, settings={"http_client": httpx.Client(transport=never_answers)})

    assert problem(agent.propose()) == (503, "authorization-unavailable")
