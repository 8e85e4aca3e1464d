"""Options that several commands take."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click

from sayso.body_limits import MAX_LARGE_BYTES
from sayso.clock import seconds_in
from sayso.env_files import read_env_file
from sayso.errors import Invalid
from sayso.formats import strict_json
from sayso.formats.strict_json import Object
from sayso.terminal import printable
from sayso_cli import input_text

Command = TypeVar("Command", bound=Callable[..., Any])


class Duration(click.ParamType[int]):
    """A duration such as 15m, or seconds. The default limit keeps `now - duration` positive."""

    name = "duration"

    def __init__(self, at_most: str = "18250d") -> None:
        self._at_most = at_most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if (seconds := seconds_in(f"{value}s" if str(value).isdigit() else value)) is None:
            self.fail("write it as 90s, 15m, 24h or 7d", param, ctx)
        if seconds > (seconds_in(self._at_most) or 0):
            self.fail(f"the longest is {self._at_most}", param, ctx)
        return seconds


def load_env_file(path: Path) -> None:
    """Replace the shell's SAYSO_ variables with those of the file."""
    given = read_env_file(path)
    os.environ.update({name: it for name, it in given.items() if name.startswith("SAYSO_")})


def env_file(command: Command) -> Command:
    """Add --env-file, which is loaded before the command starts."""

    def load(_context: click.Context, _option: click.Parameter, path: Path | None) -> None:
        if path:
            load_env_file(path)

    return click.option(
        "--env-file",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=load,
        expose_value=False,
        help="Read SAYSO_ISSUER, SAYSO_RESOURCE, SAYSO_CLIENT_ID and SAYSO_CLIENT_KEY from a file.",
    )(command)


as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, for a script.")
yes = click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
output_file = click.option(
    "--output",
    "-o",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, in place of standard output.",
)


def read_object(
    arguments: tuple[str, ...], file: BinaryIO | None, text_files: tuple[str, ...] = ()
) -> Object:
    """Build a JSON object from a file's members, NAME=TEXT, NAME:=JSON and NAME=FILE."""
    try:
        raw = file.read(MAX_LARGE_BYTES + 1) if file else b"{}"
        if len(raw) > MAX_LARGE_BYTES:
            raise Invalid(f"The file is larger than {MAX_LARGE_BYTES} bytes.")
        args = strict_json.load_object(raw, "The file")
        for each in arguments:
            name, equals, value = each.partition("=")
            if not equals or (plain := name.removesuffix(":")) in args:
                raise Invalid("Give each argument once, as NAME=TEXT or NAME:=JSON.")
            args[plain] = value if name == plain else strict_json.loads(value, plain)
        for each in text_files:
            name, _, path = each.partition("=")
            if not name or not path or name in args:
                raise Invalid("Write --text-file NAME=FILE, and give each argument once.")
            args[name] = _text_in(path)
        return strict_json.load_object(json.dumps(args), "An argument")
    except Invalid as fault:
        raise click.UsageError(str(fault)) from None


def _text_in(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return input_text.without_bom(input_text.read(file, printable(path)))
    except OSError as fault:
        raise Invalid(f"Cannot read {printable(path)}: {fault.strerror}.") from None
