"""Reads a user's labelled table into a dataset, with a note on everything that was not taken as it is.

`table_file.py` reads the file. This file finds the columns that the user named, and numbers the classes. `features.py`
then turns the other columns into numbers. In messages, `place` names the file, and the row or column in question.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arguments import checked
from netanom.core.errors import InputError, listing, suggest
from netanom.core.paths import expand_home
from netanom.core.words import simplified
from netanom.files.tables.table import place, read_table
from netanom.labels.data.dataset import Dataset
from netanom.labels.data.features import Categories, original_of, read_categories, read_features, without_second_labels
from netanom.labels.data.rows import Rows, check_classes
from netanom.labels.data.table_file import read_file

MIN_ROWS = 4
"""Two classes of two rows."""


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """A table as it was read, and the dataset in it, row for row."""

    frame: pd.DataFrame
    dataset: Dataset
    label: Any
    """The name in `frame` of the column of labels."""
    id: Any
    """The name in `frame` of the column that names the rows, or None."""
    notes: list[str]
    """Sentences for the user on what was left out, filled in or merged."""


@checked
def read_labelled(
    source: str | Path | pd.DataFrame,
    label: str | int,
    *,
    id: str | int | None = None,
    ignore: Sequence[str | int] = (),
) -> LabelledTable:
    """Read a table of features and class labels.

    Every column but those named here is a feature, unless it looks like an identifier or repeats the label. A column
    of a few different words holds categories. An empty cell gets its column's median, and an infinite one its
    column's largest or smallest value.

    Args:
        source: A CSV, ARFF, Excel or Parquet file, or a DataFrame.
        label: The column of labels. In a file without a header, columns go by number, from 1.
        id: A column that names the rows.
        ignore: Other columns that are no features.

    >>> frame = pd.DataFrame({"size": [1, 2, 8, 9], "kind": ["ham", "ham", "spam", "Spam "]})
    >>> read_labelled(frame, "Kind").dataset.rows.y
    array([0, 0, 1, 1])
    """
    if isinstance(source, pd.DataFrame):
        table = read_table(source, records=True)
        name = "table"
        files = []
    else:
        path = expand_home(source)
        # Labels and ids stay as they were typed. In a file without a header, a number gives their position.
        text_names = [str(column) for column in (label, id) if column is not None]
        positions = [int(column) - 1 for column in text_names if column.isdecimal()]
        table = read_file(path, text=[*text_names, *positions])
        name = path.name.partition(".")[0]
        files = [path]
    if len(table) < MIN_ROWS:
        raise InputError(f"{place(table)} has {len(table)} rows. A label can only be checked against many others.")

    # Several columns may have the label's name. The best match is the label, and none of them may become a feature.
    label, *namesakes = _columns_named(table, label)
    for other in namesakes:
        if original_of(table, other) == label and not table[other].equals(table[label]):
            raise InputError(f'{place(table)}: columns "{label}" and "{other}" hold different labels. Rename one.')
    excluded = {label, *namesakes}
    if id is not None:
        id, *namesakes = _columns_named(table, id)
        excluded.update([id, *namesakes])
    for column in ignore:
        excluded.update(_columns_named(table, column))

    notes: list[str] = []
    classes = _read_classes(table, label, notes)
    candidates = [column for column in table.columns if column not in excluded]
    candidates = without_second_labels(table, candidates, classes.codes, notes)
    features = read_features(table, candidates, notes)
    before_label = table.columns[: table.columns.get_loc(label)]
    dataset = Dataset(
        name,
        Rows(features.x, classes.codes),
        classes.words,
        features.columns,
        files=files,
        label_name=label if isinstance(label, str) else "label",
        label_position=int(before_label.isin(features.table_columns).sum()),
    )
    return LabelledTable(table, dataset, label, id, notes)


def _columns_named(table: pd.DataFrame, name: str | int) -> list[Any]:
    """Every column of this name, in any letter case. The best match comes first."""
    columns = table.columns.tolist()
    if isinstance(columns[0], int):
        return [_numbered_column(table, name)]
    found = []
    for column in columns:
        spellings = [str(spelling).strip().casefold() for spelling in (column, original_of(table, column))]
        if str(name).strip().casefold() in spellings:
            found.append(column)
    if not found:
        # Spaces and punctuation may differ too, as long as that leaves one meaning.
        similar = [column for column in columns if simplified(original_of(table, column)) == simplified(name)]
        if len({original_of(table, column) for column in similar}) != 1:
            raise InputError(f'{place(table)} has no column "{name}". {suggest(str(name), columns)}')
        found = similar
    exact = [column for column in found if column == str(name)]
    return exact + [column for column in found if column not in exact]


def _numbered_column(table: pd.DataFrame, number: str | int) -> int:
    """A column of a table without a header. A file's columns count from 1, and a DataFrame's keep their numbers."""
    if isinstance(number, int) and table.attrs["name"] == "the DataFrame" and number in table.columns:
        return number
    if str(number).isdecimal() and 1 <= int(number) <= table.shape[1]:
        return int(number) - 1
    raise InputError(
        f'{place(table)} has no header, so no column "{number}". '
        f"Give a number from 1 to {table.shape[1]}, or add a header."
    )


def _read_classes(table: pd.DataFrame, label: Any, notes: list[str]) -> Categories:
    """The column of labels, checked. `notes` gets a sentence on spellings that were read as one class."""
    classes = read_categories(table[label])
    unlabelled = np.flatnonzero(classes.codes < 0)
    if len(unlabelled):
        fault = f"{place(table, unlabelled[0], label)} has no label"
        if len(unlabelled) > 1:
            fault += f" (nor do {len(unlabelled) - 1:,} more)"
        raise InputError(f"{fault}. Fill it in, or remove the row.")
    check_classes(len(table), classes.words, place(table, column=label))
    if classes.respelled:
        merged = listing(f'"{spelling}" as "{word}"' for spelling, word in classes.respelled.items())
        notes.append(f"{place(table, column=label)}: read {merged}.")
    return classes
