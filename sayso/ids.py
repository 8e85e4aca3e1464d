"""Random names, and digests that stand in for values we would rather not store."""

import hashlib
import json
import secrets
import time
import unicodedata

_ENCODER = json.JSONEncoder(sort_keys=True)


def new_id(kind: str) -> str:
    """A name that cannot be guessed. It is still only a name, never a permission."""
    return f"{kind}-{secrets.token_hex(12)}"


def new_request_id() -> str:
    """In order of time, so that the audit log's index grows at one end."""
    return f"req-{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(*parts: object) -> str:
    """A fixed-length name for a tuple of JSON values. No two tuples share an encoding."""
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()


def identity_key(issuer: str, subject: str) -> str:
    return digest("identity", issuer.removesuffix("/"), subject)


def requester_key(issuer: str, subject: str, server: str) -> str:
    """The `identity_key` of an `on_behalf_of`, which may spell a username of `server` any way."""
    return identity_key(issuer, folded(subject) if issuer.removesuffix("/") == server else subject)


def folded(name: str) -> str:
    """A phone's keyboard capitalises names and adds spaces after them."""
    return unicodedata.normalize("NFKC", name).strip().casefold()
