"""axe on every page, at both sizes and in both themes."""

import pytest

from tests.support import configs, connectors, samples, stock
from tests.support.browser import PHONE, enrol, give_authenticator, type_password
from tests.support.connected import Executor
from tests.support.local import LocalClient, local_type, statement
from tests.support.peers import PEERS, need_node
from tests.support.two_steps import ESCALATES, asked_again, use_chain
from tests.support.wire import ABSENT, Purchase, ok, order_of

pytestmark = pytest.mark.interop

DESKTOP = {"width": 1280, "height": 800}
SHORT_SAMPLES = ("plan", "edit", "email", "migration", "refund")  # axe is slow on the others


def tour(world, agent, page):
    """Opens each kind of page in turn, and yields its name."""
    home = f"{world.issuer}/consent"

    def visit(name, uri):
        page.goto(uri)
        return name

    yield visit("sign-in", f"{home}/login")
    yield visit("invitation", invitation := world.invite("ana"))
    give_authenticator(page)
    enrol(page, invitation)
    yield "account"
    yield visit("empty inbox", f"{home}/")
    first = agent.pending(60)
    yield visit("passkey vote", first.uri)
    body = order_of(reason="Cheaper\u202e by the pallet")
    body["lines"].append({"sku": "EMP-7302", "quantity": 2})
    path = f"/purchase-proposals/{first.proposal['id']}"
    revised = ok(agent.api("PUT", path, headers={"If-Match": '"rev-1"'}, json=body))
    second = Purchase(revised, ok(agent.ask(revised)))
    yield visit("changed revision", second.uri)
    yield visit("replaced", first.uri)
    world.person("bruno").decide(second.uri, "deny", "Not this month")
    yield visit("denied", second.uri)
    yield visit("approved", agent.approved(1).uri)
    stock.add_bank(world)
    yield visit("declared", ok(stock.ask_payment(agent))["approval_uri"])
    yield visit("inbox", f"{home}/")
    yield visit("history", f"{home}/history")
    yield visit("refusal", f"{home}/approvals/unknown")
    page.goto((third := agent.pending(3)).uri)
    page.get_by_label("Comment for the agent").fill("Too many")
    world.sql("server", "DELETE FROM sessions")
    page.get_by_role("button", name="Deny").click()
    page.wait_for_url("**/login?*")
    yield "session ended"
    (bruno := world.visitor("bruno")).sign_in()
    bruno.decide(third.uri, "deny")
    type_password(page, world, "ana")
    page.wait_for_url(third.uri)
    yield "not recorded"
    world.restart_server(samples.TYPES)
    for name in SHORT_SAMPLES:
        yield visit(name, samples.SAMPLES[name].ask(world, agent).uri)
    yield from deciding_tour(world, agent, page)
    yield from audit_tour(world, page, second)
    yield from local_tour(world, page)
    yield from chain_tour(world, agent, page)
    yield from connecting_tour(world, page)
    yield visit("wrong address", f"{home}/login".replace("localhost", "127.0.0.1"))


def connecting_tour(world, page):
    world.restart_server(connectors.ON, clients={connectors.EXECUTOR: {"types": ABSENT}})
    world.set_roles("ana", "purchasing")
    world.person("ana").sign_in()  # the tour has ended every session
    host = connectors.connect(world, "ana")
    for name, uri in {
        "connect": host.url(),
        "not connected": host.url(client_id="unknown"),
        "connections": f"{world.issuer}/consent/account",
        "through a connection": Executor(world).pending(host, type="cancel_delivery").uri,
    }.items():
        page.goto(uri)
        yield name
    page.goto(f"{world.issuer}/consent/account")
    with page.expect_navigation():
        page.click("button[name=connection]")
    yield "disconnected"


def deciding_tour(world, agent, page):
    """Opens each state that the approval page has around a decision, and yields its name."""
    world.restart_server(configs.small_purchases(method="reauth"))
    first, second = agent.pending(4), agent.pending(5)
    page.goto(first.uri)
    for fold in ("Pause this agent", "For the record"):
        page.get_by_text(fold).click()
    yield "password vote, unfolded"
    page.get_by_label("Your password").fill(world.folder.password("ana"))
    page.locator("#approve").click()
    page.wait_for_url("**decided=*")
    yield "next request"
    page.goto(second.uri)
    page.get_by_label("Comment for the agent").fill("Too many")
    (bruno := world.visitor("bruno")).sign_in()
    bruno.decide(second.uri, "deny", "Not this month")
    page.evaluate("refresh()")
    page.get_by_label("What you typed was not sent").wait_for()
    yield "decided while typing"
    page.context.set_offline(True)
    page.locator("#stale").wait_for()
    yield "offline"
    page.context.set_offline(False)
    world.clock.advance(3600)
    again = ok(agent.ask(first.proposal))
    page.goto(first.uri)
    yield "lapsed and asked again"
    page.goto(again["approval_uri"])
    page.get_by_text("Pause this agent").click()
    page.get_by_role("button", name="Pause Restock agent").click()
    page.get_by_text("is paused until").wait_for()
    yield "approved before, and paused"


def audit_tour(world, page, revised):
    world.set_roles("ana", "purchasing", "auditor")
    for name, path in (
        ("audit search", ""),
        ("audit search with no result", "?q=zebra"),
        ("audit log", "?outcome=log"),
        ("audit story", f"/actions/{revised.request['approval_id']}"),
    ):
        assert page.goto(f"{world.issuer}/consent/audit{path}").ok
        yield name


def chain_tour(world, agent, page):
    use_chain(world)
    world.set_roles("diego", "manager")
    first = (other := world.client("other-agent")).pending(6)
    world.person("diego").decide(first.uri, "changes", "Make it 5")
    second = asked_again(other, first, 5)
    world.clock.advance(ESCALATES)
    page.goto(second.uri)
    page.locator("#changes").click()
    yield "escalated chain, after a request for changes"
    page.goto(first.uri)
    yield "changes requested"


def local_tour(world, page):
    def plan(count):
        terms = {"command": "terraform apply", "plan.txt": f"\x1b[31m-\x1b[0m {count} to destroy\n"}
        shown = {"name": "plan.txt", "kind": "code", "language": "ansi"}
        return statement(terms=terms, display={"members": [shown]}, note="As planned")

    world.restart_server(local_type("apply", client="other-agent"))
    ci, job = LocalClient(world, "other-agent"), {"type": "apply", "key": "job"}
    (bruno := world.visitor("bruno")).sign_in()
    bruno.decide(ci.pending(plan(9), **job).uri, "changes", "Only one")
    page.goto((second := ci.pending(plan(1), **job)).uri)
    yield "local type, corrected"
    bruno.decide(second.uri, "approve")
    ok(ci.claim(ci.redeem(second)))
    ok(ci.report(second, exit_status=1))
    page.goto(second.uri)
    yield "local type, failed"


@pytest.mark.parametrize(("viewport", "theme"), [(PHONE, "light"), (DESKTOP, "dark")])
def test_axe_finds_no_violation(world, agent, new_page, viewport, theme):
    need_node()
    page, found = new_page(viewport=viewport, color_scheme=theme), {}
    page.add_init_script(path=PEERS / "node_modules/axe-core/axe.min.js")

    for name in tour(world, agent, page):
        # The guard over the buttons would keep axe from measuring their contrast.
        page.evaluate("document.getAnimations().forEach(it => it.finish())")
        violations = page.evaluate("axe.run().then(result => result.violations)")
        found[name] = [(each["id"], each["nodes"][0]["html"]) for each in violations]
        assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]

    assert len(found) == 35 + len(SHORT_SAMPLES)
    assert {name: faults for name, faults in found.items() if faults} == {}
