"""MCP servers that start, list, log and answer in odd ways."""

import asyncio
import json
import sys
from contextlib import ExitStack

import pytest

from sayso import ConfigError
from sayso.formats import exact_json
from sayso.gateway import config, pinned_tools
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import NotRun, Operation, UpstreamFailed
from sayso.gateway.upstreams.mcp import results
from sayso.gateway.upstreams.mcp.upstream import McpUpstream
from tests.gateway import odd_server
from tests.gateway.odd_server import TOOL
from tests.support.hosts import text_of, wait_for
from tests.support.ports import free_ports

DO = Operation(name="do", description=None, input_schema={})
COMMAND = [sys.executable, "-S", odd_server.__file__]


class Odd(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def table(self, over="stdio", **habits):
        self.habits = habits | {"streams": over == "events"}
        (self.folder / "habits.json").write_text(json.dumps(habits, default=repr))
        if over == "stdio":
            return {"command": COMMAND}
        served = odd_server.over_http(free_ports(1), self.habits, self.folder)
        return {"url": self.enter_context(served)}

    def settings(self, table):
        top = {"issuer": "http://localhost:1", "url": "http://localhost:2"}
        loaded = config.check(top | {"upstreams": {"odd": table}}, self.folder / "gateway.toml")
        return loaded.upstreams["odd"]

    def run(self, table, scenario):
        """Run a coroutine function on the upstream, and return what it returns."""

        async def run():
            upstream = McpUpstream(settings := self.settings(table), Secrets(settings))
            try:
                async with asyncio.timeout(50):
                    return await scenario(upstream)
            finally:
                await upstream.close()

        return asyncio.run(run())

    def count(self, what):
        path = self.folder / what
        return len(path.read_text().splitlines()) if path.exists() else 0

    def allow(self, what):
        (self.folder / what).touch()


@pytest.fixture
def odd(tmp_path):
    with Odd(tmp_path) as odd:
        yield odd


def call(upstream, key=None, on_progress=print, **arguments):
    return upstream.call(DO, arguments, key=key, on_progress=on_progress)


def words_in(answer):
    return " | ".join(each.get("text", each["type"]) for each in answer["content"])


async def listed_at_last(upstream):
    while True:
        try:
            return await upstream.operations()
        except UpstreamFailed as failure:
            assert "has not finished starting" in str(failure)


@pytest.mark.parametrize(
    ("over", "habits"),
    [
        ("stdio", {"version": "2024-11-05"}),  # which exits unless `initialize` comes first
        ("stdio", {"is_modern": True}),
        ("json", {"is_modern": True}),
        ("stdio", {"logs": '[INFO] working\n{"level": "info", "id": 2}\n\n' * 400}),
    ],
)
def test_a_server_of_either_era_is_started_once_whatever_it_logs(odd, over, habits):
    async def scenario(upstream):
        assert (await upstream.operations()).operations.keys() == {"do"}
        if habits.get("is_modern"):
            with pytest.raises(UpstreamFailed, match="more input"):
                await call(upstream, gives="a question")
        return await call(upstream), await call(upstream, gives="bad request")

    done, refused = odd.run(odd.table(over, **habits), scenario)

    assert words_in(done) == "done" and "limit must be under 100" in words_in(refused)
    assert odd.count("starts") == (over == "stdio")


@pytest.mark.parametrize("value", ["Bearer from-a-crlf-file\r", "Müller"])
def test_a_header_is_sent_as_people_really_save_it(odd, value):
    table = odd.table("json") | {"headers": {"X-Key": value}}

    assert odd.run(table, listed_at_last).operations.keys() == {"do"}


@pytest.mark.parametrize("slow_part", ["starts_after", "lists_after"])
def test_a_slow_start_goes_on_when_its_first_caller_has_given_up(odd, slow_part):
    async def scenario(upstream):
        with pytest.raises(UpstreamFailed, match="odd has not finished starting in 1 s"):
            await upstream.operations()
        with pytest.raises(NotRun):
            await call(upstream)
        odd.allow("ready")
        return await listed_at_last(upstream)

    listing = odd.run(odd.table(**{slow_part: "ready"}) | {"timeout": "1s"}, scenario)

    assert "do" in listing.operations and (odd.count("starts"), odd.count("calls")) == (1, 0)


def test_an_upstream_that_cannot_be_used_is_told_in_plain_words(odd, caplog):
    served, page = odd.table("json"), {"Content-Type": "text/html"}
    as_json = {"Content-Type": "application/json"}
    (odd.folder / "notes.txt").touch()

    def fault_of(table):
        with pytest.raises(ConfigError) as refusal:
            pinned_tools.listed_by(odd.settings(table))
        return str(refusal.value)

    for response, cause in [
        ((401, {}, b"no"), "refuses our credentials (HTTP 401)"),
        ((403, as_json, b"{}"), "refuses our credentials (HTTP 403)"),
        ((200, page, b"<html>"), "HTTP 200 with a web page"),
        ((200, as_json, b'{"status": "ok"}'), "something that is not MCP"),
        ((404, page, b"<html>"), "often ends in /mcp"),
        ((405, {}, b""), "older transport at /sse"),
        ((503, {}, b""), "failing or busy (HTTP 503)"),
        ((302, {"Location": "/login"}, b""), "HTTP 302"),
        ((200, {"Content-Encoding": "gzip"}, b""), "compressed"),
    ]:
        odd.habits["response"] = response
        assert cause in fault_of(served)
    for table, cause in [
        ({"command": ["npxx-not-here"]}, "no program 'npxx-not-here' on the PATH"),
        ({"command": ["npx -y server"]}, "as a word of its own"),
        ({"command": ["./notes.txt"]}, "'./notes.txt' cannot be run (Permission denied)"),
        ({"command": COMMAND, "directory": "nowhere"}, "no directory"),
        ({"url": f"http://localhost:{free_ports(1)}/mcp"}, "could not be reached"),
    ]:
        assert cause in fault_of(table)
    assert "no version of MCP" in fault_of(odd.table(version="1999-01-01"))
    dying = odd.table(last_words="The key {KEY} is\x1b wrong") | {"env": {"KEY": "sk-0123456789"}}
    assert "odd has exited with status 1" in fault_of(dying)
    assert "odd: The key [secret] is\\x1b wrong" in caplog.text
    assert {each.name for each in caplog.records} == {"sayso", "sayso.upstream"}


def test_an_odd_tool_is_reported_with_its_reason_and_spoils_no_other(odd):
    tools = [
        {"name": "php", "inputSchema": {"type": "object", "properties": []}},
        {"name": "bare", "inputSchema": {"required": None}},
        TOOL | {"name": "hinted", "annotations": 7, "outputSchema": [], "title": {}},
        TOOL | {"name": "task", "execution": {"taskSupport": "required"}},
        TOOL | {"name": "maybe", "execution": {"taskSupport": "optional"}},
        {"name": "schemaless"},
        {"name": "array", "inputSchema": {"type": "array"}},
        TOOL | {"name": "wordless", "description": 7},
        TOOL | {"name": "twice"},
        TOOL | {"name": "twice", "description": "Another."},
        TOOL | {"name": "prompt:review"},
        {"description": "No name."},
        None,
        TOOL | {"_meta": {"sayso/why_not": "It says so itself."}},
    ]

    listing = pinned_tools.listed_by(odd.settings(odd.table(tools=tools)))

    assert listing.operations.keys() == {"php", "bare", "hinted", "maybe", "do"}
    reasons = {"task": "MCP task", "schemaless": "inputSchema", "array": "inputSchema.type"}
    reasons |= {"wordless": "description", "twice": "twice", "prompt:review": "kept for prompts"}
    assert listing.unusable.keys() == reasons.keys()
    assert all(reason in listing.unusable[name] for name, reason in reasons.items())


@pytest.mark.parametrize("over", ["stdio", "json", "events"])
def test_an_odd_answer_gives_what_can_be_given_and_the_connection_goes_on(odd, over):
    expected = {
        "half an emoji": "posted \ufffd",
        "latin-1": "caf\ufffd",
        "a raw tab": "a\tb",
        "a null error": "done",
        "a bare string": "done",
        "no content": '{"id": 7}',
        "an unknown block": '"rows": [1]} | done',
        "a broken image": "is left out. | done",
        "not a number": "done",
        "deep": "made",
        "bottomless": "called once, and answered. Its answer is nested too deeply",
        "malformed": "called once, and answered. Its answer is not valid JSON",
        "enormous": "called once, and answered. Its answer is larger than 16 MiB",
    }
    too_large = {
        "screenshots": "1 of its 4 parts are left out. Repeating the call would give no more. "
        "| 3 frames | image | end",
        "a long text": "cut short, and its structured content is left out. Repeating the call "
        "would give no more. | start éé",
    }
    expected |= too_large if over == "stdio" else {}  # no transport treats these differently
    errors = {
        "bad request": "-32602: 'limit must be under 100'",
        "breakdown": "-32603: 'disk \ufffd sda'",
        "an error in words": "quota reached",
    }

    async def scenario(upstream):
        await upstream.operations()
        for gives, words in expected.items():
            answer = await call(upstream, "key", gives=gives)
            assert words in words_in(answer)[:500] and not answer["isError"], gives
            assert len(exact_json.dumps(answer).encode()) <= results.MAX_BYTES
        for gives, words in errors.items():
            with pytest.raises(UpstreamFailed, match=words) as failure:
                await call(upstream, "key", gives=gives)
            assert not isinstance(failure.value, NotRun)
        assert (await call(upstream, gives="a failure in words"))["isError"]
        exact = await call(upstream, gives="exact numbers")
        assert exact_json.dumps(exact["structuredContent"]) == '{"n": 12.50}'
        assert not upstream.may_have_changed

    odd.run(odd.table(over, id_last=over == "stdio"), scenario)

    assert odd.count("calls") == len(expected) + len(errors) + 2


def test_a_secret_is_hidden_before_an_answer_is_cut(odd):
    def hide(answer):
        return json.loads(json.dumps(answer).replace("sk-0123456789", "[secret]"))

    answer = {"content": [odd_server.text("sk-0123456789" * 600_000)], "isError": False}

    assert "sk-" not in words_in(results.fitted(answer, hide))


@pytest.mark.parametrize("over", ["stdio", "events"])
def test_a_long_call_reports_progress_and_outlives_what_fails_beside_it(odd, over):
    steps = [{"progress": 1, "total": 2, "message": "Linking"}, {"progress": 1.5}]

    async def scenario(upstream):
        await upstream.operations()
        reports = asyncio.Queue()
        long = asyncio.create_task(
            call(upstream, "key", lambda *it: reports.put_nowait(it), steps=steps, until="built")
        )
        assert [await reports.get() for _ in steps] == [(1, 2, "Linking"), (1.5, None, None)]
        assert words_in(await call(upstream)) == "done"
        assert "larger than" in words_in(await call(upstream, gives="enormous"))
        with pytest.raises(UpstreamFailed):
            await call(upstream, gives="breakdown", hangs_up=over != "stdio")
        await upstream.operations()
        assert not long.done()
        odd.allow("built")
        return await long

    assert words_in(odd.run(odd.table(over), scenario)) == "done"
    assert odd.count("starts") <= 1


def test_a_server_that_does_one_thing_at_a_time_is_not_restarted_for_being_busy(odd, monkeypatch):
    async def scenario(upstream):
        await upstream.operations()
        begun = asyncio.Event()
        steps = [{"progress": 0}]
        long = asyncio.create_task(
            call(upstream, "key", lambda *_: begun.set(), steps=steps, until="built")
        )
        await begun.wait()
        with monkeypatch.context() as patch:
            patch.setattr("sayso.gateway.upstreams.mcp.upstream.LIST_WITHIN", 0.05)
            with pytest.raises(UpstreamFailed, match="busy with an earlier call"):
                await upstream.operations()
        odd.allow("built")
        assert words_in(await long) == "done"
        await upstream.operations()

    odd.run(odd.table(is_serial=True), scenario)

    assert odd.count("starts") == 1


def test_a_call_is_known_not_to_have_run_only_if_it_was_turned_away(odd):
    async def scenario(upstream):
        await upstream.operations()
        verdicts = []
        for status in (401, 403, 502, None):
            odd.habits["response"] = (status, {}, b"")
            if status is None:
                odd.close()
            with pytest.raises(UpstreamFailed) as failure:
                await call(upstream, "key")
            verdicts.append(isinstance(failure.value, NotRun))
        return verdicts

    assert odd.run(odd.table("json"), scenario) == [True, False, False, True]


@pytest.mark.slow
def test_the_model_gets_the_upstreams_words_and_is_never_told_to_wait_in_vain(several, odd):
    schema = {"type": "object", "properties": {"gives": {"type": "string"}}}
    tools = [{"name": name, "inputSchema": schema} for name in ("look", "do")]
    host = several.start({"odd": odd.table(tools=tools) | {"pass": ["look"], "approve": ["do"]}})

    def approved(gives):
        return wait_for(host, "odd_do", several.approve(host.call("odd_do", {"gives": gives})))

    refused = host.call("odd_look", {"gives": "bad request"})
    assert refused.is_error and "under 100" in text_of(refused) and "Wait" not in text_of(refused)
    for gives, words in {"half an emoji": "posted", "deep": "made", "enormous": "once"}.items():
        assert words in text_of(answer := approved(gives)) and not answer.is_error
    doubtful = approved("bad request")
    assert doubtful.structured_content["status"] == "unconfirmed" and odd.count("calls") == 5
    assert "under 100" in text_of(doubtful)
