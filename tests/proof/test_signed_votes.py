"""What a passkey must have signed, and which of a receipt's votes need a signature."""

import json

import pytest

from authz_server.approvals import together
from sayso.formats import votes
from tests.proof.test_receipts_of_workflows import TOGETHER, fault_in
from tests.support import configs
from tests.support.adopter import adopt
from tests.support.approver import batch_of
from tests.support.authenticator import enrolled
from tests.support.receipts import written
from tests.support.wire import b64, corrupted


def test_a_true_signature_is_no_vote_for_another_issuer_or_in_another_form(world, agent):
    world.restart_server(TOGETHER)
    purchase, ana = agent.pending(1), enrolled(world, "ana")
    ana.approve_together(batch_of(purchase))
    evidence = written(world, purchase)["votes"][0]["passkey"]
    expected = votes.subject(*batch_of(purchase).popitem(), "approve")

    def counts(**changes):
        statement = evidence["statement"] | changes
        offer = {"nonce": "", "get": {"challenge": b64(votes.challenge(statement))}}
        response = json.loads(ana.passkey.answer(offer)["credential"])["response"]
        signed = evidence | response | {"statement": statement}
        return votes.is_signed(signed, expected, world.issuer, [evidence["public_key"]])

    assert counts() and counts(**expected)
    assert not counts(issuer=f"{world.issuer}/staging")  # which has the same origin
    assert not counts(approvals=evidence["statement"]["approvals"][0])
    for name in expected:
        assert not counts(**expected | {name: "other"}), name


def test_under_a_passkey_rule_a_yes_needs_a_signature_and_a_no_does_not(world, agent, verify):
    world.restart_server(TOGETHER)
    enrolled(world, "ana").approve(purchase := agent.pending(1))
    world.person("bruno").post(purchase, "revoke")
    document = written(world, purchase)
    assert verify(document).exit_code == 0
    yes, no = document["votes"]
    broken = yes["passkey"] | {"signature": corrupted("." + yes["passkey"]["signature"])[1:]}

    for cast in (
        [yes | {"counted": True, "method": "session", "passkey": None}, no],
        [yes | {"counted": False, "passkey": None}, no],
        [yes, no | {"passkey": broken}],
    ):
        assert "not signed by their passkey" in fault_in(world, document | {"votes": cast})


def test_a_vote_that_outlived_the_name_of_its_role_stays_in_format_1(world, agent):
    adopt(world)  # whose revisions are of format 1
    world.restart_server(configs.small_purchases(count=2))
    world.set_roles("ana", "purchasing", "buying")
    world.person("ana").post(purchase := agent.pending(1), "approve")
    world.restart_server(configs.small_purchases(role="buying"))
    assert agent.status(purchase)["votes"] == 1

    document = written(world, purchase)

    assert (document["approval"]["role"], document["votes"][0]["role"]) == ("buying", "purchasing")
    assert document["format"] == 1


def test_a_batch_may_fill_its_limit_and_a_tick_for_nothing_is_audited(world, agent):
    world.restart_server(configs.small_purchases(together=True))
    purchase = agent.pending(1)
    [stored] = world.sql("server", "SELECT document FROM revisions")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(together, "MAX_BYTES", len(stored["document"].encode()))
        result = world.person("ana").approve_together(batch_of(purchase) | {"ap-none": "1"})

    assert agent.state(purchase) == "approved"
    rows = world.audit("server", result.history[0])
    assert ("not_found", "in a batch") in [(it["outcome"], it["detail"]) for it in rows]
