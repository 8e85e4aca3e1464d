"""The guard as an adopter meets it: hooks, their transaction, and outside effects."""

import threading
from contextlib import suppress
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from pydantic import BaseModel
from sqlalchemy import create_engine, text
from sqlalchemy.orm import sessionmaker
from starlette.applications import Starlette
from starlette.routing import Mount

from sayso import ConfigError, Money
from sayso.guard import Draft, Guard, Refuse
from tests.support.wire import ok, problem
from tests.support.world import at_once, losing_replies, unreachable, until


class Anything(BaseModel):
    supplier: str
    lines: list[dict]
    currency: str


def write_order(db, run):
    row = "INSERT INTO orders VALUES (:id, :proposal, 'acme', 'prov-0193', '1', '{}', 'placed')"
    db.execute(text(row), {"id": run.id, "proposal": run.proposal_id})


def describe(db, args, caller):
    return Draft(title={"es": "Comprar", "en": "Buy"}, summary={"total": Money.parse("5.00 MXN")})


def adopt(world, options=None, **hooks):
    guard = Guard(
        sessions=sessionmaker(world.engines["api"]),
        clock=world.clock,
        worker=False,
        **world.guard_settings,
    )
    hooks = {"describe": describe, "apply": write_order, **hooks}
    guard.action("purchase", Anything, **(options or {}))(lambda: SimpleNamespace(**hooks))
    world.restart_api(guard)


def execute(agent):
    purchase = agent.redeemed()
    return purchase, agent.execute(purchase.proposal, purchase.token)


def test_it_mounts_in_another_app_and_is_set_up_from_the_environment(world, monkeypatch):
    world.resource += "/agent"
    world.restart_server()
    for name, value in world.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("SAYSO_RESOURCE_KEY", str(world.folder.path / "keys/distributor.jwk"))
    guard, runs = Guard.from_env(sessions=sessionmaker(world.engines["api"]), worker=False), []

    @guard.action("purchase", Anything)
    class Purchase:
        def describe(self, db, args, caller):
            return describe(db, args, caller)

        def apply(self, db, run):
            runs.append(run)
            return {"paid": Money.from_json(run.summary["total"])}

    world.restart_api(guard)
    world.sites["api"].app = Starlette(routes=[Mount("/agent", guard.app)])
    args = {"supplier": "never shown", "lines": [], "currency": "MXN"}
    world.person("ana").decide(world.agent().run("purchase", args, key="k").approval_uri, "approve")

    outcome = world.agent().run("purchase", args, key="k")

    assert outcome.result == {"paid": {"amount": "5.00", "currency": "MXN"}}
    assert len(runs) == 1 and "never shown" not in repr(runs)


def refuse(*_):
    raise Refuse("Not today.")


@pytest.mark.parametrize(
    ("mishap", "expected"),
    [
        (refuse, (422, "action-refused")),
        (lambda db: {}["a secret"], (500, "internal-error")),
        (lambda db: db.commit(), (500, "internal-error")),
        (lambda db: db.rollback(), (500, "internal-error")),
        (
            lambda db: db.execute(text("INSERT INTO orders SELECT * FROM orders")),
            (500, "internal-error"),
        ),
    ],
    ids=["refuses", "raises", "commits", "rolls back", "breaks a constraint"],
)
def test_when_apply_goes_wrong_nothing_is_spent(world, agent, mishap, expected):
    adopt(world, apply=lambda db, run: (write_order(db, run), mishap(db)))

    purchase, response = execute(agent)

    assert problem(response) == expected
    assert "secret" not in response.text
    assert [row["outcome"] for row in world.audit("api", response)] == [expected[1]]
    assert world.nothing_was_bought()
    adopt(world)
    assert ok(agent.execute(purchase.proposal, purchase.token), 201)["status"] == "executed"


def test_a_hook_may_use_savepoints(world, agent):
    def apply(db, run):
        with db.begin_nested():
            write_order(db, run)

    adopt(world, apply=apply)

    assert execute(agent)[1].status_code == 201
    assert len(world.sql("api", "SELECT id FROM orders")) == 1


def test_a_new_version_of_the_apis_rules_voids_the_approval(world, agent):
    adopt(world)
    purchase = agent.redeemed()

    adopt(world, {"version": "2"})

    assert problem(agent.execute(purchase.proposal, purchase.token)) == (412, "revision-changed")


def test_a_definite_failure_is_undone_once(world, agent):
    undone = []
    adopt(world, send=refuse, undo=lambda db, run: undone.append(run.id))

    purchase, response = execute(agent)
    world.work(after=3600)

    execution = ok(response, 201)
    assert (execution["status"], execution["result"]) == ("failed", {"detail": "Not today."})
    assert undone == [execution["id"]]
    assert agent.state(purchase) == "failed"


def test_a_lost_reply_is_looked_up_and_not_sent_again(world, agent):
    with world.intercepting("supplier", "/orders", losing_replies()):
        purchase, response = execute(agent)
    assert ok(response, 202)["status"] == agent.state(purchase) == "unconfirmed"
    assert agent.execute(purchase.proposal, purchase.token).status_code == 202

    with world.intercepting("supplier", "/orders", unreachable):
        world.work(after=10)

    assert ok(agent.execute(purchase.proposal, purchase.token), 201)["status"] == "executed"
    assert (agent.state(purchase), len(world.orders())) == ("executed", 1)


def test_an_order_that_never_arrived_is_sent_again(world, agent):
    with world.intercepting("supplier", "/orders", unreachable):
        purchase, _ = execute(agent)
    assert world.orders() == []

    world.work(after=10)

    assert (agent.state(purchase), len(world.orders())) == ("executed", 1)


def test_where_the_other_side_cannot_deduplicate_nothing_is_sent_twice(world, agent):
    sent = []

    async def send(run):
        sent.append(run.id)
        raise ConnectionError

    adopt(world, send=send, find=lambda run: [])
    purchase, _ = execute(agent)

    for _ in range(21):
        world.work(after=1000)

    assert (len(sent), agent.state(purchase)) == (1, "unconfirmed")
    [parked] = world.sql("api", "SELECT * FROM sayso_outbox")
    assert parked["due_at"] is None and "only a person" in parked["last_error"]


def test_a_send_that_hangs_is_unconfirmed(world, agent):
    released = threading.Event()
    adopt(world, {"timeout": timedelta(milliseconds=50)}, send=lambda run: released.wait(30))

    _, response = execute(agent)
    released.set()

    assert ok(response, 202)["status"] == "unconfirmed"


def test_a_report_that_was_lost_is_sent_by_the_worker(world, agent):
    with world.intercepting("server", "/oauth/report", unreachable):
        purchase, response = execute(agent)
    assert (response.status_code, agent.state(purchase)) == (201, "claimed")

    world.work(after=10)

    assert agent.state(purchase) == "executed"
    assert world.sql("api", "SELECT id FROM sayso_outbox") == []


def test_an_engine_in_autocommit_is_refused(world):
    engine = create_engine(world.urls["api"], isolation_level="AUTOCOMMIT")
    guard = Guard(sessions=sessionmaker(engine), **world.guard_settings)

    with pytest.raises(ConfigError, match="autocommit"):
        world.run(guard.work_once())
    engine.dispose()


@pytest.mark.sqlite_only
def test_mistakes_in_a_declaration_are_refused_at_once(world):
    async def never_awaited(db, run):
        pass

    with pytest.raises(ConfigError, match=r"purchase\.apply must be defined, with def"):
        adopt(world, apply=never_awaited)
    with pytest.raises(ConfigError, match="already declared"):
        world.guard.tool("other", Anything, scope="s", path="/catalog")(describe)
    with pytest.raises(ConfigError, match="https"):
        Guard(sessions=None, **world.guard_settings | {"issuer": "http://approve.example"})


@pytest.mark.sqlite_only
def test_every_problem_type_is_a_url_that_the_api_serves(world, agent):
    refusal = agent.propose(1000).json()

    page = ok(world.http.get(refusal["type"]))

    assert (page["title"], page["status"]) == (refusal["title"], 422)


@pytest.mark.sqlite_only
def test_a_mounted_guard_starts_its_worker_by_itself(world, agent):
    with world.intercepting("server", "/oauth/report", unreachable):
        purchase, _ = execute(agent)
    world.restart_api(worker=True)
    world.sites["api"].app = Starlette(routes=[Mount("", world.guard.app)])
    world.clock.advance(10)

    ok(agent.api("GET", "/catalog"))

    until(lambda: agent.state(purchase) == "executed")
    stopping = world.guard.lifespan()
    world.run(stopping.__aenter__())
    world.run(stopping.__aexit__(None, None, None))


@pytest.mark.sqlite_only
def test_slow_sends_do_not_wait_for_one_another(world, agent):
    together = threading.Barrier(40, timeout=30)
    adopt(world, {"timeout": timedelta(seconds=50)}, send=lambda run: together.wait())
    purchases = [agent.redeemed() for _ in range(40)]

    responses = at_once(*(partial(agent.execute, each.proposal, each.token) for each in purchases))

    assert {each.json()["status"] for each in responses} == {"executed"}


@pytest.mark.parametrize(
    ("looks", "state"),
    [(None, "unconfirmed"), ([None, True], "executed"), ([None, None], "failed")],
)
def test_a_refused_resend_is_no_proof_that_the_first_failed(world, agent, looks, state):
    answers, looks = [Refuse("Already refunded."), ConnectionError()], list(looks or [])

    def send(run):
        raise answers.pop()

    adopt(
        world,
        {"deduplicated": True},
        send=send,
        **({"find": lambda _: looks.pop(0)} if looks else {}),
    )
    purchase, _ = execute(agent)

    world.work(after=10)

    assert agent.state(purchase) == state


@pytest.mark.parametrize("result", [object(), {"text": "\x00"}], ids=["an object", "a NUL"])
def test_an_effect_is_recorded_even_if_its_result_cannot_be(world, agent, result):
    adopt(world, send=lambda run: result)

    execution = ok(execute(agent)[1], 201)

    assert (execution["status"], execution["result"]) == ("executed", None)


@pytest.mark.sqlite_only
def test_a_body_that_is_no_longer_valid_still_finds_its_execution(world, agent):
    adopt(world)
    args = {"supplier": "s", "lines": [], "currency": "USD"}
    world.person("ana").decide(world.agent().run("purchase", args, key="k").approval_uri, "approve")
    done = world.agent().run("purchase", args, key="k")

    world.restart_api()  # the sample's model refuses these arguments

    assert world.agent().run("purchase", args, key="k").execution_id == done.execution_id


@pytest.mark.sqlite_only
def test_a_tool_takes_an_integer_from_its_path(world, agent):
    class Note(BaseModel):
        order: int
        text: str

    declare = world.guard.tool("note", Note, scope="catalog:read", method="PUT", path="/n/{order}")
    declare(lambda db, note, caller: note)

    assert ok(agent.api("PUT", "/n/7", json={"text": "7"})) == {"order": 7, "text": "7"}
    assert problem(agent.api("PUT", "/n/7", json={"text": "", "order": 8}))[0] == 422


@pytest.mark.parametrize("shared", ["proposal", "key"])
def test_executes_that_share_a_proposal_or_a_key_take_turns(world, agent, shared):
    inside, overlaps = threading.Barrier(2), []

    def apply_slowly(db, run):
        with suppress(threading.BrokenBarrierError):
            overlaps.append(inside.wait(timeout=0.3))

    adopt(world, apply=apply_slowly)
    first = agent.redeemed()
    second, key = (first, "other") if shared == "proposal" else (agent.redeemed(), "k")

    responses = at_once(
        partial(agent.execute, first.proposal, first.token, key="k"),
        partial(agent.execute, second.proposal, second.token, key=key),
    )

    loser = 409 if shared == "proposal" else 422
    assert (sorted(each.status_code for each in responses), overlaps) == ([201, loser], [])
