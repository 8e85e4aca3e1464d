"""The requests that a person has ticked to approve together, as forms and addresses carry them.

A tick is a field that is named after the approval's id. In the form that approves, its value is the
fingerprint of the revision that the page showed, with the step that was open: `sha256:…@2`.
"""

import hmac
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from authz_server.config import Config
from authz_server.directory.people import Person
from authz_server.errors import OAuthError
from consent_ui.request import PageRequest
from consent_ui.signin import nonces
from sayso.formats import votes
from sayso.formats.jose import base64url
from sayso.formats.strict_json import Object

_APPROVAL_ID = re.compile("ap-[a-z0-9]{1,61}")
_STEP = re.compile("[0-9]{1,3}")


class Shown(NamedTuple):
    """What the page showed of a ticked request."""

    fingerprint: str
    step: int | None


Ticks = Mapping[str, Shown]  # by approval id


def read(parameters: Mapping[str, str]) -> Ticks:
    """Return the ticks by approval id, or refuse if there are none or too many."""
    ticked = {name: _shown(it) for name, it in parameters.items() if _APPROVAL_ID.fullmatch(name)}
    if not ticked:
        raise OAuthError("invalid_request", "No request is ticked. Go back and tick at least one.")
    if len(ticked) > votes.MAX_TOGETHER:
        description = "At most 50 requests can be approved together. Go back and tick fewer."
        raise OAuthError("invalid_request", description)
    return ticked


def _shown(value: str) -> Shown:
    fingerprint, _, step = value.partition("@")
    return Shown(fingerprint, int(step) if _STEP.fullmatch(step) else None)


def query(ids: Iterable[str], **more: str) -> str:
    return urlencode({**dict.fromkeys(ids, "1"), **more})


def tag(config: Config, person: Person) -> str:
    """Return the mark of this person's own ticks. It outlasts a session, and grants nothing.

    An agent knows its approvals' ids, and could otherwise send a link that has them ticked.
    """
    mac = hmac.digest(config.signing_key.derive("sayso ticks"), person.id.encode(), "sha256")
    return base64url(mac[:16])


def are_own(request: PageRequest, person: Person) -> bool:
    sent = (request.form or request.query).get("by", "")
    return hmac.compare_digest(sent.encode(), tag(request.config, person).encode())


def subject(request: PageRequest, ticked: Ticks) -> Object:
    """Return what a passkey signs to approve these revisions."""
    return votes.batch_subject(
        votes.entry(approval_id, shown.fingerprint, salt(request, approval_id))
        for approval_id, shown in ticked.items()
    )


def salt(request: PageRequest, approval_id: str) -> str:
    """Return an approval's salt. It is derived, so that issuing a challenge stores nothing."""
    return nonces.derive(request, "salt", approval_id)
