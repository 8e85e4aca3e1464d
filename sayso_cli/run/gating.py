"""The steps of `sayso run`, from asking to reporting."""

import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path

from sayso.agent import Agent, AgentError, Outcome
from sayso.agent.agent import internals_of
from sayso.agent.local_flow import Approved, Claim, LocalFlow
from sayso.agent.outcome import CHANGES_REQUESTED, KEY_REUSED
from sayso.errors import ConfigError, Invalid
from sayso.formats import local
from sayso.terminal import printable
from sayso_cli import options
from sayso_cli.run import DID_NOT_RUN, process, signals
from sayso_cli.run.stating import Job

_ABOUT_KEYS = " Those are the type, title, command, program, files, directory and host."
_STILL_OPEN = "The request was not withdrawn. Run this again to go on waiting."
_STILL_APPROVED = "The approval is unused. Undo the change, and run this again to use it."


class _NotStarted(Exception):
    """The message says why the command was not started."""


def run_once(job: Job, env_file: Path | None, key: str | None, wait: int, approver: str) -> int:
    """Return the command's status, or minus the signal that ended it, or else `DID_NOT_RUN`."""
    environment = dict(os.environ)  # before the env file is loaded into it
    try:
        try:
            signals.interrupt_on_arrival()
            gate = _Gate(job, env_file, key, wait, approver)
            claim, pid = gate.start(environment)
        finally:
            signals.hold()
    except (_NotStarted, Invalid, ConfigError, AgentError, signals.Interrupted) as cause:
        is_reused = isinstance(cause, AgentError) and cause.reason == KEY_REUSED
        _say(f"Not started. {cause}{_ABOUT_KEYS if is_reused else ''}")
        return DID_NOT_RUN
    except Exception:  # even a bug's exit status must not pass for the command's
        for line in (*traceback.format_exc().splitlines(), "Not started."):
            _say(line)
        return DID_NOT_RUN
    returncode = process.wait(pid)
    gate.report(claim, local.Outcome.RAN, signals.as_a_shell_reports(returncode))
    return returncode


class _Gate:
    def __init__(
        self, job: Job, env_file: Path | None, key: str | None, wait: int, approver: str
    ) -> None:
        self._job, self._statement = job, job.state()
        if env_file:
            options.load_env_file(env_file)
        api, self._driver = internals_of(Agent.from_env())
        self._flow = LocalFlow(
            api.wire,
            self._statement,
            key=key,
            wait=wait,
            approver=approver,
            on_waiting=self._announce,
        )
        self._has_announced = False

    def start(self, environment: Mapping[str, str]) -> tuple[Claim, int]:
        """Start the command if this process wins its approval. Return the claim and its pid."""
        approved = self._wait_for_approval()
        try:
            self._job.check_unchanged(self._statement)  # while a refusal still spends nothing
        except Invalid as fault:
            raise _NotStarted(f"{fault} {_STILL_APPROVED}") from None
        mask = signals.hold()  # a claim that is cut short could be neither used nor reported
        claim = self._driver.drive(self._flow.claim(approved))
        if isinstance(claim, Outcome):
            raise _NotStarted(_in_words(claim))
        try:
            _say(f"Approved.{_comment(claim.comment)}")
            self._job.check_unchanged(self._statement)  # the claim may have taken long
            signals.check_none_held()
            return claim, process.start(self._job.program(), self._job.words, environment, mask)
        except (Invalid, signals.Interrupted):
            self.report(claim, local.Outcome.NOT_RUN)
            raise

    def report(self, claim: Claim, outcome: local.Outcome, exit_status: int | None = None) -> None:
        if not self._driver.drive(self._flow.report(claim, outcome, exit_status=exit_status)):
            _say("The server could not be told how this ended, so its page will not say.")

    def _wait_for_approval(self) -> Approved:
        try:
            approved = self._driver.drive(self._flow.ask())
        except signals.Interrupted as stopped:
            if self._has_announced:  # whoever presses Ctrl-C may think that it withdraws
                raise _NotStarted(f"{stopped} {_STILL_OPEN}") from None
            raise
        if isinstance(approved, Outcome):
            raise _NotStarted(_in_words(approved))
        return approved

    def _announce(self, pending: Outcome) -> None:
        self._has_announced = True
        _say(f"Waiting for approval. Code {pending.binding_code}, at {pending.approval_uri}")


def _in_words(outcome: Outcome) -> str:
    if outcome.status == "pending" and outcome.approval_uri:
        return "Nobody has decided yet. Run this again to go on waiting."
    words = outcome.detail + _comment(outcome.comment)
    if outcome.reason == CHANGES_REQUESTED:
        words += " Run the corrected command, and they will see what changed."
    return words


def _comment(comment: str | None) -> str:
    return f' The approver says: "{comment}"' if comment else ""


def _say(line: str) -> None:
    """Write to standard error. If that is closed, the command and its status are not affected."""
    try:
        if sys.stderr:
            print(f"sayso: {printable(line)}", file=sys.stderr, flush=True)
    except OSError:
        sys.stderr = None  # or else Python would flush it once more, and exit with 120
