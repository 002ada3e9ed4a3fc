"""The checks behind `check_detector`. Each works on a copy, and raises `Broken` with the mend."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.detectors.base import Detector, memory_of
from netanom.detectors.batch import Scorer, fit_each, fit_worlds, scorer_for
from netanom.detectors.causality import reach_faults
from netanom.detectors.target_batch import TargetBatch
from netanom.testing.sample import BINS, DOS, FLOW, copied, loads, pickled, require, routing, same


def _fitted(detector: Detector, training: Floats | None = None) -> Any:
    model = copied(detector)
    model.fit(loads(0) if training is None else training, routing())
    return model


def _scores(model: Detector, bins: Floats) -> Floats:
    """From a copy of each, so that one broken promise does not fail every check."""
    return np.array(copied(model).score(bins.copy()), dtype=float)


def _alike(first: Detector, second: Detector) -> bool:
    scores = _scores(first, loads(1)), _scores(second, loads(1))
    return same(*scores) and same(first.threshold_, second.threshold_)


def _with_gaps(bins: Floats) -> Floats:
    """Missing bins at the start, alone, and for hours."""
    bins[np.r_[0, 1, 40, 42, 100:130, BINS - 1]] = np.nan
    return bins


def interface(detector: Detector) -> None:
    memory = memory_of(detector)
    require(isinstance(memory, Integral) and memory >= 0, f"memory is {memory!r}. Make it a count of bins.")
    model = _fitted(detector)
    threshold = getattr(model, "threshold_", None)
    require(
        isinstance(threshold, Real) and np.isfinite(float(threshold)),
        f"after fit, threshold_ is {threshold!r}. Set it to the score above which a bin is flagged.",
    )
    scores = np.asarray(model.score(loads(1)), dtype=float)
    require(scores.shape == (BINS,), f"score gave shape {scores.shape} for {BINS} bins. Give a number a bin.")
    require(np.isfinite(scores).all(), "score gave NaN or infinity for an ordinary bin. Give finite numbers.")
    if hasattr(model, "identify"):
        answer = [np.asarray(part) for part in model.identify(loads(1))]
        require(
            [part.shape for part in answer] == [(BINS,), (BINS,)]
            and answer[0].dtype.kind in "iu"
            and np.isin(answer[0], np.arange(len(routing().flows))).all(),
            "identify must return two arrays with a value a bin: an index into routing.flows, and Mbit/s.",
        )


def repeatable(detector: Detector) -> None:
    model = _fitted(detector)
    require(_alike(model, _fitted(detector)), "two fits to the same loads differ. Seed its random numbers.")
    first = np.array(model.score(loads(1)))
    model.score(2 * loads(2))
    require(
        same(first, model.score(loads(1))),
        "the same loads got other scores the second time. Learn in fit alone, and seed any random numbers.",
    )


def inputs_untouched(detector: Detector) -> None:
    model, network = copied(detector), copied(routing())
    for method in ("fit", "score", "identify"):
        if hasattr(model, method):
            given = loads(0)
            getattr(model, method)(*((given, network) if method == "fit" else (given,)))
            require(np.array_equal(given, loads(0)), f"{method} changed the loads. Work on a copy.")
            require((network.matrix != routing().matrix).nnz == 0, f"{method} changed the routing. Copy it.")


def pickling(detector: Detector) -> None:
    model = _fitted(pickled(detector))
    require(_alike(model, pickled(model)), "it scores otherwise once pickled. Let all its state be pickled.")


def no_look_ahead(detector: Detector) -> None:
    model = _fitted(detector)
    for cut in (BINS // 3, BINS // 2 + 1):
        fault = reach_faults(model, loads(1), slice(cut, BINS)).look_ahead
        require(not fault, fault)
        require(
            same(_scores(model, loads(1))[:cut], _scores(model, loads(1)[:cut])),
            "a bin's score changes with the number of bins after it. Score each from the bins up to it alone.",
        )


def declared_memory(detector: Detector) -> None:
    model = _fitted(detector)
    days = np.concatenate([loads(day) for day in range(1, 2 + memory_of(model) // (BINS // 2))])
    # A run of bins, which a median cannot pass over, up and down; and then one bin.
    for first, factor in ((0, 4.0), (0, 0.2), (BINS // 4 - 1, 4.0)):
        fault = reach_faults(model, days, slice(first, BINS // 4), factor).memory
        require(not fault, fault)


def missing_bins(detector: Detector) -> None:
    if memory_of(detector):
        model, gappy = _fitted(detector, _with_gaps(loads(0))), _with_gaps(loads(1))
        require(
            np.isfinite(np.r_[model.threshold_, _scores(model, gappy)[present_bins(gappy)]]).all(),
            "NaN spread from missing bins to the threshold or to other bins' scores. A detector with memory gets "
            "missing and rejected bins as rows of NaN, and must pass over them.",
        )


def fast_paths(detector: Any) -> None:
    if not hasattr(detector, "fit_many") and not hasattr(detector, "scorer"):
        return
    rng = np.random.default_rng(0)
    chaff = (rng.random((3, BINS)) < 0.3) * np.array([[0], [0.3 * DOS], [3 * DOS]])
    whole = TargetBatch.of(loads(0), routing(), routing().directions([FLOW, 8, 17]), chaff)
    gappy = TargetBatch.of(_with_gaps(loads(0)), routing(), whole.paths[0], chaff)
    for worlds in whole, gappy, replace(gappy, kept=gappy.kept & (rng.random(chaff.shape) < 0.8)):
        models = fit_each(detector, worlds)
        require(
            all(map(_alike, models, fit_worlds(copied(detector), worlds))),
            "fit_many gave other models than a fit for each world. Mind each world's chaff and kept bins.",
        )
        plain, own = Scorer(models, worlds), scorer_for(models, worlds)
        pairs = [(plain.thresholds, own.thresholds)]
        pairs += [(plain.scores(added), own.scores(added)) for added in (None, chaff)]
        for profile, background in ((np.array([DOS]), None), (np.array([DOS]), chaff), (DOS * np.r_[0.5, 1], None)):
            pairs.append((plain.peaks(profile, background), own.peaks(profile, background)))
        require(all(same(*pair) for pair in pairs), "its scorer gave other scores than a loop over score.")


def better_than_chance(detector: Detector) -> None:
    model, spiked = _fitted(detector), loads(1)
    bins = np.arange(5, BINS, 7)
    spiked[bins] += DOS * routing().directions(np.arange(len(bins)) % len(routing().flows))
    gaps = _scores(model, spiked)[bins, None] - _scores(model, loads(1))
    auc = (np.sign(gaps).mean() + 1) / 2
    mend = "Higher must mean more anomalous: change the sign." if auc < 0.4 else "Check what fit learns."
    require(auc > 0.6, f"its AUC on spikes of twice the mean link load is {auc:.2f}. {mend}")


DETECTOR_CHECKS = {
    "interface": interface,
    "repeatable": repeatable,
    "inputs untouched": inputs_untouched,
    "pickling": pickling,
    "no look-ahead": no_look_ahead,
    "declared memory": declared_memory,
    "missing bins": missing_bins,
    "fast paths": fast_paths,
    "better than chance": better_than_chance,
}
