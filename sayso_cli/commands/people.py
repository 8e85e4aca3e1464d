"""`sayso people`."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any, BinaryIO

import click

from authz_server.admin import choosing, importing, people_csv
from authz_server.admin import people as admin
from authz_server.config import Config
from sayso.formats.strict_json import Object
from sayso.terminal import printable
from sayso_cli import options, output
from sayso_cli.config_option import with_config

_LINK_ADVICE = "It works once, for 7 days. Whoever opens it becomes them, so send it with care."


class _End(click.ParamType[int]):
    """The moment at which a role ends: after a day in UTC, or at a time that has an offset."""

    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            if (moment := datetime.fromisoformat(value)).tzinfo is None:
                moment = datetime.combine(date.fromisoformat(value), time(), UTC) + timedelta(1)
            return int(moment.astimezone(UTC).timestamp())
        except (ValueError, OverflowError):
            self.fail("write it as 2027-01-15, or as 2027-01-15T18:00-06:00", param, ctx)


_until = click.option(
    "--until",
    type=_End(),
    help="The last day of the roles granted, in UTC. Or their end, as 2027-01-15T18:00-06:00.",
)
_ISSUER_HELP = "The provider's name in sayso.toml, or an issuer's URL."


@click.group()
def people() -> None:
    """Invite approvers, and give or take their roles.

    In place of a USERNAME you may give a person's id, e-mail address or name.
    """


@people.command()
@click.argument("username")
@click.option("--name", default="", help="As pages show it.")
@click.option("--email", default="", help="For notifications, and for a login_hint.")
@click.option("--tenant", default="", help="Needed if the clients are of several.")
@click.option("--role", "roles", multiple=True, help="Repeatable.")
@_until
@click.option("--new", is_flag=True, help="Add them even if someone here has a similar name.")
@options.as_json
@with_config
def invite(
    config: Config,
    username: str,
    name: str,
    email: str,
    tenant: str,
    roles: tuple[str, ...],
    until: int | None,
    new: bool,
    as_json: bool,
) -> None:
    """Add a person if they are new, and print the link with which they make a passkey."""
    describes_a_newcomer = name or email or tenant or roles or new
    if not describes_a_newcomer and (match := choosing.match(config, username)):
        username = _confirmed(match, "To add someone else, give a free username and --new.")
    link = admin.invite(
        config, username, name, email, tenant, roles, warn=output.warn, until=until, new=new
    )
    output.show(f"{link}\n{_LINK_ADVICE}", {"invitation": link}, as_json=as_json)


@people.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Only show who would be added.")
@click.option("--skip-existing", is_flag=True, help="Leave out those who are here already.")
@click.option("--issuer", help=f"Link each to their `id` there. {_ISSUER_HELP}")
@options.as_json
@with_config
def import_people(
    config: Config,
    file: BinaryIO,
    dry_run: bool,
    skip_existing: bool,
    issuer: str | None,
    as_json: bool,
) -> None:
    """Add and invite everyone in a CSV file, or nobody.

    Its columns are username and, if you like, name, email, tenant and roles. Or it is a list of
    users from Entra, Google Workspace or Okta, whose inactive accounts are left out.
    """
    rows = importing.add_all(
        config,
        people_csv.read(file.read(people_csv.MAX_BYTES + 1), output.warn),
        dry_run=dry_run,
        warn=output.warn,
        issuer=issuer and _issuer_url(config, issuer),
        skip_existing=skip_existing,
    )
    output.show_rows(rows, as_json=as_json, if_none="The file names nobody to add.")


@people.command("list")
@click.argument("name", required=False)
@click.option("--tenant", help="Only those of this tenant.")
@click.option("--role", help="Only those who hold this role.")
@options.as_json
@with_config
def list_people(
    config: Config, name: str | None, tenant: str | None, role: str | None, as_json: bool
) -> None:
    """List people, with their roles as they stand today. NAME finds some by name or address."""
    rows = admin.listing(config, tenant, role, name)
    output.show_rows(
        rows if as_json else [_for_a_table(each) for each in rows],
        as_json=as_json,
        if_none="Nobody. Add someone with `sayso people invite`.",
    )


@people.command()
@click.argument("username")
@click.option("--add", multiple=True, metavar="ROLE", help="Repeatable.")
@click.option("--remove", multiple=True, metavar="ROLE", help="Repeatable.")
@_until
@options.as_json
@with_config
def roles(
    config: Config,
    username: str,
    add: tuple[str, ...],
    remove: tuple[str, ...],
    until: int | None,
    as_json: bool,
) -> None:
    """Show or change a person's roles. A vote stops counting with the role that it was given in."""
    person_id = _chosen(config, username)
    person = admin.change_roles(config, person_id, add, remove, warn=output.warn, until=until)
    said = f"{person['username']}: {', '.join(_roles_in_words(person)) or 'no roles'}"
    output.show(said, {key: person[key] for key in ("roles", "role_ends")}, as_json=as_json)


@people.command()
@click.argument("username")
@click.option("--name", help="As pages show it.")
@click.option("--email", help="For notifications, and for a login_hint. '' removes it.")
@options.as_json
@with_config
def update(
    config: Config, username: str, name: str | None, email: str | None, as_json: bool
) -> None:
    """Give a person a name or an e-mail address, which is used in place of a provider's."""
    if name is None and email is None:
        raise click.UsageError("Give --name or --email.")
    person = admin.update(config, _chosen(config, username), name, email, warn=output.warn)
    said = printable(f"{person.username}: {person.name}, {person.email or 'no address'}")
    output.show(said, {"name": person.name, "email": person.email}, as_json=as_json)


@people.command()
@click.argument("username")
@options.as_json
@with_config
def disable(config: Config, username: str, as_json: bool) -> None:
    """Disable a person: their sessions end, they cannot sign in, and their votes stop counting."""
    _set_disabled(config, username, True, as_json)


@people.command()
@click.argument("username")
@options.as_json
@with_config
def enable(config: Config, username: str, as_json: bool) -> None:
    """Let a disabled person sign in again."""
    _set_disabled(config, username, False, as_json)


@people.command()
@click.argument("username")
@options.as_json
@with_config
def reset(config: Config, username: str, as_json: bool) -> None:
    """End a person's passkeys, password, sessions and unclaimed votes, and invite them again."""
    voided, link = admin.reset(config, _chosen(config, username), warn=output.warn)
    said = f"Ended their passkeys, sessions and {voided} unclaimed vote(s).\n{link}\n{_LINK_ADVICE}"
    output.show(said, {"votes_voided": voided, "invitation": link}, as_json=as_json)


@people.command()
@click.argument("username")
@click.option("--issuer", required=True, help=_ISSUER_HELP)
@click.option("--subject", required=True, help="Their `sub` there, or their `link_claim`'s value.")
@click.option(
    "--move", is_flag=True, help="If signing in with it created a second person, merge the two."
)
@options.as_json
@with_config
def link(
    config: Config, username: str, issuer: str, subject: str, move: bool, as_json: bool
) -> None:
    """Say that an identity elsewhere is this same person."""
    url = _issuer_url(config, issuer)
    person = admin.link(config, _chosen(config, username), url, subject, move=move)
    output.show(f"{subject} at {url} is now {person.username}.", {"linked": True}, as_json=as_json)


@people.command()
@click.argument("username")
@options.yes
@options.as_json
@with_config
def erase(config: Config, username: str, yes: bool, as_json: bool) -> None:
    """Disable a person, and erase who they were. Text that names them needs `audit erase`."""
    if not yes:
        question = "Their name and addresses cannot be brought back. Go on?"
        click.confirm(question, abort=True, err=True)
    person = admin.erase(config, _chosen(config, username))
    said = (
        f"Erased. Their votes and audit rows keep the id {person.id}, and a hash of their username "
        "and of each linked identity stays, so that neither is used again.\n"
        "Revisions, comments and audit details that name them stay until `sayso audit erase`."
    )
    output.show(said, {"id": person.id}, as_json=as_json)


@people.command("passkeys")
@click.option("--tenant", help="Only those of this tenant.")
@click.option(
    "--role",
    "roles",
    required=True,
    multiple=True,
    help="A role that approves. Repeat it for more.",
)
@with_config
def export_passkeys(config: Config, tenant: str | None, roles: tuple[str, ...]) -> None:
    """Write the public keys of those who hold a role, for a guard or `sayso verify` to pin."""
    output.show_json(admin.passkeys_to_pin(config, tenant, roles))


def _set_disabled(config: Config, username: str, disabled: bool, as_json: bool) -> None:
    person = admin.set_disabled(config, _chosen(config, username), disabled)
    said = f"{person.username} is {'disabled' if disabled else 'enabled'}."
    output.show(said, {"disabled": disabled}, as_json=as_json)


def _chosen(config: Config, term: str) -> str:
    """Return the id of the one person whom the operator means."""
    if not (match := choosing.match(config, term)):
        raise choosing.nobody_called(term)
    return _confirmed(match)


def _confirmed(match: choosing.Match, *advice: str) -> str:
    """Return the person's id, after asking the operator unless the match is certain."""
    if not match.is_certain:
        lines = [match.description, "Give their username to skip this question.", *advice]
        click.echo("\n".join(lines), err=True)
        click.confirm("Is this the person?", abort=True, err=True)
    return match.person_id


def _issuer_url(config: Config, issuer: str) -> str:
    return config.providers[issuer].issuer if issuer in config.providers else issuer


def _for_a_table(person: Object) -> Object:
    marked = {name: f"{person[name]} (provider's)" for name in person["from_provider"]}
    row = person | marked | {"roles": _roles_in_words(person)}
    return {name: it for name, it in row.items() if name not in ("role_ends", "from_provider")}


def _roles_in_words(person: Object) -> list[str]:
    def in_words(role: str) -> str:
        if not (end := person["role_ends"].get(role)):
            return role
        # A whole day is shown as the operator gave it.
        when = f"{end - timedelta(1):%Y-%m-%d}" if end.time() == time() else f"{end:%Y-%m-%d %H:%M}"
        return f"{role} ({'until' if role in person['roles'] else 'lapsed after'} {when} UTC)"

    return [in_words(role) for role in sorted({*person["roles"], *person["role_ends"]})]
