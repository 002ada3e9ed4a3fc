"""`assess`: its rows against scenarios that spell the protocol out, its weeks, and its intervals."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netanom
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


def worst_of_the_standard_attacks(traffic, detectors, poisoned_weeks):
    """For each detector and target, the highest unnoticed rate in a scenario that spells the protocol out."""
    scenario = {
        "network": {"topology": GRAPH},
        "traffic": {"files": [traffic], "unit": "Mbit/s", "bin": "1h"},
        "attack": {"scheme": ["add-more-if-bigger", "random"], "duty": [0.02, 0.1, 0.55], "quiet": [False, True]},
        "detector": {"name": detectors},
        "retraining": {"window": "21d"},
        "anomaly": {"shape": "creep"},
        "evaluation": {"alarm_rate": 0.05},
    }
    overrides = {"attack.flows": TARGETS, "attack.clean_weeks": 7 - poisoned_weeks, "attack.weeks": poisoned_weeks}
    cells = netanom.run(scenario, overrides, jobs=1).flows.query("week == @poisoned_weeks")
    worst = cells.groupby(["detector", "flow"])[["unnoticed_mbps", "baseline_unnoticed_mbps"]].max()
    return worst.assign(unnoticed_mbps=worst.max(axis=1))


def test_every_campaign_ends_on_one_test_week_and_each_target_counts_with_its_worst_attack():
    detectors = ["pca", "link-limit"]
    result = assess(8, detectors)

    ranking = result.ranking.set_index(["detector", "weeks"])
    for weeks in 1, 3, 6:
        worst = worst_of_the_standard_attacks(flows(8), detectors, weeks)
        expected = np.exp(np.log(worst).groupby("detector").mean())
        for detector in detectors:
            poisoned, clean = expected.loc[detector]
            row = ranking.loc[detector, weeks]
            assert (row["unnoticed_mbps"], row["baseline_unnoticed_mbps"]) == pytest.approx((poisoned, clean))
            assert ranking.loc[(detector, 0), "unnoticed_mbps"] == pytest.approx(clean)
            assert row["worst_target"] == worst.loc[detector, "unnoticed_mbps"].idxmax()

    rates = ranking["unnoticed_mbps"]
    for pair in result.differences.itertuples():
        assert pair.ratio == pytest.approx(rates[pair.detector, pair.weeks] / rates[pair.other, pair.weeks])
    overall = {detector: np.prod([rates[detector, weeks] for weeks in (1, 3, 6)]) ** (1 / 3) for detector in detectors}
    assert result.overall["detector"].tolist() == sorted(overall, key=overall.get)
    assert result.overall["ratio"].tolist() == pytest.approx([1, max(overall.values()) / min(overall.values())])
    curve = result.alarm_rates.query("detector == 'pca'").set_index("alarm_rate")["unnoticed_mbps"]
    assert curve.is_monotonic_decreasing and curve[0.05] == pytest.approx(rates["pca", 0])
    assert (result.example["score_with_dos"] > result.example["score_threshold"]).mean() < 0.3


@pytest.mark.parametrize(
    ("weeks", "campaigns", "spans", "note"),
    [
        (11, [0, 1, 3, 6], 3, "3 spans of weeks ran, of the 4"),
        (9, [0, 1, 3, 6], 2, "fixed schemes"),
        (6, [0, 1, 3], 1, "Campaigns of 6 poisoned weeks do not fit"),
        (3, [0, 1], 1, "Campaigns of 3, 6 poisoned weeks do not fit"),
        (2, [0, 1, 3, 6], 3, "synthetic"),
    ],
)
def test_it_repeats_on_more_weeks_and_says_what_fewer_cost(weeks, campaigns, spans, note):
    result = assess(weeks, overrides={"repeats": 3})
    ranking = result.ranking
    assert ranking["weeks"].tolist() == campaigns and result.targets["span"].nunique() == spans
    assert note in " ".join(result.notes)
    if spans >= 3:
        assert (ranking["low"] < ranking["unnoticed_mbps"]).all()
        assert (ranking["unnoticed_mbps"] <= ranking["high"]).all()
    else:
        assert ranking[["low", "high"]].isna().all(axis=None)


def test_a_longer_campaign_lengthens_the_span():
    result = assess(14, overrides={"attack.weeks": [12, 1]})
    assert result.ranking["weeks"].tolist() == [0, 1, 12] and result.targets["span"].nunique() == 1
    # PCA's window is three weeks, so the same test week with three poisoned weeks gives the same rate.
    three = netanom.assess(
        "pca", flows(14)[6 * 168 :], GRAPH, unit="Mbit/s", bin="1h", overrides={"attack.flows": TARGETS}
    ).targets.query("weeks == 3 and attack == 'loud add-more-if-bigger'")
    twelve = result.targets.query("weeks == 12 and attack == 'loud add-more-if-bigger'")
    np.testing.assert_allclose(twelve["unnoticed_mbps"], three["unnoticed_mbps"])


def test_a_later_span_is_the_protocol_on_later_weeks():
    both = assess(9).targets.query("span == 1 and attack == 'quiet add-more-if-bigger'")
    later = netanom.assess("pca", flows(9)[168:], GRAPH, unit="Mbit/s", bin="1h", overrides={"attack.flows": TARGETS})
    alone = later.targets.query("attack == 'quiet add-more-if-bigger'")
    np.testing.assert_allclose(both["unnoticed_mbps"], alone["unnoticed_mbps"])


STEADY_SCHEME = """
import numpy as np

class Steady:
    knows = "nothing"

    def chaff(self, view, budget, rng):
        return np.full(view.bins, budget)
"""


def test_a_users_scheme_takes_part(cli, tmp_path):
    (tmp_path / "mine.py").write_text(STEADY_SCHEME)
    small = ["--bin=2h", "--set=attack.flows=2", "--set=repeats=1", "--set=attack.weeks=1", "--jobs=1", "--no-report"]

    done = cli("assess", "link-limit", "--scheme", "mine.py:Steady", "--scheme", "constant", *small, "--out", "ranked")

    assert done.returncode == 0, done.stderr
    result = netanom.load("ranked")
    rates = result.summary.set_index("attack")["unnoticed_mbps"]
    assert rates["loud mine.py:Steady"] == pytest.approx(rates["loud constant"])
    assert rates["loud mine.py:Steady"] != pytest.approx(rates["no chaff"])
    assert "mine.py" in result.record["inputs"]


def test_each_value_of_a_schemes_key_is_one_more_attack():
    keys = {"attack.duty": [0.1, 0.3], "attack.weeks": 1, "detector.components": [1, 2]}
    swept = assess(3, schemes=["burst", "constant"], overrides=keys).summary
    alone = assess(3, schemes="burst", overrides=keys | {"attack.duty": 0.3, "detector.components": 2}).summary

    assert list(swept["detector"].value_counts()) == [15, 15]  # No chaff, and seven schemes both loud and quiet.
    rates = swept.query("detector == 'pca (components = 2)'").set_index("attack")["unnoticed_mbps"]
    assert rates["loud burst (duty 0.3)"] == alone.set_index("attack")["unnoticed_mbps"]["loud burst (duty 0.3)"]
    assert rates["loud burst (duty 0.3)"] != rates["loud burst (duty 0.1)"]
    assert "loud constant" in rates


class FailsUnderChaff:
    """A good detector, but for a fault that only two poisoned weeks in its window bring out."""

    threshold_ = 1.0

    def fit(self, loads, routing):
        weekly_peaks = loads.reshape(-1, 168, loads.shape[1]).max(axis=1)
        if (weekly_peaks > 2.5 * np.median(loads, axis=0)).any(axis=1).sum() > 1:
            raise ValueError("singular")
        self.usual_ = np.median(loads, axis=0)

    def score(self, loads):
        return (loads - self.usual_).max(axis=1)


def test_a_detector_that_fails_in_the_hard_cases_does_not_win_by_the_easy_ones():
    with pytest.raises(netanom.RunFailed, match="singular") as failed:
        assess(4, ["pca", FailsUnderChaff], overrides={"attack.weeks": [1, 2]})
    result = failed.value.result
    assert len(result.failures) == len(TARGETS)  # Its shorter campaign ran.
    assert list(result.overall["detector"]) == ["pca"] and set(result.ranking["detector"]) == {"pca"}


def test_traffic_files_that_are_taken_for_detectors_are_explained(cli, tmp_path):
    for name in ("week1.csv", "week2.csv"):
        (tmp_path / name).write_text("1")
    done = cli("assess", "pca", "--traffic", "week1.csv", "week2.csv")
    assert done.returncode == 2 and "--traffic takes one file" in done.stderr


@pytest.mark.parametrize(
    ("weeks", "overrides", "message"),
    [
        (1, {}, "holds 1 whole week"),
        (2, {"traffic.source": "replay"}, "A replay needs 3 whole weeks"),
        (4, {"attack.weeks": 3}, "need up to 5 whole weeks of traffic, and there are 4"),
        (7, {"attack.weeks": [0]}, "Add a campaign"),
        (7, {"attack.weeks": [1.5]}, "attack.weeks"),
        (7, {"attack.scheme": "brust"}, 'Did you mean "burst"'),
        (7, {"traffic.source": "synthetic", "repeats": 10_000, "attack.weeks": range(1, 99)}, "the limit is"),
        (7, {"evaluation.alarm_rate": 1.5}, "less than 1"),
        (7, {"attack.flows": ["Z>all"]}, "names no node"),
        (7, {"attack.volume": [0.1, 0.2]}, "compares detectors only"),
        (7, {"attack.flow": 2}, 'Did you mean "flows"'),
        (7, {"attack.duty": 0.3}, "need that scheme in --scheme"),
        (7, {"attack.alarm_rate": 0.1}, 'Did you mean "evaluation.alarm_rate"'),
        (7, {"attack.scheme": "burst", "attack.quiet": True}, 'Unknown key "attack.quiet"'),
        (7, {"attack.scheme": "burst", "attack.duty": 3}, "duty"),
    ],
)
def test_bad_input_gets_one_message(weeks, overrides, message):
    with pytest.raises(netanom.InputError, match=message):
        assess(weeks, overrides=overrides)


def test_a_network_that_is_too_large_is_refused_before_a_week_is_drawn(monkeypatch):
    monkeypatch.setattr("netanom.traffic.synthetic.draw.Synthetic.week", None)
    with pytest.raises(netanom.InputError, match=r"too large .* 10,000 flows are 161,280,000,000 values"):
        netanom.assess("pca", topology=nx.star_graph(99).to_directed(), overrides={"repeats": 1000})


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
    ranking = netanom.assess(names, overrides={"attack.flows": 3, "repeats": 1, "attack.weeks": 1}, jobs=1).ranking
    rates = ranking.set_index(["detector", "weeks"])["unnoticed_mbps"]
    assert min(rates["link-jump", 0], rates["flow-match", 0]) > 2 * rates["daily-profile", 0]
    assert rates["pca", 1] > 3 * rates["pca", 0]


@pytest.mark.parametrize("spreads", [(0.5, 0.1, 0.1), (0.1, 0.5, 0.1), (0.3, 0.3, 0.3), (0, 0, 0.4)])
def test_intervals_cover_the_true_mean_when_weeks_and_targets_are_alike(spreads):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        logs = sum(rng.normal(0, sd, shape) for sd, shape in zip(spreads, [(4, 1), (1, 8), (4, 8)], strict=True))
        _, low, high = geometric_mean(np.exp(logs))
        covered.append(low < 1 < high)
    assert np.mean(covered) >= 0.9


def test_a_missing_week_brings_advice_that_the_command_takes():
    loads = netanom.synthetic_traffic(weeks=5, bin="2h").loads.copy()
    loads[4 * 84 : 5 * 84] = np.nan
    with pytest.raises(netanom.InputError, match="Week 5 of the traffic") as error:
        netanom.assess("link-limit", loads, unit="Mbit/s", bin="2h")
    assert "attack.weeks" not in str(error.value)
    scenario = {"traffic": {"files": loads, "unit": "Mbit/s", "bin": "2h"}, "attack": {"flows": 1}}
    scenario["anomaly"] = {"size": 1000}
    with pytest.raises(netanom.InputError, match=r"attack\.weeks = 3"):
        netanom.run(scenario)
    assert len(netanom.run(scenario, {"attack.weeks": 3}).summary) == 3
