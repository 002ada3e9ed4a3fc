"""Excel workbooks. Each sheet is turned into comma-separated text, which `table` then reads like any CSV file.

An .xlsx file is a zip archive with an XML document for each sheet.
"""

import csv
import io
import posixpath
import re
import warnings
import zipfile
from collections import defaultdict
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from netanom.core.errors import InputError, listing, suggest
from netanom.files.archives import check_zip
from netanom.files.text import DAMAGED, ExpansionLimit
from netanom.files.xml import parse_xml

MAX_CELLS = 50_000_000

_MAIN_SHEET_RATIO = 4
"""A sheet is the workbook's table when it has this many times the cells of any other."""


class Sheet(NamedTuple):
    """One sheet of a workbook."""

    title: str
    text: str
    """Comma-separated lines, one for each row. Formulas give their last saved values."""
    cells: int
    """How many of its cells hold something."""
    uncomputed: str | None = None
    """A cell whose formula has no saved value, as in a workbook that a script wrote."""


class _MergedCell(NamedTuple):
    """A cell that is merged downwards, and so gives its value to each of its rows."""

    column: int
    last_row: int
    value: Any


def read_sheets(data: bytes, name: str, only: str | None = None) -> list[Sheet]:
    """The sheets of a workbook that hold anything.

    Args:
        data: The bytes of an .xlsx file.
        name: What messages call the file.
        only: The title of the one sheet to read, in any letter case.
    """
    import openpyxl

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_zip(archive, ExpansionLimit(name, len(data)))
        paths = _sheet_paths(archive, name)
        # XlsxWriter saves 0 as every result, and asks for them to be worked out on opening.
        recalculates = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        with warnings.catch_warnings(action="ignore"):  # They concern styles.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            worksheets = {worksheet.title: worksheet for worksheet in book.worksheets}
            wanted = [title for title in worksheets if only is None or title.casefold() == only.casefold()]
            if only is not None and not wanted:
                raise InputError(f'{name} has no sheet "{only}". {suggest(only, worksheets)}')
            sheets = []
            for title in wanted:
                xml = archive.read(paths[title])
                sheets.append(_read_sheet(worksheets[title], xml, recalculates, name))
    except InputError:
        raise
    except (*DAMAGED, zipfile.BadZipFile, LookupError, TypeError, ValueError, ParseError) as error:
        raise InputError(f"{name} is not a sound .xlsx workbook ({error}). Save it as .xlsx or CSV.") from None
    sheets = [sheet for sheet in sheets if sheet.cells]
    if not sheets:
        raise InputError(f"{name} holds no table. Check that it is the right file.")
    return sheets


def main_sheets(sheets: list[Sheet]) -> list[Sheet]:
    """The largest sheet, and any that are not much smaller."""
    most = max(sheet.cells for sheet in sheets)
    return [sheet for sheet in sheets if sheet.cells * _MAIN_SHEET_RATIO > most]


def only_sheet(sheets: list[Sheet], name: str) -> Sheet:
    """The one main sheet. Several are an error."""
    main = main_sheets(sheets)
    if len(main) > 1:
        raise InputError(
            f"{name} has tables on several sheets: {listing(sheet.title for sheet in main)}. "
            "Keep one of them or, for traffic, name it in traffic.sheet."
        )
    return main[0]


def _sheet_paths(archive: zipfile.ZipFile, name: str) -> dict[str, str]:
    """Where the XML of each sheet is, by its title (ECMA-376). In read-only mode, openpyxl does not tell."""
    relations = parse_xml(archive.read("xl/_rels/workbook.xml.rels"), name)
    targets = {relation.get("Id"): posixpath.join("/xl", relation.get("Target", "")) for relation in relations}
    paths = {}
    for sheet in parse_xml(archive.read("xl/workbook.xml"), name).iter("sheet"):
        [relation] = (value for key, value in sheet.items() if key.endswith("}id"))
        paths[sheet.get("name", "")] = posixpath.normpath(targets[relation]).lstrip("/")
    return paths


def _read_sheet(worksheet: Any, xml: bytes, recalculates: bool, name: str) -> Sheet:
    """One sheet. Its `xml` shows its merged cells and formulas, which openpyxl leaves out when it reads row by row."""
    merges_by_first_row = _merges_by_first_row(xml)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    filled_cells = 0
    cells_read = 0
    merged_cells: list[_MergedCell] = []  # Those that began in an earlier row.
    worksheet.reset_dimensions()  # Some programs declare the wrong size.
    for row_number, values in enumerate(worksheet.iter_rows(values_only=True), start=1):
        filled_cells += len(values) - values.count(None)
        cells_read += len(values) + len(merged_cells)
        if cells_read > MAX_CELLS:
            raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells a sheet. Save it as CSV.")
        row = [" ".join(cell.splitlines()) if isinstance(cell, str) else cell for cell in values]

        merged_cells = [cell for cell in merged_cells if cell.last_row >= row_number and cell.column < len(row)]
        for cell in merged_cells:
            row[cell.column] = cell.value
        for column, last_row in merges_by_first_row.get(row_number, ()):
            if column < len(row):
                merged_cells.append(_MergedCell(column, last_row, row[column]))
        writer.writerow(row)
    return Sheet(worksheet.title, text.getvalue(), filled_cells, _uncomputed_cell(xml, recalculates))


def _merges_by_first_row(xml: bytes) -> dict[int, list[tuple[int, int]]]:
    """For each row's number, the merged ranges that begin in it, as their first column (from 0) and their last row."""
    from openpyxl.utils import range_boundaries

    merges = defaultdict(list)
    for cell_range in re.findall(rb'<mergeCell ref="(\w+:\w+)"', xml):
        first_column, first_row, _, last_row = range_boundaries(cell_range.decode())
        merges[first_row].append((first_column - 1, last_row))
    return merges


def _uncomputed_cell(xml: bytes, recalculates: bool) -> str | None:
    """Return the first cell whose formula has no saved result, such as B2 for `<c r="B2"><f>A2*8</f><v/></c>`.

    Totals such as SUM(B2:B9) do not count, since the reader leaves them out. In a workbook that `recalculates` on
    opening, a result of 0 counts as none.
    """
    if b"<f>" not in xml:
        return None
    numeric_cell = rb'<c r="(?P<cell>\w+)"(?![^>]*t="str")[^>]*>'
    total = rb"(?:SUM|AVERAGE|MAX|MIN)\(\w+:\w+\)<"
    formula = rb"<f>(?!" + total + rb")[^<]*</f>"
    no_result = rb"(?:<v ?/>|<v>0?</v>)?" if recalculates else rb"(?:<v ?/>|<v></v>)?"
    match = re.search(numeric_cell + formula + no_result + b"</c>", xml)
    if match is None:
        return None
    return match["cell"].decode()
