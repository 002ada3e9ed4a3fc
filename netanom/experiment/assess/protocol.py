"""What an assessment fixes: its attacks, its weeks and its sample of targets."""

from typing import Any, NamedTuple

import numpy as np

from netanom.attacks import SCHEMES
from netanom.attacks.base import Scheme
from netanom.core.errors import InputError
from netanom.core.plugins import load_class
from netanom.core.seeds import generator
from netanom.core.units import WEEK_SECONDS
from netanom.core.words import counted
from netanom.detectors import DETECTORS
from netanom.experiment.network.inputs import NetworkInputs
from netanom.ingest.sources.opening import open_synthetic, open_trace
from netanom.network.routing import Routing
from netanom.network.targets import Target, direction_matrix, flow_target, victims
from netanom.network.topology import load_routing
from netanom.traffic.trace import Trace, Week

CLEAN_WEEKS = 3
POISONED_WEEKS = (1, 3)
"""The numbers of poisoned weeks after which a detector is tested."""
OTHER_ALARM_RATES = (0.01, 0.02, 0.05, 0.1)
"""The alarm rates at which the unnoticed rate without chaff is measured too."""
NO_CHAFF = "no chaff"

_VICTIMS = 1 / 3
"""The share of victims in a sample of targets."""


class Attack(NamedTuple):
    name: str
    scheme: Scheme
    quiet: bool


def fixed_attacks() -> list[Attack]:
    schemes: list[tuple[str, str, dict[str, Any]]] = [("add-more-if-bigger", "add-more-if-bigger", {})]
    schemes += [(f"random (duty {duty:g})", "random", {"duty": duty}) for duty in (0.02, 0.1, 0.55)]
    return [attack for name, scheme, settings in schemes for attack in _loud_and_quiet(name, scheme, settings)]


def adaptive_attacks() -> list[Attack]:
    return _loud_and_quiet("adaptive", "adaptive", {})


def _loud_and_quiet(name: str, scheme: str, settings: dict[str, Any]) -> list[Attack]:
    made = load_class(scheme, SCHEMES)(**settings)
    return [Attack(f"loud {name}", made, False), Attack(f"quiet {name}", made, True)]


def quick_detectors() -> list[str]:
    """The built-in detectors that an assessment takes by default."""
    return [name for name in DETECTORS if name not in ("antidote", "autoencoder")]


class Weeks(NamedTuple):
    """The traffic of an assessment."""

    inputs: NetworkInputs
    starts: list[int]
    """The first week of each span."""
    poisoned: tuple[int, ...]
    """Those of `POISONED_WEEKS` that there are weeks enough for."""
    source: str
    """What the weeks are, in words."""
    notes: list[str]


def open_weeks(config: Any) -> Weeks:
    """Measured weeks where there are enough, and else drifting synthetic ones."""
    traffic, routing, notes = config.traffic, load_routing(config.network), []
    trace, least = open_trace(traffic, routing), CLEAN_WEEKS + POISONED_WEEKS[0] + 1
    if trace.weeks is not None and trace.weeks < 2:
        raise InputError(
            f"The traffic holds under two weeks, which is too few. An assessment needs {least} weeks to replay, "
            f"{CLEAN_WEEKS + POISONED_WEEKS[-1] + 1} for all of it, or two to fit a model to. Add weeks or check --bin."
        )
    if trace.weeks is not None and trace.weeks < least:
        notes.append(
            f"The traffic holds {trace.weeks} weeks, and a replay needs {least}. The results are for synthetic weeks, "
            "drawn from a model fitted to these."
        )
        trace = open_synthetic(traffic, routing)
    inputs = NetworkInputs(config, trace)
    if trace.weeks is None:
        length = CLEAN_WEEKS + POISONED_WEEKS[-1] + 1
        source = f"{'drifting' if traffic.drift else 'steady'} synthetic weeks"
        source += " fitted to the measured ones" if traffic.measured else ""
        return Weeks(inputs, list(range(0, length * config.repeats, length)), POISONED_WEEKS, source, notes)

    poisoned = tuple(weeks for weeks in POISONED_WEEKS if CLEAN_WEEKS + weeks + 1 <= trace.weeks)
    if poisoned != POISONED_WEEKS:
        notes.append(
            f"The test after {POISONED_WEEKS[-1]} poisoned weeks is left out: it needs "
            f"{CLEAN_WEEKS + POISONED_WEEKS[-1] + 1} weeks of traffic, and there are {trace.weeks}."
        )
    latest = trace.weeks - (CLEAN_WEEKS + poisoned[-1] + 1)
    starts = np.unique(np.linspace(0, latest, min(config.repeats, latest + 1)).round().astype(int)).tolist()
    if len(starts) <= latest:
        notes.append(
            f"{counted(len(starts), 'span')} of weeks ran, of the {latest + 1} that the traffic allows. "
            "Raise repeats for more."
        )
    return Weeks(inputs, starts, poisoned, "measured weeks", notes)


class SpanOfWeeks(Trace):
    """The weeks of a trace from one of them on."""

    def __init__(self, trace: Trace, first: int) -> None:
        self.trace, self.first = trace, first
        self.routing, self.bin_seconds = trace.routing, trace.bin_seconds
        self.seconds_in = first * WEEK_SECONDS

    def week(self, index: int, routing: Routing | None = None) -> Week:
        return self.trace.week(self.first + index, routing)


def sample_targets(inputs: NetworkInputs, wanted: int | None) -> tuple[list[Target], int]:
    """A sample of the flows between different nodes and of the victims, and how many of both there are.

    Each kind is ordered by the load of its links, and sampled at even steps from a seeded start.
    """
    routing = inputs.routing
    ends = (name.partition(">") for name in routing.flows)
    flows = [flow_target(routing, flow) for flow, (origin, _, destination) in enumerate(ends) if origin != destination]
    kinds = []
    for targets in flows, [victim for victim in victims(routing) if len(victim.flows) > 1]:
        columns = direction_matrix(targets, routing) if targets else np.zeros((len(routing.links), 0))
        loads = (inputs.link_means @ columns) / np.maximum(columns.sum(axis=0), 1e-300)
        kinds.append([targets[place] for place in np.argsort(loads, kind="stable").tolist() if loads[place] > 0])
    total = sum(map(len, kinds))
    if wanted is None or wanted >= total:
        return [target for kind in kinds for target in sorted(kind, key=lambda target: target.flows)], total
    groups = max(min(round(_VICTIMS * wanted), len(kinds[1])), wanted - len(kinds[0]))
    rng, sample = generator(inputs.seed, "targets"), []
    for kind, count in zip(kinds, (wanted - groups, groups), strict=True):
        sample += [kind[int(place)] for place in (np.arange(count) + rng.random()) * len(kind) / max(count, 1)]
    return sample, total
