"""Carrying an exchange's requests, by blocking or with asyncio."""

import asyncio
import os
import time
import weakref
from contextlib import AsyncExitStack, closing
from typing import TypeVar

import httpx

from sayso.agent.wire import Exchange, Reply
from sayso.oauth_client import client_options, transport_to

T = TypeVar("T")


class Driver:
    def __init__(self) -> None:
        # By process too, so that a forked worker never writes to its parent's connection.
        self._transports: dict[tuple[int, bytes], httpx.HTTPTransport] = {}
        weakref.finalize(self, _close, self._transports)

    def drive(self, exchange: Exchange[T]) -> T:
        reply: Reply = None
        while True:
            try:
                wanted, reply = exchange.send(reply), None
                if isinstance(wanted, httpx.Request):
                    reply = self._send(wanted)
                else:
                    time.sleep(wanted)
            except httpx.RequestError as failure:
                reply = failure  # the exchange decides what that means
            except StopIteration as finished:
                result: T = finished.value
                return result

    async def drive_async(self, exchange: Exchange[T]) -> T:
        """With connections of its own, since they belong to a loop that we do not outlive."""
        reply: Reply = None
        clients = dict[bytes, httpx.AsyncClient]()
        async with AsyncExitStack() as stack:
            while True:
                try:
                    wanted, reply = exchange.send(reply), None
                    if not isinstance(wanted, httpx.Request):
                        await asyncio.sleep(wanted)
                        continue
                    if (host := wanted.url.netloc) not in clients:
                        client = httpx.AsyncClient(**client_options(str(wanted.url)))
                        clients[host] = await stack.enter_async_context(client)
                    reply = await clients[host].send(wanted)
                except httpx.RequestError as failure:
                    reply = failure
                except StopIteration as finished:
                    result: T = finished.value
                    return result

    def _send(self, request: httpx.Request) -> httpx.Response:
        if (key := (os.getpid(), request.url.netloc)) not in self._transports:
            self._transports[key] = transport_to(str(request.url))
        with closing(self._transports[key].handle_request(request)) as response:
            response.request = request
            response.read()
        return response


def _close(transports: dict[tuple[int, bytes], httpx.HTTPTransport]) -> None:
    for transport in transports.values():
        transport.close()
