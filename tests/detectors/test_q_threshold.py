"""The Q threshold against simulated scores."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from netanom.detectors.subspace.thresholds import q_threshold

GROUPS = st.lists(st.tuples(st.floats(-4, 0), st.sampled_from([1, 1, 2, 5, 30, 200, 3000])), min_size=1, max_size=4)
"""Spectra as groups of equal eigenvalues: the log10 of each group's value, and its size."""


def sums_of(groups):
    return np.array([sum(count * 10.0 ** (log * power) for log, count in groups) for power in (1, 2, 3)])


def simulated(groups, confidence):
    rng = np.random.default_rng(0)
    return np.quantile(sum(10.0**log * rng.chisquare(count, 40_000) for log, count in groups), confidence)


@settings(max_examples=150)
@given(GROUPS, st.sampled_from([0.6, 0.95, 0.995, 0.999]))
@example([(0, 1), (-1.5, 200)], 0.995)
def test_q_is_within_a_factor_of_1_5_of_the_simulated_quantile(groups, confidence):
    assert 1 / 1.5 < q_threshold(sums_of(groups), confidence) / simulated(groups, confidence) < 1.5


def test_q_passes_the_pole_of_its_formula_without_a_jump():
    logs = np.linspace(-3, -0.5, 2000)
    thresholds = q_threshold(np.array([sums_of([(0, 1), (log, 200)]) for log in logs]), 0.995)
    assert np.abs(np.diff(np.log(thresholds))).max() < 0.03
    ratios = thresholds[::50] / [simulated([(0, 1), (log, 200)], 0.995) for log in logs[::50]]
    assert ratios.min() > 0.95 and ratios.max() < 1.45


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_q_does_not_depend_on_the_unit(unit):
    sums = sums_of([(0, 1), (-1.5, 200)])
    assert q_threshold(sums * unit ** np.arange(1, 4), 0.995) == pytest.approx(
        unit * q_threshold(sums, 0.995), abs=0, rel=1e-9
    )
