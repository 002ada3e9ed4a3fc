"""What reaches a terminal, and what reaches run.json: users' text stays text, and their secrets stay theirs."""

import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import netanom
from netanom.cli.printing import note, print_table, show
from netanom.core.paths import without_folders
from netanom.experiment.labels.schema import LabelScenario
from netanom.experiment.network.schema import NetworkScenario

ADDRESS = "http://me:s3.c/r@et@127.0.0.1:1/api"


def test_a_name_that_the_encoding_lacks_is_escaped(tmp_path):
    nx.write_graphml(nx.path_graph(3), tmp_path / "東京.graphml")
    command = [Path(sys.executable).with_name("netanom"), "inspect", "東京.graphml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert done.returncode == 0
    assert rb"\u6771\u4eac" in done.stdout


@pytest.mark.parametrize("character", ["\n", "\r", "\x1b", "\x9b", "\x85", "\u2028", "\u202e", "\u2066"])
def test_a_name_cannot_forge_a_line_or_steer_the_terminal(character, capsys):
    name = f"eth0{character}forged"
    show(name)
    note(name)
    print_table(pd.DataFrame({name: [name]}))
    printed = "".join(capsys.readouterr())
    assert len(printed.splitlines()) == 4
    assert all(line.isprintable() for line in printed.splitlines())


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", ADDRESS],
        ["inspect", ADDRESS],
        ["run", "classroom", ADDRESS],
        ["run", "classroom", "--jobs", ADDRESS],
        ["run", "classroom", "--set", ADDRESS],
        ["run", "classroom", "--set", f"{ADDRESS}?a=1"],
        ["run", "classroom", "--set", "s3.c/r@et"],
        ["run", "classroom", "--set", f"seed={ADDRESS}"],
        ["run", "classroom", "--set", f"network.topology={ADDRESS}"],
        ["run", "classroom", "--set", "seed=me:s3cret@localhost"],
        ["run", "classroom", "--set", "seed=http://localhost/?token=s3cret"],
    ],
)
def test_no_message_echoes_a_password(cli, arguments):
    done = cli(*arguments)
    assert done.returncode == 2
    assert "s3" not in done.stdout + done.stderr and "r@et" not in done.stdout + done.stderr


def test_an_error_in_python_hides_the_password_too():
    with pytest.raises(netanom.InputError) as raised:
        netanom.run(ADDRESS)
    assert "s3" not in str(raised.value)


@pytest.mark.parametrize(
    ("schema", "key", "may_name_file"),
    [
        (NetworkScenario, "traffic.files", True),
        (NetworkScenario, "traffic.columns", True),
        (NetworkScenario, "network.topology", True),
        (NetworkScenario, "network.routing", True),
        (NetworkScenario, "detector.name", True),
        (NetworkScenario, "detector.options.weights", True),
        (NetworkScenario, "detector.a_key_of_a_plugin", True),
        (NetworkScenario, "attack.scheme", True),
        (NetworkScenario, "attack.flows", False),
        (NetworkScenario, "network.events.down", False),
        (LabelScenario, "labels.dataset", True),
        (LabelScenario, "labels.model", True),
        (LabelScenario, "labels.classifier", True),
        (LabelScenario, "labels.source", False),
        (LabelScenario, "labels.target", False),
    ],
)
def test_the_type_of_a_key_says_whether_it_may_name_a_file(schema, key, may_name_file):
    assert schema.may_name_file(key.split(".")) == may_name_file


def test_names_that_look_like_paths_stay_whole_in_the_record(tmp_path):
    nx.write_graphml(nx.path_graph(["/api/v1/login", "/admin/login", "c"]), tmp_path / "net.graphml")
    flow = "/api/v1/login>/admin/login"
    scenario = {"network": {"topology": str(tmp_path / "net.graphml")}, "attack": {"flows": [flow]}}
    written = netanom.run(scenario, {"detector.components": 1}).record["scenario"]
    assert written["attack"]["flows"] == [flow]
    assert written["network"]["topology"] == "net.graphml"


def test_a_note_loses_this_machines_folders_and_keeps_other_names(tmp_path):
    text = f'{tmp_path}/a.csv and /my disk/b/c.csv have the class "/api/v1/login".'
    shortened = without_folders(text, [Path("/my disk/b/c.csv")], only_local=True)
    assert shortened == 'a.csv and c.csv have the class "/api/v1/login".'
