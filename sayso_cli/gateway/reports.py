"""What the gateway's commands tell the operator. Each function yields lines."""

import json
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from sayso.formats.listed_uris import ListedUris
from sayso.gateway.config import UpstreamSettings
from sayso.gateway.upstreams.interface import Operation
from sayso.terminal import printable
from sayso_cli.gateway import choosing, server_entries
from sayso_cli.gateway.adding import Added
from sayso_cli.gateway.creating import Created
from sayso_cli.gateway.offers import Offers
from sayso_cli.gateway.pinning import Comparison
from sayso_cli.gateway.suggesting.schemas import words_in

MAX_NAMES = 20  # in one line
_BOUNDARY = """
An agent with a shell on this account can read these keys and reach an upstream by itself,
so this set-up stops mistakes only. Against a tricked agent, run the gateway and the
authorization server on another account or host."""


def show(lines: Iterable[str]) -> None:
    """Print the lines. They have names from an upstream in them, so none may move the cursor."""
    for line in lines:
        click.echo(printable(line))


def next_steps(created: Created, program: str) -> Iterator[str]:
    env_file = str(created.path.absolute().parent / "agent.env")
    arguments = ["-m", "sayso_cli", "mcp", "connect", "--env-file", env_file]
    host = {"mcpServers": {created.config.name: {"command": sys.executable, "args": arguments}}}
    command = command_line(created.path, program=program)
    adding = [
        f"{command} add NAME -- COMMAND...",
        f"{command} add NAME https://HOST/mcp",
        f"{command} add NAME --openapi FILE --url URL",
    ]
    steps = {
        **({} if created.config.upstreams else {"Add each MCP server and HTTP API:": adding}),
        "Start it:": [command],
        "Open this once, to make your passkey:": [created.invitation],
        "Give your MCP host this, in place of the servers themselves:": [json.dumps(host)],
    }
    for number, (step, lines) in enumerate(steps.items(), 1):
        yield from (f"{number}. {step}", *(f"   {each}" for each in lines))
    yield from _BOUNDARY.split("\n")


def tools(added: Added) -> Iterator[str]:
    upstream, left_out = added.upstream, added.choice.left_out
    known = [*added.listing.operations, *added.listing.unusable]
    hidden = [each for each in known if each not in upstream.listed and each not in left_out]
    yield f"Passed through: {some(upstream.passed)}"
    yield f"Need approval:  {some(upstream.approve)}"
    for label, names in (("Prompts:", upstream.prompts), ("Resources:", upstream.resources)):
        if names:
            yield f"{label:<16}{some(names)}"
    yield "Hidden:         " + (f"{len(hidden):,} tools" if hidden[MAX_NAMES:] else some(hidden))
    yield from (f"Left out:       {name}. {why}" for name, why in left_out.items())
    if added.stale:
        yield f"Stopped:        {some(added.stale)}, changed since they were pinned. Review that:"
        yield f"  {command_line(added.path, 'pin', upstream.name)}"


def addition(added: Added, role: str | None, *, names_approver: bool) -> Iterator[str]:
    yield from tools(added)
    hints = _titles(added), _hints(added), _slashes(added)
    unchanged = _unchanged_rules(added, role) if names_approver else ()
    for section in (*hints, _server(added, role), unchanged, _restart(added)):
        if lines := list(section):
            yield from ("", *lines)


def listing(upstream: UpstreamSettings, offers: Offers) -> Iterator[str]:
    """Yield a line for each tool, prompt and resource, for the operator to search."""
    marks = dict.fromkeys(upstream.pinned, "pass") | dict.fromkeys(upstream.approve, "approve")
    for listed in (offers.tools, offers.prompts):
        for name, tool in listed.operations.items():
            yield f"{marks.get(name, 'hidden'):<8} {name}  {_about(tool)}".rstrip()
        yield from (f"unusable {name}  {why}" for name, why in listed.unusable.items())
    covered = ListedUris(upstream.resources)
    for uri, name in offers.resources.items():
        mark = "pass" if uri in upstream.resources or uri in covered else "hidden"
        yield f"{mark:<8} resource:{uri}  {name[:80]}"


def lacking_at_the_server(compared: Comparison, path: Path) -> Iterator[str]:
    config, upstream = compared.config, compared.upstream
    if config.server and server_entries.missing(config, config.server, upstream):
        yield f"{config.server} lacks a type or the scope of {upstream.name}. This adds them:"
        yield f"  {command_line(path, 'add', upstream.name)}"


def _titles(added: Added) -> Iterator[str]:
    if added.choice.approve and not added.upstream.is_single:
        yield f"Approvers will see these titles. Read them, and the displays, in {added.path}:"
        width = max(map(len, added.choice.approve))
        for name in added.choice.approve:
            yield f"  {name:<{width}}  {added.upstream.settings_of(name).title or '(its name)'}"


def _hints(added: Added) -> Iterator[str]:
    operations, add = added.listing.operations, ("add", added.upstream.name)
    if added.was_asked:
        return
    if operations and not added.upstream.listed:
        groups = Counter("".join(words_in(name)[:1]) for name in operations).most_common(8)
        yield f"It has {len(operations):,} usable tools, too many for a model, so none is offered."
        yield f"Most start with: {', '.join(f'{word} ({count})' for word, count in groups)}."
        yield "Find those that you need, and add them:"
        yield f"  {command_line(added.path, *add, '--list')} | grep -i WORD"
        yield f"  {command_line(added.path, *add, '--pass', 'TOOL', '--approve', 'TOOL')}"
    elif reads := [
        it for it in added.choice.approve if choosing.seems_only_to_read(operations[it])
    ]:
        yield "These seem only to read, but that is a guess. If they do, and the agent may see"
        yield "all that they return, let them through:"
        yield f"  {command_line(added.path, *add, *(f'--pass={each}' for each in reads))}"


def _slashes(added: Added) -> Iterator[str]:
    chosen = (added.listing.operations[it] for it in (*added.choice.passed, *added.choice.approve))
    if names := dict.fromkeys(it for each in chosen for it in choosing.may_need_slashes(each)):
        options = (f"--slashes={each}" for each in names)
        yield f"A value with a slash, such as docs/a.md, is refused as {' or '.join(names)}."
        yield "If the API takes such values there, allow them:"
        yield f"  {command_line(added.path, 'add', added.upstream.name, *options)}"


def _server(added: Added, role: str | None) -> Iterator[str]:
    config, entries, scope = added.config, added.entries, added.upstream.scope
    if not config.server:
        if entries:
            yield "The authorization server runs elsewhere. Add this to its sayso.toml, and reload:"
            yield from ("", *entries.as_advice(config.url, role).splitlines())
        return
    if entries.rules_for:
        who = "the person who has connected a host" if role is None else f"the role {role}"
        yield f"Each new type in {config.server} has a first rule: {who} approves it."
        if role is None:
            yield "The bridge acts for no person, so its calls of these tools are refused."
    if kept := [each for each in entries.resource_types if each not in entries.rules_for]:
        yield f"{config.server} had rules for these, which stay: {some(kept)}."
    if not server_entries.clients_with(config.server, scope):
        yield f'In {config.server}, add "{scope}" to the scopes of each client that may use it.'


def _unchanged_rules(added: Added, role: str | None) -> Iterator[str]:
    """Name the types for which --role or --alone did nothing, since no command rewrites a rule."""
    upstream = added.upstream
    meant = added.choice.approve if added.was_asked else upstream.approve
    types = dict.fromkeys(upstream.offered_as[each] for each in meant)
    if kept := [each for each in types if each not in added.entries.rules_for]:
        option = "--alone" if role is None else "--role"
        yield f"{option} is only for new types, so these keep the rules that they had: {some(kept)}"
        yield f"To change who approves one, edit its rule in {added.config.server or 'sayso.toml'}:"
        yield from (f"  {each}" for each in server_entries.first_rule(kept[0], role).splitlines())


def _restart(added: Added) -> Iterator[str]:
    if added.is_a_change:
        yield "If the gateway is running, restart it, and then your MCP host's connection to it."
    else:
        yield "Nothing has changed, so no restart is needed."


def _about(tool: Operation) -> str:
    if "method" in tool.details:
        return f"{tool.details['method']} {tool.details['path']}"
    return " ".join((tool.description or "").split())[:80]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
    return (", ".join(names[:MAX_NAMES]) or "none") + more


def command_line(path: Path, *words: str, program: str = "sayso gateway") -> str:
    return f"{program} {shlex.join(['-c', str(path), *words])}"
