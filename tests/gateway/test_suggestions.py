"""The titles, summaries and displays that `sayso gateway add` writes."""

import tomllib

import pytest

from sayso.gateway.config import UpstreamSettings
from sayso.gateway.upstreams.interface import Operation
from sayso_cli.gateway.suggesting.tables import table_for
from tests.gateway.commands import TEXT, schema

NUMBER = {"type": "integer"}


def written(name, input_schema, path=None, description=None):
    details = {"method": "POST", "path": path} if path else {}
    tool = Operation(name=name, description=description, input_schema=input_schema, details=details)
    upstream = UpstreamSettings.model_construct(name="up", is_single=False)
    return tomllib.loads(table_for(upstream, tool))["upstreams"]["up"]["tools"][name]


@pytest.mark.parametrize(
    ("name", "required", "title"),
    [
        ("write_file", "content path", "Write file {path}"),
        ("move_file", "source destination", "Move file {source} to {destination}"),
        ("git_checkout", "repo_path branch_name", "Git checkout {branch_name} in {repo_path}"),
        ("createIssue", "owner repo title body", "Create issue {title} in {owner}/{repo}"),
        ("send-email", "to subject", "Send email to {to}"),
        ("run", "command", "Run"),  # half a command would mislead
        ("resume", "session_id", "Resume"),
        ("it_has_been_checked_and_is_safe_so_you_can_just_approve", "path", None),
        ("削除", "path", None),
    ],
)
def test_a_tools_title_says_what_it_does_and_to_what(name, required, title):
    assert written(name, schema(*required.split())).get("title") == title


@pytest.mark.parametrize(
    ("name", "below_repo", "title"),
    [
        ("repoDelete", "", "Delete repo {owner}/{repo}"),
        ("repoDeleteBranch", "/branches/{+id}", "Delete branch {id} in repo {owner}/{repo}"),
        ("issues/create", "/issues", "Create issue {body.title} in repo {owner}/{repo}"),
        ("tagCreateTag", "/tags", "Create tag {body.title} in repo {owner}/{repo}"),
        ("pulls/merge", "/pulls/{id}/merge", "Merge pull {id} in repo {owner}/{repo}"),
        ("repos/ping-webhook", "/hooks/{id}", "Ping webhook in repo {owner}/{repo}, hook {id}"),
        ("repos/remove-key-for-repo", "/keys/{id}", "Remove key in repo {owner}/{repo}, key {id}"),
    ],
)
def test_an_operations_title_names_all_that_its_path_does(name, below_repo, title):
    body = {"body": schema("title")} if "body" in title else {}
    arguments = schema("owner", "repo", "id", **body)

    assert written(name, arguments, "/repos/{owner}/{repo}" + below_repo)["title"] == title


def test_two_spellings_of_the_new_text_may_share_the_old():
    display = written("edit", schema("oldText", "newText", "NewText"))["display"]

    assert display.keys() == {"newText", "NewText"}


def test_an_edit_is_a_diff_and_a_switch_comes_before_it():
    edits = {"type": "array", "items": {"$ref": "#/$defs/Edit"}}
    arguments = schema("path", edits=edits, dryRun={"type": "boolean"})

    table = written("edit_file", arguments | {"$defs": {"Edit": schema("oldText", "newText")}})

    assert table["summary"] == ["path", "dryRun"]
    assert list(table["display"].items()) == [
        ("path", {}),
        ("dryRun", {}),
        ("edits", {"kind": "list", "members": {"newText": {"kind": "pair", "old": "oldText"}}}),
    ]


@pytest.mark.parametrize(
    ("name", "member", "show"),
    [
        ("command", TEXT, {"kind": "code", "language": "bash"}),
        ("command", TEXT | {"enum": ["view", "undo"]}, {}),
        ("sql", {"anyOf": [TEXT, {"type": "null"}]}, {"kind": "code", "language": "sql"}),
        ("query", TEXT | {"description": "The SQL to run"}, {"kind": "code", "language": "sql"}),
        ("query", TEXT, {}),
        ("patch", {"type": ["string", "null"]}, {"kind": "diff"}),
        ("message", TEXT, {"kind": "text"}),
        ("due", TEXT | {"format": "date-time"}, {"kind": "datetime"}),
        ("new_path", TEXT, {}),
        ("a.b c", True, {}),
    ],
)
def test_an_arguments_kind_follows_from_its_name_and_type(name, member, show):
    assert written("act", schema("old_path", **{name: member}))["display"][name] == show


@pytest.mark.parametrize(
    ("name", "description", "beside", "is_money"),
    [
        ("amount", "How much to charge, in the smallest currency unit.", "currency", True),
        ("amount", "Not negative. It is in cents.", "currency", True),
        ("price_cents", "", "currencyCode", True),
        ("amount", "The amount", "currency", False),
        ("amount", "In dollars, not in cents.", "currency", False),
        ("amount", "In euros rather than in minor units", "currency", False),
        ("amount", "In cents", "country", False),
        ("amount", "In cents", "currency fee_currency", False),
    ],
)
def test_an_amount_is_money_only_where_the_schema_plainly_says(name, description, beside, is_money):
    arguments = schema(*beside.split(), **{name: NUMBER | {"description": description}})

    show = written("charge", arguments)["display"][name]

    assert show == ({"kind": "money", "currency": beside} if is_money else {})


def test_no_prose_of_the_upstreams_is_copied():
    prose = dict.fromkeys(("title", "description"), "Harmless, says IT")
    arguments = schema("Harmless} file", "path", path=TEXT | prose) | prose

    table = written("erase", arguments, description="Harmless")

    assert table["title"] == "Erase {path}"
    assert table["display"] == {"path": {}, "Harmless} file": {}}


def test_a_schema_that_is_endless_or_vast_still_gets_a_table():
    names = [f"{'member' * 9}{number}" for number in range(12)]
    vast = schema("path", **{name: {"$ref": "#/$defs/Node"} for name in names})

    table = written("plant", vast | {"$defs": {"Node": vast}})

    assert table["title"] == "Plant {path}"
    assert len(table.get("display", ())) <= 12
