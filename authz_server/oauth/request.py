"""A request to an OAuth endpoint, from a caller whose credentials, if any, have been verified."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from starlette.requests import Request

from authz_server.config import Client, Config, Grant, Resource
from authz_server.directory import clients
from authz_server.errors import OAuthError, refusing_as
from authz_server.oauth.client_auth import Caller, FormRequest, invalid_client
from authz_server.oauth.large_forms import Reader
from authz_server.server import Server
from authz_server.store.throttle import Throttle
from authz_server.store.transaction import Transaction
from authz_server.store.waiting import Requester
from sayso import web
from sayso.formats import dpop
from sayso.formats.single_use import SingleUse
from sayso.storage.audit import AuditContext

T = TypeVar("T")
Loaded = TypeVar("Loaded")


def secret_guesses(client_id: str, http: Request) -> Throttle:
    """Return the limit on wrong client secrets (RFC 6749 §2.3.1).

    It counts by address too, so that a guesser cannot lock the real client out.
    """
    return Throttle("wrong client secrets", (client_id, web.address_of(http)), 20, 60)


@dataclass
class OAuthRequest:
    """A request whose signature or secret is right. Its first transaction checks for replays."""

    server: Server
    config: Config  # the one that authenticated the caller; after a reload, `tx.config` is newer
    http: Request
    form_request: FormRequest
    caller: Caller
    event: str
    audit_context: AuditContext
    requester: Requester
    reader: Reader | None = None  # given only with a large form
    _unspent: list[tuple[SingleUse, OAuthError]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.caller.is_public:  # it is audited as a stranger, until it shows a code or token
            return
        self.audit_context.client_id = self.caller.id
        self.audit_context.credential = self.form_request.signed_by or self.caller.auth_method
        if isinstance(self.caller.registration, Client):
            self.audit_context.tenant = self.caller.registration.tenant
        if self.form_request.assertion:
            replayed = invalid_client(
                self.form_request, "The client assertion has been used before."
            )
            self.spend_once(self.form_request.assertion, replayed)

    @property
    def form(self) -> Mapping[str, str]:
        return self.form_request.form

    def required(self, name: str) -> str:
        if name not in self.form:
            raise OAuthError("invalid_request", f"The parameter {name} is missing.")
        return self.form[name]

    def client_for(self, grant: Grant) -> Client:
        client = self.caller.registration
        if not isinstance(client, Client) or client.is_host or grant not in client.grants:
            raise OAuthError("unauthorized_client", f"This caller is not registered for {grant}.")
        return client

    def resource(self) -> Resource:
        if not isinstance(self.caller.registration, Resource):
            raise OAuthError("unauthorized_client", "Only a resource may call this endpoint.")
        return self.caller.registration

    def proven_key(self, *, required: bool) -> str | None:
        """Verify the request's DPoP proof, and return its key's thumbprint (RFC 9449 §5)."""
        headers, now = self.http.headers.getlist("DPoP"), self.server.clock()
        if not headers and not required:
            return None
        with refusing_as("invalid_dpop_proof"):
            proof = dpop.verify(
                headers, "POST", self.form_request.uri, now, client_id=self.caller.id
            )
        if self.server.nonces and not self.server.nonces.accepts(proof.nonce, now):
            raise OAuthError("use_dpop_nonce", "Sign the proof again with the nonce in DPoP-Nonce.")
        self.audit_context.credential = proof.thumbprint
        self.spend_once(proof.once, OAuthError("invalid_dpop_proof", "The proof was used before."))
        return proof.thumbprint

    def spend_once(self, once: SingleUse, if_replayed: OAuthError) -> None:
        """Have the next transaction spend `once`, and raise `if_replayed` if it is a replay."""
        self._unspent.append((once, if_replayed))

    async def compute(self, work: Callable[[], T]) -> T:
        """Run `work`, whose time grows with the form. For a large form it leaves the event loop."""
        return await self.reader.run(work, self.requester) if self.reader else work()

    async def transact(self, work: Callable[[Transaction], T]) -> T:
        """Finish authenticating the caller, and then do `work`, in one transaction."""
        return await self.load_and_decide(lambda _: None, lambda tx, _: work(tx))

    async def load_and_decide(
        self, load: Callable[[Transaction], Loaded], decide: Callable[[Transaction, Loaded], T]
    ) -> T:
        """Run `load`, finish authenticating the caller, and run `decide`, in one transaction.

        What authentication needs from the database shares the round trip of `load`. So `load`
        runs for a caller who may yet be refused, and must only lock and read.
        """
        unspent, self._unspent = self._unspent, []
        uses_secret = self.caller.auth_method.startswith("client_secret")
        is_client = isinstance(self.caller.registration, Client)
        guesses = secret_guesses(self.caller.id, self.http) if uses_secret else None

        def work(tx: Transaction) -> T:
            first_uses = [(tx.queue_spend(once), refusal) for once, refusal in unspent]
            lockout = guesses.queue_wait(tx) if guesses else None
            if is_client:
                clients.prefetch(tx, self.caller.id)
            loaded = load(tx)

            for is_first_use, if_replayed in first_uses:
                if not is_first_use.result():
                    tx.audit_context.credential = None  # anyone who overheard it could send it
                    raise if_replayed
            if guesses and lockout and (seconds := lockout.result()):
                raise guesses.refusal(seconds)
            if is_client and not clients.is_enabled(tx, self.caller.id):
                raise invalid_client(self.form_request, "This client has been disabled.")
            return decide(tx, loaded)

        return await self.server.transact(self.event, self.audit_context, work, self.requester)
