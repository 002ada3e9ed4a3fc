"""Local times that come in pieces while clocks go back."""

import numpy as np
import pandas as pd
import pytest

import netanom

FIRST = 8 * 144 + 12
"""The bin of ten minutes with which the first 02:00 begins."""


def local(counters=False, long=False, phases=(0, 0, 0)):
    """A table for each bin, with a flood in the second pass."""
    times = pd.date_range("2024-10-19", periods=FIRST + 16, freq="10min", tz="Europe/Berlin", name="time")
    values = [800, 300, 0] * np.random.default_rng(0).normal(1, 0.03, (len(times), 3))
    values[FIRST + 7 : FIRST + 10, 1] += 5000
    if counters:
        values = (values * 1e6 / 8 * 600).cumsum(axis=0).astype("int64") + 2**40
    table = pd.DataFrame(values, times.tz_localize(None), ["north", "east", "idle"])
    if long:
        table = table.rename_axis(columns="interface").stack().rename("value").reset_index()
        table["time"] += pd.to_timedelta(np.resize(phases, len(table)), "s")
    return table


def check(state, table, pieces, counters=False):
    options = {"unit": "B" if counters else "Mbit/s"}
    options["overrides"] = {"traffic.timezone": "Europe/Berlin", "traffic.counters": counters}
    said = []
    calls = [netanom.detect(piece, **options, state=state, say=said.append) for piece in pieces]
    whole = netanom.detect(table, **options)
    assert whole.incidents.query("peak_mbps > 4000")["target"].tolist() == ["east"]
    # A series that is zero in both passes looks like a repeat, and may lack the second one.
    floods = [found.incidents.query("target != 'idle'").drop(columns="id") for found in (calls[-1], whole)]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in floods), rtol=1e-3)
    assert pd.concat([call.scores for call in calls])["time"].tolist() == whole.scores["time"].tolist()
    assert not [text for text in said if any(word in text for word in ("watched", "jumps", "came again"))]


@pytest.mark.parametrize(("window", "step"), [(1, 1), (2, 1), (4, -1)])
@pytest.mark.parametrize("counters", [False, True])
def test_pieces_give_what_one_call_gives(tmp_path, counters, window, step):
    table = local(counters)
    pieces = [table.iloc[stop - window : stop].iloc[::step] for stop in range(FIRST, len(table) + 1)]
    check(tmp_path, table, [table.iloc[: FIRST - 1], *pieces], counters)


def test_a_piece_that_is_sent_again_counts_once(tmp_path):
    table = local()
    rows = [row for new in range(FIRST, len(table)) for row in (new, new, new - 4)]
    check(tmp_path, table, [table.iloc[:FIRST], *(table.iloc[[row]] for row in rows)])


@pytest.mark.parametrize("phases", [(0, 0, 0), (2, 70, 140)])
def test_a_long_table_may_be_cut_anywhere(tmp_path, phases):
    table = local(long=True, phases=phases)
    pieces = [table[first : first + 4] for first in range(3 * FIRST, len(table), 4)]
    check(tmp_path, table, [table[: 3 * FIRST], *pieces])
