"""A user's labelled table as features and class numbers, with a note on everything that was not taken as it is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError, listing, suggest
from netanom.core.words import simplified
from netanom.files.tables.numerals import MISSING, is_number
from netanom.files.tables.table import column_name, place, read_table, text_columns, to_numbers
from netanom.labels.data.columns import Columns
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.other_labels import other_labels
from netanom.labels.data.rows import Rows, check_classes
from netanom.labels.data.table_file import read_file

MOST_CATEGORIES = 254
"""A text column with more different values than this is free text or a name, and is left out."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|row|unnamed\W*\d*|column 1)$)|[a-z](Id|ID)$")


@dataclass(frozen=True, eq=False)
class Labelled:
    """A table as it was read, and the dataset in it, row for row."""

    table: pd.DataFrame
    dataset: Dataset
    label: Any
    id: Any
    """The names of these columns in `table`."""
    notes: list[str]


def read_labelled(
    source: str | Path | pd.DataFrame,
    label: str | int,
    *,
    id: str | int | None = None,
    ignore: Sequence[str | int] = (),
) -> Labelled:
    """Read a table whose column `label` holds the classes. Without a header, columns go by number, from 1.

    Every other column is a feature, but for `id`, those in `ignore`, and those that look like identifiers or
    hold the label over again. A column of a few different words holds categories. An empty cell gets its column's
    median, and an infinite one its largest or smallest value.

    >>> frame = pd.DataFrame({"size": [1, 2, 8, 9], "kind": ["ham", "ham", "spam", "Spam "]})
    >>> read_labelled(frame, "Kind").dataset.rows.y
    array([0, 0, 1, 1])
    """
    if isinstance(source, pd.DataFrame):
        table, name, files = read_table(source, records=True), "table", []
    else:
        # Labels and ids stay as they were typed. In a file with no header, a number names their place.
        path, named = Path(source).expanduser(), [str(name) for name in (label, id) if name is not None]
        text: list[str | int] = [*named, *(int(name) - 1 for name in named if name.isdecimal())]
        table, name, files = read_file(path, text), path.name.partition(".")[0], [path]
    if len(table) < 4:
        raise InputError(f"{place(table)} has {len(table)} rows. A label can only be checked against many others.")
    (label, *twins), ids = _named(table, label), [] if id is None else _named(table, id)
    if differing := [
        twin for twin in twins if _repeated(table, twin) == label and not table[twin].equals(table[label])
    ]:
        raise InputError(f'{place(table)}: columns "{label}" and "{differing[0]}" hold different labels. Rename one.')
    unused = {label, *twins, *ids, *(column for name in ignore for column in _named(table, name))}
    notes: list[str] = []
    y, labels = _classes(table, label, notes)
    unused.update(other_labels(table, [column for column in table.columns if column not in unused], y, notes))
    x, columns, used = _features(table, [column for column in table.columns if column not in unused], notes)
    before = len(set(used) & set(table.columns[: table.columns.get_loc(label)]))
    label_column = (label if isinstance(label, str) else "label", before)
    dataset = Dataset(name, Rows(x, y), labels, columns, files=files, label_column=label_column)
    return Labelled(table, dataset, label, ids[0] if ids else None, notes)


def _named(table: pd.DataFrame, name: str | int) -> list[Any]:
    """Every column of this name, in any letter case. The best match comes first."""
    columns = table.columns.tolist()
    if isinstance(columns[0], int):
        if isinstance(name, int) and table.attrs["name"] == "the DataFrame" and name in columns:
            return [name]
        if str(name).isdecimal() and 1 <= int(name) <= len(columns):
            return [int(name) - 1]
        raise InputError(
            f'{place(table)} has no header, so no column "{name}". '
            f"Give a number from 1 to {len(columns)}, or add a header."
        )
    for same in (lambda text: str(text).strip().casefold(), simplified):
        if found := [column for column in columns if same(name) in (same(column), same(_repeated(table, column)))]:
            if same is simplified and len({_repeated(table, column) for column in found}) > 1:
                break
            return sorted(found, key=lambda column: column != str(name))
    raise InputError(f'{place(table)} has no column "{name}". {suggest(str(name), columns)}')


def _repeated(table: pd.DataFrame, column: Any) -> Any:
    """The column whose name this one repeats, as "x.1" repeats "x"; else the column itself."""
    first, _, number = str(column).rpartition(".")
    return first if number.isdecimal() and first in table else column


def _spellings(column: pd.Series) -> tuple[Ints, np.ndarray, list[str]]:
    """Codes (-1 where empty) under which "Spam" is "spam" and "1.0" is "1"; each code's usual spelling; the others.

    Codes follow the sorted values, so the order of the rows does not matter.
    """
    raw, values = pd.factorize(column)
    values = np.asarray(values)
    keys = [
        " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split()).removesuffix(".") for value in values
    ]
    keys = [re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", key) for key in keys]
    distinct, merged = np.unique(np.array(keys, object), return_inverse=True)
    commonest_first = np.argsort(-np.bincount(raw[raw >= 0], minlength=len(values)), kind="stable")
    usual = commonest_first[np.unique(merged[commonest_first], return_index=True)[1]]
    others = [f'"{values[at]}" as "{values[usual[merged[at]]]}"' for at in np.setdiff1d(range(len(values)), usual)]
    codes = np.append(np.where(distinct[merged] == "", -1, merged), -1)[raw]
    return codes, values[usual], others


def _classes(table: pd.DataFrame, label: Any, notes: list[str]) -> tuple[Ints, np.ndarray]:
    y, labels, others = _spellings(table[label])
    if (empty := np.flatnonzero(y < 0)).size:
        more = f" (nor do {empty.size - 1:,} more)" * (empty.size > 1)
        raise InputError(f"{place(table, empty[0], label)} has no label{more}. Fill it in, or remove the row.")
    check_classes(y, labels, place(table, column=label))
    if others:
        notes.append(f"{place(table, column=label)}: read {listing(others)}.")
    return y, labels


def _features(table: pd.DataFrame, candidates: list[Any], notes: list[str]) -> tuple[Floats, Columns, list[Any]]:
    """The values (rows, columns) of the `candidates` that are features, what they hold, and their names in `table`."""
    values = np.empty((len(candidates), len(table)))
    used: list[Any] = []
    categories: dict[int, list[str]] = {}
    left_out, texts = [], set(text_columns(table))
    for column in candidates:
        if (first := _repeated(table, column)) in used and table[column].equals(table[first]):
            continue
        if column in texts and (_ID_NAME.search(str(column)) or not _mostly_numbers(table[column])):
            if table[column].iloc[:5000].nunique() > 10 * MOST_CATEGORIES:  # Free text, which is slow to look through.
                left_out.append(column)
                continue
            codes, words, _ = _spellings(table[column])
            values[len(used)] = np.where(codes < 0, len(words), codes)
            if useful := 0 < len(words) <= min(MOST_CATEGORIES, len(table) / 2):
                categories[len(used)] = [*map(str, words), *[""] * bool((codes < 0).any())]
        else:
            plain = isinstance(table.dtypes[column], np.dtype) and column not in texts
            values[len(used)] = table[column].to_numpy() if plain else to_numbers(table[[column]])[:, 0]
            useful = not _is_identifier(column, values[len(used)])
        (used if useful else left_out).append(column)
    values = values[: len(used)]
    if left_out:
        shown = listing(column_name(table, column) for column in left_out)
        notes.append(f"{place(table)}: left out as identifiers, free text or empty: column {shown}.")
    whole = [at for at, column in enumerate(values) if at not in categories and _all_whole(column)]
    _fill_gaps(table, used, values, whole, notes)
    names = [name if isinstance(name, str) else f"x{name + 1}" for name in used]
    if categories:
        shown = listing(column_name(table, used[at]) for at in categories)
        notes.append(f"{place(table)}: read as categories: column {shown}.")
    if not any((column != column[0]).any() for column in values):
        raise InputError(f"{place(table)} has no feature that varies. Beside the label it needs numbers or categories.")
    return values.T, Columns(names, categories, whole), used


def _mostly_numbers(column: pd.Series) -> bool:
    """Whether a text column is numbers with a slip among them, which `to_numbers` then names."""
    cells = (str(cell).strip() for cell in column.iloc[:: 1 + len(column) // 200].dropna().tolist())
    if not (sample := [cell for cell in cells if cell not in MISSING]):
        sample = [cell for cell in map(str, column.dropna().unique()) if cell.strip() not in MISSING][:200]
    return 2 * sum(map(is_number, sample)) > len(sample)


def _fill_gaps(table: pd.DataFrame, used: list[Any], values: Floats, whole: list[int], notes: list[str]) -> None:
    """Make every cell of `values` (columns, rows) finite, in place."""
    if np.isfinite(values).all():
        return
    for test, kind, filling in ((np.isnan, "empty", "median"), (np.isinf, "infinite", "largest or smallest value")):
        if len(cells := np.argwhere(test(values).T)):
            more = f", and so did {len(cells) - 1:,} more {kind} cells" * (len(cells) > 1)
            notes.append(
                f"{place(table, cells[0, 0], used[cells[0, 1]])} is {kind}. It got its column's {filling}{more}."
            )
    for at, column in enumerate(values):
        if len(finite := column[np.isfinite(column)]) < len(column):
            median = np.median(finite).round() if at in whole else np.median(finite)
            np.nan_to_num(column, copy=False, nan=median, posinf=finite.max(), neginf=finite.min())


def _all_whole(values: Floats) -> bool:
    """Whether no value has a fraction. Empty and infinite cells have none."""
    return not any((np.floor(part) < part).any() for part in (values[:50], values))


def _is_identifier(name: Any, values: Floats) -> bool:
    """Whole numbers that mostly differ under a name like "id"; or that all differ, and count the rows off.

    In a file sorted by class, an identifier would predict the label, also where the label is wrong. A column without
    any finite value counts as one too.
    """
    first = values[:1000][np.isfinite(values[:1000])]
    if len(np.unique(first)) < len(first) and not _ID_NAME.search(str(name)):  # Most columns end here, and quickly.
        return False
    present = values[np.isfinite(values)]
    if not present.size or not _all_whole(present):
        return not present.size
    if _ID_NAME.search(str(name)):
        return 2 * len(np.unique(present)) > len(values)
    counts_off = (np.diff(present) > 0).all() or (np.ptp(present) == len(values) - 1 == len(np.unique(present)) - 1)
    return len(present) >= 20 and bool(counts_off)
