"""Options that several commands take."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from sayso_cli.credentials import read_env_file

Command = TypeVar("Command", bound=Callable[..., Any])

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Duration(click.ParamType[int]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (found := re.fullmatch(r"([0-9]{1,8}) ?([smhd]?)", str(value).lower())):
            self.fail("write it as 90s, 15m, 24h or 7d", param, ctx)
        return int(found[1]) * _SECONDS[found[2]]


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
