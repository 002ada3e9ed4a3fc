"""Excel workbooks, as the text of their sheets."""

import csv
import io
import re
import warnings
import zipfile
from collections import defaultdict
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from netanom.core.errors import InputError, listing, suggest
from netanom.files.archives import check_zip
from netanom.files.text import DAMAGED, Allowance

MAX_CELLS = 50_000_000

_MAIN_SHEET = 4
"""A sheet is the workbook's table when it has this many times the cells of any other."""
_FORMULA = (
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>(?!(?:SUM|AVERAGE|MAX|MIN)\(\w+:\w+\)<)[^<]*</f>'
    rb"(?:<v ?/>|<v>%b</v>)?</c>"
)
"""A formula with no result. Totals are let through, since the reader leaves them out."""


class Sheet(NamedTuple):
    title: str
    text: str
    """Comma-separated lines, one for each row. Formulas give their last saved values."""
    cells: int
    uncomputed: str | None = None
    """A cell whose formula has no saved value, as in a workbook that a script wrote."""


def read_sheets(data: bytes, name: str, only: str | None = None) -> list[Sheet]:
    """The sheets that hold anything, or `only` the one of that title."""
    import openpyxl

    try:
        check_zip(archive := zipfile.ZipFile(io.BytesIO(data)), Allowance(name, len(data)))
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            pages = {page.title: page for page in book.worksheets}
            wanted = [title for title in pages if only is None or title.casefold() == only.casefold()]
            if only is not None and not wanted:
                raise InputError(f'{name} has no sheet "{only}". {suggest(only, pages)}')
            sheets = [_read(pages[title], archive, name) for title in wanted]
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


def _read(page: Any, archive: zipfile.ZipFile, name: str) -> Sheet:
    from openpyxl.utils import range_boundaries

    page.reset_dimensions()  # Some programs declare the wrong size.
    source = archive.read(page._worksheet_path)  # Read row by row, openpyxl tells of neither merges nor formulas.
    merged = defaultdict(list)
    for span in re.findall(rb'<mergeCell ref="(\w+:\w+)"', source):
        column, first, _, last = range_boundaries(span.decode())
        merged[first].append((column - 1, last))
    text, cells, seen = io.StringIO(), 0, 0
    writer = csv.writer(text, lineterminator="\n")
    spanning: list[tuple[int, int, Any]] = []
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        cells, seen = cells + len(values) - values.count(None), seen + len(values) + len(spanning)
        if seen > MAX_CELLS:
            raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells a sheet. Save it as CSV.")
        row = [" ".join(cell.splitlines()) if isinstance(cell, str) else cell for cell in values]
        spanning = [(at, last, cell) for at, last, cell in spanning if last >= number and at < len(row)]
        for at, _, cell in spanning:  # A cell that is merged downwards holds for each of its rows.
            row[at] = cell
        spanning += [(at, last, row[at]) for at, last in merged.get(number, ()) if at < len(row)]
        writer.writerow(row)
    # XlsxWriter saves 0 as every result, and asks for them to be worked out on opening.
    pending = "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    formula = re.search(_FORMULA % (b"0?" if pending else b""), source) if b"<f>" in source else None
    return Sheet(page.title, text.getvalue(), cells, formula[1].decode() if formula else None)
