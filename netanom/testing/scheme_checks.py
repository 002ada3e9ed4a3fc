"""The checks behind `check_attack`. Each works on a copy, and raises `CheckFailed` with the fix.

The scheme poisons one day of the small network in `sample.py`. Each message starts in lower case, because it is printed
after the name of its check.
"""

from typing import Any, get_args

import numpy as np

from netanom.attacks.base import Knowledge, Scheme, View
from netanom.attacks.floods import Flood
from netanom.core.arrays import Floats
from netanom.core.plugins import fast_method
from netanom.detectors.subspace.pca import PCA
from netanom.network.targets import flow_target
from netanom.simulation.attacker_context import AttackerContext
from netanom.simulation.monitor import Monitor
from netanom.simulation.network import Network
from netanom.simulation.policy import Clock, Policy
from netanom.testing.sample import BINS, DOS, FLOW, CheckFailed, copied, loads, pickled, require, routing, same
from netanom.traffic.deviation import largest_deviation
from netanom.traffic.trace import Week

_USUAL_BUDGET = 30.0
_SMALL_BUDGET = 3.0
_LARGE_BUDGET = 90.0
_BUDGETS = np.array([_USUAL_BUDGET, _SMALL_BUDGET, _LARGE_BUDGET])
"""Mean rates of chaff in Mbit/s: about 10%, 1% and 30% of a link's load."""


def interface(scheme: Scheme) -> None:
    """The scheme reads only the view that it declares, and gives a rate for each bin."""
    choices = get_args(Knowledge)
    require(getattr(scheme, "knows", None) in choices, f"set `knows` to one of {', '.join(choices)}.")
    require(callable(getattr(scheme, "chaff", None)), "it needs a method chaff(self, view, budget, rng).")
    try:
        chaff = _chaff(copied(scheme))
    except AttributeError as error:
        if isinstance(error.obj, View):
            raise CheckFailed(
                f'it reads view.{error.name}, but with knows = "{scheme.knows}" the view holds only '
                f"{', '.join(vars(error.obj))}. Declare more knowledge."
            ) from error
        raise
    require(chaff.shape in ((BINS,), (1, BINS)), f"chaff gave shape {chaff.shape}. Return view.bins ({BINS}) numbers.")
    require(np.isfinite(chaff).all(), "chaff gave NaN or infinity. Return finite numbers.")
    require(chaff.min() >= 0, "chaff gave a negative number. An attacker can only add traffic.")


def repeatable(scheme: Scheme) -> None:
    """The same call gives the same chaff, whatever was asked in between."""
    scheme = copied(scheme)
    first = _chaff(scheme)
    _chaff(scheme, _SMALL_BUDGET)
    require(
        same(first, _chaff(scheme)),
        "the same view, budget and generator gave other chaff. Draw from `rng` alone, and keep nothing between "
        "calls: they come in any order.",
    )


def inputs_untouched(scheme: Scheme) -> None:
    """The scheme does not change the arrays of its view, which other targets share."""
    view = _view(scheme)
    _chaff(copied(scheme), view=view)
    untouched = _view(scheme)
    for name, before in vars(untouched).items():
        if isinstance(before, np.ndarray):
            require(np.array_equal(before, getattr(view, name)), f"chaff changed view.{name}. Work on a copy.")


def pickling(scheme: Scheme) -> None:
    """The scheme can travel to a worker process."""
    _chaff(pickled(scheme))


def within_budget(scheme: Scheme) -> None:
    """The scheme sends some chaff, and no more than its budget."""
    for allowed in _BUDGETS:
        spent = _chaff(copied(scheme), allowed).mean()
        require(
            0 < spent <= allowed * (1 + 1e-6),
            f"its chaff has a mean of {spent:.5g} Mbit/s on a budget of {allowed:g}. Return chaff * budget / "
            "chaff.mean(), or the volume in the results is not what it sent.",
        )


def fast_paths(scheme: Any) -> None:
    """`chaff_many`, if the simulator would use it, agrees with a loop over `chaff`."""
    if not fast_method(scheme, "chaff_many", "chaff"):
        return
    one_by_one = [_chaff(copied(scheme), allowed) for allowed in _BUDGETS]
    at_once = copied(scheme).chaff_many(_view(scheme), _BUDGETS.copy())
    require(
        same(one_by_one, at_once),
        "chaff_many gave other chaff than a call of chaff for each budget. Fix it or remove it.",
    )


ATTACK_CHECKS = {
    "interface": interface,
    "repeatable": repeatable,
    "inputs untouched": inputs_untouched,
    "pickling": pickling,
    "budget": within_budget,
    "fast paths": fast_paths,
}


def _view(scheme: Scheme) -> View:
    """The view that the scheme declares, made as in a run against PCA in which a week lasts a day."""
    day = loads(0)
    # The sample has link loads only. These are the smallest flow means that add up to them.
    flow_means = np.linalg.pinv(routing().matrix.toarray()) @ day.mean(axis=0)
    week = Week(day, largest_deviation(day), flow_means)
    network = Network(routing(), routing().capacity)
    monitor = Monitor(Policy(PCA(), window=BINS, every=BINS), routing(), Clock(bin_seconds=300))
    context = AttackerContext(week, network, monitor, Flood("spike", DOS / 4))
    return context.view(scheme.knows, flow_target(routing(), FLOW))


def _chaff(scheme: Scheme, budget: float = _USUAL_BUDGET, view: View | None = None) -> Floats:
    """The scheme's chaff in Mbit/s for each bin, always from the same seed."""
    rng = np.random.default_rng(0)
    return np.array(scheme.chaff(view or _view(scheme), float(budget), rng), dtype=float)
