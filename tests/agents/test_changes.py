"""A person asks for changes, and the agent corrects its proposal: by every way in."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from sqlalchemy.orm import sessionmaker
from starlette.responses import JSONResponse

from sayso import Money
from sayso.adapters.toolbox import Toolbox, ToolCall
from sayso.agent import AgentError, AsyncAgent
from sayso.guard import Draft
from sayso.guard.core import retention
from sayso_cli.main import main
from tests.support import configs
from tests.support.adopter import adopt
from tests.support.hosts import bridged, host_of, text_of, wait_for
from tests.support.interceptors import unreachable
from tests.support.threads import at_once
from tests.support.wire import Purchase, error, ok, order_of, problem

COMMENT = "Make it 20"


def run(world, quantity, key, client="restock-agent", **options):
    """Run with a new agent each time, as another process would."""
    return world.agent(client).run("purchase", order_of(quantity), key=key, **options)


def decide(world, outcome, decision="changes"):
    shown = Purchase({"fingerprint": outcome.fingerprint}, {"approval_uri": outcome.approval_uri})
    assert world.person("ana").post(shown, decision, comment=COMMENT).status_code < 400
    return outcome.proposal_id


def sent_back(world, quantity=40, key="first"):
    return decide(world, run(world, quantity, key))


def revisions(world):
    return len(world.sql("api", "SELECT revision FROM sayso_revisions"))


@pytest.mark.both_databases
def test_a_correction_is_the_next_revision_and_only_its_own_key_carries_it_out(world):
    proposal_id = sent_back(world)
    told = run(world, 40, "first")
    assert (told.status, told.reason, told.comment) == ("refused", "changes_requested", COMMENT)

    corrected = run(world, 20, "second", revises=proposal_id)
    assert (corrected.status, corrected.proposal_id) == ("pending", proposal_id)
    assert run(world, 20, "second", revises=proposal_id) == corrected
    decide(world, corrected, "approve")
    replayed = run(world, 40, "first")
    assert (replayed.reason, replayed.proposal_id) == ("already-corrected", proposal_id)
    assert world.nothing_was_bought()
    done = world.run(
        world.agent(kind=AsyncAgent).run(
            "purchase", order_of(20), key="second", revises=proposal_id
        )
    )

    assert done.status == "done" and run(world, 20, "second", revises=proposal_id).is_repeat
    assert {run(world, 40, key).reason for key in ("first", None)} == {"already-corrected"}
    assert [row["total"] for row in world.sql("api", "SELECT total FROM orders")] == ["6240.00"]
    assert (world.prompts(), revisions(world)) == (2, 2)


def test_every_place_that_tells_of_a_denial_says_that_changes_are_requested(world, agent):
    purchase = agent.pending()
    world.person("ana").post(purchase, "changes", comment=COMMENT)

    polled, asked = agent.poll(purchase.request), agent.ask(purchase.proposal)
    approval, proposal = agent.status(purchase), ok(agent.read(purchase.proposal))

    assert (error(polled), error(asked)) == ((400, "access_denied"), (403, "access_denied"))
    assert {polled.json()["reason"], approval["state"], proposal["status"]} == {"denied"}
    for told in (polled.json(), asked.json(), approval, proposal):
        assert (told["changes_requested"], told["comment"]) == (True, COMMENT)
    revised = ok(agent.revise(purchase.proposal, 20))
    assert (revised["revision"], revised["corrections"], revised.get("comment")) == (2, 1, None)


def test_each_key_ends_with_the_request_for_changes_that_followed_it(world):
    proposal_id = sent_back(world)
    decide(world, run(world, 30, "second", revises=proposal_id))
    assert run(world, 30, "second", revises=proposal_id).reason == "changes_requested"
    assert run(world, 30, None, revises=proposal_id).reason == "changes_requested"

    assert run(world, 20, "third", revises=proposal_id).status == "pending"

    assert run(world, 30, "second", revises=proposal_id).reason == "already-corrected"
    for quantity, options in ((20, {}), (10, {"revises": proposal_id})):
        with pytest.raises(AgentError, match="belongs to another request"):
            run(world, quantity, "third", **options)


def test_a_correction_that_is_refused_leaves_the_proposal_revisable(world, agent):
    proposal_id = sent_back(world)

    def reason_for(quantity, **options):
        return run(world, quantity, "second", **{"revises": proposal_id, **options}).reason

    assert reason_for(20, client="other-agent") == "not-found"
    assert [reason_for(each) for each in (40, 81, 0)] == [
        "nothing-changed",
        "amount-over-limit",
        "invalid-request",
    ]
    assert problem(agent.propose(40, sayso_revises=proposal_id, reason="Please"))[1] == (
        "nothing-changed"
    )
    for wrong in (7, ["pr-1"], "pr 1", "x" * 256):
        assert problem(agent.propose(20, sayso_revises=wrong)) == (422, "invalid-request")
    with pytest.raises(AgentError, match="use a new key"):
        run(world, 20, "first", revises=proposal_id)
    assert revisions(world) == 1 and reason_for(20) is None


def test_a_change_of_policy_is_not_the_change_that_was_asked_for(world):
    adopt(world)
    proposal_id = sent_back(world)
    adopt(world, {"version": "2"})

    assert run(world, 20, "second", revises=proposal_id).reason == "nothing-changed"


def test_only_a_request_for_changes_can_be_answered(world, agent):
    undecided, approved = (
        run(world, 1, "a").proposal_id,
        decide(world, run(world, 2, "b"), "approve"),
    )
    denied = decide(world, run(world, 3, "c"), "deny")
    withdrawn, expired = sent_back(world, 4, "d"), sent_back(world, 5, "e")
    assert world.agent().cancel("purchase", withdrawn).reason == "withdrawn"
    assert run(world, 4, None).reason == "withdrawn"  # so cancelling does not buy another prompt

    for each in (undecided, approved, denied, withdrawn):
        assert run(world, 20, "new", revises=each).reason == "changes-not-requested"
    assert problem(agent.revise({"id": denied, "revision": 1}, 20)) == (409, "proposal-closed")
    assert run(world, 5, "e").reason == "changes_requested"
    with sessionmaker(world.engines["api"]).begin() as session:
        assert len(retention.erase_batch(session.connection(), world.clock() + 1)) == 2
    world.work(after=86400)
    stored = world.sql("api", "SELECT status FROM sayso_proposals WHERE id = :id", id=expired)
    assert stored[0]["status"] == "expired"
    assert run(world, 20, "new", revises=expired).reason == "changes-not-requested"
    assert revisions(world) == 5


def test_the_amount_is_released_and_the_correction_must_find_room_again(world):
    proposal_id = sent_back(world, 60)

    assert run(world, 70, "other").status == "pending"
    assert run(world, 20, "second", revises=proposal_id).reason == "amount-over-limit"


def test_an_outage_is_not_taken_for_a_proposal_that_needs_no_changes(world, agent):
    proposal_id = sent_back(world)

    with world.intercepting("server", "/oauth/approval", unreachable):
        refused = agent.propose(20, sayso_revises=proposal_id)

    assert problem(refused) == (503, "authorization-unavailable")


@pytest.mark.both_databases
def test_racing_corrections_make_one_revision(world):
    proposal_id = sent_back(world)
    calls = [(20, "a"), (20, "a"), (10, "b"), (10, "b")]

    outcomes = at_once(*(lambda it=it: run(world, *it, revises=proposal_id) for it in calls))

    reasons = [each.reason for each in outcomes]
    assert reasons[0] == reasons[1] and reasons[2] == reasons[3]
    assert set(reasons) == {None, "changes-not-requested"}
    assert (revisions(world), world.prompts()) == (2, 2)


def test_with_a_separate_executor_a_call_that_still_waits_is_not_given_the_correction(
    world, monkeypatch
):
    def describe(db, args, caller):
        return Draft(
            title="Buy", summary={"total": Money.parse("5.00 MXN")}, terms={"l": args.lines}
        )

    adopt(world, {"executor": "catalog-feed"}, describe=describe)
    monkeypatch.setattr("sayso.agent.flow.QUICK_PAUSES", ())
    executor, proposal_id = world.agent("catalog-feed"), run(world, 40, None).proposal_id

    def meanwhile(_):
        decide(world, executor.resume("purchase", proposal_id))
        assert run(world, 20, "second", revises=proposal_id).status == "pending"
        assert executor.open_proposals("purchase") == [proposal_id]
        decide(world, executor.resume("purchase", proposal_id), "approve")
        assert executor.resume("purchase", proposal_id).status == "done"

    monkeypatch.setattr("sayso.agent.drivers.time", SimpleNamespace(sleep=meanwhile))

    assert run(world, 40, None, wait=60).reason == "already-corrected"
    assert run(world, 20, "second", revises=proposal_id).status == "done"


def test_an_api_that_cannot_revise_is_sent_no_correction(world):
    proposal_id = sent_back(world)
    metadata = ok(world.http.get(f"{world.resource}/.well-known/oauth-protected-resource"))
    del metadata["sayso_actions"]["purchase"]["schema"]["properties"]["sayso_revises"]

    def older(_, *asgi):
        return JSONResponse(metadata)(*asgi)

    with world.intercepting("api", "/.well-known/oauth-protected-resource", older):
        refused = run(world, 20, "second", revises=proposal_id)

    assert (refused.reason, revisions(world)) == ("cannot-revise", 1)


def test_after_a_restore_a_correction_may_have_run(world):
    known, _not_yet_known = sent_back(world, 1, "a"), sent_back(world, 2, "b")
    assert world.agent().resume("purchase", known).reason == "changes_requested"

    assert world.run(world.guard.after_restore()) == {"withdrawn": 0, "unconfirmed": 2}


def test_the_command_says_how_to_correct_and_keeps_its_exit_statuses(world):
    def ask(quantity, *options):
        command, order = ["ask", "purchase", "--file=-", *options], json.dumps(order_of(quantity))
        return CliRunner().invoke(main, command, input=order, env=world.agent_environment())

    proposal_id = sent_back(world)
    told = ask(40, "--key=first")
    corrected = ask(20, "--key=second", f"--revises={proposal_id}", "--wait=1s")

    assert told.exit_code == 4 and COMMENT in told.output
    assert f"--revises {proposal_id}" in told.output
    assert (corrected.exit_code, corrected.output.count("Waiting for approval")) == (3, 1)
    assert (ask(20, "--revises=").exit_code, revisions(world)) == (2, 2)


@pytest.mark.slow
def test_a_model_corrects_its_call_through_the_bridge_and_at_the_guards_own_endpoint(world):
    from sayso.adapters.mcp import auth

    with bridged(world.agent(kind=AsyncAgent)) as host:
        assert "sayso_revises" in host.tools()["purchase"].input_schema["properties"]
        pending = host.call("purchase", order_of(40, sayso_revises=""))
        proposal_id = decide(world, SimpleNamespace(**pending.structured_content))
        assert f'sayso_revises: "{proposal_id}"' in text_of(wait_for(host, "purchase", pending))
        decide(world, run(world, 30, None, revises=proposal_id))

        correction = order_of(20, sayso_revises=proposal_id)
        with host_of(f"{world.resource}/mcp", auth=auth(world.agent())) as direct:
            assert direct.call("purchase_propose", correction).structured_content["revision"] == 3
        pending = host.call("purchase", correction)
        decide(world, SimpleNamespace(**pending.structured_content), "approve")
        told = [text_of(host.call("purchase", it))[:5] for it in (order_of(40), correction)]

    assert (told, world.orders(), revisions(world)) == (["Stop.", "Done."], [proposal_id], 3)


class Model:
    """Calls the purchase tool as every framework adapter does."""

    def __init__(self, world):
        self.toolbox = Toolbox(world.agent())
        [self.offer] = [each for each in self.toolbox.offers() if each.name == "purchase"]

    def use(self, call):
        return self.toolbox.driver.drive(self.toolbox.use(self.offer, call, 0))

    def is_decided(self, call):
        return self.toolbox.driver.drive(self.toolbox.is_decided(call))


def test_a_model_corrects_its_call_through_an_adapter(world):
    model, first = Model(world), ToolCall("t", "1", "purchase", order_of(40))
    model.use(first)
    proposal_id = decide(world, run(world, 40, first.key))
    assert model.is_decided(first) and model.use(first).text.startswith("Correct the request.")
    assert COMMENT in model.use(ToolCall("t", "2", "purchase", order_of(40))).text

    correction = ToolCall("t", "3", "purchase", order_of(20, sayso_revises=proposal_id))
    assert model.use(correction).waiting and not model.is_decided(correction)
    decide(world, world.agent().resume("purchase", proposal_id), "approve")

    assert [model.use(each).text[:5] for each in (first, correction)] == ["Stop.", "Done."]


def test_a_burst_waits_for_the_limit_on_prompts(world, monkeypatch):
    world.restart_server(configs.restock_agent(prompts_per_minute=1))
    world.clock.freeze()
    monkeypatch.setattr("sayso.agent.drivers.time", SimpleNamespace(sleep=world.clock.advance))
    model, call = Model(world), ToolCall("t", "1", "purchase", order_of(3))

    asked, held, by_a_model = run(world, 1, "a"), run(world, 2, "b"), model.use(call)
    assert (held.status, held.reason, held.retry_after) == ("pending", "prompt_limit", 60)
    assert asked.approval_uri and by_a_model.waiting["retry_after"] == 60

    assert run(world, 2, "b", wait=60).approval_uri
    assert (model.is_decided(call), world.prompts()) == (False, 2)
    world.clock.advance(60)
    assert (model.is_decided(call), world.prompts()) == (False, 3)
