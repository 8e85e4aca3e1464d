"""The operator names a person by name or address, and never gets the wrong one or a second one."""

import json
import secrets

import pytest

from authz_server.directory import people

PROVIDER = "https://login.acme.example"


def signed_in(world, name, address, subject):
    """Store a person as their first sign-in through a provider does, and return their username."""
    username = f"sso-{secrets.token_hex(12)}"
    with world.operator() as tx:
        person_id = people.add(tx, username, tenant="acme", name=name, named_by="Acme staff")
        people.link(tx, person_id, PROVIDER, subject)
    statement = "UPDATE people SET provider_email = :address WHERE id = :id"
    world.sql("server", statement, address=address, id=person_id)
    return username


@pytest.fixture
def maria(world):
    return signed_in(world, "María López", "MLopez@acme.example", "00u-maria")


def listed(world, *arguments):
    return json.loads(world.command("people", "list", *arguments, "--json").stdout)


def invited(world):
    query = "SELECT username FROM people JOIN invitations ON person_id = id ORDER BY username"
    return [row["username"] for row in world.sql("server", query)]


@pytest.mark.both_databases
def test_a_providers_person_is_invited_once_the_operator_has_confirmed_the_account(world, maria):
    for term in ("maria", "LÓPEZ, María", "mlopez@acme.example"):
        assert [each["username"] for each in listed(world, term)] == [maria]
        unanswered = world.command("people", "invite", term)
        assert unanswered.exit_code == 1 and f"account 00u-maria at {PROVIDER}" in unanswered.stderr
    assert invited(world) == [] and listed(world, "maria")[0]["from_provider"] == ["name", "email"]

    assert world.command("people", "invite", "maria", input="y\n").exit_code == 0

    assert invited(world) == [maria]


def test_only_the_operators_own_address_needs_no_confirmation(world):
    assert world.command("people", "invite", "Bruno Díaz").exit_code == 1
    assert world.command("people", "invite", "Ana@acme.example").exit_code == 0

    assert invited(world) == ["ana"]


def test_a_name_or_address_that_two_people_have_is_refused_with_both(world, maria):
    other = signed_in(world, "Maria\x1b[2J López", "ana@acme.example", "00u-other")
    link = ["link", "--issuer", PROVIDER, "--subject", "7"]

    for command in (["invite"], ["reset"], ["disable"], ["roles", "--add", "auditor"], link):
        for term, first in (("lopez", maria), ("ana@acme.example", "ana;")):
            ran = world.command("people", *command, term, input="y\n")
            assert ran.exit_code == 1 and first in ran.stderr and other in ran.stderr
            assert "\x1b" not in ran.stderr
    assert invited(world) == []


def test_nobody_is_added_twice_unless_the_operator_says_they_are_someone_else(world, maria):
    def invite(*arguments):
        return world.command("people", "invite", "--tenant", "acme", *arguments)

    for again in (
        ["maria"],
        ["m", "--name", "Maria Lopez Vega"],
        ["m", "--email", "mlopez@acme.example"],
        ["mlopez", "--name", "Mari"],
    ):
        assert maria in invite(*again).stderr
    export = "username,email,tenant\nm,mlopez@acme.example,acme"
    assert (
        f"here already, as {maria}" in world.command("people", "import", "-", input=export).stderr
    )
    assert invited(world) == []

    assert invite("maria", "--new").exit_code == invite("mr", "--name", "María Ruiz").exit_code == 0
    assert invited(world) == ["maria", "mr"]


def test_an_address_from_the_operator_is_one_that_a_hint_can_name(world, agent, maria):
    world.set_roles(maria, "purchasing")
    proposal = agent.pending().proposal
    assert agent.ask(proposal, login_hint="mlopez@acme.example").status_code == 400

    world.command("people", "update", maria, "--email", "Maria@acme.example", "--name", "María L.")

    [found] = listed(world, "maria@acme.example")
    assert (found["name"], found["from_provider"]) == ("María L.", [])
    assert agent.pending(2, login_hint="maria@acme.example")
    assert "maria@" not in repr(world.audit("server")).lower()
    world.command("people", "update", maria, "--email", "")
    assert listed(world, maria)[0]["email"] == "MLopez@acme.example"


def test_an_update_is_checked_and_brings_no_erased_person_back(world):
    def update(*arguments):
        return world.command("people", "update", *arguments).stderr

    carla = world.person_id("carla")
    world.command("people", "erase", "carla", "--yes")

    assert "erased" in update(carla, "--name", "Carla")
    link = ["link", carla, "--issuer", PROVIDER, "--subject", "00u-carla"]
    assert "erased" in world.command("people", *link).stderr
    assert "erased" in world.command("people", "enable", carla).stderr
    assert "not an e-mail address" in update("ana", "--email", "a@x.example, b@x.example")
    assert "bruno has that address too" in update("ana", "--email", "bruno@acme.example")


@pytest.mark.both_databases
def test_an_account_moves_from_the_duplicate_that_it_made_and_nobody_else(world, maria):
    def link(username, *options):
        identity = ["--issuer", PROVIDER, "--subject", "00u-maria"]
        return world.command("people", "link", username, *identity, *options)

    assert "add --move" in link("carla").stderr
    assert link("gil", "--move").exit_code == 1  # of another tenant

    assert link("carla@acme.example", "--move").exit_code == 0

    assert listed(world, "carla")[0]["accounts"] == [f"00u-maria at {PROVIDER}"]
    assert listed(world, maria)[0]["disabled"]
    assert "already carla" in link("ana", "--move").stderr


def test_erasing_a_person_erases_the_duplicate_whose_account_they_took(world, maria):
    world.command("people", "link", "carla", "--issuer", PROVIDER, "--subject=00u-maria", "--move")

    world.command("people", "erase", "carla", "--yes")

    assert "MLopez" not in world.everything_stored() and listed(world, "maria") == []


def test_a_name_is_found_as_people_type_it_in_any_script(world):
    for name, typed in (
        ("Łukasz Søren", "lukasz soren"),
        ("Seán O\N{RIGHT SINGLE QUOTATION MARK}Brien", "o'brien"),
        ("علی\u200cرضا", "علیرضا"),
        ("राम", "राम"),
        ("रमा", "रमा"),
    ):
        username = signed_in(world, name, None, name)
        assert [each["username"] for each in listed(world, typed)] == [username]


def test_a_providers_person_whose_name_has_no_word_is_not_taken_for_every_newcomer(world):
    signed_in(world, "-", None, "00u-dash")

    assert world.command("people", "invite", "--tenant", "acme", "noor").exit_code == 0
