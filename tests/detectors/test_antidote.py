import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from netanom import InputError
from netanom.detectors.subspace.antidote import Antidote, pca_grid, spatial_median
from netanom.detectors.subspace.fast.antidote_kernels import spread_of
from netanom.detectors.subspace.pca import PCA
from netanom.network.routing import route
from netanom.network.topology import NetworkOptions, load_routing

ROUTING = route(nx.cycle_graph("ABCDE").to_directed())


def traffic(bins=400, seed=0):
    rng = np.random.default_rng(seed)
    cycle = 1 + 0.3 * np.sin(np.arange(bins) / 20)
    return cycle[:, None] * np.linspace(20, 100, 25) * rng.lognormal(0, 0.1, (bins, 25)) @ ROUTING.matrix.T


def plain_grid(points):
    """The first PCA-GRID direction, with a sort for every median."""
    order = np.argsort(-stats.median_abs_deviation(points))
    axes = np.eye(len(order))
    direction = axes[order[0]]
    for cycle in range(11):
        for j in order:
            if abs(direction[j]) > 1 - 1e-6:
                continue
            rest = direction - direction[j] * axes[j]
            angles = np.arcsin(direction[j]) + np.linspace(-0.5, 0.5, 25) * np.pi / 2**cycle
            tries = np.outer(np.cos(angles), rest / np.linalg.norm(rest)) + np.outer(np.sin(angles), axes[j])
            direction = tries[stats.median_abs_deviation(points @ tries.T).argmax()]
    return direction


@given(st.lists(st.integers(-5, 5) | st.integers(-(2**27), 2**27), min_size=1, max_size=80))
def test_counting_finds_the_mad_that_sorting_finds(values):
    assert spread_of(4.0 * np.array(values)).mad == 4 * stats.median_abs_deviation(values)


@pytest.mark.parametrize("bins", [201, 300, 1500])
def test_the_search_takes_the_same_turns_as_a_plain_one(bins):
    rng = np.random.default_rng(bins)
    points = rng.standard_t(3, (bins, 6)) @ rng.normal(size=(6, 6))
    assert abs(pca_grid(points, 1)[0] @ plain_grid(points)) == pytest.approx(1, abs=1e-12)


def test_the_axes_of_a_gaussian_are_found_in_order():
    rng = np.random.default_rng(0)
    axes = stats.ortho_group.rvs(5, random_state=1)
    components = pca_grid(rng.normal(size=(6000, 5)) * [27, 9, 3, 1, 1] @ axes, 3)
    assert components @ components.T == pytest.approx(np.eye(3), abs=1e-12)
    assert (np.abs((components * axes[:3]).sum(axis=1)) > 0.97).all()


@pytest.mark.parametrize(("week", "in_r"), [(19, [1.371440e08, 5.957243e07]), (20, [1.469744e08, 5.150528e07])])
def test_the_first_two_mads_of_a_real_week_are_those_of_rs_pcagrid(data, week, in_r):
    routing = load_routing(NetworkOptions())
    loads = np.load(data / "abilene" / f"week{week}.npy") @ routing.matrix.T
    projections = loads @ Antidote(components=2).fit(loads, routing).components_.T
    assert stats.median_abs_deviation(projections, scale="normal") == pytest.approx(in_r, rel=0.02)


@given(st.integers(0, 1000), st.integers(5, 60))
def test_no_point_has_a_smaller_total_distance_than_the_spatial_median(seed, count):
    points = np.random.default_rng(seed).standard_t(2, (count, 3)).round()

    def total(centre):
        return np.linalg.norm(points - centre, axis=1).sum()

    best = optimize.minimize(total, points.mean(axis=0), method="Nelder-Mead", tol=1e-10).fun
    assert total(spatial_median(points)) <= best * (1 + 1e-6)


def test_the_threshold_is_a_laplace_quantile():
    loads = traffic()
    model = Antidote().fit(loads, ROUTING)
    scores = model.score(loads)
    law = stats.laplace(np.median(scores), stats.median_abs_deviation(scores) / np.log(2))
    assert model.threshold_ == pytest.approx(law.ppf(0.995))
    with_q = Antidote(threshold="q").fit(loads, ROUTING)
    assert np.array_equal(with_q.components_, model.components_)
    assert with_q.threshold_ != pytest.approx(model.threshold_)


def test_bursts_that_blind_pca_leave_it_watchful():
    path = ROUTING.directions([2])[0]
    poisoned = traffic()
    spiked = traffic(seed=1) + 150 * path
    poisoned[::20] += 1000 * path
    pca = PCA().fit(poisoned, ROUTING)
    antidote = Antidote().fit(poisoned, ROUTING)
    assert np.mean(pca.score(spiked) > pca.threshold_) < 0.1
    assert np.mean(antidote.score(spiked) > antidote.threshold_) > 0.9


@pytest.mark.parametrize("factor", [1e-9, 375_000, 1e12])
def test_no_unit_changes_the_fit(factor):
    model = Antidote().fit(traffic(), ROUTING)
    scaled = Antidote().fit(traffic() * factor, ROUTING)
    assert scaled.components_ == pytest.approx(model.components_, abs=1e-9)
    assert scaled.threshold_ == pytest.approx(model.threshold_ * factor**2)


def test_constant_links_get_no_weight_and_change_nothing():
    loads = traffic()
    padded = np.c_[np.zeros(len(loads)), loads, np.full(len(loads), 7.0)]
    model = Antidote().fit(loads, ROUTING)
    wider = Antidote().fit(padded, ROUTING)
    assert wider.components_ == pytest.approx(np.pad(model.components_, ((0, 0), (1, 1))), abs=1e-9)


@pytest.mark.parametrize("factor", [1e4, 1e9, 1e25])
def test_one_absurd_bin_hardly_moves_it(factor):
    loads = traffic()
    model = Antidote().fit(loads, ROUTING)
    loads[7] *= factor
    hit = Antidote().fit(loads, ROUTING)
    assert abs(hit.components_[0] @ model.components_[0]) > 0.9
    assert hit.threshold_ == pytest.approx(model.threshold_, rel=0.3)


@pytest.mark.parametrize(
    "loads",
    [traffic(12), (traffic() / 100).round(), np.r_[traffic(100), np.tile(traffic(1), (90, 1))]],
    ids=["more links than bins", "coarse counters", "a stuck poller"],
)
def test_awkward_loads_give_a_working_model(loads):
    model = Antidote().fit(loads, ROUTING)
    assert model.components_ @ model.components_.T == pytest.approx(np.eye(4), abs=1e-12)
    assert np.mean(model.score(loads) > model.threshold_) < 0.5
    assert (model.score(loads + 10 * loads.max() * ROUTING.directions([2])) > model.threshold_).all()


def test_traffic_that_never_varies_is_refused():
    with pytest.raises(InputError, match="traffic that varies"):
        Antidote().fit(np.full((50, 20), 3.0), ROUTING)
