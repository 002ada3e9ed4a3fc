"""The choice between a detector's closed forms and the plain way, bin range by bin range."""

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
    """The detector's own scorer, wherever each target keeps one direction in the bins that a score reads."""
    plain, own = OnlineScorer if is_online(models[0]) else Scorer, fast_method(models[0], "scorer", "score")
    if own is None or batch.uneven or (batch.rerouted and plain is OnlineScorer):
        return plain(models, batch)
    if not batch.rerouted:
        return own(models, batch)
    memory, changes = memory_of(models[0]), np.flatnonzero(np.diff(batch.path_of_bin)) + 1
    cuts = sorted({0, batch.bins, *changes.tolist(), *np.minimum(changes + memory, batch.bins).tolist()})
    pieces = [(batch.between(start - memory, stop), stop) for start, stop in pairwise(cuts)]
    return SplitScorer(batch, [((plain if piece.rerouted else own)(models, piece), stop) for piece, stop in pieces])


class SplitScorer(Scorer):
    """Consecutive ranges of a batch's bins, each with a scorer of its own.

    `pieces` holds each scorer with the bin that ends its range. Its own batch ends there too, and begins as early
    as its scores need. With `as_margins`, a score is given less the threshold of its piece, and the threshold is 0.
    """

    def __init__(self, batch: TargetBatch, pieces: Sequence[tuple[Scorer, int]], as_margins: bool = False) -> None:
        super().__init__(pieces[0][0].models, batch)
        self._pieces, self._as_margins = pieces, as_margins
        if as_margins:
            self.thresholds = np.zeros(len(batch))

    def scores(self, added: Floats | None = None) -> Floats:
        return self._joined(lambda scorer, own: scorer.scores(own), added)

    def peaks(self, profile: Floats, background: Floats | None = None) -> Floats:
        if len(profile) == 1:
            return self._joined(lambda scorer, own: scorer.peaks(profile, own), background)
        if not is_online(self.models[0]):
            return super().peaks(profile, background)
        peaks = np.full((len(self.batch), self.batch.bins - len(profile) + 1), np.nan)
        for scorer, stop in self._pieces:
            first = stop - scorer.batch.bins
            low, high = max(0, first - len(profile) + 1), min(stop, peaks.shape[1])
            own, starts = self.per_bin(background)[:, first:stop], range(low - first, high - first)
            found = OnlineScorer(scorer.models, scorer.batch).overlapping_peaks(profile, own, starts)
            peaks[:, low:high] = np.fmax(peaks[:, low:high], found - self._as_margins * scorer.thresholds[:, None])
        return peaks

    def largest_unflagged(self, wanted: Floats, background: Floats | None = None) -> Floats:
        rates = []
        for scorer, stop in self._pieces:
            bins, scorer.thresholds = slice(stop - scorer.batch.bins, stop), self.thresholds
            rates.append(scorer.largest_unflagged(wanted[:, bins], self.per_bin(background)[:, bins]))
        return np.concatenate(rates, axis=1)

    def _joined(self, ask: Callable[[Scorer, Floats | None], Floats], added: Floats | None) -> Floats:
        scores, start = np.empty(self.batch.chaff.shape), 0
        for scorer, stop in self._pieces:
            own = None if added is None else self.per_bin(added)[:, stop - scorer.batch.bins : stop]
            scores[:, start:stop] = ask(scorer, own)[:, start - stop :]
            if self._as_margins:
                scores[:, start:stop] -= scorer.thresholds[:, None]
            start = stop
        return scores
