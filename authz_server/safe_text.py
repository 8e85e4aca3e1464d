"""Other people's text, made unable to hide anything or to rearrange what is around it."""

import re
import unicodedata

from markupsafe import Markup, escape

# Letters and marks by category, that draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp"}
_JOINERS = "\u200c\u200d\ufe0f"
_MAX_STACKED_MARKS = 4
_FULL_WIDTH = {ord(char): ord(char) + 0xFEE0 for char in "<>[]{}*_`~@#|\\&"}
_ADDRESS_PART = re.compile(r"(?<=\S)[.\u3002\uff0e\uff61](?=[^\W\d]|\d+\.\d)|(?<=[^\W\d]):(?=\S)")


def as_html(text: str) -> Markup:
    """Escaped, isolated from the direction of its neighbours, with hidden characters spelled."""
    if text.isascii() and text.isprintable():
        return Markup("<bdi>{}</bdi>").format(text)
    spelled = Markup('<span class="codepoint">U+{:04X}</span>')
    parts = [
        spelled.format(ord(char)) if _is_hidden(text, index) else escape(char)
        for index, char in enumerate(text)
    ]
    return Markup("<bdi>{}</bdi>").format(Markup().join(parts))


def as_plain(text: str) -> str:
    """The same on one line, for where there is no markup."""
    return "".join(
        f"[U+{ord(char):04X}]" if char == "\n" or _is_hidden(text, index) else char
        for index, char in enumerate(text)
    )


def _is_hidden(text: str, index: int) -> bool:
    char = text[index]
    if " " <= char <= "~" or char == "\n":
        return False
    if char in _JOINERS:  # Persian, Indic scripts and emoji need one after a character of theirs
        before = text[index - 1] if index else " "
        return before < "\u0600" or before == char or before in "\u200c\u200d"
    category = unicodedata.category(char)
    if category in _UNSEEN_CATEGORIES or _BLANK.match(char):
        return True
    stack = text[max(0, index - _MAX_STACKED_MARKS) : index + 1]  # a tall one covers other lines
    return len(stack) > _MAX_STACKED_MARKS and all(unicodedata.category(c)[0] == "M" for c in stack)


def as_inert(text: str) -> str:
    """For e-mail and chat, where we cannot stop the reader's program from acting on text.

    Markup and mentions become their full-width twins, and addresses are broken visibly.
    """
    return _ADDRESS_PART.sub(r"(\g<0>)", as_plain(text.translate(_FULL_WIDTH)))
