"""Yin Zhang's Abilene weeks, X01.gz to X24.gz, whose unit, bin and dates are in his read-me alone."""

import re
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path

from netanom.ingest.raw_table import RawTable

_COLUMNS, _BINS, _UNIT = 5 * 144, 2016, "100B/bin"


def measured_flows(part: RawTable) -> RawTable:
    """His files follow each measured flow with four estimates of it. Any other part comes back as it is."""
    if part.columns is not None or part.times is not None or part.values.shape[1] != _COLUMNS:
        return part
    cell = part.place
    measured = replace(
        part, values=part.values[:, ::5].copy(), units=part.units[::5], place=lambda row, at: cell(row, at and 5 * at)
    )
    return replace(measured, default_unit=_UNIT, bin_seconds=300) if _published_name(part) else measured


def published_starts(parts: list[RawTable]) -> list[datetime]:
    """The first day of each part, if they are all whole weeks of his. Some of those do not adjoin."""
    if not all(part.default_unit == _UNIT and len(part.values) == _BINS for part in parts):
        return []
    from netanom.files.downloads import dataset

    days = {file.name: file.start for file in dataset("abilene").files}
    starts = [datetime.combine(day, time()) for part in parts if (day := days.get(_published_name(part)))]
    return starts if len(set(starts)) == len(parts) else []


def _published_name(part: RawTable) -> str:
    match = re.fullmatch(r"(X\d\d)(\.txt)?(\.gz)?", Path(part.name).name)
    return f"{match[1]}.gz" if match else ""
