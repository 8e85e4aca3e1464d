"""What a person is shown of a function's arguments, and what is refused before anyone is asked."""

import json
from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs

import httpx
import pytest
from pydantic import BaseModel, Field, SecretStr

from sayso import ConfigError, Money
from sayso.agent import Agent, AgentError, NotRun
from sayso.formats.jose import from_base64url
from sayso.formats.keys import SigningKey


class Colour(Enum):
    RED = "red"


class Priority(IntEnum):
    HIGH = 3


class Patch(BaseModel):
    name: str | None = None
    audit: bool = Field(default=True, exclude=True)


class Login(BaseModel):
    password: SecretStr


class Private(BaseModel):
    _token: str = "t"


@dataclass
class Line:
    sku: str


@dataclass
class Mailer:
    api_key: str = field(repr=False)


class Point(NamedTuple):
    x: int


class Payment(BaseModel, extra="allow"):
    pay_to: str = Field(alias="payTo")


@dataclass
class Lines(list):
    order: str


class Text(str):
    pass


@pytest.fixture
def stated():
    return []


@pytest.fixture
def agent(stated):
    def refuse(request):
        [entry] = json.loads(parse_qs(request.content.decode())["authorization_details"][0])
        stated.append(json.loads(from_base64url(entry["statement"])))
        return httpx.Response(403, json={"error": "access_denied", "reason": "policy"})

    with httpx.Client(transport=httpx.MockTransport(refuse)) as http:
        key = SigningKey.generate().private_jwk
        yield Agent(issuer="https://approve.example", client_id="c", key=key, http_client=http)


def use(value, *more, **options): ...


def line_with_more():
    line = Line("a")
    line.discount = 5
    return line


def cycle():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Decimal("1.50"), "1.50"),
        (Decimal("1e6"), "1000000"),
        (Money.parse("12.50 EUR"), {"amount": "12.50", "currency": "EUR"}),
        ({"amount": 1.5, "currency": "EUR"}, {"amount": {"$json": "1.5"}, "currency": "EUR"}),
        (2**60, {"$json": "1152921504606846976"}),
        ("a\0", {"$json": '"a\\u0000"'}),
        (date(2027, 1, 2), "2027-01-02"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00+00:00"),
        ((Colour.RED, Priority.HIGH), ["red", "HIGH"]),
        (PurePosixPath("/srv/../a"), "/srv/../a"),
        ({"b", "a"}, ["a", "b"]),
        ([Line("a"), Point(1)], [{"class": "Line", "sku": "a"}, {"class": "Point", "x": 1}]),
        (Patch(name=None), {"class": "Patch", "name": None, "audit": True, "not set": ["audit"]}),
    ],
)
def test_a_value_is_shown_whole(agent, stated, value, shown):
    with pytest.raises(NotRun):
        agent.requires_approval("t", title="Use {value}")(use)(value, 1, force=True)

    rest = {"more": [1], "options": {"force": True}, "function called": "use"}
    assert stated[0]["terms"] == {"value": shown, **rest}


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [
        (object(), ConfigError, "value is of the type object, .* name it in `unshown`"),
        ([b"x"], ConfigError, r"value\[0\] is of the type bytes"),
        (Text("x"), ConfigError, "of the type Text"),
        (iter([1]), ConfigError, "list_iterator"),
        ({1: "a"}, ConfigError, "a key that is not a str"),
        (Login(password="x"), ConfigError, "value.password is of the type SecretStr"),
        (Private(), ConfigError, "keeps _token to itself"),
        (Mailer("k"), ConfigError, "keeps api_key to itself"),
        (line_with_more(), ConfigError, "keeps discount to itself"),
        (Lines("o-1"), ConfigError, "of the type Lines"),
        (OrderedDict(backup=1, drop=2), ConfigError, "of the type OrderedDict"),
        (Payment(payTo="eve", pay_to="ana"), AgentError, "extra field named 'pay_to'"),
        (float("nan"), AgentError, "not a finite number"),
        (cycle(), AgentError, "levels deep"),
        pytest.param("x" * 2**20, AgentError, "larger than", id="large"),
    ],
)
def test_what_cannot_be_shown_exactly_is_refused_unasked(agent, stated, value, error, cause):
    with pytest.raises(error, match=cause):
        agent.requires_approval("t", title="Use")(use)(value)

    assert stated == []


def rows():
    yield 1


async def async_rows():
    yield 1


async def tell(_): ...


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (use, {"title": "Use {valeu}"}, "did you mean value"),
        (use, {"title": "Use {value}", "unshown": ["value"]}, "has no value"),
        (use, {"unshown": ["nothing"]}, "no parameter nothing"),
        (use, {"display": {"nothing": {}}}, "no parameter nothing"),
        (use, {"display": {"value": {"kind": "poem"}}}, "display: value.kind"),
        (use, {"on_waiting": tell}, "cannot be async"),
        (rows, {}, "is a generator"),
        (async_rows, {}, "is a generator"),
        (staticmethod(use), {}, "directly above a `def`"),
    ],
)
def test_a_mistake_shows_when_the_function_is_defined(agent, function, options, cause):
    with pytest.raises(ConfigError, match=cause):
        agent.requires_approval("t", **{"title": "Use", **options})(function)
