"""What a hint, an escalation or an earlier vote does not let a person or a client do."""

from authz_server.directory import people
from tests.server.test_notifications import add_channel
from tests.support import chains, configs
from tests.support.chains import ESCALATES_AFTER, ESCALATING_MANAGER, FINANCE, MANAGER
from tests.support.wire import Purchase, ok, part_of, signed_by_the_api


def test_a_voter_who_turns_out_to_be_the_requester_has_no_further_say(world, agent):
    world.restart_server(configs.small_purchases(count=2))
    requester = {"iss": "https://idp.example", "sub": "a"}
    proposal = signed_by_the_api(world, agent, on_behalf_of=requester)
    purchase, ana = Purchase(proposal, ok(agent.ask(proposal))), world.person("ana")
    ana.post(purchase, "approve")

    with world.operator() as tx:
        people.link(tx, people.by_username(tx, "ana").id, *requester.values())

    for decision in ("approve", "deny", "revoke"):
        assert ana.post(purchase, decision).status_code == 403, decision
    assert (agent.state(purchase), agent.status(purchase)["votes"]) == ("pending", 0)


def test_a_named_person_is_needed_in_the_first_step_and_is_offered_no_other(world, agent):
    chains.use(world)
    world.set_roles("ana", "manager", "finance")
    purchase, ana = agent.pending(login_hint="ana"), world.person("ana")

    ana.post(purchase, "approve")

    assert ana.offered(purchase.uri) == ["revoke"]
    assert "You approved another step" in ana.post(purchase, "approve", comment="Again").text
    world.person("carla").post(purchase, "approve")
    assert agent.state(purchase) == "approved"


def test_someone_whose_vote_in_an_earlier_step_has_lapsed_is_not_offered_a_later_one(world, agent):
    chains.use(world)
    world.person("ana").post(purchase := agent.pending(), "approve")
    world.set_roles("ana", "finance")
    world.person("bruno").post(purchase, "approve")

    assert world.person("ana").offered(purchase.uri) == ["revoke"]


def test_a_late_vote_in_a_later_step_does_not_escalate_one_that_was_decided_in_time(world, agent):
    chains.use(world, ESCALATING_MANAGER, FINANCE | {"count": 2})
    world.person("ana").post(purchase := agent.pending(), "approve")
    world.clock.advance(ESCALATES_AFTER)
    world.person("carla").post(purchase, "approve")

    assert world.person("diego").post(purchase, "deny").status_code == 403
    assert "approve" not in world.person("carla").offered(purchase.uri)


def test_an_escalated_step_counts_no_stored_vote_of_a_third_role(world, agent):
    chains.use(world, ESCALATING_MANAGER)
    world.set_roles("diego", "director", "finance")
    purchase = agent.pending()
    world.clock.advance(ESCALATES_AFTER)
    world.person("diego").post(purchase, "approve")
    assert agent.state(purchase) == "approved"

    world.sql("server", "UPDATE votes SET role = 'finance'")

    assert agent.poll(purchase.request).json()["reason"] == "policy"


def test_a_third_step_has_one_reminder_although_it_opens_twice(world, agent, smtp):
    mailbox, url = smtp
    add_channel(world, url=url, to_each_approver=True)
    chains.use(world, MANAGER, FINANCE, {"role": "director", "method": "session"})
    purchase = agent.pending()
    for name in ("ana", "carla"):
        world.person(name).post(purchase, "approve")
    for roles in ([], ["finance"]):
        world.set_roles("carla", *roles)
        world.work()
    mailbox.clear()

    world.work(after=3000)

    assert [to.partition("@")[0] for [to], _, _ in mailbox] == ["diego"]


def test_a_claim_gives_only_signed_votes_and_ends_with_its_tokens_last_second(world, agent):
    world.clock.freeze()
    token = agent.redeemed().token
    world.clock.advance(part_of(token)["exp"] - world.clock() - 1)
    assert ok(world.api.oauth("/oauth/claim", token=token, votes="true"))["votes"] == []

    world.clock.advance(1)

    assert ok(world.api.oauth("/oauth/claim", token=token))["reason"] == "token_expired"
