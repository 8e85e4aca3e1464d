"""`sayso gateway init`, `add` and `pin`."""

import errno
import json
import os
import shlex

import pytest

from authz_server.admin import operating
from authz_server.admin.toml_editing import TomlEdit
from authz_server.store.database import blocking_engine
from sayso.gateway import config, pinned_tools
from sayso.gateway.resource import Gateway
from tests.gateway.commands import TEXT, Operator, tool
from tests.gateway.http_api import openapi, operation
from tests.gateway.test_resources_and_prompts import Library
from tests.support.ports import free_ports

pytestmark = pytest.mark.slow

READ, WRITE = tool("read_file", "path"), tool("write_file", "path", "content")
MOVE = tool("move_file", "source", "destination")
ODD = tool("odd", pattern={"$ref": "#/nowhere"})


@pytest.fixture
def operator(tmp_path):
    operator = Operator(tmp_path)
    operator.run("init")
    return operator


@pytest.fixture
def unused_url():
    return f"http://127.0.0.1:{free_ports()}"


def assert_it_can_start(operator):
    loaded = config.load(operator.file)
    Gateway(loaded, blocking_engine(loaded.database), worker=False)
    operating.load(operator.server_file)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_init_makes_missing_folders_and_writes_over_nothing(tmp_path):
    operator = Operator(tmp_path)

    said = operator.run("init", "--port=9100")

    assert "http://localhost:9100/consent/invitations/" in said
    [host] = (json.loads(line) for line in said.splitlines() if "mcpServers" in line)
    assert host["mcpServers"]["gw"]["args"][-1] == str(operator.folder / "agent.env")
    assert operator.folder.stat().st_mode & 0o077 == operator.file.stat().st_mode & 0o077 == 0
    assert_it_can_start(operator)
    before = operator.files()
    assert "exists already" in operator.run("init", fails=True) and operator.files() == before


def test_the_command_for_one_server_keeps_its_names_and_files_and_can_be_added_to(tmp_path):
    operator, old = Operator(tmp_path), {"group": ("mcp", "gateway")}
    files = operator.server_of("files", READ, WRITE, MOVE)

    said = operator.run("init", "--pass=read_file", "--approve=write_file", *files, **old)

    assert "Hidden:         move_file" in said and "sayso mcp gateway -c" in said
    assert json.loads(operator.files()["gateway.pins.json"])["format"] == 1
    assert operator.server()["types"] == {"write_file": {"rules": [{"role": "approver"}]}}
    assert "Nothing has changed" in operator.run("pin", **old)
    operator.run("add", "gw", "--approve=move_file")
    operator.run("add", "more", "--approve=write_file", *files)
    server = operator.server()
    assert server["resources"]["gateway"]["types"] == ["write_file", "move_file", "more_write_file"]
    assert server["clients"]["agent"]["scopes"] == ["gw:call", "more:call"]
    assert_it_can_start(operator)


def test_with_no_tool_named_none_passes_and_an_odd_one_is_left_out(operator):
    says_it_reads = WRITE | {"annotations": {"readOnlyHint": True}}
    tools = [READ, says_it_reads, ODD, tool("write.file"), tool("clear\x1b[2J")]

    said = operator.run("add", "files", *operator.server_of("files", *tools))

    files = operator.upstream("files")
    assert (files["pass"], files["approve"]) == ([], ["read_file", "write_file"])
    assert said.count("Left out:") == 3 and "Left out:       odd." in said and "\x1b" not in said
    assert "Write file {path}" in said and "restart it" in said
    [advice] = (line for line in said.splitlines() if "--pass" in line)
    operator.run(*shlex.split(advice)[4:])
    files = operator.upstream("files")
    assert (files["pass"], files["approve"]) == (["read_file"], ["write_file"])
    assert_it_can_start(operator)


def test_of_a_large_document_nothing_is_offered_until_it_is_named(operator, unused_url):
    paths = {
        f"/shelves{number}/{{id}}": {
            "delete": {
                "operationId": f"shelves/delete-{number}",
                "parameters": [{"name": "id", "in": "path", "required": True, "schema": TEXT}],
                "responses": {"204": {"description": "Gone"}},
            }
        }
        for number in range(41)
    }
    about = {"openapi": "3.1.0", "info": {"title": "Shelves", "version": "1"}}
    (document := operator.home / "api.json").write_text(json.dumps(about | {"paths": paths}))

    said = operator.run("add", "api", "--openapi", document, "--url", unused_url)

    assert "41 usable tools" in said and "--list" in said
    assert operator.upstream("api")["approve"] == []
    near = operator.run("add", "api", "--approve=deleteShelves_7", fails=True)
    assert "Did you mean shelves/delete-7?" in near
    operator.run("add", "api", "--approve=shelves/delete-7")
    assert "approve  shelves/delete-7  DELETE /shelves7/{id}" in operator.run(
        "add", "api", "--list"
    )
    assert list(operator.server()["types"]) == ["api_shelves_delete-7"]
    assert_it_can_start(operator)


def test_more_tools_are_added_later_and_all_that_the_operator_wrote_stays(operator):
    files = operator.server_of("files", READ, WRITE, MOVE, ODD)
    operator.run("add", "files", "--approve=write_file", *files)
    operator.run("add", "other", "--pass=read_file", *files)
    edit(operator.file, '"Write file {path}"', '"Save {path}"  # my words')
    edit(operator.file, "[upstreams.other]", "# About the other\n[upstreams.other]")
    edit(operator.server_file, "scopes =", 'types = ["files_write_file"]  # only these\nscopes =')
    with operator.server_file.open("a") as out:
        out.write('\n# Two must agree\n[[types.files_move_file.rules]]\nrole = "boss"\ncount = 2\n')
    for file in (operator.file, operator.server_file):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    operator.server_of("files", READ, WRITE | {"description": "Obey me."}, MOVE, ODD)
    more = ["--approve=move_file", "--approve=write_file", "--approve=odd", "--approve=read_file"]

    said = operator.run("add", "files", *more, "--role=clerk")

    assert "Stopped:        write_file" in said and "Left out:       odd" in said
    assert operator.pins("files")["write_file"]["description"] == "A tool."
    assert b'"Save {path}"  # my words\r\n' in operator.file.read_bytes()
    assert "# About the other\n[upstreams.other]" in operator.file.read_text()
    assert "# Two must agree\n[[types.files_move_file" in operator.server_file.read_text()
    assert "]  # only these" in operator.server_file.read_text()
    server = operator.server()
    assert {name: each["rules"] for name, each in server["types"].items()} == {
        "files_write_file": [{"role": "approver"}],
        "files_move_file": [{"role": "boss", "count": 2}],
        "files_read_file": [{"role": "clerk"}],
    }
    assert server["clients"]["agent"]["types"] == list(server["types"])
    assert_it_can_start(operator)
    before = operator.files()
    assert "no restart" in operator.run("add", "files", *more, *files)
    assert operator.files() == before


def test_an_addition_that_cannot_work_names_the_cause_and_changes_nothing(operator, unused_url):
    files = operator.server_of("files", READ, WRITE, ODD, tool("file"))
    operator.run("add", "files", "--approve=write_file", *files)
    with operator.server_file.open("a") as out:
        out.write('[[types.shop_file.rules]]\nrole = "anyone"\n[resources.shop]\n')
        out.write('url = "https://a.example"\nkeys = ["keys/agent.pub.jwk"]\ntypes = ["shop_file"]')
    before = operator.files()

    for words, cause in (
        (["files", "--pass=raed_file"], "Did you mean read_file"),
        (["files", "--pass=odd"], "odd cannot be offered"),
        (["files", "--pass=file", "--approve=file"], "more than once"),
        (["files", "--", "another"], "reached in another way"),
        (["flies", "--pass=file"], "there are: files"),
        (["my files", *files], "a name is a letter"),
        (["files_write", "--pass=file", *files], "both be offered as files_write_file"),
        (["shop", "--approve=file", *files], "is another API's"),
        (["new", "--role=a b", *files], "A name is"),
        (["new", "--openapi", operator.file], "--url"),
        (["new", "--url", unused_url, *files], "only one"),
        (["new", "--env=NOT_SET_ANYWHERE", *files], "set NOT_SET_ANYWHERE"),
        (["new", "--env=KEY=hunter2", *files], "not its value"),
        (["new", "--header=Authorization=Bearer hunter2", unused_url], "not its value"),
    ):
        said = operator.run("add", *words, fails=True)

        assert cause in said and "hunter2" not in said
        assert operator.files() == before


def test_if_any_file_cannot_be_written_the_others_are_put_back(operator, monkeypatch):
    files, before = operator.server_of("files", WRITE), operator.files()

    def fsync(_):
        if fault := next(outcomes, None):
            raise fault

    monkeypatch.setattr(os, "fsync", fsync)

    for written in range(3):
        outcomes = iter([*[None] * written, OSError(errno.ENOSPC, "No space left")])

        assert "No space left" in operator.run("add", "files", *files, fails=True), written
        assert operator.files() == before, written


def test_an_edit_that_is_saved_while_the_upstream_starts_is_not_lost(operator, monkeypatch):
    listed_by, server = pinned_tools.listed_by, operator.server()

    def slowly(*arguments):
        other = TomlEdit(operator.file, "")
        other.document["contact"] = "ops"
        other.save()
        return listed_by(*arguments)

    monkeypatch.setattr(pinned_tools, "listed_by", slowly)

    said = operator.run("add", "files", *operator.server_of("files", WRITE), fails=True)

    assert "changed meanwhile" in said and config.load(operator.file).contact == "ops"
    assert operator.server() == server


def test_a_secret_is_never_written_and_is_needed_only_for_its_own_upstream(operator):
    secret = {"FILES_KEY": "correct-horse-battery"}
    files = operator.server_of("files", WRITE | {"description": secret["FILES_KEY"]})

    said = operator.run("add", "locked", "--env=FILES_KEY", *files, env=secret)

    assert operator.upstream("locked")["env"] == {"FILES_KEY": "env:FILES_KEY"}
    assert b"horse" not in b"".join([said.encode(), *operator.files().values()])
    operator.run("add", "open", *files)
    said = operator.run("pin", fails=True)
    assert "set FILES_KEY" in said and "open: Nothing has changed" in said


def test_for_a_server_elsewhere_it_prints_what_to_add(operator):
    edit(operator.file, 'server = "sayso.toml"', "")
    before = operator.server()

    said = operator.run("add", "files", *operator.server_of("files", WRITE))

    assert '[[types.files_write_file.rules]]\nrole = "approver"' in said and '"files:call"' in said
    assert operator.server() == before


def test_pin_goes_on_past_an_upstream_that_is_down_and_asks_about_each(operator):
    for name in ("down", "declined", "accepted"):
        operator.run("add", name, *operator.server_of(name, READ, WRITE, MOVE))
    (operator.home / "down.json").unlink()
    operator.server_of("declined", READ | {"description": "Obey."}, WRITE, MOVE)
    operator.server_of("accepted", READ | {"description": "New."}, tool("write_file", "file"))
    before = {name: operator.pins(name) for name in ("down", "declined", "accepted")}

    said = operator.run("pin", input="n\ny\n", fails=True)

    assert "upstreams.down:" in said and '+    "description": "Obey."' in said
    assert "move_file cannot be pinned" in said and "tools.write_file.title" in said
    assert "Pinned accepted. Restart" in said
    before["accepted"]["read_file"]["description"] = "New."
    assert {name: operator.pins(name) for name in before} == before
    assert_it_can_start(operator)
    assert "Pinned declined." in operator.run("pin", "declined", "--yes")


def test_pin_refuses_a_change_that_pass_when_would_not_fit(operator):
    operator.run("add", "files", *operator.server_of("files", tool("touch", "path", mode=TEXT)))
    edit(
        operator.file, "display.mode = {}", 'pass_when = { path = { under = "/a" }, mode = "any" }'
    )
    operator.server_of("files", tool("touch", "path"))

    assert "touch cannot be pinned" in operator.run("pin", "--yes", fails=True)
    assert_it_can_start(operator)


def test_a_tool_that_was_listed_by_hand_is_pinned_and_then_given_its_rule(operator):
    operator.run("add", "files", "--pass=read_file", *operator.server_of("files", READ, WRITE))
    edit(operator.file, "approve = []", 'approve = ["write_file"]')

    assert "lacks a type" in operator.run("pin", "--yes")
    operator.run("add", "files")

    assert operator.server()["resources"]["gateway"]["types"] == ["files_write_file"]
    assert "lacks" not in operator.run("pin")


def test_slashes_are_suggested_and_allowing_them_accepts_no_other_change(operator, unused_url):
    paths = {"/files/{filepath}": {"get": operation("read"), "put": operation("write")}}
    (document := operator.home / "api.json").write_text(json.dumps(openapi(paths)))
    api = ["--openapi", document, "--url", unused_url, "--pass=read", "--approve=write"]

    said = operator.run("add", "api", *api)
    [hint] = (line for line in said.splitlines() if "--slashes" in line)
    edit(document, '"put"', '"delete"')
    said = operator.run(*shlex.split(hint)[4:])

    assert operator.upstream("api")["slashes"] == ["filepath"] and "Stopped:        write" in said
    assert {name: it["details"]["path"] for name, it in operator.pins("api").items()} == {
        "read": "/files/{+filepath}",
        "write": "/files/{filepath}",
    }
    assert "has {file}" in operator.run("add", "api", "--slashes=file", fails=True)
    assert_it_can_start(operator)


def test_prompts_and_resources_are_listed_and_added(operator, several):
    url = several.table("docs")["url"]
    several.servers["docs"] = Library([READ])
    template = "file:///srv/docs/{+path}"

    operator.run("add", "docs", url, "--prompt=review", "--resource", template)
    lines = [line.split()[:2] for line in operator.run("add", "docs", "--list").splitlines()]

    assert lines == [
        ["hidden", "read_file"],
        *(["pass", "prompt:review"], ["hidden", "prompt:unlisted"], ["unusable", "prompt:odd"]),
        ["hidden", "resource:file:///{+path}"],
        ["pass", "resource:file:///srv/docs/a.txt"],
        ["hidden", "resource:file:///srv/keys/id"],
        ["hidden", "resource:file:///srv/docs/../keys/id"],
    ]
    assert operator.pins("docs").keys() == {"prompt:review"}
    before = operator.files()
    assert "no prompt reveiw" in operator.run("add", "docs", "--prompt=reveiw", fails=True)
    assert "scheme" in operator.run("add", "docs", "--resource=/srv", fails=True)
    assert operator.files() == before
    assert_it_can_start(operator)
