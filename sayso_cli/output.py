"""Tables for people, and JSON for scripts."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

import click


def show_rows(rows: Sequence[Mapping[str, object]], *, as_json: bool, if_none: str) -> None:
    if as_json:
        show_json(rows)
        return
    if not rows:
        click.echo(if_none)
        return
    lines = [[name.upper().replace("_", " ") for name in rows[0]]]
    lines += [[_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=datetime.isoformat))


def printable(text: str) -> str:
    """Stored text must not move the cursor, or pass for another line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}Z"
        case list():
            return ", ".join(map(_cell, value)) or "-"
    return printable(str(value))
