"""Each rotation in docs/operations.md, with work in every state and a replica that reloads late."""

import hashlib
import itertools
import json
from pathlib import Path

import pytest

from authz_server import config as configuration
from authz_server.server import Server
from consent_ui.app import create_app
from sayso.agent import Agent, AgentError
from sayso.guard.core import tables as guard_tables
from sayso.storage import sealing
from sayso.storage.audit import AuditContext
from tests.support import configs
from tests.support.wire import ABSENT, Client, error, ok, order_of

pytestmark = pytest.mark.slow


class Deployment:
    """Two replicas that take requests in turn, and one executed proposal."""

    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        world.restart_server(configs.small_purchases(valid_for="1h"))
        second = Server(world.config, world.clock)
        world.callback(lambda: world.run(second.close()))
        self.replicas = [create_app(world.server), create_app(second)]
        self.send_requests_to(*self.replicas)
        self.client_key = world.folder.key("restock-agent").private_jwk
        self.server_keys = [world.folder.path / "keys/server.pub.jwk"]
        self.resource_keys = [world.folder.path / "keys/distributor.pub.jwk"]
        self.executed = world.client("restock-agent").bought(2)
        self.proposal_ids = [self.executed.proposal["id"]]
        self.old_receipt = self.receipt(self.executed.uri)
        world.work()  # both logs now have a checkpoint by the old keys

    def propose_one_in_each_open_state(self):
        client = self.world.client("restock-agent")
        claimed = client.redeemed(1)
        assert ok(self.world.api.oauth("/oauth/claim", token=claimed.token))["active"]
        asked = [client.pending(3), client.approved(4), claimed]
        self.proposal_ids += [it.proposal["id"] for it in asked]
        self.proposal_ids.append(ok(client.propose(5), 201)["id"])
        self.world.work()

    def send_requests_to(self, *replicas):
        turns = itertools.cycle(replicas)
        self.world.sites["server"].app = lambda *asgi: next(turns)(*asgi)

    def keys(self, *arguments):
        """Run `sayso keys …`, and reload only the first replica."""
        ran = self.world.command("keys", arguments[0], "--json", *arguments[1:])
        assert ran.exit_code == 0, ran.output
        self.reload(self.replicas[0])
        return json.loads(ran.stdout)

    def step(self, *arguments):
        """Run `sayso keys …`, and buy something before the second replica has reloaded too."""
        answer = self.keys(*arguments)
        key = str(len(self.proposal_ids))
        self.proposal_ids.append(self.agent.run("purchase", order_of(1), key=key).proposal_id)
        self.finish(self.proposal_ids[-1])
        self.reload(self.replicas[1])
        return answer.get("files")

    def reload(self, replica):
        async def reconfigure():
            replica.reconfigure(configuration.load(self.world.config_file, self.world.environment))

        self.world.run(reconfigure())

    def id_of(self, owner):
        return next(each["id"] for each in self.keys("list") if each["of"] == owner)

    @property
    def agent(self):
        """A new process of the agent, which also has a new DPoP key."""
        settings = self.world.guard_settings | {"key": self.client_key}
        return Agent(client_id="restock-agent", clock=self.world.clock, **settings)

    def finish(self, proposal_id):
        """Take the proposal to its execution, and have Ana approve it if she has not."""
        outcome = self.agent.resume("purchase", proposal_id)
        if outcome.status == "pending":
            assert self.world.person("ana").decide(outcome.approval_uri, "approve").is_success
            outcome = self.agent.resume("purchase", proposal_id)
        assert outcome.status == "done", outcome

    def receipt(self, approval):
        return self.world.command("approvals", "receipt", approval).stdout

    def is_valid(self, receipt):
        (file := self.folder / "receipt.json").write_text(receipt)
        options = [f"--server-key={it}" for it in self.server_keys]
        options += [f"--resource-key={it}" for it in self.resource_keys]
        return self.world.command("verify", file, *options).exit_code == 0

    def checkpoint(self):
        self.world.work()
        (file := self.folder / "kept.txt").write_text(self.command("checkpoint").stdout)
        return f"--checkpoint={file}"

    def command(self, *arguments):
        return self.world.command("audit", *arguments)

    def check_nothing_was_lost(self, *audit_options):
        for each in self.proposal_ids:
            self.finish(each)
        self.world.work()
        assert sorted(self.world.orders()) == sorted(self.proposal_ids)
        approvals = self.world.sql("server", "SELECT id, state FROM approvals")
        assert [it["state"] for it in approvals] == ["executed"] * len(self.proposal_ids)
        assert all(self.is_valid(self.receipt(it["id"])) for it in approvals)
        verified = self.command("verify", *audit_options)
        assert verified.stdout.count("intact") == 2, verified.output


@pytest.fixture
def deployment(world, tmp_path):
    return Deployment(world, tmp_path)


def test_rotating_the_servers_key_loses_nothing(world, deployment):
    deployment.propose_one_in_each_open_state()
    old = deployment.id_of("server")
    _, new_public = deployment.step("rotate")
    world.clock.advance(60)
    deployment.step("rotate", "--activate", "--force")  # the command waits by the real clock
    world.clock.advance(300)
    deployment.server_keys = [new_public, *deployment.step("revoke", old)]

    deployment.check_nothing_was_lost()
    assert deployment.is_valid(deployment.old_receipt)


def test_rotating_an_apis_key_loses_nothing(world, deployment):
    deployment.propose_one_in_each_open_state()
    old = deployment.id_of("resources.distributor")
    new, new_public = deployment.step("rotate", "--resource", "distributor")
    world.restart_api(key=new)
    deployment.resource_keys = [new_public, *deployment.step("revoke", old)]

    deployment.check_nothing_was_lost()
    assert deployment.is_valid(deployment.old_receipt)


def test_rotating_a_clients_key_loses_nothing_even_if_it_leaked(deployment):
    deployment.propose_one_in_each_open_state()
    for options in ([], ["--leaked"]):
        old = deployment.id_of("clients.restock-agent")
        deployment.client_key, _ = deployment.step("rotate", "--client", "restock-agent")
        deployment.step("revoke", old, *options)

    deployment.check_nothing_was_lost()


def test_a_request_outlives_its_clients_secret(world):
    def register(secret):
        hashed = "sha256:" + hashlib.sha256(secret.encode()).hexdigest()
        method = {"auth_method": "client_secret_post", "secret_hash": hashed, "keys": []}
        world.restart_server(configs.restock_agent(**method))

    def use(secret):
        client.credentials = lambda: {"client_id": client.id, "client_secret": secret}

    client = Client(world, "restock-agent", ABSENT)
    register("old")
    use("old")
    purchase = client.approved()

    register("new")
    assert error(client.poll(purchase.request)) == (401, "invalid_client")
    use("new")
    ok(client.execute(purchase.proposal, ok(client.poll(purchase.request))["access_token"]), 201)


def test_an_id_token_stays_a_hint_after_its_key_is_retired(world, agent, deployment):
    id_token = ok(agent.poll(agent.approved().request))["id_token"]
    old = deployment.id_of("server")
    for command in (["rotate"], ["rotate", "--activate", "--force"], ["revoke", old]):
        deployment.keys(*command)
    deployment.send_requests_to(deployment.replicas[0])

    ok(agent.ask(login_hint=ABSENT, id_token_hint=id_token))


def test_a_replica_that_lacks_the_apis_new_key_gives_no_verdict(world, deployment):
    new, new_public = deployment.keys("rotate", "--resource", "distributor")["files"]
    world.restart_api(key=new)
    deployment.send_requests_to(deployment.replicas[1])

    with pytest.raises(AgentError, match="not signed by the expected key"):
        deployment.agent.run("purchase", order_of(7), key="k")

    deployment.reload(deployment.replicas[1])
    deployment.resource_keys.append(new_public)
    deployment.proposal_ids.append(
        deployment.agent.run("purchase", order_of(7), key="k").proposal_id
    )
    deployment.check_nothing_was_lost()


def test_a_replica_that_lacks_the_servers_new_key_gives_no_verdict(world, agent, deployment):
    deployment.proposal_ids.append(approved := agent.approved(4).proposal["id"])
    deployment.server_keys.append(deployment.keys("rotate")["files"][1])
    deployment.keys("rotate", "--activate", "--force")
    deployment.send_requests_to(deployment.replicas[0])
    world.restart_api()
    late = deployment.replicas[1]

    with (
        world.intercepting("server", "/oauth/claim", lambda _, *asgi: late(*asgi)),
        pytest.raises(AgentError) as refused,
    ):
        deployment.agent.resume("purchase", approved)

    assert refused.value.reason == "invalid-token"
    deployment.check_nothing_was_lost()


def test_the_servers_leaked_key_costs_only_the_receipts_that_it_signed(world, deployment):
    deployment.propose_one_in_each_open_state()
    old = deployment.id_of("server")
    deployment.server_keys = deployment.keys("rotate")["files"][1:]
    deployment.keys("rotate", "--activate", "--force")
    [leaked] = deployment.keys("revoke", old, "--leaked")["files"]
    deployment.reload(deployment.replicas[1])
    world.restart_api()
    deployment.finish(deployment.proposal_ids[-1])

    assert deployment.command("verify").exit_code == 3
    deployment.check_nothing_was_lost(deployment.checkpoint(), f"--leaked-key={leaked}")
    assert not deployment.is_valid(deployment.old_receipt)


def replace_the_apis_leaked_key(deployment):
    """Return the options with which `audit verify` passes afterwards."""
    old = deployment.id_of("resources.distributor")
    new, new_public = deployment.keys("rotate", "--resource", "distributor")["files"]
    [leaked] = deployment.keys("revoke", old, "--leaked")["files"]
    deployment.reload(deployment.replicas[1])
    deployment.world.restart_api(key=new)
    deployment.resource_keys = [new_public]
    deployment.proposal_ids.append(
        deployment.agent.run("purchase", order_of(7), key="k").proposal_id
    )
    return deployment.checkpoint(), f"--leaked-key={leaked}"


def test_receipts_from_before_an_apis_leak_verify_only_with_the_leaked_key(deployment):
    deployment.propose_one_in_each_open_state()
    options = replace_the_apis_leaked_key(deployment)

    assert deployment.command("verify").exit_code == 3
    assert not deployment.is_valid(deployment.receipt(deployment.executed.uri))
    deployment.resource_keys.append(Path(options[1].partition("=")[2]))
    deployment.check_nothing_was_lost(*options)


def test_a_leaked_key_seals_nothing_after_the_kept_checkpoint(world, agent, deployment):
    options = replace_the_apis_leaked_key(deployment)
    assert deployment.command("verify", *options).exit_code == 0
    assert deployment.command("verify", options[1]).exit_code == 2

    ok(agent.propose(), 201)
    with world.engines["api"].begin() as db:
        leaked = world.folder.key("distributor")
        assert sealing.seal(db, guard_tables.audit, leaked, world.resource, world.clock())

    assert "api: BROKEN" in deployment.command("verify", *options).stdout


@pytest.mark.parametrize("before_the_checkpoint", [True, False])
def test_a_leaked_keys_erasure_counts_only_before_the_kept_checkpoint(
    world, deployment, before_the_checkpoint
):
    def erase():
        with world.engines["api"].begin() as db:
            log, key, now = guard_tables.audit, world.folder.key("distributor"), world.clock() + 5
            erasure = sealing.sign_erasure(db, log, key, now, AuditContext("erase"), now)
            sealing.erase_text(db, log, erasure, 0)

    if before_the_checkpoint:
        erase()
    options = replace_the_apis_leaked_key(deployment)
    if not before_the_checkpoint:
        erase()
        world.work()

    assert deployment.command("verify", *options).exit_code == (0 if before_the_checkpoint else 3)
