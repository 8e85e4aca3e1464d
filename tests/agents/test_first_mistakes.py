"""What people get wrong on their first day is answered with its cause."""

import asyncio
import socket
import ssl

import pytest
from click.testing import CliRunner

from sayso import ConfigError
from sayso.agent import Agent, AgentError, AsyncAgent
from sayso_cli.main import main
from tests.chaos.proxy import CERTIFICATE, write_certificate
from tests.support.adopter import adopt
from tests.support.interceptors import unreachable
from tests.support.ports import free_ports
from tests.support.wire import order_of

pytestmark = pytest.mark.slow


def complaint(world, agent):
    with pytest.raises(AgentError) as raised:
        running = agent.run("purchase", order_of(), key="k")
        if isinstance(agent, AsyncAgent):
            world.run(running)
    return str(raised.value)


@pytest.mark.parametrize("kind", [Agent, AsyncAgent])
def test_an_api_that_is_not_running(world, kind):
    world.resource = f"http://localhost:{free_ports()}"

    assert "no connection could be made" in complaint(world, world.agent(kind=kind))


@pytest.mark.parametrize("kind", [Agent, AsyncAgent])
def test_a_certificate_that_is_not_trusted(world, tmp_path, kind):
    write_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / CERTIFICATE, tmp_path / "privkey.pem")
    port = free_ports()
    server = world.run(asyncio.start_server(lambda *_: None, "127.0.0.1", port, ssl=context))
    world.callback(world.stage.loop.call_soon_threadsafe, server.close)
    world.resource = f"https://localhost:{port}"

    assert "set SSL_CERT_FILE" in complaint(world, world.agent(kind=kind))


def test_a_host_name_that_is_misspelt(world, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)

    assert "host name is unknown" in complaint(world, world.agent())


def test_a_client_that_the_server_has_not_read_of(world):
    key = world.folder.key("restock-agent").private_jwk
    agent = Agent(client_id="just-added", **world.guard_settings | {"key": key})

    assert "once the server has reloaded" in complaint(world, agent)


def test_a_key_that_is_not_for_signing(world):
    key = world.folder.key("restock-agent").private_jwk

    def agent_with(operation):
        settings = world.guard_settings | {"key": key | {"key_ops": [operation]}}
        return Agent(client_id="restock-agent", **settings)

    assert agent_with("sign").run("purchase", order_of(), key="k").status == "pending"
    with pytest.raises(ConfigError, match="key_ops"):
        agent_with("verify")


def test_an_api_that_cannot_reach_the_server(world):
    with world.intercepting("server", "/jwks.json", unreachable):
        assert complaint(world, world.agent()).startswith(
            "The authorization server cannot be reached."
        )


def test_a_describe_that_returns_no_draft(world, caplog):
    adopt(world, describe=lambda *_: {"title": "Buy"})

    said = complaint(world, world.agent())

    assert f"failed in request {world.audit('api')[-1]['request_id']}." in said
    assert "describe must return a Draft, not dict." in caplog.text


def test_an_argument_that_is_misspelt(world):
    args = order_of()
    args["suplier"] = args.pop("supplier")

    said = world.agent().run("purchase", args, key="k").detail

    assert "/supplier: Field required" in said and "/suplier: Extra" in said


@pytest.mark.parametrize(
    ("command", "advice"), [("serve", "`sayso init`"), ("mcp gateway", "`sayso gateway init`")]
)
def test_a_command_before_its_init(tmp_path, monkeypatch, command, advice):
    monkeypatch.chdir(tmp_path)

    result = CliRunner().invoke(main, command)

    assert result.exit_code == 1 and advice in result.output
