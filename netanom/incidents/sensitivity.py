"""What `detect` would have missed, found by trying floods on traffic that it has judged.

- A *spike* is a flood of one bin on one flow. The *floor* is the size at which 90% of spikes are caught.
- A *creep* is a flood that sends, in each bin, as much as goes unflagged. Its mean is the *unnoticed* rate.

Where each series has its own limit, both follow from the headroom under the limits on the flow's path. A
whole-bin detector, such as `pca`, must score each try. A *row* is a bin, counted from the first that was judged.
"""

import math
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.seeds import generator
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch import score_present, scorer_for
from netanom.detectors.target_batch import TargetBatch
from netanom.incidents.analysis import Analysis
from netanom.incidents.whole_bins import in_period
from netanom.simulation.period import ModelPeriod
from netanom.simulation.stealth import creep_rates

CAUGHT = 0.9
"""The floor is the size at which this share of spikes is caught."""
SPIKES = 2000
"""The spikes that are tried, which give that share to within about a hundredth."""
ONLINE_SPIKES = 200
"""An online detector is copied for each try, so it gets fewer."""
SEARCH_RANGE = 2.0**20
"""Sizes are sought from the mean link load divided by this, up to the mean link load times this."""
SEARCH_STEPS = 13
"""Bisecting that range so many times, on a logarithmic scale, finds a size to within a third of a percent."""

CREEP_FLOWS = 600
"""The most flows on which a creep is tried."""
SCORED_CREEP_FLOWS = 8
"""The same where each try needs the detector's scores, which may be slow."""
CREEP_SECONDS = 6 * 3600
"""A creep starts afresh after this long, as it does in a simulation."""
MAX_CREEP_LOADS = 100
"""The most that a creep sends, in mean link loads."""


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """Each figure is worked out when it is first asked for."""

    analysis: Analysis
    since: int
    """The first bin to try."""
    seed: int

    @cached_property
    def floor_mbps(self) -> float:
        """The size at which 90% of one-bin spikes, on random bins and flows, are caught.

        It is zero if that many bins alarm anyway, infinite if no size is enough, and NaN without any bin.
        """
        if not len(self._rows):
            return math.nan
        whole_bins = self.analysis.whole_bins
        count = SPIKES
        if whole_bins and is_online(whole_bins.periods[0].models[0]):
            count = ONLINE_SPIKES
        rng = generator(self.seed, "floor")
        rows = np.sort(rng.choice(self._rows, count))
        flows = np.resize(rng.permutation(self._visible_flows), count)
        sizes = self._headroom(rows, flows)
        if whole_bins:
            # A spike must both take a series out of its range and make the detector flag its bin.
            alarming = self._smallest_alarming(rows, flows)
            sizes = np.where(alarming > 0, np.maximum(sizes, alarming), 0)
        return float(np.nanquantile(sizes, CAUGHT, method="higher"))

    @cached_property
    def unnoticed(self) -> pd.Series:
        """By flow, largest first: the mean Mbit/s that could have been added in the last day without a new alarm."""
        analysis = self.analysis
        rows = self._rows[-analysis.calendar.day :]
        rows = rows[analysis.scores[rows] <= analysis.thresholds[rows]]
        if not len(rows):
            return pd.Series(dtype=float)
        flows = generator(self.seed, "creep").permutation(self._visible_flows)
        if analysis.whole_bins:
            flows = flows[:SCORED_CREEP_FLOWS]
            rates = self._creep(flows)
        else:
            flows = flows[:CREEP_FLOWS]
            # Every flow is paired with every row.
            headroom = self._headroom(np.tile(rows, len(flows)), np.repeat(flows, len(rows)))
            rates = pd.DataFrame(headroom.reshape(len(flows), len(rows))).mean(axis=1).to_numpy()
        names = [analysis.layout.routing.flows[flow] for flow in flows]
        return pd.Series(rates, names).dropna().sort_values(ascending=False)

    @cached_property
    def _rows(self) -> Ints:
        """The rows to try. The first week is used only if there is no other, since its model has learnt from it."""
        analysis = self.analysis
        bins = analysis.bins.start + np.flatnonzero(~np.isnan(analysis.scores))
        bins = bins[bins >= self.since]
        later = bins[bins >= analysis.calendar.clock.week]
        if len(later):
            bins = later
        return bins - analysis.bins.start

    @cached_property
    def _visible_flows(self) -> Ints:
        """The flows that cross a measured link."""
        return np.flatnonzero(self.analysis.layout.routing.matrix.sum(axis=0))

    @cached_property
    def _mean_load(self) -> float:
        """The mean link load in Mbit/s, or 1 if all links are idle."""
        link_loads = self.analysis.deviations.loads[self._rows, self.analysis.layout.links]
        return float(np.nanmean(link_loads)) or 1.0

    def _headroom(self, rows: Ints, flows: Ints) -> Floats:
        """For pairs of a row and a flow, the Mbit/s that the flow can gain before one of its links leaves its range.

        It is NaN where none of its links is judged. The incident `no-data` and the notes tell of those.
        """
        deviations = self.analysis.deviations
        # From here on, arrays have an entry for each link of each pair's path, in the order of the sparse `paths`.
        paths = self.analysis.layout.routing.matrix[:, flows]
        rows = np.repeat(rows, np.diff(paths.indptr))
        cells = rows, paths.indices
        limits = deviations.limits[cells]
        # A budget scales the limit, but never lets a large rise pass.
        scaled_limits = self.analysis.limit_factors[rows] * limits
        large_rises = np.maximum(deviations.large_mbps[rows], limits)
        allowed_rises = np.minimum(scaled_limits, large_rises)
        usual_tops = deviations.upper[cells] - limits
        headroom = usual_tops + allowed_rises - deviations.loads[cells]
        # Divide by each link's share of the flow, and take the tightest link of each path.
        return np.fmin.reduceat(np.maximum(headroom, 0) / paths.data, paths.indptr[:-1])

    def _smallest_alarming(self, rows: Ints, flows: Ints) -> Floats:
        """For the same pairs, the smallest spike that a whole-bin detector flags, by bisection of its logarithm."""
        analysis = self.analysis
        assert analysis.whole_bins
        sizes = np.full(len(rows), np.inf)
        bins = rows + analysis.bins.start
        for period in analysis.whole_bins.periods:
            inside = in_period(bins, period)
            if not inside.any():
                continue
            paths = analysis.layout.routing.directions(flows[inside])
            spikes = _Spikes(period, bins[inside] - period.start, paths, analysis.thresholds[rows[inside]])
            low = np.full(len(paths), self._mean_load / SEARCH_RANGE)
            high = np.full(len(paths), self._mean_load * SEARCH_RANGE)
            always = spikes.flagged(low)
            never = ~spikes.flagged(high)
            for _ in range(SEARCH_STEPS):
                middle = np.sqrt(low * high)
                flagged = spikes.flagged(middle)
                high = np.where(flagged, middle, high)
                low = np.where(flagged, low, middle)
            sizes[inside] = np.select([always, never], [0, np.inf], high)
        return sizes

    def _creep(self, flows: Ints) -> Floats:
        """For each flow, the mean Mbit/s of a creep that stays under a whole-bin detector's threshold for a day."""
        analysis = self.analysis
        assert analysis.whole_bins
        routing = analysis.layout.routing
        day = analysis.calendar.day
        # A period is the bins that one model scored. Take the latest with a whole day of values, or else the fullest.
        period = max(reversed(analysis.whole_bins.periods), key=lambda one: min(one.block.present.sum(), day))
        model = period.models[0]
        stop = period.block.bins
        if is_online(model):  # It stands at the start of its period, so it is tried on the first day.
            stop = min(stop, day)
        start = max(stop - day, 0)

        # Set that day up as a simulation would, with each flow as a target, so that the simulation's creep can run.
        offset = period.earlier_bins
        past = period.with_earlier_bins.between(offset + start - memory_of(model), offset + stop)
        block = TargetBatch.of(past.loads, routing, routing.directions(flows), times=past.times)
        scorer = scorer_for([model] * len(flows), block)
        last_row = max(period.start + stop - 1 - analysis.bins.start, 0)
        scorer.thresholds = np.full(len(flows), analysis.thresholds[last_row])
        tried = ModelPeriod(period.start + start, block.last(stop - start), block, scorer, None)
        counted = ~tried.flagged & tried.block.present
        wanted = np.full(counted.shape, MAX_CREEP_LOADS * self._mean_load)
        stretch = max(1, round(CREEP_SECONDS / analysis.calendar.bin_seconds))
        rates = creep_rates(tried, wanted, counted, stretch, np.zeros(len(flows)))
        return np.fmax(rates, 0).sum(axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)


@dataclass(frozen=True, eq=False)
class _Spikes:
    """Spikes of one bin, each tried by itself on the model of one period."""

    period: ModelPeriod
    rows: Ints
    """Each spike's bin, counted from the start of the period, in order."""
    paths: Floats
    """Spikes x links."""
    thresholds: Floats

    def flagged(self, sizes: Floats) -> Bools:
        """Which spikes alarm at these sizes, in Mbit/s."""
        model = self.period.models[0]
        block = self.period.with_earlier_bins
        # Each spike gets a window of rows: the earlier bins that a score reads, and then the spike's own.
        memory = memory_of(model)
        window = np.arange(-memory, 1)
        rows = self.period.earlier_bins + self.rows[:, None] + window
        loads = block.loads[np.maximum(rows, 0)]  # Spikes x window x links.
        loads[rows < 0] = np.nan  # These lie before the traffic.
        loads[:, -1] += sizes[:, None] * self.paths
        times = block.times[np.maximum(rows, 0)]
        if is_online(model):
            spike_scores = []
            for own_model, own_loads, own_times in zip(self._online_models, loads, times, strict=True):
                spike_scores.append(score_present(deepcopy(own_model), own_loads, own_times))
            scores = np.concatenate(spike_scores)
        else:
            # The windows are scored end to end, and only the last score of each is kept.
            all_scores = score_present(model, loads.reshape(rows.size, -1), times.ravel())
            scores = all_scores.reshape(rows.shape)[:, -1]
        return scores > self.thresholds

    @cached_property
    def _online_models(self) -> list[Detector]:
        """For each spike, the model as the bins before it leave it."""
        model = deepcopy(self.period.models[0])
        block = self.period.with_earlier_bins
        models = []
        done = 0
        for row in self.rows:
            if row > done:
                score_present(model, block.loads[done:row], block.times[done:row])
            models.append(deepcopy(model))
            done = row
        return models
