"""The audit chain's format: what a row's hash covers, and the checkpoint that signs it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

from sayso import jose
from sayso.keys import PublicKey, SigningKey

START = "0" * 64

# Other people's text. It enters the chain by a salted hash, so that it can be erased.
ERASABLE = ("detail", "idempotency_key")
# Part of the stored format: a later column cannot be added to these.
_HASHED = attrgetter(
    *("id", "at", "event", "outcome", "request_id", "tenant", "client_id", "person_id"),
    *("credential", "token_id", "tool", "tool_version", "risk", "object_id", "revision"),
    *("fingerprint", "policy_version", "approval_id", "response"),
)
_TYPE = "sayso-checkpoint+jwt"
_encode = json.JSONEncoder(separators=(",", ":")).encode


def text_hash(row: Any, salt: str) -> str:
    return _hash([salt, row.detail, row.idempotency_key])


def row_hash(previous: str, position: int, row: Any, hashed_text: str | None) -> str:
    row_id, at, *facts = _HASHED(row)
    return _hash([previous, position, row_id, round(at * 1_000_000), *facts, hashed_text])


def _hash(values: list[Any]) -> str:
    return hashlib.sha256(_encode(values).encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """`owner`'s word that its log had this hash at this position."""

    owner: str
    position: int
    hash: str
    previous: str  # the `link` of the one before, so that none can be slipped in and taken out
    at: int

    def sign(self, key: SigningKey) -> str:
        claims = {"position": self.position, "hash": self.hash, "previous": self.previous}
        return jose.sign(key, _TYPE, {"iss": self.owner, "iat": self.at, **claims})

    @classmethod
    def verified(cls, signed: str, keys: Iterable[PublicKey]) -> Self:
        return cls._of(_parse(signed).verify(keys))

    @classmethod
    def unverified(cls, signed: str) -> Self:
        unverified = _parse(signed)
        return cls._of(jose.Claims(unverified.what, unverified.claims))

    @classmethod
    def _of(cls, claims: jose.Claims) -> Self:
        if type(position := claims.members.get("position")) is not int:
            raise claims.fault("needs a 'position'")
        hashes = claims.text("hash"), claims.text("previous")
        return cls(claims.text("iss"), position, *hashes, int(claims.time("iat")))


def link(signed: str | None) -> str:
    return hashlib.sha256(signed.encode()).hexdigest() if signed else START


def _parse(signed: str) -> jose.Unverified:
    unverified = jose.parse(signed, "The checkpoint")
    unverified.check_type(_TYPE)
    return unverified
