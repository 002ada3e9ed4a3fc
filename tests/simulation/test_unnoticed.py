"""The creep, quiet chaff and the equal alarm rate, against replays through a fresh monitor."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netanom
from netanom.detectors.batch.search import TOLERANCE, search_alike, search_rates
from netanom.detectors.committee import Committee
from netanom.network.targets import directions, find_targets

DETECTORS = ["pca", "level", "windowed", "online", "link-jump", "flow-match", "ewma", "flow-guard"]
STRETCH = 12


def creep(ring, flows, detector, target, retraining, size=900, **tables):
    scenario = ring.scenario(
        flows,
        attack={"scheme": "random", "volume": 0.4, "flows": [target], "clean_weeks": 1, "quiet": True},
        detector={"name": ring.detectors.get(detector, detector)},
        retraining=retraining,
        anomaly={"shape": "creep", "size": size, "duration": "1d"},
        **tables,
    )
    return netanom.run(scenario, jobs=1)


@pytest.mark.parametrize("detector", DETECTORS)
@pytest.mark.parametrize(("every", "target"), [("7d", "A>C"), ("2d", "all>B"), ("14h", "D>all")])
def test_a_replay_flags_no_quiet_chaff_and_no_counted_bin_of_a_creep(ring, detector, every, target):
    flows, week = ring.flows(3, 3), ring.week
    flows[[week + 20, 2 * week + 5, 2 * week + 6]] = np.nan
    retraining = {"every": every, "window": "7d", "committee": 3 if every == "2d" else 1}
    result = creep(ring, flows, detector, target, retraining)
    example, direction = result.example, directions(find_targets(target, ring.routing), ring.routing)
    chaff, flood = example["chaff_mbps"].to_numpy(), example["flood_mbps"].to_numpy()

    traffic = netanom.load_traffic(flows, ring.graph, unit="Mbit/s", bin="2h")
    test = traffic.week(2).loads
    monitor = netanom.make_monitor(ring.detectors.get(detector, detector), traffic, **retraining)
    monitor.step(traffic.week(0).loads)
    assert chaff.any() and not monitor.step(traffic.week(1).loads + chaff[:, None] * direction).flagged[chaff > 0].any()
    counted, flagged = [], []
    for bins in np.arange(week).reshape(-1, STRETCH):
        flagged += monitor.copy().step(test[bins] + flood[bins, None] * direction).flagged.tolist()
        counted += (~monitor.step(test[bins]).flagged & ~np.isnan(test[bins, 0])).tolist()
    counted, flagged = np.array(counted), np.array(flagged)
    assert not flagged[counted & (flood > 0)].any()
    assert result.summary["unnoticed_mbps"].item() == pytest.approx(flood[counted].mean())
    assert 1 < flood[counted].mean() < 900


@pytest.mark.parametrize("detector", ["ewma", "holt-winters", "link-jump"])
@pytest.mark.parametrize("shape", ["creep", "spike"])
def test_a_committees_closed_forms_agree_with_plain_scoring(ring, detector, shape, monkeypatch):
    flows = ring.flows(3, 5)
    flows[[ring.week + 20, 4 * ring.week + 5]] = np.nan
    scenario = ring.scenario(
        flows,
        attack={"scheme": "random", "volume": 0.4, "flows": ["A>C", "all>B"], "clean_weeks": 2, "weeks": 2},
        detector={"name": detector},
        retraining={"window": "21d", "committee": 3},
        anomaly={"shape": shape, "size": 900 if shape == "creep" else 90, "normal_below": 500, "duration": "1d"},
        evaluation={"alarm_rate": 0.05},
    )
    quick = netanom.run(scenario, jobs=1).flows
    monkeypatch.delattr(Committee, "scorer")
    plain, metric = netanom.run(scenario, jobs=1).flows, "unnoticed_mbps" if shape == "creep" else "auc"
    assert quick[metric].nunique() > 1
    np.testing.assert_allclose(quick[metric], plain[metric], rtol=3 * TOLERANCE if shape == "creep" else 1e-9)


def test_the_creep_past_a_jump_limit_climbs_by_that_limit(ring):
    class Step:
        memory, threshold_ = 1, 10.0

        def fit(self, loads, routing):
            pass

        def score(self, loads):
            return np.nan_to_num(np.diff(loads, axis=0, prepend=loads[:1])).max(axis=1)

    scenario = ring.scenario(np.full((2 * ring.week, 25), 30.0), attack={"volume": 0, "flows": ["A>C"]})
    keys = {"detector.name": Step, "anomaly": {"shape": "creep", "size": 95, "duration": "1d"}}
    expected = np.minimum(10 * np.arange(1, STRETCH + 1), 95).mean()
    assert netanom.run(scenario, keys).summary["unnoticed_mbps"].item() == pytest.approx(expected, rel=TOLERANCE)


def test_a_steady_climb_is_reported_where_it_beats_greed(ring):
    class Wary:
        """Allows a step of 100, but after one of over 40 it allows no traffic above the usual."""

        online, threshold_ = True, 0.0

        def fit(self, loads, routing):
            self.usual_ = self.last_ = loads[-1]
            self.startled_ = False

        def score(self, loads):
            scores = []
            for row in loads:
                step, self.last_ = (row - self.last_).max(), row
                scores.append((row - self.usual_).max() - 50 if self.startled_ else step - 100)
                self.startled_ |= step > 40
            return np.array(scores)

    scenario = ring.scenario(np.full((2 * ring.week, 25), 30.0), attack={"volume": 0, "flows": ["A>C"]})
    keys = {"detector.name": Wary, "anomaly": {"shape": "creep", "size": 1000, "duration": "1d"}}
    greed = (100 + 11 * 50) / 12
    assert netanom.run(scenario, keys).summary["unnoticed_mbps"].item() > 4 * greed


@pytest.mark.parametrize("detector", ["pca", "windowed", "online"])
def test_every_model_is_calibrated_on_the_clean_week_that_it_guards(ring, detector):
    result = creep(ring, ring.flows(4, 3), detector, "A>C", {}, evaluation={"alarm_rate": 0.1})
    example = result.example
    for twin in "", "baseline_":
        assert example[f"{twin}score_threshold"][0] == pytest.approx(np.quantile(example[f"{twin}score"], 0.9))
        assert result.summary[f"{twin}alarm_rate"].item() == pytest.approx(9 / 84)


def test_summaries_are_geometric_means_and_name_the_worst_target(ring):
    scenario = ring.scenario(ring.flows(5, 2), attack={"flows": ["victims", "A>B"]}, anomaly={"shape": "creep"})
    result = netanom.run(scenario, jobs=1)
    rates = result.flows.set_index("flow")["unnoticed_mbps"]
    assert rates.index.tolist() == ["A>B", "all>B", "all>C", "all>D", "all>E", "all>A"]
    row = result.summary.iloc[0]
    assert row["unnoticed_mbps"] == pytest.approx(rates.prod() ** (1 / 6))
    assert (row["worst_target"], row["worst_target_mbps"]) == (rates.idxmax(), pytest.approx(rates.max()))


def test_a_rate_that_passes_above_flagged_ones_is_found():
    rng = np.random.default_rng(0)
    near, far = rng.uniform(40, 60, 500), rng.uniform(1900, 2100, 500)

    def margin(cases, rates):
        return np.minimum(rates - near[cases], np.abs(rates - far[cases]) - 400)

    np.testing.assert_allclose(search_alike(margin, np.full(500, 5000.0), -near), far + 400, rtol=TOLERANCE)


class Tied:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return np.zeros(len(loads))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"evaluation.alarm_rate": 5}, "evaluation.alarm_rate is 5.*less than 1"),
        ({"evaluation.alarm_rate": 0.05, "detector.name": Tied}, "the same score"),
        ({"attack.flows": ["all>Z"]}, '"all>Z" names no node'),
        ({"attack.clean_weeks": 3}, r"needs 5 weeks of traffic \(3 clean weeks first"),
    ],
)
def test_bad_input_gets_one_message(ring, keys, message):
    with pytest.raises(netanom.InputError, match=message):
        netanom.run(ring.scenario(ring.flows(0, 2), attack={"flows": 2}), keys, jobs=1)


@given(seed=st.integers(0, 1000), kind=st.sampled_from(["linear", "square", "kinked", "step", "two-sided"]))
def test_the_search_ends_unflagged_and_within_its_tolerance(seed, kind):
    rng = np.random.default_rng(seed)
    top = 10 ** rng.uniform(0, 3.5, 50)
    shapes = {
        "linear": lambda x: x - 1,
        "square": lambda x: x**2 - 1,
        "kinked": lambda x: np.maximum(x - 1, -0.1),
        "step": lambda x: np.sign(x - 1),
        "two-sided": lambda x: np.abs(x - 0.8) - 0.2,
    }
    rates = search_rates(lambda cases, x: shapes[kind](x / top[cases]), np.full(50, 1000.0), 0.7 * top)
    reachable = top < 1000 / (0.6 if kind == "two-sided" else 1e-9)
    best = np.minimum(top, 1000)[reachable]
    assert (rates[reachable] <= best).all() and (rates[reachable] * (1 + TOLERANCE) >= best).all()
