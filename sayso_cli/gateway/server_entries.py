"""What a gateway's upstream needs in sayso.toml: its types with their rules, and its scope."""

from dataclasses import dataclass
from pathlib import Path

from authz_server.admin import config_editing, operating
from authz_server.admin.toml_editing import dotted, extend, inline
from authz_server.config import Config as ServerConfig
from authz_server.config import Connectors
from sayso import ConfigError
from sayso.gateway.config import Config, UpstreamSettings

RESOURCE, AGENT, ROLE = "gateway", "agent", "approver"  # as `init` names them
ALONE = 'person = "on_behalf_of"'  # a rule under which the connected person approves


@dataclass(frozen=True)
class Entries:
    """Entries for sayso.toml. A scope goes only to the client that `init` made, and to hosts."""

    rules_for: list[str]  # types that the file does not have
    resource_types: list[str]
    agent_types: list[str]
    scopes: list[str]
    connector_scopes: list[str]

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def as_advice(self, url: str, role: str | None) -> str:
        places = {
            f"To the types of the resource at {url}": self.resource_types,
            "To the scopes of each client that may use these tools": self.scopes,
            "To the types of such a client, if it lists any": self.agent_types,
            "To the scopes of that resource's connectors": self.connector_scopes,
        }
        lines = [f"# {place}: {inline(names)[1:-1]}\n" for place, names in places.items() if names]
        return "".join(lines) + "".join(f"\n{first_rule(it, role)}" for it in self.rules_for)


def of_tools(
    config: Config, upstream: UpstreamSettings, tools: list[str], *, with_scope: bool
) -> Entries:
    """Return all that the tools need, for a server whose file is not at hand."""
    types = [upstream.offered_as[each] for each in tools]
    scopes = [upstream.scope] if with_scope else []
    return Entries(types, types, types, scopes, scopes if config.executor else [])


def missing(config: Config, server_file: Path, upstream: UpstreamSettings) -> Entries:
    server = operating.load(server_file)
    return _missing(server, resource_name(server, server_file, config.url), upstream, is_new=False)


def add(
    config: Config, server_file: Path, upstream: UpstreamSettings, role: str | None, *, is_new: bool
) -> Entries:
    """Add what the file lacks, and return that. A type that it has keeps its rules.

    With no role, the connected person approves a new type. Connectors gain the scope only of a new
    upstream, so that one which the operator has taken from them stays away.
    """
    server = operating.load(server_file)
    resource = resource_name(server, server_file, config.url)
    if not (entries := _missing(server, resource, upstream, is_new=is_new)):
        return entries
    for name in entries.resource_types:
        _check_is_free(server, server_file, name)
    with config_editing.editing(server_file) as edit:
        extend(edit.document["resources"][resource], "types", entries.resource_types)
        if AGENT in server.clients:
            extend(edit.document["clients"][AGENT], "scopes", entries.scopes)
            extend(edit.document["clients"][AGENT], "types", entries.agent_types)
        if scopes := entries.connector_scopes:
            extend(edit.document["resources"][resource]["connectors"], "scopes", scopes)
        if entries.rules_for:
            edit.append("\n".join(first_rule(each, role) for each in entries.rules_for))
    return entries


def clients_with(server_file: Path, scope: str) -> list[str]:
    return [name for name, it in operating.load(server_file).clients.items() if scope in it.scopes]


def connectors_of(config: Config) -> Connectors | None:
    """Return the gateway's `connectors` table, if it serves a sayso.toml that has one."""
    return operating.load(config.server).connectors.get(config.url) if config.server else None


def _missing(
    server: ServerConfig, resource: str, upstream: UpstreamSettings, *, is_new: bool
) -> Entries:
    types = [upstream.offered_as[each] for each in upstream.approve]
    agent, connectors = server.clients.get(AGENT), server.resources[resource].connectors
    is_for_hosts = is_new and connectors is not None and upstream.scope not in connectors.scopes
    may_ask_for = types if agent is None or agent.types is None else agent.types
    return Entries(
        rules_for=[each for each in types if each not in server.types],
        resource_types=[each for each in types if each not in server.resources[resource].types],
        agent_types=[each for each in types if each not in may_ask_for],
        scopes=[upstream.scope] if agent and upstream.scope not in agent.scopes else [],
        connector_scopes=[upstream.scope] if is_for_hosts else [],
    )


def resource_name(server: ServerConfig, server_file: Path, url: str) -> str:
    for name, resource in server.resources.items():
        if resource.url == url:
            return name
    raise ConfigError(f"No resource in {server_file} has the gateway's url, {url}.")


def _check_is_free(server: ServerConfig, server_file: Path, name: str) -> None:
    """Refuse a type whose rules were written for some other action."""
    is_taken = any(name in each.types for each in server.resources.values())
    if is_taken or (name in server.types and server.types[name].declared):
        raise ConfigError(
            f"types.{name} in {server_file} is another API's. Give the upstream another name."
        )


def first_rule(type_name: str, role: str | None) -> str:
    who = ALONE if role is None else f"role = {inline(role)}"
    return f"[[{dotted('types', type_name, 'rules')}]]\n{who}\n"
