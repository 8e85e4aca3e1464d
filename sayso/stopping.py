"""How a command that runs the guard's worker is stopped."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def until_signalled() -> Iterator[None]:
    """End the block quietly at SIGINT or SIGTERM. The handlers stay for the rest of the process.

    `asyncio.run` cancels its task, and so lets it clean up, only at SIGINT, and only if that has
    the default handler. A script's `&` leaves it ignored.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with suppress(KeyboardInterrupt):
        yield
