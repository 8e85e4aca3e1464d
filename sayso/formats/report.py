"""The report: a resource's signed word on what became of one of its revisions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sayso.formats import jose
from sayso.formats.keys import PublicKey, SigningKey

OUTCOMES = ("unconfirmed", "executed", "failed", "compensated")
CLOSURES = ("superseded", "withdrawn", "expired")

_TYPE = "sayso-report+jwt"


@dataclass(frozen=True)
class Report:
    fingerprint: str
    state: str
    execution_id: str | None = None

    def sign(self, key: SigningKey, resource: str, issuer: str, now: float) -> str:
        claims = {"iss": resource, "aud": issuer, "iat": int(now)}
        return jose.sign(key, _TYPE, {**claims, **vars(self)})


def verify(signed: str, resource: str, keys: Iterable[PublicKey], issuer: str) -> Report:
    """A report states a fact, so it has no expiry and may be sent any number of times."""
    unverified = jose.parse(signed, "The report")
    unverified.check_type(_TYPE)
    claims = unverified.verify(keys)
    claims.expect("iss", resource)
    claims.expect("aud", issuer)
    if not re.fullmatch("sha256:[0-9a-f]{64}", fingerprint := claims.text("fingerprint")):
        raise claims.fault("has a malformed 'fingerprint'")
    if (state := claims.text("state")) not in OUTCOMES + CLOSURES:
        raise claims.fault(f"needs a 'state' among {', '.join(OUTCOMES + CLOSURES)}")
    return Report(fingerprint, state, claims.text("execution_id") if state in OUTCOMES else None)
