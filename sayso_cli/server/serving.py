"""Opening sockets, and running ASGI apps on them with uvicorn."""

import asyncio
import errno
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import cast
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from sayso import ConfigError
from sayso_cli.server.connections import MAX_CONNECTIONS, BoundedConnection, Connections

if sys.platform == "win32":
    SIGNALS = (signal.SIGINT, signal.SIGTERM)
else:
    import resource

    SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def listen(port: int) -> list[socket.socket]:
    """Listen on both of localhost's addresses, since clients differ in which they try."""
    sockets = []
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            sockets.append(socket.create_server((host, port), family=family, backlog=2048))
        except OSError as fault:
            if family == socket.AF_INET6 and fault.errno != errno.EADDRINUSE:
                continue  # this machine has no IPv6
            for each in sockets:
                each.close()
            why = "is in use" if fault.errno == errno.EADDRINUSE else "cannot be opened"
            raise ConfigError(f"Port {port} {why}.") from None
    return sockets


def listen_for(stack: ExitStack, url: str, address: str | None = None) -> list[socket.socket]:
    """Listen at `address`, which is HOST:PORT, or else on localhost at the URL's port."""
    if address is None:
        parts = urlsplit(url)
        if parts.scheme != "http":
            raise ConfigError(f"{url} needs a TLS proxy. Say where to listen, as HOST:PORT.")
        return [stack.enter_context(each) for each in listen(parts.port or 80)]
    host, _, port = address.rpartition(":")
    if not host or not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise ConfigError("Write the address to listen at as HOST:PORT, such as 127.0.0.1:8400.")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        opened = socket.create_server((host.strip("[]"), int(port)), family=family, backlog=2048)
    except OSError as fault:
        raise ConfigError(
            f"Cannot listen at {address}: {os.strerror(abs(fault.errno or 0))}."
        ) from None
    return [stack.enter_context(opened)]


def listen_on_a_free_port(stack: ExitStack) -> socket.socket:
    return stack.enter_context(socket.create_server(("127.0.0.1", 0)))


def url_of(listening: socket.socket) -> str:
    """Return a loopback socket's URL. It says localhost: a passkey's host cannot be an address."""
    return f"http://localhost:{listening.getsockname()[1]}"


def allow_many_connections() -> None:
    """Raise the limit on open files. Each long poll is one, and the usual limit is 1,024."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2 * MAX_CONNECTIONS if hard < 0 else min(2 * MAX_CONNECTIONS, hard)
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@contextmanager
def in_background(
    sites: Sequence[tuple[ASGIApp, list[socket.socket]]],
    trusted_proxies: Sequence[str] = (),
) -> Iterator[asyncio.AbstractEventLoop]:
    """Serve each app on its sockets, on one thread's loop, until the block ends."""
    servers = [(uvicorn.Server(_config(app, trusted_proxies)), sockets) for app, sockets in sites]
    loop = (servers[0][0].config.get_loop_factory() or asyncio.new_event_loop)()

    async def serve_all() -> None:
        await asyncio.gather(*(server.serve(sockets) for server, sockets in servers))

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve_all())

    thread = threading.Thread(target=run, name="sayso-serving", daemon=True)
    thread.start()
    try:
        while not all(server.started for server, _ in servers):
            if not thread.is_alive() or any(server.should_exit for server, _ in servers):
                raise ConfigError("A server could not start. The log above says why.")
            time.sleep(0.01)
        yield loop
    finally:
        for server, _ in servers:
            server.should_exit = True
        thread.join()


def _config(app: ASGIApp, trusted_proxies: Sequence[str]) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=cast(type[asyncio.Protocol], partial(BoundedConnection, Connections())),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        # Only a trusted proxy may name the client's address, since that is what is throttled.
        proxy_headers=bool(trusted_proxies),
        forwarded_allow_ips=list(trusted_proxies),
        timeout_keep_alive=75,  # longer than a proxy keeps an idle connection
        timeout_graceful_shutdown=10,
    )
