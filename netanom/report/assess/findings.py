"""An assessment in plain sentences, the answer first, and its ranking with a row for each detector."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.glossary import entries
from netanom.report.words import exact_percent, joined, mbps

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
        sentences += [_difference(result, *sorted([first, rival], key=names.index)), _detector(result, rival)]
    sentences += [_detector(result, name) for name in told if name not in (first, rival)]
    return [*sentences, *_order(result), caption(result)]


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
        later = {"no_chaff_then": _digits(own["baseline_unnoticed_mbps"].iloc[-1])} if len(own) > 2 else {}
        rows.append({"detector": detector, **cells, **later})
    return pd.DataFrame(rows)


def _column(weeks: int) -> str:
    return f"after_{counted(weeks, 'week').replace(' ', '_')}" if weeks else "no_chaff"


def _with_interval(row: pd.Series) -> str:
    ends = (f"{end:,.0f}" if end >= 10 else _digits(end) for end in row[["low", "high"]])
    return _digits(row[RATE]) + ("" if pd.isna(row["low"]) else f" ({' to '.join(ends)})")


def _digits(rate: float) -> str:
    return mbps(rate).removesuffix(" Mbit/s")


def after(weeks: int) -> str:
    return f"after {counted(weeks, 'week')} of chaff" if weeks else "without chaff"


def _rate(result: Result, rate: float) -> str:
    """Near the most that the attacker may send, a larger flood may pass as well."""
    return f"at least {mbps(rate)}" if rate > _NEAR_LIMIT * result.record["conditions"]["size_mbps"] else mbps(rate)


def _answer(result: Result) -> str:
    ranking, held = result["ranking"], result.record["conditions"]
    best = ranking[ranking["detector"] == ranking["detector"].iloc[0]]
    count, name = ranking["detector"].nunique(), best["detector"].iloc[0]
    who = name if count == 1 else f"{name}, which ranks first of the {count} detectors under poisoning,"
    rates = joined(f"{_rate(result, row[RATE])} {after(row['weeks'])}" for _, row in best.iterrows())
    if len(best) > 2:
        rates += f" (a later week, in which {mbps(best['baseline_unnoticed_mbps'].iloc[-1])} pass with none)"
    return (
        f"At an alarm rate of {exact_percent(held['alarm_rate'])}, {who} lets creeping floods pass unnoticed: "
        f"{rates}. For scale, the mean link carries {mbps(held['mean_link_load_mbps'])}."
    )


def _detector(result: Result, name: str) -> str:
    clean, *poisoned = (row for _, row in result["ranking"][result["ranking"]["detector"] == name].iterrows())
    parts = [f"Without chaff, {name} lets {_rate(result, clean[RATE])} pass unnoticed."]
    for row in poisoned:
        gain, baseline = row[RATE] / row["baseline_unnoticed_mbps"], mbps(row["baseline_unnoticed_mbps"])
        same = "as much" if row["weeks"] == poisoned[0]["weeks"] else f"that week's {baseline} without it"
        text = f"{after(row['weeks']).capitalize()} it is {_rate(result, row[RATE])}"
        if gain < 1.05:
            parts.append(f"{text}, against {baseline} in that week without it: chaff buys next to nothing.")
        else:
            cost = f"the attacker sends a mean of {mbps(row['chaff_mbps'])} for that"
            parts.append(f"{text}, {gain:.1f} times {same}; {cost}, and gains most by {row['worst_attack']}.")
    worst = max([clean, *poisoned], key=lambda row: row["worst_target_mbps"])
    parts.append(
        f"Most passes {_route(worst['worst_target'])}: {_rate(result, worst['worst_target_mbps'])} "
        f"{after(worst['weeks'])}."
    )
    for row in poisoned:
        if pd.notna(row["guaranteed_mbps"]):
            parts.append(f"Its guaranteed rate {after(row['weeks'])}, of any size, is {mbps(row['guaranteed_mbps'])}.")
    return " ".join(parts)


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
    """The best and the worst detector after each number of weeks, and which ones cannot be told from the best."""
    ranking = result["ranking"]
    if (count := ranking["detector"].nunique()) <= 2:
        return
    for weeks, rows in ranking.groupby("weeks"):
        least, most = rows.loc[rows[RATE].idxmin()], rows.loc[rows[RATE].idxmax()]
        table = result["differences"]
        pairs = table[(table["detector"] == least["detector"]) & (table["weeks"] == weeks)]
        close = list(pairs.loc[~(pairs["high"] < 1), "other"])
        name, others = least["detector"], ["any other"] if len(close) == count - 1 else close
        lead = f"The lead of {name} over {joined(others)} could be chance." if close else ""
        yield (
            f"{after(weeks).capitalize()}, {name} lets least pass, {_rate(result, least[RATE])}, and "
            f"{most['detector']} most, {_rate(result, most[RATE])}. "
        ) + (lead or f"The 95% intervals put {name} ahead of every other.")
