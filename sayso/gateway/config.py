"""The gateway's configuration, gateway.toml."""

import os
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from sayso.formats import listed_uris, passed_context
from sayso.formats.display import Shows
from sayso.formats.revision import Title
from sayso.gateway import names
from sayso.gateway.pass_when import PassWhen
from sayso.settings import (
    Address,
    DatabaseUrl,
    Duration,
    Label,
    Link,
    PublicUrl,
    Section,
    read_toml,
    resolve_env,
    resolve_path,
    validated,
)

MAX_UPSTREAM_NAME = 32
MAX_TIMEOUT = 24 * 3600  # seconds


def _upstream_name(name: str) -> str:
    is_plain = name.isascii() and name.replace("-", "").replace("_", "").isalnum()
    if not (is_plain and name[0].isalpha() and len(name) <= MAX_UPSTREAM_NAME):
        raise ValueError(
            f"a name is a letter, and then up to {MAX_UPSTREAM_NAME - 1} letters, digits, - and _"
        )
    if name.partition("_")[0] == "sayso":
        raise ValueError("names that start with sayso_ are kept for Sayso's own tools")
    return name


def _timeout(seconds: int) -> int:
    if seconds > MAX_TIMEOUT:
        raise ValueError(f"a timeout is at most {MAX_TIMEOUT // 3600}h")
    return seconds


File = Annotated[Path, PlainValidator(resolve_path)]
Secret = Annotated[str, AfterValidator(resolve_env)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]  # RFC 9110 §5.1
Timeout = Annotated[Duration, AfterValidator(_timeout)]
UpstreamName = Annotated[str, AfterValidator(_upstream_name)]


class ToolSettings(Section):
    """`[upstreams.NAME.tools.TOOL]`: how a call that needs approval is shown and judged."""

    title: Title | None = None
    summary: list[str] = []
    display: Shows = {}
    pass_when: PassWhen | None = None


class ConnectionTable(Section):
    """How an upstream is reached. These are all the keys of `[upstream]`."""

    command: Annotated[list[str], Field(min_length=1)] | None = None
    directory: Annotated[File, Field(validate_default=True, default=".")]
    env: Annotated[dict[str, Secret], Field(repr=False)] = {}
    url: Annotated[Link | None, Field(repr=False)] = None
    headers: Annotated[dict[str, Secret], Field(repr=False)] = {}
    not_secret: list[str] = []
    timeout: Timeout = 30

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command or url")
        if (self.env and self.url) or (self.headers and self.command):
            raise ValueError("env goes with command, and headers with url")
        if unknown := set(self.not_secret) - {"url", *self.env, *self.headers}:
            raise ValueError(f"not_secret: {min(unknown)} is not in env or headers")
        return self


class UpstreamTable(ConnectionTable):
    """`[upstreams.NAME]`: an HTTP API if it has `openapi`, and otherwise an MCP server."""

    timeout: Timeout = 600  # for a call. A listing has a shorter limit.
    openapi: File | None = None
    idempotency_header: HeaderName | None = None
    slashes: list[str] = []
    passed: list[str] = Field([], alias="pass")
    approve: list[str] = []
    resources: list[Annotated[str, AfterValidator(listed_uris.checked)]] = []
    prompts: list[str] = []
    tools: dict[str, ToolSettings] = {}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.openapi and (self.url is None or "?" in self.url or "#" in self.url):
            raise ValueError("with openapi, give the API's url, with no query or fragment")
        if self.openapi and (self.resources or self.prompts):
            raise ValueError("resources and prompts go with an MCP server, and not with openapi")
        if (self.idempotency_header or self.slashes) and not self.openapi:
            key = "slashes" if self.slashes else "idempotency_header"
            raise ValueError(f"{key} goes with openapi")
        return self

    @model_validator(mode="after")
    def _check_tools(self) -> Self:
        for tool, settings in self.tools.items():
            if tool not in self.approve and (settings.pass_when or tool not in self.passed):
                raise ValueError(f"tools.{tool}: that tool is not listed in approve")
        return self


class UpstreamSettings(UpstreamTable):
    """One upstream, from either form of the file."""

    name: str
    is_single: bool  # it is written as `[upstream]`, and keeps the first release's names and terms

    @property
    def key(self) -> str:
        """Where the file has it, for messages."""
        return "upstream" if self.is_single else f"upstreams.{self.name}"

    @property
    def scope(self) -> str:
        return f"{self.name}:call"

    @property
    def listed(self) -> list[str]:
        return [*self.passed, *self.approve]

    @property
    def pinned(self) -> list[str]:
        """The operations that are pinned: the listed tools, and then the prompts."""
        return [*self.listed, *self.prompts_offered_as]

    @property
    def offered_as(self) -> dict[str, str]:
        """The name under which each listed tool is offered, which is also its type."""
        if self.is_single:
            return names.unprefixed(self.listed)
        return names.prefixed(self.name, self.listed)

    @property
    def prompts_offered_as(self) -> dict[str, str]:
        """The name of the tool that stands for each listed prompt, by the name of its pin."""
        offered = names.prefixed(passed_context.PROMPT + self.name, self.prompts)
        return {names.PROMPT + prompt: name for prompt, name in offered.items()}

    def settings_of(self, tool: str) -> ToolSettings:
        return self.tools.get(tool) or ToolSettings()


class ExecutorSettings(Section):
    """`[executor]`: the client that the gateway runs as the executor of its connectors."""

    client_id: Label
    key: File


class Config(Section):
    name: Label = "gateway"
    issuer: PublicUrl
    url: PublicUrl
    listen: Address | None = None
    key: Annotated[File, Field(validate_default=True, default="keys/gateway.jwk")]
    database: DatabaseUrl = "sqlite:///gateway.db"
    pins: Annotated[File, Field(validate_default=True, default="gateway.pins.json")]
    server: File | None = None
    contact: str | None = None
    calls_per_minute: Annotated[int, Field(ge=1)] = 600
    executor: ExecutorSettings | None = None
    tables: dict[UpstreamName, UpstreamTable] = Field({}, alias="upstreams")
    # These four describe a single upstream, which is called `name`. Read them through `upstreams`.
    upstream: ConnectionTable | None = None
    passed: list[str] = Field([], alias="pass")
    approve: list[str] = []
    summaries: dict[str, list[str]] = {}

    @model_validator(mode="after")
    def _check_single_upstream(self) -> Self:
        if self.upstream is None and (self.passed or self.approve or self.summaries):
            raise ValueError("write pass and approve inside their [upstreams.NAME]")
        if self.upstream and self.name in self.tables:
            raise ValueError(f"upstreams.{self.name}: [upstream] has that name already")
        if unknown := self.summaries.keys() - set(self.approve):
            raise ValueError(f"summaries.{min(unknown)}: that tool is not listed in approve")
        return self

    @model_validator(mode="after")
    def _check_names_are_apart(self) -> Self:
        taken: dict[str, str] = {}
        for upstream in self.upstreams.values():
            for tool, count in Counter(upstream.listed).items():
                if count > 1:
                    raise ValueError(
                        f"{upstream.key}: {tool} is listed more than once, in pass or approve"
                    )
            for tool, name in (upstream.offered_as | upstream.prompts_offered_as).items():
                this = f"{tool} of {upstream.key}"
                if taken.setdefault(name, this) != this:
                    raise ValueError(f"{taken[name]} and {this} would both be offered as {name}")
        return self

    @cached_property
    def upstreams(self) -> dict[str, UpstreamSettings]:
        """Every upstream by its name, in whichever form the file has it."""
        named = {
            name: UpstreamSettings.model_construct(**dict(table), name=name, is_single=False)
            for name, table in self.tables.items()
        }
        if self.upstream is None:
            return named
        single = UpstreamSettings.model_construct(
            **dict(self.upstream),
            name=self.name,
            is_single=True,
            passed=self.passed,
            approve=self.approve,
            tools={tool: ToolSettings(summary=each) for tool, each in self.summaries.items()},
        )
        return {self.name: single, **named}


def load(path: Path) -> Config:
    return check(read_toml(path, made_by="sayso gateway init"), path)


def check(document: object, path: Path) -> Config:
    return validated(Config, document, path, os.environ)
