"""`Prefer: join`: a caller that repeats itself gets its earlier proposal, and not a second one.

An MCP host gives a call no idempotency key, so a repeat is recognised by its arguments. An agent
framework gives each repeat a new key, so with `join=denied` a new key finds a recent denial only.
"""

import json
from dataclasses import replace
from typing import Any

from sqlalchemy import Row, select

from sayso.formats.prefer import preference
from sayso.formats.states import ProposalStatus
from sayso.guard.core import change_requests, proposals, tables
from sayso.guard.core.http import HttpRequest
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.revisions import ProposalInput
from sayso.guard.core.transaction import Transaction
from sayso.storage.locks import lock

# For this many seconds a proposal that has ended still answers a repeat.
DONE_FOR = 600
DENIED_FOR = 3600

_REJECTED = (ProposalStatus.DENIED, ProposalStatus.REVOKED)


def lock_proposal_to_join(
    tx: Transaction, http: HttpRequest, given: ProposalInput, *, has_key: bool
) -> Proposal | None:
    """Return the earlier proposal that answers this request, or None if a new one is needed."""
    join = preference(http.header_values("Prefer"), "join")
    if join is None or join["join"].lower() not in ("", "denied"):
        return None
    only_rejected = bool(join["join"])
    # With `retry`, the key is a random one, which only marks the retries of one call.
    if has_key and not (only_rejected or "retry" in join):
        return None
    proposal = _lock_earlier(tx, given, only_rejected=only_rejected, after=join.get("after"))
    if proposal := proposal or _lock_turned_down(tx, given):
        tx.audit("proposal", "joined")
    return proposal


def is_for_denials(http: HttpRequest) -> bool:
    join = preference(http.header_values("Prefer"), "join")
    return join is not None and join["join"].lower() == "denied"


def lock_newest_proposal(tx: Transaction, given: ProposalInput) -> Proposal | None:
    newest = _lock_newest(tx, given)
    return proposals.lock_and_expire(tx, newest.id) if newest else None


def is_repeat_of_correction(proposal: Proposal, given: ProposalInput) -> bool:
    """Whether a correction that has no key is the one that the proposal already has."""
    if not (proposal.corrected_revisions and proposal.arguments):  # they may have been erased
        return False
    return given.hash == replace(given, body=json.loads(proposal.arguments)).hash


def _lock_turned_down(tx: Transaction, given: ProposalInput) -> Proposal | None:
    """Find a recent request for changes to this input. Withdrawing does not get round it."""
    if not (request := change_requests.newest_for_input(tx, given, tx.now - DENIED_FOR)):
        return None
    proposal = proposals.lock_and_expire(tx, request.proposal_id)
    if request.revision in proposal.corrected_revisions:
        raise change_requests.already_corrected(proposal)
    return proposal


def _lock_earlier(
    tx: Transaction, given: ProposalInput, *, only_rejected: bool, after: str | None
) -> Proposal | None:
    if not (newest := _lock_newest(tx, given)):
        return None
    proposal, age = proposals.lock_and_expire(tx, newest.id), tx.now - newest.changed_at
    if proposal.status in _REJECTED:
        answers = age < DENIED_FOR
    elif only_rejected:
        answers = False
    elif proposal.status in (ProposalStatus.EXECUTED, ProposalStatus.FAILED):
        answers = age < DONE_FOR and after != proposal.id and not _has_been_overtaken(tx, newest)
    else:
        answers = proposal.status.is_open or proposal.status.is_unsettled
    return proposal if answers else None


def _lock_newest(tx: Transaction, given: ProposalInput) -> Row[Any] | None:
    """Lock the newest proposal with this input, so that its `changed_at` matches its status."""
    lock(tx.db, "key", given.hash)
    same = select(tables.proposals).filter_by(wish_hash=given.hash).with_for_update()
    return tx.db.execute(same.order_by(tables.proposals.c.created_at.desc()).limit(1)).first()


def _has_been_overtaken(tx: Transaction, row: Row[Any]) -> bool:
    """Whether the caller has since executed this action with other arguments.

    After writing A and then B, a request to write A is no repeat: it would change something.
    """
    columns, by = tables.proposals.c, ("action", "tenant", "client_id", "executor", "person")
    later = (
        select(columns.id)
        .filter_by(status=ProposalStatus.EXECUTED, **{name: row._mapping[name] for name in by})
        .where(columns.created_at > row.changed_at)
    )
    return row.status == ProposalStatus.EXECUTED and tx.db.scalar(later.limit(1)) is not None
