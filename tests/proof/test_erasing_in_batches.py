"""`sayso audit erase` takes a batch at a time, so that a server on SQLite goes on serving."""

import tracemalloc

import pytest

from authz_server.approvals import retention
from sayso.guard.core import retention as guard_retention
from sayso.storage import sealing

pytestmark = pytest.mark.both_databases


def test_the_log_verifies_between_the_batches_of_an_erasure(world, agent, monkeypatch):
    def with_text():
        return sum(row["salt"] is not None for row in world.audit("server"))

    def erase(*options):
        key = world.folder.path / "keys/distributor.jwk"
        return world.command("audit", "erase", "--yes", "--guard-key", key, *options)

    def stop_after_one_batch(db, log, erasure, after):
        if after == 2:
            raise KeyboardInterrupt
        erase_text(db, log, erasure, after)

    world.sql("server", "DELETE FROM audit")
    world.clock.offset = -2 * 86400
    for number in range(5):
        with world.operator() as tx:
            tx.audit("person", "linked", f"text {number}")
    world.run(world.server.seal())
    erase_text = sealing.erase_text
    monkeypatch.setattr(sealing, "BATCH", 2)

    with monkeypatch.context() as patch:
        patch.setattr(sealing, "erase_text", stop_after_one_batch)
        erase("--older-than=1d")
    assert (with_text(), world.command("audit", "verify").exit_code) == (3, 0)

    assert erase("--older-than=1d").exit_code == 0
    assert (with_text(), world.command("audit", "verify").exit_code) == (0, 0)


def test_each_batch_goes_on_from_the_one_before_and_none_is_left_out(world, agent, monkeypatch):
    world.clock.offset = -9 * 86400
    for quantity in range(1, 6):
        agent.pending(quantity)
    world.work(after=2 * 86400)
    for module in (retention, guard_retention):
        monkeypatch.setattr(module, "BATCH", 2)
    key = world.folder.path / "keys/distributor.jwk"

    world.command("audit", "erase", "--yes", "--guard-key", key, "--older-than=1d")

    for part, table in (("server", "revisions"), ("api", "sayso_revisions")):
        rows = world.sql(part, f"SELECT document FROM {table}")
        assert ["(erased)" in each["document"] for each in rows] == [True] * 5


def test_a_batch_is_not_held_in_memory_at_once(world, agent):
    for quantity in range(1, 9):
        agent.pending(quantity)
    world.sql("server", "UPDATE revisions SET signed = :large", large="x" * 2**20)

    with world.operator() as tx:
        tracemalloc.start()
        try:
            erased = retention.erase_batch(tx, before=tx.now + 365 * 86400)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()

    assert len(erased) == 8 and peak < 4 * 2**20
