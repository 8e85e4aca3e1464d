"""CIBA §7. The cases marked with a number are modelled on the OpenID conformance suite's."""

import json
import re
from functools import partial

from joserfc import jwk

from authz_server.directory import people
from tests.support import configs, stock
from tests.support.stock import request_object
from tests.support.wire import ABSENT, Purchase, corrupted, error, ok, part_of, problem, sign

INVALID = (400, "invalid_request")


def signed_in(world, client, username="ana", **form):
    request = ok(client.ask(**{"login_hint": username, **form}))
    world.person(username).decide(request["approval_uri"], "approve")
    return ok(client.poll(request))


def test_an_accepted_request_gets_an_id_an_expiry_and_an_interval(agent):
    response = agent.ask(
        login_hint="ana", unknown="is skipped", binding_message="", audience="None"
    )

    request = ok(response)
    assert re.fullmatch("[A-Za-z0-9._-]{43}", request["auth_req_id"])
    assert (request["expires_in"], request["interval"]) == (3600, 2)
    assert (response.headers["Cache-Control"], response.headers["Pragma"]) == (
        "no-store",
        "no-cache",
    )


def test_requests_that_are_refused_and_prompt_nobody(world, agent):
    proposal = ok(agent.propose(), 201)
    for form, expected in (
        ({"scope": ABSENT}, INVALID),
        ({"scope": ""}, INVALID),
        ({"scope": "catalog:read"}, (400, "invalid_scope")),
        ({"scope": "openid catalog:write"}, (400, "invalid_scope")),
        ({"scope": "OPENID"}, (400, "invalid_scope")),
        ({"scope": "openid\tcatalog:read"}, (400, "invalid_scope")),
        ({"login_hint": ABSENT}, INVALID),
        ({"login_hint": "nobody", "login_hint_token": "junk"}, INVALID),  # 26
        ({"id_token_hint": "junk"}, INVALID),
        ({"login_hint": ABSENT, "login_hint_token": "junk"}, INVALID),
        ({"user_code": "1234"}, INVALID),
        *(({"requested_expiry": each}, INVALID) for each in ("0", "-1", "1.5", "abc", "٣", "1\n")),
        ({"binding_message": "承" * 201}, (400, "invalid_binding_message")),  # 9
        ({"binding_message": "two\nlines"}, (400, "invalid_binding_message")),
        ({"resource": "https://other.example"}, (400, "invalid_target")),
        ({"resource": f"{world.resource}#part"}, (400, "invalid_target")),
        ({"resource": [world.resource, "https://other.example"]}, (400, "invalid_target")),
        ({"audience": "not a URL"}, (400, "invalid_target")),
        ({"login_hint": "carla"}, (403, "access_denied")),
        ({"login_hint": "role:finance"}, (403, "access_denied")),
    ):
        assert error(agent.ask(proposal, **form)) == expected, form
    assert world.prompts() == 0


def test_a_binding_message_is_text_in_any_language(world, agent):  # 6, 9
    message = ("Pago nº 7 承認 👍 " * 20)[:199] + "."
    purchase = agent.pending(binding_message=message)

    assert message in world.person("ana").http.get(purchase.uri).text


def test_requested_expiry_is_honoured_up_to_the_time_to_decide(agent):
    assert agent.pending(1, requested_expiry="30").request["expires_in"] == 30
    assert agent.pending(2, requested_expiry="9" * 18).request["expires_in"] == 3600


def test_a_client_is_held_to_its_grants_types_and_resources(world):
    proposal = ok(stock.register(world, "a", types=[]).propose(), 201)

    assert error(world.client("a").ask(proposal)) == (400, "invalid_authorization_details")
    no_ciba = stock.register(world, "b", grants=["client_credentials"])
    for response in (no_ciba.ask(), no_ciba.poll({"auth_req_id": "x"}), world.api.ask()):
        assert error(response) == (400, "unauthorized_client")
    no_api = stock.register(world, "c", resources=[])
    response = no_api.token_request(grant_type="client_credentials", resource=world.resource)
    assert error(response) == (400, "invalid_target")


def iss_sub(issuer, subject):
    return json.dumps({"format": "iss_sub", "iss": issuer, "sub": subject})


def test_every_form_of_hint_names_the_same_person(world, agent):
    ana = world.person_id("ana")
    with world.operator() as tx:
        people.link(tx, ana, "https://idp.example/", "google-oauth2|1234")
    id_token = signed_in(world, agent)["id_token"]
    world.clock.advance(3600)  # an expired ID token is still a good hint

    for form in (
        *({"login_hint": hint} for hint in ("Ana", "ANA@acme.example", ana)),
        {"login_hint": iss_sub(world.issuer, ana)},
        {"login_hint": iss_sub(world.issuer.replace("http", "https") + "/", "ana")},
        {"login_hint": iss_sub("https://idp.example/", "google-oauth2|1234")},
        {"login_hint": ABSENT, "id_token_hint": id_token},
    ):
        assert part_of(signed_in(world, agent, **form)["id_token"])["sub"] == ana


def test_hints_that_name_nobody(world, agent):
    proposal = ok(agent.propose(), 201)
    world.disable("bruno")
    with world.operator() as tx:
        people.add(tx, "twin", tenant="acme", name="Twin", email="ana@acme.example")

    for hint in (
        *("nobody", "gil", "bruno", "ana@acme.example", "x" * 2000, "{", "role:"),
        iss_sub("https://other.example", "ana"),
        iss_sub(world.issuer, "ana")[:-1] + ', "sub": "carla"}',
    ):
        assert error(agent.ask(proposal, login_hint=hint)) == (400, "unknown_user_id"), hint
    assert world.prompts() == 0


def test_an_id_token_hint_must_be_ours_and_for_this_client(world, agent):
    issued, other = signed_in(world, agent), world.client("other-agent")
    forged = sign(agent.key, {"typ": "JWT"}, part_of(issued["id_token"]))

    for client, hint in (
        (other, issued["id_token"]),
        (agent, forged),
        (agent, issued["access_token"]),
    ):
        assert error(client.ask(login_hint=ABSENT, id_token_hint=hint)) == INVALID
    world.clock.advance(31 * 86400)
    assert error(agent.ask(login_hint=ABSENT, id_token_hint=issued["id_token"])) == INVALID


def test_a_role_hint_narrows_the_rule(world, agent):
    world.set_roles("bruno", "purchasing", "finance")
    world.set_roles("carla", "finance")
    purchase = agent.pending(login_hint="role:finance")

    assert world.person("carla").post(purchase, "approve").status_code == 404
    assert world.person("ana").post(purchase, "approve").status_code == 403
    world.person("bruno").decide(purchase.uri, "approve")
    assert agent.state(purchase) == "approved"


def test_a_request_that_joins_gets_no_subject_or_scope_that_was_not_approved(world, agent):
    purchase = agent.pending()
    for_bruno = ok(agent.ask(purchase.proposal, login_hint="bruno"))
    for hint in ("carla", "role:finance"):
        assert error(agent.ask(purchase.proposal, login_hint=hint)) == (403, "access_denied")
    world.person("ana").decide(purchase.uri, "approve")

    assert error(agent.ask(purchase.proposal, login_hint="bruno")) == (403, "access_denied")
    wider = ok(agent.ask(purchase.proposal, scope="openid catalog:read"))

    assert error(agent.poll(for_bruno)) == (400, "access_denied")
    assert ok(agent.poll(wider))["scope"] == "openid"


def test_a_plain_sign_in_gives_scopes_for_that_person_and_never_execution(world, agent):
    request = ok(agent.ask(login_hint="carla", scope="purchase:propose openid"))  # 7
    assert world.person("ana").http.get(request["approval_uri"]).status_code == 404
    page = world.person("carla").decide(request["approval_uri"], "approve")
    assert "Sign in to Restock agent" in page.text and "purchase:propose" in page.text

    issued = ok(agent.poll(request))

    token, carla = issued["access_token"], world.person_id("carla")
    assert "authorization_details" not in issued and part_of(token)["sub"] == carla
    proposal = ok(agent.propose(token=token), 201)
    revision = part_of(proposal["authorization_details"][0]["signed_revision"])["revision"]
    assert revision["on_behalf_of"] == {"iss": world.issuer, "sub": carla}
    assert problem(agent.read(proposal)) == (404, "not-found")  # it is hers, not the client's
    assert problem(agent.execute(proposal, token)) == (403, "approval-required")
    assert ok(world.api.oauth("/oauth/claim", token=token))["active"] is False
    assert error(agent.ask(login_hint="role:*")) == (400, "unknown_user_id")

    purchase = Purchase(proposal, ok(agent.ask(proposal)))
    world.person("ana").decide(purchase.uri, "approve")
    execution = ok(agent.execute(proposal, ok(agent.poll(purchase.request))["access_token"]), 201)
    assert ok(agent.execute(proposal, token), 201) == execution


def test_acr_and_amr_say_what_was_reached_and_acr_values_only_raise_it(world, agent):  # 2
    plain = signed_in(world, agent, acr_values="urn:unknown")
    raised = signed_in(world, agent, acr_values="urn:unknown urn:sayso:acr:reauth")

    for name in ("id_token", "access_token"):
        claims = [part_of(issued[name]) for issued in (plain, raised)]
        assert [each["acr"] for each in claims] == ["urn:sayso:acr:session", "urn:sayso:acr:reauth"]
        assert claims[0]["amr"] == ["pwd"] and claims[0]["auth_time"] <= claims[0]["iat"]
    assert (
        agent.status(agent.pending(65, acr_values="urn:sayso:acr:session"))["method"] == "passkey"
    )


def test_a_sign_in_that_has_yielded_its_token_is_stopped_and_not_revoked(world, agent):
    token = signed_in(world, agent)["access_token"]
    assert ok(agent.oauth("/oauth/introspect", token=token))["active"] is True

    assert ok(agent.oauth("/oauth/revoke", token=token))["state"] == "claimed"
    assert ok(agent.oauth("/oauth/introspect", token=token)) == {"active": False}


def test_a_scope_that_the_client_has_lost_is_not_issued(world, agent):
    request = ok(agent.ask(login_hint="ana", scope="openid catalog:read"))
    world.person("ana").decide(request["approval_uri"], "approve")
    world.restart_server(configs.restock_agent(scopes=["purchase:propose"]))

    assert ok(agent.poll(request))["scope"] == "openid"


def send(client, request, **form):
    return client.oauth("/bc-authorize", request=request, **form)


def test_signed_requests_that_are_accepted(world, agent):
    proposal = ok(agent.propose(), 201)
    for changes in (
        {"header": {"typ": "oauth-authz-req+jwt"}},  # 2
        {"aud": [world.issuer, "https://other.example"]},
        {"authorization_details": proposal["authorization_details"]},
    ):
        ok(send(agent, request_object(agent, **changes), client_id=agent.id))
    for expiry in ("30", 30):  # 8
        assert ok(send(agent, request_object(agent, requested_expiry=expiry)))["expires_in"] == 30


def test_a_signed_request_can_decline_to_renew_an_expired_approval(world, agent):
    details = ok(agent.propose(), 201)["authorization_details"]
    asking = partial(request_object, agent, authorization_details=details)
    world.clock.advance(ok(send(agent, asking()))["expires_in"])

    assert error(send(agent, asking(sayso_renews="none"))) == (400, "expired_token")
    assert error(send(agent, asking(), sayso_renews="none")) == INVALID
    assert world.prompts() == 1


def test_signed_requests_that_are_refused(world, agent):  # 10 to 25
    now, used = int(world.clock()), request_object(agent)
    ok(send(agent, used))
    for changes in (
        *({name: ABSENT} for name in ("aud", "iss", "exp", "iat", "nbf", "jti")),
        {"aud": "https://other.example"},
        {"iss": "other-agent"},
        {"exp": now - 3600},
        {"exp": now + 4200},
        {"nbf": now + 600},
        {"nbf": now - 4200},
        {"header": {"alg": "none"}},
        {"header": {"typ": "client-authentication+jwt"}},
        {"key": world.key("other-agent")},
        {"scope": ["openid"]},
    ):
        assert error(send(agent, request_object(agent, **changes))) == INVALID, changes
    for request in (used, corrupted(request_object(agent)), "a.b.c.d.e"):
        assert error(send(agent, request)) == INVALID
    assert error(send(agent, request_object(agent), scope="openid")) == INVALID
    assert world.prompts() == 1


def test_a_client_registered_to_sign_must_sign_and_not_with_rs256(world):  # 24, 27
    client = stock.register(world, key=jwk.RSAKey.generate_key(2048), signed_requests=True)

    def credentials():
        return {"client_assertion": client.assertion(header={"alg": "PS256"})}

    assert error(client.ask(login_hint="ana", **credentials())) == INVALID
    rs256, ps256 = (request_object(client, header={"alg": alg}) for alg in ("RS256", "PS256"))
    assert error(send(client, rs256, **credentials())) == INVALID
    ok(send(client, ps256, **credentials()))
