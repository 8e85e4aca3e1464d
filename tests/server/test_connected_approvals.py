"""Approvals that a person's host proposed are bound to that connection, and follow the person."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from authz_server.approvals import disconnecting, retention
from authz_server.directory import connections, host_credentials
from authz_server.directory.connections import MAX_IDLE
from sayso.errors import Invalid
from sayso.formats.revision import Revision
from sayso.storage.audit import AuditContext
from sayso_cli.testing.stand_in import forms_on
from tests.support import chains, configs, connectors, receipts
from tests.support.approver import batch_of, words_on
from tests.support.connected import Executor
from tests.support.stock import Receiver
from tests.support.threads import at_once, until
from tests.support.wire import ABSENT, error, ok, part_of

ENDED = ("revoked", "connection")
OWN_RULE = configs.small_purchases(role=ABSENT, person="on_behalf_of")
OWN_TYPE = "cancel_delivery"  # which the demo has its requester approve


@pytest.fixture
def executor(world):
    world.restart_server(connectors.ON)
    return Executor(world)


@pytest.fixture
def host(world, executor):
    return connectors.connect(world, "bruno")


def executor_settings(**settings):
    return {"clients": {connectors.EXECUTOR: settings}}


def end(world, host):
    return world.command("connections", "end", host.connection_id)


def listed(world, *options):
    return json.loads(world.command("connections", "list", "--json", *options).stdout)


def test_a_revision_holds_a_connection_only_in_format_2_and_with_its_person(executor, host):
    [entry] = executor.proposal(host)["authorization_details"]
    document = part_of(entry["signed_revision"])["revision"]

    assert Revision.read(document).format == 2
    for fault in ({"format": 1}, {"connection": None}, {"on_behalf_of": None}):
        with pytest.raises(Invalid, match="connection"):
            Revision.read(document | fault)


def test_an_ask_must_state_the_connection_exactly(world, executor, host):
    own, anas = executor.members(host), executor.members(connectors.connect(world, "ana"))
    via = own["connection"]
    for changes in (
        {"connection": ABSENT},
        {"connection": anas["connection"]},
        {"proposed_by": anas["proposed_by"]},
        {"proposed_by": "restock-agent"},
        {"on_behalf_of": anas["on_behalf_of"]},
        {"on_behalf_of": own["on_behalf_of"] | {"iss": "https://elsewhere.example"}},
        *({"connection": via | {"host": via["host"] | {it: "bank"}}} for it in via["host"]),
    ):
        refused = executor.ask(host, **changes)
        assert error(refused) == (400, "invalid_authorization_details"), changes
    unknown = executor.ask(host, connection=via | {"id": "connection-0"})
    other_tenant = executor.proposal(host, tenant="globex", executor="globex-agent")

    assert unknown.json()["reason"] == "connection_ended"
    assert "another tenant" in world.client("globex-agent").ask(other_tenant).text
    assert world.prompts() == 0


def test_a_connection_is_good_only_at_its_own_resource(world, executor, host):
    other = {"url": "https://other.example", "keys": ["keys/distributor.pub.jwk"]}
    world.restart_server(resources={"other": other | {"types": ["purchase"]}})

    assert "another resource" in executor.ask(host, resource=other["url"]).text


@pytest.mark.both_databases
def test_ending_a_connection_stops_its_work_at_every_stage_and_no_other(world, executor, host):
    unasked, claimed = executor.proposal(host), executor.redeemed(host)
    open_ones = executor.pending(host), executor.approved(host), executor.redeemed(host)
    others = executor.redeemed(connectors.connect(world, "bruno"))
    assert executor.claim(claimed)["active"]

    assert "Revoked 3 approval(s)" in end(world, host).stdout

    assert [executor.standing(each) for each in open_ones] == [ENDED] * 3
    assert executor.standing(claimed) == ("claimed", None)
    assert executor.client.ask(unasked).json()["reason"] == "connection_ended"
    assert error(executor.client.poll(open_ones[1].request)) == (400, "access_denied")
    assert [executor.claim(it)["active"] for it in (open_ones[2], others)] == [False, True]
    page = world.person("ana").http.get(open_ones[0].uri)
    assert "The app that asked for it was disconnected" in page.text


def test_what_ends_a_person_ends_their_connections_for_good(world, executor):
    bystander = connectors.connect(world, "ana")
    for command, username in (("disable", "bruno"), ("reset", "carla"), ("erase", "diego")):
        world.set_roles(username, "purchasing")
        host = connectors.connect(world, username)
        purchase, unredeemed = executor.pending(host), host.code(username)

        assert world.command("people", command, username, input="y\n").exit_code == 0
        world.command("people", "enable", username)

        assert executor.standing(purchase) == ENDED, command
        assert not host.introspected()["active"]
        assert error(host.redeem(unredeemed)) == (400, "invalid_grant")
    assert [it["id"] for it in listed(world)] == [bystander.connection_id]

    world.command("after-restore")

    assert listed(world) == [] and not bystander.introspected()["active"]


def test_an_idle_connection_ends_with_its_approvals(world, executor, host):
    purchase = executor.pending(host)
    world.sql("server", f"UPDATE connections SET expires_at = expires_at - {MAX_IDLE + 1}")

    world.work()

    assert executor.standing(purchase) == ENDED


def test_a_person_who_lost_the_role_gets_no_token_and_no_claim(world, executor, host):
    approved, redeemed = executor.approved(host), executor.redeemed(host)

    world.set_roles("bruno")

    assert executor.client.poll(approved.request).json()["reason"] == "policy"
    assert executor.claim(redeemed) == {"active": False, "reason": "policy"}


@pytest.mark.both_databases
def test_nothing_stays_open_when_the_end_races_with_asks_polls_and_claims(world, executor):
    for _ in range(3):
        host = connectors.connect(world, "bruno")
        approved, redeemed = executor.approved(host), executor.redeemed(host)
        asks = [partial(executor.client.ask, executor.proposal(host)) for _ in range(3)]

        ended, verdict, *answers = at_once(
            partial(world.run, ending(world, host)),
            partial(executor.claim, redeemed),
            partial(executor.client.poll, approved.request),
            *asks,
        )

        assert {each.status_code for each in answers} <= {200, 400, 403}
        assert executor.standing(redeemed) == (("claimed", None) if verdict["active"] else ENDED)
        assert ended == 2 - verdict["active"] + sum(each.is_success for each in answers[1:])
    assert {it["state"] for it in world.sql("server", "SELECT state FROM approvals")} <= {
        "claimed",
        "revoked",
    }


def ending(world, host):
    work = partial(disconnecting.end_and_revoke, connection_id=host.connection_id, why="test")
    return world.server.transact("connection", AuditContext("test"), work)


@pytest.mark.postgresql
def test_an_ask_waits_for_an_end_that_has_not_yet_committed(world, executor, host):
    proposal = executor.proposal(host)
    with ThreadPoolExecutor() as pool:
        with world.operator() as tx:
            disconnecting.end_and_revoke(tx, host.connection_id, "test")
            answer = pool.submit(executor.client.ask, proposal)
            until(lambda: answer.done() or world.waiting_for_locks())

        assert answer.result().json().get("reason") == "connection_ended"


@pytest.mark.postgresql
def test_ending_a_person_waits_for_a_refresh_and_holds_no_row_that_it_needs(world, executor):
    for command, username in (("disable", "bruno"), ("reset", "carla"), ("erase", "diego")):
        world.set_roles(username, "purchasing")
        host = connectors.connect(world, username)
        world.clock.advance(connections.USE_NOTED_EVERY)
        with ThreadPoolExecutor() as pool:
            with world.operator() as tx:  # the statements of a refresh, with a pause after its lock
                connection, stored = host_credentials.lock_and_load(tx, host.connection_id)
                ran = pool.submit(world.command, "people", command, username, input="y\n")
                until(world.waiting_for_locks)
                host_credentials.rotate(tx, stored, host.tokens["refresh_token"])
                connections.note_use(tx, connection)

            assert ran.result().exit_code == 0, ran.result().output
        assert not host.introspected()["active"]


@pytest.mark.postgresql
def test_nothing_stays_open_when_ending_a_person_races_with_their_work(world, executor):
    for command, username in (("disable", "bruno"), ("reset", "carla"), ("erase", "diego")):
        world.set_roles(username, "purchasing")
        host = connectors.connect(world, username)
        approved, redeemed = executor.approved(host), executor.redeemed(host)
        proposals = executor.proposal(host), executor.proposal(host, type=OWN_TYPE)

        ran, _, *answers = at_once(
            partial(world.command, "people", command, username, input="y\n"),
            partial(executor.claim, redeemed),
            partial(executor.client.poll, approved.request),
            *(partial(executor.client.ask, each) for each in proposals),
            host.refresh,
        )

        assert ran.exit_code == 0 and {each.status_code for each in answers} <= {200, 400, 403}
        assert error(host.refresh()) == (400, "invalid_grant")
    states = {it["state"] for it in world.sql("server", "SELECT state FROM approvals")}
    assert states <= {"claimed", "revoked"}


def test_all_of_a_persons_connections_share_one_prompt_limit(world, executor, host):
    world.restart_server(executor_settings(prompts_per_minute=2))
    executor.pending(host)

    assert error(executor.ask(connectors.connect(world, "bruno"))) == (429, "too_many_requests")
    executor.pending(connectors.connect(world, "ana"))


@pytest.mark.parametrize("cause", ["denials", "approver"])
def test_a_pause_holds_for_one_persons_connections_until_it_is_lifted(world, executor, host, cause):
    world.restart_server(executor_settings(pause_after_denials=1))
    ana, purchase = world.person("ana"), executor.pending(host)
    if cause == "denials":
        page = ana.decide(purchase.uri, "deny")
    else:
        form = next(it for it in forms_on(ana.http.get(purchase.uri)) if it.decisions)
        page = ana.http.post(f"{purchase.uri}/pause", data=form.fields)

    assert "The apps of Bruno" in words_on(page)
    second = connectors.connect(world, "bruno")
    for refused in (executor.ask(second), executor.ask(host, type=OWN_TYPE)):
        assert refused.json().get("reason") == "paused"
    executor.pending(connectors.connect(world, "ana"))
    world.client("restock-agent").pending(2)
    assert {it["person"] for it in listed(world) if it["paused_until"]} == {"bruno"}
    account = world.person("bruno").http.get(f"{world.issuer}/consent/account")
    assert "Your apps are paused" in account.text

    world.command("connections", "end", "--person", "bruno")
    [paused] = listed(world, "--person", "bruno")
    assert paused["id"] is None and paused["paused_until"] and paused in listed(world)
    assert "bruno" not in {it["person"] for it in listed(world, "--person", "ana")}

    world.command("connections", "resume", "bruno")

    assert listed(world, "--person", "bruno") == []
    executor.pending(connectors.connect(world, "bruno"))


def test_the_connected_person_approves_only_under_a_rule_for_the_requester(world, executor, host):
    under_role, own = executor.pending(host), executor.pending(host, type=OWN_TYPE)

    may = [
        ["approve" in world.person(name).offered(each.uri) for each in (under_role, own)]
        for name in ("bruno", "ana")
    ]

    assert may == [[False, True], [True, False]]
    own_link = world.person("bruno").http.get(under_role.uri).text
    assert "Your own app" in own_link and "did not work" not in own_link
    assert "Your own app" not in world.person("ana").http.get(own.uri).text


def test_no_step_escalation_or_batch_takes_the_connected_persons_vote(world, executor, host):
    ana, bruno = world.person("ana"), world.person("bruno")
    world.restart_server(configs.small_purchases(together=True))
    in_batch = executor.pending(host)
    bruno.approve_together(batch_of(in_batch))
    assert executor.standing(in_batch) == ("pending", None)
    ana.approve_together(batch_of(in_batch))
    assert executor.standing(in_batch) == ("approved", None)

    world.restart_server(configs.small_purchases(together=ABSENT))
    chains.use(world, chains.ESCALATING_MANAGER, chains.FINANCE)
    world.set_roles("bruno", "purchasing", "manager", "director", "finance")
    in_chain = executor.pending(host)
    world.clock.advance(chains.ESCALATES_AFTER)
    for other in ("diego", "carla"):
        assert bruno.post(in_chain, "approve").status_code == 404
        assert executor.standing(in_chain) == ("pending", None)
        world.person(other).decide(in_chain.uri, "approve")
    assert executor.standing(in_chain) == ("approved", None)


def test_someone_who_works_alone_is_told_what_to_change(world, executor, host):
    assert "rule 2 cannot be met for what" not in world.command("check").output
    world.sql("server", "DELETE FROM roles WHERE person_id != :id", id=world.person_id("bruno"))

    refused, checked = executor.ask(host), world.command("check").output

    assert error(refused) == (403, "access_denied") and world.prompts() == 0
    assert "rule 2 cannot be met for what bruno proposes" in checked
    assert all("person = 'on_behalf_of'" in it for it in (refused.text, checked))
    world.restart_server(OWN_RULE)
    executor.approved(host, by="bruno")


def test_every_record_names_the_person_and_the_host(world, executor, host, agent):
    world.set_roles("ana", "purchasing", "auditor")
    ana, other = world.person("ana"), agent.pending(2).request["approval_id"]
    waiting, denied = executor.pending(host), executor.pending(host)
    world.restart_server(executor_settings(pause_after_denials=1))
    ana.decide(denied.uri, "deny")
    approval_id, person_id = waiting.request["approval_id"], world.person_id("bruno")

    for path in (
        *("?agent=connector:", "history", f"approvals/{approval_id}", "audit?agent=connector:"),
        *(f"audit/actions/{approval_id}", "audit?outcome=refusals&agent=connector:"),
    ):
        page = ana.http.get(f"{world.issuer}/consent/{path}")
        assert "Editor (editor.example)" in words_on(page) and "Bruno" in page.text, path
        assert "connector:person" not in page.text and other not in page.text, path
    assert executor.ask(host).json()["reason"] == "paused"
    for query in ("agent=connector:", "q=bruno"):
        refusals = words_on(ana.http.get(f"{world.issuer}/consent/audit?outcome=refusals&{query}"))
        assert "asked for an approval, and the server refused" in refusals, query
    log = ana.http.get(f"{world.issuer}/consent/audit?outcome=log")
    assert "were paused after a run" in log.text and "connector:person" not in log.text
    export = ana.http.get(f"{world.issuer}/consent/audit/export").text
    assert '(bruno)","Editor","editor.example","editor"' in export
    [row] = world.sql(
        "server",
        "SELECT * FROM audit WHERE approval_id = :id AND outcome = 'pending'",
        id=approval_id,
    )
    assert row["person_id"] == person_id and 'name="Editor"' in row["detail"]
    assert '"person": "bruno"' in world.command("approvals", "show", approval_id).stdout


def test_a_receipt_names_both_and_erasure_forgets_the_person(world, executor, host, tmp_path):
    purchase, keys = executor.approved(host), world.folder.path / "keys"
    written = receipts.written(world, purchase)

    def verify(document):
        (file := tmp_path / "receipt.json").write_text(json.dumps(document))
        trusted = ("--server-key", keys / "server.pub.jwk")
        return world.command(
            "verify", file, *trusted, "--resource-key", keys / "distributor.pub.jwk"
        )

    said = verify(written).stdout
    assert "(bruno) connected a host at editor.example" in said and 'itself "Editor"' in said
    for named in (written["votes"][0]["person"], None):
        altered = receipts.signed_anew(world, written | {"connected_person": named})
        assert "NOT VALID. Its connected person" in verify(altered).stdout

    with world.operator() as tx:
        retention.erase_batch(tx, world.clock() + 400 * 86400)

    stored = repr(world.sql("server", "SELECT * FROM revisions"))
    assert world.person_id("bruno") not in stored and host.connection_id not in stored
    history = world.person("ana").http.get(f"{world.issuer}/consent/history")
    assert "Editor (editor.example)" in words_on(history) and "Bruno" not in history.text


def test_notices_name_both_and_keep_the_hosts_name_inert(world, executor):
    spare, events = world.sites["spare"], ["asked", "revoked"]
    hook = {"webhook": spare.url, "secret": "whsec_" + "A" * 44, "events": events}
    chat = {"url": spare.url.replace("http", "json")}
    world.restart_server(
        notify={"hook": hook | {"tenant": "acme"}, "chat": chat | {"tenant": "acme"}},
        private_callback_origins=[spare.url],
        clients={connectors.HOST: {"name": "<@all>"}},
    )
    receiver, host = Receiver(spare), connectors.connect(world, "bruno")
    executor.pending(host)
    world.work()
    end(world, host)
    world.work()

    sent = {it["type"]: it for it in (json.loads(body) for _, _, body in receiver.received)}
    assert "“＜＠all＞” (editor.example), for Bruno" in sent["info"]["title"]
    named = sent["approval.asked"]["data"]["connection"]
    assert (named["host_name"], named["person_id"]) == ("＜＠all＞", world.person_id("bruno"))
    revoked = sent["approval.revoked"]["data"]
    assert (revoked["connection_id"], revoked["reason"]) == (host.connection_id, "connection")


def test_the_operators_commands(world, executor, host):
    connectors.connect(world, "bruno")
    anas = connectors.connect(world, "ana")

    table = world.command("connections", "list", "--person", "ana").stdout
    assert table.splitlines()[1].split()[:4] == [
        anas.connection_id,
        "ana",
        "Editor",
        "editor.example",
    ]
    assert len(table.splitlines()) == 2
    for arguments, status in (([], 2), (["x", "--person", "ana"], 2), (["x"], 1), (["\x00"], 1)):
        assert world.command("connections", "end", *arguments).exit_code == status
    assert world.command("connections", "end", "--person", "nobody").exit_code == 1
    assert len(listed(world)) == 3

    world.command("connections", "end", "--person", "bruno")

    assert [it["id"] for it in listed(world)] == [anas.connection_id]
    assert ok(anas.refresh())
