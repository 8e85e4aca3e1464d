"""How many transactions a request takes, and that those which were merged keep their promises."""

import threading
from datetime import timedelta
from functools import partial

import pytest

from sayso.guard import Breaker, Refuse
from sayso.guard.core import effects
from sayso.guard.core.admission import Admission
from sayso.guard.stores.scheduling import ScheduledStore
from tests.django_app.test_store import on_django
from tests.support.adopter import adopt, describe, execute
from tests.support.threads import at_once, until
from tests.support.wire import ABSENT, ok, problem

pytestmark = pytest.mark.both_databases

on_both_stores = pytest.mark.parametrize("start", [adopt, on_django], ids=["sqlalchemy", "django"])


def replay(world, response):
    seen = response.request
    return world.http.post(seen.url, headers=seen.headers, content=seen.content)


def calls_counted(world):
    return world.sql("api", "SELECT max(hits) AS hits FROM sayso_counters")[0]["hits"]


@on_both_stores
def test_an_execute_takes_three_transactions_or_five_with_an_effect(
    world, agent, monkeypatch, start
):
    begun, schedule = [], ScheduledStore._schedule
    monkeypatch.setattr(ScheduledStore, "_schedule", lambda *it: begun.append(1) or schedule(*it))

    for hooks, expected in (({}, 3), ({"send": lambda run: {"order": 7}}, 5)):
        start(world, **hooks)
        purchase = agent.redeemed()
        begun.clear()

        answer = ok(agent.execute(purchase.proposal, purchase.token), 201)
        until(lambda: not world.sql("api", "SELECT id FROM sayso_outbox"))

        assert (len(begun), agent.state(purchase)) == (expected, "executed")
        assert answer == ok(agent.api("GET", f"/purchases/{answer['id']}"))


@on_both_stores
def test_however_an_execute_is_refused_its_proof_is_spent_and_its_call_counted(world, agent, start):
    faults, released = [], threading.Event()

    def failing(*arguments):
        return faults.pop()() if faults else describe(*arguments)

    world.clock.freeze()
    start(world, options={"timeout": timedelta(seconds=1)}, describe=failing)
    world.callback(released.set)
    purchase = agent.redeemed()

    for headers, fault, refusal in (
        ({"Idempotency-Key": ABSENT}, None, "idempotency-key-missing"),  # before any transaction
        ({"If-Match": '"rev-2"'}, None, "revision-changed"),  # which commits
        ({}, lambda: 1 / 0, "internal-error"),  # which rolls back
        ({}, lambda: released.wait(30), "timed-out"),  # whose connection is cut
    ):
        faults[:], before = [fault] if fault else [], calls_counted(world)

        refused = agent.execute(purchase.proposal, purchase.token, headers=headers)

        assert problem(refused)[1] == refusal
        assert problem(replay(world, refused)) == (401, "invalid-dpop-proof")
        assert calls_counted(world) == before + 1
    assert world.nothing_was_bought()


def test_a_replayed_execute_costs_its_victim_no_call_and_no_refusal(world, agent):
    world.clock.freeze()
    adopt(world, settings={"breaker": Breaker(refusals=1), "calls_per_minute": 3})
    purchase, overheard = execute(agent)

    assert {problem(replay(world, overheard))[0] for _ in range(3)} == {401}

    ok(agent.execute(purchase.proposal, purchase.token), 201)


def test_an_execute_over_the_limit_on_calls_reaches_no_hook(world, agent):
    described = []
    world.clock.freeze()
    hook = lambda *it: described.append(1) or describe(*it)  # noqa: E731
    adopt(world, settings={"calls_per_minute": 1}, describe=hook)

    _, refused = execute(agent)

    assert (problem(refused), len(described)) == ((429, "too-many-calls"), 1)
    assert problem(replay(world, refused)) == (401, "invalid-dpop-proof")


@pytest.mark.postgresql
def test_executes_that_are_checked_together_still_keep_to_the_limit_on_calls(world, agent):
    world.clock.freeze()
    adopt(world)
    first, second = agent.redeemed(1), agent.redeemed(2)
    together, waits = threading.Barrier(2, timeout=30), [True, True]

    def meeting(*arguments):  # so neither holds the row that counts calls while it describes
        if waits and waits.pop():
            together.wait()
        return describe(*arguments)

    adopt(world, settings={"calls_per_minute": 3}, describe=meeting)

    responses = at_once(
        lambda: agent.execute(first.proposal, first.token),
        lambda: agent.execute(second.proposal, second.token),
    )

    assert sorted(each.status_code for each in responses) == [201, 429]


@pytest.mark.postgresql
def test_a_proposal_that_another_call_puts_over_the_limit_is_not_stored(world, agent):
    together = threading.Barrier(2, timeout=30)

    def meeting(*arguments):
        together.wait()
        return describe(*arguments)

    world.clock.freeze()
    adopt(world, settings={"calls_per_minute": 1}, describe=meeting)

    accepted, refused = sorted(at_once(agent.propose, agent.propose), key=lambda it: it.status_code)

    assert problem(refused) == (429, "too-many-calls")
    assert world.sql("api", "SELECT id FROM sayso_proposals") == [{"id": ok(accepted, 201)["id"]}]
    audited = world.sql("api", "SELECT object_id FROM sayso_audit WHERE response = '429'")
    assert audited == [{"object_id": None}]
    assert problem(replay(world, refused)) == (401, "invalid-dpop-proof")


@pytest.mark.sqlite
def test_a_proposal_takes_one_transaction_and_asking_about_it_in_vain_none(
    world, agent, monkeypatch
):
    begun, schedule = [], ScheduledStore._schedule
    monkeypatch.setattr(ScheduledStore, "_schedule", lambda *it: begun.append(1) or schedule(*it))
    adopt(world)

    proposed = agent.propose()
    assert len(begun) == 1
    ok(agent.api("GET", f"/purchase-proposals/{ok(proposed, 201)['id']}"))
    assert len(begun) == 2

    assert problem(replay(world, proposed)) == (401, "invalid-dpop-proof")


def test_after_a_crash_just_after_the_commit_the_effect_is_still_sent(world, agent, monkeypatch):
    async def crash(*_):
        raise RuntimeError

    sent = []
    monkeypatch.setattr(effects, "send_now", crash)
    adopt(world, send=lambda run: sent.append(run.id))  # it can be neither found nor sent again
    purchase, _ = execute(agent)

    world.work(after=10)

    assert (len(sent), agent.state(purchase)) == (1, "executed")


@on_both_stores
def test_a_proposal_that_describe_refuses_spends_its_proof_in_the_same_transaction(
    world, agent, monkeypatch, start
):
    def refusing(*_):
        raise Refuse("Not today.")

    start(world, describe=refusing)
    monkeypatch.delattr(Admission, "_admit_again")  # before which another replica could take a copy

    refused = agent.propose()

    assert problem(refused) == (422, "action-refused")
    assert problem(replay(world, refused)) == (401, "invalid-dpop-proof")


@pytest.mark.sqlite
def test_a_copy_of_a_proof_cannot_wait_for_its_request_to_roll_back(world, agent):
    token, copies = agent.scoped_token(), []
    headers = {"DPoP": agent.proof("POST", f"{world.resource}/purchase-proposals", token)}
    body = {"supplier": "", "lines": [], "currency": ""}
    send = partial(agent.api, "POST", "/purchase-proposals", token, json=body, headers=headers)

    def failing(*_):
        copies.append(send())
        raise RuntimeError

    adopt(world, options={"timeout": timedelta(seconds=5)}, describe=failing)

    assert problem(send()) == (500, "internal-error")
    assert [problem(each) for each in copies] == [(401, "invalid-dpop-proof")]


def test_a_request_whose_body_is_refused_spends_its_proof_and_counts_as_a_call(world, agent):
    refused = agent.propose(supplier="s" * 2**21)
    sent = {name: refused.request.headers[name] for name in ("Authorization", "DPoP")}

    copy = world.http.post(refused.request.url, headers=sent, json={})

    assert problem(refused) == (413, "request-too-large")
    assert (problem(copy), calls_counted(world)) == ((401, "invalid-dpop-proof"), 1)


def test_a_refusal_that_quotes_what_no_database_stores_is_audited(world, agent):
    def refusing(*_):
        raise Refuse("No \x00 here.")

    adopt(world, describe=refusing)

    refused = agent.propose()

    [row] = until(lambda: world.audit("api", refused))
    assert (row["outcome"], row["detail"]) == ("action-refused", "No \ufffd here.")
