"""The guard as an adopter meets it: hooks, and their transaction."""

import threading
from contextlib import suppress
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel
from sqlalchemy import create_engine, text
from sqlalchemy.orm import sessionmaker
from starlette.applications import Starlette
from starlette.routing import Mount

from sayso import ConfigError, Money
from sayso.formats.problems import CATALOGUE
from sayso.guard import Draft, Guard
from tests.support import ROOT
from tests.support.adopter import Anything, adopt, describe, execute, refuse, write_order
from tests.support.interceptors import unreachable
from tests.support.threads import at_once, until
from tests.support.wire import ok, problem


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


def roll_back_write_and_commit(db):
    db.rollback()
    write_order(db, SimpleNamespace(id="ex-again", proposal_id="pr-again"))
    db.commit()


INTERNAL_ERROR = (500, "internal-error")
MISHAPS = {
    "refuses": (refuse, (422, "action-refused")),
    "raises": (lambda db: {}["a secret"], INTERNAL_ERROR),
    "commits": (lambda db: db.commit(), INTERNAL_ERROR),
    "commits beneath": (lambda db: db.connection().commit(), INTERNAL_ERROR),
    "rolls back": (lambda db: db.rollback(), INTERNAL_ERROR),
    "rolls back in SQL": (lambda db: db.execute(text("ROLLBACK")), INTERNAL_ERROR),
    "starts again": (roll_back_write_and_commit, INTERNAL_ERROR),
    "finds no row": (lambda db: db.execute(text("SELECT 1 WHERE 1 = 0")).one(), (404, "not-found")),
    "misuses its session": (lambda db: db.execute("not a statement"), INTERNAL_ERROR),
    "breaks a constraint": (
        lambda db: db.execute(text("INSERT INTO orders SELECT * FROM orders")),
        INTERNAL_ERROR,
    ),
}


@pytest.mark.both_databases
def test_when_apply_goes_wrong_nothing_is_spent(world, agent):
    adopt(world)
    purchase = agent.redeemed()

    for name, (mishap, expected) in MISHAPS.items():
        adopt(world, apply=lambda db, run, mishap=mishap: (write_order(db, run), mishap(db)))
        response = agent.execute(purchase.proposal, purchase.token)

        assert problem(response) == expected, name
        assert "secret" not in response.text, name
        assert [row["outcome"] for row in world.audit("api", response)] == [expected[1]], name
        assert world.nothing_was_bought(), name
    adopt(world)
    assert ok(agent.execute(purchase.proposal, purchase.token), 201)["status"] == "executed"


@pytest.mark.both_databases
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


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"isolation_level": "AUTOCOMMIT"}, "autocommit"),
        ({"execution_options": {"schema_translate_map": {None: "shop"}}}, "search_path"),
    ],
)
@pytest.mark.both_databases
def test_an_engine_that_cannot_keep_a_promise_is_refused(world, options, cause):
    engine = create_engine(world.urls["api"], **options)
    guard = Guard(sessions=sessionmaker(engine), **world.guard_settings)

    with pytest.raises(ConfigError, match=cause):
        world.run(guard.work_once())
    engine.dispose()


def test_mistakes_in_a_declaration_are_refused_at_once(world):
    async def never_awaited(db, run):
        pass

    with pytest.raises(ConfigError, match=r"purchase\.apply runs in a transaction: use def"):
        adopt(world, apply=never_awaited)
    no_arguments = {"type": "object", "properties": {}}
    with pytest.raises(ConfigError, match="already declared"):
        world.guard.tool("other", no_arguments, risk="public_read", path="/catalog")(describe)
    with pytest.raises(ConfigError, match="https"):
        Guard(sessions=None, **world.guard_settings | {"issuer": "http://approve.example"})


def test_every_problem_type_is_a_url_that_the_api_serves(world, agent):
    refusal = agent.propose(1000).json()

    page = ok(world.http.get(refusal["type"]))

    assert (page["title"], page["status"]) == (refusal["title"], 422)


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


def test_a_body_that_is_no_longer_valid_still_finds_its_execution(world, agent):
    adopt(world)
    args = {"supplier": "s", "lines": [], "currency": "USD"}
    world.person("ana").decide(world.agent().run("purchase", args, key="k").approval_uri, "approve")
    done = world.agent().run("purchase", args, key="k")

    world.restart_api()  # the sample's model refuses these arguments

    assert world.agent().run("purchase", args, key="k").execution_id == done.execution_id


def test_a_tool_takes_an_integer_from_its_path(world, agent):
    class Note(BaseModel):
        order: int
        text: str

    declare = world.guard.tool(
        "note", Note, risk="reversible_write", scope="catalog:read", method="PUT", path="/n/{order}"
    )
    declare(lambda db, note, caller: note)

    assert ok(agent.api("PUT", "/n/7", json={"text": "7"})) == {"order": 7, "text": "7"}
    assert problem(agent.api("PUT", "/n/7", json={"text": "", "order": 8}))[0] == 422


@pytest.mark.parametrize("shared", ["proposal", "key"])
@pytest.mark.both_databases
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


def test_the_docs_list_every_problem_type():
    page = (ROOT / "docs/errors.md").read_text()

    assert [
        name for name, it in CATALOGUE.items() if f"| {it.status} | `{name}` |" not in page
    ] == []


def test_what_was_defaulted_or_converted_is_the_same_on_the_page_and_in_the_run(world):
    class PaymentIn(BaseModel):
        amount: Decimal
        account: Annotated[str, AfterValidator(str.upper)] = "the usual one"
        payee: Annotated[str, AfterValidator(str.upper)]

    guard = Guard(**world.guard_settings, sessions=sessionmaker(world.engines["api"]), worker=False)

    @guard.action("purchase", PaymentIn)
    class Pay:
        def describe(self, db, args, caller):
            return Draft(
                title="Pay", summary={"total": Money(args.amount, "MXN")}, terms=dict(args)
            )

        def apply(self, db, run):
            return run.terms

    world.restart_api(guard)
    pay = partial(world.agent().run, "purchase", {"amount": "1e2", "payee": "acme"}, key="k")
    page = world.person("ana").decide(pay().approval_uri, "approve").text

    assert pay().result == {"amount": "100", "account": "the usual one", "payee": "ACME"}
    assert all(each in page for each in ("100 MXN", "the usual one", "ACME"))


def test_describe_may_change_the_dict_that_it_is_handed(world, agent):
    def with_shipping(db, args, caller):
        args["lines"].append({"sku": "SHIPPING"})
        return Draft(title="Buy", summary={"total": Money.parse("5.00 MXN")}, terms=args)

    guard = Guard(**world.guard_settings, sessions=sessionmaker(world.engines["api"]), worker=False)
    hooks = SimpleNamespace(describe=with_shipping, apply=write_order)
    guard.action("purchase", Anything.model_json_schema())(lambda: hooks)
    world.restart_api(guard)

    assert ok(execute(agent)[1], 201)["status"] == "executed"


def test_sessions_with_no_default_engine_are_refused_with_the_remedy(world):
    guard = adopt(world, settings={"sessions": sessionmaker()})

    with pytest.raises(ConfigError, match="as `bind`"):
        world.run(guard.migrate())
