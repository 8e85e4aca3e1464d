"""Both forms of gateway.toml, the names of tools, and the file of pins."""

import json
import re
import tomllib

import pytest

from sayso import ConfigError
from sayso.gateway import config, pinned_tools
from sayso.gateway.upstreams.interface import Operation

TOP = 'issuer = "http://localhost:1"\nurl = "http://localhost:2"\n'
LONG = "hosting_v3_rest_api_delete_projects_project_environments_environment_name_"


def load(text, folder):
    return config.check(tomllib.loads(TOP + text), folder / "gateway.toml")


def test_both_forms_stand_in_one_file_and_only_the_new_one_has_prefixes(tmp_path):
    text = """name = "old.one"
        approve = ["files.write"]
        summaries = { "files.write" = ["path"] }
        upstream = { command = ["x"] }
        upstreams.git = { command = ["y"], pass = ["2nd/log"], timeout = "20m" }"""

    old, git = load(text, tmp_path).upstreams.values()

    assert (old.offered_as, old.scope, old.timeout) == (
        {"files.write": "files_write"},
        "old.one:call",
        30,
    )
    assert old.settings_of("files.write").summary == ["path"]
    assert (git.offered_as, git.scope, git.timeout) == (
        {"2nd/log": "git_2nd_log"},
        "git:call",
        1200,
    )
    assert load("", tmp_path).upstreams == {}


def test_long_names_stay_apart_and_one_that_was_cut_keeps_its_name(tmp_path):
    alike = [
        LONG + "secrets",
        LONG + "variables",
        f"{'a' * 40}1{'a' * 40}",
        f"{'a' * 40}2{'a' * 40}",
    ]
    listed = json.dumps([*alike, "z" * 70])
    text = f"""pass = {listed}
        upstream.command = ["x"]
        upstreams.new = {{ command = ["x"], pass = {listed} }}"""

    old, new = (each.offered_as for each in load(text, tmp_path).upstreams.values())

    names = {*old.values(), *new.values()}
    assert len(names) == 10 and all(re.fullmatch(r"\w{64}", each) for each in names)
    assert old["z" * 70] == "z" * 64
    assert re.fullmatch(r"new_hosting\w+_secrets", new[LONG + "secrets"])


API = 'openapi = "a.json", url = "https://a.example"'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'upstreams.a = { command = ["x"], pass = ["b_c"] }\n'
            'upstreams.a_b = { command = ["x"], approve = ["c"] }',
            "b_c of upstreams.a and c of upstreams.a_b would both be offered as a_b_c",
        ),
        ('upstreams.a = { command = ["x"], pass = ["b.c", "b/c"] }', "both be offered as a_b_c"),
        ('upstreams.a = { command = ["x"], pass = ["b"], approve = ["b"] }', "more than once"),
        ('upstreams.a = { command = ["x"], prompts = ["b.c", "b/c"] }', "as sayso_prompt_a_b_c"),
        ('upstreams.sayso.command = ["x"]', "kept for Sayso's own"),
        ('upstreams."a b".command = ["x"]', "a name is a letter"),
        ('upstreams."".command = ["x"]', "a name is a letter"),
        ('pass = ["b"]\nupstreams.a.command = ["x"]', "inside their [upstreams.NAME]"),
        ('name = "a"\nupstream.command = ["x"]\nupstreams.a.command = ["x"]', "that name already"),
        ('upstreams.a = { command = ["x"], tools.b.title = "B" }', "tools.b: that tool is not"),
        ('upstreams.a = { command = ["x"], promts = [] }', "did you mean prompts?"),
        ('upstreams.a = { command = ["x"], timeout = "2d" }', "timeout is at most 24h"),
        ('upstreams.a = { command = ["x"], not_secret = ["B"] }', "B is not in env or headers"),
        ('upstreams.a = { command = ["x"], openapi = "a.json" }', "give the API's url"),
        ('upstreams.a = { command = ["x"], idempotency_header = "K" }', "goes with openapi"),
        (f'upstreams.a = {{ {API}, prompts = ["p"] }}', "go with an MCP server"),
        (f'upstreams.a = {{ {API}, headers.K = "env:NOT_SET" }}', "a.headers.K: set NOT_SET"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        load(text, tmp_path)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("/srv/docs", "scheme"), ("{+any}", "scheme"), ("a://{b", "template"), ("a://b/*", "{+path}")],
)
def test_a_resource_that_is_no_uri_or_template_is_refused(tmp_path, entry, cause):
    with pytest.raises(ConfigError, match=f"resources.*{re.escape(cause)}"):
        load(f'upstreams.a = {{ command = ["x"], resources = ["{entry}"] }}', tmp_path)


def test_pins_keep_format_1_until_there_is_a_named_upstream(tmp_path):
    single = 'name = "old"\npass = ["b"]\nupstream.command = ["x"]\n'
    both = load(single + 'upstreams.a = { command = ["x"], pass = ["b"] }', tmp_path)
    written = {"name": "b", "description": None, "input_schema": {}}
    old, new = Operation(**written), Operation(**written, details={"method": "GET"})

    pinned_tools.save(load(single, tmp_path), {"old": {"b": old}})

    assert json.loads(both.pins.read_text()) == {"format": 1, "tools": {"b": written}}
    with pytest.raises(ConfigError, match=r"upstreams\.a: b is not pinned"):
        pinned_tools.load(both)
    pinned_tools.save(both, pinned_tools.read(both) | {"a": {"b": new}})
    assert pinned_tools.load(both) == {"old": {"b": old}, "a": {"b": new}}
    both.pins.write_text('{"format": 2, "upstreams": {"a": {"tools": {"b": 1}}}}')
    with pytest.raises(ConfigError, match="does not hold pins"):
        pinned_tools.load(both)
