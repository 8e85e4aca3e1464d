"""`sayso audit`."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import click

from authz_server.admin import audit_erasing, audit_export, audit_logs, operating, people
from authz_server.admin.audit_logs import Log
from authz_server.config import Config
from sayso import ConfigError
from sayso.clock import to_duration, to_rfc3339
from sayso.formats.keys import PublicKey, load_public_key
from sayso.formats.strict_json import Object
from sayso.storage import verifying
from sayso.storage.chain import Checkpoint
from sayso.terminal import printable
from sayso_cli import options, output
from sayso_cli.config_option import config_file, with_config

_DAY = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"])
_GUARD_DATABASE = "SAYSO_GUARD_DATABASE_URL"
_GUARD_KEY = "SAYSO_RESOURCE_KEY"
_UNCOMPARED = (
    "No --checkpoint was given for this log, so it could have been cut short,"
    " or rewritten whole and sealed again."
)


def _logs(config: Config, guard_database: str | None) -> list[Log]:
    url = guard_database or _variable(_GUARD_DATABASE)
    return [
        audit_logs.of_server(config),
        *([audit_logs.of_api(url, config.resource_keys)] if url else []),
    ]


def _variable(name: str) -> str | None:
    return operating.environment_for(config_file()).get(name)


guard_database = click.option(
    "--guard-database", metavar="URL", help=f"Also use a guard's log. [env var: {_GUARD_DATABASE}]"
)


@click.group()
def audit() -> None:
    """Verify, read and export the audit logs, and erase old content."""


@audit.command()
@click.option(
    "--checkpoint",
    "kept",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    multiple=True,
    help="What `sayso audit checkpoint` wrote earlier. Without it, a log passes that was cut"
    " short, or rewritten whole and sealed again.",
)
@click.option(
    "--leaked-key",
    "leaked_files",
    type=click.Path(dir_okay=False, path_type=Path),
    multiple=True,
    help="The public half of a key that was revoked as leaked. It counts only for the rows up to"
    " the last --checkpoint.",
)
@guard_database
@options.as_json
@with_config
def verify(
    config: Config,
    kept: tuple[TextIO, ...],
    leaked_files: tuple[Path, ...],
    guard_database: str | None,
    as_json: bool,
) -> None:
    """Check every sealed row. The exit status is 3 if a log is not what was sealed."""
    if leaked_files and not kept:
        raise click.UsageError("--leaked-key needs a --checkpoint from after the key was replaced.")
    opened, leaked = _logs(config, guard_database), list(map(load_public_key, leaked_files))
    earlier = audit_logs.read_checkpoints(kept, opened, leaked)
    results = {log.name: _verify(log, earlier[log.name], leaked) for log in opened}
    if as_json:
        output.show_json(results)
    for name, result in results.items() if not as_json else ():
        click.echo(f"{name}: {_in_words(result)}")
    raise SystemExit(0 if all(each["intact"] for each in results.values()) else 3)


@audit.command()
@guard_database
@with_config
def checkpoint(config: Config, guard_database: str | None) -> None:
    """Write each log's latest checkpoint. Keep it where the databases' owner cannot reach."""
    for log in _logs(config, guard_database):
        if signed := log.latest_checkpoint():
            click.echo(f"{log.name} {signed}")


@audit.command()
@click.argument("any_id", metavar="ID")
@guard_database
@options.as_json
@with_config
def trace(config: Config, any_id: str, guard_database: str | None, as_json: bool) -> None:
    """Show one action's rows, from the id of its proposal, approval, execution or any request."""
    if not any_id.isprintable() or not (
        rows := audit_export.trace(_logs(config, guard_database), any_id)
    ):
        raise click.ClickException("No row has that id.")
    if not as_json:
        names = people.usernames(config, {row["person_id"] for row in rows})
        rows = [_in_brief(row, names) for row in rows]
    output.show_rows(rows, as_json=as_json, if_none="")


@audit.command()
@click.option(
    "--format",
    "kind",
    type=click.Choice(["jsonl", "csv"]),
    default="jsonl",
    help="JSON Lines by default.",
)
@click.option("--since", type=_DAY, help="In UTC.")
@click.option("--until", type=_DAY, help="In UTC, and not included.")
@options.output_file
@guard_database
@with_config
def export(
    config: Config,
    kind: str,
    since: datetime | None,
    until: datetime | None,
    path: Path | None,
    guard_database: str | None,
) -> None:
    """Write the rows as JSON Lines, or as CSV that is safe to open in a spreadsheet."""
    start, end = (each.replace(tzinfo=UTC).timestamp() if each else None for each in (since, until))
    rows = audit_export.everything(_logs(config, guard_database), start, end)
    with output.text_file(path) as out:
        (audit_export.write_csv if kind == "csv" else audit_export.write_json_lines)(rows, out)


@audit.command()
@click.option("--older-than", type=options.Duration(), required=True, help="Such as 365d.")
@options.yes
@guard_database
@click.option(
    "--guard-key",
    metavar="FILE",
    help=f"The guard's private key, to sign the erasure in its log. [env var: {_GUARD_KEY}]",
)
@with_config
def erase(
    config: Config, older_than: int, yes: bool, guard_database: str | None, guard_key: str | None
) -> None:
    """Erase what old revisions and rows said. The chain still verifies."""
    before, api_logs = time.time() - older_than, _logs(config, guard_database)[1:]
    keys = [audit_erasing.key_for(log, _guard_key(guard_key)) for log in api_logs]
    if not yes:  # the time is spelt out, because 365 means seconds, and 12M minutes
        question = (
            f"This erases all that is from before {to_rfc3339(before)}, which was"
            f" {to_duration(older_than)} ago. It cannot be brought back, nor its receipts. Go on?"
        )
        click.confirm(question, abort=True, err=True)
    count = audit_erasing.erase_at_server(config, before)
    click.echo(f"server: erased the content of {count} actions.")
    for log, key in zip(api_logs, keys, strict=True):
        count = audit_erasing.erase_at_api(log, key, before)
        click.echo(f"api: erased the content of {count} actions.")


def _guard_key(given: str | None) -> str:
    if source := given or _variable(_GUARD_KEY):
        return source
    raise ConfigError(f"Erasing in a guard's log needs its key: give --guard-key or {_GUARD_KEY}.")


def _verify(log: Log, earlier: list[Checkpoint], leaked: list[PublicKey]) -> Object:
    with output.progress(log.name, log.size()) as advance:
        return log.verify(earlier, advance, leaked)


def _in_words(result: Object) -> str:
    if not result["intact"]:
        return f"BROKEN. {printable(result['fault'])}"
    remarks = {
        "unsealed": "are not sealed yet",
        "overdue": f"of those are over {verifying.OVERDUE // 60} minutes old: either no sealer"
        " is running, or someone has unsealed or added them",
        "erased": f"from before {result['erased_before']} have had their text erased",
        "sealed_late": "were sealed over an hour late, and could have been changed until then",
    }
    said = "".join(f" {result[name]:,} {words}." for name, words in remarks.items() if result[name])
    caveat = "" if result["compared_up_to"] else f" {_UNCOMPARED}"
    return f"intact. {result['sealed']:,} rows are sealed.{said}{caveat}"


def _in_brief(row: Object, usernames: dict[str, str]) -> Object:
    is_a_persons = row["event"] in ("vote", "approval") and row["person_id"]
    return {
        "at": datetime.fromtimestamp(row["at"], UTC),
        "log": row["log"],
        "who": usernames.get(row["person_id"]) if is_a_persons else row["client_id"],
        "what": f"{row['event']}: {row['outcome']}",
        **{name: row[name] for name in ("revision", "response", "request_id", "detail")},
    }
