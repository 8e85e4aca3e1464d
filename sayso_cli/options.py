"""Options that several commands take."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from sayso import strict_json, web
from sayso.errors import Invalid
from sayso.strict_json import Object
from sayso_cli.credentials import read_env_file

Command = TypeVar("Command", bound=Callable[..., Any])

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
MAX_DAYS = 50 * 365  # so that counting back from today stays after 1970


class Duration(click.ParamType[int]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (found := re.fullmatch(r"([0-9]{1,8}) ?([smhd]?)", str(value).lower())):
            self.fail("write it as 90s, 15m, 24h or 7d", param, ctx)
        if (seconds := int(found[1]) * _SECONDS[found[2]]) > MAX_DAYS * 86400:
            self.fail(f"the longest is {MAX_DAYS}d", param, ctx)
        return seconds


def env_file(command: Command) -> Command:
    def load(_context: click.Context, _option: click.Parameter, path: Path | None) -> None:
        given = read_env_file(path) if path else {}
        os.environ.update({name: it for name, it in given.items() if name.startswith("SAYSO_")})

    return click.option(
        "--env-file",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=load,
        expose_value=False,
        help="Read SAYSO_ISSUER, SAYSO_RESOURCE, SAYSO_CLIENT_ID and SAYSO_CLIENT_KEY from a file.",
    )(command)


def as_json(command: Command) -> Command:
    return click.option("--json", "as_json", is_flag=True, help="Write JSON, for a script.")(
        command
    )


def read_object(arguments: tuple[str, ...], file: BinaryIO | None) -> Object:
    try:
        raw = file.read(web.MAX_BODY_BYTES + 1) if file else b"{}"
        if len(raw) > web.MAX_BODY_BYTES:
            raise Invalid(f"The file is larger than {web.MAX_BODY_BYTES} bytes.")
        args = strict_json.load_object(raw, "The file")
        for each in arguments:
            name, equals, value = each.partition("=")
            if not equals or (plain := name.removesuffix(":")) in args:
                raise Invalid("Give each argument once, as NAME=TEXT or NAME:=JSON.")
            args[plain] = value if name == plain else strict_json.loads(value, plain)
        return strict_json.load_object(json.dumps(args), "An argument")
    except Invalid as fault:
        raise click.UsageError(str(fault)) from None
