"""Drawing a revision for a person. Each function is pure, and safe to call in a worker thread."""

from collections.abc import Mapping

from babel import Locale
from markupsafe import Markup

from authz_server import safe_text
from authz_server.approvals.heading import Heading
from consent_ui import rendering, terms
from consent_ui.drawing import comparing, selections
from consent_ui.drawing.layout import Layout
from sayso.formats.display import Quote
from sayso.formats.money import Money
from sayso.formats.revision import Revision


def body(revision: Revision, locale: Locale, links: Mapping[str, str] | None = None) -> Markup:
    """Draw all of the summary and the terms. `links` has the address of an execution, by its id."""
    rows = Layout(locale, links).revision(revision.summary, revision.terms, revision.shows)
    selected = selections.among(rows)
    return _render(
        "body",
        locale,
        rows=rows,
        rows_above=selections.rows_above(rows) if selected else 0,
        selections=selected[: selections.MAX_SELECTIONS],
        more_selections=len(selected[selections.MAX_SELECTIONS :]),
    )


def changes(earlier: Revision, later: Revision, locale: Locale) -> Markup:
    """Draw what differs between the summaries and the terms of two revisions."""
    found, most = comparing.between(earlier, later, Layout(locale)), comparing.MAX_CHANGES
    return _render("changes", locale, changes=found[:most], is_cut=len(found) > most)


def title(titled: Revision | Heading, locale: Locale) -> Markup:
    """Draw a title, with each of an agent's values set apart as a quotation."""
    return Markup().join(
        Markup("<q>{}</q>").format(safe_text.as_html(part.text))
        if isinstance(part, Quote)
        else safe_text.as_html(part)
        for part in titled.title_parts(locale.language)
    )


def headline_amount(revision: Revision) -> Money | None:
    return terms.headline_amount(revision.summary, revision.shows, revision.terms)


def _render(name: str, locale: Locale, **context: object) -> Markup:
    html = rendering.render(f"drawing/{name}.html", locale, **context)
    return Markup(html.strip())  # noqa: S704 - the template has escaped it
