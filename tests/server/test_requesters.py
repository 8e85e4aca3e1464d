"""A requester is recognised by any name that a hint would take, and cannot approve under a role."""

import json

import pytest

from authz_server import config as configuration
from authz_server.directory import people
from sayso.formats import pinned_passkeys
from sayso.formats.revision import Revision
from tests.support import configs
from tests.support.authenticator import enrolled
from tests.support.configs import small_purchases
from tests.support.wire import ABSENT, Purchase, error, ok, part_of, signed_by_the_api

PROVIDER = "https://login.acme.example"
WARNING = "We cannot tell who asked"
FOR_THEMSELVES = small_purchases(role=ABSENT, person="on_behalf_of")


def proposal_for(world, agent, sub, iss=None):
    return signed_by_the_api(world, agent, on_behalf_of={"iss": iss or world.issuer, "sub": sub})


def asked_for(world, agent, sub, iss=None):
    proposal = proposal_for(world, agent, sub, iss)
    return Purchase(proposal, ok(agent.ask(proposal)))


def set_address(world, username, address, column="email"):
    statement = f"UPDATE people SET {column} = :address WHERE username = :username"
    world.sql("server", statement, address=address, username=username)


def cannot_approve(world, username, purchase):
    person = world.person(username)
    is_listed = purchase.request["approval_id"] in person.inbox().text
    return not is_listed and person.post(purchase, "approve").status_code == 404


@pytest.mark.both_databases
def test_the_requester_cannot_approve_by_whichever_name_they_are_known(world, agent):
    world.restart_server(small_purchases(requester="known"))
    ana = world.person_id("ana")
    with world.operator() as tx:
        people.link(tx, ana, PROVIDER, "00u-ana")

    for name in ("ana@acme.example", " Ana@ACME.example", "ANA", "00u-ana"):
        purchase = asked_for(world, agent, name, PROVIDER if name == "00u-ana" else None)

        assert cannot_approve(world, "ana", purchase), name
        page = world.person("bruno").http.get(purchase.uri).text
        assert "Ana Torres" in page and WARNING not in page, name


def test_a_change_of_address_does_not_free_the_requester(world, agent):
    purchase = asked_for(world, agent, "ana@acme.example")

    set_address(world, "ana", "ana.torres@acme.example")

    assert cannot_approve(world, "ana", purchase)


def test_an_address_that_is_shared_or_only_a_providers_keeps_each_holder_out(world, agent):
    set_address(world, "ana", "Buying@acme.example", column="provider_email")
    assert cannot_approve(world, "ana", asked_for(world, agent, "buying@acme.example"))

    set_address(world, "bruno", "ana@acme.example")
    purchase = asked_for(world, agent, "ana@acme.example")
    assert cannot_approve(world, "ana", purchase) and cannot_approve(world, "bruno", purchase)


def test_an_address_entitles_only_the_person_who_had_it_when_the_agent_asked(world, agent):
    world.restart_server(FOR_THEMSELVES)
    purchase = asked_for(world, agent, "carla@acme.example")

    set_address(world, "ana", "carla@acme.example")

    assert cannot_approve(world, "ana", purchase)
    world.person("carla").decide(purchase.uri, "approve")
    assert agent.state(purchase) == "approved"


def test_a_pause_for_one_person_holds_when_they_are_named_by_address(world, agent):
    world.restart_server(FOR_THEMSELVES, configs.restock_agent(pause_after_denials=1))
    world.person("carla").decide(asked_for(world, agent, "carla@acme.example").uri, "deny")

    again = agent.ask(proposal_for(world, agent, "carla@acme.example"))

    assert error(again) == (429, "too_many_requests")


@pytest.mark.parametrize(
    "named", [None, ("00u-ana", PROVIDER), ("nobody@acme.example",), ("gil",), ("carla",)]
)
def test_a_rule_can_refuse_a_requester_who_is_missing_or_nobody_here(world, agent, named):
    world.restart_server(small_purchases(requester="known"))
    world.disable("carla")

    refused = agent.ask(proposal_for(world, agent, *named) if named else ok(agent.propose(), 201))

    assert error(refused) == (403, "access_denied") and refused.json()["reason"] == "policy"
    assert "on_behalf_of" in refused.json()["error_description"] and world.prompts() == 0


def test_a_policy_that_comes_to_need_a_known_requester_revokes_the_others(world, agent):
    unknown, known = agent.approved(), asked_for(world, agent, "ana")

    world.restart_server(small_purchases(requester="known"))

    assert (agent.state(unknown), agent.state(known)) == ("revoked", "pending")


def test_the_page_says_when_it_cannot_tell_who_asked(world, agent):
    ana = world.person("ana").http

    unlinked = ana.get(asked_for(world, agent, "00u-ana", PROVIDER).uri).text
    unnamed = ana.get(agent.pending().uri).text

    assert WARNING in unlinked
    assert "in nobody's name" in unnamed and WARNING not in unnamed


def test_a_declared_type_cannot_need_a_requester(world):
    schema = {"properties": {"amount": {}}}
    rules = [{"role": "purchasing", "requester": "known"}]
    change = {"types": {"pay": {"schema": schema, "title": "Pay", "rules": rules}}}

    with pytest.raises(configuration.ConfigError, match=r"types\.pay.*no requester"):
        world.restart_server(change)


def test_pinned_passkeys_know_a_requester_by_an_address_that_they_share(world, agent, tmp_path):
    enrolled(world, "ana")
    set_address(world, "bruno", "ana@acme.example")
    (tmp_path / "pins.json").write_text(
        world.command("people", "passkeys", "--role=purchasing").stdout
    )
    [entry] = proposal_for(world, agent, "Ana@acme.example")["authorization_details"]
    document = json.dumps(part_of(entry["signed_revision"])["revision"])

    ana = pinned_passkeys.load(tmp_path / "pins.json")["ana"]

    assert ana.may_be_requester_of(Revision.restore(document, entry["fingerprint"]), world.issuer)


def test_an_address_that_has_passed_on_does_not_show_its_new_holder_as_the_requester(world, agent):
    purchase = asked_for(world, agent, "ana@acme.example")

    set_address(world, "ana", "ana.torres@acme.example")
    set_address(world, "carla", "ana@acme.example")

    page = world.person("bruno").http.get(purchase.uri).text
    assert "Carla Ruiz" not in page
    assert "ana@acme.example" in page and WARNING not in page  # Ana is still kept from approving
    assert cannot_approve(world, "ana", purchase)


def test_a_requester_stays_one_when_their_account_moves_to_another_person(world, agent):
    duplicate = f"sso-{'0' * 24}"
    with world.operator() as tx:
        duplicate_id = people.add(tx, duplicate, tenant="acme", name="Ana", named_by="Acme")
        people.link(tx, duplicate_id, PROVIDER, "00u-ana")
    set_address(world, duplicate, "a.torres@acme.example", column="provider_email")
    names = (duplicate_id, duplicate, "a.torres@acme.example")
    purchases = [asked_for(world, agent, each) for each in names]

    world.command("people", "link", "ana", "--issuer", PROVIDER, "--subject", "00u-ana", "--move")

    assert [cannot_approve(world, "ana", each) for each in purchases] == [True] * 3


def test_a_rule_for_the_requester_says_why_nobody_can_approve(world, agent):
    world.restart_server(FOR_THEMSELVES)

    assert "it names nobody" in agent.ask(ok(agent.propose(), 201)).text
    assert "they are unknown here" in agent.ask(proposal_for(world, agent, "nobody")).text


def test_a_pinned_address_proves_a_requesters_own_vote_only_if_it_is_theirs_alone(
    world, agent, tmp_path
):
    world.restart_server({"types": {"purchase": {"rules": [{"person": "on_behalf_of"}]}}})
    purchase, pins = asked_for(world, agent, "ana@acme.example"), tmp_path / "pins.json"
    enrolled(world, "ana").approve(purchase)
    (saved := tmp_path / "receipt.json").write_text(
        world.command("approvals", "receipt", purchase.uri).stdout
    )

    def verified():
        pins.write_text(world.command("people", "passkeys", "--role=purchasing").stdout)
        keys = world.folder.path / "keys"
        options = ["--server-key", keys / "server.pub.jwk", "--passkeys", pins]
        options += ["--resource-key", keys / "distributor.pub.jwk"]
        return world.command("verify", saved, *options)

    assert verified().exit_code == 0
    set_address(world, "bruno", "ana@acme.example")
    assert "alone can vote" in verified().output
    set_address(world, "ana", None)
    set_address(world, "ana", "ana@acme.example", column="provider_email")
    assert "alone can vote" in verified().output
