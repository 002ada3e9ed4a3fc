"""Checks on binned traffic that tell the user what is odd in it, as a list of `Finding`. Nothing here changes it.

The thresholds are round numbers that are meant to catch gross faults only. Finding anomalies is the job of `detect`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.units import DAY_SECONDS, HOUR_SECONDS, format_duration, format_rate
from netanom.core.words import counted
from netanom.ingest.gaps import runs
from netanom.ingest.grid import TimeGrid, may_change_clocks
from netanom.ingest.routing_checks import blind_spots, path_misfit
from netanom.ingest.samples import Finding, Kind, finding
from netanom.network.ends import Ends

if TYPE_CHECKING:
    from netanom.network.routing import Routing

_OUTAGE_SHARE = 0.1
"""The network is out when it carries less than this share of its usual total."""
_ABSURD_FACTOR = 10
"""A spike is absurd at this many times its column's usual value, if it also outweighs the rest of the network."""
_SAMPLED_BINS = 256
"""About how many bins show what is usual."""
_MIN_COPY_SECONDS = DAY_SECONDS / 4
_MIN_COPY_BINS = 4
"""A stretch that repeats earlier bins counts as a copy if it reaches both of these lengths."""
_MAX_HASHED_BINS = 72
"""The longest window of bins that is hashed in the search for copies."""
_TOLERATED_SILENCES = 3
_BINS_PER_SILENCE = 500
"""A series is merely quiet if it falls to 0 more often than so many times, plus once in so many bins."""
_MINOR_FACTOR = 10
"""A series is minor if the average series carries over this many times as much. One bin of 0 is then no outage."""


def examine(
    values: Floats, columns: tuple[str, ...], kind: Kind | None, routing: Routing | None, grid: TimeGrid
) -> list[Finding]:
    """Gaps, copied days, outages, dead links, absurd spikes, and loads that do not suit the network.

    Args:
        values: Bins x columns in Mbit/s. A missing bin is a whole row of NaN.
        columns: Their names.
        kind: What they are, if that is known.
        routing: The network, cut down to the measured links, if there is one.
        grid: The bins.
    """
    totals = values @ np.ones(values.shape[1])
    missing = np.isnan(totals)
    means = values.mean(axis=0, where=~missing[:, None])
    findings = [
        _gaps(missing, grid),
        _copies(values, totals, grid),
        *_outages(values, columns, kind, totals, grid),
        *_dead_or_overloaded_links(means, columns, kind, routing),
        _spikes(values, columns, kind, totals, grid),
    ]
    if kind == "links" and routing is not None:
        findings += path_misfit(routing, means) + blind_spots(routing)
    return [found for found in findings if found.cases]


def _describe_run(start: int, length: int, grid: TimeGrid) -> str:
    """A run of bins in words: how long it lasts, and from when."""
    seconds = length * grid.bin_seconds
    if seconds > DAY_SECONDS and seconds % DAY_SECONDS:
        duration = f"{seconds / DAY_SECONDS:.1f}d"
    else:
        duration = format_duration(seconds)
    return f"{duration} from {grid.label(start)}"


def _gaps(missing: Bools, grid: TimeGrid) -> Finding:
    """The runs of missing bins. In local times without a zone, a gap of one hour may be the start of summer time."""
    stretches = runs(missing)
    phrase = f"{counted(missing.sum(), 'missing bin')} in {counted(len(stretches), 'gap')}"
    hour_gaps = [start for start, length in stretches if 0 <= length - HOUR_SECONDS / grid.bin_seconds <= 1]
    lacks_zone = grid.dated and grid.offset is None
    if lacks_zone and any(may_change_clocks(grid.from_bin(start).origin) for start in hour_gaps):
        phrase += " (a change of clock? set traffic.timezone)"
    return Finding("gaps", phrase, tuple(_describe_run(start, length, grid) for start, length in stretches))


def _copies(values: Floats, totals: Floats, grid: TimeGrid) -> Finding:
    """Stretches of six hours or more that repeat earlier bins exactly, and in the same order."""
    shortest = max(_MIN_COPY_BINS, math.ceil(_MIN_COPY_SECONDS / grid.bin_seconds))
    window = min(shortest, _MAX_HASHED_BINS)
    if len(values) <= shortest:
        return Finding("copies", "")
    lags = _window_lags(values, window)
    # A bin is copied if it lies in any window that appeared before.
    copied = np.convolve(lags > 0, np.ones(window)) > 0

    cases = []
    bins = 0
    for start, length in runs(copied & (totals > 0)):
        if length >= shortest:
            lag = lags[min(start, len(lags) - 1)]
            if lag == 1:
                how = "stays the same"
            else:
                how = f"repeats the traffic of {format_duration(lag * grid.bin_seconds)} before"
            cases.append(f"{_describe_run(start, length, grid)} {how}")
            bins += length
    days = round(bins * grid.bin_seconds / DAY_SECONDS, 1)
    noun = "day" if days == 1 else "days"
    return Finding("copies", f"{days:g} copied {noun}", tuple(cases))


def _window_lags(values: Floats, window: int) -> Ints:
    """For each run of `window` bins, how many bins earlier the same values first appeared; 0 if they are new."""
    # A bin's checksum is a weighted sum. Unlike BLAS, einsum adds up every row alike, so equal rows get equal ones.
    weights = np.sqrt(np.arange(2, values.shape[1] + 2))
    checksums = np.einsum("ij,j->i", values, weights)
    # Coarse values recur by chance, so whole windows of bins are compared, each by a hash of its checksums.
    odd_factors = np.random.default_rng(0).integers(2**63, size=window, dtype=np.uint64) | np.uint64(1)
    hashes = np.convolve(checksums.view(np.uint64), odd_factors, "valid")
    _, first_window_of_hash, hash_of_window = np.unique(hashes, return_index=True, return_inverse=True)
    return np.arange(len(hashes)) - first_window_of_hash[hash_of_window]


def _outages(
    values: Floats, names: tuple[str, ...], kind: Kind | None, totals: Floats, grid: TimeGrid
) -> list[Finding]:
    """Stretches in which the network nearly stops, or a node or link that is otherwise busy carries nothing."""
    usual = np.nanmedian(totals)
    down = totals < _OUTAGE_SHARE * usual
    cases = [(start, f"{_describe_run(start, length, grid)}: the whole network") for start, length in runs(down)]
    verb = "carries"
    if kind == "flows":
        values, names = _by_origin(values, names)
        verb = "sends"
    silent = (values == 0) & ~down[:, None]
    counts = silent.sum(axis=0)
    working_bins = (~np.isnan(totals) & ~down).sum()
    for column in np.flatnonzero((counts > 0) & (counts < working_bins)):
        stretches = runs(silent[:, column])
        if len(stretches) > _TOLERATED_SILENCES + len(totals) / _BINS_PER_SILENCE:
            continue
        is_minor = np.nanmean(values[:, column]) < usual / values.shape[1] / _MINOR_FACTOR
        for start, length in stretches:
            if length > 1 or not is_minor:
                cases.append((start, f"{_describe_run(start, length, grid)}: {names[column]} {verb} nothing"))
    return finding("outages", "outage", "", [case for _, case in sorted(cases)])


def _by_origin(flows: Floats, names: tuple[str, ...]) -> tuple[Floats, tuple[str, ...]]:
    """What each node sends, where flows are in the order of their origins; else no columns."""
    nodes = math.isqrt(len(names))
    origins = []
    for column, name in enumerate(names):
        ends = Ends.parse(name)
        origins.append(ends.source if ends else f"node {column // nodes + 1}")
    starts = [column for column, origin in enumerate(origins) if not column or origin != origins[column - 1]]
    one_flow_each = len(starts) == len(origins)
    origins_interleave = len(starts) > len(set(origins))
    if one_flow_each or origins_interleave:
        return flows[:, :0], ()
    return np.add.reduceat(flows, starts, axis=1), tuple(origins[column] for column in starts)


def _dead_or_overloaded_links(
    means: Floats, names: tuple[str, ...], kind: Kind | None, routing: Routing | None
) -> list[Finding]:
    """Links that carry nothing, or more than they can."""
    if kind == "flows":
        if routing is None:
            return []
        means = routing.matrix @ means
        names = routing.links
    dead = [names[link] for link in np.flatnonzero(means == 0)]
    findings = finding("dead links", "dead link" if kind else "dead column", "", dead)
    if routing is not None:
        over = np.flatnonzero(means > routing.capacity)
        cases = [f"{names[link]}: {format_rate(means[link])} of {format_rate(routing.capacity[link])}" for link in over]
        findings += finding("over capacity", "link", "over capacity on average (is the unit right?)", cases)
    return findings


def _spikes(values: Floats, names: tuple[str, ...], kind: Kind | None, totals: Floats, grid: TimeGrid) -> Finding:
    """Bins in which the total is ten times its median, or one column is, and outweighs the rest."""
    usual = np.nanmedian(totals)
    if not usual:
        return Finding("spikes", "")
    # One flow is set against all flows. One link sees only part of the traffic, so it is set against ten average links.
    min_peak = usual
    if kind != "flows":
        min_peak = min(usual, _ABSURD_FACTOR * usual / len(names))
    present = np.flatnonzero(~np.isnan(totals))
    sampled = present[:: 1 + len(present) // _SAMPLED_BINS]
    medians = np.median(values[sampled], axis=0)
    peak_columns = values.argmax(axis=1)
    peaks = values.max(axis=1)
    absurd_total = totals > _ABSURD_FACTOR * usual
    absurd_column = peaks > np.maximum(min_peak, _ABSURD_FACTOR * medians[peak_columns])
    absurd = absurd_total | absurd_column

    cases = []
    for start, length in runs(absurd):
        row = start + peaks[start : start + length].argmax()
        cases.append(
            f"{_describe_run(start, length, grid)}: {names[peak_columns[row]]} reaches {format_rate(peaks[row])}, "
            f"and the total {totals[row] / usual:,.1f} times its median"
        )
    highest = format_rate(peaks[absurd].max(initial=0))
    return Finding("spikes", f"{counted(len(cases), 'absurd spike')} (up to {highest})", tuple(cases))
