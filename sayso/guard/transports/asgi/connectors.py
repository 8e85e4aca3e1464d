"""The routes that exist only while the issuer says that this API has connectors."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from sayso import urls, web
from sayso.formats import connections, paths
from sayso.formats.problems import Problem
from sayso.formats.strict_json import Object
from sayso.guard.core import routes
from sayso.guard.core.routes import Operation
from sayso.guard.core.runtime import Runtime
from sayso.guard.transports.asgi import documents
from sayso.guard.transports.mcp.catalogue import Catalogue
from sayso.guard.transports.starlette_io import problem_response, serve_route


def endpoints(runtime: Runtime, catalogue: Callable[[], Catalogue]) -> dict[str, web.Endpoint]:
    async def serve(operation: Operation, request: Request) -> Response:
        return await serve_route(runtime, operation.path, {operation.method: operation}, request)

    async def refusal(request: Request) -> Response:
        if not (action := runtime.actions.get(request.path_params["action"])):
            return problem_response(runtime, request, Problem("not-found"))
        return await serve(routes.connectors_refusal(action), request)

    metadata = documents.endpoint(runtime, lambda _: _metadata(runtime, catalogue()))
    served: dict[str, web.Endpoint] = {
        # As with the API's own metadata, one path is RFC 9728's and the other is under the mount.
        paths.RESOURCE_METADATA + urls.path_of(runtime.resource) + paths.MCP: metadata,
        paths.RESOURCE_METADATA + paths.MCP: metadata,
        paths.CONNECTORS_QUEUE: partial(serve, routes.CONNECTORS_QUEUE),
        paths.CONNECTORS_REFUSAL: refusal,
    }
    return {path: _only_with_connectors(runtime, each) for path, each in served.items()}


def _only_with_connectors(runtime: Runtime, endpoint: web.Endpoint) -> web.Endpoint:
    async def serve(request: Request) -> Response:
        if await runtime.issuer_client.has_connectors():
            return await endpoint(request)
        return problem_response(runtime, request, Problem("not-found"))

    return serve


def _metadata(runtime: Runtime, catalogue: Catalogue) -> Object:
    """Describe `/mcp` by RFC 9728. A host asks for these scopes, and the issuer narrows them."""
    document = {
        "resource": connections.audience_at(runtime.resource),  # §3.3: the URL that was typed
        "authorization_servers": [runtime.issuer],
        "scopes_supported": catalogue.scopes,
        "bearer_methods_supported": ["header"],
    }
    return {name: value for name, value in document.items() if value}  # §3.2
