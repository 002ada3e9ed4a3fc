"""The weeks of Abilene traffic that Yin Zhang published, as the files X01.gz to X24.gz.

Each is a bare matrix of 2,016 five-minute bins x 720 columns: for each of 144 flows, its measured value and then four
estimates of it. The files state no unit, bin or dates, which are in his read-me alone, so this module supplies them.
A *part* is the samples of one file.
"""

import re
from dataclasses import replace
from datetime import date
from pathlib import Path

from netanom.files.downloads import dataset
from netanom.ingest.options import TrafficOptions
from netanom.ingest.samples import Block, Samples, Series, numbered_series

_FLOWS = 144
_ESTIMATES = 4
"""How many estimates follow each measured flow."""
_WEEK_OF_BINS = 2016


def measured_flows(part: Samples, options: TrafficOptions) -> Samples:
    """One of his weeks without the estimates. Any other part comes back as it is."""
    series = part.series
    if not part.is_bare_matrix or len(series) != _FLOWS * (1 + _ESTIMATES):
        return part
    block = part.blocks[0]
    like = series[0]  # The series whose unit all the flows get.
    interval = block.interval
    if _published_name(part):
        like = Series("", options.unit or "100B/bin")
        interval = 300
    flows = block.values[:, :: 1 + _ESTIMATES].copy()
    return replace(part, blocks=(Block(numbered_series(_FLOWS, like), block.times, flows, interval=interval),))


def published_starts(parts: list[Samples]) -> list[date]:
    """The first day of each part, if they are all whole weeks of his. Some of those do not adjoin."""
    if not all(_published_name(part) and len(part.blocks) == 1 for part in parts):
        return []
    days = {file.name: file.start for file in dataset("abilene").files if file.start}
    names = [_published_name(part) for part in parts if part.blocks[0].values.shape == (_WEEK_OF_BINS, _FLOWS)]
    return [days[name] for name in names] if len(days.keys() & names) == len(parts) else []


def _published_name(part: Samples) -> str:
    """The published name of the part's file, such as "X01.gz" for X01.txt; "" if it is not one of his."""
    match = re.fullmatch(r"(X\d\d)(\.txt)?(\.gz)?", Path(part.source).name)
    return f"{match[1]}.gz" if match and not part.dated else ""
