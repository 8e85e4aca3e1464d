"""Sessions that end or change under an open page, in real Chromium."""

import re
import secrets

import pytest
from playwright.sync_api import expect

from authz_server.directory import people
from tests.support import configs
from tests.support.browser import enrol, give_authenticator, sign_in, type_password
from tests.support.peers import node
from tests.support.ports import free_ports

pytestmark = pytest.mark.interop

REASON = "Compra 20,\nno 40"


@pytest.fixture
def page(world, new_page):
    """A page that updates itself only when the test calls `refresh`."""
    page = new_page()
    page.clock.install()
    page.clock.pause_at(world.clock() + 60)
    return page


def refresh(page):
    page.clock.run_for(4000)


def box(page):
    return page.locator("#comment")


def press(page, words, role="button"):
    page.get_by_role(role, name=re.compile(f"^{words}")).click()


def end_sessions(world):
    world.sql("server", "DELETE FROM sessions")


def sign_in_in_another_tab(page, world, username):
    """Sign in with this browser's cookies, and leave the page as it is."""
    form = {"username": username, "password": world.folder.password(username)}
    answer = page.request.post(
        f"{world.issuer}/consent/login", form=form, headers={"Origin": world.issuer}
    )
    assert answer.url == f"{world.issuer}/consent/"


def test_a_revocation_that_was_not_recorded_is_named_and_offered_again(world, agent, page):
    purchase = agent.approved()
    sign_in(page, world, "ana", purchase.uri)
    box(page).fill(REASON)
    end_sessions(world)

    press(page, "Revoke")
    expect(page.get_by_role("alert")).to_contain_text("was not recorded")
    type_password(page, world, "ana")

    expect(page.get_by_text("Your revocation was not recorded")).to_be_in_viewport()
    expect(page.locator(".good")).to_have_count(0)
    assert agent.state(purchase) == "approved"
    press(page, "Revoke it below", "link")
    press(page, "Revoke")
    expect(page.get_by_role("status")).to_contain_text("Revoked.")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert agent.status(purchase)["comment"] == REASON


def test_text_survives_whatever_happens_to_the_session_or_the_request(world, agent, page):
    purchase, urls = agent.pending(), []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, world, "ana", purchase.uri)

    box(page).fill("The session ends, and nothing is pressed")
    end_sessions(world)
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("What you typed will be there")
    type_password(page, world, "ana")
    expect(box(page)).to_have_value("The session ends, and nothing is pressed")

    box(page).fill("Approve is pressed in an old tab")
    sign_in_in_another_tab(page, world, "ana")
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("Your approval was not recorded")
    expect(box(page)).to_have_value("Approve is pressed in an old tab")

    box(page).fill("A colleague denies it as she is pressed for time")
    box(page).evaluate("box => box.setSelectionRange(2, 2)")
    world.person("bruno").decide(purchase.uri, "deny")
    refresh(page)
    expect(page.get_by_label("What you typed was not sent")).to_be_focused()
    expect(box(page)).to_have_value("A colleague denies it as she is pressed for time")
    assert box(page).evaluate("box => box.selectionStart") == 2
    assert not [url for url in urls if "pressed" in url]


def test_an_open_tab_follows_a_renewed_session_and_hides_its_text_from_others(world, agent, page):
    purchase = agent.pending()
    sign_in(page, world, "ana", purchase.uri)

    for other, name in (("bruno", "Bruno"), ("carla", "Carla")):  # only he may see the request
        box(page).fill(f"{REASON} {other}")
        sign_in_in_another_tab(page, world, other)
        refresh(page)
        expect(page.locator(".me")).to_contain_text(name)
        assert not any(each.input_value() for each in box(page).all())
        assert "Compra" not in page.content()
        sign_in_in_another_tab(page, world, "ana")
        page.reload()
        expect(box(page)).to_have_value(f"{REASON} {other}")

    token = page.locator("#sign-out [name=csrf_token]")
    old = token.input_value()
    sign_in_in_another_tab(page, world, "ana")
    refresh(page)
    expect(token).not_to_have_value(old)
    press(page, "Deny")
    expect(page.get_by_role("status")).to_contain_text("Denied.")


def test_an_old_tab_signs_out_and_in_and_the_wrong_person_switches_account(world, agent, page):
    purchase = agent.pending()
    sign_in(page, world, "carla", purchase.uri)
    expect(page.get_by_text("You are signed in as Carla")).to_be_visible()

    press(page, "Sign in as someone else", "link")
    sign_in_in_another_tab(page, world, "carla")
    type_password(page, world, "ana")
    expect(page.get_by_role("heading", level=1)).to_have_text(purchase.proposal["title"]["en"])

    sign_in_in_another_tab(page, world, "ana")
    press(page, "Sign out")
    page.wait_for_url("**/login")
    assert world.sql("server", "SELECT id FROM sessions") == []


def test_another_address_names_the_right_one_and_the_form_suits_a_phone(world, new_page):
    world.sql("server", "UPDATE people SET name = :name WHERE username = 'ana'", name="Ana " * 30)
    history = f"{world.issuer}/consent/history"
    elsewhere = f"{world.issuer.replace('localhost', '127.0.0.1')}/consent/login?next=/history"
    page = new_page()
    page.goto(elsewhere)
    expect(page.get_by_role("link", name=world.issuer)).to_have_attribute("href", history)

    page = new_page(java_script_enabled=False)
    page.goto(elsewhere)
    type_password(page, world, "ana")
    expect(page.get_by_text(f"This server's address is {world.issuer}")).to_be_visible()
    press(page, "Open the page again", "link")
    expect(page.get_by_role("button")).to_have_text(["Use a passkey", "Sign in"])
    type_password(page, world, "ana")
    page.wait_for_url(history)
    assert page.locator("header").bounding_box()["height"] < 60


@pytest.fixture(scope="module")
def corp(stage):
    """Run a provider, and yield its table of sayso.toml."""
    port, secret = free_ports(), secrets.token_urlsafe(24)
    callback = f"{stage.sites['server'].url}/consent/sso/corp/callback"
    accounts = {"dora": {"name": "Dora Lima", "groups": ["buyers"]}}
    settings = {"port": port, "secret": secret, "redirectUris": [callback], "accounts": accounts}
    with node("provider.js", settings) as output:
        assert output.readline() == "ready\n"
        yield {
            "name": "Corp",
            "issuer": f"http://localhost:{port}",
            "tenant": "acme",
            "client_id": "sayso",
            "client_secret": secret,
            "create_people": True,
            "roles": {"buyers": ["purchasing", "auditor"]},
        }


@pytest.fixture
def dora(page):
    """A page that loads nothing from elsewhere, though the provider's own page names a font."""
    page.route(lambda url: not url.startswith("http://localhost:"), lambda route: route.abort())
    return page


def sign_in_at_provider(page, *, consent=True):
    page.locator("[name=login]").fill("dora")
    page.locator("[name=password]").fill("any")
    press(page, "Sign-in")
    if consent:
        press(page, "Continue")


def test_a_search_and_a_request_are_reached_through_a_provider(world, agent, corp, dora):
    world.restart_server(providers={"corp": corp | {"roles_max_age": "5m"}})
    search, sent = f"{world.issuer}/consent/audit?q=Mar%C3%ADa+Ruiz", []
    dora.on("request", lambda request: sent.append(request.url))

    dora.goto(search)
    press(dora, "Continue with Corp", "link")
    dora.get_by_role("link", name="Cancel").click()
    press(dora, "Try again", "link")
    sign_in_at_provider(dora)
    dora.wait_for_url(search)
    assert not [url for url in sent if url.startswith(corp["issuer"]) and "Ruiz" in url]

    world.clock.advance(301)
    purchase = agent.pending()
    dora.goto(purchase.uri)
    press(dora, "Sign in through your provider to renew them", "link")
    press(dora, "Continue with Corp", "link")
    expect(dora.get_by_role("heading", level=1)).to_have_text(purchase.proposal["title"]["en"])


def test_text_survives_reauth_and_a_passkey_stands_in_for_a_provider(world, agent, corp, dora):
    world.restart_server(configs.small_purchases(method="reauth"), providers={"corp": corp})
    with world.operator() as tx:
        people.link(tx, people.by_username(tx, "ana").id, corp["issuer"], "dora")
    purchase, again = agent.pending(1), dora.get_by_role("link", name="Sign in again to approve")
    dora.goto(purchase.uri)
    press(dora, "Continue with Corp", "link")
    sign_in_at_provider(dora)

    box(dora).fill(REASON)
    again.click()
    sign_in_at_provider(dora, consent=False)
    expect(box(dora)).to_have_value(REASON)
    assert agent.state(purchase) == "pending"

    purchase = agent.pending(2)
    world.restart_server(providers={"corp": {"reauth": False}})
    dora.goto(purchase.uri)
    expect(dora.get_by_text("Corp cannot ask you to sign in again")).to_be_visible()
    expect(dora.get_by_text("Ask your administrator for an invitation")).to_be_visible()
    expect(again).to_have_count(0)

    give_authenticator(dora)
    enrol(dora, world.invite("ana"))
    dora.goto(f"{world.issuer}/consent/sso/corp?next={purchase.request['approval_id']}")
    expect(dora.get_by_text("Corp cannot ask you to sign in again")).to_be_visible()
    end_sessions(world)
    press(dora, "Approve with your passkey")
    press(dora, "Continue with Corp", "link")
    expect(dora.get_by_text("Your approval was not recorded")).to_be_visible()
    press(dora, "Approve with your passkey")
    expect(dora.get_by_text("You approved:")).to_be_visible()  # above the first, which still waits
    assert agent.state(purchase) == "approved"
