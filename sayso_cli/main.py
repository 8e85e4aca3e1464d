"""The `sayso` command."""

from importlib import import_module
from typing import Any

import click

# With the line that --help shows, so that it need not import them all.
COMMANDS = {
    "demo": "Watch an agent buy stock, with you as the approver.",
    "ask": "Propose an action from a script, and run it once a person approves.",
    "mcp": "Bring approvals to an MCP host, or put them in front of an MCP server.",
    "guard": "Look after a guarded API: its worker, and what it could not confirm.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"sayso_cli.commands.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from sayso import ConfigError
        from sayso.agent import AgentError
        from sayso.problems import Problem

        try:
            return super().invoke(ctx)
        except (ConfigError, AgentError) as fault:
            raise click.ClickException(str(fault)) from None
        except Problem as problem:
            raise click.ClickException(f"{problem.kind.title}.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sayso")
def main() -> None:
    """Make an AI agent get a person's approval before it moves money or data."""
