"""The bridge tells a model the same, whichever half of a result its host shows."""

import json

import pytest

from sayso.agent import AsyncAgent
from tests.gateway.several import TEXT, tool
from tests.support.hosts import CURRENT, PREVIOUS, bridged, over_lines, text_of, wait_for
from tests.support.wire import order_of

WRITTEN = {"type": "text", "text": "Written."}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}


def test_every_answer_about_an_action_has_all_its_words_in_both_halves(world):
    with bridged(world.agent(kind=AsyncAgent)) as host:
        pending = host.call("purchase", order_of(1))
        world.person("ana").decide(pending.structured_content["approval_uri"], "approve", "Once.")
        done, repeat = (host.call("purchase", order_of(1)) for _ in "ab")
        too_late = wait_for(host, "purchase", pending, "sayso_cancel")
        others = [host.call("purchase", order_of(0)), host.call("nothing")]

    for each in (pending, done, repeat, too_late, *others):
        assert next(iter(each.structured_content.items())) == ("detail", text_of(each))
    openings = [text_of(each).partition(".")[0] for each in (pending, done, repeat, too_late)]
    assert openings == ["Wait", "Done", "Not run now", "Not taken back"]


def test_a_comment_and_a_repeat_are_told_around_a_relayed_result(several, world):
    host = several.start({"a": several.table("a", tool("write", text=TEXT), approve=["write"])})

    for result, carried in [
        ({"content": [WRITTEN], "structuredContent": {"detail": "ok"}}, {"detail": "ok"}),
        ({"content": [WRITTEN]}, "Written."),
        ({"content": [IMAGE]}, None),
    ]:
        several.servers["a"].reply, several.servers["a"].calls = {"result": result}, []
        pending = host.call("a_write", {"text": str(carried)})
        world.person("ana").decide(pending.structured_content["approval_uri"], "approve", "Once.")

        first, repeat = (host.call("a_write", {"text": str(carried)}) for _ in "ab")
        waited = wait_for(host, "a_write", pending)

        notes = [each.content[0].text for each in (first, repeat, waited)]
        assert all('"Once."' in each for each in notes) and len(several.servers["a"].calls) == 1
        assert ["Not run now" in each for each in notes] == [False, True, False]
        assert "sayso_repeat_after" in notes[1] and repeat.content[1:] == first.content[1:]
        halves = [each.structured_content for each in (first, repeat, waited)]
        if carried is None:  # with structured content, some hosts would drop the image
            assert halves == [None] * 3
        else:
            assert [each["detail"] for each in halves] == notes
            assert [each.get("result") for each in halves] == [carried, None, carried]
            assert halves[1]["earlier_result"] == carried


@pytest.mark.slow
def test_a_host_that_started_in_an_outage_is_told_when_the_tools_are_back(world):
    app, world.sites["api"].app = world.sites["api"].app, None
    with over_lines(world, CURRENT) as current, over_lines(world, PREVIOUS) as previous:
        for host in (current, previous):
            assert host.capabilities["tools"]["listChanged"]
            assert host.tool_names() == ["sayso_status"]
        world.sites["api"].app = app

        for host in (current, previous):
            host.wait_for("notifications/tools/list_changed")

            assert "purchase" in host.tool_names() and "sayso_status" not in host.tool_names()
            assert "items" in json.loads(host.call("catalog", "{}"))["result"]["structuredContent"]


def test_in_an_outage_the_model_can_learn_the_cause_and_a_known_list_stays(world, monkeypatch):
    monkeypatch.setattr("sayso.agent.wire.ATTEMPTS", 1)
    app, world.sites["api"].app = world.sites["api"].app, None
    with bridged(world.agent(kind=AsyncAgent)) as host:
        down = host.call("sayso_status")
        world.sites["api"].app = app
        up = host.call("sayso_status")
        world.sites["api"].app = None

        assert down.is_error and world.resource in text_of(down)
        assert "purchase" in text_of(up) and "purchase" in host.tools()
