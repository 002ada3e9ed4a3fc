"""The bundled scenarios give the results that are stored in tests/results."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest

import netanom

RESULTS = Path(__file__).parents[1] / "results"
SCENARIOS = tomllib.loads((RESULTS / "scenarios.toml").read_text())


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_bundled_scenario_gives_its_stored_summary(name, request):
    if name.startswith("abilene"):
        request.getfixturevalue("data")
    stored = pd.read_csv(RESULTS / f"{name}.csv")

    summary = netanom.run(name, SCENARIOS[name], jobs=1).summary

    # Rounding differs between processors. It can move a bin across a threshold, and a net's training further.
    tolerance = 0.002
    if name.startswith("labels"):
        tolerance = 0.02
    pd.testing.assert_frame_equal(summary[stored.columns], stored, check_dtype=False, rtol=tolerance, atol=tolerance)
