"""The attacker's side of the timeline: it asks each scheme for chaff, and holds it to its budget.

The timeline calls `plan_chaff` as each week begins. A campaign's schedule gives the week's *volume*, which is a share
of some clean traffic, and its *budget* is that volume in Mbit/s. The scheme gets the budget and a *view*, which is as
much of the week as it declares to know. A volume is *unmet* if the scheme cannot spend it on that target.

A *place* is a campaign's index in the list, and the *nominal* routing is the one with no link down.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from netanom.attacks.base import Scheme, UnmetVolume, View
from netanom.attacks.floods import Flood
from netanom.attacks.injection import Injection, shares_of
from netanom.attacks.schedules import Schedule, VolumeBase
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.core.seeds import generator
from netanom.network.targets import Target
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.attempts import over_all_bins

_BUDGET_TOLERANCE = 1e-9
"""Chaff may pass its budget by this share, which is rounding error, without being scaled down."""


class Campaign(NamedTuple):
    """The poisoning of one target, on a copy of the network of its own."""

    target: Target
    scheme: Scheme
    schedule: Schedule
    quiet: bool = False
    """Whether chaff is cut to what the detector leaves unflagged."""
    flood: Flood | None = None
    """The DoS that a search against the detector prepares, if it is not the timeline's first."""
    volume_of: VolumeBase = "path"
    """The traffic that the schedule's volume is a share of."""


class ChaffPlan(NamedTuple):
    """One week's chaff, with an entry for each campaign."""

    injection: Injection
    budgets: Floats
    """The volume in Mbit/s."""
    unmet: dict[int, str]
    """The campaigns whose volume cannot be met, with the reason."""


def plan_chaff(
    campaigns: Sequence[Campaign], context: AttackerContext, directions: Floats, index: int, seed: int, repeat: int
) -> ChaffPlan:
    """Ask every campaign's scheme for one week of chaff.

    Args:
        campaigns: In the order of the monitor's targets.
        context: What the attacker could know of the week.
        directions: Campaigns x links: the load that 1 Mbit/s to each target adds, under the nominal routing.
        index: The week of traffic, from 0.
        seed: The scenario's seed.
        repeat: The number of the repeat. With the seed, the week and the target, it fixes a scheme's random draws.
    """
    budgets, unmet = _budgets(campaigns, context, directions, index)
    targets = [campaign.target for campaign in campaigns]
    if not budgets.any():
        no_chaff = np.broadcast_to(0.0, (len(targets), len(context.week.loads)))
        return ChaffPlan(Injection(targets, no_chaff), budgets, unmet)

    chaff = np.zeros((len(campaigns), len(context.loads)))
    shares = {}
    waiting = deque(_groups_with_one_view(campaigns, context, np.flatnonzero(budgets).tolist()))
    while waiting:
        group = waiting.popleft()
        first = campaigns[group[0]]
        scheme = first.scheme
        view = context.view(scheme.knows, first.target, group[0], first.quiet, first.flood)
        chaff_many = fast_method(scheme, "chaff_many", "chaff")
        try:
            if chaff_many:
                proposed = np.asarray(chaff_many(view, budgets[group]), dtype=float)
            else:
                # The draws follow the target and not its place, so they are the same in any batch.
                target_key = first.target.flows[0] if view.flows == 1 else first.target.name
                rng = generator(seed, "chaff", repeat, target_key, index)
                proposed = np.asarray(scheme.chaff(view, float(budgets[group[0]]), rng), dtype=float)[None]
        except UnmetVolume as reason:
            if len(group) > 1:
                # Perhaps only some of the group's budgets cannot be met.
                waiting.extend([place] for place in group)
            else:
                unmet[group[0]] = str(reason)
            continue
        chaff[group] = _within_budget(scheme, proposed, budgets[group], view)
        if proposed.ndim == 3:  # The scheme gave a row for each flow of the target.
            for campaign, by_flow in zip(group, proposed, strict=True):
                if (by_flow != by_flow[0]).any():
                    shares[campaign] = shares_of(over_all_bins(by_flow, context.week))
    context.forget_trials()
    return ChaffPlan(Injection(targets, over_all_bins(chaff, context.week), shares), budgets, unmet)


def _budgets(
    campaigns: Sequence[Campaign], context: AttackerContext, directions: Floats, index: int
) -> tuple[Floats, dict[int, str]]:
    """Each campaign's volume in Mbit/s, and the reason for each that can have none."""
    links_crossed = directions.sum(axis=1)
    unmet = dict.fromkeys(np.flatnonzero(links_crossed == 0).tolist(), "no measured link carries it")
    volumes = np.array([campaign.schedule.volume(index) for campaign in campaigns])
    budgets = np.zeros(len(campaigns))
    active = np.flatnonzero((volumes > 0) & (links_crossed > 0))
    if not len(active) or not len(context.loads):
        return budgets, unmet

    path_means = (directions[active] @ context.link_means) / links_crossed[active]
    for place, path_mean in zip(active.tolist(), path_means.tolist(), strict=True):
        campaign = campaigns[place]
        if campaign.volume_of == "path":
            base = path_mean
        elif campaign.volume_of == "ingress":
            base = context.link_means[list(context.ingress_links(campaign.target))].sum()
        else:
            base = context.flow_mean(campaign.target)
        budgets[place] = volumes[place] * base
        if not base:
            unmet[place] = f"the volume is a share of its {campaign.volume_of}, which carries no traffic"
    return budgets, unmet


def _groups_with_one_view(
    campaigns: Sequence[Campaign], context: AttackerContext, places: list[int]
) -> list[list[int]]:
    """Group the campaigns at these places, so that one call of `chaff_many` serves all that get the same view.

    A scheme without that method, or one that knows the detector, gets a call for each campaign.
    """
    schemes = {id(campaign.scheme): campaign.scheme for campaign in campaigns}
    knowledge = {key: scheme.knows for key, scheme in schemes.items() if fast_method(scheme, "chaff_many", "chaff")}
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for place in places:
        target = campaigns[place].target
        scheme = id(campaigns[place].scheme)
        knows = knowledge.get(scheme, "detector")
        if knows == "detector":
            groups[place].append(place)
        elif knows == "ingress":
            groups[scheme, context.ingress_links(target), len(target.flows)].append(place)
        else:
            groups[scheme, target].append(place)
    # Searches on one target follow each other, so that they can share their trials.
    return sorted(groups.values(), key=lambda group: campaigns[group[0]].target)


def _within_budget(scheme: Scheme, proposed: Floats, budgets: Floats, view: View) -> Floats:
    """Check what a scheme proposed, and return its totals (budgets x bins), scaled down where they pass the budget."""
    shapes = (len(budgets), view.bins), (len(budgets), view.flows, view.bins)
    if proposed.shape not in shapes or not (proposed.min() >= 0 and proposed.max() < np.inf):
        raise InputError(
            f"{type(scheme).__name__}.chaff must return view.bins ({view.bins}) finite numbers, none negative, or such "
            "a row for each of view.flows. netanom.check_attack says more."
        )
    chaff = proposed.sum(axis=1) if proposed.ndim == 3 else proposed
    means = chaff.mean(axis=1)
    if (means > budgets * (1 + _BUDGET_TOLERANCE)).any():
        return chaff * (budgets / np.maximum(means, budgets))[:, None]
    return chaff
