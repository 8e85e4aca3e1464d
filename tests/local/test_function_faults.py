"""A function that needs approval tells a fault from a refusal, and never runs after either."""

import httpx
import pytest

from sayso.agent import AgentError, NotRun
from tests.local.test_function import agent_of, decides, mailer, meddled, not_run, states
from tests.support import configs
from tests.support.local import local_type


def test_a_claim_that_fails_at_the_server_is_unconfirmed_and_one_that_is_refused_is_not(world):
    world.restart_server(local_type("email"))
    answers = [
        httpx.Response(500, json={"error": "server_error"}),
        httpx.Response(401, json={"error": "invalid_client"}),
    ]
    agent, _ = meddled(world, "/oauth/claim", lambda _: answers.pop(0))
    send, sent = mailer(agent, on_waiting=decides(world))

    assert not_run(send, ["eva"]).status == "unconfirmed"
    with pytest.raises(AgentError) as refused:
        send(["max"])

    assert (refused.value.reason, sent) == ("invalid_client", [])


def test_a_proxys_error_is_not_taken_for_a_persons_refusal(world):
    from_proxy = httpx.Response(404, json={"error": "no_route"})
    send, _ = mailer(meddled(world, "/bc-authorize", lambda _: from_proxy)[0])

    with pytest.raises(AgentError) as fault:
        send(["eva"])

    assert not isinstance(fault.value, NotRun)


def test_a_type_that_is_not_local_has_its_request_taken_back(world):
    schema = {"type": "object", "properties": {"statement": {"type": "string"}}}
    declared = {"title": "Mail", "schema": schema, "rules": [{"role": "purchasing"}]}
    world.restart_server(
        configs.distributor(types=["purchase", "email"]), types={"email": declared}
    )
    send, sent = mailer(agent_of(world))

    with pytest.raises(AgentError, match="needs `local = true`"):
        send(["eva"])

    assert (states(world), sent) == (["revoked"], [])
