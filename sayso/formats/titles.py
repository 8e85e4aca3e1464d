"""A tool's title: the operator's words, with a call's arguments in their `{placeholders}`."""

import re

from sayso.formats import argument_paths, exact_arguments
from sayso.formats.display import Quote
from sayso.formats.revision import MAX_TITLE
from sayso.formats.strict_json import Object

MAX_VALUE = 100  # characters of one argument. The page shows all of it below the title.
MAX_PLACEHOLDERS = 10
MAX_OWN_WORDS = 300
NOT_GIVEN = "\N{EM DASH}"

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Template:
    """A title to fill in. Making one raises `ValueError` if a call could make it invalid."""

    def __init__(self, text: str, schema: Object) -> None:
        pieces = _PLACEHOLDER.split(text)
        self._words, own = pieces[::2], "".join(pieces[::2])
        self.paths = [argument_paths.parse(each, schema) for each in pieces[1::2]]
        if "{" in own or "}" in own:
            raise ValueError("write an argument's name between { and }, and no other brace")
        if not own.strip():
            raise ValueError('say in your own words what the call does, as in "Write {path}"')
        if len(own) > MAX_OWN_WORDS or len(self.paths) > MAX_PLACEHOLDERS:
            raise ValueError(
                f"write at most {MAX_OWN_WORDS} characters and {MAX_PLACEHOLDERS} arguments"
            )
        self._room = min(MAX_VALUE, (MAX_TITLE - len(own)) // max(1, len(self.paths)))

    def filled(self, arguments: Object) -> list[str | Quote]:
        parts: list[str | Quote] = [self._words[0]]
        for path, words in zip(self.paths, self._words[1:], strict=True):
            parts += [self._shown(argument_paths.value_at(arguments, path)), words]
        return parts

    def _shown(self, value: object) -> str | Quote:
        """Quote whatever could pass for the operator's words, which a number cannot."""
        if value is argument_paths.MISSING:
            return NOT_GIVEN
        text = _shortened(exact_arguments.as_text(value), self._room)
        return Quote(text) if isinstance(value, str | list | dict) else text


def _shortened(text: str, room: int) -> str:
    """Return one line that fits. It keeps both ends, since a path has its file's name last."""
    line = (text.splitlines() or [""])[0]
    line += "…" if line != text else ""
    if len(line) <= room:
        return line
    start = (room - 1) // 2
    return f"{line[:start]}…{line[start + 1 - room :]}"
