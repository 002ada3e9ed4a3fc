from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.attacks.base import LinksView, UnmetVolume
from netanom.attacks.chaff.informed import Global

DIRECTION = np.array([1.0, 0.5, 0.0])


def view_of(loads, headroom):
    return LinksView(len(loads), loads[:, 0], loads.mean(), None, loads, DIRECTION, headroom)


def variance(view, chaff):
    return np.var((view.loads + np.outer(chaff, DIRECTION)) @ DIRECTION)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_the_budget_is_met_within_capacity_and_one_bin_at_most_is_part_full(seed, share):
    rng = np.random.default_rng(seed)
    view = view_of(rng.gamma(4, 10, (50, 3)), np.maximum(rng.normal(30, 30, 50), 0))
    chaff = Global().chaff(view, share * view.headroom.mean(), rng)
    assert chaff.mean() == pytest.approx(share * view.headroom.mean())
    assert (chaff >= 0).all() and (chaff <= view.headroom).all()
    assert np.count_nonzero((chaff > 0) & (chaff < view.headroom - 1e-9)) <= 1


@given(st.integers(0, 1000), st.integers(1, 4))
def test_no_order_of_filling_gives_more_variance(seed, full):
    rng = np.random.default_rng(seed)
    view = view_of(rng.gamma(4, 10, (5, 3)), rng.uniform(10, 60, 5))
    # A budget that leaves no bin part full, for which the greedy order is exact.
    chosen = Global().chaff(view, view.headroom.mean() * full / 5, rng) > 0
    total = view.headroom[chosen].sum() * (1 - 1e-12)
    best = variance(view, Global().chaff(view, total / 5, rng))
    for order in map(list, permutations(range(5))):
        room, other = view.headroom[order], np.empty(5)
        other[order] = np.clip(total - (np.cumsum(room) - room), 0, room)
        assert variance(view, other) <= best * (1 + 1e-9)


def test_bins_of_equal_gain_are_filled_alike_in_any_unit():
    loads = np.random.default_rng(0).gamma(4, 10, (200, 1)) * np.array([1.0, 0.5, 0.0])
    headroom = 400 - 2 * loads[:, 0]
    chaff = Global().chaff(view_of(loads, headroom), 20, None)
    assert Global().chaff(view_of(loads * 3.7, headroom * 3.7), 20 * 3.7, None) == pytest.approx(chaff * 3.7)


def test_a_budget_beyond_capacity_is_not_met():
    with pytest.raises(UnmetVolume, match="no room"):
        Global().chaff(view_of(np.ones((4, 3)), np.ones(4)), 1.1, None)
