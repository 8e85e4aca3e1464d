"""Which handler serves which page."""

from functools import partial

from starlette.responses import Response
from starlette.routing import Route

from authz_server.errors import OAuthError
from authz_server.server import Server
from consent_ui import drafts
from consent_ui.endpoint import Handler, PageEndpoint
from consent_ui.pages import (
    account,
    approval,
    approving_together,
    assets,
    audit,
    audit_export,
    connecting,
    deciding,
    inbox,
    invitation,
    push,
    together,
)
from consent_ui.pages.refusals import AnyOtherPage
from consent_ui.request import PageRequest
from consent_ui.signin import challenges, login, sso
from consent_ui.signin.provider_client import ProviderClient
from sayso import urls, web
from sayso.formats import paths


def routes(server: Server) -> list[Route]:
    """Return the routes of all pages. Each names the event under which its refusals are audited."""
    config = server.config
    providers = {name: ProviderClient(it, server.clock) for name, it in config.providers.items()}

    def page(event: str, **handlers: Handler) -> web.Endpoint:
        return PageEndpoint(server, event, handlers).serve

    pages = {
        "": page("inbox", GET=_to_inbox),
        "/": page("inbox", GET=inbox.show_waiting),
        "/news": page("inbox", GET=inbox.wait_for_change),
        "/history": page("inbox", GET=inbox.show_history),
        "/approvals/{id}": page(
            "consent", GET=partial(audit.or_story, approval.show), POST=deciding.decide
        ),
        "/approvals/{id}/draft": page("draft", POST=drafts.save),
        "/approvals/{id}/pause": page("pause", POST=deciding.pause),
        "/approvals/{id}/receipt": page("receipt", GET=audit.download_receipt),
        "/together": page("consent", GET=together.show, POST=approving_together.approve),
        "/together/result": page("consent", GET=together.show_result),
        "/audit": page("audit", GET=audit.search),
        "/audit/actions/{id}": page("audit", GET=audit.show_story),
        "/audit/export": page("audit", GET=audit_export.download),
        "/login": page("sign-in", GET=login.show_form, POST=login.sign_in),
        "/logout": page("sign-out", POST=login.sign_out),
        "/sso/{provider}": page("sign-in", GET=partial(sso.begin, providers)),
        "/sso/{provider}/callback": page("sign-in", GET=partial(sso.finish, providers)),
        "/challenge": page("challenge", POST=challenges.challenge),
        "/account": page("account", GET=account.show, POST=account.change),
        "/push": page("push", GET=push.show_status, POST=push.subscribe),
        "/invitations": page("invitation", POST=invitation.invite_self),
        "/invitations/{secret}": page("invitation", GET=invitation.show, POST=invitation.enrol),
    }
    endpoints = {
        "/": page("inbox", GET=_from_the_root),
        **{f"/consent{path}": endpoint for path, endpoint in pages.items()},
        **assets.endpoints(config),
    }
    if config.connectors:
        endpoints[paths.AUTHORIZE] = page("connection", GET=connecting.show, POST=connecting.decide)
    base, not_found = urls.path_of(config.issuer) + "/consent", page("consent", GET=_no_such_page)
    return [*web.routes_under(config.issuer, endpoints), AnyOtherPage(base, not_found)]


async def _to_inbox(request: PageRequest) -> Response:
    return request.redirect("/")


async def _from_the_root(request: PageRequest) -> Response:
    request.is_sent_cookies = False  # a new session cookie would replace the browser's own
    return await _to_inbox(request)


async def _no_such_page(_: PageRequest) -> Response:
    raise OAuthError("not_found", "There is no such page.", routine=True)
