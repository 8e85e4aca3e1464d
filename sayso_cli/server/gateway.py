"""Serving a gateway, with the authorization server and the executor if its file names them."""

import asyncio
import os
import queue
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import click
from anyio.from_thread import start_blocking_portal

from authz_server.admin import operating
from authz_server.app import ServerApp
from authz_server.config import Config as ServerConfig
from authz_server.store import database, starting
from consent_ui.factory import app_from_config
from sayso.agent import AsyncAgent
from sayso.agent.executor import running
from sayso.formats import connections
from sayso.gateway import config as configuration
from sayso.gateway.config import Config
from sayso.gateway.resource import Gateway
from sayso_cli.server import serving, worker


def serve(path: Path) -> None:
    config, server, proxies = configuration.load(path), None, list[str]()
    executor = _executor_of(config)
    serving.allow_many_connections()
    starting.wait_for_database(config.database)
    with ExitStack() as stack:
        gateway = Gateway(config, database.blocking_engine(config.database))
        sites = [(gateway.create_app(), serving.listen_for(stack, config.url, config.listen))]
        if config.server:
            settings = operating.load(config.server)
            server, proxies = app_from_config(settings), settings.trusted_proxies
            # An http issuer is on loopback, and is served there whatever its file says.
            address = settings.listen if config.issuer.startswith("https:") else None
            sites.append((server, serving.listen_for(stack, config.issuer, address)))
        loop = stack.enter_context(serving.in_background(sites, proxies))
        if server:
            stack.callback(loop.call_soon_threadsafe, server.release_long_polls)
            click.echo(f"Approvals are at {config.issuer}/consent/")
        passed = sum(len(each.passed) for each in config.upstreams.values())
        held = sum(len(each.approve) for each in config.upstreams.values())
        counts = f"{passed} passed through, {held} needing approval"
        if executor and held:  # it stops before the servers, which its last executions need
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(running(executor)))
        if executor:
            click.echo(f"Hosts connect to {connections.audience_at(config.url)}")
        signals, had_terminal = worker.listen_for_signals(), os.isatty(0)
        click.echo(f"The gateway is at {config.url}. Tools: {counts}. Ctrl-C stops it.")
        for _ in _reloads_until_stopped(signals, had_terminal):
            if server and config.server:
                _reload(config.server, settings, server, loop)
            click.echo(f"SIGHUP does not reload {path}. If you have changed that, restart.")


def _reloads_until_stopped(signals: queue.SimpleQueue[int], had_terminal: bool) -> Iterator[None]:
    """Yield at each SIGHUP, and end at a signal to stop.

    A terminal that closes sends SIGHUP too. That is a stop, so that no forgotten gateway is left
    holding the upstreams' secrets. `isatty` is false of a terminal that has closed.
    """
    while True:
        with suppress(queue.Empty):  # on Windows, a signal does not interrupt a wait
            if signals.get(timeout=0.2) in worker.STOP or (had_terminal and not os.isatty(0)):
                return
            yield


def _reload(
    path: Path, started_with: ServerConfig, server: ServerApp, loop: asyncio.AbstractEventLoop
) -> None:
    if renewed := worker.reloaded_config(path, started_with):
        loop.call_soon_threadsafe(server.reconfigure, renewed)
        loop.call_soon_threadsafe(click.echo, f"Reloaded {path}.")


def _executor_of(config: Config) -> AsyncAgent | None:
    if (executor := config.executor) is None:
        return None
    return AsyncAgent(
        issuer=config.issuer, resource=config.url, client_id=executor.client_id, key=executor.key
    )
