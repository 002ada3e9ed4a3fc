"""What departs from the usual traffic in each bin. A bin's answer depends on no other bin."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Literal

import numpy as np
from scipy import sparse

from netanom.core.arrays import Bools, Floats
from netanom.detectors.filters.baseline import quantiles, silent_below
from netanom.detectors.filters.flow_filters import Filters, Steps
from netanom.detectors.flow_guard.targets import targets_of
from netanom.network.routing import Routing
from netanom.simulation.incidents import silence
from netanom.simulation.incidents.departures import SILENT, Departure, departure, grouped, uncrossed
from netanom.simulation.incidents.reader import CLEAR, FAINT, UNSEEN, Reader
from netanom.simulation.incidents.usual import UsualTraffic
from netanom.traffic.recording import link_loads

Measured = Literal["links", "flows", "series"]
"""What the columns of the traffic are. Series have no network: their routing matrix is the identity."""

MARGIN = 0.1
"""Added to every target's typical peak, as a share of the mean link load, or of a lone series' own."""
MOST_MARGINS = 8
"""No typical peak counts for more, or other targets would be blamed for the bursts of a restless one."""
CYCLE_DAYS = 3
"""With a shorter history no daily cycle is learnt, or a flood would pass for its time of day's usual traffic."""

_LEAST_PARTS = 7
_VALUES_AT_ONCE = 2**22
_MOST_READINGS = 2**24
"""On a large network, the typical peaks come from a sample of the bins."""


class Explainer:
    """Learns the usual traffic from a history, and explains new bins as a few floods, outages and reroutes.

    Args:
        values: The history, as bins x measured columns in Mbit/s, with no bin missing.
        times: Each bin's start in seconds.
        routing: The network.
        measured: What the columns are.
    """

    def __init__(self, values: Floats, times: Floats, routing: Routing, measured: Measured) -> None:
        self.routing, self.measured = routing, measured
        self.names, directions = _targets(routing, measured)
        self._index = {name: column for column, name in enumerate(self.names)}
        days = round((times[-1] - times[0]) / 86400)
        self.baseline = UsualTraffic(values, times, cycle=days >= CYCLE_DAYS, separate=measured == "series")
        deviations, loads = self.baseline.deviations(values, times), self._loads(values)
        parts = np.array_split(np.arange(len(values)), min(max(days, _LEAST_PARTS), len(values)))
        lowest = np.quantile([loads[part].min(axis=0) for part in parts], 0.25, axis=0)
        self.link_levels = self._loads(self.baseline.daily.at(None))[0]
        self.silent_below = silent_below(lowest, self.link_levels)
        levels = self.link_levels if measured == "series" else self.link_levels.mean()
        margin = MARGIN * np.where(levels > 0, levels, loads.mean() or 1)

        if measured == "links":
            precision = Filters.learn(Steps(deviations).scatter(), routing).precision
            # Scaled to Mbit/s. What enters a node leaves it, so about a fifth of the dimensions hold nothing.
            sample = deviations[:: 1 + len(deviations) // 500]
            typical = np.median(np.einsum("ij,ij->i", sample @ precision, sample)) / (0.8 * len(precision))
            precision = precision / max(typical, 1e-12 * precision.max() * margin**2)
        else:
            spread = quantiles(np.abs(deviations.T), 0.68)
            precision = sparse.diags_array(1 / (spread**2 + (margin / 5) ** 2), format="csc")
        reader = Reader.of(directions, precision, np.empty(0))
        step = 1 + len(values) * len(self.names) // _MOST_READINGS
        matches = (reader.matches(deviations[part[::step]]) for part in parts)
        peaks = np.median([(part.max(axis=0), -part.min(axis=0)) for part in matches], axis=0)
        peaks = np.maximum(peaks, 0) / np.where(reader.gains > 0, reader.gains, np.inf) + margin
        self.reader = replace(reader, peaks=np.minimum(peaks, MOST_MARGINS * margin))
        self.deepest = _deepest_falls(directions, self.baseline.daily.hourly.max(axis=0))
        self.deepest[len(routing.flows) :] = np.inf
        self._under = lru_cache(maxsize=4)(self._under_silence)
        self._around = lru_cache(maxsize=4)(self._around_group)

    def explain(self, values: Floats, times: Floats, forced: Bools) -> Iterator[list[Departure]]:
        """Each bin's departures. No bin may be missing. A `forced` one has a departure, however faint."""
        if not len(values):
            return
        silent = self.silent(values, times)
        changes = 1 + np.flatnonzero((silent[1:] != silent[:-1]).any(axis=1))
        cuts = np.union1d(changes, np.arange(0, len(values), max(1, _VALUES_AT_ONCE // len(self.names))))
        for bins in np.split(np.arange(len(values)), cuts[1:]):
            reader, failures = self._under(silent[bins[0]].tobytes()) if silent[bins[0]].any() else (self.reader, [])
            usual = self._loads(self.baseline.at(times[bins])) if failures else np.empty((0, 0))
            sizes = [usual[:, failure.links].sum(axis=1).tolist() for failure in failures]
            deviations = self.baseline.deviations(values[bins], times[bins])
            for row, found in enumerate(self._departures(reader, deviations, forced[bins])):
                if self.measured == "links" and (group := _uneven_group(found, self.link_levels.mean())):
                    found = next(self._departures(self._around(reader, group), deviations[[row]], forced[bins[[row]]]))
                lost = zip(failures, sizes, strict=True)
                silences = [Departure(one.kind, one.target, size[row], SILENT, (), one.links) for one, size in lost]
                yield silences + [one for one in found if all(one[:2] != other[:2] for other in silences)]

    def silent(self, values: Floats, times: Floats) -> Bools:
        """Bins x links: which have fallen silent."""
        silent = self._loads(values) < self.silent_below
        return silent | self.baseline.silent(values, times) if self.measured == "series" else silent

    def share_of_usual(self, links: tuple[int, ...], values: Floats, times: Floats) -> float:
        """The median ratio of these links' load to the usual, over the bins in which they are not silent; else 1."""
        loads, usual = (self._loads(table)[:, list(links)] for table in (values, self.baseline.at(times)))
        carrying = (
            ~self.silent(values, times)[:, list(links)].any(axis=1) & (loads.sum(axis=1) > 0) & (usual.sum(axis=1) > 0)
        )
        return float(np.median(loads[carrying].sum(axis=1) / usual[carrying].sum(axis=1))) if carrying.any() else 1.0

    def loads_with(self, changes: Iterable[tuple[str, float]], times: Floats, last: Floats | None = None) -> Floats:
        """Bins x links: the smooth loads at these times. The last bin, or `last` in its place, gets these changes."""
        values = self.baseline.daily.at(times)
        last = values[-1] if last is None else last
        values[-1] = np.maximum(last + self._added(self.reader, changes), np.minimum(last, values[-1]) / 10)
        return self._loads(values)

    def _departures(self, reader: Reader, deviations: Floats, forced: Bools) -> Iterator[list[Departure]]:
        targets, sizes = reader.search(deviations, self.deepest, forced)
        for columns, row, must in zip(targets.tolist(), sizes.tolist(), forced.tolist(), strict=True):
            changes = {self.names[column]: size for column, size in zip(columns, row, strict=True) if column >= 0}
            if self.measured == "links" and len(changes) > 2:
                changes = uncrossed(changes, partial(self._same_links, reader))
            found = [
                departure(target, size, abs(size) / reader.peaks.item(int(size < 0), self._index[target]))
                for target, size in changes.items()
            ]
            if self.measured != "series":
                found = grouped(found)
            yield [one for one in found if one.strength >= FAINT] or found[: int(must)]

    def _same_links(self, reader: Reader, these: list[str], those: list[str]) -> bool:
        if not self._index.keys() >= set(those):
            return False
        changes = [(target, 1.0) for target in these] + [(target, -1.0) for target in those]
        return bool(np.abs(self._added(reader, changes)).max() < 1e-9)

    def _added(self, reader: Reader, changes: Iterable[tuple[str, float]]) -> Floats:
        """What these signed sizes add to each measured column."""
        return reader.added((self._index[target], change) for target, change in changes)

    def _loads(self, values: Floats) -> Floats:
        return link_loads(values, self.routing) if self.measured == "flows" else values

    def _under_silence(self, key: bytes) -> tuple[Reader, list[silence.Failure]]:
        """What the silent links mean, and a reader that is blind to the traffic that they lost or moved."""
        routing, reader, silent = self.routing, self.reader, np.frombuffer(key, dtype=bool)
        if self.measured == "series":
            failures = [silence.Failure("outage", routing.links[at], (at,)) for at in np.flatnonzero(silent).tolist()]
            return _blind_to_columns(reader, silent), failures
        failures = silence.failures(routing, silent, self.silent_below > 0, self.link_levels)
        dark = silence.dark_flows(routing, failures)
        if self.measured == "flows":  # Flows take no detours.
            return _blind_to_columns(reader, dark), [failure for failure in failures if failure.kind == "outage"]

        # Each flow that is lost or moved has an unknown size, about that which the usual loads suggest.
        matrix = silence.detours(routing, silent)
        lost = dark | (silent @ matrix > 0.5)
        moves = (matrix.multiply(~lost) - routing.matrix).multiply(silence.flow_levels(routing, self.link_levels))
        together = moves.sum(axis=1)
        doubts = (moves @ moves.T).toarray() + 100 * np.outer(together, together)
        doubts += np.diag(silent * (100 * self.link_levels.max()) ** 2)
        rerouted = matrix is not routing.matrix
        directions = targets_of(replace(routing, matrix=matrix)).matrix if rerouted else reader.directions
        changed = reader.blind_to(doubts, directions)
        changed.peaks[:, np.flatnonzero(lost)] = UNSEEN
        return changed, failures

    def _around_group(self, reader: Reader, group: str) -> Reader:
        """A reader that sees a group's total, however that is shared among its flows."""
        side = int(group.startswith("all>"))
        node = group.split(">")[side]
        flows = [at for at, flow in enumerate(self.routing.flows) if flow.split(">")[side] == node]
        moves = reader.directions[:, flows].toarray() - reader.directions[:, [self._index[group]]].toarray()
        return reader.blind_to(self.link_levels.mean() ** 2 * moves @ moves.T, reader.directions)


def _blind_to_columns(reader: Reader, columns: Bools) -> Reader:
    precision = sparse.diags_array(reader.precision.diagonal() * ~columns, format="csc")
    return Reader.of(reader.directions, precision, reader.peaks)


def _uneven_group(found: list[Departure], least_mbps: float) -> str | None:
    """The largest clear flood of a group whose flows differ. Too many of them for the search leave false traces."""
    groups = [one for one in found if one.kind == "flood" and len(one.parts) > 1 and one.strength > CLEAR]
    largest = max(groups, key=lambda one: one.mbps, default=None)
    return largest.target if largest and largest.mbps > least_mbps else None


@lru_cache(maxsize=1)
def _targets(routing: Routing, measured: Measured) -> tuple[tuple[str, ...], sparse.csc_array]:
    """The names of the flows and the groups, and their directions among the measured columns."""
    if measured == "series":
        return routing.flows, routing.matrix
    if measured == "flows":
        routing = replace(routing, matrix=sparse.eye_array(len(routing.flows), format="csc"), links=routing.flows)
    targets = targets_of(routing)
    return targets.names, targets.matrix


def _deepest_falls(directions: sparse.csc_array, highest: Floats) -> Floats:
    """No flow loses much more than the least loaded of its columns carries."""
    crossed = sparse.diags_array(1 / np.maximum(highest, 1e-12), format="csc") @ directions
    return 1.5 / np.maximum(crossed.max(axis=0).toarray().ravel(), 1e-300)
