"""What a network run found, in sentences that carry their conditions and the digits of the tables."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from netanom.core.errors import listing
from netanom.core.words import counted
from netanom.experiment.network.crossings import CAUGHT, EVADED
from netanom.experiment.store.result import Result
from netanom.report.network import series
from netanom.report.network.digest import digest
from netanom.report.network.series import UNNOTICED, floods, main_size, means, measure, named
from netanom.report.rows import extremes, groups, where
from netanom.report.words import exact_percent, joined, mbps, percent

__all__ = ["conditions", "digest", "findings"]

FAILING_FNR, FAILING_FPR = 0.25, 0.1
"""Past either without any chaff, a detector is said to fail by itself."""

_SPENT = 0.95
"""A scheme that sends less of its budget is not as heavy as its volume says."""
_MOST_SETTINGS = 8


def findings(result: Result) -> list[str]:
    """Detectors that fail without any attack come first."""
    sentences = [sentence for part in series.by_measure(result) for sentence in _findings(part)]
    return [*sentences, conditions(result), *_caveats(result)]


def conditions(result: Result) -> str:
    """What the rates are means of, and on which traffic: a reader must not take synthetic for measured."""
    summary, scenario = result.summary, result.record["scenario"]
    counts = {"target": summary["n"].max(), "repeat": result["flows"]["repeat"].nunique()}
    over = joined(counted(count, noun) for noun, count in counts.items() if count > 1 or noun == "target")
    sources = ["measured" if source == "replay" else source for source in np.ravel(scenario["traffic"]["source"])]
    networks = np.ravel(scenario["network"].get("topology") or scenario["network"]["routing"])
    names = ["a network given from Python" if name.startswith("<") else Path(name).name for name in networks]
    text = f"These rates come from {over}, with {' or '.join(sources)} traffic on {listing(dict.fromkeys(names))}."
    if rate := scenario.get("evaluation", {}).get("alarm_rate"):
        rates = " or ".join(map(exact_percent, np.ravel(rate)))
        text += f" Each model's threshold is set to flag {rates} of its test week's clean bins."
    if (clean := np.ravel(scenario["attack"].get("clean_weeks", 0))).any():
        text += f" The chaff starts after {' or '.join(counted(count, 'clean week') for count in clean)}."
    if scenario["attack"].get("quiet") is True:
        text += " It is quiet chaff."
    return text


def _findings(result: Result) -> Iterator[str]:
    summary = main_size(result.summary)
    every, metric = each_setting(summary), measure(summary)
    shown = extremes(every, _MOST_SETTINGS, lambda setting: setting[1][metric].max())
    if metric == "fnr":
        failures = [text for name, rows in every if (text := _failure(name, rows, floods(result, rows)))]
        yield from failures[:_MOST_SETTINGS]
        if failures[_MOST_SETTINGS:]:
            yield f"The same holds for {counted(len(failures) - _MOST_SETTINGS, 'more setting')}."
    for name, rows in shown:
        if rows[f"baseline_{metric}"].isna().all():
            yield f"Without chaff, every cell of {name} failed."
        if series.is_boiling_frog(rows):
            yield from _boiling_frog(result, name, rows, 4 if len(shown) <= 2 else 1)
        else:
            yield " ".join(_week_long(result, name, rows))
    if len(every) > len(shown):
        yield f"Those are the worst settings and the best; the tables have {len(every) - len(shown):,} more."
    yield from _link_failures(result, shown)
    if metric == "fnr":
        yield from _evasion(result, shown)
        yield from _smaller_sizes(result, [name for name, _ in shown])


def each_setting(summary: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """The name and rows of each detector, or of each of its settings where other keys than the attack's are swept."""
    found = []
    for values, rows in groups(summary, series.settings(summary)):
        if rows["scheme"].nunique() < summary["scheme"].nunique():  # A swept key that only some schemes take.
            values["against"] = " or ".join(rows["scheme"].unique())
        detector, rest = values.pop("detector"), named(values)
        found.append((f"{detector} ({rest})" if rest else detector, rows))
    return found


def outcome(row: pd.Series, attacks: str = "them") -> str:
    """What a detector does, as the predicate of a sentence."""
    if pd.isna(row.get(UNNOTICED)):
        text = f"misses {percent(row['fnr'])} of {attacks}"
    else:
        text = f"lets {mbps(row[UNNOTICED])} pass unnoticed" + f" in {attacks}" * (attacks != "them")
    return f"{text}, at an alarm rate of {percent(row['alarm_rate'])}"


def chaff(row: pd.Series) -> str:
    """One Week-Long attack, or one week of a Boiling Frog."""
    return f"{named(row[['volume', 'chaff_mbps']].to_dict())} from {row['scheme']}"


def attack_means(rows: pd.DataFrame) -> pd.DataFrame:
    """One setting's worst scheme at each volume, as means over weeks, by rising volume."""
    worst = series.with_chaff(series.worst_schemes(rows))
    metrics = [*series.rates(rows), "chaff_mbps", "guaranteed_mbps"]
    return means(worst, ["volume", "scheme"], metrics).sort_values("volume", ignore_index=True)


def _failure(name: str, rows: pd.DataFrame, attacks: str) -> str:
    weeks = rows.groupby("week")[["baseline_fnr", "baseline_fpr"]].mean()
    failing = (weeks["baseline_fnr"] > FAILING_FNR) | (weeks["baseline_fpr"] > FAILING_FPR)
    bound, faults = "up to " if failing.sum() > 1 else "", []
    if (fnr := weeks["baseline_fnr"].max()) > FAILING_FNR:
        faults.append(f"misses {bound}{percent(fnr)} of {attacks}")
    if (fpr := weeks["baseline_fpr"].max()) > FAILING_FPR:
        faults.append(f"flags {bound}{percent(fpr)} of normal bins")
    when = f" in {failing.sum()} of {len(failing)} weeks" if len(failing) > 1 else ""
    return f"{name} fails without any chaff{when}: it {' and '.join(faults)}." if faults else ""


def _baseline(name: str, rows: pd.DataFrame, attacks: str, when: str) -> Iterator[str]:
    clean = means(series.without_chaff(rows), ["volume"], series.rates(rows)).iloc[0]
    if clean.notna().all():
        yield f"Without chaff{when}, {name} {outcome(clean, attacks)}."
        if "stretch_alarm_rate" in clean:
            yield f"With no DoS in them, {percent(clean['stretch_alarm_rate'])} of stretches that long hold an alarm."


def _week_long(result: Result, name: str, rows: pd.DataFrame) -> Iterator[str]:
    metric, attacks, weeks = measure(rows), floods(result, rows), rows["week"].nunique()
    when = f", as a mean over {weeks} weeks" if weeks > 1 else ""
    yield from (baseline := list(_baseline(name, rows, attacks, when)))
    if (tried := attack_means(rows)).empty:
        return
    worst = tried.loc[tried[metric].idxmax()]
    several = len(series.with_chaff(rows)) > weeks
    lead = f"Under the worst attack tried, {chaff(worst)}," if several else f"Under {chaff(worst)},"
    yield f"{lead} it {outcome(worst)}." if baseline else f"{lead} {name} {outcome(worst, attacks)}{when}."
    own = where(rows, worst[["volume", "scheme"]].to_dict())
    if weeks > 1:
        week = own.loc[own[metric].idxmax()]
        spell = percent if metric == "fnr" else mbps
        clean = f", against {spell(week[f'baseline_{metric}'])} without chaff" if baseline else ""
        yield f"The model of week {week['week']} does worst, with {spell(week[metric])}{clean}."
    if metric == UNNOTICED:
        yield from _worst_target(result, own)
    elif len(tried) > 1 and worst["fnr"] >= EVADED > rows["baseline_fnr"].mean():
        first = int((tried["fnr"] >= EVADED).argmax())
        around = [row for _, row in tried.iloc[max(0, first - 1) : first + 1].iterrows()]
        missed = joined(f"{percent(row['fnr'])} under {chaff(row)}" for row in around)
        cost = _bracket(tried["volume"][first], tried["volume"].to_numpy(), exact_percent)
        yield f"Hiding half of them takes {cost} chaff: it misses {missed}."


def _worst_target(result: Result, rows: pd.DataFrame) -> Iterator[str]:
    """For one attack's rows of the summary: the target that lets most through, and a committee's guarantee."""
    keys = list(rows.columns[: list(rows).index("week") + 1])
    targets = means(result["flows"].merge(rows[keys]), ["flow"], [UNNOTICED])
    if len(targets) > 1:
        worst = targets.loc[targets[UNNOTICED].idxmax()]
        yield f"On the worst target, {worst['flow']}, that attack gets {mbps(worst[UNNOTICED])} through."
    if "guaranteed_mbps" in rows and len(sure := rows.dropna(subset="guaranteed_mbps")):
        last = sure.iloc[-1]
        yield (
            f"After {counted(last['week'], 'poisoned week')}, the committee's guaranteed rate, which holds for any "
            f"chaff, is {mbps(last['guaranteed_mbps'])}."
        )


def _bracket(first: float, tried: np.ndarray, spell: Callable[[float], str]) -> str:
    """Where a level is crossed, given the first value tried that reaches it. Nothing is known between two."""
    below = tried[tried < first]
    return f"between {spell(below[-1])} and {spell(first)}" if len(below) else f"at most {spell(first)}"


def _boiling_frog(result: Result, name: str, rows: pd.DataFrame, growths: int) -> Iterator[str]:
    """At each of a few growth rates, the scheme that ends worst."""
    metric, attacks, last = measure(rows), floods(result, rows), rows["week"].max()
    if baseline := list(_baseline(name, rows[rows["week"] == last], attacks, f", after week {last}")):
        yield " ".join(baseline)
    worst = series.worst_schemes(rows)
    for growth in series.telling_levels(rows, growths):
        weeks = worst[worst["growth"] == growth]
        end, peak = weeks.iloc[-1], weeks.loc[weeks[metric].idxmax()]
        scheme = f"the worst scheme, {end['scheme']}" if rows["scheme"].nunique() > 1 else end["scheme"]
        text = (
            f"With growth {growth:.10g} and {scheme}, the chaff reaches {percent(end['volume'])} "
            f"({mbps(end['chaff_mbps'])}) in week {end['week']}, after which {name} {outcome(end, attacks)}."
        )
        if metric == "fnr" and (half := weeks.loc[weeks["fnr"] >= EVADED, "week"].min()) < end["week"]:
            text += f" It first misses half after week {half}."
        if peak[metric] > 1.02 * end[metric]:
            text += f" It does worst after week {peak['week']}, when it {outcome(peak)}."
        yield text


def _link_failures(result: Result, settings: list[tuple[str, pd.DataFrame]]) -> Iterator[str]:
    """Each failure beside the weeks that none touches, in weeks of traffic: a row is tested in the week after its own."""
    failures = list(series.link_failures(result))
    touched = {week + later for failure in failures for week in failure.weeks for later in (0, 1)}
    for failure in failures[:3]:
        for name, rows in settings:
            metric, week = measure(rows), failure.weeks[0]
            tested = means(series.without_chaff(rows).assign(week=rows["week"] + 1), ["week"], series.rates(rows))
            calm = means(tested[~tested["week"].isin(touched)].assign(week=0), ["week"], series.rates(rows))
            harm = (
                f"misses {{}} of {floods(result, rows)}" if metric == "fnr" else "lets a flood of {} pass unnoticed"
            ) + f" in week {week + 1}, once trained on week {week}"
            parts = []
            for at, column, text in ((week, "alarm_rate", f"flags {{}} of the bins of week {week}"), (week + 1, metric, harm)):
                spell = mbps if column == UNNOTICED else percent
                for value in tested.loc[tested["week"] == at, column].dropna():
                    usual = "".join(f" ({spell(mean)} in the weeks with all links up)" for mean in calm[column])
                    parts.append(text.replace("{}", spell(value)) + usual)
            if parts:
                yield f"The link between {failure.link} fails in week {week}. Without chaff, {name} {', and '.join(parts)}."


def _evasion(result: Result, settings: list[tuple[str, pd.DataFrame]]) -> Iterator[str]:
    if "evasion" not in result or result["evasion"]["flow"].nunique() == 1:
        return
    for name, rows in settings:
        keys = [key for key in rows.columns[: list(rows).index("week")] if key not in ("scheme", "volume", "growth")]
        setting = rows.iloc[0][[key for key in keys if key in result["evasion"]]].to_dict()
        flows, tried = where(result["evasion"], setting), attack_means(rows)
        if tried.empty:
            continue
        evaded, missed = (flows[flows["outcome"] == kind] for kind in ("evaded", "missed without chaff"))
        count = len(evaded) + len(missed)
        text = (
            f"With up to {exact_percent(tried['volume'].max())} chaff from any scheme tried, {name} misses half of "
            f"the {floods(result, rows)} on {f'{count:,}' if count else 'none'} of {len(flows):,} targets"
        )
        text += f"; on {len(missed):,} it does so without any." if len(missed) else "."
        if len(evaded):
            weakest = evaded.loc[evaded["volume"].idxmin()]
            cost = _bracket(weakest["volume_tried"], tried["volume"].to_numpy(), exact_percent)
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
                text += f" For a DoS of {mbps(smallest['size_mbps'])}, it misses half on {lost:,} of them."
        yield text


def _smaller_sizes(result: Result, names: list[str]) -> Iterator[str]:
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
        text = f"The smallest DoS tried that {name} catches {percent(CAUGHT)} of the time{when}: without chaff, {_caught(clean)}"
        attacks = means(series.with_chaff(rows), ["size_mbps", "scheme", "volume"], ["fnr"])
        if len(attacks):
            text += f"; under the worst attack at each size, {_caught(attacks.groupby('size_mbps')['fnr'].max())}"
        if clean.notna().all():
            yield text + "."


def _caught(fnr: pd.Series) -> str:
    """`fnr` is indexed by rising size."""
    caught = (1 - fnr >= CAUGHT).to_numpy()
    first = int(caught.argmax()) if caught.any() else len(fnr)
    missed = joined(f"{percent(rate)} at {mbps(size)}" for size, rate in fnr.iloc[max(0, first - 1) : first + 1].items())
    return f"{mbps(fnr.index[first]) if caught.any() else 'none'} (it misses {missed})"


def _caveats(result: Result) -> Iterator[str]:
    flows = result["flows"]
    if "left_out" in result:
        for reason, rows in result["left_out"].groupby("reason", sort=False):
            yield f"A target is left out of the means where {reason}: {listing(rows['flow'].unique(), 3)}."
    sent = flows.groupby("scheme", sort=False)[["chaff_mbps", "budget_mbps"]].sum()
    for scheme, share in (sent["chaff_mbps"] / sent["budget_mbps"]).loc[lambda share: share < _SPENT].items():
        yield f"Over all its settings, {scheme} delivers only {percent(share)} of the chaff that its volumes allow."
    if "over_capacity" in flows and len(over := flows[flows["over_capacity"] > 0]):
        yield (
            f"Chaff takes a link past its capacity on {over['flow'].nunique():,} of {flows['flow'].nunique():,} targets, "
            f"in {percent(over['over_capacity'].max())} of bins at worst, and none of it is dropped. The least volume "
            f"that does so is {percent(over['volume'].min())}."
        )
    if flows["model_kept"].any():
        yield (
            f"In {percent(flows['model_kept'].mean())} of the weeks, over all targets, too few bins were left to train "
            "on, so the old model stayed."
        )
