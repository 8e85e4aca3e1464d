"""What a guard offers to connectors: its description for the bridge, and the routes it names."""

from collections.abc import Sequence
from functools import cached_property

import httpx
from starlette.routing import compile_path

from sayso.agent.metadata import Metadata
from sayso.formats.problems import Problem
from sayso.guard.core.declarations import Declaration
from sayso.guard.core.routes import Operation
from sayso.guard.core.runtime import Runtime


class Catalogue:
    """Describes the operations that have been declared when it is made."""

    def __init__(self, runtime: Runtime, operations: Sequence[Operation]) -> None:
        self.operations, self._runtime = tuple(operations), runtime
        self._prefix = httpx.URL(runtime.resource).path.rstrip("/")

    @cached_property
    def metadata(self) -> Metadata:
        """The API's metadata as the bridge reads it, without what a connector cannot use."""
        resource, actions = self._runtime.resource, self._runtime.actions
        described = {
            "resource": resource,
            "sayso_contact": self._runtime.options.contact,
            "sayso_actions": {
                name: action.describe_for_agents(resource) | {"may_pass": False}
                for name, action in actions.items()
            },
            "sayso_tools": {
                it.name: it.describe_for_agents(resource) for it in self._offered("call")
            },
        }
        return Metadata.read(described)

    @cached_property
    def scopes(self) -> list[str]:
        offered = (*self._offered("propose"), *self._offered("call"))
        return sorted({each.scope for each in offered if each.scope})

    def route(self, method: str, url: httpx.URL) -> tuple[Operation, dict[str, str]]:
        """Return the operation that serves a request to the API, and the parameters in its path."""
        path = url.path.removeprefix(self._prefix)
        for operation in self.operations:
            # A gateway may have thousands of routes, so one that plainly differs gets no pattern.
            may_match = operation.method == method and path.startswith(operation.path.split("{")[0])
            if may_match and (found := compile_path(operation.path)[0].fullmatch(path)):
                return operation, found.groupdict()
        raise Problem("not-found")

    def _offered(self, verb: str) -> list[Declaration]:
        usable = (each for each in self.operations if each.is_open_to_connectors)
        return [each.declaration for each in usable if each.verb == verb]
