"""From the cells in which series are out of their range to incidents, one for each cause.

A *cell* is one series in one bin, and its *change* is its load less the usual one. The largest change is explained
first: `signature` measures the event, `naming` fits a cause to it, and that cause is followed back and forth in time.
What it explains is subtracted, and the largest residual begins the next incident. So an incident always rests on a
series that has itself left its range, and a flood still shows beside a larger one. At the end, `joining` puts together
the parts of one event. "Grouping" in docs/detect.md lists the steps.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netanom.core.arrays import Floats, Ints
from netanom.incidents.averages import weighted_medians
from netanom.incidents.candidate import Candidate, main_part
from netanom.incidents.deviations import Deviations
from netanom.incidents.episodes import Episode, closing_bins, find_episode
from netanom.incidents.incident import Incident
from netanom.incidents.joining import join_related, join_simultaneous
from netanom.incidents.measurements import Calendar, SeriesLayout
from netanom.incidents.naming import Cause, Namer
from netanom.incidents.signature import is_full, measure_signature
from netanom.incidents.usual_range import NEARLY_SILENT, SILENT

HYSTERESIS = 0.5
"""A flood goes on while it has this share of the size that opens one, and a fall this share of its depth.

Without that margin, an event that hovers at its limit would open and close again and again.
"""
MIN_PEAK_SHARE = 0.1
"""A flood is also over at this share of its peak, so that ordinary bursts on its path do not prolong a large one."""
MIN_RESIDUAL = 0.5
"""A cell begins an incident only if more than this share of its change is still unexplained."""
MIN_EXPLAINED = 0.2
"""A cause must account for this share of the cell that it is to explain."""
MAX_RISE_FACTOR = 2
"""A rise belongs to an incident up to this multiple of what that predicts, plus the limit. More is another flood."""


def find_candidates(
    deviations: Deviations, layout: SeriesLayout, calendar: Calendar, severity: Floats, limit_share: float
) -> list[Candidate]:
    """Group the cells that are out of range into incidents.

    Args:
        deviations: The series and their usual range.
        layout: Where the series lie in the network.
        calendar: The times of the bins.
        severity: Bins x series: the score of each cell that is out of range, and zero for the others.
        limit_share: The share of its limit at which a series' rise counts as out of range.

    Returns:
        A candidate for each cause, in the order in which they were explained.
    """
    pause = closing_bins(calendar.bin_seconds)
    explainer = _Explainer(deviations, layout, severity, limit_share, pause)
    rows, columns = np.nonzero(severity)
    sizes = np.abs(explainer.residuals[rows, columns])
    is_silent = deviations.silent[rows, columns]
    # Silences go first: they have the surest names, and explain the rises on a detour. `lexsort` sorts by its last key.
    order = np.lexsort([-sizes, ~is_silent])
    candidates = []
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if explainer.is_unexplained(row, column):
            candidates.append(explainer.explain(row, column))
    candidates = join_related(candidates, layout, pause)
    return join_simultaneous(candidates, deviations.first_bin)


class _Explainer:
    """Explains cells one by one, and keeps what is left to explain. Rows count from the first judged bin."""

    def __init__(
        self, deviations: Deviations, layout: SeriesLayout, severity: Floats, limit_share: float, pause: int
    ) -> None:
        self.deviations = deviations
        self.layout = layout
        self.severity = severity
        self.limit_share = limit_share
        self.pause = pause
        self.namer = Namer(layout)
        self.residuals = deviations.changes()
        """Bins x series, in Mbit/s: the changes that no incident has explained."""
        self.assigned = np.zeros(severity.shape, dtype=bool)
        """Bins x series: the cells that belong to an incident already."""

    def is_unexplained(self, row: int, column: int) -> bool:
        """Whether a cell belongs to no incident yet, and most of its change is left."""
        if self.assigned[row, column]:
            return False
        change = self.deviations.loads[row, column] - self.deviations.usual[row, column]
        return bool(self.residuals[row, column] / change > MIN_RESIDUAL)

    def explain(self, row: int, column: int) -> Candidate:
        """Make the incident that a cell belongs to, and subtract what it explains from the residuals."""
        cause = self._cause(row, column)
        if cause.is_rise:
            margins_of = partial(self._flood_margins, cause, row)
        else:
            margins_of = partial(self._fall_margins, cause, row)
        episode = find_episode(row, len(self.residuals), margins_of, self.pause)
        sizes = self._sizes(cause, episode.rows)
        candidate = self._candidate(cause, episode, sizes)
        self._subtract(cause, episode, np.fmax(sizes, 0))
        return candidate

    def _cause(self, row: int, column: int) -> Cause:
        """The cause of the event that a cell belongs to."""
        signature = measure_signature(row, column, self.residuals, self.deviations, self.layout)
        cause = self.namer.explain(signature)
        # The cause was fitted to the event as a whole. If it explains too little of this cell, the event gets no name.
        predicted = self._sizes(cause, slice(row, row + 1))[0] * cause.shares[column]
        if predicted / self.residuals[row, column] > MIN_EXPLAINED:
            return cause
        return self.namer.unnamed(signature)

    def _flood_margins(self, cause: Cause, peak_row: int, rows: slice) -> Floats:
        """For each of these rows, a number that is positive while a flood goes on. It was found in `peak_row`."""
        columns = cause.sizing_series
        limits = self.deviations.limits[peak_row, columns]
        # The smallest flood that takes one of those series out of its range.
        opening_mbps = self.limit_share * np.nanmin(limits / cause.shares[columns])
        peak_mbps = self._sizes(cause, slice(peak_row, peak_row + 1))
        closing_mbps = np.fmax(HYSTERESIS * opening_mbps, MIN_PEAK_SHARE * peak_mbps)
        return self._sizes(cause, rows) - closing_mbps

    def _fall_margins(self, cause: Cause, peak_row: int, rows: slice) -> Floats:
        """The same for a fall. What is lost follows the time of day, so a fall goes by its share of the usual load."""
        peak_depth = self._depths(cause, slice(peak_row, peak_row + 1))
        if peak_depth >= 1 - SILENT:  # The ordinary dips of a bursty port must not prolong its silence.
            return self._depths(cause, rows) - (1 - NEARLY_SILENT)
        return self._depths(cause, rows) - HYSTERESIS * peak_depth

    def _depths(self, cause: Cause, rows: slice) -> Floats:
        """The share of the usual load that a fall has taken in each of these rows."""
        columns = cause.sizing_series
        usual = self.deviations.usual[rows, columns]
        lost_shares = -self.residuals[rows, columns] / np.where(usual > 0, usual, np.nan)
        weights = -cause.shares[columns] / self.deviations.limits[rows, columns]
        return weighted_medians(lost_shares, weights)

    def _sizes(self, cause: Cause, rows: slice) -> Floats:
        """The Mbit/s of a cause in these rows. A median ignores other events that share some of its series."""
        columns = cause.sizing_series
        shares = cause.shares[columns]
        weights = np.abs(shares) / self.deviations.limits[rows, columns]
        return weighted_medians(self.residuals[rows, columns] / shares, weights)

    def _candidate(self, cause: Cause, episode: Episode, sizes: Floats) -> Candidate:
        """Describe an episode as an incident. `sizes` has the cause's Mbit/s in each of its rows."""
        rows = episode.rows
        affected = cause.affected_series
        # A cell counts if it moved in the direction that the cause predicts, and belongs to no earlier incident.
        agrees = self.residuals[rows, affected] * cause.shares[affected] >= 0
        counts = agrees & ~self.assigned[rows, affected]
        severity = np.where(counts, self.severity[rows, affected], 0)
        series = self._listed_series(rows, affected[severity.any(axis=0)])
        full = series[is_full(self.deviations.loads[rows, series], self.layout.capacity_mbps[series])]
        incident = Incident(
            kind=cause.kind,
            target=cause.target,
            start_bin=self.deviations.first_bin + episode.start,
            end_bin=self.deviations.first_bin + episode.stop - 1,
            open=episode.reaches_end,
            peak_mbps=float(np.nanmax(sizes)),
            mean_mbps=float(np.nanmean(np.maximum(sizes, 0))),
            series=tuple(self.layout.names[column] for column in series),
            full=tuple(self.layout.names[column] for column in full),
        )
        return Candidate(incident, float(severity.max()), cause.named, main_part(incident.start_bin, sizes))

    def _listed_series(self, rows: slice, out_of_range: Ints) -> Ints:
        """Of the series that were out of range in an incident's rows, those that it lists, the largest change first."""
        # Sums of measured flows are listed only where none of those flows shows the event by itself.
        is_measured = self.layout.measured[out_of_range]
        if is_measured.any():
            out_of_range = out_of_range[is_measured]
        peaks = np.fmax.reduce(np.abs(self.residuals[rows, out_of_range]), axis=0)
        return out_of_range[np.argsort(-peaks, kind="stable")]

    def _subtract(self, cause: Cause, episode: Episode, sizes: Floats) -> None:
        """Assign its cells to an incident, and subtract it from them. `sizes` has its Mbit/s in each of its rows."""
        # Routers that are polled at other offsets may show the size of the bin before or after. So a row is added at
        # each end, and each row may show any size within the range of itself and its two neighbours.
        rows = slice(max(episode.start - 1, 0), min(episode.stop + 1, len(self.residuals)))
        neighbours = sliding_window_view(np.pad(sizes, 2), 3)  # Its first row is the one before the episode.
        offset = episode.start - 1
        neighbours = neighbours[rows.start - offset : rows.stop - offset]
        smallest = neighbours.min(axis=1, keepdims=True)
        largest = neighbours.max(axis=1, keepdims=True)

        affected = cause.affected_series
        shares = cause.shares[affected]
        changes = self.residuals[rows, affected]
        highest_rises = MAX_RISE_FACTOR * (largest * shares) + self.deviations.limits[rows, affected]
        rose = (shares > 0) & (changes > 0) & (changes <= highest_rises)
        fell = (shares < 0) & (changes < 0)
        self.assigned[rows, affected] |= rose | fell
        self.residuals[rows, affected] -= shares * np.clip(changes / shares, smallest, largest)
