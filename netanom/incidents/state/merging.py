"""Putting a call's incoming bins among the stored ones. Where both have a value, the incoming one is a correction."""

from dataclasses import replace

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError, listing
from netanom.core.units import format_duration
from netanom.core.words import counted
from netanom.incidents.measurements import Measurements

AGREEMENT = 0.02
"""Two values for one series and bin agree to within this share, since exports round differently."""
MAX_CONTRADICTING_BINS = 3
"""Traffic is refused if it contradicts more bins than this, and most of the values that it shares with the watch."""


def merge_bins(
    stored: Measurements, incoming: Measurements, revised_from: int, sparse: bool
) -> tuple[Measurements, int, list[str]]:
    """Write incoming values into the stored traffic.

    Args:
        stored: The traffic so far.
        incoming: The bins that the kept samples and the new ones make.
        revised_from: The first bin that new samples touch. Before it, stored values stand.
        sparse: Whether the traffic is a list of flow records, in which a flow that is not mentioned is zero.

    Returns:
        The merged traffic, the first bin that changed, and notes on new series and on corrected values.
    """
    incoming = incoming.between(stored.first_bin, incoming.stop_bin)
    if not len(incoming.values):
        return stored, stored.stop_bin, []
    traffic = _widened(stored, incoming, sparse)
    notes = []
    new_names = traffic.names[len(stored.names) :]
    if len(stored.values) and new_names and not sparse:
        notes.append(f"New series: {listing(new_names)}. Each is watched from its second day.")

    # `old` and `new` both cover the incoming bins, in the columns of the merged traffic.
    column_of = {name: column for column, name in enumerate(traffic.names)}
    columns = np.array([column_of[name] for name in incoming.names])
    old = traffic.between(incoming.first_bin, incoming.stop_bin).values  # A view: writing to it changes `traffic`.
    new = np.full(old.shape, np.nan, np.float32)
    if sparse:
        measured = incoming.bins_with_values - incoming.first_bin
        new[measured] = np.nan_to_num(old[measured])
    new[:, columns] = incoming.values

    compared = _comparable_cells(old, new, first_row=max(revised_from - incoming.first_bin, 0))
    corrected = compared & ~np.isclose(old, new, rtol=AGREEMENT, atol=0)
    notes += _check_corrections(incoming, corrected, compared)

    added = np.isnan(old) & ~np.isnan(new)
    changed = corrected | added
    old[changed] = new[changed]
    traffic.capacity_mbps[columns] = incoming.capacity_mbps
    changed_bins = incoming.first_bin + np.flatnonzero(changed.any(axis=1))
    return traffic, int(changed_bins.min(initial=stored.stop_bin)), notes


def _widened(stored: Measurements, incoming: Measurements, sparse: bool) -> Measurements:
    """A copy of the stored traffic, with room for the incoming bins and series."""
    names = tuple(dict.fromkeys(stored.names + incoming.names))
    stop_bin = max(stored.stop_bin, incoming.stop_bin)
    stored_count = len(stored.names)
    values = np.full((stop_bin - stored.first_bin, len(names)), np.nan, np.float32)
    values[: len(stored.values), :stored_count] = stored.values
    if sparse:  # A new flow had no records before, so it was zero.
        values[stored.bins_with_values - stored.first_bin, stored_count:] = 0
    capacity = np.r_[stored.capacity_mbps, np.full(len(names) - stored_count, np.nan)]
    return replace(stored, values=values, names=names, capacity_mbps=capacity)


def _comparable_cells(old: Floats, new: Floats, first_row: int) -> Bools:
    """Bins x series: where both have a value, from `first_row` on, and the new one can be trusted over the old."""
    has_new = ~np.isnan(new)
    comparable = ~np.isnan(old) & has_new
    comparable[:first_row] = False
    # A series' first incoming bin may rest on only some of that bin's samples.
    first_rows = has_new.argmax(axis=0)
    comparable[first_rows, np.arange(new.shape[1])] = False
    return comparable


def _check_corrections(incoming: Measurements, corrected: Bools, compared: Bools) -> list[str]:
    """A note on the corrected values, if there are a few. Many mean a wrong unit or clock, and are refused."""
    rows = np.flatnonzero(corrected.any(axis=1))
    if not len(rows):
        return []
    start = incoming.calendar.label(incoming.first_bin + rows[0])
    if len(rows) > MAX_CONTRADICTING_BINS and corrected.sum() > compared.sum() / 2:
        span = format_duration(len(rows) * incoming.calendar.bin_seconds)
        raise InputError(
            f"From {start}, {span} of this traffic differ from what the watch has for the same times. Check its "
            f"unit and its clock. If the clocks went back then, times need a UTC offset or traffic.timezone."
        )
    return [f"{counted(len(rows), 'bin')} from {start} came again with other values, which now count."]
