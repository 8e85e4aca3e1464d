"""P7: every attempt can be traced, and when the audit row cannot be written nothing happens."""

import logging

import pytest

from sayso.storage.audit import MAX_ANONYMOUS_PER_MINUTE
from tests.support.wire import error, ok, problem


def test_both_logs_tell_a_purchases_story(world, agent):
    purchase = agent.redeemed()
    response = agent.execute(purchase.proposal, purchase.token)

    def story(part):
        rows = world.audit(part)
        named = [row for row in rows if row["fingerprint"] == purchase.proposal["fingerprint"]]
        return {(row["event"], row["outcome"]): row for row in named}

    assert list(story("server")) == [
        *(("approval", "pending"), ("vote", "approve"), ("approval", "approved")),
        *(("token", "issued"), ("approval", "claimed"), ("approval", "executed")),
    ]
    assert list(story("api")) == [
        *(("proposal", "proposed"), ("execution", "executing"), ("execution", "executed"))
    ]
    assert story("server")["vote", "approve"]["person_id"] == world.person_id("ana")
    spent = story("api")["execution", "executing"]
    assert spent["request_id"] == response.headers["X-Request-Id"]
    assert spent["credential"] == agent.proof_key.thumbprint()
    assert spent["token_id"] == story("server")["token", "issued"]["token_id"]
    assert spent["approval_id"] == purchase.request["approval_id"]
    assert spent["idempotency_key"] == purchase.proposal["idempotency_key"]


def test_each_refusal_is_one_row_under_its_request_id(world, agent):
    purchase, thief = agent.redeemed(), world.client("other-agent")

    for part, response, outcome in (
        ("server", thief.ask(purchase.proposal), "invalid_authorization_details"),
        ("server", thief.poll(purchase.request), "invalid_grant"),
        ("server", agent.ask(client_assertion="x"), "invalid_client"),
        ("api", thief.execute(purchase.proposal, purchase.token), "invalid-token"),
        ("api", agent.propose(1000), "amount-over-limit"),
    ):
        assert [row["outcome"] for row in world.audit(part, response)] == [outcome]


def test_the_server_does_nothing_that_it_cannot_log(world, agent):
    unasked, pending, approved = ok(agent.propose(1), 201), agent.pending(2), agent.approved(3)
    redeemed, ana = agent.redeemed(4), world.person("ana")

    with world.without_table("server", "audit"):
        assert error(agent.ask(unasked)) == (503, "temporarily_unavailable")
        assert ana.post(pending, "approve").status_code == 503
        assert error(agent.poll(approved.request)) == (503, "temporarily_unavailable")
        executed = agent.execute(redeemed.proposal, redeemed.token)
        assert problem(executed) == (503, "authorization-unavailable")

    assert (world.prompts(), agent.state(pending), agent.state(redeemed)) == (
        3,
        "pending",
        "approved",
    )
    ok(agent.poll(approved.request))
    assert world.nothing_was_bought()


def test_the_api_does_nothing_that_it_cannot_log(world, agent):
    purchase = agent.redeemed()

    with world.without_table("api", "sayso_audit"):
        response = agent.execute(purchase.proposal, purchase.token)

    assert problem(response) == (503, "storage-unavailable")
    assert world.nothing_was_bought()
    ok(agent.execute(purchase.proposal, purchase.token), 201)


def test_no_secret_is_stored_or_logged(world, agent, caplog):
    caplog.set_level(logging.DEBUG, "sayso")
    caplog.set_level(logging.DEBUG, "authlib")
    purchase = agent.redeemed()
    ok(agent.execute(purchase.proposal, purchase.token), 201)
    world.visitor(world.folder.password("bruno"), "typed in the wrong box").sign_in()
    secrets = [purchase.token, purchase.request["auth_req_id"], world.folder.password("bruno")]
    secrets.append(world.person("ana").http.cookies["sayso"])

    everything = caplog.text
    for part in ("server", "api"):
        with world.engines[part].connect() as db:
            names = db.dialect.get_table_names(db)
        everything += repr([world.sql(part, f"SELECT * FROM {name}") for name in names])

    assert purchase.proposal["fingerprint"] in everything
    assert [secret for secret in secrets if secret in everything] == []


@pytest.mark.sqlite_only
def test_strangers_cannot_fill_the_log(world):
    world.clock.freeze()
    before = len(world.audit("server"))

    for _ in range(MAX_ANONYMOUS_PER_MINUTE + 20):
        world.http.post(f"{world.issuer}/oauth/token")

    assert len(world.audit("server")) - before == MAX_ANONYMOUS_PER_MINUTE


@pytest.mark.sqlite_only
def test_noise_does_not_hide_a_stolen_token(world, agent, monkeypatch):
    monkeypatch.setattr("sayso.storage.audit.MAX_ANONYMOUS_PER_MINUTE", 0)
    purchase = agent.redeemed()

    stolen = world.client("other-agent").execute(purchase.proposal, purchase.token)

    assert world.audit("api", world.http.get(f"{world.resource}/catalog")) == []
    assert [row["outcome"] for row in world.audit("api", stolen)] == ["invalid-token"]


@pytest.mark.sqlite_only
def test_every_response_has_a_request_id_of_our_making(world):
    urls = [f"{world.issuer}{path}" for path in ("/jwks.json", "/nowhere", "/consent/login")]
    urls += [f"{world.resource}{path}" for path in ("/catalog", "/nowhere")]

    ids = {
        world.http.get(u, headers={"X-Request-Id": "mine"}).headers["X-Request-Id"] for u in urls
    }

    assert len(ids) == len(urls) and "mine" not in ids
