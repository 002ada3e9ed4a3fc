"""Fitting a detector for each target of a batch.

Each target has its own chaff in the training bins, and so its own *model*: a fitted copy of the detector. `fit_targets`
is the way in. It fits only once for targets with the same training data, and uses the detector's `fit_many`, which
fits many targets in one call, where there is one.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, call_with_times, is_online, memory_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing


def fit_kept(detector: Detector, loads: Floats, kept: Bools, routing: Routing, times: Floats | None = None) -> Detector:
    """Fit a copy of a detector to some of the bins.

    Args:
        detector: It is not changed.
        loads: Bins x links, in Mbit/s.
        kept: Which bins to learn from. A detector with memory gets the others as rows of NaN.
        routing: The nominal routing.
        times: Each bin's start in seconds.
    """
    model = copy.deepcopy(detector)
    if memory_of(model):
        loads = np.where(kept[:, None], loads, np.nan)
    else:
        loads = loads[kept]
        if times is not None:
            times = times[kept]
    call_with_times(model.fit, loads, routing, times=times)
    thresholds_of([model])  # A user's detector that sets none is refused here, before it is used.
    return model


def thresholds_of(models: Sequence[Detector]) -> Floats:
    """Each fitted model's own threshold."""
    thresholds = np.array([getattr(model, "threshold_", np.nan) for model in models], dtype=float)
    if thresholds.ndim != 1 or np.isnan(thresholds).any():
        raise InputError(f"{type(models[0]).__name__}.fit must set self.threshold_ to a number, and not NaN.")
    return thresholds


def fit_each(detector: Detector, batch: TargetBatch) -> list[Detector]:
    """A fitted detector for each target, by one call of `fit` each."""
    return [_fit_one(detector, batch, target) for target in range(len(batch))]


def refits_running_model(detector: Detector) -> bool:
    """Whether a retraining calls `fit` on the current model, so that an online detector can carry its state over.

    A class whose `fit` carries nothing over may say so with `fits_afresh = True`. Its `fit_many` then serves every
    training, and the models that nobody reads are not fitted.
    """
    return is_online(detector) and not fast_method(detector, "fits_afresh", "fit", "score")


def fit_targets(detector: Detector, batch: TargetBatch, running: Sequence[Detector] = ()) -> list[Detector]:
    """A fitted detector for each target, by the detector's `fit_many` where that applies.

    Args:
        detector: The unfitted detector.
        batch: The training bins.
        running: Each target's current model, if it is to be refitted in place of a fresh one.

    Returns:
        A model for each target. Targets without chaff that have the same training share one object.
    """
    representatives = _representatives(batch, running)
    distinct = np.unique(representatives)

    models: dict[int, Detector] = {}
    if not running:
        models = _fit_in_closed_form(detector, batch, distinct)
    for target in distinct.tolist():
        if target not in models:
            start_from = running[target] if running else detector
            models[target] = _fit_one(start_from, batch, target)
    return [models[target] for target in representatives.tolist()]


def _representatives(batch: TargetBatch, running: Sequence[Detector]) -> Ints:
    """For each target, the first target whose training is the same as its own."""
    representatives = np.arange(len(batch))
    first_with: dict[tuple[bytes, int], int] = {}
    for target in np.flatnonzero(~batch.poisoned).tolist():
        running_model = id(running[target]) if running else 0
        training = (batch.kept[target].tobytes(), running_model)
        representatives[target] = first_with.setdefault(training, target)
    return representatives


def _fit_in_closed_form(detector: Detector, batch: TargetBatch, targets: Ints) -> dict[int, Detector]:
    """The models that `fit_many` can give, by target: those whose chaff keeps one direction."""
    fit_many = fast_method(detector, "fit_many", "fit", "score")
    if fit_many is None:
        return {}
    # A target qualifies if its path is the same under every routing, or if it has no chaff to send along it.
    never_rerouted = (batch.paths == batch.paths[0]).all(axis=(0, 2))
    one_direction = never_rerouted | ~batch.poisoned
    one_direction[list(batch.uneven)] = False
    targets = targets[one_direction[targets]]
    if not len(targets):
        return {}
    chosen = batch.select(targets)
    if chosen.rerouted:  # The routings do not differ for the chaff of these targets, so the first stands for all.
        chosen = replace(chosen, paths=chosen.paths[:1], path_of_bin=np.zeros(batch.bins, dtype=int))
    return dict(zip(targets.tolist(), fit_many(chosen), strict=True))


def _fit_one(detector: Detector, batch: TargetBatch, target: int) -> Detector:
    loads = batch.loads_with(target, batch.chaff[target])
    return fit_kept(detector, loads, batch.kept[target], batch.routing, batch.times)
