"""Passkey ceremonies (WebAuthn), always with user verification.

Each challenge is the SHA-256 of a statement: the subject (a sign-in, an invitation, an enrolment or
a vote), the issuer and a nonce. To verify, the server builds the statement again from its own
values, so a signature for one subject is worthless for any other.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import webauthn
from webauthn.authentication.verify_authentication_response import VerifiedAuthentication
from webauthn.helpers import structs

from authz_server.directory import passkeys, people
from authz_server.directory.passkeys import Passkey
from authz_server.directory.people import Person
from authz_server.errors import OAuthError, refusing_as
from authz_server.store.transaction import Transaction
from consent_ui.request import PageRequest
from consent_ui.signin import nonces
from sayso.errors import Invalid
from sayso.formats import strict_json, votes
from sayso.formats.jose import base64url, from_base64url
from sayso.formats.strict_json import Object

log = logging.getLogger("sayso")

MAX_CREDENTIAL_BYTES = 32 * 1024
MAX_LOGGED_CAUSE = 300
TIMEOUT_MS = 120_000

# Subjects of statements. A vote's is `votes.subject`, and a batch's `votes.batch_subject`.
SIGN_IN = {"type": "sayso-sign-in"}
INVITE = {"type": "sayso-invite"}


def _enrolment_subject(person: Person) -> Object:
    return {"type": "sayso-enrol", "person": person.id}


@dataclass(frozen=True)
class VerifiedAssertion:
    passkey: Passkey
    evidence: Object  # all that anyone needs to verify it later


def authentication_options(request: PageRequest, subject: Object, allowed: list[str]) -> Object:
    """Return the options for `navigator.credentials.get`, and the nonce to post back."""
    nonce = nonces.issue(request, subject)
    options = webauthn.generate_authentication_options(
        rp_id=_rp_id(request),
        challenge=votes.challenge(_statement(request, subject, nonce)),
        timeout=TIMEOUT_MS,
        allow_credentials=_descriptors(allowed),
        user_verification=structs.UserVerificationRequirement.REQUIRED,
    )
    return {"nonce": nonce, "get": json.loads(webauthn.options_to_json(options))}


def registration_options(request: PageRequest, person: Person, excluded: list[str]) -> Object:
    """Return the options for `navigator.credentials.create`, and the nonce to post back."""
    nonce = nonces.issue(request, _enrolment_subject(person))
    options = webauthn.generate_registration_options(
        rp_id=_rp_id(request),
        rp_name=request.config.brand.name,
        user_id=person.id.encode(),
        user_name=person.email or person.name,
        user_display_name=person.name,
        challenge=votes.challenge(_statement(request, _enrolment_subject(person), nonce)),
        timeout=TIMEOUT_MS,
        exclude_credentials=_descriptors(excluded),
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.REQUIRED,
            user_verification=structs.UserVerificationRequirement.REQUIRED,
        ),
    )
    return {"nonce": nonce, "create": json.loads(webauthn.options_to_json(options))}


def lock_passkey_and_verify(
    tx: Transaction, request: PageRequest, subject: Object, owner: Person | None
) -> VerifiedAssertion:
    """Spend the nonce, lock the passkey, verify the posted assertion, and record the use.

    The passkey must be that of `owner`, who is locked. With no owner, as at sign-in, it may be
    anyone's.
    """
    credential, statement = _spend_nonce_and_parse(tx, request, subject)
    passkey_id = str(credential.get("rawId"))
    if not owner:  # or else a sign-in could leave a session that a disabling has just missed
        passkeys.lock_owner(tx, passkey_id)
    passkey = passkeys.find_and_lock(tx, passkey_id)
    if not passkey:
        description = "That passkey was removed, or was never enrolled here. Use another one."
        raise _refusal(description, "it is not enrolled")
    if owner and passkey.person_id != owner.id:
        description = "That passkey is someone else's. Use one of your own."
        raise _refusal(description, f"it is {passkey.person_id}'s, and not {owner.id}'s")
    with _refusing_unverifiable():
        verified = webauthn.verify_authentication_response(
            credential=credential,
            credential_public_key=from_base64url(passkey.public_key),
            credential_current_sign_count=0,  # `_check_counter` compares them
            **_expectations(request, statement),
        )
    tx.audit_context.person_id = passkey.person_id
    tx.audit_context.tenant = people.tenant_of(tx, passkey.person_id)
    _check_user_verified(verified.user_verified)
    _check_counter(tx, passkey, verified)
    passkeys.record_use(tx, passkey, verified.new_sign_count)
    response = credential["response"]
    assertion = {n: response[n] for n in votes.ASSERTION}
    evidence = {"statement": statement, "public_key": passkey.public_key, **assertion}
    return VerifiedAssertion(passkey, evidence)


def verify_registration(tx: Transaction, request: PageRequest, person: Person) -> Passkey:
    """Spend the nonce, verify the posted credential, and return it as a passkey to store."""
    credential, statement = _spend_nonce_and_parse(tx, request, _enrolment_subject(person))
    with _refusing_unverifiable():
        verified = webauthn.verify_registration_response(
            credential=credential, **_expectations(request, statement)
        )
        if len(verified.credential_id) > 1023:  # WebAuthn §7.1
            raise Invalid("Its id is longer than 1023 bytes.")
    _check_user_verified(verified.user_verified)
    return Passkey(
        id=base64url(verified.credential_id),
        person_id=person.id,
        public_key=base64url(verified.credential_public_key),
        sign_count=verified.sign_count,
        name=passkeys.unused_name(tx, person.id, request.device),
        created_at=int(tx.now),
    )


def _expectations(request: PageRequest, statement: Object) -> Object:
    """Return what py_webauthn checks. `_check_user_verified` follows, with a refusal of its own."""
    expected = votes.expectations(request.config.issuer, statement)
    return expected | {"require_user_verification": False}


def _check_user_verified(is_verified: bool) -> None:
    if not is_verified:
        description = (
            "That passkey did not ask for your fingerprint, face or PIN, so it was not accepted. "
            "Unlock your password manager, or set a screen lock or a PIN, and try again."
        )
        raise _refusal(description, "it did not verify its user")


def _check_counter(tx: Transaction, passkey: Passkey, verified: VerifiedAuthentication) -> None:
    """Refuse a device-bound passkey whose counter did not rise: it may be a clone (§6.1.1).

    A synced passkey (§6.1.3) is meant to have copies, and they share no counter. A stored count of
    zero is from a device that keeps none, or has not yet signed.
    """
    is_synced = verified.credential_device_type == structs.CredentialDeviceType.MULTI_DEVICE
    before, now = passkey.sign_count, verified.new_sign_count
    if not is_synced and before > 0 and now <= before:
        tx.audit_context.credential = passkey.id
        description = (
            "That passkey's counter did not rise, so it may have been copied, and it was not "
            "accepted. Use another one, and tell your administrator."
        )
        cause = f"the counter of {passkey.id}, which is device-bound, went from {before} to {now}"
        raise _refusal(description, cause)


def _spend_nonce_and_parse(
    tx: Transaction, request: PageRequest, subject: Object
) -> tuple[Object, Object]:
    """Return the posted, unverified credential, and the statement that it must have signed."""
    nonce, text = request.form.get("nonce", ""), request.form.get("credential", "")
    nonces.spend(tx, request, subject, nonce)
    with refusing_as("invalid_request"):
        if len(text) > MAX_CREDENTIAL_BYTES:
            raise Invalid(f"The credential is larger than {MAX_CREDENTIAL_BYTES} bytes.")
        return strict_json.load_object(text, "The credential"), _statement(request, subject, nonce)


def _statement(request: PageRequest, subject: Object, nonce: str) -> Object:
    issuer = request.config.issuer
    return {**subject, "issuer": issuer, "nonce": nonce, "expires_at": nonces.expiry(nonce)}


def _descriptors(ids: list[str]) -> list[structs.PublicKeyCredentialDescriptor]:
    return [structs.PublicKeyCredentialDescriptor(id=from_base64url(each)) for each in ids]


def _rp_id(request: PageRequest) -> str:
    return str(urlsplit(request.config.issuer).hostname)


@contextmanager
def _refusing_unverifiable() -> Iterator[None]:
    try:
        yield
    except Exception as fault:  # py_webauthn raises many kinds of exception for malformed input
        description = "That passkey was not accepted. Nothing was changed."
        # The message can quote what the browser sent, so it is escaped.
        raise _refusal(description, ascii(fault)[:MAX_LOGGED_CAUSE]) from None


def _refusal(description: str, cause: str) -> OAuthError:
    """Log the cause for the operator, and return the refusal that the person reads."""
    log.warning("A passkey was refused: %s", cause)
    return OAuthError("access_denied", description)
