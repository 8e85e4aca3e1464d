"""The keys that we sign with and the keys that we trust."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from joserfc import jwk
from joserfc.errors import JoseError, UnsupportedKeyOperationError

from sayso.errors import ConfigError, Invalid
from sayso.formats import strict_json

PublicKey = jwk.ECKey | jwk.RSAKey | jwk.OKPKey
KeySource = Mapping[str, Any] | str | os.PathLike[str]

# joserfc reports bad key material in all of these ways.
_BAD_KEY = (JoseError, ValueError, TypeError, KeyError, AttributeError, UnsupportedAlgorithm)
_PRIVATE_MEMBERS = frozenset({"d", "p", "q", "dp", "dq", "qi", "oth", "k"})
_PUBLIC_MEMBERS = ("kty", "crv", "x", "y", "n", "e", "kid", "alg", "use")
_SUPPORTED = "Use a P-256 key, an Ed25519 key, or an RSA key of 2048 to 8192 bits."


class SigningKey:
    """An ES256 private key. Its `kid` is its thumbprint unless the JWK names another."""

    def __init__(self, private_jwk: Mapping[str, Any]) -> None:
        if private_jwk.get("crv") != "P-256" or "d" not in private_jwk:
            raise Invalid("A signing key must be a private P-256 JWK.")
        try:
            key = jwk.ECKey.import_key(dict(private_jwk))
            # Only the key material is kept, since joserfc would obey a stray `use` or `alg`.
            self.private = jwk.ECKey.import_key(key.get_op_key("sign"))
        except UnsupportedKeyOperationError:  # RFC 7517 §4.3
            raise Invalid("The private key's key_ops do not include sign.") from None
        except _BAD_KEY:
            raise Invalid("The private key is malformed.") from None
        self.kid = key.kid or key.thumbprint()
        self.public_jwk = {
            **{name: private_jwk[name] for name in ("kty", "crv", "x", "y")},
            "kid": self.kid,
            "alg": "ES256",
            "use": "sig",
        }
        self.private_jwk = {**self.public_jwk, "d": private_jwk["d"]}
        self.public = public_key(self.public_jwk)

    @classmethod
    def generate(cls) -> "SigningKey":
        return cls(jwk.ECKey.generate_key("P-256").as_dict(private=True))

    @classmethod
    def load(cls, source: KeySource) -> "SigningKey":
        """Load a key from a JWK, the text of one, or the path of a file that holds one."""
        try:
            if isinstance(source, Mapping):
                return cls(source)
            inline = isinstance(source, str) and source.lstrip().startswith("{")
            raw = str(source) if inline else _read(Path(source))
            return cls(strict_json.load_object(raw, "The key"))
        except Invalid as fault:
            raise ConfigError(str(fault)) from None

    def derive(self, purpose: str) -> bytes:
        """Derive a secret for one purpose, which only the holders of this key can compute."""
        hkdf = HKDF(hashes.SHA256(), length=32, salt=None, info=purpose.encode())
        return hkdf.derive(self.private_jwk["d"].encode())


def public_key(unverified: object) -> PublicKey:
    """Import a public JWK. Refuse a private or a weak key, which joserfc would accept."""
    if not isinstance(unverified, dict):
        raise Invalid("The key must be a JWK object.")
    if _PRIVATE_MEMBERS & unverified.keys():
        raise Invalid("The key holds private members. Give the public key only.")
    members = {name: unverified[name] for name in _PUBLIC_MEMBERS if name in unverified}
    if (members.get("kty"), members.get("crv")) not in (
        ("EC", "P-256"),
        ("OKP", "Ed25519"),
        ("RSA", None),
    ):
        raise Invalid(_SUPPORTED)
    try:
        key = jwk.import_key(members)
    except _BAD_KEY:
        raise Invalid("The key is malformed.") from None
    if isinstance(key, jwk.OctKey) or (
        isinstance(key, jwk.RSAKey) and not 2048 <= key.public_key.key_size <= 8192
    ):
        raise Invalid(_SUPPORTED)
    return key


def load_public_key(path: Path) -> PublicKey:
    """Load a key from a file that holds a public JWK or a PEM public key."""
    raw = _read(path)
    if b"-----BEGIN" not in raw:
        return public_key(strict_json.loads(raw, "The key file"))
    try:
        native = serialization.load_pem_public_key(raw[raw.index(b"-----BEGIN") :])
    except _BAD_KEY:
        raise Invalid("The PEM file must hold a public key (BEGIN PUBLIC KEY).") from None
    match native:
        case rsa.RSAPublicKey():
            return public_key(jwk.RSAKey.import_key(native).as_dict())
        case ec.EllipticCurvePublicKey(curve=ec.SECP256R1()):
            return public_key(jwk.ECKey.import_key(native).as_dict())
        case ed25519.Ed25519PublicKey():
            return public_key(jwk.OKPKey.import_key(native).as_dict())
    raise Invalid(_SUPPORTED)


def load_public_keys(path: Path) -> list[PublicKey]:
    """Load every key of a JWK Set such as /jwks.json, or the one key of any other key file."""
    raw = _read(path)
    members = {} if b"-----BEGIN" in raw else strict_json.load_object(raw, str(path))
    if isinstance(members.get("keys"), list):
        return [public_key(each) for each in members["keys"]]
    return [load_public_key(path)]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (OSError, ValueError) as fault:
        # Someone may have given the key itself in place of its path, and it must not be shown.
        may_be_a_key = len(text := str(path)) > 200 or "BEGIN" in text or "{" in text
        shown = "the key file" if may_be_a_key else path
        raise Invalid(f"Cannot read {shown}: {getattr(fault, 'strerror', 'bad path')}.") from None
