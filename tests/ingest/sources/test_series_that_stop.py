"""A watch of Prometheus's series, some of which stop."""

import numpy as np
import pandas as pd
import pytest

import netanom

START, BINS, STOP, FLOOD = 1709510400, 9 * 288, 8 * 288, 8 * 288 + 100


@pytest.fixture(scope="module")
def server(prometheus):
    """In the job "down" one of two routers stops, and in "alias" one port gets another description."""
    rng, samples = np.random.default_rng(0), {}
    for job in "down", "alias":
        for port in range(4):
            rates = rng.normal(500, 10, BINS) + 5000 * (port == 0) * (np.arange(BINS) == FLOOD)
            times, totals = START + 300.0 * np.arange(BINS + 1) + 7, np.r_[1, np.cumsum(rates) * 1e6 / 8 * 300].round()
            name = f'ifHCInOctets{{job="{job}",instance="r{port // 2}",ifName="xe{port % 2}",ifAlias="%s"}}'
            stop = STOP if port == 3 or (port == 2 and job == "down") else None
            samples[name % f"c{port}"] = times[:stop], totals[:stop]
            if stop and job == "alias":
                samples[name % "new"] = times[stop:], totals[stop:]
    return prometheus(samples)


@pytest.mark.parametrize("job", ["down", "alias"])
def test_the_others_keep_their_names_and_are_watched(server, tmp_path, job):
    keys = {"traffic.prometheus": server, "traffic.query": f'ifHCInOctets{{job="{job}"}}', "traffic.start": START}
    said = []
    for end in STOP - 9, STOP + 2, STOP + 50, STOP + 99, BINS:
        period = {"traffic.end": START + 300 * end}
        found = netanom.detect(overrides=keys | period, state=tmp_path, say=said.append)
    whole = netanom.detect(overrides=keys | period)
    pd.testing.assert_frame_equal(found.incidents, whole.incidents, rtol=1e-4)
    assert whole.incidents[["target", "start_bin"]].to_numpy().tolist() == [["r0 c0 xe0", FLOOD]]
    assert any("No values" in text and "r1 c3 xe1 since" in text for text in said)
