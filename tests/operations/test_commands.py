"""The operator's commands."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sayso_cli.main import main
from tests.support.authenticator import enrolled
from tests.support.wire import error, ok, problem

CLEAN = "username,name,email,roles\nlena,Lena Núñez,lena@shop.example,approver\nomar,Omar,,\n"
SAVED_AS = {
    "clean": CLEAN.encode(),
    "excel": CLEAN.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "title and gaps": f"Approvers,,,\n,,,\n{CLEAN},,,\n\n".encode(),
    "more columns": CLEAN.replace("\n", ",Remarks\n").encode(),
    "pasted": CLEAN.replace("a Nú", "a\xa0Nu\u0301").encode(),
    "other case": CLEAN.replace("username,name,email", "User Name,NAME,E-mail")
    .replace("approver", "Approver")
    .encode(),
}


def sayso(line, **options):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False, **options)


def said(ran):
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


@pytest.fixture
def toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said(sayso("init --json"))
    said(sayso("resources add shop --url http://localhost:8000/agent --type refund --json"))
    said(sayso("clients add agent --scope refund:propose --json"))
    return Path("sayso.toml")


def test_secrets_are_private_and_nothing_is_written_over(toml):
    before = {each: each.read_bytes() for each in (toml, *Path("keys").iterdir())}

    assert "exists already" in sayso("init").stderr
    assert "already" in sayso("clients add agent").stderr
    Path("mine.env").touch(0o600)
    assert "exists already" in sayso("clients add mine").stderr
    assert "A name is" in sayso("clients add ../agent").stderr
    assert sayso("resources add plain --url http://shop.example").exit_code == 1

    assert before == {each: each.read_bytes() for each in (toml, *Path("keys").iterdir())}
    private = [*Path("keys").iterdir(), *Path().glob("*.env"), Path("sayso.db")]
    assert {each.stat().st_mode & 0o777 for each in private} == {0o600}


def test_a_file_saved_on_windows_keeps_its_comments_and_line_ends(toml):
    toml.write_bytes(toml.read_text().replace("\n", "\r\n").encode("utf-8-sig"))

    said(sayso("clients add second --json"))

    text = toml.read_bytes()
    assert b"# Sayso's configuration" in text and text.count(b"\n") == text.count(b"\r\n")
    assert [each["id"] for each in said(sayso("clients list --json"))] == ["agent", "second"]


def test_check_names_the_file_the_key_and_the_fix(toml):
    toml.write_text(toml.read_text().replace("scopes", "scopse"))

    ran = sayso("check")

    assert ran.exit_code == 1
    assert all(each in ran.stderr for each in ("sayso.toml", "clients.agent.scopse", "scopes"))


def test_check_warns_of_rules_that_cannot_be_reached_or_met(toml):
    toml.write_text(toml.read_text() + '[[types.refund.rules]]\nrole = "second"\n')
    Path("keys/server.jwk").chmod(0o644)

    ran = sayso("check --strict")

    assert ran.exit_code == 3
    assert "rule 1 cannot be met" in ran.stdout and "chmod 600" in ran.stdout
    assert "rule 2" in next(line for line in ran.stdout.splitlines() if "reach" in line)


def test_the_signing_key_can_come_from_the_environment(toml):
    before, key = said(sayso("keys list --json"))[0]["id"], Path("keys/server.jwk").read_text()
    toml.write_text(toml.read_text().replace("keys/server.jwk", "env:KEY"))

    assert said(sayso("keys list --json", env={"KEY": key}))[0]["id"] == before
    assert "KEY" in sayso("check").stderr


@pytest.mark.parametrize("raw", SAVED_AS.values(), ids=SAVED_AS)
def test_a_spreadsheets_file_reads_like_a_clean_one(toml, raw):
    added = said(sayso("people import - --json", input=raw))

    assert [(it["username"], it["name"], it["email"], it["roles"]) for it in added] == [
        ("lena", "Lena Núñez", "lena@shop.example", ["approver"]),
        ("omar", "Omar", None, []),
    ]


def test_an_import_with_a_fault_names_it_and_adds_nobody(toml):
    faults = {
        "Line 4": f"{CLEAN}LENA,,,\n".encode(),
        "e-mail": f"{CLEAN}pia,,not-an-address,\n".encode(),
        "rolse": CLEAN.replace("roles", "rolse").encode(),
        "UTF-8": CLEAN.encode("cp1252"),
    }
    for cause, raw in faults.items():
        assert cause in sayso("people import -", input=raw).stderr
    said(sayso("people import - --dry-run --json", input=CLEAN))

    assert [each["username"] for each in said(sayso("people list --json"))] == ["owner"]


@pytest.mark.parametrize(
    ("total", "rule"), [("15000.00 MXN", 1), ("15000.01 MXN", 2), ("5.00 EUR", None)]
)
def test_policy_explain_says_who_would_approve(world, total, rule):
    ran = world.command("policy", "explain", "purchase", f"total={total}", "--json")

    decided = json.loads(ran.stdout)["rule"]
    assert (ran.exit_code, decided and decided["count"]) == (0 if rule else 3, rule)


@pytest.mark.both_databases
def test_the_kill_switch_holds_from_the_next_request(world, agent):
    purchase = agent.redeemed()

    said(world.command("clients", "disable", agent.id, "--json"))

    assert problem(agent.execute(purchase.proposal, purchase.token))[0] == 409
    assert error(agent.ask(purchase.proposal))[1] == "invalid_client"
    assert world.nothing_was_bought()
    said(world.command("clients", "enable", agent.id, "--json"))
    assert agent.bought()


@pytest.mark.both_databases
def test_a_reset_ends_passkeys_sessions_and_unclaimed_votes(world, agent):
    enrolled(world, "ana")
    done, waiting = agent.bought(1), agent.redeemed(2)

    reset = said(world.command("people", "reset", "ana", "--json"))

    assert problem(agent.execute(waiting.proposal, waiting.token)) == (409, "approval-revoked")
    assert world.orders() == [done.proposal["id"]]
    assert world.person("ana").inbox().url.path == "/consent/login"
    assert said(world.command("people", "list", "--json"))[0]["passkeys"] == 0
    assert "Your passkey is ready" in world.visitor("ana").enrol(reset["invitation"]).text


def test_the_invitation_of_a_person_who_is_reset_while_disabled_works_once_they_are_enabled(world):
    world.command("people", "disable", "ana")

    reset = world.command("people", "reset", "ana", "--json")
    world.command("people", "enable", "ana")

    assert "works once you enable them" in reset.stderr
    assert "Your passkey is ready" in world.visitor("ana").enrol(said(reset)["invitation"]).text


def test_an_erased_person_cannot_be_reset(world):
    ana = said(world.command("people", "list", "--json"))[0]["id"]
    world.command("people", "erase", ana, "--yes")

    assert "has been erased" in world.command("people", "reset", ana).output
    assert world.sql("server", "SELECT * FROM invitations") == []


def test_the_list_of_approvals_tells_a_request_for_changes_from_a_denial(world, agent):
    world.person("ana").post(agent.pending(1), "deny")
    assert "CHANGES" not in world.command("approvals", "list").stdout
    world.clock.advance(1)
    world.person("ana").post(agent.pending(2), "changes", comment="Make it 20")

    listed = said(world.command("approvals", "list", "--state", "denied", "--json"))

    assert [each["changes_requested"] for each in listed] == [True, False]


@pytest.mark.parametrize("change", [["disable"], ["roles", "--remove", "purchasing"]], ids=str)
def test_a_vote_stops_counting_when_its_voter_is_disabled_or_loses_the_role(world, agent, change):
    purchase = agent.redeemed()

    said(world.command("people", *change, "ana", "--json"))

    assert problem(agent.execute(purchase.proposal, purchase.token)) == (409, "approval-revoked")


@pytest.mark.both_databases
def test_an_identity_is_linked_to_one_person(world):
    identity = ["--issuer", "https://id.shop.example", "--subject", "7", "--json"]

    said(world.command("people", "link", "ana", *identity))

    assert "already ana" in world.command("people", "link", "bruno", *identity).stderr


@pytest.mark.both_databases
def test_an_operator_sees_and_revokes_approvals_and_is_told_when_it_is_too_late(world, agent):
    claimed, waiting = agent.redeemed(1), agent.redeemed(2)
    assert ok(world.api.oauth("/oauth/claim", token=claimed.token))["active"]
    [listed] = said(world.command("approvals", "list", "--state", "approved", "--json"))
    assert (
        said(world.command("approvals", "show", listed["id"], "--json"))["votes"][0]["by"] == "ana"
    )

    assert world.command("approvals", "revoke", listed["id"]).exit_code == 0
    assert world.command("approvals", "revoke", claimed.uri).exit_code == 3

    assert problem(agent.execute(waiting.proposal, waiting.token)) == (409, "approval-revoked")
    assert "An operator took it back" in world.person("ana").http.get(waiting.uri).text
    assert "no such approval" in world.command("approvals", "show", "nothing").stderr
