"""The compiled loop behind `deviation`."""

from netanom.core.arrays import Floats
from netanom.core.kernels import kernel


@kernel
def raise_deviation(series: Floats, smoothing: float, forward: Floats, backward: Floats, deviation: Floats) -> None:
    """Raise each bin's `deviation` to the largest in any row of `series` (series x bins).

    `forward` and `backward` are room for one series' two forecasts.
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
