"""The bundled scenarios show what they say they do."""

from pathlib import Path

import numpy as np
import pytest

import netanom
from netanom.experiment.execution.runner import open_study
from netanom.experiment.scenario.reading import bundled_scenarios, read_scenario


@pytest.mark.parametrize("name", bundled_scenarios())
def test_every_bundled_scenario_opens(name, data):
    assert open_study(read_scenario(name)).tasks()


def test_classroom_hides_a_dos_that_was_seen():
    before, after = netanom.run("classroom").summary["fnr"]
    assert before < 0.2 and after > 0.8


def test_boiling_frog_gains_with_growth_and_with_weeks():
    summary = netanom.run("boiling-frog", {"repeats": 1, "attack.flows": 48}, jobs=1).summary
    fnr = summary.pivot(index="growth", columns="week", values="fnr")
    assert list(fnr.columns) == list(range(25))
    assert (np.diff(fnr[[1, 2, 3]], axis=0) > 0).all()
    assert (np.diff(fnr[[1, 4, 24]], axis=1) > 0).all()
    assert summary["baseline_fnr"].max() < 0.2


def test_a_link_failure_raises_alarms_and_then_pollutes_the_subspace():
    overrides = {"detector.name": "pca", "repeats": 2, "attack.flows": 48}
    result = netanom.run("link-failure", overrides, jobs=1)
    calm = netanom.run("link-failure", {**overrides, "network.events": []}, jobs=1).summary.set_index("week")
    change = result.summary.set_index("week")[["fnr", "alarm_rate"]] - calm[["fnr", "alarm_rate"]]
    assert change.loc[2, "alarm_rate"] > 0.1 and change.loc[3, "fnr"] > 0.05
    np.testing.assert_allclose(change.loc[[1, 4, 5]], 0, atol=1e-12)
    assert any("between CHINng and IPLSng fails in week 3" in sentence for sentence in netanom.findings(result))


def test_init_copies_a_scenario_and_never_over_an_edited_one(cli):
    assert "classroom" in cli("list").stdout
    assert cli("init", "classroom").returncode == 0
    Path("classroom.toml").write_text(Path("classroom.toml").read_text().replace("0.18", "0.3"))
    assert cli("init", "classroom").returncode == 2
    assert "30% chaff" in cli("run", "classroom.toml", "--no-report").stdout


def test_set_takes_a_key_out_and_puts_another_in(cli):
    changes = ["--set=attack.volume=", "--set=attack.growth=[1.1, 1.2]", "--set=attack.weeks=2"]
    assert cli("run", "classroom", "--no-report", "--out", "run", *changes).returncode == 0
    assert netanom.load("run").summary["volume"].tolist() == pytest.approx([0, 0.1, 0.21, 0, 0.2, 0.44])
