"""Decides which columns of a user's table are features, and turns them into finite numbers.

Two kinds of column must stay out, because they predict a label even where it is wrong: an identifier in a table that is
sorted by class, and a second copy of the label, such as an attack's family beside "attack" or "benign".

`table.py` calls `without_second_labels` and then `read_features`. A feature column holds numbers or *categories*, which
are a few different words, each stored as a whole-number *code*.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.files.tables.numerals import MISSING, is_number
from netanom.files.tables.table import column_name, place, text_columns, to_numbers
from netanom.labels.data.columns import Columns

MAX_CATEGORIES = 254
"""A text column with more different words is free text or a name. The boosted trees take this many, and "empty"."""
MIN_ROWS_PER_VALUE = 10
"""With fewer rows for each of its values, a column may agree with the label by chance."""
MIN_NUMBERED_ROWS = 20
"""In a shorter table, a real feature may happen to rise from each row to the next."""

# Such as "id", "flow_id", "flowId", "index" and "Unnamed: 0".
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|idx|row|unnamed\W*\d*|column 1)$)|[a-z](Id|ID)$")
# Such as "label", "attack_cat", "sub_class", "attack type" and "target".
_LABEL_NAME = re.compile(r"(^|[\W_])(label|class|cat|(sub)?category|family|attack([\W_]?type)?)$|^(type|target)$", re.I)


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of words as codes. Spellings such as "Spam" and "spam ", or "1" and "1.0", share a code."""

    codes: Ints
    """Each row's code; -1 where the cell is empty. Codes follow the sorted words, not the order of the rows."""
    words: np.ndarray
    """Each code's commonest spelling."""
    respelled: dict[Any, Any]
    """Every other spelling, with the word that it was read as."""


@dataclass(frozen=True, eq=False)
class Features:
    """The feature columns of a table."""

    x: Floats
    """Finite values (rows, columns)."""
    columns: Columns
    table_columns: list[Any]
    """Each column's name in the table."""


def read_categories(column: pd.Series) -> Categories:
    """Number the different words of a column."""
    spelling_of_row, distinct = pd.factorize(column)
    spellings = np.asarray(distinct)
    # Spellings that have the same key are one category, and share a code.
    spelling_keys = np.array([spelling_key(spelling) for spelling in spellings], object)
    _, code_of_spelling = np.unique(spelling_keys, return_inverse=True)

    # With the spellings in order of frequency, the first one of each code is its commonest, and names the category.
    frequencies = np.bincount(spelling_of_row[spelling_of_row >= 0])
    commonest_first = np.argsort(-frequencies, kind="stable")
    _, first_of_code = np.unique(code_of_spelling[commonest_first], return_index=True)
    words = spellings[commonest_first][first_of_code]
    read_as = zip(spellings, words[code_of_spelling], strict=True)
    respelled = {spelling: word for spelling, word in read_as if spelling != word}

    code_of_spelling[spelling_keys == ""] = -1  # A cell of white space is empty.
    # pandas gives an empty cell the spelling -1, which picks the entry that is appended here.
    codes = np.append(code_of_spelling, -1)[spelling_of_row]
    return Categories(codes, words, respelled)


def spelling_key(word: Any) -> str:
    """A word without the differences in case, spacing, Unicode form, a last point and a number's trailing zeros."""
    folded = unicodedata.normalize("NFKC", str(word)).casefold()
    single_spaced = " ".join(folded.split())
    key = single_spaced.removesuffix(".")
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", key)


def original_of(table: pd.DataFrame, column: Any) -> Any:
    """The column whose name this one repeats, as "x.1" repeats "x"; else the column itself."""
    stem, _, number = str(column).rpartition(".")
    if number.isdecimal() and stem in table:
        return stem
    return column


def without_second_labels(table: pd.DataFrame, candidates: list[Any], y: Ints, notes: list[str]) -> list[Any]:
    """Leave out the columns that are named like a label and, in every row, decide the class or follow from it.

    A column of words that decides the class under another name may be a true feature, so it only gets a note.

    Args:
        table: The user's table.
        candidates: The columns that may be features.
        y: Each row's class number.
        notes: Gets a sentence for each column that agrees with the label.

    Returns:
        The other candidates; or all of them, if no other would be left.
    """
    if len(candidates) == 1:
        return candidates
    kept = list(candidates)
    texts = set(text_columns(table))
    classes = len(np.unique(y))
    for column in candidates:
        is_named_as_label = _LABEL_NAME.search(str(column).strip())
        if not (is_named_as_label or column in texts):
            continue
        codes, values = pd.factorize(table[column], use_na_sentinel=False)
        if not 1 < len(values) <= len(y) / MIN_ROWS_PER_VALUE:
            continue
        # Count the different pairs of a value and a class. One pair for each value means that the value decides the
        # class, and one for each class that the class decides the value.
        pair_of_row = codes * (y.max() + 1) + y
        pairs = len(pd.unique(pair_of_row))
        decides_class = pairs == len(values)
        follows_from_class = pairs == classes
        if is_named_as_label and (decides_class or follows_from_class):
            kept.remove(column)
            notes.append(f"{place(table, column=column)} is left out: it is another label, and agrees in every row.")
        elif decides_class:
            notes.append(
                f"{place(table, column=column)} gives the label away in every row, so no label will look wrong. "
                "If it is another label and no feature, ignore it."
            )
    return kept or candidates


def read_features(table: pd.DataFrame, candidates: list[Any], notes: list[str]) -> Features:
    """Read the columns that are numbers or categories, and leave out identifiers and free text.

    Args:
        table: The user's table.
        candidates: The columns that may be features.
        notes: Gets a sentence on each thing that was not taken as it is.
    """
    values = np.empty((len(candidates), len(table)))
    table_columns: list[Any] = []
    left_out = []
    categories: dict[int, list[str]] = {}
    texts = set(text_columns(table))
    for column in candidates:
        cells = table[column]
        # A column that repeats an earlier one, in name and content, adds nothing.
        original = original_of(table, column)
        if original in table_columns and cells.equals(table[original]):
            continue
        position = len(table_columns)
        is_text = column in texts
        if is_text and (_ID_NAME.search(str(column)) or not _is_mostly_numbers(cells)):
            found = _few_categories(cells)
            if found is None:
                left_out.append(column)
                continue
            values[position], categories[position] = _with_empty_category(found)
        else:
            if is_text:
                values[position] = to_numbers(table[[column]])[:, 0]
            else:
                values[position] = cells.to_numpy(float, na_value=np.nan)
            if _is_identifier_or_empty(column, values[position]):
                left_out.append(column)
                continue
        table_columns.append(column)
    values = values[: len(table_columns)]

    if left_out:
        shown = listing(column_name(table, column) for column in left_out)
        notes.append(f"{place(table)}: left out as identifiers, free text or empty: column {shown}.")
    numeric = [position for position in range(len(table_columns)) if position not in categories]
    integers = [position for position in numeric if _is_whole(values[position])]
    _fill_gaps(table, table_columns, values, integers, notes)
    if categories:
        shown = listing(column_name(table, table_columns[position]) for position in categories)
        notes.append(f"{place(table)}: read as categories: column {shown}.")
    if not np.ptp(values, axis=1).any():
        raise InputError(f"{place(table)} has no feature that varies. Beside the label it needs numbers or categories.")
    names = [name if isinstance(name, str) else f"x{name + 1}" for name in table_columns]
    return Features(values.T, Columns(names, categories, integers), table_columns)


def _few_categories(cells: pd.Series) -> Categories | None:
    """The categories of a text column; None if it is empty, or has too many different words to be categories."""
    if cells.iloc[:5000].nunique() > 10 * MAX_CATEGORIES:  # Plainly free text, whose spellings are slow to compare.
        return None
    found = read_categories(cells)
    if 0 < len(found.words) <= min(MAX_CATEGORIES, len(cells) / 2):
        return found
    return None


def _with_empty_category(found: Categories) -> tuple[Ints, list[str]]:
    """Each row's code and each code's word, where empty cells are one more category."""
    words = [str(word) for word in found.words]
    is_empty = found.codes < 0
    codes = np.where(is_empty, len(words), found.codes)
    if is_empty.any():
        words.append("")
    return codes, words


def _is_mostly_numbers(cells: pd.Series) -> bool:
    """Whether a text column is numbers with a typing slip among them, which `to_numbers` then reports."""
    words = cells.dropna().astype("str").str.strip()
    words = words[~words.isin(MISSING)]
    # At most 200 evenly spaced cells are enough to tell.
    step = 1 + len(words) // 200
    sample = words.iloc[::step].tolist()
    return sum(is_number(word) for word in sample) > len(sample) / 2


def _is_whole(values: Floats) -> bool:
    """Whether no value has a fraction. Empty and infinite cells have none."""
    return not (np.floor(values) < values).any()


def _is_identifier_or_empty(name: Any, values: Floats) -> bool:
    """Whether a column is empty, numbers the rows, or holds mostly different whole numbers under a name like "id"."""
    present = values[np.isfinite(values)]
    if not present.size:
        return True
    if not _is_whole(present):
        return False
    distinct = len(pd.unique(present))
    if _ID_NAME.search(str(name)):
        return distinct > len(values) / 2
    # Under any other name, it numbers the rows if it always rises, or holds consecutive numbers in any order.
    rises = (np.diff(present) > 0).all()
    is_shuffled_count = distinct == len(values) == np.ptp(present) + 1
    return len(present) >= MIN_NUMBERED_ROWS and bool(rises or is_shuffled_count)


def _fill_gaps(
    table: pd.DataFrame, table_columns: list[Any], values: Floats, integers: list[int], notes: list[str]
) -> None:
    """Make every cell of `values` (columns, rows) finite, in place. The columns in `integers` stay whole numbers."""
    if np.isfinite(values).all():
        return
    kinds_of_gap = [(np.isnan, "empty", "median"), (np.isinf, "infinite", "largest or smallest value")]
    for is_gap, kind, filling in kinds_of_gap:
        rows, positions = np.nonzero(is_gap(values).T)
        if len(rows):
            note = f"{place(table, rows[0], table_columns[positions[0]])} is {kind}. It got its column's {filling}"
            if len(rows) > 1:
                note += f", and so did {len(rows) - 1:,} more {kind} cells"
            notes.append(f"{note}.")
    for position, column in enumerate(values):
        finite = column[np.isfinite(column)]
        median = np.median(finite)
        if position in integers:
            median = median.round()
        np.nan_to_num(column, copy=False, nan=median, posinf=finite.max(), neginf=finite.min())
