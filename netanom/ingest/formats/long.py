"""Long tables: a row for each time and flow, link or interface."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.core.words import simplified
from netanom.files.tables.table import place, places_of, to_numbers
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import NOT_TRAFFIC, amount_in, as_unit, split_unit, unit_in_notes
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import Finding, RawTable, check_size
from netanom.ingest.times.clock import usual_step
from netanom.ingest.times.grid import clock_change_hint, repeat_findings
from netanom.ingest.times.parsing import Times

_SUFFIX = "(node|router|pop|id|name)?"
_SOURCE = re.compile(f"(source|src|origin|orig|from|ingress|o|s){_SUFFIX}")
_TARGET = re.compile(f"(target|dst|dest|destination|to|egress|sink|d){_SUFFIX}")
_KEY = re.compile(
    f"(link|flow|od|pair|router|device|host|node|neighbou?r|peer|interface|iface|if|port|direction){_SUFFIX}|if(descr|index)|name"
)
_VALUE = re.compile(r"value|traffic|demand|load|rate|volume|bytes|bits|bandwidth|bw|.*octets.*")
_UNIT = ("unit", "units")


@dataclass(frozen=True)
class Roles:
    """Which columns say what."""

    keys: list[Any]
    """Together they name a series."""
    paired: bool
    """Whether the keys are a source and a target."""
    values: list[Any]
    unit: Any = None


def names_a_series(label: object) -> bool:
    """Whether a heading is that of a source, a target, an interface or the like."""
    return any(role.fullmatch(simplified(label)) for role in (_SOURCE, _TARGET, _KEY))


def long_roles(table: pd.DataFrame, clocks: list[Any], rest: list[Any], words: list[Any]) -> Roles | None:
    """The roles of the columns other than the times, if the table is long."""
    if not 2 <= len(rest) <= 20:
        return None
    names = {label: simplified(label) if ">" not in str(label) else "" for label in rest}
    unit = next((label for label in rest if names[label] in _UNIT), None)
    ends = [next((label for label in rest if end.fullmatch(names[label])), None) for end in (_SOURCE, _TARGET)]
    if None not in ends and not clocks:
        raise InputError(
            f"{table.attrs['name']} lists pairs of nodes with no times, so it is not a series of traffic. "
            "Add a time column; a single demand matrix goes with the topology."
        )
    if not clocks:
        return None
    keys, paired = ends, True
    if None in ends:
        keys = [label for label in rest if label != unit and _KEY.fullmatch(names[label])]
        varying = [label for label in words if label != unit and table[label].nunique() > 1]
        repeats = 1.5 * len(table[clocks].drop_duplicates()) <= len(table) if varying or len(rest) == 3 else False
        by_shape = repeats and len(rest) == 3 and not keys and (varying or isinstance(rest[0], int))
        paired = bool(by_shape and rest[2] not in words)
        keys = rest[:2] if paired else keys or (varying if repeats else [])
        if not keys or (not varying and len(rest) - len(keys) > 2 and set(keys) <= set(words)):
            return None
    values = [label for label in rest if label not in keys and label not in words and label != unit]
    values = [label for label in values if not NOT_TRAFFIC.fullmatch(names[label])] or values
    if paired and len(values) > 1:
        likely = [v for v in values if _VALUE.fullmatch(names[v]) or as_unit(str(v)) or split_unit(str(v))[1]]
        if len(likely) != 1:
            raise InputError(
                f'{table.attrs["name"]} has several columns of values: {listing(values)}. Keep one, or name it "value".'
            )
        values = likely
    if not values:
        to_numbers(table[[label for label in rest if label not in keys][-1:]])
        raise InputError(f'{table.attrs["name"]} has no column of values. Add one, named "value".')
    return Roles(keys, paired, values, unit)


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
    values = to_numbers(table[roles.values], np.longdouble if options.counters else np.float64)
    places, headings = places_of(table), [str(label) for label in roles.values]

    def where(rows: Ints | None, row: int, column: int | None) -> str:
        return place(places, int(row if rows is None else rows[row]))

    whole = RawTable(table.attrs["name"], values, None, partial(where, None), default_unit=amount_in(headings))
    whole.check_values()
    if len(headings) > 1:
        series = [f"{name} {split_unit(heading)[0]}" for name in series for heading in headings]
    names = np.array([columns.entry(name) or name for name in series], object).reshape(-1, len(headings))
    wanted = np.vectorize(lambda name: columns.target(name) is not None, otypes=[bool])(names)
    units = np.broadcast_to(np.array(_units(table, roles), object), names.shape)
    whole = replace(whole, sparse=roles.paired, sibling_of=object())
    if not wanted.all():
        whole.findings.append(Finding("dropped", "columns dropped by the map", tuple(names[~wanted])))

    pieces: list[tuple[Ints, Floats, Bools | None, Any]]
    slots, distinct = pd.factorize(times.seconds, sort=True)
    own_step = usual_step([times.seconds[codes == code] for code in range(min(len(names), 8))])
    if not own_step or np.diff(distinct).min() > own_step / 2:
        first, cells = _pivot(whole, times, slots, len(distinct), codes, len(names))
        kept, unknown = slice(None) if wanted.all() else wanted.ravel(), None
        if roles.paired and (empty := np.isnan(values[:, 0])).any():
            unknown = np.zeros(cells.shape, bool)
            unknown[slots[empty], codes[empty]] = True
        pieces = [(first, cells[:, kept], None if unknown is None else unknown[:, kept], slice(None))]
    else:
        order = np.argsort(codes, kind="stable")
        groups = enumerate(np.split(order, np.cumsum(np.bincount(codes))[:-1]))
        pieces = [
            (rows, cells := values[rows][:, wanted[code]], np.isnan(cells), code)
            for code, rows in groups
            if wanted[code].any()
        ]
    return [
        replace(
            whole,
            values=cells,
            columns=tuple(names[code][wanted[code]]),
            place=partial(where, rows),
            times=replace(times, seconds=times.seconds[rows]),
            units=tuple(units[code][wanted[code]]),
            unknown=unknown,
        )
        for rows, cells, unknown, code in pieces
    ]


def _pivot(whole: RawTable, times: Times, slots: Ints, rows: int, codes: Ints, series: int) -> tuple[Ints, Floats]:
    """The first row of the table at each time, and the values as times x series."""
    values = whole.values
    check_size(rows, series * values.shape[1], whole.name)
    cells, at = np.full((rows * series, values.shape[1]), np.nan, values.dtype), slots * series + codes
    cells[at[::-1]] = values[::-1]
    if np.count_nonzero(np.bincount(at)) < len(at):
        whole.findings += _repeats(at, values, cells[at], times, whole)
    first = np.empty(rows, int)
    first[slots[::-1]] = np.arange(len(slots))[::-1]
    return first, cells.reshape(rows, -1)


def _series(table: pd.DataFrame, roles: Roles) -> tuple[Ints, list[str]]:
    """Each row's series, and their names. Keys that differ only in letter case are the same."""
    codes, names = np.zeros(len(table), np.int64), [()]
    for label in roles.keys:
        own, cells = pd.factorize(table[label])
        if own.min() < 0:
            raise InputError(f"{place(table, int(own.argmin()), label)} is empty. Fill it in, or remove the row.")
        texts = [str(cell).strip() for cell in cells.tolist()]
        first: dict[str, int] = {}
        own = np.array([first.setdefault(text.casefold(), at) for at, text in enumerate(texts)])[own]
        codes, pairs = pd.factorize(codes * len(texts) + own)
        names = [(*names[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.tolist()]
    return codes, [(">" if roles.paired else " ").join(name) for name in names]


def _units(table: pd.DataFrame, roles: Roles) -> list[str | None]:
    stated = unit_in_notes(table.attrs["notes"])
    if roles.unit is not None:
        units = [str(unit) for unit in table[roles.unit].dropna().unique()]
        if len(units) > 1:
            raise InputError(f"{table.attrs['name']} mixes the units {listing(units)}. Convert it to one.")
        stated = (units and as_unit(units[0])) or stated
    return [as_unit(str(label)) or split_unit(str(label))[1] or stated for label in roles.values]


def _repeats(at: Ints, values: Floats, firsts: Floats, times: Times, whole: RawTable) -> list[Finding]:
    """Rows that repeat a time and a series must repeat the value too."""
    clash = ((values != firsts) & ~(np.isnan(values) & np.isnan(firsts))).any(axis=1)
    if clash.any():
        row = int(clash.argmax())
        hint = clock_change_hint(times.seconds[row]) if times.dated and times.offset is None else ""
        raise InputError(
            f"{whole.place(row, None)} repeats the time and name of {whole.place(int((at == at[row]).argmax()), None)} "
            f"with another value. {hint or 'Remove one of them, or add them up.'}"
        )
    return repeat_findings(len(at) - len(np.unique(at)))
