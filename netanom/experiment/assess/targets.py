"""The sample of targets that an assessment attacks.

A target is a single flow, or a *victim*: all the flows to one node from the others, attacked together.
"""

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.seeds import generator
from netanom.network.routing import Routing
from netanom.network.targets import Target, direction_matrix, flow_groups, flow_target, victims

VICTIM_SHARE = 1 / 3
"""The share of a sample that is victims, which are attacked from every other node. The rest are single flows."""


def sample_targets(routing: Routing, link_means: Floats, size: int | None, seed: int) -> tuple[list[Target], int]:
    """A sample of the flows between different nodes, and of the victims.

    Each kind is ordered by the load of its links and sampled at even steps from a random start, so that even a small
    sample has lightly and heavily loaded targets.

    Args:
        routing: The network.
        link_means: Each link's mean load in Mbit/s.
        size: The number of targets, or None for all of them.
        seed: Sets the random start.

    Returns:
        The sample, and the number of targets that it was drawn from.
    """
    # A node's flow to itself is in no group.
    between_nodes: list[int] = []
    for group in flow_groups(routing, onto=True).values():
        between_nodes.extend(group.flows)
    between_nodes.sort()
    flows = _ordered_by_load([flow_target(routing, flow) for flow in between_nodes], routing, link_means)
    groups = _ordered_by_load([victim for victim in victims(routing) if len(victim.flows) > 1], routing, link_means)
    total = len(flows) + len(groups)
    if size is None or size >= total:
        return _in_network_order(flows) + _in_network_order(groups), total

    group_count = min(round(VICTIM_SHARE * size), len(groups))
    # Where there are too few single flows, victims make up the size.
    group_count = max(group_count, size - len(flows))
    rng = generator(seed, "targets")
    sample = _at_even_steps(flows, size - group_count, rng)
    sample += _at_even_steps(groups, group_count, rng)
    return sample, total


def _ordered_by_load(targets: list[Target], routing: Routing, link_means: Floats) -> list[Target]:
    """The targets whose links carry traffic, from the lowest mean load on those links to the highest."""
    if not targets:
        return []
    directions = direction_matrix(targets, routing)
    total_loads = link_means @ directions
    path_lengths = directions.sum(axis=0)
    loaded = np.flatnonzero(total_loads > 0)
    mean_loads = total_loads[loaded] / path_lengths[loaded]
    lightest_first = loaded[np.argsort(mean_loads, kind="stable")]
    return [targets[index] for index in lightest_first.tolist()]


def _in_network_order(targets: list[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: target.flows)


def _at_even_steps(targets: list[Target], count: int, rng: np.random.Generator) -> list[Target]:
    """A systematic sample of `count` targets."""
    start = rng.random()
    return [targets[int((step + start) * len(targets) / count)] for step in range(count)]
