"""Names for columns, checked against their loads: what enters a node must leave it."""

from collections import defaultdict

import numpy as np

from netanom.core.errors import InputError
from netanom.ingest.options import TrafficOptions
from netanom.ingest.raw_table import RawTable
from netanom.ingest.reading import assemble
from netanom.network.routing import Routing

TOLERANCE = 0.05
"""The share by which two mean loads that should be equal may differ: routers drop, add and count a little."""


def mean_loads(parts: list[RawTable], options: TrafficOptions) -> dict[str, float]:
    """Each column's mean rate, in any one unit; nothing where the values cannot be read as they stand."""
    steps = np.concatenate([np.diff(part.values, axis=0).ravel() for part in parts])
    counters = options.counters or (steps > 0).sum() > 9 * (steps < 0).sum()
    unit = "B" if counters else options.unit or "B/s"
    options = options.model_copy(update={"counters": counters, "unit": unit})
    try:
        traffic = assemble(parts, options).traffic
    except InputError:
        return {}
    return dict(zip(traffic.columns, np.nanmean(traffic.values, axis=0).tolist(), strict=True))


def unbalanced(loads: dict[str, float], routing: Routing) -> dict[str, str]:
    """The links whose mean `loads` may be why a node does not pass on what it gets, each with the reason."""
    doubts, excess, complete = {}, {}, {}
    inward, outward = defaultdict(list), defaultdict(list)
    for link in routing.links:
        tail, _, head = link.partition(">")
        outward[tail].append(link)
        inward[head].append(link)
    for node in (inward.keys() & outward.keys()) - {"*"}:
        sides = inward[node], outward[node]
        enters, leaves = (sum(loads.get(link, 0) for link in side) for side in sides)
        all_in, all_out = (all(link in loads for link in side) for side in sides)
        # A link that is not measured can make up for too little on its own side only.
        if differ(enters, leaves) and (all_out if enters > leaves else all_in):
            excess[node] = (
                abs(enters - leaves),
                f"of 100 that enter {node}, {100 * leaves / (enters or 1e-12):.3g} leave",
            )
        if all_in and all_out:
            complete[node] = abs(enters - leaves)
    for node, (size, reason) in sorted(excess.items()):
        for link in inward[node] + outward[node]:
            other = next((end for end in link.split(">") if end != node), node)
            if complete.get(other, size) > size / 4:  # A wrong link would upset its other end as much.
                doubts[link] = reason
    return doubts


def differ(one: float, other: float) -> bool:
    """Whether two mean loads are too far apart to be the same traffic."""
    return abs(one - other) > TOLERANCE * max(one, other)
