"""A host's code and tokens at the token, introspection and revocation endpoints."""

import hashlib

import pytest

from tests.support import configs, connectors
from tests.support.connectors import HOST, REDIRECT_URI, SCOPES, Host
from tests.support.threads import at_once
from tests.support.wire import ABSENT, CIBA, Client, error, ok, part_of

INVALID_GRANT, INVALID_CLIENT = (400, "invalid_grant"), (401, "invalid_client")
INACTIVE = {"active": False}
DAY = 86400


@pytest.fixture
def host(world):
    world.restart_server(connectors.ON)
    return Host(world)


def endings(world):
    rows = world.audit("server")
    return [it["detail"] for it in rows if (it["event"], it["outcome"]) == ("connection", "ended")]


@pytest.mark.both_databases
def test_a_code_gives_a_connector_token_for_that_person_and_resource(world, host):
    response = host.redeem(code := host.code())
    host.tokens, ana = ok(response), world.person_id("ana")

    assert response.headers["Cache-Control"] == "no-store"
    assert host.tokens.keys() == {
        *("access_token", "refresh_token", "token_type", "expires_in", "scope")
    }
    assert (host.tokens["token_type"], host.tokens["expires_in"]) == ("Bearer", 3600)
    expected = {"sayso_kind": "connector", "aud": host.resource, "sub": ana, "tenant": "acme"}
    assert part_of(host.token).items() >= expected.items()
    named = {"client_id": HOST, "name": "Editor", "redirect_host": "editor.example"}
    expected |= {"active": True, "scope": " ".join(SCOPES), "executor": connectors.EXECUTOR}
    expected |= {"connection": {"id": host.connection_id, "host": named}}
    assert host.introspected().items() >= expected.items()

    rows = [it for it in world.audit("server") if it["object_id"] == host.connection_id]
    assert [(it["outcome"], it["person_id"], it["client_id"], it["tenant"]) for it in rows] == [
        (outcome, ana, HOST, "acme") for outcome in ("allowed", "issued")
    ]
    stored = world.everything_stored()
    assert not any(it in stored for it in (code, *host.tokens["refresh_token"].split(".")))


def test_a_code_is_good_only_with_its_verifier_redirect_host_resource_and_time(world, host):
    world.restart_server({"clients": {"rival": {"redirect_uris": [REDIRECT_URI]}}})
    code = host.code()
    for changes, refusal in (
        ({"code_verifier": "w" * 43}, INVALID_GRANT),
        ({"code_verifier": connectors.said_in(host.url())["code_challenge"]}, INVALID_GRANT),
        ({"code_verifier": ABSENT}, (400, "invalid_request")),
        ({"redirect_uri": REDIRECT_URI + "/"}, INVALID_GRANT),
        ({"redirect_uri": ABSENT}, INVALID_GRANT),
        ({"client_id": "rival"}, INVALID_GRANT),
        ({"client_id": "https://editor.example/client.json"}, INVALID_GRANT),
        ({"client_id": "restock-agent"}, INVALID_CLIENT),
        ({"resource": world.resource}, (400, "invalid_target")),
        ({"code": code[:-1]}, INVALID_GRANT),
    ):
        assert error(host.redeem(code, **changes)) == refusal, changes
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": host.verifier}
    by_an_agent = world.client("restock-agent").token_request(**form)
    assert error(by_an_agent) == (400, "unauthorized_client")
    ok(host.redeem(code, resource=ABSENT))

    late = host.code()
    world.clock.advance(60)
    assert error(host.redeem(late)) == INVALID_GRANT


def test_a_replayed_code_ends_the_connection_only_with_its_verifier(world, host):
    host.tokens = ok(host.redeem(code := host.code()))
    assert error(host.redeem(code, code_verifier="w" * 43)) == INVALID_GRANT
    assert host.introspected()["active"]

    assert error(host.redeem(code)) == INVALID_GRANT
    assert host.introspected() == INACTIVE
    assert error(host.refresh()) == INVALID_GRANT
    assert endings(world) == ["code-replayed"]


def test_a_refresh_token_rotates_and_is_repeated_only_within_the_grace(world, host):
    first = host.connect().tokens["refresh_token"]
    second = ok(host.refresh())["refresh_token"]
    world.clock.advance(58)
    assert ok(host.refresh(first))["refresh_token"] == second != first

    world.clock.advance(2)
    assert error(host.refresh(first)) == INVALID_GRANT
    assert error(host.refresh(second)) == INVALID_GRANT
    assert host.introspected() == INACTIVE
    assert endings(world) == ["refresh-reused"]

    older = host.connect().tokens["refresh_token"]
    ok(host.refresh())
    ok(host.refresh())
    assert error(host.refresh(older)) == INVALID_GRANT, "only the last one has a grace"
    assert host.introspected() == INACTIVE


@pytest.mark.both_databases
def test_racing_requests_redeem_a_code_once_and_never_fork_a_refresh_token(host):
    code = host.code()
    answers = at_once(*[lambda: host.redeem(code)] * 6)
    assert sorted(each.status_code for each in answers) == [200, *[400] * 5]

    host.connect()
    for _ in range(3):
        token = host.tokens["refresh_token"]
        answers = at_once(*[lambda token=token: host.refresh(token)] * 6)
        assert len({ok(each)["refresh_token"] for each in answers}) == 1
    assert host.introspected()["active"]


def test_scopes_are_narrowed_when_asked_for_and_when_the_configuration_narrows(world, host):
    asked = "catalog:read catalog:write offline_access"
    assert host.connect(scope=asked).tokens["scope"] == "catalog:read"
    assert ok(host.refresh(scope=" ".join(SCOPES)))["scope"] == "catalog:read"
    assert error(host.refresh(scope="purchase:propose")) == (400, "invalid_scope")

    assert host.connect(scope="offline_access").tokens["scope"] == " ".join(SCOPES)
    ok(host.refresh(scope="catalog:read"))
    assert host.introspected()["scope"] == "catalog:read"
    assert ok(host.refresh())["scope"] == " ".join(SCOPES)
    world.restart_server(connectors.settings(scopes=["purchase:propose", "catalog:write"]))
    assert host.introspected()["scope"] == ok(host.refresh())["scope"] == "purchase:propose"


def test_the_person_and_the_host_are_checked_at_each_use(world, host):
    def is_refused():
        code_too = error(host.redeem(code)) == INVALID_GRANT
        return code_too and host.introspected() == INACTIVE and not host.refresh().is_success

    code = host.connect().code()
    world.set_roles("ana")
    assert is_refused()
    world.set_roles("ana", "purchasing")
    world.restart_server(connectors.settings(executor="globex-agent"))
    assert is_refused()
    world.restart_server(connectors.ON)
    world.disable(HOST)
    assert host.introspected() == INACTIVE
    assert error(host.refresh()) == INVALID_CLIENT
    world.disable(HOST, False)
    ok(host.refresh())
    world.sql("server", "UPDATE people SET disabled = true")
    assert is_refused()


def test_a_token_lasts_an_hour_and_a_connection_thirty_idle_days(world, host):
    def used_at():
        return world.sql("server", "SELECT used_at FROM connections")[0]["used_at"]

    host.connect()
    opened_at = used_at()
    world.clock.advance(290)
    assert host.introspected()["active"] and used_at() == opened_at
    world.clock.advance(3000)
    assert host.introspected()["active"] and used_at() >= opened_at + 3290
    world.clock.advance(310)
    assert host.introspected() == INACTIVE

    world.work(after=30 * DAY - 600)
    ok(host.refresh())
    world.clock.advance(30 * DAY)
    assert error(host.refresh()) == INVALID_GRANT
    world.work()
    assert endings(world) == ["idle"]
    world.work(after=31 * DAY)
    assert not world.sql("server", "SELECT id FROM connections")


@pytest.mark.parametrize(
    "change",
    [
        configs.distributor(connectors=ABSENT),
        connectors.settings(redirect_hosts=["localhost"]),
        {"clients": {HOST: ABSENT}},
        {"clients": {HOST: {"redirect_uris": [REDIRECT_URI + "2"]}}},
    ],
    ids=["table", "redirect host", "host", "redirect URI"],
)
def test_what_the_configuration_drops_is_refused_at_once_and_does_not_come_back(
    world, host, change
):
    host.connect()
    world.restart_server(change)
    assert host.introspected() == INACTIVE
    world.work()
    world.restart_server(connectors.ON)
    assert error(host.refresh()) == INVALID_GRANT
    assert endings(world) == ["policy"]


def test_a_host_ends_its_own_connection_with_either_token(world, host):
    for which in ("refresh_token", "access_token"):
        token = host.connect().tokens[which]
        stranger = Host(world, "https://editor.example/client.json")
        assert ok(stranger.post("/oauth/revoke", token=token)) == {}
        assert host.introspected()["active"]
        for _ in range(2):
            assert ok(host.post("/oauth/revoke", token=token)) == {}
        assert host.introspected() == INACTIVE
    assert endings(world) == ["host", "host"]


def test_refreshes_are_limited_for_each_connection(world, host):
    host.connect()
    assert [host.refresh().status_code for _ in range(30)] == [*[200] * 29, 429]
    connectors.connect(world)
    world.clock.advance(60)
    stolen = ok(host.refresh())["refresh_token"]

    assert [host.refresh().status_code for _ in range(30)][-1] == 429
    assert error(host.refresh(stolen)) == INVALID_GRANT, "a full limit hides no reuse"
    assert host.introspected() == INACTIVE


def test_a_confidential_host_must_show_its_secret(world, host):
    secret_hash = "sha256:" + hashlib.sha256(b"s3cret").hexdigest()
    confidential = {"auth_method": "client_secret_post", "secret_hash": secret_hash}
    world.restart_server({"clients": {HOST: confidential}})
    code = host.code()
    assert error(host.redeem(code)) == INVALID_CLIENT
    assert error(host.redeem(code, client_secret="wrong")) == INVALID_CLIENT
    ok(host.redeem(code, client_secret="s3cret"))


def test_a_host_and_its_token_are_good_for_nothing_else(world, host, agent):
    keyed = {"redirect_uris": [REDIRECT_URI], "keys": ["keys/other-agent.pub.jwk"]}
    world.restart_server(configs.other_resource("https://other.example"), {"clients": {"k": keyed}})
    token, purchase = host.connect().token, agent.approved()
    form = {"token": token, "scope": "openid", "login_hint": "ana", **purchase.request}
    signing = Host(world, "k", credentials=Client(world, "k", world.key("other-agent")).credentials)
    for caller in (host, signing, Host(world, "https://editor.example/client.json")):
        for path in ("introspect", "claim", "report", "approval", "decisions"):
            assert error(caller.post(f"/oauth/{path}", **form)) == INVALID_CLIENT, path
        assert error(caller.post("/bc-authorize", **form)) == INVALID_CLIENT
        for grant in (CIBA, "client_credentials"):
            refused = caller.post("/oauth/token", grant_type=grant, **form)
            assert error(refused) == (400, "unauthorized_client")

    as_bearer = world.http.post(f"{world.issuer}/bc-authorize", headers=host.headers, data=form)
    assert error(as_bearer) == INVALID_CLIENT
    assert error(agent.ask(login_hint=ABSENT, id_token_hint=token)) == (400, "invalid_request")
    refused = {"active": False, "reason": "invalid_token"}
    assert ok(world.api.oauth("/oauth/claim", token=token)) == refused
    other = Client(world, "https://other.example", world.key("other-agent"))
    for caller in (other, agent, world.client(connectors.EXECUTOR)):
        assert ok(caller.oauth("/oauth/introspect", token=token)) == INACTIVE
        assert error(caller.oauth("/oauth/revoke", token=token)) == (400, "invalid_request")
    assert host.introspected()["active"]


def test_only_the_executor_of_the_connectors_is_told_so_in_its_token(world, host, agent):
    claim = "sayso_connector_executor"
    assert part_of(world.client(connectors.EXECUTOR).scoped_token())[claim] is True
    assert claim not in part_of(agent.scoped_token())
