"""The calls that an agent makes, one method for each."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from sayso import paths
from sayso.agent.outcome import AgentError
from sayso.agent.wire import Answer, Exchange, Wire
from sayso.ids import digest
from sayso.oauth_client import CIBA_GRANT
from sayso.strict_json import Object

_RENEW_EARLY = 30


class Steps:
    """What it remembers is only a cache: the API's metadata, and a token for proposing."""

    def __init__(self, wire: Wire, resource: str) -> None:
        self.wire, self._resource = wire, resource
        self._metadata: Object = {}
        self._token, self._token_good_until = "", -math.inf

    def propose(self, action: str, args: Mapping[str, Any], key: str) -> Exchange[Answer]:
        url = self._within_api(
            (yield from self._declared("sayso_actions", action))["proposals_uri"]
        )
        # Hashed, so that any text will do as a key and none of it reaches the API's logs.
        headers = {"Idempotency-Key": f'"{digest(key)}"'}
        return (yield from self._as_client("POST", url, headers=headers, json=dict(args)))

    def ask(self, proposal: Object, approver: str, message: str | None) -> Exchange[Answer]:
        form = {
            "scope": "openid",
            "login_hint": approver,
            "authorization_details": json.dumps(proposal["authorization_details"]),
            "binding_message": message or "",
        }
        return self.wire.oauth(paths.BACKCHANNEL, form)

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

    def call(self, name: str, args: Mapping[str, Any]) -> Exchange[Any]:
        tool, rest = (yield from self._declared("sayso_tools", name)), dict(args)
        try:
            url = re.sub(r"\{(\w+)\}", lambda found: _segment(rest.pop(found[1])), tool["uri"])
        except KeyError as missing:
            raise AgentError(f"{name} needs {missing}.", reason="invalid-request") from None
        method = tool["method"]
        content = {"params" if method in ("GET", "DELETE") else "json": rest}
        answer = yield from self._as_client(
            method, self._within_api(url), repeatable=method == "GET", **content
        )
        if not answer.ok:
            raise answer.error()
        return answer.response.json()

    def _as_client(self, method: str, url: str, **options: Any) -> Exchange[Answer]:
        answer = yield from self.wire.api(method, url, (yield from self._client_token()), **options)
        if answer.code != "invalid-token":
            return answer
        self._token_good_until = -math.inf  # the issuer's keys may have changed
        return (yield from self.wire.api(method, url, (yield from self._client_token()), **options))

    def _client_token(self) -> Exchange[str]:
        if self._token_good_until <= self.wire.clock():
            form = {"grant_type": "client_credentials", "resource": self._resource}
            issued = (yield from self.wire.oauth(paths.TOKEN, form)).expect_ok()
            self._token = bound_token(issued)
            self._token_good_until = self.wire.clock() + issued["expires_in"] - _RENEW_EARLY
        return self._token

    def _declared(self, kind: str, name: str) -> Exchange[Object]:
        if name not in self._metadata.get(kind, {}):
            url = self._resource + paths.RESOURCE_METADATA
            metadata = (yield from self.wire.get(url)).expect_ok()
            if metadata.get("resource") != self._resource:  # RFC 9728 §3.3
                raise AgentError(f"{url} describes another API.", reason="unexpected")
            self._metadata = metadata
        if name not in (offered := self._metadata.get(kind, {})):
            known = ", ".join(offered) or "none"
            raise AgentError(f"The API has no {name!r}. It offers: {known}.", reason="not-found")
        return dict(offered[name])

    def _within_api(self, url: str) -> str:
        if not url.startswith(f"{self._resource}/"):
            raise AgentError("The API named a URL outside itself.", reason="unexpected")
        return url


def bound_token(issued: Object) -> str:
    if str(issued.get("token_type")).lower() != "dpop":  # RFC 9449 §5
        raise AgentError("The server issued a token that is not bound.", reason="unexpected")
    return str(issued["access_token"])


def _segment(value: object) -> str:
    """A model chose the value, so it must not be able to steer the request to another path."""
    if str(value) in ("", ".", "..") or "/" in str(value):
        raise AgentError("That cannot be part of a path.", reason="invalid-request")
    return quote(str(value), safe="")
