"""A label-poisoning scenario as tasks. A task is one attack on a few repeats, and every defence against it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from netanom.core.errors import InputError, suggest
from netanom.core.plugins import is_built_in, pack_own_code
from netanom.experiment.labels.schema import Labels, LabelScenario
from netanom.experiment.labels.tables import merge
from netanom.experiment.scenario.schema import label_of
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.labels.data.datasets import Dataset, load_dataset
from netanom.labels.data.table import read_labelled

BATCH = 5
"""The repeats that the one-layer net trains side by side. Other nets gain nothing from it."""


class LabelStudy(Study):
    schema = LabelScenario
    kind = "labels"

    def __init__(self, settings: Sequence[Setting]) -> None:
        super().__init__(settings)
        _refuse_unknown_keys([setting.config.labels for setting in settings])
        from netanom.experiment.labels.trial import check_attack, check_defence

        self._notes: list[str] = []
        loaded: dict[Any, Dataset] = {}
        self.datasets = []
        own_code: list[Path] = []
        for setting in settings:
            labels = setting.config.labels
            source = setting.signature(only=["labels.dataset", "labels.label"])
            if source not in loaded:
                loaded[source] = self._load(labels)
            self.datasets.append(loaded[source])
            check_defence(labels)
            own_code += pack_own_code((labels.model, labels.classifier))
            own_code += labels.attacker.packed() + labels.defender.packed()
        for first, *_ in self._groups():
            check_attack(settings[first].config, self.datasets[first])
        self.files = [file for dataset in loaded.values() for file in dataset.files] + own_code
        self.notes = list(dict.fromkeys(self._notes))
        self.seconds = sum(self._seconds(task) for task in self.tasks())

    def _load(self, labels: Labels) -> Dataset:
        if isinstance(labels.dataset, str):
            return load_dataset(labels.dataset)
        if isinstance(labels.dataset, Dataset):
            return labels.dataset
        if not isinstance(labels.dataset, Path | pd.DataFrame):
            raise InputError("labels.dataset must be a name, a file, a DataFrame or `Dataset.from_arrays(x, y)`.")
        if labels.label is None:
            raise InputError('labels.label is missing. Name the column of labels in your table, as label = "COLUMN".')
        read = read_labelled(labels.dataset, labels.label, ignore=labels.ignore)
        self._notes += read.notes
        return read.dataset

    def _seconds(self, task: Task) -> float:
        labels, dataset = self.settings[task.settings[0]].config.labels, self.datasets[task.settings[0]]
        optimised = labels.applies("unroll") * getattr(labels.attacker.plugin, "ascents", 1)
        epochs = labels.epochs * len(task.settings) + 4 * labels.steps * labels.unroll * optimised
        rows = dataset.part_sizes(labels.train_rows)[0] * len(task.members)
        own_code = not all(is_built_in(choice.plugin) for choice in (labels.attacker, labels.defender))
        return epochs * rows * (5e-8 if labels.model == "mlp" else 1e-5) + own_code * len(task.members)

    def _groups(self) -> list[list[int]]:
        """The settings that differ in their defence alone."""
        groups: dict[Any, list[int]] = {}
        for index in range(len(self.settings)):
            groups.setdefault(tuple(self._attack_names(index).values()), []).append(index)
        return list(groups.values())

    def tasks(self) -> list[Task]:
        tasks = []
        for group in self._groups():
            config = self.settings[group[0]].config
            size = BATCH if config.labels.model == "mlp" else 1
            tasks += [
                Task(tuple(group), range(config.repeats)[at : at + size]) for at in range(0, config.repeats, size)
            ]
        return tasks

    def run(self, task: Task) -> TaskTables:
        from netanom.experiment.labels.trial import trial

        configs = {index: self.settings[index].config for index in task.settings}
        return trial(configs, self.datasets[task.settings[0]], task.members)

    def merge(self, tables: Tables) -> Tables:
        every = range(len(self.settings))
        names, attacks = (pd.DataFrame(list(map(named, every))) for named in (self._names, self._attack_names))
        adaptive = [getattr(setting.config.labels.attacker.plugin, "adaptive", False) for setting in self.settings]
        return merge(tables, names, attacks, adaptive, self.datasets)

    def _names(self, index: int) -> dict[str, Any]:
        """The columns that name a setting: five always, and whatever else is swept."""
        setting = self.settings[index]
        labels = setting.config.labels
        names = {"dataset": self.datasets[index].name, "model": label_of(labels.model), "attack": labels.attacker.label}
        names |= {"rate": labels.rate, "defence": labels.defender.label}
        # As typed, a file or a class tells two of one name apart; our own names take their usual spelling.
        ours = [key for key in ("dataset", "model", "attack", "defence") if isinstance(getattr(labels, key), str)]
        return names | {key: value for key, value in setting.swept.items() if key not in ours}

    def _attack_names(self, index: int) -> dict[str, Any]:
        """`_names` without the defence, and with None for settings that the attack does not take."""
        labels, names = self.settings[index].config.labels, self._names(index)
        for column, key in zip(self.settings[index].swept, self.settings[index].keys, strict=True):
            if labels.defender.applies(word := key.removeprefix("labels.")) and not labels.attacker.applies(word):
                names[column] = None
        return {column: value for column, value in names.items() if column not in ("defence", "classifier")}

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        return {**self._names(setting), "repeat": member}


def _refuse_unknown_keys(tables: Sequence[Labels]) -> None:
    """A key beyond the table's own must be a setting of some attack or defence that the scenario names."""
    taken = {key for labels in tables for key in (*labels.attacker.accepted_keys, *labels.defender.accepted_keys)}
    known = [*Labels.model_fields, *sorted(taken - {"name", "options"})]
    if unknown := [key for key in tables[0].model_extra or () if key not in known]:
        top = unknown[0] in LabelScenario.model_fields
        hint = "Put it above [labels]." if top else suggest(unknown[0], known)
        raise InputError(f'Unknown key "labels.{unknown[0]}". {hint}')
