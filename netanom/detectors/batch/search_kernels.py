"""One step of the search for the largest unflagged rate."""

import numpy as np

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel

SMALLEST = 1e-6
"""A rate under this share of the wanted one counts as none."""


@kernel
def next_tries(
    places: Ints,
    tries: Floats,
    margins: Floats,
    low: Floats,
    high: Floats,
    wanted: Floats,
    points: Floats,
    count: int,
    tolerance: float,
) -> int:
    """Take in the `margins` of the `tries`, and put the cases that go on, with their next tries, at the front.

    Returns their number. A case's `low` is unflagged and its `high` flagged, and `points` holds its two earlier
    tries, each with its margin. The next try is the root of the line through the last two or, if none of them is
    zero, of the parabola through the last three (Muller's method): these are exact for linear and quadratic
    scores. Bisection takes over where that root is out of bounds, and in every other step from the sixth.
    """
    going, step = 0, 1 + 0.9 * tolerance
    for i in range(len(places)):
        case, x, f = places[i], tries[i], margins[i]
        if f <= 0:
            low[case] = x
        else:
            high[case] = x
        bottom, top = low[case], high[case]
        if bottom >= wanted[case] or top <= bottom * (1 + tolerance) or top <= SMALLEST * wanted[case]:
            continue
        x0, f0, x1, f1 = points[case, 0], points[case, 1], points[case, 2], points[case, 3]
        slope = (f - f1) / (x - x1)
        bend = (slope - (f1 - f0) / (x1 - x0)) / (x - x0) if x0 > 0 else 0.0
        slope += bend * (x - x1)
        ahead = (x - 2 * f / (slope + np.sqrt(slope * slope - 4 * bend * f))) * (1 - tolerance / 10)
        if np.isnan(f1):
            ahead = x * (1.1 if f <= 0 else 0.9)
        elif not (bottom < ahead * step and ahead < top * step and (count < 5 or count % 2 == 0)):
            ahead = 2 * bottom if top == np.inf else np.sqrt(bottom * top) if bottom > 0 else top / 4
        points[case, 0], points[case, 1], points[case, 2], points[case, 3] = x1, f1, x, f
        places[going], tries[going] = case, min(max(ahead, bottom * step), top / step, wanted[case])
        going += 1
    return going
