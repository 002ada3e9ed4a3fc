import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom
from netanom.experiment.store.folder import claim

PLUGIN = """
import numpy as np

class Total:
    def __init__(self, level=0.99, fragile=False):
        self.level, self.fragile = level, fragile

    def fit(self, loads, routing):
        if self.fragile and np.ptp(loads[:, routing.link_index["*>ATLA-M5"]]) > 300:
            raise ZeroDivisionError("too much")
        self.threshold_ = np.quantile(self.score(loads), self.level)

    def score(self, loads):
        return loads.sum(axis=1)
"""
SCENARIO = """
[traffic]
files = ["weeks.npy"]
unit = "Mbit/s"
bin = "2h"
[attack]
scheme = "burst"
volume = [0.1, 1]
flows = ["ATLA-M5>CHINng", "LOSAng>CHINng", "NYCMng>WASHng", "WASHng>NYCMng", "DNVRng>KSCYng"]
[detector]
name = "mine.py:Total"
"""


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    folder.mkdir()
    np.save(folder / "weeks.npy", np.random.default_rng(0).lognormal(2, 0.1, (168, 144)))
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "s.toml").write_text(SCENARIO)
    return folder / "s.toml"


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files if ".netanom" not in path.parts}


def interrupted(study, out, overrides=None):
    """Stops a run after its first task, and returns the cells that it found done at its start."""
    seen = []

    def progress(done, total):
        seen.append(done)
        if len(seen) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        netanom.run(study, overrides, out=out, jobs=1, progress=progress)
    return seen[0]


def test_a_stored_run_comes_back_as_it_was_returned(study, tmp_path):
    result = netanom.run(study, out=tmp_path / "out", report=False, jobs=1)
    stored = netanom.load(tmp_path / "out")
    assert list(stored) == list(result)
    for name, table in result.items():
        pd.testing.assert_frame_equal(stored[name], table, check_exact=True)
    record = json.loads((tmp_path / "out" / "run.json").read_text())
    assert list(record["inputs"]) == ["abilene.gml", "weeks.npy", "mine.py"]
    for name in ("weeks.npy", "mine.py"):
        assert record["inputs"][name] == hashlib.sha256((study.parent / name).read_bytes()).hexdigest()
    assert record["scenario"]["retraining"] == {"every": "7d", "window": "7d"}
    assert record["libraries"]["numpy"] == np.__version__
    assert str(tmp_path) not in json.dumps(record)


def test_python_writes_nothing_unless_asked(study, monkeypatch):
    monkeypatch.chdir(study.parent)
    before = contents(study.parent)
    assert len(netanom.run("s.toml", jobs=1).summary) == 2
    assert contents(study.parent) == before


def test_each_run_without_out_gets_a_fresh_folder(cli, study, tmp_path):
    for _ in range(2):
        assert cli("run", study, "--no-report").returncode == 0
    assert len(list(tmp_path.glob("runs/*/summary.csv"))) == 2


@pytest.mark.parametrize("earlier_run", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", "figures/mine.png", "floor.csv"])
def test_a_folder_with_anything_else_in_it_is_refused(cli, study, tmp_path, earlier_run, name):
    if earlier_run:
        cli("run", study, "--out", "out", "--no-report")
    (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "out" / name).write_text("mine")
    before = contents(tmp_path / "out")
    done = cli("run", study, "--out", "out")
    assert done.returncode == 2 and "no run wrote" in done.stderr
    assert contents(tmp_path / "out") == before


def test_a_new_run_replaces_the_old_one_whole(cli, study, tmp_path):
    cli("run", study, "--out", "out")
    assert (tmp_path / "out/figures/roc.pdf").exists()
    cli("run", study, "--out", "out", "--no-report", "--set", "attack.volume=0.3")
    assert {path.name for path in contents(tmp_path / "out")} == {
        "run.json",
        "summary.csv",
        "flows.csv",
        "roc.csv",
        "example.csv",
        "example_weeks.csv",
    }
    assert pd.read_csv(tmp_path / "out/summary.csv")["volume"].tolist() == [0.3]


def test_failed_runs_leave_the_earlier_results_whole(cli, study, tmp_path, monkeypatch):
    out = tmp_path / "out"
    cli("run", study, "--out", out, "--no-report")
    before = contents(out)
    assert cli("run", study, "--out", out, "--set", "attack.volume=-1").returncode == 2
    assert cli("run", study, "--out", out, "--set", "detector.level=7").returncode == 1
    interrupted(study, out)
    with monkeypatch.context() as patch:
        patch.setattr("netanom.report.page.write_chart", lambda *_: open("/nowhere/to/write", "w"))  # noqa: PTH123, SIM115
        assert cli("run", study, "--out", out, "--set", "attack.volume=0.3").returncode == 2
    assert contents(out) == before

    assert cli("run", study, "--out", out, "--no-report", "--set", "detector.options={fragile=true}").returncode == 1
    assert before.items() < contents(out).items()
    assert (out / "incomplete/failures.csv").exists()
    assert cli("run", study, "--out", out, "--no-report").returncode == 0
    assert contents(out).keys() == before.keys()


def test_a_switch_that_was_cut_short_is_completed_by_the_next_run(study, tmp_path, monkeypatch):
    out, replace = tmp_path / "out", Path.replace
    netanom.run(study, out=out, report=False, jobs=1)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda a, b: 1 / 0 if b == out / "roc.csv" else replace(a, b))
        with pytest.raises(ZeroDivisionError):
            netanom.run(study, {"attack.volume": 0.3}, out=out, report=False, jobs=1)
    assert {*netanom.load(out).summary["volume"], *netanom.load(out).roc["volume"]} == {0.3}


def test_a_cell_that_fails_is_reported_and_the_others_finish(cli, study, tmp_path):
    done = cli("run", study, "--out", "out", "--set", "detector.fragile=true")
    assert done.returncode == 1
    assert "volume = 1, flow = ATLA-M5>CHINng: ZeroDivisionError: too much (mine.py, line 10)" in done.stderr
    assert pd.read_csv(tmp_path / "out/summary.csv")["n"].tolist() == [5, 4]
    assert "1 of the cells failed" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(netanom.RunFailed) as failed:
        netanom.run(study, {"detector.fragile": True}, jobs=1)
    assert failed.value.result.summary["n"].tolist() == [5, 4]


def test_a_redrawn_report_leaves_the_users_own_file_alone(cli, study, tmp_path):
    assert cli("run", study, "--out", "out", "--no-report").returncode == 0
    (tmp_path / "out/tables").mkdir()
    (tmp_path / "out/tables/short.tex").write_text("mine")
    done = cli("report", "out", "--latex")
    assert done.returncode == 2 and "short.tex" in done.stderr
    assert (tmp_path / "out/tables/short.tex").read_text() == "mine"


def test_two_runs_cannot_write_one_folder(cli, study, tmp_path):
    with claim(tmp_path / "out"):
        done = cli("run", study, "--out", "out")
    assert done.returncode == 2 and "Another run" in done.stderr


@pytest.mark.parametrize("change", ["nothing", "scenario", "input", "plug-in", "version", "source", "torn file"])
def test_only_the_same_run_resumes(study, tmp_path, monkeypatch, change):
    assert interrupted(study, tmp_path / "out") == 0
    if change == "input":
        np.save(study.parent / "weeks.npy", np.load(study.parent / "weeks.npy") + 1)
    elif change == "plug-in":
        (study.parent / "mine.py").write_text(PLUGIN.replace("sum", "max"))
    elif change == "version":
        monkeypatch.setattr(netanom, "__version__", "99")
    elif change == "source":
        monkeypatch.setattr(netanom, "__file__", str(study.parent / "__init__.py"))
    elif change == "torn file":
        (saved,) = tmp_path.glob("out/.netanom/tasks/*/*.npz")
        saved.write_bytes(saved.read_bytes()[:500])
    reused = interrupted(study, tmp_path / "out", {"seed": 1} if change == "scenario" else None)
    assert reused == (10 if change == "nothing" else 0)


def test_a_newer_format_is_refused(cli, study, tmp_path):
    cli("run", study, "--out", "out", "--no-report")
    record = tmp_path / "out/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 99}))
    assert "Upgrade netanom" in cli("report", "out").stderr
    assert "no finished run" in cli("report", "study").stderr


READS_A_FILE = PLUGIN.replace("self.level)", "float(open(__file__ + '.txt').read()))")


def test_a_resumed_run_notices_that_a_plugin_read_another_file(study, tmp_path):
    (study.parent / "mine.py").write_text(READS_A_FILE)
    level, keys = study.parent / "mine.py.txt", {"repeats": 4}
    level.write_text("0.99")
    assert interrupted(study, tmp_path / "out", keys) == 0
    level.unlink()
    with pytest.raises(netanom.InputError, match="finished earlier now fails"):
        netanom.run(study, keys, out=tmp_path / "out", jobs=1)
    level.write_text("0.99")
    assert interrupted(study, tmp_path / "out", keys) > 0
    level.write_text("0.5")
    resumed = netanom.run(study, keys, out=tmp_path / "out", report=False, jobs=1)
    pd.testing.assert_frame_equal(resumed.flows, netanom.run(study, keys, jobs=1).flows)


def test_a_run_folder_holds_no_absolute_path(study, tmp_path):
    home = study.parent.rename(tmp_path / "my secret")
    (home / "mine.py").write_text(PLUGIN.replace('"too much"', "f'no room in {__file__}'"))
    np.save(home / "weeks.npy", np.concatenate([np.load(home / "weeks.npy")] * 2)[:200])
    keys = {
        "traffic.files": [str(home / "weeks.npy")],
        "detector.name": ["pca", f"{home}/mine.py:Total"],
        "detector.fragile": True,
        "attack.volume": [0.1, 10],
    }
    (scenario := tmp_path / "elsewhere" / "s.toml").parent.mkdir()
    scenario.write_text(SCENARIO)
    with pytest.raises(netanom.RunFailed, match=r"no room in mine\.py"):
        netanom.run(scenario, keys, out=tmp_path / "out", report=False, jobs=1)
    for name, content in contents(tmp_path / "out").items():
        assert b"secret" not in content and tmp_path.name.encode() not in content, name


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("fnr", "missed"),
        lambda text: text.rsplit("\n", 2)[0],
        lambda text: text.replace(",", ";"),
        lambda text: "",
    ],
)
def test_an_edited_table_is_named(study, tmp_path, edit):
    netanom.run(study, out=tmp_path / "out", report=False, jobs=1)
    table = tmp_path / "out/summary.csv"
    table.write_bytes(table.read_bytes().replace(b"\n", b"\r\n"))
    netanom.load(tmp_path / "out")
    table.write_text(edit(table.read_text()))
    with pytest.raises(netanom.InputError, match=r"summary\.csv is not as netanom wrote it"):
        netanom.load(tmp_path / "out")


def test_replaced_tables_keep_their_mode(study, tmp_path):
    netanom.run(study, out=tmp_path / "out", report=False, jobs=1)
    (tmp_path / "out/summary.csv").chmod(0o600)
    netanom.run(study, out=tmp_path / "out", report=False, jobs=1)
    assert (tmp_path / "out/summary.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ["", "# To do\n\n"])
def test_an_empty_scenario_is_an_error(tmp_path, text):
    (tmp_path / "s.toml").write_text(text)
    for scenario in (tmp_path / "s.toml", {}):
        with pytest.raises(netanom.InputError, match="empty"):
            netanom.run(scenario)


def test_a_plugin_that_exits_is_a_failure(study):
    (study.parent / "mine.py").write_text(
        PLUGIN.replace("if self.fragile", "raise SystemExit(0)\n        if self.fragile")
    )
    with pytest.raises((netanom.RunFailed, netanom.InputError), match=r"sys\.exit"):
        netanom.run(study, jobs=1)
