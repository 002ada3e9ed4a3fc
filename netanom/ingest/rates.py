"""Counters, which are running totals as SNMP gives them, turned into rates.

A rate is a counter's gain between two polls, divided by the time that really passed. A wrap is undone, and a restart or
a misread total leaves the rate unknown. `counter` tells them apart in one series, and other series may confirm a wrap.
"""

from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.words import counted
from netanom.ingest.counter import NEIGHBOURS, Counter, lower_median
from netanom.ingest.grid import LOST_POLL, TimeGrid
from netanom.ingest.samples import Block, Finding, finding
from netanom.ingest.spans import CoveredPeriods

_SURGE_MISMATCH = 0.25
"""Two series show the same surge if their rises differ by less than this share."""
_USUAL_PER_SURGE = 3
"""A rise counts as a surge if it is over the series' usual rate divided by this."""


class _Break(NamedTuple):
    """A step in which a counter fell or leapt, so that its rate is unknown so far."""

    column: int
    row: int
    as_wrap: float
    """Its rate if it is a wrap; NaN for a certain restart."""


def counter_rates(
    blocks: list[Block], spans: list[CoveredPeriods], speeds: Floats, grid: TimeGrid, source: str, lenient: bool
) -> tuple[list[Floats], list[Finding]]:
    """The rates between each poll and the next.

    Args:
        blocks: Running totals, in order of time.
        spans: For each block, the steps between its rows.
        speeds: The speed in Mbit/s of each series' port, block by block; NaN where it is unknown.
        grid: The bins, for findings and for how far apart polls may be.
        source: The source's name, for messages.
        lenient: Whether a counter that cannot be read is a finding. It is an error otherwise, or if none can be read.

    Returns:
        For each block, (rows - 1) x series in Mbit/s, NaN where the rate is unknown; and findings.
    """
    all_rates = []
    wraps = 0
    resets = []
    unreadable = []
    each_speed = iter(speeds)  # Each block takes as many as it has series.
    for block, periods in zip(blocks, spans, strict=True):
        rates = np.full((len(block.series), len(periods.seconds)), np.nan)
        max_step_seconds = LOST_POLL * periods.seconds.clip(grid.bin_seconds)
        breaks = []
        for column, (series, speed) in enumerate(zip(block.series, each_speed, strict=False)):
            polls = _good_polls(block.values[:, column])
            if len(polls) < 2:
                continue
            counter = Counter(series, block.times[polls], block.values[polls, column])
            restarted = counter.false_gains(speed)
            if block.uptime is not None:
                restarted |= np.diff(block.uptime[polls]) < 0
            # A step's rate is sound if no poll was lost in it, and the counter neither restarted nor fell unexplained.
            timely = counter.seconds < max_step_seconds[polls[:-1]]
            falls = counter.unexplained_falls()
            sound = timely & ~restarted & ~falls
            fault = counter.fault(falls, sound, speed)
            if fault:
                unreadable.append(f'{source}, column "{series.name}" {fault}')
                continue
            # A gain counts for every row of the block since the counter's last good poll.
            sound_rates = np.where(sound, counter.mbps, np.nan)
            rows_per_step = np.diff(polls)
            rates[column, polls[0] : polls[-1]] = np.repeat(sound_rates, rows_per_step)
            wraps += int((counter.fell & sound).sum())
            as_wraps = np.where(restarted, np.nan, counter.mbps)
            for step in np.flatnonzero(timely & ~sound):
                breaks.append(_Break(column, polls[step], as_wraps[step]))

        wraps += _restore_confirmed_wraps(rates, breaks)
        for column, row, _ in breaks:
            if np.isnan(rates[column, row]):  # No other series confirmed it, so it is a reset.
                nearest_bin = round(float(grid.position(block.times[row])))
                resets.append(f"{block.series[column].name} at {grid.label(nearest_bin)}")
        all_rates.append(rates.T)

    if unreadable and (not lenient or len(unreadable) == len(speeds)):
        raise InputError(unreadable[0])
    findings = finding("resets", "counter reset", "", resets)
    findings += finding("unreadable", "counter", "that cannot be read", unreadable)
    if wraps:
        findings.append(Finding("wraps", f"{counted(wraps, 'counter wrap')} undone"))
    return all_rates, findings


def _restore_confirmed_wraps(rates: Floats, breaks: list[_Break]) -> int:
    """Write into `rates` (series x steps) the breaks that another series shows to be wraps, and count them."""
    confirmed = [fall for fall in breaks if _surges_elsewhere(rates, *fall)]
    for column, row, as_wrap in confirmed:
        rates[column, row] = as_wrap
    return len(confirmed)


def _surges_elsewhere(rates: Floats, column: int, row: int, as_wrap: float) -> bool:
    """Whether another of the series x steps of `rates` rises by as much as a doubtful fall would if it were a wrap.

    A spike that wraps one counter also crosses other links, and a restart does not.
    """
    usual = lower_median(rates[:, max(row - NEIGHBOURS, 0) : row + NEIGHBOURS + 1])
    surges = rates[:, row] - usual
    surge = as_wrap - usual[column]
    same_size = np.abs(surges - surge) < _SURGE_MISMATCH * surge
    stands_out = surges > usual / _USUAL_PER_SURGE
    return bool((same_size & stands_out).any())


def _good_polls(totals: Floats) -> Ints:
    """The rows with a total. A total of zero after others is a poll that failed."""
    leading_zeros = (totals == 0) & (np.fmax.accumulate(totals) == 0)
    return np.flatnonzero((totals > 0) | leading_zeros)
