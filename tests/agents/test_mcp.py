"""A guarded API over MCP: at its own /mcp with DPoP, and through `sayso mcp connect`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.agent import AsyncAgent
from tests.support.adopter import adopt
from tests.support.hosts import (
    CURRENT,
    PREVIOUS,
    bridged,
    host_of,
    problem_in,
    program,
    text_of,
    wait_for,
)
from tests.support.threads import at_once, until
from tests.support.wire import Purchase, ok, order_of, problem

revisions = pytest.mark.parametrize("revision", [CURRENT, PREVIOUS])


def over_http(world, agent, revision=CURRENT):
    from sayso.adapters.mcp import auth

    return host_of(f"{world.resource}/mcp", revision, auth=auth(agent))


def with_token(world, client, token, revision):
    def sign(request):
        proof = client.proof(request.method, str(request.url), token)
        request.headers.update({"Authorization": f"DPoP {token}", "DPoP": proof})
        return request

    import httpx2

    return host_of(f"{world.resource}/mcp", revision, auth=httpx2.FunctionAuth(sign))


@revisions
def test_the_list_follows_the_token_and_a_hidden_tool_is_refused_all_the_same(
    world, agent, revision
):
    with over_http(world, world.agent(), revision) as host:
        listed = host.tools()
        proposed = host.call("purchase_propose", order_of())
        named = {"proposal": proposed.structured_content["id"], "revision": 1}
        refusals = [host.call("purchase_execute", named), host.call("change_offer", {"sku": "x"})]
    proposal = {"authorization_details": proposed.meta["sayso/authorization_details"]}
    purchase = Purchase(proposal, ok(agent.ask(proposal)))
    world.person("ana").decide(purchase.uri, "approve")
    with with_token(
        world, agent, ok(agent.poll(purchase.request))["access_token"], revision
    ) as host:
        listed_to_execute = host.tools()
        executions = [host.call("purchase_execute", named).structured_content for _ in "ab"]

    assert {"catalog", "purchase_propose"} <= listed.keys()
    assert not listed.keys() & {"purchase_execute", "change_offer", "order_status"}
    assert [problem_in(each) for each in refusals] == ["approval-required", "insufficient-scope"]
    assert "eyJ" not in text_of(proposed) + json.dumps(proposed.structured_content)
    assert listed_to_execute.keys() == {"purchase_execute", "purchase_read"}
    assert executions[0] == executions[1] and world.orders() == [named["proposal"]]


def test_every_call_is_validated_and_a_refusal_is_a_structured_error_with_its_audit_row(world):
    world.restart_api(dpop_nonces=True)
    with over_http(world, world.agent()) as host:
        wrong = host.call("purchase_propose", order_of("40", price="1"))
        others = [host.call("no_such_tool"), host.call("purchase_read", {"proposal": 7})]
        assert host.call("catalog").structured_content["items"]

    pointers = {each["pointer"] for each in wrong.structured_content["errors"]}
    assert (problem_in(wrong), pointers) == ("invalid-request", {"/price", "/lines/0/quantity"})
    assert [problem_in(each) for each in others] == ["not-found", "invalid-request"]
    rows = [(row["event"], row["outcome"]) for row in world.audit("api")]
    assert {("purchase.propose", "invalid-request"), ("catalog.call", "ok")} <= set(rows)


def test_a_customers_session_and_a_hosts_key_reach_the_tools(world):
    args = {"day": world.a_working_day(), "period": "morning", "topic": "other"}
    with over_http(world, world.chatbot("diego")) as host:
        assert problem_in(host.call("order_status", {"order": "C-1003"})) == "not-found"
        answers = [
            host.call("request_callback", args, {"sayso/idempotency_key": "k"}) for _ in "ab"
        ]

    assert answers[0].structured_content["id"] == answers[1].structured_content["id"]


def test_the_endpoint_refuses_what_is_not_a_proven_request_of_its_own_origin(world, agent):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    accept = {"Accept": "application/json", "Content-Type": "application/json"}
    first = agent.api("POST", "/mcp", json=ping, headers=accept)

    assert first.status_code == 200
    assert problem(world.http.send(first.request)) == (401, "invalid-dpop-proof")
    assert (
        "resource_metadata" in world.http.post(f"{world.resource}/mcp").headers["WWW-Authenticate"]
    )
    elsewhere = accept | {"Origin": "https://other.example"}
    assert problem(agent.api("POST", "/mcp", json=ping, headers=elsewhere))[0] == 403
    assert problem(agent.api("GET", "/mcp"))[0] == 405
    for body in (b"", b"[]", b'{"id": 1, "id": 2}', b'{"a": "\\u0000"}', b'{"method": 7}'):
        assert agent.api("POST", "/mcp", content=body, headers=accept).status_code in (400, 422)


@pytest.mark.slow
@revisions
def test_the_bridge_drives_a_purchase_and_shows_the_model_no_secret(world, revision):
    arguments = ["-m", "sayso_cli", "mcp", "connect", "--wait", "1"]
    with host_of(program(sys.executable, arguments, world.agent_environment()), revision) as host:
        assert {"catalog", "purchase", "sayso_wait"} <= host.tools().keys() - {"change_offer"}
        pending = host.call("purchase", order_of())
        told = pending.structured_content
        assert told["binding_code"] in text_of(pending) and told["approval_uri"] in text_of(pending)

        def approve_once_it_waits():
            until(lambda: world.server.wakeups.count)
            world.person("ana").decide(told["approval_uri"], "approve")

        done, _ = at_once(lambda: wait_for(host, "purchase", pending), approve_once_it_waits)

    assert text_of(pending).startswith("Wait.") and text_of(done).startswith("Done.")
    assert "eyJ" not in pending.model_dump_json() + done.model_dump_json()
    assert (world.prompts(), len(world.orders())) == (1, 1)


@pytest.mark.both_databases
def test_a_repeated_call_joins_its_proposal_and_is_done_again_only_on_purpose(world):
    with bridged(world.agent(kind=AsyncAgent)) as host:
        calls = [
            lambda n=n: host.call("purchase", order_of(1, reason=f"Try {n}")) for n in range(4)
        ]
        [link] = {each.structured_content["approval_uri"] for each in at_once(*calls)}
        world.person("ana").decide(link, "approve")
        done, again = (host.call("purchase", order_of(1)) for _ in "ab")
        assert "nothing new" in text_of(again) and "nothing new" not in text_of(done)
        assert (world.prompts(), len(world.orders())) == (1, 1)

        on_purpose = order_of(1, sayso_repeat_after=again.structured_content["proposal_id"])
        assert {host.call("purchase", on_purpose).structured_content["status"] for _ in "ab"} == {
            "pending"
        }
        assert world.prompts() == 2


def test_a_denial_is_final_with_its_comment_and_prompts_once(world):
    with bridged(world.agent(kind=AsyncAgent)) as host:
        pending = host.call("purchase", order_of()).structured_content
        world.person("ana").decide(pending["approval_uri"], "deny", "Too many.")
        host.call("sayso_cancel", {"tool": "purchase", "proposal_id": pending["proposal_id"]})
        insisting = order_of(sayso_repeat_after=pending["proposal_id"])

        for denied in (host.call("purchase", each) for each in [order_of(), insisting] * 2):
            assert denied.is_error and text_of(denied).startswith("Stop.")
            assert '"Too many."' in text_of(denied)
        assert world.prompts() == 1
        world.clock.advance(3600)
        assert host.call("purchase", order_of()).structured_content["status"] == "pending"


def test_the_bridge_cancels_and_gives_every_failure_as_a_tool_error(world):
    with bridged(world.agent(kind=AsyncAgent)) as host:
        cancelled = wait_for(host, "purchase", host.call("purchase", order_of()), "sayso_cancel")
        failures = [
            host.call("purchase", order_of(0)),
            host.call("purchase", order_of(sayso_repeat_after="a\r\nb/")),
            host.call("change_offer", {"sku": "EMP-5521"}),
            host.call("sayso_wait", {"tool": "purchase", "proposal_id": "../catalog"}),
            host.call("sayso_wait", {"tool": 7}),
        ]
        world.sites["api"].app = None
        down = host.call("catalog")

    assert cancelled.structured_content["reason"] == "withdrawn"
    assert all(each.is_error and text_of(each).startswith("Correct") for each in failures)
    assert down.is_error and text_of(down).startswith("Stop.")


def test_a_malformed_repeat_argument_does_not_bypass_a_denial(world):
    with bridged(world.agent(kind=AsyncAgent)) as host:
        first = host.call("purchase", order_of(1)).structured_content
        world.person("ana").decide(first["approval_uri"], "deny")

        for odd in ("not applicable", "a,b", '"', 7):
            again = host.call("purchase", order_of(1, sayso_repeat_after=odd))
            assert (text_of(again)[:5], world.prompts()) == ("Stop.", 1), odd


@pytest.mark.postgresql
def test_a_repeat_that_arrives_during_the_execute_transaction_joins_it(world, agent):
    def repeat():
        return agent.api("POST", "/purchase-proposals", headers={"Prefer": "join"}, json=order_of())

    def apply(db, run):
        repeats.append(pool.submit(repeat))
        until(world.waiting_for_locks)

    adopt(world, apply=apply)
    purchase, repeats = agent.pending(), []
    world.clock.advance(700)  # longer than an ending goes on being the answer
    world.person("ana").decide(purchase.uri, "approve")
    with ThreadPoolExecutor(1) as pool:
        ok(agent.execute(purchase.proposal, agent.another_token(purchase)), 201)

    assert ok(repeats[0].result(), 201)["id"] == purchase.proposal["id"]
