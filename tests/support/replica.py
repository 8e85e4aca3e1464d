"""The server or the sample API in a process of its own, until its standard input closes."""

import json
import sys
from pathlib import Path

import httpx

from authz_server import config
from authz_server.server import Server
from resource_api.app import create_guard
from sayso_cli import serving
from sayso_cli.demo.databases import adopters_engine

settings = json.loads(sys.stdin.readline())
if settings["part"] == "server":
    app = serving.server_app(Server(config.load(Path(settings["config"]), settings["environment"])))
else:
    supplier = httpx.Client(base_url=settings["supplier"], trust_env=False)
    app = create_guard(adopters_engine(settings["database"]), supplier, **settings["guard"]).app
with serving.in_background([(app, serving.listen(settings["port"]))]):
    print("ready", flush=True)
    sys.stdin.read()
