"""Scenario files and run folders of every released format keep opening. Never rewrite those in tests/stored."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import netanom

SCENARIOS = sorted((Path(__file__).parents[1] / "stored").glob("format-*/*.toml"))
each_stored = pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda file: f"{file.parent.name}-{file.stem}")


@each_stored
def test_a_stored_run_opens_whole_and_can_be_redrawn(scenario, tmp_path):
    folder = shutil.copytree(scenario.with_suffix(""), tmp_path / "run")
    result = netanom.load(folder)
    for file in folder.glob("*.csv"):
        written = pd.read_csv(file)
        pd.testing.assert_frame_equal(result[file.stem][list(written)], written, check_dtype=False)
    assert netanom.write_report(folder).exists()


@each_stored
def test_a_stored_scenario_runs_and_keeps_its_rows_and_columns(scenario):
    stored, fresh = netanom.load(scenario.with_suffix("")).summary, netanom.run(scenario, jobs=1).summary
    assert len(fresh) == len(stored) and set(stored) <= set(fresh)
