"""`sayso sign-ins`."""

import shlex
from collections.abc import Iterator

import click

from authz_server.admin import sign_ins as admin
from authz_server.config import Config
from authz_server.directory.sign_ins import MAX_KEPT
from sayso.formats.strict_json import Object
from sayso.terminal import printable
from sayso_cli import options, output
from sayso_cli.config_option import with_config


@click.command("sign-ins")
@click.argument("who", required=False)
@click.option("--provider", help="Only those through this provider of sayso.toml.")
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_KEPT),
    default=1,
    show_default=True,
    help="At most so many accounts, the latest first.",
)
@options.as_json
@with_config
def sign_ins(
    config: Config, who: str | None, provider: str | None, limit: int, as_json: bool
) -> None:
    """Show what the last sign-in through a provider brought, and what came of it.

    WHO is a name, an address, a subject, or the reference on the page that the person saw. Each
    account's latest sign-in is kept, for 30 days.
    """
    found = admin.latest(config, provider, who, limit)
    said = "\n\n".join("\n".join(map(printable, _lines(each))) for each in found)
    output.show(said or "No such sign-in in the last 30 days.", found, as_json=as_json)


def _lines(sign_in: Object) -> Iterator[str]:
    facts = {
        "Reason": [sign_in["reason"]],
        "Warning": sign_in["warnings"],
        "Linked to": [sign_in["linked_to"]],
        "Roles granted": [
            None if sign_in["reason"] else ", ".join(sign_in["roles_granted"]) or "-"
        ],
        "Subject": [sign_in["subject"]],
        "Name": [sign_in["name"]],
        "E-mail": [sign_in["email"]],
        "Claim": [f"{name} = {', '.join(values)}" for name, values in sign_in["claims"].items()],
        "Claims sent": [" ".join(sign_in["claim_names"])],
        "Reference": [sign_in["reference"]],
    }
    yield f"{sign_in['at']:%Y-%m-%d %H:%M:%S}Z  {sign_in['provider']}: {sign_in['outcome']}"
    for label, texts in facts.items():
        yield from (f"  {label:<14} {text}" for text in texts if text)
    if sign_in["subject"] and not sign_in["linked_to"]:
        link = ["--issuer", sign_in["provider"], "--subject", sign_in["subject"]]
        yield "An account can give any name and address. Check the reference with the person, then:"
        yield f"  sayso people link USERNAME {shlex.join(link)}"
