"""The package as users get it: built, installed away from the checkout, and without its extras."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The `bin` folder of an environment that holds the wheel alone. `.ci/run` has made one for the demo."""
    if os.environ.get("NETANOM_BARE_INSTALL"):
        return Path(os.environ["NETANOM_BARE_INSTALL"]) / "bin"
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    subprocess.run([folder / "env/bin/pip", "install", "--no-compile", *folder.glob("*.whl")], check=True)
    return folder / "env/bin"


@pytest.fixture
def bare(programs, tmp_path):
    """Runs a program of that environment in an empty folder, checks its exit status, and returns all it printed."""
    environment = {name: value for name, value in os.environ.items() if name not in ("NETANOM_DATA", "PYTHONPATH")}
    (tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{row / 7},{'ab'[row < 30]}\n" for row in range(60)))

    def run(program, *arguments, status=0):
        command = [programs / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_every_command_runs_without_an_extra(bare, tmp_path):
    assert "No module named 'torch'" in bare("python", "-c", "import torch", status=1)

    assert "boiling-frog" in bare("netanom", "list")
    assert "abilene" in bare("netanom", "data", "list")
    bare("netanom", "init", "classroom")
    bare("netanom", "run", "classroom.toml", "--out", "run")
    before, after = pd.read_csv(tmp_path / "run/summary.csv")["fnr"]
    assert before < 0.2 and after > 0.8
    assert (tmp_path / "run/report.html").exists() and (tmp_path / "run/figures/roc.pdf").exists()

    small = ["--bin=1h", "--set=attack.flows=2", "--set=repeats=1", "--no-report"]
    assert "flow-guard" in bare("netanom", "assess", *small, "--out", "ranked")
    bare("netanom", "report", "ranked", "--latex")
    assert (tmp_path / "ranked/tables/ranking.tex").exists()

    bare("netanom", "generate", "--topology", "abilene", "--weeks", "2", "--links", "--out", "loads.csv")
    assert "54" in bare("netanom", "inspect", "loads.csv", "--topology", "abilene")
    bare("netanom", "detect", "loads.csv", "--topology", "abilene", "--incidents", "incidents.csv")
    assert "target" in pd.read_csv(tmp_path / "incidents.csv")

    bare("netanom", "audit", "table.csv", "--label", "y", "--out", "flagged.csv")
    assert (tmp_path / "flagged.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("run labels-quick", "labels"),
        ("assess autoencoder", "labels"),
        ("audit table.csv --label y --defence knee --out flagged.csv", "labels"),
        ("run classroom --scheduler 127.0.0.1:1", "cluster"),
    ],
)
def test_a_command_that_needs_an_extra_names_it(bare, arguments, extra):
    assert f'pip install ".[{extra}]"' in bare("netanom", *arguments.split(), status=2)


def test_a_function_that_needs_an_extra_names_it(bare):
    calls = [
        "netanom.check_detector('autoencoder')",
        "netanom.make_detector('autoencoder')",
        "netanom.check_label_attack('back-gradient')",
        "netanom.check_label_defence('knee')",
        "labels.poison(split, 'back-gradient')",
        "labels.poison(split, 'stealthy')",
        "labels.poison(split, 'cluster')",
        "labels.MLP",
    ]
    script = f"""
import netanom
from netanom import labels

split = labels.load_dataset("points").split()
for call in {calls!r}:
    try:
        eval(call)
        print("no error")
    except netanom.InputError as error:
        print(repr(str(error)))
"""
    messages = bare("python", "-c", script).splitlines()
    for call, message in zip(calls, messages, strict=True):
        assert 'pip install ".[labels]"' in message, call


def test_help_loads_no_numerical_library():
    script = "import sys, netanom.cli.main; print(*{'numpy', 'pandas', 'pydantic', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
