"""`sayso guard`."""

import asyncio
import getpass
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar, get_args

import click

from sayso.guard import Guard
from sayso.guard.core.referrals import Resolution
from sayso.stopping import until_signalled
from sayso_cli import options, output
from sayso_cli.guard_finder import find_guard

T = TypeVar("T")


@click.group()
@click.option(
    "--app",
    metavar="MODULE:NAME",
    envvar="SAYSO_GUARD",
    show_envvar=True,
    help="Where your Guard is, as in shop.refunds:guard. NAME may be a function that returns it.",
)
@click.option(
    "--django",
    metavar="SETTINGS",
    envvar="DJANGO_SETTINGS_MODULE",
    show_envvar=True,
    help="Use the guard of the Django project that has these settings, as in mysite.settings.",
)
@click.option(
    "--demo",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Use the guard of the demo that has this --dir.",
)
@click.option(
    "--gateway",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Use the guard of the gateway that has this gateway.toml.",
)
@click.pass_context
def guard(
    context: click.Context,
    app: str | None,
    django: str | None,
    demo: Path | None,
    gateway: Path | None,
) -> None:
    """Look after a guarded API: its worker, and what it could not confirm."""
    output.log_to_terminal()
    context.meta["find_guard"] = lambda: find_guard(app, django, demo, gateway)


@guard.command()
def migrate() -> None:
    """Bring the guard's tables up to date."""
    _with_guard(Guard.migrate)
    click.echo("The guard's tables are up to date.")


@guard.command()
@click.option("--once", is_flag=True, help="Do what is due, and exit.")
def work(once: bool) -> None:
    """Run a worker until it is stopped. Several may run at once."""

    async def work_until_stopped(it: Guard) -> None:
        await it.migrate()
        click.echo("Working. Ctrl-C stops it.")
        await it.work()

    with until_signalled():
        _with_guard(Guard.work_once if once else work_until_stopped)


@guard.command("list")
@options.as_json
def list_unconfirmed(as_json: bool) -> None:
    """List the effects that are not confirmed. Those with a referral need a person."""
    rows = [vars(each) for each in _with_guard(Guard.unconfirmed)]
    if not as_json:
        shown = ("id", "started_at", "tenant", "title", "referral")
        rows = [{name: row[name] or "(still trying)" for name in shown} for row in rows]
    output.show_rows(rows, as_json=as_json, if_none="Nothing is unconfirmed.")


@guard.command()
@click.argument("execution_id", metavar="ID")
@click.argument("resolution", type=click.Choice(get_args(Resolution), case_sensitive=False))
@click.option("--note", required=True, help="How you know. It goes into the audit log.")
@click.option("--by", metavar="NAME", default=getpass.getuser, help="Who you are. [default: login]")
def resolve(execution_id: str, resolution: Resolution, note: str, by: str) -> None:
    """Say what became of an effect, after asking the other side.

    \b
    executed  It happened.
    failed    It did not, and never will. The action's undo runs.
    resend    It did not, and never will. Send it again.

    The exit status is 3 if it has not ended as you said: it turned up after all, or the new
    attempt failed or got no answer either.
    """
    try:
        status = _with_guard(lambda it: it.resolve(execution_id, resolution, by=by, note=note))
    except ValueError as fault:
        raise click.ClickException(str(fault)) from None
    if (resolution, status) == ("failed", "executed"):
        click.echo("The other side has it after all.")
    click.echo(f"{execution_id} is {status}.")
    if status != ("failed" if resolution == "failed" else "executed"):
        raise SystemExit(3)


@guard.command("after-restore")
@options.as_json
def after_restore(as_json: bool) -> None:
    """After restoring the API's database, and before serving: void all that is open or unsent.

    The server must be up, since it knows which proposals may have run since the backup.
    """
    counts = _with_guard(Guard.after_restore)
    said = "{withdrawn} withdrawn. {unconfirmed} unconfirmed: see `sayso guard list`."
    output.show(said.format(**counts), counts, as_json=as_json)


@guard.command("resend-reports")
@click.option(
    "--since", type=options.Duration(), required=True, help="The backup's age, such as 2d."
)
def resend_reports(since: int) -> None:
    """After restoring the server's database: tell it again how recent executions ended."""
    backed_up_at = datetime.now(UTC) - timedelta(seconds=since)
    count = _with_guard(lambda it: it.resend_reports(backed_up_at))
    click.echo(f"Sent or queued {count} reports.")


def _with_guard(job: Callable[[Guard], Awaitable[T]]) -> T:
    found: Guard = click.get_current_context().meta["find_guard"]()

    async def run() -> T:
        try:
            return await job(found)
        finally:
            await found.close()

    return asyncio.run(run())
