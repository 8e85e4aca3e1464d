"""The two kinds of mistake that every part of Sayso can meet."""

import os
from collections.abc import Sequence

from pydantic import ValidationError


class Invalid(ValueError):
    """Input from the wire is unacceptable. The message names the cause and is safe to send back."""


class ConfigError(Exception):
    """A setting is missing or wrong. The message says which one, and how to mend it."""


def from_environment(*names: str) -> Sequence[str]:
    if missing := [name for name in names if not os.environ.get(name)]:
        raise ConfigError(f"Set {', '.join(missing)} in the environment.")
    return [os.environ[name] for name in names]


def explain(error: ValidationError) -> list[str]:
    """Each fault as `where: what`, without the values, which may be secrets."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False):
        where = ".".join(str(part)[:60] for part in fault["loc"])
        what = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            what = "unknown key"
        faults.append(f"{where}: {what}" if where else what)
    return faults
