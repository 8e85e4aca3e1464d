"""The `sayso` command."""

import sys
from importlib import import_module
from typing import Any

import click

from sayso.installs import NotInstalled, require_server
from sayso_cli.absent import AbsentCommand

# Each command has the line that --help shows, so that --help need not import any of them.
SECTIONS = {
    "Try it": {
        "demo": "Watch an agent buy stock, with you as the approver.",
        "drill": "Poison a catalog, set an agent to work, and count what got through.",
    },
    "Run the server": {
        "init": "Write sayso.toml and a key, and invite the first approver.",
        "check": "Read sayso.toml, and warn of rules that cannot be reached or met.",
        "serve": "Run the authorization server.",
        "migrate": "Bring the database to this Sayso's format.",
        "backup": "Copy the database while the server runs.",
        "after-restore": "Void what a restored backup has brought back.",
    },
    "Look after it": {
        "resources": "Register guarded APIs.",
        "clients": "Register agents, and switch them off.",
        "people": "Invite approvers, and give or take their roles.",
        "sign-ins": "Show what the last sign-in through a provider brought.",
        "connections": "List and end the connections that people have given to MCP hosts.",
        "policy": "See what the rules make of an action.",
        "approvals": "List, show and revoke approvals, and write their receipts.",
        "keys": "List, rotate and revoke keys.",
        "audit": "Verify, read and export the audit logs, and erase old content.",
        "verify": "Check a receipt, with no network and no database.",
    },
    "With no API of your own": {
        "run": "Run a command, once, after a person has approved it.",
        "hook": "Hold a coding agent's tool call until a person has approved it.",
    },
    "For agents and APIs": {
        "ask": "Propose an action from a script, and run it once a person approves.",
        "executor": "Ask for and execute what agents propose, as an API's separate executor.",
        "gateway": "Put approvals in front of MCP servers and HTTP APIs, with no code.",
        "mcp": "Bring approvals to an MCP host, or put them in front of an MCP server.",
        "guard": "Look after a guarded API: its worker, and what it could not confirm.",
    },
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
# These are in sayso-client too, where the last two need their extras.
CLIENT_COMMANDS = ("ask", "executor", "hook", "run", "guard", "mcp")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        try:
            if cmd_name not in CLIENT_COMMANDS:
                require_server(f"`sayso {cmd_name}`")
            command: click.Command = getattr(import_module(f"sayso_cli.commands.{name}"), name)
        except NotInstalled as fault:
            return AbsentCommand(cmd_name, fault)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl(list(commands.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as failure:
            if cause := _in_words(failure):
                raise click.ClickException(cause) from None
            raise


def _in_words(failure: Exception) -> str | None:
    """Return the message for an expected failure, or None for a bug, which needs a traceback.

    The imports are here so that --help starts quickly. The server's errors are imported only if
    they are loaded already, since a client's machine may have no server installed.
    """
    from sayso.agent import AgentError
    from sayso.errors import ConfigError, Invalid
    from sayso.formats.problems import Problem

    if isinstance(failure, ConfigError | AgentError | Invalid | NotInstalled):
        return str(failure)
    if isinstance(failure, Problem):
        return f"{failure.kind.title}."
    if isinstance(failure, OSError) and failure.filename:
        return f"Cannot use {failure.filename}: {failure.strerror}."
    if "authz_server.errors" in sys.modules:
        from authz_server.errors import OAuthError

        if isinstance(failure, OAuthError):
            return failure.description
    if "sqlalchemy.exc" in sys.modules:
        from sqlalchemy.exc import DBAPIError

        if isinstance(failure, DBAPIError):
            return f"The database cannot be used: {str(failure.orig).strip().splitlines()[0]}"
    return None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sayso")
def main() -> None:
    """Make an AI agent get a person's approval before it moves money or data."""
