"""What one connection, or one address's connections, can make a process wait for and hold."""

import socket
from contextlib import ExitStack, suppress

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from sayso import web
from sayso.errors import Invalid
from sayso_cli.server import connections, serving
from tests.support.threads import until

GET = b"GET / HTTP/1.1\r\n\r\n"
STARTED_BODY = b"POST / HTTP/1.1\r\nContent-Length: 200000\r\n"


@pytest.fixture(scope="module")
def site():
    """Serve a small app behind a trusted proxy at 127.0.0.1, and yield its port and addresses."""
    reading = []

    async def read(request):
        reading.append(web.address_of(request))
        with suppress(Invalid):
            await web.read_body(request)
        return Response("done")

    app = Starlette(
        routes=[
            Route("/", read, methods=["GET", "POST"]),
            Route("/large", lambda _: Response(b"x" * 8_000_000)),
        ]
    )
    listening = socket.create_server(("127.0.0.1", 0))
    with serving.in_background([(app, [listening])], ["127.0.0.1"]):
        yield listening.getsockname()[1], reading


@pytest.fixture
def connect(site):
    def connected(sent=b"", source="127.0.0.1"):
        peer = socket.create_connection(("127.0.0.1", site[0]), 10, (source, 0))
        stack.enter_context(peer).sendall(sent)
        return peer

    site[1].clear()
    with ExitStack() as stack:
        yield connected


def all_from(peer):
    """Return what arrives until the server closes the connection, which it must."""
    received = b""
    with suppress(ConnectionError):
        while more := peer.recv(1 << 20):
            received += more
    return received


def is_served(peer, rest=GET):
    peer.sendall(rest)
    received = b""
    while not received.endswith(b"done") and (more := peer.recv(1000)):
        received += more
    return received.startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(
    "sent",
    [b"", b"\r\n", b"GET / HTTP/1.1\r\nX: y", b"PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\nx"],
    ids=["silence", "a blank line", "half a head", "half a body that nobody reads"],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_an_unfinished_request_has_a_deadline(connect, monkeypatch, sent, is_first):
    peer = None if is_first or not sent else connect()
    assert peer is None or is_served(peer)
    monkeypatch.setattr(connections, "HEAD_TIMEOUT", 0.05)
    monkeypatch.setattr(web, "BODY_TIMEOUT", 0.03)

    if peer:
        peer.sendall(sent)

    assert b"200 OK" not in all_from(peer or connect(sent))


def test_a_connection_outlives_the_deadline_of_a_request_that_arrived(connect, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_TIMEOUT", 0.3)
    kept = connect()
    assert is_served(kept)

    all_from(connect())

    assert is_served(kept)


def test_an_answer_that_is_never_read_has_a_deadline(connect, monkeypatch):
    monkeypatch.setattr(connections, "SEND_TIMEOUT", 0.01)
    monkeypatch.setattr(connections, "HEAD_TIMEOUT", 0.3)
    deaf = connect(b"GET /large HTTP/1.1\r\n\r\n")
    assert deaf.recv(100).startswith(b"HTTP/1.1 200")

    all_from(connect())

    assert len(all_from(deaf)) < 8_000_000


@pytest.mark.parametrize(
    "head", [b"X: " + b"x" * 66_000, b"X: " + b"x" * 300_000 + b"\r\n\r\n", b"a: b\r\n" * 200]
)
def test_a_head_that_is_too_large_is_refused_unfinished(connect, head):
    answer = all_from(connect(b"GET / HTTP/1.1\r\n" + head))

    assert answer.startswith(b"HTTP/1.1 431") and answer.endswith(b"too large.\n")


def test_a_post_that_offers_an_upgrade_is_told_why_it_is_refused(site, connect):
    offer = b"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 3\r\n\r\na=b"

    answer = all_from(connect(b"POST / HTTP/1.1\r\n" + offer))

    assert answer.startswith(b"HTTP/1.1 400") and b"no Upgrade header" in answer and not site[1]


def test_a_browser_with_too_many_cookies_gets_a_page_in_its_language(site):
    headers = {"Accept": "text/html", "Accept-Language": "es", "Cookie": "a=" + "x" * 70_000}

    page = httpx.get(f"http://127.0.0.1:{site[0]}/", headers=headers, trust_env=False)

    assert (page.status_code, page.headers["Content-Type"]) == (431, "text/html; charset=utf-8")
    assert "Borra las cookies" in page.text


def test_a_few_requests_may_be_pipelined_and_a_flood_may_not(connect):
    last = b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"

    assert all_from(connect(GET * 2 + last)).count(b"200 OK") == 3
    assert all_from(connect(GET * 1000 + last)) == b""


def test_at_the_limit_on_connections_the_greediest_address_loses_its_oldest(connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)
    honest = connect(source="127.0.0.2")
    greedy = [connect(source="127.0.0.3") for _ in range(20)]

    assert all_from(greedy[10]) == b""
    assert is_served(honest) and is_served(greedy[-1]) and is_served(connect(source="127.0.0.4"))


def test_held_bytes_are_shared_by_the_addresses_that_a_proxy_names(site, connect, monkeypatch):
    def half_sent(address):
        before = len(site[1])
        peer = connect(STARTED_BODY + b"X-Forwarded-For: %b\r\n\r\n" % address + b"x" * 100_000)
        until(lambda: len(site[1]) > before)
        return peer

    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 700_000)
    honest = half_sent(b"192.0.2.1")
    greedy = [half_sent(b"2001:db8::%d" % number) for number in range(8)]

    assert all_from(greedy[0]) == b""
    assert is_served(honest, b"x" * 100_000)


def test_an_answered_request_holds_nothing(connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 300_000)
    peer = connect()

    assert all(is_served(peer, STARTED_BODY + b"\r\n" + b"x" * 200_000) for _ in range(5))
