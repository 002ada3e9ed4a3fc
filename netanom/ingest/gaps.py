"""What becomes of bins that lack some of their values.

A detector needs whole bins. With 54 links, one empty cell in a hundred would spoil two bins in five, so short gaps
are estimated, and a link with long ones is left out where that keeps more of the data.
"""

import numpy as np

from netanom.core.arrays import Bools, Floats, Ints
from netanom.core.errors import InputError, listing
from netanom.core.words import counted
from netanom.ingest.columns.names import to_itself
from netanom.ingest.raw_table import Finding, Kind

SHORT = 3
"""The most bins in a row for which a column's values are estimated."""
_FEW = 0.25
"""A bin that lacks more than this share of its values is missing."""
_PATCHY = 0.05
"""A link may be left out when it lacks more than this share of the bins."""
_ROUNDS = 4


def settle_gaps(
    values: Floats, columns: list[str], kind: Kind | None, where: str
) -> tuple[Floats, Ints, list[Finding]]:
    """Bins that are each whole or missing, which columns they hold, and findings. `values` may be changed."""
    if not np.isnan(values.min()):
        return values, np.arange(len(columns)), []
    gaps = np.isnan(values)
    seen = np.flatnonzero(~gaps.all(axis=1))
    if not len(seen):
        raise InputError(f"{where} has no values at all. Check that it is the right file.")
    gaps, names = gaps[seen], np.array(columns, object)
    long, left_out = _long(gaps), gaps.all(axis=0)
    long[:, left_out] = False
    if kind != "flows":
        left_out |= _patchy(long)
    elif empty := [name for name in names[left_out] if not to_itself(name)]:
        raise InputError(f"{where} has no values for {listing(empty, 3)}. Write 0 for a flow that carries nothing.")
    dropped = _cases(names[left_out], gaps[:, left_out]) if kind != "flows" else ()
    if len(kept := np.flatnonzero(~left_out)) < len(columns):
        values, gaps, long, names = values.take(kept, axis=1), gaps[:, kept], long[:, kept], names[kept]

    lost = _lost(gaps, long)
    lacking, filled = _cases(names, gaps[lost]), _cases(names, gaps[~lost])
    if lost.all():
        raise InputError(
            f"{where}: every bin lacks values ({listing(lacking, 3)}). "
            "Write 0 where there was no traffic, or drop those columns in a column map."
        )
    if filled:
        _estimate(values, seen[~lost], gaps[~lost], together=kind == "links")
    values[seen[lost]] = np.nan
    findings = [
        Finding("patchy columns", f"{counted(len(dropped), 'empty or patchy column')} left out", dropped),
        Finding("partial bins", f"{counted(int(lost.sum()), 'bin')} missing for want of some values", lacking),
        Finding("estimates", f"{counted(int(gaps[~lost].sum()), 'absent value')} estimated", filled),
    ]
    return values, kept, [finding for finding in findings if finding.cases]


def whole_bins(values: Floats, kind: Kind) -> Floats:
    """As `settle_gaps`, where the columns are given and none may be left out."""
    values, gaps = values.copy(), np.isnan(values)
    seen = np.flatnonzero(~gaps.all(axis=1))
    lost = _lost(gaps[seen], _long(gaps[seen]) | gaps.all(axis=0))
    if gaps[seen[~lost]].any():
        _estimate(values, seen[~lost], gaps[seen[~lost]], together=kind == "links")
    values[seen[lost]] = np.nan
    return values


def _lost(gaps: Bools, long: Bools) -> Bools:
    return np.asarray(long.any(axis=1) | (gaps.mean(axis=1) > _FEW))


def _cases(names: np.ndarray, gaps: Bools) -> tuple[str, ...]:
    """The columns that have gaps, worst first."""
    counts = gaps.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    return tuple(f"{names[at]} lacks {counted(int(counts[at]), 'bin')}" for at in order if counts[at])


def _long(gaps: Bools) -> Bools:
    """The gaps that last more than `SHORT` bins."""
    count = max(len(gaps) - SHORT, 0)
    starts = np.logical_and.reduce([gaps[step : step + count] for step in range(SHORT + 1)])
    long = np.zeros_like(gaps)
    for step in range(SHORT + 1):
        long[step : step + count] |= starts
    return long


def _patchy(gaps: Bools) -> Bools:
    """The columns to leave out, worst first, so that the whole bins of the others hold the most values."""
    shares = gaps.mean(axis=0)
    worst = np.argsort(-shares, kind="stable")[: (shares > _PATCHY).sum()]
    others = np.delete(gaps, worst, axis=1).any(axis=1)
    # Row k holds the bins that stay broken without the k worst columns.
    broken = np.logical_or.accumulate(np.vstack([others, gaps[:, worst[::-1]].T]))[::-1]
    held = (~broken).sum(axis=1) * (len(shares) - np.arange(len(broken)))
    return np.isin(np.arange(len(shares)), worst[: held.argmax()])


def _estimate(values: Floats, rows: Ints, gaps: Bools, together: bool) -> None:
    """Fill the `gaps` in these rows of `values` from the bins on each side.

    Links move `together`: what enters a node leaves it. A straight line through a gap would break that, and raise
    an alarm. So each estimate is then moved to its likeliest value, given how far the bin's other links stray from
    their own lines.
    """
    for column in np.flatnonzero(gaps.any(axis=0)):
        absent, known = rows[gaps[:, column]], np.flatnonzero(~np.isnan(values[:, column]))
        values[absent, column] = np.interp(absent, known, values[known, column])
    if not together or len(rows) < 2 * values.shape[1]:
        return
    loads, counts = values[rows], gaps.sum(axis=1)
    alike = [(count, np.flatnonzero(counts == count)) for count in np.unique(counts[counts > 0])]
    batches = [batch for count, bins in alike for batch in np.array_split(bins, 1 + len(bins) * count**2 // 2**22)]
    for _ in range(_ROUNDS):
        padded = np.pad(loads, [(1, 1), (0, 0)], "reflect")
        strays = loads - (padded[:-2] + padded[2:]) / 2
        # A spike, whose own estimate may still be far off, must not outweigh the other bins.
        sizes = np.linalg.norm(strays, axis=1, keepdims=True)
        capped = strays / np.maximum(sizes, np.median(sizes) or 1)
        scatter = capped.T @ capped
        precision = np.linalg.inv(scatter + np.diag(1e-6 * scatter.diagonal() + 1e-15))
        for bins in batches:  # Each holds bins that lack equally many links.
            links = gaps[bins].nonzero()[1].reshape(len(bins), -1)
            pull = np.take_along_axis(strays[bins] @ precision, links, axis=1)
            moves = np.linalg.solve(precision[links[:, :, None], links[:, None, :]], pull[:, :, None])
            loads[bins[:, None], links] -= moves[:, :, 0]
    values[rows] = np.maximum(loads, 0)
