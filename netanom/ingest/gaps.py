"""Filling or dropping the bins that lack some of their values. `reading` does this after binning.

A study needs *whole* bins, which have a value in every column. With 54 links, one empty cell in a hundred would spoil
two bins in five. So short gaps are estimated, and a *patchy* link, which has long ones, is left out where that keeps
more of the data. Any other bin with a gap becomes *missing*: a whole row of NaN.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats
from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.ingest.columns.matching import to_itself
from netanom.ingest.samples import LEFT_OUT, Finding, Kind, finding

_MAX_ESTIMATED_BINS = 3
"""The most bins in a row for which a column's values are estimated. One lost poll of a counter costs two."""
_MAX_LACKING_SHARE = 0.25
"""A bin that lacks more than this share of its values is missing."""
_PATCHY_SHARE = 0.05
"""A link may be left out when it lacks more than this share of the bins."""
_ROUNDS = 4
"""How often the estimates and the covariance that they depend on are worked out in turn."""
_BUSY_DIVISOR = 10
"""A flow is busy above the mean of all values divided by this."""
_MAX_ABSENT_SHARE = 2 / 3
"""A flow that is absent from this share of the bins, or more, is idle there and has lost no rows."""
_TOLERATED_ABSENCES = 3
_BINS_PER_ABSENCE = 200
"""The same holds for a flow that goes absent more often than so many times, plus once in so many bins."""
_NUMBERS_PER_SOLVE = 2**22
"""About how many matrix entries are solved for in one call, which bounds the memory."""
_RELATIVE_RIDGE = 1e-6
_ABSOLUTE_RIDGE = 1e-15
"""Each link's variance is raised by this share and this amount, so that the covariance has an inverse."""


def settle_gaps(
    values: Floats, columns: tuple[str, ...], kind: Kind | None, source: str
) -> tuple[Floats, tuple[str, ...], list[Finding]]:
    """Make each bin whole or missing.

    Args:
        values: Bins x columns, NaN for each absent value. They are changed.
        columns: Their names.
        kind: What they are. A flow is never left out, since the others would not give the links' loads.
        source: The source's name, for messages.

    Returns:
        Bins x the columns that are kept, the names of those, and findings.
    """
    if not np.isnan(values.min()):  # The minimum is NaN if any value is.
        return values, columns, []
    gaps = np.isnan(values)
    measured_bins = np.flatnonzero(~gaps.all(axis=1))  # The others are missing already.
    if not len(measured_bins):
        raise InputError(f"{source} has no values at all. Check that it is the right file.")
    gaps = gaps[measured_bins]
    names = np.array(columns, object)

    # First choose the columns to keep.
    left_out = gaps.all(axis=0)
    long = _long_gaps(gaps) & ~left_out
    findings = []
    if kind == "flows":
        empty = [name for name in names[left_out] if not to_itself(name)]
        if empty:
            raise InputError(
                f"{source} has no values for {listing(empty, 3)}. Write 0 for a flow that carries nothing."
            )
    else:
        left_out |= _patchy_columns(long)
        findings += finding(
            "patchy columns", "empty or patchy column", "left out", _describe_gaps(names, gaps & left_out)
        )
    if left_out.any():
        values = values.compress(~left_out, axis=1)
        gaps = gaps[:, ~left_out]
        names = names[~left_out]

    # Then give up the bins that lie in a long gap, or that lack too many values.
    lost = long[:, ~left_out].any(axis=1) | (gaps.mean(axis=1) > _MAX_LACKING_SHARE)
    lacking = _describe_gaps(names, gaps[lost])
    if lost.all():
        raise InputError(
            f"{source}: every bin lacks values ({listing(lacking, 3)}). "
            "Write 0 where there was no traffic, or drop those columns in a column map."
        )
    if lacking:
        phrase = f"{counted(int(lost.sum()), 'bin')} missing for want of some values"
        findings.append(Finding("partial bins", phrase, tuple(lacking)))

    # Last, interpolate across the short gaps that remain.
    rows = measured_bins[~lost]
    gaps = gaps[~lost]
    for column in np.flatnonzero(gaps.any(axis=0)):
        absent = rows[gaps[:, column]]
        known = np.flatnonzero(~np.isnan(values[:, column]))
        values[absent, column] = np.interp(absent, known, values[known, column])
    if gaps.any():
        phrase = f"{counted(int(gaps.sum()), 'absent value')} estimated"
        findings.append(Finding("estimates", phrase, tuple(_describe_gaps(names, gaps))))
        if kind == "links" and len(rows) >= 2 * len(names):  # Fewer bins do not show how the links move together.
            values[rows] = _conditional_means(values[rows], gaps)
    values[measured_bins[lost]] = np.nan
    return values, tuple(names), findings


def with_zeros(values: Floats, kind: Kind | None) -> tuple[Floats, list[Finding]]:
    """Fill in the flows that a list of pairs omits. Return the rows x pairs of nodes, and any finding.

    An omitted flow was usually idle, and becomes zero. But its rows are taken as lost, and become NaN, where a flow
    that is nearly always there, and is busy just before and after, lacks two or more in a row.

    Args:
        values: Rows x pairs of nodes. `LEFT_OUT` marks a pair that the source does not list at that time.
        kind: What the pairs are. For anything but flows, a value that is left out becomes NaN.
    """
    left_out = values == LEFT_OUT
    filler = 0 if kind == "flows" else np.nan
    filled = np.where(left_out, filler, values)
    filled[~(values >= 0).any(axis=1)] = np.nan  # A time with no value at all is missing.
    if kind != "flows":
        return filled, []

    counts = left_out.sum(axis=0)
    busy = np.nansum(filled) / filled.size / _BUSY_DIVISOR
    lost = 0
    for column in np.flatnonzero((counts > 1) & (counts < len(values) * _MAX_ABSENT_SHARE)):
        stretches = runs(left_out[:, column])
        if len(stretches) > _TOLERATED_ABSENCES + len(values) / _BINS_PER_ABSENCE:
            continue
        for start, length in stretches:
            end = start + length
            has_both_neighbours = start > 0 and end < len(values)
            if length > 1 and has_both_neighbours and (values[[start - 1, end], column] > busy).all():
                filled[start:end, column] = np.nan
                lost += length
    if not lost:
        return filled, []
    phrase = f"{counted(lost, 'absent row')} of busy flows taken as lost, not as zero"
    return filled, [Finding("lost rows", phrase)]


def runs(mask: Bools) -> list[tuple[int, int]]:
    """The first index and the length of each stretch of True.

    >>> runs(np.array([True, True, False, True]))
    [(0, 2), (3, 1)]
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [(start, end - start) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _describe_gaps(names: np.ndarray, gaps: Bools) -> list[str]:
    """The columns that have gaps, worst first."""
    counts = gaps.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    return [f"{names[column]} lacks {counted(int(counts[column]), 'bin')}" for column in order if counts[column]]


def _long_gaps(gaps: Bools) -> Bools:
    """The gaps that last more than `_MAX_ESTIMATED_BINS` bins."""
    long = np.zeros_like(gaps)
    for column in np.flatnonzero(gaps.any(axis=0)):
        for start, length in runs(gaps[:, column]):
            long[start : start + length, column] = length > _MAX_ESTIMATED_BINS
    return long


def _patchy_columns(gaps: Bools) -> Bools:
    """The columns to leave out, worst first, so that the whole bins of the others hold the most values."""
    shares = gaps.mean(axis=0)
    worst_first = np.argsort(-shares, kind="stable")
    # Entry k of each array below is for leaving out the k worst columns. A bin is broken if another one has a gap.
    best_first = worst_first[::-1]
    broken = np.logical_or.accumulate(gaps[:, best_first], axis=1)[:, ::-1]
    whole_bins = (~broken).sum(axis=0)
    columns_kept = np.arange(len(shares), 0, -1)
    values_kept = whole_bins * columns_kept
    max_left_out = (shares > _PATCHY_SHARE).sum()
    count = values_kept[: max_left_out + 1].argmax()
    return np.isin(np.arange(len(shares)), worst_first[:count])


def _conditional_means(loads: Floats, estimated: Bools) -> Floats:
    """Bins x links, with each interpolated load moved to its likeliest value given the bin's other links.

    What enters a node leaves it. A straight line through a gap would break that, and raise an alarm. So each link's
    residual from the line between its neighbouring bins is taken as Gaussian, and an estimated link gets its
    conditional mean.
    """
    counts = estimated.sum(axis=1)
    batches = []  # Bins that lack equally many links are solved together, in a few million numbers at a time.
    for count in np.unique(counts[counts > 0]):
        bins = np.flatnonzero(counts == count)
        batches += np.array_split(bins, 1 + len(bins) * count**2 // _NUMBERS_PER_SOLVE)
    for _ in range(_ROUNDS):
        padded = np.pad(loads, [(1, 1), (0, 0)], "reflect")
        residuals = loads - (padded[:-2] + padded[2:]) / 2
        # A spike, whose own estimate may still be far off, must not outweigh the other bins.
        sizes = np.linalg.norm(residuals, axis=1, keepdims=True)
        capped = residuals / np.maximum(sizes, np.median(sizes) or 1)
        scatter = capped.T @ capped
        ridge = _RELATIVE_RIDGE * scatter.diagonal() + _ABSOLUTE_RIDGE
        precision = np.linalg.inv(scatter + np.diag(ridge))
        # For a Gaussian with inverse covariance P, the likeliest residuals r of the estimated links E make (P r)[E]
        # zero. So they move by -inverse(P[E, E]) (P r)[E].
        for bins in batches:
            _, link_numbers = estimated[bins].nonzero()
            links = link_numbers.reshape(len(bins), -1)  # E, with a row for each bin.
            gradient = np.take_along_axis(residuals[bins] @ precision, links, axis=1)  # (P r)[E]
            submatrices = precision[links[:, :, None], links[:, None, :]]  # P[E, E]
            moves = np.linalg.solve(submatrices, gradient[:, :, None])
            loads[bins[:, None], links] -= moves[:, :, 0]
    return np.maximum(loads, 0)
