"""Traffic in a workbook, whose sheets may share out the weeks or the links."""

from contextlib import suppress

import pandas as pd

from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.files.tables.table import parse_table
from netanom.files.tables.workbooks import Sheet, main_sheets, only_sheet, read_sheets
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.tables import is_dated, read_traffic_table
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable


def read_workbook(data: bytes, name: str, options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
    """The sheets that are joined by their times, or else the one main sheet."""
    sheets = read_sheets(data, name, options.sheet)
    if len(sheets) == 1:
        return read_traffic_table(parse_table(sheets[0], name), options, columns)

    def table_of(sheet: Sheet) -> pd.DataFrame:
        table = parse_table(sheet, f'{name}, sheet "{sheet.title}"')
        table.attrs["title"] = sheet.title
        return table

    main = main_sheets(sheets)
    dated = {sheet: table for sheet in main if is_dated(table := table_of(sheet), options)}
    for sheet in sheets if dated else ():
        with suppress(InputError):  # A small sheet of notes need not be a table.
            if sheet not in main and is_dated(table := table_of(sheet), options):
                dated |= {sheet: table} if any(_belong_together(table, other) for other in dated.values()) else {}
    tables = dated or {(sheet := only_sheet(sheets, name)): table_of(sheet)}
    parts = [part for table in tables.values() for part in read_traffic_table(table, options, columns)]
    if others := tuple(sheet.title for sheet in sheets if sheet not in tables):
        parts[0].findings.append(Finding("sheets", f"{counted(len(others), 'other sheet')} left out", others))
    return parts


def _belong_together(table: pd.DataFrame, other: pd.DataFrame) -> bool:
    """A few more days of the same links, or a few more links on the same days; not a summary by day."""
    if len(table) == len(other):
        return True
    steps = [
        pd.to_datetime(each.iloc[:9, 0], errors="coerce", format="ISO8601").diff().min() for each in (table, other)
    ]
    return set(table.columns) == set(other.columns) and not steps[0] > 2 * steps[1]
