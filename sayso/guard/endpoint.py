"""What every guarded route does around its handler: authenticate, audit, answer."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sayso import strict_json, web
from sayso.access_token import AccessToken
from sayso.errors import Invalid
from sayso.guard.authentication import authenticate, challenge
from sayso.guard.hooks import Caller, Refuse, problem_for
from sayso.guard.runtime import Runtime
from sayso.guard.store import Step
from sayso.problems import Problem
from sayso.storage.audit import Trail
from sayso.strict_json import Object

log = logging.getLogger("sayso")
T = TypeVar("T")


@dataclass(frozen=True)
class Call:
    """A request whose token and proof are good."""

    runtime: Runtime
    request: Request
    body: bytes
    token: AccessToken
    presented_token: str = field(repr=False)
    trail: Trail

    @property
    def caller(self) -> Caller:
        token = self.token
        # An execution token's subject is an approver, not someone whom the client acts for.
        is_sign_in = token.approval_id is not None and token.details is None
        person = {"iss": self.runtime.issuer, "sub": token.subject} if is_sign_in else None
        return Caller(client_id=token.client_id, tenant=token.tenant, on_behalf_of=person)

    def require_scope(self, scope: str) -> None:
        if self.token.details is not None:
            raise Problem("insufficient-scope", "An execution token only executes.", scope=scope)
        if scope not in self.token.scopes:
            raise Problem("insufficient-scope", f"This needs the scope {scope}.", scope=scope)

    def json(self) -> Object:
        if web.media_type(self.request) != "application/json":
            raise Problem("unsupported-media-type")
        try:
            return strict_json.load_object(self.body, "The body")
        except Invalid as fault:
            errors = [{"pointer": "", "detail": str(fault)}]
            raise Problem("invalid-request", str(fault), errors=errors) from None

    async def step(self, work: Callable[[Step], T]) -> T:
        return await self.runtime.step(self.trail, work)


Handler = Callable[[Call], Awaitable[Response]]


@dataclass(frozen=True)
class Endpoint:
    runtime: Runtime
    path: str
    handlers: dict[str, tuple[str, Handler]]  # by method: the audit event, and the handler

    async def serve(self, request: Request) -> Response:
        trail = Trail(web.request_id(request))
        event, handler = self.handlers.get(request.method, ("request", None))
        try:
            if handler is None:
                raise Problem("method-not-allowed")
            response = await handler(await self._admit(request, trail))
        except Exception as failure:
            problem = _problem_for(failure, trail)
            await self._audit_refusal(event, trail, problem)
            response = problem_response(self.runtime, request, problem)
            if handler is None:
                response.headers["Allow"] = ", ".join(self.handlers)
        if self.runtime.nonces:  # RFC 9449 §9
            response.headers["DPoP-Nonce"] = self.runtime.nonces.current(self.runtime.clock())
        return response

    async def _admit(self, request: Request, trail: Trail) -> Call:
        try:
            body = await web.read_body(request)
        except Invalid as fault:
            name = "request-too-large" if isinstance(fault, web.TooLarge) else "invalid-request"
            raise Problem(name, str(fault)) from None
        token, presented = await authenticate(self.runtime, request, self._url(request), trail)
        if not all(each.isprintable() and len(each) < 256 for each in request.path_params.values()):
            raise Problem("not-found")
        return Call(self.runtime, request, body, token, presented, trail)

    def _url(self, request: Request) -> str:
        """The configured URL, then this route's part of the path as the client spelled it."""
        raw: bytes = request.scope.get("raw_path") or quote(request.scope["path"]).encode()
        segments = raw.decode("latin-1").partition("?")[0].split("/")[-self.path.count("/") :]
        return "/".join([self.runtime.resource, *segments])

    async def _audit_refusal(self, event: str, trail: Trail, problem: Problem) -> None:
        if trail.token_id or self.runtime.anonymous.allows(self.runtime.clock()):
            with suppress(Problem):  # it is refused either way, and the store has logged why
                await self.runtime.step(
                    trail, lambda step: step.audit(event, problem.name, problem.cause or None)
                )


def _problem_for(failure: Exception, trail: Trail) -> Problem:
    if isinstance(failure, Problem):
        return failure
    if isinstance(failure, Refuse):
        return problem_for(failure)
    log.error("%s failed.", trail.request_id, exc_info=failure)
    return Problem("internal-error")


def problem_response(runtime: Runtime, request: Request, problem: Problem) -> Response:
    headers = {"Retry-After": "1"} if problem.kind.retryable else {}
    if value := challenge(runtime, request, problem):
        headers["WWW-Authenticate"] = value
    body = problem.to_json(runtime.resource, web.request_id(request))
    return JSONResponse(body, problem.kind.status, headers, "application/problem+json")
