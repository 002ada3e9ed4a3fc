"""Traffic in an Excel workbook: choosing the sheets that hold it. `tables` reads each of them."""

from contextlib import suppress

import pandas as pd

from netanom.core.errors import InputError
from netanom.files.tables.table import parse_table, text_columns
from netanom.files.tables.workbooks import Sheet, main_sheets, only_sheet, read_sheets
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.tables import read_traffic_table
from netanom.ingest.formats.time_columns import (
    read_times,
    time_columns,
    without_summaries,
)
from netanom.ingest.grid import usual_step
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Samples, finding


def read_workbook(data: bytes, name: str, options: TrafficOptions, column_map: ColumnMap) -> list[Samples]:
    """The samples of a workbook: of each large sheet with dates, and each small one that continues those.

    If no large sheet has dates, there must be just one, and that is read.

    Args:
        data: The bytes of an .xlsx file.
        name: What messages call the file.
        options: The `[traffic]` table.
        column_map: The user's renaming of columns.
    """
    sheets = read_sheets(data, name, options.sheet)
    if len(sheets) == 1:
        return [read_traffic_table(parse_table(sheets[0], name), options, column_map)]

    def table_of(sheet: Sheet) -> pd.DataFrame:
        table = parse_table(sheet, f'{name}, sheet "{sheet.title}"')
        table.attrs["title"] = sheet.title
        return table

    main = {sheet: table_of(sheet) for sheet in main_sheets(sheets)}
    chosen = [sheet for sheet, table in main.items() if _is_dated(table, options)] or [only_sheet(sheets, name)]
    parts = {sheet: read_traffic_table(main[sheet], options, column_map) for sheet in chosen}
    for sheet in sheets:
        with suppress(InputError):  # A small sheet of notes need not be a table.
            if sheet not in main:
                small = read_traffic_table(table_of(sheet), options, column_map)
                is_dated = small.blocks and small.dated
                if is_dated and any(_belong_together(small, parts[main_sheet]) for main_sheet in chosen):
                    parts[sheet] = small
    left_out = finding("sheets", "other sheet", "left out", [sheet.title for sheet in sheets if sheet not in parts])
    return [*parts.values(), Samples(name, findings=tuple(left_out))]


def _is_dated(table: pd.DataFrame, options: TrafficOptions) -> bool:
    """Whether a table has a column of dates and others of numbers."""
    if table.empty or len(text_columns(table)) == table.shape[1]:
        return False
    labels = time_columns(table)
    timed_rows, _ = without_summaries(table, labels)
    return read_times(timed_rows, labels, options).base.scale == "dates"


def _belong_together(small: Samples, main: Samples) -> bool:
    """Whether a small sheet adds more days of the same links, or more links on the same days. A summary does not."""
    small_times = small.blocks[0].times
    main_times = main.blocks[0].times
    if len(small_times) == len(main_times):
        return True
    small_step = usual_step([small_times]) or 0
    main_step = usual_step([main_times]) or 0
    return set(small.series) == set(main.series) and small_step <= 2 * main_step
