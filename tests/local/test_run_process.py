"""To the command and to whoever starts it, `sayso run` behaves as `env` does."""

import os
import select
import signal
import subprocess
import sys

import pytest

from tests.support.ports import free_ports
from tests.support.threads import until

pytestmark = pytest.mark.slow

# This prints each signal that it gets, until SIGALRM.
LISTENER = """
import os, signal, sys
heard = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGALRM}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
if sys.argv[1:]:
    os.setpgid(0, 0)
print("ready", flush=True)
while (number := signal.sigwait(heard)) != signal.SIGALRM:
    print(number.name, flush=True)
"""


def sh(script):
    return ["sh", "-c", script]


def test_input_output_descriptors_and_the_status_pass_through(world, runs, tmp_path):
    (given := tmp_path / "given").write_text("input\n")
    with given.open() as stdin, (tmp_path / "third").open("w") as third:
        run = runs.approved(
            command=sh("cat; echo error >&2; echo third >&3; ls /proc/$$/fd; exit 7"),
            fds={0: stdin.fileno(), 3: third.fileno()},
        )

    assert (run.wait(), run.out.split()) == (7, ["input", "0", "1", "2", "3"])
    assert run.err.endswith("sayso: Approved.\nerror\n")
    assert (tmp_path / "third").read_text() == "third\n"
    assert world.sql("server", "SELECT state FROM approvals")[0]["state"] == "failed"


def test_the_environment_is_inherited_without_the_env_file_and_is_never_sent(world, runs):
    run = runs.approved(command=["env"], env={"TOKEN": "hunter2", "SAYSO_ISSUER": "the shell's"})

    assert run.wait() == 0
    inherited = dict(line.split("=", 1) for line in run.out.splitlines())
    assert inherited.keys() == {"PATH", "COUNT", "TOKEN", "SAYSO_ISSUER"}
    assert inherited["SAYSO_ISSUER"] == "the shell's"
    assert "hunter2" not in world.everything_stored()


def test_it_dies_of_the_signal_that_ended_the_command(runs):
    for name in ("TERM", "INT", "KILL"):
        run = runs.approved(command=sh(f"kill -{name} $$"))

        assert (run.wait(), "Traceback" in run.err) == (-signal.Signals[f"SIG{name}"], False)


def test_a_closed_pipe_ends_the_command_and_a_closed_stderr_changes_nothing(runs):
    asked = runs.start("--wait=0", command=["yes"])
    asked.wait()
    runs.decide(asked)
    reading, writing = os.pipe()
    os.close(reading)

    statuses = [
        runs.start("--wait=0", command=["yes"], fds={1: writing, 2: writing}).wait()
        for _ in ("approved", "pending")
    ]

    os.close(writing)
    assert statuses == [-signal.SIGPIPE, 125]


def test_a_reader_sees_the_end_as_soon_as_the_command_closes_its_output(runs):
    reading, writing = os.pipe()
    run = runs.approved(command=sh("exec sleep 100 >&-"), fds={1: writing})
    os.close(writing)

    assert select.select([reading], [], [], 30)[0]
    assert os.read(reading, 1) == b""
    os.close(reading)
    os.kill(run.pid, signal.SIGTERM)
    assert run.wait() == -signal.SIGTERM


@pytest.mark.parametrize("in_its_own_group", [[], ["yes"]])
def test_each_signal_reaches_the_command_once(runs, in_its_own_group):
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-IS", "-c", LISTENER, *in_its_own_group]
    run = runs.approved(command=command, fds={0: terminal})
    run.prints("ready")
    until(lambda: os.readlink(f"/proc/{run.pid}/fd/0") == os.devnull)  # the witness has started

    for send, name in [
        (lambda: os.write(keyboard, b"\x03"), "SIGINT"),
        (lambda: os.killpg(run.pid, signal.SIGHUP), "SIGHUP"),
    ]:
        if not in_its_own_group:  # a copy that came at once would merge with the first, unseen
            os.kill(run.pid, signal.SIGSTOP)
        send()
        run.prints(name)
    os.kill(run.pid, signal.SIGCONT)
    os.kill(run.pid, signal.SIGUSR2)  # which is passed on after any copy of those two
    run.prints("SIGUSR2")
    os.kill(run.pid, signal.SIGINT)
    until(lambda: run.out.endswith("SIGINT\n"))
    os.kill(run.pid, signal.SIGTERM)
    run.prints("SIGTERM")
    os.kill(run.pid, signal.SIGALRM)

    assert run.wait() == 0
    assert run.out.split() == ["ready", "SIGINT", "SIGHUP", "SIGUSR2", "SIGINT", "SIGTERM"]
    os.close(keyboard)
    os.close(terminal)


def test_a_signal_while_it_waits_runs_nothing(runs):
    for number in (signal.SIGTERM, signal.SIGINT):
        run = runs.start()
        run.link()

        os.kill(run.pid, number)

        assert (run.wait(), runs.count()) == (125, 0)
        assert f"Not started. Stopped by {number.name}. The request was not withdrawn." in run.err


def test_under_nohup_a_hangup_stops_neither_the_wait_nor_the_command(runs):
    run = runs.start(command=sh("kill -HUP $$"), ignoring=[signal.SIGHUP])
    run.link()

    os.kill(run.pid, signal.SIGHUP)
    runs.decide(run)

    assert run.wait() == 0


def test_a_script_starts_as_it_would_under_env(runs):
    for text, ending in {'echo "$1"': (0, "--key\n"), "#!/no/such/shell\n": (125, "")}.items():
        (script := runs.folder / "script").write_text(text)
        script.chmod(0o700)

        run = runs.approved(command=["./script", "--key"])

        assert (run.wait(), run.out) == ending


def test_whatever_is_wrong_exits_125_with_its_cause_and_asks_nobody(world, runs):
    (runs.folder / "data").touch()
    (runs.folder / "big.txt").write_text("\x1b[0m" * 200_000)
    for name, line in {
        "down.env": f"SAYSO_ISSUER=http://localhost:{free_ports(1)}",
        "stranger.env": "SAYSO_CLIENT_ID=other-agent",
    }.items():
        (runs.folder / name).write_text(f"{runs.env_file.read_text()}{line}\n")
    cases = {
        "No such option": runs.start("--shwo=x"),
        "15m": runs.start("--wait=soon"),
        "'--key': it is empty": runs.start("--key="),
        "500": runs.start("--title=" + "t" * 501),
        "surrogate": runs.start("--title=\udcff"),
        "Missing argument": runs.start(command=[]),
        "There is no command terrafrom in PATH": runs.start(command=["terrafrom"]),
        "-- sh -c": runs.start(command=["make && make install"]),
        "'--approver': it is empty": runs.start("--approver="),
        "./data is not an executable file": runs.start(command=["./data"]),
        "./nothing does not exist": runs.start(command=["./nothing"]),
        "Cannot read no.env": runs.start("--env-file=no.env"),
        "Set SAYSO_ISSUER": runs.start("--env-file=data"),
        "type": runs.start("--type=purchase"),
        "The type 'deplyo' is unknown": runs.start("--type=deplyo"),
        "larger than": runs.start("--show=big.txt"),
        "client": runs.start("--env-file=stranger.env"),
        "localhost": runs.start("--env-file=down.env"),
    }

    for cause, run in cases.items():
        assert (run.wait(), run.out) == (125, ""), cause
        assert cause in run.err
        assert "Traceback" not in run.err
    assert (runs.count(), world.prompts()) == (0, 0)


def test_a_broken_installation_gives_no_status_that_could_be_the_commands(tmp_path):
    (tmp_path / "httpx.py").write_text("(")
    command = [sys.executable, "-m", "sayso_cli", "run", "--type=deploy", "--", "true"]

    ran = subprocess.run(command, env={"PYTHONPATH": tmp_path}, capture_output=True, text=True)

    assert ran.returncode == 125 and "SyntaxError" in ran.stderr
