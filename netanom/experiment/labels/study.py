"""A label-poisoning scenario as tasks. A task is one attack on a few repeats, and every defence against it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from netanom.core.errors import InputError
from netanom.core.plugins import pack_own_code
from netanom.experiment.labels.schema import Labels, LabelScenario
from netanom.experiment.labels.tables import merge
from netanom.experiment.scenario.schema import label_of
from netanom.experiment.study import Setting, Study, Tables, Task, TaskTables
from netanom.labels import require_extra
from netanom.labels.attacks.flip import poison_count
from netanom.labels.data.datasets import Dataset, load_dataset
from netanom.labels.data.table import read_labelled

BATCH = 5
"""The repeats that the one-layer net trains side by side. Other nets gain nothing from it."""


class LabelStudy(Study):
    schema = LabelScenario
    kind = "labels"

    def __init__(self, settings: Sequence[Setting]) -> None:
        super().__init__(settings)
        require_extra("A label scenario")
        from netanom.experiment.labels.trial import check

        self._notes: list[str] = []
        loaded: dict[Any, Dataset] = {}
        self.datasets = []
        own_code: list[Path] = []
        for setting in settings:
            labels = setting.config.labels
            source = setting.signature(only=["labels.dataset", "labels.label"])
            if source not in loaded:
                loaded[source] = self._load(labels)
            self.datasets.append(dataset := loaded[source])
            if labels.attack != "none":
                poison_count(labels.rate, *dataset.part_sizes(labels.train_rows), labels.in_place)
            check(labels, dataset)
            own_code += pack_own_code(labels.model) + pack_own_code(labels.classifier)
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
        optimised = labels.attack in ("back-gradient", "stealthy")
        epochs = labels.epochs * len(task.settings) + 4 * labels.steps * labels.unroll * optimised
        rows = dataset.part_sizes(labels.train_rows)[0] * len(task.members)
        return epochs * rows * (5e-8 if labels.model == "mlp" else 1e-5)

    def tasks(self) -> list[Task]:
        groups: dict[Any, list[int]] = {}
        for index, setting in enumerate(self.settings):
            groups.setdefault(setting.signature(without=["labels.defence", "labels.classifier"]), []).append(index)
        tasks = []
        for group in groups.values():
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
        return merge(tables, pd.DataFrame([self._names(index) for index in range(len(self.settings))]), self.datasets)

    def _names(self, index: int) -> dict[str, Any]:
        """The columns that name a setting: five always, and whatever else is swept."""
        setting = self.settings[index]
        labels = setting.config.labels
        names = {"dataset": self.datasets[index].name, "model": label_of(labels.model), "attack": labels.attack}
        names |= {"rate": labels.rate, "defence": labels.defence}
        # As typed, a file or a class tells two of one name apart; our own names take their usual spelling.
        ours = [key for key in ("dataset", "model", "attack", "defence") if isinstance(getattr(labels, key), str)]
        return names | {key: value for key, value in setting.swept.items() if key not in ours}

    def describe(self, setting: int, member: int) -> dict[str, Any]:
        return {**self._names(setting), "repeat": member}
