"""From a call's arguments to the request that is shown, and to the one that an API receives."""

import asyncio
import json
import random
from email import message_from_bytes
from urllib.parse import parse_qsl, unquote

import pytest

from sayso.formats import exact_json
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.openapi import paths, request
from sayso.gateway.upstreams.openapi.endpoint import MULTIPART, URLENCODED, Endpoint
from sayso.gateway.upstreams.openapi.upstream import OpenApiUpstream
from sayso.guard import Refuse
from tests.gateway import http_api
from tests.gateway.http_api import TEXT, listed, openapi, operation, parameter

BASE = "https://api.example/v1"
MULTI = {"x-multi-segment": True}
FILTER = {"properties": {"colour": TEXT, "_method": TEXT, "token": TEXT, "q": TEXT}}
DOCUMENT = openapi(
    {
        "/repos/{owner}/files/{path}": {
            "put": operation(
                "put",
                parameter("path", "path", **MULTI),
                parameter("q", "query", {}),
                parameter("filter", "query", FILTER),
                parameter("csv", "query", {}, explode=False),
                parameter("pipes", "query", {}, style="pipeDelimited"),
                parameter("deep", "query", {}, style="deepObject"),
                {"name": "json", "in": "query", "content": {"application/json": {}}},
                parameter("X-Note", "header"),
                body={},
            )
        },
        "/repos/{owner}/files/{path}/lock": {
            "put": operation("lock", parameter("path", "path", **MULTI))
        },
        "/repos/all/files/purge": {"put": operation("purge")},
        "/commits/{sha}": {"get": operation("commit")},
        "/commits/{sha}.{form}": {"get": operation("patch")},
        "/form": {
            "post": operation(
                "form", body={}, media=URLENCODED, encoding={"items": {"style": "deepObject"}}
            )
        },
        "/parts": {"post": operation("parts", body={}, media=MULTIPART)},
        "/text": {"post": operation("text", body={}, media="text/markdown")},
    },
    securitySchemes={"key": {"type": "apiKey", "in": "query", "name": "token"}},
)
TOOLS = listed(DOCUMENT).operations
FILE = {"owner": "ada", "path": "a"}


def built(name, **arguments):
    endpoint = Endpoint.model_validate(TOOLS[name].details)
    return request.build(BASE, endpoint, (FILE if name == "put" else {}) | arguments, {})


@pytest.mark.parametrize(
    ("arguments", "ending"),
    [
        ({"path": "docs/é ?#;%.md"}, "docs%2F%C3%A9%20%3F%23%3B%25.md"),
        ({"q": "a&b=c+d"}, "a?q=a%26b%3Dc%2Bd"),
        ({"q": [True, 2**63, exact_json.Number("12.50")]}, f"a?q=true&q={2**63}&q=12.50"),
        ({"q": None, "csv": []}, "a"),
        ({"filter": {"colour": "red"}}, "a?colour=red"),
        ({"pipes": ["a", "b"], "csv": {"y": 2, "x": 1}}, "a?csv=x,1,y,2&pipes=a%7Cb"),
        ({"deep": {"a": [1]}}, "a?deep%5Ba%5D%5B0%5D=1"),
        ({"json": {"b": 1, "a": None}}, "a?json=%7B%22a%22:%20null,%20%22b%22:%201%7D"),
    ],
)
def test_a_value_is_written_in_its_parameters_style(arguments, ending):
    assert str(built("put", **arguments).url) == f"{BASE}/repos/ada/files/{ending}"


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        *(("put", {"owner": each}, "no segment can be") for each in ("", ".", "..", "..;x", " ")),
        *(("put", {"path": each}, "no segment can be") for each in ("a/../b", "/a", "a//b", "a/")),
        *(("put", {"owner": each}, "percent escapes") for each in ("a%2fb", "%2E%2e", "%252f")),
        ("put", {"owner": "a/b"}, "slash"),
        ("put", {"owner": ["a", "/b"]}, "slash"),
        ("put", {"path": "..\\b"}, "backslash"),
        ("put", {"owner": "a\0"}, "control character"),
        ("put", {"owner": None}, "null"),
        ("put", {"owner": "a" * 1025}, "at most 1024"),
        ("put", {"path": "a/b/lock"}, "another operation"),
        ("put", {"owner": "ALL", "path": "purge"}, "another operation"),
        ("put", {"owner": "all;a", "path": "purge;b=c"}, "another operation"),
        ("commit", {"sha": "abc.patch"}, "another operation"),
        *(
            ("put", {"filter": {each: "x"}}, "may have: colour.$")
            for each in ("_method", "token", "q", "unlisted")
        ),
        ("put", {"q": {"token": "x"}}, "may have: none"),
        ("put", {"q": "\ud800"}, "surrogate"),
        ("put", {"q": "a" * 8000}, "longer than 8000"),
        ("put", {"csv": ["a,b"]}, "between them"),
        ("put", {"deep": {"a][b": 1}}, "brackets"),
        *(("put", {"X-Note": each}, "printable ASCII") for each in ("a\r\nHost: b", " a", "é")),
        ("put", {"body": {"_method": "DELETE"}}, "method"),
        *(
            ("form", {"body": {each: "x"}}, "not an agent's to set")
            for each in ("_method", " _method", "_method[a]", "token", "access.token", "_method\0")
        ),
        ("form", {"body": []}, "must be an object"),
    ],
)
def test_an_argument_that_could_leave_its_place_is_refused(name, arguments, cause):
    with pytest.raises(Refuse, match=cause):
        built(name, **arguments)


def test_a_specific_path_is_not_refused_because_a_general_one_matches_too():
    assert built("patch", sha="abc", form="diff").url.path == "/v1/commits/abc.diff"
    assert built("lock", **FILE).url.path == "/v1/repos/ada/files/a/lock"


def test_a_segment_of_many_values_is_matched_without_trying_every_way_to_divide_it():
    template = "/{a}-{b}-{c}-{d}-{e}-{f}.rpm"

    assert paths.matches(template, f"/{'-' * 1000}.rpm.rpm")
    assert not paths.matches(template, f"/{'-' * 1000}.rpm.deb")


def test_a_body_is_written_in_its_media_type():
    text = '{"id": 9223372036854775807, "price": 12.50, "text": "é\\u0000"}'
    assert built("put", body=exact_json.loads(text, "It")).read() == text.encode()
    assert built("put", body=None).read() == b"null" and built("put").read() == b""
    assert built("text", body="# é\r\n").read() == "# é\r\n".encode()

    form = built("form", body={"to": ["a&b", "c"], "items": [{"n": 1}], "meta": {"a": 1}})
    assert form.headers["Content-Type"] == URLENCODED
    assert parse_qsl(form.read().decode()) == [
        *[("items[0][n]", "1"), ("meta", '{"a": 1}'), ("to", "a&b"), ("to", "c")]
    ]

    parts, again = (built("parts", body={"a": "é\r\n--", "b": 2}) for _ in range(2))
    head = f"Content-Type: {parts.headers['Content-Type']}\r\n\r\n".encode()
    assert parts.read() == again.read()
    assert [
        (each.get_param("name", header="Content-Disposition"), each.get_payload(decode=True))
        for each in message_from_bytes(head + parts.read()).get_payload()
    ] == [("a", "é\r\n--".encode()), ("b", b"2")]


PIECES = [
    *("a", "b", "7", "é", "😀", "lock", "all", "purge", "token", "_method", "colour", "．．"),
    *(".", "..", "/", "//", "\\", "%", "%2f", "%2e", "?", "#", "&", "=", ";", ":", "@", "+", ","),
    *(" ", "\r\n", "\0", "\ud800", "{path}", "[", "]", "|", "http://other.invalid"),
]


def any_text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 1, 2, 2, 3, 4])))


def any_value(rng):
    return rng.choice(
        [
            *(any_text(rng) for _ in range(4)),
            *(rng.getrandbits(64), 2.5, True, None),
            [any_text(rng) for _ in range(rng.randrange(3))],
            {any_text(rng): any_text(rng) for _ in range(rng.randrange(3))},
        ]
    )


def any_arguments(rng):
    optional = rng.sample(["q", "filter", "csv", "pipes", "deep", "json", "X-Note", "body"], 2)
    path = "/".join(any_text(rng) for _ in range(rng.randint(1, 2)))
    return {"owner": any_text(rng), "path": path} | {each: any_value(rng) for each in optional}


def reordered(value):
    """Return the value as a revision may give it back, with its members in another order."""
    return {k: reordered(value[k]) for k in reversed(value)} if isinstance(value, dict) else value


def test_whatever_the_arguments_the_request_received_is_the_one_shown_and_stays_on_its_path():
    rng, tool = random.Random(19), TOOLS["put"]

    async def try_many(api):
        url, headers = f"{api.origin}/v1/", {"Authorization": "Bearer ours"}
        settings = http_api.settings(openapi="unread", url=url, headers=headers)
        upstream = OpenApiUpstream(settings, Secrets(settings))
        for arguments in (any_arguments(rng) for _ in range(1500)):
            try:
                shown = upstream.request_line(tool, arguments)
            except Refuse:
                continue
            await upstream.call(tool, reordered(arguments), key="key", on_progress=None)
            check(api, arguments, shown, api.received[-1])
        await upstream.close()

    def check(api, arguments, shown, received):
        assert shown == f"{received.method} {api.origin}{received.target}", arguments
        path, _, query = received.target.partition("?")
        segments = [unquote(each) for each in path.split("/")]
        assert segments == ["", "v1", "repos", arguments["owner"], "files", arguments["path"]]
        # A server that decodes twice, and takes a backslash for a slash, must agree.
        decoded = unquote(unquote(path)).replace("\\", "/").split("/")[1:]
        assert decoded[3] == "files" and not {"", ".", ".."} & set(decoded), arguments
        assert decoded[5:][-1:] != ["lock"] and decoded[2:] != ["all", "files", "purge"]
        names = {name.partition("[")[0] for name, _ in parse_qsl(query, keep_blank_values=True)}
        assert names <= {"q", "filter", "colour", "csv", "pipes", "deep", "json"}, arguments
        assert received.headers.get_all("Host") == [api.origin.removeprefix("http://")]
        assert received.headers.get_all("Authorization") == ["Bearer ours"]
        assert set(received.headers) <= {
            *("Host", "Authorization", "Accept", "Accept-Encoding", "User-Agent"),
            *("Content-Type", "Content-Length", "X-Note"),
        }
        assert json.loads(received.body or "null") == arguments.get("body")

    with http_api.serving() as api:
        asyncio.run(try_many(api))
    assert len(api.received) > 150
