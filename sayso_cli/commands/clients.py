"""`sayso clients`."""

import shlex
from pathlib import Path

import click

from authz_server.admin import registering
from authz_server.config import Config
from sayso_cli import options, output
from sayso_cli.config_option import config_file, with_config


@click.group()
def clients() -> None:
    """Register agents, and switch them off."""


@clients.command()
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, help="Such as refund:propose. Repeatable.")
@click.option("--resource", help="The one API that it may use. Needed if there are several.")
@click.option("--tenant", help="Only people of this tenant see its requests.")
@click.option(
    "--local",
    "local_types",
    multiple=True,
    metavar="TYPE",
    help="A type of action that it carries out itself, as with `sayso run`. Repeatable.",
)
@click.option(
    "--role",
    help="Who approves a new local type. By default approver, or the only role that anyone has.",
)
@options.as_json
@with_config
def add(
    config: Config,
    name: str,
    scopes: tuple[str, ...],
    resource: str | None,
    tenant: str | None,
    local_types: tuple[str, ...],
    role: str | None,
    as_json: bool,
) -> None:
    """Make an agent's key, add it to sayso.toml, and print the environment that it needs."""
    written = registering.add_client(
        config, config_file(), name, scopes, resource, tenant, local_types, role
    )
    output.show_environment(name, written, as_json=as_json)
    if local_types and not as_json:
        is_here = written.path.parent == Path.cwd()
        env_file = written.path.name if is_here else str(written.path)
        run = ["sayso", "run", "--env-file", env_file, "--type", local_types[0], "--", "echo", "hi"]
        click.echo(f"# Next, while `sayso serve` runs:\n#   {shlex.join(run)}")


@clients.command("list")
@options.as_json
@with_config
def list_clients(config: Config, as_json: bool) -> None:
    """List the clients, and which of them are disabled or paused."""
    rows = registering.list_clients(config)
    output.show_rows(rows, as_json=as_json, if_none="None. Add one with `sayso clients add`.")


@clients.command()
@click.argument("name")
@options.as_json
@with_config
def disable(config: Config, name: str, as_json: bool) -> None:
    """Switch a client off. From its next request, on every replica, it cannot ask or execute."""
    _set_disabled(config, name, True, as_json)


@clients.command()
@click.argument("name")
@options.as_json
@with_config
def enable(config: Config, name: str, as_json: bool) -> None:
    """Let a disabled or paused client ask again. This lifts each customer's own pause too."""
    _set_disabled(config, name, False, as_json)


def _set_disabled(config: Config, name: str, disabled: bool, as_json: bool) -> None:
    registering.set_client_disabled(config, name, disabled)
    output.show(
        f"{name} is {'disabled' if disabled else 'enabled'}.",
        {"disabled": disabled},
        as_json=as_json,
    )
