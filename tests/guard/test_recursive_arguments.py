"""A model of arguments that refers to itself spoils no list of tools."""

import jsonschema_rs

from tests.guard.test_argument_shapes import TREE, Node, echo
from tests.support.adopter import adopt
from tests.support.wire import ok


def test_mcp_lists_it_with_a_schema_that_a_tree_fits(world, agent):
    guard = adopt(world)
    guard.tool("tree", Node, risk="public_read")(echo)
    world.restart_api(guard)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}

    answer = ok(agent.api("POST", "/mcp", headers={"Accept": "application/json"}, json=listing))

    schemas = {tool["name"]: tool["inputSchema"] for tool in answer["result"]["tools"]}
    assert "purchase_propose" in schemas
    assert jsonschema_rs.is_valid(schemas["tree"], TREE)
    assert not jsonschema_rs.is_valid(schemas["tree"], {"name": "a", "children": [{"name": 1}]})
