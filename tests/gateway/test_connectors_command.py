"""`sayso gateway connectors`, and what `add` does once they are on."""

import errno
import os
import tomllib

import pytest
from click.testing import CliRunner

from authz_server.admin import operating
from sayso.gateway import config
from sayso_cli.main import main
from tests.gateway.commands import Operator, tool
from tests.gateway.test_commands import assert_it_can_start, edit

pytestmark = pytest.mark.slow

WRITE, MOVE = tool("write_file", "path"), tool("move_file", "source")


@pytest.fixture
def operator(tmp_path):
    operator = Operator(tmp_path)
    operator.run("init")
    return operator


def connectors_of(operator):
    return operator.server()["resources"]["gateway"]["connectors"]


def test_one_command_turns_them_on_and_scopes_follow_new_upstreams(operator):
    said = operator.run("connectors")

    assert "http://localhost:8401/mcp" in said and "need a public https URL" in said
    assert connectors_of(operator) == {
        "role": "approver",
        "scopes": [],
        "redirect_hosts": ["claude.ai", "chatgpt.com", "localhost"],
        "executor": "gateway-executor",
    }
    assert config.load(operator.file).executor.key.stat().st_mode & 0o077 == 0
    assert_it_can_start(operator)
    before = operator.files()
    assert "Nothing has changed" in operator.run("connectors") and operator.files() == before
    assert "are on already" in operator.run("connectors", "--role=staff", fails=True)

    files = operator.server_of("files", WRITE, MOVE)
    assert "must connect again" in operator.run("add", "files", "--approve=write_file", *files)
    operator.run("add", "more", "--pass=move_file", *files)
    assert connectors_of(operator)["scopes"] == ["files:call", "more:call"]
    assert_it_can_start(operator)

    # A scope that the operator takes from hosts is given back by neither command.
    edit(operator.server_file, '["files:call", "more:call"]\nredirect', '["more:call"]\nredirect')
    operator.run("add", "files", "--approve=move_file")
    said = operator.run("connectors")
    assert "But not:         files:call" in said and "only read: more_move_file" in said
    assert connectors_of(operator)["scopes"] == ["more:call"]


def test_it_names_the_rules_that_leave_one_alone_and_rewrites_none(operator):
    operator.run("add", "files", "--approve=write_file", *operator.server_of("files", WRITE, MOVE))

    said = operator.run("connectors")
    added = operator.run("add", "files", "--alone", "--approve=move_file", "--approve=write_file")

    assert "types.files_write_file, rule 1, for the hosts of owner" in said and "--alone" in said
    assert "nobody to approve" not in added and "The bridge acts for no person" in added
    assert "keep the rules that they had: files_write_file\n" in added
    assert '  [[types.files_write_file.rules]]\n  person = "on_behalf_of"\n' in added
    again = operator.run("add", "files", "--role=staff")
    assert "they had: files_write_file, files_move_file\n" in again and 'role = "staff"' in again
    assert operator.server()["types"] == {
        "files_write_file": {"rules": [{"role": "approver"}]},
        "files_move_file": {"rules": [{"person": "on_behalf_of"}]},
    }
    more = operator.run("add", "more", "--approve=move_file", *operator.server_of("more", MOVE))
    assert "types.more_move_file, rule 1, for the hosts of owner" in more
    assert "keep the rules" not in more

    colleague = ["people", "invite", "lena", "--role=approver", f"--config={operator.server_file}"]
    assert CliRunner().invoke(main, colleague).exit_code == 0
    assert "nobody to approve" not in operator.run("connectors")
    edit(operator.server_file, "write_file.rules]]\n", "write_file.rules]]\ncount = 2\n")
    assert "types.files_write_file, rule 1, for the hosts of lena, owner" in operator.run(
        "connectors"
    )


def test_the_file_may_be_named_after_the_command_as_for_every_other_command(operator):
    result = CliRunner().invoke(main, ["gateway", "connectors", "-c", str(operator.file)])

    assert result.exit_code == 0 and connectors_of(operator)["role"] == "approver"


def test_whichever_file_cannot_be_written_all_are_put_back(operator, monkeypatch):
    before, outcomes = operator.files(), []

    def fsync(_):
        if outcomes and (fault := outcomes.pop(0)):
            raise fault

    monkeypatch.setattr(os, "fsync", fsync)

    for written in range(4):  # two keys, sayso.toml and gateway.toml
        outcomes[:] = [*[None] * written, OSError(errno.ENOSPC, "No space left")]
        assert "No space left" in operator.run("connectors", fails=True)
        assert operator.files() == before


def test_a_client_of_the_executors_name_is_not_taken_over(operator):
    with operator.server_file.open("a") as file:
        file.write('\n[clients.gateway-executor]\nkeys = ["keys/agent.pub.jwk"]\n')
    before = operator.files()

    assert "does not have the key" in operator.run("connectors", fails=True)
    assert operator.files() == before


def test_for_a_server_elsewhere_it_prints_tables_that_load(operator):
    operator.run("add", "files", "--approve=write_file", *operator.server_of("files", WRITE))
    edit(operator.file, 'server = "sayso.toml"\n', "")
    untouched = operator.server()

    said = operator.run("connectors", "--role=staff")

    assert operator.server() == untouched
    tables = said[said.index("# Copy") : said.index("That URL")]
    assert tomllib.loads(tables)["resources"]["gateway"]["connectors"]["role"] == "staff"
    with operator.server_file.open("a") as file:
        file.write(f"\n{tables}")
    [connectors] = operating.load(operator.server_file).connectors.values()
    assert connectors.scopes == ["files:call"]
    more = operator.run("add", "more", "--pass=move_file", *operator.server_of("more", MOVE))
    assert 'connectors: "more:call"' in more
