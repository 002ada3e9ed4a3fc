"""Long tables: a row for each time and flow, link or interface."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.core.words import comparable, simplified
from netanom.files.tables.table import place, places_of, text_columns, to_numbers
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import (
    as_unit,
    counted_unit,
    counter_age,
    has_64_bits,
    interface_speed,
    split_unit,
    unit_in_notes,
    without_cell_units,
)
from netanom.ingest.formats.roles import Roles
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.clock import usual_step
from netanom.ingest.times.grid import clock_change_hint, repeat_findings
from netanom.ingest.times.parsing import Times


def read_long(
    table: pd.DataFrame,
    roles: Roles,
    read_times: Callable[[Ints], Times | None],
    options: TrafficOptions,
    columns: ColumnMap,
) -> list[RawTable]:
    """One part where all series share their times; else a part for each series, as when polls jitter."""
    codes, series = _series(table, roles)
    times = read_times(codes)
    assert times is not None
    table, cell_units = without_cell_units(table, roles.values)
    values = to_numbers(table[roles.values], np.longdouble if options.counters else np.float64)
    places, headings = places_of(table), [str(label) for label in roles.values]

    def where(rows: Ints | None, row: int, column: int | None) -> str:
        return place(places, int(row if rows is None else rows[row]))

    whole = RawTable(table.attrs["name"], values, None, partial(where, None), sparse=roles.paired, sibling_of=object())
    whole.check_values()
    records = roles.paired or table.attrs.get("adds_up")
    if options.counters:
        whole.default_unit = counted_unit(headings) or counted_unit(series)
        whole.wide_counters = all(map(has_64_bits, headings))
    elif records and simplified(headings[0]) in ("bytes", "octets") and not (values % 1 > 0).any():
        whole.default_unit = "B/bin"  # Flow records count the whole bytes of a bin.
    if len(headings) > 1:
        series = [f"{name} {split_unit(heading)[0]}" for name in series for heading in headings]
    names = np.array([columns.entry(name) or name for name in series], object)
    wanted = np.array([columns.target(name) is not None for name in names])
    units = np.resize(np.array(_units(table, roles, cell_units), object), len(names))
    if not wanted.all():
        whole.findings.append(Finding("dropped", "columns dropped by the map", tuple(names[~wanted])))
    age, speed = (counter_age(table), interface_speed(table)) if options.counters else (None, None)

    slots, distinct = pd.factorize(times.seconds, sort=True)
    at = slots * (count := codes.max() + 1) + codes
    own_step = usual_step([times.seconds[codes == code] for code in range(min(count, 8))]) or options.bin
    together = not own_step or np.diff(distinct).min(initial=np.inf) > own_step / 2
    if options.bin and len(table) == count and not roles.paired:  # With one poll of each, no step tells.
        together = len(distinct) == 1
    if not pd.Index(at).is_unique:
        if table.attrs.get("adds_up"):
            values = pd.DataFrame(values).groupby(at).transform("sum").to_numpy()
        else:
            whole.findings += _repeats(table, at, values, times)
    empty, positions = np.isnan(values), np.arange(len(table))

    def part(rows: Ints | slice, slots: Ints, own: slice) -> RawTable:
        """These rows of the table, which hold the `own` columns, with a row for each of their `slots`."""
        shape = slots.max() + 1, len(names[own]) // len(headings)
        check_size(shape[0], len(names[own]), whole.name)

        def pivot(cells: Any, absent: Any) -> Any:
            grid = np.full((*shape, len(headings)), absent, cells.dtype)
            grid[slots, codes[rows] if shape[1] > 1 else 0] = cells[rows]
            return grid.reshape(shape[0], -1)

        first = np.empty(shape[0], int)
        first[slots[::-1]] = positions[rows][::-1]
        piece = replace(
            whole,
            values=pivot(values, np.nan),
            columns=tuple(names[own]),
            place=partial(where, first),
            times=replace(times, seconds=times.seconds[first]),
            units=tuple(units[own]),
            unknown=pivot(empty, False) if roles.paired and empty[rows].any() else None,
            uptime=None if age is None else pivot(age[:, None], np.nan),
            speeds=None if speed is None else np.fmax.reduce(pivot(speed[:, None], np.nan)),
        )
        if not wanted[own].all():
            piece.keep(wanted[own])
        return piece

    if together:
        return [part(slice(None), slots, slice(None))]
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    spans = [slice(start, start + len(headings)) for start in range(0, len(names), len(headings))]
    return [part(rows, np.arange(len(rows)), own) for rows, own in zip(groups, spans, strict=True) if wanted[own].any()]


def _series(table: pd.DataFrame, roles: Roles) -> tuple[Ints, list[str]]:
    """Each row's series, and their names. Keys that differ only in letter case are the same."""
    codes, names = np.zeros(len(table), np.int64), [()]
    for label in roles.keys:
        optional = not roles.paired and len(roles.keys) > 1 and label in table.attrs.get("tags", [])
        own, cells = pd.factorize(table[label].fillna("") if optional else table[label])
        if own.min() < 0:
            raise InputError(f"{place(table, int(own.argmin()), label)} is empty. Fill it in, or remove the row.")
        texts = [str(cell).strip() for cell in cells.tolist()]
        first: dict[str, int] = {}
        own = np.array([first.setdefault(comparable(text), at) for at, text in enumerate(texts)])[own]
        codes, pairs = pd.factorize(codes * len(texts) + own)
        names = [(*names[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.tolist()]
    return codes, [(">" if roles.paired else " ").join(filter(None, name)) for name in names]


def _units(table: pd.DataFrame, roles: Roles, in_cells: dict[Any, str]) -> list[str | None]:
    stated = unit_in_notes(table.attrs["notes"])
    if roles.unit is not None:
        units = [str(unit) for unit in table[roles.unit].dropna().unique()]
        if len(units) > 1:
            raise InputError(f"{table.attrs['name']} mixes the units {listing(units)}. Convert it to one.")
        stated = (units and as_unit(units[0])) or stated
    return [in_cells.get(label) or as_unit(str(label)) or split_unit(str(label))[1] or stated for label in roles.values]


def _repeats(table: pd.DataFrame, at: Ints, values: Floats, times: Times) -> list[Finding]:
    """Rows with the same time and series, and so the same number in `at`, must have the same value too."""
    _, first, inverse = np.unique(at, return_index=True, return_inverse=True)
    firsts = values[first[inverse]]
    clash = ((values != firsts) & ~(np.isnan(values) & np.isnan(firsts))).any(axis=1)
    if not clash.any():
        return repeat_findings(len(at) - len(first))
    earlier = int(first[inverse[row := int(clash.argmax())]])
    hint = clock_change_hint(times.seconds[row], (at == at[row]).sum()) if times.dated and times.offset is None else ""
    if apart := [label for label in text_columns(table) if table[label].iloc[[earlier, row]].nunique() > 1]:
        hint = f"They differ in {listing(apart)}. Name all the columns that tell series apart in traffic.key_columns."
    raise InputError(
        f"{place(table, row)} repeats the time and name of {place(table, earlier)} with another value. "
        + (hint or "Remove one of them or, if another column tells them apart, add it to traffic.key_columns.")
    )
