"""A label-poisoning scenario as tasks. A task is one attack on a few repeats, and every defence against it.

The attack puts wrongly labelled rows, the *poison*, into a classifier's training set, and a *defence* flags rows to
drop. A *repeat* is one random split of the dataset. Settings that differ only in the defence share a task, so that the
poison, which is costly, is made once. `trial.py` does the work, and is imported late because it loads torch.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.core.plugins import pack_own_code
from netanom.experiment.labels.export import exported_tables
from netanom.experiment.labels.schema import Labels, LabelScenario, refuse_unused_keys
from netanom.experiment.labels.tables import result_tables, with_names
from netanom.experiment.scenario.schema import label_of
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.labels.attacks.by_name import is_adaptive
from netanom.labels.data.built_in import load_dataset
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.table import read_labelled

MLP_REPEATS_PER_TASK = 5
"""The repeats that the `MLP` trains side by side. Other nets gain nothing from that."""


class LabelStudy(Study):
    """Loads each dataset once, and refuses what cannot work before any task starts."""

    schema = LabelScenario
    kind = "labels"

    def __init__(self, settings: Sequence[Setting]) -> None:
        super().__init__(settings)
        refuse_unused_keys([setting.config.labels for setting in settings])
        from netanom.experiment.labels.trial import check_attack, make_classifier

        notes: list[str] = []
        loaded: dict[Any, Dataset] = {}
        own_code: list[Path] = []
        self.datasets: list[Dataset] = []
        for setting in settings:
            labels = setting.config.labels
            source = setting.values_of(["labels.dataset", "labels.label"])
            if source not in loaded:
                loaded[source] = _load(labels, notes)
            self.datasets.append(loaded[source])
            make_classifier(labels)
            own_code += pack_own_code((labels.model, labels.classifier))
            own_code += labels.attacker.pack_code() + labels.defender.pack_code()
        for group in self._groups_by_attack():
            first = group[0]
            check_attack(settings[first].config, self.datasets[first])
        self.files = [file for dataset in loaded.values() for file in dataset.files] + own_code
        self.notes = list(dict.fromkeys(notes))

    def tasks(self) -> list[Task]:
        tasks = []
        for group in self._groups_by_attack():
            config = self.settings[group[0]].config
            size = MLP_REPEATS_PER_TASK if config.labels.model == "mlp" else 1
            for start in range(0, config.repeats, size):
                tasks.append(Task(tuple(group), range(start, min(start + size, config.repeats))))
        return tasks

    def run(self, task: Task) -> TaskTables:
        from netanom.experiment.labels.trial import run_trial

        configs = {index: self.settings[index].config for index in task.settings}
        return run_trial(configs, self.datasets[task.settings[0]], task.members)

    def merge(self, tables: Tables) -> Tables:
        indices = range(len(self.settings))
        names = pd.DataFrame([self._names(index) for index in indices])
        attack_names = pd.DataFrame([self._attack_names(index) for index in indices])
        results = result_tables(tables, names, attack_names)
        if "poison" in tables:
            # An adaptive attack makes other poison for each defence, so the defence is a part of the file's name.
            set_names = []
            for index, setting in enumerate(self.settings):
                source = names if is_adaptive(setting.config.labels.attacker.plugin) else attack_names
                set_names.append(source.iloc[index])
            results |= exported_tables(tables, set_names, self.datasets)
            results["poison"] = with_names(results["poison"], attack_names)
        return results

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        return {**self._names(setting), "repeat": member}

    def _groups_by_attack(self) -> list[list[int]]:
        """The indices of the settings, in groups that differ in their defence alone."""
        groups: dict[Any, list[int]] = {}
        for index in range(len(self.settings)):
            attack = tuple(self._attack_names(index).values())
            groups.setdefault(attack, []).append(index)
        return list(groups.values())

    def _names(self, index: int) -> dict[str, Any]:
        """The columns that name a setting: five always, and whatever else is swept."""
        setting = self.settings[index]
        labels = setting.config.labels
        names = {
            "dataset": self.datasets[index].name,
            "model": label_of(labels.model),
            "attack": labels.attacker.label,
            "rate": labels.rate if labels.applies("rate") else 0.0,
            "defence": labels.defender.label,
        }
        for column, value in setting.swept.items():
            # A swept file or object keeps the sweep's name for it, which tells two of one name apart.
            if column not in names or not isinstance(getattr(labels, column), str | int | float):
                names[column] = value
        return names

    def _attack_names(self, index: int) -> dict[str, Any]:
        """`_names` without the defence, and with None for the keys that only the defence takes."""
        setting = self.settings[index]
        labels = setting.config.labels
        names = self._names(index)
        for column, dotted_key in zip(setting.swept, setting.keys, strict=True):
            key = dotted_key.removeprefix("labels.")
            if labels.defender.applies(key) and not labels.attacker.applies(key):
                names[column] = None
        return {column: value for column, value in names.items() if column not in ("defence", "classifier")}


def _load(labels: Labels, notes: list[str]) -> Dataset:
    """The dataset that a [labels] table names. `notes` gets the remarks on a user's table."""
    if isinstance(labels.dataset, str):
        return load_dataset(labels.dataset)
    if isinstance(labels.dataset, Dataset):
        return labels.dataset
    if not isinstance(labels.dataset, Path | pd.DataFrame):
        raise InputError("labels.dataset must be a name, a file, a DataFrame or `Dataset.from_arrays(x, y)`.")
    if labels.label is None:
        raise InputError('labels.label is missing. Name the column of labels in your table, as label = "COLUMN".')
    table = read_labelled(labels.dataset, labels.label, ignore=labels.ignore)
    notes += table.notes
    return table.dataset
