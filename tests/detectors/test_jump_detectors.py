from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from netanom import InputError
from netanom.detectors.batch import Scorer, fit_each
from netanom.detectors.jumps import flow_filters
from netanom.detectors.jumps.flow_filters import FlowFilters
from netanom.detectors.jumps.flow_match import FlowMatch
from netanom.detectors.jumps.link_jump import LinkJump
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing, route

ROUTING = route(nx.wheel_graph("ABCDEF").to_directed())
MATRIX = ROUTING.matrix.toarray()
TARGET = ROUTING.flow_index["B>C"]
ONE_LINK = Routing(sparse.csc_array([[1.0]]), ("A>B",), ("A>B",), np.array([np.nan]))
both = pytest.mark.parametrize("kind", [FlowMatch, LinkJump])
seeds = st.integers(0, 10**6)


def traffic(rng, bins=300):
    cycle = 1 + 0.3 * np.sin(np.arange(bins)[:, None] / 45 + rng.uniform(0, 1, 36))
    return rng.lognormal(3, 0.7, 36) * cycle * rng.lognormal(0, 0.1, (bins, 36)) @ MATRIX.T


def with_gaps(rng, loads):
    loads = loads.copy()
    loads[rng.random(len(loads)) < 0.15] = np.nan
    for start in rng.integers(0, len(loads), 3):
        loads[start : start + rng.integers(1, 25)] = np.nan
    return loads


def filters_of(model):
    weights = model.filters_.precision @ MATRIX
    return weights / (weights * MATRIX).sum(axis=0)


def alarms_on_one_flow(levels, min_size=90):
    loads = np.array(levels, dtype=float)[:, None]
    model = FlowMatch(min_size=min_size).fit(loads, ONE_LINK)
    return np.flatnonzero(model.score(loads) > model.threshold_).tolist()


def test_flow_match_scores_as_its_description_says():
    loads = traffic(np.random.default_rng(0), 120)
    loads[60:72] += np.outer(np.linspace(10, 120, 12), MATRIX[:, TARGET])
    model = FlowMatch(min_size=40).fit(loads, ROUTING)
    levels = loads @ filters_of(model)
    expected = []
    for t in range(13, len(loads)):
        jump = levels[t] - np.minimum(levels[t - 3 : t].max(axis=0), levels[t - 1] + 20)
        bar = np.minimum(40 / 3 + 6 * np.abs(np.diff(levels[t - 13 : t], axis=0)).mean(axis=0), 40)
        rise = levels[t] - levels[t - 12] - np.diff(levels[t - 12 : t + 1], axis=0).max(axis=0)
        ramp = np.minimum(rise / np.maximum(levels[t - 12], 40), 12 * jump / 40)
        expected.append(40 * max(0, *jump / bar, *ramp))
    np.testing.assert_allclose(model.score(loads)[13:], expected, atol=1e-8)


def test_link_jump_is_the_largest_rise_over_the_median_of_three():
    loads = traffic(np.random.default_rng(0), 50)
    expected = [max(0, *loads[t] - np.median(loads[t - 3 : t], axis=0)) for t in range(3, 50)]
    np.testing.assert_allclose(LinkJump().fit(loads, ROUTING).score(loads)[3:], expected)


def test_a_steady_flow_alarms_at_a_third_of_min_size_and_a_restless_one_at_all_of_it():
    steady = [50] * 20
    restless = [0, 50] * 10
    assert alarms_on_one_flow([*steady, 79]) == [] and alarms_on_one_flow([*steady, 81]) == [20]
    assert alarms_on_one_flow([*restless, 139]) == [] and alarms_on_one_flow([*restless, 141]) == [20]


def test_a_level_shift_alarms_once_and_a_dip_never():
    assert alarms_on_one_flow([50] * 20 + [300] * 20) == [20]
    assert alarms_on_one_flow([100] * 20 + [40, 40] + [100] * 20) == []


def test_an_earlier_burst_does_not_hide_a_large_spike():
    assert alarms_on_one_flow([0] * 20 + [1000, 0, 140]) == [20, 22]


def test_a_ramp_alarms_unless_it_is_small_beside_the_flow():
    ramp = np.r_[np.zeros(20), np.arange(1, 13) * 10]
    assert alarms_on_one_flow(20 + ramp) == [30, 31]
    assert alarms_on_one_flow(500 + ramp) == []


def test_filters_reach_the_variances_of_independent_flows(monkeypatch):
    monkeypatch.setattr(flow_filters, "ROUNDS", 60)
    monkeypatch.setattr(flow_filters, "LINK_NOISE", 1e-6)
    monkeypatch.setattr(flow_filters, "UNCLIPPED_SHARE", 0.9999)
    rng = np.random.default_rng(0)
    routing = route(nx.path_graph("ABC").to_directed())
    matrix = routing.matrix.toarray()
    deviations = rng.uniform(1, 3, 9)
    learnt = FlowFilters.learn(rng.normal(0, deviations, (40_000, 9)).cumsum(axis=0) @ matrix.T, routing)
    best = np.linalg.pinv(matrix * deviations**2 @ matrix.T)
    ratio = learnt.gains / np.diag(matrix.T @ best @ matrix)
    np.testing.assert_allclose(ratio / ratio.mean(), 1, atol=0.08)


def test_chaff_that_follows_the_ingress_link_spoils_a_sample_covariance_but_not_the_filter():
    train, test = np.split(traffic(np.random.default_rng(1), 2000), 2)
    ingress = train[:, ROUTING.link_index["*>B"]]
    path = MATRIX[:, TARGET]
    poisoned = train + np.outer(3 * (ingress - ingress.min()), path)

    def noise(weights):
        return np.diff(test @ weights / (weights @ path)).std()

    sampled = [noise(np.linalg.pinv(np.cov(np.diff(loads, axis=0).T)) @ path) for loads in (train, poisoned)]
    ours = [noise(filters_of(FlowMatch().fit(loads, ROUTING))[:, TARGET]) for loads in (train, poisoned)]
    assert sampled[1] > 3 * sampled[0]
    assert ours[1] < 1.5 * ours[0] < 1.7 * sampled[0]


@both
def test_no_amount_of_chaff_on_one_path_doubles_the_threshold(kind):
    loads = traffic(np.random.default_rng(0))
    clean, flooded = (kind().fit(loads + chaff * MATRIX[:, TARGET], ROUTING).threshold_ for chaff in (0, 1e9))
    assert clean < flooded < 2 * clean


@both
@settings(max_examples=15)
@given(seed=seeds, during=st.booleans())
def test_a_spike_tried_at_every_bin_at_once_scores_as_one_at_a_time(kind, seed, during):
    rng = np.random.default_rng(seed)
    links = np.sort(rng.permutation(32)[: rng.integers(3, 33)])
    routing = ROUTING.measured(links)
    loads = with_gaps(rng, traffic(rng, 150))[:, links]
    chaff = rng.exponential(30, (2, 150))
    batch = TargetBatch.of(loads, routing, routing.directions(rng.integers(0, 36, 2)), chaff)
    models = fit_each(kind(), batch)
    spike = rng.uniform(10, 100, 1)
    background = chaff if during else None
    expected = Scorer(models, batch).peaks(spike, background)
    np.testing.assert_allclose(kind().scorer(models, batch).peaks(spike, background), expected, atol=1e-6)


@both
@settings(max_examples=10)
@given(seed=seeds)
def test_a_score_reads_its_memory_and_nothing_else(kind, seed):
    rng = np.random.default_rng(seed)
    loads = with_gaps(rng, traffic(rng, 120))
    model = kind().fit(loads, ROUTING)
    present = ~np.isnan(loads[:, 0])
    scores = model.score(loads)
    assert np.array_equal(np.isfinite(scores), present)
    for t in np.flatnonzero(present):
        assert model.score(loads[max(0, t - model.memory) : t + 1])[-1] == pytest.approx(scores[t], abs=1e-6)


@both
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_no_result_depends_on_the_unit(kind, unit):
    loads = traffic(np.random.default_rng(0))
    ours = kind().fit(loads, ROUTING)
    scaled = kind().fit(loads * unit, ROUTING)
    np.testing.assert_allclose(scaled.score(loads * unit) / scaled.threshold_, ours.score(loads) / ours.threshold_)


AWKWARD = {
    "fewer bins than links": lambda loads: loads[:5],
    "constant links": lambda loads: np.tile(loads[0], (50, 1)),
    "one link moves": lambda loads: np.where(np.arange(32) == 3, loads, loads[0]),
    "an absurd bin": lambda loads: loads * np.where(np.arange(len(loads)) == 7, 1e6, 1)[:, None],
    "overwhelming chaff": lambda loads: loads + np.outer(np.arange(len(loads)) % 2 * 2e5, MATRIX[:, TARGET]),
    "every other bin missing": lambda loads: np.where(np.arange(len(loads))[:, None] % 2, np.nan, loads),
}


@pytest.mark.parametrize("spoil", AWKWARD.values(), ids=AWKWARD)
def test_awkward_training_bins_still_give_a_working_detector(spoil):
    loads = traffic(np.random.default_rng(0))
    model = FlowMatch(min_size=120).fit(spoil(loads), ROUTING)
    loads[200] += 200 * MATRIX[:, TARGET]
    assert np.flatnonzero(model.score(loads) > model.threshold_).tolist() == [200]
    flows, sizes = model.identify(loads)
    assert flows[200] == TARGET and sizes[200] == pytest.approx(200, rel=0.15)


def test_a_stuck_counter_does_not_hide_the_flows_that_cross_it():
    loads = traffic(np.random.default_rng(0))
    loads[200] += 200 * MATRIX[:, TARGET]
    loads[:, ROUTING.link_index["B>C"]] = 0
    model = FlowMatch(min_size=120).fit(loads[:190], ROUTING)
    assert model.score(loads)[200] > 120 and model.identify(loads)[0][200] == TARGET


def test_a_link_that_carries_a_sliver_of_a_flow_is_not_magnified():
    routing = replace(ONE_LINK, matrix=sparse.csc_array([[1.0, 0.01, 0.0]]), flows=("A>B", "A>C", "C>A"))
    loads = np.random.default_rng(0).normal(100, 2, (200, 1))
    assert FlowMatch().fit(loads, routing).score(loads) == pytest.approx(FlowMatch().fit(loads, ONE_LINK).score(loads))


def test_a_ramp_is_named_with_its_whole_rise():
    loads = traffic(np.random.default_rng(0))
    loads[200:212] += np.outer(np.arange(1, 13) * 25, MATRIX[:, TARGET])
    flows, sizes = FlowMatch(min_size=120).fit(loads[:190], ROUTING).identify(loads)
    assert flows[211] == TARGET and sizes[211] == pytest.approx(300, rel=0.1)


@both
def test_training_bins_that_say_nothing_are_refused(kind):
    with pytest.raises(InputError, match=r"detector\.min_size"):
        kind().fit(np.zeros((50, 32)), ROUTING)
    with pytest.raises(InputError, match="2 training bins"):
        kind().fit(np.ones((1, 32)), ROUTING)
