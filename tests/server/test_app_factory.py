"""The server is set up and run as a library, with no command line."""

import subprocess
import sys
import textwrap

import pytest
from starlette.testclient import TestClient

from authz_server import config as configuration
from authz_server.admin import credentials, people
from consent_ui.factory import app_from_config

ISSUER = "http://localhost:8400"


@pytest.mark.sqlite
def test_a_configuration_alone_gives_the_endpoints_and_the_pages(tmp_path):
    credentials.new_key_pair(tmp_path, "server")
    config = configuration.check({"issuer": ISSUER}, tmp_path / "sayso.toml")

    with TestClient(app_from_config(config), base_url=ISSUER) as http:
        invitation = people.invite(config, "ana", "Ana Torres", "", "", [], warn=pytest.fail)

        assert http.get("/.well-known/openid-configuration").json()["issuer"] == ISSUER
        assert http.get("/readyz").status_code == 200
        assert "Ana Torres" in http.get(invitation).raise_for_status().text


@pytest.mark.slow
def test_the_server_its_administration_and_the_gateway_import_no_command_line():
    program = """
        import importlib, pkgutil, sys
        sys.modules["sayso_cli"] = None
        import authz_server.admin, consent_ui.factory, sayso.gateway
        for package in (authz_server.admin, sayso.gateway):
            for each in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
                assert "click" not in vars(importlib.import_module(each.name)), each.name
    """

    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)
