"""Fitting a detector for each target of a batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, call_with_times, copy_detector, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


def fit_kept(detector: Detector, loads: Floats, kept: Bools, routing: Routing, times: Floats | None = None) -> Detector:
    """A copy of the detector, fitted to the kept bins of `loads` (bins x links)."""
    model = copy_detector(detector)
    if memory_of(model):
        call_with_times(model.fit, np.where(kept[:, None], loads, np.nan), routing, times=times)
    else:
        call_with_times(model.fit, loads[kept], routing, times=None if times is None else times[kept])
    thresholds_of([model])
    return model


def thresholds_of(models: Sequence[Detector]) -> Floats:
    """Each fitted model's own threshold."""
    thresholds = np.array([getattr(model, "threshold_", np.nan) for model in models], dtype=float)
    if thresholds.ndim != 1 or np.isnan(thresholds).any():
        raise InputError(f"{type(models[0]).__name__}.fit must set self.threshold_ to a number, and not NaN.")
    return thresholds


def fit_each(detector: Detector, batch: TargetBatch) -> list[Detector]:
    """One call of `fit` for each target."""
    return [_fit_one(detector, batch, target) for target in range(len(batch))]


def fit_targets(detector: Detector, batch: TargetBatch, running: Sequence[Detector] = ()) -> list[Detector]:
    """A fitted detector for each target, by the closed form where that applies.

    `running` holds each target's current model of an online detector, which is then refitted in place of a fresh
    one. Targets that have no chaff and are alike in all else share one model.
    """
    twin = np.arange(len(batch))
    first_with: dict[tuple[bytes, int], int] = {}
    for target in np.flatnonzero(~batch.poisoned).tolist():
        key = batch.kept[target].tobytes(), id(running[target]) if running else 0
        twin[target] = first_with.setdefault(key, target)
    distinct = np.unique(twin)

    models: dict[int, Detector] = {}
    if not running and (fit_many := fast_method(detector, "fit_many", "fit", "score")):
        one_direction = (batch.paths == batch.paths[0]).all(axis=(0, 2)) | ~batch.poisoned
        one_direction[list(batch.uneven)] = False
        if len(quick := distinct[one_direction[distinct]]):
            chosen = batch.select(quick)
            if chosen.rerouted:
                chosen = replace(chosen, paths=chosen.paths[:1], path_of_bin=np.zeros(batch.bins, dtype=int))
            models = dict(zip(quick.tolist(), fit_many(chosen), strict=True))
    for target in distinct.tolist():
        if target not in models:
            models[target] = _fit_one(running[target] if running else detector, batch, target)
    return [models[target] for target in twin.tolist()]


def _fit_one(detector: Detector, batch: TargetBatch, target: int) -> Detector:
    loads = batch.loads_with(target, batch.chaff[target])
    return fit_kept(detector, loads, batch.kept[target], batch.routing, batch.times)
