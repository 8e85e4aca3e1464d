"""The claim: the one write that settles the race between revoking and executing."""

from authz_server.approvals import entitlement, lifecycle
from authz_server.approvals.approval import note_in_trail
from authz_server.store.transaction import Tx
from sayso.formats.access_token import AccessToken
from sayso.formats.strict_json import Object


def claim(tx: Tx, resource: str, token: AccessToken, *, with_votes: bool) -> Object:
    """Move `approved` to `claimed`. Repeating it is safe: the resource spends the one use."""
    tx.trail.token_id = token.id
    if token.audience != resource or not token.approval_id or token.details is None:
        return refused(tx, {"reason": "invalid_token"})
    if not (found := lifecycle.find(tx, token.approval_id)):
        return refused(tx, {"reason": "invalid_token"})
    approval, votes = entitlement.recheck(tx, found)
    note_in_trail(tx, approval)
    if not approval.is_usable(tx.now):
        return refused(tx, approval.why_unusable())
    if token.expires_at <= tx.now:
        return refused(tx, {"reason": "token_expired"})
    if approval.state == "approved":
        lifecycle.claim(tx, approval, votes, token.id)
    else:
        tx.audit("claim", "repeated")
    signed = {"votes": [each.evidence for each in votes if each.evidence]} if with_votes else {}
    return {"active": True, "fingerprint": approval.fingerprint, **signed}


def refused(tx: Tx, why: Object) -> Object:
    tx.audit("claim", "refused", why["reason"])
    return {"active": False, **why}
