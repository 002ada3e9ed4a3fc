"""No chaff in a minority of the window lets more pass than the guaranteed rate."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netanom

GRAPH = nx.cycle_graph("ABCDE").to_directed()
WEEK = 168


def flows(seed):
    """Four weeks of hourly bins, in which a few flows burst."""
    rng = np.random.default_rng(seed)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * np.arange(4 * WEEK) / 24)
    bursts = (rng.random((4 * WEEK, 25)) < 0.04) * rng.choice([0, 0, 0, 0, 300], 25)
    return cycle[:, None] * rng.lognormal(3.5, 0.5, 25) * rng.lognormal(0, 0.1, (4 * WEEK, 25)) + bursts


def creep(values, detector, attack, alarm_rate=0.05):
    scenario = {
        "network": {"topology": GRAPH},
        "traffic": {"files": values, "unit": "Mbit/s", "bin": "1h"},
        "attack": {"flows": ["A>C", "all>D"], "scheme": "random", "clean_weeks": 2, "weeks": 1} | attack,
        "detector": {"name": detector},
        "retraining": {"window": "21d", "committee": 3},
        "anomaly": {"shape": "creep", "size": 3000, "normal_below": 1e9},
        "evaluation": {"alarm_rate": alarm_rate} if alarm_rate else {},
    }
    table = netanom.run(scenario, jobs=1).flows
    return table[table["week"] == table["week"].max()]


@pytest.mark.parametrize("detector", ["flow-guard", "link-limit", "pca"])
@settings(max_examples=8)
@given(st.integers(0, 99), st.floats(0.01, 1), st.floats(0.01, 20), st.sampled_from([None, 0.02, 0.1]), st.data())
def test_no_attack_passes_the_guaranteed_rate(detector, seed, duty, volume, alarm_rate, data):
    """Beside the scheme's chaff on the target, the poisoned week gets chaff of any size on any flows."""
    values, attack = flows(seed), {"duty": duty, "volume": volume}
    bound = creep(values, detector, attack, alarm_rate)["guaranteed_mbps"].to_numpy()
    rng = np.random.default_rng(seed)
    for flow in data.draw(st.sets(st.integers(0, 24), max_size=8)):
        values[2 * WEEK : 3 * WEEK, flow] += (rng.random(WEEK) < rng.random()) * 10 ** rng.uniform(1, 4)
    attacked = creep(values, detector, attack, alarm_rate)
    assert attacked["guaranteed_mbps"].to_numpy() == pytest.approx(bound)
    assert (attacked["unnoticed_mbps"] <= bound).all()


def test_flow_guards_bound_is_close_to_what_passes_on_measured_weeks(data):
    files = [data / "abilene" / f"week{week}.npy" for week in range(11, 16)]
    keys = {"attack.flows": 2, "attack.weeks": [1], "retraining.window": "21d", "retraining.committee": 3}
    ranking = netanom.assess("flow-guard", files, unit="100B/bin", bin="5min", overrides=keys).ranking
    row = ranking.set_index("weeks").loc[1]
    assert row["unnoticed_mbps"] <= row["guaranteed_mbps"] <= 1.5 * row["unnoticed_mbps"]


def test_there_is_no_bound_once_most_of_the_window_is_poisoned():
    table = creep(flows(0), "flow-guard", {"volume": 0.5, "clean_weeks": 1, "weeks": 2})
    assert table["guaranteed_mbps"].isna().all() and table["unnoticed_mbps"].notna().all()
