"""Columns that hold the label over again, as an attack's family does beside "attack" or "benign".

A row that was mislabelled in both would pass every check, since the one column predicts the other.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Ints
from netanom.files.tables.table import place, text_columns

_LABEL_NAME = re.compile(r"(^|[\W_])(label|class|cat|(sub)?category|family|attack([\W_]?type)?)$|^(type|target)$", re.I)
_ROWS_EACH = 10
"""Among fewer rows for each value, a column may agree with the label by chance."""


def other_labels(table: pd.DataFrame, candidates: list[Any], y: Ints, notes: list[str]) -> list[Any]:
    """The columns to leave out: those named like a label that, in every row, decide `y` or follow from it.

    A column of words that decides it under another name may be a true feature, so it only gets a note.
    """
    found, texts, classes = [], set(text_columns(table)), int(y.max()) + 1
    for column in candidates if len(candidates) > 1 else ():
        if not ((named := _LABEL_NAME.search(str(column).strip())) or column in texts):
            continue
        codes, values = pd.factorize(table[column], use_na_sentinel=False)
        if not 1 < len(values) <= len(y) / _ROWS_EACH:
            continue
        pairs = len(pd.unique(codes * classes + y))
        if named and pairs in (len(values), len(np.unique(y))):
            found.append(column)
            notes.append(f"{place(table, column=column)} is left out: it is another label, and agrees in every row.")
        elif pairs == len(values):
            notes.append(
                f"{place(table, column=column)} gives the label away in every row, so no label will look wrong. "
                "If it is another label and no feature, ignore it."
            )
    return found if len(found) < len(candidates) else []
