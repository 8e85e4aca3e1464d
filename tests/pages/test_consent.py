"""The approver's pages over HTTP: who may see, who may decide, and what cannot be forged."""

import pytest

from sayso_cli.testing.stand_in import forms_on
from tests.support import configs
from tests.support.wire import Purchase, error, ok, part_of


def needing_two(world):
    world.restart_server(configs.large_purchases(method="session"))


@pytest.mark.both_databases
def test_someone_without_the_role_or_in_another_tenant_sees_and_does_nothing(world, agent):
    purchase = agent.pending()

    for outsider in ("carla", "gil"):
        person = world.person(outsider)
        for response in (
            person.http.get(purchase.uri),
            *(person.post(purchase, decision) for decision in ("approve", "deny", "revoke")),
        ):
            assert response.status_code == 404, outsider
            assert "Shipping box" not in response.text
            [row] = world.audit("server", response)
            assert (row["outcome"], row["person_id"]) == ("not_found", world.person_id(outsider))
        assert "Shipping box" not in person.inbox().text
    assert agent.state(purchase) == "pending"


@pytest.mark.both_databases
def test_an_agents_tokens_open_no_page(world, agent):
    earlier, purchase = agent.approved(1), agent.pending(2)
    issued = ok(agent.poll(earlier.request))
    credentials = (issued["access_token"], issued["id_token"], purchase.request["auth_req_id"])
    for token in (agent.scoped_token(), *credentials):
        proof = agent.proof("POST", purchase.uri, token)
        headers = {"Authorization": f"DPoP {token}", "DPoP": proof, "Cookie": f"sayso={token}"}
        login = world.http.get(f"{world.issuer}/consent/login", headers=headers)
        form = forms_on(login)[0].fields | {"fingerprint": purchase.proposal["fingerprint"]}

        for response in (
            world.http.get(purchase.uri, headers=headers),
            world.http.post(purchase.uri, headers=headers, data={**form, "decision": "approve"}),
        ):
            assert response.status_code == 303
            assert response.headers["Location"].startswith(f"{world.issuer}/consent/login")
            assert [row["outcome"] for row in world.audit("server", response)] == ["access_denied"]
    assert agent.state(purchase) == "pending"


def test_a_forged_form_decides_nothing(world, agent):
    purchase, ana = agent.pending(), world.person("ana")

    for forgery in (
        {"csrf_token": ""},
        {"csrf_token": "é"},
        {"csrf_token": forms_on(world.person("bruno").inbox())[-1].fields["csrf_token"]},
        {"headers": {"Origin": "https://elsewhere.example"}},
        {"headers": {"Origin": "null"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ):
        assert ana.post(purchase, "approve", **forgery).status_code == 403, forgery
    assert agent.state(purchase) == "pending"


def test_signing_in_needs_our_form(world):
    form = {"username": "ana", "password": world.folder.password("ana")}

    response = world.http.post(f"{world.issuer}/consent/login", data=form)

    assert response.status_code == 403
    assert "Set-Cookie" not in response.headers


def test_a_get_decides_nothing(world, agent):
    purchase, ana = agent.pending(), world.person("ana")
    form = forms_on(ana.http.get(purchase.uri))[0].fields

    ana.http.get(purchase.uri, params={**form, "decision": "approve"})

    assert agent.state(purchase) == "pending"


@pytest.mark.both_databases
def test_a_decision_is_bound_to_the_fingerprint_that_was_shown(world, agent):
    shown, other = agent.pending(1), agent.pending(2)

    response = world.person("ana").post(other, "approve", fingerprint=shown.proposal["fingerprint"])

    assert response.status_code == 409
    assert agent.state(other) == "pending"


def test_a_stale_tab_cannot_approve_after_a_revision(world, agent):
    purchase = agent.pending()
    ok(agent.revise(purchase.proposal, 41))

    response = world.person("ana").post(purchase, "approve")

    assert response.status_code == 409
    assert "Replaced" in response.text


def test_a_rule_that_needs_a_passkey_cannot_be_met_by_a_password(world, agent):
    purchase = agent.pending(65)

    for name in ("ana", "bruno"):
        person = world.person(name)
        assert "needs a passkey" in person.http.get(purchase.uri).text
        assert person.offered(purchase.uri) == ["changes", "deny"]
        for proof in ({}, {"password": world.folder.password(name)}, {"method": "passkey"}):
            assert person.post(purchase, "approve", **proof).status_code == 403

    assert (agent.state(purchase), agent.status(purchase)["votes"]) == ("pending", 0)


def test_a_reauth_rule_takes_the_voters_own_password_again(world, agent):
    world.restart_server(configs.small_purchases(method="reauth"))
    purchase, ana = agent.pending(), world.person("ana")

    assert ana.post(purchase, "approve").status_code == 403
    assert ana.post(purchase, "approve", password=world.folder.password("bruno")).status_code == 401
    assert agent.state(purchase) == "pending"
    ana.decide(purchase.uri, "approve")
    assert part_of(ok(agent.poll(purchase.request))["id_token"])["acr"] == "urn:sayso:acr:reauth"


@pytest.mark.both_databases
def test_two_votes_come_from_two_people(world, agent):
    needing_two(world)
    purchase = agent.pending(65)

    for session in (world.person("ana"), world.person("ana"), signed_in(world, " ANA ")):
        assert "1 of 2" in session.post(purchase, "approve").text
    assert error(agent.poll(purchase.request)) == (400, "authorization_pending")
    world.person("bruno").decide(purchase.uri, "approve")

    token = ok(agent.poll(purchase.request))["access_token"]
    assert part_of(token)["sub"] == world.person_id("bruno")
    votes = world.sql("server", "SELECT * FROM votes")
    assert {(vote["role"], vote["method"], vote["fingerprint"]) for vote in votes} == {
        ("purchasing", "session", purchase.proposal["fingerprint"])
    }
    assert {vote["policy_version"] for vote in votes} == {world.config.policies["purchase"].version}


def signed_in(world, typed_name):
    visitor = world.visitor(typed_name, world.folder.password(typed_name.strip().lower()))
    assert visitor.sign_in().status_code == 200
    return visitor


def test_one_denial_ends_it(world, agent):
    needing_two(world)
    purchase = agent.pending(65)
    world.person("ana").decide(purchase.uri, "approve")

    world.person("bruno").decide(purchase.uri, "deny")

    assert world.person("bruno").post(purchase, "approve").status_code == 409
    assert agent.state(purchase) == "denied"


@pytest.mark.both_databases
def test_a_voter_who_lost_the_role_no_longer_counts_or_revokes(world, agent):
    needing_two(world)
    purchase = agent.pending(65)
    world.person("ana").decide(purchase.uri, "approve")
    world.set_roles("ana")

    world.person("bruno").decide(purchase.uri, "approve")

    assert world.person("ana").post(purchase, "revoke").status_code == 403
    assert (agent.state(purchase), agent.status(purchase)["votes"]) == ("pending", 1)


def test_a_request_that_names_one_person_is_theirs_to_approve(world, agent):
    purchase, bruno = agent.pending(login_hint="ana"), world.person("bruno")

    assert purchase.request["approval_id"] not in bruno.inbox().text
    assert bruno.offered(purchase.uri) == ["revoke"]
    assert bruno.post(purchase, "approve").status_code == 403
    assert agent.state(purchase) == "pending"


def test_the_person_named_must_be_among_several_voters_and_is_the_subject(world, agent):
    needing_two(world)
    world.set_roles("carla", "purchasing")
    purchase = agent.pending(65, login_hint="ana")
    world.person("bruno").decide(purchase.uri, "approve")

    assert world.person("carla").post(purchase, "approve").status_code == 403
    world.person("ana").decide(purchase.uri, "approve")
    assert part_of(ok(agent.poll(purchase.request))["id_token"])["sub"] == world.person_id("ana")


def test_it_is_too_late_to_revoke_what_has_run(world, agent):
    purchase = agent.redeemed()
    ok(agent.execute(purchase.proposal, purchase.token), 201)

    response = world.person("ana").post(purchase, "revoke")

    assert response.status_code == 409
    assert "too late" in response.text


@pytest.mark.both_databases
def test_wrong_passwords_are_throttled_and_name_nobody(world):
    wrong, unknown = world.visitor("ana", "wrong"), world.visitor("nobody", "wrong")
    for page in (wrong.sign_in(), unknown.sign_in()):
        assert page.status_code == 401
        assert "The username or the password is wrong." in page.text
    assert [wrong.sign_in().status_code for _ in range(10)] == [401] * 9 + [429]

    locked = world.visitor("ana").sign_in()

    assert locked.status_code == 429
    assert world.visitor("bruno").sign_in().status_code == 200
    world.clock.advance(int(locked.headers["Retry-After"]))
    assert {world.visitor("ana").sign_in().status_code for _ in range(12)} == {200}


@pytest.mark.both_databases
@pytest.mark.parametrize("ending", ["signing out", "time", "disabling"])
def test_a_session_ends(world, ending):
    ana = world.person("ana")
    cookie = {"Cookie": f"sayso={ana.http.cookies['sayso']}"}
    if ending == "signing out":
        ana.http.post(f"{world.issuer}/consent/logout", data=forms_on(ana.inbox())[-1].fields)
    elif ending == "time":
        world.clock.advance(12 * 3600)
    else:
        world.disable("ana")
        assert world.visitor("ana").sign_in().status_code == 401
        world.disable("ana", False)

    assert world.http.get(f"{world.issuer}/consent/", headers=cookie).status_code == 303


def test_signing_in_replaces_the_cookie_and_goes_only_to_our_pages(world):
    visitor = world.visitor("ana")
    login = visitor.http.get(f"{world.issuer}/consent/login")
    planted = visitor.http.cookies["sayso"]
    typed = {"username": "ana", "password": world.folder.password("ana"), "next": "//evil.example"}

    response = visitor.http.post(login.url, data=forms_on(login)[0].fields | typed)

    assert response.url == f"{world.issuer}/consent/"
    assert visitor.http.cookies["sayso"] != planted
    assert {"HttpOnly", "SameSite=lax", "Path=/consent"} <= set(
        response.history[0].headers["Set-Cookie"].split("; ")
    )


def test_behind_https_the_cookie_is_secure(world):
    world.issuer = "https://approve.example"
    world.restart_server()

    cookie = world.http.get(world.sites["server"].url + "/consent/login").headers["Set-Cookie"]

    assert cookie.startswith("__Secure-sayso=") and "; Secure" in cookie


def test_off_localhost_an_invitation_is_offered_to_a_phone_with_no_warning(world):
    invitation = world.invite("ana")
    world.issuer = "https://approve.example"
    world.restart_server()

    page = world.http.get(invitation).text

    assert "scan this" in page and "cannot reach" not in page


def test_no_page_can_be_framed_cached_or_made_to_load_anything_else(world, agent):
    purchase = agent.pending()

    for path in ("", "login", "nowhere", f"approvals/{purchase.request['approval_id']}"):
        headers = world.person("ana").inbox(path).headers
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert (headers["X-Frame-Options"], headers["Cache-Control"]) == ("DENY", "no-store")


def test_untrusted_text_is_escaped_on_every_page(world, agent):
    hostile = '"><script>alert(1)</script><a href="https://evil.example">{{7*7}}\u202e\u200b'
    world.sql("api", "UPDATE suppliers SET name = :name", name=hostile)
    proposal = ok(agent.propose(reason=hostile), 201)
    purchase = Purchase(proposal, ok(agent.ask(proposal, binding_message=hostile)))
    ana = world.person("ana")

    for page in (ana.inbox(), ana.decide(purchase.uri, "deny", hostile), ana.inbox("history")):
        assert "<script>alert" not in page.text and '<a href="https://evil' not in page.text
        assert "&lt;script&gt;" in page.text and "{{7*7}}" in page.text
        assert "\u202e" not in page.text and "\u200b" not in page.text
        assert "U+202E" in page.text and "U+200B" in page.text


def test_x_forwarded_for_does_not_evade_the_password_throttle(world):
    wrong, statuses = world.visitor("ana", "wrong"), []
    for number in range(11):
        wrong.http.headers["X-Forwarded-For"] = f"192.0.2.{number}"
        statuses.append(wrong.sign_in().status_code)

    assert statuses == [401] * 10 + [429]


@pytest.mark.both_databases
def test_a_voter_can_confirm_once_the_policy_needs_no_other(world, agent):
    needing_two(world)
    purchase = agent.pending(65)
    world.person("ana").decide(purchase.uri, "approve")
    world.restart_server(configs.large_purchases(count=1))

    world.person("ana").decide(purchase.uri, "approve")

    assert agent.state(purchase) == "approved"


def test_opening_the_servers_own_address_ends_no_session(world):
    page = world.person("ana").http.get(f"{world.issuer}/")

    assert page.url == f"{world.issuer}/consent/" and "Sign out" in page.text
