"""Excel workbooks, as the text of their sheets."""

import csv
import io
import warnings
import zipfile
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from netanom.core.errors import InputError, listing, suggest
from netanom.files.archives import check_zip
from netanom.files.text import DAMAGED, Allowance

MAX_CELLS = 50_000_000

_MAIN_SHEET = 4
"""A sheet is the workbook's table when it has this many times the cells of any other."""


class Sheet(NamedTuple):
    title: str
    text: str
    """Comma-separated lines, one for each row. Formulas give their last saved values."""
    cells: int


def read_sheets(data: bytes, name: str, only: str | None = None) -> list[Sheet]:
    """The sheets that hold anything, or `only` the one of that title."""
    import openpyxl

    try:
        check_zip(zipfile.ZipFile(io.BytesIO(data)), Allowance(name, len(data)))
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            pages = {page.title: page for page in book.worksheets}
            wanted = [title for title in pages if only is None or title.casefold() == only.casefold()]
            if only is not None and not wanted:
                raise InputError(f'{name} has no sheet "{only}". {suggest(only, pages)}')
            sheets = [_read(pages[title], name) for title in wanted]
    except InputError:
        raise
    except (*DAMAGED, zipfile.BadZipFile, KeyError, ValueError, ParseError) as error:
        raise InputError(f"{name} is not a sound .xlsx workbook ({error}). Save it as .xlsx or CSV.") from None
    if not (sheets := [sheet for sheet in sheets if sheet.cells]):
        raise InputError(f"{name} holds no table. Check that it is the right file.")
    return sheets


def main_sheets(sheets: list[Sheet]) -> list[Sheet]:
    """The largest sheet, and any that are not much smaller."""
    most = max(sheet.cells for sheet in sheets)
    return [sheet for sheet in sheets if sheet.cells * _MAIN_SHEET > most]


def only_sheet(sheets: list[Sheet], name: str) -> Sheet:
    first, *others = main = main_sheets(sheets)
    if others:
        raise InputError(
            f"{name} has tables on several sheets: {listing(sheet.title for sheet in main)}. "
            "Keep one of them or, for traffic, name it in traffic.sheet."
        )
    return first


def _read(page: Any, name: str) -> Sheet:
    page.reset_dimensions()  # Some programs declare the wrong size.
    text, cells, seen = io.StringIO(), 0, 0
    writer = csv.writer(text, lineterminator="\n")
    for row in page.iter_rows(values_only=True):
        cells, seen = cells + len(row) - row.count(None), seen + len(row)
        if seen > MAX_CELLS:
            raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells a sheet. Save it as CSV.")
        writer.writerow([" ".join(cell.splitlines()) if isinstance(cell, str) else cell for cell in row])
    return Sheet(page.title, text.getvalue(), cells)
