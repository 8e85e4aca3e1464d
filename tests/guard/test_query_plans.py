"""No statement of a request or of the worker goes through all that is stored."""

import re
from datetime import timedelta

import pytest
from sqlalchemy import event

from sayso.guard import Limit
from tests.support.adopter import adopt, execute
from tests.support.wire import ok, order_of

RUNNER = "catalog-feed"


@pytest.mark.sqlite
def test_each_statement_goes_by_a_key_or_through_what_is_open_or_recent(world, agent):
    """SQLite plans with no statistics, so these are also the plans for a million proposals."""
    plans = set()

    def explain(_db, cursor, sql, parameters, _context, is_many):
        if "sayso_" in sql and "sayso_version" not in sql and not is_many:
            steps = cursor.execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
            plans.add("; ".join(step[-1] for step in steps))

    def join():
        return agent.api("POST", "/purchase-proposals", json=order_of(), headers={"Prefer": "join"})

    listening = world.engines["api"], "before_cursor_execute", explain
    event.listen(*listening)
    world.callback(event.remove, *listening)  # the engine outlasts this test
    adopt(world, {"limits": [Limit(9, window=timedelta(days=1))]}, send=lambda run: None)
    purchase, _ = execute(agent)
    assert ok(join(), 201)["id"] == purchase.proposal["id"]
    adopt(world, {"executor": RUNNER})
    ok(agent.propose(), 201)
    for path in ("/purchase-proposals", "/purchase-proposals/queue"):
        ok(world.client(RUNNER).api("GET", path))
    world.work(after=10)

    scanned = {table for plan in plans for table in re.findall(r"SCAN (sayso_\w+)", plan)}
    # The first two stop at their first row, and the last has a row for each live process.
    assert scanned == {"sayso_replays", "sayso_audit_checkpoints", "sayso_replicas"}
    on_proposals = re.findall(r"SEARCH sayso_proposals .*?INDEX (\w+) \((.*?)\)", "\n".join(plans))
    assert {(name, key) for name, key in on_proposals if "autoindex" not in name} == {
        ("ix_sayso_proposals_check_at", "check_at<?"),
        ("ix_sayso_proposals_wish_hash", "wish_hash=?"),
        ("sayso_proposals_by_executor", "executor=? AND status=?"),  # those that are open
        ("sayso_proposals_by_executor", "executor=? AND status=? AND created_at>?"),
        ("sayso_proposals_by_turn", "executor=? AND tenant=?"),  # only the last
        ("sayso_proposals_queued", "executor=? AND tenant=? AND turn>? AND turn<?"),
    }
    assert not [plan for plan in plans if "proposals_wish_hash" in plan and "B-TREE" in plan]
