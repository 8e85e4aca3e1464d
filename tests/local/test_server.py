"""Local types at the server: stating, joining, the one claim and the report."""

import json
from functools import partial

import pytest

from authz_server import config as configuration
from authz_server.approvals import restoring, retention
from sayso import ConfigError
from sayso.formats import local
from tests.support import configs
from tests.support.local import Action, LocalClient, local_type, statement
from tests.support.threads import at_once
from tests.support.wire import ABSENT, error, ok, part_of, problem

HOUR = 3600


@pytest.fixture
def ci(world):
    world.restart_server(local_type("deploy", "shell"), configs.prompts_per_minute(1000))
    return LocalClient(world)


def why(response):
    return *error(response), response.json().get("reason")


def refusal(verdict):
    assert not ok(verdict)["active"]
    return verdict.json()["reason"]


def test_mistakes_in_the_file_are_named_with_their_key(world):
    def rules(**rule):
        return {"types": {"deploy": {"rules": [rule]}}}

    for change, named in (
        (rules(person="on_behalf_of"), r"types.deploy.*rules.0.person does not go with local"),
        (rules(role="a", requester="known"), r"types.deploy.*rules.0.requester does not go"),
        ({"types": {"deploy": {"title": "Go"}}}, "types.deploy.*title does not go with local"),
        (configs.distributor(types=["deploy"]), "resources.distributor.types: 'deploy' is local"),
    ):
        document = configs.merged(configs.DEMO, local_type(), change)
        with pytest.raises(ConfigError, match=named):
            configuration.check(document, world.config_file, world.environment)


def test_what_a_client_may_not_state_prompts_nobody(world, ci):
    def shown(**show):
        return statement(display={"members": [{"name": "command", **show}]})

    def raw(**entry):
        return ci.ask(authorization_details=json.dumps([{"type": "deploy", **entry}]))

    for response, cause in (
        (LocalClient(world, "other-agent").states(), "not registered"),  # it leaves `types` out
        (ci.states(type="purchase"), "not local"),
        (ci.states(shown(label="Harmless")), "no labels"),
        (ci.states(shown(members=[{"name": "a", "label": "Safe"}])), "no labels"),
        (ci.states(shown(kind="execution")), "Only an API"),
        (ci.states(statement(on_behalf_of={"iss": "a", "sub": "b"})), "must have exactly"),
        (ci.states(statement(stated_by="resource")), "must have exactly"),
        (ci.states(statement(terms=ABSENT)), "must have exactly"),
        (ci.states(statement(title="")), "title"),
        (ci.states(statement(terms=[])), "terms"),
        (ci.states(statement("\0")), "NUL"),
        (ci.states(statement("x" * 2**20)), "larger than 1048576"),
        (ci.states(key=""), "key"),
        (ci.states(key="k" * 256), "key"),
        (ci.states(revises=7), "revises"),
        (raw(statement="{}"), "base64url"),
        (raw(statement="W10"), "JSON object"),
        (raw(), "statement"),
    ):
        assert error(response) == (400, "invalid_authorization_details")
        assert cause in response.json()["error_description"]
    assert error(ci.states(resource=world.resource)) == (400, "invalid_target")
    assert error(ci.states(scope="openid catalog:read")) == (400, "invalid_scope")
    assert world.prompts() == 0


def test_a_statement_of_full_size_is_joined_and_claimed(ci):
    large = statement('ñ "a"\n' * 100_000)
    action = ci.approved(large)
    again = ci.ask(authorization_details=json.dumps([local.details("deploy", large)]))
    assert ok(again)["approval_uri"] == action.uri
    assert ok(ci.claim(ci.redeem(action)))["fingerprint"] == action.request["fingerprint"]


def test_its_token_is_good_only_for_its_own_client_and_key_to_claim(world, ci):
    world.restart_server(configs.restock_agent(bearer_tokens=True))
    action = ci.approved()
    assert error(ci.poll(action.request, headers={"DPoP": ABSENT})) == (400, "invalid_dpop_proof")
    token = ci.redeem(action).token
    assert part_of(token)["aud"] == "urn:sayso:local"
    assert problem(ci.api("GET", "/catalog", token))[0] == 401
    for caller in (ci, world.api):
        assert ok(caller.oauth("/oauth/introspect", token=token)) == {"active": False}
    another_client = LocalClient(world, "other-agent")
    another_client.proof_key = ci.proof_key
    for other in (another_client, LocalClient(world)):
        assert refusal(other.claim(action)) == "invalid_token"
        assert error(other.report(action)) == (400, "invalid_request")
    assert refusal(world.api.oauth("/oauth/claim", token=token)) == "invalid_token"
    assert error(ci.oauth("/oauth/claim", token=token)) == (400, "invalid_dpop_proof")
    assert error(ci.claim(Action({}, ci.scoped_token()))) == (400, "unauthorized_client")
    assert error(ci.claim(action, report_within="0")) == (400, "invalid_request")
    verdict = ok(ci.claim(action, votes="true"))  # the voters' passkeys are for an API to check
    assert verdict["active"] and "votes" not in verdict


@pytest.mark.both_databases
@pytest.mark.parametrize("key", ["job-7", ABSENT])
def test_processes_that_race_share_one_prompt_and_one_claim(world, ci, key):
    processes = [LocalClient(world) for _ in range(6)]
    actions = at_once(*(partial(each.pending, key=key) for each in processes))
    assert world.prompts() == 1
    world.person("ana").post(actions[0], "approve")
    held = [(each, each.redeem(action)) for each, action in zip(processes, actions, strict=True)]

    verdicts = [ok(it) for it in at_once(*(partial(each.claim, it) for each, it in held * 2))]

    assert sorted(it.get("reason", "") for it in verdicts) == ["", *["claimed"] * 11]
    reports = sorted(each.report(action).status_code for each, action in held)
    assert reports == [200, *[409] * 5]


def test_a_key_stands_for_its_contents_for_good(world, ci):
    action = ci.claimed(key="job-7")
    assert why(ci.states(key="job-7")) == (403, "access_denied", "claimed")
    ok(ci.report(action, exit_status=0))
    with world.operator() as tx:
        assert len(retention.erase_batch(tx, world.clock() + 9 * HOUR)) == 1
    world.work(after=400 * 24 * HOUR)

    repeat = ci.states(statement(note="Another try"), key="job-7")

    assert why(repeat) == (403, "access_denied", "executed")
    assert (repeat.json()["outcome"], repeat.json()["exit_status"]) == ("ran", 0)
    for other in ({"stated": statement("rm")}, {"stated": statement(title="B")}, {"type": "shell"}):
        assert why(ci.states(key="job-7", **other)) == (409, "conflict", "key_reused")
    assert world.prompts() == 1
    world.restart_server(local_type(client="other-agent"))
    assert LocalClient(world, "other-agent").pending(key="job-7").uri != action.uri


@pytest.mark.both_databases
@pytest.mark.parametrize("key", ["job-7", ABSENT])
def test_only_an_expiry_asks_again_and_the_old_token_stays_dead(world, ci, key):
    first = ci.redeemed(key=key, requested_expiry="5")
    world.clock.advance(900)
    assert error(ci.states(key=key, sayso_renews="none")) == (400, "expired_token")
    second = ci.pending(key=key)
    assert second.uri != first.uri and second.proposal["id"] == first.proposal["id"]
    assert ci.pending(key=key).uri == second.uri
    assert refusal(ci.claim(first)) == "expired"
    assert "approved these same terms before" in world.person("ana").http.get(second.uri).text


def test_with_no_key_each_call_needs_an_approval_and_a_no_stands_for_an_hour(world, ci):
    used = ci.claimed()
    taken_back = ci.pending(requested_expiry="5")
    world.clock.advance(10)
    assert ci.pending().uri == taken_back.uri != used.uri
    ok(ci.oauth("/oauth/revoke", token=taken_back.request["auth_req_id"]))
    for decision, reason in (("deny", "denied"), ("revoke", "revoked")):
        world.person("ana").post(ci.pending(), decision, comment="Not today")
        world.clock.advance(HOUR - 1)
        assert why(refused := ci.states()) == (403, "access_denied", reason)
        assert refused.json()["comment"] == "Not today"
        world.clock.advance(2)
    assert ci.state(ci.pending()) == "pending"


@pytest.mark.parametrize("keys", [("a", "b", "c"), (ABSENT,) * 3])
def test_a_correction_is_the_next_revision(world, ci, keys):
    world.restart_server(local_type(client="other-agent"))
    first, fixed = ci.pending(key=keys[0]), statement("terraform apply -target=db")
    revises = {"revises": first.proposal["id"], "key": keys[1]}
    assert why(ci.states(fixed, **revises))[2] == "changes_not_requested"
    world.person("ana").post(first, "changes", comment="Only the database")
    told = ci.poll(first.request).json()
    assert (told["changes_requested"], told["proposal_id"]) == (True, first.proposal["id"])
    assert why(ci.states(statement(title="Other"), **revises))[2] == "nothing_changed"
    for stranger in (LocalClient(world, "other-agent").states, partial(ci.states, type="shell")):
        assert why(stranger(fixed, **revises))[2] == "changes_not_requested"

    second = ci.pending(fixed, **revises)

    assert ci.pending(fixed, **revises).uri == second.uri
    assert why(ci.states(key=keys[0])) == (409, "conflict", "already_corrected")
    late = revises | {"key": keys[2]}
    assert why(ci.states(statement("ls"), **late))[2] == "changes_not_requested"
    page = world.person("bruno").http.get(second.uri).text
    assert all(it in page for it in ("Only the database", "Changed since revision 1"))
    world.person("ana").post(second, "changes", comment="No, all of it")
    assert ci.claimed(**late).proposal["id"] == first.proposal["id"]


@pytest.mark.both_databases
def test_a_key_that_was_sent_back_takes_one_correction_and_still_runs_once(world, ci):
    first = ci.pending(key="job")
    world.person("ana").post(first, "changes", comment="Only the database")
    assert why(ci.states(key="job"))[2] == "denied"
    assert why(ci.states(statement(title="Other"), key="job"))[2] == "nothing_changed"
    assert why(ci.states(statement("ls"), key="job", type="shell"))[2] == "key_reused"
    rivals = [partial(LocalClient(world).states, statement(it), key="job") for it in "abcd"]

    answers = at_once(*rivals)

    assert sorted(it.json().get("reason", "") for it in answers) == ["", *["key_reused"] * 3]
    fixed = next(statement(it) for it, got in zip("abcd", answers, strict=True) if got.is_success)
    world.clock.advance(2 * HOUR)  # the correction expires, and the key is still its own
    assert why(ci.states(key="job"))[2] == "key_reused"
    second = ci.claimed(fixed, key="job")
    assert second.proposal["id"] == first.proposal["id"]
    assert "Only the database" in world.person("bruno").http.get(second.uri).text
    world.person("bruno").post(second, "changes")  # too late
    assert why(ci.states(fixed, key="job"))[2] == "claimed"
    assert why(ci.states(statement("rm"), key="job"))[2] == "key_reused"


def test_a_key_takes_no_correction_after_a_denial_or_beside_another(world, ci):
    denied, sent_back = ci.pending(key="a"), ci.pending(key="b")
    world.person("ana").post(denied, "deny")
    world.person("ana").post(sent_back, "changes", comment="Less")
    elsewhere = {"key": "b", "revises": denied.proposal["id"]}
    assert why(ci.states(statement("ls"), **elsewhere))[2] == "key_reused"
    ci.claimed(statement("ls"), key="c", revises=sent_back.proposal["id"])

    assert why(ci.states(statement("ls"), key="a"))[2] == "key_reused"
    assert why(ci.states(statement("ls"), key="b"))[2] == "already_corrected"


def test_a_key_takes_its_correction_after_the_first_revision_was_erased(world, ci):
    world.person("ana").post(ci.pending(key="a"), "changes", comment="Less")
    world.clock.advance(9 * HOUR)
    with world.operator() as tx:
        assert len(retention.erase_batch(tx, world.clock())) == 1

    second = ci.pending(statement("ls"), key="a")

    assert "Revision 2" in world.person("ana").http.get(second.uri).text


@pytest.mark.both_databases
def test_the_next_of_a_series_corrects_what_was_sent_back_within_the_hour(world, ci):
    def is_new(action):
        return action.proposal["id"] != first.proposal["id"]

    world.restart_server(local_type(client="other-agent"))
    first, fixed = ci.pending(series="s"), statement("ls")
    world.person("ana").post(first, "changes", comment="Less")
    assert is_new(LocalClient(world, "other-agent").pending(fixed, series="s"))
    for other in ({"series": "t"}, {"series": "s", "type": "shell"}, {"series": "s", "key": "k"}):
        assert is_new(ci.pending(statement("pwd"), **other))
    assert is_new(ci.pending(statement(title="Other"), series="s"))  # it corrects no value

    second = ci.pending(fixed, series="s")

    assert not is_new(second) and ci.pending(fixed, series="s").uri == second.uri
    assert is_new(ci.pending(statement("id"), series="s"))
    assert ci.states(series="s").json()["comment"] == "Less"  # its asker may not have heard yet
    world.person("ana").post(second, "changes", comment="Less still")
    world.clock.advance(HOUR + 1)
    assert is_new(ci.pending(statement("true"), series="s"))


def test_a_revocation_wins_until_the_claim_and_is_then_too_late(world, ci):
    early, late = ci.redeemed(key="a"), ci.claimed(key="b")
    assert world.person("ana").offered(late.uri).count("revoke") == 0
    for each in (early, late):
        world.person("ana").post(each, "revoke")
    assert refusal(ci.claim(early)) == "revoked"
    assert error(ci.report(early)) == (409, "conflict")
    assert why(ci.states(key="a"))[2] == "revoked"
    assert (why(ci.states(key="b"))[2], ci.status(late)["stopped"]) == ("claimed", True)
    assert world.command("approvals", "revoke", late.uri).exit_code == 3
    ok(ci.report(late))
    assert "too late to stop it" in world.person("ana").http.get(late.uri).text


@pytest.mark.both_databases
def test_a_revocation_that_races_a_claim_is_never_told_that_it_won_falsely(ci):
    for number in range(4):
        action = ci.redeemed(key=str(number))
        revoke = partial(ci.oauth, "/oauth/revoke", token=action.token)
        revoked, verdict = map(ok, at_once(revoke, partial(ci.claim, action)))
        assert revoked["state"] == ("claimed" if verdict["active"] else "revoked")


def test_the_claim_checks_the_voters_the_client_and_the_type_again(world, ci):
    by_role, by_type = ci.redeemed(key="a"), ci.redeemed(type="shell")
    world.disable("restock-agent")
    assert error(ci.claim(by_role)) == (401, "invalid_client")
    world.disable("restock-agent", False)
    world.restart_server(configs.restock_agent(types=["deploy"]))
    assert refusal(ci.claim(by_type)) == "policy"
    world.set_roles("ana")
    assert refusal(ci.claim(by_role)) == "policy"


def test_rules_steps_and_pauses_apply(world, ci):
    steps = [{"role": "purchasing", "method": "session"}] * 2
    rule = local_type(steps=steps, when={"host": {"equals": "prod"}})
    world.restart_server(rule, configs.restock_agent(pause_after_denials=1))
    assert why(ci.states(statement(summary={"host": "test"})))[2] == "policy"
    action = ci.approved(on_prod := statement(summary={"host": "prod"}))
    assert error(ci.poll(action.request)) == (400, "authorization_pending")
    world.person("bruno").post(action, "approve")
    world.clock.advance(10)
    assert ok(ci.claim(ci.redeem(action)))["active"]
    world.person("ana").post(ci.pending(on_prod), "deny")
    assert why(ci.states(on_prod, key="new")) == (429, "too_many_requests", "paused")


@pytest.mark.both_databases
def test_a_claim_with_no_report_becomes_unconfirmed_until_its_one_report(world, ci):
    action = ci.redeemed(key="a")
    assert ok(ci.claim(action, report_within="7200"))["active"]
    states = []
    for seconds in (7199, 2):
        world.work(after=seconds)
        states += [row["state"] for row in world.sql("server", "SELECT state FROM approvals")]
    assert states == ["claimed", "unconfirmed"]
    assert why(ci.states(key="a"))[2] == "unconfirmed"
    for bad in (
        {"outcome": "done"},
        {"exit_status": "1.5"},
        {"outcome": "raised", "exit_status": 1},
    ):
        assert error(ci.report(action, **bad)) == (400, "invalid_request")
    for _ in range(2):
        assert ok(ci.report(action, exit_status=2)) == {"state": "failed"}
    assert error(ci.report(action, exit_status=0)) == (409, "conflict")
    assert ci.status(action)["exit_status"] == 2
    assert "ran exit_status=2" in [row["detail"] for row in world.audit("server")]


def test_a_late_report_that_it_was_let_through_is_kept_and_can_be_erased(world, ci):
    action = ci.claimed()
    world.clock.advance(2 * HOUR)
    assert ok(ci.report(action, "let_through")) == {"state": "unconfirmed"}
    assert error(ci.report(action)) == (409, "conflict")
    with world.operator() as tx:
        assert len(retention.erase_batch(tx, world.clock() + 1)) == 1


def test_after_a_restore_a_key_that_was_open_never_runs(world, ci):
    approved, claimed = ci.redeemed(key="a"), ci.claimed(key="b")
    with world.operator() as tx:
        restoring.revoke_everything_open(tx)
    assert refusal(ci.claim(approved)) == why(ci.states(key="a"))[2] == "restore"
    assert refusal(ci.claim(claimed)) == why(ci.states(key="b"))[2] == "claimed"
    assert ci.state(ci.pending()) == "pending"
