"""The columns of a table that hold values: their names and units, and what a poller records beside them.

These are helpers of `tables`. A *poller* is a program that reads the counters of routers at intervals, usually by SNMP.
A column's *label* is its heading, or its position where there is no header.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats
from netanom.core.errors import InputError, listing
from netanom.core.units import mbps_per_unit
from netanom.core.words import simplified
from netanom.files.tables.numerals import MISSING, decimal_mark
from netanom.files.tables.table import text_columns, to_numbers
from netanom.ingest.formats.headings import (
    PERCENT,
    Heading,
    as_unit,
    check_unit,
    split_headings,
    unit_alone,
    unit_in_notes,
    without_speed,
)
from netanom.ingest.options import TrafficOptions

# Headings that suggest values, headings that give only a direction, and headings of remarks or uptimes.
_VALUE = re.compile(r"value|traffic|demand|load|rate|volume|bytes|bits|bandwidth|bw|.*octets.*")
_DIRECTION = re.compile(r"(traffic)?(in|out|inbound|outbound|rx|tx|if(hc)?(in|out)octets)")
_REMARKS = re.compile(r"(comment|note|remark)s?|.*uptime.*", re.I)
_ROUGH_NUMBER = re.compile(r"(?!\d+(\.\d+){3}$)[-+\u2212]?[\d.,' ]*\d([eE][-+]?\d+)?( .*)?")
"""A number with any separators and perhaps words after it, such as "1.234,5" or "12 (est.)", but no IPv4 address."""
_NUMBER_WITH_UNIT = (
    r"^(.*\d)\s*((?:[kKMGT]i?)?(?:[bB]|[bB]its?|[bB]ytes?)(?:/s(?:ec)?|ps)|(?:[kKMGT]i?)?(?:B|[bB]ytes?)|%)$"
)
"""A cell such as "950 Mb/s", "4.5 GB" or "80%". The groups are the number and the unit."""

_SAMPLED_CELLS = 40
"""About how many cells show whether a column of text holds numbers."""
_MAX_IF_SPEED = 2**32 - 1
"""The largest value that SNMP's ifSpeed can hold, in bit/s."""


def word_columns(table: pd.DataFrame, labels: list[Any]) -> list[Any]:
    """The columns that hold words, rather than numbers of which some are mistyped or have a unit."""
    words = []
    texts = set(text_columns(table))
    for label in labels:
        if _REMARKS.fullmatch(str(label)) and (label in texts or not table[label].count()):
            words.append(label)
        elif label in texts:
            column = table[label].dropna()
            sample = column.iloc[:: 1 + len(column) // _SAMPLED_CELLS].tolist()
            cells = [cell for cell in map(str, sample) if cell not in MISSING]
            numbers = [cell for cell in cells if _ROUGH_NUMBER.fullmatch(cell) or re.match(_NUMBER_WITH_UNIT, cell)]
            if 2 * len(numbers) < len(cells):
                words.append(label)
    return words


def speed_columns(table: pd.DataFrame, labels: list[Any], keys: list[Any]) -> list[Any]:
    """Columns beside plain numbers that repeat a port's speed, such as "10 Gbps", in every row with the same keys.

    Args:
        table: A table, as `files.tables` returns one.
        labels: The columns to look among.
        keys: The columns that name the series of each row.
    """
    texts = set(text_columns(table))
    if texts >= set(labels):
        return []
    speeds = [label for label in labels if label in texts and not without_speed(str(table[label].iloc[0]))]
    series_count = 1
    if keys and speeds:
        series_count = len(table[keys].drop_duplicates())
    if series_count >= len(table):  # With one row for each series, nothing can be seen to repeat.
        return []
    return [label for label in speeds if len(table[[*keys, label]].drop_duplicates()) == series_count]


def only_value(labels: list[Any], source: str) -> Any:
    """Pick the column of values by its heading, in a table that may have only one, such as a list of pairs."""
    likely = labels
    if len(labels) > 1:
        headings = zip(labels, split_headings(*map(str, labels)), strict=True)
        likely = [label for label, heading in headings if heading.unit or _VALUE.fullmatch(simplified(label))]
    if len(likely) != 1:
        raise InputError(
            f"{source} has several columns of values: {listing(labels)}. Name one in traffic.value_column."
        )
    return likely[0]


def read_headings(table: pd.DataFrame, labels: list[Any], wide: bool) -> Sequence[Heading]:
    """Each column's name, unit and aliases.

    Args:
        table: A table, as `files.tables` returns one.
        labels: The columns of values.
        wide: Whether the table has a column for each series.
    """
    if labels and isinstance(labels[0], int):
        return [Heading(f"column {number}", aliases=(str(number),)) for number in range(1, len(labels) + 1)]
    headings = split_headings(*labels)
    if wide and len(labels) <= 2:
        return [_named_after_file(heading, table) for heading in headings]
    return headings


def _named_after_file(heading: Heading, table: pd.DataFrame) -> Heading:
    """Name a column after its file or sheet where its heading does not say which interface it is.

    Pollers export a file for each interface, so "in" in the file eth0.csv becomes "eth0 in".
    """
    title = table.attrs.get("title") or re.sub(r"(\.[a-z]{2,7})+$", "", PurePath(table.attrs["name"]).name, flags=re.I)
    bare = without_speed(heading.name)
    if _DIRECTION.fullmatch(simplified(bare)):
        title += f" {bare}"
    elif not (unit_alone(heading.name) or simplified(bare) in ("value", "traffic", "load", "rate")):
        return heading
    return heading._replace(name=title, aliases=(heading.name, *heading.aliases))


def units_beside(table: pd.DataFrame, labels: list[Any], options: TrafficOptions) -> dict[Any, str | None]:
    """The unit that a table states for each column outside its heading: in a title, a row of units or a column.

    Args:
        table: A table, as `files.tables` returns one.
        labels: The columns of values.
        options: The `[traffic]` table.
    """
    units: dict[Any, str | None] = dict.fromkeys(labels, unit_in_notes(table.attrs["notes"]))
    for row in table.attrs["header_rows"]:
        cells = {label: cell.strip("()[]") for label, cell in row.items() if label in units}
        filled = set(cells.values()) - {""}
        if len(filled) == 1:  # A title or a merged cell speaks for all.
            cells = dict.fromkeys(cells, next(iter(filled)))
        given = None if options.counters else options.unit
        for unit in filter(unit_alone, filled):
            check_unit(unit, Heading(unit, unit), given, table.attrs["name"])
        units |= {label: cell for label, cell in cells.items() if unit_alone(cell)}
    for label in filter(is_unit_column, text_columns(table)):
        stated = [str(unit) for unit in table[label].dropna().unique()]
        if len(stated) > 1:
            raise InputError(f"{table.attrs['name']} mixes the units {listing(stated)}. Convert it to one.")
        if stated and as_unit(stated[0]):
            units = dict.fromkeys(labels, stated[0])
    return units


def is_unit_column(label: object) -> bool:
    """Whether a column gives the unit of each row."""
    return simplified(label) in ("unit", "units")


def read_values(table: pd.DataFrame, labels: list[Any]) -> tuple[Floats, dict[Any, str]]:
    """Rows x these columns as numbers, and the unit of each column whose cells have one.

    Dashboards write "950 Mb/s", "4.5 GB" or "80%". Rates come back in Mbit/s, and amounts in Mbit/bin.
    """
    table = table[labels]
    units = {}
    for label in text_columns(table):
        cells = table[label].astype("str").mask(table[label].isin(MISSING)).dropna()
        if cells.empty or not re.match(_NUMBER_WITH_UNIT, cells.iloc[0]):
            continue
        table[label], units[label] = _convert_cells(cells, label, table.attrs)
    return to_numbers(table), units


def _convert_cells(cells: pd.Series, label: Any, attrs: Mapping[Hashable, Any]) -> tuple[pd.Series, str]:
    """Cells such as "950 Mb/s" as numbers in one unit, and that unit. `attrs` are those of their table."""
    parts = cells.str.extract(_NUMBER_WITH_UNIT).set_axis(["digits", "unit"], axis=1)
    common_units = {unit: _common_unit(unit) for unit in parts["unit"].dropna().unique()}
    column_unit = common_units[parts["unit"].iloc[0]]
    factors = {unit: _factor(unit) for unit in common_units}
    # A cell that cannot be converted to the column's unit stays text, so that `to_numbers` names it.
    convertible = parts["unit"].map(common_units) == column_unit
    as_text = cells.where(parts["unit"].notna(), cells + " (no unit)")
    digits = parts["digits"].where(convertible, as_text).to_frame(label)
    digits.attrs = {**attrs, "decimal": decimal_mark(parts["digits"].dropna()) or attrs["decimal"]}
    return parts["unit"].map(factors) * to_numbers(digits)[:, 0], column_unit


def _factor(unit: str) -> float:
    """What one of a cell's unit is in its `_common_unit`."""
    if unit == PERCENT:
        return 1
    return mbps_per_unit(as_unit(unit) or f"{unit}/s")


def _common_unit(unit: str) -> str:
    """The unit to which `read_values` converts cells of this unit: that of a rate, of an amount or of a percentage."""
    if unit == PERCENT:
        return PERCENT
    return "Mbit/s" if as_unit(unit) else "Mbit/bin"


def counter_uptime(table: pd.DataFrame) -> Floats | None:
    """How long the counters had been running at each row; None if the table does not say.

    It is SNMP's sysUpTime less ifCounterDiscontinuityTime, and so it falls where counters restart (RFC 2863).
    """
    terms = []
    for label in table.columns.tolist():
        # +1 for an uptime, -1 for a discontinuity time, and 0 for any other column.
        sign = ("uptime" in simplified(label)) - ("discontinuitytime" in simplified(label))
        if sign:
            ticks = pd.to_numeric(table[label], errors="coerce").astype(float)
            if ticks.isna().all():  # As in "3 days, 4:05:06.00". A tick is a hundredth of a second.
                ticks = 100 * pd.to_timedelta(table[label].astype("str"), errors="coerce").dt.total_seconds()
            if ticks.notna().any():
                terms.append(sign * ticks.to_numpy())
    return np.sum(terms, axis=0) if terms else None


def port_speeds(table: pd.DataFrame) -> Floats | None:
    """Each row's ifHighSpeed or else ifSpeed in Mbit/s (RFC 2863), where a heading is just that."""
    labels = {simplified(label): label for label in table.columns.tolist() if "speed" in str(label).lower()}
    for name, mbps in (("ifhighspeed", 1), ("ifspeed", 1e-6)):
        if name in labels:
            speeds = pd.to_numeric(table[labels[name]], errors="coerce").to_numpy(float, na_value=np.nan)
            # The largest ifSpeed stands for any greater one, and 0 for none that is known.
            return np.select([speeds == _MAX_IF_SPEED, speeds > 0], [np.inf, speeds * mbps], np.nan)
    return None
