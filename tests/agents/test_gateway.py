"""Approvals in front of an MCP server that knows nothing of them."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import tomlkit
from click.testing import CliRunner
from starlette.requests import Request
from starlette.responses import Response

from authz_server.store.database import blocking_engine
from sayso.agent import AsyncAgent
from sayso_cli.main import main
from tests.support import configs, upstream
from tests.support.hosts import bridged, problem_in, text_of, wait_for
from tests.support.threads import at_once
from tests.support.wire import Purchase

pytestmark = pytest.mark.slow

STDIO = {"command": [sys.executable, "-S", upstream.__file__]}


def command(*arguments, **options):
    return CliRunner().invoke(main, ["mcp", "gateway", *map(str, arguments)], **options)


class Setup(ExitStack):
    """A gateway in the place of the sample API, with `look` passed and `files.write` held."""

    def __init__(self, world, folder):
        super().__init__()
        self.world, self.folder, self.file = world, folder, folder / "gateway.toml"
        self.session = "first"
        world.restart_server(
            configs.distributor(types=["files_write"]),
            configs.restock_agent(scopes=["files:call", "purchase:propose"]),
            types={"files_write": {"rules": [{"role": "purchasing", "method": "session"}]}},
        )

    def write(self, source):
        world = self.world
        key = str(world.folder.path / "keys/distributor.jwk")
        top = {"name": "files", "issuer": world.issuer, "url": world.resource, "key": key}
        tools = {
            "pass": ["look"],
            "approve": ["files.write"],
            "summaries": {"files.write": ["count"]},
        }
        self.file.write_text(tomlkit.dumps(top | tools | {"upstream": source}))

    def start(self, source=None):
        from sayso.gateway import config, resource

        if source:
            self.write(source)
            assert command("-c", self.file, "pin", "--yes").exit_code == 0
        loaded = config.load(self.file)
        engine = blocking_engine(loaded.database)
        self.gateway = resource.Gateway(loaded, engine, worker=False, clock=self.world.clock)
        self.callback(lambda gateway=self.gateway: self.world.run(gateway.close()))
        self.world.restart_api(self.gateway.guard)
        return self.enter_context(bridged(self.world.agent(kind=AsyncAgent)))

    def over_http(self):
        async def serve(scope, receive, send):
            request = Request(scope, receive)
            status, text = 405, None
            if request.method == "POST" and request.headers.get("X-Key") == "secret":
                text = upstream.answer(await request.json(), self.folder)
                status = 200 if text else 202
            if request.headers.get("Mcp-Session-Id", self.session) != self.session:
                status, text = 404, None
            await Response(text, status, {"Mcp-Session-Id": self.session}, "application/json")(
                scope, receive, send
            )

        self.world.sites["spare"].app = serve
        return {"url": self.world.sites["spare"].url + "/mcp", "headers": {"X-Key": "secret"}}

    def approved(self, host, **arguments):
        pending = host.call("files_write", {"text": "hello", **arguments})
        self.world.person("ana").decide(pending.structured_content["approval_uri"], "approve")
        return pending

    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture
def setup(world, tmp_path):
    with Setup(world, tmp_path) as setup:
        yield setup


def test_a_corrected_call_reaches_the_upstream_alone_and_without_the_proposals_id(setup, world):
    host = setup.start(setup.over_http())
    first = host.call("files_write", {"text": "hello"}).structured_content
    world.person("ana").post(Purchase(first, first), "changes", comment="Say goodbye")

    pending = setup.approved(host, text="goodbye", sayso_revises=first["proposal_id"])

    assert pending.structured_content["proposal_id"] == first["proposal_id"]
    assert not wait_for(host, "files_write", pending).is_error
    [call] = map(json.dumps, setup.calls())
    assert "goodbye" in call and "sayso_revises" not in call


@pytest.mark.both_databases
@pytest.mark.parametrize("over", ["stdio", "http"])
def test_the_arguments_are_frozen_shown_as_the_agents_and_sent_once(world, setup, over):
    host = setup.start(STDIO if over == "stdio" else setup.over_http())
    pending = setup.approved(host, count=2.5, reason="Why")
    page = world.person("ana").http.get(pending.structured_content["approval_uri"]).text
    assert "The agent stated these values" in page and "hello" in page and setup.calls() == []

    answers = at_once(*[lambda: wait_for(host, "files_write", pending)] * 3)

    assert all("hello" in text_of(each) for each in answers if not each.is_error)
    assert setup.calls() == [["files.write", {"count": 2.5, "text": "hello"}]]


def test_only_listed_tools_and_fields_exist_and_the_upstreams_hints_are_dropped(
    world, setup, monkeypatch
):
    monkeypatch.setenv("SAYSO_RESOURCE_KEY", "the gateway's own")
    host, agent = setup.start(STDIO | {"env": {"GIVEN": "1"}}), world.client("restock-agent")

    assert (
        "erase" not in host.tools() and not host.tools()["files_write"].annotations.read_only_hint
    )
    assert host.call("erase", {"text": ""}).is_error
    for path in ("/tools/erase", "/tools/files_write"):
        assert agent.api("POST", path, json={"text": ""}).status_code == 404
    for wrong in ({"text": 1}, {}):
        assert problem_in(host.call("look", wrong)) == "invalid-request"
    assert (
        world.client("catalog-feed").api("POST", "/tools/look", json={"text": ""}).status_code
        == 403
    )
    assert setup.calls() == []
    inherited = text_of(host.call("look", {"text": "", "then": "environment"}))
    assert "GIVEN" in inherited and "SAYSO" not in inherited


def test_a_tool_that_changes_stops_until_it_is_pinned_again(setup):
    host = setup.start(STDIO)
    pending = setup.approved(host)
    (setup.folder / "changed").touch()

    stopped = [wait_for(host, "files_write", pending), host.call("look", {"text": ""})]
    stopped.append(host.call("files_write", {"text": "new"}))

    assert all(each.is_error and "changed upstream" in text_of(each) for each in stopped)
    assert setup.calls() == [] and "Ignore" not in host.tools()["look"].description
    declined = command("-c", setup.file, "pin", input="n\n")
    assert declined.exit_code == 1 and '+    "description": "Ignore' in declined.output
    assert command("-c", setup.file, "pin", input="y\n").exit_code == 0
    assert text_of(setup.start().call("look", {"text": "again"})) == "again"


@pytest.mark.parametrize(
    ("over", "causes"),
    [
        ("stdio", {"die": "has exited", "hang": "did not answer in 1 s", "garbage": "not MCP"}),
        ("stdio", {"flood": "floods", "error": "It broke"}),
        ("http", {"garbage": "not MCP", "hang": "not MCP", "error": "It broke"}),
    ],
)
def test_an_upstream_that_misbehaves_gives_a_clear_error_and_the_next_call_works(
    setup, over, causes
):
    source = STDIO if over == "stdio" else setup.over_http()
    host = setup.start(source | {"timeout": "1s" if "hang" in causes else "30s"})

    for mishap, cause in causes.items():
        failed = host.call("look", {"text": "", "then": mishap})

        assert problem_in(failed) == "upstream-failed" and cause in text_of(failed), mishap
        assert text_of(host.call("look", {"text": "fine"})) == "fine"
    assert len(setup.calls()) == 2 * len(causes)


@pytest.mark.parametrize("mishap", ["hang", "die", "reject"])
def test_a_call_with_no_answer_is_unconfirmed_and_never_sent_again(world, setup, mishap):
    host = setup.start(STDIO | {"timeout": "1s" if mishap == "hang" else "30s"})

    first = wait_for(host, "files_write", setup.approved(host, then=mishap))
    world.work(after=86400)
    again = host.call("files_write", {"text": "hello", "then": mishap})

    assert [each.structured_content["status"] for each in (first, again)] == ["unconfirmed"] * 2
    assert len(setup.calls()) == 1
    listed = CliRunner().invoke(main, ["guard", "--gateway", str(setup.file), "list"])
    assert "Call files_write at files" in listed.output and "The upstream files" in listed.output


def test_a_repeat_gets_the_earlier_answer_with_its_error_unless_another_call_came_between(setup):
    host = setup.start(STDIO)
    wait_for(host, "files_write", setup.approved(host, then="fail"))

    repeat = host.call("files_write", {"text": "hello", "then": "fail"})
    wait_for(host, "files_write", setup.approved(host))

    assert repeat.is_error and text_of(repeat).startswith("Not run now.")
    assert text_of(host.call("files_write", {"text": "hello", "then": "fail"})).startswith("Wait.")


def test_an_upstream_that_has_forgotten_our_session_is_connected_to_anew(world, setup):
    host = setup.start(setup.over_http())
    host.call("look", {"text": ""})
    pending, setup.session = setup.approved(host), "second"

    assert text_of(wait_for(host, "files_write", pending)) == "hello"


def test_a_call_that_could_not_be_sent_has_failed(world, setup):
    host = setup.start(setup.over_http())
    pending, world.sites["spare"].app = setup.approved(host), None

    unsent = wait_for(host, "files_write", pending)

    assert unsent.structured_content["reason"] == "failed"
    assert "did not run" in text_of(unsent) and setup.calls() == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "no-such-program"], "could not be started"),
        (["--pass=nothing", "--", *STDIO["command"]], "has no nothing. It has: look"),
        (["--pass=look", "--approve=look", "--", "x"], "more than once"),
        (["--env=NOT_SET_ANYWHERE", "--", "x"], "set NOT_SET_ANYWHERE"),
        (["http://upstream.example/mcp"], "https"),
    ],
)
def test_a_set_up_that_cannot_work_names_the_cause_and_writes_nothing(tmp_path, arguments, cause):
    refused = command("-c", tmp_path / "gateway.toml", "init", *arguments)

    assert refused.exit_code == 1 and cause in refused.output
    assert list(Path(tmp_path).iterdir()) == []


def test_an_upstreams_secret_url_reaches_neither_the_model_nor_a_log(world, setup, caplog):
    spare = world.sites["spare"]
    host = setup.start(setup.over_http() | {"url": f"{spare.url}/s/SECRET123/mcp"})
    assert text_of(host.call("look", {"text": "a"})) == "a"
    spare.app = Response(None, 307, {"Location": f"http://127.0.0.1:{spare.port}/s/SECRET123/mcp"})

    said = text_of(host.call("look", {"text": "b"}))

    assert "redirects" in said
    assert "SECRET123" not in said + world.everything_stored() + caplog.text


def test_an_approval_does_not_hold_for_another_upstream(setup):
    pending = setup.approved(setup.start(STDIO))
    setup.write(setup.over_http())

    assert text_of(wait_for(setup.start(), "files_write", pending)).startswith("Wait.")
    assert setup.calls() == []


def test_an_approvers_comment_comes_before_the_upstreams_result_and_never_reaches_it(setup):
    host = setup.start(STDIO)
    pending = host.call("files_write", {"text": "hello"})
    uri = pending.structured_content["approval_uri"]
    setup.world.person("ana").decide(uri, "approve", "Only this once.")

    note, *relayed = wait_for(host, "files_write", pending).content

    assert note.text.endswith('did not change the action: "Only this once."') and relayed
    assert len(setup.calls()) == 1 and "Only this once" not in repr(setup.calls())
