"""Filling in an operation's path, so that no value can lead to another operation."""

import re
from urllib.parse import quote, unquote

from sayso.errors import Invalid
from sayso.file_paths import has_only_names

MAX_VALUE = 1024  # characters

PLACEHOLDER = re.compile(r"\{(\+?)([^{}]+)\}")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_CONTROL_OR_BACKSLASH = re.compile(r"[\x00-\x1f\x7f\\]")


def check_value(value: str, *, may_hold_slashes: bool) -> None:
    """Raise `Invalid` unless the value stays in its place, even at a server that decodes it first.

    Escaping is not enough. Many servers and proxies decode a path before they route it, some do
    so twice, and some read a backslash as a slash or drop what follows a semicolon.
    """
    if len(value) > MAX_VALUE:
        raise Invalid(f"It goes in the path, so it can have at most {MAX_VALUE} characters")
    if "/" in value and not may_hold_slashes:
        raise Invalid(
            "It is one segment of the path, so it cannot hold a slash, unless the gateway's "
            "operator allows that with `sayso gateway add --slashes`"
        )
    if _CONTROL_OR_BACKSLASH.search(value):
        raise Invalid("It goes in the path, so it cannot hold a backslash or a control character")
    if _ESCAPE.search(value):
        raise Invalid("Give it without percent escapes. The gateway escapes it")
    if not has_only_names(value):
        raise Invalid("It goes in the path, where no segment can be empty, `.` or `..`")


def filled(template: str, escaped_values: dict[str, str]) -> str:
    literal, pieces = "/%:@!$&'()*+,;=", PLACEHOLDER.split(template)
    path = quote(pieces[0], literal)
    for name, following in zip(pieces[2::3], pieces[3::3], strict=True):
        path += escaped_values[name] + quote(following, literal)
    return path


def matches(template: str, path: str) -> bool:
    """Return whether a lenient server could route the path to the template."""
    pieces = PLACEHOLDER.split(template.rstrip("/"))
    literals = [re.escape(unquote(each)) for each in pieces[::3]]
    literals[-1] += r"\Z"
    pattern = literals[0]
    for plus, following in zip(pieces[1::3], literals[1:], strict=True):
        # Within a segment the first fit is as good as any, so a long value needs no backtracking.
        pattern += f".+{following}" if plus else f"(?>[^/]+?{following})"
    decoded = unquote(path).rstrip("/")
    readings = decoded, re.sub(";[^/]*", "", decoded)  # Java's servers drop `;parameters`
    return any(re.match(pattern, each, re.IGNORECASE) for each in readings)


def within_reach(template: str, others: list[str]) -> list[str]:
    """Return the other templates that some values for this one could spell.

    `/repos/{owner}/{repo}` can spell `/repos/issues/search`. The reverse does not count, since a
    server prefers the more specific path (OpenAPI 3.1 §4.8.8.1).
    """
    ours, with_any_values = _segments(template), PLACEHOLDER.sub("\0", template)
    return sorted(
        other
        for other in others
        if _may_overlap(ours, _segments(other)) and not matches(other, with_any_values)
    )


def _segments(template: str) -> list[str]:
    return template.lower().rstrip("/").split("/")


def _may_overlap(ours: list[str], theirs: list[str]) -> bool:
    for one, other in zip(ours, theirs, strict=False):
        if "{+" in one:
            return True
        if "{+" in other:
            return len(ours) >= len(theirs)
        if one != other and "{" not in one + other:
            return False
    return len(ours) == len(theirs)
