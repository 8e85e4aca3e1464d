"""What to say when a part of Sayso is not installed. See docs/start.md.

Sayso is not on PyPI, where anyone could take its names. So the advice always names a path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class NotInstalled(ModuleNotFoundError):
    """A part of Sayso cannot be used in this environment. The message says what to install."""


@contextmanager
def needs_extra(extra: str, part: str) -> Iterator[None]:
    """Name the extra if an import in the block finds a dependency missing, or too old."""
    try:
        yield
    except ImportError as fault:
        if (fault.name or "").partition(".")[0] == "sayso":  # a bug, which no install would mend
            raise
        project = "." if _has_server() else "./clients/python"
        raise NotInstalled(
            f'{part} needs the extra "{extra}" ({fault}).'
            f' In a checkout of Sayso, run: pip install "{project}[{extra}]"',
            name=fault.name,
        ) from fault


def require_server(part: str) -> None:
    """Raise `NotInstalled` if this is sayso-client, which comes without the server."""
    if not _has_server():
        raise NotInstalled(
            f"{part} needs the whole of Sayso, and only sayso-client is installed."
            " In a checkout of Sayso, run: pip uninstall sayso-client && pip install ."
        )


def _has_server() -> bool:
    return find_spec("authz_server") is not None
