"""From an empty folder to an approved call, by the route that a hosted client takes.

The official TypeScript client names itself by a metadata document, and reaches a gateway and its
server through deploy/nginx.conf, with TLS and a path prefix for each.
"""

import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest
import tomlkit
from playwright.sync_api import expect

from tests.chaos import proxy
from tests.gateway.commands import Operator
from tests.support import browser, configs, peers, processes
from tests.support.hosts import CURRENT
from tests.support.ports import free_ports


class TypeScriptHost:
    def __init__(self, stack, environment, *arguments):
        command = [shutil.which("node"), "--no-warnings", "mcp_host.js", *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.enter_context(
            subprocess.Popen(command, cwd=peers.PEERS, env=environment, **pipes)
        )
        stack.callback(self._process.kill)

    def says(self):
        return json.loads(self._process.stdout.readline())

    def do(self, *command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        return self.says()


@contextmanager
def metadata_document(folder, port):
    """Serve a host's metadata document over TLS, and yield its URL."""
    url = f"https://localhost:{port}/host/client.json"
    document = {
        "client_id": url,
        "client_name": "Notebook",
        "redirect_uris": ["http://127.0.0.1/callback"],
        "token_endpoint_auth_method": "none",
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body := json.dumps(document).encode())))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / proxy.CERTIFICATE, folder / "privkey.pem")
    with HTTPServer(("127.0.0.1", port), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield url
        finally:
            server.shutdown()


def change(file, *changes):
    file.write_text(tomlkit.dumps(configs.merged(configs.read(file), *changes)))


def approve(page, link):
    page.goto(link)
    expect(page.get_by_role("main")).to_contain_text("Notebook")
    page.get_by_role("button", name="Approve").click()


def test_it_connects_through_nginx_and_gets_the_result_of_an_approved_call(tmp_path, new_page):
    if not proxy.program():
        pytest.skip("Install nginx (apt install nginx-light).")
    script = peers.installed("@modelcontextprotocol/server-filesystem") / "dist/index.js"
    operator, first, log = Operator(tmp_path), free_ports(5), tmp_path / "gateway.log"
    server, gateway, for_issuer, for_gateway, for_document = range(first, first + 5)
    issuer, url = f"https://localhost:{for_issuer}/sayso", f"https://localhost:{for_gateway}/agent"
    (files := tmp_path / "files").mkdir()
    (note := files / "note.txt").write_text("before")

    invitation = re.search(r"/consent/invitations/\S+", operator.run("init", "--port", server))[0]
    operator.run("connectors")
    tools = ["--pass=read_text_file", "--approve=write_file"]
    with ThreadPoolExecutor(
        1
    ) as pool:  # `add` runs an event loop, and Playwright has this thread's
        add = ["add", "files", "--alone", *tools, "--", "node", script, files]
        pool.submit(operator.run, *add).result()
    change(operator.file, {"issuer": issuer, "url": url, "listen": f"127.0.0.1:{gateway}"})
    change(
        operator.server_file,
        {"issuer": issuer, "listen": f"127.0.0.1:{server}", "resources": {"gateway": {"url": url}}},
        {"private_callback_origins": [f"https://localhost:{for_document}"]},
    )
    pasted = re.search(r"https\S+/mcp", operator.run("connectors"))[0]

    with ExitStack() as stack:
        replicas = {"server_1": server, "server_2": server, "api_1": gateway, "api_2": gateway}
        ports = SimpleNamespace(issuer=for_issuer, resource=for_gateway, **replicas)
        stack.enter_context(proxy.nginx(tmp_path, ports)).wait_until_up()
        client_id = stack.enter_context(metadata_document(tmp_path, for_document))
        certificate = str(tmp_path / proxy.CERTIFICATE)
        trusting = os.environ | {"SSL_CERT_FILE": certificate, "NODE_EXTRA_CA_CERTS": certificate}
        command = [sys.executable, "-m", "sayso_cli", "gateway", "-c", operator.file]
        process = stack.enter_context(processes.started(command, log, env=trusting))
        processes.wait_for(f"http://127.0.0.1:{server}/healthz", process, log)
        page = new_page(ignore_https_errors=True)
        browser.give_authenticator(page)
        browser.enrol(page, issuer + invitation)

        # A host that does not read the 401 looks for this document at its standard place.
        standard = f"https://localhost:{for_gateway}/.well-known/oauth-protected-resource/agent/mcp"
        trusted = ssl.create_default_context(cafile=certificate)
        assert httpx.get(standard, verify=trusted, trust_env=False).json()["resource"] == pasted

        # This is the longest address that signing in leads back to, once it has been escaped again.
        longest = f"{issuer}/consent/authorize?state={'%2F' * 660}"
        assert httpx.get(longest, verify=trusted, trust_env=False).status_code == 303

        # By default nginx refuses over 1 MiB, and the largest revision is sent as nearly 2.
        for target in (f"{issuer}/bc-authorize", f"{issuer}/oauth/token", pasted):
            large = {"authorization_details": "x" * 2_000_000}
            answer = httpx.post(target, data=large, verify=trusted, trust_env=False)
            assert "413 Request Entity Too Large" not in answer.text

        host = TypeScriptHost(stack, trusting, pasted, client_id)
        page.goto(host.says()["open"])
        expect(page.get_by_role("main")).to_contain_text("Notebook")
        page.get_by_role("button", name="Connect", exact=True).click()
        expect(page.get_by_text("Connected.")).to_be_visible()
        assert host.says() == {"protocol": CURRENT}

        offered = {each["name"] for each in host.do("tools")["tools"]}
        assert {"files_read_text_file", "files_write_file", "sayso_wait"} <= offered
        read = ["call", "files_read_text_file", {"path": str(note)}]
        assert host.do(*read)["content"][0]["text"] == "before"

        write = {"path": str(note), "content": "after"}
        link = host.do("call", "files_write_file", write)["elicited"]
        pending = host.says()["structuredContent"]  # the host has declined to open the link
        assert pending["approval_uri"] == link
        assert pending["status"] == "pending" and note.read_text() == "before"

        refresh_token = host.do("refreshToken")
        host.do("spoilAccessToken")
        approve(page, link)
        waited = {"tool": "files_write_file", "proposal_id": pending["proposal_id"]}
        result = host.do("call", "sayso_wait", waited)
        assert "Successfully wrote" in json.dumps(result) and not result.get("isError")
        assert host.do("refreshToken") != refresh_token
        assert host.do(*read)["content"][0]["text"] == "after"

        host.do("acceptElicitations")
        link = host.do("call", "files_write_file", write | {"content": "again"})["elicited"]
        approve(page, link)  # which the page offers only because accepting approved nothing
        assert "Successfully wrote" in json.dumps(host.says()) and note.read_text() == "again"

    assert process.returncode == 0 and "ERROR" not in log.read_text()
