"""What the server answers, logs and audits when a transaction is refused or fails."""

import pytest
from sqlalchemy import text

from authz_server.approvals import recipients
from tests.support.approver import batch_of
from tests.support.configs import prompts_per_minute
from tests.support.wire import error, ok


def audited(world, response):
    rows = world.audit("server", response)
    return [(row["outcome"], row["approval_id"]) for row in rows]


def test_a_refused_ask_is_audited_with_no_approval(world, agent):
    world.restart_server(prompts_per_minute(1))
    withdrawn, one_too_many = ok(agent.propose(1), 201), ok(agent.propose(2), 201)
    ok(agent.api("DELETE", f"/purchase-proposals/{withdrawn['id']}"))
    world.work()

    assert audited(world, agent.ask(withdrawn)) == [("access_denied", None)]
    agent.pending(3)
    assert audited(world, agent.ask(one_too_many)) == [("too_many_requests", None)]


@pytest.mark.both_databases
def test_a_mistake_in_sql_is_a_500_with_a_traceback_and_names_nothing_rolled_back(
    world, agent, monkeypatch, caplog
):
    monkeypatch.setattr(
        recipients, "announce", lambda tx, *_: tx.db.execute(text("SELECT misspelt"))
    )

    response = agent.ask(ok(agent.propose(), 201))

    assert error(response) == (500, "server_error")
    assert "Traceback" in caplog.text and "misspelt" in caplog.text
    assert (audited(world, response), world.prompts()) == ([("server_error", None)], 0)


@pytest.mark.both_databases
def test_an_outage_is_a_503_logged_with_its_cause(world, agent, database, monkeypatch, caplog):
    statement, cause = {
        "sqlite": ("PRAGMA query_only = ON", "readonly database"),
        "postgresql": ("SET TRANSACTION READ ONLY", "read-only transaction"),
    }[database]
    monkeypatch.setattr(recipients, "announce", lambda tx, *_: tx.db.execute(text(statement)))

    response = agent.ask(ok(agent.propose(), 201))

    assert error(response) == (503, "temporarily_unavailable")
    assert cause in caplog.text and "Traceback" not in caplog.text
    assert world.prompts() == 0


@pytest.mark.both_databases
def test_the_row_of_a_refused_vote_names_its_approval_however_early_it_is_refused(world, agent):
    purchase, ana = agent.pending(), world.person("ana").not_following()
    faults = ({"credential": "{}"}, {"password": "wrong"}, {"comment": "x" * 1001})

    refusals = [ana.post(purchase, "approve", **each) for each in faults]
    refusals.append(world.person("carla").not_following().approve_together(batch_of(purchase)))

    named = [[row["approval_id"] for row in world.audit("server", each)] for each in refusals]
    assert named == [[purchase.request["approval_id"]]] * 4
