from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.attacks.chaff.adaptive.pattern import Pattern
from netanom.attacks.chaff.adaptive.search import Adaptive
from netanom.attacks.chaff.blind import Burst, Constant, HalfNormal, Random
from netanom.attacks.chaff.local import AddIfBigger, AddMoreIfBigger
from netanom.attacks.floods import Flood
from netanom.core.units import WEEK_SECONDS
from netanom.detectors.jumps.link_jump import LinkJump
from netanom.detectors.subspace.antidote import Antidote
from netanom.detectors.subspace.pca import PCA
from netanom.network.routing import route
from netanom.network.targets import flow_target
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.policy import Clock, Policy
from netanom.traffic.trace import Week

ROUTING = route(nx.cycle_graph("ABCDE").to_directed())
PATH = ROUTING.directions([2])[0]
FIXED = [Constant(), Random(), Burst(), HalfNormal(), AddIfBigger(), AddMoreIfBigger()]
BINS = 500


def traffic(seed=0):
    cycle = 1 + 0.3 * np.sin(np.arange(BINS) / 20)
    noise = np.random.default_rng(seed).lognormal(0, 0.15, (BINS, 25))
    return cycle[:, None] * np.linspace(20, 100, 25) * noise @ ROUTING.matrix.T


def view_of(detector, loads, dos=100.0, routing=ROUTING, capacity=None, guard=None):
    bins = len(loads)
    monitor = Monitor(Policy(detector, bins, bins, guard is not None), routing, Clock(WEEK_SECONDS / bins))
    monitor.learn(loads)
    monitor.models, monitor.next_training = [] if guard is None else [guard], 2 * bins
    flood = Flood("ramp", float(np.max(dos)), np.size(dos))
    network = Network(routing, routing.capacity, False) if capacity is None else Network(routing, capacity)
    context = AttackerContext(Week(loads, np.zeros(bins)), network, monitor, flood)
    return context.view("detector", flow_target(routing, 2 % len(routing.flows)))


def chaff_of(scheme, view, budget):
    return scheme.chaff(view, budget, np.random.default_rng(0))


def next_weeks_fnr(detector, scheme, budget, dos, guard=None):
    loads = traffic() + np.outer(chaff_of(scheme, view_of(detector, traffic(), dos, guard=guard), budget), PATH)
    model = detector.fit(loads if guard is None else loads[guard.score(loads) <= guard.threshold_], ROUTING)
    return np.mean(model.score(traffic(1) + dos * PATH) <= model.threshold_)


@given(st.integers(0, 99), st.floats(0, 1), st.floats(0, 4), st.booleans(), st.floats(0.001, 2))
def test_every_pattern_meets_its_budget_under_its_cap_or_fills_it(seed, duty, power, tops_up, share):
    rng = np.random.default_rng(seed)
    cap = np.maximum(rng.normal(30, 30, 60), 0)
    pattern = Pattern(rng.normal(size=60), duty, power, rng.normal(50, 20, 60) if tops_up else None)
    chaff = pattern.chaff(share * cap.mean(), cap)
    assert chaff.mean() == pytest.approx(min(share, 1) * cap.mean())
    assert (chaff >= 0).all() and (chaff <= cap).all()


@pytest.mark.parametrize(("detector", "budget"), [(PCA(), 4.0), (Antidote(), 10.0)], ids=["pca", "antidote"])
def test_it_beats_every_fixed_scheme_on_a_week_that_it_never_saw(detector, budget):
    best_fixed = max(next_weeks_fnr(detector, scheme, budget, 120.0) for scheme in FIXED)
    assert next_weeks_fnr(detector, Adaptive(), budget, 120.0) > best_fixed + 0.1


def test_it_stays_under_the_guard_when_flagged_bins_are_rejected():
    guard = PCA().fit(traffic(2), ROUTING)
    best_fixed = max(next_weeks_fnr(PCA(), scheme, 12.0, 90.0, guard) for scheme in FIXED)
    assert next_weeks_fnr(PCA(), Adaptive(), 12.0, 90.0, guard) > best_fixed + 0.05


def test_it_lifts_a_median_further_than_any_fixed_scheme():
    view = view_of(LinkJump(), traffic())
    thresholds = view.attempt(np.array([chaff_of(each, view, 10.0) for each in [Adaptive(), *FIXED]])).thresholds
    assert thresholds[0] > thresholds[1:].max()


@pytest.mark.parametrize("trials", [6, 7, 21, 48])
def test_it_makes_no_more_trials_than_it_is_allowed(trials):
    view, tried = view_of(PCA(), traffic()), []
    chaff_of(Adaptive(trials=trials), replace(view, attempt=lambda c, _: tried.extend(c) or view.attempt(c)), 5.0)
    assert min(trials, 20) <= len(tried) <= trials


def test_what_capacity_would_cut_goes_to_other_bins():
    capacity = np.where(PATH > 0, np.quantile(traffic(), 0.9, axis=0) + 30, np.nan)
    view = view_of(PCA(), traffic(), capacity=capacity)
    assert view.attempt(chaff_of(Burst(), view, 20.0)).sent.mean() < 16
    sent = view.attempt(chaff_of(Adaptive(), view, 20.0)).sent
    assert sent.mean() == pytest.approx(20.0) and (sent <= view.limit).all()


@pytest.mark.parametrize("detector", [PCA(), LinkJump()], ids=["pca", "link-jump"])
def test_no_unit_changes_the_chaff(detector):
    chaff = chaff_of(Adaptive(), view_of(detector, traffic()), 5.0)
    scaled = chaff_of(Adaptive(), view_of(detector, traffic() * 375e3, 100 * 375e3), 5 * 375e3)
    assert scaled / 375e3 == pytest.approx(chaff, abs=1e-4)


def test_missing_bins_a_dead_ingress_and_a_ramp_are_no_obstacle():
    loads = traffic()
    loads[:, ROUTING.link_index["*>A"]] = 0
    loads[100:130] = np.nan
    chaff = chaff_of(Adaptive(), view_of(PCA(), loads, np.array([30.0, 60.0, 90.0])), 5.0)
    assert chaff.shape == (BINS - 30,) and chaff.mean() == pytest.approx(5.0)


@pytest.mark.parametrize("varying", [0, 1])
def test_one_measured_link_is_enough(varying):
    loads = 50 + varying * traffic()[:, :1]
    view = view_of(LinkJump(), loads, routing=ROUTING.measured([0]))
    assert chaff_of(Adaptive(), view, 5.0).mean() == pytest.approx(5.0)


def test_infinite_scores_do_not_derail_the_search():
    class Certain(LinkJump):
        def score(self, loads):
            scores = super().score(loads)
            return np.where(scores > self.threshold_, np.inf, scores)

    view = view_of(Certain(), traffic(), dos=150.0)
    assert np.isinf(view.attempt(np.zeros(BINS)).peaks).mean() > 0.2
    with np.errstate(invalid="raise"):
        assert chaff_of(Adaptive(), view, 5.0).mean() == pytest.approx(5.0)
