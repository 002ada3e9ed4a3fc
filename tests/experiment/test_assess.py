"""`assess`: its rows against scenarios that spell the protocol out, its weeks, and its intervals."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.experiment.assess.protocol import quick_detectors
from netanom.experiment.assess.statistics import geometric_mean

GRAPH = nx.cycle_graph("ABCDE").to_directed()
TARGETS = ["A>C", "D>E", "all>B"]


def flows(weeks):
    rng = np.random.default_rng(0)
    cycle = 1 + 0.2 * np.sin(2 * np.pi * np.arange(weeks * 168)[:, None] / 24 + rng.uniform(0, 1, 25))
    return rng.uniform(20, 60, 25) * cycle * rng.lognormal(0, 0.1, cycle.shape)


def assess(weeks, detectors=("pca",), **options):
    overrides = {"attack.flows": TARGETS} | options.pop("overrides", {})
    given = {"unit": "Mbit/s", "bin": "1h", "overrides": overrides, "jobs": 1}
    return netanom.assess(list(detectors), flows(weeks), GRAPH, **given, **options)


def test_the_ranking_takes_each_targets_worst_attack_of_the_protocol():
    result = assess(7, ["pca", "link-limit"])
    scenario = {
        "network": {"topology": GRAPH},
        "traffic": {"files": [flows(7)], "unit": "Mbit/s", "bin": "1h"},
        "attack": {"scheme": ["add-more-if-bigger", "random"], "duty": [0.02, 0.1, 0.55], "quiet": [False, True]},
        "detector": {"name": ["pca", "link-limit"]},
        "retraining": {"window": "21d"},
        "anomaly": {"shape": "creep"},
        "evaluation": {"alarm_rate": 0.05},
    }
    cells = netanom.run(scenario, {"attack.flows": TARGETS, "attack.clean_weeks": 3}, jobs=1).flows
    worst = cells.groupby(["detector", "week", "flow"])[["unnoticed_mbps", "baseline_unnoticed_mbps"]].max()
    worst["unnoticed_mbps"] = worst.max(axis=1)
    expected = np.exp(np.log(worst).groupby(["detector", "week"]).mean())
    for row in result.ranking.itertuples():
        poisoned, clean = expected.loc[row.detector, max(row.weeks, 1)]
        assert (row.unnoticed_mbps, row.baseline_unnoticed_mbps) == pytest.approx(
            (poisoned if row.weeks else clean, clean)
        )
        assert row.low < row.unnoticed_mbps < row.high
        if row.weeks:
            assert row.worst_target == worst.loc[row.detector, row.weeks]["unnoticed_mbps"].idxmax()
    rates = result.ranking.set_index(["detector", "weeks"])["unnoticed_mbps"]
    for pair in result.differences.itertuples():
        assert pair.ratio == pytest.approx(rates[pair.detector, pair.weeks] / rates[pair.other, pair.weeks])
    curve = result.alarm_rates.query("detector == 'pca'").set_index("alarm_rate")["unnoticed_mbps"]
    assert curve.is_monotonic_decreasing and curve[0.05] == pytest.approx(rates["pca", 0])
    assert (result.example["score_with_dos"] > result.example["score_threshold"]).mean() < 0.3


@pytest.mark.parametrize(
    ("weeks", "rows", "spans", "note"),
    [
        (9, [0, 1, 3], 3, "fixed schemes"),
        (5, [0, 1], 1, "3 poisoned weeks is left out"),
        (3, [0, 1, 3], 3, "synthetic"),
    ],
)
def test_it_repeats_on_more_weeks_and_says_what_fewer_cost(weeks, rows, spans, note):
    result = assess(weeks, overrides={"repeats": 3})
    assert result.ranking["weeks"].tolist() == rows and result.targets["span"].nunique() == spans
    assert note in " ".join(result.notes)


def test_a_later_span_is_the_protocol_on_later_weeks():
    both = assess(8).targets.query("span == 1 and attack == 'quiet add-more-if-bigger'")
    later = netanom.assess("pca", flows(8)[168:], GRAPH, unit="Mbit/s", bin="1h", overrides={"attack.flows": TARGETS})
    alone = later.targets.query("attack == 'quiet add-more-if-bigger'")
    np.testing.assert_allclose(both["unnoticed_mbps"], alone["unnoticed_mbps"])


@pytest.mark.parametrize(
    ("weeks", "overrides", "message"),
    [
        (1, {}, "under two weeks"),
        (7, {"evaluation.alarm_rate": 1.5}, "less than 1"),
        (7, {"attack.flows": ["Z>all"]}, "names no node"),
        (7, {"attack.volume": [0.1, 0.2]}, "compares detectors only"),
    ],
)
def test_bad_input_gets_one_message(weeks, overrides, message):
    with pytest.raises(netanom.InputError, match=message):
        assess(weeks, overrides=overrides)


def test_an_interrupted_assessment_resumes(tmp_path):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        assess(7, out=tmp_path / "out", report=False, progress=interrupt)
    said = []
    resumed = assess(7, out=tmp_path / "out", report=False, say=said.append)
    assert "done earlier" in said[-1]
    pd.testing.assert_frame_equal(resumed.ranking, assess(7).ranking)
    pd.testing.assert_frame_equal(netanom.load(tmp_path / "out").ranking, resumed.ranking)


def test_it_finds_the_weaknesses_of_pca_and_of_the_jump_detectors():
    names = ["pca", "link-jump", "flow-match", "daily-profile"]
    ranking = netanom.assess(names, overrides={"attack.flows": 3, "repeats": 1}, jobs=1).ranking
    rates = ranking.set_index(["detector", "weeks"])["unnoticed_mbps"]
    assert min(rates["link-jump", 0], rates["flow-match", 0]) > 2 * rates["daily-profile", 0]
    assert rates["pca", 1] > 3 * rates["pca", 0]


def test_the_default_detectors_are_the_quick_ones():
    assert {"antidote", "autoencoder"}.isdisjoint(quick_detectors()) and len(quick_detectors()) == 8


@pytest.mark.parametrize("spreads", [(0.5, 0.1, 0.1), (0.1, 0.5, 0.1), (0.3, 0.3, 0.3), (0, 0, 0.4)])
def test_intervals_cover_the_true_mean_when_weeks_and_targets_are_alike(spreads):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        logs = sum(rng.normal(0, sd, shape) for sd, shape in zip(spreads, [(4, 1), (1, 8), (4, 8)], strict=True))
        _, low, high = geometric_mean(np.exp(logs))
        covered.append(low < 1 < high)
    assert np.mean(covered) >= 0.9


def test_a_missing_week_brings_advice_that_the_command_takes():
    loads = netanom.synthetic_traffic(weeks=7, bin="2h").loads.copy()
    loads[4 * 84 : 5 * 84] = np.nan
    with pytest.raises(netanom.InputError, match="Week 5 of the traffic") as error:
        netanom.assess("link-limit", loads, unit="Mbit/s", bin="2h")
    assert "attack.weeks" not in str(error.value)
    scenario = {"traffic": {"files": loads, "unit": "Mbit/s", "bin": "2h"}, "attack": {"flows": 1}}
    scenario["anomaly"] = {"size": 1000}
    with pytest.raises(netanom.InputError, match=r"attack\.weeks = 3"):
        netanom.run(scenario)
    assert len(netanom.run(scenario, {"attack.weeks": 3}).summary) == 3
