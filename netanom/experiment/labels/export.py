"""Poisoned training sets as tables of a run, in the dataset's own columns and units.

A task may only return arrays of numbers and short text, so `export_rows` gives categories as codes. `exported_tables`
puts the words and the names of the columns back when the run is merged.

This runs when a scenario sets `labels.export`. Nets train on scaled *features*, so the poison has to be turned back
into the dataset's *columns*. A *split* is one repeat's division of the dataset into training, validation and test rows.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats
from netanom.experiment.study import Tables, TaskTables, rows_of
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.rows import Poisoned, Split

SIGNIFICANT_DIGITS = 6
"""What is left of a value after it has been scaled in single precision."""
MAX_NAME_LENGTH = 150
"""The most characters of a file's name that a setting's values take. File systems allow 255 in all."""


def export_rows(setting: int, repeat: int, split: Split, rows: Poisoned, dataset: Dataset) -> list[TaskTables]:
    """One repeat's poisoned set, with nothing in it that marks the poison, and its rows of the table `poison`.

    Args:
        setting: The setting's index.
        repeat: The repeat's number.
        split: The split that was attacked.
        rows: The poisoned training set.
        dataset: The dataset that the split was drawn from.
    """
    names = np.append(dataset.labels.astype(str), "")  # A made-up row has the true class -1, and so the empty name.
    values = _in_own_units(rows, split, dataset)
    features = {f"x{position}": column for position, column in enumerate(values.T)}
    return [
        rows_of(f"poisoned-{setting}-{repeat}", **features, label=names[rows.y]),
        rows_of(
            "poison",
            setting=setting,
            repeat=repeat,
            row=rows.poison,
            label=names[rows.y[rows.poison]],
            true_label=names[rows.origin.y],
        ),
    ]


def _in_own_units(rows: Poisoned, split: Split, dataset: Dataset) -> Floats:
    """Rows x columns, as the dataset would hold them. A value that the attack left alone stays exact."""
    x = split.to_columns(rows.x)
    original = dataset.rows.x[rows.row_numbers]
    round_trip = split.to_columns(split.to_features(original))
    is_untouched = x == round_trip
    # Noise in the last digits of the other values would hide that one is zero, or put it out of range.
    magnitudes = np.maximum(np.abs(split.centre), split.scale)
    digits_before_point = np.ceil(np.log10(magnitudes)).astype(int)
    decimals = SIGNIFICANT_DIGITS - digits_before_point
    for feature, position in enumerate(np.flatnonzero(~split.columns.categorical)):
        extremes = np.array([0, dataset.max_pixel]) if dataset.max_pixel else dataset.rows.x[:, position]
        rounded = x[:, position].round(decimals[feature]) + 0.0  # The sum turns -0.0 into 0.0.
        x[:, position] = rounded.clip(extremes.min(), extremes.max())
    return np.where(is_untouched, original, x)


def exported_tables(parts: Tables, names: Sequence[pd.Series], datasets: Sequence[Dataset]) -> Tables:
    """Make the exported tables of a run.

    Args:
        parts: The joined rows of all tasks.
        names: For each setting, the values that its files are named by.
        datasets: Each setting's dataset.

    Returns:
        Each poisoned set under the stem of its file, and the table `poison` with each row's `file`.
    """
    stems = _file_stems(names)
    tables = {}
    for name, table in parts.items():
        if name.startswith("poisoned-"):
            _, setting, repeat = name.split("-")
            tables[f"{stems[int(setting)]}-{repeat}"] = _under_own_columns(table, datasets[int(setting)])
    poison = parts["poison"].sort_values(["repeat", "row"])
    files = [f"{stems[row.setting]}-{row.repeat}.csv" for row in poison.itertuples()]
    return tables | {"poison": poison.assign(file=files)}


def _file_stems(names: Sequence[pd.Series]) -> list[str]:
    """For each setting, a stem from its values that is safe as a file's name, and differs where they do."""
    keys = [tuple(str(value) for value in values.dropna()) for values in names]
    stems: dict[tuple[str, ...], str] = {}
    for key in dict.fromkeys(keys):
        text = "-".join(key).lower()
        safe_text = re.sub(r"[^a-z0-9_.-]+", "_", text)
        stem = "poisoned-" + safe_text[:MAX_NAME_LENGTH]
        if stem in stems.values():
            stem += f"_{len(stems)}"
        stems[key] = stem
    return [stems[key] for key in keys]


def _under_own_columns(table: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """A set from `export_rows`, with the dataset's names of columns, its words, and its whole numbers."""
    columns = dataset.columns
    *values, labels = (column.to_numpy() for _, column in table.items())
    for position, words in columns.categories.items():
        word_of_code = np.array([word or None for word in words], object)
        codes = values[position].astype(int)
        values[position] = word_of_code[codes]
    for position in columns.integers:
        if np.abs(values[position]).max() < 2**53:  # Beyond that, a float does not hold every whole number.
            values[position] = values[position].astype(int)
    named = list(zip(columns.names, values, strict=True))
    label_position = len(named) if dataset.label_position is None else dataset.label_position
    named.insert(label_position, (dataset.label_name, labels))
    return pd.DataFrame(dict(named))
