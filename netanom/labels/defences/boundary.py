"""Bad labels near the boundary between classes, which the mixture takes for overlap.

No table can show which of the two it holds: the chance of each label, given the features, may be the same. So this
rests on experience. Flow records with many columns part their classes almost cleanly when their labels are right.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints

LEAST_FEATURES = 12
"""With fewer columns, the classes of flow records may well overlap."""
MOST_OVERLAP = 0.07
"""The share of right labels that such a table may mispredict. In UNSW-NB15, a hard one, it is 0.03."""
LEAST_ERRORS = 150
BOUNDARY_ODDS = np.log(1.5)
"""Another class must then be this much likelier than a row's label, as log-odds, for the row to be flagged."""
BOUNDARY_NOTE = (
    "Too many labels near the boundary between classes are mispredicted for a table with so many columns and such "
    "tight clusters, so they were taken for bad labels. If the classes truly mix there, many flagged rows are right."
)


def has_too_many_errors(chances: Floats, y: Ints, flagged: Bools) -> bool:
    """Whether `chances` (rows, classes) mispredict more labels than overlap and the `flagged` rows account for."""
    runner_up, best = np.log(np.partition(chances, -2)[:, -2:].T + 1e-30)
    wrong = (chances.argmax(axis=1) != y)[np.argsort(best - runner_up, kind="stable")]
    errors = np.count_nonzero(wrong)
    if errors < max(LEAST_ERRORS, MOST_OVERLAP * len(y)) or np.count_nonzero(flagged) > 0.75 * errors:
        return False
    # Where most of the least sure rows are mispredicted, the features cannot tell several classes apart.
    return bool(wrong[:errors].mean() < 0.53)
