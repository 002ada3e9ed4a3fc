"""Scenario files and run folders of every released format keep opening. Never rewrite those in tests/stored."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import netanom

STORED = Path(__file__).parents[1] / "stored"
FOLDERS = sorted(record.parent for record in STORED.glob("format-*/*/run.json"))
SCENARIOS = sorted(STORED.glob("format-*/*.toml"))


def short_name(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("stored", FOLDERS, ids=short_name)
def test_a_stored_run_opens_whole_and_can_be_redrawn(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "run")
    result = netanom.load(folder)
    for file in folder.glob("*.csv"):
        written = pd.read_csv(file)
        pd.testing.assert_frame_equal(result[file.stem][list(written)], written, check_dtype=False)
    assert netanom.write_report(folder).exists()
    assert list(netanom.load(folder)) == list(result)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=short_name)
def test_a_stored_scenario_runs_and_keeps_its_rows_and_columns(scenario):
    stored = netanom.load(scenario.with_suffix("")).summary
    fresh = netanom.run(scenario, jobs=1).summary
    assert len(fresh) == len(stored)
    assert set(stored) <= set(fresh)
