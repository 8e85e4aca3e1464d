"""The inbox, the history, and what an approval's page shows of its neighbours."""

import re

import pytest

from tests.support.wire import Purchase, ok
from tests.support.world import ROOT


def listed(page):
    return re.findall(r'id="(ap-[0-9a-f]+)"', page.text)


def ids(*purchases):
    return [each.request["approval_id"] for each in purchases]


def test_what_waits_is_in_the_inbox_and_all_else_in_the_history(world, agent):
    mine, colleagues, waiting = agent.approved(1), agent.approved(2, by="bruno"), agent.pending(3)
    ana = world.person("ana")

    assert listed(ana.inbox()) == ids(waiting)
    assert listed(ana.inbox("history")) == ids(colleagues, mine)
    assert listed(world.person("gil").inbox("history")) == []
    assert listed(world.person("carla").inbox("history")) == []
    world.clock.advance(3600)
    assert listed(ana.inbox()) == []
    assert re.findall("Lapsed|Expired", ana.inbox("history").text) == [
        "Expired",
        "Lapsed",
        "Lapsed",
    ]


@pytest.mark.parametrize("tab", ["", "history"])
def test_paging_loses_and_repeats_nothing_even_within_one_instant(world, agent, tab):
    world.clock.freeze()
    asked = [ok(agent.ask(login_hint="ana"))["approval_id"] for _ in range(30)]
    asked += ids(*(agent.pending(1) for _ in range(22)))
    world.clock.advance(3600 if tab else 0)
    pages = [world.person("ana").inbox(tab)]

    while older := re.search(r'id="older" href="(.*?)"', pages[-1].text):
        pages.append(world.person("ana").inbox(tab + older[1]))

    assert [len(listed(page)) for page in pages] == [25, 25, 2]
    assert sorted(each for page in pages for each in listed(page)) == sorted(asked)


def test_a_later_revision_shows_what_changed_and_the_earlier_one_leads_to_it(world, agent):
    first, ana = agent.pending(), world.person("ana")
    revised = ok(agent.revise(first.proposal, 41))
    second = Purchase(revised, ok(agent.ask(revised)))

    changes = re.findall("<(del|ins)>(.*?)</\\1>", ana.http.get(second.uri).text)

    assert [re.sub("<.*?>", "", text) for _, text in changes[:4]] == [
        *("12,480.00 MXN", "12,792.00 MXN", "40", "41")
    ]
    assert second.request["approval_id"] in ana.http.get(first.uri).text


@pytest.mark.sqlite_only
def test_the_brand_is_the_operators(world):
    logo = ROOT / "consent_ui/static/icon.png"
    world.restart_server(add=f'[brand]\nname = "Acme <Approvals>"\nlogo = "{logo}"')

    def get(path):
        return world.http.get(f"{world.issuer}/consent/{path}")

    assert "Acme &lt;Approvals&gt;" in get("login").text and "Sayso" not in get("login").text
    assert get("static/logo").content == logo.read_bytes()
    assert get("static/manifest.json").json()["name"] == "Acme <Approvals>"


@pytest.mark.sqlite_only
def test_the_page_of_a_100_line_order_weighs_under_60_kib(world, agent):
    proposal = ok(agent.propose(lines=[{"sku": "EMP-1180", "quantity": 1}] * 100), 201)

    page = world.person("ana").http.get(ok(agent.ask(proposal))["approval_uri"])

    loaded = set(re.findall(r'"(/consent/static/(?!app-icon).*?)"', page.text))
    assert len(loaded) == 4 and "://" not in "".join(re.findall('(?:src|href)="(.*?)"', page.text))
    weights = [len(world.http.get(page.url.join(path)).content) for path in loaded]
    assert len(page.content) + sum(weights) < 60 * 1024
