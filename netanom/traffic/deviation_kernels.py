"""The compiled loop behind `deviation.py`, which measures how far a bin strays, to decide whether it counts as normal.

Each series is forecast twice by an exponentially weighted moving average: from its earlier bins, and from its later
ones. A spike misses both forecasts. A bin beside a spike or a level shift misses only one, so the smaller error counts.
"""

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def update_largest_deviation(
    series: Floats, smoothing: float, forward: Floats, backward: Floats, deviation: Floats
) -> None:
    """Raise each bin's `deviation` to the largest of any series: the smaller error of its two forecasts.

    Args:
        series: Series x bins.
        smoothing: The weight of the newest value in each moving average.
        forward: Scratch space for one series' forecast from its earlier bins.
        backward: The same for the forecast from its later bins.
        deviation: For each bin, the largest deviation so far. It is changed in place.
    """
    bins = len(deviation)
    memory = 1 - smoothing
    for row in range(len(series)):
        values = series[row]
        forward_average = values[0]
        backward_average = values[bins - 1]
        for t in range(bins):
            mirrored = bins - 1 - t
            forward[t] = forward_average
            backward[mirrored] = backward_average
            forward_average = memory * forward_average + smoothing * values[t]
            backward_average = memory * backward_average + smoothing * values[mirrored]
        for t in range(bins):
            forward_error = abs(values[t] - forward[t])
            backward_error = abs(values[t] - backward[t])
            error = forward_error if forward_error < backward_error else backward_error
            deviation[t] = error if error > deviation[t] else deviation[t]
