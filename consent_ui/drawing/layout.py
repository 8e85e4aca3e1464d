"""Laying out any JSON value within a budget. Nothing is left out."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from babel import Locale
from markupsafe import Markup

from authz_server import safe_text
from authz_server.languages import translate
from consent_ui import terms
from consent_ui.drawing import blocks, members, picking, tables
from consent_ui.drawing.blocks import Block, Style
from consent_ui.drawing.budget import Budget
from consent_ui.drawing.scalars import MAX_INLINE, Scalars, exact_amount, is_inline
from consent_ui.drawing.values import Column, Fields, Items, Row, Value
from sayso.formats import exact_json
from sayso.formats.display import Show, Shows
from sayso.formats.strict_json import Object

_COST_OF_MEMBER = 5  # in elements, of which a table's cell is one
_COST_OF_GROUP = 6  # more for a member that is not drawn beside its label
_COST_OF_MOMENT = 10
_NO_SHOW, _DIFF = Show(), Show(kind="diff")
_STYLES: dict[str | None, Style] = {"text": "prose", "code": "code", "diff": "diff"}


class Layout:
    """Lays out the values of one page for one reader, within one budget."""

    def __init__(self, locale: Locale, links: Mapping[str, str] | None = None) -> None:
        self.language, self.budget = locale.language, Budget()
        self._scalars, self._links = Scalars(locale), links or {}

    def revision(self, summary: Object, in_terms: Object, shows: Shows) -> list[Row]:
        """Return the rows of both parts of a revision. What is the same in both comes once."""
        if not self.can_afford(in_terms):
            label = Markup.escape(translate(self.language, "Terms"))
            return [*self.revision(summary, {}, shows), Row("", label, blocks.of_json(in_terms))]
        labels = members.labels([*summary, *in_terms], shows, self.language)
        first = self._rows(summary, shows, in_terms | summary, labels)
        rest = {row.name: row for row in self._rows(in_terms, shows, summary | in_terms, labels)}
        rows = []
        for row in first:
            is_in_both = rest.get(row.name) == row
            if is_in_both:
                del rest[row.name]
            source = "summary terms" if is_in_both else "summary"
            rows.append(replace(row, source=source, is_namesake=row.name in rest))
        return _in_order([*rows, *rest.values()], shows)

    def value(self, value: Any, show: Show | None = None, beside: Object | None = None) -> Value:
        """Lay out a value as its display says if it fits that kind, and by its own type if not."""
        show = show or _NO_SHOW
        if isinstance(value, str) and value:
            return self._text(value, show)
        if is_inline(value):
            return self._inline(value, show, beside or {})
        if isinstance(value, list):
            return self._items(value, show)
        if not self.can_afford(value):
            return blocks.of_json(value)
        labels = members.labels(value, show.members, self.language)
        return Fields(_in_order(self._rows(value, show.members, value, labels), show.members))

    def can_afford(self, container: Object | list[Any]) -> bool:
        """Spend what a row for each member costs, and the marks in their names, if that is left."""
        names = "\n".join(container) if isinstance(container, dict) else ""
        cost = _COST_OF_MEMBER * len(container)
        if cost <= self.budget.elements.left:
            values = container.values() if isinstance(container, dict) else container
            cost += _COST_OF_GROUP * sum(not is_inline(each) for each in values)
        return self._can_afford_marks(names, cost)

    def _can_afford_marks(self, text: str, more: int = 0) -> bool:
        most = max(self.budget.elements.left - more + 1, 0)
        marks = sum(1 for _ in islice(safe_text.marks(text), most))
        return self.budget.elements.take(more + marks + text.count("  "))

    def _text(self, text: str, show: Show) -> Value:
        if show.kind in ("code", "diff") or "\n" in text or len(text) > MAX_INLINE:
            style = _STYLES.get(show.kind, "code" if "\n" in text else "prose")
            return blocks.of_text(text, style, show.language, self.budget)
        if not self._can_afford_marks(text, _COST_OF_MOMENT if show.kind == "datetime" else 0):
            return Markup('<code class="json">{}</code>').format(safe_text.as_json(text))
        return self._inline(text, show, {})

    def _rows(
        self, values: Object, shows: Shows, beside: Object, labels: dict[str, Markup]
    ) -> list[Row]:
        """Return a row for each member, but only one for the two of a pair."""
        pairs: dict[str, Row] = {}
        paired: set[str] = set()
        for name, value in values.items():
            show = shows.get(name)
            old = members.old_of(name, values, show)
            if old is None or {name, old} & paired:
                continue
            if drawn := self._pair(values[old], value, show or _NO_SHOW):
                label = labels[name] if show and show.label else labels[old] + " → " + labels[name]
                pairs[name] = Row(name, label, drawn)
                paired |= {name, old}
        # Short values are laid out first, so that a long one cannot leave them without a budget.
        alone = sorted(
            (name for name in values if name not in paired), key=lambda it: _size(values[it])
        )
        return [
            *pairs.values(),
            *(
                self._row(name, labels[name], values[name], shows.get(name), beside)
                for name in alone
            ),
        ]

    def _row(self, name: str, label: Markup, value: Any, show: Show | None, beside: Object) -> Row:
        is_money = bool(terms.amount_in(value, show, beside))
        if not (show and show.kind) and members.is_diff(name, value):
            show = _DIFF
        return Row(name, label, self.value(value, show, beside), is_money)

    def _pair(self, old: Any, new: Any, show: Show) -> Value | None:
        if isinstance(old, str) and isinstance(new, str):
            return blocks.of_pair(old, new, show.language, self.budget) if old or new else None
        if not (is_inline(old) and is_inline(new)):
            return None
        before, after = self.value(old), self.value(new)
        if not (isinstance(before, Markup) and isinstance(after, Markup)):
            return None
        return Markup("<del>{}</del> → <ins>{}</ins>").format(before, after)

    def _items(self, items: list[Any], show: Show) -> Value:
        if table := self._table(items, show):
            return table
        if not self.can_afford(items):
            return blocks.of_json(items)
        rows = [
            Row("", self.item_label(index, item, show), self.value(item, show))
            for index, item in enumerate(items)
        ]
        return _with_picks(Items(rows), items)

    def item_label(self, index: int, item: Any, show: Show | None) -> Markup:
        """Return an item's place in its list, with its name if it has one."""
        name = members.row_name(item, show)
        text = str(item[name]) if name is not None else ""
        if not 0 < len(text) <= MAX_INLINE or not self._can_afford_marks(text):
            return Markup.escape(f"{index + 1}.")
        return f"{index + 1}. " + safe_text.as_html(text)

    def _table(self, items: list[Any], show: Show) -> Items | None:
        """Return a table if all items are objects with the same few members, which are short."""
        sample = tables.sample_row(items, show.members)
        if not sample:
            return None
        texts = [*sample, *(it for item in items for it in item.values() if isinstance(it, str))]
        moments = sum(each.kind == "datetime" for each in show.members.values())
        cost = len(items) * (len(sample) + 1 + moments * _COST_OF_MOMENT)
        if not self._can_afford_marks("\n".join(texts), cost):
            return None
        named_by, names = members.row_name(sample, show), tables.column_order(sample, show)
        labels = members.labels(names, show.members, self.language)
        columns = [
            Column(
                labels[name],
                is_numeric=tables.is_numeric(sample, name, show),
                is_name=name == named_by,
                # An agent may choose which member names the rows, so only one goes without saying.
                is_labelled=not (name == named_by == "name"),
            )
            for name in names
        ]
        shows = [(name, show.members.get(name)) for name in names]
        cells = [
            [self._inline(item[name], it, item) if name in item else None for name, it in shows]
            for item in items
        ]
        table = Items(cells, columns)
        largest = tables.largest(items, sample, show) if table.is_long else None
        if not largest:
            return _with_picks(table, items)
        name, indexes = largest
        return replace(table, picked=indexes, largest_by=labels[name])

    def _inline(self, value: Any, show: Show | None, row: Object) -> Markup:
        """Draw a value for which `is_inline` holds, and which has been paid for."""
        if isinstance(value, str) and value:
            if show and show.kind == "execution" and value in self._links:
                link = Markup('<a href="{}">{}</a>')
                return link.format(self._links[value], self._scalars.text(value))
            is_moment = show and show.kind == "datetime"
            return (is_moment and self._scalars.moment(value)) or self._scalars.text(value)
        if money := exact_amount(value, show, row):
            if isinstance(value, int):
                return self._scalars.minor_units(money, value)
            return self._scalars.money(money)
        if type(value) in (int, float):
            return self._scalars.number(value)
        if (number := exact_json.number_in(value)) is not None:
            return self._scalars.exact_number(number)
        return self._scalars.constant(value)


def _size(value: Any) -> int:
    return len(value) if isinstance(value, str | list | dict) else 0


def _with_picks(drawn: Items, items: list[Any]) -> Items:
    """Pick the small items of a long list by their words. A long text in one has its own picks."""
    if not drawn.is_long:
        return drawn
    hits = picking.hits_in("\n".join(map(_own_words, items)))
    return replace(drawn, hits=hits, picked=picking.pick(hits))


def _own_words(item: Any) -> str:
    values = item.values() if isinstance(item, dict) else [item]
    is_small = len(values) <= tables.MAX_COLUMNS and all(map(is_inline, values))
    return " ".join(each for each in values if isinstance(each, str)) if is_small else ""


def _in_order(rows: list[Row], shows: Shows) -> list[Row]:
    """Put the display's members first. The signed order of the rest is only alphabetical."""
    listed = {name: place for place, name in enumerate(shows)}
    has_parts = any(row.is_money and not row.source for row in rows)

    def place(row: Row) -> int:
        if isinstance(row.value, Block | Items) and row.value.is_long:
            return 7
        if row.is_money and has_parts:  # as on an invoice, the total follows what it adds up
            if members.is_total(row.name):
                return 6
            return 0 if row.source else 4 if "total" in row.name.lower() else 5
        if isinstance(row.value, Markup):
            return 0 if row.source else 1
        return 2 if isinstance(row.value, Fields) else 3

    return sorted(
        rows,
        key=lambda row: (
            listed.get(row.name, len(listed)),
            place(row),
            members.alphabetical(row.name),
        ),
    )
