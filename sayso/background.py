"""Work that repeats for as long as a server runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

log = logging.getLogger("sayso")


@asynccontextmanager
async def repeating(
    work: Callable[[], Awaitable[object]], seconds: float, sooner: asyncio.Event | None = None
) -> AsyncIterator[None]:
    """Run `work` every `seconds`, or when `sooner` is set, until the block ends."""
    task = asyncio.create_task(_repeat(work, seconds, sooner or asyncio.Event()))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _repeat(
    work: Callable[[], Awaitable[object]], seconds: float, sooner: asyncio.Event
) -> None:
    while True:
        sooner.clear()
        try:
            await work()
        except Exception:
            log.exception("Background work failed, and will be tried again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()
