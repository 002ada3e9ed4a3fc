"""Sentences on what a sweep of volumes or sizes shows: the cost of evasion, and the smallest DoS caught."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from netanom.experiment.network.crossings import CAUGHT
from netanom.experiment.store.result import Result
from netanom.report.network import series
from netanom.report.network.phrases import bracket, each_setting
from netanom.report.network.series import floods, means
from netanom.report.rows import where
from netanom.report.words import exact_percent, joined, mbps, percent


def evasion(result: Result, settings: list[tuple[str, pd.DataFrame]]) -> Iterator[str]:
    """On how many targets chaff hides half of the attacks, and the cheapest of them."""
    if "evasion" not in result or result["evasion"]["flow"].nunique() == 1:
        return
    mean = ", as a mean over weeks" if result.summary["week"].nunique() > 1 else ""
    for name, rows in settings:
        keys = [key for key in rows.columns[: list(rows).index("week")] if key not in ("scheme", "volume", "growth")]
        setting = rows.iloc[0][[key for key in keys if key in result["evasion"]]].to_dict()
        flows, tried = where(result["evasion"], setting), np.unique(rows["volume"][rows["volume"] > 0])
        if flows.empty or not len(tried):
            continue
        evaded, missed = (flows[flows["outcome"] == kind] for kind in ("evaded", "missed without chaff"))
        count = len(evaded) + len(missed)
        text = (
            f"With up to {exact_percent(tried[-1])} chaff from any scheme tried, {name} misses half of "
            f"the {floods(result, rows)} on {f'{count:,}' if count else 'none'} of {len(flows):,} targets{mean}"
        )
        text += f"; on {len(missed):,} it does so without any." if len(missed) else "."
        if len(evaded):
            weakest = evaded.loc[evaded["volume"].idxmin()]
            cost = bracket(weakest["volume_tried"], tried, exact_percent)
            sent = where(result["flows"], {**setting, **weakest[["flow", "scheme"]], "volume": weakest["volume_tried"]})
            text += (
                f" The cheapest to poison, {weakest['flow']}, takes {cost} chaff from {weakest['scheme']} "
                f"({mbps(sent['chaff_mbps'].mean())} is enough)."
            )
        if "size" in setting:
            others = where(result["evasion"], {key: value for key, value in setting.items() if key != "size"})
            smallest = where(result.summary, {"size_mbps": result.summary["size_mbps"].min()}).iloc[0]
            small = where(others, {"size": smallest["size"]})
            if (lost := int((small["outcome"] != "holds").sum())) != count:
                text += f" For a DoS of {mbps(smallest['size_mbps'])}, it misses half on {lost:,} of the targets."
        yield text


def smaller_sizes(result: Result, names: list[str]) -> Iterator[str]:
    """The FNR at each size around the smallest that is caught, without chaff and under the worst attack there."""
    summary = result.summary
    if "size" not in summary or summary["size_mbps"].nunique() == 1:
        return
    last = summary["week"].max()
    if frog := series.is_boiling_frog(summary):
        summary = summary[summary["week"] == last]
    when = f" after week {last}" if frog else ", as a mean over weeks" if last > summary["week"].min() else ""
    for name, rows in each_setting(summary):
        if name not in names:
            continue
        clean = rows.groupby("size_mbps")["baseline_fnr"].mean()
        text = f"The smallest DoS tried that {name} catches {percent(CAUGHT)} of the time{when}: "
        text += f"without chaff, {_caught(clean)}"
        attacks = means(series.with_chaff(rows), ["size_mbps", "scheme", "volume"], ["fnr"])
        if len(attacks):
            text += f"; under the worst attack at each size, {_caught(attacks.groupby('size_mbps')['fnr'].max())}"
        if clean.notna().all():
            yield text + "."


def _caught(fnr: pd.Series) -> str:
    """`fnr` is indexed by rising size."""
    caught = (1 - fnr >= CAUGHT).to_numpy()
    first = int(caught.argmax()) if caught.any() else len(fnr)
    missed = joined(
        f"{percent(rate)} at {mbps(size)}" for size, rate in fnr.iloc[max(0, first - 1) : first + 1].items()
    )
    return f"{mbps(fnr.index[first]) if caught.any() else 'none'} (it misses {missed})"
