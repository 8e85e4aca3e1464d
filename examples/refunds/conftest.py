"""Gives the shop a database and a payment provider, before it is imported."""

import os
import socket
import tempfile
import threading

import provider
import uvicorn

folder = tempfile.TemporaryDirectory()
listening = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(provider.app, log_level="warning"))
threading.Thread(target=server.run, args=([listening],), daemon=True).start()

os.environ["SHOP_DATABASE_URL"] = f"sqlite:///{folder.name}/shop.db"
os.environ["PROVIDER_URL"] = f"http://127.0.0.1:{listening.getsockname()[1]}"
