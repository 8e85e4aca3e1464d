"""An MCP server that runs as a child process. The SDK's own transport buffers without a limit."""

import logging
import os
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import Process
from mcp.client.stdio import get_default_environment
from mcp.os.win32.utilities import get_windows_executable_command
from mcp.shared.message import SessionMessage

from sayso.formats import mcp_messages
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.mcp import messages
from sayso.terminal import printable

log = logging.getLogger("sayso.upstream")
log.setLevel(logging.INFO)  # what a server prints is shown, as it would be in a terminal

MAX_REQUESTS_A_MINUTE = 120
MAX_LOGGED_A_MINUTE = 600
MAX_LOGGED_LENGTH = 1000
_LINES_AT_A_TIME = 200  # a pause follows, so that a flood leaves time for the other upstreams


class Child:
    """One run of the server. `fault` completes "The upstream …", once the run has ended."""

    def __init__(self, settings: UpstreamSettings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._logged = _Rate(MAX_LOGGED_A_MINUTE)
        self.fault = ""
        self.stray_lines = 0  # on stdout, where only MCP belongs

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        incoming, for_client = anyio.create_memory_object_stream[SessionMessage](0)
        from_client, outgoing = anyio.create_memory_object_stream[SessionMessage](0)
        with incoming, for_client, from_client, outgoing:
            process = await self._start()
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._read_stdout, process, incoming)
                    tasks.start_soon(self._read_stderr, process)
                    tasks.start_soon(_write_stdin, process, outgoing)
                    yield for_client, from_client
                    tasks.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True):
                    await _stop(process)

    async def _start(self) -> Process:
        program, *arguments = _startable(self._settings.command or [])
        try:
            return await anyio.open_process(
                [program, *arguments],
                cwd=self._settings.directory,
                env=get_default_environment() | self._settings.env,  # none of our own secrets
                start_new_session=True,
            )
        except OSError as failure:
            self.fault = f"could not be started: {self._why_not_started(program, failure)}"
            raise

    def _why_not_started(self, program: str, failure: OSError) -> str:
        if not self._settings.directory.is_dir():
            return f"there is no directory {str(self._settings.directory)!r}"
        if not isinstance(failure, FileNotFoundError):
            return f"{program!r} cannot be run ({failure.strerror})"
        where = "" if os.sep in program else " on the PATH"
        said = f"there is no program {program!r}{where}"
        if " " in program:
            return f"{said}. Give the program and each argument as a word of its own"
        return said

    async def _read_stdout(self, process: Process, incoming: Any) -> None:
        requests = _Rate(MAX_REQUESTS_A_MINUTE)  # each is held until the server reads our answer
        with incoming, suppress(anyio.BrokenResourceError):
            async for line in _paced_lines(process.stdout):
                if (text := messages.readable(line)) is None:
                    self.stray_lines += 1
                    self._log(line)
                    continue
                message = messages.parsed(text)
                if isinstance(message, types.JSONRPCRequest) and not requests.allows():
                    self.fault = "floods us with requests"
                    return
                await incoming.send(SessionMessage(message))
            self.fault = "has exited"
            with anyio.move_on_after(1):  # its last words reach the log meanwhile
                self.fault = f"has exited with status {await process.wait()}"

    async def _read_stderr(self, process: Process) -> None:
        async for line in _paced_lines(process.stderr):
            self._log(line)

    def _log(self, line: bytes) -> None:
        if line.strip() and self._logged.allows():
            text = self._secrets.hide(line.decode(errors="replace").rstrip())
            log.info("%s: %s", self._settings.name, printable(text[:MAX_LOGGED_LENGTH]))


def _startable(command: list[str]) -> list[str]:
    program, *arguments = command
    if sys.platform == "win32":  # which finds `npx` only as `npx.cmd`
        program = get_windows_executable_command(program)
    return [program, *arguments]


class _Rate:
    def __init__(self, per_minute: int) -> None:
        self._limit, self._since, self._count = per_minute, time.monotonic(), 0

    def allows(self) -> bool:
        if time.monotonic() > self._since + 60:
            self._since, self._count = time.monotonic(), 0
        self._count += 1
        return self._count <= self._limit


async def _paced_lines(stream: Any) -> AsyncIterator[bytes]:
    count = 0
    async for line in messages.lines_of(stream):
        yield line
        if (count := count + 1) % _LINES_AT_A_TIME == 0:
            await anyio.sleep(0.005)


async def _write_stdin(process: Process, outgoing: Any) -> None:
    with outgoing, suppress(anyio.BrokenResourceError, OSError):
        async for each in outgoing:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            line = f"{mcp_messages.from_sdk(text)}\n"
            await process.stdin.send(line.encode())  # type: ignore[union-attr]


async def _stop(process: Process) -> None:
    with anyio.move_on_after(1), suppress(anyio.BrokenResourceError, OSError):
        await process.stdin.aclose()  # type: ignore[union-attr]
        await process.wait()
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:  # kill its children too, since npx is only a launcher
            os.killpg(process.pid, signal.SIGKILL)
    with anyio.move_on_after(1):
        await process.aclose()
