"""Which earlier request answers a local type's ask, and which ones have nothing to do with it."""

import pytest

from authz_server.approvals.local_asking import Statement
from tests.support import configs
from tests.support.local import LocalClient, local_type, statement
from tests.support.wire import error, ok

HOUR = 3600


@pytest.fixture
def ci(world):
    world.restart_server(local_type(decide_within="3h"), configs.prompts_per_minute(1000))
    return LocalClient(world)


def reason(response):
    return response.json().get("reason")


def sent_back(ci, command, **options):
    action = ci.pending(statement(command), **options)
    ci.world.person("ana").post(action, "changes", comment="Less")
    return action.proposal["id"]


def test_with_no_key_an_open_request_is_joined_at_any_age_but_never_one_with_a_key(world, ci):
    keyed, keyless = ci.pending(key="job"), ci.pending()
    assert keyless.uri != keyed.uri

    world.clock.advance(2 * HOUR)
    assert ci.pending().uri == keyless.uri

    world.work(after=2 * HOUR)  # it expires
    world.clock.advance(HOUR + 1)
    assert ci.pending().proposal["id"] != keyless.proposal["id"]


def test_a_no_that_came_too_late_does_not_answer_the_next_call(world, ci):
    world.person("ana").post(used := ci.claimed(), "revoke")

    assert ci.pending().uri != used.uri


def test_a_correction_cannot_ask_again_for_what_was_refused(world, ci):
    world.person("ana").post(denied := ci.pending(statement("rm")), "deny")
    mine, _ = sent_back(ci, "ls"), sent_back(ci, "id")

    assert reason(ci.states(statement("rm"), revises=denied.proposal["id"])) == "denied"
    for command in ("rm", "id"):
        assert reason(ci.states(statement(command), revises=mine)) == "denied"
    assert world.prompts() == 3


def test_a_correction_continues_only_the_proposal_that_it_names_in_its_tenant(world, ci):
    first, second = sent_back(ci, "ls"), sent_back(ci, "id")

    assert reason(ci.states(revises="pr-none")) == "changes_not_requested"
    assert ci.pending(revises=first).proposal["id"] == first
    assert reason(ci.states(statement("id"))) == "denied", "nothing has corrected this one"
    world.restart_server(configs.restock_agent(tenant="globex"))
    assert reason(ci.states(statement("pwd"), revises=second)) == "changes_not_requested"


@pytest.mark.parametrize("by", ["revises", "series"])
def test_a_correction_does_not_renew_an_expired_request_that_said_the_same(world, ci, by):
    ci.pending(statement("ls"))
    world.work(after=3 * HOUR + 1)
    earlier = sent_back(ci, "rm", series="s")

    corrected = ci.pending(statement("ls"), **{by: earlier if by == "revises" else "s"})

    assert corrected.proposal["id"] == earlier


def test_calls_that_name_no_series_do_not_correct_one_another(ci):
    assert sent_back(ci, "ls") != ci.pending().proposal["id"]


def test_a_series_that_lapses_while_its_correction_is_written_asks_nobody(world, ci, monkeypatch):
    sent_back(ci, "ls", series="s")
    world.clock.advance(HOUR - 10)
    write = Statement.at

    def slowly(stated, place):
        world.clock.advance(11)
        return write(stated, place)

    monkeypatch.setattr(Statement, "at", slowly)

    assert error(ci.states(series="s")) == (503, "temporarily_unavailable")
    assert world.prompts() == 1


def test_a_claim_that_names_no_time_has_an_hour_for_its_report(world, ci):
    world.clock.freeze()
    ok(ci.claim(action := ci.redeemed()))

    world.clock.advance(HOUR - 1)
    assert ci.state(action) == "claimed"
    world.clock.advance(1)
    assert ci.state(action) == "unconfirmed"
