"""A PostgreSQL for the tests: the one in SAYSO_TEST_DATABASE_URL, or a throwaway cluster."""

import glob
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.ports import free_ports


@contextmanager
def cluster():
    if url := os.environ.get("SAYSO_TEST_DATABASE_URL"):
        yield url
        return
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        pytest.skip("Install PostgreSQL (apt install postgresql), or set SAYSO_TEST_DATABASE_URL.")
    with tempfile.TemporaryDirectory(prefix="sayso-pg-") as folder:
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        password, port = secrets.token_hex(16), free_ports()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "-U", "sayso", "-A", "password", "--pwfile=password", "-E", "UTF8", "-N")
        options = f"-p {port} -h 127.0.0.1 -k '' -F -c max_connections=200"
        run("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        try:
            yield f"postgresql://sayso:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
