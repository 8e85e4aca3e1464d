"""What happens around every operation: authenticate, admit, perform, and audit any refusal."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from sayso import body_limits
from sayso.errors import ConfigError
from sayso.fair_queue import Party, network_of
from sayso.formats.access_token import TokenKind
from sayso.formats.problems import Problem
from sayso.guard.core import breaker
from sayso.guard.core.admission import prepare
from sayso.guard.core.authentication import OF_AGENTS, authenticate, challenge
from sayso.guard.core.hooks import Refuse, problem_for
from sayso.guard.core.http import Answer, HttpRequest, json_answer
from sayso.guard.core.places import holding_one_of
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.routes import Operation
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Requester, TimedOut, Transaction
from sayso.storage.audit import AuditContext, entry
from sayso.storage.failures import log_failure

log = logging.getLogger("sayso")

ANSWER_REFUSAL_AFTER = 1  # seconds, even if its audit row is still waiting for the database
WAIT_TO_AUDIT = 60  # longer than any hook may hold SQLite's write lock


async def serve(
    runtime: Runtime, http: HttpRequest, url: str, operation: Operation | None
) -> Answer:
    """Answer one request for `url`. `operation` is None if that URL does not take the method."""
    audit_context, request = AuditContext(http.id), None
    try:
        if operation is None:
            raise Problem("method-not-allowed")
        operation.add_to(audit_context)
        async with authenticate_and_admit(
            runtime,
            http,
            url,
            audit_context,
            operation.max_body_bytes,
            OF_AGENTS,
            in_first_transaction=operation.begins_with_a_transaction,
        ) as request:
            answer = await perform(operation, request)
    except Exception as failure:
        event = operation.event if operation else "request"
        answer = await refuse(runtime, http, event, audit_context, request, failure)
    answer.headers |= nonce_header(runtime)
    return answer


@asynccontextmanager
async def authenticate_and_admit(
    runtime: Runtime,
    http: HttpRequest,
    url: str,
    audit_context: AuditContext,
    max_body_bytes: int,
    kinds: Collection[TokenKind],
    *,
    in_first_transaction: bool = False,
) -> AsyncIterator[GuardRequest]:
    """Yield the admitted request, which holds one of its client's places until the block ends.

    With `in_first_transaction`, the request is admitted by the first transaction that the block
    runs, which saves one. A large body is never parsed before its request has been admitted.
    """
    # The token comes before the body, so that a stranger gets neither a place nor a buffer.
    credential = await authenticate(runtime, http, url, audit_context, kinds)
    places, party = runtime.places, credential.party
    async with AsyncExitStack() as held:
        if credential.proof:
            held.enter_context(places.for_proof(credential.proof))
        try:
            with holding_one_of(places.reading, party):
                body = await http.read_body(
                    max_body_bytes, lambda: held.enter_async_context(places.for_large_body(party))
                )
        except Problem as refusal:
            # A proof does not cover the body, so an unspent one would be good for another.
            if refusal.name != "overloaded":  # which must not add to the load
                await (await prepare(runtime, http, credential, audit_context)).admit()
            raise
        held.enter_context(holding_one_of(places.at_work, party))
        admission = await prepare(runtime, http, credential, audit_context)
        if not in_first_transaction or body_limits.is_large(body):
            await admission.admit()
        try:
            yield GuardRequest(runtime, http, body, credential, admission, audit_context)
        except Exception:
            await admission.admit()  # it may have been refused before any transaction
            raise
        await admission.admit()  # whatever the block did, no answer leaves with its proof unspent


async def perform(operation: Operation, request: GuardRequest) -> Answer:
    is_public = not operation.declaration.risk.logs_person
    if is_public:
        request.audit_context.person_id = None
    _check_connector_may(operation, request)
    _check_person_was_identified(request, is_public=is_public)
    _check_path_parameters(request.http)
    request = replace(request, is_relayed=operation.declaration.is_relayed)
    return await operation.handler(request)  # `routes.of_action` and `of_tool` list the handlers


def _check_connector_may(operation: Operation, request: GuardRequest) -> None:
    if request.token.kind == TokenKind.CONNECTOR and not operation.is_open_to_connectors:
        raise Problem("insufficient-scope", "A connector only reads and proposes.")


def _check_person_was_identified(request: GuardRequest, *, is_public: bool) -> None:
    """Raise what `identify` raised. A public tool still serves a visitor whom it refused."""
    failure = request.admission.identify_failure
    if isinstance(failure, Refuse) and not is_public:
        raise Problem("sign-in-required", failure.detail)
    if failure and not isinstance(failure, Refuse):
        raise failure


def _check_path_parameters(http: HttpRequest) -> None:
    if not all(each.isprintable() and len(each) < 256 for each in http.path_params.values()):
        raise Problem("not-found")


async def refuse(
    runtime: Runtime,
    http: HttpRequest,
    event: str,
    audit_context: AuditContext,
    request: GuardRequest | None,
    failure: Exception,
) -> Answer:
    """Turn a failure into its answer, audit it, and count it against an admitted caller."""
    problem = _as_problem(failure, audit_context)
    audit_context.response = str(problem.kind.status)

    row = entry(runtime.clock(), audit_context, event, problem.name, problem.cause or None)
    account = request.admission.account if request else None
    is_proven = account is not None or problem.kind.status == 429  # limits follow authentication
    is_repeat = runtime.repeats.count_unless_among_first(
        row, stranger_at=None if is_proven else http.address
    )

    def audit_and_count(tx: Transaction) -> None:
        if not is_repeat:
            tx.audit_rows.append(row)
        if account:
            breaker.count_refusal(tx, runtime.options.breaker, account, problem)

    async def record() -> None:
        # The row does not wait for its caller's share, which may be the very thing that is full.
        party = Party("refusals", audit_context.client_id or network_of(http.address))
        requester = Requester(party, patience=WAIT_TO_AUDIT)
        with suppress(Problem, ConfigError):  # the request is refused even with no audit row
            if account or not is_repeat:
                await runtime.transact(audit_context, audit_and_count, requester=requester)
            await runtime.audit_repeats()  # this process may have no worker to do it

    answer, recording = problem_answer(runtime, http, problem), asyncio.create_task(record())
    is_blocked = runtime.store.is_held_up or problem.name == "timed-out"
    await asyncio.wait([recording], timeout=0 if is_blocked else ANSWER_REFUSAL_AFTER)

    async def finish_recording() -> None:
        await recording

    answer.afterwards = finish_recording
    return answer


def _as_problem(failure: Exception, audit_context: AuditContext) -> Problem:
    if isinstance(failure, Problem):
        return failure
    if isinstance(failure, Refuse):
        return problem_for(failure)
    if isinstance(failure, TimedOut):
        log.warning("%s: %s timed out.", audit_context.request_id, audit_context.tool)
        return Problem("timed-out")
    log_failure(audit_context.request_id, failure)
    return Problem("internal-error", f"The API failed in request {audit_context.request_id}.")


def problem_answer(runtime: Runtime, http: HttpRequest, problem: Problem) -> Answer:
    """Render a problem as RFC 9457 details."""
    body, headers = problem.to_json(runtime.resource, http.id), {}
    if problem.kind.retryable:
        headers["Retry-After"] = str(body.get("retry_after", 1))
    if value := challenge(runtime, http, problem):
        headers["WWW-Authenticate"] = value
    if (contact := runtime.options.contact) and problem.kind.status in (429, 500, 502, 503, 504):
        body |= {"contact": contact, "detail": f"{problem} If it cannot wait, contact {contact}."}
    answer = json_answer(body, problem.kind.status, headers)
    answer.media_type = "application/problem+json"
    return answer


def nonce_header(runtime: Runtime) -> dict[str, str]:
    """Return the header that gives out the current DPoP nonce, if nonces are on (RFC 9449 §9)."""
    return {"DPoP-Nonce": runtime.nonces.current(runtime.clock())} if runtime.nonces else {}
