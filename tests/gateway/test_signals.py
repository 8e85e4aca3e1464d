"""What SIGHUP does to a gateway that serves its authorization server."""

import os
import pty
import signal
import sys

import httpx
import pytest

from tests.gateway.commands import Operator, tool
from tests.support import processes
from tests.support.ports import free_ports
from tests.support.threads import until

pytestmark = pytest.mark.slow


def test_it_reloads_the_servers_file_and_stops_only_once_its_terminal_has_closed(tmp_path):
    operator, port, log = Operator(tmp_path), free_ports(2), tmp_path / "gateway.log"
    operator.run("init", "--port", port)
    operator.run("add", "files", *operator.server_of("files", tool("write_file")))
    command = [sys.executable, "-m", "sayso_cli", "gateway", "-c", operator.file]
    terminal, its_input = pty.openpty()

    def grants():
        discovery = f"http://localhost:{port}/.well-known/openid-configuration"
        return httpx.get(discovery, trust_env=False).json()["grant_types_supported"]

    with processes.started(command, log, stdin=its_input) as gateway:
        os.close(its_input)
        until(lambda: "Ctrl-C stops it" in log.read_text(), 60)
        assert "authorization_code" not in grants()

        operator.run("connectors")
        gateway.send_signal(signal.SIGHUP)
        until(lambda: f"Reloaded {operator.server_file}" in log.read_text(), 60)
        assert "authorization_code" in grants()
        assert f"does not reload {operator.file}" in log.read_text()

        operator.server_file.write_text("not TOML")
        gateway.send_signal(signal.SIGHUP)
        until(lambda: "Not reloaded" in log.read_text(), 60)
        assert "authorization_code" in grants()

        os.close(terminal)
        gateway.send_signal(signal.SIGHUP)
        assert gateway.wait(60) == 0
