"""Writing the few kinds of TOML value that our commands put in a file."""

import json
import re
from collections.abc import Mapping


def pairs(table: Mapping[str, object]) -> str:
    return "".join(f"{key(name)} = {value(each)}\n" for name, each in table.items())


def key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else value(name)


def value(it: object) -> str:
    if isinstance(it, Mapping):
        return "{ " + ", ".join(f"{key(name)} = {value(each)}" for name, each in it.items()) + " }"
    if isinstance(it, list):
        return f"[{', '.join(map(value, it))}]"
    return json.dumps(it, ensure_ascii=False).replace(
        "\x7f", r"\u007f"
    )  # JSON's escapes are TOML's
