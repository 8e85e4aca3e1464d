"""Ping callbacks (CIBA §10.2): to the registered URL only, briefly, and with no redirects."""

import asyncio
from contextlib import suppress

import httpx

from authz_server.config import Config
from authz_server.delivery.callbacks import addresses_for
from sayso.errors import Invalid
from sayso.oauth_client import tls_context
from sayso.storage.outbox import GiveUp, Message, Retry

TIMEOUT = 5
MAX_ATTEMPTS = 6
SECRETS = ("auth_req_id", "token")


async def deliver(config: Config, message: Message) -> None:
    client = config.clients.get(message.payload["client_id"])
    if not client or not client.ping_url:
        raise GiveUp("The client no longer has a ping_url.")
    try:
        async with asyncio.timeout(TIMEOUT):
            addresses = await addresses_for(client.ping_url, config.private_callback_origins)
            status = await _post(httpx.URL(client.ping_url), addresses, message)
    except Invalid as fault:
        raise GiveUp(str(fault)) from None
    except (httpx.HTTPError, OSError) as failure:  # a timeout is an OSError
        raise Retry(f"The callback failed: {type(failure).__name__}.") from None
    if status >= 500 or status == 429:
        raise Retry(f"The callback answered {status}.")
    if status >= 300:  # the client can still poll
        raise GiveUp(f"The callback answered {status}.")


async def _post(url: httpx.URL, addresses: list[str], message: Message) -> int:
    headers = {"Host": url.netloc.decode(), "Authorization": f"Bearer {message.payload['token']}"}
    async with httpx.AsyncClient(verify=tls_context(), trust_env=False) as http:
        for address in addresses:
            with suppress(httpx.ConnectError):
                # Streamed, so that the answer's body is never read.
                async with http.stream(
                    "POST",
                    url.copy_with(host=address),
                    headers=headers,
                    json={"auth_req_id": message.payload["auth_req_id"]},
                    extensions={"sni_hostname": url.raw_host.decode()},
                ) as response:
                    return response.status_code
    raise Retry("The callback could not be reached.")
