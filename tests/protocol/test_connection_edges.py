"""The code flow at its limits, and when something changes in the middle of it."""

import hashlib

import pytest

from authz_server.directory import connections
from tests.protocol.test_authorization import is_shown
from tests.protocol.test_connector_tokens import endings
from tests.protocol.test_host_documents import Publisher, signing
from tests.support import connectors
from tests.support.connected import Executor
from tests.support.connectors import EXECUTOR, HOST, REDIRECT_URI, Host
from tests.support.wire import error, new_key, ok

INVALID_GRANT = (400, "invalid_grant")


@pytest.fixture
def host(world):
    world.restart_server(connectors.ON)
    return Host(world)


@pytest.fixture
def publisher(world):
    """Publish a document that is trusted only because its origin is listed."""
    site, no_loopback = world.sites["spare"], connectors.settings(redirect_hosts=["editor.example"])
    world.restart_server(connectors.ON, no_loopback, private_callback_origins=[site.url])
    site.app = Publisher(site.url)
    return site.app


def test_loopback_must_be_listed_by_one_of_its_names_and_a_uri_has_512_characters(world, host):
    loopback, longest = "http://127.0.0.1/callback", REDIRECT_URI.ljust(512, "a")
    uris = {"clients": {HOST: {"redirect_uris": [loopback, longest]}}}
    world.restart_server(uris, connectors.settings(redirect_hosts=["editor.example"]))

    assert is_shown(host.open(redirect_uri=loopback), 400, "not in redirect_hosts")
    assert is_shown(host.open(redirect_uri=longest + "a"), 400, "up to 512 characters")
    assert host.code(redirect_uri=longest)

    world.restart_server(connectors.settings(redirect_hosts=["editor.example", "[::1]"]))
    assert host.code(redirect_uri=loopback)


def test_a_code_its_place_and_a_grace_end_on_their_sixtieth_second(world, host, monkeypatch):
    monkeypatch.setattr(connections, "MAX_PER_PERSON", 2)
    world.clock.freeze()
    replaced, code = host.connect().tokens["refresh_token"], host.code()
    ok(host.refresh())

    world.clock.advance(60)

    assert error(host.redeem(code)) == INVALID_GRANT
    assert host.code()
    assert error(host.refresh(replaced)) == INVALID_GRANT
    assert host.code(), "the connection that has just ended gave up its place too"


def test_a_connection_ends_once_however_often_its_code_is_replayed(world, host):
    code = host.code()

    assert [host.redeem(code).status_code for _ in range(3)] == [200, 400, 400]
    assert endings(world) == ["code-replayed"]


def test_a_configured_host_authenticates_as_todays_file_says(world, host):
    host.connect()
    secret_hash = "sha256:" + hashlib.sha256(b"s3cret").hexdigest()
    confidential = {"auth_method": "client_secret_post", "secret_hash": secret_hash}

    world.restart_server({"clients": {HOST: confidential}})

    assert error(host.refresh()) == (401, "invalid_client")
    ok(host.refresh(client_secret="s3cret"))


@pytest.mark.parametrize("client_id", [HOST, EXECUTOR])
def test_disabling_the_host_or_the_executor_stops_a_claim(world, host, client_id):
    executor = Executor(world)
    purchase = executor.redeemed(host.connect("bruno"))

    world.disable(client_id)

    assert executor.claim(purchase) == {"active": False, "reason": "policy"}


@pytest.mark.parametrize("lost", ["role", "redirect host"])
def test_what_is_lost_while_the_document_is_fetched_connects_nothing(world, publisher, lost):
    host, document = Host(world, publisher.url), publisher.answers["/client.json"]
    page = host.open()
    world.clock.advance(60)  # so that the answer fetches the document again

    async def after_the_loss(*exchange):
        if lost == "role":
            world.set_roles("ana")
        else:
            world.reload_server(connectors.settings(redirect_hosts=["localhost"]))
        await document(*exchange)

    publisher.answers["/client.json"] = after_the_loss

    assert is_shown(host.submit(page, "allow"), 403, "no longer allowed")
    assert not world.sql("server", "SELECT id FROM connections")


def test_the_token_of_an_ended_connection_has_nothing_fetched(world, publisher):
    host = Host(world, publisher.url).connect()
    ok(host.post("/oauth/revoke", token=host.token))
    world.clock.advance(60)
    host.credentials = signing(world, publisher.url, new_key())

    assert error(host.refresh()) == INVALID_GRANT
    assert publisher.fetched == ["/client.json"]
