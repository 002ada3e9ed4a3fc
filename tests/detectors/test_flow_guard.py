"""`flow-guard` against a plain loop over the manual's paragraph, and under the attacks that it is meant to stand."""

import statistics

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netanom
from netanom.detectors.flow_guard import FlowGuard

BIN = 900
DAY = 96
WEEK = 7 * DAY
LEVELS = np.array([20.0, 100.0, 400.0, 1000.0])


def traffic(weeks, seed=0):
    """Four series with a daily cycle and 3% of noise. The third also bursts."""
    rng = np.random.default_rng(seed)
    times = BIN * np.arange(weeks * WEEK, dtype=float)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * times / 86400)
    loads = cycle[:, None] * LEVELS * rng.lognormal(0, 0.03, (len(times), 4))
    loads[:, 2] += (rng.random(len(times)) < 0.05) * rng.exponential(80, len(times))
    return loads, times


def by_the_manual(loads, times):
    """One series' usual load in each half hour of the week, its spread and its peak."""
    slots = (times // 1800 % 336).astype(int)
    medians = [statistics.median(loads[slots == slot]) for slot in range(336)]
    usual = np.array([statistics.median(medians[(slot + day) % 336] for day in (-48, 0, 48)) for slot in range(336)])
    weeks = (loads - usual[slots]).reshape(-1, WEEK if len(loads) > WEEK else DAY)
    spread = statistics.median_low(np.sqrt(np.mean(week**2)) for week in weeks)
    peak = statistics.median_low(week.max() for week in weeks)
    if len(loads) == WEEK:
        peak = sorted(weeks.max(axis=1))[-2]
    return usual, spread, peak


@pytest.mark.parametrize("weeks", [1, 2, 5, 6])
def test_its_own_limits_are_those_of_the_manual(weeks):
    loads, times = traffic(weeks)
    usual, spread, peak = map(np.array, zip(*(by_the_manual(series, times) for series in loads.T), strict=True))
    level = usual.mean(axis=1)
    typical = (usual**2 + spread[:, None] ** 2).sum() / usual.sum()

    detector = FlowGuard().fit(loads, None, times)

    assert detector.usual(1800.0 * np.arange(336)) == pytest.approx(usual.T)
    expected = np.minimum(np.maximum(2 * peak, 0.4 * (level + 0.02 * level.mean())), typical)
    assert detector.limits_ == pytest.approx(expected)


def test_with_an_alarm_rate_it_flags_what_the_three_tests_of_the_manual_flag():
    loads, times = traffic(6)
    week, week_times = traffic(1, seed=1)
    usual, spread, _ = map(np.array, zip(*(by_the_manual(series, times) for series in loads.T), strict=True))
    level = usual.mean(axis=1)
    floor = 0.02 * level.mean()
    rises = week - np.repeat(usual.T, 2, axis=0)
    flagged = set()
    for scale, share_so_far in (1, 0.8), (level + floor, 0.9), (spread + floor, 1.0):
        for index in np.argsort(-(rises / scale).max(axis=1)):
            if len(flagged) < int(0.1 * share_so_far * WEEK):
                flagged.add(index)

    detector = FlowGuard().fit(loads, None, times).calibrated(week, 0.1, week_times)

    # A share is no whole number of bins, so each test may take one bin more.
    found = set(np.flatnonzero(detector.score(week, week_times) > 1))
    assert flagged <= found and len(found) <= len(flagged) + 1


@pytest.mark.parametrize("first_day", range(7))
@pytest.mark.parametrize("factor", [0.3, 2.0])
def test_it_learns_a_weekend_on_whichever_days_it_falls(first_day, factor):
    loads, times = traffic(2)
    loads[(times // 86400 - first_day) % 7 < 2] *= factor
    detector = FlowGuard().fit(loads[:WEEK], None, times[:WEEK])
    assert detector.usual(times[WEEK:])[:, 3] == pytest.approx(loads[WEEK:, 3], rel=0.2)


def test_a_flood_of_a_whole_day_in_the_only_training_week_does_not_become_usual():
    loads, times = traffic(1)
    loads[2 * DAY : 3 * DAY, 1] += 5000
    detector = FlowGuard().fit(loads, None, times)
    assert (detector.score(loads, times)[2 * DAY : 3 * DAY] > 1).all()


@pytest.mark.parametrize("dated", [True, False])
def test_a_small_flood_in_the_only_training_week_does_not_raise_the_limit(dated):
    loads, times = traffic(1)
    loads[300:304, 1] += 150
    if not dated:
        times = None
    scores = FlowGuard().fit(loads, None, times).score(loads, times)
    assert (scores[300:304] > 1).all()


def test_absent_values_cost_only_their_own_series():
    loads, times = traffic(3)
    whole = FlowGuard().fit(loads, None, times)
    gappy = np.column_stack([loads, np.full(len(loads), np.nan)])
    gappy[np.random.default_rng(0).random(len(loads)) < 0.3, 0] = np.nan

    detector = FlowGuard().fit(gappy, None, times)

    assert np.array_equal(detector.usual(times)[:, 1:4], whole.usual(times)[:, 1:])
    assert detector.limits_[:4] == pytest.approx(whole.limits_, rel=0.02)
    gappy[10, 0] = np.nan
    gappy[10, 1] += 100
    gappy[11] = np.nan
    scores = detector.score(gappy, times)
    assert scores[10] > 1 and np.flatnonzero(np.isnan(scores)).tolist() == [11]


def test_a_week_of_which_a_series_has_a_sliver_does_not_set_its_limit():
    loads, times = traffic(2)
    loads[: WEEK - 2, 2] = np.nan
    assert FlowGuard().fit(loads, None, times).limits_[2] > 400


@pytest.mark.parametrize("bins", [1, 4, DAY, 3 * DAY])
def test_a_short_history_gives_a_usual_load_for_the_whole_week(bins):
    loads, times = traffic(1)
    usual = FlowGuard().fit(loads[:bins], None, times[:bins]).usual(times)
    assert (usual >= loads[:bins].min(axis=0)).all() and (usual <= loads[:bins].max(axis=0)).all()


def test_idle_series_score_finitely_and_no_values_are_refused():
    idle, busy = FlowGuard().fit(np.zeros((10, 3))).score(np.array([[0.0, 0, 0], [0, 1, 0]]))
    assert idle == 0 and 1 < busy < np.inf
    with pytest.raises(netanom.InputError, match="no values"):
        FlowGuard().fit(np.full((10, 3), np.nan))


def test_min_size_is_the_rise_that_alarms_on_every_series():
    loads, times = traffic(1)
    detector = netanom.make_detector("flow-guard", min_size="0.5 Gbit/s").fit(loads, None, times)
    usual = detector.usual(times[:4])
    assert (detector.score(usual + 499 * np.eye(4), times[:4]) < detector.threshold_).all()
    assert (detector.score(usual + 501 * np.eye(4), times[:4]) > detector.threshold_).all()


@settings(max_examples=15)
@given(st.integers(0, 99), st.sets(st.integers(0, 5), min_size=1, max_size=2), st.floats(0.01, 1), st.floats(1, 1e6))
def test_no_chaff_in_two_weeks_of_six_hides_a_flood(seed, poisoned_weeks, duty, height):
    loads, times = traffic(7, seed)
    rng = np.random.default_rng(seed)
    for week in poisoned_weeks:
        loads[week * WEEK : (week + 1) * WEEK, 1] += (rng.random(WEEK) < duty) * height
    detector = FlowGuard().fit(loads[:-WEEK], None, times[:-WEEK])
    flooded = loads[-WEEK:] + np.array([0, 70, 0, 0])
    assert (detector.score(flooded, times[-WEEK:]) > 1).all()


def test_pulses_in_every_week_raise_the_limit_no_higher_than_that_of_the_first_test():
    loads, times = traffic(7)
    loads[:-WEEK:20, 1] += 1e5
    test = (loads[-WEEK:], 0.05, times[-WEEK:])
    limits = FlowGuard().fit(loads[:-WEEK], None, times[:-WEEK]).calibrated(*test).limits_
    rises = FlowGuard().fit(loads[:-WEEK], None, times[:-WEEK]).excess(loads[-WEEK:], times[-WEEK:])
    assert limits[1] <= np.quantile(rises.max(axis=1), 0.96) < 200


def test_it_finds_one_flood_among_thousands_of_series():
    loads = np.random.default_rng(0).normal(100, 1, (60, 5000))
    detector = FlowGuard().fit(loads[:48], None, 1800.0 * np.arange(48))
    loads[50, 4321] += 60
    assert np.flatnonzero(detector.score(loads, 1800.0 * np.arange(60)) > 1).tolist() == [50]


def test_a_stored_scenario_that_sets_allowance_runs(tmp_path):
    file = tmp_path / "stored.toml"
    file.write_text('[attack]\nflows = 1\n[detector]\nname = "flow-guard"\nallowance = 10\n')
    result = netanom.run(file, {"network.topology": nx.cycle_graph("ABC"), "traffic.bin": "1h"}, jobs=1)
    assert len(result.flows) == 1 and any("allowance" in note for note in result.notes)
