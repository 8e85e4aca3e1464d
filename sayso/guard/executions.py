"""Executions, as they are stored and as they end."""

import logging
from dataclasses import dataclass
from typing import Any

from sqlalchemy import insert, select, update

from sayso import strict_json
from sayso.errors import Invalid
from sayso.guard import proposals
from sayso.guard.hooks import Run, as_json
from sayso.guard.proposals import Proposal
from sayso.guard.store import Step
from sayso.guard.tables import executions
from sayso.report import Report
from sayso.strict_json import Object

log = logging.getLogger("sayso")

UNSETTLED = ("executing", "unconfirmed")


@dataclass(frozen=True)
class Execution:
    id: str
    proposal_id: str
    approval_id: str
    key_hash: str
    request_hash: str
    status: str
    result: Any
    started_at: float

    def to_json(self) -> Object:
        return {
            "id": self.id,
            "proposal": self.proposal_id,
            "status": self.status,
            "result": self.result,
        }

    def as_run(self, proposal: Proposal) -> Run:
        revision = proposal.revision.model_copy(deep=True)  # a hook may change what it is handed
        return Run(
            id=self.id,
            proposal_id=proposal.id,
            revision=revision.revision,
            fingerprint=proposal.revision.fingerprint,
            approval_id=self.approval_id,
            caller=proposal.caller,
            summary=revision.summary,
            terms=revision.terms,
        )


def find(step: Step, **by: str) -> Execution | None:
    row = step.db.execute(select(executions).filter_by(**by)).first()
    return Execution(**row._asdict()) if row else None


def get(step: Step, **by: str) -> Execution:
    return Execution(**step.db.execute(select(executions).filter_by(**by)).one()._asdict())


def begin(step: Step, proposal: Proposal, execution: Execution) -> Proposal:
    """Spend the approval, and move the proposal to `executing`."""
    step.db.execute(insert(executions), vars(execution))
    proposals.write(step, proposal, status="executing", check_at=None)
    step.audit("execution", "executing", execution.id)
    return proposals.get(step, proposal.id)


def settle(step: Step, proposal: Proposal, execution_id: str, status: str, result: Any) -> None:
    """Record what is now known, and tell the server. The proposal's lock covers its execution."""
    try:
        strict_json.check(result := as_json(result))
    except (TypeError, Invalid) as fault:  # the effect has happened, so it must be recorded
        log.error("The result of %s is left out: %s", execution_id, fault)
        result = None
    step.db.execute(
        update(executions).filter_by(id=execution_id).values(status=status, result=result)
    )
    proposals.write(step, proposal, status=status)
    step.audit("execution", status, execution_id)
    proposals.send_report(step, Report(proposal.revision.fingerprint, status, execution_id))
