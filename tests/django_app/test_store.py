"""Hooks that use Django's ORM, inside the transaction that spends the approval."""

import asyncio
import threading
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import DatabaseError, IntegrityError, connections, transaction
from django.shortcuts import get_object_or_404
from sqlalchemy import make_url

from sayso.django.loading import DjangoGuard
from sayso.guard import Refuse
from sayso.guard.stores import stopwatch
from sayso.guard.stores.django import store
from tests.django_app.project import Order, database_at, forget_connection
from tests.support.adopter import adopt, describe, execute
from tests.support.tcp_proxy import TcpProxy, on_port
from tests.support.threads import until
from tests.support.wire import ok, problem

pytestmark = pytest.mark.both_databases


def place(db, run):
    Order.objects.create(id=run.id, proposal_id=run.proposal_id)


def on_django(world, url=None, options=None, database=None, **hooks):
    world.enter_context(database_at(url or world.urls["api"], **(database or {})))
    world.enter_context(database_at(f"sqlite:///{world.folder.path}/other.db", "other"))
    return adopt(world, options, {"sessions": "default"}, DjangoGuard, **{"apply": place} | hooks)


def stored(world):
    """Return how many orders there are, and how many approvals are spent."""
    tables = ("orders", "sayso_executions")
    return tuple(len(world.sql("api", f"SELECT id FROM {table}")) for table in tables)


def sql(statement, alias="default"):
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)


def swallowing(function):
    def swallow(run):
        with suppress(DatabaseError):
            function(run)

    return swallow


def open_durable(_):
    with transaction.atomic(durable=True):
        pass


def refuse_a_duplicate(run):
    try:
        place(None, run)
    except IntegrityError:
        raise Refuse("That order exists.") from None


def write_on_a_new_connection(_):
    with closing(connections.create_connection("default")) as own, own.cursor() as cursor:
        cursor.execute("DELETE FROM orders")


def write_on_another_thread(_):
    async def write():
        try:
            await Order.objects.acreate(id="on asgiref's thread")
        finally:
            await sync_to_async(forget_connection)("default")

    asyncio.run(write())


def no_route(_):
    raise ConnectionRefusedError("the tax service")


def test_a_hook_that_goes_wrong_spends_nothing_and_is_told_why(world, agent, database, caplog):
    cases = [
        (lambda _: sql("SELECT * FROM ordrs"), 500, "ordrs"),
        (no_route, 500, "the tax service"),
        (lambda run: place(None, run), 500, "IntegrityError"),
        (swallowing(lambda run: place(None, run)), 500, "caught a database error"),
        (lambda _: transaction.set_rollback(True), 500, "set_rollback"),
        (lambda _: transaction.commit(), 500, "forbidden when an 'atomic' block is active"),
        (lambda _: sql("commit"), 500, "must not commit"),
        (lambda _: sql("ROLLBACK"), 500, "must not commit"),
        (open_durable, 500, "durable atomic block cannot be nested"),
        (lambda _: transaction.atomic().__enter__(), 500, "ended the guard's transaction"),
        (lambda _: connections.close_all(), 500, "ended the guard's transaction"),
        (lambda run: Order.objects.using("other").create(id=run.id), 500, "may only SELECT"),
        (write_on_a_new_connection, 500, "may only SELECT"),
        (write_on_another_thread, 500, "may only SELECT"),
        (lambda _: Order.objects.get(id="made up"), 404, ""),
        (lambda _: get_object_or_404(Order, id="made up"), 404, ""),
        (refuse_a_duplicate, 422, ""),
    ]
    if database == "postgresql":  # where any failed statement dooms the transaction
        cases.append((swallowing(lambda _: sql("SELECT 1/0")), 500, "caught a database error"))
    else:  # where this one rolls it back, after which each statement would commit by itself
        again = swallowing(lambda _: sql("INSERT OR ROLLBACK INTO orders SELECT * FROM orders"))
        cases.append((lambda run: (again(run), place(None, run)), 500, "ended the guard's"))
    mistakes, called = [], []

    def apply(db, run):
        place(db, run)
        for alias in ("default", "other"):  # "other" has no transaction, so Django would not wait
            transaction.on_commit(lambda: called.append(run.id), using=alias)
        if mistakes:
            mistakes.pop()(run)

    on_django(world, apply=apply)
    purchase = agent.redeemed()
    for mistake, status, logged in cases:
        mistakes.append(mistake)
        caplog.clear()
        assert problem(agent.execute(purchase.proposal, purchase.token))[0] == status, logged
        assert logged in caplog.text
        assert (stored(world), called) == ((0, 0), []), logged

    execution = ok(agent.execute(purchase.proposal, purchase.token), 201)
    assert (stored(world), called) == ((1, 1), [execution["id"]] * 2)


def test_a_hook_may_nest_atomic_and_read_elsewhere_and_describe_leaves_nothing(world, agent):
    called = []

    def describe_and_write(db, args, caller):
        Order.objects.create(id="from describe")
        transaction.on_commit(lambda: called.append("describe"))
        return describe(db, args, caller)

    @async_to_sync
    async def place_from_async_code(run):
        await Order.objects.acreate(id=run.id)  # which comes back to the hook's thread

    def apply(db, run):
        place_from_async_code(run)
        with suppress(IntegrityError), transaction.atomic():
            transaction.on_commit(lambda: called.append("rolled back"))
            place(db, run)
        sql("SELECT 1", "other")

    on_django(world, describe=describe_and_write)
    ok(agent.propose(), 201)
    assert stored(world) == (0, 0)

    on_django(world, apply=apply)
    ok(execute(agent)[1], 201)
    assert (stored(world), called) == ((1, 1), [])


def test_callbacks_follow_the_commit_and_cannot_change_its_answer(
    world, agent, monkeypatch, caplog
):
    seen, released = [], threading.Event()

    def apply(db, run):
        place(db, run)
        transaction.on_commit(lambda: sql("SELECT * FROM ordrs"))
        transaction.on_commit(lambda: seen.append((stored(world), Order.objects.count())))
        transaction.on_commit(lambda: released.wait(60))

    on_django(world, apply=apply)
    monkeypatch.setattr(store, "WAIT_FOR_CALLBACKS", 0.05)
    _, response = execute(agent)
    released.set()

    assert ok(response, 201)["status"] == "executed"
    assert until(lambda: seen) == [((1, 1), 1)]
    assert "an on_commit callback failed" in caplog.text


def test_a_hook_that_hangs_loses_its_locks_and_can_write_nothing(world, agent):
    hangs, released, outcome = [True], threading.Event(), []

    def apply(db, run):
        place(db, run)
        if hangs and hangs.pop():
            transaction.on_commit(lambda: outcome.append("committed"))
            released.wait(60)
            with pytest.raises(RuntimeError, match="ran out of time"):
                Order.objects.create(id="late")
            outcome.append("refused")

    on_django(world, options={"timeout": timedelta(seconds=1)}, apply=apply)
    purchase, response = execute(agent)
    assert problem(response) == (504, "timed-out")
    until(lambda: agent.execute(purchase.proposal, purchase.token).status_code == 201)
    released.set()

    assert until(lambda: outcome) == ["refused"]
    assert stored(world) == (1, 1)


@pytest.mark.sqlite
@pytest.mark.parametrize("mode", ["DEFERRED", "IMMEDIATE"])
def test_on_sqlite_only_a_write_takes_the_lock_and_takes_it_first(world, mode):
    guard = on_django(world, database={"options": {"transaction_mode": mode}})

    def is_locked(*_):
        with world.engines["api"].connect() as db:
            driver = db.connection.driver_connection
            db.detach()
            driver.execute("PRAGMA busy_timeout = 0")
            with suppress(driver.OperationalError):
                driver.execute("BEGIN IMMEDIATE")
                return False
            return True

    for read_only in (True, False):
        options = {"read_only": read_only, "request_id": "test", "requester": store.Requester()}
        assert world.run(guard._store.run(is_locked, **options)) is not read_only


def test_an_outside_hook_may_use_the_orm_and_leaves_no_connection_open(world, agent):
    used = []

    def send(run):
        used.append(connections["default"])
        return {"orders": Order.objects.count()}

    on_django(world, send=send)

    assert ok(execute(agent)[1], 201)["result"] == {"orders": 1}
    assert used[0].connection is None


@pytest.mark.postgresql
def test_an_outage_is_retryable_and_no_broken_or_idle_connection_is_kept(
    world, agent, monkeypatch, caplog
):
    proxy = world.enter_context(TcpProxy(make_url(world.urls["api"]).port))
    faults = []

    def apply(db, run):
        if faults:
            faults.pop()()
        place(db, run)

    named = {"options": {"application_name": "django-guard"}}
    on_django(world, on_port(world.urls["api"], proxy.port), database=named, apply=apply)
    purchase = agent.redeemed()

    faults.append(lambda: sql("SELECT pg_terminate_backend(pg_backend_pid())"))
    assert problem(agent.execute(purchase.proposal, purchase.token)) == (503, "storage-unavailable")
    assert "the database failed: terminating connection" in caplog.text

    ours = "SELECT pid FROM pg_stat_activity WHERE application_name = 'django-guard'"
    until(lambda: not world.sql("api", ours))

    ok(agent.read(purchase.proposal))
    proxy.stall()
    with monkeypatch.context() as patch:
        patch.setattr(stopwatch, "STATEMENT_TIMEOUT", 0.5)
        assert problem(agent.read(purchase.proposal)) == (503, "storage-unavailable")
    proxy.resume()

    until(lambda: agent.execute(purchase.proposal, purchase.token).status_code == 201)
    assert stored(world) == (1, 1)
