import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netanom.core.errors import InputError
from netanom.files.tables.table import parse_table, place, read_table, to_numbers


def clean(rows):
    step = np.arange(rows)
    return pd.DataFrame(
        {"node": [f"Genève {i}" for i in step], "count": step * 1001, "load": 1000.25 + step, "low": 1 / (2 + step)}
    )


def lines_of(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options).splitlines()


def inserted(table, at, line):
    lines = lines_of(table)
    return "\n".join([*lines[:at], line, *lines[at:]])


def grouped(table, grouper, decimal):
    marks = str.maketrans({",": grouper, ".": decimal})
    return table.assign(**{name: table[name].map("{:,}".format).str.translate(marks) for name in table.columns[1:]})


SAVED = {
    "plain": lambda t: t.to_csv(index=False),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "bars": lambda t: t.to_csv(index=False, sep="|"),
    "spaces": lambda t: t.to_csv(index=False, sep=" "),
    "decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(index=False, decimal=","),
    "thousands commas": lambda t: grouped(t, ",", ".").to_csv(index=False),
    "thousands points": lambda t: grouped(t, ".", ",").to_csv(index=False, sep=";"),
    "thousands spaces": lambda t: grouped(t, "\u00a0", ",").to_csv(index=False, sep=";"),
    "all quoted": lambda t: t.to_csv(index=False, quoting=1),
    "padded": lambda t: t.to_csv(index=False).replace(",", " , "),
    "byte-order mark": lambda t: t.to_csv(index=False).encode("utf-8-sig"),
    "utf-16": lambda t: t.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows-1252": lambda t: t.to_csv(index=False).encode("cp1252"),
    "crlf": lambda t: t.to_csv(index=False, lineterminator="\r\n"),
    "cr": lambda t: t.to_csv(index=False, lineterminator="\r"),
    "title": lambda t: "Loads, by node\n\n" + t.to_csv(index=False),
    "title from a spreadsheet": lambda t: "Loads,,,\nExported:,2024-05-01,,\n,,,\n" + t.to_csv(index=False),
    "separator hint": lambda t: "sep=;\n" + t.to_csv(index=False, sep=";"),
    "header as a comment": lambda t: "# " + t.to_csv(index=False),
    "trailing separator": lambda t: ",\n".join([*lines_of(t), ""]),
    "trailing separator below the header": lambda t: ",\n".join([*lines_of(t), ""]).replace(",\n", "\n", 1),
    "margin": lambda t: "\n".join(f",{line}" for line in lines_of(t)),
    "late blank line": lambda t: inserted(t, -1, ""),
    "late blank row": lambda t: inserted(t, -1, ",,,"),
    "late comment": lambda t: inserted(t, -1, "# was,1,2,3"),
    "header again": lambda t: inserted(t, -1, lines_of(t)[0]),
    "units row": lambda t: inserted(t, 1, ",n,kbps,kbps"),
    "row of groups": lambda t: "Place,,Traffic,\n" + t.to_csv(index=False),
    "footnote": lambda t: t.to_csv(index=False) + "Exported by the poller,,,\n",
    "gzip": lambda t: gzip.compress(t.to_csv(index=False).encode()),
    "JSON lines": lambda t: "\n".join(map(json.dumps, t.to_dict("records"))),
    "JSON list": lambda t: json.dumps(t.to_dict("records"), indent=1).encode("utf-16"),
    "parquet": lambda t: t.to_parquet(),
}


@pytest.mark.parametrize("rows", [4, 90])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_is_the_clean_table(way, rows, tmp_path):
    content = SAVED[way](clean(rows))
    (path := tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
    pd.testing.assert_frame_equal(read_table(path).reset_index(drop=True), clean(rows))


def test_a_workbook_gives_its_main_sheet_and_its_rows(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["loads"]}).to_excel(book, sheet_name="Notes", index=False)
        clean(9).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    table = read_table(path)
    pd.testing.assert_frame_equal(table.reset_index(drop=True), clean(9))
    assert place(table, 0, "load") == f'{path}, row 4, column "load"'


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        clean(5).to_excel(book, sheet_name="May", index=False)
        clean(6).to_excel(book, sheet_name="June", index=False)
    with pytest.raises(InputError, match="several sheets: May, June"):
        read_table(path)


def test_a_workbook_with_broken_settings_is_called_unsound(tmp_path):
    clean(5).to_excel(tmp_path / "sound.xlsx")
    with zipfile.ZipFile(tmp_path / "sound.xlsx") as sound, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as broken:
        for entry in sound.namelist():
            broken.writestr(entry, sound.read(entry).replace(b"<workbookView ", b'<workbookView unknown="1" '))
    with pytest.raises(InputError, match=r"not a sound \.xlsx"):
        read_table(tmp_path / "book.xlsx")


@given(
    st.integers(1, 90),
    st.integers(1, 9),
    st.sampled_from([",", ";", "\t", " ", "   "]),
    st.sampled_from(["{}\n", "{}\r\n", " {}\n", "{} \n", "{}\n\n"]),
    st.integers(0, 99),
)
def test_bare_numbers_come_back_exactly(rows, columns, separator, line, seed):
    values = np.random.default_rng(seed).lognormal(0, 9, (rows, columns))
    text = "".join(line.format(separator.join(map(repr, row))) for row in values.tolist())
    table = parse_table(text.encode(), "t")
    assert list(table.columns) == list(range(columns))
    assert np.array_equal(to_numbers(table), values)


@pytest.mark.parametrize("rows", [3, 90])
def test_rows_keep_their_lines_past_titles_blanks_and_quoted_breaks(rows):
    text = 'Title\n\nname,x,y\n"two\nlines",1,2\n\n' + "a,3,4\n" * rows + "b,oops,6\n"
    table = parse_table(text.encode(), "t.csv")
    assert table["name"].iloc[0] == "two\nlines"
    with pytest.raises(InputError, match=rf't\.csv, line {rows + 7}, column "x": "oops" is not a number'):
        to_numbers(table[["x", "y"]])


def test_cells_far_down_may_be_written_unlike_those_at_the_top():
    table = parse_table(("a,b,c\n" + "0.5,0.5,1\n" * 80 + '"1,234.5", NA,2.5\n').encode(), "t")
    assert table.fillna(-1).iloc[[0, -1]].to_numpy().tolist() == [[0.5, 0.5, 1], [1234.5, -1, 2.5]]


def test_a_decimal_comma_far_down_settles_the_rows_above():
    table = parse_table(("a;b\n" + "1.250;2\n" * 80 + "0,5;3\n").encode(), "t")
    assert table["a"].iloc[[0, -1]].tolist() == [1250, 0.5]


@pytest.mark.parametrize("rows", [2, 90])
def test_a_point_that_could_be_either_mark_is_named_between_semicolons(rows):
    with pytest.raises(InputError, match=r'line 2: "1\.234" could have a decimal point or a thousands'):
        parse_table(("a;b\n" + "1.234;567\n" * rows).encode(), "t")
    assert parse_table(("a;b\n" + "1.234;567\n" * rows + "0.500;1\n").encode(), "t")["a"].iloc[0] == 1.234
    assert parse_table(("a,b\n" + "1.234,567\n" * rows).encode(), "t")["a"].iloc[0] == 1.234


@pytest.mark.parametrize("separator", "\t;|")
def test_a_comma_that_could_be_either_mark_is_named(separator):
    with pytest.raises(InputError, match=r'line 2: "1,234" could have a decimal comma or a thousands'):
        parse_table("a b\n1,234 5\n2,345 6\n".replace(" ", separator).encode(), "t")


@pytest.mark.parametrize("rows", [3, 90])
@pytest.mark.parametrize(("bad", "cells"), [("1 2", 2), ("1 2 3 4", 4), ("1  2", 2)])
def test_a_ragged_line_is_named(rows, bad, cells):
    with pytest.raises(InputError, match=f"line {rows + 1} has {cells} cells, but most lines have 3"):
        parse_table(("1 2 3\n" * rows + f"{bad}\n1 2 3\n").encode(), "t")


def test_a_header_that_is_one_short_is_not_taken_for_a_title():
    with pytest.raises(InputError, match="line 2 has 5 cells, but the header has 4"):
        parse_table(b"a,b,c,d\n1,2,3,4,5\n6,7,8,9,10\n", "t")


@pytest.mark.parametrize("header", ["", "time,source,target,value\n"])
def test_a_mistyped_first_row_is_not_taken_for_a_header(header):
    table = parse_table(f"{header}00:00,A,B,about 5\n00:05,A,B,6\n00:10,A,B,7\n".encode(), "t")
    assert table.iloc[:, 3].tolist() == ["about 5", "6", "7"]
    edges = parse_table(b"source,target,weight\nA,B,unknown\nB,C,2\nC,D,3\n", "t")
    assert edges["weight"].tolist() == ["unknown", "2", "3"]


def test_headings_may_be_numbers_beside_a_word_above_the_first_column():
    table = parse_table(b"time,101,205,307\n1709251200,1,2,3\n1709251500,4,5,6\n", "t")
    assert list(table.columns) == ["time", "101", "205", "307"]


def test_a_first_row_with_a_time_and_few_values_is_no_title():
    table = parse_table(b"00:00,,,,7\n00:05,1,2,3,4\n00:10,5,6,7,8\n", "t")
    assert table[4].tolist() == [7, 4, 8]


def test_short_rows_are_padded_on_request():
    table = parse_table(b"A B\nB C 3\nC D 4\n", "t", pad=True)
    assert table.fillna(0).to_numpy().tolist() == [["A", "B", 0], ["B", "C", 3], ["C", "D", 4]]


def test_text_columns_stay_as_typed():
    table = parse_table(b"ID,label,x\n007,NA,1\n010,1,NA\n", "t", text=["id", 1])
    assert table[["ID", "label"]].to_numpy().tolist() == [["007", "NA"], ["010", "1"]]
    assert np.isnan(table["x"].iloc[1])


def test_records_keep_rows_that_begin_with_a_hash_repeated_names_and_cells_as_typed():
    text = b"# Exported today\ntag,x,x\n#a,007, 8\nb,1,2\n# checked\n# c,3,4\nd,5,6\n"
    table = parse_table(text, "t", text=True, records=True)
    assert table.to_numpy().tolist() == [["#a", "007", " 8"], ["b", "1", "2"], ["# c", "3", "4"], ["d", "5", "6"]]
    assert (list(table), table.attrs["header"]) == (["tag", "x", "x.1"], ["tag", "x", "x"])


def test_64_bit_counters_keep_every_digit():
    table = parse_table(b"n,x\n18446744073709551615,1\n,2\n18446744073709551601,3\n", "t")
    assert table["n"].dropna().tolist() == [2**64 - 1, 2**64 - 15]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no table"),
        (b"a,a\n1,2\n", 'more than one column named "a"'),
        (bytes(range(256)), "is not text"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "Save it as .xlsx"),
        (b'{"a": 1}\n{"a": 2}\n{"a": \n', "line 3 is not JSON"),
        (b"PAR1 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "not a sound .xlsx"),
    ],
)
def test_what_is_no_table_says_why(content, message):
    with pytest.raises(InputError, match=message):
        parse_table(content, "t")


def test_tables_past_the_limits_are_refused(monkeypatch):
    with pytest.raises(InputError, match="limit of 1,000,000 columns"):
        parse_table(b"0," * 1_000_001, "t")
    monkeypatch.setattr("netanom.files.tables.layout.MAX_LINES", 100)
    with pytest.raises(InputError, match="over 100 lines"):
        parse_table(b"1,2\n\n" * 101, "t")


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "week01.csv").touch()
    with pytest.raises(InputError, match=r'Did you mean "week01\.csv"'):
        read_table(tmp_path / "week1.csv")
