"""Writing an approval's receipt, as things stand."""

import json

from sqlalchemy import select

from authz_server.approvals.approval import Approval
from authz_server.refusal import Refusal
from authz_server.store.tables import people, reports, revisions, votes
from authz_server.store.transaction import Tx
from sayso import receipt
from sayso.clock import to_rfc3339
from sayso.strict_json import Object


def of(tx: Tx, approval: Approval) -> Object:
    stored = tx.db.execute(select(revisions).filter_by(fingerprint=approval.fingerprint)).one()
    if stored.erased:
        raise Refusal("not_found", "What this request said has been erased, so it has no receipt.")
    reported = select(reports.c.signed).filter_by(
        resource=approval.resource, fingerprint=approval.fingerprint
    )
    claim = approval.claimed_at and {
        "at": to_rfc3339(approval.claimed_at),
        "token_id": approval.claimed_with,
    }
    contents = {
        "approval": {
            "id": approval.id,
            "state": approval.state,
            "policy_version": approval.policy_version,
            "role": approval.role,
            "votes_needed": approval.votes_needed,
            "method": approval.needed_method,
            "asked_at": to_rfc3339(approval.created_at),
            "approved_at": approval.approved_at and to_rfc3339(approval.approved_at),
            "stopped": approval.stopped,
            "comment": approval.comment,
        },
        "fingerprint": approval.fingerprint,
        "revision": json.loads(stored.document),
        "signed_revision": stored.signed,
        "votes": _votes(tx, approval),
        "claim": claim,
        "reports": list(tx.db.scalars(reported.order_by(reports.c.received_at))),
    }
    tx.audit("receipt", "issued", **approval.facts())
    return receipt.sign(contents, tx.config.signing_key, tx.config.issuer, tx.now)


def _votes(tx: Tx, approval: Approval) -> list[Object]:
    cast = (
        select(votes, people.c.username, people.c.name)
        .join(people)
        .where(votes.c.approval_id == approval.id)
    )
    return [
        {
            "person": {"id": row.person_id, "username": row.username, "name": row.name},
            **{
                name: row._mapping[name]
                for name in ("decision", "role", "method", "policy_version")
            },
            "at": to_rfc3339(row.cast_at),
            "passkey": row.evidence,
        }
        for row in tx.db.execute(cast.order_by(votes.c.cast_at))
    ]
