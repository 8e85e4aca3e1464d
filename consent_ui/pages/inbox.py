"""The inbox and the history."""

import re
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from authz_server.approvals import history, inbox, listing, together
from authz_server.config import Client, Config
from authz_server.directory.people import Person
from authz_server.directory.sessions import Session
from authz_server.policy.action_types import SIGN_IN
from authz_server.store.transaction import Transaction
from authz_server.store.wakeup_keys import inbox_of
from consent_ui import ticks
from consent_ui.destination import Destination
from consent_ui.pages import drawn, place
from consent_ui.pages.place import Place
from consent_ui.request import PageRequest
from sayso.formats import votes
from sayso.formats.strict_json import Object

LONG_POLL_SECONDS = 25

# An open inbox says in `shown` when it was drawn, and which cards it has.
_SHOWN = re.compile(rf"([0-9]{{1,12}}\.?[0-9]{{0,20}})((?:,[a-z0-9-]{{1,64}}){{0,{listing.PAGE}}})")


async def show_waiting(request: PageRequest) -> Response:
    here = replace(place.read(request.query), in_history=False)
    if shown := request.query.get("shown"):
        request.destination = Destination.parse(here.list_path()) or Destination()
    context = await request.transact_signed_in(partial(_load_inbox, here, shown))
    # inbox.js takes every update, since it alone knows what may change without moving a card.
    return _render(request, "inbox", live=request.audit_context.request_id, **context)


async def show_history(request: PageRequest) -> Response:
    here = replace(place.read(request.query), in_history=True)
    context = await request.transact_signed_in(partial(_load_history, here))
    return _render(request, "history", **context)


async def wait_for_change(request: PageRequest) -> Response:
    """Answer a long poll once this person's inbox may have changed, so that inbox.js asks again."""
    person = await request.transact_signed_in(lambda _, session: session.person)
    inboxes = [inbox_of(person.tenant, each) for each in listing.audiences(person)]
    await request.server.wakeups.wait(inboxes, LONG_POLL_SECONDS, request.requester)
    return Response(status_code=204)


def _load_inbox(here: Place, shown: str | None, tx: Transaction, session: Session) -> Object:
    drawn_at, search = tx.now, listing.search(tx, session.person, here.filter)
    found = inbox.read(tx, search, here.after)
    everything = listing.search(tx, session.person, listing.Filter())
    is_hiding_some = (
        here.is_filtered and not found.total and inbox.first_after(tx, everything, None)
    )
    return {
        **_common(tx, search, replace(here, after=found.after), found.page),
        **(_news(tx, search, shown) if shown else {"arrivals": 0, "shown": {}}),
        "total": found.total,
        "urgent": found.urgent,
        "max_counted": inbox.MAX_COUNTED,
        "max_arrivals": inbox.MAX_ARRIVALS,
        "is_hiding_some": bool(is_hiding_some),
        "drawn_at": drawn_at,
        "ticking": _ticking(tx.config, session.person, found.page),
    }


def _ticking(config: Config, person: Person, page: listing.Page) -> Object | None:
    """Return what the form for approving together needs, or None if no rule allows that."""
    if not together.is_offered(config):
        return None
    ids = [each.approval.id for each in page.entries if together.allows(each.approval)]
    return {"ids": ids, "tag": ticks.tag(config, person), "most": votes.MAX_TOGETHER}


def _news(tx: Transaction, search: listing.Search, shown: str) -> Object:
    """Return what has arrived since an inbox was drawn, and how each of its cards now stands."""
    if not (parts := _SHOWN.fullmatch(shown)):
        raise place.malformed()
    ids = parts[2].split(",")[1:]
    visible = {each.approval.id: each for each in listing.load(tx, search.person, ids)}
    arrivals = inbox.count_arrivals(tx, search, float(parts[1]))
    return {"arrivals": arrivals, "shown": {each: visible.get(each) for each in ids}}


def _load_history(here: Place, tx: Transaction, session: Session) -> Object:
    search = listing.search(tx, session.person, here.filter)
    return _common(tx, search, here, history.read(tx, search, here.after))


def _common(tx: Transaction, search: listing.Search, here: Place, page: listing.Page) -> Object:
    return {
        "place": here,
        "page": page,
        "has_read_all_titles": search.has_read_all_titles,
        **_choices(tx.config, search.person),
    }


def _choices(config: Config, person: Person) -> Object:
    """Return the types and the agents to filter by. A customer is not told the tenant's agents."""
    clients = [each for each in config.clients.values() if each.tenant == person.tenant]
    types = [
        name
        for name, policy in config.policies.items()
        if any(rule.person or rule.roles & person.roles for rule in policy.rules)
        if name == SIGN_IN or any(_may_ask_for(config, each, name) for each in clients)
    ]
    return {"types": types, "agents": listing.agents(config, person.tenant) if person.roles else []}


def _may_ask_for(config: Config, client: Client, type_name: str) -> bool:
    is_local = type_name in config.local_types_for(client)
    return is_local or bool(config.resources_for(client, type_name))


def _render(request: PageRequest, tab: str, **context: object) -> Response:
    return request.render(
        f"list/{tab}.html",
        None,
        tab=tab,
        max_text=place.MAX_TEXT,
        **drawn.headings(request),
        **context,
    )
