"""Bounds that flow-match must keep, on a sample of flows."""

import netanom

FIXED = ["constant", "random", "burst", "half-normal", "add-if-bigger", "add-more-if-bigger"]


def run(data, overrides):
    files = [data / "abilene" / f"week{week}.npy" for week in range(11, 22)]
    scenario = {
        "traffic": {"files": files, "unit": "100B/bin", "bin": "5min"},
        "attack": {"flows": 1, "volume": 0},
        "detector": {"name": "flow-match"},
        "anomaly": {"size": 213.33, "normal_below": 106.67},
    }
    return netanom.run(scenario, overrides, jobs=1).summary


def test_large_and_small_spikes_stay_visible_under_every_fixed_scheme(data):
    summary = run(data, {"attack.scheme": FIXED, "attack.volume": [0, 0.18], "anomaly.size": [213.33, 53.33]})
    means = summary.groupby(["size_mbps", "volume", "scheme"])[["fnr", "fpr", "auc"]].mean()
    large = means.loc[213.33]
    small = means.loc[53.33, "auc"]
    assert large["fnr"].max() <= 0.01 and large["fpr"].max() <= 0.03 and large["auc"].min() >= 0.985
    assert small[0.0].min() >= 0.93 and small[0.18].min() >= 0.87


def test_a_ramp_of_an_hour_is_caught(data):
    summary = run(data, {"anomaly.shape": "ramp", "anomaly.duration": "1h"})
    assert summary["fnr"].mean() <= 0.2 and summary["stretch_alarm_rate"].mean() <= 0.35


def test_on_geant_it_raises_half_the_false_alarms_of_pca_and_misses_no_more(data):
    scenario = {
        "network": {"topology": data / "geant" / "topology-anonymised.xml"},
        "traffic": {"files": data / "geant" / "three-weeks-kbps.csv.gz", "unit": "kbit/s"},
        "attack": {"volume": 0, "flows": 12},
        "detector": {"name": ["pca", "flow-match"]},
    }
    means = netanom.run(scenario, jobs=1).summary.groupby("detector")[["fnr", "fpr"]].mean()
    assert means.loc["flow-match", "fpr"] <= means.loc["pca", "fpr"] / 2
    assert means.loc["flow-match", "fnr"] <= means.loc["pca", "fnr"]


def test_boiling_frog_gets_nowhere_in_eight_weeks():
    scenario = {"attack": {"growth": 1.05, "weeks": 8, "flows": 4}, "detector": {"name": "flow-match"}}
    assert netanom.run(scenario, jobs=1).summary["fnr"].max() < 0.1
