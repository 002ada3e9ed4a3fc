"""The checks behind `check_detector`. Each works on a copy, and raises `CheckFailed` with the fix.

Detectors are fitted to day 0 of the traffic in `sample.py`, and score day 1. Each message starts in lower case, because
it is printed after the name of its check.
"""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from netanom.core.arrays import Floats, present_bins
from netanom.detectors.base import Detector, call_with_times, has_several_tests, is_online, memory_of
from netanom.detectors.batch import OnlineScorer, Scorer, fit_each, fit_targets, refits_running_model, scorer_for
from netanom.detectors.causality import causality_faults
from netanom.detectors.multi_test import share_alarm_rate
from netanom.detectors.target_batch import TargetBatch
from netanom.simulation.stealth import reads_earlier_bins
from netanom.testing.sample import BINS, DOS, FLOW, copied, loads, pickled, require, routing, same, times

_ALARM_RATE = 0.1

_JUST_UNDER = 0.9999
"""A largest unflagged rate lies on the threshold, so it is tried at this share, where rounding cannot flag it."""

_MIN_AUC = 0.6
"""A detector is better than chance if its AUC on large spikes is above this. Chance gives 0.5."""
_INVERTED_AUC = 0.4
"""An AUC under this suggests that the scores have the wrong sign."""

_LONG_GAP = range(100, 130)
"""Bins that are missing from the traffic with gaps."""
_TRIAL_STARTS = (10, 95, 200)
"""The bins at which attacks that go forward bin by bin begin. The second runs into the long gap."""
_TRIAL_BINS = 45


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
        are_integers = flows.dtype.kind in "iu"
        flow_indices = np.arange(len(routing().flows))
        require(are_integers and np.isin(flows, flow_indices).all(), fix)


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
            changed_entries = (network.matrix != routing().matrix).nnz
            require(changed_entries == 0, f"{method} changed the routing. Copy it.")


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
        with_later_bins = _score_copy(model, loads(1))[:cut]
        without_later_bins = _score_copy(model, loads(1)[:cut])
        require(
            same(with_later_bins, without_later_bins),
            "a bin's score changes with the number of bins after it. Score each from the bins up to it alone.",
        )


def declared_memory(detector: Detector) -> None:
    """A bin's score reads no further back than `memory` says."""
    model = _fitted(detector)
    # The traffic must go on for longer than the memory after the changed bins.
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
    """`fits_afresh`, `fit_many` and `scorer`, if there are any, agree with plain loops over `fit` and `score`."""
    if is_online(detector) and not refits_running_model(detector):
        running = _fitted(detector, 2 * loads(2))
        _score(running, 2 * loads(1))
        require(
            _alike(_fitted(running), _fitted(detector)),
            "fit keeps some of the running state, so fits_afresh is not true. Remove it, or reset that state in fit.",
        )
    if not hasattr(detector, "fit_many") and not hasattr(detector, "scorer"):
        return
    rng = np.random.default_rng(0)
    # Three targets: one without chaff, one with light chaff and one with heavy chaff, in about 30% of the bins.
    directions = routing().directions([FLOW, 8, 17])
    chaff_mbps = np.array([0, 0.3 * DOS, 3 * DOS])
    has_chaff = rng.random((len(directions), BINS)) < 0.3
    chaff = has_chaff * chaff_mbps[:, None]
    whole = TargetBatch.of(loads(0), routing(), directions, chaff)
    with_gaps = TargetBatch.of(_loads_with_gaps(0), routing(), directions, chaff)
    accepted = rng.random(chaff.shape) < 0.8
    with_rejection = replace(with_gaps, kept=with_gaps.kept & accepted)

    plain_class = OnlineScorer if is_online(detector) else Scorer
    for batch in (whole, with_gaps, with_rejection):
        models = fit_each(detector, batch)
        fast_models = fit_targets(copied(detector), batch)
        require(
            all(map(_alike, models, fast_models)),
            "fit_many gave other models than a fit for each target. Mind each target's chaff and kept bins.",
        )
        calibrated = share_alarm_rate(models, batch, _ALARM_RATE)
        plain = plain_class(calibrated, batch)
        fast = scorer_for(calibrated, batch)
        require(
            all(map(same, _answers(plain, chaff), _answers(fast, chaff))),
            "its scorer gave other scores than a loop over score.",
        )
    _compare_unflagged_rates(plain, fast, chaff)


def better_than_chance(detector: Detector) -> None:
    """Large spikes score higher than ordinary bins."""
    model = _fitted(detector)
    bins = np.arange(5, BINS, 7)
    flows = np.arange(len(bins)) % len(routing().flows)
    spiked = loads(1)
    spiked[bins] += DOS * routing().directions(flows)
    # The AUC is how often a spiked bin scores higher than an ordinary one, over all pairs. Ties count half.
    spike_scores = _score_copy(model, spiked)[bins]
    ordinary_scores = _score_copy(model, loads(1))
    differences = spike_scores[:, None] - ordinary_scores
    auc = (np.sign(differences).mean() + 1) / 2
    fix = "Higher must mean more anomalous: change the sign." if auc < _INVERTED_AUC else "Check what fit learns."
    require(auc > _MIN_AUC, f"its AUC on spikes of twice the mean link load is {auc:.2f}. {fix}")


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
    """Whether two fitted models have the same threshold, and give the same scores."""
    same_scores = same(_score_copy(first, loads(1)), _score_copy(second, loads(1)))
    return same_scores and same(first.threshold_, second.threshold_)


def _loads_with_gaps(day: int) -> Floats:
    """That day's loads with bins missing at the start, singly, for hours, and at the end."""
    traffic = loads(day)
    traffic[[0, 1, 40, 42, *_LONG_GAP, -1]] = np.nan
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


def _compare_unflagged_rates(plain: Scorer, fast: Scorer, chaff: Floats) -> None:
    """Ask both scorers for the largest unflagged rate, in the bins that the chaff alone leaves unflagged."""
    scores = plain.scores(chaff)
    thresholds = np.nanquantile(scores, 1 - _ALARM_RATE, axis=1)
    plain.thresholds = thresholds
    fast.thresholds = thresholds
    wanted = np.where(scores <= thresholds[:, None], 5 * DOS, 0)
    if reads_earlier_bins(plain.models[0]):
        _compare_bin_by_bin(plain, fast, chaff, wanted)
    else:
        _compare_all_bins_at_once(plain, fast, chaff, wanted)


def _compare_all_bins_at_once(plain: Scorer, fast: Scorer, chaff: Floats, wanted: Floats) -> None:
    """Compare the unflagged rates up to `wanted` (targets x bins), where each bin is scored by itself."""
    rates = _JUST_UNDER * fast.largest_unflagged(wanted, chaff)
    margins = plain.scores(chaff + np.nan_to_num(rates)) - plain.thresholds[:, None]
    searched = plain.largest_unflagged(wanted, chaff)
    asked = wanted > 0
    _require_good_rates(rates[asked], margins[asked], searched[asked])


def _compare_bin_by_bin(plain: Scorer, fast: Scorer, chaff: Floats, wanted: Floats) -> None:
    """Compare the unflagged rates up to `wanted` (targets x bins), where what is sent affects later scores."""
    # There is a trial for each target and start.
    targets = np.repeat(np.arange(len(chaff)), len(_TRIAL_STARTS))
    starts = np.tile(_TRIAL_STARTS, len(chaff))
    thresholds = plain.thresholds[targets]
    plain_trials = plain.trials(targets, starts, chaff)
    fast_trials = fast.trials(targets, starts, chaff)
    for _ in range(_TRIAL_BINS):
        sent = np.zeros(len(targets))
        limits = wanted[targets, plain_trials.bins]
        sending = np.flatnonzero(limits)
        if len(sending):
            rates = _JUST_UNDER * fast_trials.largest_unflagged(sending, limits[sending])
            sent[sending] = np.nan_to_num(rates)
            margins = plain_trials.scores(sending, sent[sending]) - thresholds[sending]
            searched = plain_trials.largest_unflagged(sending, limits[sending])
            _require_good_rates(rates, margins, searched)
        plain_trials.send(sent)
        fast_trials.send(sent)


def _require_good_rates(rates: Floats, margins: Floats, searched: Floats) -> None:
    """Check a scorer's largest unflagged rates: none may be flagged, or fall short of what a plain search finds.

    Args:
        rates: Its answers in Mbit/s; NaN where it found none.
        margins: The plain score at each of those rates, less the threshold.
        searched: The answers of a search with `score`.
    """
    require((margins[~np.isnan(rates)] <= 0).all(), "its scorer calls a rate unflagged that score flags.")
    lowest_allowed = 0.999 * searched - 1e-3  # A search is exact only to its tolerance.
    too_low = np.nan_to_num(rates) < lowest_allowed
    require(not too_low.any(), "its scorer gives a lower unflagged rate than a search with score finds.")
