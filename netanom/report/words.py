"""Numbers and lists as sentences, legends and tables spell them, so that all three show the same digits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def word(value: Any) -> str:
    """One value of a table or scenario as text; empty if it is missing."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def joined(words: Iterable[str]) -> str:
    """Words as a list in a sentence.

    >>> joined("abc")
    'a, b and c'
    """
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def percent(share: float) -> str:
    """A measured share, with the digits of a table's three decimals.

    >>> percent(0.4951), percent(0.18), percent(0.0002), percent(0.9996), percent(1)
    ('49.5%', '18%', 'under 0.1%', 'over 99.9%', '100%')
    """
    rounded = float(f"{share:.3f}")
    if rounded in (0, 1) and abs(share - rounded) > 1e-9 and share < 1:
        return "over 99.9%" if rounded else "under 0.1%"
    return f"{100 * rounded:,.1f}".removesuffix(".0") + "%"


def exact_percent(share: float) -> str:
    """A share that was set, not measured.

    >>> exact_percent(0.125), exact_percent(27.63)
    ('12.5%', '2,763%')
    """
    return f"{100 * share:,.0f}%" if share >= 10 else f"{100 * share:.4g}%"


def mbps(rate: float) -> str:
    """A rate of traffic with its unit.

    >>> mbps(213.33), mbps(200), mbps(2308.7), mbps(0.0123)
    ('213.3 Mbit/s', '200 Mbit/s', '2,309 Mbit/s', '0.012 Mbit/s')
    """
    digits = f"{rate:,.0f}" if rate >= 1000 else f"{rate:.1f}".removesuffix(".0") if rate >= 1 else f"{rate:.2g}"
    return f"{digits} Mbit/s"


def typed(values: pd.Series) -> pd.Series:
    """A swept key's values as a scenario spells them, with as many decimals as the finest one needs.

    >>> typed(pd.Series([0.9995, 0.5, None])).tolist(), typed(pd.Series([True])).tolist()
    (['0.9995', '0.5000', ''], ['true'])
    """
    if values.dtype.kind != "f":
        return values.astype(object).map(word)
    decimals = next((count for count in range(10) if ((values.round(count) - values).abs().max() < 1e-12)), 10)
    return values.map(lambda value: "" if pd.isna(value) else f"{value:.{decimals}f}")
