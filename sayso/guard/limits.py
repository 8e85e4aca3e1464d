"""Rolling sums, so that splitting an action does not get it under a limit."""

import decimal
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from sqlalchemy import delete, insert, select

from sayso.errors import ConfigError, Invalid
from sayso.guard.store import Step
from sayso.guard.tables import proposals, reservations
from sayso.ids import digest
from sayso.money import Money
from sayso.problems import Problem
from sayso.revision import Revision
from sayso.storage.locks import lock

# A proposal that ends in any other way gives its amount back.
_COUNTED = ("pending_approval", "approved", "executing", "unconfirmed", "executed")


class Limit:
    """The most that one client may propose in any `window`.

    `of` names the summary's member to add up. With `per`, there is a separate sum for each value
    of those members.
    """

    def __init__(
        self, at_most: str, *, of: str, per: str | Sequence[str] = (), window: timedelta
    ) -> None:
        try:
            self._at_most = Money.parse(at_most)
        except Invalid as fault:
            raise ConfigError(f"Limit: {fault}") from None
        self._of = of
        self._per = [per] if isinstance(per, str) else list(per)
        self._seconds = int(window.total_seconds())
        if self._seconds < 1:
            raise ConfigError("Limit: the window must be at least a second.")

    def __repr__(self) -> str:
        return f"Limit({self._at_most} of {self._of} per {self._per} in {self._seconds}s)"


class OverLimit(Problem):
    def __init__(self, limit: Limit, used: Decimal, holders: list[str]) -> None:
        at_most = limit._at_most
        remaining = Money(max(at_most.amount - used, 0 * at_most.amount), at_most.currency)
        super().__init__(
            "amount-over-limit",
            f"The limit is {at_most} in any {limit._seconds} seconds, and {remaining} remains.",
            limit=at_most.to_json(),
            remaining=remaining.to_json(),
            window_seconds=limit._seconds,
        )
        self.open_holders = holders


def check(step: Step, limits: Sequence[Limit], revision: Revision) -> dict[str, Decimal]:
    """What the revision would hold in each bucket. The buckets stay locked until the commit."""
    wanted = [(_bucket(limit, revision), limit) for limit in limits]
    held = {}
    for bucket, limit in sorted(wanted, key=lambda pair: pair[0]):  # one order, so no deadlock
        lock(step.db, "limit", bucket)
        held[bucket] = _amount(limit, revision)
        rows = step.db.execute(
            select(reservations.c.amount, proposals.c.id, proposals.c.check_at)
            .join(proposals)
            .where(
                reservations.c.bucket == bucket,
                reservations.c.reserved_at > int(step.now) - limit._seconds,
                proposals.c.status.in_(_COUNTED),
                proposals.c.id != revision.identifier,
            )
        ).all()
        with decimal.localcontext(prec=60):
            used = sum((Decimal(row.amount) for row in rows), Decimal(0))
            if used + held[bucket] > limit._at_most.amount:
                raise OverLimit(limit, used, [row.id for row in rows if row.check_at is not None])
    return held


def reserve(step: Step, proposal_id: str, held: dict[str, Decimal]) -> None:
    step.db.execute(delete(reservations).filter_by(proposal_id=proposal_id))
    for bucket, amount in held.items():
        row = {"bucket": bucket, "amount": str(amount), "reserved_at": int(step.now)}
        step.db.execute(insert(reservations).values(proposal_id=proposal_id, **row))


def is_reserved(step: Step, proposal_id: str) -> bool:
    query = select(reservations.c.bucket).filter_by(proposal_id=proposal_id).limit(1)
    return step.db.scalar(query) is not None


def _bucket(limit: Limit, revision: Revision) -> str:
    """Not named by amount or window, so that changing either keeps what has been counted."""
    values = {name: revision.summary[name] for name in limit._per}
    owner = (revision.type, revision.tenant, revision.proposed_by)
    return digest(*owner, limit._of, limit._at_most.currency, values)


def _amount(limit: Limit, revision: Revision) -> Decimal:
    money, currency = Money.from_json(revision.summary.get(limit._of)), limit._at_most.currency
    if money is None or money.currency != currency or money.amount < 0:
        raise Problem(
            "action-refused", f"'{limit._of}' must be an amount in {currency}, from 0 up."
        )
    return money.amount
