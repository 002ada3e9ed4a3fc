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

_MAIN_SHEET = 4
"""A sheet is the workbook's table when it has this many times the cells of any other."""
_FORMULA = (
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>(?!(?:SUM|AVERAGE|MAX|MIN)\(\w+:\w+\)<)[^<]*</f>'
    rb"(?:<v ?/>|<v>%b</v>)?</c>"
)
"""A cell whose formula has no saved result, such as `<c r="B2"><f>A2*8</f><v/></c>`. The `%b` is filled with a pattern
for what counts as no result. Totals such as SUM(B2:B9) do not match, since the reader leaves them out."""


class Sheet(NamedTuple):
    """One sheet of a workbook."""

    title: str
    text: str
    """Comma-separated lines, one for each row. Formulas give their last saved values."""
    cells: int
    """How many of its cells hold something."""
    uncomputed: str | None = None
    """A cell whose formula has no saved value, as in a workbook that a script wrote."""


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
            pages = {page.title: page for page in book.worksheets}
            wanted = [title for title in pages if only is None or title.casefold() == only.casefold()]
            if only is not None and not wanted:
                raise InputError(f'{name} has no sheet "{only}". {suggest(only, pages)}')
            sheets = [_read(pages[title], archive.read(paths[title]), recalculates, name) for title in wanted]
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
    return [sheet for sheet in sheets if sheet.cells * _MAIN_SHEET > most]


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


def _read(page: Any, xml: bytes, recalculates: bool, name: str) -> Sheet:
    """One sheet. Its `xml` shows its merged cells and formulas, which openpyxl leaves out when it reads row by row."""
    from openpyxl.utils import range_boundaries

    merged = defaultdict(list)  # For each row, the merged ranges that begin in it, as (column from 0, last row).
    for span in re.findall(rb'<mergeCell ref="(\w+:\w+)"', xml):
        column, first, _, last = range_boundaries(span.decode())
        merged[first].append((column - 1, last))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    filled = 0
    seen = 0
    spanning: list[tuple[int, int, Any]] = []  # The column, last row and value of each merge that is under way.
    page.reset_dimensions()  # Some programs declare the wrong size.
    for number, values in enumerate(page.iter_rows(values_only=True), 1):
        filled += len(values) - values.count(None)
        seen += len(values) + len(spanning)
        if seen > MAX_CELLS:
            raise InputError(f"{name} is over the limit of {MAX_CELLS:,} cells a sheet. Save it as CSV.")
        row = [" ".join(cell.splitlines()) if isinstance(cell, str) else cell for cell in values]
        spanning = [(at, last, cell) for at, last, cell in spanning if last >= number and at < len(row)]
        for at, _, cell in spanning:  # A cell that is merged downwards holds for each of its rows.
            row[at] = cell
        spanning += [(at, last, row[at]) for at, last in merged.get(number, ()) if at < len(row)]
        writer.writerow(row)
    formula = b"<f>" in xml and re.search(_FORMULA % (b"0?" if recalculates else b""), xml)
    return Sheet(page.title, text.getvalue(), filled, formula[1].decode() if formula else None)
