"""A passkey in software, so that ceremonies can be run, and got wrong, over plain HTTP."""

import hashlib
import json
import secrets

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from sayso_cli.stand_in import forms_on
from tests.support.wire import b64, ok

PRESENT, VERIFIED, ATTESTED = 0x01, 0x04, 0x40


class Authenticator:
    def __init__(self, world, browser):
        self.world, self.browser = world, browser
        self.key, self.id = ec.generate_private_key(ec.SECP256R1()), secrets.token_bytes(16)
        self.count = 0

    def enrol(self, invitation, **faults):
        form = forms_on(self.browser.http.get(invitation))[0].fields
        offer, point = self._offer(form), self.key.public_key().public_numbers()
        cose = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
        client_data, data = self._data("create", offer, ATTESTED, **faults)
        data += bytes(16) + len(self.id).to_bytes(2) + self.id + cbor2.dumps(cose)
        attestation = cbor2.dumps({"fmt": "none", "attStmt": {}, "authData": data})
        signed = self._fields(offer, clientDataJSON=client_data, attestationObject=attestation)
        return self.browser.http.post(invitation, data=form | signed)

    def sign(self, ceremony, faults=None, **about):
        """The form fields that carry an assertion."""
        offer = self._offer({"csrf_token": self.csrf_token, "ceremony": ceremony, **about})
        client_data, data = self._data("get", offer, 0, **(faults or {}))
        signed = data + hashlib.sha256(client_data).digest()
        signature = self.key.sign(signed, ec.ECDSA(hashes.SHA256()))
        return self._fields(
            offer, clientDataJSON=client_data, authenticatorData=data, signature=signature
        )

    def sign_vote(self, purchase, decision="approve", **faults):
        about = {"approval_id": purchase.request["approval_id"], "decision": decision}
        return self.sign("vote", faults, fingerprint=purchase.proposal["fingerprint"], **about)

    def approve(self, purchase, **faults):
        return self.browser.post(purchase, "approve", **self.sign_vote(purchase, **faults))

    def post(self, path, **fields):
        url = f"{self.world.issuer}/consent/{path}"
        return self.browser.http.post(url, data={"csrf_token": self.csrf_token, **fields})

    @property
    def csrf_token(self):
        return forms_on(self.browser.inbox("login"))[0].fields["csrf_token"]

    def _offer(self, form):
        return ok(self.browser.http.post(f"{self.world.issuer}/consent/challenge", data=form))

    def _data(self, kind, offer, more, flags=PRESENT | VERIFIED, origin=None, host="localhost"):
        self.count += 1
        stated = {"type": f"webauthn.{kind}", "challenge": offer[kind]["challenge"]}
        client_data = json.dumps(stated | {"origin": origin or self.world.issuer}).encode()
        host_hash = hashlib.sha256(host.encode()).digest()
        return client_data, host_hash + bytes([flags | more]) + self.count.to_bytes(4)

    def _fields(self, offer, **response):
        credential = {"id": b64(self.id), "rawId": b64(self.id), "type": "public-key"}
        credential["response"] = {name: b64(value) for name, value in response.items()}
        return {"nonce": offer["nonce"], "credential": json.dumps(credential)}


def enrolled(world, username):
    """In the browser that `world.person` gives."""
    passkey = Authenticator(world, world.person(username))
    assert "Your passkey is ready" in passkey.enrol(world.invite(username)).text
    return passkey
