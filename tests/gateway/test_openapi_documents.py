"""From an OpenAPI or Swagger document to tools."""

import json

import pytest

from sayso import ConfigError
from sayso.formats.problems import Problem
from sayso.gateway import schemas
from sayso.gateway.upstreams.interface import UpstreamFailed
from sayso.gateway.upstreams.openapi import document, loading
from sayso.gateway.upstreams.openapi.operations import Use
from tests.gateway.http_api import TEXT, listed, openapi, operation, parameter

YAML = """\
openapi: 3.1.0
x-shared: &shared {in: query, required: false}
paths:
  /cafés/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer, maximum: 1e3, minimum: 010}}
    get:
      operationId: getCafe
      parameters:
        - <<: *shared
          name: on
          schema: {enum: [NO, yes, 2024-01-31, 12:30, =, true, ~], properties: {200: {}}}
"""
BILLIONS = "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def allows(tool, **arguments):
    try:
        schemas.reader(tool.input_schema).read(arguments)
    except Problem:
        return False
    return True


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_and_json_read_alike_however_they_were_saved(tmp_path, encoding):
    (as_yaml := tmp_path / "api.YML").write_text(YAML, encoding, newline="\r\n")
    contents = document.read(as_yaml).contents
    text = json.dumps(contents, ensure_ascii=False, indent="\t")
    (as_json := tmp_path / "api-docs").write_text(text, encoding, newline="\r\n")

    assert document.read(as_json).contents == contents
    tool = listed(contents).operations["getCafe"]
    assert tool.details["path"] == "/cafés/{id}"
    assert tool.input_schema["properties"] == {
        "id": {"type": "integer", "maximum": 1000, "minimum": 10},
        "on": {
            "enum": ["NO", "yes", "2024-01-31", "12:30", "=", True, None],
            "properties": {"200": {}},
        },
    }


@pytest.mark.parametrize(
    ("name", "raw", "cause"),
    [
        ("api.json", b"openapi: 3.0.0", "line 1, column 1.*end its name in .yaml"),
        ("api.json", b'{"a": "caf\xe9"}', "not UTF-8"),
        ("api.json", b"[" * 100_000, "nested too deeply"),
        ("api.json", b"[]", "no OpenAPI document"),
        ("api.json", b'{"openapi": "4.0.0", "paths": {}}', "version '4.0.0'"),
        ("api.yaml", b"", "no OpenAPI document"),
        ("api.yaml", b"a: 1\nb: caf\xe9\n", "Save it as UTF-8"),
        ("api.yaml", b"a: 1\n\tb: 2", "in line 2"),
        ("api.yaml", b"a: !!python/name:os.getcwd", "constructor.*in line 1"),
        ("api.yaml", b"a: &a {b: *a}", "recursive"),
        ("api.yaml", b"- " * 100_000, "nest"),
        ("api.yaml", BILLIONS.encode(), "aliases written out, it is larger than 64 MiB"),
        *(("api.yaml", it, "not fit its tag") for it in (b"!!bool a", b"!!map a", b"!!float ''")),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, raw, cause):
    (tmp_path / name).write_bytes(raw)
    with pytest.raises(ConfigError, match=cause):
        document.read(tmp_path / name)


def test_a_tools_schema_stands_alone_and_means_what_the_document_does():
    node = {
        "type": "object",
        "required": ["id", "name"],
        "additionalProperties": False,
        "example": {"$ref": "no reference"},
        "properties": {
            "id": ref("Id"),
            "name": {"type": "string", "nullable": True, "enum": ["a"], "required": True},
            "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
            "example": TEXT,
            "parent": {"allOf": [ref("Node")], "nullable": True},
            "pet": {"oneOf": [{"type": "object"}] * 2, "discriminator": {"propertyName": "kind"}},
        },
    }
    body = {"allOf": [ref("Node"), {"required": ["id"]}]}
    contents = openapi(
        {"/nodes": {"post": operation("add", body=body)}},
        schemas={"Node": node, "Id": {"readOnly": True}, "Unused": TEXT},
    )

    tool = listed(contents).operations["add"]

    assert tool.input_schema["$defs"].keys() == {"Node"}
    assert allows(tool, body={"name": None, "parent": {"name": "a", "parent": None}})
    assert allows(tool, body={"name": "a", "example": "x", "size": 1, "pet": {"kind": "cat"}})
    for wrong in ({"id": 1}, {"size": 0}, {"example": 1}, {"parent": {"name": "b"}}):
        assert not allows(tool, body={"name": "a", **wrong})
    assert not allows(tool, body={"name": "a"}, unlisted=1)


def test_each_argument_has_a_name_of_its_own_that_a_model_can_use():
    names = [("id", "query"), ("id", "header"), ("body", "query"), ("page[size]", "query")]
    put = operation(None, *(parameter(*each) for each in names), body={})

    tool = listed(openapi({"/a/{id}": {"put": put}})).operations["put_a_id"]

    assert tool.input_schema["required"] == ["path_id"]
    assert tool.input_schema["properties"].keys() == {
        *("path_id", "query_id", "header_id", "query_body", "page_size", "body")
    }


def test_what_the_gateway_sets_or_could_override_it_is_no_argument():
    headers = ["authorization", "Host", "X_Tenant", "Sudo", "X-HTTP-Method-Override", "If-Match"]
    in_query = ["_method", ".method", "access_token", "token[]", "TOKEN", "method"]
    get = operation(
        "get",
        *(parameter(name, "header", required=True) for name in [*headers, "X-Forwarded-Host"]),
        *(parameter(name, "query") for name in in_query),
        parameter("session", "cookie"),
    )
    keys = {
        "a": {"type": "apiKey", "in": "query", "name": "token"},
        "b": {"type": "apiKey", "in": "header", "name": "Sudo"},
    }

    found = listed(openapi({"/": {"get": get}}, securitySchemes=keys), ["X-Tenant"])

    assert found.operations["get"].input_schema["properties"].keys() == {"If-Match", "method"}


def test_an_operation_that_cannot_be_offered_says_why_and_spoils_no_other():
    upload = {"properties": {"file": {"type": "string", "format": "binary"}}}
    billions = TEXT
    for _ in range(30):
        billions = {"allOf": [billions, billions]}
    odd = {
        "nothing outside the document": {"body": {"$ref": "other.yaml#/Pet"}},
        "not in the document": {"body": ref("Missing")},
        "in a circle": {"body": {"items": ref("Loop")}},
        "uploads a file": {"body": upload, "media": "multipart/form-data"},
        "application/xml": {"body": {}, "media": "application/xml"},
        "more than 10000 schemas": {"body": billions},
        "server of its own": {"servers": [{"url": "https://uploads.example"}]},
        "style matrix": {"parameters": [parameter("id", "path", style="matrix")]},
        "needs api_key in the query": {
            "parameters": [parameter("api_key", "query", required=True)]
        },
        "needs sid in the cookie": {"parameters": [parameter("sid", "cookie", required=True)]},
        "'in' is missing": {"parameters": [{"name": "a"}]},
        "wrong type": {"body": {"properties": 5}},
    }
    paths = {f"/{n}/{{id}}": {"post": operation(why, **odd[why])} for n, why in enumerate(odd)}
    paths["/twice"] = {"get": operation("Several"), "put": operation("Several")}
    for path in (".example/a", "/a/../b", "/a?b=c", "/%2e%2E/b"):
        paths[path] = {"get": operation(f"Its path, {path}, is not a plain")}
    paths["/good"] = {"get": operation("good", summary="Fine.", description="It works.")}

    found = listed(openapi(paths, schemas={"Loop": ref("Loop")}))

    assert [each.description for each in found.operations.values()] == ["Fine.\n\nIt works."]
    assert len(found.unusable) == len(paths) - 1
    for name, reason in found.unusable.items():
        assert name in reason


def test_swagger_2_gives_the_same_tools_as_openapi_3():
    tags, pet = {"type": "array", "items": TEXT}, {"properties": {"name": TEXT}}
    old_pet = {"properties": {"name": {**TEXT, "x-nullable": True}}}
    new_pet = {"properties": {"name": {**TEXT, "nullable": True}}}
    old_parameters = [
        {"name": "id", "in": "path", "required": True, "type": "integer"},
        {"name": "tags", "in": "query", **tags},
        {"name": "all", "in": "query", "collectionFormat": "multi", **tags},
        {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}},
    ]
    field = {"name": "name", "in": "formData", **TEXT}
    old = {
        "swagger": "2.0",
        "definitions": {"Pet": old_pet},
        "paths": {
            "/{id}": {"put": operation("put", *old_parameters)},
            "/form": {"post": operation("post", field)},
            "/file": {"post": operation("upload", field | {"type": "file"})},
        },
    }
    new_parameters = [
        parameter("id", "path", {"type": "integer"}),
        parameter("tags", "query", tags, explode=False),
        parameter("all", "query", tags),
    ]
    form = {"type": "object", **pet, "required": [], "additionalProperties": False}
    post = operation(
        "post",
        body=form,
        media="application/x-www-form-urlencoded",
        encoding={"name": {"explode": False}},
    )
    put = operation("put", *new_parameters, body=new_pet)

    converted = listed(old)

    assert converted.operations == (
        listed(openapi({"/{id}": {"put": put}, "/form": {"post": post}})).operations
    )
    assert "uploads a file" in converted.unusable["upload"]


@pytest.mark.parametrize("size", [1, loading.MAX_IN_PROCESS + 1])
def test_only_the_named_operations_are_kept_of_a_small_or_a_large_document(tmp_path, size):
    put = operation("b", parameter("X-Ours", "header"), parameter("é", "query"))
    contents = openapi({"/a": {"get": operation("a"), "put": put, "post": operation("c", {})}})
    (file := tmp_path / "api.json").write_text(json.dumps(contents))
    arguments = (file, size, Use("https://api.example", ["X-Ours"], []), {"b", "c"})

    found = loading.load(*arguments)

    assert found.operations == {"b": listed(contents, ["X-Ours"]).operations["b"]}
    assert found.unusable.keys() == {"c"}
    file.write_text("{")
    with pytest.raises(UpstreamFailed, match="not valid JSON"):
        loading.load(*arguments)
