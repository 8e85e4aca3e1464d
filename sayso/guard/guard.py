"""The `Guard`: where an adopter declares actions and tools, and gets the app that serves them."""

import asyncio
import contextvars
import inspect
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel
from sqlalchemy.orm import Session
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso import web
from sayso.background import repeating
from sayso.clock import Clock
from sayso.errors import ConfigError, from_environment
from sayso.guard import decisions, effects, executing, proposing, publishing, tables
from sayso.guard.declarations import Action, Hooks, Tool
from sayso.guard.endpoint import Endpoint, Handler, problem_response
from sayso.guard.limits import Limit
from sayso.guard.runtime import Runtime
from sayso.guard.store import Store
from sayso.guard.tools import call_tool
from sayso.keys import KeySource, SigningKey
from sayso.oauth_client import Credentials, configured_url
from sayso.problems import Problem
from sayso.storage import outbox
from sayso.storage.audit import Trail

HooksClass = TypeVar("HooksClass", bound=Callable[[], Hooks])
Function = TypeVar("Function", bound=Callable[..., Any])

# Looking and then sending must both fit within one lease of the outbox.
MAX_TIMEOUT = timedelta(seconds=outbox.LEASE / 2 - 10)


class Guard:
    """Serves `resource`, the API's public URL, with approvals from `issuer`.

    `sessions` makes a new SQLAlchemy Session each time it is called. `key` is the API's private
    JWK, its text, or the path of a file that holds it. With `worker=False`, something else must
    call `work_once` every few seconds.
    """

    def __init__(
        self,
        *,
        issuer: str,
        resource: str,
        key: KeySource,
        sessions: Callable[[], Session],
        accept_bearer_tokens: bool = False,
        dpop_nonces: bool = False,
        worker: bool = True,
        clock: Clock = time.time,
    ) -> None:
        urls = configured_url("issuer", issuer), configured_url("resource", resource)
        self._runtime = runtime = Runtime(
            Credentials(*urls, SigningKey.load(key)),
            Store(sessions, clock),
            clock,
            accept_bearer_tokens=accept_bearer_tokens,
            dpop_nonces=dpop_nonces,
        )
        deliver_effect = partial(effects.deliver, runtime)
        runtime.handlers["effect"] = outbox.Handler(deliver_effect, effects.MAX_ATTEMPTS)
        self._endpoints: dict[str, Endpoint] = {}
        self._starlette = Starlette(
            routes=web.routes_under(runtime.resource, publishing.endpoints(runtime)),
            exception_handlers={404: self._not_found},
            lifespan=self.lifespan,
        )
        self._starlette.router.redirect_slashes = False  # it would build a URL from `Host`
        self._has_worker = worker
        self._worker: asyncio.Task[None] | None = None
        self.app: ASGIApp = web.CommonHeaders(self._serve)

    @classmethod
    def from_env(cls, *, sessions: Callable[[], Session], **options: Any) -> Self:
        """From SAYSO_ISSUER, SAYSO_RESOURCE and SAYSO_RESOURCE_KEY."""
        issuer, url, key = from_environment("SAYSO_ISSUER", "SAYSO_RESOURCE", "SAYSO_RESOURCE_KEY")
        return cls(issuer=issuer, resource=url, key=key, sessions=sessions, **options)

    def action(
        self,
        name: str,
        arguments: type[BaseModel],
        *,
        limits: Sequence[Limit] = (),
        deduplicated: bool = False,
        version: str = "1",
        expires_in: timedelta = timedelta(hours=24),
        timeout: timedelta = timedelta(seconds=20),
        scope: str | None = None,
        proposals_path: str | None = None,
        executions_path: str | None = None,
    ) -> Callable[[HooksClass], HooksClass]:
        """Declare an action that needs approval, on a class with `describe` and `apply`.

        Set `deduplicated` only if the other side of `send` acts once for each `run.id`: the guard
        then sends again after a lost reply. Changing `version` voids the open approvals.
        """
        if not timedelta(0) < timeout <= MAX_TIMEOUT or expires_in < timedelta(seconds=1):
            raise ConfigError(f"{name}: timeout is at most {MAX_TIMEOUT}, and both are positive.")

        def declare(hooks_class: HooksClass) -> HooksClass:
            hooks = hooks_class()
            self._check_name(name)
            _check_hooks(name, hooks)
            action = self._runtime.actions[name] = Action(
                name=name,
                model=arguments,
                hooks=hooks,
                scope=scope or f"{name}:propose",
                proposals_path=proposals_path or f"/{name}-proposals",
                executions_path=executions_path or f"/{name}s",
                limits=limits,
                version=version,
                expires_in=int(expires_in.total_seconds()),
                timeout=timeout.total_seconds(),
                deduplicated=deduplicated,
            )
            self._route_action(action)
            return hooks_class

        return declare

    def tool(
        self,
        name: str,
        arguments: type[BaseModel],
        *,
        scope: str,
        method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET",
        path: str | None = None,
    ) -> Callable[[Function], Function]:
        """Declare a function `(db, args, caller)` that needs a scope and no approval."""

        def declare(function: Function) -> Function:
            self._check_name(name)
            _check_is_plain_function(name, function)
            tool = Tool(name, arguments, function, scope, method, path or f"/{name}")
            self._runtime.tools[name] = tool
            self._route(method, tool.path, name, partial(call_tool, tool))
            return function

        return declare

    @asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncIterator[None]:
        """Migrates and starts the worker now, and stops it cleanly.

        A mounted app's lifespan is never run, so without this both wait for the first request.
        """
        await run_in_threadpool(self._runtime.store.prepare)
        self._start_worker()
        try:
            yield
        finally:
            if self._worker:
                self._worker.cancel()
                await asyncio.wait([self._worker])
            await self._runtime.authority.close()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._start_worker()
        await self._starlette(scope, receive, send)

    def _start_worker(self) -> None:
        if self._has_worker and (self._worker is None or self._worker.done()):
            # An empty context, so that it does not inherit that of the request that started it.
            self._worker = asyncio.create_task(self._work(), context=contextvars.Context())

    async def _work(self) -> None:
        async with repeating(self._runtime.outbox.deliver_due, 1), repeating(self._tidy, 5):
            await asyncio.Future()

    async def work_once(self) -> None:
        """One round of the worker: learn of decisions, end what has expired, retry messages."""
        await self._tidy()
        await self._runtime.outbox.deliver_due()

    async def _tidy(self) -> None:
        await decisions.refresh_due(self._runtime)
        await self._runtime.step(Trail("worker"), lambda it: tables.replays.sweep(it.db, it.now))

    def _route_action(self, action: Action) -> None:
        proposal, execution = f"{action.proposals_path}/{{id}}", f"{action.executions_path}/{{id}}"
        for method, path, verb, handler in (
            ("POST", action.proposals_path, "propose", proposing.propose),
            ("GET", proposal, "read", proposing.read),
            ("PUT", proposal, "revise", proposing.revise),
            ("DELETE", proposal, "withdraw", proposing.withdraw),
            ("POST", action.executions_path, "execute", executing.execute),
            ("GET", execution, "read", executing.read),
        ):
            self._route(method, path, f"{action.name}.{verb}", partial(handler, action))

    def _route(self, method: str, path: str, event: str, handler: Handler) -> None:
        if not re.fullmatch(r"(/([\w.~-]+|\{\w+\}))+", path, re.ASCII):
            raise ConfigError(f"{event}: write the path as /words/{{parameter}}.")
        if path not in self._endpoints:
            endpoint = self._endpoints[path] = Endpoint(self._runtime, path, {})
            routes = web.routes_under(self._runtime.resource, {path: endpoint.serve})
            self._starlette.router.routes.extend(routes)
        if method in self._endpoints[path].handlers:
            raise ConfigError(f"{event}: {method} {path} is already declared.")
        self._endpoints[path].handlers[method] = (event, handler)

    def _check_name(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            raise ConfigError(f"{name!r}: a name is up to 64 letters, digits, '-' and '_'.")
        if name in self._runtime.actions or name in self._runtime.tools:
            raise ConfigError(f"{name} is already declared.")

    async def _not_found(self, request: Request, _: Exception) -> Response:
        return problem_response(self._runtime, request, Problem("not-found"))


def _check_hooks(name: str, hooks: object) -> None:
    for hook in ("describe", "apply", *(["undo"] if hasattr(hooks, "undo") else [])):
        _check_is_plain_function(f"{name}.{hook}", getattr(hooks, hook, None))


def _check_is_plain_function(name: str, function: object) -> None:
    """A coroutine would never be awaited, and its work would be reported as done."""
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ConfigError(f"{name} must be defined, with def: it runs inside a transaction.")
