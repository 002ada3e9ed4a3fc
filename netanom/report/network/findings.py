"""What a network run found, in sentences."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from netanom.core.arrays import Floats
from netanom.core.errors import listing
from netanom.core.units import WEEK_SECONDS, parse_duration
from netanom.core.words import counted
from netanom.experiment.network.crossings import CAUGHT, EVADED
from netanom.experiment.store.result import Result
from netanom.report.contents import joined
from netanom.report.network import series
from netanom.report.network.series import exact_percent, facets, groups, main_size, named, percent, where

FAILING_FNR, FAILING_FPR = 0.25, 0.1
"""Past either without any chaff, a detector is said to fail by itself."""

_SPENT = 0.95
"""A scheme that spends less of its budget is not as heavy as its volume says."""
_SETTINGS = 8


def findings(result: Result) -> list[str]:
    """Detectors that fail without any attack come first."""
    summary = main_size(result.summary)
    settings = _each_detector(summary, summary)
    failing = [(name, rows) for name, rows in settings if _fails(rows).any()]
    sentences = [_failure(name, rows) for name, rows in failing[:_SETTINGS]]
    if len(failing) > _SETTINGS:
        sentences.append(f"The same holds for {counted(len(failing) - _SETTINGS, 'more setting')}.")
    for name, rows in settings[:_SETTINGS]:
        attack = _boiling_frog(rows) if series.is_boiling_frog(rows) else _week_long(rows)
        sentences.append(" ".join([_baseline(name, rows), *attack]))
    if len(settings) > _SETTINGS:
        sentences.append(f"The summary has {counted(len(settings) - _SETTINGS, 'more setting')}.")
    return [*sentences, *_link_failures(result), *_evasion(result), *_floors(result), _basis(result), *_caveats(result)]


def _fails(rows: pd.DataFrame) -> pd.Series:
    weeks = rows.groupby("week")[["baseline_fnr", "baseline_fpr"]].mean()
    return (weeks["baseline_fnr"] > FAILING_FNR) | (weeks["baseline_fpr"] > FAILING_FPR)


def _failure(name: str, rows: pd.DataFrame) -> str:
    failing = _fails(rows)
    worst = rows.groupby("week")[["baseline_fnr", "baseline_fpr"]].mean().max()
    bound, faults = "up to " if failing.sum() > 1 else "", []
    if worst["baseline_fnr"] > FAILING_FNR:
        faults.append(f"misses {bound}{percent(worst['baseline_fnr'])} of DoS attacks")
    if worst["baseline_fpr"] > FAILING_FPR:
        faults.append(f"flags {bound}{percent(worst['baseline_fpr'])} of normal bins")
    when = f" in {failing.sum()} of {len(failing)} weeks" if len(failing) > 1 else ""
    return f"{name} fails without any attack{when}: it {' and '.join(faults)}."


def _baseline(name: str, rows: pd.DataFrame) -> str:
    clean = series.without_chaff(rows)[[*series.rates(rows), "size_mbps"]].mean()
    if clean.isna().any():
        return f"Without chaff, every cell of {name} failed."
    text = (
        f"Without chaff, {name} misses {percent(clean['fnr'])} of DoS attacks of {clean['size_mbps']:.4g} Mbit/s, "
        f"and flags {percent(clean['alarm_rate'])} of all bins."
    )
    if "stretch_alarm_rate" in clean:
        text += f" With no DoS in them, {percent(clean['stretch_alarm_rate'])} of stretches that long hold an alarm."
    return text


def _week_long(rows: pd.DataFrame) -> Iterator[str]:
    means = rows[rows["volume"] > 0].groupby(["scheme", "volume"])[["fnr", "alarm_rate"]].mean()
    if means.empty:
        return
    (scheme, volume), worst = means["fnr"].idxmax(), means.loc[means["fnr"].idxmax()]
    attack = f"{exact_percent(volume)} chaff from {scheme}"
    lead = f"Under the worst attack tried, {attack}," if len(means) > 1 else f"Under {attack},"
    yield f"{lead} it misses {percent(worst['fnr'])}, at an alarm rate of {percent(worst['alarm_rate'])}."
    volumes = np.unique(means.index.get_level_values("volume"))
    if len(volumes) > 1 and worst["fnr"] >= EVADED > rows["baseline_fnr"].mean():
        evading = means.loc[means["fnr"] >= EVADED, "fnr"].sort_values(ascending=False)
        scheme, least = min(evading.index, key=lambda attack: attack[1])
        yield f"Hiding half of the attacks takes {_bracket(least, volumes, exact_percent)} chaff from {scheme}."


def _bracket(first: float, tried: Floats, spell: Callable[[float], str]) -> str:
    """Where a level is crossed, given the first value tried that reaches it. Nothing is known between two."""
    if np.isinf(first):
        return f"over {spell(tried[-1])}"
    return (
        f"between {spell(tried[tried < first][-1])} and {spell(first)}"
        if first > tried[0]
        else f"at most {spell(first)}"
    )


def _boiling_frog(rows: pd.DataFrame) -> Iterator[str]:
    """At each of a few growth rates, the scheme that ends worst."""
    several = rows["scheme"].nunique() > 1
    attacks = list(groups(rows[rows["growth"] > 1], ["growth"]))
    for growth, schemes in series.thinned(attacks, 4) if attacks else ():
        last = schemes.sort_values(["week", "fnr"]).iloc[-1]
        evaded = where(schemes, {"scheme": last["scheme"]}).query(f"fnr >= {EVADED}")["week"]
        scheme = f" and the worst scheme, {last['scheme']}," if several else ""
        half = f", and first misses half in week {evaded.min()}" if evaded.min() < last["week"] else ""
        yield (
            f"With {named(growth)}{scheme} it misses {percent(last['fnr'])} in week {last['week']} "
            f"(alarm rate {percent(last['alarm_rate'])}){half}."
        )


def _link_failures(result: Result) -> Iterator[str]:
    """Each failure beside the weeks that none touches. The row of a week holds the alarms of the next."""
    summary = series.without_chaff(main_size(result.summary))
    events = np.ravel(result.record["scenario"]["network"].get("events", []))
    spans = [_weeks_down(event, summary["week"].min(), summary["week"].max()) for event in events]
    touched = {week - back for span in spans for week in span for back in (0, 1)}
    for event, (week, *_) in zip(events[:3], spans, strict=False):
        for name, rows in _each_detector(summary, summary)[:_SETTINGS]:
            weeks = rows.groupby("week")[["fnr", "alarm_rate"]].mean()
            usual = weeks[~weeks.index.isin(touched)].mean().dropna()
            shares = []
            for row, metric, text in (
                (week - 1, "alarm_rate", "flags {} of that week's bins"),
                (week, "fnr", "misses {} of DoS attacks once trained on that week"),
            ):
                if row in weeks.index:
                    beside = f" ({percent(usual[metric])} with all links up)" if len(usual) else ""
                    shares.append(text.format(percent(weeks.loc[row, metric])) + beside)
            if shares:
                link = " and ".join(map(str, event["down"]))
                yield f"The link between {link} fails in week {week}: {name} {', and '.join(shares)}."


def _weeks_down(event: dict[str, Any], first: int, last: int) -> range:
    start = parse_duration(event["at"]) / WEEK_SECONDS
    stop = start + parse_duration(event["duration"]) / WEEK_SECONDS if event.get("duration") else last + 2
    return range(first + int(start), first + math.ceil(stop))


def _each_detector(table: pd.DataFrame, summary: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each detector, and of each setting that does not belong to the attack, by name."""
    settings = []
    for values, rows in groups(table, list(dict.fromkeys(["detector", *facets(summary)]))):
        schemes = where(summary, values)["scheme"].unique()
        if len(schemes) < summary["scheme"].nunique():  # A swept key that only some schemes take.
            values["against"] = " or ".join(schemes)
        detector, rest = values.pop("detector"), named(values)
        settings.append((f"{detector} ({rest})" if rest else detector, rows))
    return settings


def _evasion(result: Result) -> Iterator[str]:
    if "evasion" not in result or result["evasion"]["flow"].nunique() == 1:
        return
    volumes = np.unique(result.summary.loc[result.summary["volume"] > 0, "volume"])
    for name, flows in _each_detector(series.main_costs(result), result.summary)[:_SETTINGS]:
        evaded, missed = (flows[flows["outcome"] == outcome] for outcome in ("evaded", "missed without chaff"))
        text = f"With up to {exact_percent(volumes[-1])} chaff, {name} misses half of the attacks on "
        text += f"{count:,}" if (count := len(evaded) + len(missed)) else "none"
        text += f" of {len(flows):,} flows"
        text += f"; on {len(missed):,} it does so without any." if len(missed) else "."
        if len(evaded):
            weakest = evaded.loc[evaded["volume"].idxmin()]
            cost = _bracket(weakest["volume_tried"], volumes, exact_percent)
            text += f" The cheapest to poison, {weakest['flow']}, takes {cost}."
        yield text


def _floors(result: Result) -> Iterator[str]:
    if "floor" not in result:
        return
    for name, rows in _each_detector(result["floor"], result.summary)[:_SETTINGS]:
        clean, worst = (
            _bracket(rows[column].max(), np.unique(result.summary["size_mbps"]), "{:.4g}".format)
            for column in ("baseline_size_tried_mbps", "size_tried_mbps")
        )
        poisoned = f" without chaff, and {worst} Mbit/s under the worst attack tried" if worst != clean else ""
        yield f"The smallest DoS that {name} catches {percent(CAUGHT)} of the time is {clean} Mbit/s{poisoned}."


def _basis(result: Result) -> str:
    """What the rates are means of, and on which traffic: a reader must not take synthetic for measured."""
    summary, scenario = result.summary, result.record["scenario"]
    counts = {"target flow": summary["n"].max(), "repeat": result["flows"]["repeat"].nunique()}
    if not series.is_boiling_frog(summary):
        counts["week"] = summary["week"].nunique()
    over = joined(counted(count, noun) for noun, count in counts.items() if count > 1 or noun == "target flow")
    sources = ["measured" if source == "replay" else source for source in np.ravel(scenario["traffic"]["source"])]
    networks = np.ravel(scenario["network"].get("topology") or scenario["network"]["routing"])
    names = ["a network given from Python" if name.startswith("<") else Path(name).name for name in networks]
    return f"These rates come from {over}, with {' or '.join(sources)} traffic on {listing(dict.fromkeys(names))}."


def _caveats(result: Result) -> Iterator[str]:
    flows = result["flows"]
    if "left_out" in result:
        for reason, rows in result["left_out"].groupby("reason", sort=False):
            names = rows["flow"].unique()
            yield f"A flow is left out of the means where {reason}: {listing(names, 3)}."
    sent = flows.groupby("scheme", sort=False)[["chaff_mbps", "budget_mbps"]].sum()
    for scheme, share in (sent["chaff_mbps"] / sent["budget_mbps"]).loc[lambda share: share < _SPENT].items():
        yield f"{scheme} sends only {percent(share)} of the chaff that its volumes allow."
    if len(over := flows[flows["over_capacity"] > 0]):
        yield (
            f"Chaff takes a link past its capacity on {over['flow'].nunique():,} of {flows['flow'].nunique():,} flows, "
            f"in up to {percent(over['over_capacity'].max())} of bins, and none of it is dropped. The least volume "
            f"that does so is {percent(over['volume'].min())}."
        )
    if flows["model_kept"].any():
        yield (
            f"In {percent(flows['model_kept'].mean())} of the weeks, over all flows, too few bins were left to train "
            "on, so the old model stayed."
        )
