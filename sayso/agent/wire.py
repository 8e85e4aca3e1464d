"""HTTP exchanges that do no I/O of their own: authentication, DPoP nonces and retries.

An exchange is a generator. It yields a request, or a number of seconds to pause. The driver
(drivers.py) does that, and sends back the response or the failure. So `Agent` and `AsyncAgent`
share every line of the protocol, and differ only in how they are driven.
"""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from sayso.agent import clocks
from sayso.agent.outcome import AgentError
from sayso.agent.responses import Unacceptable
from sayso.clock import Clock
from sayso.errors import Invalid
from sayso.formats import dpop, skew
from sayso.formats.documents import Document
from sayso.formats.keys import SigningKey
from sayso.formats.strict_json import Object
from sayso.oauth_client import Credentials, json_of, why_no_answer

T = TypeVar("T")
D = TypeVar("D", bound=Document)
Reply = httpx.Response | httpx.RequestError | None  # None follows a pause
Exchange = Generator[httpx.Request | float, Reply, T]

ATTEMPTS = 4
MAX_PAUSE = 5  # seconds; a longer Retry-After is left to the caller
TIMEOUT = 60  # seconds; longer than a long poll, and than an execute waits for its outside call
CONNECT_TIMEOUT = 5  # seconds


@dataclass(frozen=True)
class Answer:
    """A response of the server or the API. `body` is its JSON object, or empty if it has none."""

    status: int
    body: Object
    response: httpx.Response

    @property
    def ok(self) -> bool:
        return self.response.is_success

    @property
    def has_created(self) -> bool:
        """Whether this very request made something, and was not answered as a repeat."""
        return self.status == 201 and "Idempotent-Replayed" not in self.response.headers

    @property
    def code(self) -> str:
        """The code of an OAuth error, or the last segment of a problem's type. Empty on success."""
        if self.ok:
            return ""
        return str(self.body.get("error") or self.body.get("type", "")).rpartition("/")[2]

    @property
    def detail(self) -> str:
        description = self.body.get("error_description") or self.body.get("detail")
        # Sayso explains its own 413, so a bare one is a proxy's.
        advice = (
            " A proxy before it must let bodies of 2 MiB through." if self.status == 413 else ""
        )
        return str(description or f"{self.response.url} answered {self.status}.{advice}")

    def error(self) -> AgentError:
        reason, seconds = self.code or "unexpected", self.body.get("retry_after")
        retry_after = seconds if isinstance(seconds, int) else None
        return AgentError(self.detail, reason=reason, problem=self.body, retry_after=retry_after)

    def expect_ok(self) -> Object:
        """Return the body of a success, or raise `AgentError`."""
        if not self.ok or not self.body:
            raise self.error()
        return self.body

    def read(self, model: type[D]) -> D:
        """Return the body of a success as this document, or raise `AgentError`."""
        try:
            return model.read(self.expect_ok())
        except Invalid as fault:
            raise AgentError(f"{self.response.url}: {fault}", reason="unexpected") from None


class Wire:
    """Builds one client's authenticated requests, and retries those that fail for a moment."""

    def __init__(self, credentials: Credentials, clock: Clock) -> None:
        self.credentials, self.clock = credentials, clock
        # The DPoP key is never stored. After a restart, asking again yields a token for a new key.
        self._proof_key = SigningKey.generate()
        # What each peer, the server or the API, last sent: its DPoP nonce, and its clock's offset.
        self._nonces: dict[str, str] = {}
        self._clock_offsets: dict[str, float] = {}

    def oauth(
        self,
        path: str,
        form: Mapping[str, str],
        headers: Mapping[str, str] | None = None,
        *,
        retries: bool = True,
        timeout: float = TIMEOUT,
    ) -> Exchange[Answer]:
        """Post a form to the authorization server, with a client assertion and a DPoP proof.

        Without `retries`, it is sent again only with a nonce that the server has demanded, since
        the server has then done nothing else.
        """
        url = self.credentials.issuer + path

        def build(nonce: str | None) -> httpx.Request:
            proof = dpop.prove(self._proof_key, "POST", url, self.clock(), nonce=nonce)
            data = {**form, **self.credentials.form(self.clock())}
            return httpx.Request("POST", url, data=data, headers={**(headers or {}), "DPoP": proof})

        return self._send_with_retries(skew.SERVER, build, retries, timeout)

    def api(
        self,
        method: str,
        url: str,
        token: str,
        *,
        headers: Mapping[str, str] | None = None,
        **content: Any,
    ) -> Exchange[Answer]:
        """Send a request to the API, with a token and a DPoP proof."""

        def build(nonce: str | None) -> httpx.Request:
            sent = httpx.Headers(headers, "latin-1")  # in which a web framework has read a cookie
            sent.update(self.authorization_headers(method, url, token, nonce))
            return httpx.Request(method, url, headers=sent, **content)

        return self._send_with_retries(skew.API, build)

    def authorization_headers(
        self, method: str, url: str, token: str, nonce: str | None
    ) -> dict[str, str]:
        proof = dpop.prove(self._proof_key, method, url, self.clock(), token, nonce)
        return {"Authorization": f"DPoP {token}", "DPoP": proof}

    def get(self, url: str, peer: str = skew.API) -> Exchange[Answer]:
        """Fetch a public document, with no credentials."""
        return self._send_with_retries(peer, lambda _: httpx.Request("GET", url))

    def _send_with_retries(
        self,
        peer: str,
        build: Callable[[str | None], httpx.Request],
        retries: bool = True,
        timeout: float = TIMEOUT,
    ) -> Exchange[Answer]:
        """Return the first answer that is not transient.

        An outage, a wrong clock and an unreadable response raise `AgentError`. Each attempt is
        built anew, because a proof and an assertion work only once.
        """
        timeouts = httpx.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)).as_dict()
        for attempt in range(1, ATTEMPTS + 1):
            try:
                request = build(self._nonces.get(peer))
            except (httpx.InvalidURL, UnicodeEncodeError) as fault:
                raise AgentError(f"It cannot be sent: {fault}.", reason="invalid-request") from None
            request.extensions["timeout"] = timeouts
            request.headers["Accept-Encoding"] = "identity"
            reply = yield request
            if isinstance(reply, Unacceptable):
                raise AgentError(f"The response of {request.url} {reply}.", reason="unexpected")
            answer = (
                self._note_and_parse(peer, reply) if isinstance(reply, httpx.Response) else None
            )
            if answer and not answer.ok and skew.MEMBER in answer.body:
                detail = answer.detail + clocks.odd_one_out(self._clock_offsets)
                raise AgentError(detail, reason="clock-skew", problem=answer.body)
            if answer and answer.code in ("use_dpop_nonce", "use-dpop-nonce"):
                continue
            if answer and not _is_transient(answer):
                return answer
            if attempt == ATTEMPTS or not retries:
                break
            yield _pause_before_retry(answer, attempt)
        if answer:
            raise AgentError(answer.detail, reason="unavailable", problem=answer.body)
        why = f": {why_no_answer(reply)}" if isinstance(reply, httpx.RequestError) else ""
        raise AgentError(f"{request.url} did not answer{why}.", reason="unavailable")

    def _note_and_parse(self, peer: str, response: httpx.Response) -> Answer:
        if nonce := response.headers.get("DPoP-Nonce"):
            self._nonces[peer] = nonce
        if (offset := clocks.offset_of(response, self.clock())) is not None:
            self._clock_offsets[peer] = offset
        return Answer(response.status_code, json_of(response), response)


def _is_transient(answer: Answer) -> bool:
    if answer.ok:  # its body may be a tool's result, whose members mean nothing to us
        return False
    return bool(answer.body.get("retryable", answer.status in (429, 502, 503, 504)))


def _pause_before_retry(answer: Answer | None, attempt: int) -> float:
    """Return the seconds to pause, or raise `AgentError` if Retry-After asks for too many."""
    retry_after = answer.response.headers.get("Retry-After", "") if answer else ""
    if not (answer and retry_after.isascii() and retry_after.isdigit()):
        return 0.1 * 3.0 ** (attempt - 1)
    if len(retry_after) > 9 or int(retry_after) > MAX_PAUSE:
        raise AgentError(
            answer.detail,
            reason="unavailable",
            problem=answer.body,
            retry_after=int(retry_after[:9]),
        )
    return float(retry_after)
