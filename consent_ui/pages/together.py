"""The page on which several requests are read, and the page that says which were approved.

The module `approving_together` takes what the first one's form posts.
"""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial

from babel import numbers
from starlette.responses import Response

from authz_server.approvals import approver_view, related, together
from authz_server.approvals.approver_view import ApproverView
from authz_server.approvals.related import Background
from authz_server.directory import passkeys
from authz_server.directory.people import Person
from authz_server.directory.sessions import Session
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui import drawing, ticks, totals
from consent_ui.pages import drawn
from consent_ui.request import PageRequest
from sayso.formats.money import Money
from sayso.formats.states import ApprovalState
from sayso.ids import digest

UNRECORDED = "unrecorded"  # a parameter, which says that the form was sent and nothing was approved

_WILL_NOT_RUN = (
    ApprovalState.DENIED,
    ApprovalState.REVOKED,
    ApprovalState.SUPERSEDED,
    ApprovalState.WITHDRAWN,
    ApprovalState.EXPIRED,
)


@dataclass(frozen=True)
class Offered:
    """A request that this person can approve on the page."""

    view: ApproverView
    amount: Money | None
    requester_is_unknown: bool
    background: Background


@dataclass
class Reading:
    """The ticked requests, sorted into those that the page offers and those that it cannot."""

    person: Person
    has_passkey: bool
    unknown: int
    beyond_limit: int
    offered: list[Offered] = field(default_factory=list)
    left_out: list[ApproverView] = field(default_factory=list)


async def show(request: PageRequest, refusal: OAuthError | None = None) -> Response:
    """Show each ticked request in full, under the reason for a refusal if the form met one."""
    reading = await request.transact_signed_in(partial(_lock_and_load, request))
    offered = sorted(reading.offered, key=_largest_first)
    values = [await _draw(request, each) for each in offered]
    render = partial(
        request.render,
        "together/read.html",
        refusal,
        reading=reading,
        offered=offered,
        values=values,
        twins=_twins(offered),
        signer=_common_signer(offered),
        totals=totals.by_currency(each.amount for each in offered if each.amount),
        total_of=totals.key_of,
        tag=ticks.tag(request.config, reading.person),
        is_ticked=ticks.are_own(request, reading.person),
        unrecorded=UNRECORDED in request.query,
        allows=together.allows,
        group=numbers.get_group_symbol(request.locale),
        point=numbers.get_decimal_symbol(request.locale),
        **drawn.headings(request),
    )
    async with request.server.drawing.place(request.requester):
        return await asyncio.to_thread(render)


async def show_result(request: PageRequest) -> Response:
    """Say how each request now stands. The address only names them, so it cannot mislead."""

    def load(tx: Transaction, session: Session) -> tuple[together.Batch, bool]:
        batch = together.lock_and_view(tx, session.person, ticks.read(request.query))
        return batch, bool(passkeys.list_for(tx, session.person.id))

    batch, has_passkey = await request.transact_signed_in(load)
    approved = [each for each in batch.views if _stands_approved(each)]
    amounts = [drawing.headline_amount(each.revision) for each in approved]
    return request.render(
        "together/result.html",
        None,
        approved=approved,
        failed=[each for each in batch.views if not _stands_approved(each)],
        batch=batch,
        has_passkey=has_passkey,
        totals=totals.by_currency(filter(None, amounts)),
        without_amount=amounts.count(None),
        allows=together.allows,
        **drawn.headings(request),
    )


def _lock_and_load(request: PageRequest, tx: Transaction, session: Session) -> Reading:
    batch = together.lock_and_view(tx, session.person, ticks.read(request.form or request.query))
    has_passkey = bool(passkeys.list_for(tx, session.person.id))
    reading, size = Reading(session.person, has_passkey, batch.unknown, batch.beyond_limit), 0
    for view in batch.views:
        can_confirm = has_passkey or view.needed_method == "session"
        if not (view.may_approve and together.allows(view.approval) and can_confirm):
            reading.left_out.append(view)
        elif size > together.MAX_BYTES:  # of the earlier revisions, which are compared
            reading.beyond_limit += 1
        else:
            reading.offered.append(offered := _offer(tx, view))
            if earlier := offered.background.earlier:
                size += len(earlier.text.encode())
    return reading


def _offer(tx: Transaction, view: ApproverView) -> Offered:
    return Offered(
        view=view,
        amount=drawing.headline_amount(view.revision),
        requester_is_unknown=approver_view.requester_is_unknown(tx, view),
        background=related.background(tx, view, related.queue_neighbours(tx, view).result()),
    )


async def _draw(request: PageRequest, offered: Offered) -> drawn.Drawn:
    await asyncio.sleep(0)  # a small revision is drawn on the event loop, and there may be 50
    revision, background = offered.view.revision, offered.background
    return await drawn.draw(
        request, revision, background.earlier, background.approvals_by_execution
    )


def _largest_first(offered: Offered) -> tuple[str, Decimal]:
    """Order the page so that attention goes first to what has no amount, or a large one."""
    money = offered.amount
    return (money.currency, -abs(money.amount)) if money else ("", Decimal())


def _twins(offered: list[Offered]) -> list[int | None]:
    """Return, for each request, the number of an earlier one on the page that would do the same."""
    revisions = (each.view.revision for each in offered)
    contents = [digest(it.type, it.summary, it.terms) for it in revisions]
    firsts = (contents.index(each) for each in contents)
    return [first + 1 if first < own else None for own, first in enumerate(firsts)]


def _common_signer(offered: list[Offered]) -> str | None:
    """Return the resource that wrote all of the requests, if one did, so that it is named once."""
    revisions = (each.view.revision for each in offered)
    signers = {it.resource if it.stated_by == "resource" else None for it in revisions}
    return signers.pop() if len(signers) == 1 else None


def _stands_approved(view: ApproverView) -> bool:
    return view.has_approved and view.approval.state not in _WILL_NOT_RUN
