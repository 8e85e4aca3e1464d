"""The TypeScript package's part of the public surface.

It is read from the source, as Biome lays that out, so that the snapshot needs no Node.js.
"""

import json
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "clients/typescript"

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_EXPORT_LIST = re.compile(r"^export (?:type )?\{([^}]*)\}", re.MULTILINE)
_DECLARATION = re.compile(
    r"^export (?:async )?(class|interface|function|type|const|let|enum) (\w+)", re.MULTILINE
)
_MEMBER = re.compile(r"^  ((?:\w+ )*\w+\??)[<(:= ]", re.MULTILINE)


def lines():
    package = json.loads((PACKAGE / "package.json").read_text())
    for subpath, built in package["exports"].items():
        module = package["name"] + subpath.removeprefix(".")
        index = PACKAGE / built.replace("dist/", "src/").replace(".js", ".ts")
        yield f"typescript {module}"
        for name in _exported_by(_code_of(index)):
            yield from (f"  {module} {each}" for each in _described(name, index.parent))


def _exported_by(index):
    assert not re.search(r"export (\*|default)", index), "Export each thing by its name."
    listed = re.findall(r"(?:type )?(\w+)", " ".join(_EXPORT_LIST.findall(index)))
    return sorted([*listed, *(name for _, name in _DECLARATION.findall(index))])


def _described(name, folder):
    """Yield the declaration's heading, and each member of a class or an interface."""
    kind, declared = _declaration(name, folder)
    if kind == "function":
        yield f"function {name}({_parameters(declared)})"
        return
    yield f"{kind} {name}"
    # A member that is declared again replaces the inherited one.
    members = {each.removesuffix("?"): each for each in _members(declared, folder)}
    yield from (f"{name}.{member}" for member in members.values())


def _members(declared, folder):
    heading, _, body = declared.partition("{")
    if picked := re.search(r"extends Pick<\w+, (.*)>", heading):
        yield from re.findall(r'"(\w+)"', picked[1])
    elif (base := re.search(r"extends (\w+)\s*$", heading)) and base[1] != "Error":
        yield from _members(_declaration(base[1], folder)[1], folder)
    for found in _MEMBER.finditer(body):
        *modifiers, name = found[1].split()
        rest = body[found.end(1) :]
        if name != "static":  # a static block
            called = f"({_parameters(rest)})" if rest[0] in "<(" else ""
            yield name + called + (" static" if "static" in modifiers else "")


def _parameters(declared):
    """Return the names in the first parentheses. One that may be left out has a question mark."""
    inside, depth = "", 0
    for char in declared[declared.index("(") :].replace("=>", ""):
        depth += (char in "([{<") - (char in ")]}>")
        if depth == 0:
            break
        inside += char if depth == 1 else ""
    names = [
        (re.match(r"[\s(]*(\w*)", each)[1] or "options") + "?" * ("=" in each or "?:" in each)
        for each in inside.split(",")
        if each.strip("( \n")
    ]
    return ", ".join(names)


def _declaration(name, folder):
    """Return its kind and its text, which ends where a line begins with a closing brace."""
    [found] = [
        each
        for path in folder.glob("*.ts")
        for each in _DECLARATION.finditer(_code_of(path))
        if each[2] == name
    ]
    return found[1], found.string[found.end() :].partition("\n}")[0]


def _code_of(path):
    return _COMMENT.sub("", path.read_text())
