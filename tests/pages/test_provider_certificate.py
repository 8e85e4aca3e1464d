"""A provider whose certificate comes from a private authority."""

import asyncio
import ssl

from tests.chaos.proxy import CERTIFICATE, write_certificate
from tests.support.ports import free_ports
from tests.support.provider import MockProvider


def test_the_log_says_how_to_trust_it(world, tmp_path, caplog):
    write_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / CERTIFICATE, tmp_path / "privkey.pem")
    port = free_ports()
    server = world.run(asyncio.start_server(lambda *_: None, "127.0.0.1", port, ssl=context))
    world.callback(world.stage.loop.call_soon_threadsafe, server.close)
    corp = MockProvider(world)
    corp.configure(issuer=f"https://localhost:{port}")

    assert corp.sign_in().status_code == 503
    assert "set SSL_CERT_FILE" in caplog.text
