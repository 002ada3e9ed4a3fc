"""What a network run found, in sentences that carry their conditions and the digits of the tables."""

from collections.abc import Iterator

import pandas as pd

from netanom.core.words import counted
from netanom.experiment.network.crossings import EVADED
from netanom.experiment.store.result import Result
from netanom.report.network import outages, series
from netanom.report.network.conditions import caveats, conditions
from netanom.report.network.costs import evasion, smaller_sizes
from netanom.report.network.digest import digest
from netanom.report.network.phrases import attack_means, bracket, chaff, each_setting, outcome
from netanom.report.network.series import UNNOTICED, floods, main_size, means, measure
from netanom.report.rows import extremes, where
from netanom.report.words import exact_percent, joined, mbps, percent

__all__ = ["caption", "digest", "findings"]

FAILING_FNR, FAILING_FPR = 0.25, 0.1
"""Past either without any chaff, a detector is said to fail by itself."""

_MOST_SETTINGS = 8


def findings(result: Result) -> list[str]:
    """Detectors that fail without any attack come first."""
    sentences = [sentence for part in series.by_measure(result) for sentence in _findings(part)]
    return [*dict.fromkeys(sentences), conditions(result), *caveats(result)]


def caption(result: Result) -> str:
    """The conditions of the short table."""
    tests = joined(floods(part, main_size(part.summary)) for part in series.by_measure(result))
    weeks = result.summary["week"].nunique()
    mean = f", as means over {weeks} weeks" if weeks > 1 and not series.is_boiling_frog(result.summary) else ""
    tested = f"Tested with {tests}{mean}{' where no week is given' if mean else ''}."
    return " ".join([tested, conditions(result), *outages.dates(result)])


def _findings(result: Result) -> Iterator[str]:
    summary = main_size(result.summary)
    every, metric = each_setting(summary), measure(summary)
    shown = extremes(every, _MOST_SETTINGS, lambda setting: setting[1][metric].max())
    if metric == "fnr":
        failures = [text for name, rows in every if (text := _failure(result, name, rows))]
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
    yield from outages.dates(result)
    yield from outages.effects(result, shown)
    if metric == "fnr":
        yield from evasion(result, shown)
        yield from smaller_sizes(result, [name for name, _ in shown])


def _failure(result: Result, name: str, rows: pd.DataFrame) -> str:
    """False alarms are no failure where the scenario sets their rate."""
    most_fpr = 1 if result.record["scenario"].get("evaluation", {}).get("alarm_rate") else FAILING_FPR
    weeks = rows.groupby("week")[["baseline_fnr", "baseline_fpr"]].mean()
    failing = (weeks["baseline_fnr"] > FAILING_FNR) | (weeks["baseline_fpr"] > most_fpr)
    bound, faults = "up to " if failing.sum() > 1 else "", []
    if (fnr := weeks["baseline_fnr"].max()) > FAILING_FNR:
        faults.append(f"misses {bound}{percent(fnr)} of {floods(result, rows)}")
    if (fpr := weeks["baseline_fpr"].max()) > most_fpr:
        faults.append(f"flags {bound}{percent(fpr)} of normal bins")
    when = f" in {failing.sum()} of {len(failing)} weeks" if len(failing) > 1 else ""
    return f"{name} fails without any chaff{when}: it {' and '.join(faults)}." if faults else ""


def _baseline(name: str, rows: pd.DataFrame, attacks: str, when: str) -> Iterator[str]:
    clean = means(series.without_chaff(rows), ["volume"], series.rates(rows)).iloc[0]
    if clean.notna().all():
        yield f"Without chaff{when}, {name} {outcome(clean, attacks)}."
        if "stretch_alarm_rate" in clean:
            yield f"With no DoS, {percent(clean['stretch_alarm_rate'])} of all stretches that long hold an alarm."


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
        cost = bracket(tried["volume"][first], tried["volume"].to_numpy(), exact_percent)
        yield f"Hiding half of the attacks takes {cost} chaff: it misses {missed}."


def _worst_target(result: Result, rows: pd.DataFrame) -> Iterator[str]:
    """For one attack's rows of the summary: the target that lets most through, and a committee's guarantee."""
    keys = list(rows.columns[: list(rows).index("week") + 1])
    flows = result["flows"].merge(rows[keys])
    targets = means(flows, ["flow"], [UNNOTICED])
    worst, mean = targets.loc[targets[UNNOTICED].idxmax()], f", as a mean over {len(rows)} weeks" * (len(rows) > 1)
    if len(targets) > 1:
        yield f"On the worst target, {worst['flow']}, that attack gets {mbps(worst[UNNOTICED])} through{mean}."
    if rows[UNNOTICED].max() > 0.9 * rows["size_mbps"].max():
        yield "That is close to all that the attacker may send, so a larger anomaly.size may pass too."
    if "guaranteed_mbps" in rows and len(sure := rows.dropna(subset="guaranteed_mbps")):
        last, others = sure.iloc[-1], "; in other weeks there is none" if len(sure) < len(rows) else ""
        bound = mbps(last["guaranteed_mbps"])
        if len(targets) > 1:
            own = where(flows, {"flow": worst["flow"], "week": last["week"]})
            its = means(own, ["flow"], ["guaranteed_mbps"])["guaranteed_mbps"]
            bound += " as a geometric mean over targets" + "".join(f", and {mbps(x)} on {worst['flow']}" for x in its)
        yield (
            f"After {counted(last['week'], 'poisoned week')}, the committee's guaranteed rate, which no chaff can "
            f"raise, is {bound}{others}."
        )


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
