"""Approving several requests with one touch."""

import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import pytest

from consent_ui import totals
from consent_ui.signin import ceremonies
from sayso import Money
from sayso.formats import votes
from sayso.guard import Draft
from sayso_cli.testing.stand_in import forms_on
from tests.support import configs
from tests.support.adopter import adopt
from tests.support.approver import batch_of, results_on, words_on
from tests.support.authenticator import enrolled
from tests.support.threads import at_once, until
from tests.support.wire import ok

SMALL = configs.small_purchases(together=True)
LARGE = configs.large_purchases(together=True, count=1)
REAUTH = "urn:sayso:acr:reauth"


@pytest.fixture
def ana(world):
    world.restart_server(SMALL)
    return world.person("ana")


def boxes_on(page, marked=""):
    return re.findall(f'type="checkbox" name="(.*?)" value="[^"]*"{marked}', page.text)


def said_of(page, *purchases):
    return [results_on(page)[each] for each in batch_of(*purchases)]


def voters(world):
    return world.sql("server", "SELECT approval_id, person_id FROM votes")


def test_only_a_rule_that_says_so_gives_a_request_a_box_and_none_is_ticked(world, agent):
    small, _ = agent.pending(1), agent.pending(65)
    agent.pending(2, acr_values=REAUTH)
    assert "/together" not in world.person("ana").inbox().text

    world.restart_server(SMALL)
    world.work()

    inbox = world.person("ana").inbox()
    assert (boxes_on(inbox), boxes_on(inbox, " checked")) == (list(batch_of(small)), [])


def test_the_page_shows_each_in_full_and_its_form_approves_what_stays_ticked(world, agent, ana):
    one, three, twin, large = (agent.pending(each) for each in (1, 3, 1, 65))

    page = ana.read_together(batch_of(one, three, twin, large))

    said = words_on(page)
    assert "Ticked: 3/3 1,560.00 MXN" in said and said.count("What will happen") == 3
    assert said.count("This would do the same as no. 2.") == 1
    assert boxes_on(page, " checked")[0] == three.request["approval_id"]
    assert said_of(page, large) == ["This request must be decided on its own page."]
    fields = forms_on(page)[0].fields
    del fields[twin.request["approval_id"]]
    recounted = ana.http.post(page.url, data=fields | {"recount": "1"})
    assert "Ticked: 2/2 1,248.00 MXN" in words_on(recounted) and not voters(world)

    result = ana.http.post(page.url, data=fields)

    assert "You approved 2 of 2" in words_on(result)
    assert [agent.state(it) for it in (one, three, twin)] == ["approved", "approved", "pending"]
    rows = [it for it in world.audit("server", result.history[0]) if it["event"] == "vote"]
    assert {it["approval_id"]: it["fingerprint"] for it in rows} == batch_of(one, three)
    ok(agent.execute(one.proposal, ok(agent.poll(one.request))["access_token"]), 201)


def test_someone_elses_link_ticks_nothing_and_shows_nothing_that_is_not_ones_own(world, agent, ana):
    batch = batch_of(agent.pending(1))
    link = world.person("bruno").read_together(batch).url

    assert (boxes_on(page := ana.http.get(link)), boxes_on(page, " checked")) == (list(batch), [])
    for stranger in map(world.person, ("carla", "gil")):
        for page in (stranger.http.get(link), stranger.approve_together(batch)):
            assert "1 request is not yours" in words_on(page) and "Shipping" not in page.text
    assert not voters(world)


@pytest.mark.both_databases
def test_a_request_that_changed_after_the_page_was_drawn_fails_alone(world, agent, ana):
    expired = agent.pending(1, requested_expiry="60")
    good, replaced, denied, taken, swapped = (agent.pending(each) for each in range(2, 7))
    batch = batch_of(good, replaced, denied, taken, expired, swapped)
    batch[swapped.request["approval_id"]] = good.proposal["fingerprint"]
    successor = ok(agent.ask(ok(agent.revise(replaced.proposal, 30))))
    world.person("bruno").decide(denied.uri, "deny")
    world.person("bruno").decide(taken.uri, "approve")
    world.sql(
        "server",
        "UPDATE approvals SET deadline = 1 WHERE id = :id",
        id=expired.request["approval_id"],
    )

    result = enrolled(world, "ana").approve_together(batch)

    assert "You approved 1 of 6" in words_on(result)
    reasons = said_of(result, good, replaced, denied, expired, taken, swapped)
    assert [each.partition(".")[0] for each in reasons] == [
        "Approved",
        "Replaced",
        "Denied",
        "Expired",
        "Someone else approved it first",
        "Your approval was not recorded, and it is still waiting",
    ]
    assert ok(agent.poll(successor), 400)["error"] == "authorization_pending"
    rows = world.audit("server", result.history[0])
    refused = {it["approval_id"] for it in rows if it["outcome"] == "conflict"}
    assert refused == batch.keys() - batch_of(good).keys()
    assert "Changed since revision 1" in words_on(ana.read_together([successor["approval_id"]]))


def test_a_request_that_was_sent_back_returns_with_the_comment(world, agent, ana):
    purchase = agent.pending(40)
    world.person("bruno").post(purchase, "changes", comment="Make it 20.")
    successor = ok(agent.ask(ok(agent.revise(purchase.proposal, 20))))

    assert "Make it 20." in ana.read_together([successor["approval_id"]]).text
    assert "Changes requested by Bruno" in words_on(ana.inbox("history"))


def test_the_server_holds_each_request_to_todays_rule(world, agent, ana):
    world.restart_server(LARGE)
    small, large, reauth = agent.pending(1), agent.pending(65), agent.pending(2, acr_values=REAUTH)
    assert said_of(ana.read_together(batch_of(large)), large) == [
        "It needs a passkey, and you have none."
    ]
    passkey = enrolled(world, "ana")

    unsigned = ana.approve_together(batch_of(small, large))
    world.restart_server(configs.large_purchases(together=False))
    signed = passkey.approve_together(batch_of(large, reauth))

    assert said_of(unsigned, small, large) == [
        "Approved",
        "It needs your passkey, and is still waiting.",
    ]
    assert set(said_of(signed, large, reauth)) == {"This request must be decided on its own page."}
    assert len(voters(world)) == 1


def test_a_signature_is_good_once_and_only_for_the_batch_that_it_lists(world, agent, ana):
    world.restart_server(LARGE)
    first, second, passkey = agent.pending(65), agent.pending(2), enrolled(world, "ana")
    batch = batch_of(first)
    signed = passkey.sign("together", **batch)

    refusals = [
        ana.approve_together(batch_of(first, second), **signed),
        ana.approve_together(batch_of(second), **signed),
        ana.approve_together(dict.fromkeys(batch, second.proposal["fingerprint"]), **signed),
        ana.approve_together(batch, **passkey.sign_vote(first)),
        ana.post(first, "approve", **signed),
    ]

    assert {each.status_code for each in refusals} == {403} and not voters(world)
    assert ana.approve_together(batch, **signed).status_code == 200
    again = ana.approve_together(batch, **signed)
    assert (again.status_code, said_of(again, first)) == (403, ["You have already approved it."])


def test_a_batch_is_limited_in_number_and_in_size(world, agent, ana):
    draft = Draft(title="Big", summary={"total": Money.parse("5 MXN")}, terms={"a": "é" * 280_000})
    adopt(world, describe=lambda *_: draft)
    batch = batch_of(agent.pending(1), agent.pending(2))

    page = ana.read_together(batch)

    assert len(boxes_on(page)) == 1 and "1 more does not fit" in words_on(page)
    for sent, cause in (
        (batch, "larger than 1 MiB"),
        ({}, "No request is ticked"),
        ({f"ap-{number}": "1" for number in range(51)}, "At most 50"),
    ):
        refused = ana.approve_together(sent)
        assert (refused.status_code, cause in words_on(refused)) == (400, True)
    assert not voters(world)


def test_fifty_ticks_outlast_a_session(world, agent, ana):
    batch = batch_of(agent.pending(1), agent.pending(2))
    page = ana.read_together(batch)
    fields = forms_on(page)[0].fields | {f"ap-{number:024}": "1" for number in range(48)}
    world.sql("server", "DELETE FROM sessions")

    login = ana.http.post(page.url, data=fields)
    after_sign_in = ana.sign_in_on(login, "ana", world.folder.password("ana"))
    from_old_tab = ana.http.post(page.url, data=fields, headers={"Origin": world.issuer})

    for each in (after_sign_in, from_old_tab):
        assert set(boxes_on(each, " checked")) == set(batch)
        assert "Nothing has been approved yet" in words_on(each)
    assert not voters(world)


def test_totals_are_exact_and_a_negative_amount_hides_no_other():
    longest = f"{'9' * 18}.{'9' * 18} USD"
    amounts = ("900 EUR", "-900.00 EUR", "0.5 EUR", longest, longest)

    found = totals.by_currency(map(Money.parse, amounts))

    assert {key: each.amount for key, each in found.items()} == {
        "EUR+": Decimal("900.5"),
        "EUR-": Decimal("-900"),
        "USD+": Decimal(f"1{'9' * 18}.{'9' * 17}8"),
    }


@pytest.mark.both_databases
def test_two_batches_in_opposite_orders_give_each_request_one_vote(world, agent, ana):
    purchases = [agent.pending(each) for each in range(1, 7)]

    pages = at_once(
        partial(ana.approve_together, batch_of(*purchases)),
        partial(world.person("bruno").approve_together, batch_of(*reversed(purchases))),
    )

    counts = [re.search(r"You approved (\d) of 6", each.text)[1] for each in pages]
    assert sorted(counts) == ["0", "6"] and len(voters(world)) == 6


@pytest.mark.postgresql
def test_a_batch_and_a_colleagues_reset_do_not_deadlock(world, agent, ana):
    world.restart_server(configs.small_purchases(count=2))
    batch = batch_of(agent.pending(1), agent.pending(2))
    world.person("bruno").approve_together(batch)
    low, high = sorted(batch)
    world.sql("server", "UPDATE approvals SET deadline = deadline - 9 WHERE id = :id", id=high)

    # The reset is first in line for the low id. A batch that held the high one would block it.
    hold_low = f"SELECT 1 FROM approvals WHERE id = '{low}' FOR UPDATE"
    with ThreadPoolExecutor(2) as pool, world.holding(hold_low):
        reset = pool.submit(world.command, "people", "reset", "bruno")
        until(lambda: world.waiting_for_locks() == 1)
        result = pool.submit(ana.approve_together, dict(sorted(batch.items(), reverse=True)))
        until(lambda: world.waiting_for_locks() == 2)

    assert reset.result().exit_code == 0
    assert list(results_on(result.result()).values()) == ["Waiting for others"] * 2


@pytest.mark.postgresql
def test_two_batches_end_the_same_runs_of_denials_without_a_deadlock(world, agent, ana):
    other, bruno = world.client("other-agent"), world.person("bruno")
    for each in (agent, other):
        bruno.decide(each.pending(9).uri, "deny")
    anas, brunos = (
        batch_of(first.pending(quantity), second.pending(quantity))
        for quantity, first, second in ((1, other, agent), (2, agent, other))
    )

    # Ana is first in line for this run. Bruno would block her if he held the other one.
    hold = "SELECT 1 FROM denial_runs WHERE client_id = 'other-agent' FOR UPDATE"
    with ThreadPoolExecutor(2) as pool, world.holding(hold):
        results = [pool.submit(ana.approve_together, anas)]
        until(lambda: world.waiting_for_locks() == 1)
        results.append(pool.submit(bruno.approve_together, brunos))
        until(lambda: world.waiting_for_locks() == 2)

    assert all("You approved 2 of 2" in words_on(each.result()) for each in results)


def test_a_key_that_is_activated_during_a_batch_leaves_its_signature_verifiable(
    world, agent, monkeypatch
):
    world.restart_server(configs.small_purchases(together=True, method="passkey"))
    ana, batch = enrolled(world, "ana"), batch_of(agent.pending(1), agent.pending(2))
    verify = ceremonies.lock_passkey_and_verify
    world.folder.key("next")

    def verify_and_activate(*given):
        signed = verify(*given)
        world.reload_server(signing_keys=["keys/next.jwk", "keys/server.jwk"])
        return signed

    monkeypatch.setattr(ceremonies, "lock_passkey_and_verify", verify_and_activate)
    ana.approve_together(batch)

    for approval_id in batch:
        url = f"{world.issuer}/consent/approvals/{approval_id}/receipt"
        receipt = ana.browser.http.get(url).json()
        evidence = receipt["votes"][0]["passkey"]
        vote = votes.subject(approval_id, receipt["fingerprint"], "approve")
        assert votes.is_signed(evidence, vote, world.issuer, [evidence["public_key"]])
