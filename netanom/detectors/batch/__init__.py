"""Fitting, scoring and attacking a detector for a whole `TargetBatch`.

Everything here works through `fit` and `score` alone. A detector can be quicker through two hooks, which
`fit_targets` and `scorer_for` use wherever each target keeps one direction:

- `fit_many(batch)` returns a fitted detector for each target, as `fit_each` does.
- `scorer(models, batch)` returns a subclass of `Scorer`, or of `OnlineScorer`, with closed forms for any of its
  methods. Those that take a threshold read `self.thresholds`, which calibration may change.
"""

from netanom.detectors.batch.fitting import fit_each, fit_kept, fit_targets
from netanom.detectors.batch.online import OnlineScorer
from netanom.detectors.batch.scorer import Scorer, Trials, highest_within, score_present
from netanom.detectors.batch.split import SplitScorer, scorer_for

__all__ = [
    "OnlineScorer",
    "Scorer",
    "SplitScorer",
    "Trials",
    "fit_each",
    "fit_kept",
    "fit_targets",
    "highest_within",
    "score_present",
    "scorer_for",
]
