"""POST /oauth/claim, /oauth/report and /oauth/approval: following an approval to its outcome."""

import re

from authz_server.approvals import claiming, entitlement, lifecycle, reports
from authz_server.approvals.approval import Approval, queue_lock, queue_lock_newest, votes_on
from authz_server.config import Client
from authz_server.errors import OAuthError, refusing_as
from authz_server.oauth import tokens
from authz_server.oauth.request import OAuthRequest
from authz_server.oauth.token_status import described
from authz_server.store.transaction import Transaction
from sayso.clock import to_rfc3339
from sayso.errors import Invalid
from sayso.formats import local
from sayso.formats import report as signed_reports
from sayso.formats.access_token import AccessToken
from sayso.formats.documents import ApprovalDocument, ClaimVerdict
from sayso.formats.local import ClientReport, Outcome
from sayso.formats.strict_json import Object

_REPORT_TIMES = range(1, local.MAX_REPORT_WITHIN + 1)

MAX_EXECUTION_ID = 2048  # bytes, which one entry of a PostgreSQL index still holds


async def claim(request: OAuthRequest) -> Object:
    if presented := _local_token_of_a_client(request):
        token = presented if _holds(request, presented) else None
        seconds = _whole_number(request, "report_within", _REPORT_TIMES)
        report_within = seconds or local.DEFAULT_REPORT_WITHIN
        return await _claim(request, local.RESOURCE, token, report_within=report_within)
    resource = request.resource()
    token = tokens.recognise(request.config, request.required("token"))
    return await _claim(
        request, resource.url, token, with_votes=request.form.get("votes") == "true"
    )


async def _claim(
    request: OAuthRequest,
    audience: str,
    token: AccessToken | None,
    *,
    with_votes: bool = False,
    report_within: int | None = None,
) -> Object:
    def decide(tx: Transaction, loaded: claiming.LoadedClaim | None) -> ClaimVerdict:
        tx.audit_context.token_id = token.id if token else None
        return claiming.claim(tx, loaded, with_votes=with_votes, report_within=report_within)

    verdict = await request.load_and_decide(
        lambda tx: claiming.lock_and_load(tx, audience, token), decide
    )
    return (described(token) if token and verdict.active else {}) | verdict.to_json()


async def report(request: OAuthRequest) -> Object:
    if token := _local_token_of_a_client(request):
        return await _report_of_client(request, token)
    resource, signed = request.resource(), request.required("report")
    with refusing_as("invalid_request"):
        stated = signed_reports.verify(signed, resource.url, resource.keys, request.config.issuer)
        if len((stated.execution_id or "").encode()) > MAX_EXECUTION_ID:
            raise Invalid(f"The report's 'execution_id' is longer than {MAX_EXECUTION_ID} bytes.")
    approval = await request.load_and_decide(
        lambda tx: reports.lock_and_load(tx, stated),
        lambda tx, loaded: reports.apply(tx, resource.url, stated, signed, loaded),
    )
    return {"state": approval.state} if approval else {}


async def _report_of_client(request: OAuthRequest, token: AccessToken) -> Object:
    if not _holds(request, token):
        raise OAuthError("invalid_request", "The token is not this client's and this DPoP key's.")
    if (outcome := request.required("outcome")) not in tuple(Outcome):
        raise OAuthError("invalid_request", f"outcome is one of {', '.join(Outcome)}.")
    exit_status = _whole_number(request, "exit_status", local.EXIT_STATUSES)
    if exit_status is not None and outcome != Outcome.RAN:
        raise OAuthError("invalid_request", "exit_status goes only with the outcome ran.")
    stated = ClientReport(Outcome(outcome), exit_status)
    request.audit_context.token_id = token.id
    approval = await request.transact(lambda tx: reports.lock_and_apply_clients(tx, token, stated))
    return {"state": approval.state}


def _local_token_of_a_client(request: OAuthRequest) -> AccessToken | None:
    """Return the token, if the caller is a client and presents one of a local type.

    Its present types do not count: one that has lost a type must still learn so, and may report.
    """
    if not isinstance(request.caller.registration, Client):
        return None
    token = tokens.recognise(request.config, request.form.get("token", ""))
    return token if token and token.audience == local.RESOURCE else None


def _holds(request: OAuthRequest, token: AccessToken) -> bool:
    """Return whether the token is the caller's, and the request proves its DPoP key."""
    proven = request.proven_key(required=True)
    return (token.client_id, token.thumbprint) == (request.caller.id, proven)


def _whole_number(request: OAuthRequest, name: str, allowed: range) -> int | None:
    if (text := request.form.get(name)) is None:
        return None
    if not re.fullmatch("-?[0-9]{1,10}", text) or int(text) not in allowed:
        description = f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}."
        raise OAuthError("invalid_request", description)
    return int(text)


async def approval_status(request: OAuthRequest) -> Object:
    approval_id, fingerprint = request.form.get("approval_id"), request.form.get("fingerprint")
    if (approval_id is None) == (fingerprint is None):
        raise OAuthError("invalid_request", "Give exactly one of approval_id and fingerprint.")

    def load(tx: Transaction) -> Approval | None:
        locked = (
            queue_lock(tx, approval_id) if approval_id else queue_lock_newest(tx, fingerprint or "")
        )
        tx.wait_for_results()
        return locked.result()

    def decide(tx: Transaction, loaded: Approval | None) -> Object:
        approval = lifecycle.expire_or_revoke_if_stale(tx, loaded) if loaded else None
        parties = (approval.client_id, approval.proposer, approval.resource) if approval else ()
        if approval is None or request.caller.id not in parties:
            # A guard, a proposer and an executor all ask after revisions that are not here yet.
            routine = not (approval or approval_id)
            raise OAuthError("not_found", "This caller has no such approval.", routine=routine)
        # A host asks nothing here, so the code reaches it only through the resource.
        may_know_code = request.caller.id != approval.resource or approval.connection_id
        code = approval.binding_code if may_know_code else None
        return _document(tx, approval, code).to_json()

    return await request.load_and_decide(load, decide)


def _document(tx: Transaction, approval: Approval, code: str | None) -> ApprovalDocument:
    deadline, was_approved = to_rfc3339(approval.deadline), approval.approved_at is not None
    return ApprovalDocument(
        approval_id=approval.id,
        approval_uri=tx.config.approval_uri(approval.id),
        binding_code=code,
        fingerprint=approval.fingerprint,
        state=approval.state,
        stopped=approval.stopped,
        decide_by=None if was_approved else deadline,
        valid_until=deadline if was_approved else None,
        expires_at=to_rfc3339(approval.not_after),
        votes=len(entitlement.valid_votes(approval, votes_on(tx, approval))),
        votes_needed=approval.votes_needed,
        method=approval.needed_method,
        reason=approval.reason,
        comment=approval.comment,
        changes_requested=bool(approval.changes_requested),
        execution_id=approval.execution_id,
        **approval.reported_members,
    )
