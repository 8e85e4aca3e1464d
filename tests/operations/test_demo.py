"""`sayso demo`, as a command."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from click.testing import CliRunner

from sayso.agent import Agent
from sayso_cli.demo import chain
from sayso_cli.demo.folder import Folder
from sayso_cli.main import main
from sayso_cli.testing.stand_in import StandIn
from tests.support import ROOT, configs
from tests.support.ports import free_ports, is_listening
from tests.support.threads import until
from tests.support.wire import order_of

pytestmark = pytest.mark.slow

DEMO = [sys.executable, "-m", "sayso_cli", "demo"]


def demo(*arguments, **options):
    options = {"cwd": ROOT, "stdin": subprocess.DEVNULL, "timeout": 120, **options}
    return subprocess.run([*DEMO, *map(str, arguments)], capture_output=True, text=True, **options)


def on(database_url):
    return ["--database-url", database_url] if database_url else []


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([*DEMO, *map(str, arguments)], cwd=ROOT, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(folder, port, database_url, stop_with):
    announcement = folder / "demo.json"
    announcement.unlink(missing_ok=True)
    with started("--serve", "--dir", folder, "--port", port, *on(database_url)) as process:
        until(lambda: announcement.exists() or process.poll() is not None, 60)
        yield json.loads(announcement.read_text())
        process.send_signal(stop_with)
        assert process.wait(30) == 0
    assert not any(is_listening(port + offset) for offset in range(3))


def read_until(screen, phrase):
    text = ""
    while phrase not in text:
        text += screen.readline()
    return text


def test_without_a_terminal_a_stand_in_approves_even_in_a_narrow_code_page(tmp_path):
    """The code page is a pipe's on Windows, where a file's encoding must also be named."""
    strict = {"PYTHONIOENCODING": "cp437", "PYTHONWARNDEFAULTENCODING": "1"}
    options = ["--dir", tmp_path / "José #1", "--port", free_ports(3)]

    result = demo(*options, env=os.environ | strict, encoding="cp437")

    of_libraries = r".*site-packages.*EncodingWarning.*\n  .*\n"
    assert (result.returncode, re.sub(of_libraries, "", result.stderr)) == (0, "")
    told = ["12,480.00 MXN", "stand-in", "executed", "replayed", "invalid-token"]
    told += ["One approval, one order."]
    assert re.search(".*".join(map(re.escape, told)), result.stdout, re.DOTALL)


def test_serving_again_goes_on_with_the_same_data(tmp_path, database_url):
    port, folder = free_ports(3), tmp_path / "año 100%"

    with serving(folder, port, database_url, signal.SIGINT) as first:
        key = first["clients"]["restock-agent"]["private_jwk"]
        urls = {name: first[name] for name in ("issuer", "resource")}
        agent = Agent(client_id="restock-agent", key=key, **urls)
        pending = agent.run("purchase", order_of(), key="k")
    with serving(folder, port, database_url, signal.SIGTERM) as second:
        ana = StandIn(second["issuer"], "ana", second["approvers"]["ana"]["password"])
        with ana.http:
            ana.sign_in()
            ana.decide(pending.approval_uri, "approve")
        assert agent.run("purchase", order_of(), key="k").status == "done"
        ledger = httpx.get(second["supplier"] + "/orders", trust_env=False).json()

    assert second == first
    assert list(first["invitations"]) == list(first["approvers"])
    assert [order["proposal"] for order in ledger] == [pending.proposal_id]
    assert first["supplier"] == f"http://localhost:{port + 2}"
    assert list(first["approvers"]) == ["ana", "bruno", "carla", "gil"]
    assert list(first["clients"]) == [
        "restock-agent",
        "other-agent",
        "globex-agent",
        "catalog-feed",
    ]
    assert {
        path.stat().st_mode & 0o77 for path in [folder / "demo.json", *folder.glob("keys/*")]
    } == {0}


@pytest.mark.parametrize("ending", ["deny", "ctrl-c"])
def test_on_a_terminal_it_waits_for_a_person(ending):
    port, (ours, theirs) = free_ports(3), pty.openpty()
    with (
        started("--port", port, stdin=theirs, stdout=theirs, stderr=theirs) as process,
        open(ours, errors="replace") as screen,
    ):
        os.close(theirs)
        shown = read_until(screen, "waits for you")
        invitation = re.search(r"bruno +(http\S+)", shown)[1]
        assert "Bruno Díaz" in httpx.get(invitation, trust_env=False).text
        if ending == "ctrl-c":
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in read_until(screen, "Stopped.")
        else:
            ana = StandIn(
                f"http://localhost:{port}", "ana", re.search(r"Password +(\S+)", shown)[1]
            )
            with ana.http:
                ana.sign_in()
                ana.decide(re.search(r"http://\S+/ap-[0-9a-f]+", shown)[0], ending)
            assert "nothing is bought" in read_until(screen, "Press Enter")
            os.write(ours, b"\n")
        assert process.wait(30) == 0
    assert not is_listening(port)


def test_one_person_with_one_device_can_play_the_large_purchase():
    port, (ours, theirs) = free_ports(3), pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with started("--large", "--alone", "--port", port, **terminal) as process, open(ours) as screen:
        os.close(theirs)
        shown = read_until(screen, "waits for you")
        ana = StandIn(f"http://localhost:{port}", "ana")
        with ana.http:
            ana.enrol(re.search(r"ana +(http\S+)", shown)[1])
            ana.decide(re.search(r"http://\S+/ap-[0-9a-f]+", shown)[0], "approve")
            page = ana.http.get(re.search(r"http://\S+/ap-[0-9a-f]+", shown)[0]).text

        assert "Manager" in page and "Finance" in page
        assert re.search("finance's turn.*one order", read_until(screen, "Press Enter"), re.DOTALL)
        os.write(ours, b"\n")
        assert process.wait(30) == 0


def test_what_cannot_work_gets_a_clear_message(tmp_path, monkeypatch):
    def refused(*arguments):
        return CliRunner().invoke(main, ["demo", *map(str, arguments)], catch_exceptions=False)

    monkeypatch.setattr(signal, "signal", lambda *_: None)  # so that pytest keeps its handlers
    port, down = free_ports(3), f"postgresql://u:hunter2@127.0.0.1:{free_ports()}/db"
    with socket.create_server(("127.0.0.1", port + 1)):
        results = {f"Port {port + 1} is in use": refused("--port", port)}
    results |= {
        "does not exist": refused("--serve", "--port", port, "--dir", tmp_path / "no" / "where"),
        "needs people at a terminal": refused("--large", "--port", port),
        "--serve needs --dir": refused("--serve", "--port", port),
        "PostgreSQL cannot be used": refused("--port", port, "--database-url", down),
    }

    for message, result in results.items():
        assert result.exit_code != 0 and message in result.stderr
        assert "hunter2" not in result.output


def test_the_large_purchase_adds_its_rule_once_and_keeps_the_others(tmp_path):
    folder = Folder(tmp_path)
    folder.prepare()
    urls = {"SAYSO_ISSUER": "http://localhost:1", "SAYSO_RESOURCE": "http://localhost:2"}
    folder.write_server_env(urls | {"SAYSO_DATABASE_URL": f"sqlite:///{tmp_path}/server.db"})

    for _ in range(2):
        chain.add_rule(folder.config_file)

    added, *others = configs.read(folder.config_file)["types"]["purchase"]["rules"]
    assert [step["role"] for step in added["steps"]] == ["manager", "finance"]
    assert others == configs.DEMO["types"]["purchase"]["rules"]
