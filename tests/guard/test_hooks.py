"""What the guard does with an adopter's hooks, and what the adopter's own tools see of it."""

from decimal import Decimal

import httpx
import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import OperationalError

from sayso.guard import Draft, Refuse
from tests.support.adopter import adopt, describe, execute, write_order
from tests.support.wire import ok

STOCK = "SELECT sum(stock) FROM scratch"


@pytest.fixture
def stock(world):
    """Give the API a table of one row, and return a function that reads it."""
    with world.engines["api"].begin() as db:
        db.execute(text("CREATE TABLE scratch (stock INTEGER)"))
        db.execute(text("INSERT INTO scratch VALUES (10)"))

    def read():
        with world.engines["api"].connect() as db:
            return db.scalar(text(STOCK))

    yield read
    with world.engines["api"].begin() as db:
        db.execute(text("DROP TABLE scratch"))


def take_one(db, args, caller):
    db.execute(text("UPDATE scratch SET stock = stock - 1"))
    return describe(db, args, caller)


@pytest.mark.both_databases
def test_what_describe_writes_is_not_committed_with_a_proposal(world, agent, stock):
    adopt(world, describe=take_one)

    agent.redeemed()

    assert stock() == 10


@pytest.mark.both_databases
def test_what_describe_writes_is_not_committed_with_a_refusal(world, agent, stock):
    def take_one_and_refuse(db, args, caller):
        take_one(db, args, caller)
        raise Refuse("Sold out.")

    adopt(world)
    purchase = agent.redeemed()
    adopt(world, describe=take_one_and_refuse)

    response = agent.execute(purchase.proposal, purchase.token)

    assert (ok(response, 422)["proposal_status"], stock()) == ("withdrawn", 10)
    assert (agent.propose().status_code, stock()) == (422, 10)


@pytest.mark.parametrize("ending", ["refused", "token expired"])
@pytest.mark.both_databases
def test_what_describe_writes_is_not_committed_when_the_last_check_fails(
    world, agent, stock, ending
):
    calls = []

    def fails_after_the_claim(db, args, caller):
        draft = take_one(db, args, caller)
        calls.append(ending)
        if len(calls) == 3 and ending == "refused":  # after proposing, and the first check
            raise Refuse("Sold out.")
        if len(calls) == 3:
            world.clock.advance(3600)
        return draft

    adopt(world, describe=fails_after_the_claim)

    _, response = execute(agent)

    assert (response.status_code, stock()) == (422 if ending == "refused" else 401, 10)


@pytest.mark.postgresql
def test_a_row_that_describe_locks_stays_locked_until_apply(world, agent, stock):
    others_could_lock = []

    def locking(db, args, caller):
        db.execute(text("SELECT stock FROM scratch FOR UPDATE"))
        return describe(db, args, caller)

    def apply(db, run):
        with world.engines["api"].connect() as other:
            others_could_lock.extend(
                other.scalars(text("SELECT 1 FROM scratch FOR UPDATE SKIP LOCKED"))
            )

    adopt(world, describe=locking, apply=apply)

    assert (execute(agent)[1].status_code, others_could_lock) == (201, [])


def misspelt_table(db, run):
    db.execute(text("INSERT INTO ordrs (id) VALUES (:id)"), {"id": "a customer's secret"})


def other_service_is_down(db, run):
    raise ConnectionRefusedError("The tax service is down.")


@pytest.mark.parametrize(
    ("apply", "cause"), [(misspelt_table, "ordrs"), (other_service_is_down, "tax service")]
)
@pytest.mark.both_databases
def test_a_mistake_in_a_hook_is_an_internal_error_with_its_cause_in_the_log(
    world, agent, caplog, apply, cause
):
    adopt(world, apply=apply)

    problem = ok(execute(agent)[1], 500)

    assert (problem["retryable"], cause in problem["detail"]) == (False, False)
    assert cause in caplog.text and apply.__name__ in caplog.text
    assert "parameters: " not in caplog.text


def test_an_outage_during_a_hook_can_be_retried_and_is_logged_with_its_cause(world, agent, caplog):
    def loses_the_database(db, run):
        lost = ConnectionResetError("the server closed the connection")
        raise OperationalError("SELECT 1", {}, lost, connection_invalidated=True)

    adopt(world, apply=loses_the_database)
    purchase, response = execute(agent)
    adopt(world, apply=write_order)

    assert ok(response, 503)["retryable"]
    assert "the database failed: the server closed the connection" in caplog.text
    assert agent.execute(purchase.proposal, purchase.token).status_code == 201


@pytest.mark.both_databases
def test_the_adopters_engine_events_see_the_guards_statements(world, agent):
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    adopt(world)
    event.listen(world.engines["api"], "before_cursor_execute", note)
    ok(execute(agent)[1], 201)
    event.remove(world.engines["api"], "before_cursor_execute", note)

    for table in ("replays", "counters", "proposals", "revisions", "executions", "audit", "outbox"):
        assert any(f"INSERT INTO sayso_{table}" in statement for statement in seen), table


def test_the_adopters_http_client_carries_the_calls_to_the_server_and_stays_open(world, agent):
    paths = []
    with httpx.Client(
        event_hooks={"request": [lambda request: paths.append(request.url.path)]}, trust_env=False
    ) as client:
        guard = adopt(world, settings={"http_client": client})

        ok(execute(agent)[1], 201)
        world.run(guard.close())

        assert "/oauth/claim" in paths and not client.is_closed


def test_the_guard_follows_no_redirect_even_if_the_adopters_client_would(world, agent):
    hosts = []

    def redirect(request):
        hosts.append(request.url.host)
        return httpx.Response(307, headers={"Location": "https://elsewhere.example/"})

    adopt(world)
    purchase = agent.redeemed()
    client = httpx.Client(transport=httpx.MockTransport(redirect), follow_redirects=True)
    adopt(world, settings={"http_client": client})

    ok(agent.execute(purchase.proposal, purchase.token), 503)

    assert set(hosts) == {"localhost"}


def test_a_vast_decimal_is_not_written_out(world, agent):
    terms = {"plain": Decimal("1E+3"), "vast": Decimal("1e999999999")}
    adopt(world, describe=lambda *_: Draft(title="Buy", summary={}, terms=terms))

    assert ok(agent.propose(), 201)["terms"] == {"plain": "1000", "vast": "1E+999999999"}
