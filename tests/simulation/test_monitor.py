"""The monitor: blocks of any length, online detectors, times and committees."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netanom


def monitor_for(ring, flows, detector, **retraining):
    traffic = netanom.load_traffic(flows, ring.graph, unit="Mbit/s", bin="2h")
    return netanom.make_monitor(ring.detectors.get(detector, detector), traffic, **retraining), traffic.loads


@given(
    detector=st.sampled_from(["pca", "level", "windowed", "online"]),
    every=st.sampled_from(["7d", "1d", "10h"]),
    committee=st.sampled_from([1, 3]),
    reject=st.booleans(),
    cuts=st.lists(st.integers(0, 252), max_size=6),
)
def test_the_length_of_the_blocks_changes_nothing(ring, detector, every, committee, reject, cuts):
    flows = ring.flows(0, 3)
    flows[[100, 101, 170]] = np.nan
    whole, loads = monitor_for(ring, flows, detector, every=every, committee=committee, reject_flagged=reject)
    pieces = whole.copy()
    seen = whole.step(loads)
    parts = [pieces.step(block) for block in np.split(loads, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate([part.scores for part in parts]), seen.scores, atol=1e-9)
    np.testing.assert_allclose(np.concatenate([part.thresholds for part in parts]), seen.thresholds)
    assert np.isfinite(seen.scores[ring.week :]).sum() == 2 * ring.week - 3


@given(
    seed=st.integers(0, 100),
    shape=st.sampled_from(["spike", "ramp", "creep"]),
    rate=st.sampled_from([None, 0.1]),
    quiet=st.booleans(),
    during_test=st.booleans(),
)
def test_an_online_detector_equals_its_windowed_twin(ring, seed, shape, rate, quiet, during_test):
    scenario = ring.scenario(
        ring.flows(seed, 3),
        attack={"scheme": "random", "flows": ["A>C", "all>B"], "quiet": quiet, "during_test": during_test},
        detector={"name": [ring.detectors["windowed"], ring.detectors["online"]]},
        anomaly={"shape": shape, "size": 400 if shape == "creep" else 60, "duration": "12h", "normal_below": 100},
        evaluation={"alarm_rate": rate},
    )
    scenario["attack"]["clean_weeks"] = 1
    table = netanom.run(scenario, jobs=1).flows
    windowed, online = (rows.select_dtypes("number").to_numpy() for _, rows in table.groupby("detector", sort=False))
    np.testing.assert_allclose(online, windowed, rtol=1e-6, atol=1e-9)


def test_an_online_detector_gets_each_bin_once_and_keeps_its_state_through_training(ring):
    class Recording:
        online = True
        threshold_ = 1.0

        def __init__(self):
            self.times = ()

        def fit(self, loads, routing):
            pass

        def score(self, loads, times):
            self.times += tuple(times)
            return np.zeros(len(loads))

    flows = ring.flows(0, 3)
    flows[100] = np.nan
    monitor, loads = monitor_for(ring, flows, Recording, every="1d")
    monitor.step(loads)
    assert monitor.models[0].times == tuple(7200.0 * t for t in range(ring.week, 3 * ring.week) if t != 100)


def test_the_work_of_an_online_detector_is_linear_in_the_bins(ring):
    scored = []

    class Counting(ring.detectors["online"]):
        def score(self, loads):
            scored.append(len(loads))
            return super().score(loads)

    def bins_scored(bin, repeat):
        scored.clear()
        scenario = ring.scenario(np.repeat(ring.flows(0, 2), repeat, axis=0), traffic={"bin": bin})
        netanom.run(scenario | {"attack": {"flows": 1}, "detector": {"name": Counting}}, jobs=1)
        return sum(scored)

    assert bins_scored("30min", 4) <= 4 * bins_scored("2h", 1)


def test_times_tell_the_local_time_of_day(ring):
    seen = []

    class Clocked(ring.detectors["level"]):
        def fit(self, loads, routing, times):
            seen.append(times[0] % 86400)
            super().fit(loads, routing, times)

    index = pd.date_range("2024-03-04 06:00", periods=2 * ring.week, freq="2h", tz="Asia/Tokyo")
    frame = pd.DataFrame(ring.flows(0, 2), index, list(ring.routing.flows))
    netanom.run(ring.scenario(frame, attack={"flows": 1, "volume": 0}, detector={"name": Clocked}), jobs=1)
    assert seen == [6 * 3600]


def test_retraining_goes_on_in_the_test_week(ring):
    flows = ring.flows(0, 2)
    flows[ring.week :, 7] += 300
    scenario = ring.scenario(flows, attack={"volume": 0, "flows": 2}, retraining={"every": ["7d", "1d"]})
    weekly, daily = netanom.run(scenario, jobs=1).summary["alarm_rate"]
    assert weekly == 1 and daily < 0.3


def test_a_committee_takes_the_median_vote_of_the_latest_parts(ring):
    monitor, loads = monitor_for(ring, ring.flows(1, 5), "pca", window="21d", committee=3)
    scores, weeks = monitor.step(loads).scores.reshape(5, -1), loads.reshape(5, ring.week, -1)

    def vote(trained, scored):
        model = netanom.make_detector("pca").fit(weeks[trained], ring.routing)
        low, high = np.percentile(model.score(weeks[trained]), [25, 75])
        return (model.score(weeks[scored]) - model.threshold_) / (high - low)

    np.testing.assert_allclose(scores[1], vote(0, 1))
    np.testing.assert_allclose(scores[2], np.maximum(vote(0, 2), vote(1, 2)))
    np.testing.assert_allclose(scores[4], np.median([vote(week, 4) for week in (1, 2, 3)], axis=0))


def test_a_detectors_own_retraining_holds_unless_a_key_overrides_it(ring):
    class Patient(ring.detectors["level"]):
        retraining = {"window": "21d", "committee": 3}  # noqa: RUF012

    own, _ = monitor_for(ring, ring.flows(0, 1), Patient)
    overridden, _ = monitor_for(ring, ring.flows(0, 1), Patient, committee=1)
    assert [(each.policy.window, each.policy.committee) for each in (own, overridden)] == [(252, 3), (252, 1)]
    with pytest.raises(netanom.InputError, match="odd"):
        monitor_for(ring, ring.flows(0, 1), Patient, committee=2)
