"""Converting between Starlette's requests and responses and those of the guard's core."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import quote

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response

from sayso import web
from sayso.errors import Invalid
from sayso.formats.problems import Problem
from sayso.guard.core.dispatch import problem_answer, serve
from sayso.guard.core.http import Answer, HttpRequest
from sayso.guard.core.routes import Operation
from sayso.guard.core.runtime import Runtime

ENVIRON = "wsgi.environ"  # in the scope of a request that came through WSGI
HOST_REQUEST = "sayso.request"  # in an environ: the host's own request, for `identify`


async def serve_route(
    runtime: Runtime, path: str, by_method: Mapping[str, Operation], request: Request
) -> Response:
    """Answer a request that was routed to `path`, with the operation for its method."""
    operation, url = by_method.get(request.method), _public_url(runtime, path, request)
    answer = await serve(runtime, http_request(request), url, operation)
    if operation is None:
        answer.headers["Allow"] = ", ".join(by_method)
    return as_response(answer)


def http_request(request: Request) -> HttpRequest:
    return HttpRequest(
        id=web.request_id(request),
        address=web.address_of(request),
        method=request.method,
        headers=request.headers.items(),
        query_string=request.scope["query_string"],
        path_params=request.path_params,
        read_body=partial(_read_body, request),
        departure=web.departure_of(request),
        native=request.scope.get(ENVIRON, {}).get(HOST_REQUEST, request),
        may_be_held=ENVIRON not in request.scope,
    )


def _public_url(runtime: Runtime, path: str, request: Request) -> str:
    """Return the URL that a DPoP proof must name, without trusting `Host` or a proxy's prefix.

    It is the configured URL, and then this route's part of the path as the client spelled it.
    """
    raw: bytes = request.scope.get("raw_path") or quote(request.scope["path"]).encode()
    segments = raw.decode("latin-1").partition("?")[0].split("/")[-path.count("/") :]
    return "/".join([runtime.resource, *segments])


def as_response(answer: Answer) -> Response:
    background = BackgroundTask(answer.afterwards) if answer.afterwards else None
    return Response(answer.body, answer.status, answer.headers, answer.media_type, background)


def problem_response(runtime: Runtime, request: Request, problem: Problem) -> Response:
    """Refuse a request that reached no operation. It leaves no audit row."""
    return as_response(problem_answer(runtime, http_request(request), problem))


async def _read_body(
    request: Request, max_bytes: int, once_large: Callable[[], Awaitable[None]]
) -> bytes:
    try:
        return await web.read_body(request, max_bytes, once_large)
    except Invalid as fault:
        name = "request-too-large" if isinstance(fault, web.TooLarge) else "invalid-request"
        raise Problem(name, str(fault)) from None
