"""A person's place in the inbox or the history, as it is written in an address.

A list's link to an approval carries the place, so that its page can lead on to the next request,
and back to the same page of the same list.
"""

import calendar
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any
from urllib.parse import urlencode

from authz_server.approvals import inbox, listing
from authz_server.approvals.listing import Cursor, Filter, Listed
from authz_server.directory.people import Person
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui.pages.audit_form import day

MAX_TEXT = 100

_DAY = 86400
# The first release wrote no deadline. In the inbox, such a cursor leads to the first page.
_CURSOR = re.compile(r"([0-9]{1,12}\.[0-9]{1,20})_([a-z0-9-]{1,64})(?:_([0-9]{1,12}))?")


@dataclass(frozen=True)
class Place:
    in_history: bool = False
    text: str = ""
    type: str = ""
    agent: str = ""
    first_day: date | None = None  # in UTC, and both are included
    last_day: date | None = None
    after: Cursor | None = None  # where the page of the list begins
    at: Cursor | None = None  # where the open approval stood, since a decision moves its deadline

    @property
    def filter(self) -> Filter:
        since = _start_of(self.first_day) if self.first_day else None
        until = _start_of(self.last_day) + _DAY if self.last_day else None
        return Filter(self.text, self.type, self.agent, since, until)

    @property
    def is_filtered(self) -> bool:
        return self.filter != Filter()

    def list_path(self, **changes: Any) -> str:
        """Return the path of this page of the list, with these changes."""
        return ("/history" if self.in_history else "/") + self.query(**changes)

    def query(self, **changes: Any) -> str:
        return _path("", replace(self, at=None, **changes)._parameters())

    def approval_path(self, entry: Listed, *, is_first: bool = False, **more: str) -> str:
        """Return the path of an entry's page. The head of the inbox needs no position."""
        at = None if self.in_history or is_first else entry.cursor
        parameters = {"list": "history" if self.in_history else "", **more}
        parameters |= replace(self, at=at)._parameters()
        return _path(f"/approvals/{entry.approval.id}", parameters)

    def _parameters(self) -> dict[str, str]:
        return {
            "q": self.text,
            "type": self.type,
            "agent": self.agent,
            "from": str(self.first_day or ""),
            "to": str(self.last_day or ""),
            "after": _written(self.after),
            "at": _written(self.at),
        }


def read(parameters: Mapping[str, str]) -> Place:
    return Place(
        in_history=parameters.get("list") == "history",
        text=parameters.get("q", "").strip()[:MAX_TEXT],
        type=parameters.get("type", "")[:255],
        agent=parameters.get("agent", "")[:255],
        first_day=day(parameters.get("from")),
        last_day=day(parameters.get("to")),
        after=_cursor(parameters.get("after")),
        at=_cursor(parameters.get("at")),
    )


def next_path(
    tx: Transaction, person: Person, place: Place, approval_id: str, **more: str
) -> str | None:
    """Return the path of the next request that waits. After the last comes the first again."""
    if place.in_history:
        return None
    search = listing.search(tx, person, place.filter).without(approval_id)
    if not (following := inbox.first_after(tx, search, place.at)):
        return None
    if place.after and following.cursor <= place.after:
        place = replace(place, after=None)
    return place.approval_path(following, is_first=False, **more)


def back_path(place: Place, approval_id: str) -> str:
    """Return the path of the list, which opens at that approval's card if the page has it."""
    return f"{place.list_path()}#{approval_id}"


def malformed() -> OAuthError:
    return OAuthError("invalid_request", "The address of that page is malformed.")


def _cursor(text: str | None) -> Cursor | None:
    if text is None:
        return None
    if not (parts := _CURSOR.fullmatch(text)):
        raise malformed()
    return Cursor(int(parts[3] or 0), float(parts[1]), parts[2])


def _written(cursor: Cursor | None) -> str:
    return f"{cursor.created_at!r}_{cursor.id}_{cursor.deadline}" if cursor else ""


def _path(path: str, parameters: Mapping[str, str]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"{path}?{query}".removesuffix("?")


def _start_of(when: date) -> float:
    return calendar.timegm(when.timetuple())
