"""The attacker's side of the timeline: it asks each scheme for chaff, and holds it to its budget."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from netanom.attacks.base import Scheme, UnmetVolume, View
from netanom.attacks.floods import Flood
from netanom.attacks.injection import Injection
from netanom.attacks.schedules import Schedule
from netanom.core.arrays import Floats
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.core.seeds import generator
from netanom.network.targets import Target
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.attempts import shares_of


class Campaign(NamedTuple):
    """The poisoning of one target, on a copy of the network of its own."""

    target: Target
    scheme: Scheme
    schedule: Schedule
    quiet: bool = False
    """Whether chaff is cut to what the detector leaves unflagged."""
    flood: Flood | None = None
    """The DoS that a search against the detector prepares, if not the timeline's first."""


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
    """The chaff of week `index`. `directions` is campaigns x links, under the nominal routing."""
    budgets, unmet = _budgets(campaigns, context, directions, index)
    targets = [campaign.target for campaign in campaigns]
    if not budgets.any():
        return ChaffPlan(
            Injection(targets, np.broadcast_to(0.0, (len(targets), len(context.week.loads)))), budgets, unmet
        )

    chaff, shares = np.zeros((len(campaigns), len(context.loads))), {}
    for places in _sharing_a_view(campaigns, context, np.flatnonzero(budgets).tolist()):
        target, scheme, _, quiet, flood = campaigns[places[0]]
        view = context.view(scheme.knows, target, places[0], quiet, flood)
        try:
            if many := fast_method(scheme, "chaff_many", "chaff"):
                proposed = np.asarray(many(view, budgets[places]), dtype=float)
            else:
                rng = generator(seed, "chaff", repeat, target.flows[0] if view.flows == 1 else target.name, index)
                proposed = np.asarray(scheme.chaff(view, float(budgets[places[0]]), rng), dtype=float)[None]
        except UnmetVolume as reason:
            unmet |= dict.fromkeys(places, str(reason))
            continue
        chaff[places] = _within_budget(scheme, proposed, budgets[places], view)
        for place, own in zip(places, proposed, strict=True) if proposed.ndim == 3 else ():
            if (own != own[0]).any():
                shares[place] = shares_of(context.in_place(own))
    context.forget_trials()
    return ChaffPlan(Injection(targets, context.in_place(chaff), shares), budgets, unmet)


def _budgets(
    campaigns: Sequence[Campaign], context: AttackerContext, directions: Floats, index: int
) -> tuple[Floats, dict[int, str]]:
    reach = directions.sum(axis=1)
    unmet = dict.fromkeys(np.flatnonzero(reach == 0).tolist(), "no measured link carries it")
    volumes = np.array([campaign.schedule.volume(index) for campaign in campaigns])
    budgets, active = np.zeros(len(directions)), np.flatnonzero((volumes > 0) & (reach > 0))
    if len(active) and len(context.loads):
        budgets[active] = volumes[active] * (directions[active] @ context.link_means) / reach[active]
        unmet |= dict.fromkeys(active[budgets[active] == 0].tolist(), "its links carry no traffic")
    return budgets, unmet


def _sharing_a_view(campaigns: Sequence[Campaign], context: AttackerContext, places: list[int]) -> list[list[int]]:
    """Campaigns that get the same view of the same scheme are served by one call, if it draws nothing at random."""
    schemes = {id(campaign.scheme): campaign.scheme for campaign in campaigns}
    batched = {key: scheme.knows for key, scheme in schemes.items() if fast_method(scheme, "chaff_many", "chaff")}
    watched = {target: context.watched_links(target) for target in {campaigns[place].target for place in places}}
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for place in places:
        target, key = campaigns[place].target, id(campaigns[place].scheme)
        if (knows := batched.get(key, "detector")) == "detector":
            groups[place].append(place)
        else:
            groups[key, (watched[target], len(target.flows)) if knows == "ingress" else target].append(place)
    return sorted(groups.values(), key=lambda group: campaigns[group[0]].target)  # A target's searches share trials.


def _within_budget(scheme: Scheme, proposed: Floats, budgets: Floats, view: View) -> Floats:
    """Budgets x bins: each proposal's total, scaled down if its mean is over the budget."""
    shaped = proposed.shape in ((len(budgets), view.bins), (len(budgets), view.flows, view.bins))
    chaff = proposed.sum(axis=1) if proposed.ndim == 3 else proposed
    means = chaff.mean(axis=1) if shaped else np.array(np.nan)
    if not np.isfinite(means).all() or proposed.min() < 0:
        raise InputError(
            f"{type(scheme).__name__}.chaff must return view.bins ({view.bins}) finite numbers, none negative, or such "
            "a row for each of view.flows. netanom.check_attack says more."
        )
    if (means > budgets * (1 + 1e-9)).any():
        return chaff * (budgets / np.maximum(means, budgets))[:, None]
    return chaff
