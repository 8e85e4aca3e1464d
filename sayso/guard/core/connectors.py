"""What sets a call through a hosted MCP client's connection apart from an agent's."""

from dataclasses import dataclass
from typing import Self

from sayso.formats.connections import ActiveConnectorToken
from sayso.formats.revision import Revision
from sayso.formats.strict_json import Object

SESSION_SECONDS = 3600


@dataclass(frozen=True)
class Connector:
    """The connection that a call came through, and the client that executes what it proposes."""

    via: Object  # a revision's `connection` member
    executor: str

    @classmethod
    def of_token(cls, active: ActiveConnectorToken) -> Self:
        return cls(active.connection.model_dump(), active.executor)

    @classmethod
    def of_revision(cls, revision: Revision) -> Self | None:
        via = revision.connection
        return cls(via.model_dump(), revision.executor) if via else None


def session_at(now: float) -> str:
    """Return the session of every connected person, which is the clock's hour.

    A connection lasts for months, and a new one must not give its person new limits.
    """
    return f"hour {int(now // SESSION_SECONDS)}"
