"""What a JSON value is laid out as, for the templates in `templates/drawing`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from markupsafe import Markup

from consent_ui.drawing import picking
from consent_ui.drawing.blocks import Block

MAX_OPEN_ITEMS = 30  # of a longer list, only the `OPENING_ITEMS` are not folded
OPENING_ITEMS = 5


@dataclass(frozen=True)
class Row:
    """A member of an object, or an item of a list."""

    name: str
    label: Markup
    value: "Value"
    is_money: bool = False
    source: str = ""  # at the top of a revision: "summary", "summary terms", or else empty
    is_namesake: bool = False  # it is of the summary, and the terms have another value of its name


@dataclass(frozen=True)
class Fields:
    kind: ClassVar = "fields"
    rows: list[Row]


@dataclass(frozen=True)
class Column:
    label: Markup
    is_numeric: bool
    is_name: bool
    is_labelled: bool  # in each cell, on a screen that is too narrow for the table's head


@dataclass(frozen=True)
class Items:
    """A list. It is a table of cells if it has `columns`, and of rows otherwise."""

    kind: ClassVar = "items"
    items: list[Row] | list[list[Markup | None]]  # None where a row lacks a column's member
    columns: list[Column] | None = None
    hits: dict[int, picking.Hit] | None = None
    picked: list[int] | None = None
    largest_by: Markup | None = None

    @property
    def is_long(self) -> bool:
        return len(self.items) > MAX_OPEN_ITEMS

    @property
    def open_count(self) -> int:
        return OPENING_ITEMS if self.is_long else len(self.items)

    def at(self, indexes: Iterable[int]) -> list[Row | list[Markup | None]]:
        return [self.items[index] for index in indexes]

    @staticmethod
    def joined(openings: list[Markup], cells: list[Markup | None]) -> Markup:
        """Put each of a row's cells after its column's tag. A template takes much longer."""
        parts = (
            "<td></td>" if cell is None else f"{opening}{cell}</td>"
            for opening, cell in zip(openings, cells, strict=True)
        )
        return Markup("".join(parts))  # noqa: S704 - every part is HTML already


Value = Markup | Block | Fields | Items
