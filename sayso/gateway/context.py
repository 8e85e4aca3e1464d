"""Passing on the resources and prompts that the operator has listed for an MCP upstream."""

from collections.abc import Awaitable, Callable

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

Version = Callable[[Operation], str]


def declare(guard: Guard, relayer: Relayer, version_of: Version) -> None:
    settings = relayer.settings
    for prompt, name in settings.prompts_offered_as.items():
        pinned = relayer.tools[prompt]
        declaring.pass_through(guard, relayer, pinned, name, version_of(pinned))
    if settings.resources and isinstance(relayer.upstream, McpUpstream):
        resources = _Resources(relayer, relayer.upstream)
        lister, reader = resources.lister, resources.reader
        declaring.read(guard, relayer, lister, lister.name, version_of(lister), resources.list)
        declaring.read(
            guard, relayer, reader, reader.name, version_of(reader), resources.read, audited="uri"
        )


class _Resources:
    def __init__(self, relayer: Relayer, upstream: McpUpstream) -> None:
        self._relayer, self._upstream = relayer, upstream
        name, self._entries = relayer.settings.name, relayer.settings.resources
        self._listed = listed_uris.ListedUris(self._entries)
        self.lister = Operation(
            name=passed_context.LIST + name,
            description=f"List the resources of {name}.",
            input_schema={"type": "object", "properties": {}, "additionalProperties": False},
        )
        self.reader = Operation(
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

    async def read(self, arguments: Object, _on_progress: object) -> Object:
        if (uri := arguments["uri"]) not in self._listed:
            raise Problem("not-found", "The gateway does not list that resource.")
        return await self._relayed(lambda: self._upstream.read_resource(uri))

    async def list(self, _arguments: Object, _on_progress: object) -> Object:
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
