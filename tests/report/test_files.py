"""`netanom report`: the figures' files, and LaTeX tables that compile."""

import re
import subprocess
import warnings
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from PIL import Image

import netanom
from netanom.report.charts import Chart, Panel, draw, write_chart
from netanom.report.latex import escaped, latex
from netanom.report.style import DPI, house_style, plain
from netanom.report.tables import Table

PAPER = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs}
\setlength{\textwidth}{6.8in}\setlength{\columnsep}{0.2in}
\begin{document}\listoftables
%s
\end{document}
"""


def lines(*names):
    def plot(ax):
        for index, name in enumerate(names):
            ax.plot([0, 1], [0, 1000 * index], label=plain(name))
        ax.set(xlabel="Volume of chaff", ylabel="Angle to the normal subspace (degrees)")

    return plot


def test_report_redraws_in_place_for_a_paper(cli, stored):
    folder = stored("labels")
    (folder / "notes.txt").write_text("mine")
    assert cli("report", folder, "--latex", "--width", "84 MM").returncode == 0
    assert Image.open(folder / "figures/roc.png").width == int(84 / 25.4 * DPI)
    (box,) = re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / "figures/roc.pdf").read_bytes())
    assert float(box) == pytest.approx(84 / 25.4 * 72)
    (row,) = re.findall(r"flip, knn.*", (folder / "tables/short.tex").read_text())
    assert re.findall(r"raggedleft ([\d.]+)\\%", row) == ["92.7", "95.5", "4.5"]
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("width", ["3.3", "0in", "wide", "84in", float("nan")])
def test_a_width_that_is_none_is_refused(width):
    with pytest.raises(netanom.InputError, match="no width for a figure"):
        netanom.write_report("any", width=width)


def test_report_compares_runs_in_a_new_folder(cli, stored):
    runs = stored("labels", "a"), stored("labels", "b")
    assert cli("report", *runs, "--out", "a").returncode == 2
    assert cli("report", *runs).returncode == 0
    (page,) = Path("runs").glob("comparison-*/report.html")
    assert "<h1>a and b</h1>" in page.read_text()
    assert {"compared-errors", "1-roc", "2-roc"} <= {file.stem for file in page.parent.glob("figures/*.png")}


def test_class_names_that_look_like_paths_stay_whole(stored, tmp_path):
    result = netanom.load(stored("labels"))
    setting = result.summary.iloc[:, :5]
    classes = setting.merge(pd.DataFrame({"class": ["/api/v1/login", "/admin/login"]}), how="cross")
    classes = classes.assign(test_recall=0.9, test_recall_before=0.8)
    page = netanom.write_report(netanom.Result(result.tables | {"classes": classes}, result.record), out=tmp_path / "r")
    assert ">/api/v1/login</td>" in page.read_text() and ">/admin/login</td>" in page.read_text()


def test_a_figure_too_tall_for_a_page_goes_on_in_a_second_file(tmp_path):
    images = write_chart(Chart("any", "", [Panel(str(at), lines("a")) for at in range(4)]), tmp_path / "any", 3.3)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["any-2.pdf", "any-2.png", "any.pdf", "any.png"]
    for file in tmp_path.glob("*.png"):
        assert Image.open(file).width == 3.3 * DPI and Image.open(file).height <= 9 * DPI
    assert len(images) == 4 + 2  # Each file has a legend.


@pytest.mark.parametrize(("columns", "width"), [(2, 7), (1, 2.5)])
def test_long_and_odd_names_are_drawn_as_typed_and_inside_their_panel(columns, width):
    names = [r"$\frac{a$", "_hid", "Москва", "\U000e0041\x1b[31m", "a long name " * 8]
    chart = Chart(
        "any", "", [Panel("a title " * 9, lines(*names)), Panel("b", lines(*"abcdefgh"))], shared_legend=False
    )
    with house_style(), warnings.catch_warnings(action="error"):  # A missing glyph is a warning.
        figure = draw(chart, chart.panels, columns, width)
        figure.draw_without_rendering()
    shown = [text.get_text().strip() for text in figure.subfigs[0].legends[0].get_texts()]
    assert shown[:4] == [r"\$\frac{a\$", "_hid", "Москва", "[U+E0041][U+001B][31m"]
    for subfigure in figure.subfigs:
        (ax,) = subfigure.axes
        for artist in (ax.title, ax.xaxis.label, ax.yaxis.label, *subfigure.legends):
            corners = artist.get_window_extent().get_points()
            assert all(subfigure.bbox.padded(1).contains(x, y) for x, y in corners)


def test_latex_runs_none_of_a_name_and_loses_no_cell():
    names = [r"\input{/etc/x}", "$x^$ & 5%", "[1]_#~", "a\n\nb"]
    values = pd.DataFrame({"flow": names} | {f"metric_{at}": at + 10.5 for at in range(10)})
    text = latex(Table("t", "Title", values, ["flow"], note=names[0]))
    rows = re.findall(rf"raggedright {re.escape(escaped(names[1]))} (.*)", text)
    assert re.findall(r"raggedleft ([\d.]+)", " ".join(rows)) == [str(at + 10.5) for at in range(10)]
    assert r"\input" not in text and escaped(names[1]) == r"\$x\textasciicircum{}\$ \& 5\%"
    assert escaped(names[2]) == r"{[}1{]}\_\#\textasciitilde{}"


def test_tables_compile_with_pdflatex_and_fit_a_column(program, tmp_path):
    pdflatex = program("pdflatex")
    nx.write_graphml(nx.cycle_graph(["Elbląg", "Москва", r"a_b\c{", "[5%] & $"]), tmp_path / "net.graphml")
    keys = {"network.topology": tmp_path / "net.graphml", "traffic.bin": "1h", "attack.volume": [0.02, 0.2, 2]}
    result = netanom.run({}, keys | {"detector.name": ["link-limit", "daily-profile"]}, jobs=1)
    tables = netanom.Result({name: result[name] for name in ("summary", "flows", "evasion")}, result.record)
    netanom.write_report(tables, out=tmp_path / "report", latex=True)
    alphabet = [" ".join(chr(code) for code in range(first, first + 4)) for first in range(0xA1, 0x250, 4)]
    letters = Table("letters", "Letters", pd.DataFrame({"flow": alphabet, "n": 1}), ["flow"], note="Elbląg to 東京")
    (tmp_path / "report/tables/letters.tex").write_text(latex(letters), encoding="utf-8")

    inputs = [rf"\input{{report/tables/{file.stem}}}\clearpage" for file in (tmp_path / "report/tables").iterdir()]
    (tmp_path / "paper.tex").write_text(PAPER % "\n".join(inputs))
    for _ in range(2):  # The second pass reads the list of tables.
        command = [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
        assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout and "too large" not in done.stdout
    assert "Elbląg" in (tmp_path / "report/tables/evasion.tex").read_text(encoding="utf-8")
