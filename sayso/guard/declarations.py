"""What an adopter has declared: actions, which need approval, and tools, which need a scope."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel, ValidationError
from sqlalchemy.orm import Session

from sayso.guard.hooks import Caller, Draft, Run
from sayso.guard.limits import Limit
from sayso.ids import digest
from sayso.problems import Problem
from sayso.revision import MAX_NOTE
from sayso.strict_json import Object

MAX_ERRORS = 50


class Hooks(Protocol):
    """`send(run)`, `find(run)` and `undo(db, run)` are optional."""

    def describe(self, db: Session, args: Any, caller: Caller, /) -> Draft: ...

    def apply(self, db: Session, run: Run, /) -> Any: ...


@dataclass(frozen=True)
class Action:
    name: str
    model: type[BaseModel]
    hooks: Hooks
    scope: str
    proposals_path: str
    executions_path: str
    limits: Sequence[Limit]
    version: str
    expires_in: int
    timeout: float
    deduplicated: bool

    @property
    def policy(self) -> str:
        return "sha256:" + digest(self.name, self.version, [repr(each) for each in self.limits])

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

    def describe_for_agents(self, resource: str) -> Object:
        schema = _schema(self.model)
        reason = {"type": "string", "maxLength": MAX_NOTE, "description": "Shown to the approver."}
        schema["properties"].setdefault("reason", reason)
        return {
            "description": inspect.getdoc(type(self.hooks)) or "",
            "scope": self.scope,
            "schema": schema,
            "proposals_uri": resource + self.proposals_path,
            "executions_uri": resource + self.executions_path,
        }


@dataclass(frozen=True)
class Tool:
    name: str
    model: type[BaseModel]
    function: Callable[[Session, Any, Caller], Any]
    scope: str
    method: str
    path: str

    def describe_for_agents(self, resource: str) -> Object:
        return {
            "description": inspect.getdoc(self.function) or "",
            "scope": self.scope,
            "schema": _schema(self.model),
            "method": self.method,
            "uri": resource + self.path,
        }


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


def _schema(model: type[BaseModel]) -> Object:
    return {"properties": {}, **model.model_json_schema(), "additionalProperties": False}
