"""Traffic in a table. A wide one has a column for each series, and a long one has keys that name each row's series.

A column's *label* is its heading, or its position where there is no header. Start at `_TableReader.read`.
"""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from netanom.core.arrays import Ints
from netanom.core.errors import InputError
from netanom.core.units import DAY_SECONDS
from netanom.core.words import simplified
from netanom.files.tables.table import from_frame, place, places_of, text_columns, to_numbers
from netanom.ingest.columns.column_map import ColumnMap
from netanom.ingest.formats import value_columns
from netanom.ingest.formats.exports import tidy_export
from netanom.ingest.formats.headings import Heading, check_unit, has_64_bits, new_series, shorter_names
from netanom.ingest.formats.key_columns import (
    Keys,
    column_named,
    find_keys,
    is_id,
    name_rows,
    names_a_series,
    short_step,
)
from netanom.ingest.formats.measures import amount_in, is_traffic
from netanom.ingest.formats.time_columns import (
    are_times,
    bookkeeping_columns,
    interval_columns,
    read_times,
    time_columns,
    without_summaries,
)
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import LEFT_OUT, Block, Finding, Samples, Series, check_size, check_values, finding
from netanom.ingest.zones import in_zone

_FLOWS_FOR_STEP = 8
"""So many flows show the step between times as well as all of them."""


def read_traffic_table(table: pd.DataFrame, options: TrafficOptions, column_map: ColumnMap) -> Samples:
    """The samples in a table. A finding names each column that is left out.

    Args:
        table: A table, as `files.tables` returns one.
        options: The `[traffic]` table.
        column_map: The user's renaming of columns.
    """
    findings: list[Finding] = []
    if not table.empty:
        table, options, findings = tidy_export(_with_partitions(table), options)
    if table.empty:
        return Samples(table.attrs["name"])
    _refuse_column_numbers(table)
    if text_columns(table) == [table.columns[0]] and are_times(table.columns[1:]):
        table = _transposed(table)
    return _TableReader(table, options, column_map, findings).read()


def _with_partitions(table: pd.DataFrame) -> pd.DataFrame:
    """Put back the key columns that Spark moved into the names of folders, as in "source=Bern/part-00000.parquet"."""
    folders = re.findall(r"(?<![^/\\])(\w+)=([^/\\]*)(?=.*[/\\]part[-.]\d)", table.attrs["name"])
    keys = {key: unquote(value) for key, value in folders if names_a_series(key)}
    return table.assign(**keys) if keys else table


def _refuse_column_numbers(table: pd.DataFrame) -> None:
    """Refuse a file that begins with a row such as "0,1,2", which may be traffic or the numbers that pandas writes.

    Five such numbers or more have already been taken for a header.
    """
    is_file = table.index[0] > 0  # Lines count from 1. A DataFrame's rows count from 0, and hold no header.
    has_header = not isinstance(table.columns, pd.RangeIndex)
    column_numbers = list(range(table.shape[1]))
    if is_file and not has_header and table.iloc[0].tolist() == column_numbers:
        raise InputError(
            f"{place(table, 0)} may be traffic, or only number the columns. "
            "Put a name for each column above it, or in its place."
        )


def _transposed(table: pd.DataFrame) -> pd.DataFrame:
    """Transpose a table that has a row for each link and a column for each time."""
    names = table.iloc[:, 0].astype("str").tolist()
    transposed = pd.DataFrame(to_numbers(table.iloc[:, 1:]).T, table.columns[1:].rename("time"), names)
    transposed = from_frame(transposed, table.attrs["name"])
    transposed.index += 2  # Messages count the file's columns from 1, and the first held the names.
    transposed.attrs |= {"row": "column", "notes": table.attrs["notes"]}
    return transposed


class _TableReader:
    """Takes a table's columns one role at a time: times, keys, what is left out, and values."""

    def __init__(
        self, table: pd.DataFrame, options: TrafficOptions, column_map: ColumnMap, findings: list[Finding]
    ) -> None:
        self.source = table.attrs["name"]
        self.options = options
        self.column_map = column_map
        self.time_labels = time_columns(table)
        if options.time_column:
            stated = column_named(table, options.time_column, "time_column")
            if stated not in self.time_labels:
                self.time_labels = [stated]
        self.table, summaries = without_summaries(table, self.time_labels)
        self.places = places_of(self.table)
        self.findings = findings + summaries
        self.speeds = value_columns.port_speeds(self.table)
        self.times = read_times(self.table, self.time_labels, options)
        self.labels = [label for label in table.columns.tolist() if label not in self.time_labels]
        """The columns that have no role yet."""

    def read(self) -> Samples:
        """Give each column its role, and return the values as samples."""
        self._assign_role(list(filter(value_columns.is_unit_column, text_columns(self.table))))
        self._leave_out(bookkeeping_columns(self.table, self.times), "bookkeeping", "of times or row numbers left out")
        words = value_columns.word_columns(self.table, self.labels)
        keys = find_keys(self.table, self.labels, words, self.times.seconds, self.options)
        if keys.labels and not self.time_labels:
            raise InputError(
                f"{self.source} lists {'pairs of nodes' if keys.paired else 'values'} with no times, so it is not a "
                "series of traffic. Add a time column or name it in traffic.time_column; a single demand matrix goes "
                "with the topology."
            )
        self._assign_role(keys.labels)
        codes, names = name_rows(self.table, keys)  # Row i belongs to the series names[codes[i]].
        intervals = interval_columns(self.table, self.labels, self.times.seconds, codes)
        self._leave_out(intervals, "bookkeeping", "of intervals left out")
        self._keep_values(words, keys)
        self.times = in_zone(self.times, self.options.timezone, partial(place, self.places), codes)
        whole = self._whole_table(keys, names)
        if keys.labels:
            blocks = self._by_series(whole, keys, codes, names)
        else:
            blocks = [self._with_empty_rows(whole)]
        return Samples(self.source, tuple(blocks), self.times.base, pairs=keys.paired, findings=tuple(self.findings))

    def _assign_role(self, labels: list[Any]) -> list[str]:
        """Give these columns a role, and return the headings of those that had none."""
        taken = set(labels)
        headings = [str(label) for label in self.labels if label in taken]
        self.labels = [label for label in self.labels if label not in taken]
        return headings

    def _leave_out(self, labels: list[Any], kind: str, remark: str) -> None:
        self.findings += finding(kind, "column", remark, self._assign_role(labels))

    def _keep_values(self, words: list[Any], keys: Keys) -> None:
        """Leave out all columns but those of values."""
        table = self.table
        if self.options.value_column:
            value = column_named(table, self.options.value_column, "value_column")
            self._leave_out(
                [label for label in self.labels if label != value], "other measures", "beside the values left out"
            )
            self.labels = [value]
            return
        words = [label for label in words if label in self.labels]
        only_text = words == self.labels
        undated_and_wide = not keys.labels and self.times.base.scale != "dates"
        if only_text or (words and undated_and_wide):
            # The text may be numbers or times that were not understood. This raises an error that names the cell.
            to_numbers(table[words[:1]])
        speeds = value_columns.speed_columns(table, self.labels, keys.labels)
        self._leave_out(words + speeds, "text", "of text left out")
        self._leave_out_ids()
        if not self.labels:
            raise InputError(f'{self.source} has no column of values. Add one, named "value".')
        if keys.labels:
            self._leave_out_other_measures(keys)

    def _leave_out_ids(self) -> None:
        """Leave out the ids that are constant or that rise. Any other may be traffic, and is refused."""
        table = self.table
        ids = [label for label in self.labels if is_id(table, label) and not self.column_map.entry(label)]
        for label in ids:
            if table[label].nunique() > 1 and not table[label].is_monotonic_increasing:
                raise InputError(
                    f'{self.source}: "{label}" may be an id or traffic. If it names series, set traffic.key_columns. '
                    "Else drop it, or keep it under a name, in a column map (traffic.columns)."
                )
        self._leave_out(ids, "ids", "of ids left out")

    def _leave_out_other_measures(self, keys: Keys) -> None:
        """Keep only the columns of traffic in a long table, or all if none is headed as traffic."""
        traffic = [label for label in self.labels if is_traffic(str(label)) and self.table[label].count()]
        if not traffic:
            traffic = self.labels
        if keys.paired or "value" in map(simplified, traffic):
            traffic = [value_columns.only_value(traffic, self.source)]
        others = [label for label in self.labels if label not in traffic]
        self._leave_out(others, "other measures", "of other measures, or empty, left out")

    def _headings(self, wide: bool) -> dict[Any, Heading]:
        """The heading of each column of values. A map may drop a wide table's column before its cells are read."""
        headings = dict(zip(self.labels, value_columns.read_headings(self.table, self.labels, wide), strict=True))
        dropped = [
            label for label, read in headings.items() if wide and self.column_map.drops(read.name, *read.aliases)
        ]
        self._leave_out(dropped, "dropped", "dropped by the map")
        return {label: headings[label] for label in self.labels}

    def _whole_table(self, keys: Keys, key_names: list[str]) -> Block:
        """A block with every row, and a series for each column of values."""
        options = self.options
        headings = self._headings(wide=not keys.labels)
        values, cell_units = value_columns.read_values(self.table, self.labels)
        units = value_columns.units_beside(self.table, self.labels, options)
        implied = None
        if options.counters and (_all_count_bytes(self.labels) or _all_count_bytes(key_names)):
            implied = "B"
        elif keys.paired and simplified(self.labels[0]) in ("bytes", "octets") and not (values % 1 > 0).any():
            implied = "B/bin"  # Flow records count the whole bytes of a bin.
        speed = self._speed(slice(None))
        series = []
        for label, heading in headings.items():
            if not options.counters:
                check_unit(str(label), heading, units[label] or options.unit, self.source)
            stated = cell_units.get(label) or heading.unit or units[label]
            series.append(new_series(heading.name, stated, implied, options, aliases=heading.aliases, speed_mbps=speed))
        block = Block(
            tuple(series),
            self.times.seconds,
            values,
            uptime=value_columns.counter_uptime(self.table) if options.counters else None,
            end_stamped=options.stamps == "end",
            place=partial(_place, self.places, range(len(values)), self.labels),
        )
        check_values(block)
        return block

    def _by_series(self, whole: Block, keys: Keys, codes: Ints, names: list[str]) -> list[Block]:
        """The rows of a long table as blocks, in which series that share their times stand side by side."""
        if keys.paired and not self.options.counters:
            matrix = _pair_matrix(whole, codes, names, self.source)
            if matrix:
                return [matrix]
        members_by_signature = defaultdict(list)
        signatures = whole.times  # Series share a block if they have the same times, and the same uptimes.
        if whole.uptime is not None:
            signatures = np.column_stack([whole.times, whole.uptime])
        for code, rows in self.table.groupby(codes).indices.items():
            members_by_signature[signatures[rows].tobytes()].append((names[code], rows))
        return [self._side_by_side(whole, members) for members in members_by_signature.values()]

    def _side_by_side(self, whole: Block, members: list[tuple[str, Ints]]) -> Block:
        """A block of some series, given the name and the rows of each. If there are several headings, each is added."""
        groups = [rows for _, rows in members]
        aliases = self.table.attrs.get("aliases", {})
        series = []
        for name, rows in members:
            speed = self._speed(rows)
            for column in whole.series:
                full = f"{name} {column.name}" if len(whole.series) > 1 else name
                others = (*shorter_names(full), *aliases.get(name, ()))
                is_64_bit = column.has_64_bits or has_64_bits(name)
                series.append(Series(full, column.unit, column.stated, speed, others, has_64_bits=is_64_bit))
        table_rows = np.transpose(groups)  # Times x members.
        values = whole.values[table_rows].reshape(-1, len(series))
        where = partial(_place, self.places, groups[0], [])
        return replace(whole.rows(groups[0]), series=tuple(series), values=values, place=where)

    def _speed(self, rows: Ints | slice) -> float | None:
        """The speed that these rows give their port."""
        return None if self.speeds is None else float(np.fmax.reduce(self.speeds[rows]))

    def _with_empty_rows(self, block: Block) -> Block:
        """Decide what rows such as ",,," mean in a table without times.

        They are missing bins if the table is a whole number of days with them and not without. Else they are skipped.
        """
        lines = self.table.index.to_numpy()
        empty = self.table.attrs["empty_lines"]
        length = self.options.bin
        if self.time_labels or not empty or not length:
            return block
        count = len(lines) + len(empty)
        whole_days_with = count * length % DAY_SECONDS == 0
        whole_days_without = len(lines) * length % DAY_SECONDS == 0
        if whole_days_with and not whole_days_without:
            values = np.insert(block.values, np.searchsorted(lines, empty), np.nan, axis=0)
            return Block(block.series, np.arange(count, dtype=float), values)
        inside = [f"{self.source}, line {line}" for line in empty if lines[0] < line < lines[-1]]
        self.findings += finding("empty rows", "empty row", "skipped (write NaN for a missing bin)", inside)
        return block


def _place(places: pd.DataFrame, rows: Ints | range, labels: list[Any], row: int, column: int | None) -> str:
    """Where a cell is in a block that holds these `rows` of a table, and the columns with these `labels`."""
    return place(places, int(rows[row]), None if column is None else labels[column])


def _all_count_bytes(names: list[Any]) -> bool:
    return {amount_in(name) for name in map(str, names) if is_traffic(name)} == {"B"}


def _pair_matrix(whole: Block, codes: Ints, names: list[str], source: str) -> Block | None:
    """A list of pairs of nodes as times x pairs; None if pairs have times of their own, or rows disagree."""
    time_of_row, times = pd.factorize(whole.times, sort=True)
    sampled = codes < _FLOWS_FOR_STEP
    pair_step = short_step(whole.times[sampled], codes[sampled])
    shortest_step = np.diff(times).min(initial=np.inf)
    # Pairs have times of their own if two times are at most half as far apart as one pair's rows usually are.
    if np.isfinite(pair_step) and shortest_step <= pair_step / 2:
        return None
    check_size(len(times), len(names), source)
    values = np.full((len(times), len(names)), LEFT_OUT)
    values[time_of_row, codes] = whole.values[:, 0]
    # If two rows gave one pair and time different values, one has overwritten the other.
    if not np.array_equal(values[time_of_row, codes], whole.values[:, 0], equal_nan=True):
        return None
    series = tuple(Series(name, whole.series[0].unit, whole.series[0].stated) for name in names)
    return Block(series, times, values, end_stamped=whole.end_stamped, sparse=True)
