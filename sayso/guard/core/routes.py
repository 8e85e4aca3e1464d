"""The operations of a declared action or tool, each with its method and path."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from sayso import body_limits
from sayso.errors import ConfigError
from sayso.formats import paths
from sayso.formats.problems import Problem
from sayso.guard.core.arguments import BySchema
from sayso.guard.core.declarations import Action, Declaration, Relay, Tool
from sayso.guard.core.http import Answer
from sayso.guard.core.operations import execute, for_executor, propose, relay_call
from sayso.guard.core.operations.call_tool import call_tool
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.risks import HIGH_IMPACT
from sayso.storage.audit import AuditContext


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    verb: str
    declaration: Declaration
    handler: Callable[[GuardRequest], Awaitable[Answer]]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(/([\w.~-]+|\{\w+\}))+", self.path, re.ASCII):
            raise ConfigError(f"{self.declaration.name}: write the path as /words/{{parameter}}.")

    @property
    def event(self) -> str:
        return f"{self.declaration.name}.{self.verb}"

    @property
    def max_body_bytes(self) -> int:
        makes_revision = self.verb in ("propose", "revise")
        is_large = makes_revision or (self.verb == "call" and self.declaration.is_relayed)
        return body_limits.MAX_LARGE_BYTES if is_large else body_limits.MAX_BYTES

    @property
    def begins_with_a_transaction(self) -> bool:
        """Whether its handler calls no hook and no other server before `GuardRequest.transact`."""
        if self.verb == "call":
            return self.declaration.is_relayed
        return self.verb in ("propose", "read", "execute")

    @property
    def is_open_to_connectors(self) -> bool:
        """Whether it only reads or proposes. A tool that writes would act with no approval."""
        if self.verb in ("call", "read_call"):
            return not self.declaration.risk.writes
        return self.verb in ("propose", "read", "withdraw", "read_execution")

    def check_size_of(self, body: bytes) -> None:
        """Refuse a body that came through `/mcp`, if the operation's own route would."""
        if len(body) > (limit := self.max_body_bytes):
            raise Problem("request-too-large", f"The body is larger than {limit} bytes.")

    def add_to(self, audit_context: AuditContext) -> None:
        """Name this operation, and the status of its success, in the request's audit rows."""
        audit_context.tool = self.declaration.name
        audit_context.tool_version = self.declaration.version
        audit_context.risk = self.declaration.risk.name
        audit_context.response = "201" if self.verb in ("propose", "execute") else "200"


def of_action(action: Action) -> list[Operation]:
    proposal, execution = f"{action.proposals_path}/{{id}}", f"{action.executions_path}/{{id}}"
    of_executor = (  # the queue comes before `proposal`, whose path would match it
        ("GET", action.queue_path, "queue", for_executor.read_queue),
        ("POST", f"{proposal}/refusal", "refuse", for_executor.refuse),
    )
    return [
        Operation(method, path, verb, action, partial(handler, action))
        for method, path, verb, handler in (
            *(of_executor if action.executor else ()),
            ("POST", action.proposals_path, "propose", propose.propose),
            ("GET", action.proposals_path, "list", propose.list_open),
            ("GET", proposal, "read", propose.read),
            ("PUT", proposal, "revise", propose.revise),
            ("DELETE", proposal, "withdraw", propose.withdraw),
            ("POST", action.executions_path, "execute", execute.execute),
            ("GET", execution, "read_execution", execute.read),
        )
    ]


def of_tool(tool: Tool) -> list[Operation]:
    if unknown := set(re.findall(r"\{(\w+)\}", tool.path)) - tool.fields.keys():
        raise ConfigError(f"{tool.name}: the path's {min(unknown)} is not among the arguments.")
    operations = [Operation(tool.method, tool.path, "call", tool, partial(call_tool, tool))]
    if isinstance(tool.function, Relay):
        path, read = f"{tool.calls_path}/{{id}}", partial(relay_call.read, tool)
        operations.append(Operation("GET", path, "read_call", tool, read))
    return operations


def connectors_refusal(action: Action) -> Operation:
    refuse = partial(for_executor.refuse, action)
    return Operation("POST", paths.CONNECTORS_REFUSAL, "refuse", action, refuse)


# The connectors' queue is one for all actions, so its audit rows give this in place of an action.
_ANY_ACTION = Declaration(
    name="connectors",
    description="",
    arguments=BySchema({}),
    version="1",
    risk=HIGH_IMPACT,
    scope=None,
    needs_person=False,
    calls_per_session=HIGH_IMPACT.calls_per_session,
    timeout=HIGH_IMPACT.seconds,
    shadow=False,
)
CONNECTORS_QUEUE = Operation(
    "GET", paths.CONNECTORS_QUEUE, "queue", _ANY_ACTION, for_executor.read_connectors_queue
)
