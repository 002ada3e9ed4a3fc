"""How numbers, columns and settings are written. Sentences, tables and figures all use these, so their digits agree.

A *share* is a fraction of 1, and is shown as a percentage. A *key* is a column that the scenario sets, so its value is
written exactly, while a measured result is rounded. A *setting* is a value for each of several keys.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

_AXIS_LABELS = {
    "alarm_rate": "Alarm rate",
    "angle_deg": "Angle to the normal subspace (degrees)",
    "auc": "Area under the ROC curve",
    "chaff_mbps": "Chaff (Mbit/s)",
    "chaff_rejected": "Share of chaff in flagged bins",
    "fnr": "False negative rate",
    "fpr": "False positive rate",
    "growth": "Weekly growth of the chaff",
    "guaranteed_mbps": "Guaranteed rate (Mbit/s)",
    "size_mbps": "DoS size (Mbit/s)",
    "test_accuracy_before": "Test accuracy with no defence",
    "test_loss_before": "Test loss with no defence",
    "unnoticed_mbps": "Unnoticed rate (Mbit/s)",
    "volume": "Volume of chaff",
    "volume_of": "What the volume is a share of",
    "week": "Training week",
    "weeks": "Weeks of poisoning",
}

# The name of a column of shares: any prefixes, a stem, and any suffix, as in "baseline_fnr_low".
_SHARE_COLUMN = re.compile(
    r"(baseline_|highest_|stretch_|test_|worst_|estimated_|true_|undecided_|evaluation_)*"
    r"(fnr|fpr|alarm_rate|volume|rate|accuracy|recall|precision|fp|fn|misjudged|random"
    r"|chaff_rejected|chaff_cut|flood_cut|over_capacity|model_kept|link_down)(_.+)?"
)

SHARE_KEYS = ("volume", "rate", "alarm_rate", "evaluation_alarm_rate")
"""The keys that are shown as percentages. A plug-in's key may look like a share and be none, as `random_state` does."""

_NAME_COLUMNS = ("run", "detector", "other", "scheme", "shape", "dataset", "model", "attack", "defence", "flow")
"""Columns whose values need no word in front of them to be understood."""

_FILE_OF_CLASS = re.compile(r"^(loud |quiet |).+:(?=\w+( \(.+\))?$)")
"""Matches "quiet mine.py:" in "quiet mine.py:Comb (period 4)", and captures the word before the file, if there is one.

An assessment puts "loud" or "quiet" before the name of a scheme, and settings after that of a scheme or a detector.
"""


def axis_label(column: str) -> str:
    """The axis label of a column. A column that is not listed here is labelled with its own name.

    >>> axis_label("fnr"), axis_label("clean_weeks")
    ('False negative rate', 'Clean weeks')
    """
    return _AXIS_LABELS.get(column, column.replace("_", " ").capitalize())


def is_share(column: str) -> bool:
    """Whether a metric holds fractions of 1, which are shown as percentages."""
    return _SHARE_COLUMN.fullmatch(column) is not None


def percent(share: float) -> str:
    """A measured share, to a tenth of a percent. Rounding never turns "a few" into none or "most" into all.

    >>> percent(0.4951), percent(0.18), percent(0.0002), percent(0.9996), percent(1)
    ('49.5%', '18.0%', '<0.1%', '>99.9%', '100.0%')
    """
    rounding_error = 1e-9
    if rounding_error < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - rounding_error:
        return ">99.9%"
    return f"{share:,.1%}"


def exact_percent(share: float) -> str:
    """A share that the scenario sets, with no trailing zeros.

    >>> exact_percent(0.125), exact_percent(0.5)
    ('12.5%', '50%')
    """
    four_digits = float(f"{100 * share:.4g}")
    return f"{four_digits:,.10g}%"


def rounded(value: float) -> str:
    """A number with three significant digits, or as a whole number from 100 on.

    >>> rounded(2308.7), rounded(48.02), rounded(1), rounded(0.01234)
    ('2,309', '48.0', '1.00', '0.0123')
    """
    if abs(value) >= 99.95 or value == 0:
        return f"{value:,.0f}"
    return f"{value:#.3g}"


def mbps(rate: float) -> str:
    """A rate of traffic with its unit."""
    return f"{rounded(rate)} Mbit/s"


def measured_text(column: str, value: Any) -> str:
    """A result as a table shows it."""
    if not isinstance(value, float) or math.isnan(value):
        return key_text(column, value)
    if math.isinf(value):
        return "∞"
    if is_share(column):
        return percent(value)
    if abs(value) < 1 and not column.endswith("_mbps"):
        return f"{value:.3f}"
    return rounded(value)


def key_text(column: str, value: Any) -> str:
    """The value of a scenario key as a table shows it: with all its digits, and empty where it does not apply."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str):
        return value
    if column == "size_mbps":
        return rounded(value)
    if column in SHARE_KEYS:
        return exact_percent(value)
    return f"{value:.10g}"


def describe(setting: Mapping[Any, Any]) -> str:
    """A setting in words, from the values of its keys.

    >>> describe({"detector": "pca", "volume": 0.18, "components": 3.0, "duty": None})
    'pca, 18% chaff, components 3'
    """
    phrases = [_phrase(key, value) for key, value in setting.items() if pd.notna(value)]
    return ", ".join(phrases)


def _phrase(key: str, value: Any) -> str:
    """One key's value in words, such as "18% chaff" or "components 3"."""
    text = key_text(key, value)
    if key == "volume":
        return f"{text} chaff" if value else "no chaff"
    if key == "size_mbps":
        return f"DoS of {mbps(value)}"
    if key == "defence" and value == "none":
        return "no defence"
    if key == "attack" and value == "none":
        return "no poison"
    if key in _NAME_COLUMNS:
        return text
    return f"{key.replace('_', ' ')} {text}"


def joined(words: Iterable[str]) -> str:
    """Words as a list in a sentence.

    >>> joined("abc")
    'a, b and c'
    """
    *others, last = words
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


def class_names(names: Iterable[Any]) -> dict[str, str]:
    """The class's name for each plug-in among `names`, unless that would give two of them the same name.

    >>> class_names(["pca", "mine.py:Kalman", "old.py:Svm", "new.py:Svm"])
    {'mine.py:Kalman': 'Kalman'}
    >>> class_names(["quiet mine.py:Comb (period 4)"])
    {'quiet mine.py:Comb (period 4)': 'quiet Comb (period 4)'}
    """
    short = {name: _FILE_OF_CLASS.sub(r"\1", name) for name in names if isinstance(name, str)}
    taken = list(short.values())
    return {name: shown for name, shown in short.items() if shown != name and taken.count(shown) == 1}


def with_class_names(table: pd.DataFrame) -> pd.DataFrame:
    """A table with `Kalman` in place of `mine.py:Kalman`, in the columns that name plug-ins."""
    for column in ("detector", "other", "surrogate", "scheme", "attack", "worst_attack", "defence", "classifier"):
        if column in table:
            renamed = table[column].replace(class_names(table[column].unique()))
            table = table.assign(**{column: renamed})
    return table
