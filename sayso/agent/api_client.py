"""The requests that an agent makes to an API and to its authorization server, one method each."""

import json
import math
import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from sayso import urls
from sayso.agent import asking, pings, running
from sayso.agent.asking import prefer_wait
from sayso.agent.metadata import ActionDeclaration, Declaration, Metadata, ToolDeclaration
from sayso.agent.outcome import SERVER_TOO_OLD, AgentError, Offer, Outcome, cause_of
from sayso.agent.wire import Answer, Exchange, Wire
from sayso.errors import ConfigError, Invalid
from sayso.formats import access_token, connections, exact_json, paths, strict_json
from sayso.formats.documents import (
    JSON_ARGUMENTS,
    REVISES,
    ApprovalDocument,
    ExecutionDocument,
    OpenProposals,
    ProposalForAgent,
    TokenResponse,
)
from sayso.formats.executor_documents import MAX_REFUSAL, Decisions, Queue, Refusal
from sayso.formats.prefer import PASS, RESPOND_ASYNC
from sayso.formats.strict_json import Object
from sayso.ids import digest, new_secret

D = TypeVar("D", bound=Declaration)

# A `prefer` for `propose`. With it, a new key does not get round a recent denial.
JOIN_DENIED = "join=denied"
MAX_PAGES = 1000  # of open proposals
_RENEW_EARLY = 30  # seconds before the client token expires


@dataclass
class Cache:
    """What the copies of one agent share: the API's metadata, and the client token."""

    metadata: Metadata | None = None
    token: str = field(default="", repr=False)
    token_expires_at: float = -math.inf
    scopes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ApiClient:
    """Speaks to one API, and to its authorization server, as one OAuth client."""

    wire: Wire
    url: str | None  # the API's. An agent that has only local types needs none.
    # The headers by which the API identifies the signed-in person for whom the agent acts.
    session: Mapping[str, str] = field(default_factory=dict, repr=False)
    cache: Cache = field(default_factory=Cache)
    # An executor sets this, so that it asks anew after an expiry only if the proposer repeated.
    asks_once: bool = False

    @property
    def resource(self) -> str:
        if self.url is None:
            raise ConfigError("This needs an API. Set SAYSO_RESOURCE in the environment.")
        return self.url

    @property
    def contact(self) -> str | None:
        """Whom the API says to contact in an outage, once its metadata has been read."""
        return self.cache.metadata.sayso_contact if self.cache.metadata else None

    def propose(
        self,
        action: str,
        args: Mapping[str, Any],
        key: str | None,
        prefer: str = "",
        *,
        passes: bool = False,
    ) -> Exchange[Answer]:
        """Propose an action, or get the proposal that already has this key.

        With no key, the request joins this caller's proposal with the same arguments, if there is
        one. `prefer` replaces that preference.

        With `passes`, a gateway executes at once what needs no approval. Without, it answers 204.
        """
        url = yield from self._proposals_uri(action)
        _check_arguments(dict(args), declared := (yield from self._action(action)))
        joining = prefer or ("join" if key is None else "")
        if key is None and declared.may_pass and not args.get(REVISES):
            # With this key, a retry finds its first attempt even after another call has run.
            key, joining = new_secret(), f"{joining}; retry"
        preferences = (PASS if passes else f"{PASS}=check", RESPOND_ASYNC, joining)
        headers = {} if key is None else _idempotency_header(key)
        headers["Prefer"] = ", ".join(filter(None, preferences))
        answer = yield from self._with_client_token("POST", url, headers, json=dict(args))
        if answer.code == "not-found":  # if the action is gone, nobody can say what this key did
            yield from self._read_metadata()
            yield from self._action(action)
        return answer

    def withdraw(self, action: str, proposal_id: str) -> Exchange[Answer]:
        url = yield from self._proposals_uri(action)
        return (yield from self._with_client_token("DELETE", f"{url}/{_path_segment(proposal_id)}"))

    def offered(self, only: str | None = None) -> Exchange[list[Offer]]:
        """List the tools, and then the actions, that this client has the scopes for."""
        metadata = yield from self._read_metadata()
        yield from self.client_token()
        return [
            Offer(
                name=name,
                description=declared.description,
                schema=deepcopy(declared.arguments_schema),
                risk=declared.risk,
                needs_approval=isinstance(declared, ActionDeclaration),
                may_pass=declared.may_pass,
                is_relayed=declared.relayed,
            )
            for kind in (metadata.sayso_tools, metadata.sayso_actions)
            for name, declared in kind.items()
            if only in (None, name) and declared.scope in (None, *self.cache.scopes)
        ]

    def is_action(self, name: str) -> Exchange[bool]:
        """Return whether the API declares an action of this name."""
        metadata = self.cache.metadata or (yield from self._read_metadata())
        return name in metadata.sayso_actions

    def read(self, action: str, proposal_id: str) -> Exchange[Answer]:
        url = yield from self._proposals_uri(action)
        return (yield from self._with_client_token("GET", f"{url}/{_path_segment(proposal_id)}"))

    def open_proposals(self, action: str) -> Exchange[list[str]]:
        """List the ids of the open proposals that this client is to execute."""
        url, ids = (yield from self._proposals_uri(action)), list[str]()
        for _ in range(MAX_PAGES):
            after = {"after": ids[-1]} if ids else {}
            page = (yield from self._with_client_token("GET", url, params=after)).read(
                OpenProposals
            )
            ids += page.proposals
            if not page.more:
                return ids
        raise AgentError(f"The API's list has more than {MAX_PAGES} pages.", reason="unexpected")

    def ask(
        self, proposal: ProposalForAgent, approver: str, message: str | None
    ) -> Exchange[Answer]:
        """Ask the server for a person's approval of the current revision (CIBA §7.1)."""
        form = {
            "scope": "openid",
            "login_hint": approver,
            "authorization_details": json.dumps(proposal.authorization_details),
            "binding_message": message or "",
            "client_notification_token": pings.token_for(
                self.wire.credentials, self.resource, proposal
            ),
        }
        if self.asks_once:
            form["sayso_renews"] = proposal.renews or "none"
        return self.wire.oauth(paths.BACKCHANNEL, form)

    def approval(self, fingerprint: str) -> Exchange[ApprovalDocument | None]:
        """Return a revision's approval, or None if nobody has asked for one."""
        answer = yield from self.wire.oauth(paths.APPROVAL, {"fingerprint": fingerprint})
        return None if answer.code == "not_found" else answer.read(ApprovalDocument)

    def redeem(self, auth_req_id: str, wait: int) -> Exchange[Answer]:
        return asking.redeem(self.wire, auth_req_id, wait)

    def execute(self, proposal: ProposalForAgent, token: str) -> Exchange[Answer]:
        """Execute the proposal by its id, with the token that its approval yielded."""
        headers = {
            "If-Match": f'"rev-{proposal.revision}"',
            "Idempotency-Key": f'"{proposal.idempotency_key}"',
            "Prefer": RESPOND_ASYNC,
        }
        url = self._require_within_api(proposal.execute_uri)
        return self.wire.api("POST", url, token, headers=headers, json={"proposal": proposal.id})

    def call(self, name: str, args: Mapping[str, Any], key: str | None = None) -> Exchange[Any]:
        """Call a tool that needs no approval, and return its result, however long that takes."""
        answer = yield from self.start_call(name, args, key)
        if answer.status != 202:
            return result_in(answer, name)
        started = answer.read(ExecutionDocument)
        read = partial(self.read_call, name, started.id)
        ended = yield from running.follow(
            running.outcome_of(started), read, self.wire.clock, math.inf
        )
        if ended.status != "done":
            raise _error_for(ended)
        return ended.result

    def start_call(
        self, name: str, args: Mapping[str, Any], key: str | None = None
    ) -> Exchange[Answer]:
        """Call a tool. A gateway answers 202, with an execution, if the call takes long."""
        tool, rest = (yield from self._tool(name)), dict(args)
        try:
            url = re.sub(r"\{(\w+)\}", lambda found: _path_segment(rest.pop(found[1])), tool.uri)
        except KeyError as missing:
            raise AgentError(f"{name} needs {missing}.", reason="invalid-request") from None
        _check_arguments(rest, tool)
        method = tool.method
        content = {"params": _query(rest, tool)} if method in ("GET", "DELETE") else {"json": rest}
        # A write always has a key, so that a retry after a lost answer does not run it twice.
        headers = {} if method == "GET" else _idempotency_header(key or new_secret())
        headers["Prefer"] = RESPOND_ASYNC
        answer = yield from self._with_client_token(
            method, self._require_within_api(url), headers, **content
        )
        if not answer.ok:
            raise answer.error()
        return answer

    def read_call(self, name: str, call_id: str) -> Exchange[Answer]:
        """Read a gateway's call, of an action or of a tool. Its id is its execution's."""
        if (yield from self.is_action(name)):
            url = (yield from self._action(name)).executions_uri
        else:
            url = (yield from self._tool(name)).calls_uri
        url = f"{self._require_within_api(url)}/{_path_segment(call_id)}"
        return (yield from self._with_client_token("GET", url))

    def is_collected(self, name: str) -> Exchange[bool]:
        """Return whether this is a gateway's tool, whose long calls are collected by their id."""
        metadata = self.cache.metadata or (yield from self._read_metadata())
        return name in metadata.sayso_tools and metadata.sayso_tools[name].calls_uri is not None

    def executor_of(self, action: str) -> Exchange[str | None]:
        """Return the client that the API says executes this action, if it names one."""
        return (yield from self._action(action)).executor

    def actions_to_execute(self) -> Exchange[dict[str, bool]]:
        """Return the actions that name this client as executor, with whether each has a queue."""
        metadata = yield from self._read_metadata()
        yield from self.client_token()
        found = {}
        for name, declared in metadata.sayso_actions.items():
            if declared.says_who_executes:
                is_ours = declared.executor == self.wire.credentials.client_id
            else:  # the first release does not say, but lets only the executor list without scope
                url = yield from self._proposals_uri(name)
                listed = yield from self._with_client_token("GET", url)
                if listed.code not in ("", "insufficient-scope", "sign-in-required"):
                    raise listed.error()
                is_ours = listed.ok
            if is_ours:
                found[name] = declared.queue_uri is not None
        return found

    def is_connectors_executor(self) -> Exchange[bool]:
        """Return whether our own token says so. It is the API that verifies the claim."""
        token = yield from self.client_token()
        try:
            return access_token.parse(token).claims.get(connections.EXECUTOR_CLAIM) is True
        except Invalid:
            return False

    def queue(self, action: str | None, after: int, wait: int) -> Exchange[Queue]:
        """Read what this executor is to ask for, of an action or, with None, for connectors.

        The API may wait until there is something.
        """
        url, headers = self.resource + paths.CONNECTORS_QUEUE, prefer_wait(wait)
        if action:
            url = self._require_within_api((yield from self._action(action)).queue_uri)
        answer = yield from self._with_client_token("GET", url, headers, params={"after": after})
        return answer.read(Queue)

    def refuse(self, action: str, proposal_id: str, fingerprint: str, why: str) -> Exchange[Answer]:
        """Tell the API that the server's policy lets nobody be asked about this revision."""
        segment = _path_segment(proposal_id)
        if (yield from self.executor_of(action)):
            url = f"{(yield from self._proposals_uri(action))}/{segment}/refusal"
        else:
            url = self.resource + paths.CONNECTORS_REFUSAL.format(action=action, id=segment)
        refusal = Refusal(fingerprint=fingerprint, detail=why[:MAX_REFUSAL])
        return (yield from self._with_client_token("POST", url, json=refusal.to_json()))

    def decisions(self, seen: str, wait: int) -> Exchange[Decisions]:
        """List this client's decided approvals. The server may wait while the list is `seen`."""
        form = {"resource": self.resource, "seen": seen}
        answer = yield from self.wire.oauth(paths.DECISIONS, form, prefer_wait(wait))
        if answer.code == "not_found":
            detail = "The server is too old for an executor. Upgrade it."
            raise AgentError(detail, reason=SERVER_TOO_OLD)
        return answer.read(Decisions)

    def _with_client_token(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, **content: Any
    ) -> Exchange[Answer]:
        """Send a request to the API with the client token, and renew that once if it is refused."""
        content["headers"] = {**self.session, **(headers or {})}
        if "json" in content:
            content["content"] = exact_json.dumps(content.pop("json"))
            content["headers"]["Content-Type"] = "application/json"
        answer = yield from self.wire.api(method, url, (yield from self.client_token()), **content)
        if answer.code != "invalid-token":
            return answer
        self.cache.token_expires_at = -math.inf  # the issuer's keys may have changed
        return (yield from self.wire.api(method, url, (yield from self.client_token()), **content))

    def client_token(self) -> Exchange[str]:
        """Return the token with which the client reads and proposes. It cannot execute."""
        cache, clock = self.cache, self.wire.clock
        if clock() < cache.token_expires_at - _RENEW_EARLY:
            return cache.token
        form = {"grant_type": "client_credentials", "resource": self.resource}
        try:
            issued = bound_token((yield from self.wire.oauth(paths.TOKEN, form)))
        except AgentError as error:
            if error.reason == "unavailable" and clock() < cache.token_expires_at:
                return cache.token  # the server is down, and the old token has not expired yet
            raise
        cache.token, cache.token_expires_at = issued.access_token, clock() + issued.expires_in
        cache.scopes = issued.scope.split()
        return cache.token

    def _proposals_uri(self, action: str) -> Exchange[str]:
        return self._require_within_api((yield from self._action(action)).proposals_uri)

    def _action(self, name: str) -> Exchange[ActionDeclaration]:
        return self._declaration(name, lambda metadata: metadata.sayso_actions)

    def _tool(self, name: str) -> Exchange[ToolDeclaration]:
        return self._declaration(name, lambda metadata: metadata.sayso_tools)

    def _declaration(self, name: str, entries: Callable[[Metadata], dict[str, D]]) -> Exchange[D]:
        """Return a tool's or an action's entry in the API's metadata, rereading that if need be."""
        metadata = self.cache.metadata
        if not metadata or name not in entries(metadata):
            metadata = yield from self._read_metadata()
        if name not in (offered := entries(metadata)):
            known = ", ".join(offered) or "none"
            raise AgentError(f"The API has no {name!r}. It offers: {known}.", reason="not-found")
        return offered[name]

    def _read_metadata(self) -> Exchange[Metadata]:
        url = self.resource + paths.RESOURCE_METADATA
        answer = yield from self.wire.get(url)
        if answer.status == 404:
            advice = "Check that SAYSO_RESOURCE is the URL at which the API serves its guard."
            raise AgentError(f"{url} answered 404. {advice}", reason="unexpected")
        metadata = answer.read(Metadata)
        if metadata.resource != self.resource:  # RFC 9728 §3.3
            detail = f"{url} describes another API, {json.dumps(metadata.resource[:200])}."
            advice = "Give the API's URL, as in SAYSO_RESOURCE, exactly as the API spells it."
            raise AgentError(f"{detail} {advice}", reason="unexpected")
        self.cache.metadata = metadata
        return metadata

    def _require_within_api(self, url: str | None) -> str:
        """Return the URL if it is under the API's own, so that no token is sent elsewhere."""
        if url is None:
            raise AgentError("The API's metadata has no URL for this.", reason="unexpected")
        # A URL with ".." would begin with the API's own, and httpx would then resolve it.
        if not url.startswith(f"{self.resource}/") or ".." in urls.path_of(url).split("/"):
            raise AgentError("The API named a URL outside itself.", reason="unexpected")
        return url


def result_in(answer: Answer, tool: str) -> Any:
    try:
        return answer.response.json()
    except (ValueError, RecursionError):
        raise AgentError(f"The result of {tool} is not JSON.", reason="unexpected") from None


def _error_for(ended: Outcome) -> AgentError:
    """Return the error for a tool's long call that gave no result."""
    cause = cause_of(ended) or ""
    if ended.status == "refused":
        return AgentError(f"The call did not run. {cause}".strip(), reason="failed")
    return AgentError(f"The call may or may not have run. {cause}".strip(), reason="unconfirmed")


def join_after(proposal_id: object) -> str:
    """Return a `prefer` that joins a proposal with the same arguments, except this finished one."""
    return f"join; after={_path_segment(proposal_id)}"


def bound_token(answer: Answer) -> TokenResponse:
    """Read a token response, whose token must be bound to our DPoP key."""
    issued = answer.read(TokenResponse)
    if issued.token_type.lower() != "dpop":  # RFC 9449 §5
        raise AgentError("The server issued a token that is not bound.", reason="unexpected")
    return issued


def _check_arguments(arguments: Object, declared: Declaration) -> None:
    """Refuse what the API could not read. A gateway takes any JSON, to relay it exactly."""
    try:
        (exact_json.check if declared.relayed else strict_json.check)(arguments)
    except Invalid as fault:
        raise AgentError(f"An argument {fault}", reason="invalid-request") from None


def _query(arguments: Object, tool: ToolDeclaration) -> Object:
    """Return a query's parameters. A query has no null, so those arguments are left out."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if all(isinstance(given.get(name, ""), str) for name in tool.needs_json):
        return given
    return {JSON_ARGUMENTS: exact_json.dumps(arguments)}


def _idempotency_header(key: str) -> dict[str, str]:
    """Hash the key, so that any text will do as one and none of it reaches the API's logs."""
    return {"Idempotency-Key": f'"{digest(key)}"'}


def _path_segment(value: object) -> str:
    """Quote a value for a path. A model chose it, so it must not lead to another path."""
    if str(value) in ("", ".", "..") or "/" in str(value) or not str(value).isprintable():
        raise AgentError("That cannot be part of a path.", reason="invalid-request")
    return quote(str(value), safe="")
