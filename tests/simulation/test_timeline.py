"""The timeline against a loop that takes one flow and one bin at a time."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score, roc_curve

import netanom
from netanom.attacks.chaff.local import AddMoreIfBigger
from netanom.detectors.subspace.pca import PCA
from netanom.network.routing import route

GRAPH = nx.cycle_graph("ABCDE").to_directed()
ROUTING = route(GRAPH)
WEEK = 84
SIZE = 150.0
METRICS = ["fnr", "fpr", "alarm_rate", "auc", "stretch_alarm_rate", "chaff_rejected", "model_kept"]


class Jumps:
    """A detector with a memory of two bins."""

    memory = 2

    def fit(self, loads, routing):
        self.threshold_ = np.nanquantile(self.score(loads), 0.9)

    def score(self, loads):
        padded = np.r_[np.full((2, loads.shape[1]), np.nan), loads]
        before = np.nan_to_num(np.fmax(padded[:-2], padded[1:-1]) - loads)
        return np.abs(before).max(axis=1) + 1e-3 * loads.sum(axis=1)


def traffic(seed, weeks):
    rng = np.random.default_rng(seed)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * np.arange(weeks * WEEK)[:, None] / 12 + rng.uniform(0, 1, 25))
    flows = rng.uniform(20, 60, 25) * cycle * rng.lognormal(0, 0.1, cycle.shape)
    flows[rng.integers(0, len(flows), 2 * weeks), rng.integers(0, 25, 2 * weeks)] += 200
    return flows


def scenario(flows, **tables):
    base = {"network": {"topology": GRAPH}, "traffic": {"files": [flows], "unit": "Mbit/s", "bin": "2h"}}
    return {**base, "anomaly": {"size": SIZE}} | {name: base.get(name, {}) | table for name, table in tables.items()}


def normal_bins(flows):
    frame = pd.DataFrame(flows).dropna()

    def miss(frame):
        return (frame - frame.ewm(alpha=0.25, adjust=False).mean().shift().fillna(frame)).abs()

    deviation = np.minimum(miss(frame), miss(frame[::-1])[::-1]).max(axis=1)
    return deviation.reindex(range(len(flows))).to_numpy() < SIZE / 2


def scores_of(model, loads):
    return np.where(np.isnan(loads[:, 0]), np.nan, model.score(loads))


def plain_loop(flows, flow, volumes, make, every, window, reject, during_test, profile, outage):
    matrices = [ROUTING.matrix.toarray(), route(GRAPH, {("A", "B"), ("B", "A")}).matrix.toarray()]
    matrix = np.array([matrices[t in outage] for t in range(len(flows))])
    clean, path = np.einsum("tlf,tf->tl", matrix, flows), matrix[:, :, flow]
    chaff = np.zeros(len(flows))
    for week, volume in enumerate(volumes):
        nominal = flows[week * WEEK : (week + 1) * WEEK] @ matrices[0].T
        means, ingress = np.nanmean(nominal, axis=0), ROUTING.link_index[f"*>{ROUTING.flows[flow][0]}"]
        unit, budget = means.mean() / 1e8, volume * np.average(means, weights=matrices[0][:, flow])
        z = np.maximum(nominal[:, ingress] - means[ingress], 0) / unit
        if volume:
            theta = brentq(lambda theta, z=z, goal=budget / unit: np.nanmean(z**theta) - goal, 0.1, 3, xtol=1e-14)
            chaff[week * WEEK : (week + 1) * WEEK] = np.nan_to_num(unit * z**theta)
    seen = clean + chaff[:, None] * path

    def defend(traffic, stop):
        """The model that scores each bin, each bin's flag, and the weeks in which an old model had to stay."""
        model, models, flagged, stayed = None, [], np.zeros(stop, bool), np.zeros(len(volumes), bool)
        for t in range(stop):
            models.append(model)
            if model is not None:
                flagged[t] = margin(model, traffic, t) > 0
            if t + 1 >= min(window, WEEK) and (t + 1 - WEEK) % every == 0:
                rows = np.where((flagged & reject)[:, None], np.nan, traffic)[max(0, t + 1 - window) : t + 1]
                if np.isfinite(rows[:, 0]).mean() < 0.1:
                    stayed[t // WEEK] = True
                else:
                    model = make()
                    model.fit(rows if hasattr(model, "memory") else rows[np.isfinite(rows[:, 0])], ROUTING)
        return models, flagged, stayed

    def margin(model, traffic, t):
        return scores_of(model, traffic[max(0, t - 2) : t + 1])[-1] - model.threshold_

    rows = []
    for week in range(len(volumes) - 1):
        train, test = slice(week * WEEK, (week + 1) * WEEK), range((week + 1) * WEEK, (week + 2) * WEEK)
        loads, normal = np.r_[seen[: test.start], (seen if during_test else clean)[test]], normal_bins(flows[test])
        models, flagged, stayed = defend(loads, test.stop)
        scores, peaks, stretches, quiet = np.array([margin(models[t], loads, t) for t in test]), [], [], []
        for start in range(WEEK - len(profile) + 1):
            bins = test[start : start + len(profile)]
            if np.isfinite(loads[bins]).all():
                attacked = loads.copy()
                attacked[bins] += profile[:, None] * path[bins]
                peaks.append(max(margin(models[t], attacked, t) for t in bins))
                stretches.append(scores[start : start + len(profile)].max())
                quiet += stretches[-1:] * bool(normal[start : start + len(profile)].all())
        shares = [np.mean(np.array(x) > 0) for x in (peaks, scores[normal], scores[~np.isnan(scores)], stretches)]
        auc = roc_auc_score([0] * len(quiet) + [1] * len(peaks), quiet + peaks)
        rejected = chaff[train] @ flagged[train] / (chaff[train].sum() or 1)
        rows.append([1 - shares[0], *shares[1:3], auc, shares[3], rejected, stayed[week]])
    return rows


def compare(seed, attack, make, every, window, reject, during_test, shape, gaps, outage):
    flows = traffic(seed, 4)
    if gaps:
        flows[[5, 6, WEEK, 2 * WEEK + 30, 3 * WEEK + 7]] = np.nan
    hours = {"at": f"{2 * outage.start}h", "duration": f"{2 * len(outage)}h"}
    events = [{"down": ["A", "B"], **hours}] if outage else []
    result = netanom.run(
        scenario(
            flows,
            network={"events": events},
            attack={**attack, "flows": ["A>B", "A>C", "D>D"], "during_test": during_test},
            detector={"name": make()},
            retraining={"every": f"{2 * every}h", "window": f"{2 * window}h", "reject_flagged": reject},
            anomaly={"size": SIZE, "shape": shape, "duration": "6h"},
        ),
        jobs=1,
    )
    profile = SIZE * np.array({"spike": [1], "sustained": [1, 1, 1], "ramp": [1 / 3, 2 / 3, 1]}[shape])
    volumes = [attack["growth"] ** week - 1 if "growth" in attack else attack["volume"] for week in range(4)]
    for name, rows in result.flows.groupby("flow"):
        settings = make, every, window, reject, during_test, profile, outage
        expected = plain_loop(flows, ROUTING.flow_index[name], volumes, *settings)
        np.testing.assert_allclose(rows[METRICS].astype(float), expected, atol=1e-9)
    return result


@given(
    seed=st.integers(0, 1000),
    attack=st.one_of(
        st.builds(dict, volume=st.one_of(st.floats(0.01, 1), st.floats(1, 30))),
        st.builds(dict, growth=st.floats(1.01, 3)),
    ),
    every=st.sampled_from([WEEK, WEEK, 12, 36, 2 * WEEK]),
    window=st.sampled_from([WEEK, WEEK, 70, 2 * WEEK]),
    reject=st.booleans(),
    during_test=st.booleans(),
    shape=st.sampled_from(["spike", "sustained", "ramp"]),
    gaps=st.booleans(),
    outage=st.sampled_from([range(0), range(0), range(30, 50), range(WEEK, 2 * WEEK + 9)]),
)
def test_pca_on_the_timeline_equals_the_plain_loop(
    seed, attack, every, window, reject, during_test, shape, gaps, outage
):
    compare(seed, attack, PCA, every, window, reject, during_test, shape, gaps, outage)


@pytest.mark.parametrize(("every", "shape", "outage"), [(WEEK, "spike", range(0)), (30, "ramp", range(100, 120))])
def test_a_detector_with_memory_equals_the_plain_loop(every, shape, outage):
    compare(1, {"growth": 1.3}, Jumps, every, WEEK, True, True, shape, True, outage)


def test_weekly_retraining_on_a_short_window_learns_from_the_end_of_the_week():
    flows = traffic(0, 2)
    changed = np.r_[3 * flows[: WEEK - 36], flows[WEEK - 36 :]]
    tables = {"attack": {"volume": 0}, "retraining": {"window": "3d"}}
    first, second = (netanom.run(scenario(values, **tables), jobs=1).summary for values in (flows, changed))
    pd.testing.assert_frame_equal(first, second)


def test_the_old_model_stays_when_nearly_all_bins_are_rejected():
    flows = traffic(0, 4)
    flows[WEEK:, 7] += 5000
    summary = netanom.run(scenario(flows, attack={"growth": 1.01, "flows": ["A>B"]}), jobs=1).summary
    assert summary["model_kept"].tolist() == [0, 1, 1]
    assert summary["alarm_rate"].tolist() == [1, 1, 1]
    assert summary["week"].tolist() == [0, 1, 2]


class Coarse:
    """Scores with many ties."""

    threshold_ = 3.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return np.round(loads.sum(axis=1) / 700)


@pytest.mark.parametrize("detector", [Coarse(), PCA(components=12)])
def test_roc_and_auc_equal_scikit_learn_with_and_without_ties(detector):
    flows = traffic(2, 2)
    result = netanom.run(scenario(flows, attack={"volume": 0.5, "flows": ["A>C"]}, detector={"name": detector}), jobs=1)
    negatives, positives = result.example["score"][normal_bins(flows[WEEK:])], result.example["score_with_dos"]
    truth, scores = np.r_[np.zeros(len(negatives)), np.ones(WEEK)], np.r_[negatives, positives]
    fpr, tpr, _ = roc_curve(truth, scores)
    np.testing.assert_allclose(result.roc["tpr"], np.interp(result.roc["fpr"] + 1e-12, fpr, tpr), atol=1e-9)
    assert result.summary["auc"].item() == pytest.approx(roc_auc_score(truth, scores))
    assert 0.5 < result.summary["auc"].item() <= 1


def test_baseline_columns_are_the_run_without_chaff():
    flows = traffic(3, 4)
    for clean, attack in (({"volume": 0}, {"volume": 0.4}), ({"growth": 1}, {"growth": 1.2})):
        plain, poisoned = (netanom.run(scenario(flows, attack=a), jobs=1).summary for a in (clean, attack))
        np.testing.assert_allclose(poisoned[["baseline_fnr", "baseline_auc"]], plain[["fnr", "auc"]])
        assert poisoned["fnr"].iloc[-1] > plain["fnr"].iloc[-1]


def test_a_setting_does_not_depend_on_what_else_is_swept():
    flows = traffic(4, 2)
    alone = netanom.run(scenario(flows, attack={"scheme": "burst", "volume": 0.2, "flows": ["B>D"]}), jobs=1).flows
    sweep = {"scheme": ["random", "burst"], "volume": [0.1, 0.2]}
    among = netanom.run(scenario(flows, attack=sweep, anomaly={"size": [300, SIZE]}), jobs=1).flows
    row = among.query("scheme == 'burst' and volume == 0.2 and flow == 'B>D' and size == @SIZE")
    np.testing.assert_allclose(row[METRICS].astype(float), alone[METRICS].astype(float))


def test_flows_from_a_dead_ingress_are_left_out_counted_and_listed():
    flows = traffic(5, 2)
    flows[:, :5], flows[:, 5:10] = 0, 30
    result = netanom.run(scenario(flows, attack={"volume": [0, 0.2]}), jobs=1)
    assert result.summary["n"].tolist() == [25, 15]
    assert set(result.left_out["flow"]) == set(ROUTING.flows[:10])
    assert set(result.left_out["reason"]) == {"its ingress link is dead or constant"}
    assert not result.summary.isna().any(axis=None)


class Greedy:
    knows = "nothing"

    def __init__(self, level=1e6):
        self.level = level

    def chaff(self, view, budget, rng):
        assert not hasattr(view, "ingress")
        return np.full(view.bins, self.level)


def test_the_timeline_holds_a_scheme_to_its_budget():
    flows = traffic(6, 2)
    result = netanom.run(scenario(flows, attack={"scheme": Greedy(), "volume": 0.25, "flows": ["A>C"]}), jobs=1)
    links = [ROUTING.link_index[link] for link in ("*>A", "A>B", "B>C", "C>*")]
    assert result.summary["chaff_mbps"].item() == pytest.approx(
        0.25 * (flows[:WEEK] @ ROUTING.matrix.T)[:, links].mean()
    )
    with pytest.raises(netanom.InputError, match="none negative"):
        netanom.run(scenario(flows, attack={"scheme": Greedy(-1), "flows": 1}), jobs=1)


def test_bins_over_capacity_are_counted():
    flows, graph = traffic(7, 2), GRAPH.copy()
    load = (flows[:WEEK] @ ROUTING.matrix.T)[:, ROUTING.link_index["A>B"]]
    graph.edges["A", "B"]["capacity"] = 1.5 * load.mean()
    attack = {"scheme": "constant", "volume": 0.2, "flows": ["A>B", "B>A"]}
    table = netanom.run(scenario(flows, network={"topology": graph, "capacity": "ignore"}, attack=attack), jobs=1).flows
    expected = np.mean(load + table["chaff_mbps"][0] > 1.5 * load.mean())
    assert 0 < expected < 1
    assert table["over_capacity"].tolist() == [pytest.approx(expected), 0]
    assert table["chaff_cut"].tolist() == [0, 0]


def test_a_subclass_is_not_bypassed_by_the_fast_paths_that_it_inherits():
    class Deaf(PCA):
        def score(self, loads):
            return np.zeros(len(loads))

    class Jumpy(PCA):
        def fit(self, loads, routing):
            super().fit(loads, routing)
            self.threshold_ = 0.0

    class Idle(AddMoreIfBigger):
        def chaff(self, view, budget, rng):
            return np.zeros(view.bins)

    summary = netanom.run(scenario(traffic(8, 2), detector={"name": [Deaf, Jumpy]}), jobs=1).summary
    assert summary["fnr"].tolist() == [1, 0] and summary["alarm_rate"].tolist() == [0, 1]
    assert netanom.run(scenario(traffic(8, 2), attack={"scheme": Idle}), jobs=1).summary["chaff_mbps"].item() == 0


@pytest.mark.parametrize("threshold", [np.nan, None])
def test_a_detector_without_a_threshold_is_refused(threshold):
    detector = Coarse()
    detector.threshold_ = threshold
    with pytest.raises(netanom.InputError, match="threshold_"):
        netanom.run(scenario(traffic(9, 2), attack={"flows": 1}, detector={"name": detector}), jobs=1)
