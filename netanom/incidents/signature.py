"""Measuring an event's `Signature`, the change that it made in every series. `naming` fits a cause to that."""

from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.incidents.averages import column_means, column_medians
from netanom.incidents.deviations import Deviations
from netanom.incidents.episodes import find_episode
from netanom.incidents.measurements import SeriesLayout
from netanom.incidents.usual_range import SILENT

BACKGROUND_BINS = 6
"""The bins on each side of an event that show what else was going on."""
MIN_MEDIAN_BINS = 3
"""A shorter event is measured by a mean."""
SAMPLED_BINS = 200
"""About this many bins of a long event are enough for a median."""
MIN_CONTRAST = 0.1
"""The background is not subtracted from an event that stands out from it by less than this share of its size."""
MIN_FULL_SHARE = 0.95
MAX_FULL_SHARE = 1.1
"""A link is full between these shares of its capacity. Far above it, the stated capacity is wrong."""


class Signature(NamedTuple):
    """What all series did at the height of an event. Arrays have an entry for each series."""

    trigger: int
    """The series whose change is being explained."""
    changes: Floats
    """In Mbit/s, and NaN for a series without values."""
    limits: Floats
    """The rise in Mbit/s at which a series leaves its usual range."""
    silent: Bools
    """Whether a series has fallen to almost nothing."""
    full: Bools
    """Whether a series has reached its capacity."""


def measure_signature(
    row: int, trigger: int, residuals: Floats, deviations: Deviations, layout: SeriesLayout
) -> Signature:
    """Measure each series' change during the event that a cell belongs to.

    Args:
        row: The cell's row.
        trigger: The cell's column.
        residuals: Bins x series, in Mbit/s: the changes that no incident has explained.
        deviations: The series and their usual range.
        layout: Where the series lie in the network.
    """
    limits = deviations.limits[row].astype(float)
    if layout.kind == "series":  # There is nothing to name, so the other series do not matter.
        none_full = np.zeros(len(limits), dtype=bool)
        return Signature(trigger, residuals[row], limits, deviations.silent[row], none_full)

    # The event's core is the run of bins in which the trigger keeps over half of this change.
    change = residuals[row, trigger]
    core = find_episode(row, len(residuals), lambda rows: residuals[rows, trigger] / change - 0.5, pause=1).rows
    changes = _changes_over_background(residuals, core)
    if not changes[trigger] / change > MIN_CONTRAST:
        changes = residuals[row].astype(float)
    # Averaging and the background have lowered all changes alike. Scale them to the trigger's mean in the core.
    changes *= np.nanmean(residuals[core, trigger]) / changes[trigger]

    loads = deviations.loads[core]
    silent_on_average = column_means(loads) <= SILENT * column_means(deviations.usual[core])
    silent = silent_on_average & deviations.silent[core].any(axis=0)
    silent[trigger] = deviations.silent[row, trigger]
    return Signature(trigger, changes, limits, silent, is_full(loads, layout.capacity_mbps))


def _changes_over_background(residuals: Floats, core: slice) -> Floats:
    """Each series' change in the rows of an event's core, less its median change in the rows around them."""
    # A router that is polled at another offset shows part of the event a bin earlier or later.
    start = max(core.start - 1, 0)
    stop = core.stop + 1
    core_bins = core.stop - core.start
    if core_bins < MIN_MEDIAN_BINS:  # Those two bins can hold most of a short event.
        during = column_means(residuals[start:stop])
    else:  # A median ignores other events.
        step = 1 + core_bins // SAMPLED_BINS
        during = column_medians(residuals[core][::step])

    before = residuals[max(start - BACKGROUND_BINS, 0) : start]
    after = residuals[stop : stop + BACKGROUND_BINS]
    background = column_medians(np.vstack([before, after]))
    return during - np.nan_to_num(background)


def is_full(loads: Floats, capacity: Floats) -> Bools:
    """For each series of bins x series, whether its highest load is its capacity."""
    peaks = np.fmax.reduce(loads, axis=0)
    return (peaks >= MIN_FULL_SHARE * capacity) & (peaks <= MAX_FULL_SHARE * capacity)
