"""What an adopter has declared: actions, which need approval, and tools, which need a scope."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError

from sayso.guard.hooks import Caller, Run
from sayso.guard.limits import Limit
from sayso.guard.risks import RiskClass
from sayso.ids import digest
from sayso.problems import Problem
from sayso.revision import MAX_NOTE
from sayso.strict_json import Object

MAX_ERRORS = 50


class Hooks(Protocol):
    """`send(run)`, `find(run)` and `undo(db, run)` are optional."""

    def describe(self, db: Any, args: Any, caller: Caller, /) -> Any: ...

    def apply(self, db: Any, run: Run, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Declared:
    name: str
    description: str
    model: type[BaseModel]
    version: str
    risk: RiskClass
    scope: str | None
    needs_person: bool
    calls_per_session: int
    timeout: float
    shadow: bool

    @property
    def schema(self) -> Object:
        """The arguments' JSON Schema, as strict as `validated` is."""
        schema = {"properties": {}, **self.model.model_json_schema()}
        for each in (schema, *schema.get("$defs", {}).values()):
            if "properties" in each:
                each["additionalProperties"] = False
        return schema

    def describe_for_agents(self, resource: str) -> Object:
        return {
            "description": self.description,
            "risk": self.risk.name,
            "version": self.version,
            "scope": self.scope,
            "needs_person": self.needs_person,
            "schema": self.schema,
        }


@dataclass(frozen=True, kw_only=True)
class Action(Declared):
    hooks: Hooks
    proposals_path: str
    executions_path: str
    limits: Sequence[Limit]
    executor: str | None
    expires_in: int
    deduplicated: bool | Callable[[Run], Any]
    max_attempts: int

    @cached_property
    def policy(self) -> str:
        limits = [repr(each) for each in self.limits]
        return "sha256:" + digest(self.name, self.version, limits, self.executor)

    def optional_hook(self, name: str) -> Callable[..., Any] | None:
        return getattr(self.hooks, name, None)

    def read(self, body: Object) -> tuple[BaseModel, str | None]:
        """The arguments, and the agent's `reason`, which every action takes."""
        reason = body.get("reason")
        if reason is not None and (not isinstance(reason, str) or len(reason) > MAX_NOTE):
            raise invalid([(("reason",), f"Give text of at most {MAX_NOTE} characters")])
        if "reason" not in self.model.model_fields:
            body = {name: value for name, value in body.items() if name != "reason"}
        return validated(self.model, body), reason or None

    @property
    def schema(self) -> Object:
        schema = super().schema
        reason = {"type": "string", "maxLength": MAX_NOTE, "description": "Shown to the approver."}
        schema["properties"].setdefault("reason", reason)
        return schema

    def describe_for_agents(self, resource: str) -> Object:
        return {
            **super().describe_for_agents(resource),
            "proposals_uri": resource + self.proposals_path,
            "executions_uri": resource + self.executions_path,
        }


@dataclass(frozen=True, kw_only=True)
class Tool(Declared):
    function: Callable[[Any, Any, Caller], Any]
    method: str
    path: str

    @property
    def takes_query(self) -> bool:
        return self.method in ("GET", "DELETE")

    @property
    def needs_key(self) -> bool:
        """The other methods are idempotent by their nature, or say what the state is to be."""
        return self.risk.writes and self.method == "POST"

    def describe_for_agents(self, resource: str) -> Object:
        route = {"method": self.method, "uri": resource + self.path}
        return super().describe_for_agents(resource) | route


def validated(model: type[BaseModel], values: Object, *, from_text: bool = False) -> BaseModel:
    """Strictly, whatever the model's own settings: no unknown field, and no coercion of JSON."""
    try:
        return model.model_validate_json(json.dumps(values), strict=not from_text, extra="forbid")
    except ValidationError as error:
        raise invalid((fault["loc"], fault["msg"]) for fault in error.errors()) from None


def invalid(faults: Iterable[tuple[Sequence[str | int], str]]) -> Problem:
    errors = [{"pointer": _pointer(path), "detail": detail} for path, detail in faults]
    first = errors[0]
    cause = f"{first['pointer'] or 'The body'}: {first['detail']}."
    return Problem("invalid-request", cause, errors=errors[:MAX_ERRORS])


def _pointer(path: Sequence[str | int]) -> str:
    """RFC 6901."""
    return "".join("/" + str(part)[:100].replace("~", "~0").replace("/", "~1") for part in path)
