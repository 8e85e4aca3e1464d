"""The examples run as their readers would run them, and the docs quote them truly."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.world import ROOT


def test_the_refunds_example_passes_its_own_tests_and_never_meets_a_real_server():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:schemathesis",
        "-p",
        "no:cacheprovider",
    ]
    environment = os.environ | {"SAYSO_ISSUER": "not even a URL"}

    ran = subprocess.run(
        command, cwd=ROOT / "examples/refunds", env=environment, capture_output=True, text=True
    )

    assert "3 passed" in ran.stdout, ran.stdout + ran.stderr


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_code_that_names_its_file_is_in_that_file(page):
    quoted = re.findall(r"```\w+\n# (examples/\S+)\n(.*?)```", page.read_text(), re.DOTALL)

    assert [path for path, code in quoted if code not in (ROOT / path).read_text()] == []
