"""What a guard publishes for hosts, and what it lets a connector token do."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from flask import Flask
from sqlalchemy.orm import sessionmaker
from starlette.applications import Starlette
from starlette.routing import Mount

from sayso.adapters.bridge import server
from sayso.agent.flow import Flow
from sayso.guard import Guard, Person
from sayso.guard.core import places
from sayso.guard.core.hooks import pseudonym
from sayso.guard.core.issuer_client import CONNECTORS_FRESH_FOR
from sayso.guard.flask import FlaskGuard
from sayso.guard.transports.mcp.catalogue import Catalogue
from tests.support import configs, connectors
from tests.support.adopter import Anything, adopt, describe
from tests.support.hosted import Connected, hurry, send
from tests.support.interceptors import pausing, unreachable
from tests.support.threads import until
from tests.support.wire import ok, order_of, problem

LARGE = "x" * 300_000
WELL_KNOWN = "/.well-known/oauth-protected-resource"


@pytest.fixture
def ana(world, monkeypatch):
    hurry(monkeypatch, executor_is_up=False)
    monkeypatch.setattr(server, "LONGEST_WAIT", 0)
    world.restart_server(connectors.ON)
    return Connected(world)


def test_a_running_guard_publishes_nothing_until_the_server_turns_connectors_on(world):
    mcp, metadata = f"{world.resource}/mcp", f"{world.resource}{WELL_KNOWN}/mcp"
    of_dpop = send(world, {}).headers["WWW-Authenticate"]
    assert of_dpop.startswith("DPoP algs=") and "Bearer" not in of_dpop
    for url in (metadata, f"{mcp}/queue", f"{mcp}/queue/purchase/pr-1/refusal"):
        assert problem(world.http.get(url)) == (404, "not-found")
    assert world.http.get(mcp).status_code == 405

    world.restart_server(connectors.ON)
    world.clock.advance(CONNECTORS_FRESH_FOR)

    for refused in (send(world, {}), world.http.get(mcp), world.http.delete(mcp)):
        assert refused.status_code == 401
        bearer = f'Bearer resource_metadata="{metadata}"'
        assert refused.headers["WWW-Authenticate"] == f"{bearer}, {of_dpop}"
    document = ok(world.http.get(metadata))
    assert (document["resource"], document["authorization_servers"]) == (mcp, [world.issuer])
    assert "purchase:propose" in document["scopes_supported"]
    assert "catalog:write" not in document["scopes_supported"]
    with_dpop = send(world, {"Authorization": "DPoP x"}).headers["WWW-Authenticate"]
    assert with_dpop == of_dpop.replace("DPoP ", 'DPoP error="invalid_token", ')
    ana = Connected(world)
    assert world.http.get(mcp, headers=ana.host.headers).status_code == 405
    assert problem(ana.send(Origin="https://elsewhere.example")) == (403, "origin-not-allowed")


@pytest.mark.parametrize("served", ["at the origin", "mounted", "by Flask"])
def test_under_a_prefix_the_metadata_names_the_url_that_is_typed(world, served, monkeypatch):
    hurry(monkeypatch, executor_is_up=False)
    origin, world.resource = world.resource, f"{world.resource}/agent"
    world.restart_server(connectors.ON)
    adopt(world)
    if served == "mounted":
        world.sites["api"].app = Starlette(routes=[Mount("/agent", world.guard.app)])
    if served == "by Flask":
        guard = FlaskGuard(sessions=sessionmaker(world.engines["api"]), **world.guard_settings)
        guard.action("purchase", Anything)(lambda: world.guard._runtime.actions["purchase"].hooks)
        guard.init_app(app := Flask(__name__))
        world.callback(guard.wsgi_app.stop)
        mounts = {origin: httpx.WSGITransport(app)}
        world.http = world.enter_context(httpx.Client(mounts=mounts, trust_env=False))

    named = send(world, {}).headers["WWW-Authenticate"].split('"')[1]

    assert ok(world.http.get(named))["resource"] == f"{origin}/agent/mcp"
    standard = world.http.get(f"{origin}{WELL_KNOWN}/agent/mcp")
    assert served == "mounted" or ok(standard) == ok(world.http.get(named))
    ana = Connected(world)
    assert (pending := ana.call("purchase", order_of()))["status"] == "pending"
    if served == "by Flask":  # a wait would hold a thread, which the executor may need
        assert ana.wait("purchase", pending)["status"] == "pending"
        assert [it["event"] for it in world.audit("api")].count("purchase.read") == 1


@pytest.mark.parametrize("accept_bearer_tokens", [False, True])
def test_the_token_is_good_only_at_this_resources_mcp(world, agent, ana, accept_bearer_tokens):
    world.restart_api(accept_bearer_tokens=accept_bearer_tokens)
    approved = agent.approved(by="bruno").proposal
    routes = [(it.method, it.path) for it in world.guard._routes._operations]

    assert ana.call("catalog")["items"]
    for method, path in [*routes, ("GET", "/mcp/queue")]:
        url = world.resource + path.replace("{id}", approved["id"]).replace("{order}", "1")
        refused = world.http.request(method, url, headers=ana.host.headers)
        assert problem(refused) == (401, "invalid-token") and "no connector token" in refused.text
    assert problem(agent.api("POST", "/mcp", ana.host.token, json={})) == (401, "invalid-token")
    named = {"proposal": approved["id"], "revision": 1}
    assert ana.call("purchase_execute", named)["reason"] == "not-found"
    assert world.nothing_was_bought()


def test_the_token_is_no_good_at_another_resource(world, ana):
    other = world.sites["spare"]
    world.restart_server(configs.other_resource(other.url))
    settings = {"resource": other.url, "key": world.folder.key("other-agent").private_jwk}
    sessions = sessionmaker(world.engines["api"])
    guard = Guard(issuer=world.issuer, sessions=sessions, worker=False, **settings)
    other.app = guard.app

    refused = world.http.post(f"{other.url}/mcp", headers=ana.host.headers, json={})

    assert problem(refused) == (401, "invalid-token") and "another API" in refused.text
    assert "Bearer" not in refused.headers["WWW-Authenticate"]
    guard._runtime.issuer_client.close()


def test_a_write_with_no_approval_is_not_offered_and_a_faulty_bridge_gains_nothing(
    world, ana, monkeypatch
):
    world.restart_server(connectors.settings(scopes=[*connectors.SCOPES, "catalog:write"]))
    ana, change = Connected(world), {"sku": "EMP-5521", "unit_price": "1.00"}
    before = ana.call("catalog")
    assert {"catalog", "purchase", "sayso_wait", "sayso_cancel"} <= ana.tools().keys()
    assert not ana.tools().keys() & {"change_offer", "my_orders"}
    assert ana.call("change_offer", change)["reason"] == "not-found"

    def everything(self, verb):
        return [each.declaration for each in self.operations if each.verb == verb]

    monkeypatch.setattr(Catalogue, "_offered", everything)
    monkeypatch.setattr(Flow, "_is_another", lambda *_: False)  # it tries to ask by itself
    world.restart_api()

    assert "only reads and proposes" in ana.call("change_offer", change)["detail"]
    assert ana.call("purchase", order_of())["status"] == "refused"
    assert ana.call("catalog") == before and world.prompts() == 0


def test_it_acts_for_its_own_person_whatever_the_request_says_and_the_log_names_both(world, ana):
    callers, person = [], {"iss": world.issuer, "sub": world.person_id("ana")}

    def noting(db, args, caller):
        callers.append(caller)
        return describe(db, args, caller)

    def identify(*_):
        return Person(iss=world.issuer, sub=world.person_id("bruno"), session="1")

    adopt(world, settings={"identify": identify}, describe=noting)
    ana.call("purchase", order_of())

    [caller], [row] = callers, world.sql("api", "SELECT document FROM sayso_revisions")
    revision = json.loads(row["document"])
    assert caller.client_id == revision["proposed_by"] == f"connector:{person['sub']}"
    assert caller.on_behalf_of == revision["on_behalf_of"] == person and caller.tenant == "acme"
    assert revision["executor"] == connectors.EXECUTOR
    assert revision["connection"]["host"]["name"] == "Editor"
    [proposed] = [each for each in world.audit("api") if each["outcome"] == "proposed"]
    assert (proposed["client_id"], proposed["person_id"]) == (caller.client_id, pseudonym(person))
    assert proposed["credential"] == f"connection {ana.host.connection_id} of editor"


def test_nobody_reads_or_withdraws_anothers_proposal(world, agent, ana):
    of_ana, of_agent = ana.call("purchase", order_of()), ok(agent.propose(), 201)
    bruno, executor = Connected(world, "bruno"), world.client(connectors.EXECUTOR)

    for verb in ("sayso_wait", "sayso_cancel"):
        assert bruno.wait("purchase", of_ana, verb)["reason"] == "not-found"
        assert ana.wait("purchase", {"proposal_id": of_agent["id"]}, verb)["reason"] == "not-found"
    assert bruno.call("purchase", order_of())["proposal_id"] != of_ana["proposal_id"]
    assert problem(agent.read({"id": of_ana["proposal_id"]})) == (404, "not-found")
    assert problem(agent.api("GET", "/mcp/queue")) == (403, "insufficient-scope")

    queued = ok(executor.api("GET", "/mcp/queue"))["queued"]
    assert len(queued) == 2 and queued[0]["proposal"] == of_ana["proposal_id"]
    assert of_agent["executor"] == "restock-agent"
    assert problem(executor.read(of_agent)) == (404, "not-found")
    refusal = {"fingerprint": of_agent["fingerprint"], "detail": "No."}
    refused = executor.api("POST", f"/mcp/queue/purchase/{of_agent['id']}/refusal", json=refusal)
    assert problem(refused) == (404, "not-found") and not executor.ask(of_agent).is_success
    assert problem(executor.propose())[1] == "action-refused"


def test_each_call_asks_the_server_and_an_outage_is_never_a_401(world, ana):
    assert "purchase" in ana.tools()
    with world.intercepting("server", "/oauth/introspect", unreachable):
        assert problem(ana.send()) == (503, "authorization-unavailable")

    world.restart_server(connectors.settings(scopes=["catalog:read"]))
    assert "purchase" not in ana.tools()

    ended = Connected(world)
    assert ended.tools() and ended.host.post("/oauth/revoke", token=ended.host.token).is_success
    assert problem(refused := ended.send()) == (401, "invalid-token")
    assert refused.headers["WWW-Authenticate"].startswith('Bearer error="invalid_token", res')

    world.clock.advance(3600)
    with world.intercepting("server", "/.well-known/openid-configuration", unreachable):
        assert problem(ana.send()) == (503, "authorization-unavailable")
    world.clock.advance(CONNECTORS_FRESH_FOR)
    assert problem(refused := ana.send()) == (401, "invalid-token") and "expired" in refused.text


@pytest.mark.both_databases
def test_two_connections_of_one_person_join_and_share_their_limits(world, ana):
    world.clock.freeze()
    adopt(world, {"calls_per_session": 2}, {"calls_per_minute": 5})
    again, bruno = Connected(world), Connected(world, "bruno")

    first = ana.call("purchase", order_of(1))
    assert again.call("purchase", order_of(1))["proposal_id"] == first["proposal_id"]
    assert again.call("purchase", order_of(2))["status"] == "pending"
    assert ana.call("purchase", order_of(3))["reason"] == "session-limit-reached"
    assert again.wait("purchase", first, "sayso_cancel")["reason"] == "withdrawn"
    assert problem(ana.send()) == (429, "too-many-calls")
    assert bruno.call("purchase", order_of(3))["status"] == "pending"


def test_waiting_takes_no_place_from_work_and_one_person_has_few_waits(world, ana, monkeypatch):
    monkeypatch.setattr(places, "MAX_WAITING_OF_PERSON", 1)
    pending, held = ana.call("purchase", order_of()), world.guard._runtime.places
    monkeypatch.setattr(server, "LONGEST_WAIT", 40)

    def reads():
        return [each for each in world.audit("api") if each["event"] == "purchase.read"]

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(ana.wait, "purchase", pending)
        until(reads)
        assert held.at_work.total == 0
        assert ana.wait("purchase", pending)["status"] == "pending" and not waiting.done()
        ana.wait("purchase", pending, "sayso_cancel")
        assert waiting.result()["reason"] == "withdrawn"

    which = {"tool": "purchase", "proposal_id": ana.call("purchase", order_of(2))["proposal_id"]}
    large, before = {"name": "sayso_wait", "arguments": which, "_meta": {"x": LARGE}}, len(reads())
    monkeypatch.setattr(server, "LONGEST_WAIT", 1)
    assert ok(ana.send("tools/call", large)) and len(reads()) == before + 1


def test_a_slow_server_is_asked_about_few_tokens_at_once(world, ana, monkeypatch):
    monkeypatch.setattr(places, "MAX_INTROSPECTING", 1)
    monkeypatch.setattr(places, "WAIT_FOR_PLACE", 0.05)
    world.restart_api()
    calls, meanwhile = [ana.send], []

    def call_again():
        if calls:
            meanwhile.append(calls.pop()())

    with world.intercepting("server", "/oauth/introspect", pausing(before=call_again)):
        assert ana.tools()

    assert problem(meanwhile[0]) == (503, "overloaded")


def test_bad_input_is_refused_in_words_and_proposes_nothing(world, ana):
    @world.guard.tool("find", {"properties": {"q": {"type": "string"}}}, risk="public_read")
    def find(_db, _args, _caller):
        return {}

    @world.guard.tool("search", {"properties": {"q": {}}}, risk="public_read", method="POST")
    def search(_db, _args, _caller):
        return {}

    odd = ["", "..", "a/b", "queue", "%2F", "\n", "é" * 300, "x" * 70_000, None, 7, [], {}]
    calls = [("search", {"q": LARGE}), ("find", {"q": "x" * 70_000}), ("catalog", {"x": 1})]
    for each in odd:
        calls += [("sayso_wait", {"tool": "purchase", "proposal_id": each})]
        calls += [("sayso_cancel", {"tool": each, "proposal_id": "pr-1"})]
    calls += [("purchase", order_of() | {"sayso_revises": each}) for each in ("..", 7, "pr-1")]

    for name, arguments in calls:
        assert ana.call(name, arguments)["detail"].startswith("Correct the request."), arguments
    assert not world.sql("api", "SELECT id FROM sayso_proposals")
