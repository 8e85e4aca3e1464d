"""The page on which a person lets a host connect, and their connections on the account page."""

import pytest

from sayso_cli.testing.stand_in import forms_on
from tests.support import connectors
from tests.support.approver import words_on
from tests.support.connected import Executor
from tests.support.connectors import Host, said_in
from tests.support.provider import MockProvider
from tests.support.wire import ABSENT, ok


@pytest.fixture
def host(world):
    world.restart_server(connectors.ON)
    return Host(world)


def answer(browser, page, decision="allow", headers=None, **changes):
    form = next(each for each in forms_on(page) if "allow" in each.decisions)
    fields = form.fields | {"decision": decision, **changes}
    url = page.url.join(form.action)
    return browser.http.post(url, data=fields, headers=headers, follow_redirects=False)


def stored(world):
    return len(world.sql("server", "SELECT id FROM connections"))


def test_signing_in_leads_to_the_question_which_is_asked_every_time(world, host):
    ana, state = world.visitor("ana"), "a b&c=d/é+%"
    login = ana.http.get(host.url(state=state, resource=[host.resource] * 2))
    assert "An app wants to connect" in login.text
    page = ana.sign_in_on(login, "ana", world.folder.password("ana"))

    for words in (
        "Connect an app to Ordering system?",
        "goes to editor.example",
        "Read: Catalog catalog:read",
        "Propose, for a person to approve: Purchase purchase:propose",
        "Connecting approves nothing",
        "signed in as Ana Torres",
    ):
        assert words in words_on(page)
    assert stored(world) == 0 and "on this device" not in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert "no-store" in page.headers["Cache-Control"]
    assert "form-action 'self'" in ana.inbox().headers["Content-Security-Policy"]

    allowed = answer(ana, page)
    said = said_in(allowed.headers["Location"])
    assert (allowed.status_code, said["state"]) == (303, state)
    ok(host.redeem(said["code"]))

    again = ana.http.get(host.url(prompt="none"), follow_redirects=False)
    declined = said_in(answer(ana, again, "deny").headers["Location"])
    assert (declined["error"], stored(world)) == ("access_denied", 1)


def test_a_provider_leads_back_and_a_duplicate_person_loses_what_they_connect(world, host):
    provider, browser = MockProvider(world), world.visitor("anyone", "unused")
    login = browser.http.get(host.url(state="s" * 1024))

    page = provider.sign_in(f"?{login.url.query.decode()}", browser, groups=["buyers"])

    assert said_in(answer(browser, page).headers["Location"])["state"] == "s" * 1024

    world.command("people", "link", "ana", "--issuer", "corp", "--subject", "u-1", "--move")

    assert world.sql("server", "SELECT ended_at FROM connections")[0]["ended_at"]


def test_a_request_too_long_to_carry_through_sign_in_waits_in_its_tab(world, host):
    ana, url = world.visitor("ana"), host.url(state="/" * 1024)

    assert "in another tab" in ana.http.get(url).text
    ana.sign_in()

    assert said_in(answer(ana, ana.http.get(url)).headers["Location"])["state"] == "/" * 1024


def test_only_the_persons_own_answer_to_what_they_read_connects(world, host):
    ana = world.person("ana")
    page = ana.http.get(host.url(scope="catalog:read"))
    (switched := world.visitor("bruno")).sign_in()

    for refused, status in (
        (answer(ana, page, headers={"Origin": "https://editor.example"}), 403),
        (answer(ana, page, csrf_token="0"), 403),
        (answer(switched, page, headers={"Origin": world.issuer}), 403),
        (answer(ana, page, "yes"), 400),
        (answer(ana, page, shown=""), 409),
    ):
        assert refused.status_code == status
    whole = ana.http.get(host.url())
    world.restart_server(connectors.settings(scopes=[*connectors.SCOPES, "desk:write"]))
    changed = answer(ana, whole)
    assert "changed while" in changed.text and "desk:write" in changed.text
    assert [row["outcome"] for row in world.audit("server", changed)] == ["conflict"]
    world.set_roles("ana")
    assert "may not connect" in answer(ana, page).text
    assert stored(world) == 0


def test_a_refusal_that_cannot_be_redirected_is_explained_and_audited(world, host):
    for username, changes, words in (
        ("ana", {"client_id": ABSENT}, "incomplete or malformed"),
        ("ana", {"client_id": "restock-agent"}, "does not know the app"),
        ("ana", {"redirect_uri": "https://elsewhere.example/"}, "has not allowed"),
        ("ana", {"redirect_uri": host.redirect_uri + "x"}, "not the app's own"),
        ("ana", {"redirect_uri": host.redirect_uri + "x"}, f"{host.redirect_uri}x is not one of"),
        ("carla", {}, "Sign in as someone else"),
    ):
        page = world.person(username).http.get(host.url(**changes), follow_redirects=False)

        assert page.is_client_error and "Location" not in page.headers
        assert "The app was not connected" in page.text and words in words_on(page)
        assert [row["event"] for row in world.audit("server", page)] == ["connection"]


def test_a_connector_token_opens_no_page(world, host):
    host.connect("bruno")
    own = Executor(world).pending(host, type="cancel_delivery")
    home = f"{world.issuer}/consent"
    stolen = host.headers | {"Cookie": f"sayso={host.token}", "Origin": world.issuer}

    for url in (f"{home}/", f"{home}/account", own.uri, f"{own.uri}/receipt", host.url()):
        assert "/consent/login" in world.http.get(url, headers=stolen).headers["Location"]
    for url, form in (
        (own.uri, {"decision": "approve", "fingerprint": own.proposal["fingerprint"]}),
        (host.url(), {"decision": "allow"}),
    ):
        sent = world.http.post(url, data=form, headers=stolen)
        assert "/consent/login" in sent.headers["Location"]
    assert not world.sql("server", "SELECT * FROM votes") and stored(world) == 1


def test_a_person_sees_and_ends_their_own_connections_only(world, host):
    executor, account = Executor(world), f"{world.issuer}/consent/account"
    purchase = executor.pending(host.connect("bruno"))

    def disconnect(username):
        browser = world.person(username)
        page = browser.http.get(account)
        form = {"csrf_token": forms_on(page)[-1].fields["csrf_token"]}
        after = browser.http.post(account, data=form | {"connection": host.connection_id})
        return words_on(page) + words_on(after)

    assert "Editor" not in disconnect("ana") and host.introspected()["active"]
    seen = disconnect("bruno")
    assert "Editor (editor.example) Ordering system Connected" in seen
    assert "Disconnected: Editor (editor.example)" in seen
    assert not host.introspected()["active"]
    assert executor.standing(purchase) == ("revoked", "connection")
    assert "Editor" not in disconnect("ana")


@pytest.mark.both_databases
def test_a_link_cannot_say_that_an_open_connection_has_ended(world, host):
    account = f"{world.issuer}/consent/account"

    for named in (host.connect("bruno").connection_id, "\0", "é" * 500):
        page = world.person("bruno").http.get(account, params={"ended": named})

        assert page.status_code < 500 and "Disconnected" not in words_on(page)


def test_without_connectors_there_is_no_such_page(world):
    page = world.person("ana").http.get(Host(world).url())

    assert page.status_code == 404
    assert "form-action 'self'" in page.headers["Content-Security-Policy"]
