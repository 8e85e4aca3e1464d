"""`sayso mcp`.

An MCP host starts `connect` for each session and waits for it, so `gateway`, which needs the
authorization server, is imported only when it is asked for. So is the bridge, which sayso-client
has only with an extra.
"""

import asyncio

import click

from sayso.agent import AsyncAgent
from sayso.errors import from_environment
from sayso.installs import NotInstalled, needs_extra, require_server
from sayso_cli import options, output
from sayso_cli.absent import AbsentCommand


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*super().list_commands(ctx), "gateway"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "gateway":
            return super().get_command(ctx, cmd_name)
        try:
            require_server("`sayso mcp gateway`")
        except NotInstalled as fault:
            return AbsentCommand(cmd_name, fault)
        from sayso_cli.commands.gateway import single_gateway

        return single_gateway


@click.group(cls=_Commands)
def mcp() -> None:
    """Bring approvals to an MCP host, or put them in front of an MCP server."""
    output.log_to_terminal()


@mcp.command()
@options.env_file
@click.option(
    "--wait",
    type=options.Duration(at_most="40s"),
    default="10s",
    show_default=True,
    help="How long a call waits for a decision before it answers that it is pending. "
    "With 0, sayso_wait does not wait either.",
)
def connect(wait: int) -> None:
    """Serve a guarded API's tools to an MCP host, over standard input and output."""
    with needs_extra("mcp", "`sayso mcp connect`"):
        from sayso.adapters.bridge import Bridge
        from sayso_cli import stdio

    agent = AsyncAgent.from_env()
    from_environment("SAYSO_RESOURCE")  # or else the host would meet the error, at its first call
    asyncio.run(stdio.serve(Bridge(agent, wait)))
