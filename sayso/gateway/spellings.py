"""The spellings in which a secret comes back from an upstream that means no harm."""

import base64
import html
import json
import re
from collections.abc import Iterator

HIDDEN = "[secret]"
# The end of a line and the next one's indent, as they are or as JSON escapes them.
_BREAK = r"(?:\s|\\{1,4}[rn])*+"

Replacement = tuple[re.Pattern[str], str]


def replacements(secret: str) -> Iterator[Replacement]:
    """Yield each pattern that finds the secret, with the text that takes its place."""
    yield re.compile("".join(map(_escaped_or_not, secret))), HIDDEN
    for found, hidden in _in_base64(secret.encode(errors="replace")).items():
        yield re.compile(_wrapped_or_not(found)), hidden


def _escaped_or_not(character: str) -> str:
    """Return a pattern for one character. Encoders differ in which characters they escape."""
    if character.isascii() and character.isalnum():
        return character
    code, in_json = ord(character), json.dumps(character)[1:-1]
    in_utf16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace")),
        # JSON inside a JSON string has more backslashes.
        r"\\{1,4}" + re.escape(in_json.removeprefix("\\")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in in_utf16),
        f"&#0*{code};|&#x0*{code:x};|{re.escape(html.escape(character))}",
        *([r"\+"] if character == " " else []),
    ]
    return f"(?i:{'|'.join(escapes)}|{re.escape(character)})"


def _wrapped_or_not(encoded: str) -> str:
    """Return a pattern for base64. MIME, PEM and GitHub end a line after a group of four."""
    groups = (encoded[at : at + 4] for at in range(0, len(encoded), 4))
    return _BREAK.join("".join(map(_escaped_or_not, each)) for each in groups)


def _in_base64(secret: bytes) -> dict[str, str]:
    """Map the secret's forms in base64 to those of a mark, so that a file can still be decoded.

    Base64 writes three bytes at a time, so the form depends on where the secret starts. Up to two
    bytes at each end share their characters with their neighbours, and stay.
    """
    forms = {}
    for start in range(3):
        length = (len(secret) - start) // 3 * 3
        part, mark = secret[start : start + length], HIDDEN.encode().ljust(length, b"*")[:length]
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            forms[encode(part).decode()] = encode(mark).decode()
    return forms
