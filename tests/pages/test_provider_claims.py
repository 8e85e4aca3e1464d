"""The shapes in which providers say who a person is, from a mock that imitates them."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.responses import JSONResponse, Response

from authz_server.approvals import lifecycle, recipients
from authz_server.directory import federation, people, provider_claims, sign_ins
from consent_ui.signin import provider_client
from sayso import ConfigError
from sayso.formats.keys import SigningKey
from sayso.storage.audit import AuditContext
from tests.support.authenticator import enrolled
from tests.support.provider import HANGS, MockProvider
from tests.support.threads import at_once, until
from tests.support.wire import ABSENT

PAT = {"name": "Pat Lima", "email": "pat@corp.example", "email_verified": True}
ZITADEL = "urn:zitadel:iam:org:project:roles"
OVERAGE = {
    "_claim_names": {"groups": "src1"},
    "_claim_sources": {"src1": {"endpoint": "https://graph.example", "access_token": "hush-hush"}},
}


@pytest.fixture
def corp(world):
    return MockProvider(world)


def person(corp, subject="u-1"):
    with corp.world.operator() as tx:
        return people.by_identity(tx, corp.url, subject)


def link(corp, username, subject):
    with corp.world.operator() as tx:
        people.link(tx, people.by_username(tx, username).id, corp.url, subject)


def last(world, *arguments):
    return json.loads(world.command("sign-ins", "--json", *arguments).stdout)


def warned(world):
    return [row["detail"] for row in world.audit("server") if row["outcome"] == "warning"]


@pytest.mark.parametrize(
    ("groups_claim", "granting", "not_granting"),
    [
        ("groups", {"groups": "buyers"}, {"groups": ["Buyers", "/buyers", ["buyers"], None]}),
        ("realm_access.roles", {"realm_access": {"roles": ["buyers"]}}, {"realm_access": "buyers"}),
        (
            "resource_access.my.app.roles",
            {"resource_access": {"my": {}, "my.app": {"roles": ["buyers"]}}},
            {"resource_access": {"other": {"roles": ["buyers"]}}},
        ),
        ("https://a.example/roles", {"https://a.example/roles": ["buyers"]}, {"roles": ["buyers"]}),
        (ZITADEL, {ZITADEL: {"buyers": {"17": "acme.example"}}}, {ZITADEL: {"buyers": False}}),
    ],
)
def test_roles_are_read_wherever_they_are_and_their_absence_is_explained(
    world, groups_claim, granting, not_granting
):
    corp = MockProvider(world, groups_claim=groups_claim)

    corp.sign_in(**PAT, **granting)
    assert person(corp).roles == {"purchasing"} and not warned(world)

    corp.sign_in(**PAT, **not_granting)
    [warning] = warned(world)
    assert not person(corp).roles and f"claim '{groups_claim}'" in warning


@pytest.mark.parametrize(
    ("claims", "userinfo", "reason"),
    [
        (OVERAGE, None, "group overage"),
        ({"hasgroups": True}, None, "group overage"),
        ({}, Response(status_code=503), "/userinfo answered 503"),
    ],
)
def test_unknown_groups_neither_take_a_role_nor_prolong_it_and_everyone_is_told(
    world, agent, caplog, claims, userinfo, reason
):
    corp, purchase = MockProvider(world, roles_max_age="2m"), agent.pending()
    corp.sign_in(**PAT, groups=["buyers"])
    world.clock.advance(100)
    corp.answers["userinfo"] = userinfo

    page = corp.sign_in(f"?next={purchase.request['approval_id']}", **PAT, **claims)

    assert "your roles were not renewed" in page.text
    assert f'href="{purchase.uri.removeprefix(world.issuer)}"' in page.text
    assert "approve" in corp.browser.offered(purchase.uri)
    for record in (warned(world)[0], caplog.text, world.command("sign-ins").stdout):
        assert reason in record and "no role was renewed or taken away" in record
    assert "hush-hush" not in world.everything_stored()
    world.clock.advance(21)
    assert not person(corp).roles


def test_an_address_is_mailed_if_it_is_verified_or_trusted(world, corp):
    for claims, is_mailed in (
        ({"email_verified": "true"}, True),
        ({"email_verified": "false"}, False),
        ({"xms_edov": True}, True),
        ({"email_verified": False, "xms_edov": True}, False),
        ({"email_verified": 1}, False),
        ({}, False),
    ):
        corp.sign_in(email="pat@corp.example", groups=["buyers"], **claims)
        assert bool(person(corp).email) == is_mailed, claims
    assert len(warned(world)) == 4 and all("trust_email" in each for each in warned(world))

    corp.configure(trust_email=True)
    corp.sign_in(email="pat@corp.example", email_verified=False)
    assert person(corp).email == "pat@corp.example"
    corp.sign_in(email="pat@corp.example, eve@evil.example")
    assert person(corp).email is None and "not one plain address" in warned(world)[-1]


def test_an_approver_with_no_address_is_recorded_as_skipped(world, agent, corp, caplog):
    corp.sign_in(email="pat@corp.example", groups=["buyers"])
    url = f"mailto://127.0.0.1:{world.sites['spare'].port}?from=sayso@acme.example"
    world.restart_server(notify={"mail": {"tenant": "acme", "url": url, "to_each_approver": True}})
    approval_id = agent.pending().request["approval_id"]

    with world.operator() as tx:
        recipients.fan_out(tx, lifecycle.lock_expire_or_revoke(tx, approval_id), "asked")

    [row] = [each for each in world.audit("server") if each["outcome"] == "no-address"]
    assert (row["person_id"], row["approval_id"]) == (person(corp).id, approval_id)
    assert f"1 approver(s) of {approval_id} have no e-mail address" in caplog.text


def test_the_name_is_the_best_that_was_sent_and_follows_the_provider(world, corp):
    for claims, name in (
        ({}, "u-1"),
        ({"unique_name": "CORP\\pat"}, "CORP\\pat"),
        ({"name": " ", "preferred_username": "pat", "email": "p@corp.example"}, "pat"),
        ({"given_name": "Pat", "family_name": "Lima", "upn": "p@corp.example"}, "Pat Lima"),
        ({"name": "é" * 300}, "é" * 200),
        ({"name": "Pat Souza"}, "Pat Souza"),
        ({"name": 7}, "Pat Souza"),
    ):
        corp.sign_in(**claims)
        assert person(corp).name == name
    assert [row["outcome"] for row in world.audit("server")].count("renamed") == 5

    link(corp, "carla", "u-2")
    assert "Carla Ruiz" in corp.sign_in(sub="u-2", name="The Boss").text


def test_a_userinfo_that_fails_is_left_out_and_takes_nothing_away(world, corp, monkeypatch):
    def jwt(claims, key=None):
        return Response(corp.signed({"name": "Eve", **claims}, key), media_type="application/jwt")

    corp.answers["userinfo"] = jwt({**PAT, "groups": ["buyers"]})
    corp.sign_in()
    assert person(corp).roles == {"purchasing"} and not warned(world)
    challenge = {"WWW-Authenticate": f'Bearer error="invalid_token" for {corp.access_token}'}
    for answer, reason in (
        (Response(None, 401, challenge), 'answered 401: Bearer error="invalid_token" for ….'),
        (Response("<html>"), "is not valid JSON"),
        (JSONResponse({"error": "busy"}), "names nobody: busy"),
        (jwt({}, SigningKey.generate()), "is not signed by the expected key"),
        (jwt({"aud": "another-app"}), "wrong 'aud'"),
        (jwt({"iss": ABSENT}), "wrong 'iss'"),
        (HANGS, "it timed out"),
    ):
        if answer is HANGS:
            monkeypatch.setattr(provider_client, "USERINFO_TIMEOUT", 0.01)
        corp.answers["userinfo"] = answer
        page = corp.sign_in(groups=["buyers"], preferred_username="pat", email="pat@corp.example")
        assert page.url.path == "/consent/" and reason in warned(world)[-1]
        assert (person(corp).name, person(corp).email) == ("Pat Lima", "pat@corp.example")
    corp.sign_in(name="Pat Souza")
    assert person(corp).name == "Pat Souza"


def test_required_claims_keep_out_strangers_and_linked_people_alike(world):
    required = {"hd": ["acme.example", "acme.test"], "email_verified": True, "org.teams": "ops"}
    corp = MockProvider(world, required_claims=required)
    good = {"hd": "acme.test", "email_verified": True, "org": {"teams": ["dev", "ops"]}}
    link(corp, "carla", "u-2")

    for change, reason in (
        ({"hd": ABSENT}, "'hd' is missing"),
        ({"hd": "evil-acme.example"}, "'hd' has another value"),
        ({"email_verified": False}, "'email_verified' has another value"),
        ({"org": {"teams": []}, "sub": "u-2"}, "'org.teams' has another value"),
    ):
        assert corp.sign_in(**good | change).status_code == 403
        assert reason in world.audit("server")[-1]["detail"]
    assert person(corp) is None and not world.sql("server", "SELECT id FROM sessions")
    assert corp.sign_in(**good).status_code == 200


@pytest.mark.parametrize("written", [{"hd": []}, {"hd": 7}, {"hd": ""}, {"a": {"b": "c"}}])
def test_a_requirement_that_means_nothing_is_a_configuration_error(world, written):
    with pytest.raises(ConfigError, match="required_claims"):
        MockProvider(world, required_claims=written)


@pytest.mark.both_databases
def test_a_person_is_linked_by_another_claim_and_links_by_subject_still_hold(world, corp):
    corp.configure(create_people=False, link_claim="oid")
    link(corp, "carla", "oid-carla")
    link(corp, "ana", "sub-ana")

    assert "Carla Ruiz" in corp.sign_in(sub="sub-carla", oid="oid-carla").text
    assert "Ana Torres" in corp.sign_in(sub="sub-ana", oid="oid-ana").text
    assert person(corp, "sub-carla").username == "carla"
    assert person(corp, "oid-ana").username == "ana"  # so a revision may name her by either
    assert "Ana Torres" in corp.sign_in(sub="sub-ana", oid="oid-carla").text
    assert "is linked to someone else" in warned(world)[-1]
    assert corp.sign_in(sub="sub-new", oid="oid-new").status_code == 403


def test_an_address_links_only_if_verified_and_does_not_pass_to_its_next_holder(world, corp):
    corp.configure(link_claim="email", trust_email=True)
    link(corp, "carla", "carla@corp.example")
    address = {"email": "carla@corp.example"}

    assert "Carla Ruiz" not in corp.sign_in(sub="typed-it-in", **address).text
    assert "Carla Ruiz" in corp.sign_in(sub="first", email_verified=True, **address).text
    assert corp.sign_in(sub="next", email_verified=True, **address).status_code == 403
    assert "has another account there" in last(world)[0]["reason"]


def test_userinfo_vouches_only_for_the_address_that_it_gives(world, corp):
    corp.configure(link_claim="email")
    link(corp, "carla", "carla@corp.example")

    for address, is_carla in (("eve@corp.example", False), ("Carla@corp.example", True)):
        corp.answers["userinfo"] = {"email": address, "email_verified": True}
        page = corp.sign_in(sub=address, email="carla@corp.example")
        assert ("Carla Ruiz" in page.text) == is_carla

    corp.answers["userinfo"] = {"email": "pat@corp.example", "email_verified": False}
    corp.sign_in(email_verified=True)
    assert person(corp).email is None


@pytest.mark.both_databases
def test_one_accounts_subject_is_never_taken_for_anothers_link_value(world, corp):
    corp.sign_in(sub="1042", **PAT)
    corp.configure(link_claim="staff_number")
    link(corp, "carla", "7")
    assert "Carla Ruiz" in corp.sign_in(sub="2001", staff_number="7").text

    for claims in ({"sub": "3001", "staff_number": "1042"}, {"sub": "7", "staff_number": "8"}):
        assert corp.sign_in(**claims).status_code == 403
        assert "has another account there" in last(world, claims["sub"])[0]["reason"]
    assert "Carla Ruiz" in corp.sign_in(sub="2001", staff_number="7").text


@pytest.mark.both_databases
def test_first_sign_ins_at_once_make_one_person(world, corp):
    corp.configure(link_claim="oid")
    claims = provider_claims.read(world.config.providers["corp"], {"sub": "u-1", "oid": "o"}, None)

    def work(tx):
        return federation.lock_identity_and_admit(tx, tx.config.providers["corp"], claims).id

    def admit():
        return world.run(world.server.transact("sign-in", AuditContext("test"), work))

    assert len(set(at_once(admit, admit, admit))) == len(last(world, "--limit", 9)) == 1


@pytest.mark.postgresql
def test_a_sign_in_that_meets_an_erasure_brings_nothing_back(world, corp):
    corp.sign_in(**PAT)
    with ThreadPoolExecutor() as pool:
        with world.operator() as tx:
            people.erase(tx, person(corp).id)
            page = pool.submit(corp.sign_in, **PAT | {"name": "Pat Souza"})
            until(world.waiting_for_locks)
        assert page.result().status_code == 403
    assert "Pat " not in world.everything_stored()


def test_the_command_gives_what_is_needed_to_link_a_refused_person(world, corp):
    corp.configure(create_people=False)
    subject, extra = "-x $(id) 'q'", {"oid": "o-1", "realm_access": {"roles": ["a"]}}
    page = corp.sign_in(sub=subject, name="Íris\x1b[2J", email="Iris@corp.example", **extra)
    reference = page.headers["X-Request-Id"]
    world.clock.advance(1)
    corp.sign_in(sub="someone-else")

    said = world.command("sign-ins", reference).stdout

    assert reference in page.text and "\x1b" not in said
    for fact in ("corp: refused", "linked to nobody", "oid = o-1", "realm_access.roles", "Íris"):
        assert fact in said
    for who in ("íris\x1b[2j", "iris@CORP.example"):
        assert [each["subject"] for each in last(world, who, "--provider", "corp")] == [subject]
    assert last(world, "nobody") == [] and len(last(world, "--limit", 5)) == 2
    assert "no provider called" in world.command("sign-ins", "--provider", "crop").output
    world.command(*shlex.split(said.splitlines()[-1].replace("USERNAME", "carla"))[1:])
    world.clock.advance(1)
    assert "Carla Ruiz" in corp.sign_in(sub=subject, groups=["buyers"]).text
    [shown] = last(world)
    assert (shown["outcome"], shown["linked_to"]) == ("signed in", "carla")
    assert shown["roles_granted"] == ["purchasing"]


@pytest.mark.both_databases
def test_erasing_a_person_erases_their_sign_ins_and_later_ones_are_not_kept(world, corp):
    corp.configure(create_people=False, link_claim="oid")
    accounts = [{"sub": "u-1"}, {"sub": "u-2", "oid": "o-2"}, {"email": "ana@acme.example"}]
    for claims in accounts:
        corp.sign_in(**{"sub": "u-3", "name": "Annie T", **claims})
    link(corp, "ana", "u-1")
    link(corp, "ana", "o-2")

    world.command("people", "erase", "ana", "--yes")

    assert last(world) == []
    corp.configure(create_people=True)
    for claims in accounts[:2]:
        assert corp.sign_in(name="Annie T", **claims).status_code == 403
    assert "Annie" not in world.everything_stored() and "erased" in last(world)[0]["reason"]


@pytest.mark.both_databases
def test_sign_ins_are_kept_in_a_bounded_number_for_a_bounded_time(world, corp, monkeypatch):
    monkeypatch.setattr(sign_ins, "MAX_KEPT", 2)
    for subject in ("a", "b", "c", "c"):
        world.clock.advance(1)
        corp.sign_in(sub=subject, groups=[f"{number:0300}" for number in range(250)])

    newest, older = last(world, "--limit", 2)

    assert (newest["subject"], older["subject"]) == ("c", "b") and not last(world, "a")
    assert [len(each) for each in newest["claims"]["groups"]] == [255] * 200
    world.clock.advance(sign_ins.KEPT_FOR + 3600)
    world.work()
    assert last(world) == []


def test_the_operator_is_led_from_a_first_sign_in_to_a_passkey(world, corp):
    too_soon = world.command("people", "invite", PAT["email"])
    assert "Nobody here has that" in too_soon.stderr and "sign in first" in too_soon.stderr

    corp.sign_in(**PAT, groups=["buyers"])
    assert "who has the role purchasing has one. Invite them" in world.command("check").output

    enrolled(world, "ana")
    assert "Invite them" not in world.command("check").output
