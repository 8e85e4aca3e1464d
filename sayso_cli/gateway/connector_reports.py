"""What the gateway's commands tell the operator about connectors. Each function yields lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from authz_server.admin import checking_hosts, operating
from sayso import ConfigError
from sayso.formats import connections
from sayso.gateway.config import Config
from sayso.storage.failures import cause_of
from sayso_cli.gateway.adding import Added
from sayso_cli.gateway.connectors import TurnedOn
from sayso_cli.gateway.reports import MAX_NAMES, command_line, some
from sayso_cli.gateway.server_entries import ALONE


def turning_on(done: TurnedOn) -> Iterator[str]:
    config = done.config
    yield "Give your MCP host this URL:"
    yield f"  {connections.audience_at(config.url)}"
    held = [it.offered_as[tool] for it in config.upstreams.values() for tool in it.approve]
    sections = _server(done), _reach(done), _nobody_to_approve(config, held), _offer(done.path)
    for section in (*sections, _restart(done)):
        if lines := list(section):
            yield from ("", *lines)


def addition(added: Added) -> Iterator[str]:
    if added.config.server and added.entries.connector_scopes:
        yield "Hosts may use this upstream too. One that is connected must connect again for it."
    if lines := list(_nobody_to_approve(added.config, added.entries.rules_for)):
        yield from ("", *lines)


def _server(done: TurnedOn) -> Iterator[str]:
    config, connectors = done.config, done.connectors
    if connectors is None:
        yield "The authorization server runs elsewhere. Add this to its sayso.toml, and reload:"
        yield from ("", *done.advice.splitlines())
        return
    scopes = [each.scope for each in config.upstreams.values()]
    yield f"Who may connect: people with the role {connectors.role}"
    yield f"From hosts at:   {some(connectors.redirect_hosts)}"
    yield f"With the scopes: {some(connectors.scopes)}"
    if withheld := [each for each in scopes if each not in connectors.scopes]:
        yield f"But not:         {some(withheld)}"
    yield f"To change these, edit the connectors table in {config.server}."
    usable = (each for each in config.upstreams.values() if each.scope in connectors.scopes)
    if passed := [each.offered_as[tool] for each in usable for tool in each.passed]:
        yield f"A host calls these with no approval, so they should only read: {some(passed)}"
    if config.executor is None or config.executor.client_id != connectors.executor:
        yield f"The gateway does not run {connectors.executor}, so run it with `sayso executor`."


def _reach(done: TurnedOn) -> Iterator[str]:
    config = done.config
    if config.url.startswith("https:") and config.issuer.startswith("https:"):
        yield "claude.ai and ChatGPT call from their own servers, so they must be able to reach"
        yield f"both that URL and {config.issuer}."
        return
    yield "That URL does for a host on this machine, such as Claude Code or VS Code. claude.ai and"
    yield "ChatGPT need a public https URL for both the gateway and its authorization server:"
    yield "  1. Put a TLS proxy or a tunnel in front of each."
    yield f"  2. Set `url`, `issuer` and `listen` in {done.path}, and the same three in sayso.toml."
    yield "  3. A passkey belongs to the issuer's host, so each person must make a new one."


def _nobody_to_approve(config: Config, types: Sequence[str]) -> Iterator[str]:
    server = operating.load(config.server) if config.server and types else None
    if server is None or config.url not in server.connectors:
        return
    try:
        with operating.transaction(server, writes=False) as tx:
            found = [
                it for it in checking_hosts.rules_with_nobody_else(tx, config.url) if it[0] in types
            ]
    except (ConfigError, DBAPIError) as fault:
        yield f"It was not checked that each rule has somebody to approve. {cause_of(fault)}"
        return
    if found:
        yield "Under a role, nobody approves what their own host proposes. So these rules leave"
        yield "a person who connects with nobody to approve:"
        for name, number, usernames in found[:MAX_NAMES]:
            yield f"  types.{name}, rule {number}, for the hosts of {some(usernames)}"
        if found[MAX_NAMES:]:
            yield f"  and {len(found) - MAX_NAMES:,} more"
        yield "Give the role to another person. Or, if you work alone, replace the role of each"
        yield f"such rule in {config.server} with: {ALONE}"


def _offer(path: Path) -> Iterator[str]:
    yield "If you work alone, add new tools with --alone, to approve your own host's calls:"
    yield f"  {command_line(path, 'add', 'NAME', '--alone', '--approve', 'TOOL')} …"


def _restart(done: TurnedOn) -> Iterator[str]:
    if done.is_a_change:
        yield "If the gateway is running, restart it."
    else:
        yield "Nothing has changed, so no restart is needed."
