"""The edges of an HTTP request: its limits, mixed values, and paths that overlap."""

from urllib.parse import parse_qsl

import pytest

from sayso.gateway.upstreams.openapi import request
from sayso.gateway.upstreams.openapi.endpoint import URLENCODED, Endpoint
from sayso.guard import Refuse
from tests.gateway.http_api import listed, openapi, operation, parameter
from tests.gateway.test_openapi_requests import BASE, built


def tool_for(path, *parameters, others=(), **use):
    paths = {each: {"get": operation(each)} for each in others}
    return listed(openapi(paths | {path: {"get": operation("it", *parameters)}}), **use)


def request_of(listing, **arguments):
    endpoint = Endpoint.model_validate(listing.operations["it"].details)
    return request.build(BASE, endpoint, arguments, {})


@pytest.mark.parametrize(
    ("argument", "most"),
    [("owner", 1024), ("X-Note", 8000), ("q", 8000 - len(f"{BASE}/repos/ada/files/a?q="))],
)
def test_a_value_may_fill_its_limit(argument, most):
    built("put", **{argument: "a" * most})

    with pytest.raises(Refuse, match=r"1024|8000"):
        built("put", **{argument: "a" * (most + 1)})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"csv": ["a", "b,c"]}, "between them"),
        *(({"deep": {name: 1}}, "brackets") for name in ("", "a[", "a]")),
        *(({"csv": ["a", inner]}, "nesting") for inner in (["b"], {})),
    ],
)
def test_one_item_that_the_api_would_misread_refuses_the_call(arguments, cause):
    with pytest.raises(Refuse, match=cause):
        built("put", **arguments)


def test_an_unclosed_bracket_does_not_disguise_a_credential():
    with pytest.raises(Refuse, match="not an agent's to set"):
        built("form", body={"api[key": "x"})  # which PHP reads as api_key


def test_a_form_sends_a_mixed_list_as_json():
    form = built("form", body={"to": ["a", {"b": 1}]})

    assert parse_qsl(form.read().decode()) == [("to", '["a", {"b": 1}]')]


def test_a_parameter_is_written_as_json_only_if_its_media_type_is():
    as_text = {"name": "q", "in": "query", "content": {"text/plain": {}}}

    assert request_of(tool_for("/a", as_text), q="b").url.query == b"q=b"


def test_a_parameter_named_body_is_not_sent_as_one():
    sent = request_of(tool_for("/a", parameter("body", "query")), body="b")

    assert (sent.url.query, sent.read()) == (b"body=b", b"")


@pytest.mark.parametrize(
    ("path", "other", "arguments"),
    [
        ("/files/{rest}", "/files/a/lock", {"rest": "a/lock"}),
        ("/{one}/a/b", "/admin/{rest}", {"one": "admin"}),
        ("/{one}/a", "/admin/{rest}", {"one": "admin"}),
        ("/users/{one}", "/users/me", {"one": "me"}),
    ],
)
def test_no_value_spells_another_operations_path(path, other, arguments):
    with pytest.raises(Refuse, match="another operation"):
        request_of(tool_for(path, others=[other], slashes=["rest"]), **arguments)


def test_the_operators_cookie_supplies_only_a_cookie():
    def is_offered(name, place):
        needed = parameter(name, place, required=True)
        return "it" in tool_for("/a", needed, our_headers=["Cookie"]).operations

    assert is_offered("sid", "cookie") and not is_offered("api_key", "query")


def test_an_operation_with_a_header_that_http_cannot_carry_is_not_offered():
    assert not tool_for("/a", parameter("X-Note: a\r\nHost", "header")).operations


def test_an_exploded_object_in_a_form_cannot_set_the_fields_beside_it():
    body = {"properties": {"draft": {}, "meta": {"properties": {"tag": {}, "draft": {}}}}}
    encoding = {"meta": {"style": "form", "explode": True}}
    posting = operation("it", body=body, media=URLENCODED, encoding=encoding)
    listing = listed(openapi({"/posts": {"post": posting}}))

    form = request_of(listing, body={"draft": True, "meta": {"tag": "a"}})

    assert form.read() == b"draft=true&tag=a"
    for name in ("draft", "owner"):
        with pytest.raises(Refuse, match="that it may have: tag"):
            request_of(listing, body={"draft": True, "meta": {name: "x"}})
