"""Bad labels that are confined to the rows near the boundary between classes, where they pass for overlap.

Where classes overlap, mispredicted rows thin out gradually as predictions grow surer. Where the labels in a band were
tampered with, they stay common across the band and then stop.
"""

import numpy as np

from netanom.core.arrays import Floats, Ints

ABRUPT = 0.8
"""The spread of the errors' places over their mean. It is 0.58 for an even band, and 1 for an exponential decline."""
LEAST_ERRORS = 100


def errors_stop_abruptly(chances: Floats, y: Ints) -> bool:
    """Whether the rows that `chances` (rows, classes) mispredict fill a band of the least sure rows, and no more."""
    runner_up, best = np.log(np.partition(chances, -2)[:, -2:].T + 1e-30)
    wrong = (chances.argmax(axis=1) != y)[np.argsort(best - runner_up, kind="stable")]
    places = np.flatnonzero(wrong) / len(y)
    if len(places) < LEAST_ERRORS:
        return False
    # Errors among the surest rows mean that the band is the whole table, or that the features say little.
    band = np.quantile(places, 0.95)
    spread = places.std() / places.mean()
    return bool(band < 0.66 and spread < ABRUPT - 1 / np.sqrt(len(places)))
