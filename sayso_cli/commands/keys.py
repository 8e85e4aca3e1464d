"""`sayso keys`."""

import re
from pathlib import Path

import click

from authz_server.admin import keys as admin
from authz_server.admin.keys import RELOAD
from authz_server.config import Config
from sayso.env_files import as_env_file
from sayso_cli import options, output
from sayso_cli.config_option import config_file, with_config

_OPEN_PROPOSALS = (
    " A current guard signs its open proposals again. With an older guard, or an API without one,"
    " first wait until they have ended: 24 hours by default."
)


@click.group()
def keys() -> None:
    """List, rotate and revoke the keys of the server, its clients and its resources."""


@keys.command("list")
@options.as_json
@with_config
def list_keys(config: Config, as_json: bool) -> None:
    """List every key. An id is the key's thumbprint, as in the audit log."""
    rows = [
        {
            "of": ".".join(it.table) or "server",
            "id": it.public.thumbprint(),
            "status": it.status,
            "source": it.source,
        }
        for it in admin.listing(config, config_file())
    ]
    output.show_rows(rows, as_json=as_json, if_none="")


@keys.command()
@click.option("--client", help="Give this client a second key.")
@click.option("--resource", help="Give this API a second key.")
@click.option(
    "--activate", is_flag=True, help="Sign with the server's key that was published last."
)
@click.option("--force", is_flag=True, help="Activate it even if it has not been seen published.")
@options.as_json
@with_config
def rotate(
    config: Config,
    client: str | None,
    resource: str | None,
    activate: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Add a key beside the old one. The server's is published first, and signs after --activate."""
    if "" in (client, resource):  # an unset shell variable must not rotate the server's key
        raise click.UsageError("The name is empty.")
    if sum(map(bool, (client, resource, activate))) > 1:
        raise click.UsageError("Give one of --client, --resource and --activate.")
    files: list[Path] = []
    if name := client or resource:
        files = admin.add_for(config_file(), "clients" if client else "resources", name)
        variable = "SAYSO_CLIENT_KEY" if client else "SAYSO_RESOURCE_KEY"
        said = (
            f"{RELOAD}. Then give {name} the setting below, and revoke its old key once all its"
            f" processes use the new one.{_OPEN_PROPOSALS if resource else ''}"
            f"\n{as_env_file({variable: str(files[0])}).rstrip()}"
        )
    elif activate:
        admin.activate(config, config_file(), force=force, warn=output.warn)
        said = (
            f"{RELOAD}. Five minutes later, revoke the old key. If you have connectors or local"
            " types, first wait an hour, and let running commands end: their tokens last longer."
        )
    else:
        files = admin.add_for_server(config_file())
        said = f"{RELOAD} to publish it. A minute later, run `sayso keys rotate --activate`."
    output.show(said, {"next": said, "files": list(map(str, files))}, as_json=as_json)


class _TakesKeyId(click.Command):
    """A command whose argument is a thumbprint, which may begin with a dash as an option does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ids = [each for each in args if re.fullmatch(r"-[\w-]{42}", each)]
        if ids and "--" not in args:
            args = [*(each for each in args if each not in ids), "--", *ids]
        return super().parse_args(ctx, args)


@keys.command(cls=_TakesKeyId)
@click.argument("key_id", metavar="ID")
@click.option(
    "--leaked", is_flag=True, help="Do not trust it for old receipts and checkpoints either."
)
@options.as_json
@with_config
def revoke(config: Config, key_id: str, leaked: bool, as_json: bool) -> None:
    """Stop accepting a key. Its public half stays, to verify what it signed before."""
    public_half = admin.revoke(config, config_file(), key_id, leaked=leaked)
    said = f"{RELOAD}, and then delete the private key."
    if public_half and leaked:
        said += f" Keep {public_half}, which `sayso audit verify --leaked-key` needs."
    elif public_half:
        said += f" Keep {public_half}, which verifies older receipts and checkpoints."
    files = [str(public_half)] if public_half else []
    output.show(said, {"next": said, "files": files}, as_json=as_json)
