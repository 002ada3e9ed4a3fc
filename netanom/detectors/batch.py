"""Fitting and scoring a block of worlds: the plain loops, and the hooks through which a detector beats them."""

import copy
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Bools, Floats, present_bins
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


def fit_kept(detector: Detector, loads: Floats, kept: Bools, routing: Routing) -> Detector:
    """A fresh copy of the detector, fitted to the kept bins."""
    model = copy.deepcopy(detector)
    model.fit(np.where(kept[:, None], loads, np.nan) if memory_of(model) else loads[kept], routing)
    return model


def score_present(model: Detector, loads: Floats) -> Floats:
    """A score for each bin, NaN where the bin is missing."""
    present = present_bins(loads)
    given = slice(None) if memory_of(model) or present.all() else present
    scores = np.full(len(loads), np.nan)
    if present.any():
        answer = np.asarray(model.score(loads[given]), dtype=float)
        if answer.shape != scores[given].shape or np.isnan(answer[present[given]]).any():
            raise InputError(
                f"{type(model).__name__}.score must return one number for each bin, and no NaN for a bin that is "
                "present. netanom.check_detector says more."
            )
        scores[given] = answer
        scores[~present] = np.nan
    return scores


def fit_each(detector: Detector, worlds: TargetBatch) -> list[Detector]:
    """The plain way: one `fit` for each world."""
    return [
        fit_kept(detector, worlds.loads_with(world, worlds.chaff[world]), worlds.kept[world], worlds.routing)
        for world in range(len(worlds))
    ]


def fit_worlds(detector: Detector, worlds: TargetBatch) -> list[Detector]:
    """One fitted detector for each world. TargetBatch without chaff that keep the same bins share one."""
    twin = np.arange(len(worlds))
    first_with: dict[bytes, int] = {}
    for world in np.flatnonzero(~worlds.chaff.any(axis=1)).tolist():
        twin[world] = first_with.setdefault(worlds.kept[world].tobytes(), world)
    distinct, place = np.unique(twin, return_inverse=True)
    chosen = worlds.select(distinct)
    fit_many = fast_method(detector, "fit_many", "fit", "score")
    models = fit_many(chosen) if fit_many else fit_each(detector, chosen)
    return [models[index] for index in place]


class Scorer:
    """Each world's model on the clean loads of `worlds` plus whatever is added to that world's target flow."""

    def __init__(self, models: Sequence[Detector], worlds: TargetBatch) -> None:
        self.models, self.worlds = models, worlds
        self.thresholds: Floats = np.array([getattr(model, "threshold_", np.nan) for model in models], dtype=float)
        if self.thresholds.ndim != 1 or np.isnan(self.thresholds).any():
            raise InputError(f"{type(models[0]).__name__}.fit must set self.threshold_ to a number, and not NaN.")

    def scores(self, added: Floats | None = None) -> Floats:
        """TargetBatch x bins, NaN in missing bins. `added` is in Mbit/s and broadcasts to that shape."""
        scores = np.empty(self.worlds.chaff.shape)
        untouched: dict[int, Floats] = {}
        for world, series in enumerate(np.broadcast_to(0.0 if added is None else added, scores.shape)):
            model, clean = self.models[world], not series.any()
            if clean and id(model) in untouched:
                scores[world] = untouched[id(model)]
                continue
            scores[world] = score_present(model, self.worlds.loads_with(world, series))
            if clean:
                untouched[id(model)] = scores[world]
        return scores

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        """TargetBatch x starts: the highest score while a DoS of `profile` (Mbit/s in each of its bins) lasts.

        The DoS starts at each bin in turn, on top of `background`. Copies of it that lie `memory` bins apart
        cannot see each other, so memory + duration passes try every start. Missing bins are passed over.
        """
        duration, memory, bins = len(profile), memory_of(self.models[0]), len(self.worlds.loads)
        base = 0.0 if background is None else background
        if memory == 0 and (profile == profile[0]).all():
            return highest_within(self.scores(base + profile[:1]), duration)
        period = memory + duration
        pattern = np.r_[profile, np.zeros(memory)]
        peaks = np.empty((len(self.worlds), bins - duration + 1))
        for first in range(min(period, peaks.shape[1])):
            added = np.r_[np.zeros(first), np.resize(pattern, bins - first)]
            peaks[:, first::period] = highest_within(self.scores(base + added)[:, first:], duration, period)
        return peaks


def highest_within(scores: Floats, duration: int, step: int = 1) -> Floats:
    """The highest score in every `step`-th stretch of `duration` bins, missing bins aside."""
    if duration == 1:
        return scores[:, ::step]
    return np.fmax.reduce(sliding_window_view(scores, duration, axis=1)[:, ::step], axis=2)


def scorer_for(models: Sequence[Detector], worlds: TargetBatch) -> Scorer:
    """The detector's own scorer where it has one."""
    return (fast_method(models[0], "scorer", "score") or Scorer)(models, worlds)
