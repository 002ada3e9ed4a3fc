import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom

BAD = [4, 31, 77]


@pytest.fixture
def frame():
    """Sorted by class, with three wrong labels."""
    rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], 30)
    table = pd.DataFrame((rng.normal(size=(90, 3)) + 8 * np.eye(3)[kinds]).round(2), columns=["a", "b", "c"])
    kinds[BAD] = [1, 2, 0]
    return table.assign(kind=np.array(["ham", "spam", "eggs"])[kinds])


def audited(cli, text, *options, label="kind"):
    Path("in.csv").write_text(text)
    return cli("audit", "in.csv", "--label", label, "--out", "flagged.csv", *options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("defence", ["cross-check", "knee", "knn"])
def test_the_command_ranks_wrong_labels_suggests_the_right_ones_and_cleans_the_table(cli, frame, defence):
    done = audited(cli, frame.to_csv(index=False), "--defence", defence, "--cleaned", "cleaned.csv")
    assert "3 of 90 rows: an estimated rate of 3.3%" in done.stdout
    flagged = pd.read_csv("flagged.csv")
    assert list(flagged) == ["row", "label", "suggested", "score"]
    assert flagged["score"].is_monotonic_decreasing
    found = sorted(flagged.drop(columns="score").to_numpy().tolist())
    assert found == [[4, "spam", "ham"], [31, "eggs", "spam"], [77, "ham", "eggs"]]
    pd.testing.assert_frame_equal(pd.read_csv("cleaned.csv"), frame.drop(BAD).reset_index(drop=True))
    assert Path("flagged-knee.png").read_bytes().startswith(b"\x89PNG")


def test_where_classes_overlap_too_much_to_flag_the_doubtful_rows_are_listed_for_review(cli):
    rng = np.random.default_rng(0)
    truth = np.arange(2000) % 2
    is_wrong = rng.random(2000) < 0.03
    table = pd.DataFrame(rng.normal(size=(2000, 2)) + 1.3 * truth[:, None], columns=["a", "b"])
    table = table.assign(kind=np.array(["ham", "spam"])[truth ^ is_wrong], name=[f"r{row}" for row in range(2000)])
    done = audited(cli, table.to_csv(index=False), "--id", "name", "--cleaned", "cleaned.csv")
    flagged = pd.read_csv("flagged.csv")
    review = pd.read_csv("flagged-review.csv")
    assert flagged.empty
    assert len(pd.read_csv("cleaned.csv")) == 2000
    assert list(review) == list(flagged)
    assert (review["suggested"] != review["label"]).all()
    assert is_wrong[review["row"][:20]].mean() > 10 * is_wrong.mean()
    assert f"r{review['row'][0]} " in done.stdout
    found = netanom.audit("in.csv", "kind", id="name")
    assert review["row"].tolist() == found.review["row"].tolist() == found.scores["score"].nlargest(100).index.tolist()


def test_the_review_holds_no_flagged_row_and_none_that_the_defence_does_not_doubt(frame):
    assert set(netanom.audit(frame, "kind").review["row"]) == set(range(90)) - set(BAD)
    by_neighbours = netanom.audit(frame, "kind", defence="knn")
    assert 0 < len(by_neighbours.review) < 87
    assert by_neighbours.review["score"].between(0.1, by_neighbours.cut).all()


@pytest.mark.parametrize("arguments", [{"seed": "1"}, {"out": 3}, {"id": ["a"]}, {"data": None}, {"label": None}])
def test_an_argument_of_the_wrong_type_is_an_input_error(frame, arguments):
    with pytest.raises(netanom.InputError):
        netanom.audit(**{"data": frame, "label": "kind"} | arguments)


SAVED = {
    "semicolons": lambda frame: frame.to_csv(index=False, sep=";", decimal=","),
    "title and blank lines": lambda frame: "My mail\n\n" + frame.to_csv(index=False).replace("\n", "\n\n", 9),
    "pandas index": lambda frame: frame.to_csv(),
    "shuffled row numbers": lambda frame: frame.assign(n=np.arange(90) * 7 % 90).to_csv(index=False),
    "named id": lambda frame: frame.assign(userID=np.arange(90) ** 2 % 1009).to_csv(index=False),
    "text id": lambda frame: frame.assign(name=[f"mail-{n}" for n in range(90)]).to_csv(index=False),
    "empty column": lambda frame: frame.assign(comment=np.nan).to_csv(index=False),
    "label spellings": lambda frame: frame.to_csv(index=False).replace(",ham", ", Ham.", 3).replace("kind", "KIND"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_gives_the_same_scores(tmp_path, frame, save):
    (tmp_path / "in.csv").write_text(save(frame))
    found, expected = netanom.audit(tmp_path / "in.csv", "kind"), netanom.audit(frame, "kind")
    pd.testing.assert_frame_equal(found.scores, expected.scores, check_dtype=False)


def test_arrays_and_frames_agree_and_keep_their_labels_type(frame):
    y = frame["kind"].map({"eggs": 10, "ham": 20, "spam": 30})
    features = frame[["a", "b", "c"]].set_axis(np.arange(90)[::-1] + 500)
    for data in (features, features.to_numpy(), features.to_numpy().tolist()):
        flagged = netanom.audit(data, y).flagged.sort_values("row")
        assert flagged[["row", "suggested"]].to_numpy().tolist() == [[4, 20], [31, 30], [77, 10]]


def test_a_file_with_no_header_has_numbered_columns(cli, frame):
    assert audited(cli, frame.to_csv(index=False, header=False), "--cleaned", "cleaned.csv", label="4").returncode == 0
    assert sorted(pd.read_csv("flagged.csv")["row"]) == BAD
    assert "flagged 0 of 87" in cli("audit", "cleaned.csv", "--label", "label").stdout


def test_ids_stay_as_typed_and_formulas_stay_text(cli, frame):
    frame = frame.assign(ticket=[f"{n:04}" for n in range(90)], leak=frame["kind"]).replace("spam", "=1+1")
    audited(cli, frame.to_csv(index=False), "--id", "ticket", "--ignore", "leak", "--cleaned", "cleaned.csv")
    flagged = pd.read_csv("flagged.csv", dtype=str).sort_values("ticket")
    assert flagged[["ticket", "label"]].to_numpy().tolist() == [["0004", "'=1+1"], ["0031", "eggs"], ["0077", "ham"]]
    assert pd.read_csv("cleaned.csv", dtype=str)["ticket"].tolist() == frame["ticket"].drop(BAD).tolist()


def test_categories_are_features(frame):
    frame["protocol"] = np.repeat(["tcp", "udp", "icmp"], 30)
    assert sorted(netanom.audit(frame[["protocol", "kind"]], "kind").flagged["row"]) == BAD


@pytest.mark.parametrize("name", ["family", " Label", "attack_cat"])
@pytest.mark.parametrize("finer", [True, False])
def test_a_second_label_does_not_vouch_for_the_first(frame, name, finer):
    second = frame["kind"] + np.tile(["-a", "-b"], 45) if finer else (frame["kind"] == "ham").astype(int)
    found = netanom.audit(frame.assign(**{name: second}), "kind")
    pd.testing.assert_frame_equal(found.scores, netanom.audit(frame, "kind").scores)
    assert f'"{name.strip()}" is left out' in found.notes[0].replace('" L', '"L')


def test_a_feature_that_gives_the_label_away_is_named(frame):
    assert "gives the label away" in netanom.audit(frame.assign(service=frame["kind"]), "kind").notes[0]


def test_notes_name_headerless_columns_as_they_are_passed(tmp_path, frame):
    table = frame.assign(word=np.tile(["tcp", "udp"], 45)).set_axis(range(5), axis=1)
    table.to_csv(tmp_path / "t.csv", header=False, index=False)
    assert netanom.audit(table, 3).notes[0].endswith("column 4.") and not netanom.audit(table, 3, ignore=[4]).notes
    assert netanom.audit(tmp_path / "t.csv", 4).notes[0].endswith("column 5.")


def test_an_empty_cell_and_a_lone_class_are_noted_and_move_no_row_number(cli, frame):
    frame.loc[2, "b"], frame.loc[10, "kind"] = np.nan, "hma"
    done = audited(cli, frame.to_csv(index=False))
    assert 'line 4, column "b" is empty' in done.stderr
    assert 'line 12, column "kind" ("hma")' in done.stderr
    assert sorted(pd.read_csv("flagged.csv")["row"]) == BAD


def with_cell(frame, row, column, value):
    frame = frame.astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(kind="ham"), [], 'column "kind" holds one class, "ham"'),
        (lambda f: f.assign(kind=["ham"] * 89 + ["spam"]), [], 'line 91, column "kind" ("spam") is the only row'),
        (lambda f: f.rename(columns={"kind": "kinds"}), [], 'no column "kind". Did you mean "kinds"?'),
        (lambda f: with_cell(f, 7, "b", "oops"), [], 'line 9, column "b": "oops" is not a number'),
        (lambda f: with_cell(f, 7, "kind", ""), [], 'line 9, column "kind" has no label'),
        (lambda f: f.assign(kind=f["a"]), [], "does not look like class labels"),
        (lambda f: f.assign(a=1, b=1, c=1), [], "no feature that varies"),
        (lambda f: f, ["--ignore", "a", "--ignore", "b", "--ignore", "c"], "no feature that varies"),
        (lambda f: f, ["--ignore", "d"], 'no column "d"'),
        (lambda f: f, ["--defence", "lof"], "needs trusted rows"),
        (lambda f: f, ["--cleaned", "in.csv"], "one of the input files"),
        (lambda f: f, ["--cleaned", "flagged.csv"], "Give two files"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(cli, frame, change, options, message):
    text = change(frame).to_csv(index=False)
    done = audited(cli, text, *options)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
    assert Path("in.csv").read_text() == text


def test_without_the_extra_the_default_audit_works_and_the_rest_says_what_to_install(tmp_path, frame):
    frame.to_csv(tmp_path / "in.csv", index=False)
    script = """if True:
        import sys
        sys.modules["torch"] = None
        import netanom, netanom.report.labels.summary
        print(len(netanom.audit("in.csv", "kind").flagged))
        for job in (lambda: netanom.audit("in.csv", "kind", defence="knee"), lambda: netanom.run("labels-quick")):
            try:
                job()
            except netanom.InputError as error:
                print(error)
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("3\n")
    assert done.stdout.count('pip install ".[labels]"') == 2
