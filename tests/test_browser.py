"""The approver's pages in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import sign_in
from tests.support.wire import Purchase, error, ok


def test_a_purchase_is_approved_in_the_browser_and_ordered_once(world, agent, new_page):
    purchase, page = agent.pending(), new_page()

    sign_in(page, world, "ana", purchase.uri)
    expect(page.get_by_role("heading", level=1)).to_have_text(purchase.proposal["title"])
    expect(page.locator(".amount")).to_have_text("12,480.00 MXN")
    expect(page.get_by_text(purchase.request["binding_code"])).to_be_visible()
    page.get_by_role("button", name=re.compile("^Approve")).click()
    expect(page.get_by_role("status")).to_contain_text("Approved.")

    token = ok(agent.poll(purchase.request))["access_token"]
    assert ok(agent.execute(purchase.proposal, token), 201)["status"] == "executed"
    assert world.orders() == [purchase.proposal["id"]]
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Done.")


@pytest.mark.sqlite_only
def test_a_denial_from_the_inbox_carries_its_comment(world, agent, new_page):
    purchase, page = agent.pending(), new_page()

    sign_in(page, world, "bruno", f"{world.issuer}/consent/")
    page.get_by_role("link", name=re.compile("Shipping box")).click()
    page.get_by_label("Tell the agent why").fill("Compra 20, no 40")
    page.get_by_role("button", name="Deny").click()
    expect(page.get_by_role("status")).to_contain_text("Denied.")

    assert agent.poll(purchase.request).json()["comment"] == "Compra 20, no 40"


@pytest.mark.sqlite_only
def test_an_approval_is_revoked_in_the_browser(world, agent, new_page):
    purchase, page = agent.approved(), new_page()

    sign_in(page, world, "bruno", purchase.uri)
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_contain_text("Revoked.")

    assert error(agent.poll(purchase.request)) == (400, "access_denied")


@pytest.mark.sqlite_only
def test_nothing_runs_off_a_phones_screen(world, agent, new_page):
    world.sql("api", "UPDATE items SET name = :name", name="Caja" * 60)
    lines = [{"sku": "EMP-1180", "quantity": 1}] * 100
    proposal = ok(agent.propose(lines=lines, reason="W" * 1000), 201)
    purchase, page = Purchase(proposal, ok(agent.ask(proposal))), new_page()

    sign_in(page, world, "ana", purchase.uri)

    expect(page.locator("tbody tr")).to_have_count(100)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
