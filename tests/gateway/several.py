"""A gateway in the place of the sample API, in front of several small MCP servers over HTTP."""

import asyncio
from contextlib import ExitStack
from dataclasses import dataclass, field

import tomlkit
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from authz_server.store.database import blocking_engine
from sayso.agent import AsyncAgent
from sayso.gateway import config, pinned_tools
from sayso.gateway.resource import Gateway
from tests.support import configs
from tests.support.hosts import bridged

TEXT = {"type": "string"}


def tool(name, description="A tool.", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema}


@dataclass
class Server:
    """It answers a call with `says`, or with the members of `reply`, once it no longer `hangs`."""

    tools: list
    says: str = "done"
    reply: dict | None = None
    hangs: bool = False
    is_down: bool = False
    calls: list = field(default_factory=list)

    async def answer(self, message):
        if self.is_down:
            return Response(None, 503)
        if "id" not in message:
            return Response(None, 202)
        reply = {"error": {"code": -32601, "message": "No such method"}}
        if message["method"] == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
            reply = {"result": {"protocolVersion": "2025-11-25", **about}}
        elif message["method"] == "tools/list":
            reply = {"result": {"tools": self.tools}}
        elif message["method"] == "tools/call":
            self.calls.append((message["params"]["name"], message["params"]["arguments"]))
            while self.hangs:  # noqa: ASYNC110 (the test's thread ends it)
                await asyncio.sleep(0.01)
            reply = self.reply or {"result": {"content": [{"type": "text", "text": self.says}]}}
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], **reply})


class Several(ExitStack):
    def __init__(self, world, folder):
        super().__init__()
        self.world, self.file, self.servers = world, folder / "gateway.toml", {}
        self.key = str(world.folder.path / "keys/distributor.jwk")
        world.sites["spare"].app = self._serve

    async def _serve(self, scope, receive, send):
        request = Request(scope, receive)
        server = self.servers[request.url.path.split("/")[1]]
        is_post = request.method == "POST"
        response = await server.answer(await request.json()) if is_post else Response(None, 405)
        await response(scope, receive, send)

    def table(self, name, *tools, **keys):
        """Start a server with these tools, and return its `[upstreams.NAME]` table."""
        self.servers[name] = Server(list(tools))
        return {"url": f"{self.world.sites['spare'].url}/{name}", **keys}

    def load(self, upstreams):
        top = {"issuer": self.world.issuer, "url": self.world.resource, "key": self.key}
        top |= {"database": self.world.urls["api"], "contact": "the platform team"}
        self.file.write_text(tomlkit.dumps(top | {"upstreams": upstreams}))
        return config.load(self.file)

    def pin(self, upstreams, rules=({},), scopes=None):
        """Pin the listed tools, and give the authorization server their types and scopes."""
        loaded = self.load(upstreams)
        pins = {
            name: pinned_tools.listed_by(each, each.pinned).operations
            for name, each in loaded.upstreams.items()
        }
        pinned_tools.save(loaded, pins)
        types = [it.offered_as[tool] for it in loaded.upstreams.values() for tool in it.approve]
        rules = [{"role": "purchasing", "method": "session", **each} for each in rules]
        scopes = scopes or [each.scope for each in loaded.upstreams.values()]
        self.world.restart_server(
            configs.distributor(types=types),
            configs.restock_agent(scopes=scopes),
            types={name: {"rules": rules} for name in types},
        )

    def serve(self, upstreams):
        """Start the gateway on the pins as they are, and return an MCP host that uses it."""
        loaded = self.load(upstreams)
        engine = blocking_engine(loaded.database)
        self.gateway = Gateway(loaded, engine, worker=False, clock=self.world.clock)
        self.callback(lambda gateway=self.gateway: self.world.run(gateway.close()))
        self.world.restart_api(self.gateway.guard)
        return self.enter_context(bridged(self.world.agent(kind=AsyncAgent)))

    def start(self, upstreams, **options):
        self.pin(upstreams, **options)
        return self.serve(upstreams)

    def page_of(self, pending):
        return self.world.person("ana").http.get(pending.structured_content["approval_uri"]).text

    def approve(self, pending):
        self.world.person("ana").decide(pending.structured_content["approval_uri"], "approve")
        return pending
