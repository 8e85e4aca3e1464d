"""Time is seconds since the epoch, read from a clock that is passed in."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

Clock = Callable[[], float]

# How far another machine's clock may run ahead of ours (FAPI 2.0 §5.3.2.1 asks for 10 to 60).
SKEW = 30

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def to_rfc3339(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime(_FORMAT)


def from_rfc3339(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())


def seconds_in(duration: str) -> int | None:
    """Return the seconds in a duration such as "90s", "15m" or "7d", or None if it is not one."""
    found = re.fullmatch(r"([0-9]{1,8}) ?([smhd])", duration.lower())
    return int(found[1]) * _SECONDS[found[2]] if found else None


def to_duration(seconds: int) -> str:
    """Write seconds as `seconds_in` reads them, in the largest unit that leaves no remainder."""
    unit = next(it for it in "dhms" if seconds % _SECONDS[it] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"
