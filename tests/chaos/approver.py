"""Stand-in approvers, who decide on the real pages and note what was acknowledged."""

import re
import time
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlencode, urljoin

from authz_server.directory import invitations
from sayso import urls
from sayso_cli.testing.software_passkey import SoftwarePasskey
from sayso_cli.testing.stand_in import forms_on
from tests.chaos.connections import successful
from tests.support.wire import ok

_CONTROLS = re.compile(r"<(?:form|input|button)\b[^>]*>")


class Approvers:
    """Has each action decided by the people whom its plan names."""

    def __init__(self, deployment, patience):
        self._receipts = deployment.receipts
        self._people = {name: _Person(deployment, patience, name) for name in deployment.approvers}

    def decide(self, action):
        """Vote in each step. If the action is to be denied, the last step denies it."""
        *earlier, last = (self._people[name] for name in action.voters)
        for each in earlier:
            each.vote(action, "approve")
        last.vote(action, "deny" if action.fate == "denied" else "approve")

    def decide_together(self, actions):
        """Approve a batch with one signature, after unticking those that are to be denied."""
        person = self._people[actions[0].approver]
        denied = [each for each in actions if each.fate == "denied"]
        person.approve_together(actions, unticked={each.approval_id for each in denied})
        for each in denied:
            person.vote(each, "deny")

    def revoke(self, action):
        self._people[action.approver].vote(action, "revoke")

    def download_receipt(self, action):
        receipt = self._people[action.approver].get(f"approvals/{action.approval_id}/receipt")
        (self._receipts / action.approval_id).write_bytes(receipt.content)


class _Person:
    def __init__(self, deployment, patience, username):
        self._http, self._patience, self._name = deployment.new_client(), patience, username
        self._pages = f"{deployment.issuer}/consent/"
        self._passkey = SoftwarePasskey(urls.origin_of(deployment.issuer))
        self._sign_in(deployment.folder.password(username))
        self._enrol(invitations.uri(deployment.config, deployment.folder.invitation(username)))

    def get(self, path):
        return successful(self._patience.answer(lambda: self._http.get(self._url(path))))

    def vote(self, action, decision):
        """Send a decision, and note it as acknowledged unless it was late or its answer lost."""
        path = f"approvals/{action.approval_id}"
        if form := next((each for each in self._forms(path) if decision in each.decisions), None):
            form.fields.pop("ceremony", None)  # only one who approves is asked for a passkey
            if decision == "approve" and self._name == action.voters[-1]:
                action.approved_at = time.time()
            answer = self._post(form.action, form.fields | {"decision": decision})
            if answer.status_code == 409:
                return
            # After an outage, the page itself comes back if the decision is on record all the same.
            if answer.status_code != 200:
                assert answer.is_redirect, f"To {decision} was answered {answer.status_code}."
                assert answer.headers["Location"].endswith(path), "The session was lost."
            action.acknowledged.append((self._name, decision))

    def approve_together(self, actions, unticked):
        """Sign until the page offers no more. A lost answer or a new key wastes a signature."""
        page = "together?" + urlencode({each.approval_id: 1 for each in actions})
        for _ in self._patience.rounds():
            form = self._forms(page)[0]
            fields = {name: it for name, it in form.fields.items() if name not in unticked}
            if not (ticked := [each for each in actions if each.approval_id in fields]):
                return
            signed = self._signed(fields)
            for each in ticked:
                each.approved_at = each.approved_at or time.time()
            result = self._post(form.action, signed).headers.get("Location", "")
            if "/result" in result and f"approved {len(ticked)} of" in self.get(result).text:
                for each in ticked:
                    each.acknowledged.append((self._name, "approve"))
                return

    def _sign_in(self, password):
        form = next(each for each in self._forms("login") if "username" in each.fields)
        typed = {"username": self._name, "password": password}
        answer = self._post(form.action, form.fields | typed)
        assert answer.is_redirect, f"Signing in was answered {answer.status_code}."

    def _enrol(self, invitation):
        form = self._forms(invitation)[0]
        answer = self._post(form.action, self._signed(form.fields))
        assert not answer.is_error, f"Enrolling was answered {answer.status_code}."

    def _signed(self, fields):
        # Like a synced passkey, it always counts 0, so its signatures may arrive in any order.
        passkey = replace(self._passkey, count=-1)
        return fields | passkey.answer(ok(self._post("challenge", fields)))

    def _forms(self, path):
        """Parse the controls alone, since the rest of a page would take most of the time."""
        return forms_on(SimpleNamespace(text="".join(_CONTROLS.findall(self.get(path).text))))

    def _post(self, path, fields):
        return self._patience.answer(lambda: self._http.post(self._url(path), data=fields))

    def _url(self, path):
        return urljoin(self._pages, path)
