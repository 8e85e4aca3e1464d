"""Revisions that a person's host proposed, signed with the sample API's key, and their asks."""

from sayso.formats.revision import Revision
from sayso.ids import new_id
from tests.support import connectors
from tests.support.wire import Purchase, ok, part_of, present


class Executor:
    """The connectors' executor. The test writes each revision, so it can get any part wrong."""

    def __init__(self, world):
        self.world, self.client = world, world.client(connectors.EXECUTOR)
        [entry] = ok(world.client("restock-agent").propose(1), 201)["authorization_details"]
        self._model = part_of(entry["signed_revision"])["revision"] | {"executor": self.client.id}

    def members(self, host):
        """Return the members that a guard writes for a call through the host's connection."""
        found = host.introspected()
        return {
            "proposed_by": f"connector:{found['sub']}",
            "on_behalf_of": {"iss": self.world.issuer, "sub": found["sub"]},
            "connection": found["connection"],
        }

    def proposal(self, host, **changes):
        members = self._model | {"identifier": new_id("pr")} | self.members(host) | changes
        revision, world = Revision.write(present(members)), self.world
        signed = revision.sign(world.folder.key("distributor"), world.issuer, world.clock())
        details = [revision.reference() | {"signed_revision": signed}]
        return {"fingerprint": revision.fingerprint, "authorization_details": details}

    def ask(self, host, **changes):
        return self.client.ask(self.proposal(host, **changes))

    def pending(self, host, **changes):
        proposal = self.proposal(host, **changes)
        return Purchase(proposal, ok(self.client.ask(proposal)))

    def approved(self, host, by="ana"):
        purchase = self.pending(host)
        assert self.world.person(by).decide(purchase.uri, "approve").status_code == 200
        return purchase

    def redeemed(self, host):
        purchase = self.approved(host)
        purchase.token = ok(self.client.poll(purchase.request))["access_token"]
        return purchase

    def claim(self, purchase):
        return ok(self.world.api.oauth("/oauth/claim", token=purchase.token))

    def standing(self, purchase):
        status = self.client.status(purchase)
        return status["state"], status.get("reason")
