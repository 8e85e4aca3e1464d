"""Finding what is probably wrong in a configuration that loads."""

import os
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from authz_server import config as configuration
from authz_server.admin import checking_hosts, operating
from authz_server.approvals import connected
from authz_server.config import Config
from authz_server.directory import passkeys, people
from authz_server.policy import review, staffing
from authz_server.policy.rules import Rule, Step
from authz_server.store.transaction import Transaction
from sayso import ConfigError
from sayso.storage.failures import cause_of


def warnings(config: Config, config_file: Path) -> list[str]:
    return [*_of_the_rules(config), *_of_the_key_files(config_file), *_of_the_people(config)]


def _of_the_rules(config: Config) -> Iterator[str]:
    for name in config.types:
        yield from (f"types.{name}: {each}" for each in review.faults(config.policies[name]))
        if config.types[name].local:
            if not any(name in config.local_types_for(it) for it in config.clients.values()):
                yield f"types.{name}: no client names it in its types"
        elif not any(name in each.types for each in config.resources.values()):
            yield f"types.{name}: no resource takes it"


def _of_the_key_files(path: Path) -> Iterator[str]:
    for each in configuration.read(path).get("signing_keys", [configuration.DEFAULT_SIGNING_KEY]):
        if (
            os.name == "posix"
            and not each.startswith("env:")
            and (path.resolve().parent / each).stat().st_mode & 0o077
        ):
            yield f"others can read {each}. Run chmod 600 on it"


def _of_the_people(config: Config) -> Iterator[str]:
    try:
        with operating.transaction(config, writes=False) as tx:
            enrolled = passkeys.public_keys(tx).keys()
            for name, action in config.types.items():
                tenants = {
                    it.tenant
                    for it in config.clients.values()
                    if config.resources_for(it, name) or name in config.local_types_for(it)
                }
                for (number, rule), tenant in product(enumerate(action.rules, 1), sorted(tenants)):
                    for shortage in _shortages(tx, rule, tenant, enrolled):
                        yield f"types.{name}: rule {number} {shortage}"
            yield from checking_hosts.warnings(tx)
    except (ConfigError, DBAPIError) as fault:
        yield f"the people were not checked. {cause_of(fault).rstrip('.')}"


def _shortages(
    tx: Transaction, rule: Rule, tenant: str, enrolled: Collection[str]
) -> Iterator[str]:
    """Say why the tenant's people cannot complete the rule, and which escalations reach nobody."""
    steps, counted = rule.chain, rule.roles - connected.uncountable_roles(tx, rule.roles, tenant)

    def able(step: Step, *roles: str) -> set[str]:
        holders = (it for role in roles for it in people.with_role(tx, tenant, role))
        ids = {it.id for it in holders if not it.disabled}
        return ids.intersection(enrolled) if step.method == "passkey" else ids

    voters = {index: able(it, *it.roles) for index, it in enumerate(steps) if it.roles <= counted}
    if short := staffing.short_steps(steps, voters):
        yield f"cannot be met: {_needs(steps, short[0])}, and the tenant {tenant} has {short[1]}"
    for step in steps:
        if step.escalate and (role := step.escalate.to) in counted and not able(step, role):
            nobody = f"nobody in the tenant {tenant} has the role {role}{_and_passkey(step)}"
            yield f"escalates in vain: {nobody}"
        # A provider may grant the role to more people, but signing in gives none of them a passkey.
        is_held = step.role not in counted and people.with_role(tx, tenant, step.role)
        if is_held and step.method == "passkey" and not able(step, step.role):
            yield (
                f"needs a passkey, and nobody in the tenant {tenant} who has the role {step.role} "
                "has one. Invite them with `sayso people invite NAME`"
            )


def _needs(steps: list[Step], short: list[int]) -> str:
    def needs(step: Step) -> str:
        roles = f"{step.role} or {step.escalate.to}" if step.escalate else step.role
        return f"{step.count} with the role {roles}{_and_passkey(step)}"

    if len(steps) == 1:
        return f"it needs {needs(steps[0])}"
    each = ", ".join(f"step {index + 1} needs {needs(steps[index])}" for index in short)
    total = sum(steps[index].count for index in short)
    return f"{each}, which takes {total} different people" if len(short) > 1 else each


def _and_passkey(step: Step) -> str:
    return " and a passkey" if step.method == "passkey" else ""
