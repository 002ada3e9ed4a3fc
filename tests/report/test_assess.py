"""What the report of an assessment says and draws."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.report import contents
from netanom.report.comparison import compare
from netanom.report.latex import latex

PLUG_IN = """
class Total:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return loads.sum(axis=1)
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assess")
    (folder / "mine.py").write_text(PLUG_IN)
    small = {"attack.flows": 2, "repeats": 3, "traffic.bin": "2h", "attack.weeks": [1, 2], "detector.confidence": 0.99}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return netanom.assess(["mine.py:Total", "link-limit"], overrides=small, jobs=1)


def changed(result, **tables):
    kept = {name: table for name, table in (result.tables | tables).items() if table is not None}
    return netanom.Result(kept, result.record)


def test_one_sentence_says_which_detector_to_use_with_the_numbers_of_the_table(result):
    summary = contents.summarise(result)
    (sentence,) = summary.headline
    best, second = result.overall.to_dict("records")
    assert sentence.startswith(f"Use {best['detector'].removeprefix('mine.py:')}: ")
    assert f"{best['unnoticed_mbps']:,.0f} Mbit/s" in sentence and f"{second['ratio']:.2f} times as much" in sentence

    table = summary.table
    assert [table.heading(name) for name in table.metrics][:3] == ["No chaff", "1 week", "2 weeks"]
    rates = result.ranking.pivot(index="detector", columns="weeks", values="unnoticed_mbps")
    np.testing.assert_allclose(table.values[table.metrics[:3]], rates.loc[result.overall["detector"]])
    assert table.cells("ratio") == ["1.00", f"{second['ratio']:.2f}"]


@pytest.mark.parametrize(
    ("low", "end"), [(1.1, "as much pass."), (0.9, "could be chance."), (np.nan, "confirm that lead.")]
)
def test_a_lead_is_doubted_unless_its_interval_leaves_out_one(result, low, end):
    sentence = netanom.findings(changed(result, overall=result.overall.assign(ratio_low=low)))[0]
    assert sentence.endswith(end)


def test_no_interval_is_claimed_where_the_tables_have_none(result):
    bare = {name: result[name].assign(low=np.nan, high=np.nan) for name in ("ranking", "alarm_rates", "overall")}
    bare["overall"] = bare["overall"].assign(ratio_low=np.nan, ratio_high=np.nan)
    for tables, claimed in (({}, True), (bare, False)):
        captions = [chart.caption for chart in contents.figures(changed(result, **tables))][:2]
        captions.append(contents.summarise(changed(result, **tables)).table.caption)
        assert ["95%" in caption for caption in captions] == [claimed] * 3


def test_a_folder_without_the_overall_table_gives_the_same_ranking(result):
    now = contents.summarise(result).table.values
    earlier = contents.summarise(changed(result, overall=None)).table.values
    pd.testing.assert_frame_equal(earlier, now[list(earlier)])


def test_plot_and_table_take_an_assessment(result, ax):
    netanom.plot(result, x="weeks", by="detector", ax=ax)
    first = result.ranking.groupby("detector", sort=False).get_group(result.overall["detector"][0])
    assert {line.get_label() for line in ax.get_lines()} == {"Total", "link-limit"}
    np.testing.assert_allclose(ax.get_lines()[0].get_xydata(), first[["weeks", "unnoticed_mbps"]])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], first[["low", "high"]])

    table = netanom.table(result, rows="detector", columns="scheme", values="unnoticed_mbps")
    expected = result.summary.pivot(index=["detector", "weeks"], columns="attack", values="unnoticed_mbps")
    np.testing.assert_allclose(table, expected.loc[table.index, table.columns])
    np.testing.assert_allclose(netanom.table(result.targets, columns="attack"), table)
    assert netanom.table(result, columns="alarm_rate").shape == (2, result.alarm_rates["alarm_rate"].nunique())


def test_the_report_names_the_class_and_its_commands_run(result, cli, texts_of):
    page = netanom.write_report(result, out="report", latex=True)
    names = {file.stem for file in page.parent.glob("figures/*.pdf")}
    assert names == {"unnoticed-over-weeks", "unnoticed-against-alarm-rate", "one-attack"}
    for name in ("short", "ranking"):
        paper = Path(f"report/tables/{name}.tex").read_text()
        assert r"\raggedright Total" in paper and "mine.py" not in paper and r"\scriptsize" in paper

    Path("mine.py").write_text(PLUG_IN)
    (repeat,) = texts_of(page, "pre")
    done = cli(*shlex.split(repeat.replace("\\\n", ""))[1:], "--out", "again", "--no-report", "--jobs", 1)
    pd.testing.assert_frame_equal(netanom.load("again").ranking, result.ranking)

    (detect,) = texts_of(page, "pre", "command")
    assert done.stdout.startswith("Use ") and done.stdout.index("Ratio to first") < done.stdout.index(detect)
    netanom.generate(weeks=4, bin="2h", out="TRAFFIC.csv")
    assert cli(*shlex.split(detect)[1:]).returncode == 0


def test_assessments_are_compared_by_their_best_detectors(result):
    worse = result.overall.assign(**(100 * result.overall[["unnoticed_mbps", "low", "high"]]))
    compared = compare({"a": changed(result, overall=worse), "b": result})
    assert len(compared.headline) == 1 and compared.headline[0].startswith("The defence does best in b")
    assert "chance" not in compared.headline[0]
    assert [chart.name for chart in compared.charts] == ["compared-assessments"]


def test_no_detector_is_recommended_if_all_let_everything_pass(result):
    everything = result.record["conditions"]["size_mbps"]
    sentence = netanom.findings(changed(result, overall=result.overall.assign(unnoticed_mbps=everything)))[0]
    assert sentence.startswith("None of these detectors withstands poisoning")


def test_the_detect_command_has_the_settings_of_the_best_detector(result):
    command = contents.summarise(
        changed(result, overall=result.overall.assign(detector=["link-limit", "other"]))
    ).command
    assert "--detector link-limit" in command and "--set detector.confidence=0.99" in command


def test_the_printed_command_runs_as_it_is_and_reads_the_traffic_in_the_same_way(cli, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("other folder")
    (elsewhere / "mine.py").write_text(PLUG_IN + "\n    def __init__(self, unused=0):\n        pass\n")
    megabits = np.random.default_rng(0).uniform(10, 20, (3 * 84 + 1, 144)) * 7200
    np.save(elsewhere / "counters.npy", megabits.cumsum(axis=0))
    traffic = ["--traffic", elsewhere / "counters.npy", "--unit=Mbit", "--bin=2h", "--set=traffic.counters=true"]
    small = ["--set=attack.flows=1", "--set=attack.weeks=1", "--jobs=1", "--no-report", "--out=ranked"]

    done = cli("assess", f"{elsewhere}/mine.py:Total", "--set=detector.unused=[1, 2]", *traffic, *small)

    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Use Total (unused = 1): ")
    words = shlex.split(done.stdout.split("To run it: ")[1].splitlines()[0])
    assert {"traffic.counters=true", "detector.unused=1"} <= set(words)
    assert cli(*words[1:]).returncode == 0
    assert elsewhere.name not in Path("ranked/run.json").read_text()


def test_the_ranking_of_four_campaigns_is_one_table_that_fits_a_column(result, program, tmp_path):
    longer = result.ranking.query("weeks == 2").assign(weeks=6, unnoticed_mbps=12345.0, low=10000.0, high=23456.0)
    table = contents.summarise(changed(result, ranking=pd.concat([result.ranking, longer]))).table
    assert len(table.metrics) == 6 and latex(table).count(r"\begin{table}") == 1

    preamble = r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{3.3in}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{latex(table)}\end{{document}}")
    command = [program("pdflatex"), "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Overfull" not in done.stdout


def test_table_gives_the_paired_ratio_and_explains_an_empty_query(result):
    np.testing.assert_allclose(netanom.table(result, values="ratio")["ratio"], result.overall["ratio"])
    with pytest.raises(netanom.InputError, match="a plug-in has its full name"):
        netanom.table(result.ranking.query("detector == 'Total'"))
