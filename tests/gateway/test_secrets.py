"""An upstream's secrets appear in no answer, page, log or error, even if it echoes them."""

import base64
import json
import logging
import re
import textwrap

import pytest

from sayso.gateway import config
from sayso.gateway.secrets import Secrets
from sayso.gateway.upstreams.mcp.connection import MAX_QUOTED
from tests.gateway.several import TEXT, tool
from tests.support.hosts import text_of, wait_for

TOKEN = "tok/3n+0f=mine"
LONG = "n0t_a_real_key_0123456789"
PEM = f"-----BEGIN KEY-----\n{LONG}\n-----END KEY-----\n"
BASIC = base64.b64encode(b"ana:correct horse").decode()
API = {"url": "https://a.example/api/version1", "openapi": "a.json"}


def secrets_of(table, folder):
    top = {"issuer": "http://localhost:1", "url": "http://localhost:2"}
    loaded = config.check(top | {"upstreams": {"a": table}}, folder / "gateway.toml")
    return Secrets(loaded.upstreams["a"])


def with_header(value):
    return API | {"headers": {"Authorization": value}}


def with_variable(value, **keys):
    return {"command": ["x"], "env": {"NAME": value}, **keys}


@pytest.mark.parametrize(
    ("table", "echoes"),
    [
        (
            with_header(f"Bearer {TOKEN}"),
            [f"Bearer {TOKEN}", TOKEN, "tok%2F3n%2B0f%3Dmine", r"tok\/3n+0f=mine"],
        ),
        (
            with_header(f"Bearer {TOKEN}"),
            [
                *("tok%2f3n%2b0f%3dmine", "tok/3n%2B0f%3Dmine", "tok%252F3n%252B0f%253Dmine"),
                *(r"tok/3n\u002B0f\u003dmine", r"tok\\\/3n+0f=mine", "tok&#x2F;3n&#43;0f=mine"),
            ],
        ),
        (with_variable("rock & roll"), ["rock &amp; roll", "rock+%26+roll"]),
        (with_variable(json.dumps({"Authorization": f"Bearer {LONG}"})), [LONG]),
        (with_variable("open 🔑 sesame"), [r"open \\ud83d\\udd11 sesame"]),
        (with_variable(PEM), [LONG]),
        (with_variable(json.dumps({"private_key": PEM})), [LONG]),
        (with_header(f"Basic {BASIC}"), [BASIC, "ana:correct horse", "correct horse"]),
        (with_header(f"Basic {base64.b64encode(b'a short key:X').decode()}"), ["a short key"]),
        (with_header(f"Basic {base64.b64encode(f'{LONG}:api_token'.encode()).decode()}"), [LONG]),
        (with_header("theme=dark; session=0123456789"), ["0123456789"]),
        (with_variable("postgresql://ana:p%40ssw0rd!@db/x"), ["p%40ssw0rd!", "p@ssw0rd!"]),
        (with_variable('two\n"lines"\n'), ['two\n"lines"', r"two\n\"lines\"\n"]),
        ({"url": f"https://a.example/s/{'k' * 16}/mcp?key=abcdefgh"}, ["k" * 16, "abcdefgh"]),
    ],
)
def test_a_secret_is_hidden_whole_by_its_parts_and_as_it_is_escaped(tmp_path, table, echoes):
    secrets = secrets_of(table, tmp_path)

    for echo in echoes:
        assert secrets.hide([{echo: f"<{echo}>"}, 1]) == [{"[secret]": "<[secret]>"}, 1], echo


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (with_variable("true"), "true"),
        (with_variable("/srv/files", not_secret=["NAME"]), "/srv/files/a.txt"),
        (API, API["url"]),
        ({"url": "https://a.example/api/v1/mcp"}, "GET /api/v1/mcp"),
    ],
)
def test_what_is_no_secret_is_left(tmp_path, table, text):
    assert secrets_of(table, tmp_path).hide(text) == text


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_a_secret_is_hidden_in_base64_which_can_still_be_decoded(tmp_path, encode, before):
    secrets = secrets_of(with_variable(secret := f"{LONG}???~~~"), tmp_path)

    hidden = secrets.hide(encode(f"{before}KEY={secret}; and the rest".encode()).decode())

    text = base64.urlsafe_b64decode(hidden).decode()
    assert re.fullmatch(rf"{before}KEY=.{{0,2}}\[secret\]\**.{{0,2}}; and the rest", text)


@pytest.mark.parametrize(
    ("width", "line_end", "slash"), [(76, "\r\n", "/"), (64, "\n  ", "%2F"), (60, r"\n", r"\/")]
)
def test_a_secret_is_hidden_in_base64_wherever_a_line_ends(tmp_path, width, line_end, slash):
    secrets = secrets_of(with_variable(secret := "no secret???" * 2), tmp_path)

    for start in range(width):
        encoded = base64.b64encode(f"{' ' * start}{secret}.".encode()).decode()
        lines = line_end.join(textwrap.wrap(encoded, width)).replace("/", slash)

        hidden = secrets.hide(lines).replace(line_end, "").replace(slash, "/")

        assert re.fullmatch(rb" *.{0,2}\[secret\]\**.{0,2}\.", base64.b64decode(hidden)), start


def test_any_librarys_log_record_and_traceback_are_cleaned(tmp_path, caplog):
    with secrets_of(with_variable(TOKEN), tmp_path).hidden_in_logs():
        logging.getLogger("library").error("Sent %s", TOKEN, exc_info=ValueError(TOKEN))
        logging.getLogger("library").error("Sent %d", TOKEN)

    assert "Sent [secret]" in caplog.text and "ValueError: [secret]" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.slow
def test_an_upstream_that_echoes_its_token_shows_it_to_nobody(several, world):
    tools = tool("read", f"Signed in with {TOKEN}."), tool("write", text=TEXT)
    keys = {"pass": ["read"], "approve": ["write"], "headers": {"Authorization": f"Bearer {TOKEN}"}}
    other = several.table("b", tool("read"), **{"pass": ["read"]})
    host = several.start({"a": several.table("a", *tools, **keys), "b": other})
    several.servers["b"].says = f"The file has TOKEN={TOKEN}"
    server = several.servers["a"]
    server.says = f"You sent Bearer {TOKEN}, and {TOKEN} is fine."
    pending = several.approve(host.call("a_write", {"text": "hi"}))

    answers = [host.call("a_read", {}), host.call("b_read", {}), wait_for(host, "a_write", pending)]
    server.reply = {"error": {"code": -32000, "message": f"{TOKEN} has expired"}}
    answers.append(host.call("a_read", {}))
    cut_in_the_token = "." * (MAX_QUOTED - len("[secret]")) + TOKEN
    several.servers["b"].reply = {"error": {"code": -32602, "message": cut_in_the_token}}
    answers.append(host.call("b_read", {}))

    assert all("[secret]" in text_of(each) for each in answers)
    assert host.tools()["a_read"].description.startswith("Signed in with [secret].")
    kept = [each.read_bytes() for each in several.file.parent.glob("gateway.[dp]*")]
    seen = [json.dumps(each.model_dump(mode="json")) for each in answers]
    assert TOKEN not in str([kept, seen, several.page_of(pending), world.everything_stored()])
