"""Reading a policy for its operator: which rule a summary meets, and which rules none can."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from authz_server.policy.rules import NoRule, Policy, Rule, Step, tested_value
from sayso.clock import to_duration
from sayso.conditions import COMPARISONS
from sayso.formats.money import Money
from sayso.formats.strict_json import Object

MAX_PROBES = 20_000


def explain(policy: Policy, summary: Object) -> tuple[list[str], Rule | None]:
    """Return a line for each rule that was tried, and the rule that applies, if any."""
    lines: list[str] = []
    for number, rule in enumerate(policy.rules, 1):
        try:
            holds = rule.matches(summary)
        except NoRule as fault:
            return [*lines, f"Rule {number} cannot be tested, which is a refusal. {fault}"], None
        why = "; ".join(_conditions(rule, summary)) or "it has no condition"
        lines.append(f"Rule {number} {'applies' if holds else 'does not apply'}: {why}.")
        if holds:
            return lines, rule
    return [*lines, "No rule applies, which is a refusal."], None


def in_words(rule: Rule) -> list[str]:
    """Return lines that say who approves under the rule, how, and within what time."""
    decide_within, valid_for = to_duration(rule.decide_within), to_duration(rule.valid_for)
    times = f"within {decide_within}. The approval can then be used for {valid_for}."
    match rule.chain:
        case []:
            lines = [f"The person whom it is for must approve by {rule.method} {times}"]
        case [step]:
            lines = [f"{_who(step)} {times}{_escalation(step)}"]
        case steps:
            lines = [f"It needs {len(steps)} steps in order, by different people, all {times}"]
            lines += [f"Step {n}: {_who(it)}.{_escalation(it)}" for n, it in enumerate(steps, 1)]
    if rule.requester:
        lines[0] += " It is refused unless it is on behalf of a person who is known here."
    if rule.together:
        lines[0] += " It may be approved together with other requests."
    return lines


def _who(step: Step) -> str:
    return f"{step.count} with the role {step.role} must approve by {step.method}"


def _escalation(step: Step) -> str:
    if not step.escalate:
        return ""
    after = to_duration(step.escalate.after)
    return f" Once it has waited {after}, the role {step.escalate.to} may too."


def faults(policy: Policy) -> Iterator[str]:
    """Yield a sentence for each rule that can never apply.

    It finds them by trying the rules on values at, between and beyond all of their bounds.
    """
    fields = {name: _probes(policy.rules, name) for rule in policy.rules for name in rule.when}
    combinations = list(itertools.islice(itertools.product(*fields.values()), MAX_PROBES + 1))
    if len(combinations) > MAX_PROBES:
        yield "its rules test too many things together to be checked"
        return
    summaries = [_nested(dict(zip(fields, each, strict=True))) for each in combinations]
    reached = {id(_deciding(policy, each)) for each in summaries}
    for number, rule in enumerate(policy.rules, 1):
        if not any(_deciding(Policy("", [rule]), each) for each in summaries):
            yield f"rule {number} cannot be met: its conditions contradict one another"
        elif id(rule) not in reached:
            yield (
                f"rule {number} is never reached: rules are tried in order, and earlier ones "
                "match or refuse every request that it would match"
            )


def _conditions(rule: Rule, summary: Object) -> Iterator[str]:
    for name, test in rule.when.items():
        value = tested_value(summary, name)
        asked = " and ".join(f"{how.replace('_', ' ')} {it}" for how, it in test if it is not None)
        verdict = "meets" if test.holds(name, value) else "fails"
        yield f"{name} is {Money.from_json(value) or value}, which {verdict} '{asked}'"


def _deciding(policy: Policy, summary: Object) -> Rule | None:
    with suppress(NoRule):
        return policy.rule_for(summary)
    return None


def _probes(rules: Sequence[Rule], name: str) -> list[Any]:
    tests = [rule.when[name] for rule in rules if name in rule.when]
    bounds = [it for test in tests for how in COMPARISONS if (it := getattr(test, how)) is not None]
    choices = [it for test in tests for it in [test.equals, *(test.one_of or ())] if it is not None]
    numbers = {it.amount if isinstance(it, Money) else it for it in bounds}
    values: list[Any] = [*choices, *(["\x00", True, False] if choices else ())]
    # A list of whole numbers refuses a fraction, so only whole numbers can get past it.
    if listed := {each for each in choices if type(each) is int}:
        edges = {0, *listed, *map(math.floor, numbers)}
        values += sorted({edge + step for edge in edges for step in (-1, 0, 1)} - listed)
    if folders := [test.under for test in tests if test.under]:
        # The last character of Unicode stands for a name that no rule has.
        values += [*folders, *(f"{it.removesuffix('/')}/\U0010ffff" for it in ["/", *folders])]
    for amount in _around(numbers):
        currencies = {it.currency for it in bounds if isinstance(it, Money)}
        values += [{"amount": f"{amount:f}", "currency": each} for each in currencies]
        if any(isinstance(it, Decimal) for it in bounds):
            values.append(int(amount) if amount == int(amount) else float(amount))
    return values


def _around(bounds: set[Decimal]) -> list[Decimal]:
    edges = sorted(bounds | {Decimal(0)}) if bounds else []
    between = [(low + high) / 2 for low, high in itertools.pairwise(edges)]
    return [*edges, *between, *(each + 1 for each in edges[-1:])]


def _nested(by_path: Object) -> Object:
    summary: Object = {}
    for path, value in by_path.items():
        *parents, last = path.split(".")
        inner = summary
        for name in parents:
            child = dict(inner[name]) if isinstance(inner.get(name), dict) else {}
            inner[name] = child
            inner = child
        inner[last] = value
    return summary
