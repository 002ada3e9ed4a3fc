"""Which saved tasks to compute again before a run goes on from them.

The fingerprint of a run covers its scenario, inputs and code, but not a file that a plug-in opens by itself.
"""

from collections.abc import Mapping

import numpy as np

from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig
from netanom.experiment.study import Study, Task, TaskTables


def tasks_to_check(study: Study, finished: Mapping[int, Task]) -> dict[int, Task]:
    """One finished task for each combination of swept names under which a plug-in runs."""
    first: dict[tuple[str, ...], int] = {}
    for number, task in sorted(finished.items(), key=lambda item: (item[1].cells, item[0])):
        for setting in (study.settings[index] for index in task.settings):
            names = tuple(value for value in setting.keys.values() if isinstance(value, str))
            if names not in first and _has_plugin(setting.config):
                first[names] = number
    return {number: finished[number] for number in first.values()}


def same_tables(saved: TaskTables, fresh: TaskTables) -> bool:
    """Whether two results of a task agree, up to the last digits, which may differ between machines."""
    old, new = ({(t, c): values for t in tables for c, values in tables[t].items()} for tables in (saved, fresh))
    return old.keys() == new.keys() and all(_same(old[key], new[key]) for key in old)


def _same(old: np.ndarray, new: np.ndarray) -> bool:
    if old.shape == new.shape and old.dtype.kind == new.dtype.kind == "f":
        return np.allclose(old, new, rtol=1e-9, atol=0, equal_nan=True)
    return np.array_equal(old, new)


def _has_plugin(value: object) -> bool:
    if isinstance(value, PluginConfig):
        return not value.is_built_in
    if isinstance(value, Section):
        return any(_has_plugin(item) for _, item in value)
    return callable(value) or hasattr(type(value), "fit")
