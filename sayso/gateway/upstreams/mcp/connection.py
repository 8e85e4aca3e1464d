"""One connection to an MCP server. Each request has its own time limit, and ends no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
import mcp_types as types
from mcp import ClientSession, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from sayso.errors import ConfigError
from sayso.formats.strict_json import Object
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.interface import NotRun, UpstreamFailed
from sayso.gateway.upstreams.mcp import http, listings, messages, results, stdio
from sayso.terminal import printable

log = logging.getLogger("sayso")
T = TypeVar("T")

MAX_QUOTED = 1000  # characters of a server's error
# These members of a result belong to the protocol, and the SDK needs them.
_ENVELOPE = ("resultType", "ttlMs", "cacheScope", "inputRequests", "requestState")


class ErrorAnswer(UpstreamFailed):
    """The server answered with a JSON-RPC error. No code proves that a call did not run."""

    code = types.INTERNAL_ERROR


class UnreadableResult(UpstreamFailed):
    """The server answered with a result. `fault` completes "Its answer …"."""

    fault = ""


class Busy(UpstreamFailed):
    """There was no answer in time, perhaps only because the server does one thing at a time."""


class Connection:
    def __init__(self, settings: UpstreamSettings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._child = stdio.Child(settings, secrets)
        self._opened: asyncio.Future[ClientSession] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._why_not_opened: BaseException | None = None
        self._is_retired = False
        self._requests: list[asyncio.Task[Any]] = []  # those in flight, oldest first
        self.has_announced_change = False
        # The SDK's session must be entered and left by one task.
        self._session_task = asyncio.create_task(self._run_session())

    @property
    def is_unusable(self) -> bool:
        return self._is_retired or self.is_closed or bool(self._child.fault)

    @property
    def is_closed(self) -> bool:
        return self._session_task.done()

    async def ask(self, request: Callable[[ClientSession], Awaitable[T]], seconds: float) -> T:
        """Make a request once the connection is open, or raise `UpstreamFailed`."""

        async def send() -> T:
            return await request(await asyncio.shield(self._opened))

        stray_lines, sending = self._child.stray_lines, asyncio.create_task(send())
        self._requests.append(sending)
        try:
            either: list[asyncio.Future[Any]] = [sending, self._session_task]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                return self._result_of(sending)
            if self.is_closed:
                raise self._explained(self._why_not_opened)
            raise self._timed_out(sending, seconds, self._child.stray_lines > stray_lines)
        finally:
            sending.cancel()  # the SDK tells the server
            self._requests.remove(sending)
            if self.is_unusable:
                self.retire()

    def retire(self) -> None:
        """Take no more requests, and close once those in flight, which may succeed, have ended."""
        self._is_retired = True
        if not self._requests:
            self._begin_closing()

    async def close(self) -> None:
        self._is_retired = True
        self._begin_closing()
        await asyncio.wait([self._session_task])

    def _begin_closing(self) -> None:
        if not self._closing.is_set() and not self._opened.done():
            self._session_task.cancel()
        self._closing.set()

    async def _run_session(self) -> None:
        url, headers = self._settings.url, self._settings.headers
        try:
            async with (
                http.transport(url, headers) if url else self._child.transport() as (reads, writes),
                ClientSession(
                    reads,
                    writes,
                    message_handler=self._on_message,
                    middleware=[_mend],
                    validate_tool_results=False,
                ) as session,
            ):
                await _greet(session)
                self._opened.set_result(session)
                await self._closing.wait()
        except Exception as failure:
            self._why_not_opened = failure

    async def _on_message(self, message: object) -> None:
        changes = types.ToolListChangedNotification | types.PromptListChangedNotification
        self.has_announced_change |= isinstance(message, changes)

    def _result_of(self, sending: asyncio.Task[T]) -> T:
        try:
            return sending.result()
        except UpstreamFailed:
            raise
        except Exception as failure:
            raise self._explained(failure) from None

    def _timed_out(self, sending: object, seconds: float, has_strayed: bool) -> UpstreamFailed:
        fault = f"did not answer in {seconds} s"
        if self._requests[0] is not sending:
            return self._failed(f"{fault}, and is still busy with an earlier call", Busy)
        self._is_retired = True
        return self._failed(f"{fault}, but wrote lines that are not MCP" if has_strayed else fault)

    def _explained(self, failure: BaseException | None) -> UpstreamFailed:
        """Say what went wrong, in our own words. A library's may hold a secret URL."""
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
        match failure:
            case ConnectionClosedError(__cause__=httpx2.RequestError() as cause):
                kind = NotRun if http.was_turned_away(cause) else UpstreamFailed
                return self._failed(http.fault_in(cause), kind)
            case ConnectionClosedError() | OSError() | None:
                return self._failed(self._child.fault or "hung up")
            case SessionNotFoundError():
                self._is_retired = True
                return self._failed("has forgotten our session")
            case MCPError():
                return self._answered_with(failure)
            case ValidationError():
                return self._failed("gave an answer that is not valid MCP")
            case ConfigError():
                return self._failed(f"could not be called: {str(failure).rstrip('.')}")
            case RuntimeError() if not self._opened.done():
                return self._failed("speaks no version of MCP that the gateway knows")
        return self._failed(f"could not be used ({type(failure).__name__})")

    def _answered_with(self, error: MCPError) -> UpstreamFailed:
        name, secrets = self._settings.name, self._secrets
        said = secrets.hide(error.message)[:MAX_QUOTED]
        if error.code == messages.UNREADABLE_RESULT:
            unreadable = UnreadableResult(printable(f"The answer of the upstream {name} {said}."))
            unreadable.fault = said
            return unreadable
        said += f" {secrets.hide(str(error.data))}"[:MAX_QUOTED] if error.data else ""
        answer = ErrorAnswer(f"The upstream {name} answered with error {error.code}: {said!r}.")
        answer.code = error.code
        return answer

    def _failed(self, fault: str, kind: type[UpstreamFailed] = UpstreamFailed) -> UpstreamFailed:
        said = f"The upstream {self._settings.name} {fault}."
        log.warning("%s", said)
        return kind(said)


async def _greet(session: ClientSession) -> None:
    """Offer the handshake first, and the discovery of 2026-07-28 only to a server that refuses it.

    In the other order, older servers crash or fall silent at a first request that they do not know.
    """
    try:
        await session.initialize()
    except ConnectionClosedError:
        raise
    except MCPError as refusal:
        try:
            await session.discover()
        except MCPError:
            raise refusal from None


async def _mend(message: Any, send: Callable[[Any], Awaitable[Object]]) -> Object:
    """Mend a result before the SDK validates it, so that one odd part does not spoil the rest."""
    result = await send(message)
    envelope = {name: result[name] for name in _ENVELOPE if name in result}
    if message.method in listings.METHODS:
        return envelope | listings.mended(message.method, result)
    return envelope | results.mended(result) if message.method == "tools/call" else result
