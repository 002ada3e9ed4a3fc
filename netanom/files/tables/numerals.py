"""Numbers as people write them: with a decimal point or comma, and with or without thousands separators.

The *decimal mark* is the point in 1,234.5 and the comma in 1.234,5.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NO_VALUE = [
    *("NA", "N/A", "N.A.", "NaN", "-NaN", "null", "(null)", "None", "<NA>", "nil", "undefined", "\\N"),
    *("No Data", "No data", "No value"),  # Dashboards.
    *("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),  # Spreadsheets.
    "UNKN",  # RRDtool, which also writes "U".
]
MISSING = frozenset(
    {"", "-", "--", "\u2013", "\u2014", "?", "U", *_NO_VALUE, *map(str.lower, _NO_VALUE), *map(str.upper, _NO_VALUE)}
)
"""What stands for "no value" in a column of numbers."""

_MINUS = "\u2212"
"""The typographic minus sign."""
_THOUSANDS_SEPARATORS = {".": "[, '\u00a0\u202f\u2009\u2019]", ",": "[. '\u00a0\u202f\u2009\u2019]"}
"""For each decimal mark, what may separate thousands: the other mark, an apostrophe, or a space of some width."""
_IPV4_ADDRESS = re.compile(r"\d+(\.\d+){3}")
"""Its points would otherwise pass for thousands separators."""
_VOTES = 60
"""About how many cells decide the decimal mark."""


def _number_pattern(decimal: str) -> re.Pattern[str]:
    """Return a pattern for a whole cell that is a number with this decimal mark."""
    sign = f"[-+{_MINUS}]?"
    grouped_in_threes = rf"[1-9]\d{{0,2}}(?:{_THOUSANDS_SEPARATORS[decimal]}\d{{3}})+"
    with_whole_part = rf"(?:\d+|{grouped_in_threes})(?:[{decimal}]\d*)?"
    fraction_alone = rf"[{decimal}]\d+"
    exponent = r"(?:[eE][-+]?\d+)?"
    infinity = "[iI]nf(?:inity)?"
    return re.compile(f"^{sign}(?:(?:{with_whole_part}|{fraction_alone}){exponent}|{infinity})$", re.ASCII)


_NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}


def is_number(cell: str, decimal: str | None = None) -> bool:
    """Whether `cell` is a number with this decimal mark, or with either."""
    if decimal:
        return bool(_NUMBER[decimal].match(cell))
    return bool(_NUMBER["."].match(cell) or _NUMBER[","].match(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells need in order to be numbers; None when no cell tells.

    >>> decimal_mark(["1.234", "0,5"]), decimal_mark(["1,234", "1,234,567"]), decimal_mark(["1,234", "7"])
    (',', '.', None)
    """
    marked = [cell for cell in cells if "," in cell or "." in cell]
    step = 1 + len(marked) // _VOTES
    sample = [cell for cell in marked[::step] if not _IPV4_ADDRESS.fullmatch(cell)]
    votes_for_point = sum(is_number(cell, ".") for cell in sample)
    votes_for_comma = sum(is_number(cell, ",") for cell in sample)
    if votes_for_point == votes_for_comma:
        return None
    return "." if votes_for_point > votes_for_comma else ","


def parse_numbers(cells: Any, decimal: str) -> Any:
    """An Arrow column of trimmed text as whole or real numbers; None if any cell is something else.

    >>> parse_numbers(pa.array(["1.234,5", "n/a"]), ",").to_pylist()
    [1234.5, None]
    """
    is_missing = pc.is_in(cells, pa.array(MISSING, cells.type))
    cells = pc.if_else(is_missing, None, cells)
    if pc.all(pc.match_substring_regex(cells, _NUMBER[decimal].pattern)).as_py() is False:
        return None
    # Rewrite the cells in the plain form that Arrow can cast: "+1.234,5" becomes "1234.5".
    cells = pc.replace_substring_regex(cells, rf"^\+|{_THOUSANDS_SEPARATORS[decimal]}", "")
    cells = pc.replace_substring(cells, _MINUS, "-")
    cells = pc.replace_substring(cells, ",", ".")
    if pc.all(pc.match_substring_regex(cells, r"^-?\d+$")).as_py():
        for integer_type in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return cells.cast(integer_type)
    return cells.cast(pa.float64())
