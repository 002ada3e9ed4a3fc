import copy
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import LocalOutlierFactor

from netanom import InputError, check_attack, check_detector
from netanom.attacks import SCHEMES
from netanom.detectors import DETECTORS
from netanom.detectors.batch import Scorer, fit_kept
from netanom.detectors.multi_test import MultiTestDetector


def failed(check, subject):
    with pytest.raises(InputError) as caught:
        check(subject)
    return [line[2:].partition(":")[0] for line in str(caught.value).splitlines() if line.startswith("- ")]


class Sound:
    def fit(self, loads, routing):
        self.mean_ = np.nanmean(loads, axis=0)
        self.threshold_ = 200.0

    def score(self, loads):
        return (loads - self.mean_).max(axis=1)


class NoThreshold(Sound):
    def fit(self, loads, routing):
        self.mean_ = loads.mean(axis=0)


class ScoresLinks(Sound):
    def score(self, loads):
        return loads - self.mean_


class NamesFlows(Sound):
    def identify(self, loads):
        return np.full(len(loads), "A>B"), self.score(loads)


class Unseeded(Sound):
    def fit(self, loads, routing):
        super().fit(loads, routing)
        self.threshold_ += np.random.default_rng().uniform(0, 1e4)


class LearnsWhileScoring(Sound):
    def score(self, loads):
        scores = super().score(loads)
        self.mean_ = loads.mean(axis=0)
        return scores


class CentresInPlace(Sound):
    def score(self, loads):
        loads -= self.mean_
        return loads.max(axis=1)


class ForgetsInPickle(Sound):
    def __deepcopy__(self, memo):
        twin = ForgetsInPickle()
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self):
        return vars(self) | {"threshold_": 0.0}


class PeeksOneBin(Sound):
    def score(self, loads):
        scores = super().score(loads)
        return scores - 0.1 * np.r_[scores[1:], 0]


class Trailing(Sound):
    def __init__(self, memory, gaps="skip"):
        self.memory = memory
        self.gaps = gaps

    def score(self, loads):
        before = pd.DataFrame(loads).shift().rolling(5, min_periods=1).median().to_numpy()
        before = np.where(np.isnan(before), self.mean_, before) if self.gaps == "skip" else before
        return np.r_[0, (loads - before).max(axis=1)[1:]]


class IgnoresRejection(Sound):
    def fit_many(self, batch):
        return [
            fit_kept(self, batch.loads_with(target, chaff), batch.present, batch.routing)
            for target, chaff in enumerate(batch.chaff)
        ]


class KeepsItsPeak(Sound):
    online = True
    fits_afresh = True
    peak_ = 0.0

    def score(self, loads):
        scores = super().score(loads)
        peaks = np.maximum.accumulate(np.r_[self.peak_, scores])
        self.peak_ = peaks[-1]
        return scores - 0.01 * peaks[:-1]


class WrongScorer(Sound):
    class scorer(Scorer):
        def peaks(self, profile, background=None):
            return super().peaks(profile)


class TwoTests(MultiTestDetector):
    alarm_shares = (0.7, 0.3)

    def fit(self, loads, routing):
        self.mean_ = loads.mean(axis=0)
        self.thresholds_ = [200.0, 1.0]

    def score_tests(self, loads):
        excess = loads - self.mean_
        return np.column_stack([excess.max(axis=1), (excess / self.mean_).max(axis=1)])


class CalibratesInPlace(TwoTests):
    def calibrated(self, loads, alarm_rate, times):
        self.thresholds_ = super().calibrated(loads, alarm_rate, times).thresholds_
        return self


class CalibratesOnGaps(Sound):
    def calibrated(self, loads, alarm_rate, times):
        model = copy.copy(self)
        model.mean_ = loads.mean(axis=0)
        return model


class ChangesRouting(Sound):
    def fit(self, loads, routing):
        super().fit(loads, routing)
        routing.matrix.data[:] = 1


class UpsideDown(Sound):
    def score(self, loads):
        return -super().score(loads)


class Blind(Sound):
    def score(self, loads):
        return np.zeros(len(loads))


@pytest.mark.parametrize("detector", [*DETECTORS, Sound, TwoTests, Trailing(memory=5), LocalOutlierFactor()])
def test_sound_detectors_pass(detector):
    assert "better than chance" in check_detector(detector)


@pytest.mark.parametrize(
    ("detector", "check"),
    [
        (NoThreshold(), "interface"),
        (ScoresLinks(), "interface"),
        (NamesFlows(), "interface"),
        (Trailing(memory=-1), "interface"),
        (Unseeded(), "repeatable"),
        (LearnsWhileScoring(), "repeatable"),
        (CentresInPlace(), "inputs untouched"),
        (ChangesRouting(), "inputs untouched"),
        (ForgetsInPickle(), "pickling"),
        (PeeksOneBin(), "no look-ahead"),
        (Trailing(memory=0), "declared memory"),
        (Trailing(memory=4), "declared memory"),
        (Trailing(memory=5, gaps="spread"), "missing bins"),
        (CalibratesInPlace(), "several tests"),
        (CalibratesOnGaps(), "several tests"),
        (IgnoresRejection(), "fast paths"),
        (WrongScorer(), "fast paths"),
        (KeepsItsPeak(), "fast paths"),
        (UpsideDown(), "better than chance"),
        (Blind(), "better than chance"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_broken_detector_fails_that_check_alone(detector, check):
    assert failed(check_detector, detector) == [check]


def test_the_detector_is_left_unfitted():
    detector = Sound()
    check_detector(detector)
    assert not vars(detector)


def test_a_crash_is_reported_with_its_cause():
    class Crashes(Sound):
        def fit(self, loads, routing):
            raise KeyError("window")

    with pytest.raises(InputError, match="interface: it raised KeyError: 'window'") as caught:
        check_detector(Crashes)
    assert isinstance(caught.value.__cause__, KeyError)


def test_a_detector_that_holds_a_lock_is_told_so():
    detector = Sound()
    detector.lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent to a worker"):
        check_detector(detector)


def test_a_class_that_needs_settings_is_asked_for_as_an_instance():
    with pytest.raises(InputError, match="pass an instance"):
        check_detector(Trailing)


class Scheme:
    def __init__(self, chaff, knows="ingress"):
        self.chaff = chaff
        self.knows = knows


def even(view, budget, rng):
    return np.full(view.bins, budget)


def unseeded(view, budget, rng):
    return np.random.default_rng().dirichlet(np.ones(view.bins)) * view.bins * budget


def sorts_in_place(view, budget, rng):
    view.ingress.sort()
    return even(view, budget, rng)


def locked():
    lock = threading.Lock()
    return lambda view, budget, rng: even(view, budget, lock)


class WrongBatch:
    knows = "nothing"

    def chaff(self, view, budget, rng):
        return even(view, budget, rng)

    def chaff_many(self, view, budgets):
        return np.full((len(budgets), view.bins), budgets[0])


class Rewritten(WrongBatch):
    """The simulator passes over a chaff_many that is older than chaff, and so must the check."""

    def chaff(self, view, budget, rng):
        return even(view, budget, rng)


@pytest.mark.parametrize("scheme", [*SCHEMES, Rewritten])
def test_sound_schemes_pass(scheme):
    assert "budget" in check_attack(scheme)


@pytest.mark.parametrize(
    ("scheme", "check"),
    [
        (Scheme(even, knows="everything"), "interface"),
        (Scheme(None), "interface"),
        (Scheme(lambda view, budget, rng: budget), "interface"),
        (Scheme(lambda view, budget, rng: rng.normal(budget, budget, view.bins)), "interface"),
        (Scheme(lambda view, budget, rng: np.full(view.bins, np.nan)), "interface"),
        (Scheme(unseeded), "repeatable"),
        (Scheme(sorts_in_place), "inputs untouched"),
        (Scheme(locked()), "pickling"),
        (Scheme(lambda view, budget, rng: np.full(view.bins, 1.01 * budget)), "budget"),
        (Scheme(lambda view, budget, rng: np.zeros(view.bins)), "budget"),
        (WrongBatch(), "fast paths"),
    ],
)
def test_a_broken_scheme_fails_that_check_alone(scheme, check):
    assert failed(check_attack, scheme) == [check]


def test_reading_beyond_the_declared_view_is_explained():
    with pytest.raises(InputError, match=r'reads view\.loads, but with knows = "ingress"'):
        check_attack(Scheme(lambda view, budget, rng: view.loads[:, 0]))
