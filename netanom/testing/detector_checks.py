"""The checks behind `check_detector`. Each works on a copy, and raises `CheckFailed` with the fix.

Detectors are fitted to day 0 of the sample traffic, and score day 1.

The sample is the small network of `sample.py`. A detector's *memory* is the number of earlier bins that a score reads,
and it is *online* if it learns from each bin that it scores. A *fast path* is an optional method that does the work of
many calls of `fit` or `score` at once. Each message continues a line that names the check.
"""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.detectors.base import Detector, call_with_times, has_several_tests, is_online, memory_of
from netanom.detectors.batch import OnlineScorer, Scorer, fit_each, fit_targets, scorer_for
from netanom.detectors.causality import causality_faults
from netanom.detectors.multi_test import share_alarm_rate
from netanom.detectors.target_batch import TargetBatch
from netanom.testing.sample import BINS, DOS, FLOW, copied, loads, pickled, require, routing, same, times

_ALARM_RATE = 0.1

_JUST_UNDER = 0.9999
"""A largest unflagged rate lies on the threshold, so it is tried at this share, where rounding cannot flag it."""


def interface(detector: Detector) -> None:
    """`fit` sets a threshold, and `score` and `identify` give one answer for each bin."""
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
        fix = "identify must return two arrays with a value a bin: an index into routing.flows, and Mbit/s."
        answer = call_with_times(model.identify, loads(1), times=times(1))
        require([np.shape(part) for part in answer] == [(BINS,), (BINS,)], fix)
        flows = np.asarray(answer[0])
        require(flows.dtype.kind in "iu" and np.isin(flows, np.arange(len(routing().flows))).all(), fix)


def repeatable(detector: Detector) -> None:
    """The same loads give the same model and the same scores."""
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
    """No method changes the loads or the routing, which all targets share."""
    model = copied(detector)
    network = routing()
    further_arguments: dict[str, list[Any]] = {"fit": [network], "score": [], "identify": []}
    for method, arguments in further_arguments.items():
        if hasattr(model, method):
            given = loads(0)
            call_with_times(getattr(model, method), given, *arguments, times=times(0))
            require(np.array_equal(given, loads(0)), f"{method} changed the loads. Work on a copy.")
            require((network.matrix != routing().matrix).nnz == 0, f"{method} changed the routing. Copy it.")


def pickling(detector: Detector) -> None:
    """The detector can travel to a worker process, fitted or not."""
    model = _fitted(pickled(detector))
    require(_alike(model, pickled(model)), "it scores otherwise once pickled. Let all its state be pickled.")


def no_look_ahead(detector: Detector) -> None:
    """A bin's score depends neither on the loads of later bins nor on their number."""
    model = _fitted(detector)
    for cut in (BINS // 3, BINS // 2 + 1):
        fault = causality_faults(model, loads(1), times(1), slice(cut, BINS)).look_ahead
        require(not fault, fault)
        require(
            same(_score_copy(model, loads(1))[:cut], _score_copy(model, loads(1)[:cut])),
            "a bin's score changes with the number of bins after it. Score each from the bins up to it alone.",
        )


def declared_memory(detector: Detector) -> None:
    """A bin's score reads no further back than `memory` says."""
    model = _fitted(detector)
    days = 1 + memory_of(model) // (BINS // 2)
    traffic = np.concatenate([loads(1 + day) for day in range(days)])
    # A median passes over one changed bin, so a long run of bins is changed too, both up and down.
    long_run = slice(0, BINS // 4)
    one_bin = slice(BINS // 4 - 1, BINS // 4)
    for bins, factor in ((long_run, 4.0), (long_run, 0.2), (one_bin, 4.0)):
        fault = causality_faults(model, traffic, times(1, len(traffic)), bins, factor).memory
        require(not fault, fault)


def missing_bins(detector: Detector) -> None:
    """A detector with memory passes over rows of NaN. Other detectors never get them."""
    if not memory_of(detector):
        return
    model = _fitted(detector, _loads_with_gaps(0))
    traffic = _loads_with_gaps(1)
    scores = _score_copy(model, traffic)[present_bins(traffic)]
    require(
        np.isfinite(model.threshold_) and np.isfinite(scores).all(),
        "NaN spread from missing bins to the threshold or to other bins' scores. A detector with memory gets "
        "missing and rejected bins as rows of NaN, and must pass over them.",
    )


def several_tests(detector: Detector) -> None:
    """`calibrated`, if there is one, gives a working copy and leaves the model as it was."""
    if not has_several_tests(detector):
        return
    model = _fitted(detector)
    before = copied(model)
    calibrated = model.calibrated(_loads_with_gaps(2), _ALARM_RATE, times(2))
    require(
        hasattr(calibrated, "score") and _alike(before, model),
        "calibrated must return a copy, and leave the model itself as it was.",
    )
    require(
        np.isfinite(_score_copy(calibrated, loads(1))).all(),
        "after calibrated, score gave NaN or infinity. It gets missing bins as rows of NaN, and must pass over them.",
    )


def fast_paths(detector: Any) -> None:
    """`fit_many` and `scorer`, if there are any, agree with plain loops over `fit` and `score`."""
    if not hasattr(detector, "fit_many") and not hasattr(detector, "scorer"):
        return
    rng = np.random.default_rng(0)
    # Three targets: one without chaff, one with light chaff and one with heavy chaff, in about 30% of the bins.
    directions = routing().directions([FLOW, 8, 17])
    chaff = (rng.random((3, BINS)) < 0.3) * np.array([[0], [0.3 * DOS], [3 * DOS]])
    whole = TargetBatch.of(loads(0), routing(), directions, chaff)
    with_gaps = TargetBatch.of(_loads_with_gaps(0), routing(), directions, chaff)
    with_rejection = replace(with_gaps, kept=with_gaps.kept & (rng.random(chaff.shape) < 0.8))

    plain_scorer = OnlineScorer if is_online(detector) else Scorer
    for batch in (whole, with_gaps, with_rejection):
        models = fit_each(detector, batch)
        require(
            all(map(_alike, models, fit_targets(copied(detector), batch))),
            "fit_many gave other models than a fit for each target. Mind each target's chaff and kept bins.",
        )
        calibrated = share_alarm_rate(models, batch, _ALARM_RATE)
        plain = plain_scorer(calibrated, batch)
        fast_scorer = scorer_for(calibrated, batch)
        require(
            all(map(same, _answers(plain, chaff), _answers(fast_scorer, chaff))),
            "its scorer gave other scores than a loop over score.",
        )
    _compare_unflagged_rates(plain, fast_scorer, chaff)


def better_than_chance(detector: Detector) -> None:
    """Large spikes score higher than ordinary bins."""
    model = _fitted(detector)
    bins = np.arange(5, BINS, 7)
    flows = np.arange(len(bins)) % len(routing().flows)
    spiked = loads(1)
    spiked[bins] += DOS * routing().directions(flows)
    # The AUC is how often a spiked bin scores higher than an ordinary one, over all pairs. Ties count half.
    differences = _score_copy(model, spiked)[bins, None] - _score_copy(model, loads(1))
    auc = (np.sign(differences).mean() + 1) / 2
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
    "several tests": several_tests,
    "fast paths": fast_paths,
    "better than chance": better_than_chance,
}


def _fitted(detector: Detector, training: Floats | None = None) -> Any:
    model = copied(detector)
    if training is None:
        training = loads(0)
    call_with_times(model.fit, training, routing(), times=times(0))
    return model


def _score(model: Detector, traffic: Floats) -> Floats:
    return np.array(call_with_times(model.score, traffic, times=times(1, len(traffic))), dtype=float)


def _score_copy(model: Detector, traffic: Floats) -> Floats:
    """Scores from copies of the model and of the traffic, so that one broken promise does not fail every check."""
    return _score(copied(model), traffic.copy())


def _alike(first: Detector, second: Detector) -> bool:
    same_scores = same(_score_copy(first, loads(1)), _score_copy(second, loads(1)))
    return same_scores and same(first.threshold_, second.threshold_)


def _loads_with_gaps(day: int) -> Floats:
    """That day's loads with bins missing at the start, singly, for hours, and at the end."""
    traffic = loads(day)
    traffic[[0, 1, 40, 42, *range(100, 130), -1]] = np.nan
    return traffic


def _answers(scorer: Scorer, chaff: Floats) -> list[Floats]:
    """The scorer's answers to each kind of question about floods of a fixed shape."""
    spike = np.array([DOS])
    ramp = np.array([DOS / 2, DOS])
    return [
        scorer.thresholds,
        scorer.scores(),
        scorer.scores(chaff),
        scorer.peaks(spike),
        scorer.peaks(spike, chaff),
        scorer.peaks(ramp),
    ]


def _compare_unflagged_rates(plain: Scorer, own: Scorer, chaff: Floats) -> None:
    """Ask both scorers for the largest unflagged rate, in the bins that the chaff alone leaves unflagged."""
    scores = plain.scores(chaff)
    thresholds = np.nanquantile(scores, 1 - _ALARM_RATE, axis=1)
    plain.thresholds = thresholds
    own.thresholds = thresholds
    wanted = np.where(scores <= thresholds[:, None], 5 * DOS, 0)

    model = plain.models[0]
    if not is_online(model) and not memory_of(model):
        asked = wanted > 0
        rates = _JUST_UNDER * own.largest_unflagged(wanted, chaff)
        margins = plain.scores(chaff + np.nan_to_num(rates)) - thresholds[:, None]
        _require_good_rates(rates[asked], margins[asked], plain.largest_unflagged(wanted, chaff)[asked])
        return

    # Where scores read earlier bins, attacks go forward bin by bin. One of them runs into the long gap.
    targets = np.repeat(np.arange(len(chaff)), 3)
    starts = np.tile([10, 95, 200], len(chaff))
    plain_trials = plain.trials(targets, starts, chaff)
    own_trials = own.trials(targets, starts, chaff)
    for _ in range(45):
        sent = np.zeros(len(targets))
        most = wanted[targets, plain_trials.bins]
        trials = np.flatnonzero(most)
        if len(trials):
            rates = _JUST_UNDER * own_trials.largest_unflagged(trials, most[trials])
            sent[trials] = np.nan_to_num(rates)
            margins = plain_trials.scores(trials, sent[trials]) - thresholds[targets[trials]]
            _require_good_rates(rates, margins, plain_trials.largest_unflagged(trials, most[trials]))
        plain_trials.send(sent)
        own_trials.send(sent)


def _require_good_rates(rates: Floats, margins: Floats, searched: Floats) -> None:
    """Check a scorer's largest unflagged rates: none may be flagged, or fall short of what a plain search finds.

    Args:
        rates: Its answers in Mbit/s; NaN where it found none.
        margins: The plain score at each of those rates, less the threshold.
        searched: The answers of a search with `score`.
    """
    require((margins[~np.isnan(rates)] <= 0).all(), "its scorer calls a rate unflagged that score flags.")
    too_low = np.nan_to_num(rates) < 0.999 * searched - 1e-3
    require(not too_low.any(), "its scorer gives a lower unflagged rate than a search with score finds.")
