"""What in the network would cause the changes in the series: a flow, a victim, a source, a node or a cut link.

`grouping` measures an event's `Signature`, the change in every series, and `Namer` returns the `Cause` that fits it.
"Naming" in docs/detect.md has the rules as a table. These terms are used:

- The *first series* is the one whose change is being explained.
- A *victim* stands for all flows to one node, and a *source* for all flows from one node.
- An *access link* carries traffic into or out of the network at a node. A *backbone link* joins two nodes.
- A flood is *throttled* if a full link drops part of it, so that less of it arrives than was sent.
- A *dark node* is one that has stopped carrying traffic.
- The *cost* of a cause is the weighted sum of squares of the changes that it leaves unexplained. Its *gain* is how much
  lower that is than with no cause at all.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.incidents.incident import Kind
from netanom.incidents.measurements import SeriesLayout
from netanom.network.ends import OUTSIDE, Ends
from netanom.network.targets import Target, flow_groups

# These were chosen on the planted events and the real rises of the tuning weeks in benchmarks/incident_results.py.
NOISE_SHARE = 0.25
"""A series' noise is taken to be this share of its limit."""
PATH_ERROR = 0.05
"""The links of a path may disagree by this share of a change, since they are polled apart and may drop traffic."""
OVERSHOOT_COST = 4
"""Load that a cause predicts and a series lacks costs this many times as much as load that it leaves unexplained.

Other events can add to a series, but nothing hides a flood on its own path.
"""
MIN_FIT = 0.5
"""A flow is a name only if it gains this share of what explaining the first series alone would gain."""
MAX_MEMBER_SHARE = 0.7
"""A victim or a source is a name only if no one flow has a larger share of its traffic."""
GROUP_COST = 0.4
"""It must also leave no more than this share of the cost that the best single flow leaves."""
CUT_DOWN = 0.7
"""A link has lost part of a flood if it shows less than this share of it."""
MIN_DETOUR = 0.3
"""A silent link is cut, with its traffic rerouted, if other links gain this share of what it lost."""

MAX_MOVED = 1.5
"""A failure changes no link by more than this multiple of the traffic that it displaces. More is another event."""

_SIZES = np.geomspace(0.15, 1.1, 10)
"""The sizes that are tried for each flow, as shares of the change in the first series."""


class Signature(NamedTuple):
    """What all series did at the height of an event. Arrays have an entry for each series."""

    first: int
    """The series that drew attention to the event."""
    changes: Floats
    """In Mbit/s, and NaN for a series without values."""
    limits: Floats
    """The rise in Mbit/s at which a series leaves its usual range."""
    silent: Bools
    """Whether a series has fallen to almost nothing."""
    full: Bools
    """Whether a series has reached its capacity."""


class Cause(NamedTuple):
    """An explanation of a signature."""

    kind: Kind
    target: str
    shares: Floats
    """For each series, its change for each Mbit/s of the event. Most are zero."""
    gauges: Ints
    """The series whose changes tell the size of the event."""
    named: bool = True
    """False if nothing in the network fits, and the target is only the first series."""


@dataclass(frozen=True, eq=False)
class Namer:
    """Names signatures on one network."""

    layout: SeriesLayout

    def explain(self, signature: Signature) -> Cause:
        """The first of these that fits: a dark node, a cut link, a victim or a source, a flow, the series itself."""
        cause = None
        if self.layout.kind != "series":
            if signature.silent[signature.first]:
                cause = self._dark_node(signature) or self._cut_link(signature)
            cause = cause or self._traffic(signature)
        return cause or self.unnamed(signature)

    def unnamed(self, signature: Signature) -> Cause:
        """The change of the first series alone."""
        sign = np.sign(signature.changes[signature.first])
        shares = np.zeros(len(signature.changes))
        shares[signature.first] = sign
        return Cause(_kind(sign), self.layout.names[signature.first], shares, np.array([signature.first]), named=False)

    def _dark_node(self, signature: Signature) -> Cause | None:
        """A node with a silent access link or, where those are not measured, with all its other links silent."""
        changes = np.nan_to_num(signature.changes)
        causes = []
        for node, (access, backbone) in self._links_of_nodes.items():
            gauges = access[signature.silent[access]]
            if not len(access) and len(backbone) > 2 and signature.silent[backbone].all():
                gauges = backbone
            gauges = gauges[changes[gauges] < 0]
            if not len(gauges):
                continue
            lost = -changes[gauges].sum()
            # The flows that begin or end at the node, and then the series that carry any of them.
            flows = np.array([ends is not None and node in ends for ends in self.layout.routing.flow_ends])
            carries = self.layout.matrix @ flows > 0
            # Traffic that passed through the node may take a detour.
            moved = max(lost, -changes[backbone].sum())
            shares = np.where(carries & (np.abs(changes) < MAX_MOVED * moved), changes / lost, 0)
            if shares[signature.first]:
                causes.append((lost, Cause("outage", node, shares, gauges)))
        if not causes:
            return None
        # Of several dark nodes, name the one that lost most traffic.
        return max(causes, key=lambda pair: pair[0])[1]

    def _cut_link(self, signature: Signature) -> Cause | None:
        """A silent backbone link, in one direction or both, whose traffic other links have taken over."""
        routing = self.layout.routing
        if self.layout.kind == "flows" or not self._backbone[signature.first]:
            return None
        ends = routing.link_ends[signature.first]
        assert ends is not None
        gauges = [signature.first]
        opposite = routing.link_index.get(ends.reversed().name)
        if opposite is not None and signature.silent[opposite] and signature.changes[opposite] < 0:
            gauges.append(opposite)
        changes = np.where(self._backbone, np.nan_to_num(signature.changes), 0)
        lost = -changes[gauges].sum()
        changes[np.abs(changes) > MAX_MOVED * lost] = 0
        if changes.max() < MIN_DETOUR * -changes[signature.first]:
            return None
        return Cause("reroute", ends.name, changes / lost, np.array(gauges))

    def _traffic(self, signature: Signature) -> Cause | None:
        """The flow that fits best, or else all flows to its destination or from its source."""
        sign = np.sign(signature.changes[signature.first])
        # A fall is fitted as a rise, with the signs turned. Changes in the other direction are not this event's.
        changes = np.fmax(sign * signature.changes, 0)
        size = changes[signature.first]
        # A series' weight is one over the variance that is assumed for its error.
        weights = 1 / ((NOISE_SHARE * signature.limits) ** 2 + (PATH_ERROR * size) ** 2)
        weights[np.isnan(signature.changes)] = 0
        fit = self._best_flow(signature.first, changes, weights)
        if fit is None:
            return None
        flow, flow_mbps, gain = fit
        path = self._path(flow)
        explained = flow_mbps * path
        cause = None
        if gain >= MIN_FIT * weights[signature.first] * size**2:
            cause = Cause(_kind(sign), self.layout.routing.flows[flow], sign * path, np.flatnonzero(path))

        throttled = self._throttled_flow(signature, weights, gain)
        if throttled is not None:
            flow = throttled
            path = self._path(flow)
            # Each link keeps the change that it shows, and the first series tells how much was sent.
            explained = changes * (path > 0)
            cause = Cause("flood", self.layout.routing.flows[flow], explained / size, np.array([signature.first]))

        full = signature.full & (path > 0)
        if full.any():
            # The links behind a full one show only what it let through, which says nothing of the sources.
            weights[(path > 0) & (changes < MAX_MOVED * changes[full].max())] = 0
        # A group replaces the single flow only if it fits much better.
        highest_cost = GROUP_COST * _cost(changes - explained, weights)
        risen_ports = self._egress & (signature.changes > signature.limits)
        for group in self._groups_of(flow):
            paths = self.layout.matrix[:, list(group.flows)].toarray()
            carries = paths.any(axis=1)
            cost = _group_cost(paths, changes, weights, risen_ports)
            if cost < highest_cost:
                highest_cost = cost
                # The sources' shares are unknown, so the busiest series gives the size.
                gauge = int(np.argmax(changes * carries))
                shares = sign * changes * carries / changes[gauge]
                cause = Cause(_kind(sign), group.name, shares, np.array([gauge]))
        return cause

    def _best_flow(self, first: int, changes: Floats, weights: Floats) -> tuple[int, float, float] | None:
        """Of the flows that cross the first series: the best, its Mbit/s, and by how much it lowers the cost."""
        crossing = self.layout.by_series[[first]]
        if not crossing.nnz:
            return None
        paths = self.layout.matrix[:, crossing.indices]
        # Every flow is tried at each of `_SIZES`. `paths` is sparse: `indices` lists the series of one flow after
        # another, `data` has their shares of the flow, and `indptr` says where each flow begins. So `sizes` is
        # sizes x flows, and `predicted` is sizes x the entries of that list.
        sizes = np.outer(_SIZES, changes[first] / crossing.data)
        predicted = np.repeat(sizes, np.diff(paths.indptr), axis=1) * paths.data
        observed = changes[paths.indices]
        gains = weights[paths.indices] * (observed**2 - _squares(observed - predicted))
        gains = np.add.reduceat(gains, paths.indptr[:-1], axis=1)  # Summed over each path: sizes x flows.
        size, flow = np.unravel_index(gains.argmax(), gains.shape)
        return int(crossing.indices[flow]), float(sizes[size, flow]), float(gains[size, flow])

    def _throttled_flow(self, signature: Signature, weights: Floats, least_gain: float) -> int | None:
        """The flow of a throttled flood, or None if the event is none. The full link's capacity need not be known.

        Args:
            signature: The event.
            weights: The weight of each series' squared error.
            least_gain: The gain of the best flow that has one size on all its links. This flow must gain more.
        """
        changes = signature.changes
        size = changes[signature.first]
        if self.layout.kind != "links" or size < 0:
            return None
        flows = self.layout.by_series[[signature.first]].indices
        paths = self.layout.matrix[:, flows]

        # Of the flows whose links have all risen or are full, take the one whose links hold most of the changes.
        # As in `_best_flow`, `links` lists the links of one flow after another.
        links = paths.indices
        calm = (changes[links] < signature.limits[links] * paths.data) & ~signature.full[links]
        gains = np.add.reduceat(weights[links] * np.nan_to_num(changes[links]) ** 2, paths.indptr[:-1])
        gains[np.logical_or.reduceat(calm, paths.indptr[:-1])] = 0
        best = gains.argmax()
        if gains[best] <= least_gain:
            return None

        path = self._path(flows[best])
        on_path = path > 0
        cut_down = changes < CUT_DOWN * size * path
        entry = on_path & self._entry_links(flows[best])
        if entry.any() and cut_down[entry].all():  # It grows on its way, so it is several floods that meet.
            return None
        if (cut_down | signature.full)[on_path].any():
            return int(flows[best])
        return None

    def _entry_links(self, flow: int) -> Bools:
        """Which links come from outside the network, or from a flow's source."""
        routing = self.layout.routing
        flow_ends = routing.flow_ends[flow] or Ends(OUTSIDE, OUTSIDE)
        return np.array([ends is not None and ends.source in (OUTSIDE, flow_ends.source) for ends in routing.link_ends])

    def _path(self, flow: int) -> Floats:
        """The share of a flow that each series carries."""
        return self.layout.matrix[:, [flow]].toarray().ravel()

    def _groups_of(self, flow: int) -> list[Target]:
        """All flows to this flow's destination, and all flows from its source."""
        ends = self.layout.routing.flow_ends[flow]
        if ends is None:
            return []
        groups = self._victims.get(ends.destination), self._sources.get(ends.source)
        return [group for group in groups if group]

    @cached_property
    def _victims(self) -> dict[str, Target]:
        return flow_groups(self.layout.routing, onto=True)

    @cached_property
    def _sources(self) -> dict[str, Target]:
        return flow_groups(self.layout.routing, onto=False)

    @cached_property
    def _backbone(self) -> Bools:
        """Which links join two nodes."""
        return np.array([ends is not None and not ends.is_access_link for ends in self.layout.routing.link_ends])

    @cached_property
    def _egress(self) -> Bools:
        """Which series are links that leave the network."""
        egress = np.zeros(len(self.layout.names), dtype=bool)
        for link, ends in enumerate(self.layout.routing.link_ends):
            egress[link] = ends is not None and ends.destination == OUTSIDE
        return egress

    @cached_property
    def _links_of_nodes(self) -> dict[str, tuple[Ints, Ints]]:
        """For each node, the series that are its access links, and those that are its other links."""
        links: dict[str, list[int]] = {}
        for link, ends in enumerate(self.layout.routing.link_ends):
            for node in ends or Ends(OUTSIDE, OUTSIDE):
                links.setdefault(node, []).append(link)
        links.pop(OUTSIDE, None)
        arrays = {node: np.array(rows) for node, rows in links.items()}
        return {node: (rows[~self._backbone[rows]], rows[self._backbone[rows]]) for node, rows in arrays.items()}


def _kind(sign: float) -> Kind:
    if sign > 0:
        return "flood"
    return "outage"


def _squares(unexplained: Floats) -> Floats:
    """Squared errors, with those of overshooting counted `OVERSHOOT_COST` times."""
    return unexplained**2 * np.where(unexplained < 0, OVERSHOOT_COST, 1)


def _cost(unexplained: Floats, weights: Floats) -> float:
    """Sum the weighted squared errors, each less the 1 that noise accounts for.

    Otherwise, the noise of a large network's many series would hide the difference between two causes.
    """
    return float(np.maximum(weights * _squares(unexplained) - 1, 0).sum())


def _group_cost(paths: Floats, changes: Floats, weights: Floats, risen_ports: Bools) -> float:
    """The cost that a group of flows leaves at its best sizes. It is infinite if one flow has most of the traffic.

    Args:
        paths: Series x the flows of the group.
        changes: The change of each series, in Mbit/s.
        weights: The weight of each series' squared error.
        risen_ports: Which series are egress links that have left their range.
    """
    from scipy.optimize import nnls

    rows = paths.any(axis=1)
    if not rows.any():
        return np.inf
    # A victim's port may be full. So the Mbit/s that it drops are one more unknown, beside those of the flows.
    victim_port = risen_ports & paths.all(axis=1)
    effects = np.column_stack([paths, np.where(victim_port, -1, 0)])
    # Non-negative least squares gives them. Scaling the rows by these roots makes it a weighted fit.
    roots = np.sqrt(weights[rows])
    unknowns, _ = nnls(effects[rows] * roots[:, None], changes[rows] * roots)
    sizes = unknowns[:-1]
    if sizes.max() >= MAX_MEMBER_SHARE * sizes.sum():
        return np.inf
    return _cost(changes - effects @ unknowns, weights)


def likeliest_flows(changes: Floats, limits: Floats, layout: SeriesLayout) -> tuple[Ints, Floats]:
    """For each of some bins, the one flow that best explains its changes, by weighted least squares.

    Args:
        changes: Bins x series, in Mbit/s. Any cell may be NaN.
        limits: The limit of each of those cells. A series weighs less the larger its limit is.
        layout: The series.

    Returns:
        The index of each bin's flow, and that flow's change in Mbit/s.
    """
    flows = np.zeros(len(changes), dtype=int)
    sizes = np.zeros(len(changes))
    squared = layout.matrix.power(2)
    step = max(1, 2**20 // layout.matrix.shape[1])  # Bins x flows can fill the memory.
    # With the weights w and a flow's path a, the flow's best size is sum(w a change) / sum(w a^2). That size times
    # the numerator is how much the flow lowers the weighted squared error.
    for start in range(0, len(changes), step):
        rows = slice(start, start + step)
        weights = np.where(np.isnan(changes[rows]), 0, limits[rows].astype(float) ** -2)
        products = (np.nan_to_num(changes[rows]) * weights) @ layout.matrix
        estimates = products / np.maximum(weights @ squared, 1e-300)
        flows[rows] = (estimates * products).argmax(axis=1)
        sizes[rows] = np.take_along_axis(estimates, flows[rows, None], axis=1)[:, 0]
    return flows, sizes
