"""The parts that a network run's sentences are made of."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from netanom.report.network import series
from netanom.report.network.series import UNNOTICED, means, named
from netanom.report.rows import groups
from netanom.report.words import mbps, percent


def each_setting(summary: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The name and rows of each detector, or of each of its settings where other keys than the attack's are swept."""
    found = []
    for values, rows in groups(summary, series.settings(summary)):
        if rows["scheme"].nunique() < summary["scheme"].nunique():  # A swept key that only some schemes take.
            values["against"] = " or ".join(rows["scheme"].unique())
        detector, rest = values.pop("detector"), named(values)
        found.append((f"{detector} ({rest})" if rest else detector, rows))
    return found


def outcome(row: pd.Series, attacks: str = "") -> str:
    """What a detector does, as the predicate of a sentence."""
    if pd.isna(row.get(UNNOTICED)):
        text = f"misses {percent(row['fnr'])} of {attacks or 'those attacks'}"
    else:
        among = f" in {attacks}" if attacks else ""
        text = f"lets {mbps(row[UNNOTICED])} pass unnoticed{among}"
    return f"{text}, at an alarm rate of {percent(row['alarm_rate'])}"


def chaff(row: pd.Series) -> str:
    """One Week-Long attack, or one week of a Boiling Frog."""
    return f"{named(row[['volume', 'chaff_mbps']].to_dict())} from {row['scheme']}"


def attack_means(rows: pd.DataFrame) -> pd.DataFrame:
    """One setting's worst scheme at each volume, as means over weeks, by rising volume."""
    worst = series.with_chaff(series.worst_schemes(rows))
    metrics = [*series.rates(rows), "chaff_mbps", "guaranteed_mbps"]
    return means(worst, ["volume", "scheme"], metrics).sort_values("volume", ignore_index=True)


def bracket(first: float, tried: np.ndarray, spell: Callable[[float], str]) -> str:
    """Where a level is crossed, given the first value tried that reaches it. Nothing is known between two."""
    below = tried[tried < first]
    return f"between {spell(below[-1])} and {spell(first)}" if len(below) else f"at most {spell(first)}"
