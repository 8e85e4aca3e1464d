"""`sayso executor`: it asks and executes for proposers, who may be gone."""

import asyncio
import json
import logging
import os
import sys
from contextlib import contextmanager

import pytest
from starlette.responses import JSONResponse, Response

from sayso.agent import AgentError, AsyncAgent, flow
from sayso.agent import executor as executing
from sayso.agent.executor import Executor
from sayso.errors import ConfigError
from tests.support import configs
from tests.support.adopter import adopt, describe
from tests.support.hosts import bridged, text_of
from tests.support.interceptors import losing_replies, pausing, unreachable
from tests.support.processes import started
from tests.support.threads import until
from tests.support.wire import Purchase, ok, order_of

RUNNER = "catalog-feed"  # it has no scope to propose


@pytest.fixture(autouse=True)
def _quickly(world, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "sayso.executor")
    for name in ("REST_AFTER_FAULT", "LONGEST_REST", "LIST_EVERY"):
        monkeypatch.setattr(executing, name, 0.1)
    monkeypatch.setattr(flow, "QUICK_PAUSES", (0.1,) * 300)  # so a slow machine is waited for
    adopt(world, {"executor": RUNNER}, describe=with_quantity)


def with_quantity(db, args, caller):
    draft = describe(db, args, caller)
    return type(draft)(title=draft.title, summary=draft.summary, terms={"lines": args.lines})


@contextmanager
def running(world):
    async def start():
        return asyncio.create_task(Executor(world.agent(RUNNER, AsyncAgent)).run())

    async def stop():
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled(), task.exception()

    task = world.run(start())
    try:
        yield
    finally:
        world.run(stop())


def run(world, key="k", client="restock-agent", quantity=40, **options):
    return world.agent(client).run("purchase", order_of(quantity), key=key, **options)


def decide(world, outcome, decision="approve", **fields):
    shown = Purchase({"fingerprint": outcome.fingerprint}, {"approval_uri": outcome.approval_uri})
    assert world.person("ana").post(shown, decision, **fields).status_code < 400


def executed(world):
    return [row["proposal_id"] for row in world.sql("api", "SELECT proposal_id FROM orders")]


def asked(world):
    return [row["identifier"] for row in world.sql("server", "SELECT identifier FROM approvals")]


@pytest.mark.both_databases
def test_approved_work_runs_once_with_two_executors_and_no_proposer(world, caplog):
    with running(world), running(world):
        pending = run(world)
        page = world.person("ana").http.get(pending.approval_uri).text
        assert pending.binding_code in page and "Restock agent" in page

        decide(world, pending, comment="Go ahead")
        until(lambda: "Executed, as ex-" in caplog.text)

    assert (executed(world), world.prompts()) == ([pending.proposal_id], 1)
    told = run(world)
    assert (told.status, told.comment) == ("done", "Go ahead")
    assert "eyJ" not in caplog.text and pending.binding_code not in caplog.text


def test_a_proposer_that_waits_is_told_that_its_own_call_did_it(world):
    with running(world):
        pending = run(world)
        approve = pausing(after=lambda: decide(world, pending))
        with world.intercepting("api", f"/purchase-proposals/{pending.proposal_id}", approve):
            done = world.agent().resume("purchase", pending.proposal_id, wait=60)

    assert (done.status, done.is_repeat) == ("done", False)


def test_the_bridge_and_the_command_give_the_code_and_the_link(world, monkeypatch):
    for name, value in world.agent_environment().items():
        monkeypatch.setenv(name, value)
    with running(world), bridged(world.agent(kind=AsyncAgent)) as host:
        printed = world.command("ask", "purchase", "--file", "-", input=json.dumps(order_of(1)))
        answered = text_of(host.call("purchase", order_of(2)))

    first, second = world.sql("server", "SELECT * FROM approvals ORDER BY created_at")
    assert first["binding_code"] in printed.output and first["id"] in printed.output
    assert second["binding_code"] in answered and second["id"] in answered


def test_a_command_that_waits_shows_the_code_when_a_late_executor_asks(world, monkeypatch):
    for name, value in world.agent_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(flow, "QUICK_PAUSES", ())
    proposal_id, shown = run(world).proposal_id, []

    def move_on(line, **_):
        shown.append(line)
        if len(shown) < 3:
            pending = world.agent(RUNNER).resume("purchase", proposal_id)
        if len(shown) == 2:
            assert pending.binding_code in line
            decide(world, pending, "deny")

    monkeypatch.setattr("click.echo", move_on)
    arguments = ("purchase", "--file", "-", "--key", "k", "--wait", "30s")
    world.command("ask", *arguments, input=json.dumps(order_of()))

    assert [line.split()[0] for line in shown] == ["Pending.", "Waiting", "Refused."]


def test_the_proposer_hears_of_changes_and_denials_and_each_revision_is_asked_for(world, agent):
    with running(world):
        first = run(world)
        decide(world, first, "changes", comment="Make it 20")
        told = run(world)
        assert (told.reason, told.comment) == ("changes_requested", "Make it 20")

        second = run(world, "again", quantity=20, revises=first.proposal_id)
        ok(agent.revise({"id": first.proposal_id, "revision": 2}, 10))
        third = world.agent().resume("purchase", first.proposal_id)
        decide(world, third, "deny", comment="Not at all")
        told = world.agent().resume("purchase", first.proposal_id)

    assert len({first.approval_uri, second.approval_uri, third.approval_uri} - {None}) == 3
    assert (told.reason, told.comment, executed(world)) == ("denied", "Not at all", [])


def test_an_expired_request_is_asked_anew_only_when_its_proposer_repeats(world):
    with running(world):
        first = run(world)
    for repeats in (1, 2):
        world.work(after=3601)
        with running(world), running(world):
            assert world.agent().resume("purchase", first.proposal_id).reason == "expired"
            later = run(world, f"later {repeats}")  # which is behind the first in the queue
            assert asked(world).count(first.proposal_id) == repeats

            again = run(world)
            assert again.approval_uri not in (None, first.approval_uri, later.approval_uri)
        assert asked(world).count(first.proposal_id) == repeats + 1


def test_an_approval_that_lapses_as_the_executor_comes_to_it_is_not_asked_anew(world, caplog):
    with running(world):
        pending = run(world)
    decide(world, pending)
    lapse = pausing(before=lambda: world.sql("server", "UPDATE approvals SET deadline = 1"))

    with world.intercepting("server", "/bc-authorize", lapse), running(world):
        until(lambda: "Not executed (expired)" in caplog.text)

    assert (world.prompts(), executed(world)) == (1, [])


@pytest.mark.parametrize("hint", [{"approver": "ana"}, {"message": "Urgent"}])
def test_an_approver_or_a_message_is_refused_before_anything_is_proposed(world, hint):
    with pytest.raises(AgentError, match="Give no approver and no message"):
        run(world, **hint)

    assert world.sql("api", "SELECT id FROM sayso_proposals") == []


def test_the_proposer_is_told_when_the_policy_lets_nobody_be_asked(world):
    world.restart_server(configs.small_purchases(requester="known"))
    with running(world):
        told = run(world)

    assert (told.status, told.reason) == ("refused", "policy") and "on_behalf_of" in told.detail
    assert world.agent(RUNNER).open_proposals("purchase") == []


def test_a_proposer_at_its_limit_waits_and_holds_up_nobody_else(world, agent):
    world.restart_server(configs.restock_agent(prompts_per_minute=1))
    flood = [ok(agent.propose(), 201)["id"] for _ in range(2)]
    with running(world):
        assert run(world, client="other-agent").approval_uri
        until(lambda: "too_many_requests" in {row["outcome"] for row in world.audit("server")})
        assert flood[1] not in asked(world)

        world.clock.advance(61)
        until(lambda: flood[1] in asked(world))


def test_it_outlasts_outages_a_lost_answer_and_an_odd_proposal(world, agent, caplog):
    async def nonsense(app, scope, receive, send):
        await JSONResponse({"id": 5})(scope, receive, send)

    odd = ok(agent.propose(), 201)["id"]
    server, world.sites["server"].app = world.sites["server"].app, None
    with running(world):
        until(lambda: "Starting failed" in caplog.text)
        world.sites["server"].app = server
        with world.intercepting("api", f"/purchase-proposals/{odd}", nonsense):
            pending = run(world)
            until(lambda: "left until the next full pass" in caplog.text)
        with world.intercepting("api", "/purchases", unreachable):
            decide(world, pending)
            until(lambda: "did not say whether it executed" in caplog.text)
        with world.intercepting("api", "/purchases", losing_replies()):
            until(lambda: "xecuted, as ex-" in caplog.text)

    assert executed(world) == asked(world) == [pending.proposal_id]


def test_a_full_pass_finds_what_a_replica_of_the_first_release_stored(world, agent, monkeypatch):
    monkeypatch.setattr(executing, "FULL_PASS_EVERY", 2)
    monkeypatch.setattr("sayso.guard.core.executor_queue.add", lambda *_: None)
    with running(world):
        until(lambda: world.server.wakeups.count)
        proposal = ok(agent.propose(), 201)
        until(lambda: asked(world) == [proposal["id"]])


def test_the_queue_passes_over_what_has_ended_and_starts_again_after_a_restore(world, agent):
    def queue(after):
        page = ok(world.client(RUNNER).api("GET", f"/purchase-proposals/queue?after={after}"))
        return [each["proposal"] for each in page["queued"]], page["next"]

    kept, ended = (ok(agent.propose(), 201)["id"] for _ in range(2))
    ok(agent.api("DELETE", f"/purchase-proposals/{ended}"))

    assert (queue(0), queue(1), queue(2)) == (([kept], 2), ([], 2), ([], 2))
    assert queue(7) == ([kept], 2)


def test_it_works_at_an_api_that_names_no_executor_and_has_no_queue(world, agent):
    metadata = ok(world.http.get(f"{world.resource}/.well-known/oauth-protected-resource"))
    for name in ("executor", "queue_uri"):
        del metadata["sayso_actions"]["purchase"][name]

    async def as_it_was(app, scope, receive, send):
        await JSONResponse(metadata)(scope, receive, send)

    with world.intercepting("api", "/.well-known/oauth-protected-resource", as_it_was):
        with pytest.raises(AgentError, match="Give no approver"):
            run(world, "hinted", approver="ana")
        with running(world):
            first = run(world)
            ok(agent.revise({"id": first.proposal_id, "revision": 1}, 10))
            decide(world, world.agent().resume("purchase", first.proposal_id))
            until(lambda: executed(world))

    assert asked(world) == [first.proposal_id] * 2


def test_a_wrong_set_up_is_named_at_once(world):
    def refusal(client=RUNNER):
        with pytest.raises((ConfigError, AgentError)) as raised:
            world.run(Executor(world.agent(client, AsyncAgent)).run())
        return str(raised.value)

    async def no_such_endpoint(app, scope, receive, send):
        await Response('{"error": "not_found"}', 404)(scope, receive, send)

    assert 'has executor="other-agent"' in refusal("other-agent")
    with world.intercepting("server", "/oauth/decisions", no_such_endpoint):
        assert "Upgrade it" in refusal()
    world.restart_server({"clients": {RUNNER: {"types": ["cancel_purchase"]}}})
    assert f"does not let {RUNNER} ask for purchase" in refusal()
    world.disable(RUNNER)
    assert "disabled" in refusal()


@pytest.mark.slow
def test_the_command_goes_on_after_a_kill_and_finishes_its_work_when_stopped(world, tmp_path):
    key = world.folder.path / f"keys/{RUNNER}.jwk"
    settings = world.agent_environment() | {"SAYSO_CLIENT_ID": RUNNER, "SAYSO_CLIENT_KEY": key}
    (env_file := tmp_path / "runner.env").write_text(
        "".join(f"{name}={value}\n" for name, value in settings.items())
    )
    command, log = [sys.executable, "-m", "sayso_cli", "executor", "--env-file", env_file], tmp_path

    async def kill_after_the_claim(app, scope, receive, send):
        await app(scope, receive, lambda _: asyncio.sleep(0))
        killed.kill()
        await unreachable(app, scope, receive, send)

    with started(command, log / "killed") as killed:
        pending = run(world)
        with world.intercepting("server", "/oauth/claim", kill_after_the_claim):
            decide(world, pending)
            until(lambda: "authorization-unavailable" in str(world.audit("api")))
    assert executed(world) == []

    stop = pausing(before=lambda: stopped.terminate())
    with world.intercepting("api", "/purchases", stop), started(command, log / "it") as stopped:
        assert stopped.wait(60) == os.EX_OK

    last_lines = (log / "it").read_text().splitlines()[-2:]
    assert "Executed, as ex-" in last_lines[0] and last_lines[1].endswith("Stopped.")
    assert executed(world) == [pending.proposal_id]
