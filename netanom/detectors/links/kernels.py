"""The compiled loop of exponential smoothing."""

from netanom.core.arrays import Floats, Ints
from netanom.core.kernels import kernel


@kernel
def smooth(
    loads: Floats,
    slots: Ints,
    gains: tuple[float, float, float],
    level: Floats,
    trend: Floats,
    season: Floats,
    errors: Floats,
) -> None:
    """Run additive Holt-Winters over some bins, in its error-correction form.

    Args:
        loads: Bins x links.
        slots: Each bin's row of `season`.
        gains: The shares of an error that go to the level, the trend and the season.
        level: For each link. It is updated, as are the next two.
        trend: For each link.
        season: Slots of the day x links.
        errors: Bins x links. It is filled with the forecast errors.
    """
    level_gain, trend_gain, season_gain = gains
    bins, links = loads.shape
    for row in range(bins):
        slot = slots[row]
        for link in range(links):
            error = loads[row, link] - level[link] - trend[link] - season[slot, link]
            errors[row, link] = error
            level[link] += trend[link] + level_gain * error
            trend[link] += trend_gain * error
            season[slot, link] += season_gain * error
