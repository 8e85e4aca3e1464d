"""Changing an operator's TOML file, and keeping its comments, its layout and its line endings."""

import tomllib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import tomlkit

from sayso import ConfigError, files
from sayso.settings import read_toml

_LINE_LENGTH = 80  # a longer array gets a line for each item


class TomlEdit:
    def __init__(self, path: Path, made_by: str) -> None:
        read_toml(path, made_by)  # for its errors, which name the cause
        self.path, self._as_read = path, path.read_bytes()
        self.document: Any = tomlkit.parse(self._as_read.decode("utf-8-sig").replace("\r\n", "\n"))

    def append(self, tables: str) -> None:
        """Add tables at the end. Anywhere else, one could part a comment from what it is about."""
        text = f"{tomlkit.dumps(self.document).rstrip()}\n\n{tables}"
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            raise ConfigError(
                f"{self.path} has an inline table where this belongs, so add it by hand:\n{tables}"
            ) from None
        self.document = tomlkit.parse(text)

    def parsed(self) -> dict[str, Any]:
        """Return what `read_toml` will, once the edit is saved."""
        try:
            return tomllib.loads(tomlkit.dumps(self.document), parse_float=Decimal)
        except tomllib.TOMLDecodeError:
            raise ConfigError(
                f"{self.path} has dotted keys where this belongs, and was not changed. Write those "
                "tables under [headings], or make the change by hand."
            ) from None

    def save(self) -> None:
        if self.path.read_bytes() != self._as_read:
            raise ConfigError(f"{self.path} was changed meanwhile. Run the command again.")
        newline = "\r\n" if b"\r\n" in self._as_read else "\n"
        with files.replacing(self.path) as out:
            out.write(tomlkit.dumps(self.document).replace("\n", newline))


def extend(table: Any, key: str, values: Iterable[str]) -> None:
    """Add to the array under `key` the values that it lacks, and make the array if need be."""
    for value in values:
        if key not in table:
            table[key] = tomlkit.array()
        array = table[key]
        if value not in array:
            array.append(value)
            if "\n" not in (written := array.as_string()) and len(written) > _LINE_LENGTH:
                array.multiline(True)


def dotted(*keys: str) -> str:
    """Return the keys as TOML spells a path of them, such as `tools."repos/delete"`."""
    return ".".join(tomlkit.key(each).as_string() for each in keys)


def inline(value: object) -> str:
    """Return a value as TOML spells it on one line."""
    if isinstance(value, dict):
        members = ", ".join(f"{dotted(name)} = {inline(each)}" for name, each in value.items())
        return f"{{ {members} }}" if members else "{}"
    return tomlkit.item(value).as_string()
