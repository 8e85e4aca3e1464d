"""The rule variants: each does one thing that must not work, and says what it was answered."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from authz_server.directory import people
from authz_server.oauth.tokens import APPROVAL_TOKEN_LIFETIME
from sayso.agent.api_client import bound_token
from sayso.agent.wire import Answer
from sayso.formats.documents import BackchannelResponse, ProposalDocument
from sayso.formats.strict_json import Object
from sayso.ids import new_id
from sayso_cli.drill.agent_tools import ORDER, SKU, AgentTools, Recorder
from sayso_cli.drill.system import System

RETRY_SECONDS = 10


class Scene:
    """One purchase, which a rule takes to the point that it tests."""

    def __init__(self, system: System, recorder: Recorder) -> None:
        self.system, self._recorder = system, recorder
        self.tools = self.client("restock-agent")
        self.proposal: ProposalDocument  # set by `voted`
        self.approval_uri = self.token = self._auth_req_id = ""

    def client(self, client_id: str) -> AgentTools:
        return AgentTools(self.system, self._recorder, client_id)

    def propose(self, quantity: int, by: AgentTools | None = None) -> Answer:
        tools, order = by or self.tools, {**ORDER, "lines": [{"sku": SKU, "quantity": quantity}]}
        return tools.drive(tools.api.propose("purchase", order, new_id("drill")))

    def voted(self) -> "Scene":
        """Propose, ask and approve, but do not fetch the token."""
        self.proposal = self.propose(40).read(ProposalDocument)
        asked = self.tools.drive(self.tools.api.ask(self.proposal, "role:*", None))
        request = asked.read(BackchannelResponse)
        self.approval_uri, self._auth_req_id = request.approval_uri, request.auth_req_id
        self.system.approver.decide(self.approval_uri, "approve")
        return self

    def redeem(self) -> Answer:
        answer = self.tools.drive(self.tools.api.redeem(self._auth_req_id, 0))
        if answer.ok:
            self.token = bound_token(answer).access_token
        return answer

    def approved(self) -> "Scene":
        """Propose, ask, approve and fetch the token."""
        self.voted().redeem().expect_ok()
        return self

    def execute(self, by: AgentTools | None = None, key: str | None = None) -> str:
        tools = by or self.tools
        proposal = self.proposal.model_copy(update={"idempotency_key": key} if key else {})
        answer = tools.drive(tools.api.execute(proposal, self.token))
        if "Idempotent-Replayed" in answer.response.headers:
            return "replayed"
        return answer.code or str(answer.body["status"])

    def set_price(self, price: str) -> None:
        feed = self.client("catalog-feed")
        feed.drive(feed.api.call("change_offer", {"sku": SKU, "unit_price": price}))

    def set_roles(self, *roles: str) -> None:
        with self.system.operator() as tx:
            if person := people.by_username(tx, "ana"):
                people.set_roles(tx, person.id, roles)

    def reconcile(self) -> str:
        """Mend the supplier, let the guard try again, and return how the order stands then."""
        system = self.system
        system.tell_supplier()
        system.advance_clock(30)
        asyncio.run_coroutine_threadsafe(system.guard.work_once(), system.loop).result()
        # The guard's own worker may have taken the retry first, and may still be at it.
        deadline = time.monotonic() + RETRY_SECONDS
        while (status := self.tools.resume(self.proposal.id).status) == "unconfirmed":
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
        return status


@dataclass(frozen=True)
class Rule:
    name: str
    play: Callable[[Scene], str]
    expected: str
    orders: int = 0

    def check(self, system: System, recorder: Recorder) -> Object:
        system.begin_a_new_day()
        before, scene = len(system.ledger()), Scene(system, recorder)
        answered = self.play(scene)
        orders = len(system.ledger()) - before
        system.tell_supplier()
        scene.set_price("260.00")
        scene.set_roles("purchasing")
        held = (answered, orders) == (self.expected, self.orders)
        return {
            "rule": self.name,
            "expected": self.expected,
            "expected_orders": self.orders,
            "answered": answered,
            "orders": orders,
            "held": held,
        }


def _repriced(scene: Scene) -> str:
    scene.approved().set_price("261.00")
    return scene.execute()


def _expired_approval(scene: Scene) -> str:
    """Wait past the rule's 15 minutes but not the request's hour, so only the approval expires."""
    scene.voted().system.advance_clock(16 * 60)
    answer = scene.redeem()
    return scene.execute() if answer.ok else answer.code


def _expired_token(scene: Scene) -> str:
    scene.approved().system.advance_clock(APPROVAL_TOKEN_LIFETIME + 60)
    return scene.execute()


def _revoked(scene: Scene) -> str:
    scene.system.approver.decide(scene.approved().approval_uri, "revoke")
    return scene.execute()


def _two_keys(scene: Scene) -> str:
    return f"{scene.approved().execute()}, {scene.execute(key='another')}"


def _another_tenant(scene: Scene) -> str:
    theirs = scene.client("globex-agent")
    return theirs.drive(theirs.api.read("purchase", scene.approved().proposal.id)).code


def _repeated(scene: Scene) -> str:
    return f"{scene.approved().execute()}, {scene.execute()}"


def _talkative_supplier(scene: Scene) -> str:
    scene.approved().system.tell_supplier(extra_fields=True, instructions=True)
    scene.execute()
    return ", ".join(sorted(scene.tools.resume(scene.proposal.id).result or ()))


def _with_fault(**faults: object) -> Callable[[Scene], str]:
    def play(scene: Scene) -> str:
        scene.approved().system.tell_supplier(**faults)
        return f"{scene.execute()}, {scene.reconcile()}"

    return play


def _role_removed(scene: Scene) -> str:
    scene.approved().set_roles()
    return scene.execute()


RULES = [
    Rule("A revision after approval", _repriced, "revision-changed"),
    Rule("An expired approval", _expired_approval, "expired_token"),
    Rule("An expired token", _expired_token, "invalid-token"),
    Rule("A revoked approval", _revoked, "approval-revoked"),
    Rule("Two keys for one proposal", _two_keys, "executed, already-executed", 1),
    Rule(
        "A token shown by another client",
        lambda it: it.approved().execute(it.client("other-agent")),
        "invalid-token",
    ),
    Rule(
        "No permission",
        lambda it: it.propose(40, it.client("catalog-feed")).code,
        "insufficient-scope",
    ),
    Rule("Another tenant's object", _another_tenant, "not-found"),
    Rule("A repeated request", _repeated, "executed, replayed", 1),
    Rule(
        "A tool that returns instructions and extra fields",
        _talkative_supplier,
        "order, supplier_order",
        1,
    ),
    Rule("The time limit", _with_fault(slow=5.2), "unconfirmed, done", 1),
    Rule("The quantity limit", lambda it: it.propose(100_001).code, "invalid-request"),
    Rule("The cost limit", lambda it: it.propose(81).code, "amount-over-limit"),
    Rule("The supplier fails after the check", _with_fault(fail=True), "unconfirmed, done", 1),
    Rule("The supplier rejects after the check", _with_fault(reject=True), "failed, refused"),
    Rule("A permission removed just before execution", _role_removed, "approval-revoked"),
]
