"""Passing on the resources and prompts that the operator has listed for an MCP upstream."""

from collections.abc import Awaitable, Callable, Iterator

from sayso.formats import listed_uris, passed_context
from sayso.formats.problems import Problem
from sayso.formats.relaying import wrap
from sayso.formats.strict_json import Object
from sayso.gateway import declaring
from sayso.gateway.relaying import LISTING_FRESH_FOR, Relayer
from sayso.gateway.upstreams.interface import Operation, UpstreamFailed
from sayso.gateway.upstreams.mcp import results
from sayso.gateway.upstreams.mcp.upstream import McpUpstream
from sayso.guard import Guard
from sayso.guard.core.arguments import ByUpstreamSchema
from sayso.guard.core.declarations import Relay

Version = Callable[[Operation], str]


def declare(guard: Guard, relayer: Relayer, version_of: Version) -> None:
    settings = relayer.settings
    for prompt, name in settings.prompts_offered_as.items():
        pinned = relayer.tools[prompt]
        declaring.pass_through(guard, relayer, pinned, name, version_of(pinned))
    if settings.resources and isinstance(relayer.upstream, McpUpstream):
        resources = _Resources(relayer, relayer.upstream)
        for tool, relay in resources.tools():
            declaring.read(guard, relayer, tool.name, version_of(tool), relay)


class _ListedUri(ByUpstreamSchema):
    """Reads the `uri`. One that is not listed is refused here, before it is audited as read."""

    def __init__(self, schema: Object, listed: listed_uris.ListedUris) -> None:
        super().__init__(schema)
        self._listed = listed

    def read(self, values: Object, *, from_text: bool = False) -> Object:
        arguments = super().read(values)
        if (uri := arguments["uri"]) not in self._listed:
            raise Problem("not-found", f"The gateway does not list the resource {uri!a}.")
        return arguments


class _Resources:
    def __init__(self, relayer: Relayer, upstream: McpUpstream) -> None:
        self._relayer, self._upstream = relayer, upstream
        self._entries = relayer.settings.resources
        self._listed = listed_uris.ListedUris(self._entries)

    def tools(self) -> Iterator[tuple[Operation, Relay]]:
        """Yield the tool that lists the resources, and the one that reads one."""
        name = self._relayer.settings.name
        tool = Operation(
            name=passed_context.LIST + name,
            description=f"List the resources of {name}.",
            input_schema={"type": "object", "properties": {}, "additionalProperties": False},
        )
        yield tool, Relay(tool.description or "", ByUpstreamSchema(tool.input_schema), self._list)
        tool = Operation(
            name=passed_context.READ + name,
            description=f"Read a resource of {name}, such as one that a result links to.",
            input_schema={
                "type": "object",
                "properties": {"uri": {"type": "string", "maxLength": listed_uris.MAX_LENGTH}},
                "required": ["uri"],
                "additionalProperties": False,
                passed_context.URIS: self._entries,
            },
        )
        reader = _ListedUri(tool.input_schema, self._listed)
        yield tool, Relay(tool.description or "", reader, self._read, audited="uri")

    async def _read(self, arguments: Object, _on_progress: object) -> Object:
        return await self._relayed(lambda: self._upstream.read_resource(arguments["uri"]))

    async def _list(self, _arguments: Object, _on_progress: object) -> Object:
        return await self._relayed(self._listing)

    async def _listing(self) -> Object:
        """Return the listed entries, and what their templates cover, in the upstream's words."""
        known = await self._upstream.resources()
        resources = {it["uri"]: it for it in known["resources"] if it["uri"] in self._listed}
        described = {it["uriTemplate"]: it for it in known["resourceTemplates"]}
        templates = []
        for entry in self._entries:
            if listed_uris.is_template(entry):
                templates.append(described.get(entry) or {"uriTemplate": entry, "name": entry})
            else:
                resources.setdefault(entry, {"uri": entry, "name": entry})
        listing = {"resources": [*resources.values()], "resourceTemplates": templates}
        answer = {"content": [], "structuredContent": listing, "isError": False}
        return results.fitted(answer, self._relayer.secrets.hide)

    async def _relayed(self, request: Callable[[], Awaitable[Object]]) -> Object:
        with self._relayer.holding_a_place():
            try:
                await self._relayer.refresh(LISTING_FRESH_FOR)  # which connects, if need be
                return wrap(await self._relayer.answer_of(request()))
            except UpstreamFailed as failure:
                raise Problem("upstream-failed", str(failure)) from None
