"""The quickest start and the five-minute guide, as written but for the ports, from a wheel."""

import os
import re
import sqlite3
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, closing

import pytest

from sayso_cli.testing.stand_in import StandIn
from tests.support import ROOT
from tests.support.ports import free_ports
from tests.support.processes import started, wait_for
from tests.support.threads import until

pytestmark = pytest.mark.interop

LINK = re.compile(r"http://\S+/consent/\S+")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a new virtualenv with our wheel, which borrows only the dependencies."""
    home = tmp_path_factory.mktemp("installed")
    python = home / "bin/python"
    venv.create(home, symlinks=True)
    run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", home], cwd=ROOT)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile"]
    run([*pip, "--no-deps", "--no-index", next(home.glob("*.whl"))])
    site = next(home.glob("lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (home / "bin/uvicorn").write_text(f'#!/bin/sh\nexec {python} -m uvicorn "$@"\n')
    (home / "bin/uvicorn").chmod(0o755)
    own = {name: it for name, it in os.environ.items() if not name.startswith(("SAYSO", "PYTHON"))}
    return own | {"PATH": f"{home}/bin:{os.defpath}"}


def run(command, **options):
    ran = subprocess.run(command, capture_output=True, text=True, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def shell(block):
    return ["bash", "-ec", block.strip()]


def test_the_manuals_four_commands_lead_to_an_approved_command(installed, tmp_path):
    issuer, empty = f"http://localhost:{free_ports(1)}", tmp_path / "empty"
    here, logs = {"cwd": empty, "env": installed}, [tmp_path / "server.log", tmp_path / "run.log"]
    block = re.search(r"```sh\n(.*?)```", (ROOT / "docs/local.md").read_text(), re.DOTALL)[1]
    init, add, serve, gated = (line.partition("#")[0] for line in block.splitlines())
    empty.mkdir()

    invitation = LINK.search(run(shell(f"{init} --issuer {issuer}"), **here))[0]
    run(shell(add), **here)
    with ExitStack() as stack:
        server = stack.enter_context(started(shell(serve.replace("&", "")), logs[0], **here))
        wait_for(f"{issuer}/readyz", server, logs[0])
        owner = StandIn(issuer, "owner")
        stack.callback(owner.http.close)
        owner.enrol(invitation)
        running = stack.enter_context(started(shell(gated), logs[1], **here))
        link = until(lambda: LINK.search(logs[1].read_text()))[0]
        assert "run once" not in logs[1].read_text()
        owner.decide(link, "approve")

        assert running.wait(30) == 0
    assert logs[1].read_text().endswith("\nApproved, and run once\n")


def test_the_guide_leads_to_an_approved_refund(installed, tmp_path):
    port, empty = free_ports(2), tmp_path / "empty"
    issuer, here = f"http://localhost:{port}", {"cwd": empty, "env": installed}
    guide = (ROOT / "docs/start.md").read_text().replace("8000", str(port + 1))
    guide = guide.replace("sayso init\n", f"sayso init --issuer {issuer}\n")
    make, api, serve, serve_api, ask, look, *_ = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
    logs = [tmp_path / f"{name}.log" for name in ("server", "api", "ask")]
    empty.mkdir()

    invitation = LINK.search(run(shell(make), **here))[0]
    (empty / "shop.py").write_text(api)
    with ExitStack() as stack:
        server = stack.enter_context(started(shell(serve), logs[0], **here))
        shop = stack.enter_context(started(shell(serve_api), logs[1], **here))
        wait_for(f"{issuer}/readyz", server, logs[0])
        wait_for(f"http://localhost:{port + 1}/agent/openapi.json", shop, logs[1])
        owner = StandIn(issuer, "owner")
        stack.callback(owner.http.close)
        assert "Your passkey is ready" in owner.enrol(invitation).text
        asking = stack.enter_context(started(shell(ask), logs[2], **here))
        owner.decide(until(lambda: LINK.search(logs[2].read_text()))[0], "approve")
        assert (asking.wait(30), "Done" in logs[2].read_text()) == (0, True)
        assert "Refund a customer" in run(shell(look), **here)

    with closing(sqlite3.connect(empty / "shop.db")) as db:
        assert db.execute("SELECT euros FROM refunds").fetchall() == [(40,)]
    assert invitation.rpartition("/")[2] not in logs[0].read_text()


def test_the_wheel_holds_all_that_the_demo_needs(installed, tmp_path):
    said = run(shell(f"sayso demo --scripted --port {free_ports(3)}"), cwd=tmp_path, env=installed)

    assert "stand-in" in said
