"""Checking that saved tasks still hold, before an interrupted run goes on from them.

A run's fingerprint covers its scenario, its inputs and all code. It cannot cover a file that a plug-in opens by
itself. So a few saved tasks are computed again, and compared.

The *fingerprint* is a hash from `store/provenance.py`. A *plug-in* is a user's own class, such as a detector.
"""

import re
from collections.abc import Mapping

import numpy as np

from netanom.core.section import Section
from netanom.experiment.scenario.schema import PluginConfig
from netanom.experiment.study import Study, Task, TaskTables

_CLASS_REFERENCE = re.compile(r".+:[A-Za-z_]\w*")  # "my_file.py:MyClass" or "package.module:Class"


def tasks_to_check(study: Study, finished: Mapping[int, Task]) -> dict[int, Task]:
    """Choose a few of the finished tasks that run a plug-in.

    Swept text, such as a detector's name, may decide which code runs. So the smallest task is chosen for each
    combination of such values.
    """
    chosen: dict[tuple[str, ...], int] = {}
    for number in sorted(finished, key=lambda number: (finished[number].cells, number)):
        for index in finished[number].settings:
            setting = study.settings[index]
            names = tuple(value for value in setting.keys.values() if isinstance(value, str))
            if names not in chosen and _has_plugin(setting.config):
                chosen[names] = number
    return {number: finished[number] for number in chosen.values()}


def _has_plugin(value: object) -> bool:
    """Return whether a setting, or a part of one, names or holds code that is not netanom's."""
    if isinstance(value, PluginConfig) and not value.is_built_in:
        return True
    if isinstance(value, Section):
        return any(_has_plugin(item) for _, item in value)
    if isinstance(value, tuple):
        return any(map(_has_plugin, value))
    if isinstance(value, str):
        return bool(_CLASS_REFERENCE.fullmatch(value))
    return callable(value) or hasattr(type(value), "fit") or hasattr(type(value), "chaff")


def same_tables(saved: TaskTables, fresh: TaskTables) -> bool:
    """Return whether two results of a task agree, but for the last digits, which may differ between machines."""
    if saved.keys() != fresh.keys():
        return False
    for name, columns in saved.items():
        if columns.keys() != fresh[name].keys():
            return False
        if not all(_same_column(columns[column], fresh[name][column]) for column in columns):
            return False
    return True


def _same_column(saved: np.ndarray, fresh: np.ndarray) -> bool:
    if saved.shape == fresh.shape and saved.dtype.kind == fresh.dtype.kind == "f":
        return np.allclose(saved, fresh, rtol=1e-9, atol=0, equal_nan=True)
    return np.array_equal(saved, fresh)
