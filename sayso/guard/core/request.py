"""A request that has been authenticated, as an operation sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from sayso import body_limits
from sayso.errors import Invalid
from sayso.formats import exact_json, strict_json
from sayso.formats.access_token import AccessToken
from sayso.formats.forms import parse_form
from sayso.formats.problems import Problem
from sayso.formats.strict_json import Object
from sayso.guard.core import headers
from sayso.guard.core.admission import Admission
from sayso.guard.core.authentication import Credential
from sayso.guard.core.declarations import Action, Declaration
from sayso.guard.core.hooks import Caller
from sayso.guard.core.http import HttpRequest
from sayso.guard.core.revisions import ProposalInput
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Requester, Transaction
from sayso.storage.audit import AuditContext

T = TypeVar("T")


@dataclass(frozen=True)
class GuardRequest:
    runtime: Runtime
    http: HttpRequest
    body: bytes = field(repr=False)
    credential: Credential
    admission: Admission
    audit_context: AuditContext
    arguments: Object | None = None  # an MCP call gives these in place of a body or a query
    is_relayed: bool = False  # its arguments are for another server, and must reach it exactly

    @property
    def token(self) -> AccessToken:
        return self.credential.token

    @property
    def caller(self) -> Caller:
        return self.admission.caller

    def require_permission(self, declaration: Declaration) -> None:
        """Refuse a caller who lacks the scope, or the signed-in person, that is needed."""
        scope = declaration.scope
        if self.token.details is not None:
            raise Problem("insufficient-scope", "An execution token only executes.", scope=scope)
        if scope is not None and scope not in self.token.scopes:
            raise Problem("insufficient-scope", f"This needs the scope {scope}.", scope=scope)
        if declaration.needs_person and self.caller.on_behalf_of is None:
            raise Problem("sign-in-required")

    def input_for(self, action: Action, body: Object) -> ProposalInput:
        return ProposalInput.read(action, self.caller, body, self.credential.connector)

    def idempotency_key(self) -> str | None:
        """Return the request's key, if it has one, and add it to the audit context."""
        self.audit_context.idempotency_key = headers.idempotency_key(self.http)
        return self.audit_context.idempotency_key

    def json(self) -> Object:
        """Return the body or the MCP call's arguments, as plain JSON that can be hashed and stored.

        In a relayed call, each value that plain JSON would change or refuse is escaped.
        """
        members = self.arguments
        if members is None:
            members = self.parsed_by(exact_json.loads if self.is_relayed else strict_json.loads)
        if self.is_relayed:
            return {name: exact_json.escape(value) for name, value in members.items()}
        return members

    def parsed_by(self, loads: Callable[[bytes, str], object]) -> Object:
        """Return the body, which must be a JSON object of no more values than the limit."""
        media_type = self.http.header("Content-Type").partition(";")[0]
        if media_type.strip().lower() != "application/json":
            raise Problem("unsupported-media-type")
        try:
            if not isinstance(members := loads(self.body, "The body"), dict):
                raise Invalid("The body must be a JSON object.")
        except Invalid as fault:
            errors = [{"pointer": "", "detail": str(fault)}]
            raise Problem("invalid-request", str(fault), errors=errors) from None
        if strict_json.has_more_values(members, limit := body_limits.MAX_VALUES):
            raise Problem("request-too-large", f"The body holds more than {limit} JSON values.")
        return members

    def query(self) -> Object:
        try:
            return parse_form(self.http.query_string)
        except Invalid as fault:
            raise Problem("invalid-request", str(fault)) from None

    async def compute(self, work: Callable[[], T]) -> T:
        """Run `work`, whose time grows with the body. For a large body it leaves the event loop."""
        return await asyncio.to_thread(work) if body_limits.is_large(self.body) else work()

    async def transact(self, work: Callable[[Transaction], T], *, read_only: bool = False) -> T:
        """Run `work` in one transaction, whose audit rows name this request.

        It takes from the caller's share, and is dropped if the caller leaves while it waits. If the
        request has yet to be admitted, a transaction that writes does that too.
        """
        if self.admission.is_due and not read_only:
            return await self.admission.admit_with(work)
        await self.admission.admit()
        requester = Requester(self.credential.party, self.http.departure)
        return await self.runtime.transact(
            self.audit_context, work, read_only=read_only, requester=requester
        )
