"""Bad labels near the boundary between two classes, which the mixture takes for overlap.

No table can show which of the two it holds: the chance of each label, given the features, may be the same. So this
rests on experience. Rows that are near copies in many measurements, as flow records are, share their true label.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

MEASUREMENTS, VALUES = 16, 10
"""A table needs this many numeric columns, each with this many different values. With fewer, classes often overlap."""
LEAST_ROWS = 2000
ERRORS = 0.07, 0.17
"""The share of the rows that are mispredicted and not flagged. With true labels a hard table, UNSW-NB15, has 0.035.
Far more than flips explain means that the features say too little."""
UNSURE, SURE_ERRORS = 0.2, 0.025
"""Overlap keeps its errors to the least sure rows. Flips leave this share of errors beyond them."""
ODDS = np.log(1.5)
"""The other class must then be this much likelier than a row's label, as log-odds, for the row to be flagged."""
BOUNDARY_NOTE = (
    "Many rows near the boundary between the classes are near copies of rows with the other label, so they were "
    "taken for flips. If the classes truly mix there, most flagged rows are right: read them before you drop them."
)


def boundary_odds(numbers: Floats, chances: Floats, y: Ints, kept: Bools) -> Floats | None:
    """For a table of tight clusters, each row's log-odds of being such a flip; None where overlap is as likely.

    `numbers` is a sample of the rows' numeric columns, and `chances` (rows, classes) is by held-out models.
    """
    if chances.shape[1] > 2 or len(y) < LEAST_ROWS:
        return None
    if sum(len(np.unique(column)) >= VALUES for column in numbers.T) < MEASUREMENTS:
        return None
    logs = np.log(chances + 1e-30)
    against = np.where(y, 1, -1) * (logs[:, 0] - logs[:, 1])
    errors, sure = (against > 0) & kept, np.abs(against) > np.quantile(np.abs(against), UNSURE)
    return against - ODDS if ERRORS[0] < errors.mean() < ERRORS[1] and np.mean(errors & sure) > SURE_ERRORS else None
