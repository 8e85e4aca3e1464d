"""The chain, and the commands and the page that read it."""

import csv
import io
import json
import time
from dataclasses import replace
from functools import partial

import pytest

from authz_server.admin import audit_export, audit_logs
from sayso.clock import to_rfc3339
from sayso.formats.keys import SigningKey
from sayso.storage import chain, sealing, verifying
from tests.support.threads import at_once
from tests.support.wire import ok, problem

TABLES = {"server": "audit", "api": "sayso_audit"}


@pytest.fixture
def sealed(world, agent):
    """Two purchases, under two checkpoints in each log."""
    for quantity in (1, 2):
        purchase = agent.bought(quantity)
        world.work()
    return purchase


def fault(world, part, *options):
    verified = world.command("audit", "verify", "--json", *options)
    result = json.loads(verified.stdout)[part]
    assert verified.exit_code == (0 if result["intact"] else 3)
    return result.get("fault")


def erase(world, older_than, key="distributor"):
    file = world.folder.path / f"keys/{key}.jwk"
    return world.command("audit", "erase", "--yes", "--older-than", older_than, "--guard-key", file)


def blank(world):
    world.sql("api", "UPDATE sayso_audit SET detail = NULL, idempotency_key = NULL, salt = NULL")


def rehash(world, part):
    """As someone who knows the format would, after an edit."""
    with world.engines[part].connect() as db:
        rows = db.exec_driver_sql(f"SELECT * FROM {TABLES[part]} ORDER BY position").all()
    hashed = chain.START
    for row in rows:
        hashed = chain.row_hash(hashed, row.position, row, row.text_hash)
        world.sql(
            part, f"UPDATE {TABLES[part]} SET hash = :hash WHERE id = :id", hash=hashed, id=row.id
        )


@pytest.mark.parametrize("part", TABLES)
@pytest.mark.both_databases
def test_verify_names_the_first_edited_removed_or_reordered_row(world, sealed, part):
    def edit(statement):
        world.sql(part, statement.replace("LOG", TABLES[part]))

    ids = {row["position"]: row["id"] for row in world.audit(part)}
    assert fault(world, part) is None

    # Each is earlier than the one before, and so is then the first.
    edit("UPDATE LOG SET detail = 'nothing to see' WHERE position = 6")
    assert fault(world, part) == f"Row {ids[6]}, at position 6, was edited."
    edit("UPDATE LOG SET outcome = 'denied' WHERE position = 5")
    assert fault(world, part) == f"Row {ids[5]}, at position 5, was edited."
    for old, new in ((3, 0), (4, 3), (0, 4)):
        edit(f"UPDATE LOG SET position = {new} WHERE position = {old}")
    assert (
        fault(world, part)
        == f"Row {ids[4]}, at position 3, was reordered: row {ids[3]} belongs there."
    )
    edit("DELETE FROM LOG WHERE position = 2")
    assert fault(world, part) == "The row at position 2 was removed."


def test_recomputing_the_hashes_does_not_hide_an_edit(world, sealed):
    world.sql("api", "UPDATE sayso_audit SET client_id = 'other-agent' WHERE position = 2")
    rehash(world, "api")
    assert "positions 1 to 3 was edited" in fault(world, "api")

    world.sql("api", "DELETE FROM sayso_audit_checkpoints")
    assert "checkpoint of the rows from position 1 on was removed" in fault(world, "api")


def test_the_sealer_cannot_be_made_to_vouch_for_a_rewritten_log(world, agent, sealed):
    world.sql("api", "UPDATE sayso_audit SET client_id = 'other-agent' WHERE position = 2")
    rehash(world, "api")
    last = world.audit("api")[-1]
    forged = chain.Checkpoint("x", last["position"], last["hash"], chain.START, 0).sign(
        SigningKey.generate()
    )
    world.sql("api", "DELETE FROM sayso_audit_checkpoints")
    world.sql(
        "api",
        "INSERT INTO sayso_audit_checkpoints (position, signed) VALUES (:at, :it)",
        at=last["position"],
        it=forged,
    )
    ok(agent.propose(1), 201)
    world.work()

    assert "not signed by the expected key" in fault(world, "api")
    world.sql("api", "DELETE FROM sayso_audit_checkpoints WHERE signed = :it", it=forged)
    assert "was removed or replaced" in fault(world, "api")


def test_an_earlier_checkpoint_reveals_a_truncated_log(world, agent, sealed, tmp_path):
    (kept := tmp_path / "kept").write_text(
        world.command("audit", "checkpoint").stdout, newline="\r\n"
    )
    assert fault(world, "api", "--checkpoint", kept) is None
    for table in ("sayso_audit", "sayso_audit_checkpoints"):
        world.sql("api", f"DELETE FROM {table} WHERE position > 3")

    assert fault(world, "api") is None
    assert "The tail was cut" in fault(world, "api", "--checkpoint", kept)
    agent.bought(3)
    world.work()
    assert "not the one in your checkpoint" in fault(world, "api", "--checkpoint", kept)


def test_verify_says_what_it_cannot_see_without_a_checkpoint(world, agent, tmp_path):
    world.clock.advance(-600)
    agent.bought(1)
    world.work()
    (kept := tmp_path / "kept").write_text(world.command("audit", "checkpoint").stdout)
    assert "rewritten" not in world.command("audit", "verify", "--checkpoint", kept).stdout

    world.sql("api", "UPDATE sayso_audit SET client_id = 'other-agent', position = NULL")
    world.sql("api", "DELETE FROM sayso_audit_checkpoints")
    assert "3 of those are over 5 minutes old" in world.command("audit", "verify").stdout
    world.work()

    assert world.command("audit", "verify").stdout.count("rewritten whole and sealed again") == 2
    assert "not the one in your checkpoint" in fault(world, "api", "--checkpoint", kept)


@pytest.mark.both_databases
def test_a_second_row_at_a_sealed_position_is_seen(world, sealed, monkeypatch):
    monkeypatch.setattr(verifying, "PAGE", 3)
    world.sql("api", "DROP INDEX ix_sayso_audit_position")
    try:
        for position in (3, 6, -(2**63)):  # the end of a page, of the log, and before its start
            row = f"(at, event, outcome, position) VALUES (1, 'vote', 'forged', {position})"
            world.sql("api", f"INSERT INTO sayso_audit {row}")
            assert fault(world, "api")
            world.sql("api", "DELETE FROM sayso_audit WHERE outcome = 'forged'")
    finally:  # the tables outlive the test
        world.sql("api", "DELETE FROM sayso_audit")
        world.sql("api", "CREATE UNIQUE INDEX ix_sayso_audit_position ON sayso_audit (position)")


@pytest.mark.sqlite
def test_a_value_of_any_type_in_any_column_is_a_fault_and_no_crash(world, sealed):
    log = audit_logs.of_api(world.urls["api"], world.config.resource_keys)
    tables = (log.audit.table, log.audit.checkpoints)
    columns = [each for table in tables for each in table.c if each.name != "id"]

    with log.engine.connect() as db:
        for column in columns:
            for value in ("'x'", "x'41'", "CAST(x'ff' AS TEXT)", "6.5", "9e999"):
                if (column.table, column.name, value) == (tables[1], "position", "6.5"):
                    continue  # it only orders them: what counts is the position that was signed
                edit = f"UPDATE {column.table} SET {column.name} = {value} WHERE position = 6"
                db.exec_driver_sql(edit)
                with pytest.raises(verifying.Broken):
                    verifying.verify(db, log.audit, log.keys, now=0)
                db.rollback()
    log.engine.dispose()

    world.sql("api", "INSERT INTO sayso_audit_checkpoints (position, signed) VALUES ('x', '')")
    assert "A checkpoint was added" in fault(world, "api")
    world.sql(
        "api", "INSERT INTO sayso_audit (at, event, outcome, position) VALUES (1, '', '', 'x')"
    )
    assert "A row was added" in fault(world, "api")
    world.sql("api", "UPDATE sayso_audit SET client_id = CAST(x'ff' AS TEXT) WHERE position = 2")
    assert "at position 2, was edited" in fault(world, "api")


@pytest.mark.both_databases
def test_sealers_and_writers_run_side_by_side(world, agent, monkeypatch):
    monkeypatch.setattr(sealing, "BATCH", 3)
    writers = [partial(agent.propose, 1)] * 10
    sealers = [
        lambda: world.run(world.server.seal()),
        lambda: world.run(world.guard.work_once()),
    ] * 3

    at_once(*writers, *sealers)
    world.work()

    assert world.command("audit", "verify").stdout.count("intact.") == 2
    assert all(row["position"] for part in TABLES for row in world.audit(part))


@pytest.mark.both_databases
def test_any_id_of_an_action_leads_to_its_whole_story(world, agent, sealed):
    refused = world.client("other-agent").execute(sealed.proposal, sealed.token)
    ids = [sealed.proposal["id"], sealed.proposal["fingerprint"], sealed.request["approval_id"]]
    ids += [sealed.execution["id"], refused.headers["X-Request-Id"]]

    [story] = {world.command("audit", "trace", each).stdout for each in ids}

    told = [line[22:].split() for line in story.splitlines()[1:]]
    assert [
        words[:4] for words in told if words[2] in ("proposal:", "vote:", "purchase.execute:")
    ] == [
        ["api", "restock-agent", "proposal:", "proposed"],
        ["server", "ana", "vote:", "approve"],
        ["api", "restock-agent", "purchase.execute:", "invalid-token"],
    ]
    assert world.command("audit", "trace", "nothing").exit_code == 1


@pytest.mark.both_databases
def test_an_export_is_whole_and_no_cell_is_a_formula(world, agent):
    for key in ('"=1+1"', '" @SUM(1)"', '"a;=1+1"'):
        ok(agent.propose(1, key=key), 201)

    lines = [json.loads(each) for each in world.command("audit", "export").stdout.splitlines()]
    table = list(
        csv.DictReader(io.StringIO(world.command("audit", "export", "--format=csv").stdout))
    )

    assert len(lines) == len(table) == len(world.audit("server")) + len(world.audit("api"))
    assert [row["idempotency_key"] for row in lines[-3:]] == ["=1+1", " @SUM(1)", "a;=1+1"]
    assert [row["idempotency_key"] for row in table[-3:]] == ["'=1+1", "' @SUM(1)", "a;'=1+1"]
    assert world.command("audit", "export", "--since=2200-01-01").stdout == ""


def test_no_cell_is_a_formula_for_a_spreadsheet_that_splits_at_semicolons():
    out = io.StringIO()
    audit_export.write_csv([{"at": 0, "title": 'a;"=1+1;'}], out, ["at", "title"])

    _, cells = csv.reader(io.StringIO(out.getvalue(), newline=""), delimiter=";")

    assert cells[1] == '\'""=1+1'


@pytest.mark.both_databases
def test_retention_erases_content_and_people_and_the_chain_still_verifies(world, agent):
    world.clock.advance(-3 * 86400)
    proposal = ok(agent.propose(1, reason="Private words", key="private-key"), 201)
    request = ok(agent.ask(proposal, binding_message="Private words"))
    world.person("bruno").decide(request["approval_uri"], "deny", "Private words")
    world.work(after=10)
    world.work(after=3 * 86400 - 10)
    recent = agent.pending(2)

    assert erase(world, "1d").stdout.count("of 1 actions") == 2
    assert world.command("people", "erase", "bruno", "--yes").exit_code == 0
    world.work()

    assert not [
        word for word in ("rivate", "Buy 1 ", "bruno", "Bruno") if word in world.everything_stored()
    ]
    assert world.command("audit", "verify").stdout.count("had their text erased") == 2
    assert ok(agent.read(proposal))["fingerprint"] == proposal["fingerprint"]
    assert "(erased)" in world.person("ana").http.get(request["approval_uri"]).text
    assert "has been erased" in world.command("approvals", "receipt", request["approval_id"]).output
    assert ok(agent.read(recent.proposal))["terms"] == recent.proposal["terms"]
    blank(world)
    assert "was edited" in fault(world, "api")  # that is more than retention allowed


def test_text_may_be_missing_only_where_the_logs_key_has_signed_for_it(world, sealed):
    last, key = world.audit("api")[-1], world.folder.key("distributor")
    soon = int(time.time()) + 60
    whole = chain.Erasure(last["position"], last["hash"], soon, soon)
    blank(world)

    def fault_given(signed):
        columns = "at, event, outcome, object_id, credential"
        values = "1, 'retention', 'erased', '2999-01-01T00:00:00Z', :signed"
        world.sql("api", f"INSERT INTO sayso_audit ({columns}) VALUES ({values})", signed=signed)
        return fault(world, "api")

    for signed in (
        None,
        whole.sign(world.config.signing_key),
        replace(whole, at=soon - 1).sign(key),
        replace(whole, hash=chain.START).sign(key),  # of another log
        replace(whole, position=3, hash=world.audit("api")[2]["hash"]).sign(key),
    ):
        assert "no signed erasure covers it" in fault_given(signed)
    assert fault_given(whole.sign(key)) is None
    assert f"from before {to_rfc3339(soon)} have had" in world.command("audit", "verify").stdout


def test_nothing_is_erased_without_the_guards_key_or_a_duration_that_can_be(world, sealed):
    stored = world.everything_stored()

    assert "--guard-key" in world.command("audit", "erase", "--older-than=0s", "--yes").output
    assert "not the key of any resource" in erase(world, "0s", key="restock-agent").output
    assert "the longest is 18250d" in erase(world, "9999999d").output

    assert world.everything_stored() == stored
    assert erase(world, "18250d").exit_code == 0 and fault(world, "api") is None


@pytest.mark.both_databases
def test_erasing_beside_a_verification_raises_no_alarm(world, agent, monkeypatch):
    for days_ago in (5, 3):
        world.clock.offset = -days_ago * 86400
        ok(agent.propose(days_ago), 201)
        world.work()
    erase(world, "4d")
    monkeypatch.setattr(verifying, "PAGE", 1)
    log = audit_logs.of_api(world.urls["api"], world.config.resource_keys)

    with log.engine.connect() as db:
        found = verifying.verify(db, log.audit, log.keys, (), lambda _: erase(world, "1d"), now=0)
    log.engine.dispose()

    assert found.erased == 2
    assert fault(world, "api") is None


def test_a_customer_still_owns_a_proposal_that_was_erased(world):
    run = world.chatbot("diego").run("cancel_delivery", {"order": "C-1001"}, key="k")
    chatbot, path = world.client("desk-chatbot"), "/desk/cancellation-proposals"

    def read_as(customer):
        return chatbot.api("GET", f"{path}/{run.proposal_id}", headers=world.cookie_of(customer))

    proposal = ok(read_as("diego"))
    request = ok(chatbot.ask(proposal))
    world.person("diego").decide(request["approval_uri"], "approve")
    token = ok(chatbot.poll(request))["access_token"]
    executed = ok(chatbot.execute(proposal, token), 201)
    assert "api: erased the content of 1 actions" in erase(world, "0s").stdout

    assert ok(read_as("diego"))["title"] == "(erased)"
    assert read_as("elena").status_code == 404
    assert ok(chatbot.execute(proposal, token), 201)["id"] == executed["id"]
    unapproved = chatbot.execute(proposal, None, key="other", headers=world.cookie_of("diego"))
    assert problem(unapproved)[1] == "approval-required"
    rows = [row for row in world.audit("api") if row["object_id"] == run.proposal_id]
    assert len({row["person_id"] for row in rows}) == 1


def test_a_later_checkpoint_at_the_same_position_does_not_excuse_a_rewrite(world, sealed, tmp_path):
    honest = world.command("audit", "checkpoint").stdout
    (kept := tmp_path / "kept").write_text(honest * 2)  # as a timer appends them to an idle log
    assert fault(world, "server", "--checkpoint", kept) is None

    world.sql("server", "UPDATE audit SET outcome = 'deny' WHERE event = 'vote'")
    world.sql("server", "UPDATE audit SET position = NULL")
    world.sql("server", "DELETE FROM audit_checkpoints")
    world.work()  # which seals the rows anew
    kept.write_text(honest + world.command("audit", "checkpoint").stdout)

    assert "not the one in your checkpoint" in fault(world, "server", "--checkpoint", kept)


@pytest.mark.sqlite
def test_an_erasure_whose_position_is_text_is_found_and_crashes_nothing(world, agent):
    world.clock.advance(-3 * 86400)
    agent.bought(1)
    world.work()
    world.work(after=3 * 86400)
    erase(world, "1d")
    world.work()

    world.sql("server", "UPDATE audit SET position = 'x' WHERE event = 'retention'")

    assert fault(world, "server")
