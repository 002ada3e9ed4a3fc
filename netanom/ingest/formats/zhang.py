"""The weeks of Abilene traffic that Yin Zhang published, as the files X01.gz to X24.gz.

Each is a bare matrix of 2,016 five-minute bins x 720 columns: for each of 144 flows, its measured value and then four
estimates of it. The files state no unit, bin or dates, which are in his read-me alone, so this module supplies them.
A *part* is the samples of one file.
"""

import re
from dataclasses import replace
from datetime import date, datetime, time
from operator import itemgetter
from pathlib import Path

import numpy as np

from netanom.core.units import format_duration
from netanom.files.downloads import dataset
from netanom.ingest.grid import since_epoch
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Finding, Samples, Series, TimeBase, numbered_series

_FLOWS = 144
_ESTIMATES = 4
"""How many estimates follow each measured flow."""
BINS_PER_WEEK = 2016
_BIN_SECONDS = 300


def measured_flows(part: Samples, options: TrafficOptions) -> Samples:
    """One of his weeks without the estimates. Any other part comes back as it is."""
    if not part.is_bare_matrix or len(part.series) != _FLOWS * (1 + _ESTIMATES):
        return part
    block = part.blocks[0]
    like = block.series[0]  # The series whose unit all the flows get.
    if _published_name(part):
        like = Series("", options.unit or "100B/bin")
        block = replace(block, interval=_BIN_SECONDS)
    else:  # Only the number of columns speaks for it.
        phrase = "720 unnamed columns read as Yin Zhang's format, so only every fifth is kept (a header keeps them all)"
        part = replace(part, findings=(*part.findings, Finding("estimated flows", phrase, (part.source,))))
    flows = block.values[:, :: 1 + _ESTIMATES].copy()
    return replace(part, blocks=(replace(block, series=numbered_series(_FLOWS, like), values=flows),))


def published_starts(parts: list[Samples]) -> list[date]:
    """The first day of each part, if they are all different whole weeks of his. Some of those do not adjoin."""
    names = list(map(_published_name, parts))
    shapes = [block.values.shape for part in parts for block in part.blocks]
    if not all(names) or shapes != [(BINS_PER_WEEK, _FLOWS)] * len(parts):
        return []
    days = {file.name: file.start for file in dataset("abilene").files if file.start}
    all_different = len(days.keys() & names) == len(parts)
    if not all_different:
        return []
    return [days[name] for name in names]


def dated_weeks(parts: list[Samples], starts: list[date]) -> list[Samples]:
    """His weeks with times in place of row numbers, in order of time. Where two overlap, the earlier one wins.

    Args:
        parts: The samples of each file.
        starts: The first day of each.
    """
    dated: list[Samples] = []
    for start, part in sorted(zip(starts, parts, strict=True), key=itemgetter(0)):
        block = part.blocks[0]
        times = since_epoch(datetime.combine(start, time())) + _BIN_SECONDS * np.arange(len(block.times))
        overlap = 0  # How many rows the week before has covered.
        if dated:
            previous_end = dated[-1].blocks[0].times[-1]
            overlap = (times <= previous_end).sum()
        findings = part.findings
        if overlap:
            later = Path(part.source).name
            earlier = Path(dated[-1].source).name
            phrase = f"{later} overlaps {earlier} by {format_duration(overlap * _BIN_SECONDS)}, taken from {earlier}"
            findings += (Finding("overlap", phrase),)
        block = replace(block, times=times, interval=_BIN_SECONDS).rows(slice(overlap, None))
        dated.append(replace(part, blocks=(block,), time_base=TimeBase(), findings=findings))
    return dated


def _published_name(part: Samples) -> str:
    """The published name of the part's file, such as "X01.gz" for X01.txt; "" if it is not one of his."""
    match = re.fullmatch(r"(X\d\d)(\.txt)?(\.gz)?", Path(part.source).name)
    return f"{match[1]}.gz" if match and not part.dated else ""
