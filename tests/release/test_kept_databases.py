"""Databases as each stored format wrote them. Never edit these: every later Sayso must open them.

Format 1 holds six people, an executed, a denied and an undecided approval, and both sealed audit
logs. keeping.py made format 2, and says what it holds. No private key, password or session is kept,
so the system goes on with new keys and passkeys, as it would after they had been replaced.
"""

import json
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from authz_server.store import tables as server_tables
from resource_api import seed
from resource_api import tables as sample_tables
from sayso.guard.core import tables as guard_tables
from sayso_cli.demo import databases
from tests.support import configs
from tests.support.approver import Approver, words_on
from tests.support.authenticator import Authenticator
from tests.support.local import LocalClient
from tests.support.stage import Stage
from tests.support.stock import Receiver
from tests.support.wire import Purchase, error, ok
from tests.support.world import World

pytestmark = pytest.mark.both_databases

KEPT = Path(__file__).with_name("kept")


class Reopened(World):
    """A world that goes on from kept databases, at the moment when they were dumped."""

    def __init__(self, stage, database_url, kept, settings):
        super().__init__(stage, database_url)
        self.kept = kept
        [last] = self.sql("server", "SELECT MAX(at) AS at FROM audit")
        self.clock.advance(last["at"] - self.clock())
        self.settings = settings
        self.restart_server(
            configs.distributor(retired_keys=[str(kept / "distributor.pub.jwk")]),
            retired_keys=[str(kept / "server.pub.jwk")],
        )

    def _empty_tables(self):
        """Empty nothing. Format 1 lacks the sample API's own tables, so fill those."""
        with self.engines["api"].begin() as db:
            seed.seed_if_empty(db)

    def person(self, username):
        if username not in self._people:
            self._people[username] = browser = Approver(self.issuer, username)
            self.callback(browser.http.close)
            browser.enrol(self.invite(username)).raise_for_status()
        return self._people[username]

    def says(self, *arguments):
        ran = self.command(*arguments)
        assert ran.exit_code == 0, ran.output
        return ran.stdout

    def approval(self, approval_id):
        return self.sql("server", "SELECT * FROM approvals WHERE id = :id", id=approval_id)[0]

    def page_of(self, approval_id):
        return f"{self.issuer}/consent/approvals/{approval_id}"

    def verified(self, receipt, *options):
        """Return what `sayso verify` says of a receipt, under the kept keys and the new ones."""
        folders = (self.kept, self.folder.path / "keys")
        keys = [f"--server-key={it}/server.pub.jwk" for it in folders]
        keys += [f"--resource-key={it}/distributor.pub.jwk" for it in folders]
        return self.says("verify", receipt, *keys, *options)

    def finish(self, approval_id, *approvers):
        """Have these people approve a purchase. Its agent, which lost all it had, then executes."""
        for name in approvers:
            self.person(name).decide(self.page_of(approval_id), "approve").raise_for_status()
        agent = self.client("restock-agent")
        proposal = ok(agent.read({"id": self.approval(approval_id)["identifier"]}))
        ok(agent.execute(proposal, agent.another_token(Purchase(proposal, {}))), 201)
        assert self.approval(approval_id)["state"] == "executed"
        assert self.orders().count(proposal["id"]) == 1


@pytest.fixture
def reopened(database, database_url, tmp_path, monkeypatch):
    @contextmanager
    def reopen(name):
        kept = KEPT / name / database
        file = kept / "sayso.toml"
        settings = configs.read(file) if file.exists() else configs.DEMO
        with (
            Stage(tmp_path) as stage,
            databases.for_each_part(stage.folder, database_url, keep=False) as urls,
        ):
            load(urls["server"], kept / "server.sql")
            load(urls["api"], kept / "guard.sql")
            public = json.loads((kept / "urls.json").read_text())
            stage.sites["server"].url = public["SAYSO_ISSUER"]
            stage.sites["api"].url = public["SAYSO_RESOURCE"]
            # Today's ports of the other two sites could be the same as a kept one.
            stage.sites["supplier"].url = "http://localhost:1"
            stage.sites["spare"].url = "http://localhost:2"
            if "push" in settings:
                [stage.sites["spare"].url] = settings["push"]["private_origins"]
            forward_ports(monkeypatch, stage.sites.values())
            with Reopened(stage, database_url, kept, settings) as world:
                check_has_todays_tables(world)
                yield world

    return reopen


def check_has_todays_tables(world):
    """This fails if a migration was changed after a database of its format had been kept."""
    options = {"include_name": lambda name, *_: name not in ("server_version", "sayso_version")}
    api = [guard_tables.metadata, sample_tables.metadata]
    for part, metadata in (("server", server_tables.metadata), ("api", api)):
        with world.engines[part].connect() as db:
            assert compare_metadata(MigrationContext.configure(db, opts=options), metadata) == []


def load(url, dump):
    engine = databases.adopters_engine(url)
    with closing(engine.raw_connection()) as db:
        driver = db.driver_connection
        getattr(driver, "executescript", driver.execute)(dump.read_text("utf-8"))
        driver.commit()
    engine.dispose()


def forward_ports(monkeypatch, sites):
    """Send what is meant for a site's URL to the port that it has today, as a proxy would.

    The kept URLs are in signed documents, so they cannot change, and their ports may be in use.
    """
    ports = {httpx.URL(each.url).port: each.port for each in sites}

    def forwarding(handle):
        def forward(transport, request):
            url = request.url.copy_with(port=ports[request.url.port])
            parts = {name: getattr(request, name) for name in ("headers", "stream", "extensions")}
            return handle(transport, httpx.Request(request.method, url, **parts))

        return forward

    for kind, name in (
        (httpx.HTTPTransport, "handle_request"),
        (httpx.AsyncHTTPTransport, "handle_async_request"),
    ):
        monkeypatch.setattr(kind, name, forwarding(getattr(kind, name)))


def test_format_1_opens_with_all_its_data(reopened, tmp_path):
    with reopened("format_1") as world:
        people = {it["username"]: it for it in json.loads(world.says("people", "list", "--json"))}
        ids = {it["state"]: it["id"] for it in world.sql("server", "SELECT * FROM approvals")}
        proposals = [it["status"] for it in world.sql("api", "SELECT * FROM sayso_proposals")]
        ana = people["ana"]
        assert (len(people), ana["roles"], ana["passkeys"]) == (6, ["purchasing"], 1)
        assert ids.keys() == {"executed", "denied", "pending"}
        assert len(proposals) == 3 and "executed" in proposals

        # The sample API gives other titles today, so executing would only make a new revision.
        world.person("bruno").decide(world.page_of(ids["pending"]), "approve")
        world.work()

        assert world.approval(ids["pending"])["state"] == "approved"
        assert len(json.loads(world.says("approvals", "list", "--json"))) == 3
        assert "Too early, señor" in world.says("approvals", "show", ids["denied"])
        assert world.says("audit", "verify").count("intact") == 2
        world.says("approvals", "receipt", ids["executed"], "-o", tmp_path / "receipt.json")
        assert "carried out" in world.verified(tmp_path / "receipt.json")


def test_format_2_opens_with_all_its_data_and_goes_on(reopened, tmp_path):
    with reopened("format_2") as world:
        ids = json.loads((world.kept / "approvals.json").read_text())
        push_service = Receiver(world.sites["spare"], status=201)

        check_the_pages_of_format_2(world, ids)
        go_on_with_format_2(world, ids)
        world.work(after=60)

        assert push_service.received  # of the corrected request, to a browser that had subscribed
        check_the_proofs_of_format_2(world, ids, tmp_path)


def check_the_pages_of_format_2(world, ids):
    for name, username, words in (
        ("halfway_chain", "carla", ["Step 2 of 2", "Diego Salas", "The manager is away"]),
        ("correction", "bruno", ["Make it six or seven", "Unit price"]),
        ("denied", "bruno", ["Too early, señor"]),
        ("from_a_host", "bruno", ["Ana Torres", "editor.example"]),
    ):
        page = words_on(world.person(username).http.get(world.page_of(ids[name])))
        assert [each for each in words if each not in page] == [], page


def go_on_with_format_2(world, ids):
    world.finish(ids["halfway_chain"], "carla")
    world.finish(ids["approved_in_batch"])
    world.finish(ids["correction"], "bruno")

    agent, sent_back = world.client("restock-agent"), world.approval(ids["sent_back"])
    corrected = ok(agent.propose(7, key="later", sayso_revises=sent_back["identifier"]), 201)
    assert (corrected["id"], corrected["revision"]) == (sent_back["identifier"], 2)
    ok(agent.ask(corrected))

    local = LocalClient(world)
    action = local.redeem(local.pending(key="approved"))
    assert action.request["approval_id"] == ids["local_approved"]
    assert ok(local.claim(action))["active"]
    repeat = local.states(key="ran")
    assert error(repeat) == (403, "access_denied") and ids["local_ran"] in repeat.text

    paused = world.client("globex-agent")
    assert "paused" in paused.ask(ok(paused.propose(2), 201)).text

    [connection], ana = world.sql("server", "SELECT id FROM connections"), world.person("ana")
    Authenticator(world, ana).post("account", connection=connection["id"])  # Disconnect
    assert world.approval(ids["from_a_host"])["state"] == "revoked"


def check_the_proofs_of_format_2(world, ids, tmp_path):
    """Check the receipts and checkpoints that were kept, and the same receipts as written today."""
    pinned = f"--passkeys={world.kept / 'passkeys.json'}"
    for name, options, words in (
        ("executed_chain", [], "Diego Salas (diego), as director, approved it"),
        ("executed_in_batch", [pinned], "also lists 1 other request"),
        ("sent_back", [], "asked for changes"),
        ("local_ran", [], "it ran, with exit status 0"),
        ("from_a_host", [], "connected a host at editor.example"),
    ):
        world.says("approvals", "receipt", ids[name], "-o", tmp_path / name)
        for receipt in (world.kept / f"{name}.receipt.json", tmp_path / name):
            assert words in world.verified(receipt, *options)
    checkpoints = world.kept / "checkpoints.txt"
    assert world.says("audit", "verify", "--checkpoint", checkpoints).count("intact") == 2
    for part in ("server", "api"):
        assert "repeats:3" in [row["revision"] for row in world.audit(part)]
    people = {it["username"]: it for it in json.loads(world.says("people", "list", "--json"))}
    assert people["diego"]["role_ends"].keys() == {"director"}


@pytest.mark.sqlite
def test_nothing_kept_holds_a_private_key_or_a_password():
    text = "".join(it.read_text("utf-8") for it in KEPT.rglob("*") if it.is_file())
    assert '"d":' not in text and "$argon2" not in text
