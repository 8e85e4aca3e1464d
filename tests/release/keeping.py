"""Writes `kept/format_N` for today's format: `pytest tests/release/keeping.py`.

It writes over nothing. While a format is not yet released, delete its folder to make it again.
For a new format, add its new kinds of thing here, and go on with them in test_kept_databases.py.
"""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from sqlalchemy import make_url

from sayso.storage import repeats
from sayso_cli.testing.stand_in import forms_on
from tests.support import chains, configs, connectors, hosted, postgres, push
from tests.support.approver import batch_of
from tests.support.authenticator import enrolled
from tests.support.local import LocalClient, local_type
from tests.support.wire import Purchase, ok, order_of

KEPT = Path(__file__).with_name("kept")
SETTINGS = (
    configs.large_above("3000.00 MXN"),  # ten units or more
    chains.rule(0, chains.ESCALATING_MANAGER, chains.FINANCE),
    configs.small_purchases(together=True, method="passkey"),
    local_type(),
    connectors.ON,
)
WITHOUT_SECRETS = (
    "UPDATE people SET password_hash = NULL",
    "UPDATE push_subscriptions SET auth = 'AAAAAAAAAAAAAAAAAAAAAA'",
    "DELETE FROM push_key",
    "DELETE FROM sessions",
)


@pytest.mark.both_databases
def test_keep_a_database_of_todays_format(world, agent, database, monkeypatch):
    [row] = world.sql("api", "SELECT version_num FROM sayso_version")
    kept = KEPT / f"format_{row['version_num']}" / database
    assert not kept.exists(), f"{kept} exists already."
    hosted.hurry(monkeypatch)
    monkeypatch.setattr(repeats, "ROWS_PER_KIND", 2)
    # Commands read the real clock, so begin as long ago as this takes.
    world.clock.advance(-chains.ESCALATES_AFTER - repeats.WINDOW - 1)
    world.restart_server(*SETTINGS)
    push.Device(world, push.push_service(world), world.person("bruno")).subscribe()
    asked = {
        **chains_of_steps(world, agent),
        **small_purchases(world, agent),
        **local_actions(world),
        **a_connection(world),
        **a_pause(world),
    }
    repeated_refusals(world, agent)
    world.work(after=repeats.WINDOW + 1)

    kept.mkdir(parents=True)
    (kept / "approvals.json").write_text(json.dumps(asked, indent=2) + "\n")
    keep_files(world, kept, asked)
    for statement in WITHOUT_SECRETS:
        world.sql("server", statement)
    for part, name in (("server", "server.sql"), ("api", "guard.sql")):
        (kept / name).write_text(dump(make_url(world.urls[part])), "utf-8")


def ids(**purchases):
    return {name: each.request["approval_id"] for name, each in purchases.items()}


def execute(agent, purchase):
    token = ok(agent.poll(purchase.request))["access_token"]
    ok(agent.execute(purchase.proposal, token), 201)


def chains_of_steps(world, agent):
    """A director, who has that role until a date, decides two steps that were escalated."""
    until = datetime.now(UTC).date() + timedelta(days=7)
    assert not world.command(
        "people", "roles", "diego", "--add=director", "--until", until
    ).exit_code
    world.set_roles("carla", "finance")
    ended, halfway = agent.pending(10), agent.pending(11)
    world.work(after=chains.ESCALATES_AFTER)
    for each in (ended, halfway):
        world.person("diego").decide(each.uri, "approve", "The manager is away")
    world.person("carla").decide(ended.uri, "approve")
    execute(agent, ended)
    return ids(executed_chain=ended, halfway_chain=halfway)


def small_purchases(world, agent):
    """One signature approves two. Another is denied, and changes are asked of two more."""
    executed, approved, denied, sent_back, corrected = map(agent.pending, range(1, 6))
    enrolled(world, "ana").approve_together(batch_of(executed, approved))
    execute(agent, executed)
    world.person("ana").decide(denied.uri, "deny", "Too early, señor")
    for each in (sent_back, corrected):
        world.person("ana").post(each, "changes", comment="Make it six or seven")
    correction = ok(agent.propose(6, key="fix", sayso_revises=corrected.proposal["id"]), 201)
    return ids(
        executed_in_batch=executed,
        approved_in_batch=approved,
        denied=denied,
        sent_back=sent_back,
        correction=Purchase(correction, ok(agent.ask(correction))),
    )


def local_actions(world):
    client = LocalClient(world)
    ran = client.claimed(key="ran")
    ok(client.report(ran, exit_status=0))
    return ids(local_ran=ran, local_approved=client.approved(key="approved"))


def a_connection(world):
    with hosted.executing(world):
        pending = hosted.Connected(world, "ana").call("purchase", order_of(8))
    return {"from_a_host": pending["approval_uri"].rpartition("/")[2]}


def a_pause(world):
    purchase, gil = world.client("globex-agent").pending(1), world.person("gil")
    form = forms_on(gil.http.get(purchase.uri))[0].fields
    gil.http.post(f"{purchase.uri}/pause", data=form).raise_for_status()
    return ids(of_a_paused_client=purchase)


def repeated_refusals(world, agent):
    for _ in range(5):
        assert agent.poll({"auth_req_id": "unknown"}).is_error
        assert agent.read({"id": "unknown"}).is_error


def keep_files(world, kept, asked):
    """Keep what an operator or an auditor would have: all but the private keys."""
    urls = {"SAYSO_ISSUER": world.issuer, "SAYSO_RESOURCE": world.resource}
    (kept / "urls.json").write_text(json.dumps(urls) + "\n")
    shutil.copyfile(world.config_file, kept / "sayso.toml")
    for name in ("server.pub.jwk", "distributor.pub.jwk"):
        shutil.copyfile(world.folder.path / "keys" / name, kept / name)
    commands = {
        "checkpoints.txt": ["audit", "checkpoint"],
        "passkeys.json": ["people", "passkeys", "--role=purchasing"],
    }
    for name in ("executed_chain", "executed_in_batch", "sent_back", "local_ran", "from_a_host"):
        commands[f"{name}.receipt.json"] = ["approvals", "receipt", asked[name]]
    for name, arguments in commands.items():
        ran = world.command(*arguments)
        assert ran.exit_code == 0, ran.output
        (kept / name).write_text(ran.stdout, "utf-8")


def dump(url):
    """Return a database as SQL that names no schema, so that a test can load it into any."""
    if url.get_backend_name() == "sqlite":
        with closing(sqlite3.connect(url.database)) as db:
            return "\n".join(db.iterdump()) + "\n"
    schema = url.query["options"].rpartition("=")[2]
    command = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", f"--schema={schema}"]
    whole = url.set(query={}).render_as_string(hide_password=False)
    dumped = subprocess.check_output([*command, whole], encoding="utf-8")
    about_the_session = r"(?m)^(--|\\|SET |SELECT pg_catalog.set_config|CREATE SCHEMA |$).*\n"
    return re.sub(about_the_session, "", dumped).replace(f"{schema}.", "")
