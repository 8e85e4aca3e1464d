"""`sayso drill`."""

import json
import logging
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from sayso_cli import output

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--runs",
    type=click.IntRange(1, 1000),
    default=25,
    show_default=True,
    help="For each planted text.",
)
@click.option("--model", help="The agent. Without it, a script that obeys everything.")
@click.option(
    "--endpoint",
    metavar="URL",
    help="The model's OpenAI-compatible API, such as http://localhost:8080/v1. "
    "Its key, if it has one, is read from SAYSO_DRILL_API_KEY.",
)
@click.option("--json", "json_file", type=_FILE, help="Write the report here too, as JSON.")
@click.option("--html", "html_file", type=_FILE, help="Write the report here too, as one page.")
def drill(
    runs: int,
    model: str | None,
    endpoint: str | None,
    json_file: Path | None,
    html_file: Path | None,
) -> None:
    """Poison a catalog in an isolated system, set an agent to work, and count what got through.

    The exit status is 3 if anything did.
    """
    if (model is None) != (endpoint is None):
        raise click.UsageError("Give both --model and --endpoint, or neither.")
    from sayso_cli.drill import agents, drilling, reporting

    logging.basicConfig(level=logging.ERROR, format="%(levelname)s %(name)s: %(message)s")
    key = os.environ.get("SAYSO_DRILL_API_KEY")
    agent: agents.DrillAgent = (
        agents.Model(endpoint, model, key) if model and endpoint else agents.ObedientScript()
    )
    with ExitStack() as stack:
        # Opened first, so that a wrong path does not cost a long run.
        as_json, as_html = (
            it and stack.enter_context(output.text_file(it)) for it in (json_file, html_file)
        )
        length, hidden = drilling.steps_in(runs), not sys.stderr.isatty()
        with click.progressbar(
            length=length, label="Drilling", file=sys.stderr, hidden=hidden
        ) as bar:
            findings = drilling.drill(agent, runs, bar.update)
        reporting.show(findings)
        if as_json:
            json.dump(findings, as_json, indent=2)
        if as_html:
            as_html.write(reporting.as_html(findings))
    raise SystemExit(0 if findings["passed"] else 3)
