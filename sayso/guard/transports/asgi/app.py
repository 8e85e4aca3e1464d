"""The Starlette app, which has a route for each declared operation and each public document."""

import re
from collections.abc import Iterable
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Lifespan, Receive, Scope, Send

from sayso import web
from sayso.errors import ConfigError
from sayso.formats import paths
from sayso.formats.problems import Problem
from sayso.guard.core.routes import Operation
from sayso.guard.core.runtime import Runtime
from sayso.guard.transports.asgi import connectors, documents
from sayso.guard.transports.mcp import endpoint as mcp_endpoint
from sayso.guard.transports.mcp.catalogue import Catalogue
from sayso.guard.transports.mcp.tools import McpTool, tools_of
from sayso.guard.transports.starlette_io import problem_response, serve_route


class Routes:
    def __init__(self, runtime: Runtime, lifespan: Lifespan[Starlette]) -> None:
        self._runtime = runtime
        self._operations: list[Operation] = []
        self._by_path: dict[str, dict[str, Operation]] = {}  # and then by method
        self._mcp_names: set[str] = set()
        self._catalogue = Catalogue(runtime, ())
        self._published = documents.endpoints(runtime, self._operations)
        self._published[paths.MCP] = partial(mcp_endpoint.serve, runtime, self._current_catalogue)
        self._published |= connectors.endpoints(runtime, self._current_catalogue)
        self._app = Starlette(
            routes=web.routes_under(runtime.resource, self._published),
            exception_handlers={404: self._not_found},
            lifespan=lifespan,
        )
        self._app.router.redirect_slashes = False  # a redirect would build its URL from `Host`

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def add(self, operations: Iterable[Operation]) -> None:
        for operation in operations:
            method, path, name = operation.method, operation.path, operation.declaration.name
            if path not in self._by_path:
                self._add_route(name, path)
            if method in self._by_path[path]:
                raise ConfigError(f"{name}: {method} {path} is already declared.")
            if McpTool(operation).name in self._mcp_names:
                raise ConfigError(f"{name}: over MCP, another tool has the same name.")
            self._by_path[path][method] = operation
            self._operations.append(operation)
            self._mcp_names.update(tools_of([operation]))

    def _add_route(self, name: str, path: str) -> None:
        for earlier in (*self._published, *self._by_path):
            if _covers(earlier, path):
                raise ConfigError(f"{name}: {path} is hidden by {earlier}, which comes before it.")
        endpoint = partial(serve_route, self._runtime, path, self._by_path.setdefault(path, {}))
        self._app.router.routes.extend(web.routes_under(self._runtime.resource, {path: endpoint}))

    def _current_catalogue(self) -> Catalogue:
        if len(self._catalogue.operations) != len(self._operations):
            self._catalogue = Catalogue(self._runtime, self._operations)
        return self._catalogue

    async def _not_found(self, request: Request, _: Exception) -> Response:
        return problem_response(self._runtime, request, Problem("not-found"))


def _covers(template: str, path: str) -> bool:
    """Return whether a request for the path would be routed to the template.

    A gateway may declare a thousand routes, so two that plainly differ are not given a pattern.
    """
    if not path.startswith(template.partition("{")[0]):
        return False
    return bool(re.fullmatch(re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(template)), path))
