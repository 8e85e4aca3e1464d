"""A sign-in that fails at the provider: what is recorded, and how the person goes on."""

from urllib.parse import quote_plus

import pytest
from playwright.sync_api import expect
from starlette.responses import JSONResponse, Response

from consent_ui.signin import nonces
from tests.support import configs
from tests.support.provider import MockProvider


@pytest.fixture
def corp(world):
    return MockProvider(world)


def test_each_failure_is_recorded_with_the_providers_own_reason(world, corp, caplog):
    expired = {"error": "invalid_client", "error_description": "AADSTS7000222: Expired.\r\nTrace 1"}
    unassigned = {"error": "access_denied", "error_description": "User is not assigned."}
    for endpoint, answer, status, reason in (
        ("openid-configuration", Response(None, 404), 403, "openid-configuration answered 404"),
        ("openid-configuration", {"issuer": f"{corp.url}/"}, 403, f"the issuer '{corp.url}/'"),
        ("authorize", unassigned, 403, "access_denied: User is not assigned."),
        ("authorize", {"code": "c", "iss": "https://b.example"}, 403, "'https://b.example'"),
        ("token", JSONResponse(expired, 401), 403, "invalid_client: AADSTS7000222: Expired. Trace"),
        ("token", JSONResponse({"error": "busy"}, 503), 503, "/token answered 503: busy."),
        ("token", Response("<h1>Blocked</h1>", 403), 403, "/token answered 403."),
        ("token", JSONResponse({"error": "bad_code"}), 403, "no ID token: bad_code."),
        ("keys", {"keys": []}, 403, "not signed by the expected key"),
        ("userinfo", {"sub": "u-2"}, 403, "UserInfo is about someone else"),
    ):
        corp.answers = {endpoint: answer}
        page = corp.sign_in()

        [row] = world.audit("server", page)
        assert page.status_code == status and row["request_id"] in page.text
        assert (row["event"], row["tenant"], row["response"]) == ("sign-in", "acme", str(status))
        for record in (row["detail"], caplog.text, world.command("sign-ins").stdout):
            assert reason in record
        assert reason not in page.text
    assert not world.sql("server", "SELECT id FROM sessions")


def test_a_reason_is_bounded_inert_and_holds_no_secret(world, corp, caplog):
    token = corp.signed({})
    secrets = [corp.secret, quote_plus(corp.secret), corp.code, token.split(".")[2], "pat@corp.ex"]
    said = f"\x1b[2J\u202e\nSent {' and '.join(secrets[:3])}, {token}, pat@corp.ex " + "x " * 9999
    corp.answers["token"] = JSONResponse({"error": "no", "error_description": said}, 400)

    [row] = world.audit("server", corp.sign_in())

    assert "Sent … and … and …," in row["detail"]
    assert row["detail"].isprintable() and len(row["detail"]) < 500
    assert not [each for each in secrets if each in world.everything_stored() + caplog.text]


def test_a_provider_that_shows_no_new_sign_in_leads_back_to_the_request(world, agent, corp):
    world.restart_server(configs.small_purchases(method="reauth"))
    purchase = agent.pending()
    corp.sign_in(groups=["buyers"])
    again = f"?next={purchase.request['approval_id']}&reauth=1"

    for claims, reason in (({}, "has no 'auth_time'"), ({"auth_time": 1}, "an earlier sign-in")):
        page = corp.sign_in(again, corp.browser, groups=["buyers"], **claims)

        assert "Use a passkey instead. Your approval has not been given yet." in page.text
        assert f'href="{purchase.uri.removeprefix(world.issuer)}"' in page.text
        assert reason in world.audit("server", page)[0]["detail"]
        assert corp.browser.post(purchase, "approve").status_code == 403


def test_another_account_is_asked_for_in_the_way_that_the_provider_knows(corp):
    corp.sign_in()
    assert "prompt" not in corp.asked
    corp.sign_in("?switch=1")
    assert corp.asked["prompt"] == "login"
    corp.configure(reauth=False)
    corp.sign_in("?switch=1")
    assert corp.asked["prompt"] == "select_account"


def test_a_sign_in_that_took_too_long_keeps_its_destination(world, corp):
    http = world.visitor("pat", "unused").http
    out = http.get(f"{world.issuer}/consent/sso/corp?next=ap-1", follow_redirects=False)
    world.clock.advance(nonces.LIFETIME)

    page = http.get(out.headers["Location"])

    assert page.status_code == 403 and 'href="/consent/sso/corp?next=ap-1"' in page.text


@pytest.mark.slow
def test_cancelling_and_a_wrong_account_lose_neither_a_request_nor_a_search(
    world, agent, corp, new_page
):
    corp.configure(required_claims={"hd": "acme.example"})
    for uri in (agent.pending().uri, f"{world.issuer}/consent/history?q=boxes"):
        page, corp.answers["authorize"] = new_page(), {"error": "access_denied"}
        page.goto(uri)
        page.get_by_role("link", name="Continue with Corp").click()
        expect(page.get_by_text("did not sign you in")).to_be_visible()

        corp.answers, corp.claims = {}, {}
        page.get_by_role("link", name="Try again").click()
        expect(page.get_by_text("not set up to approve here")).to_be_visible()

        corp.claims = {"hd": "acme.example", "_claim_names": {"groups": "src1"}}
        page.get_by_role("link", name="Use another account").click()
        page.get_by_role("link", name="Continue anyway").click()
        expect(page).to_have_url(uri)


@pytest.mark.slow
def test_lapsed_roles_are_renewed_from_the_request_itself(world, agent, corp, new_page):
    corp.configure(roles_max_age="1m")
    corp.claims, page = {"groups": ["buyers"]}, new_page()
    page.goto(f"{world.issuer}/consent/sso/corp")
    world.clock.advance(61)
    page.goto(uri := agent.pending().uri)

    page.get_by_role("link", name="to renew them").click()
    page.get_by_role("link", name="Continue with Corp").click()

    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert page.url == uri


def test_a_provider_that_cannot_reauthenticate_is_not_believed_when_it_says_it_has(
    world, agent, corp
):
    world.restart_server(configs.small_purchases(method="reauth"))
    corp.configure(reauth=False)
    purchase = agent.pending(1)
    query = f"?reauth=1&next={purchase.request['approval_id']}"

    corp.sign_in(query, groups=["buyers"], auth_time=int(world.clock()))

    assert corp.browser.post(purchase, "approve").status_code == 403
    assert agent.state(purchase) == "pending"
