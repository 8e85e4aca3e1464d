"""The TypeScript agent against live servers, and as a package. test_outcomes.py has its words."""

import json
import os
import re
from functools import partial

import pytest
from starlette.responses import RedirectResponse

from sayso.agent import asking, pings
from sayso.agent.agent import internals_of
from sayso.formats.documents import ProposalForAgent
from tests.gateway.several import Several
from tests.gateway.test_pass_when import NOTE, PROPOSALS, upstreams
from tests.support import ROOT, chains, typescript
from tests.support.adopter import adopt
from tests.support.interceptors import losing_replies, overtaken_by, pausing
from tests.support.typescript import PACKAGE, output_of
from tests.support.wire import order_of

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def remote():
    with typescript.remote() as send:
        yield send


@pytest.fixture
def ts(world, remote):
    """Return a function that calls a method of a new TypeScript agent, as a new process would."""

    def call(method, *args, client="restock-agent", session=None, ahead=0):
        key = world.folder.key(client).private_jwk
        settings = world.guard_settings | {"clientId": client, "key": key}
        state = {"offset": world.clock.offset + ahead, "session": session or {}}
        return remote({"settings": settings, "method": method, "args": args, **state})

    return call


def buy(ts, quantity=40, key="k", **options):
    return ts("run", "purchase", order_of(quantity), {"key": key, **options})


def decide(world, outcome, decision="approve", by="ana", comment=""):
    world.person(by).decide(outcome["approvalUri"], decision, comment)


def test_the_sample_purchase_with_nonces_and_lost_replies(world, ts):
    world.restart_server(dpop_nonces=True)
    world.restart_api(dpop_nonces=True)
    assert [it["name"] for it in ts("offers")] == [it.name for it in world.agent().offers()]
    assert ts("call", "catalog") == world.agent().call("catalog")

    with world.intercepting("api", "/purchase-proposals", losing_replies()):
        pending = buy(ts)
    assert pending["status"] == "pending" and buy(ts) == pending and world.nothing_was_bought()
    approving = pausing(after=lambda: decide(world, pending, comment="Go on"))
    with (
        world.intercepting("server", "/bc-authorize", approving),
        world.intercepting("api", "/purchases", losing_replies()),
    ):
        done = buy(ts, wait=30)

    assert (done["status"], done["comment"], done["isRepeat"]) == ("done", "Go on", False)
    assert buy(ts)["isRepeat"] and "eyJ" not in json.dumps([pending, done])
    assert (world.prompts(), world.orders()) == (1, [pending["proposalId"]])


def test_a_chain_is_pending_until_its_last_step(world, ts):
    chains.use(world)
    pending = buy(ts)

    decide(world, pending, by="ana")
    assert buy(ts) == pending and world.nothing_was_bought()
    decide(world, pending, by="carla")

    assert ts("resume", "purchase", pending["proposalId"])["status"] == "done"
    assert world.orders() == [pending["proposalId"]]


def test_a_request_for_changes_is_answered_with_a_revision(world, ts):
    first = buy(ts)
    decide(world, first, "changes", comment="Make it 20")
    assert buy(ts)["text"] == world.agent().run("purchase", order_of(), key="k").for_model()
    correction = {"quantity": 20, "key": "second", "revises": first["proposalId"]}

    decide(world, buy(ts, **correction))

    replayed = buy(ts)
    assert (replayed["reason"], replayed["proposalId"]) == (
        "already-corrected",
        first["proposalId"],
    )
    assert world.nothing_was_bought()
    assert buy(ts, **correction)["status"] == "done"
    assert [row["total"] for row in world.sql("api", "SELECT total FROM orders")] == ["6240.00"]


def test_python_and_typescript_share_keys_and_pings(world, ts, agent):
    key = 'año "1"\x7f\n🙂'
    begun = world.agent().run("purchase", order_of(), key=key)
    api, proposal = internals_of(world.agent()).api, agent.propose().json()
    token = pings.token_for(api.wire.credentials, world.resource, ProposalForAgent.read(proposal))

    assert buy(ts, key=key)["proposalId"] == begun.proposal_id
    ping = ts("verifyPing", f"Bearer {token}")
    assert ping == {"action": "purchase", "proposalId": proposal["id"]}
    assert ts("verifyPing", f"Bearer {token}", client="catalog-feed")["reason"] == "invalid-ping"


def test_a_cancelled_proposal_never_runs(world, ts):
    pending = buy(ts, key=None)
    assert buy(ts, key=None) == pending
    decide(world, pending)

    assert ts("cancel", "purchase", pending["proposalId"])["reason"] == "withdrawn"
    assert ts("resume", "purchase", pending["proposalId"])["reason"] == "withdrawn"
    assert world.nothing_was_bought()


def test_a_proposer_follows_its_executor(world, ts):
    adopt(world, {"executor": "catalog-feed"})
    assert buy(ts, message="Hurry")["reason"] == "invalid-request"
    proposal_id = world.client("restock-agent").propose().json()["id"]

    def waits_for_executor(reason):
        told, in_python = ts("resume", "purchase", proposal_id), asking.pending("", reason)
        return (told["reason"], told["text"]) == (reason, in_python.for_model())

    assert waits_for_executor("unasked")
    asked = ts("resume", "purchase", proposal_id, client="catalog-feed")

    assert ts("resume", "purchase", proposal_id) == asked
    decide(world, asked)
    assert waits_for_executor("decided")
    assert ts("resume", "purchase", proposal_id, client="catalog-feed")["status"] == "done"
    assert ts("resume", "purchase", proposal_id)["isRepeat"]


def test_a_session_reaches_the_api(world, ts):
    chatbot = world.chatbot("diego")
    tool = next(it.name for it in chatbot.offers() if "order" in it.name and not it.needs_approval)

    anonymous = ts("call", tool, client="desk-chatbot")
    signed_in = ts("call", tool, client="desk-chatbot", session=world.cookie_of("diego"))

    assert anonymous["reason"] == "sign-in-required" and signed_in == chatbot.call(tool)


@pytest.mark.parametrize(
    ("site", "path"), [("api", "/purchase-proposals"), ("server", "/bc-authorize")]
)
def test_a_redirect_is_not_followed(world, ts, site, path):
    async def redirect(_, *request):
        await RedirectResponse("/elsewhere")(*request)

    with world.intercepting(site, path, redirect):
        assert buy(ts)["detail"].endswith(f"{path} answered 307.")


def test_a_passed_call_with_no_key_runs_once_though_another_overtakes_it(world, ts, tmp_path):
    other = partial(world.agent().run, "files_write", NOTE | {"content": "bye"}, key=None)
    with Several(world, tmp_path) as several:
        several.start(upstreams(several))

        with world.intercepting("api", PROPOSALS, overtaken_by(other)):
            assert ts("run", "files_write", NOTE, {"key": None})["status"] == "done"

        assert len(several.servers["files"].calls) == 2


def test_a_wrong_clock_is_named(ts):
    error = ts("offers", ahead=7200)

    assert error["reason"] == "clock-skew"
    assert re.search(r"this agent's clock is \d+ seconds ahead of the other two", error["detail"])


def test_the_ai_sdk_pauses_and_only_a_person_lets_the_call_run(world, ts):
    turn = {"thread": "t", "call": {"id": "1", "name": "purchase", "args": order_of()}}
    paused = ts("converse", turn)
    [waiting], resumed = paused["waiting"], turn | {"messages": paused["messages"]}
    assert paused["told"] == []

    assert ts("converse", resumed)["told"][0]["value"].startswith("Wait. A person must approve")
    assert world.nothing_was_bought()
    decide(world, waiting)
    done, *repeats = (ts("converse", it)["told"][0]["value"] for it in (resumed, resumed, turn))

    assert done.startswith("Done. It was approved and executed. Result: ")
    assert all("this call did nothing new" in it for it in repeats)
    assert (world.prompts(), world.orders()) == (1, [waiting["proposalId"]])


def test_a_model_cannot_get_round_a_denial_with_a_new_call(world, ts):
    call = {"name": "purchase", "args": order_of()}
    turn = {"thread": "t", "call": call | {"id": "1"}}
    paused = ts("converse", turn)
    decide(world, paused["waiting"][0], "deny")
    denied = ts("converse", turn | {"messages": paused["messages"]})

    again = ts("converse", {"thread": "t", "call": call | {"id": "2"}})

    assert all(it["told"][0]["value"].startswith("Stop.") for it in (denied, again))
    assert world.prompts() == 1


def test_the_packages_own_tests_pass():
    programs = sorted(typescript.built_tests().glob("*.test.js"))

    assert programs and "# fail 0" in output_of("node", "--test", "--test-reporter=tap", *programs)


def test_the_packed_package_runs_the_manuals_example_in_an_empty_project(world, tmp_path):
    typescript.built_tests()
    page = (ROOT / "docs/agent.md").read_text()
    asking, waiting = re.findall(r"```ts\n(.*?)```", page, re.DOTALL)
    (tmp_path / "buy.mts").write_text(asking + waiting.replace("wait: 300", "wait: 0"))
    (tmp_path / "package.json").write_text("{}")
    quietly = ("--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")

    packed = output_of("npm", "pack", *quietly, PACKAGE, cwd=tmp_path).strip()
    output_of("npm", "install", *quietly, f"./{packed}", cwd=tmp_path)
    compiler = PACKAGE / "node_modules/.bin/tsc"
    output_of(compiler, "--strict", "--module", "nodenext", "buy.mts", cwd=tmp_path)
    printed = output_of("node", "buy.mjs", cwd=tmp_path, env=os.environ | world.agent_environment())

    assert printed.startswith("Wait. A person must approve this") and world.prompts() == 1
    assert re.search(r"^Approve \S+ at http", printed, re.MULTILINE)
    assert not (tmp_path / "node_modules/ai").exists()
    assert '"resolved"' not in (PACKAGE / "package-lock.json").read_text()
