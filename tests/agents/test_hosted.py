"""The bridge's tools at `/mcp`, for a host that connects by URL."""

import pytest

from sayso.adapters.bridge import server
from sayso.agent import AsyncAgent
from sayso.formats.revision import Revision
from sayso.guard import Pinned
from tests.support import configs, connectors
from tests.support.adopter import adopt
from tests.support.authenticator import enrolled
from tests.support.hosted import Connected, executing, hurry
from tests.support.hosts import PREVIOUS, bridged, text_of, wait_for
from tests.support.wire import Purchase, ok, order_of


@pytest.fixture
def ana(world, monkeypatch):
    hurry(monkeypatch)
    world.restart_server(connectors.ON)
    return Connected(world)


def decide(world, pending, decision="approve", **typed):
    assert world.person("bruno").press(pending["approval_uri"], decision, **typed).is_success


@pytest.mark.both_databases
def test_a_call_is_corrected_approved_run_once_and_repeated_only_when_meant(world, agent, ana):
    with executing(world):
        pending = ana.call("purchase", order_of(40))
        assert pending["binding_code"] in pending["detail"]
        assert (
            pending["binding_code"] in world.person("bruno").http.get(pending["approval_uri"]).text
        )
        decide(world, pending, "changes", comment="Make it 20")
        assert ana.wait("purchase", pending)["reason"] == "changes_requested"

        revises = {"sayso_revises": pending["proposal_id"]}
        decide(world, ana.call("purchase", order_of(20) | revises))
        assert ana.wait("purchase", pending)["status"] == "done"
        assert ana.call("purchase", order_of(20))["detail"].startswith("Not run now")
        again = ana.call("purchase", order_of(20) | {"sayso_repeat_after": pending["proposal_id"]})
        assert again["status"] == "pending" and again["proposal_id"] != pending["proposal_id"]
        assert ana.wait("purchase", again, "sayso_cancel")["reason"] == "withdrawn"

        own = agent.bought(10)

    assert sorted(world.orders()) == sorted([pending["proposal_id"], own.proposal["id"]])


def test_the_model_is_told_when_the_executor_is_down(world, ana, monkeypatch):
    monkeypatch.setattr(server, "LONGEST_WAIT", 0)
    hurry(monkeypatch, executor_is_up=False)
    unasked = ana.call("purchase", order_of())
    assert unasked["reason"] == "unasked"
    assert "Nobody has been asked" in unasked["detail"] and "may be down" in unasked["detail"]

    executor = world.client(connectors.EXECUTOR)
    decide(world, ok(executor.ask(ok(executor.read({"id": unasked["proposal_id"]})))))
    approved = ana.wait("purchase", unasked)["detail"]
    assert approved.startswith("Wait. A person has decided") and "may be down" in approved

    hurry(monkeypatch)
    with executing(world):
        assert ana.wait("purchase", unasked)["status"] == "done"


def test_an_actions_own_executor_comes_first(world, ana):
    adopt(world, {"executor": "catalog-feed"})
    with executing(world), executing(world, "catalog-feed"):
        decide(world, pending := ana.call("purchase", order_of()))
        assert ana.wait("purchase", pending)["status"] == "done"

    assert world.sql("server", "SELECT client_id FROM approvals") == [{"client_id": "catalog-feed"}]


def test_a_repeat_goes_to_the_executor_that_has_replaced_the_first(world, ana):
    with executing(world):
        first = ana.call("purchase", order_of())
    world.restart_server(connectors.settings(executor="catalog-feed"))

    with executing(world, "catalog-feed"):
        decide(world, again := ana.call("purchase", order_of()))
        assert ana.wait("purchase", again)["status"] == "done"

    assert world.orders() == [first["proposal_id"]]
    assert "approve" not in world.person("bruno").offered(first["approval_uri"])


def test_a_pinned_guard_counts_others_passkeys_and_not_the_connected_persons(world, ana, tmp_path):
    passkeys = [enrolled(world, name) for name in ("ana", "bruno")]
    (pins := tmp_path / "pins").write_text(
        world.command("people", "passkeys", "--role=purchasing").stdout
    )
    adopt(world, {"pinned": (pinned := Pinned(pins))})
    with executing(world):
        pending = ana.call("purchase", order_of())
        ids = {"approval_id": pending["approval_uri"].rpartition("/")[2]}
        assert passkeys[1].approve(Purchase(pending, pending | ids)).is_success
        assert ana.wait("purchase", pending)["status"] == "done"

    [row] = world.sql("api", "SELECT document FROM sayso_revisions")
    revision, holders = Revision.restore(row["document"]), pinned._passkeys.items()
    barred = [name for name, it in holders if it.may_be_requester_of(revision, world.issuer)]
    assert barred == ["ana"]


def test_what_nobody_can_be_asked_for_is_withdrawn_and_the_model_hears_why(world, ana, monkeypatch):
    hurry(monkeypatch, executor_is_up=False)
    gone = Connected(world)
    left = gone.call("purchase", order_of())
    assert gone.host.post("/oauth/revoke", token=gone.host.token).is_success
    hurry(monkeypatch)
    with executing(world):
        assert "connection" in ana.wait("purchase", left)["detail"]
        assert ana.call("purchase", order_of())["approval_uri"]

        world.restart_server(configs.small_purchases(count=2))  # she cannot be one of the two
        assert ana.call("purchase", order_of(1))["reason"] == "policy"

        world.restart_server(clients={connectors.EXECUTOR: {"types": ["cancel_delivery"]}})
        assert "not registered for this client" in ana.call("purchase", order_of(2))["detail"]


def test_an_elicitation_offers_the_link_once_and_no_reply_to_it_decides(world, ana, monkeypatch):
    import mcp_types as types

    monkeypatch.setattr(server, "LONGEST_WAIT", 0.2)
    offered, replies = [], ["accept", "decline", "approve"]

    async def reply(_context, link):
        offered.append(link)
        if (chosen := replies.pop(0)) == "approve":
            monkeypatch.setattr(server, "LONGEST_WAIT", 40)
            decide(world, {"approval_uri": link.url})
        return types.ElicitResult(action="decline" if chosen == "decline" else "accept")

    with executing(world):
        with ana.official(elicitation_callback=reply) as host:
            answers = [host.call("purchase", order_of(n)).structured_content for n in (1, 2, 2)]
            assert world.nothing_was_bought()
            done = host.call("purchase", order_of(3)).structured_content
        with ana.official(PREVIOUS, elicitation_callback=reply) as host:
            older = host.call("purchase", order_of(4))

    assert [each["status"] for each in (*answers, done)] == [*["pending"] * 3, "done"]
    for link, answer in zip(offered[:2], answers, strict=False):
        assert link.url == answer["approval_uri"] and answer["binding_code"] in link.message
    assert not older.is_error and older.structured_content["approval_uri"] in text_of(older)
    assert (len(offered), world.prompts()) == (3, 4)


def test_a_host_with_no_elicitation_sees_what_it_would_see_through_the_bridge(world, ana):
    with bridged(world.agent(kind=AsyncAgent)) as bridge:
        tools, read = bridge.tools(), bridge.call("catalog")
    with executing(world):
        for revision in ({}, {"revision": PREVIOUS}):
            with ana.official(**revision) as host:
                assert (host.tools(), host.call("catalog").content) == (tools, read.content)
                pending = host.call("purchase", order_of())
                assert pending.structured_content["binding_code"] in text_of(pending)
                taken_back = wait_for(host, "purchase", pending, "sayso_cancel")
                assert taken_back.structured_content["reason"] == "withdrawn"
                assert text_of(host.call("purchase", {"lines": 7})).startswith("Correct")
