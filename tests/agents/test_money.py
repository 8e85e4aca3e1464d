"""An amount may come from an agent's argument, so any Decimal must be answered at once."""

from decimal import MAX_EMAX, Decimal

import pytest

from sayso import Money
from sayso.errors import Invalid


def test_an_amount_has_eighteen_digits_each_side_and_a_vast_one_is_never_written_out():
    for text in ("9" * 18, "1e17", "1e-18", "0e30"):
        assert Money(Decimal(text), "EUR").amount == Decimal(text)
    for text in ("1e18", "1e-19", "NaN", "-Infinity", f"1e{MAX_EMAX}", f"0e-{MAX_EMAX}"):
        with pytest.raises(Invalid, match="18 digits"):
            Money(Decimal(text), "EUR")
