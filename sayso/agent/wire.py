"""One agent's HTTP exchanges, with no I/O of their own.

An exchange is a generator. It yields a request, or a number of seconds to pause, and is sent the
response or the failure. So the blocking and the async agent share every line.
"""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from sayso.agent.outcome import AgentError
from sayso.clock import Clock
from sayso.formats import dpop
from sayso.formats.keys import SigningKey
from sayso.formats.strict_json import Object
from sayso.oauth_client import Credentials, json_of, why_no_answer

T = TypeVar("T")
Reply = httpx.Response | httpx.RequestError | None
Exchange = Generator[httpx.Request | float, Reply, T]

ATTEMPTS = 4
MAX_PAUSE = 5
TIMEOUT = 60  # above both a long poll and the longest wait of an execute on its supplier
_TIMEOUTS = httpx.Timeout(TIMEOUT, connect=5).as_dict()


@dataclass(frozen=True)
class Answer:
    status: int
    body: Object
    response: httpx.Response

    @property
    def ok(self) -> bool:
        return self.response.is_success

    @property
    def code(self) -> str:
        """An OAuth error's code, or the last segment of a problem's type."""
        if self.ok:
            return ""
        return str(self.body.get("error") or self.body.get("type", "")).rpartition("/")[2]

    @property
    def detail(self) -> str:
        said = self.body.get("error_description") or self.body.get("detail")
        return str(said or f"{self.response.url} answered {self.status}.")

    def error(self) -> AgentError:
        return AgentError(self.detail, reason=self.code or "unexpected", problem=self.body)

    def expect_ok(self) -> Object:
        if not self.ok or not self.body:
            raise self.error()
        return self.body


class Wire:
    def __init__(self, credentials: Credentials, clock: Clock) -> None:
        self.credentials, self.clock = credentials, clock
        # A key of this process alone. Nothing is lost with it: asking again yields a new token.
        self._proof_key = SigningKey.generate()
        self._nonces: dict[str, str] = {}

    def oauth(
        self, path: str, form: Mapping[str, str], headers: Mapping[str, str] | None = None
    ) -> Exchange[Answer]:
        url = self.credentials.issuer + path

        def build(nonce: str | None) -> httpx.Request:
            proof = dpop.prove(self._proof_key, "POST", url, self.clock(), nonce=nonce)
            data = {**form, **self.credentials.form(self.clock())}
            return httpx.Request("POST", url, data=data, headers={**(headers or {}), "DPoP": proof})

        return self._send("server", build)

    def api(
        self,
        method: str,
        url: str,
        token: str,
        *,
        headers: Mapping[str, str] | None = None,
        **content: Any,
    ) -> Exchange[Answer]:
        def build(nonce: str | None) -> httpx.Request:
            sent = httpx.Headers(headers)
            sent.update(self.credentials_for(method, url, token, nonce))
            return httpx.Request(method, url, headers=sent, **content)

        return self._send("api", build)

    def credentials_for(
        self, method: str, url: str, token: str, nonce: str | None
    ) -> dict[str, str]:
        proof = dpop.prove(self._proof_key, method, url, self.clock(), token, nonce)
        return {"Authorization": f"DPoP {token}", "DPoP": proof}

    def get(self, url: str) -> Exchange[Answer]:
        return self._send("api", lambda _: httpx.Request("GET", url))

    def _send(self, peer: str, build: Callable[[str | None], httpx.Request]) -> Exchange[Answer]:
        """Each attempt is built anew, since a proof and an assertion work only once."""
        for attempt in range(1, ATTEMPTS + 1):
            request = build(self._nonces.get(peer))
            request.extensions["timeout"] = _TIMEOUTS
            reply = yield request
            answer = self._read(peer, reply) if isinstance(reply, httpx.Response) else None
            if answer and answer.code in ("use_dpop_nonce", "use-dpop-nonce"):
                continue
            if answer and not _is_transient(answer):
                return answer
            if attempt == ATTEMPTS:
                break
            yield _pause_before_retry(answer, attempt)
        if answer:
            raise AgentError(answer.detail, reason="unavailable", problem=answer.body)
        why = f": {why_no_answer(reply)}" if isinstance(reply, httpx.RequestError) else ""
        raise AgentError(f"{request.url} did not answer{why}.", reason="unavailable")

    def _read(self, peer: str, response: httpx.Response) -> Answer:
        if nonce := response.headers.get("DPoP-Nonce"):
            self._nonces[peer] = nonce
        return Answer(response.status_code, json_of(response), response)


def _is_transient(answer: Answer) -> bool:
    return bool(answer.body.get("retryable", answer.status in (429, 502, 503, 504)))


def _pause_before_retry(answer: Answer | None, attempt: int) -> float:
    asked = answer.response.headers.get("Retry-After", "") if answer else ""
    if not (answer and asked.isascii() and asked.isdigit()):
        return 0.1 * 3.0 ** (attempt - 1)
    if len(asked) > 9 or int(asked) > MAX_PAUSE:  # too long to hold the caller for
        raise AgentError(
            answer.detail, reason="unavailable", problem=answer.body, retry_after=int(asked[:9])
        )
    return float(asked)
