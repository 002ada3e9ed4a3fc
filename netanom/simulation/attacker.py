"""The attacker's side of the timeline: it asks the scheme for chaff and holds it to its budget."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netanom.attacks.base import Scheme, UnmetVolume
from netanom.attacks.schedules import Schedule
from netanom.core.arrays import Floats, Ints
from netanom.core.errors import InputError
from netanom.core.plugins import fast_method
from netanom.core.seeds import generator
from netanom.detectors.base import Detector
from netanom.simulation.attacker_context import AttackerContext


@dataclass(frozen=True, eq=False)
class Attack:
    """One scheme, and for each world a target flow and a schedule."""

    scheme: Scheme
    flows: Ints
    schedules: Sequence[Schedule]
    during_test: bool = False
    seed: int = 0
    repeat: int = 0


def chaff_budgets(
    attack: Attack, scene: AttackerContext, index: int, directions: Floats
) -> tuple[Floats, dict[int, str]]:
    """Each world's volume in week `index` as Mbit/s, and the worlds that can have none, with the reason."""
    reach = directions.sum(axis=1)
    unmet = dict.fromkeys(np.flatnonzero(reach == 0).tolist(), "no measured link carries it")
    volumes = np.array([schedule.volume(index) for schedule in attack.schedules])
    budgets, active = np.zeros(len(directions)), np.flatnonzero((volumes > 0) & (reach > 0))
    if len(active) and len(scene.loads):
        budgets[active] = volumes[active] * (directions[active] @ scene.link_means) / reach[active]
        unmet |= dict.fromkeys(active[budgets[active] == 0].tolist(), "its links carry no traffic")
    return budgets, unmet


def plan_chaff(
    attack: Attack, scene: AttackerContext, index: int, directions: Floats, budgets: Floats, models: Sequence[Detector]
) -> tuple[Floats, dict[int, str]]:
    """The chaff of week `index` (worlds x bins), and the worlds whose budget the scheme cannot spend, with why."""
    scheme, chaff = attack.scheme, np.zeros((len(directions), len(scene.loads)))
    unmet: dict[int, str] = {}

    # TargetBatch that get the same view can be served by one call, where the scheme draws nothing at random.
    many = fast_method(scheme, "chaff_many", "chaff")
    groups: dict[int, list[int]] = defaultdict(list)
    flows, knows = attack.flows.tolist(), scheme.knows
    for world in np.flatnonzero(budgets).tolist():
        if many is None or knows == "detector":
            groups[world].append(world)
        else:
            flow = flows[world]
            groups[scene.watched_link(flow, directions[world]) if knows == "ingress" else flow].append(world)

    for worlds in groups.values():
        first = worlds[0]
        view = scene.view(knows, flows[first], directions[first], models[first] if models else None)
        try:
            if many is None:
                rng = generator(attack.seed, "chaff", attack.repeat, flows[first], index)
                proposed = np.asarray(scheme.chaff(view, float(budgets[first]), rng), dtype=float)[None]
            else:
                proposed = np.asarray(many(view, budgets[worlds]), dtype=float)
        except UnmetVolume as reason:
            unmet |= dict.fromkeys(worlds, str(reason))
        else:
            chaff[worlds] = _within_budget(scheme, proposed, budgets[worlds], view.bins)
    return scene.in_place(chaff), unmet


def share_over_capacity(scene: AttackerContext, directions: Floats, chaff: Floats) -> Floats:
    """For each world, the share of bins in which chaff takes a link past its known capacity."""
    shares = np.zeros(len(chaff))
    if len(scene.loads):
        capacity = np.nan_to_num(scene.routing.capacity, nan=np.inf)
        at_risk = (chaff.max(axis=1)[:, None] * directions > capacity - scene.link_peaks).any(axis=1)
        present = scene.week.present
        for world in np.flatnonzero(at_risk & directions.any(axis=1)):
            shares[world] = np.mean(chaff[world][present] > scene.headroom(directions[world], capacity))
    return shares


def _within_budget(scheme: Scheme, chaff: Floats, budgets: Floats, bins: int) -> Floats:
    means = chaff.mean(axis=-1) if chaff.shape == (len(budgets), bins) else np.array(np.nan)
    if not np.isfinite(means).all() or chaff.min() < 0:
        raise InputError(
            f"{type(scheme).__name__}.chaff must return view.bins ({bins}) finite numbers, none negative. "
            "netanom.check_attack says more."
        )
    if (means > budgets * (1 + 1e-9)).any():
        return chaff * (budgets / np.maximum(means, budgets))[:, None]
    return chaff
