"""The approval's life at the server: joining, expiry, entitlement, claims and reports."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy.exc import IntegrityError

from authz_server import config as configuration
from authz_server.policy.rules import Rule
from authz_server.server import Server
from authz_server.store import waiting
from consent_ui.app import create_app
from sayso_cli.testing.stand_in import forms_on
from tests.support import configs
from tests.support.interceptors import unreachable
from tests.support.threads import until
from tests.support.wire import ABSENT, Purchase, error, ok, problem, sign, signed_by_the_api


def report(world, purchase, state, *, reporter=None, **changes):
    reporter = reporter or world.api
    claims = {"iss": reporter.id, "aud": world.issuer, "state": state, "execution_id": "ex-1"}
    claims |= {"fingerprint": purchase.proposal["fingerprint"], **changes}
    signed = sign(reporter.key, {"typ": "sayso-report+jwt"}, claims)
    return reporter.oauth("/oauth/report", report=signed)


def claim(world, purchase):
    return ok(world.api.oauth("/oauth/claim", token=purchase.token))


@pytest.mark.both_databases
def test_asking_again_joins_while_pending_approved_or_claimed(world, agent):
    purchase = agent.pending()
    early = ok(agent.ask(purchase.proposal))
    world.person("ana").decide(purchase.uri, "approve")
    purchase.token = agent.another_token(purchase)
    assert claim(world, purchase)["active"] is True
    late = agent.another_token(purchase)

    assert world.prompts() == 1
    early_token = ok(agent.poll(early))["access_token"]
    ok(agent.execute(purchase.proposal, late), 201)
    assert problem(agent.execute(purchase.proposal, early_token, key="k"))[1] == "already-executed"
    assert agent.ask(purchase.proposal).json()["reason"] == "executed"


@pytest.mark.both_databases
def test_an_approval_that_expired_unclaimed_may_be_asked_for_anew(world, agent):
    first = agent.redeemed()
    world.clock.advance(15 * 60)

    second = Purchase(first.proposal, ok(agent.ask(first.proposal)))

    assert second.request["approval_id"] != first.request["approval_id"]
    assert (agent.state(first), agent.state(second)) == ("expired", "pending")
    by_fingerprint = agent.oauth("/oauth/approval", fingerprint=first.proposal["fingerprint"])
    assert ok(by_fingerprint)["approval_id"] == second.request["approval_id"]
    assert "Lapsed" in world.person("ana").http.get(first.uri).text
    assert claim(world, first) == {"active": False, "reason": "expired"}


def test_nobody_can_approve_after_the_time_to_decide(world, agent):
    purchase = agent.pending()
    world.clock.advance(3600)

    assert world.person("ana").post(purchase, "approve").status_code == 409
    assert agent.state(purchase) == "expired"


def test_no_approval_outlives_its_revision(world, agent):
    proposal = ok(agent.propose(), 201)
    world.clock.advance(86400 - 100)
    purchase = Purchase(proposal, ok(agent.ask(proposal)))
    assert agent.status(purchase)["decide_by"] == proposal["expires_at"]

    world.person("ana").decide(purchase.uri, "approve")

    assert agent.status(purchase)["valid_until"] == proposal["expires_at"]
    world.clock.advance(100)
    assert error(agent.ask(proposal)) == (400, "invalid_authorization_details")


def test_a_requests_expiry_does_not_end_the_approval_and_it_can_still_revoke(world, agent):
    purchase = agent.pending(requested_expiry="10")
    world.work(after=60)

    assert error(agent.poll(purchase.request)) == (400, "expired_token")
    assert agent.state(purchase) == "pending"
    revoked = agent.oauth("/oauth/revoke", token=purchase.request["auth_req_id"])
    assert ok(revoked) == {"state": "revoked"}


def test_an_expired_token_still_revokes_and_no_longer_claims(world, agent):
    purchase = agent.redeemed()
    world.clock.advance(121)

    assert claim(world, purchase) == {"active": False, "reason": "token_expired"}
    assert ok(agent.oauth("/oauth/revoke", token=purchase.token)) == {"state": "revoked"}


@pytest.mark.both_databases
def test_the_database_allows_one_live_approval_for_a_fingerprint(world, agent):
    agent.pending(1), agent.pending(2)

    with pytest.raises(IntegrityError, match=r"(?i)unique"):
        world.sql(
            "server", "UPDATE approvals SET fingerprint = (SELECT min(fingerprint) FROM revisions)"
        )


@pytest.mark.both_databases
def test_a_later_revision_voids_an_earlier_one_before_any_report(world, agent):
    first = agent.approved()
    with world.intercepting("server", "/oauth/report", unreachable):
        second = ok(agent.revise(first.proposal, 2))
        third = ok(agent.revise(second, 3))

    ok(agent.ask(third))

    assert agent.state(first) == "superseded"
    assert agent.ask(second).json()["reason"] == "superseded"


LOSSES = {
    "the voter is disabled": lambda world: world.disable("ana"),
    "the voter loses the role": lambda world: world.set_roles("ana"),
    "the rule wants a passkey": lambda w: w.restart_server(
        configs.small_purchases(method="passkey")
    ),
    "the rule wants two": lambda w: w.restart_server(configs.small_purchases(count=2)),
    "the threshold drops": lambda w: w.restart_server(configs.large_above("100.00 MXN")),
    "no rule applies": lambda w: w.restart_server(configs.large_above("15000.00 USD")),
    "the API loses the type": lambda w: w.restart_server(configs.API_LOSES_PURCHASES),
}


def check_the_claim_is_refused_by_policy(world, agent, purchase):
    response = agent.execute(purchase.proposal, purchase.token)

    assert (*problem(response), response.json()["reason"]) == (409, "approval-revoked", "policy")
    assert world.api.state(purchase) == "revoked"
    assert world.nothing_was_bought()


@pytest.mark.parametrize("loss", LOSSES)
def test_entitlement_is_checked_again_at_the_token_and_at_the_claim(world, agent, loss):
    approved, redeemed = agent.approved(), agent.redeemed()
    LOSSES[loss](world)

    response = agent.poll(approved.request)

    assert (*error(response), response.json()["reason"]) == (400, "access_denied", "policy")
    status = agent.status(approved)
    assert (status["state"], status["reason"]) == ("revoked", "policy")
    check_the_claim_is_refused_by_policy(world, agent, redeemed)


@pytest.mark.both_databases
def test_a_client_that_was_disabled_since_its_token_is_refused_at_the_claim(world, agent):
    purchase = agent.redeemed()
    world.disable("restock-agent")

    check_the_claim_is_refused_by_policy(world, agent, purchase)


def test_a_change_of_policy_that_is_still_met_keeps_the_approval(world, agent):
    purchase = agent.redeemed()
    world.restart_server(configs.large_above("14000.00 MXN"))

    ok(agent.execute(purchase.proposal, purchase.token), 201)


@pytest.mark.both_databases
def test_a_pending_approval_follows_the_policy_to_its_new_approvers(world, agent):
    purchase = agent.pending()
    world.set_roles("carla", "finance")
    world.restart_server(configs.small_purchases(role="finance"))
    world.work()

    assert purchase.request["approval_id"] in world.person("carla").inbox().text
    assert world.person("ana").post(purchase, "approve").status_code == 404


@pytest.mark.both_databases
def test_a_disabled_client_is_refused_until_it_is_enabled(world, agent):
    proposal = ok(agent.propose(), 201)

    world.disable("restock-agent")
    assert error(agent.ask(proposal)) == (401, "invalid_client")
    assert error(agent.token_request(grant_type="client_credentials")) == (401, "invalid_client")
    world.disable("restock-agent", False)
    ok(agent.ask(proposal))


def test_a_claim_is_repeatable_and_answers_like_introspection(world, agent):
    purchase = agent.redeemed()
    introspected = ok(world.api.oauth("/oauth/introspect", token=purchase.token))

    answers = [claim(world, purchase) for _ in range(2)]

    assert answers == [{**introspected, "fingerprint": purchase.proposal["fingerprint"]}] * 2
    assert agent.state(purchase) == "claimed"


def test_only_a_resource_claims_or_reports_and_only_an_execution_token(world, agent):
    purchase = agent.redeemed()

    assert error(agent.oauth("/oauth/claim", token=purchase.token)) == (400, "unauthorized_client")
    assert error(report(world, purchase, "withdrawn", reporter=agent))[1] == "unauthorized_client"
    for token in ("nonsense", agent.scoped_token()):
        answer = world.api.oauth("/oauth/claim", token=token)
        assert ok(answer) == {"active": False, "reason": "invalid_token"}
    assert agent.state(purchase) == "approved"


@pytest.mark.parametrize("by", ["client", "policy"])
@pytest.mark.both_databases
def test_revoking_a_claimed_approval_stops_further_claims_and_leaves_it_claimed(world, agent, by):
    purchase = agent.redeemed()
    spare = ok(agent.ask(purchase.proposal))
    claim(world, purchase)
    if by == "client":
        answer = ok(agent.oauth("/oauth/revoke", token=purchase.token))
        assert (answer["state"], answer["stopped"]) == ("claimed", True)
    else:
        world.disable("ana")

    assert claim(world, purchase)["active"] is False
    assert error(agent.poll(spare)) == (400, "access_denied")
    assert error(agent.ask(purchase.proposal)) == (403, "access_denied")
    assert (agent.state(purchase), agent.status(purchase)["stopped"]) == ("claimed", True)
    world.work(after=10)  # the API finds that it never executed, closes the proposal and says so
    assert agent.state(purchase) == "withdrawn"


@pytest.mark.both_databases
def test_only_the_resource_ends_a_claimed_approval_whose_time_is_up(world, agent):
    purchase = agent.redeemed()
    claim(world, purchase)
    world.clock.advance(15 * 60)
    world.run(world.server.sweep())

    assert agent.state(purchase) == "claimed"
    assert agent.ask(purchase.proposal).json()["reason"] == "expired"
    world.work()
    assert agent.state(purchase) == "expired"
    assert error(agent.ask(purchase.proposal)) == (403, "access_denied")


def test_reports_in_any_order_end_in_the_same_state(world, agent):
    for states in itertools.permutations(["unconfirmed", "executed", "compensated"]):
        purchase = agent.redeemed(1)
        claim(world, purchase)

        for state in (*states, *states, "failed", "withdrawn"):
            ok(report(world, purchase, state))

        assert agent.state(purchase) == "compensated"


def test_a_report_cannot_execute_what_was_never_claimed(world, agent):
    purchase = agent.pending()

    assert ok(report(world, purchase, "executed")) == {"state": "pending"}
    assert error(report(world, purchase, "approved")) == (400, "invalid_request")


@pytest.mark.both_databases
def test_a_report_is_kept_when_no_approval_exists_yet(world, agent):
    proposal = ok(agent.propose(), 201)
    ok(agent.api("DELETE", f"/purchase-proposals/{proposal['id']}"))

    response = agent.ask(proposal)

    assert (*error(response), response.json()["reason"]) == (403, "access_denied", "withdrawn")
    assert world.prompts() == 0


def test_a_report_counts_only_for_that_resources_own_revisions(world, agent):
    world.restart_server(configs.other_resource("https://other.example"))
    other = world.client("other-agent")
    other.id = "https://other.example"
    asked, unasked = agent.pending(1), Purchase(ok(agent.propose(2), 201), {})

    for purchase in (asked, unasked):
        assert ok(report(world, purchase, "withdrawn", reporter=other)) == {}
        posing = report(world, purchase, "withdrawn", reporter=other, iss=world.resource)
        assert error(posing) == (400, "invalid_request")

    assert agent.state(asked) == "pending"
    ok(agent.ask(unasked.proposal))


def test_the_person_for_whom_an_agent_acts_cannot_vote_under_a_role_rule(world, agent):
    ana = {"iss": world.issuer, "sub": world.person_id("ana")}
    proposal = signed_by_the_api(world, agent, on_behalf_of=ana)
    assert error(agent.ask(proposal, login_hint="ana")) == (403, "access_denied")
    purchase = Purchase(proposal, ok(agent.ask(proposal)))

    assert purchase.request["approval_id"] not in world.person("ana").inbox().text
    assert world.person("ana").post(purchase, "approve").status_code == 404
    assert "Ana Torres" in world.person("bruno").decide(purchase.uri, "approve").text
    assert agent.state(purchase) == "approved"


def test_a_rule_can_ask_the_person_for_whom_an_agent_acts(world, agent):
    world.restart_server(configs.small_purchases(role=ABSENT, person="on_behalf_of"))
    assert error(agent.ask(ok(agent.propose(1), 201))) == (403, "access_denied")
    proposal = signed_by_the_api(world, agent, on_behalf_of={"iss": world.issuer, "sub": "carla"})
    purchase = Purchase(proposal, ok(agent.ask(proposal)))

    assert world.person("ana").post(purchase, "approve").status_code == 404
    assert purchase.request["approval_id"] in world.person("carla").inbox().text
    world.person("carla").decide(purchase.uri, "approve")
    assert agent.state(purchase) == "approved"


def test_a_summary_that_a_rule_cannot_test_never_falls_to_a_weaker_rule(world, agent):
    for summary in (
        {},
        {"total": None},
        {"total": "12480.00"},
        {"total": {"amount": "1.00", "currency": "USD"}},
        {"total": {"amount": "-20000.00", "currency": "MXN"}},
        {"total": {"amount": "NaN", "currency": "MXN"}},
        {"total": {"amount": "2e9", "currency": "MXN"}},
        {"total": {"amount": 20000, "currency": "MXN"}},
    ):
        response = agent.ask(signed_by_the_api(world, agent, summary=summary))

        assert response.json().get("reason") == "policy", summary
        assert error(response) == (403, "access_denied"), summary
    assert world.prompts() == 0


def test_a_malformed_revision_is_refused_even_from_its_resource(world, agent):
    for change in (
        {"format": 3},
        {"format": True},
        {"stated_by": "server"},
        {"resource": "https://other.example"},
        {"expires_at": "2020-01-01T00:00:00Z"},
        {"expires_at": "2099-13-01T00:00:00Z"},
        {"hidden": "a member that no page would show"},
        {"summary": {"text": "x" * 1024}},
        {"terms": {"fee": {"amount": 0.1, "currency": "MXN"}}},
        {"title": ""},
    ):
        response = agent.ask(signed_by_the_api(world, agent, **change))

        assert response.status_code == 400, change
        assert error(response) == (400, "invalid_authorization_details"), change


@pytest.mark.both_databases
def test_a_clients_prompts_are_rate_limited(world, agent):
    world.restart_server(configs.restock_agent(prompts_per_minute=2))
    first, _, third = agent.pending(1), agent.pending(2), ok(agent.propose(3), 201)

    response = agent.ask(third)

    assert error(response) == (429, "too_many_requests")
    ok(agent.ask(first.proposal))  # joining prompts nobody
    world.clock.advance(int(response.headers["Retry-After"]))
    ok(agent.ask(third))


def test_a_sweep_under_an_older_file_keeps_approvals_of_a_new_type(world, agent):
    purchase, newer = agent.pending(), world.settings
    world.restart_server(configs.NO_PURCHASE_TYPE)
    world.run(world.server.sweep())

    world.settings = newer
    world.restart_server()

    assert agent.state(purchase) == "pending"


def test_the_requester_cannot_vote_however_the_api_spells_their_name(world, agent):
    for name in ("ana", "Ana", " ANA"):
        proposal = signed_by_the_api(world, agent, on_behalf_of={"iss": world.issuer, "sub": name})
        purchase = Purchase(proposal, ok(agent.ask(proposal)))

        assert world.person("ana").post(purchase, "approve").status_code == 404, name
        assert agent.state(purchase) == "pending", name


@pytest.mark.parametrize(
    "older",
    [configs.NO_PURCHASE_TYPE, configs.client_renamed("restock-agent", "other")],
    ids=["type", "client"],
)
def test_a_replica_with_an_older_file_ends_no_approval_of_a_new_type_or_client(world, agent, older):
    old = configs.write(world.folder.path / "old.toml", configs.merged(world.settings, older))
    behind = Server(configuration.load(old, world.environment), world.clock)
    world.callback(lambda: world.run(behind.close()))
    world.run(behind.sweep())  # a file is the older one if a replica read it first
    purchase = agent.redeemed()

    with world.intercepting("server", "/oauth/claim", lambda _, *it: create_app(behind)(*it)):
        refused = world.api.oauth("/oauth/claim", token=purchase.token)
    world.run(behind.sweep())

    assert error(refused) == (503, "temporarily_unavailable")
    assert agent.execute(purchase.proposal, purchase.token).status_code == 201


@pytest.mark.postgresql
def test_a_claim_that_waited_for_its_lock_past_the_deadline_is_refused(world, agent):
    purchase = agent.redeemed()
    world.clock.advance(890)
    token = agent.another_token(purchase)
    with ThreadPoolExecutor(1) as pool, world.holding("SELECT 1 FROM approvals FOR UPDATE"):
        claim = pool.submit(world.api.oauth, "/oauth/claim", token=token)
        until(world.waiting_for_locks)
        world.clock.advance(11)

    assert ok(claim.result()) == {"active": False, "reason": "expired"}


def test_a_rule_that_raises_approves_nothing_and_prompts_nobody(world, agent, monkeypatch):
    monkeypatch.setattr(Rule, "matches", lambda *_: 1 / 0)

    assert error(agent.ask(ok(agent.propose(), 201))) == (500, "server_error")
    assert world.prompts() == 0


@pytest.mark.postgresql
def test_polls_that_wait_behind_a_vote_see_it_and_one_gets_the_token(world, agent, monkeypatch):
    monkeypatch.setattr(waiting, "CROWDED_SECONDS", 0)  # so that all three reach the database
    purchase, ana = agent.pending(), world.person("ana")
    form = next(it for it in forms_on(ana.http.get(purchase.uri)) if "approve" in it.decisions)

    with ThreadPoolExecutor(3) as pool, world.holding("SELECT 1 FROM approvals FOR UPDATE"):
        pool.submit(ana.http.post, purchase.uri, data=form.fields | {"decision": "approve"})
        until(lambda: world.waiting_for_locks() == 1)
        polls = [pool.submit(agent.poll, purchase.request) for _ in range(2)]
        until(lambda: world.waiting_for_locks() == 3)

    issued, refused = sorted((each.result() for each in polls), key=lambda it: it.status_code)
    assert ok(issued)["authorization_details"][0]["identifier"] == purchase.proposal["id"]
    assert error(refused) == (400, "invalid_grant")


@pytest.mark.postgresql
def test_an_execution_id_may_be_as_long_as_its_index_holds(world, agent):
    claim(world, purchase := agent.redeemed())
    letters = random.Random(1).choices(range(0x4E00, 0x9FFF), k=1000)  # of three bytes each

    too_long, longest = (
        report(world, purchase, "executed", execution_id="".join(map(chr, letters[:count])))
        for count in (1000, 682)
    )

    assert error(too_long) == (400, "invalid_request") and ok(longest) == {"state": "executed"}
