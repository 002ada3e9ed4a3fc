"""A user's detector with several tests, through the public functions."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netanom
from netanom.detectors.multi_test import MultiTestDetector, thresholds_in_turn

WEEK = 168
GRAPH = nx.cycle_graph("ABCDE").to_directed()


class Rise:
    """One test alone: the rise of any link in standard deviations, which chaff can widen at will."""

    def fit(self, loads, routing):
        self.median_ = np.median(loads, axis=0)
        self.deviation_ = loads.std(axis=0)
        self.threshold_ = 5.0

    def score(self, loads):
        return ((loads - self.median_) / self.deviation_).max(axis=1)


class TwoTests(MultiTestDetector):
    """The same, and the rise in Mbit/s."""

    alarm_shares = (0.75, 0.25)

    def fit(self, loads, routing):
        self.median_ = np.median(loads, axis=0)
        self.deviation_ = loads.std(axis=0)
        self.thresholds_ = [5.0, 100.0]

    def score_tests(self, loads):
        rises = loads - self.median_
        return np.column_stack([(rises / self.deviation_).max(axis=1), rises.max(axis=1)])


class Negative(TwoTests):
    """Its scores and thresholds lie below zero, as log-likelihoods may."""

    def score_tests(self, loads, times):
        return super().score_tests(loads) - 1e4


class Online(TwoTests):
    online = True

    def score_tests(self, loads):
        self.bins_seen_ = getattr(self, "bins_seen_", 0) + len(loads)
        return super().score_tests(loads)


def flows(weeks):
    rng = np.random.default_rng(0)
    values = rng.uniform(20, 60, 25) * rng.lognormal(0, 0.1, (weeks * WEEK, 25))
    values[-10] = np.nan
    return values


def creep(detector, weeks=2, **tables):
    scenario = {
        "network": {"topology": GRAPH},
        "traffic": {"files": flows(weeks), "unit": "Mbit/s", "bin": "1h"},
        "attack": {"flows": ["A>C"], "scheme": "burst", "volume": 1, "clean_weeks": weeks - 2},
        "detector": {"name": detector},
        "anomaly": {"shape": "creep", "size": 5000},
        "evaluation": {"alarm_rate": 0.1},
    }
    for name, keys in tables.items():
        scenario[name] = scenario.get(name, {}) | keys
    return netanom.run(scenario, jobs=1).flows.iloc[-1]


@given(st.integers(0, 999), st.integers(1, 300), st.floats(0.001, 0.999))
def test_each_test_adds_its_share_of_the_alarms(seed, bins, alarm_rate):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(bins, 3)) + rng.normal(size=(bins, 1))
    thresholds = thresholds_in_turn(scores, [0.5, 0.3, 0.2], alarm_rate)
    flagged_so_far = np.logical_or.accumulate(scores > thresholds, axis=1).sum(axis=0)
    assert flagged_so_far == pytest.approx(alarm_rate * bins * np.array([0.5, 0.8, 1]), abs=1)


@pytest.mark.parametrize("detector", [TwoTests, Negative, Online])
def test_the_unnoticed_rate_is_the_headroom_under_the_lower_of_both_limits(detector):
    traffic = netanom.load_traffic(flows(2), GRAPH, unit="Mbit/s", bin="1h")
    path = traffic.routing.directions([traffic.routing.flow_index["A>C"]])[0] > 0
    model = netanom.fit_detector(TwoTests, traffic.week(0))
    week = np.delete(traffic.week(1).loads, -10, axis=0)
    scores = model.score_tests(week)
    first = np.quantile(scores[:, 0], 0.925)
    second = np.quantile(scores[scores[:, 0] <= first, 1], 0.9 / 0.925)
    headroom = (model.median_ + np.minimum(first * model.deviation_, second) - week)[:, path].min(axis=1)

    row = creep(detector)

    assert row["baseline_alarm_rate"] == pytest.approx(0.1, abs=0.01)
    expected = headroom[(scores <= [first, second]).all(axis=1)].mean()
    assert row["baseline_unnoticed_mbps"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("scheme", ["burst", "adaptive"])
def test_a_second_test_bounds_chaff_that_defeats_the_first(scheme):
    one_test = creep(Rise, attack={"scheme": "burst"})
    two_tests = creep(TwoTests, attack={"scheme": scheme})
    assert two_tests["baseline_unnoticed_mbps"] < two_tests["unnoticed_mbps"] < one_test["unnoticed_mbps"] / 2


def test_a_committee_of_them_keeps_its_guarantee():
    row = creep(TwoTests, weeks=4, retraining={"window": "21d", "committee": 3})
    assert row["alarm_rate"] == pytest.approx(0.1, abs=0.01)
    assert row["unnoticed_mbps"] <= row["guaranteed_mbps"] < 2 * row["baseline_unnoticed_mbps"]


def test_setting_the_thresholds_teaches_an_online_detector_nothing():
    loads = np.random.default_rng(0).normal(100, 1, (50, 3))
    detector = Online()
    detector.fit(loads, None)
    assert not hasattr(detector.calibrated(loads, 0.1), "bins_seen_") and detector.thresholds_ == [5, 100]


def test_it_passes_the_checks():
    assert netanom.check_detector(TwoTests)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"alarm_shares": (0.5, 0.2)}, "add up to 1"),
        ({"alarm_shares": "half"}, "add up to 1"),
        ({"alarm_shares": (0.5, 0.25, 0.25)}, "bins x tests"),
        ({"score_tests": lambda self, loads: loads.max(axis=1)}, "column_stack"),
        ({"score_tests": lambda self, loads: np.full((len(loads), 2), np.nan)}, "NaN"),
        ({"score_tests": MultiTestDetector.score_tests}, "needs a method score_tests"),
        ({"fit": Rise.fit}, "thresholds_"),
    ],
)
def test_a_mistake_in_the_class_gets_a_message(members, message):
    with pytest.raises(netanom.InputError, match=message):
        creep(type("Mistaken", (TwoTests,), members))
