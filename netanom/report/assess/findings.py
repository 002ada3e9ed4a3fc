"""An assessment in plain sentences, the answer first, and its ranking with a row for each detector."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.glossary import entries
from netanom.report.words import exact_percent, joined
from netanom.report.words import mbps as exact_mbps

RATE = "unnoticed_mbps"

_NEAR_LIMIT = 0.9
_ALL_TOLD = 3
"""With more detectors than this, built-in ones are told in full only if they are named first or rank first."""


def findings(result: Result) -> list[str]:
    """How large a flood passes, onto whom, what chaff buys and costs, and which detector would cut it."""
    ranking, (first, rival) = result["ranking"], compared(result)
    names = list(ranking["detector"].unique())
    told = [name for name in names if len(names) <= _ALL_TOLD or name.casefold() not in entries()["detector"]]
    sentences = [_answer(result), _detector(result, first)]
    if rival != first:
        sentences += [_detector(result, rival), _difference(result, *sorted([first, rival], key=names.index))]
    sentences += [_detector(result, name) for name in told if name not in (first, rival)]
    return [*sentences, *filter(None, [" ".join(_order(result))]), caption(result)]


def compared(result: Result) -> tuple[str, str]:
    """The detector that was named first, and the best of the others; the same one twice if it is alone."""
    names = list(result["ranking"]["detector"].unique())
    asked = str(np.ravel(result.record["scenario"]["detector"]["name"])[0])
    first = next((name for name in names if name == asked or asked.startswith(f"<{name} ")), names[0])
    return first, next((name for name in names if name != first), first)


def caption(result: Result) -> str:
    """The conditions of every rate."""
    held, network = result.record["conditions"], result.record["scenario"]["network"]
    where = str(network.get("topology") or network["routing"])
    where = "a network given from Python" if where.startswith("<") else Path(where).name
    return (
        f"Rates are in Mbit/s, for creeping floods that last {held['duration_hours']:g} hours, with every detector set "
        f"to an alarm rate of {exact_percent(held['alarm_rate'])}. Each target counts with the worst of "
        f"{counted(len(held['attacks']), 'attack')} with {exact_percent(held['volume'])} chaff, after "
        f"{counted(held['clean_weeks'], 'clean week')}. They are geometric means over "
        f"{counted(held['targets'], 'target')} and {counted(held['spans'], 'span')} of {held['traffic']} on {where}, "
        f"with 95% intervals. The attacker may send at most {mbps(held['size_mbps'])}."
    )


def digest(result: Result) -> pd.DataFrame:
    """A row for each detector, the best first: its unnoticed rate and interval after each number of poisoned weeks."""
    rows = []
    for detector, own in result["ranking"].groupby("detector", sort=False):
        cells = {_column(row["weeks"]): _with_interval(row) for _, row in own.iterrows()}
        later = {"same_week_no_chaff": _digits(own["baseline_unnoticed_mbps"].iloc[-1])} if len(own) > 2 else {}
        rows.append({"detector": detector, **cells, **later})
    return pd.DataFrame(rows)


def _column(weeks: int) -> str:
    return f"after_{counted(weeks, 'week').replace(' ', '_')}" if weeks else "no_chaff"


def _with_interval(row: pd.Series) -> str:
    ends = map(_digits, row[["low", "high"]])
    return _digits(row[RATE]) + ("" if pd.isna(row["low"]) else f" ({' to '.join(ends)})")


def _digits(rate: float) -> str:
    return mbps(rate).removesuffix(" Mbit/s")


def mbps(rate: float) -> str:
    """With three digits, as weeks and targets differ by far more."""
    return exact_mbps(float(f"{rate:.3g}"))


def after(weeks: int) -> str:
    return f"after {counted(weeks, 'week')} of chaff" if weeks else "without chaff"


def _rate(result: Result, rate: float) -> str:
    """Near the most that the attacker may send, a larger flood may pass as well."""
    return f"at least {mbps(rate)}" if rate > _NEAR_LIMIT * result.record["conditions"]["size_mbps"] else mbps(rate)


def _answer(result: Result) -> str:
    """What passes the detector that was named first, and the best one, in the last test week."""
    ranking, held = result["ranking"], result.record["conditions"]
    best, count, parts = ranking["detector"].iloc[0], ranking["detector"].nunique(), []
    for name in dict.fromkeys([compared(result)[0], best]):
        last = ranking[ranking["detector"] == name].iloc[-1]
        clean = _rate(result, last["baseline_unnoticed_mbps"])
        rank = f", which ranks first of the {count} under poisoning," if name == best and count > 1 else ""
        parts.append(
            f"{name}{rank} lets {clean} pass without chaff, and {_rate(result, last[RATE])} "
            f"{after(last['weeks'])}. Its weakest target then lets "
            f"{_rate(result, last['worst_target_mbps'])} pass, {_route(last['worst_target'])}."
        )
    return (
        f"Creeping floods pass unnoticed at an alarm rate of {exact_percent(held['alarm_rate'])}, on links that carry "
        f"a mean of {mbps(held['mean_link_load_mbps'])}: {' '.join(parts)}"
    )


def _detector(result: Result, name: str) -> str:
    """What chaff buys and costs, each time against the same week without it."""
    ranking, parts = result["ranking"], []
    for _, row in ranking[(ranking["detector"] == name) & (ranking["weeks"] > 0)].iterrows():
        weeks, baseline = f"{counted(row['weeks'], 'week')} of chaff", row["baseline_unnoticed_mbps"]
        cost = f" ({mbps(row['chaff_mbps'])}, best as {row['worst_attack']})" if row["chaff_mbps"] else ""
        bound = row["guaranteed_mbps"]
        sure = "" if pd.isna(bound) else f", with a guaranteed rate of {mbps(bound)} as a mean over targets"
        before, reached = mbps(baseline), _rate(result, row[RATE])
        effect = "did not raise the flood from" if reached == before else f"can take the flood from {before} to"
        parts.append(f"{weeks}{cost} {effect} {reached}{sure}")
    return f"Against {name}, {'; in a later week, '.join(parts)}."


def _route(target: str) -> str:
    origin, _, victim = target.partition(">")
    origin, victim = ("all other nodes" if node == "all" else node for node in (origin, victim))
    return f"from {origin} onto {'itself' if victim == origin else victim}"


def _difference(result: Result, better: str, other: str) -> str:
    """One detector in place of another, on the same weeks and targets."""
    table, parts = result["differences"], []
    rows = table[(table["detector"] == better) & (table["other"] == other)]
    for _, row in rows.iterrows():
        share = (
            f"cut the flood by {1 - row['ratio']:.0%}"
            if row["ratio"] < 1
            else f"let {row['ratio'] - 1:.0%} more through"
        )
        interval = "" if pd.isna(row["low"]) else f"; 95% interval {row['low']:.2f} to {row['high']:.2f}"
        parts.append(f"{share} {after(row['weeks'])} (ratio {row['ratio']:.2f}{interval})")
    if not parts:
        return f"{better} and {other} have no target in common."
    unsure = rows[~((rows["high"] < 1) | (rows["low"] > 1))]
    text = f"In place of {other}, {better} would {joined(parts)}."
    if len(unsure):
        when = "All of that" if len(unsure) == len(rows) else f"The difference {joined(map(after, unsure['weeks']))}"
        text += f" {when} could be chance on so few weeks and targets."
    return text


def _order(result: Result) -> Iterator[str]:
    """The best detector after each number of weeks, and how many cannot be told from the best."""
    ranking = result["ranking"]
    if (count := ranking["detector"].nunique()) <= 2:
        return
    for weeks, rows in ranking.groupby("weeks"):
        least = rows.loc[rows[RATE].idxmin()]
        table = result["differences"]
        pairs = table[(table["detector"] == least["detector"]) & (table["weeks"] == weeks)]
        close = list(pairs.loc[~(pairs["high"] < 1), "other"])
        rate = _rate(result, least[RATE])
        lead = (
            f"its lead over {len(close)} of the {count - 1} others could be chance" if close else "ahead of all at 95%"
        )
        yield f"{after(weeks).capitalize()}, {least['detector']} lets least pass, {rate} ({lead})."
