"""Whether a file's path lies in a folder, judged by its text alone.

No file system is consulted, so symbolic links, and names that differ only in case, are not seen.
"""

import re
import unicodedata
from typing import TypeGuard
from urllib.parse import unquote

MAX_LENGTH = 4096

# Windows reads a backslash as a separator, and C ends a path at NUL.
_AMBIGUOUS = re.compile(r"[\\\x00-\x1f\x7f]")


def is_normal(path: object) -> TypeGuard[str]:
    """Return whether this is an absolute POSIX path with no empty, `.` or `..` segment."""
    if not isinstance(path, str) or len(path) > MAX_LENGTH or _AMBIGUOUS.search(path):
        return False
    return path == "/" or (path.startswith("/") and has_only_names(path[1:]))


def has_only_names(relative: str) -> bool:
    """Return whether no segment is empty, `.` or `..`, however leniently a program reads the path.

    Some decode it, even twice, or fold Unicode's other dots and slashes. Some drop a segment's
    `;parameters` or stop at a decoded NUL, and Windows drops a segment's final dots and spaces.
    """
    read = unicodedata.normalize("NFKC", unquote(unquote(relative))).replace("\\", "/")
    return all(re.search(r"[^.\s]", re.split("[;\0]", each)[0]) for each in read.split("/"))


def is_under(path: object, folder: str) -> bool:
    """Return whether the path is normal, and is the folder or lies in it at any depth."""
    return is_normal(path) and f"{path}/".startswith(folder.removesuffix("/") + "/")


def checked_folder(folder: str) -> str:
    """Return a folder that a configuration names, or raise `ValueError` if it is not normal."""
    if not is_normal(folder):
        raise ValueError(
            'write an absolute path such as "/srv/files", with no ".", "..", "//", backslash'
            ' or final "/"'
        )
    return folder
