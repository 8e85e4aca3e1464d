"""`/mcp`: streamable HTTP, with no session. Each request is admitted like any other.

An agent gets the guard's operations as tools (server.py), and a connector the bridge's (hosted.py).
"""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib import import_module

from starlette.requests import Request
from starlette.responses import Response

from sayso import body_limits, urls
from sayso.formats import mcp_messages, paths
from sayso.formats.access_token import TokenKind
from sayso.formats.problems import Problem
from sayso.guard.core import authentication, dispatch
from sayso.guard.core.http import Answer, HttpRequest
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.runtime import Runtime
from sayso.guard.transports.mcp.catalogue import Catalogue
from sayso.guard.transports.starlette_io import as_response, http_request
from sayso.storage.audit import AuditContext

_KINDS = (*authentication.OF_AGENTS, TokenKind.CONNECTOR)
_imported: set[str] = set()  # `sys.modules` also holds a module that is still being imported


async def serve(runtime: Runtime, catalogue: Callable[[], Catalogue], raw: Request) -> Response:
    http, url = http_request(raw), runtime.resource + paths.MCP
    audit_context, request = AuditContext(http.id), None
    try:
        _check_origin(runtime, raw)
        await _check_method(runtime, http)
        async with AsyncExitStack() as places:
            request = await places.enter_async_context(
                dispatch.authenticate_and_admit(
                    runtime, http, url, audit_context, body_limits.MAX_LARGE_BYTES, _KINDS
                )
            )
            # This refuses a repeated member, which the SDK would accept.
            await request.compute(lambda: request.parsed_by(mcp_messages.loads))
            if request.credential.connector:
                response = await _answer_connector(request, raw, catalogue(), places)
            else:
                response = await _answer_agent(request, raw, catalogue())
    except Exception as failure:
        response = as_response(await _refuse(runtime, http, audit_context, request, failure))
    if http.method != "POST":
        response.headers["Allow"] = "POST"
    response.headers.update(dispatch.nonce_header(runtime))
    return response


async def _answer_agent(request: GuardRequest, raw: Request, catalogue: Catalogue) -> Response:
    await _import_off_the_loop("server")
    from sayso.guard.transports.mcp import server

    return await server.answer(request, raw, catalogue.operations)


async def _answer_connector(
    request: GuardRequest, raw: Request, catalogue: Catalogue, held: AsyncExitStack
) -> Response:
    """Answer with the bridge. A request that may wait first gives back the places that it `held`.

    One that would hold a large body or a web server's thread meanwhile may not wait.
    """
    await _import_off_the_loop("hosted")
    from sayso.guard.transports.mcp import hosted

    can_be_held = request.http.may_be_held and not body_limits.is_large(request.body)
    with request.runtime.places.for_waiting_host(request.credential.party) as has_place:
        if may_wait := can_be_held and has_place:
            await held.aclose()
        return await hosted.answer(request, raw, catalogue, may_wait=may_wait)


async def _import_off_the_loop(module: str) -> None:
    """Import the MCP SDK on first use. That takes seconds and 40 MiB, which most APIs can save."""
    if module not in _imported:
        await asyncio.to_thread(import_module, f"{__package__}.{module}")
        _imported.add(module)


def _check_origin(runtime: Runtime, request: Request) -> None:
    """Refuse another site's page, as MCP's streamable HTTP requires against DNS rebinding."""
    if request.headers.get("Origin") not in (None, urls.origin_of(runtime.resource)):
        raise Problem("origin-not-allowed")


async def _check_method(runtime: Runtime, http: HttpRequest) -> None:
    """Refuse all but POST. A host that probes with another method is told where to connect."""
    if http.method == "POST":
        return
    if not http.header("Authorization") and await runtime.issuer_client.has_connectors():
        raise Problem("invalid-token", "There is no Authorization header.")
    raise Problem("method-not-allowed")


async def _refuse(
    runtime: Runtime,
    http: HttpRequest,
    audit_context: AuditContext,
    request: GuardRequest | None,
    failure: Exception,
) -> Answer:
    """Refuse. If the caller may be a host, a 401 first says how to connect (RFC 9728 §5.1)."""
    server = runtime.issuer_client
    is_for_host = (
        isinstance(failure, Problem)
        and failure.name == "invalid-token"
        and not http.header("Authorization").lower().startswith("dpop")
        and await server.has_connectors()
    )
    if is_for_host and server.was_down_when_asked and http.header("Authorization"):
        # The host could not renew its token now, and might give its connection up for good.
        failure, is_for_host = Problem("authorization-unavailable"), False
    answer = await dispatch.refuse(runtime, http, "mcp", audit_context, request, failure)
    if is_for_host:
        answer.headers["WWW-Authenticate"] = authentication.challenge_for_hosts(runtime, http)
    return answer
