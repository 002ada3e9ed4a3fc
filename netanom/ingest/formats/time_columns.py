"""Which columns of a table hold its times, and which only number or describe its rows.

A heading suggests what a column is, and its content must bear that out: "slot" is no time unless it counts.
A column *counts* if its numbers go up in equal steps. `tables` uses this module, and `ingest.times` parses the cells.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from netanom.core.arrays import Floats, Ints
from netanom.core.units import DAY_SECONDS
from netanom.core.words import simplified
from netanom.files.tables.table import place, text_columns
from netanom.ingest.formats.key_columns import names_a_series, short_step
from netanom.ingest.formats.measures import is_traffic
from netanom.ingest.grid import JITTER, usual_step
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, TimeBase, finding
from netanom.ingest.times import Times, parse_times

_TIME = re.compile(
    r"(?:(?P<plain>(?:poll|start|end|unix|epoch|local|utc|bin|interval)?(?:date|time|datetime|timestamp|stamp)|epoch"
    r"|ts|clock)|t|bin|slot|step|interval|period|duration)(?P<unit>s|secs?|seconds|min|minutes|h|hours|ms)?"
    r"(?:utc|gmt|local|index)?|(?P<alone>seconds?|minutes?|hours?)"
)
"""Headings of times as `simplified` spells them, such as "timestamp", "slot" or "timemin", which has a `unit`. The
`plain` ones hardly ever name anything else."""
_ROW_NUMBER = re.compile(r"(column\d+|unnamed\d+|index|row|sample|poll|week|no|nr|n)?")
"""Headings of row numbers, an empty one included."""
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_CALENDAR = {
    **{name: name for name in _DATE_PARTS},
    "weekday": "day_of_week",
    "dayofweek": "day_of_week",
}
"""Headings of the parts of a date, each with pandas' name for that part."""
_SECONDS_PER_UNIT = {"ms": 1e-3, "m": 60, "s": 1, "h": 3600}
"""The seconds in each unit that a heading may give. All but "ms" go by their first letter."""
_LOOKS_LIKE_A_TIME = re.compile(
    r"\d:\d\d|^\d{1,4}[-/.]\d\d?[-/.]\d\d(?![\d.]*\.\d+$)|^\d{8}[-_T]\d{4}|\d[ -][A-Za-z]{3,9}[ -]\d"
)
"""Text such as "10:05", "2024-03-01", "20240301-1005" or "1 Mar 2024", but not an IP address such as 10.1.10.5."""
_DATE_AND_TIME = re.compile(r"\d[-/.]\d+[-/.]\d+[ T]\d+:\d\d")
"""A full date and time, such as "2024-03-01 10:05"."""
_MONTHS_AND_DAYS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?"
    "|dec(ember)?|(mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun)(day)?"
)
_SUMMARY = re.compile(rf"\D*(\d\d?\D*)?|(?!({_MONTHS_AND_DAYS})\b)[^\W\d].*", re.I)
"""In place of a time: "Summe", "95th percentile" or "Averages (of 100 values)"."""
_MAX_SUMMARIES = 10
"""The most rows at the end of a table that may be summaries."""
_DAY_HOURS = 24
_ABOVE_ROW_NUMBERS = 3e8
"""A column of times whose numbers pass this holds Unix times, and not row numbers."""
_EARLIEST_UNIX_SECONDS = 9e8
_LATEST_UNIX_SECONDS = 2.5e9
"""Numbers show by themselves that they are Unix times only between these, which are in 1998 and 2049."""
_ABOVE_UNIX_SECONDS = 1e11
"""A Unix time above this is in milliseconds."""
_UNIX_SAMPLE = 2000
"""How many numbers are examined for that."""
_REGULAR_SHARE = 0.7
"""Numbers go up in equal steps if more than this share of their steps are equal."""
_FEW_STEPS = 10
"""With more steps than this, a return to the lowest number is a new start, wherever the column began."""
_STEP_DECIMALS = 6
"""Steps are compared to this many decimals."""


def time_columns(table: pd.DataFrame) -> list[Any]:
    """The column of times, one of dates and one of times of day, or the parts of a date; none if there are no times."""
    words = set(text_columns(table))
    labels = table.columns.tolist()
    written, numeric, counting = _candidates(table, words)
    written.sort(key=lambda label: not _time_heading(label))  # Those that are headed as times come first.
    first_cells = {label: str(table[label].iloc[0]) for label in written}
    # By their first cells, `hours` hold only a time of day, such as "10:05", and `days` only a date.
    hours = [label for label, text in first_cells.items() if re.fullmatch(r"\d\d?:[\d:.]+( ?[AP]M)?", text, re.I)]
    days = [label for label, text in first_cells.items() if ":" not in text.removesuffix(" 00:00:00")]
    hours += [label for label in counting if simplified(label) == "hour" and table[label].max() <= _DAY_HOURS]
    if days and hours:
        return [days[0], hours[0]]
    # Unix times say more than dates or hours alone.
    dates_with_hours = [label for label in written if label not in days + hours]
    unix = [label for label in numeric if table[label].max() > _ABOVE_ROW_NUMBERS]
    parts = {simplified(label): label for label in labels if label not in words}
    if not (written or numeric) and {"year", "month", "day"} <= parts.keys():
        return [parts[name] for name in _DATE_PARTS if name in parts]
    last_counting_first = counting[::-1]
    best_sort = dates_with_hours or unix or written or numeric or last_counting_first
    return best_sort[:1]


def _candidates(table: pd.DataFrame, words: set[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    """The columns that may hold times, in three sorts. `words` are the columns that do not hold numbers."""
    labels = table.columns.tolist()
    written = []  # Columns of times as text or as datetimes.
    numeric = []  # Columns of numbers that are times by their heading, or that are Unix times.
    counting = []  # Columns that number the rows.
    for label in labels:
        heading = _time_heading(label)
        plainly_headed = heading and heading["plain"]
        if label in words:
            time_pattern = _DATE_AND_TIME if names_a_series(label) else _LOOKS_LIKE_A_TIME  # A port may be 1/1/10.
            cells = map(str, table[label].iloc[:3].tolist())
            is_time = plainly_headed or table[label].dtype.kind in "Mm" or any(map(time_pattern.search, cells))
            if is_time and is_traffic(str(label)):  # An uptime may be written like a time.
                written.append(label)
        elif heading or label == labels[0]:
            numbers = table[label].to_numpy(float, na_value=np.nan)
            if plainly_headed or _are_unix_times(numbers):
                numeric.append(label)
            elif (heading or _ROW_NUMBER.fullmatch(simplified(label))) and _is_counting(numbers):
                counting.append(label)
    return written, numeric, counting


def are_times(cells: pd.Index) -> bool:
    """Whether headings are times, as in a table with a row for each link."""
    return len(cells) > 2 and all(_LOOKS_LIKE_A_TIME.search(str(cell)) for cell in cells[:3])


def without_summaries(table: pd.DataFrame, labels: list[Any]) -> tuple[pd.DataFrame, list[Finding]]:
    """The table without its last rows that have a word or nothing for a time. They hold totals and the like."""
    if not labels:
        return table, []
    cells = table[labels[-1]].tail(_MAX_SUMMARIES + 1).tolist()
    timed = [not (pd.isna(cell) or (isinstance(cell, str) and _SUMMARY.fullmatch(cell))) for cell in cells]
    if not any(timed) or timed[-1]:
        return table, []
    count = timed[::-1].index(True)
    cases = [place(table, row) for row in range(-count, 0)]
    return table.iloc[:-count], finding("summaries", "last row", "with no time left out", cases)


def read_times(table: pd.DataFrame, labels: list[Any], options: TrafficOptions) -> Times:
    """The time of each row.

    Args:
        table: A table, as `files.tables` returns one.
        labels: What `time_columns` returns. Without any, the rows are numbered.
        options: The `[traffic]` table.
    """
    if not labels:
        return Times(np.arange(len(table), dtype=float), TimeBase("rows"))
    column = table[labels[0]]
    if len(labels) == 2:
        days = column.ffill().astype("str").str.removesuffix(" 00:00:00")
        clock = table[labels[1]].astype("str")
        if is_numeric_dtype(table[labels[1]]):  # Whole hours.
            clock = clock.str.removesuffix(".0") + ":00"
        column = days + " " + clock
    elif len(labels) > 2:
        column = pd.to_datetime(table[labels].rename(columns=simplified), errors="coerce")
    times = parse_times(column, options, lambda row: place(table, row), str(labels[-1]))
    if times.base.scale != "rows":
        return times
    # The numbers are no dates. With a unit in the heading they are elapsed time, and else they count the rows.
    heading = _time_heading(labels[0])
    unit = heading and (heading["unit"] or heading["alone"])
    is_wide = not text_columns(table) and not any(map(names_a_series, table.columns))
    if unit == "hour" and is_wide and column.max() <= _DAY_HOURS:
        # A step back of many hours is midnight. In a long table it may be the start of the next series.
        midnights = np.diff(times.seconds, prepend=times.seconds[0]) < -_DAY_HOURS / 2
        times = Times(times.seconds + _DAY_HOURS * np.cumsum(midnights), times.base)
    if unit:
        return Times(times.seconds * _SECONDS_PER_UNIT.get(unit, _SECONDS_PER_UNIT[unit[0]]), TimeBase("seconds"))
    return Times(times.seconds / (usual_step([times.seconds]) or 1), times.base)


def bookkeeping_columns(table: pd.DataFrame, times: Times) -> list[Any]:
    """Columns of numbers that say when a row was measured, or which row it is."""
    found = []
    for label in table.columns.tolist():
        name = simplified(label)
        suggested = _time_heading(label) or _ROW_NUMBER.fullmatch(name) or name in _CALENDAR
        if not (suggested and is_numeric_dtype(table[label])):
            continue
        numbers = table[label].to_numpy(float, na_value=np.nan)
        explained = _is_counting(numbers) or _are_unix_times(numbers)
        if name in _CALENDAR and times.base.scale == "dates":
            explained |= np.array_equal(numbers, getattr(pd.to_datetime(times.seconds, unit="s"), _CALENDAR[name]))
        elif name in _CALENDAR:  # There are no dates to compare with, but days, hours and minutes are small.
            explained |= bool(np.isin(numbers, range(60)).all())
        if explained:
            found.append(label)
    return found


def interval_columns(table: pd.DataFrame, labels: list[Any], times: Floats, series: Ints) -> list[Any]:
    """The columns among `labels` that give the time from one row of a series to the next, in any usual unit.

    Args:
        table: A table, as `files.tables` returns one.
        labels: The columns to look among.
        times: Each row's time in seconds.
        series: The number of each row's series.
    """
    found = []
    for label in labels:
        if _time_heading(label) and is_numeric_dtype(table[label]):
            ratio = short_step(times, series) / (table[label].median() or np.nan)
            if np.isclose(ratio, list(_SECONDS_PER_UNIT.values()), rtol=JITTER / 2, atol=0).any():
                found.append(label)
    return found


def _time_heading(label: object) -> re.Match[str] | None:
    return None if ">" in str(label) else _TIME.fullmatch(simplified(label))


def _is_counting(numbers: Floats) -> bool:
    """Whether numbers go up in equal steps, with a few skipped. In a long table they may repeat or begin again."""
    steps = np.diff(numbers).round(_STEP_DECIMALS)
    moves = steps[steps != 0]
    # A return to the lowest number is the start of the next series, and is not counted as a step.
    if numbers[0] == numbers.min() or len(moves) > _FEW_STEPS:
        moves = steps[(steps != 0) & (numbers[1:] != numbers.min())]
    if not len(moves):
        return len(numbers) == 1 and numbers[0] in (0, 1)
    mostly_idle = np.mean(numbers == numbers.min()) > _REGULAR_SHARE  # As a quiet port with one burst is.
    return bool(moves.min() > 0 and np.mean(moves == moves.min()) > _REGULAR_SHARE and not mostly_idle)


def _are_unix_times(numbers: Floats) -> bool:
    """Whether numbers are Unix times, in seconds or milliseconds, that are a round step apart."""
    per_second = 1e3 if numbers[0] > _ABOVE_UNIX_SECONDS else 1
    numbers = np.unique(numbers[:_UNIX_SAMPLE] / per_second)
    if len(numbers) < 3 or not _EARLIEST_UNIX_SECONDS < numbers[0] <= numbers[-1] < _LATEST_UNIX_SECONDS:
        return False
    step = usual_step([numbers])
    if not step or DAY_SECONDS % step:
        return False
    near_step = np.abs(np.diff(numbers) / step - 1) < 2 * JITTER
    return bool(near_step.mean() > _REGULAR_SHARE)
