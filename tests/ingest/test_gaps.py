from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError


@pytest.fixture
def loads(line):
    flows = np.random.default_rng(0).uniform(10, 90, (600, 16))
    flows[300, 3] += 900
    times = pd.date_range("2024-05-01", periods=600, freq="5min", name="time")
    return pd.DataFrame(flows @ line.matrix.T, times, list(line.links))


def test_scattered_empty_cells_cost_no_bin_and_a_spike_keeps_its_size(loads, read):
    holes = np.zeros(loads.shape, bool)
    rows = np.arange(0, 600, 3)
    holes[rows, np.random.default_rng(1).integers(0, 14, len(rows))] = True
    holes[300] = loads.columns == "Zürich>new_york"
    recording = read(loads.mask(holes).to_csv())
    # What enters a node leaves it, so the other links tell the value. A straight line would be off by about 40.
    np.testing.assert_allclose(recording.values, loads, atol=0.5)
    assert np.array_equal(recording.values[~holes], loads.to_numpy()[~holes])
    assert "200 absent values estimated" in recording.findings


@given(st.integers(1, 8), st.integers(1, 60), st.integers(0, 15))
def test_a_flow_is_bridged_over_three_bins_and_no_more(flows, read, length, first, column):
    table = flows.copy()
    table.iloc[first : first + length, column] = np.nan
    expected = table.interpolate() if length <= 3 else table.dropna().reindex(table.index)
    np.testing.assert_allclose(read(table).values, expected)


def test_a_bin_that_lacks_many_values_is_missing(loads, read):
    loads.iloc[7, :4] = np.nan
    recording = read(loads)
    assert np.isnan(recording.values).all(axis=1).nonzero()[0].tolist() == [7]
    assert "1 bin missing for want of some values" in recording.findings


@pytest.mark.parametrize(("links", "late", "kept"), [(1, 300, 13), (3, 300, 11), (1, 20, 14), (6, 100, 14)])
def test_links_that_start_late_are_left_out_where_that_keeps_more_values(links, late, kept, loads, read):
    loads.iloc[:late, :links] = np.nan
    expected = loads.iloc[:, -kept:]
    recording = read(loads)
    assert recording.routing.links == tuple(expected.columns)
    assert np.array_equal(recording.values, expected.dropna().reindex(loads.index), equal_nan=True)


def test_flows_that_are_never_there_together_are_named(flows, read):
    flows.iloc[:40, 1] = flows.iloc[40:, 2] = np.nan
    with pytest.raises(InputError, match=r"every bin lacks values \(ATLA-M5>Zürich lacks 40 bins"):
        read(flows)


def test_a_sparse_file_keeps_its_zeros_beside_a_full_one_with_other_spellings(flows, read):
    sparse = (
        flows[:30].drop(columns=["D>Zürich", "D>D"]).stack().rename_axis(["time", "flow"]).reset_index(name="value")
    )
    sparse[["source", "target"]] = sparse.pop("flow").str.replace("-", "").str.split(">", expand=True)
    recording = read([sparse, flows[30:]])
    flows.loc[flows.index[:30], ["D>Zürich", "D>D"]] = 0
    assert np.array_equal(recording.values, flows)


def test_the_old_and_new_name_of_an_interface_are_one_link(loads, read):
    link = loads["*>D"]
    Path("map.csv").write_text("ge-0/1,*>D\nxe-0/1,*>D\n")
    recording = read([link[:250].to_frame("ge-0/1"), link[250:].to_frame("xe-0/1")], columns="map.csv")
    assert np.array_equal(recording.values[:, 0], link)
