"""The blocking `wake` finds a subgraph's call for which LangGraph has recorded no interrupt."""

import pytest

from tests.agents.test_frameworks import links
from tests.agents.test_subgraphs import CONFIG, around, clerk, compiled

pytestmark = pytest.mark.interop


def test_of_two_parallel_calls_the_one_that_is_not_on_record_runs(world):
    from sayso.adapters.langgraph import wake

    agent = world.agent()
    graph = compiled(around(clerk(agent, ("a", 1), ("b", 2))))
    graph.invoke({"messages": []}, CONFIG)
    [recorded] = graph.get_state(CONFIG).interrupts
    [other] = set(links(world)) - {recorded.value["sayso"]["approval_uri"]}
    world.person("ana").decide(other, "approve")

    assert (wake(graph, agent, ["t"]), len(world.orders())) == (["t"], 1)
