"""A run folder that was edited, an old one, and an argument of the wrong type each get an answer or a clear error."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netanom

FORMAT_1 = Path(__file__).parents[1] / "stored" / "format-1"
FREE_TO_EDIT = {"name", "netanom", "created", "inputs", "libraries", "notes", "files"}


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh")
    netanom.run("classroom", {"attack.volume": [0.1, 0.2]}, out=folder, report=False, jobs=1)
    return folder


def copy_with(source, target, edit):
    folder = shutil.copytree(source, target)
    record = json.loads((folder / "run.json").read_text())
    edit(record)
    (folder / "run.json").write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize("stored", [False, True])
def test_any_entry_of_the_record_that_is_missing_or_of_another_type_is_named(fresh, tmp_path, stored):
    folder = shutil.copytree(FORMAT_1 / "network" if stored else fresh, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    for key in record:
        without = {other: value for other, value in record.items() if other != key}
        for changed in (without, record | {key: None}, record | {key: [1]}, record | {key: 0.5}):
            (folder / "run.json").write_text(json.dumps(changed))
            with pytest.raises(netanom.InputError, match=r"run\.json is not as netanom wrote it"):
                netanom.load(folder)


def test_an_edit_deep_in_the_record_is_noticed(fresh, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    for key in record.keys() - FREE_TO_EDIT:
        for inner in record[key] if isinstance(record[key], dict) else ():
            changed = copy.deepcopy(record)
            del changed[key][inner]
            (folder / "run.json").write_text(json.dumps(changed))
            with pytest.raises(netanom.InputError, match=r"run\.json is not as netanom wrote it"):
                netanom.load(folder)


@pytest.mark.parametrize("stored", ["format-1/network", "format-1/labels", "format-1-with-checksums/assess"])
def test_an_old_record_with_an_edit_gives_its_findings_or_a_clear_error(stored, tmp_path):
    folder = shutil.copytree(FORMAT_1.parent / stored, tmp_path / "run")
    record = json.loads((folder / "run.json").read_text())
    tables = [record["scenario"], record["tables"], record.get("conditions", {})]
    tables += [table for table in record["scenario"].values() if isinstance(table, dict)]
    refused = 0
    for table in tables:
        for key in list(table):
            value = table.pop(key)
            (folder / "run.json").write_text(json.dumps(record))
            table[key] = value
            try:
                assert netanom.findings(netanom.load(folder))
            except netanom.InputError:
                refused += 1
    assert refused > len(record["tables"])


@pytest.mark.parametrize("text", ["", "{", "[]", "7"])
def test_a_record_that_is_no_record_is_named(fresh, tmp_path, text):
    folder = shutil.copytree(fresh, tmp_path / "run")
    (folder / "run.json").write_text(text)
    with pytest.raises(netanom.InputError, match=r"run\.json is not as netanom wrote it"):
        netanom.load(folder)


def test_a_missing_table_is_named(fresh, tmp_path):
    folder = shutil.copytree(fresh, tmp_path / "run")
    (folder / "roc.csv").unlink()
    with pytest.raises(netanom.InputError, match=r"roc\.csv .* missing"):
        netanom.load(folder)


def test_a_run_may_be_renamed_and_an_edited_one_replaced(fresh, tmp_path):
    assert netanom.load(copy_with(fresh, tmp_path / "a", lambda record: record.update(name="Mine"))).name == "Mine"
    broken = copy_with(fresh, tmp_path / "b", lambda record: record.pop("scenario"))
    netanom.run("classroom", out=broken, report=False, jobs=1)
    assert len(netanom.load(broken).summary) > 0


def test_an_old_run_gains_its_conditions_and_its_files_keep_their_format(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "network", tmp_path / "run")
    conditions = netanom.load(folder).record["conditions"]
    assert conditions["schedule"] == "week-long"
    assert conditions["setting_columns"] == ["detector", "scheme", "volume", "growth"]
    netanom.write_report(folder)
    assert "conditions" not in json.loads((folder / "run.json").read_text())


def test_an_old_run_loses_its_absolute_paths_and_keeps_its_classes(tmp_path):
    def edit(record):
        record["scenario"]["labels"] |= {"defence": ["/a/secret/my.py:D", "/b/secret/my.py:D"], "target": "/api/login"}
        record["inputs"] = {"/a/secret/my.py": "00"}
        record["notes"] = ["/a/secret/table.csv has a blank row."]

    folder = copy_with(FORMAT_1 / "labels", tmp_path / "run", edit)
    summary = folder / "summary.csv"
    summary.write_text(summary.read_text().replace("none", "/a/secret/my.py:D").replace("knn", "/b/secret/my.py:D"))
    result = netanom.load(folder)
    assert "secret" not in json.dumps(result.record)
    assert result.record["scenario"]["labels"]["target"] == "/api/login"
    assert result.summary["defence"].tolist() == ["my.py:D", "my.py:D (2)"]


def test_a_scenario_with_a_retired_key_runs_with_a_note():
    scenario = {"attack.flows": 1, "traffic.bin": "1h", "detector.name": "flow-guard"}
    old = netanom.run(scenario, {"detector.allowance": [0, 14]}, jobs=1)
    pd.testing.assert_frame_equal(old.summary, netanom.run(scenario, jobs=1).summary)
    assert any("detector.allowance" in note for note in old.notes)
    with pytest.raises(netanom.InputError, match="allowance"):
        netanom.run(scenario, {"detector.name": "pca", "detector.allowance": 3})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"overrides": ["attack.volume=0.1"]}, "overrides must be a dictionary or None, but it is of the type list"),
        ({"overrides": {3: 4}}, "3 is not a key"),
        ({"scenario": None}, "scenario must be text or a path or a dictionary"),
        ({"scenario": {"attack": {3: 4}}}, "attack"),
        ({"jobs": "2"}, "jobs must be a whole number"),
        ({"out": 7}, "out must be"),
        ({"report": "no"}, "report must be True or False"),
        ({"progress": True}, "progress must be a function"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(arguments, message):
    with pytest.raises(netanom.InputError, match=message):
        netanom.run(**{"scenario": "classroom", **arguments})


def test_numpys_numbers_pass_for_pythons():
    assert len(netanom.run("classroom", jobs=np.int64(1), report=np.False_).summary) > 0
