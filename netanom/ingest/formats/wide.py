"""Wide tables: a row for each bin, and a column for each flow or link."""

import re
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.words import counted, simplified
from netanom.files.tables.table import place, places_of, to_numbers
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import (
    check_unit,
    counted_unit,
    counter_age,
    interface_speed,
    shorter_names,
    speed_columns,
    split_units,
    unit_alone,
    unit_in_notes,
    without_cell_units,
    without_speed,
)
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable
from netanom.ingest.times.parsing import DAY, Times

_SUMMARY = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|somme|gesamt|average|avg|mean|max|min)\W*", re.I)
_WAY = re.compile(r"(traffic)?(in|out|inbound|outbound|rx|tx|if(hc)?(in|out)octets)")
_ANY_VALUE = ("value", "traffic", "load", "rate")


def read_wide(
    table: pd.DataFrame,
    labels: list[Any],
    words: list[Any],
    times: Times | None,
    options: TrafficOptions,
    columns: ColumnMap,
) -> RawTable:
    """The columns in `labels`, other than totals and those that hold `words`."""
    speeds = speed_columns(table, labels, [])
    table, converted = without_cell_units(table, labels)
    words = [label for label in words if label not in converted]
    if words and (words == labels or not (times and times.dated)):  # They may be times that are not understood.
        to_numbers(table[words[:1]])
    words = list(dict.fromkeys(words + speeds))
    labels = [label for label in labels if label not in words]
    names, units = _headings(table, labels, options, columns)
    totals = [label for label in labels if _SUMMARY.fullmatch(without_speed(names[label]))]
    totals = [label for label in totals if not columns.entry(names[label])]
    dropped = [label for label in labels if columns.target(names[label]) is None]
    kept = [label for label in labels if label not in totals and label not in dropped]
    skipped = table.shape[1] - len(kept)
    cells = table.iloc[:, skipped:] if table.columns.tolist()[skipped:] == kept else table[kept]
    places, named = places_of(table), bool(labels) and isinstance(labels[0], str)
    left_out = [
        Finding("dropped", "columns dropped by the map", tuple(names[label] for label in dropped)),
        Finding("totals", f"{counted(len(totals), 'column')} of totals left out", tuple(totals)),
        Finding("text", f"{counted(len(words), 'column')} of text left out", tuple(map(str, words))),
    ]
    wide = RawTable(
        name=table.attrs["name"],
        # Where long doubles are wider, they hold a 64-bit counter exactly.
        values=to_numbers(cells, np.longdouble if options.counters and kept else np.float64),
        columns=tuple(names[label] for label in kept) if named or columns.targets else None,
        place=lambda row, column: place(places, row, None if column is None else kept[column]),
        times=times,
        units=tuple(converted.get(label, units[label]) for label in kept),
        default_unit=counted_unit(kept) if named and options.counters else None,
        findings=[finding for finding in left_out if finding.cases],
    )
    if options.counters and times and (age := counter_age(table)) is not None:
        wide.uptime = np.broadcast_to(age[:, None], wide.values.shape)
    if options.counters and len(kept) and (speed := interface_speed(table)) is not None:
        wide.speeds = np.full(len(kept), np.fmax.reduce(speed))
    if times is None:
        _empty_rows(wide, table, options)
    return wide


def _headings(
    table: pd.DataFrame, labels: list[Any], options: TrafficOptions, columns: ColumnMap
) -> tuple[dict[Any, str], dict[Any, str | None]]:
    """Each column's name, as the map spells it, and its unit."""
    units: dict[Any, str | None] = dict.fromkeys(labels, unit_in_notes(table.attrs["notes"]))
    for row in table.attrs["heads"]:
        cells = {label: cell.strip("()[]") for label, cell in zip(table.columns, row, strict=True) if label in units}
        if len(filled := set(cells.values()) - {""}) == 1:  # A title or a merged cell speaks for all.
            cells = dict.fromkeys(cells, *filled)
        stated = {label: unit for label, cell in cells.items() if (unit := unit_alone(cell))}
        for unit in [] if options.counters else dict.fromkeys(stated.values()):
            check_unit(unit, unit, False, options.unit, table.attrs["name"])
        units |= stated
    if not all(isinstance(label, str) for label in labels):
        return {label: str(position + 1) for position, label in enumerate(labels)}, units
    (splits, doubtful), names = split_units(labels), {}
    for label, (bare, unit) in splits.items():
        name = bare
        if len(labels) <= 2:
            name, unit = _after_the_file(bare, table) or bare, unit_alone(label) or unit
        names[label] = (columns.targets and columns.entry(name, label, bare, *shorter_names(bare))) or name
        if unit and not options.counters and columns.target(names[label]):
            check_unit(label, unit, label in doubtful, units[label] or options.unit, table.attrs["name"])
        units[label] = unit or units[label]
    return names if len(set(names.values())) == len(names) else {label: label for label in labels}, units


def _after_the_file(heading: str, table: pd.DataFrame) -> str | None:
    """Pollers export a file for each interface, with headings such as "in" and "out" that do not say which."""
    title = table.attrs.get("title") or re.sub(r"(\.[a-z]{2,7})+$", "", PurePath(table.attrs["name"]).name, flags=re.I)
    if _WAY.fullmatch(simplified(bare := without_speed(heading))):
        return f"{title} {bare}"
    return title if unit_alone(heading) or simplified(bare) in _ANY_VALUE else None


def _empty_rows(wide: RawTable, table: pd.DataFrame, options: TrafficOptions) -> None:
    """Without times, a row of separators alone is a missing bin if it completes the last day, else a blank row."""
    lines = table.index.to_numpy()
    empty = np.array(table.attrs["empty"], int)
    if not len(empty) or not options.bin:
        return
    if (len(lines) + len(empty)) * options.bin % DAY == 0 and len(lines) * options.bin % DAY:
        wide.values = np.insert(wide.values, np.searchsorted(lines, empty), np.nan, axis=0)
        rows, inner = np.searchsorted(lines, np.sort(np.r_[lines, empty])), wide.place
        wide.place = lambda row, column: inner(int(rows[row]), column)
    elif inside := [f"{wide.name}, line {line}" for line in empty if lines[0] < line < lines[-1]]:
        phrase = f"{counted(len(inside), 'empty row')} skipped (write NaN for a missing bin)"
        wide.findings.append(Finding("empty rows", phrase, tuple(inside)))
