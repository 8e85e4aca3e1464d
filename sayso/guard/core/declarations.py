"""What an adopter has declared: actions, which need approval, and tools, which need a scope."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from sayso.formats import exact_json
from sayso.formats.documents import REVISES, OnProgress
from sayso.formats.revision import MAX_NOTE, Revision
from sayso.formats.strict_json import Object
from sayso.guard.core.arguments import Arguments, ByUpstreamSchema, invalid
from sayso.guard.core.hooks import Caller, Run
from sayso.guard.core.limits import Limit, policy_fields
from sayso.guard.core.pinned_votes import Pinned
from sayso.guard.core.queries import needing_json
from sayso.guard.core.risks import RiskClass
from sayso.ids import digest
from sayso.terminal import printable


class Hooks(Protocol):
    """The adopter's class for an action. It may add `send(run)`, `find(run)`, `undo(db, run)`."""

    def describe(self, db: Any, args: Any, caller: Caller, /) -> Any: ...

    def apply(self, db: Any, run: Run, /) -> Any: ...


class NoResult(Exception):
    """A relayed call may have run. The message says why that is not known, and holds no secret."""


class RelayedHooks(ABC):
    """The base of a gateway's hooks, and of no adopter's. Its `send` may take minutes."""

    reader: Arguments  # it reads the arguments as the upstream would
    former_versions: Sequence[str]  # the approvals of these versions still stand
    seconds: float  # how long `send` may take
    may_pass: bool  # whether `passes` holds for any arguments

    @abstractmethod
    def passes(self, args: Any) -> bool:
        """Whether the operator says that such a call is a reversible write."""

    @abstractmethod
    async def send(self, run: Run, on_progress: OnProgress) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What an action and a tool have in common."""

    name: str
    description: str
    arguments: Arguments
    version: str
    risk: RiskClass
    scope: str | None
    needs_person: bool
    calls_per_session: int
    timeout: float
    shadow: bool

    @property
    def is_relayed(self) -> bool:
        """Whether the arguments are another server's, and must reach it exactly."""
        return isinstance(self.arguments, ByUpstreamSchema)

    @cached_property
    def schema(self) -> Object:
        return self.arguments.schema()

    @cached_property
    def fields(self) -> Object:
        """The schemas of the arguments that were declared, by name."""
        return dict(self.arguments.schema()["properties"])

    def describe_for_agents(self, resource: str) -> Object:
        return {
            "description": self.description,
            "risk": self.risk.name,
            "version": self.version,
            "scope": self.scope,
            "needs_person": self.needs_person,
            "schema": self.schema,
            **({"relayed": True} if self.is_relayed else {}),
        }


@dataclass(frozen=True, kw_only=True)
class Action(Declaration):
    hooks: Hooks
    proposals_path: str
    executions_path: str
    limits: Sequence[Limit]
    executor: str | None
    pinned: Pinned | None
    expires_in: int
    deduplicated: bool | Callable[[Run], Any]
    max_attempts: int

    @cached_property
    def policy(self) -> str:
        """Hash the settings whose change voids an approval.

        The hash is part of the stored format: computing it otherwise would void them on upgrade.
        """
        return self._policy_of(self.version)

    def policy_for(self, earlier: Revision) -> str:
        """Return the hash that an earlier revision must have in order to stand."""
        former = self.relay.former_versions if self.relay else ()
        if earlier.policy not in map(self._policy_of, former):
            return self.policy
        # The first release had no escapes. What looks like one would now be sent as another value.
        means_the_same = exact_json.escape(earlier.terms) == earlier.terms
        return earlier.policy if means_the_same else self.policy

    def _policy_of(self, version: str) -> str:
        limits = list(map(policy_fields, self.limits))
        return "sha256:" + digest(self.name, version, limits, self.executor)

    @property
    def queue_path(self) -> str:
        return f"{self.proposals_path}/queue"

    @property
    def relay(self) -> RelayedHooks | None:
        return self.hooks if isinstance(self.hooks, RelayedHooks) else None

    def optional_hook(self, name: str) -> Callable[..., Any] | None:
        return getattr(self.hooks, name, None)

    def read(self, body: Object) -> tuple[Any, str | None]:
        """Return the validated arguments, and the agent's `reason`, which every action takes."""
        if self.is_relayed and "reason" in self.fields:  # it is the upstream's, and no note
            return self.arguments.read(body), None
        reason = body.get("reason")
        if reason is not None and (not isinstance(reason, str) or len(reason) > MAX_NOTE):
            raise invalid([(("reason",), f"Give text of at most {MAX_NOTE} characters")])
        if "reason" not in self.fields:
            body = {name: value for name, value in body.items() if name != "reason"}
        return self.arguments.read(body), reason or None

    @cached_property
    def schema(self) -> Object:
        schema = self.arguments.schema()
        reason = {"type": "string", "maxLength": MAX_NOTE, "description": "Shown to the approver."}
        schema["properties"].setdefault("reason", reason)
        schema["properties"][REVISES] = {
            "type": "string",
            "maxLength": 255,
            "description": "Leave this out, unless a person asked for changes to a proposal. "
            "Then give that proposal's id, with the corrected arguments.",
        }
        return schema

    def describe_for_agents(self, resource: str) -> Object:
        return {
            **super().describe_for_agents(resource),
            "proposals_uri": resource + self.proposals_path,
            "executions_uri": resource + self.executions_path,
            "executor": self.executor,
            **({"may_pass": True} if self.relay and self.relay.may_pass else {}),
            **({"queue_uri": resource + self.queue_path} if self.executor else {}),
        }


@dataclass(frozen=True)
class Relay:
    """A tool that passes its call on to another server, and holds no transaction meanwhile."""

    description: str
    reader: Arguments
    send: Callable[[Any, OnProgress], Awaitable[Any]]
    audited: str | None = None  # the argument that says what is read, if the tool's name does not

    def audit_detail(self, args: Any) -> str | None:
        return printable(args[self.audited]) if self.audited else None


@dataclass(frozen=True, kw_only=True)
class Tool(Declaration):
    function: Callable[[Any, Any, Caller], Any] | Relay
    method: str
    path: str

    @property
    def takes_query(self) -> bool:
        return self.method in ("GET", "DELETE")

    @cached_property
    def needs_json(self) -> list[str]:
        """The arguments that a query can carry only in `sayso_arguments`."""
        return needing_json(self.arguments, self.path) if self.takes_query else []

    @property
    def calls_path(self) -> str:
        """Where the calls of a relayed tool are collected."""
        return f"{self.path}/calls"

    @property
    def needs_key(self) -> bool:
        """Whether a call needs an idempotency key. Only a POST that writes is unsafe to repeat."""
        return self.risk.writes and self.method == "POST"

    def describe_for_agents(self, resource: str) -> Object:
        route: Object = {"method": self.method, "uri": resource + self.path}
        if self.needs_json:
            route["needs_json"] = self.needs_json
        if isinstance(self.function, Relay):
            route["calls_uri"] = resource + self.calls_path
        return super().describe_for_agents(resource) | route
