"""examples/node-api: an Express API on the guard of clients/typescript, against a live server."""

import asyncio
import copy
import json
import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx
import psycopg
import pytest
from joserfc import jwk, jwt
from starlette.responses import JSONResponse, Response

from sayso import fingerprint
from tests.guard.databases import new_database
from tests.support import ROOT, configs
from tests.support.interceptors import pausing, unreachable
from tests.support.ports import free_ports
from tests.support.threads import at_once, until
from tests.support.wire import ABSENT, Purchase, corrupted, new_key, ok, part_of, problem, sign

pytestmark = pytest.mark.interop

HERE, EXAMPLE = Path(__file__).parent, ROOT / "examples" / "node-api"
FUNDS = 500_000
PAYOUT = {"payee": "sol", "amount": "50.00", "reason": "Factura nº 77 🧾"}
BAD_TOKEN, BAD_PROOF = (401, "invalid-token"), (401, "invalid-dpop-proof")
MISMATCH, UNAVAILABLE = (403, "token-mismatch"), (503, "authorization-unavailable")


class NodeApi:
    def __init__(self, stage, folder, postgres_url):
        self._postgres_url, self._file, port = postgres_url, folder / "payouts.db", free_ports()
        self.url, self._crash_file = f"http://127.0.0.1:{port}", folder / "crash"
        stage.folder.key("payouts")
        self.environment = {
            "PATH": os.environ["PATH"],
            "SAYSO_ISSUER": stage.sites["server"].url,
            "SAYSO_RESOURCE": self.url,
            "SAYSO_RESOURCE_KEY": str(stage.folder.path / "keys" / "payouts.jwk"),
            "DATABASE": postgres_url or str(self._file),
            "PORT": str(port),
            "CRASH_FILE": str(self._crash_file),
        }

    def start(self):
        self.crash_at("")
        command = ["node", "--require", HERE / "node_api_crash.cjs", "payouts.js"]
        self._process = subprocess.Popen(
            command, cwd=EXAMPLE, env=self.environment, stdout=subprocess.PIPE
        )
        assert self._process.stdout.readline().startswith(b"Serving")

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def crash_at(self, moment):
        self._crash_file.write_text(moment)

    def sql(self, statement):
        url = self._postgres_url
        with closing(psycopg.connect(url) if url else sqlite3.connect(self._file)) as db, db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def payouts(self):
        """Return the executions in the example's own table, which has no unique column."""
        rows = self.sql("SELECT id FROM payouts")
        assert self.sql("SELECT cents FROM funds") == [(FUNDS - 5000 * len(rows),)]
        return [execution_id for (execution_id,) in rows]


@pytest.fixture(scope="module")
def running():
    """The example's process for each database, which the tests share."""
    built = ROOT / "clients" / "typescript" / "dist"
    if not (shutil.which("node") and built.is_dir() and (EXAMPLE / "node_modules").is_dir()):
        pytest.skip("Install Node.js 20 or later and npm; `make interop` then installs the rest.")
    apis = {}
    yield apis
    for api in apis.values():
        api.kill()


@pytest.fixture
def api(running, stage, database_url, tmp_path_factory):
    if database_url not in running:
        own_url = database_url and new_database(database_url)
        running[database_url] = NodeApi(stage, tmp_path_factory.mktemp("node-api"), own_url)
        running[database_url].start()
    api = running[database_url]
    api.sql("DELETE FROM payouts")
    api.sql(f"UPDATE funds SET cents = {FUNDS}")
    return api


def node(script, environment):
    """Run a module in the example's folder, and return the JSON that it prints."""
    command = ["node", "--input-type=module", "--eval", script]
    return json.loads(subprocess.check_output(command, cwd=EXAMPLE, env=environment, timeout=60))


@pytest.fixture
def agent(api, world):
    """The example's client, in a world whose API is the example."""
    client = world.client("payout-agent")
    world.restart_server(
        configs.read(EXAMPLE / "sayso.toml"), resources={"payouts": {"url": api.url}}
    )
    world.resource = api.url
    return client


def propose(agent, token=None, key=None, media_type="application/json", **content):
    headers = {"Idempotency-Key": key or os.urandom(8).hex(), "Content-Type": media_type}
    content = content or {"json": PAYOUT}
    return agent.api("POST", "/payout-proposals", token, headers=headers, **content)


def redeemed(agent):
    proposal = ok(propose(agent), 201)
    payout = Purchase(proposal, ok(agent.ask(proposal)))
    agent.world.person("ana").decide(payout.uri, "approve")
    payout.token = ok(agent.poll(payout.request))["access_token"]
    return payout


def execute(agent, payout, token=None, **headers):
    return agent.execute(payout.proposal, token or payout.token, headers=headers)


def reissued(world, token, header=None, **changes):
    """A token with the server's own signature, so that only the change can be at fault."""
    return sign(world.key("server"), part_of(token, 0) | (header or {}), part_of(token) | changes)


def untouched(api, agent, payout):
    return agent.state(payout) == "approved" and not api.payouts()


def test_a_request_for_changes_stops_it_and_no_correction_is_sent(api, world, agent):
    def run(key, **options):
        return world.agent("payout-agent").run("payout", PAYOUT, key=key, **options)

    pending = run("first")
    shown = Purchase({"fingerprint": pending.fingerprint}, {"approval_uri": pending.approval_uri})
    world.person("ana").post(shown, "changes", comment="Make it 20")

    assert run("first").reason == "changes_requested"
    assert run("second", revises=pending.proposal_id).reason == "cannot-revise"
    assert world.prompts() == 1 and not api.payouts()


def test_the_agent_pays_once_a_person_has_approved(api, world, agent):
    def run():
        return world.agent("payout-agent").run("payout", PAYOUT, key="invoice-77")

    pending = run()
    assert pending.status == "pending" and not api.payouts()
    page = world.person("ana").decide(pending.approval_uri, "approve")
    assert "Pay 50.00 EUR to Papelería Sol" in page.text

    done, again = run(), run()

    [paid] = api.payouts()
    assert (done.status, done.execution_id) == (again.status, again.execution_id)
    assert (done.status, done.execution_id, done.result) == ("done", paid, again.result)
    assert done.result["amount"] == {"amount": "50.00", "currency": "EUR"}
    [approval] = world.sql("server", "SELECT state, execution_id FROM approvals")
    assert approval == {"state": "executed", "execution_id": paid}


def test_the_typescript_agent_pays_once_a_person_has_approved(api, world, agent):
    key = world.folder.path / "keys" / "payout-agent.jwk"
    environment = api.environment | {"SAYSO_CLIENT_ID": "payout-agent", "SAYSO_CLIENT_KEY": key}
    script = f"""
        import {{ Agent }} from "sayso/agent";
        const run = () => Agent.fromEnv().run("payout", {json.dumps(PAYOUT)}, {{ key: "ts-77" }});
        console.log(JSON.stringify([await run(), await run()]));
    """
    pending, _ = node(script, environment)
    assert pending["status"] == "pending" and not api.payouts()
    world.person("ana").decide(pending["approvalUri"], "approve")

    outcomes = node(script, environment)

    [paid] = api.payouts()
    assert [(each["status"], each["executionId"]) for each in outcomes] == [("done", paid)] * 2


@pytest.mark.both_databases
def test_racing_executes_and_a_second_token_pay_once(api, world, agent):
    payout = redeemed(agent)
    tokens = [payout.token, agent.another_token(payout)] * 2
    everyone = asyncio.Barrier(len(tokens))

    async def grant_all_before_any_spends(app, scope, receive, send):
        async def held(message):
            if message["type"] == "http.response.start":
                await asyncio.wait_for(everyone.wait(), 20)
            await send(message)

        await app(scope, receive, held)

    with world.intercepting("server", "/oauth/claim", grant_all_before_any_spends):
        answers = at_once(*[lambda each=each: execute(agent, payout, each) for each in tokens])
    answers.append(execute(agent, payout, tokens[1]))

    [paid] = api.payouts()
    first = ok(answers[0], 201)
    assert (first["id"], first["status"]) == (paid, "executed")
    assert [ok(answer, 201) for answer in answers] == [first] * 5


def test_a_bad_token_or_proof_is_refused_before_the_claim(api, world, agent):
    payout, url, now = redeemed(agent), f"{api.url}/payouts", int(time.time())
    token = payout.token

    def proof(**changes):
        return agent.proof("POST", url, token, **changes)

    bad_tokens = {
        "signature": corrupted(token),
        "kid": reissued(world, token, {"kid": "unknown"}),
        "alg": reissued(world, token, {"alg": "none"}),
        "typ": reissued(world, token, {"typ": "JWT"}),
        "iss": reissued(world, token, iss="https://other.example"),
        "aud": reissued(world, token, aud="https://other.example"),
        "exp": reissued(world, token, exp=now - 1),
        "no exp": reissued(world, token, exp=ABSENT),
        "unbound": reissued(world, token, cnf=ABSENT),
    }
    for fault, bad in bad_tokens.items():
        # Proposing makes no claim, so here the server cannot cover for a missing check.
        assert problem(propose(agent, bad)) == BAD_TOKEN, fault
    assert problem(execute(agent, payout, bad_tokens["signature"])) == BAD_TOKEN
    assert problem(execute(agent, payout, Authorization=f"Bearer {token}")) == BAD_TOKEN
    assert problem(execute(agent, payout, Authorization=ABSENT)) == BAD_TOKEN
    assert problem(execute(agent, payout, DPoP=proof(key=new_key()))) == BAD_TOKEN

    p384 = jwk.ECKey.generate_key("P-384")
    es384 = {"alg": "ES384", "typ": "dpop+jwt", "jwk": p384.as_dict(private=False)}
    bad_proofs = {
        "missing": ABSENT,
        "signature": corrupted(proof()),
        "typ": proof(header={"typ": "JWT"}),
        "alg": jwt.encode(es384, part_of(proof()), p384, algorithms=["ES384"]),
        "private jwk": proof(header={"jwk": agent.proof_key.as_dict(private=True)}),
        "htm": proof(htm="GET"),
        "htu": proof(htu=f"{api.url}/payout-proposals"),
        "old": proof(iat=now - 61),
        "future": proof(iat=now + 80),
        "no iat": proof(iat=ABSENT),
        "ath": proof(ath="other"),
        "no jti": proof(jti=ABSENT),
    }
    for fault, bad in bad_proofs.items():
        assert problem(execute(agent, payout, DPoP=bad)) == BAD_PROOF, fault
    elsewhere = {"Host": "other.example", "DPoP": proof(htu="http://other.example/payouts")}
    assert problem(execute(agent, payout, **elsewhere)) == BAD_PROOF
    assert untouched(api, agent, payout)

    once = proof()
    ok(execute(agent, payout, DPoP=once), 201)
    assert problem(execute(agent, payout, DPoP=once)) == BAD_PROOF


def test_a_token_executes_only_what_was_approved(api, world, agent):
    payout, other = redeemed(agent), ok(propose(agent), 201)
    [granted] = part_of(payout.token)["authorization_details"]

    def granting(**changes):
        return reissued(world, payout.token, authorization_details=[granted | changes])

    assert problem(execute(agent, payout, agent.scoped_token())) == (403, "approval-required")
    assert problem(agent.execute(other, payout.token)) == MISMATCH
    tampered = {"proposal": payout.proposal["id"], "amount": "900.00"}
    assert problem(agent.api("POST", "/payouts", payout.token, json=tampered))[0] == 422
    assert problem(execute(agent, payout, granting(identifier=other["id"]))) == MISMATCH
    assert problem(execute(agent, payout, granting(fingerprint=fingerprint({})))) == MISMATCH
    assert untouched(api, agent, payout)

    # As under a declared type, where the client writes the details: only the claim tells.
    declared = granting(identifier=other["id"], fingerprint=other["fingerprint"])
    assert problem(agent.execute(other, declared)) == MISMATCH
    assert not api.payouts()


@pytest.mark.both_databases
def test_a_request_that_holds_a_claim_cannot_pay_once_another_was_told_revoked(api, world, agent):
    payout, twin = redeemed(agent), []

    def revoke_and_execute():
        assert ok(agent.oauth("/oauth/revoke", token=payout.token))["stopped"]
        twin.append(execute(agent, payout))

    async def first_claim_only(app, scope, receive, send):
        world.sites["server"].app = app
        await pausing(after=revoke_and_execute)(app, scope, receive, send)

    with world.intercepting("server", "/oauth/claim", first_claim_only):
        answer = ok(execute(agent, payout), 201)

    assert answer == ok(twin[0], 201)
    assert answer["status"] == agent.state(payout) == "failed"
    assert not api.payouts()


@pytest.mark.both_databases
def test_a_token_that_expires_during_the_claim_pays_nothing(api, world, agent):
    payout, expiry = redeemed(agent), time.time() + 0.1
    late = pausing(after=lambda: until(lambda: time.time() > expiry))

    with world.intercepting("server", "/oauth/claim", late):
        answer = execute(agent, payout, reissued(world, payout.token, exp=expiry))

    assert problem(answer) == BAD_TOKEN
    assert not api.payouts()


def test_nothing_is_paid_without_a_verdict_or_once_revoked(api, world, agent):
    payout = redeemed(agent)
    granted = {"active": True, "fingerprint": payout.proposal["fingerprint"]}

    for answer in (
        Response(status_code=502),
        Response("<html>"),
        JSONResponse(granted, 500),
        JSONResponse(granted | {"active": "false"}),
    ):
        with world.intercepting("server", "/oauth/claim", lambda _, *asgi, a=answer: a(*asgi)):
            assert problem(execute(agent, payout)) == UNAVAILABLE
    assert untouched(api, agent, payout)

    world.person("ana").decide(payout.uri, "revoke")
    assert problem(execute(agent, payout)) == (409, "approval-revoked")
    assert not api.payouts()


@pytest.mark.both_databases
def test_a_restart_keeps_the_payout_and_sends_its_lost_report(api, world, agent):
    payout = redeemed(agent)
    proof = agent.proof("POST", f"{api.url}/payouts", payout.token)
    with world.intercepting("server", "/oauth/report", unreachable):
        paid = ok(execute(agent, payout, DPoP=proof), 201)
        api.kill()
    assert agent.state(payout) == "claimed"

    api.start()

    until(lambda: agent.state(payout) == "executed", seconds=20)
    with world.intercepting("server", "/jwks.json", unreachable):
        assert problem(execute(agent, payout)) == UNAVAILABLE
    assert problem(execute(agent, payout, DPoP=proof)) == BAD_PROOF
    assert ok(execute(agent, payout), 201) == paid
    assert api.payouts() == [paid["id"]]


@pytest.mark.both_databases
@pytest.mark.parametrize(("moment", "committed"), [("before", 0), ("after", 1)])
def test_a_kill_at_the_commit_leaves_one_payout(api, world, agent, moment, committed):
    payout = redeemed(agent)
    api.crash_at(moment)
    with pytest.raises(httpx.TransportError):
        execute(agent, payout)
    api.kill()
    api.start()
    assert len(api.payouts()) == committed

    paid = ok(execute(agent, payout), 201)

    assert (paid["status"], api.payouts()) == ("executed", [paid["id"]])
    until(lambda: agent.state(payout) == "executed", seconds=20)


@pytest.mark.both_databases
def test_an_error_in_apply_spends_nothing_and_a_refusal_is_final(api, world, agent):
    payout = redeemed(agent)
    api.sql("ALTER TABLE funds RENAME TO away")
    crashed = execute(agent, payout)
    api.sql("ALTER TABLE away RENAME TO funds")
    assert problem(crashed) == (500, "internal-error") and "funds" not in crashed.text
    assert agent.state(payout) == "claimed" and not api.payouts()

    api.sql("UPDATE funds SET cents = 1")
    refused = ok(execute(agent, payout), 201)
    api.sql(f"UPDATE funds SET cents = {FUNDS}")

    assert refused["status"] == agent.state(payout) == "failed"
    assert refused["result"] == {"detail": "There is not enough money."}
    assert ok(execute(agent, payout), 201) == refused and not api.payouts()


@pytest.mark.both_databases
def test_a_withdrawal_stops_a_request_that_holds_a_claim_and_is_too_late_after_it(
    api, world, agent
):
    payout, paid, told = redeemed(agent), redeemed(agent), []
    owner = world.agent("payout-agent")
    cancelling = pausing(after=lambda: told.append(owner.cancel("payout", payout.proposal["id"])))

    with world.intercepting("server", "/oauth/claim", cancelling):
        assert problem(execute(agent, payout)) == (409, "approval-revoked")
    assert told[0].reason == agent.state(payout) == "withdrawn" and not api.payouts()

    done = owner.resume("payout", paid.proposal["id"])
    assert done.status == owner.cancel("payout", paid.proposal["id"]).status == "done"
    assert api.payouts() == [done.execution_id]


def test_only_its_own_client_reads_or_withdraws_a_proposal(api, world, agent):
    token, path = agent.scoped_token(), f"/payout-proposals/{ok(propose(agent), 201)['id']}"
    for method in ("GET", "DELETE"):
        for other in ({"client_id": "other"}, {"tenant": "other"}):
            refused = agent.api(method, path, reissued(world, token, **other))
            assert problem(refused) == (404, "not-found")
        unscoped = agent.api(method, path, reissued(world, token, scope="catalog:read"))
        assert problem(unscoped) == (403, "insufficient-scope")
    assert ok(agent.api("GET", path, token))["status"] == "pending_approval"


@pytest.mark.postgresql
def test_a_wrong_set_up_is_refused_at_the_start_with_its_cause(api):
    said = node((HERE / "node_api_setups.mjs").read_text(), api.environment)

    assert said.pop("sound") is None and said.pop("key as text") is None
    unsound = ("no transaction", "one connection", "outside tx", "no rows")
    expected = dict.fromkeys(unsound, "a transaction of its own") | {
        "a pool": "`database` must have",
        "no issuer": "`issuer` must be",
        "plain http": "`resource` must be",
        "final slash": "`resource` must be",
        "public key": "`key` must be a private",
        "no apply": "needs description, scope, describe and apply",
        "plain schema": "must be an object schema",
        "own reason": "Rename the argument",
        "one path twice": "already has the path",
    }
    assert said.keys() == expected.keys()
    for setup, words in expected.items():
        assert words in (said[setup] or ""), setup


def test_proposing_needs_the_scope_and_a_key_and_sound_arguments(api, world, agent):
    token, invalid = agent.scoped_token(), (422, "invalid-request")
    first = ok(propose(agent, token, "k"), 201)
    assert ok(propose(agent, token, '"k"'), 201)["fingerprint"] == first["fingerprint"]
    assert ok(propose(agent, reissued(world, token, client_id="b"), "k"), 201)["id"] != first["id"]
    reused = propose(agent, token, "k", json=PAYOUT | {"amount": "51.00"})
    assert problem(reused) == (422, "idempotency-key-reused")
    assert problem(propose(agent, token, ABSENT)) == (400, "idempotency-key-missing")
    assert problem(propose(agent, token, "k" * 256)) == (400, "idempotency-key-invalid")
    for change in ({"scope": "catalog:read"}, {"approval_id": "of-a-sign-in"}):
        refused = propose(agent, reissued(world, token, **change))
        assert problem(refused) == (403, "insufficient-scope")

    changes = [{"payee": "__proto__"}, {"iban": "ES1"}, {"sayso_revises": first["id"]}]
    changes += [{"amount": each} for each in (50.25, "-1.00", "0.00", "1.00\n", None)]
    changes += [{"reason": each} for each in (7, "\ud800", "\0", "x" * 1001)]
    bodies = [json.dumps(PAYOUT | change) for change in changes]
    deep = '{"payee":' * 8000 + "1" + "}" * 8000
    # express.json() reads the first media type, and leaves the second for the guard to read.
    for media_type in ("application/json", "text/plain"):
        send = partial(propose, agent, token, media_type=media_type)
        ok(send(content=json.dumps(PAYOUT).encode("utf-8-sig")), 201)
        for body in (*bodies, "", "{", "null", "[]", b"\xff", "[" * 8000 + "]" * 8000, deep):
            assert problem(send(content=body)) == invalid, body[:80]
        assert problem(send(content=" " * 110_000)) == (413, "request-too-large")
    assert problem(propose(agent, corrupted(token), content="{")) == BAD_TOKEN
    assert world.http.get(f"{api.url}//%zz").status_code == 404  # the app's own answer


@pytest.mark.both_databases
def test_two_processes_pay_once_and_share_their_used_proofs(api, world, agent):
    payout, port = redeemed(agent), free_ports()
    twin = copy.copy(api)
    twin.environment = api.environment | {"PORT": str(port)}
    twin.start()

    def send(to, proof=None):
        proof = proof or agent.proof("POST", f"{api.url}/payouts", payout.token)
        headers = {"Authorization": f"DPoP {payout.token}", "DPoP": proof}
        body = {"proposal": payout.proposal["id"]}
        return world.http.post(f"{to}/payouts", json=body, headers=headers)

    try:
        both = [api.url, f"http://127.0.0.1:{port}"]
        answers = at_once(*[partial(send, to) for to in both * 2])
        replayed = send(both[1], answers[0].request.headers["DPoP"])
    finally:
        twin.kill()

    assert [[ok(answer, 201)["id"]] for answer in answers] == [api.payouts()] * 4
    assert problem(replayed) == BAD_PROOF


@pytest.mark.postgresql
def test_a_read_waits_for_an_apply_that_is_under_way(api, agent):
    payout = redeemed(agent)

    def waiting():
        return len(api.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))

    with ThreadPoolExecutor() as pool, psycopg.connect(api.environment["DATABASE"]) as db:
        db.execute("SELECT * FROM funds FOR UPDATE")
        pool.submit(execute, agent, payout)
        until(waiting)
        read = pool.submit(agent.api, "GET", f"/payout-proposals/{payout.proposal['id']}")
        until(lambda: read.done() or waiting() == 2)

    assert ok(read.result())["status"] == "executed"
