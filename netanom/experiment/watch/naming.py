"""The one flow, and its change in Mbit/s, that alarms.csv gives for each alarmed bin."""

import numpy as np

from netanom.core.arrays import Floats, Ints, present_bins
from netanom.core.errors import InputError
from netanom.detectors.base import call_with_times, copy_detector, is_online, memory_of
from netanom.detectors.filters.flow_filters import Filters, Steps
from netanom.detectors.target_batch import TargetBatch
from netanom.experiment.watch.stretch import Stretch


def by_detector(stretch: Stretch, alarms: Ints, earlier: list[TargetBatch]) -> tuple[Ints, Floats]:
    """From link loads, by the detector's `identify` if it has one. `earlier` are the blocks before the stretch."""
    model, seen, rows = stretch.model, stretch.seen, stretch.lead + alarms
    if not hasattr(model, "identify"):
        return _by_filters(stretch, alarms, earlier)
    given = rows
    if is_online(model):
        model, given = copy_detector(model), np.flatnonzero(seen.present)
    elif memory := memory_of(model):
        given = np.arange(max(0, rows[0] - memory), rows[-1] + 1)
    answer = [np.asarray(part) for part in call_with_times(model.identify, seen.loads[given], times=seen.times[given])]
    if [part.shape for part in answer] == [given.shape] * 2:
        flows, sizes = (part[np.searchsorted(given, rows)] for part in answer)
        if np.isin(flows, np.arange(len(seen.routing.flows))).all() and np.isfinite(sizes).all():
            return flows.astype(int), sizes
    raise InputError(
        f"{type(model).__name__}.identify must return two arrays with an entry for each bin: the index of a flow, "
        "and a finite size in Mbit/s. netanom.check_detector says more."
    )


def _by_filters(stretch: Stretch, alarms: Ints, earlier: list[TargetBatch]) -> tuple[Ints, Floats]:
    """flow-match's filters, on the change since the last three bins without an alarm."""
    before = np.concatenate([stretch.loads[:0], *(block.loads for block in earlier)])
    before = before[present_bins(before)]
    training = before if len(before) > 1 else stretch.loads[present_bins(stretch.loads)]
    calm = np.flatnonzero(present_bins(stretch.loads) & ~stretch.flagged)
    lead = before[-3:] if len(before) > 2 else np.tile(np.median(training, axis=0), (3, 1))
    rows = np.searchsorted(calm, alarms) + np.arange(3)[:, None]
    changes = stretch.loads[alarms] - np.median(np.vstack([lead, stretch.loads[calm]])[rows], axis=0)
    filters = Filters.learn(Steps(np.diff(training, axis=0)).scatter(), stretch.seen.routing)
    return filters.explain(changes, np.abs(changes).max(axis=1) / 4)


def by_measurement(flows: Ints, sizes: Floats, now: Floats, usual: Floats, before: Floats) -> tuple[Ints, Floats]:
    """Where a named flow did not move by half of its size, the flow that moved most. Arrays are alarms x flows.

    A flow moves from its `usual` level or from the bin `before`.

    >>> by_measurement(np.array([0]), np.array([9.0]), np.array([[1.0, 8.0]]), np.ones((1, 2)), np.ones((1, 2)))
    (array([1]), array([7.]))
    """
    rows, changes = np.arange(len(flows)), now - usual
    moves = np.sign(sizes) * np.array([changes[rows, flows], (now - before)[rows, flows]])
    borne_out, largest = np.fmax(*moves) >= np.abs(sizes) / 2, np.abs(changes).argmax(axis=1)
    return np.where(borne_out, flows, largest), np.where(borne_out, sizes, changes[rows, largest])
