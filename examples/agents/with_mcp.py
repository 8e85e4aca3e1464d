"""An MCP host of your own, at the API's /mcp. The model proposes, and the host does the rest."""

import asyncio
import os

from mcp import Client

from sayso.adapters.mcp import auth
from sayso.agent import AsyncAgent

ORDER = {"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 10}]}


async def main() -> None:
    sayso = AsyncAgent.from_env()
    async with Client(os.environ["SAYSO_RESOURCE"] + "/mcp", auth=auth(sayso)) as api:
        proposal = (await api.call_tool("purchase_propose", ORDER)).structured_content
    print("Approve at", (await sayso.resume("purchase", proposal["id"])).approval_uri, flush=True)
    print((await sayso.resume("purchase", proposal["id"], wait=600)).for_model())


asyncio.run(main())
