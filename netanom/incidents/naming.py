"""What in the network would cause the changes in the series: a flow, a group of flows, a node or a cut link.

`Namer` gets an event's `Signature`, the change in every series, and returns the `Cause` that fits it.
"Naming" in docs/detect.md has the rules as a table. These terms are used:

- The *trigger* is the series whose change is being explained.
- An *access link* carries traffic into or out of the network at a node. A *backbone link* joins two nodes.
- A flood is *throttled* if a full link drops part of it, so that less of it arrives than was sent.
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
from netanom.incidents.signature import Signature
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
"""A flow is a name only if it gains this share of what explaining the trigger alone would gain."""
MAX_MEMBER_SHARE = 0.7
"""All flows to a node, or from it, are a name only if no one flow has a larger share of their traffic."""
MAX_GROUP_COST = 0.4
"""They must also leave no more than this share of the cost that the best single flow leaves."""
THROTTLED_SHARE = 0.7
"""A link has lost part of a flood if it shows less than this share of it."""
MIN_DETOUR = 0.3
"""A silent link is cut, with its traffic rerouted, if other links gain this share of what it lost."""

MAX_MOVED = 1.5
"""A failure changes no link by more than this multiple of the traffic that it displaces. More is another event."""

_TRIED_SIZES = np.geomspace(0.15, 1.1, 10)
"""The sizes that are tried for each flow, as shares of the change in the trigger."""


class Cause(NamedTuple):
    """An explanation of a signature."""

    kind: Kind
    target: str
    shares: Floats
    """For each series, its change for each Mbit/s of the event. Most are zero."""
    sizing_series: Ints
    """The series whose changes tell the size of the event."""
    named: bool = True
    """False if nothing in the network fits, and the target is only the trigger."""

    @property
    def affected_series(self) -> Ints:
        """The series that it changes."""
        return np.flatnonzero(self.shares)

    @property
    def is_rise(self) -> bool:
        """Whether it adds traffic to the series that tell its size."""
        return bool(self.shares[self.sizing_series[0]] > 0)


@dataclass(frozen=True, eq=False)
class Namer:
    """Names signatures on one network."""

    layout: SeriesLayout

    def explain(self, signature: Signature) -> Cause:
        """The first of these that fits: a failed node, a cut link, a group of flows, a flow, the series itself."""
        cause = None
        if self.layout.kind != "series":
            if signature.silent[signature.trigger]:
                cause = self._failed_node(signature) or self._cut_link(signature)
            cause = cause or self._flow_or_group(signature)
        return cause or self.unnamed(signature)

    def unnamed(self, signature: Signature) -> Cause:
        """The change of the trigger alone."""
        trigger = signature.trigger
        sign = np.sign(signature.changes[trigger])
        shares = np.zeros(len(signature.changes))
        shares[trigger] = sign
        return Cause(_kind(sign), self.layout.names[trigger], shares, np.array([trigger]), named=False)

    def _failed_node(self, signature: Signature) -> Cause | None:
        """A node with a silent access link or, where those are not measured, with all its other links silent."""
        changes = np.nan_to_num(signature.changes)
        causes = []
        for node, (access, backbone) in self._links_of_nodes.items():
            silent_links = access[signature.silent[access]]
            if not len(access) and len(backbone) > 2 and signature.silent[backbone].all():
                silent_links = backbone
            silent_links = silent_links[changes[silent_links] < 0]
            if not len(silent_links):
                continue
            lost = -changes[silent_links].sum()
            # The flows that begin or end at the node, and then the series that carry any of them.
            flows = np.array([ends is not None and node in ends for ends in self.layout.routing.flow_ends])
            carries = self.layout.matrix @ flows > 0
            # Traffic that passed through the node may take a detour.
            moved = max(lost, -changes[backbone].sum())
            affected = carries & (np.abs(changes) < MAX_MOVED * moved)
            shares = np.where(affected, changes / lost, 0)
            if shares[signature.trigger]:
                causes.append((lost, Cause("outage", node, shares, silent_links)))
        if not causes:
            return None
        # Of several failed nodes, name the one that lost most traffic.
        return max(causes, key=lambda pair: pair[0])[1]

    def _cut_link(self, signature: Signature) -> Cause | None:
        """A silent backbone link, in one direction or both, whose traffic other links have taken over."""
        routing = self.layout.routing
        if self.layout.kind == "flows" or not self._backbone[signature.trigger]:
            return None
        ends = routing.link_ends[signature.trigger]
        assert ends is not None
        silent_links = [signature.trigger]
        opposite = routing.link_index.get(ends.reversed().name)
        if opposite is not None and signature.silent[opposite] and signature.changes[opposite] < 0:
            silent_links.append(opposite)
        changes = np.where(self._backbone, np.nan_to_num(signature.changes), 0)
        lost = -changes[silent_links].sum()
        changes[np.abs(changes) > MAX_MOVED * lost] = 0
        if changes.max() < MIN_DETOUR * -changes[signature.trigger]:
            return None
        return Cause("reroute", ends.name, changes / lost, np.array(silent_links))

    def _flow_or_group(self, signature: Signature) -> Cause | None:
        """The flow that fits best, or else all flows to its destination or from its source."""
        sign = np.sign(signature.changes[signature.trigger])
        # A fall is fitted as a rise, with the signs turned. Changes in the other direction are not this event's.
        changes = np.fmax(sign * signature.changes, 0)
        size = changes[signature.trigger]
        # A series' weight is one over the variance that is assumed for its error.
        weights = 1 / ((NOISE_SHARE * signature.limits) ** 2 + (PATH_ERROR * size) ** 2)
        weights[np.isnan(signature.changes)] = 0
        fit = self._best_flow(signature.trigger, changes, weights)
        if fit is None:
            return None
        flow, flow_mbps, gain = fit
        path = self._path(flow)
        explained = flow_mbps * path
        cause = None
        if gain >= MIN_FIT * weights[signature.trigger] * size**2:
            cause = Cause(_kind(sign), self.layout.routing.flows[flow], sign * path, np.flatnonzero(path))

        throttled_flow = self._throttled_flow(signature, weights, gain)
        if throttled_flow is not None:
            flow = throttled_flow
            path = self._path(flow)
            # Each link keeps the change that it shows, and the trigger tells how much was sent.
            explained = changes * (path > 0)
            cause = Cause("flood", self.layout.routing.flows[flow], explained / size, np.array([signature.trigger]))

        full = signature.full & (path > 0)
        if full.any():
            # The links behind a full one show only what it let through, which says nothing of the sources.
            passed_mbps = changes[full].max()
            behind_full_link = (path > 0) & (changes < MAX_MOVED * passed_mbps)
            weights[behind_full_link] = 0
        # A group replaces the single flow only if it fits much better.
        max_cost = MAX_GROUP_COST * _cost(changes - explained, weights)
        return self._best_group(signature, flow, changes, weights, max_cost) or cause

    def _best_group(
        self, signature: Signature, flow: int, changes: Floats, weights: Floats, max_cost: float
    ) -> Cause | None:
        """All flows to a flow's destination, or all flows from its source, whichever costs less.

        Args:
            signature: The event.
            flow: The single flow that fits it best.
            changes: Each series' change in the direction of the trigger's, and zero if it went the other way.
            weights: The weight of each series' squared error.
            max_cost: A group that costs this much is no answer.
        """
        sign = np.sign(signature.changes[signature.trigger])
        risen_ports = self._egress & (signature.changes > signature.limits)
        cause = None
        for group in self._groups_of(flow):
            paths = self.layout.matrix[:, list(group.flows)].toarray()
            cost = _group_cost(paths, changes, weights, risen_ports)
            if cost < max_cost:
                max_cost = cost
                # The sources' shares are unknown, so the busiest series gives the size.
                carries = paths.any(axis=1)
                busiest = int(np.argmax(changes * carries))
                shares = sign * changes * carries / changes[busiest]
                cause = Cause(_kind(sign), group.name, shares, np.array([busiest]))
        return cause

    def _best_flow(self, trigger: int, changes: Floats, weights: Floats) -> tuple[int, float, float] | None:
        """Of the flows that cross the trigger: the best, its Mbit/s, and by how much it lowers the cost."""
        crossing = self.layout.by_series[[trigger]]
        if not crossing.nnz:
            return None
        flows = crossing.indices
        paths = self.layout.matrix[:, flows]
        # A sparse matrix lists the hops of one flow after another: each hop's series, and its share of the flow.
        hop_series = paths.indices
        hop_shares = paths.data
        first_hops = paths.indptr[:-1]
        hop_counts = np.diff(paths.indptr)

        sizes = np.outer(_TRIED_SIZES, changes[trigger] / crossing.data)  # Tried sizes x flows.
        predicted = np.repeat(sizes, hop_counts, axis=1) * hop_shares  # Tried sizes x hops.
        observed = changes[hop_series]
        hop_gains = weights[hop_series] * (observed**2 - _squared_errors(observed - predicted))
        gains = np.add.reduceat(hop_gains, first_hops, axis=1)  # Summed over each path: tried sizes x flows.
        size, flow = np.unravel_index(gains.argmax(), gains.shape)
        return int(flows[flow]), float(sizes[size, flow]), float(gains[size, flow])

    def _throttled_flow(self, signature: Signature, weights: Floats, least_gain: float) -> int | None:
        """The flow of a throttled flood, or None if the event is none. The full link's capacity need not be known.

        Args:
            signature: The event.
            weights: The weight of each series' squared error.
            least_gain: The gain of the best flow that has one size on all its links. This flow must gain more.
        """
        changes = signature.changes
        size = changes[signature.trigger]
        if self.layout.kind != "links" or size < 0:
            return None
        flows = self.layout.by_series[[signature.trigger]].indices
        paths = self.layout.matrix[:, flows]

        # Of the flows whose links have all risen or are full, take the one whose links hold most of the changes.
        # As in `_best_flow`, `links` lists the links of one flow after another.
        links = paths.indices
        first_hops = paths.indptr[:-1]
        calm = (changes[links] < signature.limits[links] * paths.data) & ~signature.full[links]
        has_calm_link = np.logical_or.reduceat(calm, first_hops)
        hop_gains = weights[links] * np.nan_to_num(changes[links]) ** 2
        gains = np.add.reduceat(hop_gains, first_hops)
        gains[has_calm_link] = 0
        best = gains.argmax()
        if gains[best] <= least_gain:
            return None

        path = self._path(flows[best])
        on_path = path > 0
        throttled = changes < THROTTLED_SHARE * size * path
        entry = on_path & self._entry_links(flows[best])
        if entry.any() and throttled[entry].all():  # It grows on its way, so it is several floods that meet.
            return None
        if (throttled | signature.full)[on_path].any():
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
        groups = self._flows_to.get(ends.destination), self._flows_from.get(ends.source)
        return [group for group in groups if group]

    @cached_property
    def _flows_to(self) -> dict[str, Target]:
        return flow_groups(self.layout.routing, onto=True)

    @cached_property
    def _flows_from(self) -> dict[str, Target]:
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
            for node in ends or ():
                links.setdefault(node, []).append(link)
        links.pop(OUTSIDE, None)
        access_and_backbone = {}
        for node, listed in links.items():
            own_links = np.array(listed)
            is_backbone = self._backbone[own_links]
            access_and_backbone[node] = own_links[~is_backbone], own_links[is_backbone]
        return access_and_backbone


def _kind(sign: float) -> Kind:
    if sign > 0:
        return "flood"
    return "outage"


def _squared_errors(unexplained: Floats) -> Floats:
    """Squared errors, with those of overshooting counted `OVERSHOOT_COST` times."""
    return unexplained**2 * np.where(unexplained < 0, OVERSHOOT_COST, 1)


def _cost(unexplained: Floats, weights: Floats) -> float:
    """Sum the weighted squared errors, each less the 1 that noise accounts for.

    Otherwise, the noise of a large network's many series would hide the difference between two causes.
    """
    return float(np.maximum(weights * _squared_errors(unexplained) - 1, 0).sum())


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
