"""The attacker's side of the timeline: it asks each scheme for chaff, and holds it to its budget.

The timeline calls `plan_chaff` as each week begins. A campaign's schedule gives the week's *volume*, which is a share
of some clean traffic, and its *budget* is that volume in Mbit/s. The scheme gets the budget and a *view*, which is as
much of the week as it declares to know. A volume is *unmet* if the scheme cannot spend it on that target.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from netanom.attacks.base import Scheme, UnmetVolume, View
from netanom.attacks.floods import Flood
from netanom.attacks.injection import Injection, is_uneven, shares_of
from netanom.attacks.schedules import Schedule, VolumeBase
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.core.seeds import generator
from netanom.network.targets import Target
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.chaff_trials import over_all_bins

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
    """The campaigns whose volume cannot be met, by their numbers in the list, with the reason."""


def plan_chaff(
    campaigns: Sequence[Campaign], context: AttackerContext, directions: Floats, week_index: int, seed: int, repeat: int
) -> ChaffPlan:
    """Ask every campaign's scheme for one week of chaff.

    Args:
        campaigns: In the order of the monitor's targets.
        context: What the attacker could know of the week.
        directions: Campaigns x links: the load that 1 Mbit/s to each target adds, with no link down.
        week_index: The week of traffic, from 0.
        seed: The scenario's seed.
        repeat: The number of the repeat. With the seed, the week and the target, it fixes a scheme's random draws.
    """
    budgets, unmet = _budgets(campaigns, context, directions, week_index)
    targets = [campaign.target for campaign in campaigns]
    if not budgets.any():
        no_chaff = np.broadcast_to(0.0, (len(targets), len(context.week.loads)))
        return ChaffPlan(Injection(targets, no_chaff), budgets, unmet)

    chaff = np.zeros((len(campaigns), len(context.loads)))
    shares = {}
    with_budget = np.flatnonzero(budgets).tolist()
    # Batches of campaigns, each as a list of their numbers.
    waiting = deque(_batches_with_one_view(campaigns, context, with_budget))
    while waiting:
        batch = waiting.popleft()
        first = campaigns[batch[0]]
        scheme = first.scheme
        view = context.view(scheme.knows, first.target, batch[0], first.quiet, first.flood)
        chaff_many = fast_method(scheme, "chaff_many", "chaff")
        try:
            if chaff_many:
                proposed = np.asarray(chaff_many(view, budgets[batch]), dtype=float)
            else:
                # The draws follow the target and not its number, so they do not depend on the other campaigns.
                target_key = first.target.flows[0] if view.flows == 1 else first.target.name
                rng = generator(seed, "chaff", repeat, target_key, week_index)
                budget = float(budgets[batch[0]])
                proposed = np.asarray(scheme.chaff(view, budget, rng), dtype=float)[None]
        except UnmetVolume as reason:
            if len(batch) > 1:
                # Perhaps only some of the batch's budgets cannot be met.
                waiting.extend([number] for number in batch)
            else:
                unmet[batch[0]] = str(reason)
            continue
        chaff[batch] = _within_budget(scheme, proposed, budgets[batch], view)
        if proposed.ndim == 3:  # The scheme gave a row for each flow of the target.
            for number, by_flow in zip(batch, proposed, strict=True):
                if is_uneven(by_flow):
                    shares[number] = shares_of(over_all_bins(by_flow, context.week))
    context.forget_trials()
    return ChaffPlan(Injection(targets, over_all_bins(chaff, context.week), shares), budgets, unmet)


def _budgets(
    campaigns: Sequence[Campaign], context: AttackerContext, directions: Floats, week_index: int
) -> tuple[Floats, dict[int, str]]:
    """Each campaign's volume in Mbit/s, and the reason for each that can have none."""
    links_crossed = directions.sum(axis=1)
    unmeasured = np.flatnonzero(links_crossed == 0).tolist()
    unmet = dict.fromkeys(unmeasured, "no measured link carries it")
    volumes = np.array([campaign.schedule.volume(week_index) for campaign in campaigns])
    budgets = np.zeros(len(campaigns))
    active = np.flatnonzero((volumes > 0) & (links_crossed > 0))
    if not len(active) or not len(context.loads):
        return budgets, unmet

    path_means = (directions[active] @ context.link_means) / links_crossed[active]
    for number, path_mean in zip(active.tolist(), path_means.tolist(), strict=True):
        campaign = campaigns[number]
        if campaign.volume_of == "path":
            base = path_mean
        elif campaign.volume_of == "ingress":
            ingress_links = list(context.ingress_links(campaign.target))
            base = context.link_means[ingress_links].sum()
        else:
            base = context.flow_mean(campaign.target)
        budgets[number] = volumes[number] * base
        if not base:
            unmet[number] = f"the volume is a share of its {campaign.volume_of}, which carries no traffic"
    return budgets, unmet


def _batches_with_one_view(
    campaigns: Sequence[Campaign], context: AttackerContext, numbers: list[int]
) -> list[list[int]]:
    """Sort the campaigns with these numbers into batches, so that one call of `chaff_many` serves each batch.

    A batch has one scheme and one view. A campaign is alone in its batch if its scheme lacks that method, or knows the
    detector.
    """
    # Schemes need not be hashable, so they are told apart by their ids.
    schemes = {id(campaign.scheme): campaign.scheme for campaign in campaigns}
    has_chaff_many = {key for key, scheme in schemes.items() if fast_method(scheme, "chaff_many", "chaff")}
    batches: dict[Hashable, list[int]] = defaultdict(list)
    for number in numbers:
        target = campaigns[number].target
        scheme = campaigns[number].scheme
        if id(scheme) not in has_chaff_many or scheme.knows == "detector":
            batches[number].append(number)
        elif scheme.knows == "ingress":
            batches[id(scheme), context.ingress_links(target), len(target.flows)].append(number)
        else:
            batches[id(scheme), target].append(number)
    # Searches on one target follow each other, so that they can share their trials.
    return sorted(batches.values(), key=lambda batch: campaigns[batch[0]].target)


def _within_budget(scheme: Scheme, proposed: Floats, budgets: Floats, view: View) -> Floats:
    """Check what a scheme proposed, and return its totals (budgets x bins), scaled down where they pass the budget."""
    totals_shape = (len(budgets), view.bins)
    by_flow_shape = (len(budgets), view.flows, view.bins)
    if proposed.shape not in (totals_shape, by_flow_shape) or not (proposed.min() >= 0 and proposed.max() < np.inf):
        raise InputError(
            f"{type(scheme).__name__}.chaff must return view.bins ({view.bins}) finite numbers, none negative, or such "
            "a row for each of view.flows. netanom.check_attack says more."
        )
    chaff = proposed.sum(axis=1) if proposed.ndim == 3 else proposed
    means = chaff.mean(axis=1)
    if (means > budgets * (1 + _BUDGET_TOLERANCE)).any():
        factors = budgets / np.maximum(means, budgets)
        return chaff * factors[:, None]
    return chaff
