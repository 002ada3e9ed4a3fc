"""The parts, put together by hand, give what a run gives."""

import numpy as np
import pytest

import netanom

TARGETS = ["STTLng>NYCMng", "all>LOSAng", "ATLAng>all"]


@pytest.fixture(scope="module")
def traffic():
    return netanom.synthetic_traffic("abilene", weeks=2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("scheme", ["random", "add-more-if-bigger"])
def test_an_attack_by_hand_equals_the_run(traffic, scheme, target):
    first, second = traffic.week(0), traffic.week(1)
    poisoned = netanom.add_traffic(first, target, netanom.make_chaff(scheme, first, target, 0.3))
    model = netanom.fit_detector("pca", poisoned, components=3)
    missed = netanom.score_traffic(model, netanom.add_traffic(second, target, 300)) <= model.threshold_
    scenario = {"attack": {"scheme": scheme, "volume": 0.3, "flows": [target]}, "detector": {"components": 3}}
    summary = netanom.run(scenario, {"anomaly.size": 300}).summary
    assert summary["fnr"].item() == pytest.approx(missed.mean(), abs=1e-3)
    assert summary["fnr"].item() > summary["baseline_fnr"].item()


@pytest.mark.parametrize("links", [False, True])
def test_poisoned_traffic_is_read_back_as_it_was_saved(traffic, tmp_path, links):
    rates = np.arange(11.0)[:, None] * np.ones(len(traffic))
    poisoned = netanom.add_traffic(traffic, "all>LOSAng", rates)[100:400]
    netanom.save_traffic(poisoned, tmp_path / "poisoned.csv", links=links)
    read = netanom.load_traffic(tmp_path / "poisoned.csv", "abilene")
    np.testing.assert_allclose(read.loads, poisoned.loads, rtol=1e-4)
    np.testing.assert_allclose(read.times % 86400, poisoned.times % 86400)
    egress = traffic.routing.link_index["LOSAng>*"]
    np.testing.assert_allclose(poisoned.loads[:, egress] - traffic.loads[100:400, egress], 55)


def test_added_traffic_stops_at_capacity(traffic):
    link = traffic.routing.link_index["ATLAng>IPLSng"]
    np.testing.assert_allclose(netanom.add_traffic(traffic, "ATLAng>IPLSng", 1e5).loads[:, link], 2480)
    assert netanom.add_traffic(traffic, "ATLAng>IPLSng", 1e5, enforce_capacity=False).loads[:, link].min() > 1e5


def test_bad_arguments_are_named(traffic):
    with pytest.raises(netanom.InputError, match="not negative"):
        netanom.add_traffic(traffic, TARGETS[0], [1.0, 2.0])
    with pytest.raises(netanom.InputError, match="several targets"):
        netanom.make_chaff("random", traffic, "victims")
    with pytest.raises(netanom.InputError, match="components"):
        netanom.make_detector("pca", compnents=2)
    with pytest.raises(netanom.InputError, match="54 links"):
        netanom.make_monitor("pca", traffic).step(traffic.flows)


def test_loads_in_place_of_traffic_are_refused_and_the_reverse(traffic, tmp_path):
    for call in (
        lambda loads: netanom.fit_detector("pca", loads),
        lambda loads: netanom.score_traffic(netanom.fit_detector("pca", traffic), loads),
        lambda loads: netanom.make_monitor("pca", loads),
        lambda loads: netanom.make_chaff("random", loads, TARGETS[0]),
        lambda loads: netanom.add_traffic(loads, TARGETS[0], 1),
        lambda loads: netanom.save_traffic(loads, tmp_path / "traffic.csv"),
    ):
        with pytest.raises(netanom.InputError, match=r"must be a Traffic.* ndarray"):
            call(traffic.loads)
    with pytest.raises(netanom.InputError, match=r"Pass its \.loads"):
        netanom.make_monitor("pca", traffic).step(traffic)


def test_a_model_must_be_fitted_to_the_same_links(traffic):
    by_hand, other = netanom.make_detector("pca"), netanom.synthetic_traffic("geant", weeks=1, bin="1h")
    for model in (by_hand, "pca"):
        with pytest.raises(netanom.InputError, match="no fitted detector"):
            netanom.score_traffic(model, traffic)
    by_hand.fit(traffic.loads, traffic.routing)
    for model in (by_hand, netanom.fit_detector("pca", traffic)):
        with pytest.raises(netanom.InputError, match="same network"):
            netanom.score_traffic(model, other)


def test_a_rate_may_carry_its_unit(traffic):
    added = netanom.add_traffic(traffic, TARGETS[0], "0.2 Gbit/s").loads - traffic.loads
    assert added.max() == pytest.approx(200)
    for rates in ("plenty", ["200 Mbit/s"]):
        with pytest.raises(netanom.InputError, match="Mbit/s"):
            netanom.add_traffic(traffic, TARGETS[0], rates)


def test_no_key_of_another_detector_is_suggested(traffic):
    with pytest.raises(netanom.InputError, match="cannot be set on an object"):
        netanom.fit_detector(netanom.make_detector("pca"), traffic, components=2)
    with pytest.raises(netanom.InputError, match="Unknown key") as error:
        netanom.make_detector("pca", gama=2)
    assert "gamma" not in str(error.value)


def test_a_loaded_network_serves_as_a_topology(traffic, tmp_path):
    small = {"attack.flows": 2, "traffic.bin": "2h"}
    named, loaded = (
        netanom.run({"network": {"topology": topology}}, small, out=tmp_path, report=False)
        for topology in ("abilene", traffic.routing)
    )
    assert loaded.summary.equals(named.summary) and "given from Python" in netanom.findings(loaded)[-1]
    with pytest.raises(netanom.InputError, match=r"^[^\n]*routing matrix[^\n]*$"):
        netanom.run({"network": {"topology": netanom.load_network(routing=np.eye(4))}})
