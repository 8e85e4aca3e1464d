"""What a model is told of each answer that the server or an API can give.

outcomes.json is the table for an agent in any language. In each case the requests succeed, except
that the one named by `at` always gets `answer`, with `retry_after` as its Retry-After header.
A case with `local` is a call of a local type, whose work is to return "Done." Only Python has
local types, so those cases are Python's alone. The TypeScript agent is held to all the others.
"""

import itertools
import json
import pickle
import re
from pathlib import Path

import httpx
import pytest

from sayso.agent import Agent, AgentError, NotRun
from sayso.formats.keys import SigningKey
from sayso.formats.problems import CATALOGUE
from tests.support import typescript

CASES = json.loads(Path(__file__).with_name("outcomes.json").read_text())
ISSUER, API = "https://approve.example", "https://api.example"
TOKEN = {"access_token": "t", "token_type": "DPoP", "expires_in": 300}
SUCCESSES = {
    "metadata": {"resource": API, "sayso_actions": {"refund": {"proposals_uri": f"{API}/drafts"}}},
    "token": TOKEN,
    "propose": {
        "id": "pr-1",
        "revision": 1,
        "status": "pending_approval",
        "authorization_details": [{"type": "refund"}],
        "execute_uri": f"{API}/refunds",
        "idempotency_key": "k",
    },
    "ask": {
        "auth_req_id": "r",
        "expires_in": 600,
        "interval": 5,
        "approval_id": "ap-1",
        "approval_uri": f"{ISSUER}/ap-1",
        "binding_code": "BCD-234",
        "proposal_id": "pr-1",
    },
    "poll": TOKEN,
    "claim": {"active": True},
    "report": {"state": "executed"},
}
STEPS = {
    "/drafts": "propose",
    "/bc-authorize": "ask",
    "/refunds": "execute",
    "/oauth/claim": "claim",
    "/oauth/report": "report",
}

INVITES_A_REPEAT = re.compile(
    r"(?i)\b(try|ask|call|send|run|repeat)\b[^.]*\bagain\b|new (key|proposal|proof|token)|anew"
    r"|repeat th|retry-after|get its current"
)


def told(case):
    proposals = itertools.count()

    def respond(request):
        step = STEPS.get(request.url.path, "metadata")
        if request.url.path == "/oauth/token":
            step = "poll" if b"auth_req_id" in request.content else "token"
        if step == "propose" and "then_propose" in case and next(proposals):
            return httpx.Response(422, json=case["then_propose"])
        if step != case["at"]:
            return httpx.Response(200, json=SUCCESSES[step])
        answer = case["answer"]
        headers = {"Retry-After": str(answer["retry_after"])} if "retry_after" in answer else {}
        return httpx.Response(answer["status"], json=answer["body"], headers=headers)

    with httpx.Client(transport=httpx.MockTransport(respond)) as http:
        key = SigningKey.generate().private_jwk
        agent = Agent(issuer=ISSUER, resource=API, client_id="desk", key=key, http_client=http)
        try:
            if case.get("local"):
                work = agent.requires_approval("deploy", title="Deploy")(lambda: "Done.")
                return {"status": "done", "reason": None, "text": work()}
            outcome = agent.run("refund", {"amount": 40}, key="k")
        except NotRun as error:
            outcome = error.outcome
        except AgentError as error:
            return {"status": "error", "reason": error.reason, "text": error.for_model()}
    return {"status": outcome.status, "reason": outcome.reason, "text": outcome.for_model()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_each_answer_has_its_outcome_and_words_that_agree(case):
    assert told(case) == case["expect"]

    text = case["expect"]["text"]
    if text.startswith("Stop."):
        rest = text.replace("try again only if they ask", "").replace("Do not propose it again", "")
        assert not INVITES_A_REPEAT.search(rest)
    else:
        assert text.startswith(("Done.", "Wait.", "Correct the request."))
        assert "Do not retry" not in text


@pytest.mark.parametrize("at", ["propose", "execute"])
def test_a_proxys_error_is_no_refusal_of_what_may_have_run(at):
    for body in ({"error": "Not Found"}, {"error": "not-found"}, {"type": "about:blank"}):
        said = told({"at": at, "answer": {"status": 404, "body": body}})
        assert (said["status"], said["reason"]) == ("error", "unexpected")


def test_a_refusal_to_propose_again_does_not_unsay_an_execution():
    spent = {"status": 409, "body": {"type": f"{API}/problems/already-executed"}}
    invalid = {"type": f"{API}/problems/invalid-request"}

    said = told({"at": "execute", "answer": spent, "then_propose": invalid})

    assert said["status"] == "unconfirmed"


@pytest.mark.parametrize("url", ["https://api.example.net/drafts", f"{API}/v1/../drafts"])
def test_no_token_goes_to_a_url_that_may_be_outside_the_api(url):
    metadata = {"resource": API, "sayso_actions": {"refund": {"proposals_uri": url}}}

    said = told({"at": "metadata", "answer": {"status": 200, "body": metadata}})

    assert "outside itself" in said["text"]


@pytest.mark.parametrize(
    ("at", "members", "named"),
    [
        ("metadata", {"sayso_actions": ["refund"]}, "sayso_actions"),
        ("metadata", {"sayso_actions": {"refund": None}}, "refund"),
        ("metadata", {"sayso_actions": {"refund": {}}}, "proposals_uri"),
        ("metadata", {"sayso_actions": {"refund": {"proposals_uri": 5}}}, "proposals_uri"),
        ("metadata", {"sayso_tools": {"stock": {"method": "GET"}}}, "stock.uri"),
        ("token", {"expires_in": "soon"}, "expires_in"),
        ("token", {"scope": ["refund:propose"]}, "scope"),
        ("poll", {"access_token": None}, "access_token"),
    ],
)
def test_malformed_metadata_or_a_malformed_token_is_an_error_that_names_it(at, members, named):
    said = told({"at": at, "answer": {"status": 200, "body": SUCCESSES[at] | members}})

    assert (said["status"], said["reason"]) == ("error", "unexpected")
    assert named in said["text"]


def test_an_error_comes_whole_out_of_a_process_pool():
    error = AgentError("Busy.", reason="unavailable", problem={"status": 503}, retry_after=9)

    copy = pickle.loads(pickle.dumps(error))

    assert (str(copy), vars(copy)) == (str(error), vars(error))


@pytest.mark.interop
def test_the_typescript_agent_has_the_same_outcomes_and_words():
    cases, key = [case for case in CASES if not case.get("local")], SigningKey.generate()
    settings = {"issuer": ISSUER, "resource": API, "clientId": "desk", "key": key.private_jwk}
    table = {"settings": settings, "cases": cases, "steps": STEPS, "successes": SUCCESSES}

    program = typescript.built_tests() / "outcomes.js"
    printed = typescript.output_of("node", program, input=json.dumps(table))

    assert json.loads(printed) == {case["name"]: case["expect"] for case in cases}


def test_the_table_has_every_problem_with_the_advice_that_an_api_gives_today():
    details = {case["name"]: case["answer"]["body"].get("detail", "") for case in CASES}

    missing = [n for n, kind in CATALOGUE.items() if not details.get(n, "").endswith(kind.advice)]

    assert missing == []
