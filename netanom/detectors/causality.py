"""Checks which other bins a detector's score really reads.

A flood is tried in many bins at once. That gives wrong rates for a detector that looks ahead, or further back than
its `memory` declares.

So a user's detector is tested first: the loads of a few bins in the middle are multiplied, and the bins are scored
again. No earlier score may move, and no later one beyond the `memory` bins that follow.
"""

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import is_built_in
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch import score_present
from netanom.detectors.target_batch import DEFAULT_BIN_SECONDS

NEGLIGIBLE_SHARE = 1e-3
"""A score that moves by less than this share of the scores' standard deviation has not moved."""
ROUNDING_SHARE = 1e-6
"""Single precision moves a score by less than this share of the largest one."""
MIN_BINS = 8
"""With fewer bins than this, there are none to change between earlier and later ones."""


class Faults(NamedTuple):
    """Each is a sentence that says what is wrong and how to fix it, or is empty."""

    look_ahead: str
    memory: str


def check_causality(model: Detector, loads: Floats, times: Floats | None = None) -> None:
    """Refuse a user's fitted detector if its scores look ahead, or back past its `memory`.

    Args:
        model: The fitted detector. It is not changed.
        loads: Bins x links in Mbit/s, to try it on.
        times: Each bin's start in seconds.
    """
    present = present_bins(loads)
    count = int(present.sum())
    if is_built_in(model) or count < MIN_BINS:
        return
    if times is None:
        times = DEFAULT_BIN_SECONDS * np.arange(len(loads))
    middle_bins = slice(count // 4, 3 * count // 8)
    faults = causality_faults(model, loads[present], times[present], middle_bins)
    sentences = [fault for fault in faults if fault]
    if sentences:
        raise InputError(f"In {type(model).__name__}, {' And '.join(sentences)}")


def causality_faults(model: Detector, loads: Floats, times: Floats, bins: slice, factor: float = 4.0) -> Faults:
    """Change the loads of some bins, and see which other scores move.

    Args:
        model: The fitted detector. It is not changed.
        loads: Bins x links in Mbit/s, none missing.
        times: Each bin's start in seconds.
        bins: The bins to change.
        factor: What their loads are multiplied by.
    """
    changed = loads.copy()
    changed[bins] *= factor
    before = score_present(deepcopy(model), loads.copy(), times)
    repeated = score_present(deepcopy(model), loads.copy(), times)
    after = score_present(deepcopy(model), changed.copy(), times)

    # Scores that are partly random move whatever is changed, and that biases no rate.
    noise = 0.0
    tolerance = 0.0
    finite = np.isfinite(before) & np.isfinite(repeated)
    if finite.any():
        noise = 3 * np.abs(before[finite] - repeated[finite]).max()
        negligible = NEGLIGIBLE_SHARE * before[finite].std()
        rounding = ROUNDING_SHARE * np.abs(before[finite]).max()
        tolerance = negligible + rounding + noise
    moved = ~np.isclose(before, after, rtol=0, atol=tolerance)

    look_ahead = ""
    if moved[: bins.start].any():
        look_ahead = (
            "a bin's score changes with the bins after it. Use no centred window, and no statistic of all the loads "
            "that are being scored."
        )

    memory = ""
    if is_online(model):
        in_two_calls = _score_in_two_calls(model, changed, times, cut=max(1, bins.start))
        if not np.allclose(in_two_calls, after, rtol=0, atol=tolerance):
            memory = "scores change when the same bins come in two calls. Keep the state in attributes between calls."
    elif moved[bins.stop + memory_of(model) :].any():
        # A finer tolerance here gives a memory that passes this check on other loads too.
        moved_at_all = ~np.isclose(before, after, rtol=0, atol=max(tolerance / 100, noise))
        last_moved = np.flatnonzero(moved_at_all)[-1]
        memory = _too_little_memory(memory_of(model), last_moved, bins, len(loads))
    return Faults(look_ahead, memory)


def _score_in_two_calls(model: Detector, loads: Floats, times: Floats, cut: int) -> Floats:
    running = deepcopy(model)
    first = score_present(running, loads[:cut].copy(), times[:cut])
    second = score_present(running, loads[cut:].copy(), times[cut:])
    return np.concatenate([first, second])


def _too_little_memory(declared: int, last_moved: int, changed: slice, bin_count: int) -> str:
    """The message for a score that moved as late as the bin `last_moved`, of `bin_count` in all."""
    fix = f"Set memory = {last_moved - changed.stop + 1} in the class"
    if last_moved == bin_count - 1:
        fix = "Set online = True in the class, or cut its window off at a fixed length and set `memory` to that"
    return (
        f"a score reads further back than the {declared} bins that `memory` declares, so a DoS that is tried in "
        f"many bins at once would hide behind itself. {fix}."
    )
