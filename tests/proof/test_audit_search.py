"""What an auditor finds, exports and reads. test_audit_pages.py does so in a browser."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta

import pytest
from markupsafe import Markup

from authz_server.approvals import matching
from authz_server.directory import people
from tests.support import stock
from tests.support.wire import Purchase, ok, signed_by_the_api


class Auditor:
    def __init__(self, world, username="carla"):
        world.set_roles(username, "auditor")
        self.world, self.username = world, username

    def get(self, path="", **parameters):
        url = f"{self.world.issuer}/consent/audit{path}"
        return self.world.person(self.username).http.get(url, params=parameters)

    def actions(self, q="", **filters):
        page = self.get(q=q, **filters).raise_for_status()
        return re.findall('<a class="card" id="(.*?)"', page.text)

    def lines(self, **parameters):
        text = self.get("/export", **parameters).raise_for_status().content.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text, newline="")))

    def rows(self, **parameters):
        return [(line["event"], line["outcome"]) for line in self.lines(**parameters)]

    def story(self, purchase):
        return words_on(self.get(f"/actions/{id_of(purchase)}").raise_for_status())


def words_on(page):
    return Markup(page.text).striptags()


def id_of(purchase):
    return purchase.request["approval_id"]


def asked(world, agent, **changes):
    proposal = signed_by_the_api(world, agent, **changes)
    return Purchase(proposal, ok(agent.ask(proposal)))


def as_the_first_release_wrote_it(world):
    world.sql("server", "UPDATE approvals SET words = NULL")
    world.sql("server", "UPDATE audit SET client_id = NULL WHERE person_id IS NOT NULL")


@pytest.mark.both_databases
def test_an_action_is_found_by_each_thing_that_names_it_and_only_in_its_tenant(world, agent):
    carla, gil, bought = Auditor(world), Auditor(world, "gil"), agent.bought()
    title = {"en": "Coffee machine, 100%", "es": "MÁQUINA de café Sørensen", "ja": "珈琲機の購入"}
    other = asked(world, agent, title=title, on_behalf_of={"iss": world.issuer, "sub": "carla"})
    world.person("bruno").decide(other.uri, "deny")
    code, vote = bought.request["binding_code"], world.audit("server")[-1]
    cases = [
        *((text, [bought]) for text in (code, code.lower().replace("-", ""), id_of(bought))),
        *((text, [bought]) for text in (bought.execution["id"], bought.proposal["id"])),
        *((text, [bought]) for text in (bought.proposal["fingerprint"], world.person_id("ana"))),
        *((text, [other]) for text in ("coffee", "maquina CAFE", "Máquina", "sorensen", "珈琲機")),
        *((text, [other]) for text in ("Ruíz", "BRUNO", vote["request_id"])),
        *((text, [other, bought]) for text in ("", "restock-agent", "restock")),
        *((text, []) for text in ("coffee zebra", "%", "_", "'; --", "other-agent")),
    ]

    for text, expected in cases:
        assert carla.actions(text) == list(map(id_of, expected)), text
        assert gil.lines(q=text) == [], text
        assert {line["tenant"] for line in gil.lines(q=text, outcome="log")} <= {"globex"}, text
    assert carla.actions(outcome="denied") == [id_of(other)]
    assert carla.actions("coffee", outcome="executed") == carla.actions(agent="other-agent") == []
    assert carla.rows(q="coffee", outcome="refusals") == [("approval", "denied")]
    for text in (bought.proposal["id"], id_of(bought), "ana", "approve", "vote", ""):
        assert ("vote", "approve") in carla.rows(q=text, outcome="log"), text
    assert gil.get(f"/actions/{id_of(bought)}").status_code == 404
    assert world.person("gil").http.get(bought.uri, follow_redirects=False).status_code == 404
    attempt = carla.lines(outcome="refusals")[0]
    assert (attempt["person_id"], attempt["person"]) == (world.person_id("gil"), "")


def test_only_auditors_get_in_and_bad_input_is_refused_or_shown_as_text(world, agent):
    carla, purchase = Auditor(world), asked(world, agent, title="<script>")
    for path in ("", "/export", f"/actions/{id_of(purchase)}"):
        url = f"{world.issuer}/consent/audit{path}"
        assert world.person("ana").http.get(url).status_code == 404
        assert world.http.get(url).status_code == 303
        assert "<script>" not in carla.get(path, q="zz", agent='"><script>').text
    assert "/audit" not in world.person("ana").inbox().text
    assert "<script>" not in carla.get(q='"><script>').text + carla.get(outcome="log").text
    for bad in ({"from": "31/12/2026"}, {"outcome": "x"}, {"before": "9" * 30}, {"before": "٣"}):
        assert carla.get(**bad).status_code == carla.get("/export", **bad).status_code == 400
    assert carla.actions(**{"from": "0001-01-01", "to": "9999-12-31"}) == [id_of(purchase)]
    assert "is after the last" in carla.get(**{"from": "2026-01-02", "to": "2026-01-01"}).text


@pytest.mark.both_databases
def test_every_refusal_of_an_agent_is_found_by_its_day_and_none_of_anyone_else(
    world, agent, monkeypatch
):
    monkeypatch.setattr("sayso.storage.repeats.ROWS_PER_KIND", 1)
    # This is the start of a later day than that of a command's row, which has the real time.
    world.clock.advance(-world.clock() % 86400 + 86400)
    guesser = stock.register(world, auth_method="client_secret_post")
    carla, denied, revoked, given_up = Auditor(world), *map(agent.pending, (1, 2, 3))
    world.person("ana").decide(denied.uri, "deny")
    world.person("ana").post(denied, "approve")  # it is she who is refused
    world.command("approvals", "revoke", id_of(revoked))
    ok(agent.oauth("/oauth/revoke", token=given_up.request["auth_req_id"]))
    others = [agent.token_request(grant_type="client_credentials", scope="x") for _ in range(4)]
    secret = {"client_id": guesser.id, "client_secret": "wrong", "grant_type": "client_credentials"}
    guess = world.http.post(f"{world.issuer}/oauth/token", data=secret).headers["X-Request-Id"]
    world.work(after=60)
    today = datetime.fromtimestamp(world.clock(), UTC).date()
    [denial] = [row for row in world.audit("server") if row["outcome"] == "denied"]
    assert denial["client_id"] == agent.id
    as_the_first_release_wrote_it(world)

    def refusals(**filters):
        lines = carla.lines(outcome="refusals", **filters)
        return sorted((line["outcome"], line["times"]) for line in lines)

    code = others[0].json()["error"]
    expected = [("denied", "1"), (code, "1"), (code, "3"), ("revoked", "1")]
    assert refusals(agent=agent.id) == refusals(q=agent.id) == expected
    assert refusals(agent=agent.id, **{"from": today, "to": today}) == expected[:3]
    assert refusals(agent=agent.id, **{"from": today + timedelta(1)}) == []
    assert refusals(agent=guesser.id) == [("invalid_client", "1")]
    assert refusals(agent="other-agent") == []
    assert ("conflict", "1") in refusals(q="ana")
    assert ("approval", "denied") in carla.rows(agent=agent.id, outcome="log")
    gil = Auditor(world, "gil")
    assert (
        gil.lines(outcome="refusals", agent=guesser.id) == gil.lines(outcome="log", q=guess) == []
    )
    assert "3 times" in words_on(carla.get(q=agent.id, outcome="refusals"))
    assert "could not prove to be stock" in words_on(carla.get(q=guess))


@pytest.mark.both_databases
def test_titles_that_the_first_release_stored_are_found_at_once_or_said_to_be_missing(
    world, agent, monkeypatch
):
    carla, old = Auditor(world), [asked(world, agent, title=f"Café {n}x") for n in range(3)]
    stored = world.sql("server", "SELECT words FROM approvals ORDER BY id")
    as_the_first_release_wrote_it(world)

    assert carla.actions("cafe 0x") == [id_of(old[0])]
    assert carla.actions(old[1].request["binding_code"]) == [id_of(old[1])]
    assert "still being indexed" not in carla.get(q="cafe").text
    monkeypatch.setattr(matching, "BATCH", 2)
    assert "still being indexed" in carla.get(q="cafe").text
    assert carla.lines(q="cafe")[-1]["at"].startswith("CUT")
    world.run(world.server.add_missing_words())
    assert world.sql("server", "SELECT words FROM approvals ORDER BY id") == stored


@pytest.mark.both_databases
def test_the_longest_title_can_be_stored_and_found(world, agent):
    def words(language):
        return " ".join(chr(0x20000 + language * 250 + n) for n in range(250))

    purchase = asked(world, agent, title={f"x{n}": words(n) for n in range(10)})

    assert Auditor(world).actions(chr(0x20000)) == [id_of(purchase)]


@pytest.mark.both_databases
def test_pages_and_batches_lose_and_repeat_nothing_and_a_cut_export_says_so(
    world, agent, monkeypatch
):
    world.clock.freeze()
    carla, ids = Auditor(world), {id_of(agent.pending(n)) for n in range(1, 6)}
    monkeypatch.setattr("authz_server.admin.audit_search.PAGE", 2)
    monkeypatch.setattr("authz_server.admin.audit_rows.SCAN", 3)
    monkeypatch.setattr("consent_ui.pages.audit_export.BATCH", 2)

    def every_page(link):
        found, url = [], f"{world.issuer}/consent/audit"
        while link:
            page = world.person("carla").http.get(url + Markup(link[0]).unescape()).text
            found += re.findall('/audit/actions/(.*?)"', page)
            link = re.findall('id="older" href="(.*?)"', page)
        return sorted(found)

    for first in ("?q=buy", "?q=buy&outcome=log", "?q=pending&outcome=log", "?before=99999"):
        assert every_page([first]) == sorted(ids), first
    assert sorted(line["approval_id"] for line in carla.lines()) == sorted(ids)
    monkeypatch.setattr("consent_ui.pages.audit_export.MAX_BATCHES", 2)
    *lines, last = carla.lines(agent=agent.id)
    assert len(lines) == 4 and last["at"].startswith("CUT")
    logged = world.audit("server")[-1]
    assert (logged["outcome"], logged["person_id"]) == ("exported", world.person_id("carla"))
    assert logged["detail"] == "4 lines, cut, agent=restock-agent"
    assert "-cut.csv" in carla.get("/export").headers["Content-Disposition"]
    monkeypatch.setattr("authz_server.admin.audit_rows.MAX_ACTIONS", 4)
    assert "some are left out" in carla.get(q="buy", outcome="log").text


def test_an_export_names_who_decided_and_holds_no_formula(world, agent):
    carla, purchase = Auditor(world), asked(world, agent, title="=1+1;@x")
    world.sql("server", "UPDATE people SET name = '+Ana' WHERE username = 'ana'")
    world.person("ana").decide(purchase.uri, "approve")

    [action], [row, *_] = carla.lines(), carla.lines(q=id_of(purchase), outcome="log")

    assert action["title"] == row["title"] == "'=1+1;'@x"
    assert action["approved_by"] == row["person"] == "'+Ana (ana)"
    total = purchase.proposal["summary"]["total"]
    assert (action["amount"], action["currency"]) == (total["amount"], "MXN")


def test_erasure_takes_names_and_titles_from_searches_stories_and_exports(world, agent):
    world.clock.advance(-60)  # so that the erasure covers the searches too
    with world.operator() as tx:
        people.add(tx, "eluna", tenant="acme", name="Eva Luna", email="eva@acme.example")
    for_eva = {"iss": world.issuer, "sub": "eva@acme.example"}
    carla, purchase = Auditor(world), asked(world, agent, title="Quokka", on_behalf_of=for_eva)
    world.person("ana").decide(purchase.uri, "deny", "Wombat")
    assert "on behalf of Eva Luna." in carla.story(purchase)
    assert carla.actions("luna") == carla.actions("quokka") == [id_of(purchase)]

    def all_that_is_shown():
        shown = [carla.story(purchase), words_on(carla.get()), words_on(carla.get(outcome="log"))]
        return repr([shown, carla.lines(), carla.lines(outcome="log")]).lower()

    for username in ("ana", "eluna"):
        world.command("people", "erase", username, "--yes")
    assert not re.search(r"\b(ana|eva|luna)\b", all_that_is_shown())
    assert "on behalf of an erased person" in carla.story(purchase)
    assert "An erased person denied it." in carla.story(purchase)
    assert carla.actions("luna") == carla.actions("ana") == []

    world.work()
    world.sql("server", "UPDATE approvals SET not_after = 0, changed_at = 0")
    world.command("audit", "erase", "--older-than=0s", "--yes", f"--guard-key={key_of(world)}")
    assert not re.search("quokka|wombat", all_that_is_shown())
    assert "quokka" not in repr(world.sql("server", "SELECT * FROM approvals")).lower()
    assert carla.actions("quokka") == []
    assert carla.actions(purchase.request["binding_code"]) == [id_of(purchase)]
    assert "has no receipt" in carla.story(purchase)


def key_of(world):
    return world.folder.path / "keys/distributor.jwk"


def test_a_story_does_not_name_whoever_has_since_been_given_the_requesters_address(world, agent):
    world.sql("server", "UPDATE people SET email = 'desk@acme.example' WHERE username = 'ana'")
    purchase = asked(world, agent, on_behalf_of={"iss": world.issuer, "sub": "desk@acme.example"})
    world.sql("server", "UPDATE people SET email = NULL")
    world.sql("server", "UPDATE people SET email = 'desk@acme.example' WHERE username = 'bruno'")

    assert "on behalf of desk@acme.example" in Auditor(world).story(purchase)
    assert world.audit("server")[-1]["outcome"] == "read"


def test_a_vote_that_the_claim_did_not_rest_on_is_not_given_as_the_approval(world, agent):
    carla, purchase = Auditor(world), agent.pending()
    world.sql("server", "UPDATE approvals SET votes_needed = 2")
    world.person("bruno").decide(purchase.uri, "approve")
    world.set_roles("bruno")
    world.sql("server", "UPDATE approvals SET votes_needed = 1")
    world.person("ana").decide(purchase.uri, "approve")
    ok(agent.execute(purchase.proposal, ok(agent.poll(purchase.request))["access_token"]), 201)

    assert [line["approved_by"] for line in carla.lines()] == ["Ana Torres (ana)"]
    assert re.search("Bruno Díaz approved.*no longer counted.*Ana Torres", carla.story(purchase))
