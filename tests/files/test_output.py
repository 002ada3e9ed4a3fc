import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.files import output
from netanom.files.csv_output import column_types, read_csv, write_csv
from netanom.files.output import atomic, protect_inputs

TRICKY = [
    "NA",
    "007",
    "1e3",
    "=1+1",
    "'=1",
    "-1",
    "+A",
    "@x",
    "\t=1",
    "true",
    "2004-03-01",
    "a\rb",
    "",
    " ",
    " 1",
    'a,"b"\n',
]
texts = st.sampled_from(TRICKY) | st.text(st.characters(exclude_categories=["Cs"]), max_size=6)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(pd.DataFrame({"=name": ["=1+1", " -A1", "@SUM(A1)"], "x": [-1.5, 2, np.nan]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file)) == [["'=name", "x"], ["'=1+1", "-1.5"], ["' -A1", "2"], ["'@SUM(A1)", ""]]


@given(
    st.lists(st.tuples(st.none() | texts, st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans()), min_size=1),
    st.sampled_from(["name", "=1+1", "007", "a,b"]),
    st.sampled_from(["t.csv", "t.csv.gz"]),
)
def test_read_csv_undoes_write_csv(tmp_path, rows, heading, file):
    frame = pd.DataFrame([*rows, ("007", 1.0, 0, True)], columns=[heading, "x", "n", "flag"])
    write_csv(frame, tmp_path / file)
    pd.testing.assert_frame_equal(read_csv(tmp_path / file, column_types(frame)), frame, check_exact=True)


def test_a_long_table_comes_back_although_its_first_rows_hide_their_types(tmp_path):
    frame = pd.DataFrame({"x": np.r_[np.ones(5_000_000), 0.5], "id": "007"})
    write_csv(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "t.csv", column_types(frame)), frame)


def test_plain_text_and_times_are_written_plainly(tmp_path):
    times = pd.to_datetime(["2024-05-01 00:05", None])
    write_csv(pd.DataFrame({"time": times, "flow": ["A>B", None]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b"time,flow\n2024-05-01 00:05:00,A>B\n,\n"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"t.csv": "old"}


def test_an_input_is_protected_under_another_name(tmp_path):
    (path := tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(path)
    protect_inputs(tmp_path / "new.csv", [path])
    with pytest.raises(InputError, match="one of the input files"):
        protect_inputs(tmp_path / "link.csv", [path])


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "a.csv").write_text("old")
    path.chmod(mode)
    with output.atomic(path) as partial:
        partial.write_text("new")
        assert not partial.stat().st_mode & 0o077
    assert path.read_text() == "new" and path.stat().st_mode & 0o777 == mode


def test_a_side_file_replaces_only_what_netanom_wrote(tmp_path):
    def write(text):
        with output.side_file(tmp_path / "week.png") as path:
            path.write_text(text)
        return path.name

    assert [write("first"), write("second")] == ["week.png", "week.png"]
    (tmp_path / "week.png").write_text("a holiday")
    assert [write("third"), write("fourth")] == ["week-2.png", "week-2.png"]
    assert (tmp_path / "week.png").read_text() == "a holiday"


def test_signs_alone_and_repeated_headings_are_written_as_they_are(tmp_path):
    write_csv(pd.DataFrame([["+", "--"], ["-", "-a"]], columns=["x", "x"]), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "x,x\n+,--\n-,'-a\n"
