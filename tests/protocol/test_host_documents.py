"""Hosts whose client id is the URL of a metadata document, which a mock on loopback serves."""

import asyncio
import gzip
import json
import socket

import pytest
from joserfc import jwk
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from authz_server import callbacks
from authz_server.directory import host_documents
from tests.support import connectors
from tests.support.connectors import REDIRECT_URI, Host
from tests.support.wire import ABSENT, ASSERTION_TYPE, Client, error, new_key, ok, present

INVALID_CLIENT = (401, "invalid_client")


class Publisher:
    """Serves `answers` by path, and keeps the paths that were fetched."""

    def __init__(self, origin):
        self.origin, self.url = origin, f"{origin}/client.json"
        self.answers, self.fetched = {}, []
        self.publish()

    def document(self, **changes):
        members = {"client_id": self.url, "client_name": "Notes", "redirect_uris": [REDIRECT_URI]}
        return present(members | {"logo_uri": f"{self.origin}/logo.png"} | changes)

    def publish(self, **changes):
        self.answers["/client.json"] = JSONResponse(self.document(**changes))

    async def __call__(self, scope, receive, send):
        self.fetched.append(scope["path"])
        await self.answers.get(scope["path"], Response(status_code=404))(scope, receive, send)


@pytest.fixture
def publisher(world):
    site = world.sites["spare"]
    world.restart_server(connectors.ON, private_callback_origins=[site.url])
    site.app = Publisher(site.url)
    return site.app


@pytest.fixture
def host(world, publisher):
    return Host(world, publisher.url)


def refusal_on(page):
    assert page.status_code == 400 and "Location" not in page.headers
    return page.text


def signing(world, url, key, **claims):
    """Return the credentials of a host that signs as ChatGPT does, for the token endpoint."""
    header = {"alg": "RS256" if key.key_type == "RSA" else "ES256"}
    claims = {"aud": f"{world.issuer}/oauth/token", **claims}
    return lambda: {
        "client_assertion_type": ASSERTION_TYPE,
        "client_assertion": Client(world, url, key).assertion(header=header, **claims),
    }


def test_a_public_host_connects_and_its_document_is_fetched_once_a_minute(world, publisher, host):
    named = {"client_id": publisher.url, "name": "Notes", "redirect_host": "editor.example"}
    assert host.connect().introspected()["connection"]["host"] == named
    assert "not one of the host" in refusal_on(host.open(redirect_uri=f"{REDIRECT_URI}x"))

    publisher.publish(client_name="Renamed")
    world.clock.advance(60)
    ok(host.refresh())
    assert publisher.fetched == ["/client.json"]
    assert "Renamed" in host.open().text


def test_nothing_is_fetched_for_someone_who_could_not_connect(world, publisher, host):
    assert "/login" in world.http.get(host.url()).headers["Location"]
    assert host.open("carla").status_code == 403
    refusal_on(host.open(redirect_uri="https://unlisted.example/callback"))
    host.credentials = signing(world, publisher.url, new_key())
    assert error(host.redeem("guess")) == error(host.refresh("a.b")) == (400, "invalid_grant")
    anothers = connectors.connect(world).tokens["refresh_token"]
    assert error(host.refresh(anothers)) == (400, "invalid_grant")
    # Anyone can pass for a public host, so its large form must not be read as a client's is.
    assert error(host.refresh("a.b", authorization_details="x" * 300_000))[0] == 413
    assert publisher.fetched == []


def test_a_private_document_is_not_fetched_unless_its_origin_is_listed(
    world, publisher, host, monkeypatch
):
    world.restart_server(private_callback_origins=[])
    assert "private_callback_origins" in refusal_on(host.open())

    real = socket.getaddrinfo
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(  # a public name for the mock's own address
        socket,
        "getaddrinfo",
        lambda name, *more, **rest: real("localhost" if name == "a.test" else name, *more, **rest),
    )
    disguised = f"https://a.test:{world.sites['spare'].port}/client.json"
    page = host.open(client_id=disguised, redirect_uri="http://localhost/callback")
    assert "resolves to a private address" in refusal_on(page)
    assert publisher.fetched == []


def test_a_huge_slow_redirecting_or_wrong_document_is_refused_and_not_kept(
    world, publisher, host, monkeypatch
):
    async def drip(chunk, pause):
        for _ in range(100):
            yield chunk
            await asyncio.sleep(pause)

    def document(**changes):
        return JSONResponse(publisher.document(**changes))

    packed = gzip.compress(json.dumps(publisher.document()).encode())
    publisher.answers["/moved.json"] = document()
    for answer, words in (
        (document(padding="x" * 16384), "larger than 16384 bytes"),
        (StreamingResponse(drip(b" " * 20_000, 0.1)), "larger than 16384 bytes"),
        (Response(packed, headers={"Content-Encoding": "gzip"}), "The document is not"),
        (RedirectResponse("/moved.json", 302), "answered 302"),
        (RedirectResponse("https://xn--a/", 302), "could not be fetched"),
        (JSONResponse(publisher.document(), 404), "answered 404"),
        (JSONResponse([]), "must be a JSON object"),
        (document(client_id=f"{publisher.url}x"), "not the URL that it was fetched from"),
        (document(client_name=ABSENT), "malformed"),
        (document(client_name="n" * 101), "malformed"),
        (document(redirect_uris=REDIRECT_URI), "malformed"),
        (document(client_secret="s"), "must authenticate by none"),
        (document(token_endpoint_auth_method="client_secret_post"), "must authenticate by none"),
        (document(token_endpoint_auth_method="private_key_jwt"), "must authenticate by none"),
    ):
        publisher.answers["/client.json"] = answer
        assert words in refusal_on(host.open()), words
    with monkeypatch.context() as patch:
        patch.setattr(host_documents, "TIMEOUT", 0.2)
        publisher.answers["/client.json"] = StreamingResponse(drip(b" ", 0.05))
        assert "took over 0.2 seconds" in refusal_on(host.open())
    for path in ("", "/", "/a/../client.json", "/%2E/client.json", "/client.json#x"):
        assert "URL must" in refusal_on(host.open(client_id=publisher.origin + path))
    for name in ("xn--a", "a" * 64):  # neither can be encoded for a name server
        assert "s URL" in refusal_on(host.open(client_id=f"https://{name}/client.json"))
    assert "URL of a resource" in refusal_on(host.open(client_id=world.resource))
    assert set(publisher.fetched) == {"/client.json"}

    publisher.publish()
    host.connect()


def test_a_strangers_document_cannot_choose_a_page_on_a_listed_host(world, monkeypatch):
    loopback, fetched = "http://localhost/callback", []

    async def published(url, *_, **__):  # in place of the network, since these names are public
        fetched.append(url)
        document = {"client_id": url, "client_name": "Notes"}
        uris = {"redirect_uris": [REDIRECT_URI, loopback]}
        return callbacks.Answer(200, json.dumps(document | uris).encode())

    monkeypatch.setattr(callbacks, "get", published)
    world.restart_server(connectors.ON)
    strangers = Host(world, "https://stranger.example/client.json")

    assert "stranger.example, which is not in redirect_hosts" in refusal_on(strangers.open())
    assert fetched == []
    Host(world, strangers.id, loopback).connect()
    Host(world, "https://editor.example/client.json").connect()

    world.restart_server(connectors.settings(redirect_hosts=["editor.example", "stranger.example"]))
    assert strangers.connect().introspected()["active"]
    world.restart_server(connectors.settings(redirect_hosts=["editor.example"]))
    assert not strangers.introspected()["active"]


def test_a_person_can_cause_only_so_many_fetches(publisher, host):
    statuses = [host.open(client_id=f"{publisher.url}{n}").status_code for n in range(21)]
    assert (statuses, len(publisher.fetched)) == ([*[400] * 20, 429], 20)
    host.connect("bruno")


def test_a_host_with_keys_must_sign_each_request_once(world, publisher, host):
    key, url = jwk.RSAKey.generate_key(2048), publisher.url
    publisher.publish(
        token_endpoint_auth_method="private_key_jwt", jwks_uri=f"{publisher.origin}/jwks.json"
    )
    key_set = JSONResponse({"keys": [{"kty": "unknown"}, key.as_dict(private=False)]})
    publisher.answers["/jwks.json"] = key_set
    code = host.code()
    for credentials in (
        dict,
        signing(world, url, new_key()),
        signing(world, url, key, aud="https://another.example/oauth/token"),
        signing(world, url, key, sub=f"{url}x"),
    ):
        host.credentials = credentials
        assert error(host.redeem(code)) == INVALID_CLIENT

    host.credentials = signing(world, url, key)
    once = host.credentials()
    host.tokens = ok(host.redeem(code, client_id=ABSENT, **once))
    assert error(host.refresh(**once)) == INVALID_CLIENT
    assert error(Host(world, url).post("/oauth/revoke", token=host.token)) == INVALID_CLIENT

    world.clock.advance(60)
    publisher.answers["/jwks.json"] = Response(status_code=503)
    assert error(host.refresh()) == (503, "temporarily_unavailable")
    publisher.answers["/jwks.json"] = key_set
    ok(host.refresh())
    ok(host.post("/oauth/revoke", token=host.token))
    assert error(host.refresh()) == (400, "invalid_grant")


def test_a_host_that_offers_both_methods_is_held_to_the_one_it_first_used(world, publisher, host):
    key = new_key()
    publisher.publish(
        token_endpoint_auth_method="private_key_jwt",
        token_endpoint_auth_methods_supported=["none", "private_key_jwt"],
        jwks={"keys": [key.as_dict(private=False)]},
    )
    ok(host.connect().refresh())

    signer = Host(world, publisher.url, credentials=signing(world, publisher.url, key)).connect()
    assert error(host.refresh(signer.tokens["refresh_token"])) == INVALID_CLIENT
    ok(signer.refresh())
