"""Traffic in a table: which columns hold the times, and whether it is wide or long."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from netanom.core.arrays import Ints
from netanom.core.errors import InputError
from netanom.core.words import counted, simplified
from netanom.files.tables.numerals import MISSING
from netanom.files.tables.table import from_frame, place, text_columns, to_numbers
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.exports import without_bookkeeping
from netanom.ingest.formats.headings import is_traffic
from netanom.ingest.formats.long import read_long
from netanom.ingest.formats.roles import column_named, long_roles, names_a_series
from netanom.ingest.formats.wide import read_wide
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable, is_shard
from netanom.ingest.times.clock import usual_step
from netanom.ingest.times.parsing import DAY, Times, parse_times

_TIME = re.compile(
    r"(?:(?:poll|start|unix|epoch|local|utc|bin|interval)?(?:date|time|datetime|timestamp|stamp)|epoch|ts|t"
    r"|clock|stampinserted|bin|slot|step|interval|period)(?P<unit>s|secs?|seconds|min|minutes|h|hours|ms|utc|gmt|local|index)?"
    r"|(?P<alone>seconds?|minutes?|hours?)"
)
_SECONDS = {"ms": 1e-3, "m": 60, "s": 1, "h": 3600}
_LOOKS_LIKE_A_TIME = re.compile(
    r"\d:\d\d|^\d{1,4}[-/.]\d\d?[-/.]\d\d(?![\d.]*\.\d+$)|^\d{8}[-_T]\d{4}|\d[ -][A-Za-z]{3,9}[ -]\d"
)
_DATE_AND_TIME = re.compile(r"\d[-/.]\d+[-/.]\d+[ T]\d+:\d\d")
_CALENDAR = (
    "January February March April May June July August September October November December "
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
)
_SUMMARY = re.compile(
    rf"\D*(\d\d?\D*)?|(?!({'|'.join(f'{name[:3]}({name[3:]}|t|s)?' for name in _CALENDAR.split())})\b)[^\W\d].*", re.I
)
"""In place of a time: "Summe", "95th percentile" or "Averages (of 100 values)"."""
_SUMMARIES = 10
_REMARKS = re.compile(r"(comment|note|remark)s?", re.I)
_ROUGH_NUMBER = re.compile(r"(?!\d+(\.\d+){3}$)[-+\u2212]?[\d.,' ]*\d([eE][-+]?\d+)?( .*)?")
_LEADING = 4
"""Times and row numbers are looked for in this many columns at the start of a wide table, and in its last one."""


def read_traffic_table(table: pd.DataFrame, options: TrafficOptions, columns: ColumnMap) -> list[RawTable]:
    """A wide table has a column for each flow or link; a long one has a row for each value."""
    name = table.attrs["name"]
    if table.empty:
        if is_shard(name):
            return []
        raise InputError(f"{name} has no rows of traffic. Check that it is the right file.")
    if is_shard(name):  # Spark's partitionBy moves a column into the names of folders.
        folders = re.findall(r"(?<![^/\\])(\w+)=([^/\\]*)", name)
        table = table.assign(**{key: unquote(value) for key, value in folders if names_a_series(key)})
    table = without_bookkeeping(table, options)
    words = text_columns(table)
    clocks, numbering = _time_columns(table, words)
    if options.time_column:
        stated = column_named(table, options.time_column, "time_column")
        clocks, numbering = clocks if stated in clocks else [stated], numbering + clocks
    if not clocks and words == [table.columns[0]] and _are_times(table.columns[1:]):
        return read_traffic_table(_turned(table), options, columns)
    table, below = _without_summaries(table, clocks[-1]) if clocks else (table, [])
    rest = [label for label in table.columns.tolist() if label not in clocks and label not in numbering]
    remarks = [label for label in rest[:_LEADING] + rest[-_LEADING:] if _REMARKS.fullmatch(str(label))]
    words = [
        label
        for label in dict.fromkeys(words + remarks)
        if label in remarks or (label in rest and (_is_text(table[label]) or "uptime" in simplified(label)))
    ]

    def times(keys: Ints | None = None) -> Times | None:
        return _times(table, clocks, options, keys) if clocks else None

    if roles := long_roles(table, clocks, rest, words, options):
        parts = read_long(table, roles, times, options, columns)
    else:
        if options.value_column:
            rest, words = [column_named(table, options.value_column, "value_column")], []
        parts = [read_wide(table, rest, words, times(), options, columns)]
    for part in parts[:1]:
        part.findings += below
    return parts


def is_dated(table: pd.DataFrame, options: TrafficOptions) -> bool:
    """Whether a table has a column of dates and others of numbers."""
    words = text_columns(table)
    if table.empty or len(words) == table.shape[1] or not (clocks := _time_columns(table, words)[0]):
        return False
    return _times(_without_summaries(table, clocks[-1])[0], clocks, options, None).dated


def _are_times(cells: Any) -> bool:
    return len(cells) > 2 and all(_LOOKS_LIKE_A_TIME.search(str(cell)) for cell in cells[:3])


def _turned(table: pd.DataFrame) -> pd.DataFrame:
    """A table with a row for each link and a column for each time, the other way round."""
    names = table.iloc[:, 0].astype("str").tolist()
    turned = pd.DataFrame(to_numbers(table.iloc[:, 1:]).T, table.columns[1:].rename("time"), names)
    turned = from_frame(turned, table.attrs["name"])
    turned.index += 2
    turned.attrs |= {"row": "column", "notes": table.attrs["notes"]}
    return turned


def _without_summaries(table: pd.DataFrame, clock: Hashable) -> tuple[pd.DataFrame, list[Finding]]:
    """Rows at the end that have a word, in any language, or nothing for a time hold totals and the like."""
    cells = table[clock].iloc[-_SUMMARIES - 1 :].tolist()
    timed = [not (pd.isna(cell) or (isinstance(cell, str) and _SUMMARY.fullmatch(cell))) for cell in cells]
    if not any(timed) or not (count := timed[::-1].index(True)):
        return table, []
    cases = tuple(place(table, row) for row in range(-count, 0))
    return table.iloc[:-count], [Finding("summaries", f"{counted(count, 'last row')} with no time left out", cases)]


def _time_columns(table: pd.DataFrame, words: list[Hashable]) -> tuple[list[Hashable], list[Hashable]]:
    """The column of times, or those of dates and of times of day; and any that only number the rows."""
    labels = table.columns.tolist()
    clocks, numbering = [], []
    for label in dict.fromkeys([*labels[: _LEADING if len(labels) > 20 else None], *words, labels[-1]]):
        named = isinstance(label, str) and ">" not in label and _TIME.fullmatch(simplified(label))
        if not is_traffic(str(label)):  # An uptime may be written like a time.
            continue
        if label in words:
            column = table[label]
            looks = _DATE_AND_TIME if names_a_series(label) else _LOOKS_LIKE_A_TIME  # A port may be 1/1/10.
            if named or column.dtype.kind in "Mm" or any(map(looks.search, map(str, column.iloc[:3].tolist()))):
                clocks.append(label)
        elif named or label == labels[0]:
            numbers = table[label].to_numpy(float, na_value=np.nan)
            if _unix_times(numbers) or (named and np.nanmax(numbers, initial=0) > 25_000):
                clocks.append(label)
            elif named or (simplified(label) in ("column1", "index", "unnamed0", "") and _counts_rows(numbers)):
                numbering.append(label)
    if len(clocks) > 1:
        clocks.sort(key=lambda label: not _TIME.fullmatch(simplified(label)))
        samples = {label: str(table[label].iloc[0]) for label in clocks}
        hours = [label for label, text in samples.items() if re.fullmatch(r"\d\d?:[\d:.]+( ?[AP]M)?", text, re.I)]
        days = [label for label, text in samples.items() if ":" not in text.removesuffix(" 00:00:00")]
        chosen = [days[0], hours[0]] if hours and days and days[0] in words else clocks[:1]
        return chosen, numbering + [label for label in clocks if label not in chosen]
    if not clocks and numbering:
        return [numbering.pop()], numbering
    return clocks, numbering


def _unix_times(numbers: Any) -> bool:
    """Whether a column without a telling name holds Unix times a round step apart."""
    numbers = numbers[:2000] / (1e3 if numbers[0] > 1e11 else 1)
    if len(numbers) < 3 or not 9e8 < numbers.min() <= numbers.max() < 2.5e9:
        return False
    step = usual_step([numbers])
    steps = np.abs(np.diff(numbers))
    return bool(step and not DAY % step and np.mean(np.abs(steps[steps > 0] / step - 1) < 0.2) > 0.7)


def _counts_rows(numbers: Any) -> bool:
    return bool(np.isfinite(numbers).all() and (len(numbers) < 2 or np.median(np.diff(numbers)) == 1))


def _is_text(column: pd.Series) -> bool:
    """Whether a column holds words, rather than numbers of which some are mistyped."""
    column = column.dropna()
    cells = [cell for cell in map(str, column.iloc[:: 1 + len(column) // 40].tolist()) if cell not in MISSING]
    return 2 * sum(_ROUGH_NUMBER.fullmatch(cell) is None for cell in cells) > len(cells)


def _times(table: pd.DataFrame, labels: list[Hashable], options: TrafficOptions, keys: Ints | None) -> Times:
    column = table[labels[0]]
    if len(labels) == 2:
        days = column.ffill().astype("str").str.removesuffix(" 00:00:00")
        column = days + " " + table[labels[1]].astype("str")
    times = parse_times(column, options, lambda row: place(table, row), keys, str(labels[-1]))
    named = _TIME.fullmatch(simplified(labels[0]))
    unit = (named["unit"] or named["alone"] or "") if named else ""
    if times.counted and (scale := _SECONDS.get(unit) or _SECONDS.get(unit[:1])):
        return replace(times, seconds=times.seconds * scale, counted=False)
    return times
