"""Reading the patches of `apply_patch`, which are not unified diffs, as old and new text."""

import re

from sayso_cli.hook.hosts import Object

_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: (\S(?:.*\S)?)")
_MOVE = re.compile(r"\*\*\* Move to: (\S(?:.*\S)?)")
_SIGNS = {"add": ("+",), "update": ("+", "-", " "), "delete": ()}


def changes_in(patch: str) -> list[Object] | None:
    """Return a change for each file or hunk, or None unless every line has just one reading."""
    lines = patch.removesuffix("\n").split("\n")
    if lines[0] != "*** Begin Patch" or lines[-1] != "*** End Patch":
        return None
    changes: list[Object] = []
    for line in lines[1:-1]:
        if file := _FILE.fullmatch(line):
            changes.append({"path": file[2], "action": file[1].lower()})
        elif not (changes and _add_line(changes, line)):
            return None
    for change in changes:
        if "after" in change:
            change["after"] = "\n".join(change["after"])
        if "new" in change:
            change |= {side: "".join(f"{it}\n" for it in change[side]) for side in ("old", "new")}
    return changes or None


def _add_line(changes: list[Object], line: str) -> bool:
    change = changes[-1]
    is_update, has_text = change["action"] == "update", "new" in change
    if is_update and len(change) == 2 and (move := _MOVE.fullmatch(line)):
        change["move_to"] = move[1]
    elif is_update and (line == "@@" or line.startswith("@@ ")):
        if has_text:
            changes.append(change := {"path": change["path"], "action": "update"})
        if line[3:]:
            change.setdefault("after", []).append(line[3:])
    elif is_update and has_text and line == "*** End of File":
        change["at_end_of_file"] = True
    # A host trims a line before it looks for a marker, so an indented one may not be context.
    elif line.startswith(_SIGNS[change["action"]]) and not line.strip().startswith(("***", "@@")):
        change.setdefault("old", []).extend([] if line[0] == "+" else [line[1:]])
        change.setdefault("new", []).extend([] if line[0] == "-" else [line[1:]])
    else:
        return False
    return True
