"""A user's labelled table as features and class numbers, with a note on everything that was not taken as it is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError, listing, suggest
from netanom.core.words import simplified
from netanom.files.tables.numerals import MISSING, is_number
from netanom.files.tables.table import place, read_table, text_columns, to_numbers
from netanom.labels.data.datasets import Dataset
from netanom.labels.data.rows import Rows, check_classes

MOST_CATEGORIES = 100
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
    unused: list[Any]
    """The columns that are not features, the label among them."""
    notes: list[str]


def read_labelled(
    source: str | Path | pd.DataFrame,
    label: str | int,
    *,
    id: str | int | None = None,
    ignore: Sequence[str | int] = (),
) -> Labelled:
    """Read a table whose column `label` holds the classes. Without a header, columns go by number, from 1.

    Every other column is a feature, but for `id`, those in `ignore`, and those that look like identifiers. A
    column of a few different words becomes one feature for each. An empty cell gets its column's median.

    >>> frame = pd.DataFrame({"size": [1, 2, 8, 9], "kind": ["ham", "ham", "spam", "Spam "]})
    >>> read_labelled(frame, "Kind").dataset.rows.y
    array([0, 0, 1, 1])
    """
    named = [str(name) for name in (label, id) if name is not None]
    if isinstance(source, pd.DataFrame):
        table, name, files = read_table(source), "table", []
    else:
        # Labels and ids stay as they were typed. In a file with no header, a number names their place.
        path = Path(source).expanduser()
        table, name, files = read_table(path, text=named), path.name.partition(".")[0], [path]
    if len(table) < 4:
        raise InputError(f"{place(table)} has {len(table)} rows. A label can only be checked against many others.")
    label = _column(table, label)
    id = None if id is None else _column(table, id)
    unused = list(dict.fromkeys([label, *([] if id is None else [id]), *(_column(table, name) for name in ignore)]))
    notes: list[str] = []
    y, labels = _classes(table, label, notes)
    x, features, left_out = _features(table.drop(columns=unused), notes)
    return Labelled(
        table, Dataset(name, Rows(x, y), labels, features, files=files), label, id, unused + left_out, notes
    )


def _column(table: pd.DataFrame, name: str | int) -> Any:
    columns = table.columns.tolist()
    if isinstance(columns[0], int):
        if isinstance(name, int) and table.attrs["name"] == "the DataFrame" and name in columns:
            return name
        if str(name).isdecimal() and 1 <= int(name) <= len(columns):
            return int(name) - 1
        raise InputError(
            f'{place(table)} has no header, so no column "{name}". '
            f"Give a number from 1 to {len(columns)}, or add a header."
        )
    for same in (str, lambda text: str(text).strip().casefold(), simplified):
        if len(found := [column for column in columns if same(column) == same(name)]) == 1:
            return found[0]
    raise InputError(f'{place(table)} has no column "{name}". {suggest(str(name), columns)}')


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
    distinct, merged = np.unique(np.array(keys, str), return_inverse=True)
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


def _features(table: pd.DataFrame, notes: list[str]) -> tuple[Floats, list[str], list[Any]]:
    """The features, their names, and the columns that gave none."""
    left_out = []
    categories: dict[Any, dict[str, Bools]] = {}
    for column in text_columns(table):
        values = table[column].dropna().astype("str").str.strip()
        values = values[~values.isin(MISSING)]
        numeric = 2 * sum(map(is_number, sample := values.iloc[:: 1 + len(values) // 200])) > len(sample)
        if numeric and not _ID_NAME.search(str(column)):
            continue  # Numbers with a slip among them: `to_numbers` names the cell.
        codes, words, _ = _spellings(table[column])
        if len(words) > min(MOST_CATEGORIES, len(table) / 2):
            left_out.append(column)
        else:
            categories[column] = {f"{column}={word}": codes == code for code, word in enumerate(words)}
    numbers = table.drop(columns=[*left_out, *categories])
    x = to_numbers(numbers)
    if np.isinf(x).any():
        row, at = np.argwhere(np.isinf(x))[0]
        raise InputError(f"{place(table, row, numbers.columns[at])} is infinite. Correct it, or leave it empty.")
    useful = [not _is_identifier(column, x[:, at]) for at, column in enumerate(numbers.columns)]
    left_out += numbers.columns[np.logical_not(useful)].tolist()
    if left_out:
        names = listing(f'"{name}"' if isinstance(name, str) else name + 1 for name in left_out)
        notes.append(f"{place(table)}: left out as identifiers, free text or empty: column {names}.")
    if not all(useful):
        x, numbers = x[:, useful], numbers.loc[:, useful]
    if (gaps := np.isnan(x)).any():
        row, at = np.argwhere(gaps)[0]
        more = f", and so did {gaps.sum() - 1:,} more empty cells" * int(gaps.sum() > 1)
        notes.append(f"{place(table, row, numbers.columns[at])} is empty. It got its column's median{more}.")
        x = np.where(gaps, np.nanmedian(x, axis=0), x)
    flags = {name: flag for words in categories.values() for name, flag in words.items()}
    if flags:
        x = np.column_stack([x, *flags.values()])
        notes.append(f"{place(table)}: read as categories: column {listing(categories)}.")
    if not np.ptp(x, axis=0).any():
        raise InputError(f"{place(table)} has no feature that varies. Beside the label it needs numbers or categories.")
    return x, [name if isinstance(name, str) else f"x{name + 1}" for name in numbers.columns] + list(flags), left_out


def _is_identifier(name: Any, values: Floats) -> bool:
    """Whole numbers that mostly differ under a name like "id"; or that all differ, and count the rows off.

    In a file sorted by class, an identifier would predict the label, also where the label is wrong.
    """
    present = values[~np.isnan(values)]
    if not present.size:
        return True
    if (present[:50] % 1).any() or (present % 1).any():
        return False
    if _ID_NAME.search(str(name)):
        return 2 * len(np.unique(present)) > len(values)
    counts_off = (np.diff(present) > 0).all() or (np.ptp(present) == len(values) - 1 == len(np.unique(present)) - 1)
    return len(present) >= 20 and bool(counts_off)
