"""`requires_approval`, and through it the flow that every client of a local type uses."""

import asyncio
import inspect
import pickle
import threading
from dataclasses import dataclass

import httpx
import pytest

from sayso import ConfigError
from sayso.agent import Agent, AgentError, AsyncAgent, NotRun
from tests.support.approver import words_on
from tests.support.local import local_type
from tests.support.threads import at_once


@pytest.fixture
def world(world):
    world.restart_server(local_type("email"))
    return world


def agent_of(world, kind=Agent, **options):
    key = world.folder.key("restock-agent").private_jwk
    return kind(
        issuer=world.issuer, client_id="restock-agent", key=key, clock=world.clock, **options
    )


def mailer(agent, **options):
    sent = []

    @agent.requires_approval("email", title="E-mail {to}", **options)
    def send(to: list[str], subject: str = "Your order") -> str:
        """Send an e-mail."""
        sent.append((to, subject))
        return "sent"

    return send, sent


def not_run(function, *args, **kwargs):
    with pytest.raises(NotRun) as raised:
        function(*args, **kwargs)
    return raised.value.outcome


def decides(world, decision="approve", comment=""):
    return lambda pending: world.person("ana").decide(pending.approval_uri, decision, comment)


def states(world):
    return sorted(row["state"] for row in world.sql("server", "SELECT state FROM approvals"))


class Meddling(httpx.HTTPTransport):
    """Gives each request for one path to `meddle`, with a function that sends it."""

    def __init__(self, path, meddle):
        super().__init__()
        self.path, self.meddle, self.count = path, meddle, 0

    def handle_request(self, request):
        send = super().handle_request
        if request.url.path != self.path:
            return send(request)
        self.count += 1
        return self.meddle(lambda: send(request))


def meddled(world, path, meddle):
    transport = Meddling(path, meddle)
    http = world.enter_context(httpx.Client(transport=transport))
    return agent_of(world, http_client=http), transport


def lose_answer(send):
    send().read()
    raise httpx.ReadError("lost")


def test_one_approval_runs_one_call_with_the_defaults_that_were_shown(world):
    send, sent = mailer(agent_of(world))

    pending = not_run(send, ["eva@example.com"])
    page = words_on(world.person("ana").http.get(pending.approval_uri))
    assert (pending.status, sent) == ("pending", [])
    assert "Your order" in page
    assert pickle.loads(pickle.dumps(NotRun(pending))).outcome == pending
    decides(world)(pending)

    assert not_run(send, ["eva@example.com"], "Other").approval_uri != pending.approval_uri
    assert send(to=["eva@example.com"], subject="Your order") == "sent"
    assert not_run(send, ["eva@example.com"]).status == "pending"
    assert sent == [(["eva@example.com"], "Your order")]
    assert states(world) == ["executed", "pending", "pending"]


def test_a_key_runs_once_for_good_and_only_with_its_first_arguments(world):
    send, sent = mailer(
        agent_of(world), key=lambda subject, **_: subject, on_waiting=decides(world)
    )

    send(["eva"])
    repeat = not_run(send, ["eva"])
    with pytest.raises(AgentError) as other:
        send(["max"])

    assert (repeat.reason, repeat.is_repeat, len(sent)) == ("already_run", True, 1)
    assert other.value.reason == "idempotency-key-reused"


def test_a_call_that_was_sent_back_is_corrected_under_its_key(world):
    send, sent = mailer(agent_of(world), key=lambda subject, **_: subject)
    world.person("ana").decide(not_run(send, ["all"]).approval_uri, "changes", "Only Eva")

    corrected = not_run(send, ["eva"])

    assert "Changed since revision 1" in world.person("ana").http.get(corrected.approval_uri).text
    decides(world)(corrected)
    assert (send(["eva"]), not_run(send, ["eva"]).reason, len(sent)) == ("sent", "already_run", 1)


def test_another_function_cannot_spend_the_approval(world):
    gate = agent_of(world).requires_approval("email", title="Handle {order}")

    @gate
    def confirm(order): ...

    @gate
    def cancel(order): ...

    decides(world)(not_run(confirm, 7))

    assert not_run(cancel, 7).status == "pending"


@pytest.mark.both_databases
@pytest.mark.parametrize("key", [None, lambda **_: "job-7"], ids=["no key", "a key"])
def test_twenty_calls_at_once_run_it_once(world, key):
    all_have_tokens = threading.Barrier(20)

    def together(send):
        all_have_tokens.wait(60)
        return send()

    agent, _ = meddled(world, "/oauth/claim", together)
    send, sent = mailer(agent, key=key, for_model=True)
    decides(world)(not_run(mailer(agent, key=key)[0], ["eva"]))

    said = at_once(*[lambda: send(["eva"])] * 20)

    assert (len(sent), said.count("sent"), states(world)) == (1, 1, ["executed"])
    assert sum(each.startswith("Stop.") for each in said) == 19


def test_a_change_by_the_caller_while_it_waits_does_not_reach_the_function(world):
    to = ["eva"]

    def meanwhile(pending):
        to.append("max")
        decides(world)(pending)

    send, sent = mailer(agent_of(world), wait=60, on_waiting=meanwhile)
    send(to)

    assert sent == [(["eva"], "Your order")]


def test_a_method_keeps_its_object_which_must_not_change_while_it_waits(world):
    changes = [50]

    def meanwhile(pending):
        invoice.amount += changes.pop() if changes else 0
        decides(world)(pending)

    @dataclass
    class Invoice:
        amount: int
        is_paid: bool = False

        @agent_of(world).requires_approval("email", title="Pay {self.amount}", on_waiting=meanwhile)
        def pay(self):
            self.is_paid = True

    invoice = Invoice(5)
    assert (not_run(invoice.pay).reason, invoice.is_paid) == ("changed", False)
    invoice.pay()
    assert invoice == Invoice(55, is_paid=True)


def test_rules_test_the_summary_and_what_is_unshown_is_not_sent(world):
    world.restart_server(local_type("email", when={"people": {"below": 3}}))
    options = {"unshown": ["password"], "summary": lambda to, **_: {"people": len(to)}}

    @agent_of(world).requires_approval(
        "email", title="Mail", display={"body": {"kind": "code"}}, **options
    )
    def send(to, body, password): ...

    assert not_run(send, ["a", "b"], "Hi", "hunter2").status == "pending"
    assert not_run(send, ["a", "b", "c", "d"], "Hi", "hunter2").reason == "policy"
    assert "hunter2" not in world.everything_stored()


@pytest.mark.parametrize(
    ("decision", "start"), [("deny", "Stop."), ("changes", "Correct the request.")]
)
def test_a_model_is_told_a_refusal_with_its_comment(world, decision, start):
    on_waiting = decides(world, decision, "Copy in Max")
    send, sent = mailer(agent_of(world), on_waiting=on_waiting, for_model=True)

    first, again = send(["eva"]), send(["eva"])

    assert (first, sent, world.prompts()) == (again, [], 1)
    assert first.startswith(start)
    assert '"Copy in Max"' in first


def test_a_revocation_just_before_the_claim_wins(world):
    asked = []

    def revoke_first(send):
        decides(world, "revoke", "Not today")(asked[0])
        return send()

    agent, _ = meddled(world, "/oauth/claim", revoke_first)
    send, sent = mailer(agent, on_waiting=lambda it: (asked.append(it), decides(world)(it)))
    outcome = not_run(send, ["eva"])

    assert (outcome.reason, outcome.comment, sent) == ("revoked", "Not today", [])


def test_a_claim_whose_answer_is_lost_is_not_repeated_and_never_runs(world):
    agent, claims = meddled(world, "/oauth/claim", lose_answer)
    send, sent = mailer(agent, key=lambda **_: "k", on_waiting=decides(world))

    assert not_run(send, ["eva"]).status == "unconfirmed"
    assert "did not run it" in not_run(send, ["eva"]).detail
    assert (sent, claims.count, states(world)) == ([], 1, ["failed"])


def test_a_lost_token_is_replaced_with_no_new_prompt(world):
    agent, polls = meddled(
        world, "/oauth/token", lambda it: it() if polls.count > 1 else lose_answer(it)
    )
    send, _ = mailer(agent, on_waiting=decides(world))

    assert (send(["eva"]), states(world)) == ("sent", ["executed"])


def test_a_lost_token_prompts_nobody_if_another_call_has_run_meanwhile(world):
    other, sent_by_other = mailer(agent_of(world))

    def overtaken(send):
        if polls.count > 1:
            return send()
        send().read()
        other(["eva"])
        raise httpx.ReadError("lost")

    agent, polls = meddled(world, "/oauth/token", overtaken)
    send, sent = mailer(agent, on_waiting=decides(world))

    assert not_run(send, ["eva"]).reason == "already_run"
    assert (sent, len(sent_by_other), states(world)) == ([], 1, ["executed"])


def test_a_report_that_fails_is_retried_until_its_deadline_and_changes_no_result(world, caplog):
    def slow_outage(_):
        world.clock.advance(6)
        raise httpx.ConnectError("down")

    agent, reports = meddled(world, "/oauth/report", slow_outage)
    send, _ = mailer(agent, on_waiting=decides(world))

    assert (send(["eva"]), reports.count, states(world)) == ("sent", 2, ["claimed"])
    assert "could not be told" in caplog.text


def test_an_error_of_the_adopters_http_client_does_not_lose_the_result(world):
    agent, _ = meddled(world, "/oauth/report", lambda _: 1 / 0)

    assert mailer(agent, on_waiting=decides(world))[0](["eva"]) == "sent"


def test_the_functions_own_error_is_reported_and_is_never_turned_into_words(world):
    gate = agent_of(world).requires_approval(
        "email", title="Mail", on_waiting=decides(world), for_model=True
    )

    @gate
    def fails():
        raise AgentError("Its own", reason="unavailable")

    @gate
    def lazy():
        return (n for n in range(3))

    with pytest.raises(AgentError, match="Its own"):
        fails()
    assert list(lazy()) == [0, 1, 2]
    assert states(world) == ["failed", "unconfirmed"]


@pytest.mark.parametrize("kind", [Agent, AsyncAgent])
def test_an_async_function_waits_beside_other_tasks_and_reports_a_cancellation(world, kind):
    async def scene():
        asked, started = asyncio.Queue(), asyncio.Event()

        @agent_of(world, kind).requires_approval(
            "email", title="Mail", wait=60, on_waiting=asked.put_nowait
        )
        async def send(hangs):
            started.set()
            return await asyncio.Event().wait() if hangs else "sent"

        async def approved(hangs):
            started.clear()
            task = asyncio.create_task(send(hangs))
            await asyncio.to_thread(decides(world), await asked.get())
            await started.wait()
            return task

        assert await (await approved(False)) == "sent"
        (hanging := await approved(True)).cancel()
        with pytest.raises(asyncio.CancelledError):
            await hanging
        with pytest.raises(ConfigError, match="would block the event loop"):
            mailer(agent_of(world, kind), wait=60)[0](["eva"])

    asyncio.run(asyncio.wait_for(scene(), 50))

    assert states(world) == ["executed", "failed"]


def test_an_agent_with_no_api_says_so_only_where_one_is_needed(world, monkeypatch):
    for name, value in world.agent_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("SAYSO_RESOURCE")
    agent = Agent.from_env()
    send, _ = mailer(agent)

    assert str(inspect.signature(send)) == "(to: list[str], subject: str = 'Your order') -> str"
    assert (send.__name__, send.__doc__) == ("send", "Send an e-mail.")
    assert not_run(send, ["eva"]).status == "pending"
    with pytest.raises(ConfigError, match="Set SAYSO_RESOURCE in the environment"):
        agent.run("purchase", {}, key="k")
