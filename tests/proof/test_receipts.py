"""Receipts that verify offline, and guards that verify the votes themselves."""

import json
from copy import deepcopy

import pytest
from starlette.responses import JSONResponse

from authz_server.approvals import entitlement, lifecycle
from authz_server.directory import people
from sayso import ConfigError, Money, fingerprint
from sayso.errors import Invalid
from sayso.formats import receipt
from sayso.formats.keys import SigningKey
from sayso.guard import Draft, Person, Pinned
from tests.support import configs
from tests.support.adopter import adopt
from tests.support.authenticator import enrolled
from tests.support.interceptors import unreachable
from tests.support.receipts import pin, signed_anew, written
from tests.support.wire import ok, part_of, problem, sign


@pytest.fixture
def large(world, agent):
    """Executed, with two passkeys' votes."""
    purchase = agent.pending(65)
    for name in ("ana", "bruno"):
        enrolled(world, name).approve(purchase)
    ok(agent.execute(purchase.proposal, ok(agent.poll(purchase.request))["access_token"]), 201)
    return purchase


def downloaded(world, purchase, by="ana"):
    return world.person(by).http.get(f"{purchase.uri}/receipt")


def holder(key, tenant="acme"):
    return {"tenant": tenant, "identities": [], "keys": [key]}


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, name))
    else:
        yield path


def changed(document, path, value):
    inner = copy = deepcopy(document)
    for name in path[:-1]:
        inner = inner[name]
    inner[path[-1]] = value(inner[path[-1]])
    return copy


@pytest.mark.both_databases
def test_it_says_who_approved_what_and_what_ran_with_every_server_gone(world, large, verify):
    from_command = written(world, large)
    from_page = ok(downloaded(world, large))
    world.sites["server"].app = world.sites["api"].app = None

    said = verify(from_page).stdout

    assert verify(from_command).exit_code == 0
    for words in (
        "Buy 65 × Shipping box",
        "20,280.00 MXN",
        "Bruno Díaz (bruno) approved",
        "was carried out",
    ):
        assert words in said


def test_changing_any_value_fails_it(world, large):
    document = ok(downloaded(world, large))
    keys = world.config.verifying_keys, world.config.resource_keys
    assert receipt.verify(json.dumps(document).encode(), *keys)

    for path in leaves(document):
        edited = changed(
            document, path, lambda it: f"{it}0" if isinstance(it, str) else (it or 0) + 1
        )
        with pytest.raises(Invalid):
            receipt.verify(json.dumps(edited).encode(), *keys)


def test_even_the_server_cannot_sign_a_receipt_for_what_did_not_happen(
    world, large, verify, tmp_path
):
    document = ok(downloaded(world, large))
    pins = pin(world, tmp_path)
    cheaper = changed(document, ("revision", "title"), lambda _: "Buy a pencil")
    approval, (first, second) = document["approval"], document["votes"]
    unvoted, unclaimed = document | {"votes": []}, {"claim": None, "reports": []}

    for lie, cause in [
        (cheaper, "does not have the fingerprint"),
        (
            cheaper | {"fingerprint": fingerprint(cheaper["revision"])},
            "not the one that the API signed",
        ),
        (document | {"signed_revision": None}, "signature of the revision is missing"),
        (
            changed(document, ("approval", "id"), lambda _: "ap-other"),
            "not signed by their passkey",
        ),
        (changed(document, ("votes", 0, "passkey"), lambda _: None), "not signed by their passkey"),
        (unvoted | {"approval": approval | {"stopped": True}}, "fewer votes"),
        (unvoted | unclaimed | {"approval": approval | {"state": "approved"}}, "fewer votes"),
        (changed(document, ("votes", 0, "counted"), lambda _: False), "fewer votes"),
        (document | {"votes": [first, first | {"person": second["person"]}]}, "fewer votes"),
        (document | {"approval": approval | {"role": None}}, "alone can vote"),
        (document | {"claim": None, "approval": approval | {"state": "expired"}}, "never claimed"),
        (document | {"votes": document["votes"][:1] * 2}, "fewer votes"),
        (
            changed(
                document,
                ("votes",),
                lambda it: [it[0], changed(it[0], ("person", "id"), lambda _: "x")],
            ),
            "fewer votes",
        ),
        (document | {"reports": []}, "the API's own word"),
    ]:
        refused = verify(signed_anew(world, lie), "--passkeys", pins)
        assert (refused.exit_code, cause in refused.stdout) == (3, True), refused.stdout
    assert "pinned passkey" in verify(document, "--passkeys", pins).stdout


def test_it_still_verifies_after_the_keys_have_been_rotated(world, agent, verify, tmp_path):
    purchase = agent.bought()
    before, new = ok(downloaded(world, purchase)), SigningKey.generate()
    world.work()
    (tmp_path / "new.jwk").write_text(json.dumps(new.private_jwk))
    world.restart_server(
        signing_keys=[str(tmp_path / "new.jwk")], retired_keys=["keys/server.pub.jwk"]
    )
    world.clock.advance(400 * 86400)
    (both := tmp_path / "keys.json").write_text(
        json.dumps({"keys": [new.public_jwk, world.folder.key("server").public_jwk]})
    )
    after = written(world, purchase)
    world.work()

    assert [verify(each, server_key=both).exit_code for each in (before, after)] == [0, 0]
    assert verify(after).exit_code == 3
    assert world.command("audit", "verify").exit_code == 0


def test_a_receipt_is_for_its_approvers_and_its_tenants_auditors(world, agent, verify):
    purchase = agent.pending()
    world.person("ana").decide(purchase.uri, "deny")
    assert downloaded(world, purchase, "carla").status_code == 404
    for name in ("carla", "gil"):
        world.set_roles(name, "auditor")

    assert "(ana) denied it" in verify(ok(downloaded(world, purchase, "carla"))).stdout
    assert downloaded(world, purchase, "gil").status_code == 404
    for not_one in ([], {"format": 2}, "text"):
        assert verify(not_one).exit_code == 3


def test_a_receipt_is_of_format_2_only_if_it_needs_to_be(world, agent, verify):
    adopt(world)  # whose revisions are of format 1
    silent, denied, discussed = agent.approved(), agent.pending(), agent.pending()
    world.person("ana").post(denied, "deny", comment="No.")
    passkey = enrolled(world, "ana")
    signed = passkey.sign_vote(discussed)
    world.person("ana").post(discussed, "approve", comment="Yes.\nValid.", **signed)
    world.person("bruno").post(discussed, "deny", comment="Too late?")

    receipts = [written(world, each) for each in (silent, denied, discussed)]
    said = [verify(each).stdout for each in receipts]

    assert [each["format"] for each in receipts] == [1, 1, 2]
    assert "comment" not in receipts[1]["votes"][0] and 'wrote: "No."' in said[1]
    comments = {each["decision"]: each["comment"] for each in receipts[2]["votes"]}
    assert comments == {"approve": "Yes.\nValid.", "deny": "Too late?"}
    assert 'they wrote: "Yes.\\nValid."' in said[2] and "A passkey signed it" in said[2]
    assert verify(changed(receipts[2], ("votes", 0, "comment"), str.upper)).exit_code == 3


def test_the_receipt_of_the_largest_revision_verifies(world, agent):
    # Indenting multiplies a deep list, and ASCII spells this character in six bytes.
    terms = {"rows": [0] * 20_000, "text": "\x7f" * 1_000_000}
    for _ in range(29):
        terms = {"in": terms}
    draft = Draft(title="Large", summary={"total": Money.parse("5.00 MXN")}, terms=terms)
    adopt(world, describe=lambda *_: draft)

    text = downloaded(world, agent.pending()).content

    verified = receipt.verify(text, world.config.verifying_keys, world.config.resource_keys)
    assert (verified.receipt.format, verified.revision.terms) == (2, terms)
    assert len(text) < 7.5 * 1024 * 1024


def test_the_verifier_says_how_many_votes_it_takes(world, large, verify):
    document = written(world, large)
    lowered = {
        "votes": document["votes"][:1],
        "approval": document["approval"] | {"votes_needed": 1},
    }

    assert verify(document, "--votes=2").exit_code == 0
    assert "1 of 2" in verify(signed_anew(world, document | lowered), "--votes=2").stdout


@pytest.mark.both_databases
def test_a_receipt_names_the_rule_and_the_voters_of_the_first_claim(world, agent, verify):
    purchase = agent.redeemed()
    with world.intercepting("server", "/oauth/report", unreachable):
        ok(agent.execute(purchase.proposal, purchase.token), 201)
        before = written(world, purchase)
    world.restart_server(configs.large_above("1.00 MXN"))
    world.disable("ana")
    with world.operator() as tx:
        entitlement.revoke_unless_entitled(
            tx, lifecycle.lock_expire_or_revoke(tx, purchase.request["approval_id"])
        )

    after = written(world, purchase)

    assert after["approval"] == before["approval"] | {"stopped": True}
    assert "(ana) approved it" in verify(after).stdout


def test_a_vote_that_stopped_counting_is_not_told_as_an_approval(world, agent, verify, tmp_path):
    world.set_roles("carla", "purchasing")
    ana, bruno, carla = (enrolled(world, name) for name in ("ana", "bruno", "carla"))
    purchase, lapsed = agent.pending(65), agent.approved(1)
    ana.approve(purchase)
    world.disable("ana")
    for passkey in (bruno, carla):
        passkey.approve(purchase)
    ok(agent.execute(purchase.proposal, ok(agent.poll(purchase.request))["access_token"]), 201)

    said = verify(written(world, purchase), "--passkeys", pin(world, tmp_path)).stdout

    assert (said.count("approved it"), said.count("had stopped counting")) == (2, 1)
    assert "the approval was revoked" in verify(written(world, lapsed)).stdout


def test_an_expired_approvals_receipt_omits_the_outcome_of_a_later_approval(world, agent, verify):
    first = agent.pending()
    world.sql("server", "UPDATE approvals SET deadline = 1")
    again = ok(agent.ask(first.proposal))
    world.person("ana").decide(again["approval_uri"], "approve")
    ok(agent.execute(first.proposal, ok(agent.poll(again))["access_token"]), 201)
    world.work()

    said = verify(written(world, first)).stdout

    assert "the approval was expired" in said and "carried out" not in said


def test_pins_name_a_voter_by_their_key(world, agent, large, verify, tmp_path):
    def said(purchase, pins):
        return verify(written(world, purchase), "--passkeys", pins).stdout

    assert "another tenant" in said(large, pin(world, tmp_path, tenant="globex"))
    assert "is not pinned" in said(large, pin(world, tmp_path, keys=[]))
    pins = pin(world, tmp_path)
    assert "was given by session" in said(agent.approved(1), pins)
    world.command("people", "erase", "bruno", "--yes")
    assert "  bruno approved it" in said(large, pins)


@pytest.mark.parametrize(
    ("bruno_is", "status"), [("a voter", 201), ("foreign", 403), ("asking", 403)]
)
def test_a_pinned_guard_counts_old_votes_but_not_another_tenants_or_the_requesters(
    world, agent, tmp_path, bruno_is, status
):
    world.restart_server(configs.large_above("1.00 MXN"))
    ana, bruno = (enrolled(world, name) for name in ("ana", "bruno"))
    if bruno_is == "asking":
        with world.operator() as tx:
            people.link(tx, people.by_username(tx, "bruno").id, "https://idp.example", "b")
    pins = pin(world, tmp_path, tenant="globex" if bruno_is == "foreign" else "acme")
    world.sql("server", "DELETE FROM identities")  # so that the server counts him
    settings = {"identify": lambda *_: Person(iss="https://idp.example", sub="b", session="1")}
    adopt(world, {"pinned": Pinned(pins, votes=lambda _: 2)}, settings)
    purchase = agent.pending()
    ana.approve(purchase)
    world.clock.advance(601)  # past the expiry in the statement that she signed
    bruno.approve(purchase)

    answer = agent.execute(purchase.proposal, ok(agent.poll(purchase.request))["access_token"])

    assert answer.status_code == status
    assert status == 201 or problem(answer) == (403, "votes-not-verified")


def test_a_server_with_the_real_key_that_grants_every_claim_cannot_make_a_pinned_guard_act(
    world, agent, tmp_path
):
    world.restart_server(configs.large_above("1.00 MXN"))
    world.set_roles("carla", "purchasing")
    ana, bruno = (enrolled(world, name) for name in ("ana", "bruno"))
    pins = pin(world, tmp_path)
    carla = enrolled(world, "carla")  # as the server's new owner could
    adopt(world, {"pinned": Pinned(pins, votes=2)})
    honest, target = agent.pending(), agent.pending()
    for passkey, purchase in ((ana, honest), (bruno, honest), (ana, target), (carla, target)):
        passkey.approve(purchase)
    world.person("bruno").post(target, "revoke", **bruno.sign_vote(target, "revoke"))
    rows = world.sql("server", "SELECT evidence FROM votes ORDER BY cast_at")
    *elsewhere, anas, carlas, revocation = (
        it if isinstance(it, dict) else json.loads(it) for it in (row["evidence"] for row in rows)
    )
    real_token = ok(agent.poll(honest.request))["access_token"]
    details = {
        name: it
        for name, it in target.proposal["authorization_details"][0].items()
        if name != "signed_revision"
    }

    for approval, votes in [
        (target, None),
        (target, [anas, anas]),
        (target, [anas, carlas]),
        (target, [anas, carlas | {"public_key": elsewhere[1]["public_key"]}]),
        (target, [anas, revocation]),
        (target, [anas, elsewhere[1] | {"statement": anas["statement"]}]),
        (honest, elsewhere),
        (target, [7, "x", {}]),
    ]:
        claims = part_of(real_token) | {
            "authorization_details": [details],
            "approval_id": approval.request["approval_id"],
        }
        forged = sign(world.key("server"), part_of(real_token, 0), claims)
        granted = JSONResponse(
            {"active": True, "fingerprint": details["fingerprint"], "votes": votes}
        )
        with world.intercepting(
            "server", "/oauth/claim", lambda _, *request, granted=granted: granted(*request)
        ):
            assert problem(agent.execute(target.proposal, forged)) == (403, "votes-not-verified")

    assert world.nothing_was_bought()
    ok(agent.execute(honest.proposal, real_token), 201)


@pytest.mark.parametrize(
    ("passkeys", "cause"),
    [
        ({"a": holder("k"), "b": holder("k")}, "two people"),
        ({"a": holder("k"), "b": holder("l", "globex")}, "from 1 to the 1"),
        ({"a": "k"}, "does not hold"),
    ],
)
def test_an_unusable_file_of_pinned_passkeys_is_refused(tmp_path, passkeys, cause):
    (file := tmp_path / "pins.json").write_text(json.dumps({"format": 1, "passkeys": passkeys}))

    with pytest.raises(ConfigError, match=cause):
        Pinned(file, votes=2)
