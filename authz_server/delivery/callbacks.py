"""Where the server may send a request of its own: public https, or an origin that is listed."""

import asyncio
import ipaddress
import socket
from collections.abc import Collection

import httpx

from sayso import urls
from sayso.errors import Invalid


def check_callback_url(where: str, url: str, private_origins: Collection[str]) -> None:
    """What can be told from the URL alone, when the configuration is read."""
    try:
        origin = urls.public_url(urls.origin_of(urls.normalise(url)))
        host = httpx.URL(url).host
    except (Invalid, httpx.InvalidURL) as fault:
        raise Invalid(f"{where}: {fault}") from None
    if not _is_listed(url, private_origins) and (host == "localhost" or _is_private(host)):
        raise Invalid(
            f'{where}: to call a private host, add "{origin}" to private_callback_origins'
        )


async def addresses_for(url: str, private_origins: Collection[str]) -> list[str]:
    """The addresses to connect to. Using these, not the name, leaves DNS no second say."""
    found = await asyncio.get_running_loop().getaddrinfo(
        httpx.URL(url).raw_host.decode(), None, type=socket.SOCK_STREAM
    )
    addresses = list(dict.fromkeys(str(info[4][0]) for info in found))
    if not _is_listed(url, private_origins) and any(map(_is_private, addresses)):
        raise Invalid("The callback's host resolves to a private address.")
    return addresses


def _is_listed(url: str, private_origins: Collection[str]) -> bool:
    return urls.origin_of(urls.normalise(url)) in (each.rstrip("/") for each in private_origins)


def _is_private(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return not (getattr(address, "ipv4_mapped", None) or address).is_global
