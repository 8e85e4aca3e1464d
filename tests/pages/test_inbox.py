"""The inbox, the history, and what an approval's page shows of its neighbours."""

import html
import json
import re
import secrets
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest

from authz_server.approvals import inbox, listing, matching
from authz_server.directory import people
from consent_ui.pages import place
from tests.support import ROOT, chains, configs, stock
from tests.support.authenticator import enrolled
from tests.support.local import local_type
from tests.support.wire import Purchase, b64, ok


def listed(page):
    return re.findall(r'id="(ap-[0-9a-f]+)"', page.text)


def ids(*purchases):
    return [each.request["approval_id"] for each in purchases]


def text_of(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


def card(page, purchase):
    return text_of(re.search(f'id="{ids(purchase)[0]}".*?>(.*?)</a>', page.text, re.DOTALL)[1])


def link(page, name):
    return html.unescape(re.search(f'id="{name}" href="(.*?)"', page.text)[1])


def pages_of(person, tab):
    """Return the ids on each page of a list."""
    pages = [person.inbox(tab)]
    while 'id="older"' in pages[-1].text:
        pages.append(person.inbox(tab + link(pages[-1], "older")))
    return list(map(listed, pages))


def tally(page):
    return text_of(re.search('id="tally".*?>(.*?)</p>', page.text, re.DOTALL)[1])


def set_columns(world, purchase, **columns):
    changes = ", ".join(f"{name} = :{name}" for name in columns)
    statement = f"UPDATE approvals SET {changes} WHERE id = :id"
    world.sql("server", statement, id=ids(purchase)[0], **columns)


@pytest.fixture
def short_pages(monkeypatch):
    """Make a page hold two entries, and a batch three, so that a few requests fill several."""
    monkeypatch.setattr(listing, "PAGE", 2)
    monkeypatch.setattr(listing, "BATCH", 3)


@pytest.mark.both_databases
def test_the_soonest_deadline_comes_first_with_a_total_and_stands_out(world, agent, monkeypatch):
    world.clock.freeze(int(world.clock()))
    large, small, urgent = agent.pending(65), agent.pending(1), agent.pending(2)
    set_columns(world, urgent, deadline=int(world.clock()) + 180)

    page = world.person("ana").inbox()

    assert listed(page) == ids(urgent, small, large)
    assert re.findall('data-tone="(.*?)"', page.text) == ["urgent", "waiting", "waiting"]
    assert "Urgent · 3 minutes left" in card(page, urgent)
    assert tally(page) == "3 requests 1 is urgent" and "<title>(3) Inbox" in page.text
    monkeypatch.setattr(inbox, "MAX_COUNTED", 2)
    capped = world.person("ana").inbox()
    assert tally(capped) == "More than 2 1 is urgent" and "<title>(2+) Inbox" in capped.text


def test_the_inbox_is_never_said_to_be_empty_while_anything_waits(world, agent, short_pages):
    *first_page, last = (agent.pending(n) for n in (1, 2, 3))
    ana, nothing = world.person("ana"), "Nothing needs your decision"
    second_page = link(ana.inbox(), "older")
    assert listed(ana.inbox(second_page)) == ids(last)

    world.person("bruno").decide(last.uri, "deny")

    assert listed(ana.inbox(second_page)) == ids(*first_page)
    assert listed(ana.inbox("?after=1700000000.5_ap-1")) == ids(*first_page)  # the first release's
    for query in ("?q=zebra", "?type=cancel_purchase", "?agent=other-agent"):
        assert nothing not in (page := ana.inbox(query).text) and "other requests are wait" in page
    world.clock.advance(3600)
    assert nothing in ana.inbox(second_page).text and nothing in ana.inbox("?q=zebra").text


def test_a_card_shows_progress_and_a_changed_revision(world, agent):
    world.restart_server(configs.large_purchases(method="session"))
    plain, shared = agent.pending(1), agent.pending(65)
    revised = ok(agent.revise(agent.pending(2).proposal, 3))
    changed = Purchase(revised, ok(agent.ask(revised)))
    assert "0 of 2" in card(world.person("ana").inbox(), shared)

    world.person("bruno").decide(shared.uri, "approve")

    page = world.person("ana").inbox()
    assert "1 of 2" in card(page, shared) and "Changed · revision 2" in card(page, changed)
    assert not re.search("of 1|Changed", card(page, plain))
    own = card(world.person("bruno").inbox("history"), shared)
    assert "Waiting for others 1 of 2 approvals Approved by Bruno" in own
    world.clock.advance(4 * 3600)
    assert "Expired 1 of 2" in card(world.person("bruno").inbox("history"), shared)


@pytest.mark.both_databases
def test_a_card_has_quotations_and_minor_units_without_reading_the_revision(world, agent):
    fields = {"to": {"type": "string"}, "cents": {"type": "integer"}, "code": {"type": "string"}}
    pay = {"title": "Pay {to}", "summary": ["cents"], "rules": [{"role": "purchasing"}]}
    pay["schema"] = {"type": "object", "properties": fields, "required": list(fields)}
    pay["display"] = {"cents": {"kind": "money", "currency": "code"}}
    types = [*configs.DEMO["resources"]["distributor"]["types"], "pay"]
    world.restart_server(configs.distributor(types=types), types={"pay": pay})
    ok(stock.ask_payment(agent, [{"type": "pay", "to": "Sol", "cents": 4000, "code": "eur"}]))
    world.sql("server", "UPDATE revisions SET document = ''")

    page = world.person("ana").inbox().text

    assert re.search("Pay .*<q>.*Sol.*</q>", page) and "40.00 EUR" in page
    # A replica of the first release fails on any other member.
    [stored] = world.sql("server", "SELECT CAST(heading AS TEXT) AS heading FROM revisions")
    assert json.loads(stored["heading"]).keys() == {"title", "summary"}


@pytest.mark.both_databases
def test_both_lists_are_filtered_and_searched(world, agent):
    world.clock.freeze()  # so that all is asked for on one day
    stock.add_bank(world)
    ours, theirs = agent.pending(1), world.client("other-agent").pending(2)
    payment = Purchase({}, ok(stock.ask_payment(agent)))
    world.client("globex-agent").pending(1)
    set_columns(world, theirs, words=None)  # as the first release stores it
    ana, code = world.person("ana"), theirs.request["binding_code"]
    today = datetime.fromtimestamp(world.clock(), UTC).date()
    cases = {
        f"q={code}": [theirs],
        f"q={code.lower().replace('-', '')}": [theirs],
        "q=PAPELERIA+sol": [payment],
        "q=shipping+bo": [ours, theirs],
        "q=shipping&agent=other-agent": [theirs],
        "type=payment_initiation": [payment],
        "type=purchase&agent=restock-agent": [ours],
        "agent=globex-agent": [],
        "q=%25": [],
        "q=%22><script>&type=%22><script>&agent=%22><script>": [],
        f"from={today}&to={today}": [ours, theirs, payment],
        "to=2020-01-01": [],
        "from=9999-12-31&to=9999-12-31": [],
        "q=+&type=&agent=": [ours, theirs, payment],
    }

    for tab, other in (("", "history"), ("history", "")):
        for query, expected in cases.items():
            page = ana.inbox(f"{tab}?{query}")
            assert sorted(listed(page)) == sorted(ids(*expected)), (tab, query)
            assert page.status_code == 200 and "<script>" not in page.text
        assert listed(ana.inbox(f"{other}?q=shipping")) == []
        world.clock.advance(4 * 3600)


def test_a_malformed_address_is_refused_with_its_cause(world):
    for query, cause in {
        "?after=x": "malformed",
        "?after=1.5_ap-1_" + "9" * 30: "malformed",
        "?shown=nan": "malformed",
        "?shown=1.5" + ",ap-1" * 26: "malformed",
        "history?from=31/12/2026": "Write a day as",
    }.items():
        page = world.person("ana").inbox(query)
        assert page.status_code == 400 and cause in page.text


def test_the_filters_offer_local_types_too_and_nothing_to_a_person_with_no_role(world):
    world.restart_server(local_type())
    world.set_roles("carla")

    staff, customer = (world.person(name).inbox().text for name in ("ana", "carla"))

    for choice in ("other-agent", "purchase", "deploy"):
        assert f'value="{choice}"' in staff and f'value="{choice}"' not in customer
    assert "globex-agent" not in staff and "other-agent" not in customer


@pytest.mark.both_databases
def test_each_row_of_the_history_says_who_decided(world, agent):
    approved, revoked = agent.approved(1), agent.approved(2)
    denied, expired = agent.pending(3), agent.pending(4)
    world.person("bruno").decide(denied.uri, "deny")
    world.person("bruno").decide(revoked.uri, "revoke")
    world.clock.advance(3600)

    page = world.person("ana").inbox("history")

    assert "Approved by Ana" in card(page, approved) and "Denied by Bruno" in card(page, denied)
    assert re.search("Revoked by Bruno.* Approved by Ana", card(page, revoked))
    assert "No approver decided" in card(page, expired)


@pytest.mark.both_databases
def test_a_request_is_in_the_inbox_exactly_when_its_page_offers_approving(
    world, agent, short_pages
):
    large = configs.large_purchases(method="session"), configs.large_above("500.00 MXN")
    world.restart_server(*large)
    world.set_roles("carla", "purchasing", "finance")
    world.set_roles("bruno", "purchasing", "finance")
    hints = ("role:*", "ana", "bruno", "role:finance")
    fresh = [agent.pending(size, login_hint=hint) for size in (1, 2) for hint in hints]
    begun = [agent.pending(2, login_hint=hint) for hint in hints]
    for each in begun:
        world.person("carla").decide(each.uri, "approve")
    set_columns(world, begun[0], votes_needed=1)  # as a changed policy leaves it

    for person in map(world.person, ("ana", "carla")):
        assert_the_lists_agree_with_the_pages(person, fresh + begun)


@pytest.mark.both_databases
def test_a_chain_is_in_the_inbox_exactly_when_its_page_offers_approving(world, agent, short_pages):
    director = chains.MANAGER | {"role": "director"}
    chains.use(world, chains.ESCALATING_MANAGER, chains.FINANCE)
    world.restart_server(chains.rule(0, chains.MANAGER, chains.FINANCE, director))
    world.restart_server(configs.large_above("500.00 MXN"))
    world.set_roles("bruno", "manager", "finance", "senior")
    asked = [agent.pending(1, login_hint=hint) for hint in ("role:*", "role:senior")]
    asked += [agent.pending(2, login_hint="ana"), passed := agent.pending(1)]
    world.person("ana").decide(passed.uri, "approve")

    def check(*names):
        return [assert_the_lists_agree_with_the_pages(world.person(it), asked) for it in names]

    assert check("ana", "bruno", "carla", "diego") == [2, 3, 1, 0]
    world.clock.advance(chains.ESCALATES_AFTER)
    assert check("diego") == [2]
    world.set_roles("ana")  # so the step that she completed opens again
    assert check("carla", "diego") == [0, 3]


def assert_the_lists_agree_with_the_pages(person, purchases):
    """Return how many wait. The lists are read first, since a page updates its approval."""

    def whole(tab):
        return sorted(each for page in pages_of(person, tab) for each in page)

    waiting, history = whole(""), whole("history")
    offered = ids(*(it for it in purchases if "approve" in person.offered(it.uri)))
    assert waiting == sorted(offered)
    assert history == sorted({*ids(*purchases)} - {*offered})
    return len(waiting)


@pytest.mark.both_databases
def test_an_update_tells_only_of_requests_that_its_reader_may_see(world, agent):
    own, foreign = agent.pending(1), world.client("globex-agent").pending(1)
    world.person("bruno").decide(own.uri, "deny")
    world.person("gil").decide(foreign.uri, "deny")
    query = f"?shown={world.clock()},{','.join(ids(own, foreign))},ap-0"

    page = world.person("ana").inbox(query).text

    told = [text_of(each) for each in re.split("<span data-for.*?>", page.split("</template>")[0])]
    assert told[1].startswith("Denied Denied by Bruno")
    assert told[2:] == ["No longer yours to decide"] * 2
    assert "shown" not in str(world.visitor("ana").inbox(query).url)


def place_in(path):
    return place.read(dict(parse_qsl(urlsplit(path).query)))


def test_the_next_request_follows_her_place_and_keeps_to_her_filter(world, agent, short_pages):
    a, b, c, d = (agent.pending(n) for n in (1, 2, 3, 4))
    world.client("other-agent").pending(5)
    ana = world.person("ana")
    second_page = ana.inbox(link(ana.inbox("?agent=restock-agent"), "older"))
    path, visited = link(second_page, ids(c)[0]), []

    for each in (c, d, a, b):
        ana.decide(each.uri, "approve")
        with world.operator() as tx:
            path = place.next_path(tx, people.by_username(tx, "ana"), place_in(path), *ids(each))
        if path:
            back = ana.inbox(place_in(path).list_path()[1:])
            visited.append((urlsplit(path).path.rpartition("/")[2], listed(back)))

    assert visited == [(*ids(d), ids(d)), (*ids(a), ids(a, b)), (*ids(b), ids(b))]
    assert path is None


@pytest.mark.postgresql
def test_the_longest_names_and_title_fit_in_the_lists_indexes(world, agent):
    lengths = {"tenant": 128, "audience": 133, "client_id": 128, "type": 255, "named_role": 128}
    lengths |= {"on_behalf_of": 71, "words": matching.MAX_STORED_BYTES}
    longest = {name: secrets.token_urlsafe(size)[:size] for name, size in lengths.items()}

    set_columns(world, agent.pending(login_hint="ana"), **longest)

    assert world.sql("server", "SELECT words FROM approvals")[0]["words"] == longest["words"]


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


@pytest.mark.both_databases
def test_paging_loses_and_repeats_nothing_even_within_one_instant(world, agent, short_pages):
    world.clock.freeze()
    asked = [ok(agent.ask(login_hint="ana"))["approval_id"] for _ in range(4)]
    asked += ids(*(agent.pending(1) for _ in range(3)))

    for tab in ("", "history"):
        pages = pages_of(world.person("ana"), tab)
        assert [len(page) for page in pages] == [2, 2, 2, 1], tab
        assert sorted(each for page in pages for each in page) == sorted(asked), tab
        world.clock.advance(3600)


def test_a_page_holds_25(world, agent):
    for _ in range(26):
        ok(agent.ask(login_hint="ana"))

    assert [len(page) for page in pages_of(world.person("ana"), "")] == [25, 1]


def test_a_later_revision_shows_what_changed_and_the_earlier_one_leads_to_it(world, agent):
    first, ana = agent.pending(), world.person("ana")
    revised = ok(agent.revise(first.proposal, 41))
    second = Purchase(revised, ok(agent.ask(revised)))

    changes = re.findall("<(del|ins)>(.*?)</\\1>", ana.http.get(second.uri).text)

    assert [re.sub("<.*?>", "", text) for _, text in changes[:4]] == [
        *("12,480.00 MXN", "12,792.00 MXN", "40", "41")
    ]
    assert second.request["approval_id"] in ana.http.get(first.uri).text


def test_the_brand_is_the_operators(world):
    logo = ROOT / "consent_ui/static/icon.png"
    world.restart_server(brand={"name": "Acme <Approvals>", "logo": str(logo)})

    def get(path):
        return world.http.get(f"{world.issuer}/consent/{path}")

    assert "Acme &lt;Approvals&gt;" in get("login").text and "Sayso" not in get("login").text
    assert get("static/logo").content == logo.read_bytes()
    assert get("static/manifest.json").json()["name"] == "Acme <Approvals>"


def test_the_page_of_a_100_line_order_weighs_under_60_kib(world, agent):
    proposal = ok(agent.propose(lines=[{"sku": "EMP-1180", "quantity": 1}] * 100), 201)

    page = world.person("ana").http.get(ok(agent.ask(proposal))["approval_uri"])

    loaded = set(re.findall(r'"(/consent/static/(?!app-icon).*?)"', page.text))
    named = re.findall('(?:src|href)="(.*?)"', page.text)
    assert len(loaded) == 4 and all(page.url.join(each).netloc == page.url.netloc for each in named)
    weights = [len(world.http.get(page.url.join(path)).content) for path in loaded]
    assert len(page.content) + sum(weights) < 60 * 1024


def test_a_revision_that_was_for_other_approvers_is_not_shown_as_a_change(world, agent):
    world.restart_server(configs.large_purchases(role="board"))
    revised = ok(agent.revise(agent.pending(65).proposal, 1))

    page = world.person("ana").http.get(ok(agent.ask(revised))["approval_uri"]).text

    assert "20,280" not in page and "not asked about an earlier revision" in page


def test_a_request_leaves_other_inboxes_when_only_the_hinted_persons_vote_is_missing(world, agent):
    world.restart_server(configs.large_purchases(method="session"))
    world.set_roles("carla", "purchasing")
    purchase = agent.pending(65, login_hint="ana")
    assert listed(world.person("carla").inbox()) == ids(purchase)

    world.person("bruno").decide(purchase.uri, "approve")

    assert [listed(world.person(name).inbox()) for name in ("ana", "bruno", "carla")] == [
        ids(purchase),
        [],
        [],
    ]


def test_a_request_returns_to_the_inbox_when_a_vote_stops_counting(world, agent):
    purchase, passkey = agent.pending(65), enrolled(world, "ana")
    passkey.approve(purchase)
    assert listed(world.person("ana").inbox()) == []

    passkey.post("account", passkey=b64(passkey.id))
    world.person("ana").sign_in()

    assert listed(world.person("ana").inbox()) == ids(purchase)
    assert "1 of 2" in enrolled(world, "ana").approve(purchase).text


def test_the_page_does_not_promise_what_can_no_longer_run(world, agent):
    purchase = agent.approved()
    world.disable("ana")

    page = world.person("bruno").http.get(purchase.uri).text

    assert "cannot run as things stand" in page and "may now do this" not in page
    assert agent.state(purchase) == "approved"  # looking changed nothing
