"""Sentences on the circumstances of a network run: its traffic, and what was cut or left out."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.store.result import Result
from netanom.report.network import series
from netanom.report.network.series import UNNOTICED, floods, measure
from netanom.report.words import exact_percent, joined, percent, word

_SPENT = 0.95
"""A scheme that sends less of its budget is not as heavy as its volume says."""


def conditions(result: Result) -> str:
    """What the rates are means of, and on which traffic: a reader must not take synthetic for measured."""
    summary, scenario = result.summary, result.record["scenario"]
    counts = {"target": summary["n"].max(), "repeat": result["flows"]["repeat"].nunique()}
    over = joined(counted(count, noun) for noun, count in counts.items() if count > 1 or noun == "target")
    sources = ["measured" if source == "replay" else source for source in np.ravel(scenario["traffic"]["source"])]
    networks = np.ravel(scenario["network"].get("topology") or scenario["network"]["routing"])
    names = ["a network given from Python" if name.startswith("<") else Path(name).name for name in networks]
    text = f"These rates come from {over}, with {' or '.join(sources)} traffic on {listing(dict.fromkeys(names))}."
    if counts["target"] > 1 and measure(summary) == UNNOTICED:
        text += " Unnoticed rates are geometric means over the targets."
    if rate := scenario.get("evaluation", {}).get("alarm_rate"):
        rates = " or ".join(map(exact_percent, np.ravel(rate)))
        text += f" Each model's threshold is set to flag {rates} of its test week's clean bins."
    if (clean := np.ravel(scenario["attack"].get("clean_weeks", 0))).any():
        text += f" The chaff starts after {' or '.join(counted(count, 'clean week') for count in clean)}, in week 1."
    if scenario["attack"].get("quiet") is True:
        text += " The chaff is quiet."
    if series.chaff_goes_on(result):
        text += " The chaff goes on in the test week, so alarm rates under chaff count bins that carry it."
    return text


def caveats(result: Result) -> Iterator[str]:
    """Where the run did not do quite what its scenario says."""
    flows = result["flows"]
    if "left_out" in result:
        for reason, rows in result["left_out"].groupby("reason", sort=False):
            yield f"A target is left out of the means where {reason}: {listing(rows['flow'].unique(), 3)}."
    yield from _unspent(result)
    yield from _capacity(result)
    if flows["model_kept"].any():
        yield (
            f"In {percent(flows['model_kept'].mean())} of the weeks, over all targets, too few bins were left to train "
            "on, so the old model stayed."
        )


def _unspent(result: Result) -> Iterator[str]:
    """Schemes that hold back of their own accord, not for want of capacity or to stay quiet."""
    flows = result["flows"]
    quiet = flows["quiet"].map(word) == "true" if "quiet" in flows else result.record["scenario"]["attack"].get("quiet")
    flows = flows[~(quiet | (flows.get("chaff_cut", 0 * flows["volume"]) > 0))] if quiet is not None else flows
    sent = flows.groupby("scheme", sort=False)[["chaff_mbps", "budget_mbps"]].sum()
    for scheme, share in (sent["chaff_mbps"] / sent["budget_mbps"]).loc[lambda share: share < _SPENT].items():
        yield f"Over all its settings, {scheme} sends only {percent(share)} of the chaff that its volumes allow."


def _capacity(result: Result) -> Iterator[str]:
    flows, summary = result["flows"], result.summary
    cut = flows["chaff_cut"] > 0 if "chaff_cut" in flows else pd.Series(False, flows.index)
    enforced = flows["capacity"] == "enforce" if "capacity" in flows else cut.any()

    def targets(rows: pd.DataFrame) -> str:
        return f"on {rows['flow'].nunique():,} of {counted(flows['flow'].nunique(), 'target')}"

    if cut.any():
        worst = summary.loc[summary["chaff_cut"].idxmax()]
        yield (
            f"Full links cut the chaff {targets(flows[cut])}, from a volume of {percent(flows['volume'][cut].min())} "
            f"on. The largest cut is {percent(worst['chaff_cut'])}, to {percent(worst['volume'])} chaff from "
            f"{worst['scheme']}."
        )
    if len(over := flows[(flows["over_capacity"] > 0) & ~np.asarray(enforced)]):
        yield (
            f"Chaff takes a link past its capacity {targets(over)}, in {percent(over['over_capacity'].max())} of bins "
            f"at worst, and none of it is dropped. The least volume that does so is {percent(over['volume'].min())}."
        )
    for part in series.by_measure(result) if "flood_cut" in summary else ():
        worst = part.summary.loc[[part.summary["flood_cut"].fillna(0).idxmax()]]
        if (share := worst["flood_cut"].item()) >= 0.0005:
            what = f"up to {percent(share)} of the"
            yield (
                f"Full links, not the detector, hold back {floods(result, worst)} in {what} bins."
                if measure(worst) == UNNOTICED
                else f"Full links leave no room for {what} {floods(result, worst)}; the FNR leaves those out."
            )
