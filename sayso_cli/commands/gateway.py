"""`sayso gateway`, and `sayso mcp gateway`, which is its form for a single MCP server."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from sayso_cli import output
from sayso_cli.gateway import (
    adding,
    connector_reports,
    connectors,
    creating,
    pinning,
    reports,
    server_entries,
    sources,
)
from sayso_cli.options import Command


def _use_file(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Keep the file for the command. One that is named after the command replaces the group's."""
    context.obj = path or context.obj


_config = partial(
    click.option,
    "--config",
    "-c",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_use_file,
    expose_value=False,
    help="The gateway's file.",
)
_port = click.option(
    "--port",
    type=click.IntRange(1, 65534),
    default=8400,
    show_default=True,
    help="The authorization server's port. The gateway takes the next.",
)


def _repeatable(*options: tuple[str, ...]) -> Callable[[Command], Command]:
    def add_to(command: Command) -> Command:
        for *names, metavar, text in reversed(options):
            said = f"{text} Repeatable."
            command = click.option(*names, multiple=True, metavar=metavar, help=said)(command)
        return command

    return add_to


_tools_and_secrets = _repeatable(
    ("--pass", "passed", "TOOL", "Let this tool through with no approval."),
    ("--approve", "TOOL", "This tool needs approval."),
    ("--env", "NAME", "Hand this variable on to COMMAND."),
    ("--header", "NAME=VARIABLE", "Send this header to URL, with the value of that variable."),
)


@click.group(invoke_without_command=True)
@_config(default="gateway.toml", show_default=True)
@click.pass_context
def gateway(context: click.Context) -> None:
    """Put approvals in front of MCP servers and HTTP APIs. With no command, it serves."""
    # A command reports an upstream's failure itself, so the log need not warn of it too.
    output.log_to_terminal(logging.ERROR if context.invoked_subcommand else logging.WARNING)
    if context.invoked_subcommand is None:
        from sayso_cli.server.gateway import serve  # the other commands need no pages

        serve(context.obj)


@gateway.command()
@_port
@_config()
@click.pass_obj
def init(path: Path, port: int) -> None:
    """Write a gateway, its server and an agent's key, and invite you as the approver."""
    reports.show(reports.next_steps(creating.create(path, port), "sayso gateway"))


@gateway.command()
@click.argument("name")
@click.argument("upstream", nargs=-1, metavar="[-- COMMAND... | URL]")
@click.option(
    "--openapi",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The document of an HTTP API.",
)
@click.option("--url", metavar="URL", help="That API's base URL.")
@_tools_and_secrets
@_repeatable(
    ("--resource", "resources", "URI", "Let this MCP resource be read. It may be a URI template."),
    ("--prompt", "prompts", "NAME", "Offer this MCP prompt."),
    ("--slashes", "PARAMETER", "Let this parameter of the API's paths hold slashes."),
)
@click.option("--role", help=f"Who approves a new tool. By default {server_entries.ROLE}.")
@click.option(
    "--alone",
    is_flag=True,
    help="In place of a role, the person who has connected a host approves a new tool.",
)
@click.option(
    "--list",
    "only_list",
    is_flag=True,
    help="List all that the upstream offers, and change nothing.",
)
@_config()
@click.pass_obj
def add(
    path: Path,
    /,
    name: str,
    upstream: tuple[str, ...],
    openapi: Path | None,
    url: str | None,
    passed: tuple[str, ...],
    approve: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    role: str | None,
    alone: bool,
    only_list: bool,
    **lists: tuple[str, ...],
) -> None:
    """Add an MCP server or an HTTP API, or more tools of one that is there.

    A tool that neither --pass nor --approve names is hidden. If you name none, all need approval,
    unless there are more than 40.
    """
    if alone and role is not None:
        raise click.UsageError("Give either --role or --alone.")
    names_approver = alone or role is not None
    if not names_approver:
        role = server_entries.ROLE
    source = sources.described(upstream, env, header, url, openapi)
    if only_list:
        reports.show(reports.listing(*adding.listed(path, name, source)))
    else:
        added = adding.add(path, name, source, passed, approve, role, lists)
        reports.show(reports.addition(added, role, names_approver=names_approver))
        reports.show(connector_reports.addition(added))


@gateway.command("connectors")
@click.option("--role", help=f"Who may connect a host. By default {server_entries.ROLE}.")
@_config()
@click.pass_obj
def turn_on_connectors(path: Path, role: str | None) -> None:
    """Let MCP hosts such as claude.ai connect by URL, and print that URL."""
    reports.show(connector_reports.turning_on(connectors.turn_on(path, role)))


@gateway.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--yes", is_flag=True, help="Accept the changes without being asked.")
@_config()
@click.pass_obj
def pin(path: Path, names: tuple[str, ...], yes: bool) -> None:
    """Show how each upstream's tools have changed, and accept them as they are now."""
    pinned, unfinished = [], []
    for each in pinning.compare(path, names):
        name = each.upstream.name
        reports.show([*each.diff, *each.faults] or [f"{name}: Nothing has changed."])
        question = f"A model will read these descriptions. Pin them for {name}?"
        if each.changed and (yes or click.confirm(question)):
            each.accept()
            pinned.append(name)
        if each.faults or (each.changed and name not in pinned):
            unfinished.append(name)
        reports.show(reports.lacking_at_the_server(each, path))
    if pinned:
        click.echo(f"Pinned {', '.join(pinned)}. Restart the gateway to use them.")
    if unfinished:
        raise click.ClickException(f"Not all is pinned of {', '.join(unfinished)}.")


@click.command("init")
@click.argument("upstream", nargs=-1, required=True, metavar="-- COMMAND... | URL")
@_tools_and_secrets
@_port
@_config()
@click.pass_obj
def init_around(
    path: Path,
    upstream: tuple[str, ...],
    passed: tuple[str, ...],
    approve: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    port: int,
) -> None:
    """Write all that a gateway and its server need on this machine, with you as the approver.

    With neither --pass nor --approve, every tool needs approval. Otherwise the rest are hidden.
    """
    source = sources.described(upstream, env, header)
    created, added = creating.create_around(path, port, source, passed, approve)
    reports.show([*reports.tools(added), "", *reports.next_steps(created, "sayso mcp gateway")])


single_gateway = click.Group(
    "gateway",
    [init_around, pin],
    invoke_without_command=True,
    params=gateway.params,
    callback=gateway.callback,
    help="Put approvals in front of one MCP server. For more, see `sayso gateway`.",
)
