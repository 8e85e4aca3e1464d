"""Money is a decimal string with a currency, never a float."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from sayso.errors import Invalid

_MAX_PLACES = 100
_AMOUNT = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")
_CURRENCY = re.compile(r"[A-Z]{3}")


@dataclass(frozen=True)
class Money:
    """An exact amount. In a revision it is written `{"amount": "12.50", "currency": "EUR"}`."""

    amount: Decimal
    currency: str

    def __post_init__(self) -> None:
        if not isinstance(self.amount, Decimal) or not _AMOUNT.fullmatch(decimal_text(self.amount)):
            raise Invalid("An amount is a Decimal with at most 18 digits each side of the point.")
        if not _CURRENCY.fullmatch(self.currency):
            raise Invalid("A currency is three capital letters, such as EUR.")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `"1000.00 EUR"`."""
        amount, _, currency = " ".join(text.split()).partition(" ")
        if not _AMOUNT.fullmatch(amount) or not _CURRENCY.fullmatch(currency.upper()):
            raise Invalid("Write money as '1000.00 EUR', with a point and no thousands separator.")
        return cls(Decimal(amount), currency.upper())

    @classmethod
    def from_json(cls, value: object) -> Self | None:
        """Return the money that a JSON value stands for, or None if it is anything else."""
        match value:
            case {"amount": str(amount), "currency": str(currency), **others} if (
                not others and _AMOUNT.fullmatch(amount) and _CURRENCY.fullmatch(currency)
            ):
                return cls(Decimal(amount), currency)
        return None

    def to_json(self) -> dict[str, str]:
        return {"amount": f"{self.amount:f}", "currency": self.currency}

    def __str__(self) -> str:
        return f"{self.amount:,f} {self.currency}"


def decimal_text(number: Decimal) -> str:
    """Write a decimal's digits out, unless they begin far from its point. Then keep its exponent.

    1E+6 looks small to a reader. But writing out an agent's 1e999999999 would take a gigabyte.
    """
    return f"{number:f}" if abs(number.adjusted()) < _MAX_PLACES else str(number)
