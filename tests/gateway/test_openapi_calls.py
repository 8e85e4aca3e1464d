"""Calls to an HTTP API: what is sent, and what the model learns of each kind of answer."""

import asyncio
import gzip
import html
import json
import re

import pytest

from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import NotRun, UpstreamFailed
from sayso.gateway.upstreams.openapi import answer
from sayso.gateway.upstreams.openapi.upstream import OpenApiUpstream
from tests.gateway import http_api
from tests.gateway.http_api import HANG_UP, NEVER_ANSWER, openapi, operation, parameter, reply
from tests.support.hosts import text_of, wait_for
from tests.support.ports import free_ports

SECRET = "k3y-that-the-agent-never-holds"
HEADERS = {"Authorization": f"Bearer {SECRET}"}
DOCUMENT = openapi(
    {
        "/pets/{name}": {
            "get": operation("getPet"),
            "put": operation("unlisted"),
            "delete": operation(
                "deletePet", parameter("why", "query"), parameter("Idempotency-Key", "header")
            ),
        }
    }
)


@pytest.fixture
def api():
    with http_api.serving() as api:
        yield api


@pytest.fixture
def table(api, tmp_path):
    (tmp_path / "pets.json").write_text(json.dumps(DOCUMENT))
    listed = {"pass": ["getPet"], "approve": ["deletePet"]}
    return {"openapi": "pets.json", "url": f"{api.origin}/v1", "headers": HEADERS, **listed}


def calls(url, *keys, timeout=60):
    """Call once with each key, and return each result or failure."""
    settings = http_api.settings(openapi="unread", url=url, headers=HEADERS, timeout=timeout)
    upstream = OpenApiUpstream(settings, Secrets(settings))
    tool = http_api.listed(DOCUMENT).operations["deletePet"]

    async def call(key):
        try:
            return await upstream.call(tool, {"name": "rex"}, key=key, on_progress=None)
        except UpstreamFailed as failure:
            return failure

    async def call_all():
        outcomes = [await call(key) for key in keys]
        await upstream.close()
        return outcomes

    return asyncio.run(call_all())


def test_an_answer_keeps_its_status_and_says_truly_what_became_of_its_body(api):
    as_json, latin = {"Content_Type": "application/json"}, "text/plain; charset=latin-1"
    split_secret = b"x" * (answer.KEPT_OF_A_LARGER - 12) + SECRET.encode()
    cases = [
        (reply(201, {"id": 2**63}, Set_Cookie="sid=1"), {"id": 2**63}, ""),
        (reply(204), None, ""),
        (reply(404, {"sent": SECRET}, Link=SECRET), {"sent": "[secret]"}, ""),
        (reply(200, b"caf\xe9", Content_Type=latin), "café", ""),
        (reply(502, b"<h1>Oops", **as_json), "<h1>Oops", "not valid JSON"),
        (reply(200, b"\x89PNG"), None, "4 bytes are not text"),
        (reply(200, b"ab", Content_Type="text/plain; charset*=utf-8''x%00"), None, "not text"),
        (reply(200, gzip.compress(b"{}"), Content_Encoding="gzip"), None, "compressed"),
        (reply(200, b"{", Content_Length=9), None, "broke off"),
        (
            reply(200, split_secret + b"y" * answer.MAX_BODY),
            split_secret.decode().replace(SECRET, "[secret]yyyy"),
            "only its start",
        ),
        (reply(302, Location=f"{api.origin}/elsewhere"), None, ""),
    ]
    api.replies += [raw for raw, _, _ in cases]

    results = calls(api.origin, *[None] * len(cases))

    for result, (raw, body, note) in zip(results, cases, strict=True):
        told, status = result["structuredContent"], int(raw.split()[1])
        assert (told["status"], told.get("body"), result["isError"]) == (status, body, status > 299)
        assert note in told.get("note", "") and json.loads(result["content"][0]["text"]) == told
        assert "sid=1" not in str(result) and SECRET[:10] not in str(result)
    assert [each.target for each in api.received] == ["/pets/rex"] * len(cases)
    assert not any("Cookie" in each.headers for each in api.received)


@pytest.mark.parametrize(
    ("raw", "kind", "said"),
    [
        (reply(303, Location="/login"), UpstreamFailed, "303.*may or may not"),
        (reply(408), UpstreamFailed, "408.*may or may not"),
        (reply(499), UpstreamFailed, "499.*may or may not"),
        (reply(200, b"{", Content_Length=9), dict, "broke off"),
        (reply(422, {"message": "No such pet"}), NotRun, "422.*No such pet"),
        (reply(307, Location="/moved"), NotRun, "307.*follows no redirect"),
        (reply(302, Location="/login"), UpstreamFailed, "302.*may or may not"),
        (reply(302, Location="http://xn--/"), UpstreamFailed, "no answer.*may or may not"),
        (reply(500, b"Disk full"), UpstreamFailed, "500.*may or may not.*Disk full"),
        (HANG_UP, UpstreamFailed, "no answer.*may or may not"),
        (NEVER_ANSWER, UpstreamFailed, "more than 1 s.*may or may not"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_call_is_said_to_have_run_or_not_only_if_the_answer_shows_it(api, raw, kind, said):
    api.replies.append(raw)
    [outcome] = calls(api.origin, "key", timeout=1 if raw is NEVER_ANSWER else 60)
    assert type(outcome) is kind and re.search(said, str(outcome))


def test_a_call_that_reached_nobody_did_not_run():
    [outcome] = calls(f"http://127.0.0.1:{free_ports()}", "key")
    assert type(outcome) is NotRun and "could not be reached" in str(outcome)


def test_the_environments_proxy_is_used_except_for_loopback(api, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", api.origin)
    calls("http://api.invalid", None)
    calls(api.origin, None)
    assert [each.target for each in api.received] == ["http://api.invalid/pets/rex", "/pets/rex"]


def test_the_page_shows_the_request_which_is_sent_once_after_approval(several, api, table, caplog):
    caplog.set_level("DEBUG")
    host = several.start({"pets": table})
    assert {name for name in host.tools() if "pets" in name} == {"pets_getPet", "pets_deletePet"}
    api.replies.append(reply(404, {"message": f"Unknown to {SECRET}"}))
    missing = host.call("pets_getPet", {"name": "tom"})
    assert missing.is_error and missing.structured_content["status"] == 404
    refused = host.call("pets_deletePet", {"name": ".."})
    assert refused.is_error and "no segment can be" in text_of(refused)

    pending = host.call("pets_deletePet", {"name": "rex 2", "why": "a&b"})
    page = html.unescape(several.page_of(pending))
    assert f"DELETE {api.origin}/v1/pets/rex%202?why=a%26b" in page and len(api.received) == 1
    done = wait_for(host, "pets_deletePet", several.approve(pending))

    assert not done.is_error and '"status": 200' in text_of(done)
    [_, sent] = api.received
    assert (sent.method, sent.target) == ("DELETE", "/v1/pets/rex%202?why=a%26b")
    assert sent.headers["Authorization"] == HEADERS["Authorization"]
    assert SECRET not in f"{missing}{done}{page}{caplog.text}"


def test_a_body_reaches_the_model_however_deep_it_is(several, api, table):
    host = several.start({"pets": table})
    for depth in range(125, 130):
        nested = "[" * depth + "]" * depth
        api.replies.append(reply(200, nested.encode(), Content_Type="application/json"))

        assert nested in text_of(host.call("pets_getPet", {"name": "rex"})), depth


def test_the_model_learns_the_status_and_whether_an_approved_call_ran(several, api, table):
    host = several.start({"pets": table})
    for status, said in ((422, "did not run"), (500, "may or may not")):
        api.replies.append(reply(status, {"message": f"Trouble with {SECRET}"}))
        pending = several.approve(host.call("pets_deletePet", {"name": f"rex{status}"}))
        result = wait_for(host, "pets_deletePet", pending)
        text = text_of(result)
        assert said in text and f"with {status}" in text and "Trouble with [secret]" in text, text


@pytest.mark.parametrize("header", ["Idempotency-Key", None])
def test_a_lost_reply_is_sent_again_only_with_an_idempotency_key(
    several, world, api, table, header
):
    host = several.start({"pets": table | ({"idempotency_header": header} if header else {})})
    is_an_argument = "Idempotency-Key" in host.tools()["pets_deletePet"].input_schema["properties"]
    api.replies.append(HANG_UP)
    pending = several.approve(host.call("pets_deletePet", {"name": "rex"}))
    wait_for(host, "pets_deletePet", pending)

    world.clock.advance(120)
    world.run(several.gateway.guard.work_once())

    keys = [each.headers["Idempotency-Key"] for each in api.received]
    has_ended = '"status": 200' in text_of(wait_for(host, "pets_deletePet", pending))
    if header:
        assert len(keys) == 2 and keys[0] == keys[1] is not None
        assert has_ended and not is_an_argument
    else:
        assert keys == [None] and not has_ended


def test_an_edit_of_the_document_stops_only_the_tool_that_it_changes(several, api, table, tmp_path):
    host = several.start({"pets": table})
    pending = several.approve(host.call("pets_deletePet", {"name": "rex"}))
    assert not host.call("pets_getPet", {"name": "rex"}).is_error

    (tmp_path / "pets.json").write_text(json.dumps(DOCUMENT).replace('"delete"', '"post"'))

    assert "has changed" in text_of(wait_for(host, "pets_deletePet", pending))
    assert not host.call("pets_getPet", {"name": "rex"}).is_error
    assert [each.method for each in api.received] == ["GET", "GET"]
