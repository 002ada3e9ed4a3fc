import re

import numpy as np
import pytest
from matplotlib.figure import Figure

import netanom
from netanom.report.contents import comparison, digest, figures
from netanom.report.drawing.layout import draw
from netanom.report.glossary import column_line


def mbps(rate):
    return f"{float(f'{rate:.3g}'):,g} Mbit/s"


class Total:
    threshold_ = 1.0

    def fit(self, loads, routing):
        pass

    def score(self, loads):
        return loads.sum(axis=1)


@pytest.fixture(scope="module")
def result():
    small = {"attack.flows": 2, "repeats": 2, "traffic.bin": "2h"}
    return netanom.assess([Total(), "link-limit"], overrides=small, jobs=1)


def panel(chart, at):
    ax = Figure().subplots()
    chart.panels[at].draw(ax)
    return ax


def test_the_answer_comes_first_and_agrees_with_the_table_and_the_figure(result):
    answer, own, _, difference, *_ = netanom.findings(result)
    ranking, weeks = result.ranking.set_index(["detector", "weeks"]), next(figures(result))
    best, other = result.ranking["detector"].unique()
    rates, clean = ranking.loc[best, "unnoticed_mbps"], ranking.loc[(best, 3), "baseline_unnoticed_mbps"]
    assert f"{best}, which ranks first of the 2 under poisoning, lets {mbps(clean)} pass without" in answer
    assert f"{mbps(rates[3])} after 3 weeks" in answer and "alarm rate of 5%" in answer
    cells = digest(result).set_index("detector").loc[best, "no_chaff":"after_3_weeks"]
    assert [f"{cell.split()[0]} Mbit/s" for cell in cells] == [mbps(rate) for rate in rates]
    np.testing.assert_allclose(panel(weeks, 0).get_lines()[0].get_ydata(), rates)

    last = ranking.loc["Total", 3]  # The detector that was named first.
    before, reached = mbps(last["baseline_unnoticed_mbps"]), mbps(last["unnoticed_mbps"])
    effect = f"did not raise the flood from {before}" if before == reached else f"from {before} to {reached}"
    assert own.startswith("Against Total") and effect in own.partition("later")[2]
    victim = last["worst_target"].partition(">")[2]
    assert re.search(f"Total.*{mbps(last['worst_target_mbps'])} pass, from .* onto (itself|{victim})", answer)
    ratios = rates / ranking.loc[other, "unnoticed_mbps"]
    assert re.findall(r"ratio ([\d.]+)", difference) == [f"{ratio:.2f}" for ratio in ratios]


@pytest.mark.parametrize(("high", "doubted"), [(0.9, False), (1.1, True), (np.nan, True)])
def test_a_difference_is_doubted_unless_its_interval_leaves_out_one(result, high, doubted):
    differences = result.differences.assign(ratio=0.5, low=0.2, high=high)
    changed = netanom.Result(result.tables | {"differences": differences}, result.record)
    assert ("could be chance" in netanom.findings(changed)[3]) == doubted


def test_the_report_has_three_figures_and_a_table_for_a_paper(result, tmp_path):
    netanom.write_report(result, out=tmp_path, latex=True)
    names = {file.stem for file in tmp_path.glob("figures/*.pdf")}
    assert names == {"unnoticed-over-weeks", "unnoticed-against-alarm-rate", "one-attack"}
    paper = (tmp_path / "tables/short.tex").read_text()
    assert paper.count(r"\begin{tabular}") == 1 and r"alarm rate of 5\%" in paper and "\nTotal & " in paper
    assert "scenario key" not in (tmp_path / "report.html").read_text()
    assert "95%" in column_line("ranking", "low")


def test_assessments_are_compared_detector_by_detector(result):
    sentences, table, (chart,) = comparison({"a": result, "b": result})
    assert mbps(result.ranking["unnoticed_mbps"].max()) in sentences[1] and table["run"].tolist() == list("aabb")
    assert [line.get_label() for line in panel(chart, 1).get_lines()] == ["a", "b"]


def test_a_run_keeps_its_style_in_a_panel_that_another_is_missing_from(result):
    fewer = netanom.Result(result.tables | {"ranking": result.ranking.query("detector == 'Total'")}, result.record)
    (chart,) = comparison({"a": fewer, "b": result})[2]
    lines = [line for ax in draw(chart)[0].figure.axes for line in ax.get_lines()]
    assert len(lines) == 3 and len({(line.get_label(), line.get_color(), line.get_marker()) for line in lines}) == 2
