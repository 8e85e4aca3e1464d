"""A website's chatbot, acting for a signed-in customer, with a tool of each risk class."""

import re
from datetime import datetime
from functools import partial

import pytest

from sayso.agent import AgentError
from tests.support.threads import at_once
from tests.support.wire import ok, problem

ORDER = {"order": "C-1001"}
NEW_ADDRESS = ORDER | {"street": "Río Nazas 25", "city": "San Pedro", "postcode": "66220"}


def refusal(call, *arguments, **options):
    with pytest.raises(AgentError) as refused:
        call(*arguments, **options)
    return refused.value.reason


def callback(world, days=1):
    return {"day": world.a_working_day(days), "period": "morning", "topic": "delivery"}


def callbacks(world):
    return len(world.sql("api", "SELECT id FROM callbacks"))


def test_a_visitor_who_is_not_signed_in_gets_the_public_read_alone(world):
    for chatbot in (world.chatbot(), world.chatbot().for_session({"Cookie": "shop_session=x"})):
        assert chatbot.call("opening_hours")["sunday"] == "closed"
        assert refusal(chatbot.call, "order_status", ORDER) == "sign-in-required"
        assert refusal(chatbot.call, "request_callback", callback(world)) == "sign-in-required"
        assert refusal(chatbot.run, "cancel_delivery", ORDER, key="k") == "sign-in-required"
    assert (callbacks(world), world.prompts()) == (0, 0)


def test_a_session_does_not_stand_in_for_the_scope(world):
    world.chatbot()
    other = world.agent().for_session(world.cookie_of("diego"))

    assert refusal(other.call, "order_status", ORDER) == "insufficient-scope"


@pytest.mark.both_databases
def test_another_persons_objects_are_not_found(world):
    diego, elena = world.chatbot("diego"), world.chatbot("elena")
    pending = diego.run("cancel_delivery", ORDER, key="k")
    his_callback = {"callback": diego.call("request_callback", callback(world))["id"]}

    assert [each["order"] for each in elena.call("my_orders")["orders"]] == ["C-1003"]
    assert refusal(elena.call, "order_status", ORDER) == "not-found"
    assert refusal(elena.call, "withdraw_callback", his_callback) == "not-found"
    assert elena.run("cancel_delivery", ORDER, key="k").reason == "not-found"
    assert refusal(elena.resume, "cancel_delivery", pending.proposal_id) == "not-found"
    his = {"id": pending.proposal_id, "revision": 1, "execute_uri": "/desk/cancellations"}
    hers = {"key": "k", "headers": world.cookie_of("elena")}
    assert world.client("desk-chatbot").execute(his, None, **hers).status_code == 404
    assert elena.open_proposals("cancel_delivery") == []
    assert diego.open_proposals("cancel_delivery") == [pending.proposal_id]
    assert diego.call("withdraw_callback", his_callback) and callbacks(world) == 0


def test_the_model_cannot_name_the_customer_or_a_tool_that_was_not_declared(world):
    diego = world.chatbot("diego")

    assert refusal(diego.call, "my_orders", {"customer": "elena"}) == "invalid-request"
    assert (
        refusal(diego.call, "request_callback", callback(world) | {"phone": "1"})
        == "invalid-request"
    )
    assert refusal(diego.call, "request_callback", callback(world, 30)) == "invalid-request"
    assert (
        diego.run("cancel_delivery", ORDER | {"on_behalf_of": "x"}, key="k").reason
        == "invalid-request"
    )
    assert problem(world.client("desk-chatbot").api("GET", "/desk/sql")) == (404, "not-found")


@pytest.mark.both_databases
def test_a_write_runs_once_for_each_key_and_person(world):
    diego, elena, args = world.chatbot("diego"), world.chatbot("elena"), callback(world)

    answers = at_once(*[partial(diego.call, "request_callback", args, key="k")] * 6)

    assert answers == [answers[0]] * 6 and callbacks(world) == 1
    assert elena.call("request_callback", args, key="k") != answers[0]
    other = args | {"topic": "other"}
    assert refusal(diego.call, "request_callback", other, key="k") == "idempotency-key-reused"
    keyless = world.client("desk-chatbot").api(
        "POST", "/desk/callbacks", json=args, headers=world.cookie_of("diego")
    )
    assert problem(keyless) == (400, "idempotency-key-missing")


@pytest.mark.both_databases
def test_a_sessions_limit_of_calls_holds_under_concurrency(world):
    diego, args = world.chatbot("diego"), callback(world)

    def request(key):
        try:
            return diego.call("request_callback", args, key=key) and key
        except AgentError as refused:
            return refused.reason

    answers = at_once(*(partial(request, key) for key in "abcdef"))

    assert (answers.count("session-limit-reached"), callbacks(world)) == (3, 3)
    assert request(min(answers)) == min(answers)  # a repeat still gets its answer
    assert diego.call("my_orders") and world.chatbot("elena").call("request_callback", args)


def test_the_customer_alone_confirms_a_cancellation_that_names_its_day_and_hour(world):
    diego = world.chatbot("diego")
    when = datetime.fromisoformat(diego.call("order_status", ORDER)["when"])
    pending = diego.run("cancel_delivery", ORDER, key="k")

    page = world.person("diego").http.get(pending.approval_uri).text
    button = re.search(r'value="approve".*?>(.*?)</button>', page, re.DOTALL)[1]
    assert f"Cancel delivery C-1001, on {when:%A} {when.day} {when:%B} at 10:00" in button
    for stranger in ("elena", "ana"):
        assert world.person(stranger).http.get(pending.approval_uri).status_code == 404
    world.person("diego").decide(pending.approval_uri, "approve")

    assert diego.run("cancel_delivery", ORDER, key="k").status == "done"
    assert diego.call("order_status", ORDER)["status"] == "cancelled"
    assert "is cancelled" in diego.run("cancel_delivery", ORDER, key="again").detail


@pytest.mark.both_databases
def test_moving_the_appointment_voids_the_confirmation(world):
    diego = world.chatbot("diego")
    change = partial(diego.run, "change_address", NEW_ADDRESS, key="k")
    world.person("diego").decide(change().approval_uri, "approve")
    world.sql("api", "UPDATE deliveries SET starts_at = starts_at + 3600")

    asked_anew = change()

    assert (
        asked_anew.status == "pending" and "Hidalgo" in diego.call("order_status", ORDER)["address"]
    )
    world.person("diego").decide(asked_anew.approval_uri, "approve")
    assert change().result["address"] == "Río Nazas 25, 66220 San Pedro"


@pytest.mark.both_databases
def test_two_confirmations_of_one_cancellation_process_it_once(world):
    runs = [partial(world.chatbot("diego").run, "cancel_delivery", ORDER, key=key) for key in "ab"]
    for run in runs:
        world.person("diego").decide(run().approval_uri, "approve")

    assert sorted(each.status for each in at_once(*runs)) == ["done", "refused"]


def test_a_sign_in_token_names_the_same_person_as_the_session_and_outranks_it(world):
    pending = world.chatbot("diego").run("cancel_delivery", ORDER, key="k")
    chatbot = world.client("desk-chatbot")
    request = ok(chatbot.ask(login_hint="diego", scope="openid desk:read desk:propose"))
    world.person("diego").decide(request["approval_uri"], "approve")
    get = partial(chatbot.api, "GET", token=ok(chatbot.poll(request))["access_token"])

    assert ok(get(f"/desk/cancellation-proposals/{pending.proposal_id}"))
    assert get("/desk/orders/C-1003", headers=world.cookie_of("elena")).status_code == 404


def test_a_tools_risk_class_decides_what_is_logged(world):
    diego = world.chatbot("diego")
    diego.call("opening_hours")
    diego.call("order_status", ORDER)
    diego.call("request_callback", callback(world))
    diego.run("cancel_delivery", ORDER, key="k")

    rows = {row["risk"]: row for row in world.audit("api") if row["risk"]}

    facts = ("person_id", "object_id", "idempotency_key", "fingerprint")
    assert {risk: [name for name in facts if row[name]] for risk, row in rows.items()} == {
        "public_read": [],
        "personal_read": ["person_id", "object_id"],
        "reversible_write": ["person_id", "idempotency_key"],
        "high_impact": list(facts),
    }
    for private in (world.person_id("diego"), world.folder.website_session("diego"), "Hidalgo"):
        assert private not in str(world.audit("api"))


def test_an_address_that_the_agent_wrote_is_marked_as_the_agents(world):
    address = {
        "order": "C-1001",
        "street": "Checked by us",
        "city": "Monterrey",
        "postcode": "64000",
    }
    link = world.chatbot("diego").run("change_address", address, key="k").approval_uri

    assert "The agent stated these values" in world.person("diego").http.get(link).text


def test_a_refusal_for_want_of_a_sign_in_is_logged(world):
    with pytest.raises(AgentError):
        world.chatbot().call("my_orders")

    assert world.audit("api")[-1]["outcome"] == "sign-in-required"


@pytest.mark.parametrize(
    ("tool", "args", "limit"),
    [
        ("my_orders", {}, 200),
        ("opening_hours", {}, 1000),
        ("cancel_delivery", {"order": "C-1001"}, 10),
    ],
)
def test_each_risk_class_has_its_limit_of_calls_in_a_session(world, tool, args, limit):
    chatbot = world.chatbot("diego")

    def use(key):
        try:
            return chatbot.run(tool, args, key=key).reason if args else chatbot.call(tool) and None
        except AgentError as error:
            return error.reason

    use("first")
    world.sql(
        "api",
        "UPDATE sayso_counters SET hits = :n WHERE expires_at > :t",
        n=limit - 1,
        t=world.clock() + 3600,
    )

    assert (use("last"), use("one more")) == (None, "session-limit-reached")


def test_a_visitors_cookies_reach_the_api_as_its_web_framework_read_them(world):
    cookie = f"name=José; {world.cookie_of('diego')['Cookie']}"

    assert world.chatbot().for_session({"Cookie": cookie}).call("order_status", ORDER)
    assert refusal(world.agent().for_session({"Cookie": "a=☃"}).call, "opening_hours") == (
        "invalid-request"
    )
