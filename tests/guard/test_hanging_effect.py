"""The guard's worker goes on with its other messages while an effect hangs."""

import threading
from datetime import timedelta

import pytest

from tests.support.adopter import adopt, execute
from tests.support.interceptors import unreachable
from tests.support.threads import until


@pytest.mark.slow
def test_a_report_is_retried_while_the_worker_waits_for_a_supplier(world, agent):
    options = {"deduplicated": True, "timeout": timedelta(seconds=50)}
    is_sending, may_answer = threading.Event(), threading.Event()

    def hangs(run):
        is_sending.set()
        may_answer.wait(50)

    adopt(world, options, send=lambda run: 1 / 0)
    execute(agent)
    adopt(world, options, send=lambda run: None)
    with world.intercepting("server", "/oauth/report", unreachable):
        unreported, _ = execute(agent)
        world.clock.advance(10)
        running = adopt(world, options, {"worker": True}, send=hangs).lifespan()
        world.run(running.__aenter__())
        world.callback(lambda: world.run(running.__aexit__(None, None, None)))
        world.callback(may_answer.set)
        assert is_sending.wait(30) and agent.state(unreported) == "claimed"

    def is_reported():
        world.clock.advance(0.1)  # so that the report comes due again
        return agent.state(unreported) == "executed"

    until(is_reported)
