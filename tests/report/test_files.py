"""`netanom report`: what it writes, and what stays out of it."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import netanom
from netanom.attacks import SCHEMES
from netanom.detectors import DETECTORS
from netanom.labels import ATTACKS, DEFENCES
from netanom.report.glossary import column_line, entries
from netanom.report.latex import escaped, latex
from netanom.report.paths import without_paths
from netanom.report.style import DPI
from netanom.report.tables import table


def test_report_redraws_in_place_for_a_paper(cli, stored):
    folder = stored("labels")
    (folder / "notes.txt").write_text("mine")
    assert cli("report", folder, "--latex", "--width", "84 MM").returncode == 0
    assert Image.open(folder / "figures/roc.png").width == int(84 / 25.4 * DPI)
    (box,) = re.findall(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / "figures/roc.pdf").read_bytes())
    assert float(box) == pytest.approx(84 / 25.4 * 72)
    assert (
        r"flip & knn & 0.927 & 0.955 & 0.213 & 0.129 & 0.027 & 0.018 & 0.108 \\"
        in (folder / "tables/short.tex").read_text()
    )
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
    assert "<h1>a and b</h1>" in page.read_text() and (page.parent / "figures/compared-errors.png").exists()


def test_a_report_holds_no_absolute_path(stored):
    folder, secret = stored("labels"), "/home/some one/secret"
    record = json.loads((folder / "run.json").read_text())
    record["scenario"]["labels"] |= {"dataset": f"{secret}/rows.csv", "classifier": r"C:\secret\my.py:Mine"}
    record["notes"] = ["3 rows of /srv/secret/other.csv are empty; see http://me:secret@localhost/a/b in Mbit/s"]
    (folder / "run.json").write_text(json.dumps(record))
    for file in folder.glob("*.csv"):
        file.write_text(file.read_text().replace("breast_cancer", f"{secret}/rows.csv"))
    page = netanom.write_report(folder, latex=True).read_text()
    downloads = [base64.b64decode(text).decode() for text in re.findall(r'text/csv[^,]*,([^"]*)', page)]
    written = " ".join([page, *downloads, *(file.read_text() for file in folder.glob("tables/*"))])
    assert "secret" not in written and "rows.csv" in downloads[1] and "my.py:Mine" in page
    assert "3 rows of other.csv are empty; see http://localhost/a/b in Mbit/s" in page


@pytest.mark.parametrize("edit", [lambda lines: lines[:1], lambda lines: [*lines, "," * lines[0].count(",")]])
def test_an_edited_table_of_an_old_run_is_named(cli, stored, edit):
    file = stored("network") / "flows.csv"
    file.write_text("\n".join(edit(file.read_text().splitlines())) + "\n")
    done = cli("report", file.parent)
    assert done.returncode == 2 and str(file) in done.stderr and done.stderr.count("\n") == 1


def test_files_of_one_name_stay_apart(stored):
    result, paths = netanom.load(stored("labels")), ["/data/2025/rows.csv", "/data/2026/rows.csv"]
    swept = replace(result, tables={"summary": pd.DataFrame({"dataset": paths})}, record={"scenario": {"a": paths}})
    assert without_paths([swept])[0].summary["dataset"].tolist() == ["2025/rows.csv", "2026/rows.csv"]


def test_latex_runs_none_of_a_name_and_loses_no_cell():
    names = [r"\input{/etc/x}", "$x^$ & 5%", "[1]_#~", "a\n\nb"]
    values = pd.DataFrame({"flow": names} | {f"rate_{at}": at + 0.5 for at in range(30)})
    text = latex(table("t", "Title", values, [], caption=names[0]))
    body = re.findall(r"\\midrule\n(.*?)\\bottomrule", text, re.DOTALL)
    rows = [line.removesuffix(r" \\").split(" & ") for part in body for line in part.splitlines()]
    assert len(body) > 1 and [row[0] for row in rows] == [escaped(name) for name in names] * len(body)
    assert [float(cell) for row in rows[::4] for cell in row[1:]] == [at + 0.5 for at in range(30)]
    assert r"\input" not in text and escaped(names[1]) == r"\$x\textasciicircum{}\$ \& 5\%"
    assert escaped(names[2]) == r"{[}1{]}\_\#\textasciitilde{}"


def test_every_built_in_name_and_stored_column_has_its_line(stored):
    for kind, names in {"detector": DETECTORS, "scheme": SCHEMES, "attack": ATTACKS, "defence": DEFENCES}.items():
        assert set(names) - {"none"} <= set(entries()[kind])
    labels = netanom.load(stored("labels"))
    assert not [name for name in [*labels.summary, *labels.defended] if "scenario key" in column_line("any", name)]
