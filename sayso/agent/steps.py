"""The calls that an agent makes, one method for each."""

import json
import math
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from sayso.agent.outcome import AgentError, Offer
from sayso.agent.wire import Answer, Exchange, Wire
from sayso.errors import Invalid
from sayso.formats import paths, strict_json
from sayso.formats.strict_json import Object
from sayso.ids import digest, new_secret
from sayso.oauth_client import CIBA_GRANT

JOIN_DENIED = "join=denied"  # for `propose`: a new key does not get round a recent denial
_RENEW_EARLY = 30


@dataclass
class _Cache:
    metadata: Object = field(default_factory=dict)
    token: str = field(default="", repr=False)
    token_expires_at: float = -math.inf
    scopes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Steps:
    wire: Wire
    resource: str
    session: Mapping[str, str] = field(default_factory=dict, repr=False)  # headers, for the API
    cache: _Cache = field(default_factory=_Cache)

    def propose(
        self, action: str, args: Mapping[str, Any], key: str | None, prefer: str = ""
    ) -> Exchange[Answer]:
        """With no key it joins the same wish. `prefer` is another way of joining."""
        url = yield from self._proposals_uri(action)
        headers = {"Prefer": "join"} if key is None else _keyed(key)
        headers |= {"Prefer": prefer} if prefer else {}
        return (yield from self._as_client("POST", url, headers, json=dict(args)))

    def withdraw(self, action: str, proposal_id: str) -> Exchange[Answer]:
        url = yield from self._proposals_uri(action)
        return (yield from self._as_client("DELETE", f"{url}/{_segment(proposal_id)}"))

    def offered(self) -> Exchange[list[Offer]]:
        """What this client's scopes allow, actions last."""
        yield from self._read_metadata()
        yield from self.client_token()
        return [
            Offer(
                name=name,
                description=declared.get("description", ""),
                schema=deepcopy(declared["schema"]),
                risk=declared.get("risk", "high_impact"),
                needs_approval=kind == "sayso_actions",
            )
            for kind in ("sayso_tools", "sayso_actions")
            for name, declared in self.cache.metadata.get(kind, {}).items()
            if declared.get("scope") in (None, *self.cache.scopes)
        ]

    def read(self, action: str, proposal_id: str) -> Exchange[Answer]:
        url = yield from self._proposals_uri(action)
        return (yield from self._as_client("GET", f"{url}/{_segment(proposal_id)}"))

    def open_proposals(self, action: str) -> Exchange[list[str]]:
        url, ids = (yield from self._proposals_uri(action)), list[str]()
        while True:
            after = {"after": ids[-1]} if ids else {}
            page = (yield from self._as_client("GET", url, params=after)).expect_ok()
            ids += page["proposals"]
            if not page["more"]:
                return ids

    def ask(self, proposal: Object, approver: str, message: str | None) -> Exchange[Answer]:
        form = {
            "scope": "openid",
            "login_hint": approver,
            "authorization_details": json.dumps(proposal["authorization_details"]),
            "binding_message": message or "",
        }
        return self.wire.oauth(paths.BACKCHANNEL, form)

    def approval_of(self, proposal: Object) -> Exchange[Answer]:
        return self.wire.oauth(paths.APPROVAL, {"fingerprint": proposal.get("fingerprint", "")})

    def redeem(self, auth_req_id: str, wait: int) -> Exchange[Answer]:
        form = {"grant_type": CIBA_GRANT, "auth_req_id": auth_req_id}
        return self.wire.oauth(paths.TOKEN, form, {"Prefer": f"wait={wait}"} if wait else None)

    def execute(self, proposal: Object, token: str) -> Exchange[Answer]:
        headers = {
            "If-Match": f'"rev-{proposal["revision"]}"',
            "Idempotency-Key": f'"{proposal["idempotency_key"]}"',
        }
        url = self._within_api(proposal["execute_uri"])
        return self.wire.api("POST", url, token, headers=headers, json={"proposal": proposal["id"]})

    def call(self, name: str, args: Mapping[str, Any], key: str | None = None) -> Exchange[Any]:
        tool, rest = (yield from self._declared("sayso_tools", name)), dict(args)
        try:
            url = re.sub(r"\{(\w+)\}", lambda found: _segment(rest.pop(found[1])), tool["uri"])
        except KeyError as missing:
            raise AgentError(f"{name} needs {missing}.", reason="invalid-request") from None
        method = tool["method"]
        content = {"params" if method in ("GET", "DELETE") else "json": rest}
        headers = {} if method == "GET" else _keyed(key or new_secret())  # so it can be repeated
        answer = yield from self._as_client(method, self._within_api(url), headers, **content)
        if not answer.ok:
            raise answer.error()
        return answer.response.json()

    def _as_client(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, **content: Any
    ) -> Exchange[Answer]:
        _check_is_json(content.get("json") or content.get("params"))
        content["headers"] = {**self.session, **(headers or {})}
        answer = yield from self.wire.api(method, url, (yield from self.client_token()), **content)
        if answer.code != "invalid-token":
            return answer
        self.cache.token_expires_at = -math.inf  # the issuer's keys may have changed
        return (yield from self.wire.api(method, url, (yield from self.client_token()), **content))

    def client_token(self) -> Exchange[str]:
        cache, clock = self.cache, self.wire.clock
        if clock() < cache.token_expires_at - _RENEW_EARLY:
            return cache.token
        form = {"grant_type": "client_credentials", "resource": self.resource}
        try:
            issued = (yield from self.wire.oauth(paths.TOKEN, form)).expect_ok()
        except AgentError as error:
            if error.reason == "unavailable" and clock() < cache.token_expires_at:
                return cache.token  # with the server down, it serves for as long as it lasts
            raise
        cache.token, cache.token_expires_at = bound_token(issued), clock() + issued["expires_in"]
        cache.scopes = issued.get("scope", "").split()
        return cache.token

    def _proposals_uri(self, action: str) -> Exchange[str]:
        declared = yield from self._declared("sayso_actions", action)
        return self._within_api(declared["proposals_uri"])

    def _declared(self, kind: str, name: str) -> Exchange[Object]:
        if name not in self.cache.metadata.get(kind, {}):
            yield from self._read_metadata()
        if name not in (offered := self.cache.metadata.get(kind, {})):
            known = ", ".join(offered) or "none"
            raise AgentError(f"The API has no {name!r}. It offers: {known}.", reason="not-found")
        return dict(offered[name])

    def _read_metadata(self) -> Exchange[None]:
        url = self.resource + paths.RESOURCE_METADATA
        metadata = (yield from self.wire.get(url)).expect_ok()
        if metadata.get("resource") != self.resource:  # RFC 9728 §3.3
            raise AgentError(f"{url} describes another API.", reason="unexpected")
        self.cache.metadata = metadata

    def _within_api(self, url: str) -> str:
        if not url.startswith(f"{self.resource}/"):
            raise AgentError("The API named a URL outside itself.", reason="unexpected")
        return url


def join_after(proposal_id: object) -> str:
    """For `propose`: join the same wish, unless that is this finished proposal."""
    return f"join; after={_segment(proposal_id)}"


def bound_token(issued: Object) -> str:
    if str(issued.get("token_type")).lower() != "dpop":  # RFC 9449 §5
        raise AgentError("The server issued a token that is not bound.", reason="unexpected")
    return str(issued["access_token"])


def _check_is_json(arguments: object) -> None:
    try:
        strict_json.check(arguments)
    except Invalid as fault:
        raise AgentError(f"An argument {fault}", reason="invalid-request") from None


def _keyed(key: str) -> dict[str, str]:
    """Hashed, so that any text will do as a key and none of it reaches the API's logs."""
    return {"Idempotency-Key": f'"{digest(key)}"'}


def _segment(value: object) -> str:
    """A model chose the value, so it must not be able to steer the request to another path."""
    if str(value) in ("", ".", "..") or "/" in str(value) or not str(value).isprintable():
        raise AgentError("That cannot be part of a path.", reason="invalid-request")
    return quote(str(value), safe="")
