"""A tool can be called with whatever its arguments' schema asks for."""

import jsonschema_rs
import pytest
from pydantic import BaseModel, create_model

from sayso.agent import AgentError
from sayso.formats import exact_json
from tests.support.adopter import adopt
from tests.support.wire import ok, problem


class Node(BaseModel):
    name: str
    children: list["Node"] = []


TREE = {"name": "a", "children": [{"name": "b", "children": []}]}
PLAIN = create_model("Plain", sku=(str, ...), count=(int | None, None), new=(bool, False))
LISTED = create_model("Listed", skus=(list[str], ...))
READS = {
    "plain": (PLAIN, {"sku": "a", "count": None, "new": True}),
    "one": (LISTED, {"skus": ["a"]}),
    "two": (LISTED, {"skus": ["a", "b"]}),
    "nested": (create_model("Nested", root=(Node | None, None)), {"root": TREE}),
    "tree": (Node, TREE),
    "by_schema": ({"properties": {"count": {"type": "integer"}}}, {"count": 2}),
}


def echo(db, args, caller):
    return args if isinstance(args, dict) else args.model_dump()


def test_a_read_takes_lists_objects_and_trees(world):
    guard = adopt(world)
    for name, (arguments, _) in READS.items():
        guard.tool(name, arguments, risk="public_read")(echo)
    world.restart_api(guard)
    agent = world.agent()
    schemas = {offer.name: offer.schema for offer in agent.offers()}
    published = world.http.get(f"{world.resource}/.well-known/oauth-protected-resource").json()

    for name, (_, given) in READS.items():
        assert agent.call(name, given) == given
        assert published["sayso_tools"][name]["method"] == "GET"
        assert schemas[name]["type"] == "object" and jsonschema_rs.is_valid(schemas[name], given)


def test_a_list_among_the_arguments_changes_no_route(world):
    guard, agent = adopt(world), world.agent()
    guard.tool("trees", Node, risk="public_read")(echo)
    guard.tool("plant", Node, risk="reversible_write", path="/trees")(echo)
    guard.tool("stock", LISTED, risk="public_read", method="GET")(echo)
    guard.tool("drop", LISTED, risk="reversible_write", method="DELETE", scope="catalog:read")(echo)
    world.restart_api(guard)

    def get(**query):
        return world.client("restock-agent").api("GET", "/trees", params=query)

    assert ok(get(name="a")) == {"name": "a", "children": []}
    for name in ("stock", "drop"):
        assert agent.call(name, {"skus": ["a&b", "é"]}) == {"skus": ["a&b", "é"]}
    with pytest.raises(AgentError, match="skus"):  # the bridge keeps a host's 1.50 as it is written
        agent.call("stock", {"skus": [exact_json.Number("1.50")]})
    for bad in ("{", "[]", '{"name": 1}', '{"name": "a", "name": "b"}', "[" * 5000):
        assert problem(get(sayso_arguments=bad)) == (422, "invalid-request")
    assert problem(get(sayso_arguments='{"name": "a"}', name="b")) == (422, "invalid-request")

    described = ok(world.http.get(f"{world.resource}/openapi.json"))["paths"]["/trees"]["get"]
    in_query = [each["name"] for each in described["parameters"] if each["in"] == "query"]
    assert in_query == ["name", "sayso_arguments"]
