import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.attacks.base import FlowView, UnmetVolume
from netanom.attacks.chaff.blind import Burst, Constant, HalfNormal, Random
from netanom.attacks.chaff.local import AddIfBigger, AddMoreIfBigger

SCHEMES = [Constant(), Random(), Burst(), Random(duty=1e-9), HalfNormal(), AddIfBigger(), AddMoreIfBigger()]


def view(seed=0, scale=1.0, bins=2016):
    ingress = scale * np.random.default_rng(seed).lognormal(5, 0.4, bins)
    return FlowView(bins, ingress, 300 * scale, 20 * scale)


@given(seed=st.integers(0, 99), budget=st.floats(1e-3, 1e5), scale=st.sampled_from([1e-6, 1e6]))
def test_every_scheme_meets_its_budget_in_any_unit(seed, budget, scale):
    for scheme in SCHEMES:
        chaff = scheme.chaff(view(seed), budget, np.random.default_rng(seed))
        assert chaff.min() >= 0
        assert chaff.mean() == pytest.approx(budget)
        np.testing.assert_allclose(
            scheme.chaff(view(seed, scale), budget * scale, np.random.default_rng(seed)), chaff * scale, rtol=1e-6
        )


@pytest.mark.parametrize(("scheme", "share"), [(Random(), 0.5), (Burst(), 0.1), (Random(duty=0.25), 0.25)])
def test_duty_is_the_share_of_bins_with_chaff(scheme, share):
    assert np.mean(scheme.chaff(view(bins=50_000), 1, np.random.default_rng(0)) > 0) == pytest.approx(share, abs=0.01)


def test_half_normal_has_the_spread_of_its_law():
    chaff = HalfNormal().chaff(view(bins=50_000), 1, np.random.default_rng(0))
    assert chaff.std() == pytest.approx(np.sqrt(np.pi / 2 - 1), rel=0.02)


@pytest.mark.parametrize(("alpha", "theta"), [("link", 0.8), ("link", 1.3), ("flow", 0.9)])
def test_add_more_if_bigger_is_a_power_of_the_excess(alpha, theta):
    seen, unit = view(), 300 / 1e8
    expected = unit * (np.maximum(seen.ingress - (seen.ingress.mean() if alpha == "link" else 20), 0) / unit) ** theta
    np.testing.assert_allclose(AddMoreIfBigger(alpha=alpha).chaff(seen, expected.mean(), None), expected, rtol=1e-8)


@pytest.mark.parametrize("level", [0, 0.1, 1e9 / 3])
@pytest.mark.parametrize("scheme", [AddIfBigger(), AddMoreIfBigger()])
def test_a_constant_ingress_cannot_meet_a_volume(scheme, level):
    with pytest.raises(UnmetVolume):
        scheme.chaff(FlowView(2016, np.full(2016, level), 300, 20), 10, None)
