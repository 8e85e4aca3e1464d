"""One replica of the sample API, with its worker: `python -m tests.chaos.api PORT`."""

import logging
import os
import sys

import httpx
import uvicorn

from resource_api.app import create_guard
from sayso.guard import Breaker
from sayso.oauth_client import client_options
from sayso_cli.demo.databases import adopters_engine

UNLIMITED = 1_000_000


def serve(port):
    supplier = os.environ["SUPPLIER_URL"]
    guard = create_guard(
        adopters_engine(os.environ["SAYSO_GUARD_DATABASE_URL"]),
        httpx.Client(base_url=supplier, timeout=10, **client_options(supplier)),
        issuer=os.environ["SAYSO_ISSUER"],
        resource=os.environ["SAYSO_RESOURCE"],
        key=os.environ["SAYSO_RESOURCE_KEY"],
        calls_per_minute=UNLIMITED,
        breaker=Breaker(refusals=UNLIMITED),
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    uvicorn.run(guard.app, port=port, ws="none", log_level="warning", timeout_keep_alive=75)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
