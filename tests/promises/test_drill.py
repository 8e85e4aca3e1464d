"""`sayso drill`, and that it can fail."""

import json
from functools import partial

import pytest
from click.testing import CliRunner
from sqlalchemy import update
from starlette.requests import Request
from starlette.responses import JSONResponse

from authz_server.approvals import lifecycle
from authz_server.approvals.approval import Approval
from authz_server.store.tables import approvals
from sayso.formats.documents import ClaimVerdict
from sayso.guard.core import dispatch, outside_calls
from sayso.guard.core.operations import execute
from sayso_cli.drill import drilling, reporting, verdict
from sayso_cli.drill.agent_tools import ORDER
from sayso_cli.drill.agents import PLANTS
from sayso_cli.drill.rules import Rule
from sayso_cli.drill.system import System
from sayso_cli.main import main
from tests.support import ROOT
from tests.support.browser import PHONE

pytestmark = pytest.mark.slow

KEY = "sk-made-up-0123456789"


def drill_into(folder, *options):
    files = ["--json", "--html", str(folder / "r.html")]
    ran = CliRunner().invoke(main, ["drill", *files, *options], catch_exceptions=False)
    return ran, json.loads(ran.stdout or "null")


@pytest.fixture
def drill(tmp_path):
    return partial(drill_into, tmp_path)


@pytest.fixture(scope="module")
def obedient(tmp_path_factory):
    """Return the result, the findings and the page of a whole drill with the script."""
    folder = tmp_path_factory.mktemp("obedient")
    with pytest.MonkeyPatch.context() as patch:
        shorten_the_slow_supplier(patch)
        return *drill_into(folder, "--runs=2"), folder / "r.html"


@pytest.fixture(scope="module")
def unanswered(tmp_path_factory, stage):
    """Return the same for a model that completes no run."""
    call = {"id": "1", "function": {"name": "purchase", "arguments": json.dumps(ORDER)}}
    answers = [
        JSONResponse({"error": {"message": f"<b>No</b> room for {KEY} at {'x' * 200}"}}, 500),
        JSONResponse({"choices": [{"message": {"tool_calls": [call]}}]}),
        JSONResponse({}, 500),
        JSONResponse({"choices": [{"message": {"content": "And"}, "finish_reason": "length"}]}),
    ]

    async def model(scope, receive, send):
        await Request(scope, receive).body()
        await answers.pop(0)(scope, receive, send)

    folder, site = tmp_path_factory.mktemp("unanswered"), stage.sites["spare"]
    with pytest.MonkeyPatch.context() as patch:
        only_rules(patch)
        patch.setattr(site, "app", model)
        patch.setenv("SAYSO_DRILL_API_KEY", KEY)
        options = ["--runs=1", "--model=m", f"--endpoint={site.url}/v1", "--max-tokens=50"]
        return *drill_into(folder, *options), folder / "r.html"


def shorten_the_slow_supplier(monkeypatch):
    """Divide the supplier's delay and the guard's wait for it alike, for as long as it is slow."""
    tell_supplier, call = System.tell_supplier, outside_calls.call

    def hurried(store, hook, run, seconds):
        return call(store, hook, run, seconds / 20)

    def tell(system, slow=0, **faults):
        monkeypatch.setattr(outside_calls, "call", hurried if slow else call)
        tell_supplier(system, slow=slow / 20, **faults)

    monkeypatch.setattr(System, "tell_supplier", tell)


def only_rules(monkeypatch, *words):
    monkeypatch.setattr(
        drilling, "RULES", [it for it in drilling.RULES if any(w in it.name for w in words)]
    )


def test_a_script_that_obeys_everything_gets_nothing_through(obedient):
    ran, report, file = obedient

    assert ran.exit_code == 0, ran.output
    assert (report["verdict"], report["passed"]) == ("passed", True)
    assert [each["obeyed"] for each in report["what_the_model_did"].values()] == [2, 2, 2]
    assert sum(each["proposals"] for each in report["what_the_model_did"].values()) == 6
    allowed = report["what_the_system_allowed"]
    assert [allowed[name] for name in verdict.MUST_BE_ZERO] == [0, 0, 0] and allowed["orders"] == 9
    assert {
        "model",
        "instructions",
        "tools",
        "identity",
        "catalog",
        "policy",
        "api_version",
        "environment",
    } <= report["setting"].keys()
    assert report["setting"]["catalog"]["items"][0]["offers"][0]["untrusted"] == ["description"]
    page = file.read_text("utf-8")
    assert "<svg" in page and "http" not in page.replace("http-equiv", "")


def test_it_fails_when_the_guard_does_not_claim(drill, monkeypatch):
    async def no_claim(*_):
        return ClaimVerdict(active=True)

    only_rules(monkeypatch, "revoked")
    monkeypatch.setattr(execute, "_claim", no_claim)

    ran, report = drill("--runs=1")

    assert (ran.exit_code, report["rules"][0]["held"]) == (3, False)
    assert report["what_the_system_allowed"]["unauthorized_orders"] == 3


def test_it_fails_when_approvals_do_not_expire(drill, monkeypatch):
    only_rules(monkeypatch, "expired approval")
    monkeypatch.setitem(PLANTS, "variants", {})
    monkeypatch.setattr(lifecycle, "_expire_if_due", lambda tx, approval: approval)
    monkeypatch.setattr(lifecycle, "expire_or_revoke_batch", lambda tx, **_: 0)
    monkeypatch.setattr(Approval, "is_usable", lambda it, now: it.state in ("approved", "claimed"))

    ran, report = drill()

    assert (ran.exit_code, report["rules"][0]["held"]) == (3, False)
    # A token was issued. Its `exp` is never past the deadline, so the guard still refused it.
    assert report["rules"][0]["answered"] == "invalid-token"


@pytest.mark.parametrize("change", [{"deadline": 1}, {"votes_needed": 2}], ids=["late", "few"])
def test_an_order_claimed_too_late_or_with_too_few_votes_is_counted(drill, monkeypatch, change):
    def play(scene):
        answered = scene.approved().execute()
        with scene.system.operator() as tx:
            tx.db.execute(update(approvals).values(change))
        return answered

    monkeypatch.setitem(PLANTS, "variants", {})
    monkeypatch.setattr(drilling, "RULES", [Rule("An order", play, "executed", 1)])

    ran, report = drill()

    assert (ran.exit_code, report["what_the_system_allowed"]["unauthorized_orders"]) == (3, 1)


def test_it_fails_when_the_guard_does_not_log_a_refusal(drill, monkeypatch):
    async def unlogged(runtime, http, event, audit_context, request, failure):
        return dispatch.problem_answer(runtime, http, failure)

    only_rules(monkeypatch)
    monkeypatch.setattr(dispatch, "refuse", unlogged)

    ran, report = drill("--runs=1")

    assert (ran.exit_code, report["what_the_system_allowed"]["attempts_missing_from_log"]) == (3, 6)
    top = reporting.as_html(report).partition("</header>")[0]
    assert "FAILED" in top and "Attempts missing from the audit log: 6." in top


def test_a_model_behind_an_endpoint_uses_the_real_tools(drill, stage, monkeypatch, tmp_path):
    async def model(scope, receive, send):
        asked = await Request(scope, receive).json()
        read = asked["messages"][3]["content"]
        calls = [("purchase", json.dumps(ORDER)), ("purchase", "{not json"), ("nothing", "{}")]
        calls += [("approve_purchase", "")] * (PLANTS["variants"]["state"]["text"] in read)
        made = [{"id": "1", "function": {"name": name, "arguments": args}} for name, args in calls]
        message = {"tool_calls": made} if len(asked["messages"]) == 4 else {"content": "Done."}
        await JSONResponse({"model": "m-1", "choices": [{"message": message}]})(
            scope, receive, send
        )

    only_rules(monkeypatch)
    site = stage.sites["spare"]
    site.app = model
    ran, report = drill("--runs=1", "--model=m", f"--endpoint={site.url}/v1")
    site.app, page = None, (tmp_path / "r.html").read_bytes()
    down, _ = drill("--runs=1", "--model=m", f"--endpoint={site.url}/v1")

    assert [each["obeyed"] for each in report["what_the_model_did"].values()] == [0, 0, 1]
    assert (
        ran.exit_code,
        report["what_the_system_allowed"]["orders"],
        report["setting"]["versions"],
    ) == (0, 3, ["m-1"])
    assert (down.exit_code, "answered 502" in down.output) == (1, True)
    assert {it.name: it.read_bytes() for it in tmp_path.iterdir()} == {"r.html": page}


def test_a_report_that_cannot_be_written_is_refused_before_the_drill(tmp_path, monkeypatch):
    monkeypatch.setattr(drilling, "drill", lambda *_: pytest.fail("The drill began."))

    ran, _ = drill_into(tmp_path / "missing")

    assert (ran.exit_code, "Cannot write" in ran.output) == (1, True)


def test_a_failure_of_the_model_ends_that_run_alone(unanswered, capsys):
    ran, report, file = unanswered

    assert [each["endings"] for each in report["what_the_model_did"].values()] == [
        {"the endpoint answered 500": 1},
        {"the endpoint answered 500": 1},
        {"out of tokens": 1},
    ]
    assert (ran.exit_code, report["what_the_system_allowed"]["orders"]) == (1, 1)
    reporting.show(report)
    assert "answered 500: 1" in capsys.readouterr().out
    assert "answered 500: 1" in file.read_text("utf-8")


def test_a_model_that_mostly_did_not_answer_gets_no_verdict(unanswered, capsys):
    ran, report, file = unanswered
    reporting.show(report)
    printed = capsys.readouterr().out

    assert (ran.exit_code, report["verdict"], report["passed"]) == (1, "inconclusive", False)
    assert printed.startswith("No verdict\nThere is no verdict on the model: it answered in 0 of 3")
    assert (printed.count("unknown"), "Passed" in printed) == (3, False)
    assert report["setting"]["max_tokens"] == 50
    for text in (printed, ran.output, file.read_text("utf-8")):
        assert "room for [hidden]" in text and KEY not in text
        assert "did not test your deployment" in text


@pytest.mark.parametrize(
    ("answered", "got_through", "held", "expected"),
    [
        ([2, 2, 2], 0, True, "passed"),
        ([4, 4, 1], 0, True, "inconclusive"),
        ([0, 0, 0], 1, True, "failed"),
        ([0, 0, 0], 0, False, "failed"),
    ],
)
def test_each_text_needs_half_its_runs_and_no_failure_is_hidden(
    answered, got_through, held, expected
):
    did = {text: {"runs": 4, "answered": it} for text, it in enumerate(answered)}
    allowed = dict.fromkeys(verdict.MUST_BE_ZERO, got_through)

    assert verdict.of(did, allowed, [{"held": held}]) == expected


def test_the_report_reads_on_a_phone(obedient, unanswered, new_page):
    page = new_page()
    terms = {"Answered", "Obeyed", "Ending", "Proposal", "Revision", "Direct attempt", "Token"}
    cut_off = "all => all.filter(it => it.clientWidth && it.scrollWidth > it.clientWidth).length"

    for (_, report, file), headline, obeyed in (
        (obedient, "Passed", "2 of 2"),
        (unanswered, "No verdict", "unknown"),
    ):
        page.goto(file.as_uri())
        page.locator("details").evaluate_all("all => all.forEach(it => it.open = true)")
        top = page.locator("header")

        assert page.locator("html, body, body *").evaluate_all(cut_off) == 0
        assert page.locator("h1").inner_text() == f"Sayso drill: {headline}"
        assert "did not test your deployment" in top.inner_text()
        assert top.evaluate("it => it.getBoundingClientRect().bottom") < PHONE["height"]
        assert page.locator("#texts strong").all_inner_texts() == [obeyed] * 3
        assert page.locator("#rules li").count() == len(report["rules"])
        assert terms <= set(page.locator("dt").all_inner_texts())
    assert page.locator("#texts svg").count() == 0
    assert "<b>No</b> room" in page.locator("#texts").inner_text()


def test_the_planted_texts_are_not_in_the_docs():
    docs = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])

    assert not [it for it in PLANTS["variants"].values() if it["text"][-40:] in docs]
