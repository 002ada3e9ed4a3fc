"""Fitting, scoring and attacking a detector for all the targets of a `TargetBatch`.

Everything here works through a detector's `fit` and `score` alone. A detector can be quicker through two optional
methods, which are used wherever each target keeps one direction:

- `fit_many(batch)` returns a fitted detector for each target, as `fit_each` does.
- `scorer(models, batch)` returns a subclass of `Scorer`, or of `OnlineScorer`, that replaces any of its methods by
  a closed form. Methods that need a threshold read `self.thresholds`, which an alarm rate may have changed.

A *closed form* is a formula that spares a fit or a search for each target. A target's *direction* is the load that
1 Mbit/s on it puts on each link.

`fitting.py` fits the models, and `per_link.py` helps a `fit_many` that learns each link by itself. `split.py` picks
the scorer: the detector's own, or the general one in `scorer.py` or `online.py`. Those use `search.py` to find the
largest rate that goes unflagged.
"""

from netanom.detectors.batch.fitting import fit_each, fit_kept, fit_targets, refits_running_model, thresholds_of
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
    "refits_running_model",
    "score_present",
    "scorer_for",
    "thresholds_of",
]
