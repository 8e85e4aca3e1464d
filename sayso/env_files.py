"""Env files, which hold the variables of a server, an API or an agent."""

import io
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dotenv.parser import parse_stream

from sayso.errors import ConfigError

# A value that is quoted as `as_env_file` and the shell do it: it's becomes 'it'"'"'s'.
_SHELL_QUOTED = re.compile(
    r"""^(?P<name>[\w \t]+=[ \t]*)(?P<value>'[^']*'(?:"'"'[^']*')*)(?=[ \t]*(?:#|$))""", re.M
)


@dataclass(frozen=True)
class EnvFile:
    path: Path
    variables: Mapping[str, str]


def as_env_file(environment: Mapping[str, str]) -> str:
    """Return the variables as lines that both `read_env_file` and a POSIX shell can read."""
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in environment.items())


def read_env_file(path: Path) -> dict[str, str]:
    """Return the variables of an env file, with their names in upper case and nothing expanded.

    `dotenv_values` would skip a line that it cannot parse, so this calls its parser, and refuses.
    """
    try:
        text = path.read_text("utf-8-sig")
    except OSError as fault:
        raise ConfigError(f"Cannot read {path}: {fault.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"Cannot read {path}: not UTF-8.") from None
    variables = {}
    for entry in parse_stream(io.StringIO(_SHELL_QUOTED.sub(_quoted_for_dotenv, text))):
        if entry.key and entry.value is not None and re.fullmatch(r"\w+", entry.key):
            variables[entry.key.upper()] = entry.value
        elif entry.key or entry.error:
            source, line = entry.original  # it begins with the blank lines above the entry
            line += source.removesuffix(source.lstrip()).count("\n")
            raise ConfigError(f"{path}, line {line}: write NAME=value, and close each quote.")
    return variables


def _quoted_for_dotenv(found: re.Match[str]) -> str:
    """Respell a shell-quoted value for python-dotenv, which takes a backslash for an escape."""
    [value] = shlex.split(found["value"])
    return found["name"] + "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
