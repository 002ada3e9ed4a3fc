import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from netanom import InputError
from netanom.detectors.filters.baseline import DailyBaseline
from netanom.detectors.flow_guard import targets as targets_module
from netanom.detectors.flow_guard.detector import FlowGuard
from netanom.detectors.flow_guard.targets import targets_of
from netanom.detectors.target_batch import TargetBatch
from netanom.network.routing import Routing, route

ROUTING = route(nx.cycle_graph("ABCDEF").to_directed())
TARGETS = targets_of(ROUTING)
TIMES = np.arange(672) * 900.0


def flows(week):
    sizes = np.random.default_rng(0).lognormal(3.5, 0.5, 36)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * TIMES / 86400)
    return cycle[:, None] * sizes * np.random.default_rng([1, week]).lognormal(0, 0.08, (len(TIMES), 36))


def loads(week, target="A>C", rates=0.0):
    direction = TARGETS.matrix[:, [TARGETS.index[target]]].toarray()[:, 0]
    return flows(week) @ ROUTING.matrix.T + np.multiply.outer(rates, direction)


def fitted(training=None, **settings):
    return FlowGuard(**settings).fit(loads(0) if training is None else training, ROUTING, TIMES)


def flagged(detector, test):
    return detector.score(test, TIMES) > detector.threshold_


def pulses(duty, mean):
    return (np.random.default_rng(2).random(len(TIMES)) < duty) * mean / duty


def plain_flags(detector, test, score):
    """Dense filters in double precision, and a count of the members whose limits a reading is beyond."""
    directions, beyond = TARGETS.matrix.toarray(), 0
    for member in detector.members_:
        filters = member.precision.astype(float) @ directions
        readings = (test - member.baseline.at(TIMES)) @ filters / (filters * directions).sum(axis=0)
        highest, lowest = member.limits(score)
        beyond += (readings > highest) | (readings < lowest)
    return (beyond >= len(detector.members_) - detector.rank_).any(axis=1)


@pytest.mark.parametrize("rank", [0, 1, 2])
@pytest.mark.parametrize("min_size", [None, 20])
def test_scores_agree_with_a_plain_count_of_the_votes(rank, min_size):
    members = [fitted(loads(week, "A>C", pulses(0.1, 20 * week)), min_size=min_size) for week in range(3)]
    detector = members[0].combine(members, rank)
    test = loads(3, "A>C", np.random.default_rng(3).lognormal(4, 1.5, len(TIMES)) - 20).clip(50)
    scores = detector.score(test, TIMES)
    for score in np.quantile(scores, [0.05, 0.2, 0.5, 0.8, 0.9, 0.97]):
        clear = ~np.isclose(scores, score, rtol=1e-3)
        assert np.array_equal((scores > score)[clear], plain_flags(detector, test, score)[clear])


@pytest.mark.parametrize("target", ["A>C", "all>D", "B>all"])
def test_a_flood_that_takes_a_week_to_build_alarms_for_as_long_as_it_is_large(target):
    rates = np.linspace(0, 300, len(TIMES))
    flags = flagged(fitted(), loads(1, target, rates))
    assert flags[rates > 120].all() and not flags[rates < 10].any()


def test_a_dark_node_alarms_while_it_is_dark_and_not_afterwards():
    training, test = flows(0), flows(1)
    own = [index for index, name in enumerate(ROUTING.flows) if "B" in name]
    training[:, own] /= 100
    test[:, own] /= 100
    test[100:140, own] = 0
    flags = flagged(fitted(training @ ROUTING.matrix.T), test @ ROUTING.matrix.T)
    assert np.flatnonzero(flags).tolist() == list(range(100, 140))


def test_a_large_fall_alarms_and_the_end_of_chaff_does_not():
    assert flagged(fitted(loads(0, rates=400)), loads(1)).all()
    assert not flagged(fitted(loads(0, rates=40)), loads(1)).any()


def test_min_size_is_the_rise_that_alarms():
    detector = fitted(min_size="300 Mbit/s")
    assert detector.threshold_ == 300
    assert flagged(detector, loads(1, rates=350)).all() and not flagged(detector, loads(1, rates=250)).any()


@given(st.floats(0.005, 1), st.floats(1, 100))
def test_chaff_raises_a_limit_by_a_bounded_multiple_of_its_mean(duty, mean):
    chaff, flow = pulses(duty, mean), TARGETS.index["A>C"]
    clean, poisoned = (fitted(loads(0, rates=rates)).members_[0] for rates in (0.0, chaff))
    assert poisoned.rules[flow, 1] <= 1.5 * clean.rules[flow, 1] + 14 * chaff.mean()


@given(st.sampled_from(TARGETS.names), st.floats(0.01, 1), st.floats(1, 1e5), st.integers(0, 2))
def test_one_poisoned_member_cannot_take_the_score_outside_the_clean_ones(target, duty, mean, seat):
    clean, test = [fitted(loads(week)) for week in (0, 1)], loads(3, target, pulses(0.5, 50))
    members = [*clean[:seat], fitted(loads(2, target, pulses(duty, mean))), *clean[seat:]]
    low, high = (clean[0].combine(clean, rank).score(test, TIMES) for rank in (0, 1))
    scores = clean[0].combine(members, 1).score(test, TIMES)
    assert (low <= scores).all() and (scores <= high).all()


def test_a_member_is_allowed_no_more_than_the_one_that_it_replaces():
    clean, flood = fitted(loads(0)), loads(3, rates=300)
    first, second = (fitted(loads(week, rates=pulses(0.1, 40))) for week in (1, 2))
    assert not flagged(first, flood).any()
    assert flagged(first.replacing(clean), flood).all()
    assert not flagged(second.replacing(first.replacing(clean)), flood).any()


def test_a_return_to_the_baseline_of_the_member_replaced_is_no_fall():
    lifted, flow = fitted(loads(1, rates=150)), TARGETS.index["A>C"]
    before, after = (model.members_[0].limits(1)[1, flow] for model in (lifted, lifted.replacing(fitted())))
    assert before > -150 > after > before - 160


def test_a_glitch_in_training_does_not_blind_it():
    training = loads(0)
    training[200] *= 1e4
    detector = fitted(training)
    assert flagged(detector, loads(1, rates=400)).all() and flagged(detector, loads(1)).mean() < 0.05


def test_a_flow_with_a_small_link_is_held_to_less_unless_min_size_is_given():
    small = np.array([0.05 if name.startswith("B") else 1 for name in ROUTING.flows])
    training, test = (flows(week) * small @ ROUTING.matrix.T for week in (0, 1))
    on_small, on_large = (test + 20 * ROUTING.directions([ROUTING.flow_index[name]]) for name in ("B>C", "E>F"))
    detector = fitted(training)
    assert flagged(detector, on_small).all() and flagged(detector, on_large).mean() < 0.05
    assert not flagged(fitted(training, min_size=40), on_small).any()


def test_a_batch_without_chaff_may_cover_less_than_a_day():
    batch = TargetBatch.of(loads(0)[:20], ROUTING, np.zeros((1, len(ROUTING.links))), times=TIMES[:20])
    plain = FlowGuard().fit(loads(0)[:20], ROUTING, TIMES[:20])
    assert FlowGuard().fit_many(batch)[0].score(loads(1), TIMES) == pytest.approx(plain.score(loads(1), TIMES))


def test_a_day_of_history_is_enough():
    detector = FlowGuard().fit(loads(0)[:96], ROUTING, TIMES[:96])
    assert flagged(detector, loads(1)).mean() < 0.02 and flagged(detector, loads(1, rates=150)).all()


def test_some_links_are_enough_for_the_flows_that_cross_them():
    links = [ROUTING.link_index[name] for name in ("A>B", "B>C", "D>E")]
    detector = FlowGuard().fit(loads(0)[:, links], ROUTING.measured(links), TIMES)
    assert flagged(detector, loads(1, "A>C", 150)[:, links]).all()
    assert flagged(detector, loads(1, "F>A", 150)[:, links]).mean() < 0.02


def test_series_without_a_topology_are_each_held_to_their_own_level():
    names, levels = ("small", "large", "idle"), np.array([1.0, 1e4, 0.0])
    routing = Routing(sparse.csc_array(np.eye(3)), names, names, np.full(3, np.nan))
    training, test = levels * np.random.default_rng(0).normal(1, 0.03, (2, len(TIMES), 3))
    test[10, 0] += 1
    test[20, 1] += 100
    test[30, 1] /= 5
    detector = FlowGuard().fit(training, routing, TIMES)
    assert np.flatnonzero(flagged(detector, test)).tolist() == [10, 30]
    series, sizes = detector.identify(test, TIMES)
    assert series[[10, 30]].tolist() == [0, 1] and sizes[[10, 30]] == pytest.approx([1, -8000], rel=0.1)


def test_identify_names_the_flow_and_its_size():
    found, sizes = fitted().identify(loads(1, "B>F", 200), TIMES)
    assert (found == ROUTING.flow_index["B>F"]).all() and sizes.mean() == pytest.approx(200, rel=0.02)


@pytest.mark.parametrize("level", [0.0, 7.0])
def test_loads_that_never_move_give_finite_scores(level):
    still = np.full((len(TIMES), len(ROUTING.links)), level)
    detector = fitted(still)
    assert not flagged(detector, still).any() and flagged(detector, still + 100).all()


def test_too_many_flows_are_refused(monkeypatch):
    monkeypatch.setattr(targets_module, "MAX_FLOWS", 8)
    with pytest.raises(InputError, match="9 flows, over its limit of 8"):
        FlowGuard().fit(np.ones((5, 10)), route(nx.path_graph("ABC").to_directed()))


def test_the_baseline_is_the_median_of_the_three_hours_around_each_hour():
    values, hours = loads(0), TIMES % 86400 / 3600
    baseline = DailyBaseline.learn(values, TIMES)
    for hour in (0, 13):
        near = (hours - hour + 1.5) % 24 < 3
        assert baseline.at(np.array([hour * 3600.0]))[0] == pytest.approx(np.median(values[near], axis=0))
    assert baseline.at(np.array([23.5 * 3600]))[0] == pytest.approx(baseline.hourly[[23, 0]].mean(axis=0))
