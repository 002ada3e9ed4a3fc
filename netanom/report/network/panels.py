"""Which settings of a sweep a figure draws as lines, which as panels, and which it holds at one value.

A run may sweep more settings than one figure can show. A *key* is a column that names a setting, such as `scheme`, and
a *panel* is one plot of a figure. To *hold* a key is to draw only the rows that have one of its values.
"""

from collections.abc import Sequence

import pandas as pd

from netanom.report.curves import MAX_LINES
from netanom.report.sweeps import Sweep, groups, matching, varying
from netanom.report.words import describe

_MAX_CROSSED_LINES = 6
"""Lines that differ in several keys have long names, and are harder to tell apart."""

_SUBJECT_KEYS = ("run", "detector")
"""A figure shows every value of these. Any other key may be held at one value."""


def choose_panels(sweep: Sweep, x: str, first: Sequence[str] = ("scheme",)) -> list[tuple[str, Sweep]]:
    """Choose the lines and panels of a figure against `x`.

    Keys get a line for each value, for as long as there are few lines. If the detector does not fit, each gets a panel.
    Any other key that does not fit is held at the value at which chaff harms that detector most.

    Args:
        sweep: The rows to choose from.
        x: The key on the horizontal axis.
        first: The keys that have first claim to lines.

    Returns:
        The title and the rows of each panel.
    """
    left_over = _keys_without_lines(sweep, x, first)
    # Of the keys that got no lines, the run and the detector get panels, and the others are held.
    subjects = [key for key in _SUBJECT_KEYS if key in sweep.keys]
    held = [key for key in left_over if key not in subjects]
    kept = pd.Series(True, sweep.rows.index)
    if held:
        kept[:] = False
        for worst in sweep.worst_settings(subjects):
            kept |= matching(sweep.rows, {key: worst[key] for key in (*subjects, *held)})

    parts = []
    for _, rows in groups(sweep.rows, [key for key in left_over if key in subjects]):
        part = Sweep(rows, sweep.keys).where(kept[rows.index])
        parts.append((shared_values(part, x), part))
    return parts


def _keys_without_lines(sweep: Sweep, x: str, first: Sequence[str]) -> list[str]:
    """The keys whose values would make too many lines in one panel. The arguments are those of `choose_panels`."""
    left_over = []
    line_count = 1
    candidates = [key for key in sweep.varying_keys() if key != x]
    # False sorts first. So the keys get lines in this order: `run`, those in `first`, the rest, and the detector.
    for key in sorted(candidates, key=lambda key: (key != "run", key not in first, key == "detector")):
        value_count = sweep.rows[key].nunique(dropna=False)
        limit = MAX_LINES if line_count == 1 else _MAX_CROSSED_LINES
        if line_count * value_count <= limit:
            line_count *= value_count
        else:
            left_over.append(key)
    return left_over


def shared_values(sweep: Sweep, x: str = "") -> str:
    """The values that all lines of a panel share. The caption gives the size of the DoS."""
    omitted = {x, "run", "size", "volume" if sweep.grows else "growth"}
    if not sweep.has_chaff:
        omitted |= {"scheme", "volume"}
    shared = [key for key in sweep.keys if key not in omitted and not varying(sweep.rows, [key])]
    return describe(sweep.rows.iloc[0][shared].to_dict())


def held_note(sweep: Sweep, parts: list[tuple[str, Sweep]]) -> str:
    """The sentence of a caption that says if the panels leave out some settings."""
    if sum(len(part.rows) for _, part in parts) == len(sweep.rows):
        return ""
    return " Keys with too many values to draw are held where chaff harms each detector most."
