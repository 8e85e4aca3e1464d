"""The warnings of `sayso check` about hosts: who can connect, and who approves for them."""

from collections.abc import Iterator

from authz_server import redirects
from authz_server.approvals import connected
from authz_server.config import Config
from authz_server.directory import clients, connections, people
from authz_server.store.transaction import Transaction


def warnings(tx: Transaction) -> Iterator[str]:
    yield from _of_the_rules(tx)
    yield from _of_the_redirects(tx.config)
    yield from _of_the_roles(tx)
    yield from _of_the_executors(tx)
    allowed = [connections.connectors_that_allow(tx.config, it) for it in connections.list_for(tx)]
    if dropped := allowed.count(None):
        yield f"serving this file ends connections that it no longer allows: {dropped}"


def _of_the_redirects(config: Config) -> Iterator[str]:
    for name, client in config.clients.items():
        usable = [it for url, it in config.connectors.items() if name in config.hosts_at(url)]
        for host in dict.fromkeys(map(redirects.host_of, client.redirect_uris)):
            if not any(redirects.is_listed(host, it.redirect_hosts) for it in usable):
                yield f"clients.{name}: no connectors that it may use have {host} in redirect_hosts"


def _of_the_roles(tx: Transaction) -> Iterator[str]:
    config = tx.config
    for name, resource in config.resources.items():
        if (connectors := resource.connectors) is None:
            continue
        role, tenant = connectors.role, config.clients[connectors.executor].tenant
        if connected.uncountable_roles(tx, [role], tenant):
            continue
        if all(each.disabled for each in people.with_role(tx, tenant, role)):
            yield f"resources.{name}.connectors: nobody in the tenant {tenant} has the role {role}"


def _of_the_executors(tx: Transaction) -> Iterator[str]:
    config = tx.config
    for name, resource in config.resources.items():
        if (connectors := resource.connectors) is None:
            continue
        where, executor = f"resources.{name}.connectors", connectors.executor
        if not clients.is_enabled(tx, executor):
            yield f"{where}: {executor} is disabled, so nobody is asked about what hosts propose"
        # Only the API knows an action's scope, so this goes by the default name of one.
        offered = [each for each in resource.types if f"{each}:propose" in connectors.scopes]
        for type_name in offered:
            if resource.url not in config.resources_for(config.clients[executor], type_name):
                yield f"{where}: hosts may propose {type_name}, which the types of {executor} lack"


def _of_the_rules(tx: Transaction) -> Iterator[str]:
    for url in tx.config.connectors:
        for name, number, usernames in rules_with_nobody_else(tx, url):
            yield (
                f"types.{name}: rule {number} cannot be met for what "
                f"{' or '.join(usernames)} proposes through a "
                f"connection, since nobody approves their own request under a role. "
                f"{connected.HOW_TO_WORK_ALONE}"
            )


def rules_with_nobody_else(tx: Transaction, url: str) -> Iterator[tuple[str, int, list[str]]]:
    """Yield a type, a rule's number, and the people whose hosts nobody could approve under it.

    `url` is a resource that has connectors. Under a role, nobody approves their own request.
    """
    config, connectors = tx.config, tx.config.connectors[url]
    tenant = config.clients[connectors.executor].tenant
    holders = people.with_role(tx, tenant, connectors.role)
    may_connect = [it for it in holders if connections.may_connect(config, connectors, it)]
    for name in config.resources_by_url[url].types:
        for number, rule in enumerate(config.types[name].rules, 1):
            if needed := connected.indispensable(tx, rule, tenant, may_connect):
                yield name, number, sorted(it.username for it in needed)
