"""The approval page. The module `deciding` takes what its form posts."""

from dataclasses import dataclass
from functools import partial
from typing import Literal
from urllib.parse import urlencode

from starlette.responses import Response

from authz_server.approvals import (
    approver_view,
    entitlement,
    fatigue,
    inbox,
    listing,
    related,
    voting,
)
from authz_server.approvals.approval import revision_of
from authz_server.approvals.approver_view import ApproverView
from authz_server.approvals.related import Background, Other
from authz_server.directory import passkeys
from authz_server.directory.sessions import Session
from authz_server.errors import OAuthError
from authz_server.store.transaction import Transaction
from consent_ui import drafts
from consent_ui.drafts import Draft
from consent_ui.pages import drawn, place
from consent_ui.request import PageRequest
from sayso.formats.revision import Revision
from sayso.formats.strict_json import Object
from sayso.ids import digest

# The page's own parameters. The rest of its query is the person's place in a list.
THEN, DECIDED = "then", "decided"

# What the form asks of a person who approves, beyond their session.
Confirmation = Literal["nothing", "password", "passkey"]


@dataclass(frozen=True)
class LiveState:
    """All that can change while the page is open."""

    view: ApproverView
    meets_policy: bool
    requester_is_unknown: bool
    latest: Other | None
    confirm_with: Confirmation | None
    reauth_provider: Object | None
    paused_until: int | None
    changes_count_as_denial: bool
    has_emptied_inbox: bool

    @property
    def version(self) -> str:
        """A digest of it, by which live.js knows that the page has changed."""
        view, latest = self.view, self.latest and vars(self.latest.approval)
        votes = (len(view.votes), len(view.valid_votes), view.may_approve, view.may_revoke)
        steps = [(len(step.votes), step.is_escalated) for step in view.progress.steps]
        return digest(vars(self) | {"view": (vars(view.approval), votes, steps), "latest": latest})


@dataclass(frozen=True)
class JustDecided:
    """The approval whose decision led the person to this page."""

    other: Other
    revision: Revision


async def show(request: PageRequest, refusal: OAuthError | None = None) -> Response:
    """Show the approval, under the reason for a refusal if the person's decision met one.

    An approval's revision never changes, so an update for an open page leaves the values out.
    """
    here = place.read(request.query)
    current, background, just_decided = await request.transact_signed_in(
        partial(_lock_and_load, request)
    )
    view, values = current.view, None
    if background:
        values = await drawn.draw(
            request, view.revision, background.earlier, background.approvals_by_execution
        )
    sent = Draft.posted(request) if refusal else drafts.read(request, view.person)
    draft = sent.unrecorded_part(view)
    # The commit went through and its answer was lost, or a signed form was sent a second time.
    may_be_repeat = refusal and (refusal.status == 503 or "credential" in request.form)
    if may_be_repeat and sent.decision and not (draft.decision or view.may_approve):
        refusal = None
    return request.render(
        "approval.html",
        refusal,
        current=current,
        background=background,
        just_decided=just_decided,
        drawn=values,
        **drawn.headings(request),
        live=current.version,
        client=fatigue.settings_for(request.config, view.approval),
        query=list_query(request),
        back_path=place.back_path(here, view.approval.id),
        author=drafts.author_tag(request, view.person),
        unrecorded="" if refusal else draft.decision,
        comment=draft.comment,
        lacks_comment=bool(refusal) and sent.decision == "changes" and not sent.comment.strip(),
        max_comment=voting.MAX_COMMENT,
        free_changes=voting.FREE_CHANGES,
    )


def list_query(request: PageRequest) -> str:
    """Return the part of the request's query that holds the person's place in a list."""
    return urlencode(
        {name: it for name, it in request.query.items() if name not in (THEN, DECIDED)}
    )


def _lock_and_load(
    request: PageRequest, tx: Transaction, session: Session
) -> tuple[LiveState, Background | None, JustDecided | None]:
    """Lock the approval, expire or revoke it if that is due, and return what its page shows.

    An update for an open page gets only the first part.
    """
    view = approver_view.lock_and_view(tx, session.person, request.http.path_params["id"])
    neighbours_read = related.queue_neighbours(tx, view)
    paused_until = fatigue.queue_paused_until(tx, view.approval)
    changes_are_used_up = voting.queue_changes_count_as_denial(tx, view.approval)
    meets_policy = entitlement.is_entitled(tx, view.approval, view.valid_votes)
    neighbours = neighbours_read.result()
    current = LiveState(
        view=view,
        meets_policy=meets_policy,
        requester_is_unknown=approver_view.requester_is_unknown(tx, view),
        latest=related.latest(tx, view, neighbours),
        confirm_with=_confirmation_needed(tx, session, view),
        reauth_provider=_reauth_provider(tx, session, view),
        paused_until=paused_until.result(),
        changes_count_as_denial=view.may_ask_for_changes and changes_are_used_up.result(),
        has_emptied_inbox=_has_emptied_inbox(tx, view),
    )
    if "Sayso-Update" in request.http.headers:
        return current, None, None
    just_decided = _just_decided(tx, view, request.query.get(DECIDED))
    return current, related.background(tx, view, neighbours), just_decided


def _has_emptied_inbox(tx: Transaction, view: ApproverView) -> bool:
    """Return whether the person has decided this in a role, and no request waits for them."""
    if not (view.own_votes and view.approval.role):
        return False
    return not inbox.first_after(tx, listing.search(tx, view.person, listing.Filter()), None)


def _just_decided(
    tx: Transaction, view: ApproverView, unverified_id: str | None
) -> JustDecided | None:
    """Return the approval that the address names, if the person has in fact voted on it."""
    if unverified_id is None or unverified_id == view.approval.id:
        return None
    other = related.by_id(tx, view.person, unverified_id)
    return JustDecided(other, revision_of(tx, other.approval)) if other and other.own_vote else None


def _confirmation_needed(
    tx: Transaction, session: Session, view: ApproverView
) -> Confirmation | None:
    """Return how the form confirms who this person is, or None if it has no way to."""
    approval, method, how = view.approval, view.needed_method, session.authentication
    if method == "session" or (method == "reauth" and session.is_fresh_for(approval.id, tx.now)):
        return "nothing"
    if method == "reauth" and how.amr == "pwd":
        return "password"
    return "passkey" if passkeys.list_for(tx, session.person.id) else None


def _reauth_provider(tx: Transaction, session: Session, view: ApproverView) -> Object | None:
    """Return the person's provider, if this approval needs them to authenticate again."""
    key = session.authentication.provider
    if not key or view.needed_method != "reauth" or session.is_fresh_for(view.approval.id, tx.now):
        return None
    provider = tx.config.providers[key]
    return {"key": key, "name": provider.name, "can_reauth": provider.reauth}
