"""What an operator does to approvals: list, read and revoke them. Nothing here approves."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import select

from authz_server.admin.operating import transaction
from authz_server.approvals import lifecycle, receipts, states
from authz_server.approvals.approval import (
    Approval,
    requester_of,
    revision_of,
    votes_on,
    votes_on_each,
)
from authz_server.approvals.progress import Progress, StepProgress, evaluate
from authz_server.config import Config
from authz_server.store import tables
from authz_server.store.transaction import Transaction
from sayso.clock import to_rfc3339
from sayso.errors import Invalid
from sayso.formats.revision import Revision, title_in
from sayso.formats.states import ApprovalState
from sayso.formats.strict_json import Object
from sayso.terminal import printable

_CHAINS_PER_QUERY = 1000


def listing(config: Config, limit: int, **wanted: str | None) -> list[Object]:
    """Return the approvals whose columns have the wanted values, the latest change first."""
    table = tables.approvals
    query = select(table, tables.revisions.c.heading).filter_by(
        **{k: v for k, v in wanted.items() if v}
    )
    with transaction(config, writes=False) as tx:
        found = tx.db.execute(
            query.join(tables.revisions).order_by(table.c.changed_at.desc()).limit(limit)
        ).all()
        chains = [row for row in found if row.steps and row.state == ApprovalState.PENDING]
        steps = _open_steps(tx, chains)
        has_changes = any(row.changes_requested for row in found)
        return [
            {
                "id": row.id,
                "state": row.state,
                **({"changes_requested": bool(row.changes_requested)} if has_changes else {}),
                **({"step": steps.get(row.id)} if chains else {}),
                "asked_at": datetime.fromtimestamp(row.created_at, UTC),
                "client": row.client_id,
                "title": title_in(row.heading["title"], "en"),
            }
            for row in found
        ]


def _open_steps(tx: Transaction, rows: list[Any]) -> dict[str, str]:
    """Return the open step of each chain, as `2 of 3: finance`, by the approval's id."""
    found = {}
    for start in range(0, len(rows), _CHAINS_PER_QUERY):
        some = rows[start : start + _CHAINS_PER_QUERY]
        votes = votes_on_each(tx, [row.id for row in some])
        for row in some:
            approval = Approval(**{it.name: getattr(row, it.name) for it in tables.approvals.c})
            if step := evaluate(approval, votes.get(row.id, []), tx.now).open_step:
                found[row.id] = f"{step.number} of {len(row.steps)}: {' or '.join(step.roles)}"
    return found


def describe(config: Config, id_or_link: str) -> Object:
    """Return the approval with its revision, its rule and its votes."""
    with transaction(config) as tx:
        return _facts(tx, _lock_expire_or_revoke(tx, id_or_link))


def revoke(config: Config, id_or_link: str, comment: str | None) -> Approval:
    with transaction(config) as tx:
        approval = _lock_expire_or_revoke(tx, id_or_link)
        return states.revoke(tx, approval, "operator", comment and printable(comment))


def receipt(config: Config, id_or_link: str) -> str:
    """Return the text of the approval's receipt."""
    with transaction(config) as tx:
        unsigned = receipts.recheck_and_issue(tx, _lock_expire_or_revoke(tx, id_or_link))
    return unsigned.sign_as_text()


def _lock_expire_or_revoke(tx: Transaction, id_or_link: str) -> Approval:
    """Lock the approval, and expire or revoke it if its deadline or today's policy says so."""
    if id_or_link.isprintable() and (
        approval := lifecycle.lock_expire_or_revoke_if_found(tx, id_or_link.rpartition("/")[2])
    ):
        return approval
    raise Invalid("There is no such approval. Give its link, or an id from `sayso approvals list`.")


def _facts(tx: Transaction, approval: Approval) -> Object:
    revision = revision_of(tx, approval)
    progress = evaluate(approval, votes_on(tx, approval), tx.now)
    outcome = ("state", "stopped", "changes_requested", "reason", "reported_reason", "comment")
    own = ("id", *outcome, "tenant", "client_id", "resource", "type")
    rule = ("role", "votes_needed", "fingerprint", "execution_id")
    return {
        **{name: getattr(approval, name) for name in own},
        **({"client_reported": approval.reported_members} if approval.is_local else {}),
        **_connection(tx, approval, revision),
        "proposal": approval.identifier,
        "title": revision.title_in("en"),
        **revision.model_dump(include={"revision", "summary", "terms", "note"}),
        **{name: getattr(approval, name) for name in rule},
        "method": approval.needed_method,
        **({"steps": [_step(progress, it) for it in progress.steps]} if approval.steps else {}),
        "votes": [
            {"by": it.person.username, "decision": it.decision, "method": it.method}
            | ({"step": it.step, "role": it.role} if approval.steps else {})
            | ({"comment": it.comment} if it.comment else {})
            for it in progress.votes
        ],
        "link": tx.config.approval_uri(approval.id),
    }


def _connection(tx: Transaction, approval: Approval, revision: Revision) -> Object:
    if not revision.connection:
        return {}
    person = requester_of(tx, approval, revision)
    return {"connection": revision.connection.model_dump() | {"person": person and person.username}}


def _step(progress: Progress, step: StepProgress) -> Object:
    """Return a step as it stands. A claim has fixed who approved, whatever became of them since."""
    voters, is_complete = [vote.person for vote in step.votes], step.is_complete
    if claim := progress.approval.claimed_under:
        cast = [it.person for it in progress.votes if it.step == step.number and not it.is_refusal]
        voters, is_complete = [it for it in cast if it.id in claim["voters"]], True
    state = "open" if step is progress.open_step else "complete" if is_complete else "incomplete"
    return {
        **{name: getattr(step, name) for name in ("number", "role", "count", "method")},
        "state": state,
        "approved_by": [each.username for each in voters],
        "opened_at": step.opened_at and to_rfc3339(step.opened_at),
        "escalates_to": step.escalates_to,
        "escalates_at": step.escalates_at and to_rfc3339(step.escalates_at),
        "escalated": step.is_escalated,
    }
