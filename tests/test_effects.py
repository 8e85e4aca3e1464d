"""Outside effects: sending, looking, undoing, and handing over to a person."""

import threading
from datetime import timedelta
from functools import partial

import pytest

from sayso.guard import Refuse
from tests.support.adopter import adopt, execute, refuse
from tests.support.wire import ok
from tests.support.world import at_once, losing_replies, unreachable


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

    for _ in range(11):
        world.work(after=1000)

    assert (len(sent), agent.state(purchase)) == (1, "unconfirmed")
    [listed] = world.run(world.guard.unconfirmed())
    assert "sending again could double it" in listed.referral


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


@pytest.mark.sqlite_only
def test_slow_sends_do_not_wait_for_one_another(world, agent):
    together = threading.Barrier(12, timeout=30)
    adopt(world, {"timeout": timedelta(seconds=50)}, send=lambda run: together.wait())
    purchases = [agent.redeemed() for _ in range(12)]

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
