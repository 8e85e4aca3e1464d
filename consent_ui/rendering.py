"""The templates, and how they write money and time."""

import decimal
from datetime import UTC, datetime, timedelta

import jinja2
from babel import Locale, dates, numbers
from markupsafe import Markup

from consent_ui import safe_text, terms
from sayso.clock import to_rfc3339
from sayso.money import Money

LOCALE = Locale("en")


def money(value: Money, locale: Locale = LOCALE) -> str:
    """Every digit that was signed, and the currency by its code, since `$` could be any of many."""
    decimals = len(f"{value.amount:f}".partition(".")[2])
    pattern = "#,##0" + ("." + "0" * decimals if decimals else "")
    with decimal.localcontext(prec=60):
        return f"{numbers.format_decimal(value.amount, pattern, locale)} {value.currency}"


def moment(seconds: float, locale: Locale = LOCALE) -> Markup:
    """In UTC. The page's script rewrites it in the reader's zone."""
    when = datetime.fromtimestamp(seconds, UTC)
    day = dates.format_date(when, locale=locale)
    text = f"{day}, {dates.format_time(when, 'short', locale=locale)} UTC"
    return Markup('<time datetime="{}">{}</time>').format(to_rfc3339(seconds), text)


def span(seconds: float, locale: Locale = LOCALE) -> str:
    return dates.format_timedelta(timedelta(seconds=max(seconds, 1)), threshold=2, locale=locale)


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("consent_ui"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.i18n"],
    )
    templates.install_null_translations(newstyle=True)  # type: ignore[attr-defined]
    templates.filters.update(
        text=safe_text.as_html,
        plain=safe_text.as_plain,
        money=money,
        moment=moment,
        span=span,
        fields=terms.fields,
        label=terms.label,
        headline_amount=terms.headline_amount,
    )
    return templates
