"""Groups of flows and links that fill up, against arithmetic on the loads."""

import numpy as np
import pytest

import netanom


def with_capacity(ring, mbps):
    graph = ring.graph.copy()
    graph.edges["A", "B"]["capacity"] = mbps
    return graph


def load_of(ring, flows, link):
    return (flows @ ring.routing.matrix.T)[:, ring.routing.link_index[link]]


def test_chaff_is_cut_to_the_free_capacity_and_a_group_as_a_whole(ring):
    flows = ring.flows(0, 2)
    load, capacity = load_of(ring, flows[: ring.week], "A>B"), load_of(ring, flows, "A>B").max() + 1
    attack = {"scheme": "constant", "volume": 0.5, "flows": ["A>B", "all>B"]}
    scenario = ring.scenario(flows, network={"topology": with_capacity(ring, capacity)}, attack=attack)
    table = netanom.run(scenario, {"anomaly": {"size": 1, "normal_below": 100}}).flows
    for row, share in zip(table.itertuples(), (1, 2 / 4), strict=True):
        sent = np.minimum(row.budget_mbps, (capacity - load) / share)
        assert (row.chaff_mbps, row.chaff_cut) == pytest.approx((sent.mean(), 1 - sent.mean() / row.budget_mbps))
        assert row.over_capacity == pytest.approx(np.mean(sent < row.budget_mbps)) and row.chaff_cut > 0


def test_a_flood_that_was_cut_is_no_miss(ring):
    flows = ring.flows(1, 2)
    load = load_of(ring, flows[ring.week :], "A>B")
    capacity = np.median(load) + 70
    scenario = ring.scenario(flows, network={"topology": with_capacity(ring, capacity)}, anomaly={"size": 70})
    result = netanom.run(scenario, {"attack.flows": ["A>B"], "attack.volume": 0, "detector.confidence": 1 - 1e-13})
    fits, missed = load + 70 <= capacity, result.example["score_with_dos"] <= result.example["score_threshold"]
    assert result.summary["flood_cut"].item() == pytest.approx(0.5)
    assert result.summary["fnr"].item() == pytest.approx(missed[fits].mean())
    assert missed[fits].mean() != missed.mean()

    result = netanom.run(scenario, {"attack.flows": ["A>B", "B>A"], "anomaly.size": 500})
    assert result.left_out[["flow", "reason"]].values.tolist() == [["A>B", "its links have no room for the DoS"]]


def test_a_creep_stops_at_capacity(ring):
    class Deaf:
        threshold_ = np.inf

        def fit(self, loads, routing):
            pass

        def score(self, loads):
            return loads.sum(axis=1)

    flows = ring.flows(2, 2)
    scenario = ring.scenario(flows, network={"topology": with_capacity(ring, 1000)}, detector={"name": Deaf})
    table = netanom.run(scenario, {"attack.flows": ["A>B", "B>A"], "anomaly": {"shape": "creep", "size": 2000}}).flows
    free = 1000 - load_of(ring, flows[ring.week :], "A>B").mean()
    assert table["unnoticed_mbps"].tolist() == pytest.approx([free, 2000]) and table["flood_cut"].tolist() == [1, 0]


def test_a_capacity_that_the_clean_traffic_passes_cuts_nothing(ring):
    scenario = ring.scenario(ring.flows(0, 2), network={"topology": with_capacity(ring, 50)}, attack={"flows": ["A>B"]})
    result = netanom.run(scenario)
    assert result.summary["chaff_cut"].item() == 0 and "capacity of A>B" in " ".join(result.notes).replace('"', "")


class FromOneSource:
    """Puts all of a group's chaff on its first flow."""

    knows = "nothing"

    def chaff(self, view, budget, rng):
        series = np.zeros((view.flows, view.bins))
        series[0, ::2] = 2 * budget
        return series


@pytest.mark.parametrize("quiet", [False, True])
def test_a_scheme_may_give_each_flow_of_a_group_its_own_series(ring, quiet):
    flows = ring.flows(3, 3)
    attack = {"scheme": FromOneSource, "volume": 0.3, "flows": ["all>B"], "clean_weeks": 1, "quiet": quiet}
    example = netanom.run(ring.scenario(flows, attack=attack, anomaly={"size": 80})).example
    traffic = netanom.load_traffic(flows, ring.graph, unit="Mbit/s", bin="2h")
    poisoned = netanom.add_traffic(traffic.week(1), "A>B", example["chaff_mbps"])
    flooded = netanom.add_traffic(traffic.week(2), "all>B", 80)
    np.testing.assert_allclose(
        example["score_with_dos"], netanom.score_traffic(netanom.fit_detector("pca", poisoned), flooded)
    )
    earlier = netanom.fit_detector("pca", traffic.week(0))
    flagged = (netanom.score_traffic(earlier, poisoned) > earlier.threshold_)[example["chaff_mbps"] > 0]
    assert len(flagged) > 30 and flagged.any() != quiet


def test_a_groups_volume_and_ingress_view(ring):
    flows, views = ring.flows(4, 2), []

    class Spy:
        knows = "flow"

        def chaff(self, view, budget, rng):
            views.append((view, budget))
            return np.full(view.bins, budget)

    netanom.run(ring.scenario(flows, attack={"scheme": Spy, "volume": 0.2, "flows": ["all>B"]}), jobs=1)
    (view, budget), first = views[0], flows[: ring.week]
    members = [ring.routing.flow_index[f"{node}>B"] for node in "ACDE"]
    weights, means = ring.routing.matrix.toarray()[:, members].mean(axis=1), ring.routing.matrix @ first.mean(axis=0)
    assert budget == pytest.approx(0.2 * np.average(means, weights=weights))
    np.testing.assert_allclose(view.ingress, sum(load_of(ring, first, f"*>{node}") for node in "ACDE"))
    assert (view.flows, view.flow_mean) == (4, pytest.approx(first[:, members].sum(axis=1).mean()))
