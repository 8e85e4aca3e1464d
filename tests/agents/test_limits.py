"""What the agent does when a response is too large, too slow, or says that its sender is busy."""

import asyncio
import gzip
import subprocess
import sys
from email.utils import formatdate
from types import SimpleNamespace

import httpx
import pytest
from starlette.responses import JSONResponse, Response, StreamingResponse

from sayso.agent import Agent, AgentError, AsyncAgent, clocks, responses
from sayso.gateway.upstreams.mcp import results
from tests.agents.test_http_client import each_kind, finish
from tests.support.wire import order_of

BUSY = {"Retry-After": "0"}


def answering(response):
    return lambda _, *asgi: response(*asgi)


def run(agent, **options):
    return finish(agent.run("purchase", order_of(), key="k", **options))


def approve(world):
    world.person("ana").decide(run(world.agent()).approval_uri, "approve")


def test_the_limit_is_above_a_gateways_largest_result_with_every_character_escaped():
    assert responses.MAX_BYTES > 6 * results.MAX_BYTES


@each_kind
def test_a_response_is_read_up_to_the_limit_and_no_further(world, monkeypatch, kind):
    agent, text = world.agent(kind=kind), "x" * 99_998
    monkeypatch.setattr(responses, "MAX_BYTES", 100_000)

    with world.intercepting("api", "/catalog", answering(JSONResponse(text))):
        assert finish(agent.call("catalog")) == text
    with (
        world.intercepting("api", "/catalog", answering(JSONResponse(text + "x"))),
        pytest.raises(AgentError, match="larger than 100000 bytes"),
    ):
        finish(agent.call("catalog"))


def test_a_tools_result_is_never_read_as_a_refusal(world):
    result = {"retryable": True, "error": "use_dpop_nonce", "clock_skew": 9}

    with world.intercepting("api", "/catalog", answering(JSONResponse(result))):
        assert world.agent().call("catalog") == result


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}), "compressed"),
        (Response("<html>"), "not JSON"),
        (Response("[" * 100_000), "not JSON"),
    ],
)
def test_a_result_that_cannot_be_read_is_an_error(world, response, cause):
    with (
        world.intercepting("api", "/catalog", answering(response)),
        pytest.raises(AgentError, match=cause),
    ):
        world.agent().call("catalog")


def test_an_execution_whose_answer_is_too_large_is_unconfirmed(world, monkeypatch):
    approve(world)
    monkeypatch.setattr(responses, "MAX_BYTES", 100_000)

    with world.intercepting("api", "/purchases", answering(JSONResponse("x" * 100_000, 201))):
        assert run(world.agent()).status == "unconfirmed"


@pytest.mark.parametrize(
    ("kind", "limit"),
    [
        (Agent, "responses.BODY_TIMEOUT"),
        (AsyncAgent, "responses.BODY_TIMEOUT"),
        (AsyncAgent, "drivers.ASYNC_TIMEOUT"),
    ],
)
def test_a_trickling_response_times_out(world, monkeypatch, kind, limit):
    async def trickle():
        for _ in range(200):
            yield b" "
            await asyncio.sleep(0.01)

    agent = world.agent(kind=kind)
    finish(agent.offers())
    monkeypatch.setattr("sayso.agent.wire.ATTEMPTS", 1)
    monkeypatch.setattr(f"sayso.agent.{limit}", 0.05)

    with (
        world.intercepting("api", "/catalog", answering(StreamingResponse(trickle()))),
        pytest.raises(AgentError, match="timed out"),
    ):
        finish(agent.call("catalog"))


def test_a_list_that_never_ends_is_an_error(world, monkeypatch):
    monkeypatch.setattr("sayso.agent.api_client.MAX_PAGES", 3)
    page = JSONResponse({"proposals": [], "more": True})

    with (
        world.intercepting("api", "/purchase-proposals", answering(page)),
        pytest.raises(AgentError, match="more than 3 pages"),
    ):
        world.agent().open_proposals("purchase")


@pytest.mark.parametrize(
    ("site", "path", "status", "body"),
    [
        ("server", "/oauth/token", 503, {"error": "temporarily_unavailable"}),
        ("server", "/bc-authorize", 429, {"error": "too_many_requests"}),
        ("server", "/bc-authorize", 503, {}),
        ("api", "/purchase-proposals", 429, {"type": "/too-many-calls", "retryable": True}),
        ("api", "/purchase-proposals", 503, {"type": "/overloaded", "retryable": True}),
    ],
)
def test_an_overload_is_tried_again_and_is_never_a_refusal(world, site, path, status, body):
    busy_for = iter([True] * 7)

    def busy(app, *asgi):
        return (JSONResponse(body, status, BUSY) if next(busy_for, False) else app)(*asgi)

    with world.intercepting(site, path, busy):
        with pytest.raises(AgentError) as raised:
            run(world.agent())
        assert raised.value.reason == "unavailable"
        assert run(world.agent()).status == "pending"


def test_a_wait_outlasts_an_overload(world, monkeypatch):
    approve(world)
    agent, busy_for = world.agent(), iter([True] * 2)
    agent.offers()  # this gets the client token, which comes from the same endpoint
    monkeypatch.setattr("sayso.agent.drivers.time", SimpleNamespace(sleep=world.clock.advance))
    refusal = JSONResponse({"error": "temporarily_unavailable"}, 503, {"Retry-After": "10"})

    def busy(app, *asgi):
        return (refusal if next(busy_for, False) else app)(*asgi)

    with world.intercepting("server", "/oauth/token", busy):
        assert run(agent, wait=60).status == "done"


@pytest.mark.parametrize(
    ("server", "api", "said"),
    [
        (300, 1, "the authorization server's clock is 300 seconds ahead of"),
        (0, -40, "the API's clock is 40 seconds behind"),
        (60, 60, "this agent's clock is 60 seconds behind"),
        (0, 2, ""),
        (100, 200, ""),
    ],
)
def test_a_clock_is_singled_out_only_if_the_other_two_agree(server, api, said):
    sentence = clocks.odd_one_out({"the authorization server": server, "the API": api})

    assert said in sentence and bool(sentence) == bool(said)


def test_a_date_header_that_makes_no_sense_is_ignored():
    def offset(date):
        return clocks.offset_of(httpx.Response(200, headers={"Date": date}), 1000)

    assert offset(formatdate(1040, usegmt=True)) == 40
    assert {offset(it) for it in ("", "soon", f"1 Jan {10**30} 00:00:00 GMT")} == {None}


@pytest.mark.slow
def test_the_agent_imports_without_what_windows_lacks():
    program = """
import os, signal, sys
import subprocess, asyncio  # the standard library itself chooses by platform
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios", "uvloop"]))
del os.fork, os.register_at_fork, os.getuid, signal.SIGHUP, signal.SIGALRM
import sayso.agent
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
