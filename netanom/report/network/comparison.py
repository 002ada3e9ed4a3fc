"""Network runs side by side: each one's worst case, and their curves on the same axes."""

from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from netanom.experiment.store.result import Result
from netanom.report.drawing.layout import Chart, Panel
from netanom.report.network import figures, phrases, plots, series
from netanom.report.network.series import measure, named
from netanom.report.rows import extremes, groups, stacked, varying


def comparison(results: Mapping[str, Result]) -> tuple[list[str], pd.DataFrame, list[Chart]]:
    """A sentence for each run, a row for each run's settings under their worst attack, and the overlaid curves."""
    sentences = []
    tables: dict[str, pd.DataFrame] = {}
    charts: list[Chart] = []
    parts = [(run, part) for run, result in results.items() for part in series.by_measure(result)]
    for metric in dict.fromkeys(measure(part.summary) for _, part in parts):
        alike = {run: part for run, part in parts if measure(part.summary) == metric}
        summaries = _at_one_size({run: part.summary for run, part in alike.items()})
        worst = {
            run: [(name, figures.worst_attack(rows)) for name, rows in phrases.each_setting(summary)]
            for run, summary in summaries.items()
        }
        for run, cases in worst.items():
            table = pd.concat([_row(rows, summaries[run]) for _, rows in cases], ignore_index=True)
            (name, rows), row = cases[table[metric].argmax()], table.iloc[table[metric].argmax()]
            among = _among(summaries[run], "size" in alike[run].summary)
            sentences.append(_sentence(run, among, name, row, series.tested_with(alike[run], rows)))
            tables[run] = pd.concat([tables.get(run), table])
        if len(alike) > 1:
            tested = _tested(alike, summaries)
            flows = _at_one_size({run: part["flows"] for run, part in alike.items()})
            charts += _curves(flows, tested, "" if metric == "fnr" else "-unnoticed")
            charts += [_roc(alike, worst, tested)] if metric == "fnr" else []
    return sentences, stacked(tables), charts


def _at_one_size(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """The rows of the largest DoS that all runs tried, or else of each run's own largest."""
    shared = set.intersection(*(set(table["size_mbps"].round(6)) for table in tables.values()))
    chosen = {}
    for run, table in tables.items():
        common = shared and "size" in table
        rows = table[table["size_mbps"].round(6) == max(shared)] if common else series.main_size(table)
        chosen[run] = rows.drop(columns="size", errors="ignore")
    return chosen


def _row(rows: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    when = ["growth", "week"] if series.is_boiling_frog(rows) else []
    keys, metric = [*series.settings(summary), "size_mbps", "scheme", *when, "volume"], measure(rows)
    row = series.means(rows, keys, ["chaff_mbps", metric, "alarm_rate", f"baseline_{metric}", "baseline_alarm_rate"])
    return row.assign(scheme=row["scheme"].where(row["volume"] > 0, "none")).rename(columns={"scheme": "worst_scheme"})


def _among(summary: pd.DataFrame, other_sizes: bool) -> str:
    """The settings that a worst case is chosen from: those with chaff, if there are any."""
    every, attacked = (len(list(groups(rows, series.swept(summary)))) for rows in (summary, series.with_chaff(summary)))
    which = " with chaff" * (0 < attacked < every) + " at this size" * other_sizes
    count = attacked if len(series.with_chaff(summary)) else every
    return f" of its {count:,} settings{which}" if count > 1 else which


def _sentence(run: str, among: str, name: str, row: pd.Series, attacks: str) -> str:
    row = row.rename({"worst_scheme": "scheme"})
    attack = f"under {phrases.chaff(row)}" if row["volume"] else "without chaff"
    if "growth" in row and row["volume"]:
        attack = f"after week {row['week']} of growth {row['growth']:.10g}, with {attack.removeprefix('under ')}"
    text = f"In {run}, the worst case{among} is {name} {attack}: it {phrases.outcome(row, attacks)}."
    clean = row.filter(like="baseline_").rename(lambda column: column.removeprefix("baseline_"))
    metric = "fnr" if "fnr" in row else series.UNNOTICED
    if clean[metric] > row[metric] and phrases.outcome(clean) != phrases.outcome(row):
        text += f" Without chaff it does no better: it {phrases.outcome(clean)}."
    return text


def _tested(results: Mapping[str, Result], summaries: Mapping[str, pd.DataFrame]) -> str:
    floods = {run: series.tested_with(results[run], summary) for run, summary in summaries.items()}
    if len(set(floods.values())) == 1:
        return f" Tested with {next(iter(floods.values()))}."
    return f" The tests differ: {'; '.join(f'{attacks} in {run}' for run, attacks in floods.items())}."


def _curves(tables: Mapping[str, pd.DataFrame], tested: str, suffix: str) -> Iterator[Chart]:
    """Week-Long runs against the volume, and runs of several weeks over those. Each line takes the worst scheme."""
    for name, frog in (("volume", False), ("weeks", True), ("weekly", False)):
        alike = {
            run: series.worst_schemes(table)
            for run, table in tables.items()
            if series.is_boiling_frog(table) == frog and (name != "weekly" or table["week"].nunique() > 1)
        }
        if len(alike) < 2:
            continue
        if name != "volume":
            alike = {run: figures.telling_rows(table, 3 if frog else 0) for run, table in alike.items()}
        flows = stacked(alike)
        several = any(tables[run]["scheme"].nunique() > 1 for run in alike)
        flows = flows.assign(scheme="worst scheme") if several else flows
        if name == "volume" and not flows["volume"].any():
            continue
        lines = [
            column
            for column in series.swept(flows)
            if column == "run" or flows.groupby("run")[column].nunique().max() <= 1
        ]
        parts = figures.panel_groups(flows, lines, *(["growth"] if frog else []))
        marks, plot = ("Bars", plots.plot_volume) if name == "volume" else ("Bands", plots.plot_weeks)
        caption = "The runs on the same axes" + (", each under its worst scheme." if several else ".")
        caption += tested + figures.intervals(marks, flows)
        yield figures.metric_panels(f"compared-{name}{suffix}", caption, parts, plot, series.rates(flows))


def _roc(results: Mapping[str, Result], worst: Mapping[str, list[tuple[str, pd.DataFrame]]], tested: str) -> Chart:
    """A panel for each detector if all runs have the same ones, and otherwise one for all."""
    cases = stacked({run: pd.concat(rows.assign(name=name) for name, rows in each) for run, each in worst.items()})
    roc = stacked({run: result["roc"] for run, result in results.items()})
    same = cases.groupby("detector")["run"].nunique().min() == len(results)
    panels = []
    for values, rows in groups(cases, ["detector"] if same else []):
        shown = extremes(list(groups(rows, ["run", "name"])), figures.MOST_LINES, lambda part: part[1]["fnr"].mean())
        names = ["run", *varying(rows, ["name"])]
        lines = [("".join(f"{each[name]}, " for name in names), part) for each, part in shown]
        attacks = [(label, part) for label, part in lines if part["volume"].any()]
        clean = [*attacks, *((label, part) for label, part in lines if not part["volume"].any())]
        panels.append(Panel(named(values), partial(figures.draw_roc, roc, clean, attacks)))
    marks = figures.roc_marks([rows for each in worst.values() for _, rows in each])
    caption = f"ROC curves of each run without chaff and under its worst attack.{tested}{marks}"
    return Chart("compared-roc", caption, panels, height=2.2)
