"""What an audit reads, and what it writes back."""

import codecs
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.labels import UndecidedGroup, Verdict, read_labelled

WRONG = [0, 7, 39]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(template, labels=("ok", "bad")):
    """Forty rows of two plain classes. Those in WRONG have the other class's label."""
    values = (np.random.default_rng(0).normal(size=(40, 2)) / 2 + 20 + 9 * (np.arange(40) % 2)[:, None]).round(2)
    return [
        template.format(a=f"{a:.2f}", b=f"{b:.2f}", n=n, kind=labels[(n + (n in WRONG)) % 2])
        for n, (a, b) in enumerate(values)
    ]


def kept(lines):
    return [line for n, line in enumerate(lines) if n not in WRONG]


TYPED = {
    "digits": ("a,b,kind,note\n", rows("{a},{b},{kind},00{n}\n"), ""),
    "long numbers": ("a,b,kind,note\r\n", rows("{a},{b},{kind},+1234567890123456789012{n}\r\n"), ""),
    "signs and formulas": ("a,b,kind,note\n", rows("{a},{b},{kind},=A{n}\n", "+-"), ""),
    "hashes": (
        "note,a,b,kind\n",
        [line.replace("t", "#", n % 5 == 0) for n, line in enumerate(rows("t{n},{a},{b},{kind}\n"))],
        "",
    ),
    "line breaks in cells": ("a,b,kind,note\n", rows('{a},{b},{kind},"say ""{n}""\n\n# and, more"\n'), ""),
    "semicolons": (
        "Flows\n\n a; b; kind; note\n",
        [x.replace(".", ",") for x in rows(" {a}; {b}; {kind}; None\n")],
        "\n",
    ),
    "byte-order mark": ("\ufeffa,b,kind,note\n", rows("{a},{b},{kind},Zürich\n"), ""),
}


@pytest.mark.parametrize(("head", "lines", "tail"), TYPED.values(), ids=TYPED)
def test_the_cleaned_file_is_the_users_own_less_the_flagged_rows(head, lines, tail):
    Path("in.csv").write_bytes("".join([head, *lines, tail]).encode())
    found = netanom.audit("in.csv", "kind", id="note", cleaned="out.csv")
    assert (len(found.scores), sorted(found.flagged["row"])) == (40, WRONG)
    assert Path("out.csv").read_bytes().decode() == "".join([head, *kept(lines), tail])


def test_compressed_utf_16_comes_back_as_utf_8_with_the_same_cells():
    lines = rows("{a}\t{b}\t{kind}\n", ("grün", "rot"))
    Path("in.txt.gz").write_bytes(gzip.compress(codecs.encode("".join(["a\tb\tkind\n", *lines]), "utf-16")))
    netanom.audit("in.txt.gz", "kind", cleaned="out.txt.gz")
    assert gzip.decompress(Path("out.txt.gz").read_bytes()).decode() == "".join(["a\tb\tkind\n", *kept(lines)])


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_other_formats_keep_their_text_as_text(name):
    table = pd.DataFrame(
        [line.split(",") for line in rows("{a},{b},{kind},00{n}", "+-")], columns=[*"ab", "kind", "zip"]
    )
    table = table.astype({"a": float, "b": float})
    table.to_excel(name, index=False) if name.endswith("x") else table.to_parquet(name)
    netanom.audit(name, "kind", ignore="zip", cleaned="out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype={"zip": str}), table.drop(WRONG).reset_index(drop=True))


ARFF = """% Two kinds
@RELATION 'some flows'
@ATTRIBUTE a NUMERIC
@attribute 'the b' real

@attribute note string
@attribute kind{ok,'not, ok'}
@DATA
% The rows
"""


def test_arff_is_read_and_comes_back_as_arff_or_csv():
    lines = rows("{a}, {b}, 'it\\'s 5%', {kind} % seen\n", ("ok", "'not, ok'"))
    lines[3] = "?" + lines[3][5:]
    Path("in.arff").write_text(ARFF + "".join(lines))
    found = netanom.audit("in.arff", "kind", cleaned="out.arff")
    assert (sorted(found.flagged["row"]), 'line 13, column "a" is empty' in found.notes[0]) == (WRONG, True)
    assert Path("out.arff").read_text() == ARFF + "".join(kept(lines))
    netanom.audit("in.arff", "kind", cleaned="out.csv")
    table = pd.read_csv("out.csv")
    assert (list(table), len(table)) == (["a", "the b", "note", "kind"], 37)
    assert (set(table["note"]), set(table["kind"])) == ({"it's 5%"}, {"ok", "not, ok"})


@pytest.mark.parametrize(
    ("text", "message"),
    [(ARFF + "{0 1, 3 ok}\n", "line 10 is a sparse"), (ARFF + "1,2,x,ok,{5}\n", "weighted"), (ARFF[:60], "no @data")],
)
def test_arff_that_is_not_plain_rows_is_refused(text, message):
    Path("in.arff").write_text(text)
    with pytest.raises(netanom.InputError, match=message):
        netanom.audit("in.arff", "kind")


def test_a_repeated_column_counts_once_and_ignore_drops_every_column_of_its_name():
    Path("in.csv").write_text(
        "".join([" a, b, b, leak, Leak, leak, kind, kind\n", *rows("{a},{b},{b},{kind},{kind},{a},{kind},{kind}\n")])
    )
    assert read_labelled("in.csv", "kind", ignore=["leak"]).dataset.features == ["a", "b"]
    assert read_labelled("in.csv", "kind", ignore=["b"]).dataset.features == ["a", "leak", "Leak", "leak.1"]
    with pytest.raises(netanom.InputError, match="hold different labels"):
        read_labelled("in.csv", "leak")


def test_an_infinite_cell_is_its_columns_extreme():
    Path("in.csv").write_text("a,kind\n1.5,x\nInfinity,x\n-inf,y\n4,y\nNaN,y\n2,x\n")
    read = read_labelled("in.csv", "kind")
    assert read.dataset.rows.x[:, 0].tolist() == [1.5, 4, 1.5, 4, 2, 2]
    assert 'line 3, column "a" is infinite' in read.notes[1]


def test_a_column_of_many_categories_takes_no_more_room_than_one_of_numbers():
    words = np.array([f"w{number}" for number in range(200)])
    table = pd.DataFrame({"word": np.tile(words, 3), "kind": np.arange(600) % 2})
    dataset = read_labelled(table, "kind").dataset
    assert dataset.rows.x.shape == (600, 1)
    assert np.array(dataset.columns.categories[0])[dataset.rows.x[:, 0].astype(int)].tolist() == table["word"].tolist()


def test_files_beside_the_named_one_never_replace_the_users():
    class Unsure:
        def flag(self, x, y):
            return Verdict(np.arange(len(y)) < 4, 0.5, undecided=(UndecidedGroup(np.array([3, 1]), "=Alike."),))

    Path("in.csv").write_text("".join(["a,b,kind,tag\n5,5,typo,t\n", *rows("{a},{b},{kind},t{n}\n")]))
    for name in ("f-knee.png", "f-review.csv", "f-undecided.csv"):
        Path(name).write_text("mine")
    for _ in range(2):
        found = netanom.audit("in.csv", "kind", id="tag", defence=Unsure, out="f.csv", cleaned="c.csv")
        names = [path.name for path in found.files]
        assert names == ["f.csv", "c.csv", "f-review-2.csv", "f-knee-2.png", "f-undecided-2.csv"]
    assert (
        Path("f-knee.png").read_text()
        == Path("f-review.csv").read_text()
        == Path("f-undecided.csv").read_text()
        == "mine"
    )
    assert (
        Path("f-undecided-2.csv").read_text()
        == "group,row,tag,label,reason\n1,2,t1,bad,'=Alike.\n1,4,t3,bad,'=Alike.\n"
    )
    assert (sorted(found.flagged["row"]), len(pd.read_csv("c.csv"))) == ([1, 3], 39)


@pytest.mark.parametrize("defence", ["cross-check", "knee", "knn"])
def test_no_audit_drops_a_whole_class(cli, defence):
    kinds = np.repeat([0, 1, 2], [150, 150, 3])
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(303, 3)) + 7 * np.eye(3)[kinds], columns=[*"abc"])
    table.assign(kind=np.array(["ok", "scan", "worm"])[kinds]).to_csv("in.csv", index=False)
    done = cli("audit", "in.csv", "--label", "kind", "--defence", defence, "--cleaned", "c.csv")
    assert (pd.read_csv("c.csv")["kind"] == "worm").sum() == 3
    if defence != "cross-check":
        assert 'of the 3 rows labelled "worm"' in done.stdout
        assert {300, 301} <= set(pd.read_csv("c-undecided.csv")["row"]) <= {300, 301, 302}


def test_a_class_that_is_all_typing_slips_is_listed_and_kept():
    class Flagging:
        def flag(self, x, y):
            return y == 2

    table = pd.DataFrame([line.split(",") for line in rows("{a},{b},{kind}")], columns=["a", "b", "kind"])
    table.loc[[2, 3], "kind"] = "pk"
    found = netanom.audit(table, "kind", defence=Flagging)
    assert not found.mask[[2, 3]].all()
    assert sorted([*found.flagged["row"], *found.undecided["row"]]) == [2, 3]
