"""Time is seconds since the epoch, read from a clock that is passed in."""

from collections.abc import Callable
from datetime import UTC, datetime

Clock = Callable[[], float]

# How far another machine's clock may run ahead of ours (FAPI 2.0 §5.3.2.1 asks for 10 to 60).
SKEW = 30

_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def to_rfc3339(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime(_FORMAT)


def from_rfc3339(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())
