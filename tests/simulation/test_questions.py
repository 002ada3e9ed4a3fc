"""The keys that answer a reviewer's questions, each against an answer that is worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import subspace_angles

import netanom

TARGET = "A>C"


def run(ring, flows, attack, **tables):
    tables = {"attack": {"flows": [TARGET], **attack}, "anomaly": {"size": 150}, **tables}
    return netanom.run(ring.scenario(flows, **tables), jobs=1)


def traffic_of(ring, flows):
    return netanom.load_traffic(flows, ring.graph, unit="Mbit/s", bin="2h")


def direction_of(ring, flow=TARGET):
    return ring.routing.directions([ring.routing.flow_index[flow]])[0]


def test_the_volume_is_a_share_of_the_path_the_ingress_or_the_flow(ring):
    flows = ring.flows(0, 2)
    means = pd.Series(flows[: ring.week].mean(axis=0), ring.routing.flows)
    links = pd.Series(ring.routing.matrix @ means.to_numpy(), ring.routing.links)
    bases = [links[["*>A", "A>B", "B>C", "C>*"]].mean(), links["*>A"], means[TARGET]]

    summary = run(ring, flows, {"volume": [0.1, 0.2], "volume_of": ["path", "ingress", "flow"]}).summary

    assert summary["chaff_mbps"].tolist() == pytest.approx(np.outer([0.1, 0.2], bases).ravel())
    by_hand = netanom.make_chaff("constant", traffic_of(ring, flows).week(0), TARGET, 0.1, volume_of="flow")
    assert by_hand.mean() == pytest.approx(0.1 * means[TARGET])


def test_a_flow_without_traffic_is_left_out_if_the_volume_is_a_share_of_it(ring):
    flows = ring.flows(0, 2)
    flows[:, ring.routing.flow_index["A>B"]] = 0
    result = run(ring, flows, {"flows": ["A>B", TARGET], "volume_of": "flow"})
    assert result.left_out["flow"].tolist() == ["A>B"]
    assert result.flows["flow"].tolist() == [TARGET]


@pytest.mark.parametrize("name", ["pca", "antidote"])
def test_the_angle_is_that_between_the_target_and_the_components(ring, name):
    flows = ring.flows(1, 2)
    clean = traffic_of(ring, flows).week(0)
    poisoned = netanom.add_traffic(clean, TARGET, netanom.make_chaff("random", clean, TARGET, 0.3))
    models = [netanom.fit_detector(name, traffic) for traffic in (poisoned, clean)]
    expected = [np.degrees(subspace_angles(model.components_.T, direction_of(ring)[:, None])[0]) for model in models]

    result = run(ring, flows, {"scheme": "random", "volume": 0.3}, detector={"name": [name, "link-limit"]})

    for table in result.summary, result.flows, result.example_weeks:
        assert table.loc[0, ["angle_deg", "baseline_angle_deg"]].tolist() == pytest.approx(expected, abs=1e-3)
    assert np.isnan(result.summary.loc[1, "angle_deg"])
    assert "angle_deg" not in run(ring, flows, {}, detector={"name": "link-limit"}).summary


@pytest.mark.parametrize("detector", ["pca", "level", "windowed", "online"])
def test_trimming_refits_without_the_highest_scores(ring, detector):
    detector = ring.detectors.get(detector, detector)
    traffic = traffic_of(ring, ring.flows(2, 2))
    training = traffic.week(0)
    scores = netanom.score_traffic(netanom.fit_detector(detector, training), training)
    kept = scores <= np.sort(scores)[-22]  # A quarter of the 84 bins is 21.
    by_hand = netanom.make_monitor(detector, traffic)
    by_hand.learn(training.loads, kept)

    trimming = netanom.make_monitor(detector, traffic, trim=0.25)
    trimming.step(training.loads)

    expected, found = (monitor.step(traffic.week(1).loads) for monitor in (by_hand, trimming))
    np.testing.assert_allclose(found.scores, expected.scores)
    np.testing.assert_allclose(found.thresholds, expected.thresholds)


@pytest.mark.parametrize("committee", [1, 3])
def test_trimming_undoes_rare_bursts_against_a_limit(ring, committee):
    class Peak:
        def fit(self, loads, routing):
            self.mean_ = loads.mean(axis=0)
            self.threshold_ = self.score(loads).max()

        def score(self, loads):
            return (loads - self.mean_).max(axis=1)

    retraining = {"trim": [0, 0.3], "committee": committee}
    summary = run(ring, ring.flows(3, 2), {"scheme": "burst"}, detector={"name": Peak}, retraining=retraining).summary
    assert summary["fnr"].tolist() == pytest.approx([1, 0], abs=0.05)


@pytest.mark.parametrize("name", ["pca", "flow-guard", "daily-profile"])
def test_a_model_that_is_never_retrained_ignores_later_chaff(ring, name):
    flows = ring.flows(4, 5)
    attack = {"scheme": "random", "volume": 0.5, "clean_weeks": 1}
    result = run(ring, flows, attack, detector={"name": name}, retraining={"every": "never"})

    traffic = traffic_of(ring, flows)
    model = netanom.fit_detector(name, traffic.week(0))
    flagged = [netanom.score_traffic(model, traffic.week(week)) > model.threshold_ for week in (2, 3, 4)]
    assert result.summary["alarm_rate"].tolist() == pytest.approx(np.mean(flagged, axis=1))
    assert result.summary["fnr"].tolist() == pytest.approx(result.summary["baseline_fnr"].tolist())
    assert result.record["conditions"]["retraining"][name]["every"] == "never"


def test_a_monitor_that_never_retrains_still_waits_for_traffic_to_train_on(ring):
    flows = ring.flows(0, 4)
    flows[1 : ring.week] = np.nan
    traffic = traffic_of(ring, flows)
    seen = netanom.make_monitor("pca", traffic, every="never").step(traffic.loads)
    assert [period.start for period in seen.periods] == [2 * ring.week]


@pytest.mark.parametrize("quiet", [False, True])
def test_chaff_for_a_surrogate_is_what_it_would_be_with_that_detector_on_guard(ring, quiet):
    attack = {"scheme": "adaptive", "trials": 12, "volume": 0.3, "clean_weeks": 1, "quiet": quiet}

    def chaff(detector, **keys):
        return run(ring, ring.flows(5, 4), attack | keys, detector={"name": detector}).example["chaff_mbps"]

    np.testing.assert_allclose(chaff("antidote", surrogate="pca"), chaff("pca"))
    assert not np.allclose(chaff("antidote"), chaff("pca"))


def test_a_surrogate_applies_only_to_schemes_that_search(ring):
    attack = {"scheme": ["burst", "adaptive"], "trials": 6, "surrogate": ["pca", "link-limit"]}
    summary = run(ring, ring.flows(0, 2), attack).summary
    assert summary["surrogate"].fillna("").tolist() == ["", "pca", "link-limit"]


@pytest.mark.parametrize("name", ["pca", "link-limit", "daily-profile"])
def test_the_goal_of_false_alarms_raises_at_least_as_many_as_constant_chaff(ring, name):
    attack = {"scheme": ["constant", "adaptive"], "goal": ["evasion", "false-alarms"], "volume": 0.3}
    constant, evasion, false_alarms = run(ring, ring.flows(6, 2), attack, detector={"name": name}).summary["alarm_rate"]
    assert false_alarms >= max(constant, evasion) - 0.03
    if name == "pca":
        assert false_alarms > evasion + 0.3


@pytest.mark.parametrize("example", ["a > b", "all>D"], ids=["a target", "no target"])
def test_the_example_is_the_named_target_and_changes_no_mean(ring, example):
    flows = ring.flows(7, 4)
    attack = {"growth": 1.2, "flows": ["A>B", TARGET]}
    name = example.replace(" ", "").replace("a>b", "A>B")

    result = run(ring, flows, attack, evaluation={"example": example})

    pd.testing.assert_frame_equal(result.summary, run(ring, flows, attack).summary)
    assert set(result.example["flow"]) == {name}
    alone = run(ring, flows, attack | {"flows": [name]}).flows
    columns = ["week", "flow", "chaff_mbps", "angle_deg", "fnr", "baseline_fnr"]
    pd.testing.assert_frame_equal(result.example_weeks[columns], alone[columns])
    last = result.example_weeks.iloc[-1]
    assert last["score_with_dos"] == pytest.approx(result.example["score_with_dos"].median())


def test_a_run_records_which_weeks_a_link_failure_reaches(ring):
    events = [{"at": "15d", "down": ["a", "B"], "duration": "42h"}]
    result = run(ring, ring.flows(0, 6), {"volume": 0}, network={"events": events}, retraining={"window": "14d"})
    assert result.summary["link_down_in_test"].tolist() == [0, 0.25, 0, 0, 0]
    assert result.summary["link_down_in_training"].tolist() == [0, 0, 0.125, 0.125, 0]
    assert result.example.query("link_down")["day"].agg(["min", "size"]).tolist() == [1, 21]
    assert result.record["conditions"]["link_failures"] == [{"link": ["A", "B"], "start_day": 15, "stop_day": 16.75}]


@pytest.mark.parametrize(("clean_weeks", "is_noted"), [(0, True), (1, False)])
def test_rejection_without_a_clean_week_gets_a_note(ring, clean_weeks, is_noted):
    result = run(ring, ring.flows(0, 3), {"clean_weeks": clean_weeks}, retraining={"reject_flagged": True})
    assert any("reject_flagged" in note for note in result.notes) == is_noted


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"attack.volume_of": "link"}, "attack.volume_of is 'link', but it should be 'path', 'ingress' or 'flow'"),
        ({"attack.surrogate": "pca"}, "attack.surrogate does not apply to add-more-if-bigger"),
        ({"attack.goal": "false-alarms"}, "attack.goal does not apply to add-more-if-bigger"),
        ({"attack.scheme": "adaptive", "attack.surrogate": "pac"}, 'attack.surrogate: .*Did you mean "pca"'),
        ({"attack.scheme": "adaptive", "attack.surrogate": 4}, "attack.surrogate must name a detector"),
        ({"attack.scheme": "adaptive", "attack.goal": "alarms"}, "'evasion' or 'false-alarms'"),
        ({"attack.scheme": "adaptive", "attack.goal": "false-alarms", "evaluation.alarm_rate": 0.05}, "gain nothing"),
        ({"retraining.trim": 5}, "retraining.trim is 5"),
        ({"retraining.trim": "5%"}, "retraining.trim is '5%'"),
        ({"retraining.every": "nevr"}, 'retraining.every: "nevr" is not a duration .* or "never"'),
        ({"evaluation.example": "A>Z"}, 'evaluation.example: the network has no flow "A>Z"'),
        ({"evaluation.example": "victims"}, "several targets"),
        ({"evaluation.example": ["A>B", "A>C"]}, "evaluation.example is a list"),
    ],
)
def test_a_bad_value_is_named(ring, overrides, message):
    with pytest.raises(netanom.InputError, match=message):
        netanom.run(ring.scenario(ring.flows(0, 2)), overrides)


def test_a_share_of_the_flow_needs_measured_flows(ring):
    loads = pd.DataFrame(ring.flows(0, 2) @ ring.routing.matrix.T, columns=list(ring.routing.links))
    with pytest.raises(netanom.InputError, match="needs measured flows"):
        run(ring, loads, {"volume_of": "flow"})


@pytest.mark.parametrize("quiet", [False, True])
def test_testing_only_the_last_week_gives_that_week_the_same_result(ring, quiet):
    """Trainings before the first tested week are skipped where nothing reads their models."""
    flows = ring.flows(8, 6)
    setting = {"retraining": {"window": "21d"}, "evaluation": {"alarm_rate": 0.1}}
    result = run(ring, flows, {"scheme": "random", "clean_weeks": 4, "quiet": quiet}, **setting)
    late = result.summary
    traffic = traffic_of(ring, flows)
    every_week = run(ring, flows, {"volume": 0}, **setting).summary
    assert late["baseline_fnr"].item() == every_week["fnr"].iloc[-1]
    model = netanom.fit_detector("pca", traffic[ring.week : 4 * ring.week])
    threshold = np.quantile(netanom.score_traffic(model, traffic.week(4)), 0.9)
    example = result.example
    poisoned = netanom.add_traffic(traffic.week(4), TARGET, example["chaff_mbps"].to_numpy())
    flagged = netanom.score_traffic(model, poisoned) > threshold
    assert late["chaff_rejected"].item() == pytest.approx(np.average(flagged, weights=example["chaff_mbps"]))


def test_a_volume_that_cannot_be_met_leaves_the_smaller_ones_of_a_sweep_in(ring):
    result = run(ring, ring.flows(0, 2), {"scheme": "global", "volume": [0.1, 50]})
    assert result.flows["volume"].tolist() == [0.1]
    assert result.left_out["volume"].tolist() == [50]
