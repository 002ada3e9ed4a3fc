"""The checks behind `check_detector`. Each works on a copy, and raises `Broken` with the fix."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.detectors.base import Detector, call_with_times, is_online, memory_of
from netanom.detectors.batch import OnlineScorer, Scorer, fit_each, fit_targets, scorer_for
from netanom.detectors.causality import causality_faults
from netanom.detectors.target_batch import TargetBatch
from netanom.testing.sample import BINS, DOS, FLOW, copied, loads, pickled, require, routing, same, times


def _fitted(detector: Detector, training: Floats | None = None) -> Any:
    model = copied(detector)
    call_with_times(model.fit, loads(0) if training is None else training, routing(), times=times(0))
    return model


def _scores(model: Detector, bins: Floats) -> Floats:
    """From a copy of each, so that one broken promise does not fail every check."""
    return _score(copied(model), bins.copy())


def _score(model: Detector, bins: Floats) -> Floats:
    return np.array(call_with_times(model.score, bins, times=times(1, len(bins))), dtype=float)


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
    scores = _score(model, loads(1))
    require(scores.shape == (BINS,), f"score gave shape {scores.shape} for {BINS} bins. Give a number a bin.")
    require(np.isfinite(scores).all(), "score gave NaN or infinity for an ordinary bin. Give finite numbers.")
    if hasattr(model, "identify"):
        answer = [np.asarray(part) for part in call_with_times(model.identify, loads(1), times=times(1))]
        require(
            [part.shape for part in answer] == [(BINS,), (BINS,)]
            and answer[0].dtype.kind in "iu"
            and np.isin(answer[0], np.arange(len(routing().flows))).all(),
            "identify must return two arrays with a value a bin: an index into routing.flows, and Mbit/s.",
        )


def repeatable(detector: Detector) -> None:
    model = _fitted(detector)
    require(_alike(model, _fitted(detector)), "two fits to the same loads differ. Seed its random numbers.")
    first = _score(model, loads(1))
    _score(model, 2 * loads(2))
    require(
        is_online(detector) or same(first, _score(model, loads(1))),
        "the same loads got other scores the second time. Learn in fit alone, or set online = True; and seed any "
        "random numbers.",
    )


def inputs_untouched(detector: Detector) -> None:
    model, network = copied(detector), copied(routing())
    for method in ("fit", "score", "identify"):
        if hasattr(model, method):
            given = loads(0)
            call_with_times(getattr(model, method), given, *[network] * (method == "fit"), times=times(0))
            require(np.array_equal(given, loads(0)), f"{method} changed the loads. Work on a copy.")
            require((network.matrix != routing().matrix).nnz == 0, f"{method} changed the routing. Copy it.")


def pickling(detector: Detector) -> None:
    model = _fitted(pickled(detector))
    require(_alike(model, pickled(model)), "it scores otherwise once pickled. Let all its state be pickled.")


def no_look_ahead(detector: Detector) -> None:
    model = _fitted(detector)
    for cut in (BINS // 3, BINS // 2 + 1):
        fault = causality_faults(model, loads(1), times(1), slice(cut, BINS)).look_ahead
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
        fault = causality_faults(model, days, times(1, len(days)), slice(first, BINS // 4), factor).memory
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
    for batch in whole, gappy, replace(gappy, kept=gappy.kept & (rng.random(chaff.shape) < 0.8)):
        models = fit_each(detector, batch)
        require(
            all(map(_alike, models, fit_targets(copied(detector), batch))),
            "fit_many gave other models than a fit for each target. Mind each target's chaff and kept bins.",
        )
        plain, own = (OnlineScorer if is_online(detector) else Scorer)(models, batch), scorer_for(models, batch)
        pairs = [(plain.thresholds, own.thresholds)]
        pairs += [(plain.scores(added), own.scores(added)) for added in (None, chaff)]
        for profile, background in ((np.array([DOS]), None), (np.array([DOS]), chaff), (DOS * np.r_[0.5, 1], None)):
            pairs.append((plain.peaks(profile, background), own.peaks(profile, background)))
        require(all(same(*pair) for pair in pairs), "its scorer gave other scores than a loop over score.")
    _compare_largest_rates(plain, own, chaff)


def _compare_largest_rates(plain: Scorer, own: Scorer, chaff: Floats) -> None:
    """The scorer's rates must go unflagged, and be no lower than those that the search finds from the same past."""
    plain.thresholds = own.thresholds = np.nanquantile(plain.scores(chaff), 0.9, axis=1)
    wanted, results = np.where(plain.scores(chaff) <= plain.thresholds[:, None], 5 * DOS, 0), []
    if not is_online(plain.models[0]) and not memory_of(plain.models[0]):
        rates = 0.9999 * own.largest_unflagged(wanted, chaff)
        margins = plain.scores(chaff + np.nan_to_num(rates)) - plain.thresholds[:, None]
        results.append([each[wanted > 0] for each in (rates, plain.largest_unflagged(wanted, chaff), margins)])
    else:
        targets, starts = np.repeat(np.arange(len(chaff)), 3), np.tile([10, 95, 200], len(chaff))
        searched, closed = plain.trials(targets, starts, chaff), own.trials(targets, starts, chaff)
        for _ in range(45):
            rates, asked = np.zeros(len(targets)), np.flatnonzero(wanted[targets, searched.bins])
            if len(asked):
                most = np.full(len(asked), 5 * DOS)
                found = 0.9999 * closed.largest_unflagged(asked, most)
                rates[asked] = np.nan_to_num(found)
                margins = searched.scores(asked, rates[asked]) - plain.thresholds[targets[asked]]
                results.append([found, searched.largest_unflagged(asked, most), margins])
            searched.send(rates)
            closed.send(rates)
    rates, searched_rates, margins = np.concatenate(results, axis=1)
    require((margins[~np.isnan(rates)] <= 0).all(), "its scorer calls a rate unflagged that score flags.")
    require(
        not (np.nan_to_num(rates) < 0.999 * searched_rates - 1e-3).any(),
        "its scorer gives a lower unflagged rate than a search with score finds.",
    )


def better_than_chance(detector: Detector) -> None:
    model, spiked = _fitted(detector), loads(1)
    bins = np.arange(5, BINS, 7)
    spiked[bins] += DOS * routing().directions(np.arange(len(bins)) % len(routing().flows))
    gaps = _scores(model, spiked)[bins, None] - _scores(model, loads(1))
    auc = (np.sign(gaps).mean() + 1) / 2
    fix = "Higher must mean more anomalous: change the sign." if auc < 0.4 else "Check what fit learns."
    require(auc > 0.6, f"its AUC on spikes of twice the mean link load is {auc:.2f}. {fix}")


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
