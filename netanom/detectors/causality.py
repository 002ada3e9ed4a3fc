"""Which other bins a score really reads. A DoS is tried in many bins at once, so the rates depend on it."""

import copy
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.detectors.base import Detector, memory_of
from netanom.detectors.batch import score_present

_NEGLIGIBLE = 1e-3
"""A score that moves by less than this share of the scores' standard deviation has not moved."""


class Faults(NamedTuple):
    """Each is a sentence with the mend, or empty."""

    look_ahead: str
    memory: str


def reach_faults(model: Detector, loads: Floats, bins: slice, factor: float = 4.0) -> Faults:
    """Multiply the loads of some bins by `factor`, and see which other scores of a fitted model move."""
    changed = loads.copy()
    changed[bins] *= factor
    before, after = (_scores(model, given) for given in (loads, changed))
    finite = before[np.isfinite(before)]
    least = _NEGLIGIBLE * finite.std() + 1e-6 * np.abs(finite).max() if len(finite) else 0.0
    moved = ~np.isclose(before, after, rtol=0, atol=least)
    memory, look_ahead, too_far = memory_of(model), "", ""
    if moved[: bins.start].any():
        look_ahead = (
            "a bin's score changes with the bins after it. Use no centred window, and no statistic of all the loads "
            "that are being scored."
        )
    if moved[bins.stop + memory :].any():
        faint = ~np.isclose(before, after, rtol=0, atol=least / 100)[bins.stop :]
        mend = "Cut its window off at a fixed length, and set `memory` to that"
        too_far = (
            f"a score reads further back than the {memory} bins that `memory` declares, so a DoS that is tried in "
            f"many bins at once would hide behind itself. "
            f"{mend if faint[-1] else f'Set memory = {np.flatnonzero(faint)[-1] + 1} in the class'}."
        )
    return Faults(look_ahead, too_far)


def check_causality(model: Detector, loads: Floats) -> None:
    """Refuse a user's fitted detector if its scores on these loads look ahead, or back past its `memory`."""
    if is_built_in(model) or len(loads := loads[present_bins(loads)]) < 8:
        return
    faults = reach_faults(model, loads, slice(len(loads) // 4, 3 * len(loads) // 8))
    # Scores that are random move whatever is changed, and that biases no rate.
    if any(faults) and np.array_equal(_scores(model, loads), _scores(model, loads)):
        raise InputError(f"In {type(model).__name__}, {' And '.join(filter(None, faults))}")


def _scores(model: Detector, loads: Floats) -> Floats:
    """From copies, so that what one call leaves behind cannot reach the next."""
    return score_present(copy.deepcopy(model), loads.copy())
