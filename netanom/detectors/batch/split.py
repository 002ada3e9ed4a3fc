"""The choice between a detector's closed forms and plain scoring, made for each range of bins.

A *closed form* is a detector's own formula for its scores under added traffic. It needs each target to keep one
*direction*, the load that 1 Mbit/s on it puts on each link. Plain scoring calls `score`, and is slower but general.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from netanom.core.arrays import Floats
from netanom.core.plugins import fast_method
from netanom.detectors.base import Detector, is_online, memory_of
from netanom.detectors.batch.online import OnlineScorer
from netanom.detectors.batch.scorer import Scorer
from netanom.detectors.target_batch import TargetBatch


def scorer_for(models: Sequence[Detector], batch: TargetBatch) -> Scorer:
    """A scorer for a fitted detector of each target, on the bins of a batch.

    It is the detector's own wherever each target keeps one direction in the bins that a score reads.
    """
    online = is_online(models[0])
    plain = OnlineScorer if online else Scorer
    closed_form = fast_method(models[0], "scorer", "score")
    if closed_form is None or batch.uneven or (batch.rerouted and online):
        return plain(models, batch)
    if not batch.rerouted:
        return closed_form(models, batch)

    # After a reroute, the next `memory` scores read bins of both routings, and are computed plainly.
    memory = memory_of(models[0])
    reroutes = np.flatnonzero(np.diff(batch.path_of_bin)) + 1
    settled = np.minimum(reroutes + memory, batch.bins)
    cuts = sorted({0, batch.bins, *reroutes.tolist(), *settled.tolist()})
    pieces = []
    for start, stop in pairwise(cuts):
        piece = batch.between(start - memory, stop)
        make_scorer = plain if piece.rerouted else closed_form
        pieces.append((make_scorer(models, piece), stop))
    return SplitScorer(batch, pieces)


class SplitScorer(Scorer):
    """Consecutive ranges of a batch's bins, each with a scorer of its own.

    Args:
        batch: All the bins.
        pieces: Each scorer, with the bin that ends its range. Its own batch ends there too, and begins as early as
            its scores need.
        as_margins: Whether to give each score less the threshold of its piece. The threshold of the whole is then 0.
    """

    def __init__(self, batch: TargetBatch, pieces: Sequence[tuple[Scorer, int]], as_margins: bool = False) -> None:
        first_scorer, _ = pieces[0]
        super().__init__(first_scorer.models, batch)
        # Each scorer, with the bins that its own batch covers. Those may overlap the piece before.
        self._pieces = [(scorer, slice(stop - scorer.batch.bins, stop)) for scorer, stop in pieces]
        self._as_margins = as_margins
        if as_margins:
            self.thresholds = np.zeros(len(batch))

    def scores(self, added: Floats | None = None) -> Floats:
        return self._joined(lambda scorer, rates: scorer.scores(rates), added)

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) == 1:
            return self._joined(lambda scorer, rates: scorer.peaks(profile, rates), background)
        if not is_online(self.models[0]):
            return super().peaks(profile, background)

        # A flood may span several pieces. Its peak is the highest of those that it reaches in each.
        peaks = np.full((len(self.batch), self.batch.bins - len(profile) + 1), np.nan)
        for scorer, bins in self._pieces:
            earliest_start = max(0, bins.start - len(profile) + 1)
            starts = slice(earliest_start, min(bins.stop, peaks.shape[1]))
            starts_in_piece = range(starts.start - bins.start, starts.stop - bins.start)
            plain = OnlineScorer(scorer.models, scorer.batch)
            found = plain.overlapping_peaks(profile, self.per_bin(background)[:, bins], starts_in_piece)
            if self._as_margins:
                found -= scorer.thresholds[:, None]
            peaks[:, starts] = np.fmax(peaks[:, starts], found)
        return peaks

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        rates = []
        for scorer, bins in self._pieces:
            scorer.thresholds = self.thresholds
            rates.append(scorer.largest_unflagged(wanted[:, bins], self.per_bin(background)[:, bins]))
        return np.concatenate(rates, axis=1)

    def _joined(self, ask: Callable[[Scorer, Floats | None], Floats], added: Floats | None) -> Floats:
        """Targets x bins, from what `ask` gets of each piece's scorer for that piece's share of `added`."""
        scores = np.empty(self.batch.chaff.shape)
        start = 0
        for scorer, bins in self._pieces:
            rates = None if added is None else self.per_bin(added)[:, bins]
            overlap = start - bins.start  # The piece before has scored these bins.
            scores[:, start : bins.stop] = ask(scorer, rates)[:, overlap:]
            if self._as_margins:
                scores[:, start : bins.stop] -= scorer.thresholds[:, None]
            start = bins.stop
        return scores
