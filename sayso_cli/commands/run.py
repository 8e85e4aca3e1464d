"""`sayso run`."""

import sys
from pathlib import Path

import click

from sayso_cli import options
from sayso_cli.run import DID_NOT_RUN
from sayso_cli.run.stating import Job


class _Run(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as fault:  # whose status, 2, could be the command's own
            fault.show()
            ctx.exit(DID_NOT_RUN)


def _not_empty(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value == "":  # an unset shell variable, most likely
        raise click.BadParameter("it is empty")
    return value


@click.command(cls=_Run, context_settings={"allow_interspersed_args": False})
@click.option(
    "--env-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Read SAYSO_ISSUER, SAYSO_CLIENT_ID and SAYSO_CLIENT_KEY from a file."
    " The command does not inherit them.",
)
@click.option(
    "--type",
    "type_name",
    required=True,
    callback=_not_empty,
    help="The local type whose rules say who approves.",
)
@click.option("--title", callback=_not_empty, help="The heading of the approval page.")
@click.option("--show", metavar="FILE", multiple=True, help="Show this text whole. Repeatable.")
@click.option("--bind", metavar="FILE", multiple=True, help="Show this file's hash. Repeatable.")
@click.option(
    "--key",
    callback=_not_empty,
    help="Names this one intention, such as a job's id. Its command runs at most once.",
)
@click.option(
    "--wait",
    type=options.Duration(),
    default="1h",
    show_default=True,
    help="How long to wait for a decision.",
)
@click.option(
    "--approver",
    default="role:*",
    callback=_not_empty,
    help="A username, an e-mail address or role:NAME.",
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND [ARGUMENT]...")
def run(
    env_file: Path | None,
    type_name: str,
    title: str | None,
    show: tuple[str, ...],
    bind: tuple[str, ...],
    key: str | None,
    wait: int,
    approver: str,
    command: tuple[str, ...],
) -> None:
    """Run a command, once, after a person has approved it.

    They are shown the command, its directory and its host, but never the environment. If a shown
    or bound file has changed by the time they approve, the command does not run.

    This stops mistakes, and a tricked model that goes through it. It does not stop a program that
    controls this machine. For that, see `sayso gateway`.

    Exit status: the command's own, or 125 if it did not run, for whatever reason.
    """
    if sys.platform == "win32":
        click.echo("sayso: Not started. `sayso run` needs a POSIX system, such as WSL.", err=True)
        sys.exit(DID_NOT_RUN)
    from sayso_cli.run import gating, signals  # which use what Windows lacks

    job = Job(type=type_name, title=title, words=command, shown=show, bound=bind)
    signals.end_as(gating.run_once(job, env_file, key, wait, approver))
