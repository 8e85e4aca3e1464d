"""The files that an approval covers: those that are shown whole, and those bound by a hash."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import PurePath

from sayso.errors import Invalid
from sayso.formats.display import Show
from sayso_cli import input_text
from sayso_cli.run import quoting

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_EXTENSION = re.compile(r"[a-z0-9]{1,20}")
_LANGUAGES = {"dockerfile": "docker", "tfvars": "hcl", "mjs": "js", "cjs": "js", "htm": "html"}
# A script can be written to read as a diff, so the text decides only where the name says "output".
_OUTPUT_EXTENSIONS = ("txt", "out", "log")
# Colour codes are not drawn, and in a script one can make a command read as a comment.
_COLOURED_EXTENSIONS = (*_OUTPUT_EXTENSIONS, "ansi", "diff", "patch", "plan", "")


def label(path: str) -> str:
    """Return the file's name on the page. With a dot or a slash, it is like no other member's."""
    return quoting.name(path if "." in path or "/" in path else f"./{path}")


def text_of(path: str) -> str:
    with _opened(path) as file:
        try:
            return input_text.read(file, label(path))
        except Invalid as fault:
            raise Invalid(f"{fault} --bind takes any file, and shows its hash.") from None


def hash_of(path: str) -> str:
    with _opened(path) as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def hash_of_text(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def how_to_show(path: str, text: str) -> Show:
    name = PurePath(path).name.lower()
    extension = name.rpartition(".")[2] if "." in name or name in _LANGUAGES else ""
    is_script = _COLOUR_CODE.sub("", text).startswith("#!") or os.access(path, os.X_OK)
    if extension in _COLOURED_EXTENSIONS and not is_script and _COLOUR_CODE.search(text):
        return Show(kind="code", language="ansi")
    is_output = extension in _OUTPUT_EXTENSIONS
    if extension in ("diff", "patch") or (is_output and text.startswith(("diff ", "--- "))):
        return Show(kind="diff")
    if is_output or not _EXTENSION.fullmatch(extension):
        return Show(kind="code")
    return Show(kind="code", language=_LANGUAGES.get(extension, extension))


@contextmanager
def _opened(path: str) -> Iterator[BufferedReader]:
    """Open a regular file. A pipe or a device could not be read again, and might never end."""
    try:
        if not stat.S_ISREG(mode := os.stat(path).st_mode):
            kind = "a directory" if stat.S_ISDIR(mode) else "a pipe, a socket or a device"
            raise Invalid(f"{label(path)} is {kind}. Name a regular file.")
        with open(path, "rb") as file:
            yield file
    except OSError as fault:
        raise Invalid(f"Cannot read {label(path)}: {fault.strerror}.") from None
