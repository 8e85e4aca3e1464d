"""A call that plainly meets `pass_when` runs once with no approval. Any other goes to a person."""

import posixpath
import random
from functools import partial

import pytest

from sayso import ConfigError
from sayso.adapters.toolbox import Toolbox, ToolCall
from sayso.agent import AgentError
from sayso.gateway.pass_when import PassWhen
from tests.gateway.several import TEXT, tool
from tests.support.hosts import text_of
from tests.support.interceptors import losing_replies, overtaken_by
from tests.support.threads import at_once
from tests.support.wire import Purchase, order_of

SCRATCH = {"path": {"under": "/srv/scratch"}, "content": "any"}
DRY_RUN = {"path": "any", "content": "any", "dryRun": True}
WRITE = tool("write", required=["path"], path={}, content=TEXT, dryRun={}, mode=TEXT)
NOTE = {"path": "/srv/scratch/note", "content": "hi"}
PROPOSALS = "/actions/files_write/proposals"


def upstreams(several, pass_when=(SCRATCH, DRY_RUN)):
    settings = {"write": {"pass_when": list(pass_when)}}
    return {"files": several.table("files", WRITE, approve=["write"], tools=settings)}


@pytest.mark.parametrize(
    ("arguments", "passes"),
    [
        (NOTE, True),
        (NOTE | {"path": "/srv/scratch/a/..b/c d"}, True),
        (NOTE | {"path": "/etc/passwd", "dryRun": True}, True),
        *((NOTE | {"path": "/etc/passwd", "dryRun": it}, False) for it in (False, 1, "true", None)),
        (NOTE | {"mode": "append"}, False),
        ({"path": NOTE["path"]}, False),
        ({}, False),
        *(
            (NOTE | {"path": path}, False)
            for path in (
                *("/srv/scratch/../x", "/srv/scratch/.. ", "/srv/scratch/a/../b", "/srv/scratchy"),
                *("srv/scratch/x", "~/x", "/srv/scratch/..\\x", "/SRV/scratch/x", "", None, 7),
                *("/srv/scratch/%2e%2e/x", "/srv/scratch/..%2Fx", "/srv/scratch/．．/x"),
                *("/srv/scratch/..;/x", "/srv/scratch/.. ./x", ["/srv/scratch/x"]),
                "/srv/scratch/..%00",
            )
        ),
    ],
)
def test_only_what_plainly_meets_a_case_passes(arguments, passes):
    assert PassWhen.model_validate([SCRATCH, DRY_RUN]).allows(arguments) is passes


@pytest.mark.parametrize(
    ("arguments", "passes"),
    [
        ({"body": {"title": "Hi", "draft": True}}, True),
        ({"body": {"title": "Hi", "draft": False}}, False),
        ({"body": {"title": "Hi", "draft": True, "Draft": False}}, False),
        ({"body": {"title": "Hi"}}, False),
        ({"body": ["title", "draft"]}, False),
        ({"body": {"$json": '{"title": "Hi", "draft": true}'}}, False),
    ],
)
def test_a_case_may_name_every_member_of_an_object(arguments, passes):
    case = {"body": {"members": {"title": "any", "draft": True}}}

    assert PassWhen.model_validate(case).allows(arguments) is passes


def test_no_path_outside_the_folder_passes():
    chance, rule, passed = random.Random(19), PassWhen.model_validate(SCRATCH), 0
    starts = ["/srv/scratch", "/srv/scratch/", "/srv/scratch/", "/srv", "//srv/scratch", "", "."]
    pieces = ["/", "/", "/", "..", "..", ".", "a", "scratch", "srv", " ", "\\", "\0", "\n", "é"]
    for _ in range(20_000):
        path = chance.choice(starts) + "".join(chance.choices(pieces, k=chance.randrange(8)))
        if rule.allows(NOTE | {"path": path}):
            passed += 1
            # These are the paths that POSIX, C, Windows and a program that trims would open.
            for read in (path, path.partition("\0")[0], path.replace("\\", "/"), path.strip()):
                opened = posixpath.normpath(posixpath.join("/home/agent", read))
                assert posixpath.commonpath([opened, "/srv/scratch"]) == "/srv/scratch", repr(path)
    assert passed > 1000


@pytest.mark.slow
def test_a_case_that_nothing_could_meet_is_an_error(several):
    several.pin(upstreams(several, [SCRATCH]))

    for case, cause in [
        (SCRATCH | {"path": "/srv"}, 'write "any", true, false, or a condition'),
        (SCRATCH | {"path": {"under": "srv"}}, "write an absolute path"),
        (SCRATCH | {"dry_run": True}, "no dry_run there; did you mean dryRun"),
        ({"content": "any"}, "must name path"),
        (SCRATCH | {"mode": {"members": {"a": "any"}}}, "no a there"),
        (SCRATCH | {"dryRun": {"members": {}, "equals": 1}}, "give members alone"),
    ]:
        with pytest.raises(ConfigError, match=f"upstreams.files.tools.write.*{cause}"):
            several.serve(upstreams(several, [case]))


@pytest.mark.slow
def test_it_is_done_and_logged_as_a_reversible_write_and_the_server_has_no_approval(several, world):
    host, agent = several.start(upstreams(several)), world.agent()

    outcome = agent.run("files_write", NOTE, key="one")
    again = agent.run("files_write", NOTE, key="one")
    world.work()

    assert (outcome.status, outcome.reason, outcome.is_repeat) == ("done", "passed", False)
    assert (again.status, again.is_repeat, again.result) == ("done", True, outcome.result)
    assert "approv" not in outcome.for_model() + again.for_model() + again.detail
    assert text_of(host.call("files_write", NOTE | {"content": "more"})) == "done"
    assert "Not run now" in text_of(host.call("files_write", NOTE | {"content": "more"}))
    assert len(several.servers["files"].calls) == 2
    assert {(it["risk"], it["approval_id"]) for it in world.audit("api")} == {
        ("reversible_write", None)
    }
    assert {it["signed"] for it in world.sql("api", "SELECT signed FROM sayso_revisions")} == {""}
    assert world.prompts() == 0 and not any("report" in it["event"] for it in world.audit("server"))
    assert "unless the operator lets it pass" in host.tools()["files_write"].description


@pytest.mark.slow
def test_all_else_goes_to_a_person_and_a_denial_stands(several, world):
    host, older = several.start(upstreams(several)), world.client("restock-agent")

    outside = host.call("files_write", NOTE | {"path": "/srv/scratch/../secret"})
    from_older = older.api("POST", PROPOSALS, json=NOTE).json()
    joined = host.call("files_write", NOTE).structured_content
    world.person("ana").decide(joined["approval_uri"], "deny")
    uri = outside.structured_content["approval_uri"]
    world.person("ana").post(Purchase(*[outside.structured_content] * 2), "changes", comment="No")
    revises = {"sayso_revises": outside.structured_content["proposal_id"]}
    corrected = host.call("files_write", NOTE | {"content": "other"} | revises).structured_content

    assert (from_older["status"], from_older["id"]) == ("pending_approval", joined["proposal_id"])
    assert host.call("files_write", NOTE).structured_content["reason"] == "denied"
    assert corrected["status"] == "pending" and corrected["approval_uri"] != uri
    assert several.servers["files"].calls == []


@pytest.mark.slow
@pytest.mark.both_databases
def test_it_runs_once_across_a_lost_reply_and_a_race(several, world):
    several.start(upstreams(several))
    run = partial(world.agent().run, "files_write", wait=30)

    with world.intercepting("api", PROPOSALS, losing_replies()):
        outcomes = [run(NOTE, key="lost")]
    for key in ("raced", None):
        outcomes += at_once(*[partial(run, NOTE | {"content": str(key)}, key=key)] * 4)

    assert {each.status for each in outcomes} == {"done"}
    assert [it["content"] for _, it in several.servers["files"].calls] == ["hi", "raced", "None"]


@pytest.mark.slow
def test_the_kill_switch_stops_it_although_the_token_has_not_expired(several, world):
    several.start(upstreams(several))
    (agent := world.agent()).offers()
    world.disable("restock-agent")

    with pytest.raises(AgentError) as stopped:
        agent.run("files_write", NOTE, key="k")

    assert stopped.value.reason == "invalid_client" and several.servers["files"].calls == []


@pytest.mark.slow
def test_a_framework_that_only_looks_runs_nothing_and_asks_nobody(several, world):
    several.start(upstreams(several))
    toolbox, call = Toolbox(world.agent()), ToolCall("thread", "1", "files_write", NOTE)
    [offer], drive = toolbox.offers(), toolbox.driver.drive

    assert not drive(toolbox.is_approved(call))
    assert drive(toolbox.act(call, 0, executes=False)).waiting is None
    assert several.servers["files"].calls == [] and world.prompts() == 0
    assert drive(toolbox.use(offer, call, 0)).text.startswith("Done. It was carried out. Result")


@pytest.mark.slow
def test_an_ordinary_guard_has_no_such_door(world):
    hooks = type(world.guard._runtime.actions["purchase"].hooks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hooks, "may_pass", True, raising=False)
        patch.setattr(hooks, "passes", lambda *_: True, raising=False)

        assert world.agent().run("purchase", order_of(), key="k").approval_uri
    assert world.nothing_was_bought()


def test_the_retry_of_a_call_with_no_key_does_not_run_again_after_another_call(several, world):
    several.start(upstreams(several))
    other = partial(world.agent().run, "files_write", NOTE | {"content": "bye"}, key=None)

    with world.intercepting("api", PROPOSALS, overtaken_by(other)):
        assert world.agent().run("files_write", NOTE, key=None).status == "done"

    assert len(several.servers["files"].calls) == 2


def test_a_key_that_ran_is_not_called_refused_once_its_tool_is_gone(several, world):
    several.start(upstreams(several))
    agent = world.agent()
    assert agent.run("files_write", NOTE, key="k").status == "done"

    several.start({"files": several.table("files", tool("other"), approve=["other"])})

    with pytest.raises(AgentError, match="The API has no 'files_write'"):
        agent.run("files_write", NOTE, key="k")


def test_an_agent_that_remembers_a_removed_pass_when_still_joins(several, world):
    several.start(upstreams(several))
    (agent := world.agent()).offers()
    several.start({"files": several.table("files", WRITE, approve=["write"])})

    first, repeat = (agent.run("files_write", NOTE, key=None) for _ in range(2))

    assert (repeat.proposal_id, world.prompts()) == (first.proposal_id, 1)
