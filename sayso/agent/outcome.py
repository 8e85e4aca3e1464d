"""What an agent is told. It never holds a key, a token or a signed revision."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How far `run` got.

    - `pending`: a person has not decided. Show them `approval_uri` and `binding_code`.
    - `done`: it was executed, once. See `result`.
    - `refused`: it was not executed. `reason` says why, and `comment` is the approver's.
    - `unconfirmed`: it may have been executed. Run it again with the same key, never a new one.
    """

    status: Literal["pending", "done", "refused", "unconfirmed"]
    detail: str
    proposal_id: str | None = None
    approval_uri: str | None = None
    binding_code: str | None = None
    execution_id: str | None = None
    result: Any = None
    reason: str | None = None
    comment: str | None = None
    problem: Mapping[str, Any] = field(default_factory=dict)  # the refusal as it was sent


class AgentError(Exception):
    """A server could not be reached, or refused something other than the action itself."""

    def __init__(self, detail: str, *, reason: str, problem: Mapping[str, Any] | None = None):
        super().__init__(detail)
        self.reason, self.problem = reason, problem or {}
