"""Drawing a revision for a page, without holding up other requests."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from consent_ui import drawing
from consent_ui.request import PageRequest
from sayso.formats.revision import Revision
from sayso.formats.strict_json import Object

# Up to this many characters are drawn at once, so that an ordinary page waits behind no large one.
SMALL = 4096


@dataclass(frozen=True)
class Drawn:
    body: Markup
    changes: Markup | None  # None if there is no other revision to compare with


async def draw(
    request: PageRequest,
    revision: Revision,
    earlier: Revision | None,
    approvals_by_execution: Mapping[str, str],
) -> Drawn:
    """Draw a revision's values, and what has changed since the earlier one.

    Call this outside any transaction: a large revision takes a while, and no lock should be held.
    """
    locale = request.locale
    links = {
        execution: f"{request.base}/approvals/{approval_id}"
        for execution, approval_id in approvals_by_execution.items()
    }

    def whole() -> Drawn:
        changes = drawing.changes(earlier, revision, locale) if earlier else None
        return Drawn(drawing.body(revision, locale, links), changes)

    if len(revision.text) + len(earlier.text if earlier else "") <= SMALL:
        return whole()
    async with request.server.drawing.place(request.requester):
        return await asyncio.to_thread(whole)


def headings(request: PageRequest) -> Object:
    """Return the functions by which a template gets a revision's title and amount."""
    title_of = partial(drawing.title, locale=request.locale)
    return {"title_of": title_of, "amount_of": drawing.headline_amount}
