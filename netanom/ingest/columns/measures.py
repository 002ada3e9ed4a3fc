"""Keeps other measures, such as errors, packets and percentages, from being added to the traffic."""

from collections.abc import Iterator

import numpy as np

from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats.headings import PERCENT, amount_in, is_traffic
from netanom.ingest.raw_table import Finding, RawTable
from netanom.network.names import Names


def only_traffic(parts: list[RawTable], column_map: ColumnMap, ours: Names | None, counters: bool) -> list[RawTable]:
    """The parts without their columns of other measures. Amounts beside rates are an error.

    A column that the map or the network names is taken for traffic.
    """
    units = {name: unit for part in parts for name, unit in _columns(part)}
    others = [name for name, unit in units.items() if unit == PERCENT or not is_traffic(name)]
    others = [name for name in others if not (column_map.entry(name) or (ours and ours.find(name)))]
    others = [] if len(others) == len(units) else others
    for name in others:
        del units[name]
    if shares := [name for name, unit in units.items() if unit == PERCENT]:
        raise InputError(f'{parts[0].name}, column "{shares[0]}": Give amounts in place of percentages.')
    sorts = {
        name: "volume" if unit == "Mbit/bin" else None if unit else amount_in(name) for name, unit in units.items()
    }
    first = next(filter(None, sorts.values()), None)
    if (rest := [name for name, sort in sorts.items() if sort != first]) and not (counters and None in sorts.values()):
        raise InputError(
            f"{parts[0].name} has amounts of data in {listing((name for name in sorts if sorts[name] == first), 3)}, "
            f"and another unit in {listing(rest, 3)}. Drop one sort in a column map (--draft-columns map.csv), or "
            "give each heading its unit, such as (kbit/s) or (B/bin)."
        )
    if not others:
        return parts
    for part in parts:
        if part.columns:
            part.keep(np.array([name in units for name in part.columns]))
    findings = [finding for part in parts for finding in part.findings]
    parts = [part for part in parts if part.columns != ()]
    phrase = f"{counted(len(others), 'column')} of other measures left out"
    parts[0].findings = [*findings, Finding("other measures", phrase, tuple(others))]
    return parts


def _columns(part: RawTable) -> Iterator[tuple[str, str | None]]:
    names = part.columns or ()
    return zip(names, part.units * len(names) if len(part.units) == 1 else part.units, strict=False)
