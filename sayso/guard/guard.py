"""The `Guard`: where an adopter declares actions and tools, and gets the app that serves them."""

import asyncio
import contextvars
import inspect
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack

import httpx
from pydantic import BaseModel
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso import web
from sayso.clock import Clock
from sayso.errors import ConfigError, from_environment
from sayso.formats.keys import KeySource, SigningKey
from sayso.formats.problems import Problem
from sayso.guard.core import effects, referrals, restoring, routes
from sayso.guard.core.arguments import Arguments, ByModel, BySchema
from sayso.guard.core.breaker import Breaker
from sayso.guard.core.declarations import Action, Hooks, Relay, RelayedHooks, Tool
from sayso.guard.core.hooks import Run, Unconfirmed
from sayso.guard.core.issuer_client import IssuerClient
from sayso.guard.core.limits import Limit
from sayso.guard.core.pinned_votes import Pinned
from sayso.guard.core.risks import HIGH_IMPACT, TOOL_CLASSES, RiskClass, ToolRisk
from sayso.guard.core.runtime import Options, Runtime
from sayso.guard.core.transaction import Store
from sayso.guard.core.worker import outbox_handlers, work_forever, work_once
from sayso.guard.stores.sqlalchemy.store import SqlAlchemyStore
from sayso.guard.transports.asgi.app import Routes
from sayso.guard.transports.wsgi.app import WsgiApp
from sayso.oauth_client import Credentials, configured_url
from sayso.threads import after_fork

HooksClass = TypeVar("HooksClass", bound=Callable[[], Hooks])
Function = TypeVar("Function", bound=Callable[..., Any] | Relay)

MAX_TIMEOUT = timedelta(seconds=50)  # an agent waits 60 for its answer
_DEFAULT_BREAKER = Breaker()


class _Keywords(TypedDict, total=False):
    """The keywords that `from_env` passes on to `Guard`, listed so that an editor checks them."""

    identify: Callable[[Any, Any], Any] | None
    alert: Callable[[Unconfirmed], Any] | None
    contact: str | None
    calls_per_minute: int
    breaker: Breaker
    database_connections: int
    shadow: bool
    accept_bearer_tokens: bool
    dpop_nonces: bool
    worker: bool
    clock: Clock
    http_client: httpx.Client | None


class Guard:
    """Serves `resource`, the API's public URL, with approvals from `issuer`.

    `sessions` makes a new SQLAlchemy Session or AsyncSession each time it is called. `key` is the
    API's private JWK, its text, or the path of a file that holds it. `identify(db, request)` is
    your session check, and returns a `Person` or None. `alert(unconfirmed)` tells a person of an
    effect that only they can settle, and `contact` is whom a stuck caller is told to turn to.
    `http_client` is your own client for the calls to `issuer`. The guard never closes it.
    `database_connections` is how many of the engine's connections the guard may use at once.
    Serve `app` under ASGI, or `wsgi_app` under WSGI.
    """

    def __init__(
        self,
        *,
        issuer: str,
        resource: str,
        key: KeySource,
        sessions: Callable[[], Any],
        identify: Callable[[Any, Any], Any] | None = None,
        alert: Callable[[Unconfirmed], Any] | None = None,
        contact: str | None = None,
        calls_per_minute: int = 600,
        breaker: Breaker = _DEFAULT_BREAKER,
        shadow: bool = False,
        accept_bearer_tokens: bool = False,
        dpop_nonces: bool = False,
        worker: bool = True,
        clock: Clock = time.time,
        http_client: httpx.Client | None = None,
        database_connections: int = 12,
    ) -> None:
        urls = configured_url("issuer", issuer), configured_url("resource", resource)
        options = Options(
            identify=identify,
            alert=alert,
            contact=contact,
            calls_per_minute=_at_least_one("calls_per_minute", calls_per_minute),
            breaker=breaker,
            accept_bearer_tokens=accept_bearer_tokens,
            dpop_nonces=dpop_nonces,
        )
        credentials = Credentials(*urls, SigningKey.load(key))
        issuer_client = IssuerClient(credentials, clock, http_client)
        connections = _at_least_one("database_connections", database_connections)
        self._store = self._store_for(sessions, connections)
        self._runtime = Runtime(issuer_client, self._store, clock, options)
        self._runtime.outbox_handlers = outbox_handlers(self._runtime)
        if identify:
            self._check_hook("identify", identify)
        self._routes = Routes(self._runtime, self.lifespan)
        self._shadow, self._has_worker = shadow, worker
        self._worker: asyncio.Task[None] | None = None
        after_fork(self._forget_worker)  # its loop runs only in the parent
        self.app: ASGIApp = web.CommonHeaders(self._serve)
        self.wsgi_app = WsgiApp(self.app, self._working)

    @classmethod
    def from_env(cls, *, sessions: Callable[[], Any], **options: Unpack[_Keywords]) -> Self:
        """Make a guard from SAYSO_ISSUER, SAYSO_RESOURCE and SAYSO_RESOURCE_KEY."""
        issuer, url, key = from_environment("SAYSO_ISSUER", "SAYSO_RESOURCE", "SAYSO_RESOURCE_KEY")
        return cls(issuer=issuer, resource=url, key=key, sessions=sessions, **options)

    def action(
        self,
        name: str,
        arguments: type[BaseModel] | Mapping[str, Any],
        *,
        limits: Sequence[Limit] = (),
        executor: str | None = None,
        pinned: Pinned | None = None,
        deduplicated: bool | Callable[[Run], Any] = False,
        max_attempts: int = effects.DEFAULT_ATTEMPTS,
        expires_in: timedelta = timedelta(hours=24),
        proposals_path: str | None = None,
        executions_path: str | None = None,
        scope: str | None = None,
        needs_person: bool | None = None,
        calls_per_session: int | None = None,
        timeout: timedelta | None = None,
        shadow: bool | None = None,
        version: str = "1",
    ) -> Callable[[HooksClass], HooksClass]:
        """Declare a high-impact action, on a class with `describe` and `apply`. It needs approval.

        Set `deduplicated` only if the other side of `send` acts once for each `run.id`: the guard
        then sends again after a lost reply. Changing `version` voids the open approvals.
        """
        settings = self._settings(
            name, HIGH_IMPACT, scope, needs_person, calls_per_session, timeout, shadow
        )
        lifetime = _at_least_one(f"{name}: expires_in", int(expires_in.total_seconds()))

        def declare(hooks_class: HooksClass) -> HooksClass:
            hooks = hooks_class()
            for hook in ("describe", "apply", *(["undo"] if hasattr(hooks, "undo") else [])):
                self._check_hook(f"{name}.{hook}", getattr(hooks, hook, None))
            action = Action(
                **settings,
                description=inspect.cleandoc(hooks_class.__doc__ or ""),
                arguments=hooks.reader if isinstance(hooks, RelayedHooks) else _reader(arguments),
                version=version,
                hooks=hooks,
                proposals_path=proposals_path or f"/{name}-proposals",
                executions_path=executions_path or f"/{name}s",
                limits=limits,
                executor=executor,
                pinned=pinned,
                expires_in=lifetime,
                deduplicated=deduplicated,
                max_attempts=_at_least_one(f"{name}: max_attempts", max_attempts),
            )
            self._routes.add(routes.of_action(action))
            self._runtime.actions[name] = action
            return hooks_class

        return declare

    def tool(
        self,
        name: str,
        arguments: type[BaseModel] | Mapping[str, Any],
        *,
        risk: ToolRisk,
        method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] | None = None,
        path: str | None = None,
        scope: str | None = None,
        needs_person: bool | None = None,
        calls_per_session: int | None = None,
        timeout: timedelta | None = None,
        shadow: bool | None = None,
        version: str = "1",
    ) -> Callable[[Function], Function]:
        """Declare a function `(db, args, caller)` that needs no approval.

        Its `risk` gives the other options their defaults.
        """
        if not (kind := TOOL_CLASSES.get(risk)):
            classes = ", ".join(TOOL_CLASSES)
            raise ConfigError(f"{name}: risk is one of {classes}. For high impact, use action.")
        allowed = ("POST", "PUT", "PATCH", "DELETE") if kind.writes else ("GET", "POST")
        if method and method not in allowed:
            raise ConfigError(f"{name}: a {risk} tool cannot use {method}.")
        settings = self._settings(
            name, kind, scope, needs_person, calls_per_session, timeout, shadow
        )

        def declare(function: Function) -> Function:
            if isinstance(function, Relay):
                description, reader = function.description, function.reader
            else:
                self._check_hook(name, function)
                description, reader = inspect.getdoc(function) or "", _reader(arguments)
            tool = Tool(
                **settings,
                description=description,
                arguments=reader,
                version=version,
                function=function,
                method=method or ("POST" if kind.writes else "GET"),
                path=path or f"/{name}",
            )
            self._routes.add(routes.of_tool(tool))
            self._runtime.tools[name] = tool
            return function

        return declare

    @asynccontextmanager
    async def lifespan(self, _app: object = None) -> AsyncIterator[None]:
        """Migrate and start the worker on entry. Stop the worker and close the guard on exit.

        A mounted app's lifespan is never run. Without this, a guard starts at its first request.
        If the database is down, the guard starts all the same, and answers 503 until it is up.
        """
        with suppress(Problem):
            await self._store.prepare_or_refuse("start-up")
        async with self._working():
            yield

    async def migrate(self) -> None:
        """Bring the guard's tables up to date. It does so by itself too, if it has the rights."""
        await self._store.prepare()

    async def work(self) -> None:
        """Be a worker until cancelled, for an app that is served with `worker=False`."""
        await work_forever(self._runtime)

    async def work_once(self) -> None:
        """Work one round: learn of decisions, close what has expired, and retry messages."""
        await work_once(self._runtime)

    async def unconfirmed(self) -> list[Unconfirmed]:
        """List the effects whose outcome is not known. Those with a `referral` need a person."""
        return await referrals.list_unconfirmed(self._runtime)

    async def resolve(
        self, execution_id: str, resolution: referrals.Resolution, *, by: str, note: str
    ) -> str:
        """Record what a person found out, or send again. Returns the execution's status.

        `find` is asked once more first, and overrules them if the effect has turned up. Raises
        ValueError unless the execution needs a person.
        """
        return await referrals.resolve(self._runtime, execution_id, resolution, by, note)

    async def after_restore(self) -> dict[str, int]:
        """Void all that is open or unsent, after the API's database was restored from a backup.

        Returns how many proposals are now `withdrawn`, and how many are `unconfirmed`.
        """
        return await restoring.after_restore(self._runtime)

    async def resend_reports(self, since: datetime) -> int:
        """Tell a restored server again how executions ended since then. Returns their number."""
        return await restoring.resend_reports(self._runtime, since.timestamp())

    async def close(self) -> None:
        """Close the guard's connections. The guard opens new ones if it is used again."""
        await self._runtime.close()

    def _store_for(self, sessions: Callable[[], Any], connections: int) -> Store:
        return SqlAlchemyStore(sessions, connections)

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        self._start_worker()
        try:
            yield
        finally:
            if self._worker:
                self._worker.cancel()
                await asyncio.wait([self._worker])
            await self.close()

    def _forget_worker(self) -> None:
        self._worker = None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            self._start_worker()
        await self._routes.serve(scope, receive, send)

    def _start_worker(self) -> None:
        if self._has_worker and (self._worker is None or self._worker.done()):
            # The worker gets an empty context, and not that of the request which started it.
            self._worker = asyncio.create_task(self.work(), context=contextvars.Context())

    def _settings(
        self,
        name: str,
        risk: RiskClass,
        scope: str | None,
        needs_person: bool | None,
        calls_per_session: int | None,
        timeout: timedelta | None,
        shadow: bool | None,
    ) -> dict[str, Any]:
        """Return the settings of any declaration, with the risk class's default for each None."""
        self._check_name(name)
        if timeout is not None and not timedelta(0) < timeout <= MAX_TIMEOUT:
            raise ConfigError(f"{name}: timeout is above zero and at most {MAX_TIMEOUT}.")
        calls = risk.calls_per_session if calls_per_session is None else calls_per_session
        return {
            "name": name,
            "risk": risk,
            "scope": scope or (risk.verb and f"{name}:{risk.verb}"),
            "needs_person": risk.needs_person if needs_person is None else needs_person,
            "calls_per_session": _at_least_one(f"{name}: calls_per_session", calls),
            "timeout": timeout.total_seconds() if timeout else risk.seconds,
            "shadow": self._shadow if shadow is None else shadow,
        }

    def _check_name(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z][\w-]{0,63}", name, re.ASCII):
            raise ConfigError(f"{name!r}: a name is up to 64 letters, digits, '-' and '_'.")
        if name in self._runtime.actions or name in self._runtime.tools:
            raise ConfigError(f"{name} is already declared.")

    def _check_hook(self, name: str, hook: object) -> None:
        if not callable(hook):
            raise ConfigError(f"{name} must be defined.")
        if inspect.iscoroutinefunction(hook) and not self._store.is_async:
            raise ConfigError(
                f"{name} runs in a transaction: use def. An async def needs a Guard with "
                "SQLAlchemy's async sessions."
            )


def _reader(arguments: type[BaseModel] | Mapping[str, Any]) -> Arguments:
    return BySchema(dict(arguments)) if isinstance(arguments, Mapping) else ByModel(arguments)


def _at_least_one(name: str, number: int) -> int:
    if number < 1:
        raise ConfigError(f"{name} must be above zero.")
    return number
