"""What a verified proof, assertion or signed request leaves for the replay store to remember."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SingleUse:
    key: str
    acceptable_until: float
