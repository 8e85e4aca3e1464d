"""What the worker cannot confirm goes to a person: an alert, a list and a command."""

import asyncio
import json
import signal
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from sayso_cli.main import main
from tests.support.adopter import adopt, execute, refuse
from tests.support.threads import at_once

pytestmark = pytest.mark.slow


class Provider:
    """One that does not answer, until a test says so."""

    def __init__(self, world, **settings):
        self.sent, self.undone, self.alerts, self.has_it, self.is_up = [], [], [], False, False
        settings = {"alert": self.alerts.append, **settings}
        hooks = {"send": self.send, "find": lambda _: self.has_it}
        adopt(
            world,
            {"max_attempts": 2},
            settings,
            undo=lambda _, run: self.undone.append(run),
            **hooks,
        )

    def send(self, run):
        self.sent.append(run.id)
        if not self.is_up:
            raise ConnectionError("https://provider.example/?secret=hunter2")


def referred(world, agent):
    purchase, response = execute(agent)
    world.work(after=10)
    return purchase, response.json()["id"]


@pytest.fixture
def command(world, monkeypatch):
    def run(*arguments):
        monkeypatch.setitem(sys.modules, "shop", SimpleNamespace(guard=world.guard))
        world.run(world.guard.close())  # the command has a loop of its own
        return CliRunner().invoke(main, ["guard", "--app", "shop:guard", *arguments])

    return run


def outcomes(world):
    return [row["outcome"] for row in world.audit("api") if row["event"] == "execution"]


@pytest.mark.both_databases
def test_a_referral_is_alerted_once_and_is_listed_and_audited(world, agent, command, caplog):
    provider = Provider(world)
    _, execution_id = referred(world, agent)
    world.work(after=86400)

    [listed] = json.loads(command("list", "--json").stdout)

    assert [(each.id, each.title) for each in provider.alerts] == [(execution_id, "Buy")]
    assert (listed["id"], listed["referral"]) == (execution_id, provider.alerts[0].referral)
    assert execution_id in command("list").stdout
    assert outcomes(world) == ["executing", "unconfirmed", "referred", "alerted"]
    assert "needs a person" in caplog.text and "hunter2" not in caplog.text


def test_an_alert_that_fails_is_tried_again(world, agent):
    answers = [None, ConnectionError()]

    async def alert(_):
        if failure := answers.pop():
            raise failure

    Provider(world, alert=alert)
    referred(world, agent)
    world.work(after=10)

    assert (answers, outcomes(world).count("alerted")) == ([], 1)


@pytest.mark.parametrize(
    ("resolution", "state", "sent", "undone"),
    [("executed", "executed", 1, 0), ("failed", "failed", 1, 1), ("resend", "executed", 2, 0)],
)
def test_an_operator_resolves_a_referral(world, agent, command, resolution, state, sent, undone):
    provider = Provider(world)
    purchase, execution_id = referred(world, agent)
    provider.is_up = True
    resolve = partial(command, "resolve", execution_id, resolution, "--by=ana", "--note=I rang")

    assert (resolve().exit_code, agent.state(purchase)) == (0, state)
    assert world.reported_reasons() == (set() if resolution == "resend" else {"resolved"})

    assert f"already {state}" in resolve().output
    assert (len(provider.sent), len(provider.undone)) == (sent, undone)
    [row] = [row for row in world.audit("api") if row["outcome"] == f"resolved-{resolution}"]
    assert (row["detail"], row["object_id"]) == ("ana: I rang", purchase.proposal["id"])
    assert command("list").stdout == "Nothing is unconfirmed.\n"


@pytest.mark.parametrize(("resolution", "exit_code"), [("failed", 3), ("resend", 0)])
def test_an_effect_that_is_found_overrules_the_operators_resolution(
    world, agent, command, resolution, exit_code
):
    provider = Provider(world)
    purchase, execution_id = referred(world, agent)
    provider.has_it = True

    assert command("resolve", execution_id, resolution, "--note=No trace").exit_code == exit_code

    assert (agent.state(purchase), len(provider.sent), provider.undone) == ("executed", 1, [])


@pytest.mark.both_databases
def test_two_people_who_resend_at_once_send_once(world, agent):
    provider = Provider(world)
    _, execution_id = referred(world, agent)

    def resend():
        try:
            return world.run(world.guard.resolve(execution_id, "resend", by="ana", note="Lost"))
        except ValueError:
            return "refused"

    assert sorted(at_once(resend, resend, resend)) == ["refused", "refused", "unconfirmed"]
    world.work(after=10)
    assert (len(provider.sent), len(provider.alerts)) == (2, 2)


def test_a_failure_that_cannot_be_undone_goes_to_a_person(world, agent):
    adopt(world, {"max_attempts": 1}, send=refuse, undo=lambda db, run: 1 / 0)

    execute(agent)

    assert [each.referral for each in world.run(world.guard.unconfirmed())] == [
        "It was refused, and undo failed (ZeroDivisionError)."
    ]


def test_a_resolution_that_is_refused_names_its_cause(world, agent, command):
    Provider(world)
    execution_id = execute(agent)[1].json()["id"]

    assert "(still trying)" in command("list").stdout
    for arguments, cause in [
        ((execution_id, "failed", "--note=x"), "still trying"),
        (("ex-1", "failed", "--note=x"), "no such execution"),
        ((execution_id, "failed", "--note=a\nb"), "one line"),
    ]:
        refused = command("resolve", *arguments)
        assert refused.exit_code == 1 and cause in refused.output


def test_the_worker_runs_as_a_command(world, agent, command):
    provider = Provider(world)
    purchase, _ = execute(agent)
    provider.has_it = True
    world.clock.advance(10)

    assert command("work", "--once").exit_code == 0

    assert agent.state(purchase) == "executed"


def test_sigterm_stops_a_worker_that_a_script_started_with_sigint_ignored(
    world, command, monkeypatch
):
    async def work(_guard):
        signal.raise_signal(signal.SIGTERM)
        await asyncio.sleep(5)
        raise AssertionError("The worker went on.")

    monkeypatch.setattr("sayso.guard.Guard.work", work)
    for number in (signal.SIGINT, signal.SIGTERM):
        world.callback(signal.signal, number, signal.getsignal(number))
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    assert command("work").exit_code == 0


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        ("shop", "MODULE:NAME"),
        ("nowhere:x", "Cannot import"),
        ("os:x", "has no"),
        ("os:sep", "a str"),
    ],
)
def test_a_guard_that_cannot_be_found_is_named(app, cause):
    refused = CliRunner().invoke(main, ["guard", "--app", app, "list"])

    assert refused.exit_code == 1 and cause in refused.output
