"""A type's policy: ordered rules that say who approves, how many, and by what method."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Annotated, Literal, Self, TypedDict, get_args

from pydantic import Field, model_validator

from sayso.conditions import Condition, Untestable
from sayso.formats import exact_json
from sayso.formats.money import Money
from sayso.formats.revision import MAX_SUMMARY_BYTES
from sayso.formats.strict_json import Object
from sayso.ids import digest
from sayso.settings import Duration, Label, Section

Method = Literal["session", "reauth", "passkey"]
METHODS: tuple[str, ...] = get_args(Method)  # weakest first

MAX_STEPS = 10


def strength(method: str) -> int:
    return METHODS.index(method)


class NoRule(Exception):
    """The policy cannot say who approves. This is a refusal, never a fall to a weaker rule."""


def field_of(values: Object, path: str) -> object:
    """Return the value at a dotted path, or None."""
    value: object = values
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def tested_value(summary: Object, path: str) -> object:
    """Return the value that a condition tests. An escaped number counts as that number."""
    value = field_of(summary, path)
    if (number := exact_json.number_in(value)) is not None:
        return int(number) if number == number.to_integral_value() else number
    return value


Count = Annotated[int, Field(ge=1, le=20)]


class StoredEscalation(TypedDict):
    after: int
    to: str


class StoredStep(TypedDict):
    """A step in the form that an approval stores, and that a policy's version hashes."""

    role: str | None
    count: int
    method: str
    escalate: StoredEscalation | None


class Escalation(Section):
    after: Duration
    to: Label

    def stored(self) -> StoredEscalation:
        return {"after": self.after, "to": self.to}


class Step(Section):
    role: Label
    count: Count = 1
    method: Method = "passkey"
    escalate: Escalation | None = None

    @property
    def roles(self) -> set[str]:
        return {self.role, self.escalate.to} if self.escalate else {self.role}

    def stored(self) -> StoredStep:
        escalate = self.escalate.stored() if self.escalate else None
        return {"role": self.role, "count": self.count, "method": self.method, "escalate": escalate}


class Rule(Section):
    when: dict[str, Condition] = {}
    role: Label | None = None
    person: Literal["on_behalf_of"] | None = None
    steps: Annotated[list[Step], Field(min_length=1, max_length=MAX_STEPS)] | None = None
    requester: Literal["known"] | None = None
    count: Count = 1
    method: Method = "passkey"
    escalate: Escalation | None = None
    together: bool = False
    decide_within: Duration = 3600
    valid_for: Duration = 900

    @model_validator(mode="after")
    def _check_approvers(self) -> Self:
        if sum(each is not None for each in (self.role, self.person, self.steps)) != 1:
            raise ValueError(
                'name who approves: either role = "…" or person = "on_behalf_of" or steps = […]'
            )
        if self.person and self.count != 1:
            raise ValueError("one person gives one vote, so count must be 1")
        if self.person and self.escalate:
            raise ValueError("escalate goes with a role, since nobody may decide for that person")
        if self.steps and (misplaced := self.model_fields_set & Step.model_fields.keys()):
            raise ValueError(f"with steps, write {min(misplaced)} in each step that needs it")
        return self

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        for index, step in enumerate(self.chain):
            key = f"steps.{index}.escalate" if self.steps else "escalate"
            if step.escalate and step.escalate.to == step.role:
                raise ValueError(f"{key}.to must be another role than {step.role}")
            if step.escalate and step.escalate.after >= self.decide_within:
                limit = f"decide_within, which is {self.decide_within}s"
                raise ValueError(f"{key}.after must be shorter than {limit}")
        if self.together and "reauth" in (self.method, *(step.method for step in self.chain)):
            raise ValueError(
                'together cannot go with method = "reauth", which confirms one request'
            )
        return self

    @property
    def chain(self) -> list[Step]:
        """The steps. A rule with `role` has one, and a rule with `person` has none."""
        if self.role is None:
            return self.steps or []
        return [Step.model_construct(**{name: getattr(self, name) for name in Step.model_fields})]

    @property
    def roles(self) -> set[str]:
        return {role for step in self.chain for role in step.roles}

    def matches(self, summary: Object) -> bool:
        # A list, so that a field which cannot be tested refuses even after another has failed.
        results = [_meets(summary, field, test) for field, test in self.when.items()]
        return all(results)


def _meets(summary: Object, field: str, test: Condition) -> bool:
    value = tested_value(summary, field)
    try:
        return test.holds(field, value)
    except Untestable as fault:
        if value is not None:
            raise NoRule(str(fault)) from None
        raise NoRule(
            f"{fault} The summary does not have it: it was not given, or is too long for a"
            f" summary's {MAX_SUMMARY_BYTES} bytes."
        ) from None


class Policy:
    """One type's rules. Its version is their hash."""

    def __init__(self, type_name: str, rules: Sequence[Rule]) -> None:
        self.rules = rules
        chains = [rule.chain for rule in rules]
        # These roles can be asked after an approval has opened: in a later step, or by escalation.
        self.later_roles = {step.role for chain in chains for step in chain[1:]}
        self.later_roles |= {it.escalate.to for chain in chains for it in chain if it.escalate}
        self.version = "sha256:" + digest(type_name, [_spelled_out(rule) for rule in rules])

    def rule_for(self, summary: Object) -> Rule:
        for rule in self.rules:
            if rule.matches(summary):
                return rule
        raise NoRule("No rule of the policy covers this action.")


def _spelled_out(rule: Rule) -> Object:
    """Return the rule in the form that its policy's version hashes.

    This is part of the stored format, so a key that is added later must count only where it is set.
    """
    when = {
        field: {name: _as_text(value) for name, value in test if value is not None}
        for field, test in rule.when.items()
    }
    keys = ("role", "person", "count", "method", "decide_within", "valid_for")
    added_later = {
        "requester": rule.requester,
        "steps": [step.stored() for step in rule.steps or ()],
        "escalate": rule.escalate and rule.escalate.stored(),
        "together": rule.together,
    }
    where_set = {name: value for name, value in added_later.items() if value}
    return {"when": when, **{name: getattr(rule, name) for name in keys}, **where_set}


def _as_text(value: object) -> object:
    if isinstance(value, Money):
        return value.to_json()
    return f"{value:f}" if isinstance(value, Decimal) else value
