"""The docs' commands and code, taken from the pages and run. `test_five_minutes` has one more."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from pydantic import BaseModel
from sqlalchemy.orm import sessionmaker

from authz_server import config as configuration
from authz_server.admin import credentials
from sayso.gateway import config as gateway
from sayso.guard import Guard, Person, Refuse
from sayso.settings import validated
from sayso_cli.demo.system import System
from sayso_cli.main import main
from tests.support import ROOT
from tests.support.adopter import adopt, execute
from tests.support.authenticator import enrolled
from tests.support.hosts import host_of, program
from tests.support.wire import ok, order_of

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL)


def sayso_commands(text):
    lines = re.findall(r"^(?:\$ )?sayso (.*)", text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(re.split(" [>|] ", line)[0], comments=True) for line in lines]


def run_python(code, **names):
    exec(code, names)
    return names


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    def is_there(target):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        headings = re.findall("^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]
        return file.exists() and (not anchor or anchor in anchors)

    assert [it for it in re.findall(r"\]\((.*?)\)", page.read_text()) if not is_there(it)] == []


@each_page
def test_each_file_that_is_named_exists(page):
    named = re.findall(r"`([\w/]+/[\w./]+\.(?:py|json|toml|js|txt))`", page.read_text())
    ours = [it for it in named if not it.startswith(("/", "DIR", "RESOURCE", "ISSUER", "bench"))]

    assert [it for it in ours if not any(ROOT.glob(it)) and not any(ROOT.glob(f"*/{it}"))] == []


@each_page
def test_code_that_names_its_file_is_in_that_file(page):
    quoted = re.findall(r"```\w+\n# (examples/\S+)\n(.*?)```", page.read_text(), re.DOTALL)

    for path, code in quoted:
        source = re.sub(r"\s+", " ", (ROOT / path).read_text())
        assert [it for it in code.split("# …\n") if " ".join(it.split()) not in source] == []


@each_page
def test_each_command_and_flag_that_is_mentioned_exists(page):
    text = page.read_text()
    inline = [it.split() for it in re.findall(r"`sayso ([^`]+)`", text)]
    for words in [*inline, *sayso_commands("".join(blocks(page, "sh|console")))]:
        command, is_value = main, False
        for word in (it.strip("[]") for it in words[: [*words, "--"].index("--")]):
            if word.startswith("-"):
                assert any(word in it.opts for it in command.params), words
            elif isinstance(command, click.Group) and not is_value and word != "…":
                command = command.get_command(None, word)
                assert command, words
            is_value = word.startswith("-")


@each_page
def test_each_piece_of_configuration_loads(page, tmp_path):
    for name in ("server", "shop", "shop-runner", "support-agent", "gateway"):
        credentials.new_key_pair(tmp_path, name)
    environment = {
        "SAYSO_DATABASE_URL": "postgresql://localhost/sayso",
        "GITEA_TOKEN": "token secret",
        "CORP_CLIENT_SECRET": "secret",
        "SMTP_URL": "mailtos://user:password@smtp.acme.example?from=sayso@acme.example",
        "SLACK_URL": "slack://T1/B1/secret",
        "WEBHOOK_SECRET": "whsec_" + "A" * 44,
    }
    for text in blocks(page, "toml"):
        document, path = tomllib.loads(text, parse_float=Decimal), tmp_path / "sayso.toml"
        if document.keys() & {"upstream", "upstreams"}:
            for table in document.get("upstreams", {}).values():
                if table.keys() == {"tools"}:  # the page shows only a tool's own table
                    table |= {"command": ["server"], "approve": list(table["tools"])}
            place = {"issuer": "https://a.example", "url": "https://b.example"}
            assert validated(gateway.Config, place | document, path, environment).upstreams
        else:
            config = configuration.check(
                {"issuer": "https://a.example", **document}, path, environment
            )
            assert config.types.keys() == document.get("types", {}).keys()


def test_the_operators_commands_run(world, agent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("staff.csv").write_text("username,tenant\nmarta,acme\n")
    enrolled(world, "ana")
    guard = adopt(world, {"max_attempts": 1}, send=lambda run: 1 / 0)
    monkeypatch.setattr("sayso_cli.commands.guard.find_guard", lambda *_: guard)
    (purchase, first), (_, second) = execute(agent), execute(agent)
    ours = {
        "support-agent": "restock-agent",
        "finance-lead": "purchasing",
        "2027-01-15": "2099-01-15",
        "2027-01-15T18:00-06:00": "2099-01-15T18:00-06:00",
        "lena@shop.example": "lena@shop.example --tenant acme",
        "APPROVAL_ID": purchase.request["approval_id"],
        "EXECUTION_ID": first.json()["id"],
        "ex-7f3a…": second.json()["id"],
    }
    for name, key in {"server": "server", "shop": "distributor"}.items():
        files = (f"{name}.pub.jwk", f"keys/{name}.pub.jwk", f"keys/{name}-2.pub.jwk")
        ours |= dict.fromkeys(files, str(world.folder.path / f"keys/{key}.pub.jwk"))
    world.command("approvals", "receipt", ours["APPROVAL_ID"], "-o", "receipt.json")
    pages = ("people.md", "operations.md", "effects.md", "receipts.md", "runbook.md")
    commands = sayso_commands("".join(it for page in pages for it in blocks(page, "sh|console")))

    for words in commands:
        ran = world.command(*(it for w in words for it in (ours[w].split() if w in ours else [w])))
        assert ran.exit_code == 0, (words, ran.output)

    assert len(commands) >= 11
    assert world.run(guard.unconfirmed()) == []
    assert world.sql("server", blocks("notifications.md", "sql")[0]) == []


def test_the_agents_page(world, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | world.agent_environment())

    ran = run_python(*blocks("agent.md", "python"), args=order_of(), thread_id=1, tool_call_id=2)

    assert (len(ran["items"]), ran["outcome"].status) == (3, "pending")


def test_the_customers_page(world, tmp_path, monkeypatch, capsys):
    identify, pass_on, try_it = blocks("customers.md", "python")
    monkeypatch.chdir(tmp_path)
    chatbot, system = world.chatbot(), System(world.folder, world.issuer, world.resource, "")
    Path("demo").mkdir()
    Path("demo/demo.json").write_text(json.dumps(system.to_json()))
    request = SimpleNamespace(headers=world.cookie_of("diego"), cookies={"session": "s"})
    known = {"s": SimpleNamespace(user_id="diego", id="1")}

    run_python(try_it)
    run_python(pass_on, agent=chatbot, request=request, args={"order": "C-1001"})
    ran = run_python(
        identify,
        **guard_names(world, monkeypatch),
        my_sessions=SimpleNamespace(check=lambda db, cookie: known.get(cookie)),
    )

    assert "/consent/approvals/" in capsys.readouterr().out
    assert ran["identify"](None, request).sub == "diego"


def guard_names(world, monkeypatch):
    monkeypatch.setenv("SAYSO_ISSUER", world.issuer)
    monkeypatch.setenv("SAYSO_RESOURCE", world.resource)
    monkeypatch.setenv("SAYSO_RESOURCE_KEY", str(world.folder.path / "keys/distributor.jwk"))
    sessions = sessionmaker(world.engines["api"])
    return {"Guard": Guard, "Person": Person, "Refuse": Refuse, "SessionLocal": sessions}


def test_the_guards_page(world):
    class OrderIn(BaseModel):
        order: str

    tool, work_off, *_ = blocks("guard.md", "python")
    guard = adopt(world, {"executor": "other-agent"})
    world.agent().run("purchase", order_of(), key="k")

    run_python(tool, guard=guard, OrderIn=OrderIn)
    run_python(work_off.replace("refund", "purchase"), executor=world.agent("other-agent"))

    assert "/orders/{order}" in ok(world.http.get(f"{world.resource}/openapi.json"))["paths"]
    assert world.prompts() == 1


@pytest.mark.slow
def test_the_hosts_configuration_starts_the_bridge(world):
    [entry] = json.loads(*blocks("mcp.md", "json"))["mcpServers"].values()
    assert entry["env"].keys() == world.agent_environment().keys()
    command = Path(sys.executable).with_name(Path(entry["command"]).name)

    with host_of(program(command, entry["args"], world.agent_environment())) as host:
        assert "purchase" in host.tools()


def test_the_recipe_for_a_client_secret():
    _, *arguments = shlex.split(*blocks("configuration.md", "sh"))

    secret, hashed = subprocess.check_output([sys.executable, *arguments]).split()

    assert hashed.decode() == f"sha256:{hashlib.sha256(secret).hexdigest()}"
