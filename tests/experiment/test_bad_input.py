"""Bad input exits 2 with one message that names the cause; odd input that has an answer gets it."""

import numpy as np
import pandas as pd
import pytest

import netanom

TRAFFIC = '[traffic]\nfiles = ["weeks.txt"]\nunit = "Mbit/s"\nbin = "2h"\n'


def flows(bins=168):
    return np.random.default_rng(0).lognormal(3, 0.1, (bins, 144))


def refusal(cli, tmp_path, scenario, values=None):
    np.savetxt(tmp_path / "weeks.txt", flows() if values is None else values)
    (tmp_path / "s.toml").write_text(scenario)
    done = cli("run", "s.toml")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and not done.stdout
    assert not (tmp_path / "runs").exists()
    return done.stderr


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("[attack]\nvolme = 0.1", 'Unknown key "attack.volme". Did you mean "volume"?'),
        ("[detector]\ncomponets = 3", 'Did you mean "components"?'),
        ("[atack]\nvolume = 0.1", 'Did you mean "attack"?'),
        ("volume = 0.1", 'Did you mean "attack.volume"?'),
        ("[retraining]\nevry = '1d'", 'Did you mean "every"?'),
        ("[detector]\nname = 'flow_match'", 'Did you mean "flow-match"?'),
        ("[detector]\nname = 'link-jump'\ncomponents = 3", "detector.components does not apply to link-jump"),
        ("[detector]\ncomponents = 42", "below the rank of the training loads, which is 42"),
        ("[detector]\ncomponents = [4, 60]", "detector.components is 60"),
        ("[detector]\nconfidence = 99.5", "detector.confidence is 99.5, but it should be less than 1"),
        ("[detector]\nname = 'nowhere.py:Mine'", "nowhere.py could not be loaded"),
        ("[detector]\nname = 'fractions:Fraction'", "fit(loads, routing)"),
        ("[attack]\nscheme = 'fractions:Fraction'", "Fraction is not a scheme"),
        ("[attack]\nvolume = -0.1", "attack.volume is -0.1"),
        ("[attack]\nvolume = nan", "attack.volume is nan"),
        ("[attack]\nvolume = true", "attack.volume is True"),
        ("[attack]\nvolume = []", "attack.volume is an empty list"),
        ("[attack]\nvolume = 0.1\ngrowth = 1.1", "Keep one of them"),
        ("[attack]\ngrowth = 5", "1.05 means 5% more"),
        ("[attack]\ngrowth = 0.05", "greater than or equal to 1"),
        ("[attack]\nflows = ['LOSAng>CHIN']", 'Did you mean "LOSAng>CHINng"?'),
        ("[attack]\nflows = 0", "attack.flows is 0"),
        ("[attack]\nweeks = 5000\nvolume = " + str(list(range(1, 40))), "the limit is 20,000,000"),
        (f"seed = {list(range(200))}\n[attack]\nvolume = {list(range(200))}", "40,000 settings"),
        ("[retraining]\nevery = 7", 'retraining.every: "7" is not a duration'),
        ("[retraining]\nevery = '7min'", "whole number of bins"),
        ("[anomaly]\nsize = '200 Mbit'", "anomaly.size"),
        ("[anomaly]\nsize = '1 Mbit/s'", "normal bins, and 50 are needed"),
        ("[anomaly]\nshape = 'square'", "'spike', 'sustained', 'ramp' or 'creep'"),
        ("[network]\nevents = [{ at = '1d', down = ['CHINng', 'LOSAng'] }]", "no link joins CHINng and LOSAng"),
        ("[network]\nevents = [{ at = '30d', down = ['CHINng', 'IPLSng'] }]", "after the 2 weeks"),
        ("[network]\nevents = [{ at = '1d', down = ['CHINng', 'IPLSng'], duraton = '1h' }]", '"duration"?'),
        ("[network]\nevents = [{ at = '1d' }]", "network.events.down is missing"),
        ("detector = 'pca'", "detector must be a table"),
        ("[traffic]\nbin = 5min", "line 2"),
        (TRAFFIC.replace('unit = "Mbit/s"\n', ""), "unit"),
        (TRAFFIC + "[attack]\nweeks = 2", "needs 3 weeks of traffic"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_scenario_is_named_with_its_fix(cli, tmp_path, scenario, message):
    error = refusal(cli, tmp_path, scenario)
    assert message in error and "s.toml" in error


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (flows()[:, :143], "143"),
        (flows(120), "under two weeks"),
        (flows() * np.where(np.arange(144) == 5, -1, 1), "negative"),
        (flows() * np.where(np.arange(144) == 5, np.inf, 1), "infinite"),
        (flows() * 0, "no traffic"),
        (flows() * 0 + 7, "traffic that varies"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faulty_traffic_is_named(cli, tmp_path, values, message):
    assert message in refusal(cli, tmp_path, TRAFFIC, values)


def test_an_unknown_scenario_suggests_a_bundled_one(cli):
    assert 'Did you mean "week-long"?' in cli("run", "weeklong").stderr


@pytest.mark.parametrize("detector", ["pca", "antidote", "flow-match", "link-jump"])
def test_constant_links_zero_flows_and_more_links_than_bins_give_numbers(detector):
    values = flows()
    values[:, :12], values[:, ::12], values[:, 20:30] = 0, 0, 5
    scenario = {
        "traffic": {"files": [values], "unit": "Mbit/s", "bin": "2h"},
        "attack": {"scheme": ["burst", "add-more-if-bigger"], "flows": ["ATLA-M5>CHINng", "LOSAng>CHINng"]},
        "detector": {"name": detector},
        "retraining": {"window": "3d"},
    }
    summary = netanom.run(scenario, jobs=1).summary
    assert summary["n"].tolist() == [2, 1]
    assert np.isfinite(summary.select_dtypes("number")).all(axis=None)
    assert (summary["baseline_auc"] > 0.9).all()


def test_a_key_applies_only_to_the_detectors_that_take_it():
    detector = {"name": ["pca", "link-jump"], "components": [3, 5]}
    summary = netanom.run({"attack": {"flows": 2}, "detector": detector}, jobs=1).summary
    expected = pd.DataFrame({"detector": ["pca", "pca", "link-jump"], "components": [3, 5, np.nan]})
    pd.testing.assert_frame_equal(summary[["detector", "components"]], expected)
    assert summary["auc"].nunique() == 3
