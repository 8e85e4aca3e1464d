"""Faults and pauses on the network, for `world.intercepting`."""

import asyncio

from starlette.responses import Response


async def unreachable(app, scope, receive, send):
    """Answer 502, and do not pass the request on."""
    await Response(status_code=502)(scope, receive, send)


def overtaken_by(other_call):
    """Serve the first request, make another call, and only then lose the first one's reply."""
    others = [other_call]

    async def intercept(app, scope, receive, send):
        if not others:
            return await app(scope, receive, send)
        call = others.pop()
        await app(scope, receive, lambda _: asyncio.sleep(0))
        await asyncio.to_thread(call)
        return await unreachable(app, scope, receive, send)

    return intercept


def losing_replies(count=1):
    """Return an interceptor that lets `count` requests take effect, and answers them with 502."""
    remaining = [count]

    async def interceptor(app, scope, receive, send):
        if remaining[0] <= 0:
            return await app(scope, receive, send)
        remaining[0] -= 1
        await app(scope, receive, lambda _: asyncio.sleep(0))
        return await unreachable(app, scope, receive, send)

    return interceptor


def pausing(*, before=None, after=None):
    """Return an interceptor that holds the first request while a blocking function runs.

    `before` runs before the app sees the request, and `after` between its effect and its reply.
    """
    hooks = {"before": before, "after": after}

    async def run(when):
        if hook := hooks.pop(when, None):
            await asyncio.to_thread(hook)

    async def interceptor(app, scope, receive, send):
        async def send_late(message):
            await run("after")
            await send(message)

        await run("before")
        await app(scope, receive, send_late)

    return interceptor
