import pickle
import tracemalloc
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.sources.opening import open_trace
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing
from netanom.traffic.deviation import largest_deviation
from netanom.traffic.synthetic.draw import Synthetic
from netanom.traffic.synthetic.model import HARMONICS, MEMORY_SECONDS, Model

ABILENE = load_routing(NetworkOptions())


def plain_trace(**parts):
    """144 flows of mean 1 with only the given parts of the model."""
    empty = {
        "level": 0.0,
        "cycles": np.zeros(2 * len(HARMONICS)),
        "loadings": np.zeros(1),
        "noise": np.zeros(5),
        "spikes": [0, 300, 1, 1, 1.0],
    }
    rows = {key: np.array([value] * 144, dtype=float) for key, value in (empty | parts).items()}
    return Synthetic(Model(ABILENE.flows, np.ones(144), common=np.array([[0, 1.0, 0, 0, 0]]), **rows), ABILENE, 300)


@given(st.integers(2, 9), st.integers(0, 10**6), st.booleans())
def test_a_week_is_its_flows_times_the_routing_matrix_whatever_fails_or_is_measured(nodes, seed, ready):
    rng = np.random.default_rng(seed)
    graph = nx.compose(nx.path_graph(nodes), nx.gnp_random_graph(nodes, 0.4, seed)).to_directed()
    nominal = route(graph)
    down = [tuple(edge) for edge in rng.permutation(list(graph.edges))[:2].tolist()]
    trace = open_trace(TrafficOptions(bin="2h"), replace(nominal, forwarding=None) if ready else nominal)
    flows = trace.values(seed % 50).astype(float)
    for routing in (None, route(graph, down), route(graph, down).measured(rng.permutation(len(nominal.links))[:4])):
        week = trace.week(seed % 50, routing)
        assert np.allclose(week.loads, flows @ (routing or nominal).matrix.T, rtol=1e-12)
        assert np.allclose(week.deviation, largest_deviation(flows), atol=1e-6 * flows.max())
        assert np.allclose(week.flow_means, flows.mean(axis=0), rtol=1e-5)
    assert flows.min() >= 0


def test_a_deviation_is_the_smaller_error_of_a_forward_and_a_backward_ewma():
    def forecast_errors(frame):
        forecasts = frame.ewm(alpha=0.25, adjust=False).mean().shift()
        return (frame - forecasts).abs().fillna(0).to_numpy()

    values = pd.DataFrame(np.random.default_rng(0).lognormal(size=(50, 3)))
    expected = np.minimum(forecast_errors(values), forecast_errors(values[::-1])[::-1]).max(axis=1)
    np.testing.assert_allclose(largest_deviation(values.to_numpy()), expected)


def test_a_week_depends_on_seed_repeat_and_index_alone():
    trace = open_trace(TrafficOptions(), ABILENE).redrawn(4, 1)
    first = trace.week(5).loads
    trace.week(2), trace.redrawn(9, 9).week(5)
    assert np.array_equal(first, pickle.loads(pickle.dumps(trace)).week(5).loads)
    for other in (trace.week(6), trace.redrawn(4, 0).week(5), trace.redrawn(3, 1).week(5)):
        assert not np.allclose(first, other.loads, rtol=0.01)


@pytest.mark.parametrize("process", range(5))
def test_noise_has_the_variance_and_memory_of_its_process_also_from_one_week_into_the_next(process):
    trace = plain_trace(noise=0.3 * np.eye(5)[process])
    noise = np.log([trace.values(index) for index in range(12)])
    expected = np.exp(-300 / MEMORY_SECONDS[process]) if process else 0
    for before, after, slack in [(noise[:, :-1], noise[:, 1:], 0.005), (noise[:-1, -1], noise[1:, 0], 0.07)]:
        assert after.std() == pytest.approx(0.3, rel=0.06)
        assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(expected, abs=slack)
    between_flows = np.corrcoef(noise.reshape(-1, 144).T)[np.triu_indices(144, 1)]
    assert abs(between_flows.mean()) < 0.005


def test_common_noise_correlates_flows():
    noise = np.log(plain_trace(noise=[0.2, 0, 0, 0, 0], loadings=[0.2]).values(0))
    assert np.corrcoef(noise.T)[np.triu_indices(144, 1)].mean() == pytest.approx(0.5, abs=0.04)


def test_cycles_are_exact():
    cycles = np.zeros(2 * len(HARMONICS))
    cycles[2 * HARMONICS.index(7)] = 0.5
    day = np.exp(0.5 * np.cos(2 * np.pi * np.arange(2016) / 288))
    assert np.allclose(plain_trace(cycles=cycles).values(3)[:, 7], day, rtol=1e-5)


def test_spikes_follow_their_rate_length_and_pareto_law():
    single = plain_trace(spikes=[10, 300, 2, 200, 1.5]).values(0) - 1
    assert (single > 0).sum() == pytest.approx(1440, rel=0.1)
    assert stats.kstest(single[single > 0], stats.truncpareto(1.5, 100, scale=2).cdf).pvalue > 0.001
    long = plain_trace(spikes=[10, 1200, 2, 2.001, 1.5]).values(0) - 1
    assert long.sum() == pytest.approx(1440 * 4 * 2, rel=0.12)


def test_memory_stays_far_below_bins_times_flows():
    trace = open_trace(TrafficOptions(), route(nx.random_labeled_tree(90, seed=1).to_directed()))
    trace.week(0)
    tracemalloc.start()
    trace.week(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2016 * 90**2 * 8 / 6


@pytest.mark.parametrize("length", ["2d", "0.01s"])
def test_absurd_bin_lengths_are_refused(length):
    with pytest.raises(InputError, match=r"traffic\.bin"):
        open_trace(TrafficOptions(bin=length), ABILENE)
