"""The tables of `detect`: incidents, changes, alarms and scores."""

import numpy as np
import pandas as pd

from netanom.incidents.alarms import Alarm
from netanom.incidents.analysis import Analysis
from netanom.incidents.incident import Incident
from netanom.incidents.measurements import Calendar
from netanom.incidents.state.tracking import Entry

SEPARATOR = "; "
"""Joins the names in the columns `series` and `full`."""

_INCIDENT_TYPES = {
    "id": int,
    "start_bin": int,
    "end_bin": int,
    "open": bool,
    "kind": "str",
    "target": "str",
    "peak_mbps": float,
    "mean_mbps": float,
    "series": "str",
    "full": "str",
}
_ALARM_TYPES = {"bin": int, "score": float, "flow": "str", "size_mbps": float}


def incident_table(incidents: list[Incident], calendar: Calendar) -> pd.DataFrame:
    """A row for each incident. Sizes keep six digits, which is more than is known of them."""
    rows = []
    for incident in incidents:
        row = dict(vars(incident))
        for key in "peak_mbps", "mean_mbps":
            row[key] = float(f"{row[key]:.6g}")
        for key in "series", "full":
            row[key] = SEPARATOR.join(row[key])
        rows.append(row)
    table = pd.DataFrame(rows, columns=list(_INCIDENT_TYPES)).astype(_INCIDENT_TYPES)
    table.insert(1, "start", calendar.timestamps(table["start_bin"].to_numpy()))
    table.insert(2, "end", calendar.timestamps(table["end_bin"].to_numpy()))
    return table


def change_table(entries: list[Entry], analysis: Analysis) -> pd.DataFrame:
    """A row for each incident that has opened, closed or changed since its last report, as `--json` prints them."""
    news = [entry for entry in entries if entry.is_news]
    table = incident_table([entry.incident for entry in news], analysis.calendar)
    new = np.array([entry.report is None for entry in news], dtype=bool)
    table["change"] = np.select([~table["open"], new], ["closed", "opened"], "changed")
    table["new"] = new
    learnt = analysis.learnt_changes(analysis.bins.start)
    table["became_usual"] = np.array([_was_learnt(entry.incident, learnt, analysis) for entry in news], dtype=bool)
    return table


def _was_learnt(incident: Incident, learnt: dict[int, dict[str, float]], analysis: Analysis) -> bool:
    """Whether an incident ended only because a training made its change usual, while the load stayed as it was.

    Args:
        incident: The incident.
        learnt: The result of `Analysis.learnt_changes`.
        analysis: It gives the loads in the incident's last bin and the one after.
    """
    last_row = incident.end_bin - analysis.bins.start
    if incident.open or last_row < 0:
        return False
    for bin, changes in learnt.items():
        shifted = [name for name in incident.series if name in changes]
        if shifted and incident.start_bin < bin <= incident.end_bin + 1:
            name = shifted[0]
            loads = analysis.deviations.loads[last_row : last_row + 2, analysis.layout.column_of[name]]
            step_at_end = np.ptp(loads)
            return bool(step_at_end < abs(changes[name]) / 2)
    return False


def alarm_table(alarms: list[Alarm], calendar: Calendar) -> pd.DataFrame:
    """A row for each alarm."""
    table = pd.DataFrame(alarms, columns=list(_ALARM_TYPES)).astype(_ALARM_TYPES)
    table.insert(1, "time", calendar.timestamps(table["bin"].to_numpy()))
    return table


def score_table(analysis: Analysis, since: int) -> pd.DataFrame:
    """A row for each bin from this one on, missing ones too."""
    rows = slice(since - analysis.bins.start, None)
    bins = np.array(analysis.bins[rows], dtype=int)
    links = pd.DataFrame(analysis.deviations.loads[rows, analysis.layout.links], copy=False)
    columns = {
        "bin": bins,
        "time": analysis.calendar.timestamps(bins),
        "score": analysis.scores[rows],
        "threshold": analysis.thresholds[rows],
        "mean_link_mbps": links.mean(axis=1).to_numpy(float),
    }
    return pd.DataFrame(columns)
