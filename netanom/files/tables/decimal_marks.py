"""The decimal mark of a table whose first rows do not show it."""

import re
from collections.abc import Container, Iterator

from netanom.core.errors import InputError
from netanom.files.tables.layout import Layout
from netanom.files.tables.numerals import decimal_mark, is_number

_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number that reads both ways."""
_ENOUGH = 60


def infer_decimal(layout: Layout, name: str, text: Container[int]) -> str:
    """The mark that the numbers further down need, else the one that goes with the separator."""
    telling, doubtful = [], {}
    for line, cell in _marked_numbers(layout, text):
        if not _EITHER.fullmatch(cell):
            telling.append(cell)
        elif cell[-4] not in doubtful:
            doubtful[cell[-4]] = line, cell
        if len(telling) == _ENOUGH:
            break
    if mark := decimal_mark(telling):
        return mark
    # Spreadsheets separate with semicolons where the comma is their decimal mark.
    usual, other = ",." if layout.separator == ";" else ".,"
    if other in doubtful and layout.separator != "," and (usual not in doubtful or layout.separator != ";"):
        line, cell = doubtful[other]
        raise InputError(
            f'{name}, line {line}: "{cell}" could have a decimal {"comma" if other == "," else "point"} or a '
            "thousands separator. Save the file comma-separated, with decimal points and no thousands separators."
        )
    return usual if doubtful else "."


def _marked_numbers(layout: Layout, text: Container[int]) -> Iterator[tuple[int, str]]:
    for line, row in zip(layout.lines, layout.rows, strict=True):
        if "." in row or ("," in row and (layout.separator != "," or '"' in row)):
            for at, cell in enumerate(layout.cells(row)):
                if ("." in cell or "," in cell) and at not in text and is_number(cell):
                    yield line, cell
