"""A revision holds 1 MiB, 32 levels deep, and a request that carries one takes little more."""

import asyncio
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from authz_server.oauth import details, endpoint, large_forms
from authz_server.store import waiting
from sayso.formats.revision import canonical
from sayso.guard import Draft
from sayso.guard.core import places
from tests.support import stock
from tests.support.adopter import adopt
from tests.support.wire import error, ok, order_of, part_of, problem, signed_by_the_api

pytestmark = pytest.mark.slow

KIB, MIB = 1024, 1024 * 1024
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
SUMMARY = {"total": {"amount": "5.00", "currency": "MXN"}}
SIGNERS = (("server", "server"), ("resource", "distributor"))
LARGE = "x" * 300 * KIB


def nested(depth):
    value = "leaf"
    for _ in range(depth):
        value = {"a": value}
    return value


def echo(db, args, caller):
    """Draft the first line as the terms."""
    return Draft(title="Write", summary=SUMMARY, terms=args.lines[0])


def signed_in(proposal):
    return part_of(proposal["authorization_details"][0]["signed_revision"])["revision"]


def room_in(agent, size):
    """Return how long a text must be for its revision to take `size` bytes."""
    return size - len(canonical(signed_in(ok(agent.propose(lines=[{"text": ""}]), 201))))


def over_mcp(agent, tool, arguments):
    call = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    headers = {"Accept": "application/json, text/event-stream"}
    return ok(agent.api("POST", "/mcp", headers=headers, json=message))["result"]


@pytest.mark.both_databases
def test_the_largest_revision_goes_from_the_agent_to_a_verified_receipt(world, agent, tmp_path):
    ran = []
    adopt(world, describe=echo, apply=lambda db, run: ran.append(run.terms))
    terms = {"deep": nested(30), "text": ""}
    terms["text"] = "x" * (room_in(agent, MIB) - len(canonical(terms)) + len('{"text":""}'))
    order = order_of(lines=[terms])

    pending = world.agent().run("purchase", order, key="k")
    assert terms["text"][:200] in world.person("ana").http.get(pending.approval_uri).text
    world.person("ana").decide(pending.approval_uri, "approve")
    done = world.agent().run("purchase", order, key="k")

    assert (done.status, ran) == ("done", [terms])
    world.command("approvals", "receipt", pending.approval_uri, "-o", tmp_path / "receipt.json")
    assert len(canonical(json.loads((tmp_path / "receipt.json").read_bytes())["revision"])) == MIB
    keys = [f"--{kind}-key={world.folder.path}/keys/{name}.pub.jwk" for kind, name in SIGNERS]
    assert world.command("verify", tmp_path / "receipt.json", *keys).exit_code == 0


def test_a_draft_takes_the_oldest_format_that_holds_it(world, agent):
    adopt(world, describe=echo)
    room = room_in(agent, 128 * KIB)

    for terms, expected in (
        ({"text": "x" * room}, 1),
        ({"text": "x" * (room + 1)}, 2),
        (nested(11), 1),
        (nested(12), 2),
    ):
        assert signed_in(ok(agent.propose(lines=[terms]), 201))["format"] == expected


def test_a_draft_past_the_limits_is_refused_with_the_cause(world, agent):
    members = {}
    adopt(world, describe=lambda *_: Draft(**{"title": "Write", "summary": SUMMARY, **members}))
    endless = {}
    endless["again"] = endless

    for changes, cause in (
        ({"terms": {"text": "x" * MIB}}, "The revision is larger than 1048576 bytes."),
        ({"terms": nested(32)}, "nested more than 32 levels"),
        ({"terms": nested(500)}, "nested more than 32 levels"),
        ({"terms": endless}, "nested more than 32 levels"),
        ({"title": "x" * 501}, "title: give text of 1 to 500 characters"),
        ({"title": {"en": "x" * 501}}, "title: give text of 1 to 500 characters"),
    ):
        members.clear()
        members.update(changes)
        response = agent.propose()
        assert problem(response) == (422, "action-refused")
        assert cause in response.json()["detail"]


def test_the_server_holds_each_format_to_its_own_limits(world, agent):
    adopt(world)
    for changes, cause in (
        ({"format": 1, "terms": {"text": "x" * 128 * KIB}}, "format 1 is larger than 131072"),
        ({"format": 1, "terms": nested(12)}, "format 1 is nested more than 12"),
        ({"format": 2, "terms": {"text": "x" * MIB}}, "larger than 1048576"),
        ({"format": 2, "terms": nested(32)}, "nested more than 32"),
    ):
        response = agent.ask(signed_by_the_api(world, agent, **changes))
        assert error(response) == (400, "invalid_authorization_details")
        assert cause in response.text


def test_a_large_revision_goes_by_mcp_a_signed_request_and_a_poll_that_repeats_it(world, agent):
    adopt(world, describe=echo)
    order = order_of(lines=[{"text": "x" * 1000 * KIB, "deep": nested(30)}])
    entries = over_mcp(agent, "purchase_propose", order)["_meta"]["sayso/authorization_details"]

    signed = stock.request_object(agent, authorization_details=entries)
    request = ok(agent.oauth("/bc-authorize", request=signed))
    poll = agent.poll(request, authorization_details=json.dumps(entries))

    assert error(poll) == (400, "authorization_pending")


def test_only_what_carries_a_revision_may_be_large(world, agent):
    adopt(world, describe=echo)
    proposal = ok(agent.propose(), 201)
    path, order = f"/purchase-proposals/{proposal['id']}", order_of(lines=[{"text": LARGE}])
    twice = f"authorization_details={LARGE}&authorization%5Fdetails=1&".encode()
    twice += "&".join(f"{name}={it}" for name, it in agent.credentials().items()).encode()

    assert ok(agent.api("PUT", path, headers={"If-Match": '"rev-1"'}, json=order))["revision"] == 2
    read = over_mcp(agent, "purchase_read", {"proposal": LARGE})
    assert "larger than 262144" in read["content"][0]["text"]
    for response, status, cause in (
        (agent.oauth("/oauth/revoke", token="t", authorization_details=LARGE), 413, "than 262144"),
        (agent.ask(proposal, binding_message=LARGE), 413, "Apart from authorization_details"),
        (agent.ask(authorization_details="[" * 100_000), 413, "87381 percent-encoded"),
        (agent.token_request(request=LARGE), 413, "Apart from authorization_details,"),
        (world.http.post(f"{world.issuer}/oauth/token", json={"a": LARGE}), 413, "than 262144"),
        (world.http.post(f"{world.issuer}/bc-authorize", content=twice, headers=FORM), 400, "once"),
        (agent.ask(authorization_details=json.dumps([{"type": LARGE}])), 400, "than 4096"),
    ):
        assert (response.status_code, cause in response.text) == (status, True)


def test_input_past_the_limits_is_refused_without_being_held(world, agent):
    def endless():
        return (b"%5B" * 20_000 for _ in range(300))  # 18 MB

    token = agent.scoped_token()
    tracemalloc.start()
    try:
        refusals = [
            *(
                world.http.post(world.issuer + path, content=endless(), headers=FORM)
                for path in ("/bc-authorize", "/oauth/token")
            ),
            *(
                agent.api("POST", path, token, content=endless(), headers=JSON)
                for path in ("/purchase-proposals", "/mcp")
            ),
        ]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert [(it.status_code, "than 2097152 bytes" in it.text) for it in refusals] == [
        (413, True)
    ] * 4
    assert peak < 12 * MIB


def test_a_large_body_holds_no_more_values_or_faults_than_are_quick_to_check(world, agent):
    adopt(world, describe=echo)

    too_many, all_wrong = (agent.propose(lines=[0] * count) for count in (131_072, 10_001))

    assert problem(too_many) == (413, "request-too-large")
    assert "more than 131072 JSON values" in too_many.text
    assert problem(all_wrong) == (422, "invalid-request")
    assert "10001 faults" in all_wrong.text


def test_the_bulk_of_a_strangers_form_is_never_decoded(world, agent, monkeypatch):
    decoded, parse_form = [], endpoint.parse_form

    def counting(raw, **options):
        decoded.append(len(raw))
        return parse_form(raw, **options)

    monkeypatch.setattr(endpoint, "parse_form", counting)

    refused = agent.ask(authorization_details=LARGE, client_assertion="a.b.c")

    assert error(refused) == (401, "invalid_client")
    assert 0 < max(decoded) < KIB


def while_held(slow, wrapped, meanwhile):
    """Call `slow`, hold it in the function that `wrapped` installs, and return both results."""
    entered, release = threading.Event(), threading.Event()

    def hold():
        if not entered.is_set():
            entered.set()
            assert release.wait(20)

    wrapped(hold)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(slow)
        try:
            assert entered.wait(20)
            others = meanwhile()
        finally:
            release.set()
        return first.result(), others


def test_the_server_reads_one_large_ask_at_a_time_and_answers_others_meanwhile(
    world, agent, monkeypatch
):
    adopt(world, describe=echo)
    small, large = ok(agent.propose(), 201), ok(agent.propose(lines=[{"text": LARGE}]), 201)
    read = details.read
    monkeypatch.setattr(waiting, "PLACE_SECONDS", 0.05)

    first, (second, other) = while_held(
        lambda: agent.ask(large),
        lambda hold: monkeypatch.setattr(details, "read", lambda *it: hold() or read(*it)),
        lambda: (agent.ask(large), agent.ask(small)),
    )

    assert (first.status_code, other.status_code) == (200, 200)
    assert error(second) == (503, "temporarily_unavailable")


@pytest.mark.postgresql  # on SQLite, a `describe` that waits holds the one write lock
def test_a_client_has_one_large_proposal_at_work_and_delays_no_other(world, agent, monkeypatch):
    monkeypatch.setattr(places, "WAIT_FOR_PLACE", 0.05)
    lines, neighbour = [{"text": LARGE}], world.client("other-agent")

    first, (second, small, neighbours) = while_held(
        lambda: agent.propose(lines=lines),
        lambda hold: adopt(world, describe=lambda *it: hold() or echo(*it)),
        lambda: (agent.propose(lines=lines), agent.propose(), neighbour.propose(lines=lines)),
    )

    assert [each.status_code for each in (first, small, neighbours)] == [201] * 3
    assert problem(second) == (503, "overloaded")
    assert agent.propose(lines=lines).status_code == 201


def test_the_reader_rests_in_proportion_to_its_work(monkeypatch):
    used, rested = iter([10.0, 10.5, 11.0, 11.0]), []
    clocks = SimpleNamespace(monotonic=lambda: 100.0, thread_time=lambda: next(used))

    async def rest(seconds):
        rested.append(max(seconds, 0))

    async def read_twice(reader):
        return [await reader.run(lambda: "read", waiting.background("test")) for _ in range(2)]

    monkeypatch.setattr(large_forms, "time", clocks)
    monkeypatch.setattr(
        large_forms, "asyncio", SimpleNamespace(sleep=rest, to_thread=asyncio.to_thread)
    )

    assert asyncio.run(read_twice(large_forms.Reader())) == ["read", "read"]
    assert rested == [0, 1.5]
