"""Suggesting the order and the kinds in which a tool's arguments are drawn."""

import re
from collections.abc import Mapping, Sequence

from sayso.formats.strict_json import Object
from sayso_cli.gateway.suggesting.schemas import Argument

MAX_DEPTH = 3
MAX_MEMBERS = 12  # of one object. The page draws the rest after them.
MAX_NAME = 64

_BLOCKS = ("text", "code", "diff", "pair", "list")
_NEW_TEXT = re.compile(r"new(_(text|string|str|content|code|source))?")
_SHELL = ("command", "cmd", "command_line", "shell_command")
_CODE = ("code", "script", "source_code", "expression", "function")
_CONTENT = ("content", "contents", "file_text", "file_content")
_FILES = ("path", "file", "filename", "filepath")
_PROSE = ("body", "text", "message", "comment", "description", "note", "notes", "content")
_ROW_NAMES = ("name", "title", "path", "sku", "id")
# The phrase counts only in a sentence that has not begun to deny it, or to offer another unit.
_SAYS_MINOR_UNITS = re.compile(
    r"(?:^|[.!?]\s)(?:(?!\b(?:not|never|or|than|instead|unless)\b|n't)[^.!?])*"
    r"\bin (?:the |its )?(?:currency's )?(?:cents|(?:minor|smallest) (?:currency )?units?)\b",
    re.IGNORECASE,
)


def suggest(tool_words: Sequence[str], arguments: Argument, in_title: Sequence[str]) -> Object:
    """Return a display that starts with what the title names, and ends with what may be long."""
    return _members(arguments, "sql" in tool_words, False, in_title, MAX_DEPTH)


def is_money(argument: Argument, beside: Mapping[str, Argument]) -> bool:
    """Return whether the schema plainly says minor units. A guess could show 4000 as 40.00."""
    return (
        argument.type == "integer"
        and _currency_among(beside) is not None
        and (
            argument.snake_name.endswith(("_cents", "_minor", "_minor_units"))
            or bool(_SAYS_MINOR_UNITS.search(argument.description))
        )
    )


def _members(
    parent: Argument, is_sql: bool, has_file: bool, in_title: Sequence[str], depth: int
) -> Object:
    beside = {name: each for name, each in parent.members.items() if _can_be_named(name)}
    has_file = has_file or any(each.words[-1] in _FILES for each in beside.values())
    shows: dict[str, Object] = {}
    for name, each in beside.items():
        shows[name] = _kind(each, beside, is_sql, has_file)
        inner = each.item if each.type == "array" else each
        within = [it.removeprefix(f"{name}.") for it in in_title if it.startswith(f"{name}.")]
        members = _members(inner, is_sql, has_file, within, depth - 1) if depth > 1 else {}
        if any(members.values()) or (members and (within or each.type == "array")):
            shows[name] = (_list_of(inner) if each.type == "array" else {}) | {"members": members}
    for old in {show["old"] for show in shows.values() if "old" in show}:
        del shows[old]  # it is drawn with the new text
    if len(shows) > MAX_MEMBERS:
        telling = [name for name in shows if shows[name] or beside[name].is_required]
        shows = {name: shows[name] for name in telling[:MAX_MEMBERS]}

    def place(name: str) -> tuple[int, bool]:
        is_long = shows[name].get("kind") in _BLOCKS or beside[name].type == "object"
        return in_title.index(name) if name in in_title else len(in_title), is_long

    return {name: shows[name] for name in sorted(shows, key=place)}


def _kind(
    argument: Argument, beside: Mapping[str, Argument], is_sql: bool, has_file: bool
) -> Object:
    name, last_word = argument.snake_name, argument.words[-1]
    if is_money(argument, beside):
        return {"kind": "money", "currency": _currency_among(beside)}
    if argument.type != "string" or "enum" in argument.schema:
        return {}
    if argument.schema.get("format") == "date-time":
        return {"kind": "datetime"}
    if _NEW_TEXT.fullmatch(name) and (old := _text_named("old" + name[3:], beside)):
        return {"kind": "pair", "old": old}
    if last_word in ("diff", "patch"):
        return {"kind": "diff"}
    says_sql = is_sql or re.search(r"\bSQL\b", argument.description)
    if last_word == "sql" or (last_word in ("query", "statement") and says_sql):
        return {"kind": "code", "language": "sql"}
    if name in _SHELL:
        return {"kind": "code", "language": "bash"}
    if name in _CODE or (name in _CONTENT and has_file):
        return {"kind": "code"}
    return {"kind": "text"} if last_word in _PROSE else {}


def _list_of(row: Argument) -> Object:
    named_by = next((name for name in _ROW_NAMES if name in row.members), None)
    return {"kind": "list"} | ({"named_by": named_by} if named_by else {})


def _currency_among(beside: Mapping[str, Argument]) -> str | None:
    """Return the member that holds the currency. With two, an amount could be in either."""
    found = [name for name, each in beside.items() if "currency" in each.words]
    is_plain = len(found) == 1 and beside[found[0]].snake_name in ("currency", "currency_code")
    return found[0] if is_plain else None


def _text_named(snake_name: str, beside: Mapping[str, Argument]) -> str | None:
    texts = (each for each in beside.values() if each.type == "string")
    return next((each.name for each in texts if each.snake_name == snake_name), None)


def _can_be_named(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME and name.isprintable()
