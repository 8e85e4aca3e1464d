"""The first release's programs work beside this server, and this code opens its databases.

That release is taken from git's history, and installed unchanged with its own locked dependencies.
"""

import json
import re
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import pytest
from sqlalchemy import text

from authz_server.admin.credentials import agent_environment
from sayso.agent import Agent
from sayso.env_files import read_env_file
from sayso.formats.keys import SigningKey
from sayso.formats.report import Report
from sayso_cli.demo import databases
from sayso_cli.demo.folder import Folder
from sayso_cli.testing.stand_in import StandIn
from tests.release import commands
from tests.support import chains, configs, connectors, upstream
from tests.support.approver import Approver, batch_of
from tests.support.authenticator import enrolled
from tests.support.connected import Executor
from tests.support.first_release import ENVIRONMENT, install, run
from tests.support.hosted import send
from tests.support.local import LocalClient, local_type
from tests.support.ports import free_ports
from tests.support.processes import started, wait_for
from tests.support.threads import until
from tests.support.wire import Purchase, error, ok, order_of, problem

pytestmark = pytest.mark.interop


@dataclass
class Release:
    """An installed Sayso. Its commands run in the demo's directory, away from this checkout."""

    python: Path
    invoke: Callable

    def sayso(self, folder, *arguments, status=0, env=ENVIRONMENT, input=None):
        """Run a command, check its exit status, and return what it printed."""
        ended, printed, errors = self.invoke(arguments, str(folder.path), env, input)
        assert ended == status, printed + errors
        return printed

    def buy(self, folder, quantity, *, status, **options):
        """Run `sayso ask` under a key for that quantity, so that a repeat goes on with it."""
        ask = ["ask", "purchase", "--file=-", f"--key=buy-{quantity}", "--json"]
        order = json.dumps(order_of(quantity))
        return json.loads(self.sayso(folder, *ask, input=order, status=status, **options))

    @contextmanager
    def demo(self, folder, port, database_url):
        """Serve the demo from its directory until the block ends."""
        command = [self.python, "-m", "sayso_cli", "demo", "--serve", "--dir=.", f"--port={port}"]
        command += [f"--database-url={database_url}"] if database_url else []
        log = folder.path / "demo.log"
        folder.demo_json.unlink(missing_ok=True)
        with started(command, log, cwd=folder.path, env=ENVIRONMENT) as process:
            until(lambda: folder.demo_json.exists() or process.poll() is not None, 120)
            assert process.poll() is None, log.read_text()
            yield
        assert process.returncode == 0, log.read_text()


THIS_CODE = Release(Path(sys.executable), commands.invoke)
DONE, PENDING, REFUSED = 0, 3, 4  # the exit statuses of `sayso ask`


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """Yield the first release, with one process of its own that runs all its short commands."""

    def invoke(*arguments):
        print(json.dumps(arguments), file=process.stdin, flush=True)
        assert select.select([process.stdout], [], [], 120)[0], f"{arguments[0]} did not end"
        return json.loads(process.stdout.readline())

    python = install(tmp_path_factory.mktemp("first-release"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-I", commands.__file__], env=ENVIRONMENT, **pipes) as process:
        yield Release(python, invoke)
        process.kill()


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def urls(folder, database_url):
    """Yield the URLs of the folder's empty databases, and drop them afterwards."""
    with databases.for_each_part(folder, database_url, keep=False) as urls:
        yield urls


@contextmanager
def first_guard(first_release, world, folder, urls, pinned=None):
    """Put the first release's sample API, in its own process, in the place of the world's.

    `pinned` holds the arguments of a `Pinned` for its actions.
    """
    port, log = free_ports(), folder.path / "api.log"
    world.resource = f"http://localhost:{port}"
    world.restart_server()
    key = str(world.folder.path / "keys/distributor.jwk")
    settings = {
        "port": port,
        "database": urls["api"],
        "supplier": world.sites["supplier"].url,
        "guard": world.guard_settings | {"key": key},
        "pinned": pinned,
    }
    script = Path(__file__).with_name("first_release_api.py")
    command = [first_release.python, "-I", script, json.dumps(settings)]
    with started(command, log, cwd=folder.path, env=ENVIRONMENT) as process:
        wait_for(f"{world.resource}/openapi.json", process, log)
        yield


@pytest.fixture
def plain_guard(first_release, world, folder, urls):
    with first_guard(first_release, world, folder, urls):
        yield


@pytest.fixture
def passkeys(first_release, world, folder, urls):
    """Yield the passkeys of a manager and of finance, both of which the first guard has pinned."""
    chains.use(world, *({"role": role} for role in ("manager", "finance")))
    world.restart_server(configs.small_purchases(together=True))
    passkeys = [enrolled(world, name) for name in ("ana", "carla")]
    exported = world.command("people", "passkeys", "--role=manager", "--role=finance")
    (pins := folder.path / "pins.json").write_text(exported.stdout)
    with first_guard(first_release, world, folder, urls, {"passkeys": str(pins), "votes": 2}):
        yield passkeys


@pytest.mark.usefixtures("plain_guard")
def test_its_agent_and_its_guard_work_with_this_server(first_release, world, agent, folder):
    def buy(quantity, status):
        environment = ENVIRONMENT | world.agent_environment()
        return first_release.buy(folder, quantity, status=status, env=environment)

    approved, denied, revoked = buy(1, PENDING), buy(2, PENDING), agent.redeemed(3)
    world.person("ana").decide(approved["approval_uri"], "approve", "Go ahead")
    world.person("ana").decide(denied["approval_uri"], "deny", "Too many")
    world.person("ana").decide(revoked.uri, "revoke")

    done, repeated, refused = buy(1, DONE), buy(1, DONE), buy(2, REFUSED)
    too_late = agent.execute(revoked.proposal, revoked.token)

    assert (done["is_repeat"], repeated["is_repeat"]) == (False, True)
    assert (refused["reason"], refused["comment"]) == ("denied", "Too many")
    assert ok(too_late, 409)["type"].endswith("/approval-revoked")
    assert world.orders() == [approved["proposal_id"]]
    approval_id = approved["approval_uri"].rpartition("/")[2]
    until(
        lambda: ok(agent.oauth("/oauth/approval", approval_id=approval_id))["state"] == "executed"
    )


@pytest.mark.usefixtures("plain_guard")
def test_its_guard_takes_no_connector_token_and_still_serves_agents(world, agent):
    world.restart_server(connectors.ON)
    host = connectors.connect(world)

    assert problem(send(world, host.headers)) == (401, "invalid-token")
    assert world.http.get(f"{world.resource}/catalog", headers=host.headers).status_code == 401
    ok(agent.propose(), 201)


def test_they_finish_a_chain_and_stop_at_a_request_for_changes_or_a_batch_vote(
    first_release, world, agent, folder, passkeys
):
    def buy(quantity, status):
        environment = ENVIRONMENT | world.agent_environment()
        return first_release.buy(folder, quantity, status=status, env=environment)

    def shown(outcome):
        approval_id = outcome["approval_uri"].rpartition("/")[2]
        proposal = ok(agent.read({"id": outcome["proposal_id"]}))
        return Purchase(proposal, outcome | {"approval_id": approval_id})

    manager, finance = passkeys
    finished, sent_back, in_batch = shown(buy(1, PENDING)), shown(buy(2, PENDING)), agent.pending(3)
    manager.approve(finished)
    manager.approve_together(batch_of(sent_back, in_batch))
    assert buy(1, PENDING)["approval_uri"] == finished.uri and world.orders() == []
    finance.approve(finished)
    finance.approve(in_batch)
    finance.browser.post(sent_back, "changes", comment="Make it 1")

    buy(1, DONE)
    refused = buy(2, REFUSED)
    corrected = world.agent().run("purchase", order_of(1), key="k", revises=refused["proposal_id"])
    unverified = agent.execute(in_batch.proposal, agent.another_token(in_batch))

    assert (refused["reason"], refused["comment"]) == ("denied", "Make it 1")
    assert (corrected.reason, world.prompts()) == ("cannot-revise", 3)
    assert problem(unverified) == (403, "votes-not-verified")
    assert "has 1" in unverified.json()["detail"]  # the vote that was signed by itself
    assert world.orders() == [finished.proposal["id"]]


READ_A_REPORT = """
import json, sys
from sayso.formats import keys, report
signed, key = sys.argv[1], keys.public_key(json.loads(sys.argv[2]))
print(report.verify(signed, "https://api.example", [key], "https://as.example").state)
"""


def test_its_server_can_read_a_report_that_gives_a_reason(first_release, tmp_path):
    key, report = SigningKey.generate(), Report(f"sha256:{'0' * 64}", "failed", "ex-1", "rejected")
    signed = report.sign(key, "https://api.example", "https://as.example", 0)

    read = run(
        first_release.python, "-c", READ_A_REPORT, signed, json.dumps(key.public_jwk), cwd=tmp_path
    )

    assert read == "failed\n"


def test_its_replica_grants_nothing_for_a_local_type_or_a_host(first_release, world, tmp_path):
    """Its file cannot say `local`, so at worst it gives an API a type of that name and rule."""
    world.restart_server(local_type(), connectors.ON)
    host, executor = connectors.connect(world), Executor(world)
    of_host = executor.proposal(host)
    ci, port, log = LocalClient(world), free_ports(), tmp_path / "replica.log"
    claimed, url = ci.claimed(key="job-7"), f"http://127.0.0.1:{port}"
    keys = {"keys": ["keys/distributor.pub.jwk"]}
    rules = {"rules": world.settings["types"]["deploy"]["rules"]}
    types = {"deploy": rules, "purchase": rules}
    its_file = {
        **{name: world.settings[name] for name in ("issuer", "database")},
        "resources": {"api": {"url": world.resource, "types": list(types), **keys}},
        "clients": {
            ci.id: {"tenant": "acme", "keys": ["keys/restock-agent.pub.jwk"]},
            connectors.EXECUTOR: {"tenant": "acme", "keys": ["keys/other-agent.pub.jwk"]},
        },
        "types": types,
    }
    file = configs.write(world.folder.path / "first-release.toml", its_file)
    command = [first_release.python, "-m", "sayso_cli", "serve", f"--listen=127.0.0.1:{port}"]
    environment = ENVIRONMENT | world.environment | {"SAYSO_CONFIG": str(file)}
    stamp = partial(world.sql, "server", "UPDATE server_version SET version_num = :format")
    with ExitStack() as stack:
        stamp(format="1")  # as if it had started before the upgrade
        stack.callback(stamp, format="2")
        process = stack.enter_context(started(command, log, cwd=tmp_path, env=environment))
        wait_for(f"{url}/jwks.json", process, log)

        assert error(ci.claim(claimed, via=url)) == (400, "unauthorized_client")
        by_api = world.api.oauth("/oauth/claim", token=claimed.token, via=url)
        assert ok(by_api) == {"active": False, "reason": "invalid_token"}
        assert error(ci.states(key="job-7", via=url)) == (400, "invalid_authorization_details")
        ok(ci.oauth("/oauth/approval", approval_id=claimed.request["approval_id"], via=url))

        assert not ok(world.api.oauth("/oauth/introspect", token=host.token, via=url))["active"]
        refresh = {"grant_type": "refresh_token", "refresh_token": host.tokens["refresh_token"]}
        assert world.http.post(f"{url}/oauth/token", data=refresh).status_code == 401
        asked = executor.client.ask(of_host, via=url)
        assert error(asked) == (400, "invalid_authorization_details") and "format" in asked.text
    assert ok(ci.claim(claimed))["reason"] == "claimed"
    assert ok(ci.report(claimed)) == {"state": "executed"}


def is_sealed(url, table):
    engine = databases.adopters_engine(url)
    with engine.connect() as db:
        unsealed = db.scalar(text(f"SELECT count(*) FROM {table} WHERE position IS NULL"))
    engine.dispose()
    return unsealed == 0


@pytest.mark.both_databases
def test_this_code_goes_on_from_the_databases_that_it_wrote(
    first_release, folder, urls, database_url
):
    port, key = free_ports(3), folder.path / "keys/restock-agent.jwk"
    issuer, resource, supplier = (f"http://localhost:{port + n}" for n in range(3))
    as_agent = ENVIRONMENT | agent_environment(issuer, resource, "restock-agent", key)
    keys = ["--server-key=keys/server.pub.jwk", "--resource-key=keys/distributor.pub.jwk"]
    quantities = (1, 2, 3, 65)  # the last needs two people's passkeys

    def wait_until_sealed():
        until(lambda: is_sealed(urls["server"], "audit") and is_sealed(urls["api"], "sayso_audit"))

    with first_release.demo(folder, port, database_url):
        ana, bruno = Approver(issuer, "ana"), Approver(issuer, "bruno")
        invitations = json.loads(folder.demo_json.read_text())["invitations"]
        ana.enrol(invitations["ana"])
        bruno.enrol(invitations["bruno"])
        purchases = [first_release.buy(folder, n, status=PENDING, env=as_agent) for n in quantities]
        executed, approved, undecided, half = (each["approval_uri"] for each in purchases)
        ana.decide(half, "approve")
        ana.decide(executed, "approve")
        ana.decide(approved, "approve")
        done = first_release.buy(folder, 1, status=DONE, env=as_agent)
        wait_until_sealed()
        first_release.sayso(folder, "approvals", "receipt", executed, "-o", "old.json")
        checkpoints = first_release.sayso(folder, "audit", "checkpoint")
        (folder.path / "checkpoints.txt").write_text(checkpoints)

    with THIS_CODE.demo(folder, port, database_url), closing(ana.http), closing(bruno.http):
        ana.decide(undecided, "approve")  # in the session that the first release began
        assert "approve" not in ana.offered(half)
        bruno.decide(half, "approve")  # with the passkey that he enrolled there
        repeated, *finished = (
            THIS_CODE.buy(folder, n, status=DONE, env=as_agent) for n in quantities
        )
        ledger = httpx.get(f"{supplier}/orders", trust_env=False).json()
        wait_until_sealed()
        THIS_CODE.sayso(folder, "approvals", "receipt", executed, "-o", "new.json")
        THIS_CODE.sayso(folder, "approvals", "receipt", half, "-o", "across.json")

    assert (repeated["is_repeat"], repeated["result"]) == (True, done["result"])
    assert [each["is_repeat"] for each in finished] == [False, False, False]
    assert [order["proposal"] for order in ledger] == [each["proposal_id"] for each in purchases]
    verified = THIS_CODE.sayso(folder, "audit", "verify", "--checkpoint=checkpoints.txt")
    assert verified.count("intact") == 2
    for verifier, receipt in (
        (THIS_CODE, "old.json"),
        (THIS_CODE, "new.json"),
        (first_release, "new.json"),
        (THIS_CODE, "across.json"),
    ):
        assert "carried out" in verifier.sayso(folder, "verify", receipt, *keys)


def test_a_first_gateways_file_pins_and_open_approvals_hold_after_the_upgrade(
    first_release, folder
):
    port, log = free_ports(2), folder.path / "gateway.log"
    program = [sys.executable, "-S", upstream.__file__]
    lists = ["--pass=look", "--approve=files.write", "--env=PATH", f"--port={port}"]
    made = first_release.sayso(folder, "mcp", "gateway", "init", *lists, "--", *program)
    owner = StandIn(f"http://localhost:{port}", "owner")

    @contextmanager
    def gateway(release):
        command = [release.python, "-m", "sayso_cli", "mcp", "gateway"]
        with started(command, log, cwd=folder.path, env=ENVIRONMENT) as process:
            wait_for(f"http://localhost:{port}/healthz", process, log)
            yield

    def write(text, **more):
        return agent.run("files_write", {"text": text, "count": 2.0, **more}, key=text, wait=0)

    def write_as_first_agent(status):
        ask = ["ask", "files_write", "text=older", "--key=older", "--json"]
        return first_release.sayso(folder, *ask, env=ENVIRONMENT | known, status=status)

    known = read_env_file(folder.path / "agent.env")
    names = {name: known[f"SAYSO_{name.upper()}"] for name in ("issuer", "resource", "client_id")}
    agent = Agent(**names, key=known["SAYSO_CLIENT_KEY"])
    with gateway(first_release):
        owner.enrol(re.search(r"http\S+invitations\S+", made)[0])
        approved, pending = write("approved"), write("pending")
        like_an_escape = write("lookalike", extra={"$json": "1.50"})
        for each in (approved, like_an_escape):
            owner.decide(each.approval_uri, "approve")

    with gateway(THIS_CODE):
        assert agent.resume("files_write", like_an_escape.proposal_id).status != "done"
        owner.decide(pending.approval_uri, "approve")
        assert [write(text).status for text in ("approved", "pending")] == ["done"] * 2
        assert "seen" in str(agent.call("look", {"text": "seen"}))
        owner.decide(json.loads(write_as_first_agent(status=3))["approval_uri"], "approve")
        assert json.loads(write_as_first_agent(status=0))["status"] == "done"
        newer = write("newer")
        owner.decide(newer.approval_uri, "approve")
    assert "Nothing has changed" in THIS_CODE.sayso(folder, "mcp", "gateway", "pin")
    THIS_CODE.sayso(folder, "guard", "--gateway=gateway.toml", "list")

    file = folder.path / "gateway.toml"
    file.write_text(file.read_text().replace("env:PATH", "/usr/bin"))
    with gateway(THIS_CODE):
        assert write("newer").status == "pending"
    calls = map(json.loads, (folder.path / "calls.jsonl").read_text().splitlines())
    assert [arguments["text"] for _, arguments in calls] == ["approved", "pending", "seen", "older"]
