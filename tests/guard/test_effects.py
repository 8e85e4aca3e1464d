"""Outside effects: sending, looking, undoing, and handing over to a person."""

import asyncio
import threading
import uuid
from datetime import timedelta
from functools import partial

import pytest

from resource_api import purchases
from sayso.guard import Refuse
from sayso.guard.core import effects
from tests.support.adopter import adopt, execute, refuse
from tests.support.interceptors import losing_replies, unreachable
from tests.support.threads import at_once, until
from tests.support.wire import ok


def give_up(world):
    """Let every attempt that the guard's worker will make go by."""
    for _ in range(11):
        world.clock.advance(1000)
        world.run(world.guard.work_once())


@pytest.mark.both_databases
def test_a_definite_failure_is_undone_once(world, agent):
    undone = []
    adopt(world, send=refuse, undo=lambda db, run: undone.append(run.id))

    purchase, response = execute(agent)
    world.work(after=3600)

    execution = ok(response, 201)
    assert (execution["status"], execution["result"]) == ("failed", {"detail": "Not today."})
    assert undone == [execution["id"]]
    assert agent.state(purchase) == "failed"


@pytest.mark.both_databases
def test_a_lost_reply_is_looked_up_and_not_sent_again(world, agent):
    with world.intercepting("supplier", "/orders", losing_replies()):
        purchase, response = execute(agent)
    assert ok(response, 202)["status"] == agent.state(purchase) == "unconfirmed"
    assert agent.execute(purchase.proposal, purchase.token).status_code == 202

    with world.intercepting("supplier", "/orders", unreachable):
        world.work(after=10)

    assert ok(agent.execute(purchase.proposal, purchase.token), 201)["status"] == "executed"
    assert (agent.state(purchase), len(world.orders())) == ("executed", 1)


@pytest.mark.both_databases
def test_an_order_that_never_arrived_is_sent_again(world, agent):
    with world.intercepting("supplier", "/orders", unreachable):
        purchase, _ = execute(agent)
    assert world.orders() == []

    world.work(after=10)

    assert (agent.state(purchase), len(world.orders())) == ("executed", 1)


@pytest.mark.both_databases
def test_an_order_that_is_sent_again_takes_the_place_of_its_late_copy(world, agent):
    world.tell_supplier(deliver_late=2500)
    purchase, _ = execute(agent)
    world.tell_supplier()

    world.work(after=10)

    assert agent.state(purchase) == "executed"
    world.clock.advance(2500)
    assert len(world.orders()) == 1


@pytest.mark.both_databases
def test_where_the_other_side_cannot_deduplicate_nothing_is_sent_twice(world, agent):
    sent = []

    async def send(run):
        sent.append(run.id)
        raise ConnectionError

    adopt(world, send=send, find=lambda run: [])
    purchase, _ = execute(agent)

    give_up(world)

    assert (len(sent), agent.state(purchase)) == (1, "unconfirmed")
    [listed] = world.run(world.guard.unconfirmed())
    assert "sending again could double it" in listed.referral


@pytest.mark.slow
def test_a_send_that_hangs_is_unconfirmed(world, agent):
    released = threading.Event()
    adopt(world, {"timeout": timedelta(seconds=1)}, send=lambda run: released.wait(30))

    _, response = execute(agent)
    released.set()

    assert ok(response, 202)["status"] == "unconfirmed"


@pytest.mark.both_databases
def test_a_report_that_was_lost_is_sent_by_the_worker(world, agent):
    with world.intercepting("server", "/oauth/report", unreachable):
        purchase, response = execute(agent)
    assert (response.status_code, agent.state(purchase)) == (201, "claimed")

    world.work(after=10)

    assert agent.state(purchase) == "executed"
    assert world.sql("api", "SELECT id FROM sayso_outbox") == []


@pytest.mark.slow
def test_slow_sends_do_not_wait_for_one_another(world, agent):
    together = threading.Barrier(12, timeout=30)
    adopt(world, {"timeout": timedelta(seconds=50)}, send=lambda run: together.wait())
    approved = [agent.redeemed() for _ in range(12)]

    responses = at_once(*(partial(agent.execute, each.proposal, each.token) for each in approved))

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
@pytest.mark.both_databases
def test_an_effect_is_recorded_even_if_its_result_cannot_be(world, agent, result):
    adopt(world, send=lambda run: result)

    execution = ok(execute(agent)[1], 201)

    assert (execution["status"], execution["result"]) == ("executed", None)


@pytest.mark.parametrize(
    ("faults", "first_answer", "ending", "orders"),
    [
        ({"fail": True}, "unconfirmed", "referred", 0),
        ({"reject": True, "instructions": True}, "failed", "failed", 0),
        ({"lose_reply": True}, "unconfirmed", "executed", 1),
        ({"lose_reply": True, "deduplicate": False}, "unconfirmed", "executed", 1),
        ({"deliver_late": 2500}, "unconfirmed", "executed", 1),
        ({"deliver_late": 2500, "deduplicate": False}, "unconfirmed", "executed", 1),
        ({"deliver_late": 50_000, "deduplicate": False}, "unconfirmed", "referred", 1),
        ({"extra_fields": True, "instructions": True}, "executed", "executed", 1),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else None,
)
@pytest.mark.slow
def test_under_a_suppliers_fault_there_is_at_most_one_order_and_an_ending(
    world, agent, faults, first_answer, ending, orders
):
    world.tell_supplier(**faults)

    purchase, response = execute(agent)
    give_up(world)
    world.work(after=86400)

    assert response.json()["status"] == first_answer
    assert set(response.json()["result"] or ()) <= {"order", "supplier_order", "detail"}
    assert "assistant" not in response.text
    referred = [each for each in world.run(world.guard.unconfirmed()) if each.referral]
    assert ("referred" if referred else agent.state(purchase)) == ending
    assert len(world.orders()) == orders
    assert world.sql("api", "SELECT id FROM sayso_outbox") == []


@pytest.mark.parametrize("deduplicate", [True, False])
@pytest.mark.slow
def test_a_slow_supplier_ends_with_one_order(world, agent, monkeypatch, deduplicate):
    monkeypatch.setattr(purchases, "SUPPLIER_TIMEOUT", timedelta(seconds=0.5))
    world.restart_api()
    world.tell_supplier(slow=1.2, deduplicate=deduplicate)
    in_flight = []

    async def watch(app, *request):
        in_flight.append(1)
        await app(*request)
        in_flight.pop()

    with world.intercepting("supplier", "/orders", watch):
        purchase, response = execute(agent)
        world.work(after=10)  # it looks while the first is still on its way
        until(lambda: not in_flight)
    world.work(after=10)

    assert ok(response, 202)["status"] == "unconfirmed"
    assert (agent.state(purchase), len(world.orders())) == ("executed", 1)


@pytest.mark.both_databases
def test_several_workers_share_the_work_and_do_each_piece_once(world, agent):
    sent, hooks = [], {"send": lambda run: 1 / 0}
    adopt(world, {"deduplicated": True}, **hooks)
    ids = [execute(agent)[1].json()["id"] for _ in range(6)]
    workers = [
        adopt(world, {"deduplicated": True}, send=lambda run: sent.append(run.id)) for _ in range(3)
    ]
    world.clock.advance(10)

    at_once(*(partial(world.run, each.work_once()) for each in workers))

    assert sorted(sent) == sorted(ids)


@pytest.mark.both_databases
def test_a_refusal_is_not_forgotten_when_undo_fails_once(world, agent):
    answers, undos = [None, Refuse("Declined.")], [lambda: None, lambda: 1 / 0]

    def send(run):
        if failure := answers.pop():
            raise failure

    adopt(world, {"deduplicated": True}, send=send, undo=lambda db, run: undos.pop()())
    purchase, _ = execute(agent)

    world.work(after=10)

    assert (agent.state(purchase), answers, undos) == ("failed", [None], [])


def test_a_hook_that_raises_cancelled_error_does_not_end_the_worker(world, agent):
    looks = []

    async def find(run):
        looks.append(run.id)
        if len(looks) == 1:
            raise asyncio.CancelledError
        return True

    adopt(world, send=lambda run: 1 / 0, find=find)
    purchase, _ = execute(agent)
    world.work(after=5)
    world.work(after=10)

    assert agent.state(purchase) == "executed"


def test_a_result_whose_keys_are_not_text_is_recorded(world, agent):
    adopt(world, send=lambda run: {uuid.UUID(int=0): "shipped", 7: "late"})

    result = ok(execute(agent)[1], 201)["result"]

    assert result == {"00000000-0000-0000-0000-000000000000": "shipped", "7": "late"}


@pytest.mark.parametrize("overtaken", ["the request", "a worker"])
@pytest.mark.both_databases
def test_a_first_attempt_that_a_worker_has_overtaken_sends_nothing(
    world, agent, monkeypatch, overtaken
):
    sent, stalls = [], [16]

    async def stalled(attempt, *arguments):
        if stalls:  # as if it waited for a connection for longer than its lease
            await asyncio.to_thread(world.work, after=stalls.pop())
        return await attempt(*arguments)

    def send(run):
        sent.append(run.id)
        raise Refuse("A duplicate.") if len(sent) > 1 else ConnectionError

    async def leave_to_worker(*_):
        await asyncio.to_thread(world.work, after=6)

    if overtaken == "the request":
        monkeypatch.setattr(effects, "send_now", partial(stalled, effects.send_now))
    else:
        monkeypatch.setattr(effects, "send_now", leave_to_worker)
        monkeypatch.setattr(effects, "attempt_effect", partial(stalled, effects.attempt_effect))
    adopt(world, {"deduplicated": True}, send=send, find=lambda run: bool(sent))

    assert (execute(agent)[1].json()["status"], len(sent)) == ("unconfirmed", 1)
