"""`sayso run` runs what was approved, at most once, and its page never says more than is known."""

import os
import signal

import pytest

from tests.local.runs import COUNT, LINK
from tests.support.interceptors import losing_replies, pausing, unreachable
from tests.support.local import local_type
from tests.support.threads import until

pytestmark = pytest.mark.slow


def states(world):
    return [row["state"] for row in world.sql("server", "SELECT state FROM approvals")]


@pytest.mark.both_databases
def test_twenty_at_once_with_one_key_and_one_approval_run_the_command_once(world, runs, tmp_path):
    homes = [tmp_path / f"home-{number}" for number in range(20)]
    twenty = [runs.start("--key=job", env={"HOME": str(it), "TMPDIR": str(it)}) for it in homes]
    assert len({each.link() for each in twenty}) == 1

    runs.decide(twenty[0])

    assert sorted(each.wait() for each in twenty) == [0] + [125] * 19
    assert (runs.count(), states(world)) == (1, ["executed"])
    assert not any(each.exists() for each in homes)
    assert list(runs.folder.iterdir()) == []


def test_of_twenty_in_different_folders_only_the_one_that_was_shown_runs(world, runs):
    folders = [runs.folder / f"checkout-{number:02}" for number in range(20)]
    for each in folders:
        each.mkdir()
    twenty = {it: runs.start("--key=job", command=["touch", "ran"], cwd=it) for it in folders}
    until(lambda: all(each.err.endswith("\n") for each in twenty.values()))
    [shown] = [folder for folder, run in twenty.items() if LINK.search(run.err)]
    assert str(shown) in runs.page(twenty[shown])

    runs.decide(twenty[shown])

    assert twenty.pop(shown).wait() == 0
    assert {(each.wait(), "directory" in each.err) for each in twenty.values()} == {(125, True)}
    assert (list(runs.folder.glob("*/ran")), world.prompts()) == ([shown / "ran"], 1)


def test_a_repeat_of_what_has_run_is_told_so_and_with_no_key_asks_anew(world, runs):
    assert runs.approved("--key=job").wait() == 0

    repeat = runs.start("--key=job")

    assert (repeat.wait(), "already run" in repeat.err, runs.count()) == (125, True, 1), repeat.err
    assert [runs.approved().wait(), runs.approved().wait()] == [0, 0]
    assert (runs.count(), world.prompts()) == (3, 3)


def test_a_run_that_stopped_waiting_is_taken_up_by_the_next(world, runs):
    first = runs.start("--wait=0")
    assert (first.wait(), "Run this again" in first.err) == (125, True)

    runs.decide(first)

    assert (runs.start("--wait=0").wait(), runs.count(), world.prompts()) == (0, 1, 1)


@pytest.mark.parametrize(
    ("path", "when", "ran_at_first", "ran_in_all", "state"),
    [
        ("/bc-authorize", "after", 0, 1, "executed"),
        ("/oauth/token", "after", 0, 1, "executed"),
        ("/oauth/claim", "after", 0, 0, "claimed"),
        ("/oauth/report", "lost", 1, 1, "claimed"),
        ("/oauth/report", "after", 1, 1, "executed"),
    ],
)
def test_killed_at_each_step_it_runs_at_most_once(
    world, runs, path, when, ran_at_first, ran_in_all, state
):
    asked, victim = runs.start("--key=job", "--wait=0"), []
    asked.wait()
    runs.decide(asked)

    def kill():
        os.kill(until(lambda: victim)[0].pid, signal.SIGKILL)

    async def lose(_app, *request):
        await pausing(before=kill)(unreachable, *request)

    with world.intercepting("server", path, lose if when == "lost" else pausing(after=kill)):
        victim.append(runs.start("--key=job"))
        assert (victim[0].wait(), runs.count()) == (-signal.SIGKILL, ran_at_first)

    assert runs.start("--key=job").wait() == (0 if ran_in_all > ran_at_first else 125)
    assert (runs.count(), states(world)) == (ran_in_all, [state])
    assert ("Done" in runs.page(asked)) == (state == "executed")


def test_killed_while_it_runs_the_command_dies_too_and_is_never_called_done(world, runs):
    reading, writing = os.pipe()
    command = ["sh", "-c", "echo started; exec sleep 100"]
    run = runs.approved("--key=job", command=command, fds={3: writing})
    os.close(writing)
    run.prints("started")
    until(lambda: not os.readlink(f"/proc/{run.pid}/fd/3").startswith("pipe"))

    os.kill(run.pid, signal.SIGKILL)

    os.set_blocking(reading, False)
    with open(reading, "rb") as held_by_the_command:
        until(lambda: held_by_the_command.read() == b"")
    again = runs.start("--key=job", command=command)
    assert (again.wait(), again.out, states(world)) == (125, "", ["claimed"])
    assert "Done" not in runs.page(run)


def test_a_claim_whose_answer_is_lost_runs_nothing(world, runs):
    with world.intercepting("server", "/oauth/claim", losing_replies()):
        assert runs.approved("--key=job").wait() == 125

    assert (runs.start("--key=job").wait(), runs.count()) == (125, 0)
    assert states(world) != ["executed"]


@pytest.mark.parametrize("option", ["--show", "--bind"])
def test_a_file_that_changes_after_the_approval_stops_the_command(world, runs, option):
    (plan := runs.folder / "plan.txt").write_text("keep\n")
    options = (option, "plan.txt", "--key=job")

    for change in (lambda: plan.write_text("drop\n"), plan.unlink):
        with world.intercepting("server", "/oauth/token", pausing(before=change)):
            run = runs.start(*options)
            if change != plan.unlink:  # the second run joins the approval of the first
                runs.decide(run)
            assert (run.wait(), "plan.txt" in run.err) == (125, True)
            assert "The approval is unused" in run.err
        plan.write_text("keep\n")
    assert states(world) == ["approved"]

    during_the_claim = pausing(after=lambda: plan.write_text("\ufeffkeep\n"))
    with world.intercepting("server", "/oauth/claim", during_the_claim):
        run = runs.start(*options)
        assert (run.wait(), "changed since approval was asked for: plan.txt" in run.err) == (
            125,
            True,
        )
    assert "unused" not in run.err
    assert (runs.count(), states(world)) == (0, ["failed"])


def test_approver_narrows_who_is_asked(world, runs):
    nobody, named = runs.start("--approver=nobody", "--wait=0"), runs.approved("--approver=ana")

    assert (nobody.wait(), LINK.search(nobody.err)) == (125, None), nobody.err
    assert (named.wait(), runs.count()) == (0, 1)


def test_another_program_that_takes_the_name_stops_the_command(runs):
    run = runs.start(env={"PATH": f"{runs.folder}:{os.defpath}"})
    run.link()
    (runs.folder / "sh").symlink_to("/bin/true")

    runs.decide(run)

    assert (run.wait(), "asked for: program" in run.err) == (125, True)


@pytest.mark.both_databases
def test_a_revocation_before_the_claim_wins(world, runs):
    run = runs.start()
    link, ana = run.link(), world.person("ana")

    with world.intercepting(
        "server", "/oauth/claim", pausing(before=lambda: ana.press(link, "revoke"))
    ):
        runs.decide(run)
        assert (run.wait(), "revoked" in run.err) == (125, True), run.err

    assert (runs.count(), states(world)) == (0, ["revoked"])


def test_a_signal_during_the_claim_stops_the_command_and_the_server_is_told(world, runs):
    run = runs.start()
    stop = pausing(after=lambda: os.kill(run.pid, signal.SIGTERM))

    with world.intercepting("server", "/oauth/claim", stop):
        runs.decide(run)
        assert (run.wait(), runs.count(), states(world)) == (125, 0, ["failed"])


@pytest.mark.parametrize(("decision", "said"), [("deny", "denied"), ("changes", "corrected")])
def test_a_refusal_stands_and_its_comment_cannot_forge_a_line(runs, decision, said):
    run = runs.start()

    runs.decide(run, decision, "not today\nsayso: Approved.")

    assert (run.wait(), runs.start().wait(), runs.count(), run.out) == (125, 125, 0, "")
    assert said in run.err
    assert "not today\\nsayso" in run.err


@pytest.mark.parametrize("key", [["--key=job"], []])
def test_a_corrected_command_is_shown_with_what_changed(runs, key):
    first = runs.start(*key, command=[*COUNT, "everything"])
    runs.decide(first, "changes", "Only the database")
    assert first.wait() == 125

    second = runs.start(*key, command=[*COUNT, "database"])

    assert all(it in runs.page(second) for it in ("Only the database", "Changed since revision 1"))
    runs.decide(second)
    assert (second.wait(), runs.count()) == (0, 1)


def test_rules_can_test_the_command_and_its_place(world, runs):
    when = {
        "command": {"equals": "sh -c 'echo ran >> \"$COUNT\"'"},
        "program": {"one_of": ["/bin/sh", "/usr/bin/sh"]},
        "directory": {"under": str(runs.folder)},
        "host": {"equals": os.uname().nodename},
    }
    world.restart_server(local_type("deploy", when=when))

    others = [runs.start(cwd="/"), runs.start(command=[*COUNT, "x" * 1024])]

    assert [each.wait() for each in others] == [125, 125]
    assert (runs.approved().wait(), world.prompts()) == (0, 1)
