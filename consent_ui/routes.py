"""Which handler serves which page."""

from importlib import resources

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from authz_server.refusal import Refusal
from authz_server.server import Server
from consent_ui import deciding, rendering, signing_in
from consent_ui.visit import HEADERS, Handler, Page, Visit
from sayso import web

_STATIC = {"style.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}


def routes(server: Server) -> list[Route]:
    templates = rendering.environment()

    def page(event: str, **handlers: Handler) -> web.Endpoint:
        return Page(server, templates, event, handlers).serve

    endpoints = {
        "/": page("inbox", GET=_to_inbox),
        "/consent": page("inbox", GET=_to_inbox),
        "/consent/": page("inbox", GET=deciding.inbox),
        "/consent/login": page("sign-in", GET=signing_in.show_form, POST=signing_in.sign_in),
        "/consent/logout": page("sign-out", POST=signing_in.sign_out),
        "/consent/approvals/{id}": page("consent", GET=deciding.show, POST=deciding.decide),
        **{f"/consent/static/{name}": _static(name, kind) for name, kind in _STATIC.items()},
        "/consent/{rest:path}": page("consent", GET=_no_such_page),
    }
    return web.routes_under(server.config.issuer, endpoints)


async def _to_inbox(visit: Visit) -> Response:
    return visit.redirect("/")


async def _no_such_page(_: Visit) -> Response:
    raise Refusal("not_found", "There is no such page.", routine=True)


def _static(name: str, media_type: str) -> web.Endpoint:
    content = resources.files("consent_ui").joinpath("static", name).read_bytes()

    async def serve(_: Request) -> Response:
        headers = {**HEADERS, "Cache-Control": "max-age=300"}
        return Response(content, headers=headers, media_type=media_type)

    return serve
