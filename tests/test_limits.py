"""The per-supplier limit: 25,000.00 MXN in any 24 hours. One box is 312.00 with tax."""

from functools import partial

from tests.support.wire import ok, problem
from tests.support.world import at_once

OVER = (422, "amount-over-limit")


def test_a_split_purchase_adds_up(agent):
    ok(agent.propose(40), 201)
    ok(agent.propose(39), 201)

    response = agent.propose(2)

    assert problem(response) == OVER
    assert response.json()["limit"] == {"amount": "25000.00", "currency": "MXN"}
    assert response.json()["remaining"] == {"amount": "352.00", "currency": "MXN"}
    ok(agent.propose(1), 201)


def test_a_purchase_split_concurrently_over_two_processes_adds_up(world, agent):
    token = agent.scoped_token()
    body = {"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 20}]}
    propose = partial(agent.api, "POST", "/purchase-proposals", token, json=body)

    with world.replica("api") as second:
        responses = at_once(*(partial(propose, via=via) for via in [None, second] * 12))

    assert [problem(each) for each in responses if each.status_code != 201] == [OVER] * 20
    assert len(world.sql("api", "SELECT id FROM sayso_proposals")) == 4


def test_each_agent_and_supplier_has_its_own_sum(world, agent):
    ok(agent.propose(80), 201)

    ok(agent.propose(70, supplier="prov-0257"), 201)
    ok(world.client("other-agent").propose(80), 201)


def test_a_revision_takes_the_place_of_the_one_before(agent):
    first = ok(agent.propose(70), 201)

    second = ok(agent.revise(first, 80))

    assert problem(agent.revise(second, 81)) == OVER
    assert ok(agent.read(first))["revision"] == 2
    assert problem(agent.propose(1)) == OVER


def test_an_executed_purchase_counts_for_24_hours(world, agent):
    purchase = agent.redeemed(41)
    ok(agent.execute(purchase.proposal, purchase.token), 201)

    world.work(after=86400 - 60)
    assert problem(agent.propose(41)) == OVER
    world.work(after=60)
    ok(agent.propose(41), 201)


def test_a_denial_gives_the_amount_back_at_once(world, agent):
    purchase = agent.pending(41)
    assert problem(agent.propose(41)) == OVER

    world.person("ana").decide(purchase.uri, "deny")

    ok(agent.propose(41), 201)


def test_a_withdrawal_gives_the_amount_back(agent):
    proposal = ok(agent.propose(80), 201)

    ok(agent.api("DELETE", f"/purchase-proposals/{proposal['id']}"))

    ok(agent.propose(80), 201)


def test_a_lapsed_approval_gives_the_amount_back_and_must_find_room_again(world, agent):
    lapsed = agent.approved(41)
    world.clock.advance(15 * 60)
    newer = ok(agent.propose(41), 201)
    world.person("ana").decide(ok(agent.ask(lapsed.proposal))["approval_uri"], "approve")
    token = agent.another_token(lapsed)

    assert problem(agent.execute(lapsed.proposal, token)) == OVER
    ok(agent.api("DELETE", f"/purchase-proposals/{newer['id']}"))
    ok(agent.execute(lapsed.proposal, token), 201)
    assert problem(agent.propose(41)) == OVER
