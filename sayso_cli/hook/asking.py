"""Taking a tool call through its approval."""

from collections.abc import Callable
from pathlib import Path

from sayso.agent import Agent, AgentError, Outcome
from sayso.agent.agent import internals_of
from sayso.agent.local_flow import BRIEFLY, LocalFlow
from sayso.errors import ConfigError
from sayso.formats import exact_json, local
from sayso_cli.hook import calls, statements
from sayso_cli.hook.calls import Unusable
from sayso_cli.hook.hosts import HOSTS
from sayso_cli.hook.options import Options
from sayso_cli.options import load_env_file

_REPORT_WITHIN = 60  # seconds

# A function that sets the hook's answer for when its deadline passes: an objection, or None to let
# the call through. It returns False if the deadline has passed already.
Meanwhile = Callable[[str | None], bool]


def objection_to(raw: bytes, options: Options, wait: float, meanwhile: Meanwhile) -> str | None:
    """Return None if this process has claimed the call's approval, and else words for the model."""
    try:
        return _ask_and_claim(raw, options, wait, meanwhile)
    except AgentError as error:
        return error.for_model()
    except ConfigError as fault:
        raise Unusable(str(fault)) from None


def _ask_and_claim(raw: bytes, options: Options, wait: float, meanwhile: Meanwhile) -> str | None:
    host = HOSTS[options.host]
    # The input is read again, this time so that every digit of a number is kept.
    call = calls.read(host, raw, lambda text: exact_json.loads(text, "The input"))
    if env_file := options.one("env-file"):
        load_env_file(Path(env_file))
    api, driver = internals_of(Agent.from_env())
    flow = LocalFlow(
        api.wire,
        statements.of_call(call, host, options.type),
        key=None,  # so that the same call, made again after it was let through, asks again
        wait=wait,
        approver=options.one("approver") or "role:*",
        on_waiting=lambda pending: meanwhile(pending.for_model()),
    )
    if isinstance(approved := driver.drive(flow.ask()), Outcome):
        return approved.for_model()
    if isinstance(claim := driver.drive(flow.claim(approved, _REPORT_WITHIN)), Outcome):
        return claim.for_model()
    outcome = local.Outcome.LET_THROUGH if meanwhile(None) else local.Outcome.NOT_RUN
    driver.drive(flow.report(claim, outcome, within=BRIEFLY))
    return None
