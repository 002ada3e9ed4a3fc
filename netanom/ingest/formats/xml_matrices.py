"""Series of XML files, in which each file is the traffic matrix of one bin.

SNDlib and TOTEM publish measured backbone traffic like this. A *demand* is one entry of a matrix: the traffic of the
flow from a source node to a target node.
"""

import re
from collections import defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.units import parse_duration
from netanom.files.tables.numerals import is_number
from netanom.files.xml import parse_xml
from netanom.ingest.formats.headings import as_unit, new_series
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Samples, check_size, check_values, finding
from netanom.ingest.times import parse_times, time_in_name
from netanom.ingest.zones import in_zone
from netanom.network.ends import Ends

_MINUTE_SECONDS = 60
_USUAL_POLL_SECONDS = 300
"""A duration that is a multiple of this is more likely in seconds than in minutes."""


class _Matrix(NamedTuple):
    """One file's demands, each with the column that its pair of nodes has in the whole series."""

    time: str
    file: str
    columns: Ints
    demands: Floats


class MatrixSeries:
    """Collects matrices file by file, so that only their numbers stay in memory."""

    def __init__(self) -> None:
        self._matrices: dict[tuple[str, str], list[_Matrix]] = defaultdict(list)
        """By the unit and the length of bin that they state."""
        self._columns: dict[tuple[str, str], int] = {}
        """The column of each (source, target) that any file has named so far."""

    def add(self, name: str, data: bytes) -> None:
        """Read one file."""
        metadata, demands = _read(parse_xml(data, name), name)
        columns = []
        values = []
        for source, target, value in demands:
            try:
                # Without a source or a target, `float` gets None or "", and fails as it does for a bad value.
                values.append(float(source and target and value))
            except (TypeError, ValueError):
                raise InputError(
                    f'{name}: the demand from "{source}" to "{target}" has the value "{value}". '
                    "Give each demand a source, a target and a number."
                ) from None
            columns.append(self._columns.setdefault((source, target), len(self._columns)))
        time = metadata.get("time") or metadata.get("date") or time_in_name(name)
        if time is None:
            raise InputError(
                f"{name} is one demand matrix with no time, not a series of traffic. "
                "Give it as network.topology, and it seeds synthetic weeks."
            )
        length = metadata.get("granularity") or metadata.get("duration", "")
        matrix = _Matrix(time, name, np.array(columns, np.int32), np.array(values))
        self._matrices[metadata.get("unit", ""), length].append(matrix)

    def samples(self, options: TrafficOptions) -> list[Samples]:
        """One part for each unit and bin length. A pair that a file leaves out is zero; an empty file is missing."""
        return [
            self._part(sorted(matrices, key=lambda matrix: matrix.time), unit, length, options)
            for (unit, length), matrices in self._matrices.items()
        ]

    def _part(self, matrices: list[_Matrix], unit: str, length: str, options: TrafficOptions) -> Samples:
        """The samples of matrices that are in order of time, and state the same `unit` and `length` of bin."""
        files = [matrix.file for matrix in matrices]
        source = files[0]
        if len(files) > 1:
            source += f" (and {len(files) - 1:,} more)"
        if not self._columns:
            raise InputError(f"{source} holds no demands, so it is a missing bin. Give it with the rest of its series.")
        if unit and not as_unit(unit) and not options.unit:
            raise InputError(f'{files[0]}: the unit "{unit}" is unknown. Set traffic.unit (--unit).')
        check_size(len(files), len(self._columns), source)
        values = np.full((len(files), len(self._columns)), np.nan)
        for row, matrix in enumerate(matrices):
            if len(matrix.demands):
                values[row] = np.bincount(matrix.columns, weights=matrix.demands, minlength=len(self._columns))

        times = parse_times(pd.Series([matrix.time for matrix in matrices]), options, files.__getitem__)
        times = in_zone(times, options.timezone, files.__getitem__)
        names = [Ends(origin.strip(), target.strip()).name for origin, target in self._columns]

        def place(row: int, column: int | None) -> str:
            if column is None:
                return files[row]
            return f"{files[row]}, the demand {names[column]}"

        block = Block(
            tuple(new_series(name, as_unit(unit), None, options) for name in names),
            times.seconds,
            values,
            interval=_bin_seconds(length, times.seconds, options.bin, files[0]),
            end_stamped=options.stamps == "end",
            sparse=True,
            place=place,
        )
        check_values(block)
        empty_files = [matrix.file for matrix in matrices if not len(matrix.demands)]
        empty = finding("empty files", "file", "with no demands", empty_files)
        return Samples(source, (block,), times.base, kind="flows", pairs=True, findings=tuple(empty))


def _read(root: Element, name: str) -> tuple[dict[str, str], list[tuple]]:
    """What a file says of itself, and its demands as (source, target, value), all as text."""
    metadata = {child.tag: (child.text or "").strip() for child in [*root.iterfind("meta/*"), *root.iterfind("info/*")]}
    if root.tag == "network":
        demands = root.iter("demand")
        return metadata, [
            (demand.findtext("source"), demand.findtext("target"), demand.findtext("demandValue")) for demand in demands
        ]
    if root.tag != "TrafficMatrixFile":
        raise InputError(
            f"{name} is XML with the root <{root.tag}>, not an SNDlib or TOTEM traffic matrix. "
            "If it is the network, give it as the topology."
        )
    for unit in root.iterfind("info//unit[@type='bandwidth']"):
        metadata["unit"] = unit.get("value", "")
    return metadata, [(src.get("id"), dst.get("id"), dst.text) for src in root.iter("src") for dst in src.iter("dst")]


def _bin_seconds(length: str, times: Floats, given: float | None, file: str) -> float | None:
    """The seconds that one matrix covers, from the `length` that its file states; None if it states none.

    SNDlib's length has a unit. TOTEM's is a bare number of minutes, but GEANT's files give seconds. So a bare number is
    compared with the step between the `times`, and with the bin that the user has `given`.
    """
    if not length:
        return None
    if not is_number(length, "."):
        try:
            return parse_duration(re.sub(r"^(?=[a-z])", "1", length))  # "day" becomes "1day".
        except InputError:
            raise InputError(f'{file} covers "{length}". Give a series with bins of a week or less.') from None
    count = float(length)
    step = np.diff(np.unique(times)).min(initial=np.inf)
    if_minutes = _MINUTE_SECONDS * count
    if if_minutes in (step, given):
        return if_minutes
    if if_minutes > step or count == given or count % _USUAL_POLL_SECONDS == 0:
        return count
    return if_minutes
