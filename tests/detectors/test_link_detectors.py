import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.detectors import autoencoder
from netanom.detectors.links.daily_profile import DailyProfile
from netanom.detectors.links.link_limit import LinkLimit
from netanom.detectors.links.smoothing import EWMA, HoltWinters
from netanom.network.routing import route
from netanom.simulation.monitor import Monitor

ROUTING = route(nx.DiGraph(["AB", "BA"]))
TIMES = np.arange(240) * 3600.0
LOADS = (100 + 40 * np.sin(2 * np.pi * TIMES / 86400))[:, None] + np.random.default_rng(0).normal(0, 3, (240, 6))


def test_link_limit_is_the_largest_ratio_to_the_95th_percentile():
    scores = LinkLimit().fit(LOADS[:168], ROUTING).score(LOADS[168:])
    assert scores == pytest.approx((LOADS[168:] / np.percentile(LOADS[:168], 95, axis=0)).max(axis=1))


def test_daily_profile_sees_a_rise_at_night_that_stays_under_the_peak():
    detector, test = DailyProfile().fit(LOADS[:168], ROUTING, TIMES[:168]), LOADS[168:].copy()
    test[18, 2] += 50
    assert test[18, 2] < LOADS.max() and detector.score(test, TIMES[168:])[18] == pytest.approx(50, abs=10)


@pytest.mark.parametrize("kind", [LinkLimit, DailyProfile])
def test_a_subclass_with_its_own_score_gets_a_threshold_on_that_score(kind):
    class Doubled(kind):
        def score(self, loads, times=None):
            return 2 * super().score(loads)

    assert Doubled().fit(LOADS, ROUTING).threshold_ == pytest.approx(2 * kind().fit(LOADS, ROUTING).threshold_)


def test_ewma_agrees_with_pandas():
    frame = pd.DataFrame(np.vstack([LOADS[:168].mean(axis=0), LOADS]))
    errors = LOADS - frame.ewm(halflife=6, adjust=False).mean().to_numpy()[:-1]
    detector = EWMA(half_life="6h").fit(LOADS[:168], ROUTING, TIMES[:168])
    scores = np.r_[detector.score(LOADS[168:200], TIMES[168:200]), detector.score(LOADS[200:], TIMES[200:])]
    assert scores == pytest.approx((errors[168:] / np.sqrt((errors[:168] ** 2).mean(axis=0))).max(axis=1))


def test_holt_winters_agrees_with_the_textbook_recursion():
    detector = HoltWinters(half_life="1h", beta=0.2, gamma=0.3).fit(LOADS[:168], ROUTING, TIMES[:168])
    level, trend, season, expected = detector.level_.copy(), detector.trend_.copy(), detector.season_.copy(), []
    for hour, load in enumerate(LOADS[168:]):
        expected.append(((load - level - trend - season[hour % 24]) / detector.scales_).max())
        level, before = 0.5 * (load - season[hour % 24]) + 0.5 * (level + trend), level
        trend = 0.2 * (level - before) + 0.8 * trend
        season[hour % 24] = 0.3 * (load - level) + 0.7 * season[hour % 24]
    assert detector.score(LOADS[168:], TIMES[168:]) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [EWMA, HoltWinters])
def test_skipping_unread_trainings_changes_no_assessment(kind, monkeypatch):
    class RefittedWeekly(kind):
        def fit(self, loads, routing, times=None):
            return super().fit(loads, routing, times)

    graph = nx.cycle_graph("ABCDE").to_directed()
    cycle = 1 + 0.2 * np.sin(2 * np.pi * np.arange(8 * 84) / 12)
    flows = 40 * cycle[:, None] * np.random.default_rng(0).lognormal(0, 0.1, (len(cycle), 25))
    overrides = {"attack.flows": ["A>C", "all>B"]}
    skips = []
    retrain = Monitor.retrain

    def counting_retrain(monitor, skipped=None):
        skips.append(skipped is not None and skipped.any())
        return retrain(monitor, skipped)

    def assess(detector):
        result = netanom.assess([detector], flows, graph, unit="Mbit/s", bin="2h", overrides=overrides, jobs=1)
        return result.targets.drop(columns="detector")

    monkeypatch.setattr(Monitor, "retrain", counting_retrain)
    refitted = assess(RefittedWeekly())
    assert not any(skips)
    skipping = assess(kind())
    assert any(skips)
    pd.testing.assert_frame_equal(skipping, refitted, rtol=1e-9)


@pytest.mark.parametrize("kind", [LinkLimit, DailyProfile, EWMA, HoltWinters])
def test_an_idle_link_scores_finitely_and_alarms_once_it_carries_traffic(kind):
    idle = LOADS * (np.arange(6) > 0)
    detector, test = kind().fit(idle, ROUTING), idle[:2].copy()
    test[1, 0] = 100
    scores = detector.score(test)
    assert np.isfinite(scores).all() and (scores > detector.threshold_).tolist() == [False, True]


def test_the_autoencoder_learns_how_links_move_together_and_follows_its_seed():
    pytest.importorskip("torch")
    first, other = (autoencoder.Autoencoder(code=1, steps=100, seed=seed).fit(LOADS, ROUTING) for seed in (0, 1))
    together, apart = first.score(np.array([[130.0] * 6, [130.0] * 5 + [70.0]]))
    assert together < first.threshold_ < apart and first.threshold_ != other.threshold_


def test_the_autoencoder_says_what_to_install(monkeypatch):
    monkeypatch.setattr("netanom.core.extras.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"torch is not installed.*pip install"):
        autoencoder.Autoencoder()
