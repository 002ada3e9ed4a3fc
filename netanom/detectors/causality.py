"""Which other bins a score really reads. A flood is tried in many bins at once, so the rates depend on it."""

from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.detectors.base import Detector, copy_detector, is_online, memory_of
from netanom.detectors.batch import score_present

_NEGLIGIBLE = 1e-3
"""A score that moves by less than this share of the scores' standard deviation has not moved."""


class Faults(NamedTuple):
    """Each is a sentence that says what is wrong and how to fix it, or is empty."""

    look_ahead: str
    memory: str


def causality_faults(model: Detector, loads: Floats, times: Floats, bins: slice, factor: float = 4.0) -> Faults:
    """Multiply the loads of some bins by `factor`, and see which other scores of a fitted model move."""
    changed = loads.copy()
    changed[bins] *= factor
    before, again, after = (
        score_present(copy_detector(model), given.copy(), times) for given in (loads, loads, changed)
    )
    finite = np.isfinite(before) & np.isfinite(again)
    least = noise = 0.0
    if finite.any():  # Scores that are partly random move whatever is changed, and that biases no rate.
        noise = np.abs(before[finite] - again[finite]).max()
        least = _NEGLIGIBLE * before[finite].std() + 1e-6 * np.abs(before[finite]).max() + 3 * noise
    moved = ~np.isclose(before, after, rtol=0, atol=least)
    memory, look_ahead, too_far = memory_of(model), "", ""
    if moved[: bins.start].any():
        look_ahead = (
            "a bin's score changes with the bins after it. Use no centred window, and no statistic of all the loads "
            "that are being scored."
        )
    if is_online(model):
        running, cut = copy_detector(model), max(1, bins.start)
        pieces = [score_present(running, changed[part].copy(), times[part]) for part in (np.s_[:cut], np.s_[cut:])]
        if not np.allclose(np.concatenate(pieces), after, rtol=0, atol=least):
            too_far = "scores change when the same bins come in two calls. Keep the state in attributes between calls."
    elif moved[bins.stop + memory :].any():
        faint = ~np.isclose(before, after, rtol=0, atol=max(least / 100, 3 * noise))[bins.stop :]
        fix = "Set online = True in the class, or cut its window off at a fixed length and set `memory` to that"
        too_far = (
            f"a score reads further back than the {memory} bins that `memory` declares, so a DoS that is tried in "
            f"many bins at once would hide behind itself. "
            f"{fix if faint[-1] else f'Set memory = {np.flatnonzero(faint)[-1] + 1} in the class'}."
        )
    return Faults(look_ahead, too_far)


def check_causality(model: Detector, loads: Floats, times: Floats | None = None) -> None:
    """Refuse a user's fitted detector if its scores on these loads look ahead, or back past its `memory`."""
    present = present_bins(loads)
    if is_built_in(model) or (count := int(present.sum())) < 8:
        return
    times = 300.0 * np.arange(len(loads)) if times is None else times
    if any(faults := causality_faults(model, loads[present], times[present], slice(count // 4, 3 * count // 8))):
        raise InputError(f"In {type(model).__name__}, {' And '.join(filter(None, faults))}")
