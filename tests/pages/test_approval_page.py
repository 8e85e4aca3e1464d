"""What the approval page says of other approvals, and where its form leads."""

import threading

import pytest

from consent_ui import drawing
from sayso_cli.testing.stand_in import forms_on
from tests.support import configs
from tests.support.approver import words_on
from tests.support.authenticator import enrolled
from tests.support.wire import ABSENT, Purchase, error, ok, signed_by_the_api

UPDATE = {"Sayso-Update": "1"}


def id_of(purchase):
    return purchase.request["approval_id"]


def asked(agent, proposal):
    return Purchase(proposal, ok(agent.ask(proposal)))


def revised(agent, purchase, quantity):
    return asked(agent, ok(agent.revise(purchase.proposal, quantity)))


def read(world, name, purchase, **query):
    return world.person(name).http.get(purchase.uri, params=query)


@pytest.mark.both_databases
def test_changes_are_measured_from_what_each_person_last_decided_on(world, agent):
    world.set_roles("carla", "purchasing")
    first = agent.approved(10, by="ana")
    second = revised(agent, first, 33)
    world.person("bruno").decide(second.uri, "approve")
    third = revised(agent, second, 32)

    for name, heading, before, not_before in (
        ("ana", "Changed since you approved revision 1", "3,120.00", "10,296.00"),
        ("bruno", "Changed since you approved revision 2", "10,296.00", "3,120.00"),
        ("carla", "Changed since revision 2", "10,296.00", "3,120.00"),
    ):
        page = words_on(read(world, name, third))
        assert heading in page and before in page and not_before not in page


@pytest.mark.both_databases
def test_a_lapsed_approval_says_that_the_action_ran_under_a_later_one(world, agent):
    first = agent.approved()
    world.clock.advance(3600)
    assert "Nothing was done" in read(world, "ana", first).text
    again = asked(agent, first.proposal)

    assert "the agent has asked again" in read(world, "ana", first).text
    assert "approved these same terms before" in read(world, "ana", again).text
    assert "same terms" not in read(world, "bruno", again).text
    world.person("bruno").decide(again.uri, "approve")
    ok(agent.execute(again.proposal, ok(agent.poll(again.request))["access_token"]), 201)

    page = read(world, "ana", first).text
    assert "ran under a later approval" in page and "Nothing was done" not in page
    assert f'/approvals/{id_of(again)}">See the later approval' in page


def test_a_later_approval_for_other_people_is_told_of_but_not_linked(world, agent):
    first = agent.approved()
    world.clock.advance(3600)
    assert agent.state(first) == "expired"
    world.set_roles("carla", "board")
    world.restart_server(configs.small_purchases(role="board"))
    again = asked(agent, first.proposal)

    page = read(world, "ana", first).text

    assert "the agent has asked again" in page and id_of(again) not in page


@pytest.mark.both_databases
def test_a_cancellation_links_to_what_it_reverses_for_those_who_may_see_that(world, agent):
    bought = agent.bought()
    order = {"order": bought.execution["id"]}
    cancellation = asked(agent, ok(agent.api("POST", "/cancellation-proposals", json=order), 201))

    assert f'href="/consent/approvals/{id_of(bought)}"' in read(world, "bruno", cancellation).text
    world.sql("server", "UPDATE approvals SET role = 'board' WHERE id = :id", id=id_of(bought))
    page = read(world, "bruno", cancellation).text
    assert order["order"] in page and id_of(bought) not in page


def test_the_page_names_the_signer_and_shows_no_more_time_than_there_is(world, agent):
    world.restart_server(configs.small_purchases(decide_within="3h"))
    world.clock.freeze()
    purchase = agent.pending()
    world.clock.advance(28 * 60 + 10)

    page = words_on(read(world, "ana", purchase))

    assert "2 hours, 31 minutes left" in page and "signed by Ordering system." in page


def test_one_box_goes_with_either_decision_and_only_approving_needs_the_password(world, agent):
    world.restart_server(configs.small_purchases(method="reauth"))
    approved, denied, ana = agent.pending(1), agent.pending(2), world.person("ana")
    assert read(world, "ana", approved).text.count("<textarea") == 1

    ana.press(approved.uri, "approve", comment="Dock\r\n4", password=world.folder.password("ana"))
    ana.press(denied.uri, "deny", comment="Not now", password="filled in by the browser")

    told = [agent.poll(each.request).json()["comment"] for each in (approved, denied)]
    assert told == ["Dock\n4", "Not now"]
    for purchase, comment in ((approved, "Dock 4"), (denied, "Not now")):
        assert words_on(read(world, "bruno", purchase)).count(comment) == 1


def test_a_button_leads_to_the_next_request_and_a_plain_post_does_not(world, agent):
    first, second, third, last = (agent.pending(quantity) for quantity in (1, 2, 3, 4))
    ana = world.person("ana")

    assert ana.decide(first.uri, "approve").url == first.uri
    page = ana.press(f"{second.uri}?agent={agent.id}", "deny")

    assert page.url.path.endswith(id_of(third)) and page.url.params["agent"] == agent.id
    assert "You denied: Buy 2 ×" in words_on(page)
    assert f'href="/consent/?agent={agent.id}#{id_of(third)}"' in page.text
    page = ana.press(page.url, "approve")
    assert f"{id_of(third)}?agent={agent.id}" in page.text and "Review or revoke" in page.text
    assert ana.press(third.uri, "revoke").url == third.uri
    page = ana.press(page.url, "approve")
    assert page.url.path.endswith(id_of(last)) and "Approved." in page.text
    assert "decided" not in page.url.params


def test_the_page_says_that_nothing_else_waits_only_while_that_is_so(world, agent):
    purchase, words = agent.pending(1), "Nothing else needs your decision."

    assert words in world.person("ana").press(purchase.uri, "approve").text
    assert words not in read(world, "bruno", purchase).text
    agent.pending(2)
    assert words not in read(world, "ana", purchase).text


def test_an_address_cannot_make_the_page_claim_a_decision_or_lose_one(world, agent):
    brunos, purchase = agent.approved(1, by="bruno"), agent.pending(2)

    for named in (id_of(brunos), id_of(purchase), "ap-none", "é\n"):
        page = read(world, "ana", purchase, decided=named)
        assert page.status_code == 200 and "Next request" not in page.text

    form = forms_on(page)[0].fields | {"decision": "approve"}
    answer = world.person("ana").http.post(f"{purchase.uri}?then=next&at=nonsense", data=form)
    assert (answer.status_code, agent.state(purchase)) == (400, "pending")


def test_a_customer_with_a_shop_to_go_back_to_stays(world, agent):
    own_rule = configs.small_purchases(role=ABSENT, person="on_behalf_of")
    world.restart_server(own_rule, configs.restock_agent(return_url="https://shop.example/chat"))
    for_ana = {"on_behalf_of": {"iss": world.issuer, "sub": "ana"}}
    first = asked(agent, signed_by_the_api(world, agent, **for_ana))
    other = world.client("other-agent")
    waiting = asked(other, signed_by_the_api(world, other, **for_ana))
    assert id_of(waiting) in world.person("ana").inbox().text

    page = world.person("ana").press(first.uri, "approve")

    assert page.url == first.uri and 'href="https://shop.example/chat">Go back' in page.text


def test_a_denial_that_may_have_come_too_late_does_not_move_on(world, agent):
    purchase, _, ana = agent.pending(1), agent.pending(2), world.person("ana")
    form = forms_on(ana.http.get(purchase.uri))[0].fields | {"decision": "deny"}
    world.person("bruno").decide(purchase.uri, "approve")

    world.sql("server", "UPDATE approvals SET state = 'claimed' WHERE id = :id", id=id_of(purchase))

    page = ana.http.post(f"{purchase.uri}?then=next", data=form)

    assert page.url == purchase.uri and "Stopped." in page.text


@pytest.mark.parametrize("has_approved", [True, False])
def test_a_no_that_was_not_needed_shows_how_the_request_ended(world, agent, has_approved):
    purchase, _, ana = agent.pending(1), agent.pending(2), world.person("ana")
    form = forms_on(ana.http.get(purchase.uri))[0].fields | {"decision": "deny"}
    world.person("ana" if has_approved else "bruno").decide(purchase.uri, "approve")
    world.person("bruno").decide(purchase.uri, "revoke")

    page = ana.http.post(f"{purchase.uri}?then=next", data=form)

    assert "You approved:" not in page.text
    assert page.url == purchase.uri and "Revoked" in page.text


def test_a_decision_that_is_sent_twice_reads_as_made(world, agent):
    denied, signed, ana = agent.pending(1), agent.pending(2), world.person("ana")
    signature = enrolled(world, "ana").sign_vote(signed)

    for _ in range(2):
        pages = ana.post(denied, "deny", comment="No"), ana.post(signed, "approve", **signature)

    for page, state in zip(pages, ("Denied.", "Approved."), strict=True):
        assert page.status_code == 200 and state in page.text
        assert 'role="alert">' not in page.text and "readonly>No" not in page.text


def test_pausing_the_agent_decides_nothing_and_keeps_the_comment(world, agent):
    purchase, ana = agent.pending(), world.person("ana")
    page = read(world, "ana", purchase)
    assert "Pause this agent" in page.text

    form = forms_on(page)[0].fields | {"comment": "Far too many"}
    page = ana.http.post(f"{purchase.uri}/pause?q=box", data=form)

    assert page.url == f"{purchase.uri}?q=box" and ">Far too many</textarea>" in page.text
    assert "Restock agent is paused until" in words_on(page)
    assert "Pause this agent" not in page.text and "was not recorded" not in page.text
    assert agent.state(purchase) == "pending"
    assert error(agent.ask(ok(agent.propose(2), 201))) == (429, "too_many_requests")


def test_only_a_large_revision_is_drawn_in_a_thread_and_an_update_draws_none(
    world, agent, monkeypatch
):
    large = asked(agent, signed_by_the_api(world, agent, terms={"text": "Some words\n" * 5000}))
    small, ana, threads, body = agent.pending(), world.person("ana"), [], drawing.body
    monkeypatch.setattr(
        drawing, "body", lambda *given: threads.append(threading.get_ident()) or body(*given)
    )

    pages = [ana.http.get(each.uri) for each in (small, large)]
    world.person("bruno").post(large, "deny")
    del threads[2:]
    update = ana.http.get(large.uri, headers=UPDATE)

    on_the_loop, for_large = threads
    assert for_large != on_the_loop
    assert pages[1].text.count("Some words") >= 5000
    assert "Denied." in update.text and len(update.content) < 10_000
